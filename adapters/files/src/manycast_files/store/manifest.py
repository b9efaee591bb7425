"""A saved run's manifest: what it holds, and the checks that it is as it was saved."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, JsonValue

from manycast import InputError, Spec, Unit, configure

FORMAT = 1
MANIFEST = "model/manifest.json"
_MICROSECONDS_A_DAY = 86_400_000_000
_Offset = Annotated[int, Field(gt=-(2**50), lt=2**50)]
_DECISIVE = "calendar", "vocabulary", "series", "models", "gap", "tables", "tiers", "reconciler"


class SavedPart(BaseModel):
    """One fit of a model: which series or group it is for, and the checksum of its files."""

    series: list[str] | None
    checksum: str
    group: str | None = None


class ModelEntry(BaseModel):
    """One model's fits and details. `stretch` is its conformal scale, as (step, level)."""

    name: str
    parts: list[SavedPart]
    stretch: list[list[FiniteFloat]] | None
    details: dict[str, JsonValue]


class SavedCalendar(BaseModel):
    """The fields of a `Calendar`, with the values that each may take."""

    model_config = ConfigDict(extra="forbid")

    unit: Unit
    step: Annotated[int, Field(gt=0, lt=2**62)]
    weekdays: Annotated[str, Field(pattern="^0*1[01]*$", min_length=7, max_length=7)]
    day: Annotated[int, Field(ge=-2, le=31)]
    time_of_day: Annotated[int, Field(ge=0, lt=_MICROSECONDS_A_DAY)]
    zone: None


class SavedSchedule(SavedCalendar):
    """Likewise for a calendar of opening hours or of uneven periods."""

    name: str
    slots: Annotated[tuple[_Offset, ...], Field(min_length=1)]
    days: Literal[0, 7, 364]
    months: Literal[0, 1, 12]
    first_month: Annotated[int, Field(ge=0, lt=12)]
    shift: Annotated[int, Field(ge=-7, lt=364)]
    weekday: Annotated[int, Field(ge=0, lt=7)] | None
    length: _Offset
    dated_by_end: bool


class SavedTier(BaseModel):
    """The spec, series and models of one tier."""

    spec: Spec
    calendar: SavedCalendar | SavedSchedule
    vocabulary: dict[str, tuple[str, ...]]
    series: list[str]
    models: list[ModelEntry]
    gap: Annotated[int, Field(ge=0)] = 0
    origin: Annotated[int, Field(gt=-(2**62), lt=2**62)] | None = None


class Manifest(SavedTier):
    """The contents of `model/manifest.json`. Its own tier is that of the user's series."""

    manycast_run: int
    versions: dict[str, str]
    notes: list[str]
    tables: list[str] = []
    tiers: dict[str, SavedTier] | None = None
    reconciler: str | None = None
    """The checksum of what it learned."""
    contents: list[str] | None = None
    """Every file that the run wrote. Runs of the first release do not list them."""


def read_manifest(folder: Path) -> Manifest:
    """Validate the manifest of the run in `folder`, or raise `InputError`."""
    content = read_json(folder / MANIFEST)
    if "manycast_run" not in content:
        raise InputError(f"{folder} is not a saved run: it has no readable {MANIFEST}.")
    if isinstance(number := content["manycast_run"], int) and number > FORMAT:
        raise InputError(
            f"{folder} is in format {number}, and this manycast reads format {FORMAT}. "
            "Upgrade manycast."
        )
    try:
        manifest = configure(Manifest, content)
    except InputError as error:
        raise damaged(folder / MANIFEST, str(error).splitlines()[0][:300]) from None
    # Runs of the first release have no checksum, so their parts are compared with each other.
    tiers = manifest, *(manifest.tiers or {}).values()
    is_whole = (
        content["checksum"] == checksum_of(content)
        if "checksum" in content
        else all(map(_is_consistent, tiers))
    )
    if number != FORMAT or not is_whole:
        raise damaged(folder / MANIFEST, "it has been edited since it was saved")
    return manifest


def _is_consistent(tier: SavedTier) -> bool:
    """Whether the saved models are those of the spec, and are for its horizon and quantiles."""
    spec, declared = tier.spec, tier.spec.models or {}
    saved = {model.name: model for model in tier.models}
    stretches = [model.stretch for model in tier.models if model.stretch is not None]
    blends = [name for name in saved if name in declared and "members" in declared[name].options]
    return (
        bool(spec.data.target and spec.data.time)
        and spec.forecast in saved
        and saved.keys() <= {*declared, "seasonal_naive"}
        and all(saved[name].parts for name in blends)
        and all(len(rows) >= spec.horizon for rows in stretches)
        and all(len(row) == len(spec.quantiles) for rows in stretches for row in rows)
    )


def damaged(path: Path, reason: str) -> InputError:
    """Make the error for a run that cannot be opened."""
    return InputError(
        f"{path} is damaged: {reason.rstrip('.')}. Restore the run, or run its spec again."
    )


def read_json(path: Path) -> dict[str, Any]:
    """The object in a JSON file. Empty if there is no such file, or it holds anything else."""
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        return {}
    return content if isinstance(content, dict) else {}


def checksum_of(content: Mapping[str, Any]) -> str:
    """Hash what decides a prediction in a manifest, as it is read from JSON."""
    spec = {key: value for key, value in content["spec"].items() if key != "executor"}
    decisive = [spec, *map(content.get, _DECISIVE)]
    decisive += [content["origin"]] if "origin" in content else []
    return hashlib.sha256(json.dumps(decisive, sort_keys=True).encode()).hexdigest()


def checksum_of_files(files: Mapping[str, bytes]) -> str:
    """Hash the names and contents of a fit's files."""
    digest = hashlib.sha256()
    for name, content in sorted(files.items()):
        digest.update(name.encode() + hashlib.sha256(content).digest())
    return digest.hexdigest()


def read_fits(folder: Path, manifest: Manifest) -> dict[str, dict[str, bytes]]:
    """The files of each saved fit, by its folder within the run. A user's files are left out."""
    fits, listed = {}, set(manifest.contents or ())
    for place, checksum, owner in _fit_folders(manifest):
        paths = sorted(path for path in (folder / place).rglob("*") if path.is_file())
        fits[place] = {
            path.relative_to(folder / place).as_posix(): path.read_bytes()
            for path in paths
            if not listed or path.relative_to(folder).as_posix() in listed
        }
        # A backend's own reader may crash on a cut-off file, or read it as a smaller model.
        if checksum_of_files(fits[place]) != checksum:
            raise damaged(folder / place, f"the files of {owner} are not as they were saved")
    return fits


def _fit_folders(manifest: Manifest) -> Iterator[tuple[str, str, str]]:
    """For each saved fit: its folder within the run, its checksum, and whose it is in words."""
    tiers = enumerate((manifest.tiers or {}).values())
    for root, tier in [("model", manifest), *((f"model/tiers/{n}", one) for n, one in tiers)]:
        for number, model in enumerate(tier.models):
            for index, part in enumerate(model.parts):
                yield f"{root}/{number}/{index}", part.checksum, f"the model {model.name!r}"
    if manifest.reconciler:
        yield "model/reconciler", manifest.reconciler, "the reconciler"
