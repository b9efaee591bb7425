"""Writing a run's files, and reading them again. They hold data only, and never code."""

from __future__ import annotations

import io
import json
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from ruamel.yaml import YAML

from manycast import (
    Arrays,
    Calendar,
    InputError,
    SavedModel,
    SavedRun,
    SerializedFit,
    Spec,
    TrainedState,
    is_url,
    replacing_file,
    write_files,
)
from manycast_files.parsing.schedule import Schedule
from manycast_files.read import File
from manycast_files.store.atomic import contents
from manycast_files.store.layout import IN_PARTS, SAMPLE, SPEC, TABLES, fits_in, table_files
from manycast_files.store.manifest import (
    FORMAT,
    MANIFEST,
    SavedSchedule,
    SavedTier,
    checksum_of,
    checksum_of_files,
    damaged,
    read_fits,
    read_manifest,
)
from manycast_files.write import write_csv, write_parquet

_ARRAYS = "learned.npz"


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write a table as CSV or Parquet, by the suffix of `path`."""
    with replacing_file(path, is_result=False) as draft:
        (write_csv if path.suffix == ".csv" else write_parquet)(table, draft)


def write(run: SavedRun, folder: Path) -> None:
    """Write a run into an empty folder."""
    trained, tables, extra = run.state, run.tables, run.files
    optional, packed = tables.keys() - TABLES.keys(), _packed(trained.reconciler)
    manifest = {
        "manycast_run": FORMAT,
        "versions": dict(run.versions),
        "notes": run.notes,
        **_described(trained),
        "tables": sorted(optional),
        "files": sorted(extra),
        "tiers": {name: _described(tier) for name, tier in trained.tiers.items()},
        "reconciler": checksum_of_files(packed) if packed else None,
    }
    _write_models(trained, folder / "model")
    for number, tier in enumerate(trained.tiers.values()):
        _write_models(tier, folder / "model/tiers" / str(number))
    write_files(extra, folder)
    write_files(packed, folder / "model/reconciler")
    readable = trained.spec.model_dump(mode="json", exclude_defaults=True)
    readable["data"].setdefault("known", [])
    (folder / SPEC).parent.mkdir(parents=True, exist_ok=True)
    yaml = YAML(typ="safe", pure=True)
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump(readable, folder / SPEC)
    for key, names in table_files(optional).items():
        for name in names:
            write_table(tables[key], folder / name)
    manifest["contents"] = [name.as_posix() for name in contents(folder)]
    manifest["checksum"] = checksum_of(json.loads(json.dumps(manifest)))
    write_files({MANIFEST: json.dumps(manifest).encode()}, folder)


def _described(trained: TrainedState) -> dict[str, Any]:
    return {
        "spec": trained.spec.model_dump(mode="json"),
        "calendar": asdict(replace(trained.calendar, zone=None)),
        "vocabulary": trained.vocabulary,
        "series": sorted(trained.series),
        "gap": trained.gap,
        "origin": trained.origin,
        "models": [
            {
                "name": name,
                "parts": [
                    {
                        "series": part.series,
                        "group": part.group,
                        "checksum": checksum_of_files(part.files),
                    }
                    for part in saved.parts
                ],
                "stretch": None
                if saved.conformal_scale is None
                else saved.conformal_scale.tolist(),
                "details": saved.details,
            }
            for name, saved in trained.models.items()
        ],
    }


def _write_models(trained: TrainedState, folder: Path) -> None:
    # Folders are numbered because a model's name is the user's text, not a safe path.
    for number, saved in enumerate(trained.models.values()):
        for index, part in enumerate(saved.parts):
            write_files(part.files, folder / str(number) / str(index))


def _packed(arrays: Arrays) -> dict[str, bytes]:
    if not arrays:
        return {}
    archive = io.BytesIO()
    np.savez_compressed(archive, allow_pickle=False, **arrays)
    return {_ARRAYS: archive.getvalue()}


def load(folder: Path) -> SavedRun:
    """Read a run's folder, or raise `InputError` if it is damaged."""
    if fits_in(folder) != folder:
        raise InputError(
            f"{folder} was forecast in parts. Read {folder / IN_PARTS['forecast']} as Parquet; "
            f"the fits and the backtest are the run {folder / SAMPLE}."
        )
    manifest = read_manifest(folder)
    _refuse_urls(manifest.spec, folder)
    fits = read_fits(folder, manifest)
    trained = _trained(manifest, "model", fits)
    tiers = {
        name: _trained(tier, f"model/tiers/{number}", fits)
        for number, (name, tier) in enumerate((manifest.tiers or {}).items())
    }
    files = table_files(manifest.tables)
    tables = {key: _read_table(folder, names[0]) for key, names in files.items()}
    spec, forecast = manifest.spec, tables["forecast"]
    if forecast.empty or not {
        *(spec.data.id or ()),
        spec.data.time_column,
        *spec.forecast_columns,
    } <= set(forecast):
        raise damaged(folder, "its forecast lacks the rows or columns that its manifest describes")
    # Parquet already knows how to store a time zone.
    zone = getattr(forecast[spec.data.time_column].iloc[0], "tzinfo", None)
    if manifest.tiers is None and spec.reconcile:
        # Such a run fitted one set of models on leaves and totals together.
        tiers = {"totals": trained}
    arrays = {}
    if manifest.reconciler:
        arrays = dict(np.load(io.BytesIO(fits["model/reconciler"][_ARRAYS])))
    calendar = replace(trained.calendar, zone=zone)
    trained = replace(trained, calendar=calendar, tiers=tiers, reconciler=arrays)
    return SavedRun(tables, manifest.notes, trained, manifest.versions)


def _refuse_urls(spec: Spec, folder: Path) -> None:
    """A run keeps these lists as entries. A stranger's could name a URL for `predict` to fetch."""
    overrides = spec.sections.get("overrides", [])
    named = [*spec.data.successors, *(overrides if isinstance(overrides, list) else [overrides])]
    if any(isinstance(one, str) and is_url(one) for one in named):
        raise damaged(folder / MANIFEST, "it names a URL where a run keeps entries")


def _read_table(folder: Path, name: str) -> pd.DataFrame:
    try:
        return File(path=name).read(folder, ())
    except InputError as error:
        reason = str(error) if (folder / name).exists() else f"it has no {name}"
        raise damaged(folder, reason) from None


def _trained(saved: SavedTier, root: str, fits: Mapping[str, Mapping[str, bytes]]) -> TrainedState:
    models = {}
    for number, model in enumerate(saved.models):
        parts = [
            SerializedFit(fits[f"{root}/{number}/{index}"], entry.series, entry.group)
            for index, entry in enumerate(model.parts)
        ]
        stretch = None if model.stretch is None else np.array(model.stretch)
        models[model.name] = SavedModel(parts, stretch, model.details)
    kind = Schedule if isinstance(saved.calendar, SavedSchedule) else Calendar
    calendar = kind(**saved.calendar.model_dump())
    series, labels = frozenset(saved.series), saved.vocabulary
    return TrainedState(
        saved.spec, calendar, series, labels, models, gap=saved.gap, origin=saved.origin
    )
