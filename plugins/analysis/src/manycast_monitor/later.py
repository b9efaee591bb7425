"""Reading a later forecast than the run's own: one from `predict`, or one out of a history."""

from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from manycast import InputError, LoadedSpec, Run, Workbench, as_path, configure, pluralize
from manycast_analysis.keys import identities, key_columns
from manycast_analysis.values import own_name
from manycast_files.lookup import Clock
from manycast_monitor.align import OVERRIDE_COLUMNS
from manycast_monitor.lookup import ticks_of

Table = pd.DataFrame | str | PathLike[str]


def later_forecast(
    forecast: Table, origin: object, run: Run, bench: Workbench
) -> tuple[pd.DataFrame, list[str]]:
    """Return one forecast with the run's columns, and notes on how it was chosen."""
    named = [*key_columns(run.forecast, run.spec), run.spec.data.time_column]
    own, reason, stamp = (own_name(name, named) for name in (*OVERRIDE_COLUMNS, "origin"))
    if isinstance(forecast, str | PathLike):
        forecast = _read(as_path(forecast), [*named, reason, stamp], bench)
    table, needed = bench.in_pandas(forecast, "forecast"), [*named, *run.spec.forecast_columns]
    if absent := [name for name in needed + [stamp] * (origin is not None) if name not in table]:
        raise InputError(
            f"forecast: it has no column {absent[0]!r}. Give what `predict` wrote with this run."
        )
    notes: list[str] = []
    if stamp in table:
        table = _of_one_origin(_of_own_series(table, run, bench), stamp, origin, bench, notes)
    # In a history, a night with no overrides has these columns empty.
    added = [name for name in (own, reason) if own in table and table[own].notna().any()]
    return table[needed + [name for name in added if name in table]].reset_index(drop=True), notes


def _read(path: Path, text: list[str], bench: Workbench) -> pd.DataFrame:
    """Read a file, or the place to which a spec's `output` writes."""
    use, options, folder = "file", {"path": str(path)}, Path()
    if path.suffix.lower() in (".yaml", ".yml"):
        spec, folder, _ = LoadedSpec.of(path, bench.registry.given)
        if spec.output is None:
            raise InputError(f"forecast: {path} has no `output` to read.")
        use, options = spec.output.use, spec.output.options
    kind = bench.registry.get("dataset", "files" if use == "file" else use, "forecast")
    known = {field.alias or name for name, field in kind.model_fields.items()}
    source = configure(kind, {key: options[key] for key in options.keys() & known}, "forecast")
    table: pd.DataFrame = source.read(folder, text)
    return table


def _of_own_series(table: pd.DataFrame, run: Run, bench: Workbench) -> pd.DataFrame:
    """Leave out the series of other jobs that share the table."""
    keys, ids = key_columns(run.forecast, run.spec), list(map(str, bench.history.keys))
    is_own = identities(table, keys).isin(identities(run.forecast, keys))
    # `predict` also forecasts series that are new since the run.
    is_own |= identities(table, ids).isin(identities(bench.history.keys, ids))
    if not is_own.any():
        raise InputError("forecast: it has none of the series of the run or of the data.")
    return table[is_own]


def _of_one_origin(
    table: pd.DataFrame, stamp: str, origin: object, bench: Workbench, notes: list[str]
) -> pd.DataFrame:
    """By default, the latest forecast whose whole horizon has arrived, or else the earliest."""
    history, spec = bench.history, bench.spec
    ticks, calendar = ticks_of(table[stamp], bench), history.calendar
    if origin is not None:
        if not (is_chosen := ticks == Clock.of(bench).tick_at(origin, "origin")).any():
            span = f"{calendar.label(ticks.min())} to {calendar.label(ticks.max())}"
            raise InputError(f"origin: no forecast is from {origin}. They are from {span}.")
        return table.iloc[np.flatnonzero(is_chosen)]
    ids = list(map(str, history.keys))
    # Series that share a calendar are scored from one origin, and others each from its own.
    rows = np.zeros(len(table), int)
    if not history.shared:
        rows = identities(history.keys, ids).get_indexer(identities(table, ids))
    groups = rows if history.shared else identities(table, ids).factorize()[0]
    ends = np.where(rows < 0, history.origins.max(), history.origins[rows])
    has_arrived = ticks + spec.steps.stop * calendar.step <= ends
    first = pd.Series(ticks).groupby(groups).transform("min").to_numpy()
    latest = pd.Series(np.where(has_arrived, ticks, first)).groupby(groups).transform("max")
    if not (is_chosen := ticks == latest.to_numpy()).all():
        which = f"that from {calendar.label(latest[0])}" if history.shared else "one per series"
        count = pluralize(len(np.unique(ticks)), "origin")
        notes.append(
            f"The table has forecasts from {count}, and {which} is scored. --origin names another."
        )
    return table.iloc[np.flatnonzero(is_chosen)]
