"""A URL that is used as a path is."""

from __future__ import annotations

import io
import os
import posixpath
import re
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

from manycast import InputError, Url, is_url, kept
from manycast_files.remote import transfer
from manycast_files.remote.credentials import BadUrl, concealed

_START = re.compile(r"(?:^|[/\\])([A-Za-z][\w+.:-]+):([/\\]+|$)")
_PATH_KEYS = "path", "future", "successors", "overrides", "output"
_READ_THROUGH_HERE = None, "files", "tsf", "file", "external"
# What these hold is named by the user, who may well have a column called `path`.
_BY_COLUMN = "where", "fill", "params"


class FsspecUrl(Url):
    """A file or folder that fsspec can reach. Making one contacts nothing."""

    @classmethod
    def of(cls, text: str) -> Path:
        if not (start := _START.search(text)):
            return Path(text)
        scheme, address = start[1].lower(), text[start.end() :]
        if scheme in ("file", "local"):
            # Imported here, since it is slow to load and plain paths never need it.
            from urllib.request import url2pathname

            return Path(url2pathname(f"/{address}"))
        if ":" in scheme or "::" in address.partition("?")[0].rpartition("]")[2]:
            raise BadUrl("A chain of URLs, joined by `::`, is not read. Give the last alone.")
        if not address or (len(start[2]) > 2 and scheme != "memory"):
            raise BadUrl(f"A URL needs a bucket or a host after {scheme}://.")
        host, _, name = concealed(scheme, address).partition("/")
        return cls(f"{scheme}:", host, posixpath.normpath(f"/{name}").lstrip("/"))

    @classmethod
    def in_spec(cls, content: Mapping[str, Any]) -> Mapping[str, Any]:
        def cleaned(value: Any, is_path: bool) -> Any:
            if isinstance(value, Mapping):
                # Another plugin reads its `path` in a way of its own.
                is_ours = (value.get("source") or value.get("use")) in _READ_THROUGH_HERE
                keys = _PATH_KEYS if is_ours else _PATH_KEYS[1:]
                return {
                    key: one if key in _BY_COLUMN else cleaned(one, key in keys)
                    for key, one in value.items()
                }
            if isinstance(value, list | tuple):
                return [cleaned(one, is_path) for one in value] if is_path else value
            is_address = is_path and isinstance(value, str) and is_url(value)
            return str(cls.of(value)) if is_address else value

        found: Mapping[str, Any] = cleaned(content, False)
        return found

    def __str__(self) -> str:
        return f"{self.parts[0]}//{'/'.join(self.parts[1:])}" if self.parts else "."

    def __truediv__(self, name: str | PathLike[str]) -> Path:
        if is_url(name):
            return self.of(os.fspath(name))
        if Path(name).is_absolute():
            return Path(name)
        below = posixpath.normpath("/".join(["", *self.parts[2:], *Path(name).parts]))
        return type(self)(*self.parts[:2], below.lstrip("/"))

    @property
    def parents(self) -> tuple[Path, ...]:
        """The folders above it, as far as its bucket or host."""
        return tuple(type(self)(*self.parts[:end]) for end in range(len(self.parts) - 1, 1, -1))

    def absolute(self) -> Path:
        return self

    def resolve(self, strict: bool = False) -> Path:
        return self

    def as_uri(self) -> str:
        return str(self)

    def exists(self) -> bool:
        return transfer.kind_of(self) is not None

    def is_file(self) -> bool:
        return transfer.kind_of(self) == "file"

    def mkdir(self, *arguments: object, **options: object) -> None:
        """Refuse, since a path's own method would make a local folder named after the scheme."""
        raise InputError(f"{self} is a URL, and this must be on this machine. Give a local path.")

    def open(self, mode: str = "r", encoding: str | None = None, **options: Any) -> IO[Any]:
        if mode.strip("bt") != "r":
            self.mkdir()
        with self.local_copy() as copy:
            content = io.BytesIO(copy.read_bytes())
        return content if "b" in mode else io.TextIOWrapper(content, encoding)

    def local_copy(self) -> AbstractContextManager[Path]:
        return kept(("local copy", str(self)), self._downloaded)

    def check_writable(self) -> None:
        if len(self.parts) < 3 or (
            not transfer.is_web(self) and transfer.kind_of(self) == "directory"
        ):
            raise InputError(f"Writing {self} would replace something in use. Choose another name.")
        check_folder(self.parent, self)

    @contextmanager
    def replacing(self) -> Iterator[Path]:
        with scratch() as folder:
            yield folder / self.name
            transfer.upload(folder / self.name, self)

    @contextmanager
    def _downloaded(self) -> Iterator[Path]:
        with scratch() as folder:
            if not transfer.download(self, copy := folder / self.name):
                for name in transfer.names_below(self):
                    # Readers skip these, but the names alone may show a Delta table.
                    if any(part.startswith(("_", ".")) for part in name.split("/")):
                        stand_in_for(copy / name)
                    else:
                        transfer.download(self / name, copy / name)
            yield copy


@contextmanager
def scratch() -> Iterator[Path]:
    """Yield an empty folder that only this user can read, and then remove it."""
    with TemporaryDirectory(prefix="manycast-") as folder:
        yield Path(folder).resolve()


def stand_in_for(path: Path) -> None:
    """Make an empty file, unless the name is taken: on a store, `a` and `a/b` can both be files."""
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(exist_ok=False)


def check_folder(folder: Path, given: Path) -> None:
    """Raise `InputError` unless files can be put in a folder. Only trying it can tell."""
    probe = folder / transfer.DRAFT
    with scratch() as local:
        (empty := local / "empty").touch()
        try:
            transfer.upload(empty, probe)
        except (transfer.StorageError, InputError) as error:
            raise InputError(str(error).replace(str(probe), str(given))) from None
    # A job may have the right to write but not to delete.
    with suppress(transfer.StorageError):
        transfer.remove(probe)


@contextmanager
def on_this_machine(path: Path) -> Iterator[Path]:
    """Yield a local path itself, or a URL's copy. Errors then name the URL in place of the copy."""
    if not isinstance(path, Url):
        yield path
        return
    with path.local_copy() as copy:
        if not copy.exists():
            raise InputError(f"There is no file {path}. Check the URL.")
        with naming(path, copy):
            yield copy


@contextmanager
def naming(url: Path, copy: Path) -> Iterator[None]:
    """Have an `InputError` name a URL wherever it names its local copy."""
    try:
        yield
    except InputError as error:
        raise type(error)(str(error).replace(str(copy), str(url))) from None
