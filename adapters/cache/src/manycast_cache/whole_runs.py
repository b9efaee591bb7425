"""A whole run as an entry: what decides it, and its files."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from manycast import (
    LoadedSpec,
    ManycastError,
    Registry,
    Run,
    Url,
    as_path,
    read_files,
    store_at,
    write_files,
)
from manycast_cache.fingerprints import of_file, of_frame, stamps

LARGEST = 2**29
"""In bytes."""


@dataclass(frozen=True)
class Inputs:
    """A run's spec and data, as they stood when it began."""

    key: object
    files: list[Path]
    stamps: object

    @classmethod
    def of(cls, loaded: LoadedSpec, tables: Sequence[object] = ()) -> Inputs | None:
        """None if the run depends on more than its spec, its files and some pandas `tables`."""
        spec, folder, registry = loaded
        frames = [table for table in tables if isinstance(table, pd.DataFrame)]
        if spec.time_limit or registry.given or len(frames) != sum(t is not None for t in tables):
            return None
        has_table = bool(tables) and tables[0] is not None
        files = loaded.inputs if has_table else loaded.data_files()
        # A URL that a given table stands in for must not be fetched just to be hashed.
        names = zip((spec.data.path, spec.data.future), tables, strict=False)
        unread = [as_path(name, folder) for name, table in names if name and table is not None]
        files = [file for file in files if not (isinstance(file, Url) and file in unread)]
        if not (has_table or files) or not all(_is_readable(file) for file in files):
            return None
        local = [file for file in files if not isinstance(file, Url)]
        before = stamps(local)
        # A folder's name can be a column's value, as in store=7.
        contents = [_of_input(file, folder) for file in files]
        given = [of_frame(table) if isinstance(table, pd.DataFrame) else None for table in tables]
        # Left out, `backtest` is the preset's to choose; stated, even its default is the user's.
        return cls((spec.model_dump(exclude_unset=True), contents, given), local, before)

    def are_unchanged(self) -> bool:
        return stamps(self.files) == self.stamps


def _is_readable(file: Path) -> bool:
    return isinstance(file, Url) or file.is_file()


def _of_input(file: Path, folder: Path) -> object:
    """An input's name and contents. For a URL, they are those of the copy that the run reads."""
    if not isinstance(file, Url):
        return os.path.relpath(file, folder), of_file(file)
    with file.local_copy() as copy:
        files = (one for one in sorted([copy, *copy.rglob("*")]) if one.is_file())
        return str(file), [(one.relative_to(copy).as_posix(), of_file(one)) for one in files]


def packed(run: Run) -> dict[str, bytes] | None:
    """The run's files, or None if it is large or they would not give back the very same tables."""
    saved = run.saved(with_files=False)
    size = sum(table.memory_usage().sum() for table in saved.tables.values())
    if size > LARGEST or "folder" not in run.registry.entries("store"):
        return None
    try:
        with TemporaryDirectory(prefix="manycast-") as scratch:
            store = store_at(scratch, run.registry)
            store.save(saved)
            opened, files = store.load().tables, read_files(Path(scratch))
    except (ManycastError, OSError, ValueError, TypeError):
        return None
    if not all(_same(table, opened[name]) for name, table in saved.tables.items()):
        return None
    return {name: content for name, content in files.items() if not name.endswith(".csv")}


def _same(one: pd.DataFrame, other: pd.DataFrame) -> bool:
    return one.equals(other) and repr(list(one.dtypes)) == repr(list(other.dtypes))


def unpacked(files: Mapping[str, bytes], registry: Registry) -> Run:
    """The run whose files `packed` gave."""
    with TemporaryDirectory(prefix="manycast-") as scratch:
        write_files(files, Path(scratch))
        return Run.of(store_at(scratch, registry).load(), registry)
