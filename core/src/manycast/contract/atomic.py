"""Writing beside the destination and renaming, so that even a kill leaves what was there."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

import psutil

from manycast.contract.console import report
from manycast.contract.errors import InputError
from manycast.contract.paths import Url, refuse_url


def _draft_of(path: Path) -> Path:
    return path.with_name(f".draft-{uuid4().hex[:8]}-{path.name}")


def check_writable(path: Path, *, as_folder: bool = False) -> None:
    """Raise `InputError` unless this file can be written, or with `as_folder`, files in it."""
    if isinstance(path, Url):
        return path.check_writable()
    refuse_url(path)
    if os.path.exists(path) and not as_folder:
        if not path.is_file():
            raise InputError(f"Writing {path} would replace something in use. Choose another name.")
        if not os.access(path, os.W_OK):
            raise InputError(f"Cannot write {path}: it is read-only. Choose another name.")
        # `os.path.ismount` misses what is bound from the same disk.
        if path.resolve() in {Path(one.mountpoint) for one in psutil.disk_partitions(all=True)}:
            raise InputError(
                f"{path} is a mount point, so it cannot be replaced whole. Mount its folder."
            )
    return _try_creating(path / "run" if os.path.isdir(path) else path, path)


def _try_creating(path: Path, given: Path) -> None:
    """Permissions alone do not say whether a file can be made, as on a network disk."""
    path = Path(os.path.realpath(path))
    folder = next(parent for parent in path.parents if os.path.exists(parent))
    if not folder.is_dir():
        raise InputError(f"Cannot create {given}: {folder} is a file. Choose another place.")
    try:
        (probe := _draft_of(folder / path.name)).touch()
        probe.unlink()
    except OSError as error:
        raise InputError(f"Cannot write {given}: {error.strerror}. Choose another place.") from None


@contextmanager
def replacing_file(path: Path, *, is_result: bool = True) -> Iterator[Path]:
    """Yield a local path to write. That file then takes the place of `path`, and its permissions.

    With `is_result`, a command's `--json` lists it among the files that were written.
    """
    with path.replacing() if isinstance(path, Url) else _replacing_locally(path) as draft:
        yield draft
    report(files=[path] * is_result)


@contextmanager
def _replacing_locally(path: Path) -> Iterator[Path]:
    refuse_url(path)
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = _draft_of(target)
    try:
        yield draft
        # There may be no earlier file, and some disks have no permissions.
        with suppress(OSError):
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        if not error.errno:
            raise
        raise OSError(error.errno, os.strerror(error.errno), str(path)) from error
    finally:
        draft.unlink(missing_ok=True)
