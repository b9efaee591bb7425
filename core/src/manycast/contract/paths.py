"""Checks of a path that the user gives, made before any work is done."""

import os
import re
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from manycast.contract.errors import InputError

# Two letters or more, since one is a drive on Windows.
_SCHEME = re.compile(r"[A-Za-z][\w+.:-]+:")


def refuse_url(path: str | PathLike[str]) -> None:
    """Raise `InputError` for a URL, even one that `Path` has turned into `folder/s3:/bucket`."""
    parts = Path(path).parts
    for index, part in enumerate(parts):
        if _SCHEME.fullmatch(part) and not (index and os.path.isdir(Path(*parts[: index + 1]))):
            # What follows a question mark is often a signature.
            url = f"{part}//{'/'.join(parts[index + 1 :])}".partition("?")[0]
            raise InputError(
                f"{url} is a URL, and manycast reads and writes only local files. Give a local "
                "path, and copy the files with another tool."
            )


def is_among(path: Path, taken: Iterable[Path]) -> bool:
    """Whether `path` is one of these files, or would be read as part of one of these folders."""
    path = path.resolve()
    for one in map(Path.resolve, taken):
        # Readers of a folder of Parquet files skip names that start so.
        if path.is_relative_to(one) and not any(
            part.startswith(("_", ".")) for part in path.relative_to(one).parts
        ):
            return True
        # Where case does not count, two spellings are one file.
        if path.exists() and one.exists() and path.samefile(one):
            return True
    return False
