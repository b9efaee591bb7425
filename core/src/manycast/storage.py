"""Saved runs, as docs/saved-runs.md lays them out. They hold data only."""

from __future__ import annotations

import hashlib
import io
import json
import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from pydantic import BaseModel, JsonValue, ValidationError

from manycast.atomic import recover, replacing_file, replacing_folder
from manycast.calendar import Calendar
from manycast.engine.jobs import Part, read_files, write_files
from manycast.engine.pipeline import Learned
from manycast.engine.session import Trained
from manycast.engine.tiers import TOTALS
from manycast.errors import InputError, reason_of
from manycast.reconciler import Arrays
from manycast.registry import Registry
from manycast.spec import Spec
from manycast.spec_file import to_yaml

if TYPE_CHECKING:
    from manycast.results import Run

FORMAT = 1
MANIFEST = "model/manifest.json"
PARTS, SAMPLE = "parts.json", "sample"
IN_PARTS = {key: f"{key}.parquet" for key in ("forecast", "series", "paths")}
"""With those two, all that the folder of a run in parts holds. Each is a folder of files."""
_ARRAYS = "learned.npz"
_TABLES = {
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
    "scenarios": ("scenarios.parquet", "scenarios.csv"),
    "by_level": ("model/scores_by_level.parquet", "scores_by_level.csv"),
    "by_step": ("model/scores_by_step.parquet", "scores_by_step.csv"),
    "by_series": ("model/scores_by_series.parquet", "scores_by_series.csv"),
}


class _SavedPart(BaseModel):
    series: list[str] | None
    checksum: str
    group: str | None = None


class _SavedModel(BaseModel):
    name: str
    parts: list[_SavedPart]
    stretch: list[list[float]] | None
    details: dict[str, JsonValue]


class _SavedTier(BaseModel):
    spec: Spec
    calendar: dict[str, Any]
    vocabulary: dict[str, tuple[str, ...]]
    series: list[str]
    models: list[_SavedModel]


class _Manifest(_SavedTier):
    manycast_run: int
    versions: dict[str, str]
    notes: list[str]
    tables: list[str] = []
    tiers: dict[str, _SavedTier] | None = None
    reconciler: str | None = None
    """The checksum of what it learned."""


def check_destination(folder: Path, registry: Registry, inputs: Collection[Path] = ()) -> None:
    """Refuse a place where a run cannot be saved, so that no fitting is wasted."""
    for suffix in (".parquet", ".csv"):
        registry.entry("writer", suffix, "Saving a run")
    if folder.is_file() or (folder.is_dir() and any(folder.iterdir()) and not own_files(folder)):
        raise InputError(f"{folder} exists and is not a saved run. Choose a new or empty folder.")
    names = [name for both in _files(_OPTIONAL).values() for name in both]
    names += [*registry.entries("run_file"), *IN_PARTS.values(), SAMPLE, "model"]
    own = {(folder / name).resolve() for name in names}
    if clash := [path for path in inputs if own & {path.resolve(), *path.resolve().parents}]:
        raise InputError(f"Saving the run would replace {clash[0]}. Choose another folder.")
    if (sample := fits_in(folder)) != folder and sample.exists():
        ours = {sample / "model", *own_files(sample)}
        if stray := sorted(set(sample.iterdir()) - ours):
            raise InputError(f"Saving the run would remove {stray[0]}. Move it up into {folder}.")
    if Path.cwd().is_relative_to(folder.resolve()):
        raise InputError(f"Cannot replace {folder} from inside it. Choose a new folder.")
    blocker = next(parent for parent in folder.resolve().parents if parent.exists())
    if not blocker.is_dir():
        raise InputError(f"Cannot create {folder}: {blocker} is a file. Choose another place.")


def check_room_for_parts(folder: Path) -> None:
    """Refuse to put a run in parts in place of any file of the user's."""
    own = own_files(folder)
    taken = [folder / name for name in (PARTS, SAMPLE, *IN_PARTS.values())]
    if stray := [path for path in taken if path.exists() and path not in own]:
        raise InputError(
            f"Saving the run would replace {stray[0]}. Move it, or choose another folder."
        )


def own_files(folder: Path) -> list[Path]:
    """The tables and other files of the run in `folder`, if it holds one."""
    if _is_marked(folder / PARTS, "manycast_parts"):
        return [folder / name for name in (PARTS, SAMPLE, *IN_PARTS.values())]
    if not _is_run(folder):
        return []
    tables = [name for names in _files(_listed(folder, "tables")).values() for name in names]
    return [folder / name for name in tables + [Path(one).name for one in _listed(folder, "files")]]


def _files(optional: Collection[str]) -> dict[str, tuple[str, ...]]:
    return {**_TABLES, **{key: names for key, names in _OPTIONAL.items() if key in optional}}


def _listed(folder: Path, key: str) -> list[str]:
    """The optional tables or files of the run in `folder`, if there is one."""
    try:
        return list(map(str, json.loads((folder / MANIFEST).read_bytes())[key]))
    except (OSError, ValueError, TypeError, KeyError):
        return []


def _is_run(folder: Path) -> bool:
    return _is_marked(folder / MANIFEST, "manycast_run")


def _is_marked(path: Path, key: str) -> bool:
    try:
        return key in json.loads(path.read_bytes())
    except (OSError, ValueError, TypeError):
        return False


def write_table(table: pd.DataFrame, path: Path, registry: Registry) -> None:
    write = registry.get("writer", path.suffix.lower(), str(path))
    with replacing_file(path) as draft:
        write(table, draft)


@contextmanager
def replacing_run(folder: Path) -> Iterator[Path]:
    """An empty folder, which then replaces the run in `folder` and keeps the user's files."""
    recover(folder)
    # Left in place, an earlier run's paths would pass for this one's.
    earlier = [path.name for path in own_files(folder)] + ["model"] * _is_run(folder)
    try:
        with replacing_folder(folder, earlier) as draft:
            yield draft
    except OSError as error:
        told = OSError(f"{error.strerror or error}, so {folder} is left as it was")
        told.errno = error.errno
        raise told from error


def save(run: Run, folder: Path) -> None:
    check_destination(folder, run.registry)
    with replacing_run(folder) as draft:
        write(run, draft)


def write(run: Run, folder: Path) -> None:
    """Into an empty folder."""
    trained = run.trained
    optional = {f"by_{by}": table for by, table in run.split_scores.items()}
    for key in ("paths", "temporal", "history", "scenarios"):
        if (table := getattr(run, key)) is not None:
            optional[key] = table
    tables = {key: getattr(run, key) for key in _TABLES} | optional
    learned, extra = _packed(trained.reconciler), _plugins_files(run)
    manifest = {
        "manycast_run": FORMAT,
        "versions": dict(run.versions),
        "notes": run.notes,
        **_described(trained),
        "tables": sorted(optional),
        "files": sorted(extra),
        "tiers": {name: _described(tier) for name, tier in trained.tiers.items()},
        "reconciler": _checksum(learned) if trained.reconciler else None,
    }
    _write_models(trained, folder / "model")
    for number, tier in enumerate(trained.tiers.values()):
        _write_models(tier, folder / "model/tiers" / str(number))
    write_files(extra, folder)
    write_files(learned.files, folder / "model/reconciler")
    readable = to_yaml(trained.spec.model_dump(mode="json", exclude_defaults=True))
    texts = {MANIFEST: json.dumps(manifest), "model/spec.yaml": readable}
    write_files({name: text.encode() for name, text in texts.items()}, folder)
    for key, names in _files(optional).items():
        for name in names:
            write_table(tables[key], folder / name, run.registry)


def _plugins_files(run: Run) -> dict[str, bytes]:
    files = {}
    for name in run.registry.entries("run_file"):
        try:
            files[name] = run.registry.get("run_file", name, name)(run)
        except Exception as error:
            # The forecast matters more than anything made from it.
            logging.getLogger("manycast").warning("%s was not written: %s", name, reason_of(error))
    return files


def _described(trained: Trained) -> dict[str, Any]:
    return {
        "spec": trained.spec.model_dump(mode="json"),
        "calendar": asdict(replace(trained.calendar, zone=None)),
        "vocabulary": trained.vocabulary,
        "series": sorted(trained.series),
        "models": [
            {
                "name": name,
                "parts": [
                    {"series": part.series, "group": part.group, "checksum": _checksum(part)}
                    for part in learned.parts
                ],
                "stretch": None if learned.stretch is None else learned.stretch.tolist(),
                "details": learned.details,
            }
            for name, learned in trained.models.items()
        ],
    }


def _write_models(trained: Trained, folder: Path) -> None:
    # Folders are numbered because a model's name is the user's text, not a safe path.
    for number, learned in enumerate(trained.models.values()):
        for index, part in enumerate(learned.parts):
            write_files(part.files, folder / str(number) / str(index))


def _packed(arrays: Arrays) -> Part:
    archive = io.BytesIO()
    np.savez_compressed(archive, allow_pickle=False, **arrays)
    return Part({_ARRAYS: archive.getvalue()} if arrays else {})


def fits_in(folder: Path) -> Path:
    """The run itself; or of a run in parts, that of its sample."""
    recover(folder)
    return folder / SAMPLE if _is_marked(folder / PARTS, "manycast_parts") else folder


def load(folder: Path, registry: Registry) -> dict[str, Any]:
    """The fields of a saved `Run`."""
    if fits_in(folder) != folder:
        raise InputError(
            f"{folder} was forecast in parts. Read {folder / IN_PARTS['forecast']} as Parquet; "
            f"the fits and the backtest are the run {folder / SAMPLE}."
        )
    if not _is_run(folder):
        raise InputError(f"{folder} is not a saved run: it has no readable {MANIFEST}.")
    content = json.loads((folder / MANIFEST).read_bytes())
    if content["manycast_run"] != FORMAT:
        raise InputError(
            f"{folder} is in format {content['manycast_run']!r}, and this manycast reads format "
            f"{FORMAT}. Upgrade manycast."
        )
    try:
        manifest = _Manifest.model_validate(content)
        trained = _trained(manifest, folder / "model")
        tiers = {
            name: _trained(tier, folder / "model/tiers" / str(number))
            for number, (name, tier) in enumerate((manifest.tiers or {}).items())
        }
    except (ValidationError, TypeError) as error:
        raise InputError(f"{folder / MANIFEST} is damaged: {error}") from None
    reader = registry.get("dataset", "files", "Opening a run")
    files = _files(manifest.tables)
    tables = {key: reader(path=names[0]).read(folder, ()) for key, names in files.items()}
    scores = {key[3:]: tables.pop(key) for key in files if key.startswith("by_")}
    # Parquet already knows how to store a time zone.
    zone = getattr(tables["forecast"][manifest.spec.data.time_column].iloc[0], "tzinfo", None)
    if manifest.tiers is None and manifest.spec.reconcile:
        # Such a run fitted one set of models on leaves and totals together.
        tiers = {TOTALS: trained}
    arrays = {}
    if manifest.reconciler:
        files_of = _checked(folder / "model/reconciler", manifest.reconciler, "the reconciler")
        arrays = dict(np.load(io.BytesIO(files_of[_ARRAYS])))
    calendar = replace(trained.calendar, zone=zone)
    trained = replace(trained, calendar=calendar, tiers=tiers, reconciler=arrays)
    return {
        **tables,
        "split_scores": scores,
        "notes": tuple(manifest.notes),
        "trained": trained,
        "versions": manifest.versions,
    }


def _trained(saved: _SavedTier, folder: Path) -> Trained:
    models = {
        model.name: _learned(model, folder / str(number))
        for number, model in enumerate(saved.models)
    }
    calendar = Calendar(**saved.calendar)
    return Trained(saved.spec, calendar, frozenset(saved.series), saved.vocabulary, models)


def _learned(saved: _SavedModel, folder: Path) -> Learned:
    owner = f"the model {saved.name!r}"
    parts = [
        Part(_checked(folder / str(index), entry.checksum, owner), entry.series, entry.group)
        for index, entry in enumerate(saved.parts)
    ]
    return Learned(parts, None if saved.stretch is None else np.array(saved.stretch), saved.details)


def _checked(folder: Path, checksum: str, owner: str) -> dict[str, bytes]:
    files = read_files(folder)
    # A backend's own reader may crash on a cut-off file, or read it as a smaller model.
    if _checksum(Part(files)) != checksum:
        raise InputError(
            f"{folder} is damaged: the files of {owner} are not as they were saved. Restore the "
            "run, or run its spec again."
        )
    return files


def _checksum(part: Part) -> str:
    digest = hashlib.sha256()
    for name, content in sorted(part.files.items()):
        digest.update(name.encode() + hashlib.sha256(content).digest())
    return digest.hexdigest()
