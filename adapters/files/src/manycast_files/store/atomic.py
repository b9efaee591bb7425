"""Replacing a folder's files all at once, so that even a kill leaves the old ones or the new."""

import ctypes
import glob
import os
import platform
import re
import shutil
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4
from zlib import crc32

import psutil

# The machine is in the name, since a process's id means nothing on another that shares the disk.
_DRAFT = f".draft-{crc32(platform.node().encode()):08x}"
_INCOMING, _OUTGOING = ".draft-incoming", ".draft-outgoing"
_ANY_DRAFT = re.compile(r"\.draft-(incoming|outgoing|([0-9a-f]{8}-\d+-)?[0-9a-f]{8}-run)")
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


def contents(folder: Path) -> list[Path]:
    """Every file, link and empty folder below `folder`, relative to it. Drafts are left out."""
    found = []
    for name in sorted(os.listdir(folder)) if os.access(folder, os.R_OK | os.X_OK) else ():
        if not _ANY_DRAFT.fullmatch(name):
            is_folder = (folder / name).is_dir() and not (folder / name).is_symlink()
            inner = contents(folder / name) if is_folder else []
            found += [name / one for one in inner] or [Path(name)]
    return found


@contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """Yield an empty folder beside `path`, then remove it. Any that a kill left are removed too."""
    for left in path.parent.glob(f"{_DRAFT}-*-????????-{glob.escape(path.name)}"):
        if not psutil.pid_exists(int(left.name.split("-")[2])):
            shutil.rmtree(left, ignore_errors=True)
    draft = path.with_name(f"{_DRAFT}-{os.getpid()}-{uuid4().hex[:8]}-{path.name}")
    draft.mkdir(parents=True)
    try:
        yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)


@contextmanager
def replacing_folder(path: Path, superseded: Collection[Path] = ()) -> Iterator[Path]:
    """Yield an empty folder, whose files then take the place of the `superseded` ones in `path`.

    Those are relative to `path`. Whatever else it holds stays, and must not be in the way.
    """
    path = path.resolve()
    in_place = path.exists() and not _can_be_swapped(path)
    with scratch_beside(path / "run" if in_place else path) as draft:
        yield draft
        _flush(draft)
        recover(path)
        if in_place:
            try:
                _move(superseded, path, path / _OUTGOING)
                draft.rename(path / _INCOMING)
            finally:
                recover(path)
        elif path.exists():
            _swap(draft, path, set(superseded))
        else:
            draft.rename(path)


def _can_be_swapped(path: Path) -> bool:
    """Whether it can be renamed, and all that it holds can be linked into another folder."""
    folders = {path / one for name in contents(path) for one in (name, *name.parents)}
    folders = {one for one in folders if one.is_dir() and not one.is_symlink()}
    mounts = (Path(one.mountpoint) for one in psutil.disk_partitions(all=True))
    return not any(mount.is_relative_to(path) for mount in mounts) and all(
        os.access(one, os.R_OK | os.W_OK | os.X_OK) for one in (path.parent, *folders)
    )


def _swap(draft: Path, path: Path, superseded: set[Path]) -> None:
    kept = {one for name in set(contents(path)) - superseded for one in (name, *name.parents)}
    shutil.copytree(
        path,
        draft,
        symlinks=True,
        ignore=lambda folder, names: [
            name for name in names if Path(folder, name).relative_to(path) not in kept
        ],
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
    """Make a folder whole again, if a kill came between the renames that were to replace it."""
    if not path.exists() and _previous(path := path.resolve()).exists():
        _previous(path).rename(path)
    # The new files arrive only once all of the old ones are out of the way.
    for waiting in (path / _INCOMING, path / _OUTGOING):
        if os.path.isdir(waiting) and not waiting.is_symlink():
            _move([one for one in contents(waiting) if (waiting / one).is_file()], waiting, path)
            for done in (_OUTGOING, _INCOMING):
                shutil.rmtree(path / done, ignore_errors=True)


def _move(names: Collection[Path], source: Path, target: Path) -> None:
    """Move files between folders, and remove the subfolders that this empties."""
    for name in names:
        # The folder may be a stranger's, with a link that leads out of it.
        if not any((target / parent).is_symlink() for parent in name.parents[:-1]):
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            (source / name).replace(target / name)
        for parent in name.parents[:-1]:
            with suppress(OSError):
                (source / parent).rmdir()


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
