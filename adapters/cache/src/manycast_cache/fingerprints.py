"""Digests that change whenever data, files, code or a library's version do."""

from __future__ import annotations

import hashlib
import platform
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from manycast import IMPORTED_AT, Panel, installed_sources


def digest(*parts: object) -> str:
    """Hash arrays, bytes, and plain values in lists, tuples and mappings."""
    state = hashlib.sha256()
    for piece in _pieces(parts):
        state.update(len(piece).to_bytes(8))
        state.update(piece)
    return state.hexdigest()


def _pieces(part: object) -> Iterator[bytes | memoryview]:
    if isinstance(part, np.ndarray):
        yield f"{part.dtype}{part.shape}".encode()
        yield np.ascontiguousarray(part).ravel().view(np.uint8).data
    elif isinstance(part, Mapping | list | tuple):
        yield f"[{len(part)}".encode()
        for item in part.items() if isinstance(part, Mapping) else part:
            yield from _pieces(item)
    else:
        yield part if isinstance(part, bytes) else repr(part).encode()


def of_panel(panel: Panel) -> str:
    """Hash everything in a panel that a model can see."""
    keys = list(panel.keys), list(map(str, panel.keys.dtypes)), "".join(panel.ids)
    columns = panel.values, panel.known, panel.past, panel.static, panel.categories
    return digest(keys, columns, panel.offsets, panel.origins, panel.calendar, panel.shared)


def of_frame(frame: pd.DataFrame) -> str:
    """Hash a table's values, types, names and index."""
    index = frame.index
    levels = (
        []
        if isinstance(index, pd.RangeIndex)
        else [index.get_level_values(n) for n in range(index.nlevels)]
    )
    columns: list[Any] = [*levels, *(column for _, column in frame.items())]
    return digest([_of_column(one) for one in columns], frame.attrs, not levels and index)


def _of_column(column: pd.Series[Any] | pd.Index[Any]) -> str:
    if isinstance(column.dtype, np.dtype) and column.dtype != object:
        return digest(column.name, column.to_numpy())
    codes, distinct = column.factorize()
    categories = list(getattr(column.dtype, "categories", ()))
    return digest(column.name, column.dtype, repr([categories, list(distinct)]), codes)


def of_file(path: Path) -> str:
    """Hash a file's contents."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def stamps(paths: Iterable[Path]) -> list[tuple[str, int, int]]:
    """Quicker than reading them: the name, size and time of change of the files that exist."""
    found = ((path, path.stat()) for path in paths if path.exists())
    return [(str(path), stat.st_size, stat.st_mtime_ns) for path, stat in found]


@dataclass(frozen=True)
class Code:
    """The source of core and of every installed plugin, and every installed library's version."""

    fingerprint: str
    sources: list[Path]
    stamps: list[tuple[str, int, int]]

    @classmethod
    def running(cls) -> Code | None:
        """None if what is on disk may not be what this process has loaded."""
        sources = [path for files in installed_sources().values() for path in files]
        # Their folders are named NAME-VERSION, which is far quicker to list than to read.
        libraries = [one for folder in sys.path for one in sorted(Path(folder).glob("*.*-info"))]
        now = time.time()
        loaded = now - (time.monotonic() - IMPORTED_AT)
        if any(loaded < changed / 1e9 <= now for *_, changed in stamps([*sources, *libraries])):
            return None
        versions = dict.fromkeys(one.name for one in libraries)
        contents = [(path.name, path.read_bytes()) for path in sources]
        fingerprint = digest(sys.version, platform.machine(), versions, contents)
        return cls(fingerprint, sources, stamps(sources))

    def is_unchanged(self) -> bool:
        return stamps(self.sources) == self.stamps
