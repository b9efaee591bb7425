"""Writing beside the destination and renaming, so that a failure leaves what was there."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4


def _sibling(path: Path, role: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{role}-{uuid4().hex[:8]}-{path.name}")


@contextmanager
def replacing_file(path: Path) -> Iterator[Path]:
    path = path.resolve()
    draft = _sibling(path, "draft")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def replacing_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder that then takes the place of `path`.

    Whatever the user kept in the old folder, under names that the new one lacks, stays.
    """
    path = path.resolve()
    draft, previous = _sibling(path, "draft"), _sibling(path, "previous")
    draft.mkdir()
    try:
        yield draft
        if path.exists():
            path.rename(previous)
        draft.rename(path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        if previous.exists() and not path.exists():
            previous.rename(path)
    if previous.exists():
        for entry in previous.iterdir():
            if not (path / entry.name).exists():
                entry.rename(path / entry.name)
        shutil.rmtree(previous)
