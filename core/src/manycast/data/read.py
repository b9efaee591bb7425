"""Reading the spec's tables into the arrays that the engine works on."""

import datetime as dt
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from manycast.contract.calendar import Calendar, Ints
from manycast.contract.datasets import Dataset
from manycast.contract.errors import InputError, ValidationReport, listing, pluralize
from manycast.contract.options import Options, configure
from manycast.contract.panel import Panel
from manycast.contract.parsers import ByDate, Grid, Reader, ReadRequest
from manycast.contract.spec import DataSpec, Spec
from manycast.data.derived import source_options, with_derived
from manycast.data.plain import reader_of
from manycast.data.table import as_table, require_columns
from manycast.data.value import check_value
from manycast.registry import Registry

_ANSWERS = "`(gaps|origin|id_match|fill|extrapolate): "
_FUTURE_OPTIONS = {"encoding": "encoding", "sheet": "future_sheet"}


@dataclass(frozen=True)
class Data(Grid):
    """A table as arrays: its history, its known future, and how it was read."""

    notes: list[str]
    steps: slice
    """Which of the future's steps are delivered."""
    again: Callable[[object], "Data"] | None = None
    """Lays the same table out with another future table. Kept only where it may be needed."""
    peers: Panel | None = None
    """Where this is one part of a table: series that stand for the whole."""

    def styled_times(self, ticks: Ints) -> "pd.Index[Any]":
        """The times of a flat array of ticks, in the user's own type."""
        distinct, inverse = np.unique(ticks, return_inverse=True)
        return _typed(self.history.calendar.times(distinct), self.time_type).take(inverse)


def _typed(times: "pd.Index[Any]", kind: Any) -> "pd.Index[Any]":
    if not isinstance(times, pd.DatetimeIndex):
        own = times.astype(kind)
        return own if (own == times).all() else times
    if kind is dt.date:
        return pd.Index(times.date)
    if isinstance(kind, pd.PeriodDtype):
        return pd.PeriodIndex(times, dtype=kind)
    try:
        return times.astype(kind)
    except pd.errors.OutOfBoundsDatetime:
        return times


def open_source(data: DataSpec, registry: Registry) -> Dataset:
    """Return the dataset that `data.source` or `data.path` names, with its options validated."""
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
    """Read another file with the options of the spec's own. A plan shares only its encoding."""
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
    """Read a dataset's table, taking only the spec's columns where the others cannot matter."""
    if data.has_roles and data.shape in (None, "long"):
        table = source.read_columns(folder, text_columns(data), data.columns_named)
        # The other columns matter only if they could hold a plan that the spec does not name.
        is_whole = len(table.columns) != len(set(data.columns_named))
        has_plan = data.future or table.isna().any(axis=None)
        if is_whole or "known" in data.model_fields_set or not has_plan:
            return table
    return source.read(folder, text_columns(data))


def text_columns(data: DataSpec) -> list[str] | None:
    """Name the columns that a reader must leave as text. None stands for all of them."""
    if not data.has_roles or data.decimal == ",":
        return None
    times = () if data.shape == "date_columns" else data.time_columns
    return [*(data.id or ()), *times, *data.categorical]


def _read_source(data: DataSpec, registry: Registry, folder: Path) -> tuple[pd.DataFrame, DataSpec]:
    """Read the spec's own table. Also return `data`, with the source's defaults filled in."""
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
    found = examine(spec, registry, folder, table, future, needs_future)
    found.report.refuse()
    return cast(Data, found.data)


@dataclass
class Examination:
    """As much of a table as could be read, with the `notes` and `problems` in its `report`."""

    report: ValidationReport
    roles: DataSpec | None = None
    """The spec's `data` with the keys worked out so far. None if the table could not be opened."""
    unused: dict[str, bool] = field(default_factory=dict)
    """The columns with values but no role, and whether each holds numbers."""
    data: Data | None = None
    """None if a problem stopped the reading."""


def examine(
    spec: Spec,
    registry: Registry,
    folder: Path,
    table: object = None,
    future: object = None,
    needs_future: bool = True,
    list_unused: bool = False,
) -> Examination:
    """As `read_data`, but with its problems listed beside as much as could be read."""
    data, reader = spec.data, reader_of(registry)
    found = Examination(reader)
    with reader.collecting():
        _check_metric(spec, registry)
        if table is None:
            table, data = _read_source(data, registry, folder)
        elif data.source or data.path:
            open_source(data, registry)
        else:
            configure(Options, source_options(data, registry), "data", DataSpec.model_fields)
        found.roles = data
        tables = _Tables(table, data, registry, reader)
        found.roles = roles = tables.data
        if list_unused:
            filled = [name for name in tables.unused if tables.long[name].notna().any()]
            found.unused = {name: reader.holds("numbers", tables.long[name]) for name in filled}
        reader.ids_guessed = data.id is None
        table = table if spec.sections else None
        if not data.has_roles:
            reader.notes.insert(0, tables.describe_roles())
        if future is None and data.future and needs_future:
            future = read_file(data.future, roles, registry, folder, is_future=True)
        tables.add_plan(future)
        labels = tuple(filter(tables.holds_labels, roles.covariates))
        gaps = roles.gaps or ("zero" if roles.duplicates == "count" else None)
        roles = roles.model_copy(update={"categorical": labels, "gaps": gaps})
        read = tables.to_arrays(spec.model_copy(update={"data": roles}), needs_future)
        with reader.collecting():
            check_value(roles, read.history)
        if spec.sections:
            resolved = spec.model_copy(update={"data": read.spec})
            again = partial(read_again, resolved, registry, table, calendar=read.history.calendar)
            read = replace(read, again=again)
        found.data, found.roles = read, read.spec
    return found


def read_again(
    spec: Spec,
    registry: Registry,
    table: object,
    future: object,
    calendar: Calendar,
    needs_future: bool = True,
    keep: bool = True,
    fitted_steps: int = 0,
    **whole: Any,
) -> Data:
    """Newer tables, for a saved run with this spec and calendar, whose models forecast
    `fitted_steps` if that is more than the spec asks for.

    With `keep`, the table stays in memory for `Data.again`. Where the table is only
    a part of the data, `whole` holds the keys of `ReadRequest` that describe the rest.
    """
    if not needs_future:
        # Nothing is forecast from them, so it does not matter where each series ends.
        answers = {"origin": spec.data.origin or "shared", "gaps": spec.data.gaps or "missing"}
        spec = spec.model_copy(update={"data": spec.data.model_copy(update=answers)})
    reader = reader_of(registry)
    with reader.collecting():
        tables = _Tables(table, spec.data, registry, reader)
        same: dict[str, Any] = {"calendar": calendar, "fitted_steps": fitted_steps}
        again = partial(read_again, spec, registry, table, **same) if keep else None
        del table
        tables.add_plan(future)
        read = tables.to_arrays(spec, needs_future, fitted_steps, calendar=calendar, **whole)
    if any(re.search(_ANSWERS, problem) for problem in reader.problems):
        reader.problems[-1] += (
            " For a saved run, write that key in a spec given as --data, or pass it to `predict`."
        )
    reader.refuse()
    return replace(read, again=again)


def read_by_date(
    data: DataSpec, registry: Registry, table: object, future: object, calendar: Calendar
) -> ByDate:
    """One part's `by_date`. Its other problems are left for when it is forecast."""
    tables = _Tables(table, data, registry, reader := reader_of(registry))
    tables.add_plan(future)
    return reader.ask("by_date", [tables.long, *tables.plan], data, calendar, reader) or {}


def _check_metric(spec: Spec, registry: Registry) -> None:
    """Refuse a metric that this spec leaves undefined, before a large table is read."""
    if spec.metric in registry.entries("evaluator"):
        refusal = registry.get("evaluator", spec.metric, "metric").refusal
        if reason := refusal and refusal(spec):
            raise InputError(f"metric: {spec.metric!r} {reason}")


class _Tables:
    """A table in long form with its columns' roles, and its future table, as they are read."""

    def __init__(self, table: object, data: DataSpec, registry: Registry, reader: Reader) -> None:
        self.registry, self.reader = registry, reader
        frame = as_table(table, "The table", data, registry)
        reader.notes += frame.attrs.pop("notes", [])
        self.long: pd.DataFrame
        self.long, data = reader.ask("reshape", frame, data, reader) or (frame, data)
        self.data: DataSpec = reader.ask("roles", self.long, data, reader)
        taken = (*self.data.columns_named, self.data.target_column)
        self.unused = [name for name in self.long.columns if name not in taken]
        self.plan: list[pd.DataFrame] = []

    def describe_roles(self) -> str:
        time = " and ".join(map(repr, self.data.time_columns))
        ids = f" for each {', '.join(map(repr, self.data.id))}" if self.data.id else ""
        rest = f" Not used: {listing(list(map(repr, self.unused)), 6)}." if self.unused else ""
        return f"Forecasting {self.data.target_column!r} by {time}{ids}.{rest}"

    def add_plan(self, future: object) -> None:
        if future is None:
            return
        data, ids = self.data, self.data.id or ()
        plan = as_table(future, "The future table", data, self.registry)
        self.reader.notes += [f"In the future table: {one}" for one in plan.attrs.pop("notes", [])]
        if data.shape == "series_columns" and ids[-1] not in plan:
            # As in the table itself, one row's covariates serve every series.
            names = self.long[ids[-1]].unique()
            plan = plan.take(np.tile(np.arange(len(plan)), len(names)))
            plan[ids[-1]] = np.repeat(names, len(plan) // len(names))
        wanted = {"id": ids, "time": data.time_columns, "known": data.known}
        require_columns(plan, wanted, "the future table")
        self.plan = [plan.drop(columns=list(data.past), errors="ignore")]

    def holds_labels(self, name: str) -> bool:
        if name in (*self.data.categorical, *(self.data.id or ())):
            return True
        column = self.long[name]
        if column.isna().all() and self.plan and name in self.plan[0]:
            column = self.plan[0][name]
        return not self.reader.holds("numbers", column, self.data.missing)

    def to_arrays(self, spec: Spec, needs_future: bool, fitted_steps: int = 0, **keys: Any) -> Data:
        """Have a parser lay both tables out. `keys` are those of a `ReadRequest`."""
        data, reader, notes = spec.data, self.reader, self.reader.notes
        outputs = [*spec.forecast_columns, *(["level"] if spec.reconcile else [])]
        for key, names in {"id": data.id or (), "time": [data.time_column]}.items():
            if clash := [name for name in names if name in outputs]:
                reader.problems.append(
                    f"data.{key}: the forecast has its own column {clash[0]!r}. Rename yours."
                )
        if not needs_future:
            # Now `known` counts as stated, so no unused column is taken for a plan.
            data = data.model_copy(update={"known": data.known})
        needed = spec.steps if needs_future else slice(0)
        request = ReadRequest(max(fitted_steps, spec.steps.stop), needed, **keys)
        grid: Grid = reader.ask("grid", [self.long, *self.plan], data, request, reader)
        limits = zip((np.less, np.greater), data.bounds or (), strict=False)
        values = grid.history.values
        if outside := sum(int(past(values, at).sum()) for past, at in limits if at is not None):
            notes.append(f"Outside the stated bounds: {pluralize(outside, 'value')}.")
        history, future = with_derived(grid.history, grid.future, data, self.registry)
        notes[:] = dict.fromkeys(notes)
        grid = replace(grid, history=history, future=future)
        return Data(**vars(grid), notes=notes, steps=spec.steps)
