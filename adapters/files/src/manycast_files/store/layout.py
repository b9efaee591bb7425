"""A run's folder: which of its files are the run's, and replacing those alone."""

import re
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from manycast import InputError, Registry, Spec, check_writable
from manycast_files.store.atomic import contents, recover, replacing_folder
from manycast_files.store.manifest import MANIFEST, read_fits, read_json, read_manifest

PARTS, SAMPLE, SPEC = "parts.json", "sample", "model/spec.yaml"
IN_PARTS = {key: f"{key}.parquet" for key in ("forecast", "series", "paths")}
"""With the first two, all that the folder of a run in parts holds. Each is a folder of files."""
_PART = re.compile(r"(forecast|series|paths)\.parquet/part-\d{6,}\.parquet")
TABLES = {
    "forecast": ("forecast.parquet", "forecast.csv"),
    "leaderboard": ("model/leaderboard.parquet", "leaderboard.csv"),
    "backtest": ("backtest.parquet",),
    "series": ("model/series.parquet", "series.csv"),
}
# A run's manifest says which of these it has, so a user's file is never taken for one.
_OPTIONAL = {
    "paths": ("paths.parquet",),
    "temporal": ("temporal.parquet", "temporal.csv"),
    "history": ("model/history.parquet",),
    "by_level": ("model/scores_by_level.parquet", "scores_by_level.csv"),
    "by_step": ("model/scores_by_step.parquet", "scores_by_step.csv"),
    "by_series": ("model/scores_by_series.parquet", "scores_by_series.csv"),
}


def table_files(optional: Collection[str]) -> dict[str, tuple[str, ...]]:
    """The files of each table, in a run that has these optional ones."""
    # Any other is a section's. A manifest may be a stranger's, so its name must be no path.
    own = {key: (f"{key}.parquet", f"{key}.csv") for key in sorted(optional) if key.isidentifier()}
    return {key: _OPTIONAL.get(key, names) for key, names in own.items()} | TABLES


def _table_names(optional: Collection[str]) -> list[str]:
    return [name for names in table_files(optional).values() for name in names]


def _is_in_parts(folder: Path) -> bool:
    return "manycast_parts" in read_json(folder / PARTS)


def fits_in(folder: Path) -> Path:
    """The run itself; or of a run in parts, that of its sample."""
    recover(folder)
    return folder / SAMPLE if _is_in_parts(folder) else folder


def own_files(folder: Path) -> list[Path]:
    """Every file of the run in `folder`, if it holds one. All others there are the user's."""
    if _is_in_parts(folder):
        parts = [folder / one for one in contents(folder) if _PART.fullmatch(one.as_posix())]
        return [folder / PARTS, *parts, *own_files(folder / SAMPLE)]
    content = read_json(folder / MANIFEST)
    if "manycast_run" not in content:
        return []
    tables, files, listed = (
        set(map(str, names)) if isinstance(names := content.get(key), list) else set()
        for key in ("tables", "files", "contents")
    )
    listed = listed or {*_table_names(tables), *files, SPEC, *_verified_fits(folder)}
    return [
        folder / one
        for one in contents(folder)
        if one.as_posix() in listed or one == Path(MANIFEST)
    ]


def _verified_fits(folder: Path) -> list[str]:
    """Where a manifest lists no files, only the checksums show that none is the user's."""
    try:
        fits = read_fits(folder, read_manifest(folder))
    except InputError:
        return []
    return [f"{place}/{name}" for place, files in fits.items() for name in files]


def check_destination(
    folder: Path, registry: Registry, inputs: Collection[Path] = (), spec: Spec | None = None
) -> None:
    """Refuse a place where a run cannot be saved, so that no fitting is wasted.

    With `spec`, also refuse one where a file of the user's has a name that its run will write.
    """
    check_writable(folder, as_folder=True)
    sample, own = fits_in(folder), own_files(folder)
    # A new volume already has this folder.
    others = [one for one in _others(folder, own) if one.parts[0] != "lost+found"]
    if folder.is_file() or (others and not own):
        raise InputError(f"{folder} exists and is not a saved run. Choose a new or empty folder.")
    optional = [*_OPTIONAL, *registry.entries("section")]
    names = [*_table_names(optional), *registry.entries("run_file"), *IN_PARTS.values()]
    reserved = {(folder / name).resolve() for name in (*names, SAMPLE, "model")}
    if clash := [path for path in inputs if reserved & {path.resolve(), *path.resolve().parents}]:
        raise InputError(f"Saving the run would replace {clash[0]}. Choose another folder.")
    if sample != folder and (stray := [one for one in others if Path(SAMPLE) in one.parents]):
        raise InputError(
            f"Saving the run would remove {folder / stray[0]}. Move it up into {folder}."
        )
    if Path.cwd().is_relative_to(folder.resolve()):
        raise InputError(f"Cannot replace {folder} from inside it. Choose a new folder.")
    if (
        "contents" not in read_json(folder / MANIFEST)
        and any(re.match(r"model/(tiers/\d+/)?\d+/\d+/", one.as_posix()) for one in others)
        and not _verified_fits(folder)
    ):
        raise InputError(
            f"The files in {folder / 'model'} are not as they were saved, so some may be yours. "
            "Move any of yours out of it, or choose a new folder."
        )
    if spec:
        optional = ["by_step", "by_series", "history", *spec.sections]
        optional += ["by_level"] * bool(spec.reconcile)
        names = [*_table_names(optional), *registry.entries("run_file"), MANIFEST, SPEC]
        refuse_clash(folder, own, map(Path, names))


def check_room_for_parts(folder: Path) -> None:
    """Refuse to put a run in parts in place of any file of the user's."""
    if not _is_in_parts(folder):
        refuse_clash(folder, own_files(folder), map(Path, (PARTS, SAMPLE, *IN_PARTS.values())))


def _others(folder: Path, own: Collection[Path]) -> list[Path]:
    """What the folder holds beside these files, relative to it."""
    ours = {path.relative_to(folder) for path in own}
    return [one for one in contents(folder) if one not in ours] if folder.is_dir() else []


def refuse_clash(folder: Path, own: Collection[Path], new: Iterable[Path]) -> None:
    """Refuse new files, relative to `folder`, that would replace anything but `own`."""
    files = set(map(_folded, new))
    folders = {parent for name in files for parent in name.parents}
    for one in _others(folder, own):
        name, path = _folded(one), folder / one
        is_plain_folder = path.is_dir() and not path.is_symlink()
        if files & {name, *name.parents} or (name in folders and not is_plain_folder):
            raise InputError(
                f"Saving the run would replace {path}, which is not part of the run there. Move "
                "it, or choose another folder."
            )


def _folded(name: Path) -> Path:
    """On macOS, as on Windows, names that differ only in case are one file."""
    return Path(str(name).casefold()) if sys.platform == "darwin" else name


@contextmanager
def replacing_run(folder: Path) -> Iterator[Path]:
    """An empty folder, which then replaces the run in `folder` and keeps the user's files."""
    recover(folder)
    own = own_files(folder)
    try:
        with replacing_folder(folder, [path.relative_to(folder) for path in own]) as draft:
            yield draft
            refuse_clash(folder, own, contents(draft))
    except OSError as error:
        told = OSError(f"{error.strerror or error}, so {folder} is left as it was")
        told.errno = error.errno
        raise told from error
