"""The store that keeps a run at a URL, where nothing can be renamed.

Only one upload can be all or nothing there. So the run is one archive, which alone is ever opened,
and its files are then copied beside it for people and other programs.
"""

import filecmp
import json
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from hashlib import file_digest
from pathlib import Path
from zipfile import BadZipFile, ZipFile, ZipInfo

import pandas as pd

from manycast import InputError, SavedRun, Spec, Store
from manycast_files.remote import transfer
from manycast_files.remote.url import check_folder, naming, scratch, stand_in_for
from manycast_files.store import layout, run_files
from manycast_files.store.atomic import contents
from manycast_files.store.folder import FolderStore
from manycast_files.store.manifest import MANIFEST, damaged, read_json

ARCHIVE = "manycast-run.zip"
# In the archive: the checksums of earlier runs' files, which a killed save may not have removed.
_LEFTOVERS = ".leftovers.json"
_LEADERBOARD = layout.TABLES["leaderboard"][0]
_TIMED = {*layout.TABLES["leaderboard"], "report.html"}
_AT_ONCE = 8

Leftovers = dict[str, list[str]]


@dataclass(frozen=True)
class UrlStore(FolderStore):
    """Saves a run whole or not at all, and leaves the user's own files beside it alone."""

    is_for_fits: bool = False

    def check(self, inputs: Collection[Path] = (), spec: Spec | None = None) -> None:
        url = self.path
        if url.is_file():
            raise InputError(f"{url} exists and is not a saved run. Choose a new or empty folder.")
        check_folder(url, url)
        with self._mirrored() as (folder, _):
            inside = [one for one in inputs if one.is_relative_to(url)]
            mirrored = [folder.joinpath(*one.parts[len(url.parts) :]) for one in inside]
            layout.check_destination(folder, self.registry, mirrored, spec)

    def load(self) -> SavedRun:
        with self._scratch() as folder:
            if self._unpack(folder) is None:
                self._fetch_files(folder)
                # A save that began meanwhile may have changed some of those files.
                self._unpack(folder)
            return run_files.load(layout.fits_in(folder) if self.is_for_fits else folder)

    def fits(self) -> Store:
        return replace(self, is_for_fits=True)

    def files(self) -> list[Path]:
        # A job may have no right to read the folders above its own.
        with suppress(transfer.StorageError), scratch() as local:
            if (names := transfer.names_in_archive(self.path / ARCHIVE)) is not None:
                names = [ARCHIVE, *(name for name in names if name != _LEFTOVERS)]
            elif transfer.download(self.path / MANIFEST, local / "manifest"):
                names = [MANIFEST, *map(str, read_json(local / "manifest").get("contents") or ())]
            return [self.path / name for name in names or () if transfer.is_plain(name)]
        return []

    def describe(self) -> str:
        return self._describe_whole()

    def check_parts(self, inputs: Collection[Path], has_sample: bool) -> None:
        raise InputError(
            f"{self.path} cannot hold a forecast in parts, since its many files cannot be replaced "
            "at once. Choose a folder that the workers share."
        )

    @contextmanager
    def replacing(self) -> Iterator[Path]:
        with scratch() as local:
            (draft := local / "run").mkdir()
            yield draft
            # Only now, since the user may have added a file while the run was being written.
            with self._mirrored() as (folder, leftovers):
                layout.refuse_clash(folder, layout.own_files(folder), contents(draft))
                self._publish(folder, draft, leftovers)

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        with scratch() as local, naming(self.path, folder := local / "run"):
            folder.mkdir()
            yield folder

    @contextmanager
    def _mirrored(self) -> Iterator[tuple[Path, Leftovers | None]]:
        """Yield a local folder with the run, and an empty file for each of the user's.

        The checks that guard a local folder can then be made on it. Also yield the leftovers that
        are still there, or None if there is no archive.
        """
        with self._scratch() as folder:
            if (leftovers := self._unpack(folder)) is None:
                self._fetch_files(folder)
            else:
                names = set(transfer.names_below(self.path)) - {ARCHIVE}
                leftovers = {
                    name: sums
                    for name, sums in leftovers.items()
                    if name in names and self._checksum(name) in sums
                }
                for name in names - leftovers.keys():
                    stand_in_for(folder / name)
            yield folder, leftovers

    def _unpack(self, folder: Path) -> Leftovers | None:
        """Put the archive's files in place of the folder's. Return None if there is no archive."""
        if not transfer.download(self.path / ARCHIVE, file := folder.with_name(ARCHIVE)):
            return None
        shutil.rmtree(folder)
        try:
            with ZipFile(file) as archive:
                # A stranger's archive could otherwise unpack to any size.
                if sum(one.file_size for one in archive.infolist()) > file.stat().st_size:
                    raise BadZipFile
                leftovers = dict(json.loads(archive.read(_LEFTOVERS)))
                archive.extractall(folder, set(archive.namelist()) - {_LEFTOVERS})
        except (BadZipFile, KeyError, ValueError, TypeError):
            raise damaged(self.path / ARCHIVE, "it is not as it was saved") from None
        return leftovers

    def _fetch_files(self, folder: Path) -> None:
        """Download a run that was copied to the store as a plain folder."""
        names = [name for name in transfer.names_below(self.path) if name != ARCHIVE]
        for name in names:
            stand_in_for(folder / name)

        def fetch(name: str) -> None:
            transfer.download(self.path / name, folder / name)

        # These say which of the others are the run's.
        first = [name for name in names if name.removeprefix("sample/").startswith("model/")]
        if MANIFEST in names or layout.PARTS in names:
            _each(fetch, first + [layout.PARTS] * (layout.PARTS in names))
            _each(fetch, _by_name(folder).keys() - set(first))

    def _publish(self, earlier: Path, draft: Path, leftovers: Leftovers | None) -> None:
        """Replace the run in the mirror `earlier` with the one in `draft`."""
        old, new = _by_name(earlier), _by_name(draft)
        if leftovers is not None and _is_same_run(old, new):
            # All that can be left to do is what a killed save did not finish.
            _each(partial(self._copy, old, if_changed=True), old)
        else:
            leftovers = dict(leftovers or {})
            for name in old.keys() - new.keys():
                # Its copy may still be that of the run before, if a save was killed.
                leftovers[name] = [_checksum(old[name]), self._checksum(name)]
            leftovers = {name: sums for name, sums in leftovers.items() if name not in new}
            _pack(new, leftovers, archive := draft.with_name(ARCHIVE))
            transfer.upload(archive, self.path / ARCHIVE)
            _each(partial(self._copy, new), new)
        _each(lambda name: transfer.remove(self.path / name), leftovers)

    def _copy(self, files: Mapping[str, Path], name: str, if_changed: bool = False) -> None:
        if not if_changed or self._checksum(name) != _checksum(files[name]):
            transfer.upload(files[name], self.path / name)

    def _checksum(self, name: str) -> str:
        """That of a file on the store, which is empty if there is no such file."""
        with scratch() as local:
            is_there = transfer.download(self.path / name, local / "file")
            return _checksum(local / "file") if is_there else ""


def _by_name(folder: Path) -> dict[str, Path]:
    return {path.relative_to(folder).as_posix(): path for path in layout.own_files(folder)}


def _checksum(file: Path) -> str:
    with file.open("rb") as content:
        return file_digest(content, "sha256").hexdigest()


def _is_same_run(old: Mapping[str, Path], new: Mapping[str, Path]) -> bool:
    """Whether two runs differ at most in how long their models took."""
    if old.keys() != new.keys():
        return False
    if not all(filecmp.cmp(old[name], new[name], shallow=False) for name in old.keys() - _TIMED):
        return False
    one, other = (pd.read_parquet(run[_LEADERBOARD]).drop(columns="seconds") for run in (old, new))
    return one.equals(other)


def _pack(files: Mapping[str, Path], leftovers: Leftovers, path: Path) -> None:
    with ZipFile(path, "w") as archive:
        archive.writestr(ZipInfo(_LEFTOVERS), json.dumps(leftovers))
        for name, file in files.items():
            archive.write(file, name)


def _each(work: Callable[[str], None], names: Collection[str]) -> None:
    """A run has many small files, and each costs a round trip."""
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        list(pool.map(work, sorted(names)))
