"""Reading the spec's tables into the arrays that the engine works on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from manycast.calendar import Calendar, Ints
from manycast.contracts import Dataset
from manycast.data.derived import source_options, with_derived
from manycast.data.findings import Findings
from manycast.data.grid import lay_out
from manycast.data.numbers import holds_numbers
from manycast.data.roles import require_columns, roles_stated, with_roles
from manycast.data.rows import read_rows
from manycast.data.shapes import long_table
from manycast.data.table import as_table
from manycast.data.times import Times
from manycast.data.value import check_value
from manycast.errors import InputError, counted, listing
from manycast.options import Options, configure
from manycast.panel import Bools, Future, Panel
from manycast.registry import Registry
from manycast.spec import DataSpec, Spec

_FUTURE_OPTIONS = {"encoding": "encoding", "sheet": "future_sheet"}


@dataclass(frozen=True)
class Data:
    """A table, read."""

    spec: DataSpec
    """With the columns' roles and the seasons filled in."""
    history: Panel
    future: Future
    stopped: Bools
    times: Times
    notes: list[str]
    merged: int = 0
    """How many rows were added into others of the same series and time."""
    again: Callable[[object], "Data"] | None = None
    """Lays the same table out with another future table. Kept only where it may be needed."""
    peers: Panel | None = None
    """Where this is one part of a table: series that stand for the whole."""

    def with_plan(self, future: object) -> "Data":
        if self.again is None:
            raise InputError("Another future table needs `scenarios` in the spec, or `run.on`.")
        return self.again(future)

    def styled_times(self, ticks: Ints) -> "pd.Index[Any]":
        """The times of a flat array of ticks, in the user's own type."""
        distinct, inverse = np.unique(ticks, return_inverse=True)
        return self.times.styled(self.history.calendar.times(distinct)).take(inverse)


def open_source(data: DataSpec, registry: Registry) -> Dataset:
    if data.source is None and data.path is None:
        raise InputError("data: give `path` or `source`; or, from Python, pass `data=frame`.")
    options = source_options(data, registry) | ({"path": data.path} if data.path else {})
    kind = registry.get("dataset", data.source or _source_for(data.path), "data")
    source: Dataset = configure(kind, options, "data", DataSpec.model_fields)
    return source


def _source_for(path: object) -> str:
    return "tsf" if str(path).lower().endswith(".tsf") else "files"


def read_file(
    path: Path | str, data: DataSpec, registry: Registry, folder: Path, is_future: bool = False
) -> pd.DataFrame:
    """Another file, saved the way that the spec's own is. A plan has a layout of its own."""
    own = (
        source_options(data, registry)
        if _source_for(path) == (data.source or _source_for(data.path))
        else {}
    )
    if is_future:
        own = {key: own[name] for key, name in _FUTURE_OPTIONS.items() if name in own}
    source = open_source(DataSpec(path=str(path), **own), registry)
    return source.read(folder, text_columns(data)) if is_future else table_of(source, data, folder)


def table_of(source: Dataset, data: DataSpec, folder: Path) -> pd.DataFrame:
    if roles_stated(data) and data.shape in (None, "long"):
        return source.read_columns(folder, text_columns(data), data.columns_named)
    return source.read(folder, text_columns(data))


def text_columns(data: DataSpec) -> list[str] | None:
    if not roles_stated(data) or data.decimal == ",":
        return None
    times = () if data.shape == "date_columns" else data.time_columns
    return [*(data.id or ()), *times, *data.categorical]


def read_source(data: DataSpec, registry: Registry, folder: Path) -> tuple[pd.DataFrame, DataSpec]:
    """The spec's own table, and the spec with what its source says of it."""
    source, stated = open_source(data, registry), data.model_dump(exclude_unset=True)
    defaults = source.defaults()
    table = table_of(source, configure(DataSpec, defaults | stated, "data"), folder)
    defaults |= getattr(table, "attrs", {}).get("defaults", {})
    return table, configure(DataSpec, defaults | stated, "data")


def read_data(
    spec: Spec,
    registry: Registry,
    folder: Path,
    table: object = None,
    future: object = None,
    needs_future: bool = True,
) -> Data:
    """Read what the spec names, except for the tables that are given."""
    read, findings = examine(spec, registry, folder, table, future, needs_future)
    findings.refuse()
    return cast(Data, read)


def examine(
    spec: Spec, registry: Registry, folder: Path, table: object, future: object, needs_future: bool
) -> tuple[Data | None, Findings]:
    """As `read_data`, but with its problems listed beside as much as could be read."""
    data, findings = spec.data, Findings()
    with findings.collecting():
        _check_metric(spec, registry)
        if table is None:
            table, data = read_source(data, registry, folder)
        elif data.source or data.path:
            open_source(data, registry)
        else:
            configure(Options, source_options(data, registry), "data", DataSpec.model_fields)
        long, roles = settled(table, data, registry, findings)
        table = table if spec.scenarios else None
        if not roles_stated(data):
            findings.notes.insert(0, _describe_roles(long, roles))
        if future is None and data.future and needs_future:
            future = read_file(data.future, roles, registry, folder, is_future=True)
        plan = _plan(future, long, roles, registry, findings)
        labels = [
            name
            for name in roles.covariates
            if name in (*roles.categorical, *(roles.id or ()))
            or _holds_labels(name, long, plan, roles)
        ]
        gaps = roles.gaps or ("zero" if roles.duplicates == "count" else None)
        roles = roles.model_copy(update={"categorical": tuple(labels), "gaps": gaps})
        spec = spec.model_copy(update={"data": roles})
        read = _arranged(spec, registry, long, plan, None, needs_future, findings)
        with findings.collecting():
            check_value(roles, read.history)
        if spec.scenarios:
            resolved = spec.model_copy(update={"data": read.spec})
            again = partial(read_again, resolved, registry, table, calendar=read.history.calendar)
            read = replace(read, again=again)
        return read, findings
    return None, findings


def read_again(
    spec: Spec,
    registry: Registry,
    table: object,
    future: object,
    calendar: Calendar,
    needs_future: bool = True,
    keep: bool = True,
    last_tick: int | None = None,
) -> Data:
    """Newer tables, for a saved run with this spec and calendar.

    With `keep`, the table stays in memory for `Data.with_plan`. `last_tick` is the shared origin,
    where the table is only a part of the data.
    """
    if not needs_future:
        # Nothing is forecast from them, so it does not matter where each series ends.
        answers = {"origin": spec.data.origin or "shared", "gaps": spec.data.gaps or "missing"}
        spec = spec.model_copy(update={"data": spec.data.model_copy(update=answers)})
    findings = Findings()
    with findings.collecting():
        long, _ = settled(table, spec.data, registry, findings)
        again = partial(read_again, spec, registry, table, calendar=calendar) if keep else None
        del table
        plan = _plan(future, long, spec.data, registry, findings)
        read = _arranged(spec, registry, long, plan, calendar, needs_future, findings, last_tick)
    findings.refuse()
    return replace(read, again=again)


def settled(
    table: object, data: DataSpec, registry: Registry, findings: Findings
) -> tuple[pd.DataFrame, DataSpec]:
    """The table in long form, and the spec with its shape and its columns' roles."""
    frame = as_table(table, "The table", data, registry)
    findings.notes += frame.attrs.pop("notes", [])
    long, data = long_table(frame, data, findings)
    return long, with_roles(long, data)


def _plan(
    future: object, table: pd.DataFrame, data: DataSpec, registry: Registry, findings: Findings
) -> pd.DataFrame | None:
    if future is None:
        return None
    plan, ids = as_table(future, "The future table", data, registry), data.id or ()
    findings.notes += [f"In the future table: {note}" for note in plan.attrs.pop("notes", [])]
    if data.shape == "series_columns" and ids[-1] not in plan:
        # As in the table itself, one row's covariates serve every series.
        names = table[ids[-1]].unique()
        plan = plan.take(np.tile(np.arange(len(plan)), len(names)))
        plan[ids[-1]] = np.repeat(names, len(plan) // len(names))
    wanted = {"id": ids, "time": data.time_columns, "known": data.known}
    require_columns(plan, wanted, "the future table")
    return plan.drop(columns=list(data.past), errors="ignore")


def _check_metric(spec: Spec, registry: Registry) -> None:
    """Refuse a metric that this spec leaves undefined, before a large table is read."""
    if spec.metric in registry.entries("evaluator"):
        refusal = registry.get("evaluator", spec.metric, "metric").refusal
        if reason := refusal and refusal(spec):
            raise InputError(f"metric: {spec.metric!r} {reason}")


def _arranged(
    spec: Spec,
    registry: Registry,
    table: pd.DataFrame,
    future: pd.DataFrame | None,
    calendar: Calendar | None,
    needs_future: bool,
    findings: Findings,
    last_tick: int | None = None,
) -> Data:
    """Lay out tables whose columns' roles are settled. `calendar` is a saved run's."""
    data, notes = spec.data, findings.notes
    outputs = [*spec.forecast_columns, *(["level"] if spec.reconcile else [])]
    for key, names in {"id": data.id or (), "time": [data.time_column]}.items():
        if clash := [name for name in names if name in outputs]:
            findings.problems.append(
                f"data.{key}: the forecast has its own column {clash[0]!r}. Rename yours."
            )
    rows = read_rows(table, future, data, calendar, findings, is_part=last_tick is not None)
    seasons = data.seasons or rows.calendar.seasons
    grid = lay_out(rows, data, spec.horizon, seasons, needs_future, findings, last_tick)
    if data.bounds:
        low, high = data.bounds
        values = grid.history.values
        outside = (values < (-np.inf if low is None else low)) | (
            values > (np.inf if high is None else high)
        )
        if outside.any():
            notes.append(f"Outside the stated bounds: {counted(int(outside.sum()), 'value')}.")
    found = {"dates": data.dates or rows.times.form, "decimal": data.decimal or findings.decimal}
    resolved = data.model_copy(update={"seasons": seasons, **found})
    history, ahead = with_derived(grid.history, grid.future, data, registry)
    notes[:] = dict.fromkeys(notes)
    return Data(resolved, history, ahead, grid.stopped, rows.times, notes, rows.merged)


def _holds_labels(
    name: str, table: pd.DataFrame, future: pd.DataFrame | None, data: DataSpec
) -> bool:
    column = table[name]
    if column.isna().all() and isinstance(future, pd.DataFrame) and name in future:
        column = future[name]
    return not holds_numbers(column, data.missing)


def _describe_roles(table: pd.DataFrame, data: DataSpec) -> str:
    used = {*data.columns_named, data.target_column}
    time = " and ".join(map(repr, data.time_columns))
    ids = f" for each {', '.join(map(repr, data.id))}" if data.id else ""
    unused = [repr(name) for name in table.columns if name not in used]
    rest = f" Not used: {listing(unused, 6)}." if unused else ""
    return f"Forecasting {data.target_column!r} by {time}{ids}.{rest}"
