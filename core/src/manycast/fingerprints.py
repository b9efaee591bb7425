"""Digests that change whenever data, files, code or a library's version do."""

from __future__ import annotations

import hashlib
import platform
import re
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

import numpy as np

import manycast
from manycast.panel import Panel
from manycast.registry import installed_plugins


def digest(*parts: object) -> str:
    """Of arrays, bytes, and plain values in lists, tuples and mappings."""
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
    keys = list(panel.keys), list(map(str, panel.keys.dtypes)), "".join(panel.ids)
    columns = panel.values, panel.known, panel.past, panel.static, panel.categories
    return digest(keys, columns, panel.offsets, panel.origins, panel.calendar, panel.shared)


def of_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def stamps(paths: Iterable[Path]) -> list[tuple[str, int, int]]:
    """Quicker than reading them: the name, size and time of change of the files that exist."""
    found = ((path, path.stat()) for path in paths if path.exists())
    return [(str(path), stat.st_size, stat.st_mtime_ns) for path, stat in found]


@cache
def library_versions() -> Mapping[str, str]:
    """The versions of core, of each plugin, and of what they directly depend on."""
    points = installed_plugins()
    own = [metadata.distribution("manycast-core"), *(point.dist for point in points if point.dist)]
    versions = {package.name: package.version for package in own}
    for requirement in (line for package in own for line in package.requires or ()):
        name = re.split(r"[^\w.-]", requirement)[0]
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return dict(sorted(versions.items()))


@cache
def installation() -> Mapping[str, str]:
    """What two machines must share to give one result: versions, and each package's source."""
    sources = {f"the code of {name}": _of_sources(files) for name, files in _sources().items()}
    return {**library_versions(), **sources}


@dataclass(frozen=True)
class Code:
    """The source of core and of every installed plugin, and every installed library's version."""

    fingerprint: str
    sources: list[Path]
    stamps: list[tuple[str, int, int]]

    @classmethod
    def running(cls) -> Code | None:
        """None if what is on disk may not be what this process has loaded."""
        sources = [path for files in _sources().values() for path in files]
        # Their folders are named NAME-VERSION, which is far quicker to list than to read.
        libraries = [one for folder in sys.path for one in sorted(Path(folder).glob("*.*-info"))]
        now = time.time()
        loaded = now - (time.monotonic() - manycast._IMPORTED)
        if any(loaded < changed / 1e9 <= now for *_, changed in stamps([*sources, *libraries])):
            return None
        versions = dict.fromkeys(one.name for one in libraries)
        fingerprint = digest(sys.version, platform.machine(), versions, _of_sources(sources))
        return cls(fingerprint, sources, stamps(sources))

    def is_unchanged(self) -> bool:
        return stamps(self.sources) == self.stamps


def _sources() -> dict[str, list[Path]]:
    """The files of core and of each installed plugin, by its top module."""
    names = {point.module.partition(".")[0] for point in installed_plugins()}
    sources = {}
    for spec in filter(None, map(find_spec, sorted({"manycast", *names}))):
        folders = spec.submodule_search_locations or ()
        found = [path for one in folders for path in Path(one).rglob("*")] or [
            Path(spec.origin or "")
        ]
        sources[spec.name] = sorted(
            one for one in found if ".pyc" not in one.suffixes and one.is_file()
        )
    return sources


def _of_sources(files: Iterable[Path]) -> str:
    return digest([(path.name, path.read_bytes()) for path in files])
