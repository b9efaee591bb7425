"""Saved runs, as docs/saved-runs.md lays them out. They hold data only."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from pydantic import BaseModel, JsonValue, ValidationError

from manycast.atomic import replacing_file, replacing_folder
from manycast.calendar import Calendar
from manycast.data.columns import to_times
from manycast.engine.jobs import Part, read_files, write_files
from manycast.engine.pipeline import Learned
from manycast.engine.session import Trained
from manycast.errors import InputError
from manycast.registry import Registry
from manycast.spec import Spec
from manycast.spec_file import to_yaml

if TYPE_CHECKING:
    from manycast.results import Run

FORMAT = 1
MANIFEST = "model/manifest.json"
_TABLES = {
    "forecast": ("forecast.parquet", "forecast.csv"),
    "leaderboard": ("model/leaderboard.parquet", "leaderboard.csv"),
    "backtest": ("backtest.parquet",),
    "series": ("model/series.parquet", "series.csv"),
}
# A run's manifest says which of these it has, so a user's file is never taken for one.
_OPTIONAL = {
    "paths": ("paths.parquet",),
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


class _Manifest(BaseModel):
    manycast_run: int
    versions: dict[str, str]
    spec: Spec
    calendar: dict[str, Any]
    notes: list[str]
    vocabulary: dict[str, tuple[str, ...]]
    series: list[str]
    models: list[_SavedModel]
    tables: list[str] = []


@cache
def library_versions() -> Mapping[str, str]:
    """The versions of core, of each plugin, and of what they directly depend on."""
    points = metadata.entry_points(group="manycast")
    own = [metadata.distribution("manycast-core"), *(point.dist for point in points if point.dist)]
    versions = {package.name: package.version for package in own}
    for requirement in (line for package in own for line in package.requires or ()):
        name = re.split(r"[^\w.-]", requirement)[0]
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return dict(sorted(versions.items()))


def check_destination(folder: Path, registry: Registry) -> None:
    """Refuse a place where a run cannot be saved, so that no fitting is wasted."""
    for suffix in (".parquet", ".csv"):
        registry.entry("writer", suffix, "Saving a run")
    if folder.is_file() or (folder.is_dir() and any(folder.iterdir()) and not _is_run(folder)):
        raise InputError(f"{folder} exists and is not a saved run. Choose a new or empty folder.")
    if Path.cwd().is_relative_to(folder.resolve()):
        raise InputError(f"Cannot replace {folder} from inside it. Choose a new folder.")
    blocker = next(parent for parent in folder.resolve().parents if parent.exists())
    if not blocker.is_dir():
        raise InputError(f"Cannot create {folder}: {blocker} is a file. Choose another place.")


def own_files(folder: Path) -> list[Path]:
    """The tables of the run in `folder`."""
    return [folder / name for names in _files(_listed(folder)).values() for name in names]


def _files(optional: Collection[str]) -> dict[str, tuple[str, ...]]:
    return {**_TABLES, **{key: names for key, names in _OPTIONAL.items() if key in optional}}


def _listed(folder: Path) -> list[str]:
    """The optional tables of the run in `folder`, if there is one."""
    try:
        return list(json.loads((folder / MANIFEST).read_bytes())["tables"])
    except (OSError, ValueError, TypeError, KeyError):
        return []


def _is_run(folder: Path) -> bool:
    try:
        return "manycast_run" in json.loads((folder / MANIFEST).read_bytes())
    except (OSError, ValueError, TypeError):
        return False


def write_table(table: pd.DataFrame, path: Path, registry: Registry) -> None:
    write = registry.get("writer", path.suffix.lower(), str(path))
    with replacing_file(path) as draft:
        write(table, draft)


def save(run: Run, folder: Path) -> None:
    check_destination(folder, run.registry)
    trained = run.trained
    optional = {f"by_{by}": table for by, table in run.split_scores.items()}
    if run.paths is not None:
        optional["paths"] = run.paths
    tables = {key: getattr(run, key) for key in _TABLES} | optional
    manifest = {
        "manycast_run": FORMAT,
        "versions": dict(run.versions),
        "spec": trained.spec.model_dump(mode="json"),
        "calendar": asdict(replace(trained.calendar, zone=None)),
        "notes": run.notes,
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
        "tables": sorted(optional),
    }
    earlier = own_files(folder)
    with replacing_folder(folder) as draft:
        # Folders are numbered because a model's name is the user's text, not a safe path.
        for number, learned in enumerate(trained.models.values()):
            for index, part in enumerate(learned.parts):
                write_files(part.files, draft / "model" / str(number) / str(index))
        readable = to_yaml(trained.spec.model_dump(mode="json", exclude_defaults=True))
        texts = {MANIFEST: json.dumps(manifest), "model/spec.yaml": readable}
        write_files({name: text.encode() for name, text in texts.items()}, draft)
        for key, names in _files(optional).items():
            for name in names:
                write_table(tables[key], draft / name, run.registry)
    # Left in place, an earlier run's paths would pass for this one's.
    for path in set(earlier).difference(own_files(folder)):
        path.unlink(missing_ok=True)


def load(folder: Path, registry: Registry) -> dict[str, Any]:
    """The fields of a saved `Run`."""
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
        calendar = Calendar(**manifest.calendar)
    except (ValidationError, TypeError) as error:
        raise InputError(f"{folder / MANIFEST} is damaged: {error}") from None
    reader = registry.get("dataset", "files", "Opening a run")
    files = _files(manifest.tables)
    tables = {key: reader(path=names[0]).read(folder, ()) for key, names in files.items()}
    scores = {by: tables.pop(f"by_{by}") for by in ("step", "series") if f"by_{by}" in tables}
    # Parquet already knows how to store a time zone.
    zone = getattr(to_times(tables["forecast"][manifest.spec.data.time][:1]).distinct, "tz", None)
    calendar = replace(calendar, zone=zone)
    models = {
        saved.name: _learned(saved, folder / "model" / str(number))
        for number, saved in enumerate(manifest.models)
    }
    trained = Trained(
        manifest.spec, calendar, frozenset(manifest.series), manifest.vocabulary, models
    )
    return {
        **tables,
        "split_scores": scores,
        "notes": tuple(manifest.notes),
        "trained": trained,
        "versions": manifest.versions,
    }


def _learned(saved: _SavedModel, folder: Path) -> Learned:
    parts = []
    for index, entry in enumerate(saved.parts):
        parts.append(Part(read_files(folder / str(index)), entry.series, entry.group))
        # A backend's own reader may crash on a cut-off file, or read it as a smaller model.
        if _checksum(parts[-1]) != entry.checksum:
            raise InputError(
                f"{folder / str(index)} is damaged: the files of the model {saved.name!r} are not "
                "as they were saved. Restore the run, or run its spec again."
            )
    return Learned(parts, None if saved.stretch is None else np.array(saved.stretch), saved.details)


def _checksum(part: Part) -> str:
    digest = hashlib.sha256()
    for name, content in sorted(part.files.items()):
        digest.update(name.encode() + hashlib.sha256(content).digest())
    return digest.hexdigest()
