"""Listing, downloading and uploading through fsspec, and its failures in the user's terms."""

import logging
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar
from uuid import uuid4
from zipfile import ZipFile

from manycast import InputError, ManycastError
from manycast_files.remote.credentials import cause_of, has_credentials, revealed

Result = TypeVar("Result")

DRAFT = ".manycast-draft"
"""How the names of unfinished uploads start. They are never part of a listing."""
_PACKAGES = {"s3": "s3fs", "s3a": "s3fs", "gs": "gcsfs", "gcs": "gcsfs", "smb": "smbprotocol"}
_PACKAGES |= dict.fromkeys(["abfs", "abfss", "az"], "adlfs")
_PACKAGES |= dict.fromkeys(["http", "https"], "aiohttp requests")
_PACKAGES |= dict.fromkeys(["sftp", "ssh"], "paramiko")
_LARGEST_SINGLE_UPLOAD = 50 * 2**20

log = logging.getLogger("manycast")


class StorageError(ManycastError):
    """A store of files could not be reached, or refused. The command exits with 1."""

    code = "storage"


def is_web(url: Path) -> bool:
    """Whether it is on a web server, where files can be read but neither listed nor written."""
    return str(url).startswith(("http:", "https:"))


def download(url: Path, file: Path) -> bool:
    """Copy one file to this machine. Return False if there is none."""

    def work(system: Any, name: str) -> bool:
        # A presigned URL allows no request but the download itself.
        if not is_web(url) and system.info(name)["type"] == "directory":
            return False
        file.parent.mkdir(parents=True, exist_ok=True)
        system.get_file(name, str(file))
        return True

    log.debug("Downloading %s", url)
    return _read(url, work, False)


def names_below(url: Path) -> list[str]:
    """List the files at any depth below a URL, relative to it."""

    def work(system: Any, name: str) -> list[str]:
        start = f"{name.rstrip('/')}/"
        found = (one.removeprefix(start) for one in system.find(name) if one.startswith(start))
        return sorted(one for one in found if is_plain(one) and DRAFT not in one)

    return [] if is_web(url) else _read(url, work, [])


def is_plain(name: str) -> bool:
    """Whether a name can be a file's below some folder. A store's names may be any text."""
    return not {"", ".", ".."} & {*name.replace("\\", "/").split("/")} and not Path(name).anchor


def names_in_archive(url: Path) -> list[str] | None:
    """List the files in a zip archive without downloading it, or None if there is none."""

    def work(system: Any, name: str) -> list[str] | None:
        with system.open(name, "rb", block_size=2**16) as file, ZipFile(file) as archive:
            return archive.namelist()

    return _read(url, work, None)


def kind_of(url: Path) -> str | None:
    """Return `file` or `directory`, or None if there is nothing."""
    return _read(url, lambda system, name: str(system.info(name)["type"]), None)


def matches(folder: Path, pattern: str) -> bool:
    """Whether anything below a folder has such a name."""
    return _read(folder, lambda system, name: bool(system.glob(f"{name}/{pattern}")), False)


def version_of(url: Path) -> str | None:
    """Return a text that changes whenever the file does, or None if there is no file."""
    return _read(url, lambda system, name: system.info(name).get("ETag") or system.ukey(name), None)


def upload(file: Path, url: Path, *, over: str | None = "") -> None:
    """Put a file at a URL, whole or not at all.

    `over` is the `version_of` what it should replace. S3 then refuses to replace anything else.
    """

    def work(system: Any, name: str) -> None:
        # The backends of object stores are asynchronous, and there an upload appears all at once.
        if system.async_impl:
            is_guarded = over != "" and "s3" in system.protocol
            is_guarded &= file.stat().st_size < _LARGEST_SINGLE_UPLOAD
            guard = {"IfMatch": over} if over else {"IfNoneMatch": "*"}
            system.put_file(str(file), name, **(guard if is_guarded else {}))
            return
        draft = f"{PurePosixPath(name).parent}/{DRAFT}-{uuid4().hex[:8]}"
        system.makedirs(str(PurePosixPath(name).parent), exist_ok=True)
        try:
            system.put_file(str(file), draft)
            system.mv(draft, name)
        finally:
            with suppress(FileNotFoundError):
                system.rm_file(draft)

    if is_web(url):
        raise InputError(f"Cannot write {url}: a web address can only be read.")
    log.debug("Uploading %s", url)
    _attempt(url, "write", work)


def remove(url: Path) -> None:
    """Remove one file, if it is there."""

    def work(system: Any, name: str) -> None:
        with suppress(FileNotFoundError):
            system.rm_file(name)

    _attempt(url, "remove", work)


def _read(url: Path, work: Callable[[Any, str], Result], if_absent: Result) -> Result:
    def unless_absent(system: Any, name: str) -> Result:
        try:
            return work(system, name)
        except FileNotFoundError:
            return if_absent

    return _attempt(url, "read", unless_absent)


def _attempt(url: Path, verb: str, work: Callable[[Any, str], Result]) -> Result:
    """Call `work` with the URL's file system and its name there."""
    text = str(url)
    scheme = text.partition(":")[0]
    try:
        fsspec = import_module("fsspec")

        if scheme not in {*fsspec.available_protocols(), *fsspec.registry}:
            raise InputError(f"{url}: fsspec knows no URLs that start with {scheme}://.")
        options = {}
        if is_web(url) and has_credentials(text):
            logging.getLogger("fsspec.http").addFilter(_unless_whole_url)
            # Quoting it again would break a signature.
            options = {"encoded": True}
        system, name = fsspec.core.url_to_fs(revealed(text), **options)
        # A listing that was remembered would hide what others have written since.
        system.invalidate_cache()
        return work(system, name)
    except (ManycastError, MemoryError):
        raise
    except ImportError as error:
        package = "fsspec" if error.name == "fsspec" else _PACKAGES.get(scheme)
        way_out = f"Install it with: pip install {package}" if package else str(error)
        raise InputError(f"{url}: the backend for {scheme}:// is missing. {way_out}") from None
    except Exception as error:  # backends share no base class
        cause = cause_of(error, text)
    # Raised out here, so that not even `__context__` holds the backend's error.
    raise StorageError(f"Cannot {verb} {url}: {cause}. Check the URL and the credentials.")


def _unless_whole_url(record: logging.LogRecord) -> bool:
    """fsspec logs each address that it fetches."""
    return not {"?", "@"} & set(record.getMessage())
