"""A text file's content in UTF-8, unpacked."""

import bz2
import codecs
import gzip
import lzma
from collections.abc import Callable
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import pyarrow as pa

from manycast import InputError, encoding_of

_OPENERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda path: pa.input_stream(path, "zstd"),
}
PACKED = (*_OPENERS, ".zip")
LARGEST_FREE, MOST_EXPANSION = 2**30, 200
_CHUNK = 2**24


def read_text(path: Path, encoding: str | None) -> tuple[bytes, str]:
    """The content, and the suffix that it has when unpacked."""
    content, suffix = _unpacked(path)
    if not content or content.isspace():
        raise InputError("the file is empty.")
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1")):
        raise InputError("this is not text. Give it its own suffix, such as .xlsx or .parquet.")
    found = encoding or encoding_of(content)
    if found is None:
        raise InputError(
            "the text is not UTF-8, UTF-16 or Windows-1252. Save it as 'CSV UTF-8', or name its "
            "encoding under `data`, as in `encoding: cp1250`."
        )
    try:
        if found != "utf_8" or encoding:
            content = content.decode(found).encode()
    except (LookupError, UnicodeError) as error:
        raise InputError(f"cannot read the text as {found}: {error}") from None
    return content.removeprefix(codecs.BOM_UTF8), suffix


def _unpacked(path: Path) -> tuple[bytes, str]:
    suffix = path.suffix.lower()
    if suffix not in PACKED:
        return path.read_bytes(), suffix
    limit = max(LARGEST_FREE, MOST_EXPANSION * path.stat().st_size)
    if suffix in _OPENERS:
        with _OPENERS[suffix](path) as stream:
            return _within(stream, limit), Path(path.stem).suffix.lower()
    with ZipFile(path) as archive:
        names = [
            name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name
        ]
        if len(names) != 1 or archive.getinfo(names[0]).flag_bits & 1:
            raise InputError("a zip file must hold one file, with no password. Unpack it.")
        with archive.open(names[0]) as stream:
            return _within(stream, limit), Path(names[0]).suffix.lower()


def _within(stream: Any, limit: int) -> bytes:
    chunks: list[bytes] = []
    while chunk := stream.read(_CHUNK):
        chunks.append(chunk)
        if len(chunks) * _CHUNK > limit + _CHUNK:
            raise InputError(
                f"it unpacks to over {limit / 2**20:,.0f} MiB, which is the limit for its size."
            )
    return b"".join(chunks)
