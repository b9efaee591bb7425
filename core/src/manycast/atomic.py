"""Writing beside the destination and renaming, so that even a kill leaves what was there."""

import ctypes
import glob
import os
import platform
import shutil
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4
from zlib import crc32

import psutil

_DRAFT = f".draft-{crc32(platform.node().encode()):08x}"
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


def _draft_of(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f"{_DRAFT}-{os.getpid()}-{uuid4().hex[:8]}-{path.name}")


@contextmanager
def replacing_file(path: Path) -> Iterator[Path]:
    path = path.resolve()
    draft = _draft_of(path)
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """An empty folder that is then removed. So is any that a killed process left there."""
    for left in path.parent.glob(f"{_DRAFT}-*-????????-{glob.escape(path.name)}"):
        if not psutil.pid_exists(int(left.name.split("-")[2])):
            shutil.rmtree(left, ignore_errors=True)
    draft = _draft_of(path)
    draft.mkdir()
    try:
        yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)


@contextmanager
def replacing_folder(path: Path, superseded: Collection[str] = ()) -> Iterator[Path]:
    """Yield an empty folder that then takes the place of `path`.

    Whatever else the old folder holds, under names that the new one lacks, stays.
    """
    path = path.resolve()
    with scratch_beside(path) as draft:
        yield draft
        _flush(draft)
        recover(path)
        if not path.exists():
            draft.rename(path)
            return
        skipped = {*superseded, *os.listdir(draft)}
        shutil.copytree(
            path,
            draft,
            symlinks=True,
            ignore=lambda folder, _: skipped if Path(folder) == path else (),
            copy_function=_link,
            dirs_exist_ok=True,
        )
        if not _exchanged(draft, path):
            shutil.rmtree(_previous(path), ignore_errors=True)
            try:
                path.rename(_previous(path))
                draft.rename(path)
            finally:
                recover(path)
            shutil.rmtree(_previous(path))


def recover(path: Path) -> None:
    """Put a folder back, if a kill came between the two renames that were to replace it."""
    if not path.exists() and _previous(path := path.resolve()).exists():
        _previous(path).rename(path)


def _previous(path: Path) -> Path:
    return path.with_name(f".previous-{path.name}")


def _flush(folder: Path) -> None:
    """Some disks report that they are full only now."""
    for path in folder.rglob("*"):
        if path.is_file():
            with path.open("rb+") as file:
                os.fsync(file)


def _link(source: str, copy: str) -> None:
    try:
        os.link(source, copy)
    except OSError:
        shutil.copy2(source, copy)


def _exchanged(one: Path, other: Path) -> bool:
    """Swap two folders in one step, which Linux can on most local disks."""
    swap = sys.platform == "linux" and getattr(ctypes.CDLL(None), "renameat2", None)
    names = _AT_FDCWD, os.fsencode(one), _AT_FDCWD, os.fsencode(other)
    return bool(swap and swap(*names, _RENAME_EXCHANGE) == 0)
