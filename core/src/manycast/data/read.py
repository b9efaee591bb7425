"""Reading the spec's tables into the arrays that the engine works on."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from manycast.calendar import Calendar, Ints
from manycast.contracts import Dataset
from manycast.data.columns import Times, holds_numbers
from manycast.data.derived import source_options, with_derived
from manycast.data.grid import lay_out
from manycast.data.roles import require_columns, roles_stated, with_roles
from manycast.data.rows import read_rows
from manycast.data.value import check_value
from manycast.errors import InputError, counted, listing
from manycast.options import Options, configure
from manycast.panel import Bools, Future, Panel
from manycast.registry import Registry
from manycast.spec import DataSpec, Spec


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

    def styled_times(self, ticks: Ints) -> "pd.Index[Any]":
        """The times of a flat array of ticks, in the user's own type."""
        distinct, inverse = np.unique(ticks, return_inverse=True)
        return self.times.styled(self.history.calendar.times(distinct)).take(inverse)


def open_source(data: DataSpec, registry: Registry) -> Dataset:
    if data.source is None and data.path is None:
        raise InputError("data: give `path` or `source`; or, from Python, pass `data=frame`.")
    options = source_options(data, registry) | ({"path": data.path} if data.path else {})
    kind = registry.get("dataset", data.source or "files", "data")
    source: Dataset = configure(kind, options, "data", DataSpec.model_fields)
    return source


def read_file(path: Path | str, data: DataSpec, registry: Registry, folder: Path) -> pd.DataFrame:
    """Another file, saved the way that the spec's own is."""
    own = data.model_extra if data.source in (None, "files") else None
    source = open_source(DataSpec(path=str(path), **(own or {})), registry)
    return source.read(folder, _text_columns(data))


def _text_columns(data: DataSpec) -> list[str] | None:
    return [*(data.id or ()), str(data.time), *data.categorical] if roles_stated(data) else None


def read_data(
    spec: Spec,
    registry: Registry,
    folder: Path,
    table: pd.DataFrame | None = None,
    future: pd.DataFrame | None = None,
    needs_future: bool = True,
) -> Data:
    """Read what the spec names, except for the tables that are given."""
    data = spec.data
    _check_metric(spec, registry)
    if table is None:
        source = open_source(data, registry)
        stated = data.model_dump(exclude_unset=True)
        data = configure(DataSpec, source.defaults() | stated, "data")
        table = source.read(folder, _text_columns(data))
    elif data.source or data.path:
        open_source(data, registry)
    else:
        configure(Options, source_options(data, registry), "data", DataSpec.model_fields)
    table = as_table(table, "The table", data)

    roles = with_roles(table, data)
    notes = [] if roles_stated(data) else [_describe_roles(table, roles)]
    if future is None and data.future and needs_future:
        future = read_file(data.future, roles, registry, folder)
    labels = [
        name
        for name in roles.covariates
        if name in (*roles.categorical, *(roles.id or ())) or _holds_labels(name, table, future)
    ]
    roles = roles.model_copy(update={"categorical": tuple(labels)})
    spec = spec.model_copy(update={"data": roles})
    read = arrange(spec, registry, table, future, None, needs_future)
    check_value(roles, read.history)
    return replace(read, notes=notes + read.notes)


def _check_metric(spec: Spec, registry: Registry) -> None:
    """Refuse a metric that this spec leaves undefined, before a large table is read."""
    if spec.metric in registry.entries("evaluator"):
        refusal = registry.get("evaluator", spec.metric, "metric").refusal
        if reason := refusal and refusal(spec):
            raise InputError(f"metric: {spec.metric!r} {reason}")


def arrange(
    spec: Spec,
    registry: Registry,
    table: pd.DataFrame,
    future: pd.DataFrame | None,
    calendar: Calendar | None,
    needs_future: bool = True,
) -> Data:
    """Lay out tables whose columns' roles are settled. `calendar` is a saved run's."""
    data, notes = spec.data, list[str]()
    outputs = [*spec.forecast_columns, *(["level"] if spec.reconcile else [])]
    for key, names in {"id": data.id or (), "time": [data.time]}.items():
        if clash := [name for name in names if name in outputs]:
            raise InputError(
                f"data.{key}: the forecast has its own column {clash[0]!r}. Rename yours."
            )
    if future is not None:
        future = as_table(future, "The future table", data)
        wanted = {"id": data.id or (), "time": [data.time], "known": data.known}
        require_columns(future, dict(wanted), "the future table")
        future = future.drop(columns=list(data.past), errors="ignore")

    rows = read_rows(table, future, data, calendar, notes)
    seasons = data.seasons or rows.calendar.seasons
    grid = lay_out(rows, data, spec.horizon, seasons, needs_future, notes)
    if data.bounds:
        low, high = data.bounds
        values = grid.history.values
        outside = (values < (-np.inf if low is None else low)) | (
            values > (np.inf if high is None else high)
        )
        if outside.any():
            notes.append(f"Outside the stated bounds: {counted(int(outside.sum()), 'value')}.")
    resolved = data.model_copy(update={"seasons": seasons})
    history, ahead = with_derived(grid.history, grid.future, data, registry)
    return Data(resolved, history, ahead, grid.stopped, rows.times, notes)


def as_table(table: object, what: str, data: DataSpec) -> pd.DataFrame:
    """A frame whose columns have text names, with a named or dated index among them."""
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"{what} must be a pandas DataFrame; got {type(table).__name__}.")
    if table.empty:
        raise InputError(f"{what} has no rows.")
    index = table.index
    if isinstance(index, pd.DatetimeIndex | pd.PeriodIndex) and index.name is None:
        name = data.time or "time"
        if data.time or not any(map(pd.api.types.is_datetime64_any_dtype, table.dtypes)):
            table = table.rename_axis(name)
    levels = [name for name in table.index.names if name is not None and name not in table]
    table = table.reset_index(levels) if levels else table
    named = table.copy(deep=False)
    named.columns = pd.Index([str(name) for name in table.columns])
    return named


def _holds_labels(name: str, table: pd.DataFrame, future: pd.DataFrame | None) -> bool:
    column = table[name]
    if column.isna().all() and isinstance(future, pd.DataFrame) and name in future:
        column = future[name]
    return not holds_numbers(column)


def _describe_roles(table: pd.DataFrame, data: DataSpec) -> str:
    used = {*(data.id or ()), data.time, data.target, *data.covariates}
    ids = f" for each {', '.join(map(repr, data.id))}" if data.id else ""
    unused = [repr(name) for name in table.columns if name not in used]
    rest = f" Not used: {listing(unused, 6)}." if unused else ""
    return f"Forecasting {data.target!r} by {data.time!r}{ids}.{rest}"
