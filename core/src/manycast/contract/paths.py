"""Paths that the user gives, which may be URLs, and checks that are made before any work."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from os import PathLike
from pathlib import Path
from typing import Any

from manycast.contract.errors import InputError

# Two letters or more, since one is a drive on Windows.
_SCHEME = re.compile(r"[A-Za-z][\w+.:-]+:")


# Before Python 3.12, only this system's own kind of path can be subclassed.
class Url(type(Path())):  # type: ignore[misc]
    """A path to a file or folder on another machine, as `as_path` gives for a URL.

    It has a path's `name`, `parent`, `/`, `exists` and `open` for reading. Its text holds no
    credentials, so it is safe to print and to save.
    """

    of: Callable[[str], Path]
    """Of the class: makes the path for a URL."""
    in_spec: Callable[[Mapping[str, Any]], Mapping[str, Any]]
    """Of the class: returns a spec's keys with the credentials taken out of their paths."""
    local_copy: Callable[[], AbstractContextManager[Path]]
    """Yields a copy on this machine, which is absent if the original is. A run downloads it once,
    so all that read it see the same."""
    check_writable: Callable[[], None]
    """Does the work of the function of that name."""
    replacing: Callable[[], AbstractContextManager[Path]]
    """Does the work of `replacing_file`."""


def is_url(path: str | PathLike[str]) -> bool:
    """Whether this is a URL, even one that `Path` has turned into `folder/s3:/bucket`."""
    parts = Path(path).parts
    schemes = (index for index, part in enumerate(parts) if _SCHEME.fullmatch(part))
    return any(not (index and os.path.isdir(Path(*parts[: index + 1]))) for index in schemes)


def refuse_url(path: str | PathLike[str]) -> None:
    """Raise `InputError` for a URL, where only a place on this machine will do."""
    if is_url(path):
        raise InputError(f"{path} is a URL, and this must be on this machine. Give a local path.")


def is_among(path: Path, taken: Iterable[Path]) -> bool:
    """Whether `path` is one of these files, or would be read as part of one of these folders."""
    path = path.resolve()
    for one in (one.resolve() for one in taken):
        # Readers of a folder of Parquet files skip names that start so.
        if path.is_relative_to(one) and not any(
            part.startswith(("_", ".")) for part in path.relative_to(one).parts
        ):
            return True
        # Where case does not count, two spellings are one file.
        if os.path.exists(path) and os.path.exists(one) and path.samefile(one):
            return True
    return False
