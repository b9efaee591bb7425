"""A file for each entry, with a checksum. Files appear whole, so runs can share them."""

from __future__ import annotations

import hashlib
import logging
import os
import re
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_cache_path
from pydantic import ByteSize, Field, PrivateAttr

from manycast import Cache, refuse_url, replacing_file

SETTING = "MANYCAST_CACHE"
# Nothing else in the folder is ever counted or removed.
_ENTRY = re.compile(r"(\.draft-[\w-]+-)?(?P<label>[\w.]+)-[0-9a-f]{64}\.entry")
_CHECKSUM_BYTES = 32
# A run writes this share of the limit between two looks at what all runs have written.
_UNCHECKED = 0.05
_LEFT_FREE, _DRAFT_SECONDS = 2**30, 3_600


class Entry(NamedTuple):
    """One file of the cache, with when it was last used."""

    used: float
    size: int
    label: str
    path: Path


class Disk(Cache):
    """A folder on this machine."""

    path: str | None = None
    """Relative to the spec. The default is `MANYCAST_CACHE`, or else the user's cache folder."""
    limit: ByteSize = Field(default=ByteSize(5 * 10**9), ge=10**5)
    """Such as `20GB`. Beyond it, the entries that have gone longest unused are removed."""
    _room: float = PrivateAttr(0.0)
    _has_warned: bool = PrivateAttr(False)

    def opened(self, folder: Path) -> Disk | None:
        setting = os.environ.get(SETTING)
        if self.path is None and setting == "off":
            return None
        refuse_url(self.path or setting or "")
        usual = Path(setting).expanduser() if setting else user_cache_path("manycast")
        path = folder / Path(self.path).expanduser() if self.path else usual
        refuse_url(path)
        return Disk(path=str(path.absolute()), limit=self.limit)

    @property
    def folder(self) -> Path:
        return Path(self.path or "")

    def get(self, label: str, key: str) -> bytes | None:
        path = self._path(label, key)
        try:
            with path.open("rb") as file:
                checksum, content = file.read(_CHECKSUM_BYTES), file.read()
        except OSError:
            return None
        if checksum != _checksum(key, content):
            return None
        # Its time of change says when it was last used. The folder may be only for reading.
        with suppress(OSError):
            os.utime(path)
        return content

    def put(self, label: str, key: str, content: bytes) -> None:
        size = len(content) + _CHECKSUM_BYTES
        try:
            # It holds what the data shows, so it is the user's alone unless they made it otherwise.
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            # The run itself has the first claim on the disk.
            if 2 * size > self.limit or shutil.disk_usage(self.folder).free < size + _LEFT_FREE:
                return
            if size > self._room:
                self._room = size + _UNCHECKED * self.limit
                self._shrink(self.limit - self._room)
            self._room -= size
            with (
                replacing_file(self._path(label, key), is_result=False) as draft,
                draft.open("wb") as file,
            ):
                file.writelines([_checksum(key, content), content])
        except OSError as error:
            if not self._has_warned:
                logging.getLogger("manycast").warning("Cannot write to the cache: %s", error)
            self._has_warned = True

    def entries(self) -> list[Entry]:
        """The longest unused first. A file still being written is left out."""
        found = []
        for path in self.folder.glob("*.entry"):
            # Another run may remove it at any moment.
            with suppress(FileNotFoundError):
                name, stat = _ENTRY.fullmatch(path.name), path.stat()
                if name and (not name[1] or time.time() - stat.st_mtime > _DRAFT_SECONDS):
                    found.append(Entry(stat.st_mtime, stat.st_size, name["label"], path))
        return sorted(found)

    def _shrink(self, size: float) -> None:
        entries = self.entries()
        excess = sum(entry.size for entry in entries) - size
        for entry in entries:
            if excess > 0:
                entry.path.unlink(missing_ok=True)
                excess -= entry.size

    def _path(self, label: str, key: str) -> Path:
        plain = re.sub(r"[^\w.]|^\.", "_", label, flags=re.ASCII)[:60]
        return self.folder / f"{plain}-{key}.entry"


def _checksum(key: str, content: bytes) -> bytes:
    """Of the key too, so that a file under another's name is not taken for it."""
    return hashlib.sha256(key.encode() + hashlib.sha256(content).digest()).digest()
