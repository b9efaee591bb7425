"""Reading the spec's tables into the arrays that the engine works on."""

import datetime as dt
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd

from manycast.contract.errors import InputError, ValidationReport, listing, pluralize
from manycast.contract.forecast import Future
from manycast.contract.options import Options, configure
from manycast.contract.panel import Ints, Panel
from manycast.contract.parsers import Grid, Reader, ReadRequest
from manycast.contract.spec import DataSpec, Spec
from manycast.data.sources import LoadedSpec, open_source, read_file, read_source, source_options
from manycast.data.table import as_table, require_columns
from manycast.data.tidy import reader_of
from manycast.registry.plugins import Registry

_SURVEYED_ROWS = 2_000
_ANSWERS = "`(gaps|origin|id_match|fill|extrapolate): "


@dataclass(frozen=True)
class Data(Grid):
    """A table as arrays: its history, its known future, and how it was read."""

    notes: list[str]
    steps: slice
    """Which of the future's steps are delivered."""
    again: Callable[[object], "Data"] | None = None
    """Lays the same table out with another future table. Kept only where it may be needed."""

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


def read_data(
    loaded: LoadedSpec, table: object = None, future: object = None, needs_future: bool = True
) -> Data:
    """Read what the spec names, except for the tables that are given."""
    found = examine(loaded, table, future, needs_future)
    found.report.refuse()
    return cast(Data, found.data)


@dataclass
class Examination:
    """As much of a table as could be read, with the `notes` and `problems` in its `report`."""

    report: ValidationReport
    roles: DataSpec | None = None
    """The spec's `data` with the keys worked out so far. None if the table could not be opened."""
    unused: dict[str, bool] = field(default_factory=dict)
    """The columns with no role but some value near the top, and whether each holds numbers."""
    data: Data | None = None
    """None if a problem stopped the reading."""


def examine(
    loaded: LoadedSpec, table: object = None, future: object = None, needs_future: bool = True
) -> Examination:
    """Read as much as possible of a spec's data, and list its problems instead of raising them."""
    spec, folder, registry = loaded
    data, reader = spec.data, reader_of(registry)
    found, needed = Examination(reader), spec.steps if needs_future else slice(0)
    with reader.collecting():
        _check_metric(spec, registry)
        if table is None:
            table, data = read_source(data, registry, folder)
        elif data.source or data.path:
            open_source(data, registry)
        else:
            configure(Options, source_options(data, registry), "data", DataSpec.model_fields)
        found.roles = data
        tables = _Tables(table, data, registry, reader)
        found.roles = roles = tables.data
        first = tables.long[tables.unused].head(_SURVEYED_ROWS).dropna(axis=1, how="all")
        found.unused = {str(name): reader.holds("numbers", one) for name, one in first.items()}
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
        request = ReadRequest(spec.steps.stop, needed, folder=folder)
        read = tables.to_arrays(spec.model_copy(update={"data": roles}), request)
        if spec.sections:
            resolved = spec.model_copy(update={"data": read.spec})
            request = replace(request, needed=spec.steps, calendar=read.history.calendar)
            again = partial(read_again, resolved, registry, request, True, table)
            read = replace(read, again=again)
        found.data, found.roles = read, read.spec
    return found


def read_again(
    spec: Spec, registry: Registry, request: ReadRequest, keep: bool, table: object, future: object
) -> Data:
    """Read newer tables for a saved run, whose spec and calendar are settled.

    With `keep`, the table stays in memory for `Data.again`.
    """
    if not request.needed.stop:
        # Nothing is forecast from them, so it does not matter where each series ends.
        answers = {"origin": spec.data.origin or "shared", "gaps": spec.data.gaps or "missing"}
        spec = spec.model_copy(update={"data": spec.data.model_copy(update=answers)})
    reader = reader_of(registry)
    with reader.collecting():
        tables = _Tables(table, spec.data, registry, reader)
        in_full = replace(request, needed=spec.steps)
        again = partial(read_again, spec, registry, in_full, True, table) if keep else None
        del table
        tables.add_plan(future)
        read = tables.to_arrays(spec, request)
    if any(re.search(_ANSWERS, problem) for problem in reader.problems):
        reader.problems[-1] += (
            " For a saved run, write that key in a spec given as --data, or pass it to `predict`."
        )
    reader.refuse()
    return replace(read, again=again)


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

    def to_arrays(self, spec: Spec, request: ReadRequest) -> Data:
        """Have a parser lay both tables out."""
        data, reader, notes = spec.data, self.reader, self.reader.notes
        outputs = [*spec.forecast_columns, *(["level"] if spec.reconcile else [])]
        for key, names in {"id": data.id or (), "time": [data.time_column]}.items():
            if clash := [name for name in names if name in outputs]:
                reader.problems.append(
                    f"data.{key}: the forecast has its own column {clash[0]!r}. Rename yours."
                )
        if not request.needed.stop:
            # Now `known` counts as stated, so no unused column is taken for a plan.
            data = data.model_copy(update={"known": data.known})
        grid: Grid = reader.ask("grid", [self.long, *self.plan], data, request, reader)
        limits = zip((np.less, np.greater), data.bounds or (), strict=False)
        values = grid.history.values
        if outside := sum(int(past(values, at).sum()) for past, at in limits if at is not None):
            notes.append(f"Outside the stated bounds: {pluralize(outside, 'value')}.")
        history, future = _with_derived(grid.history, grid.future, data, self.registry)
        notes[:] = dict.fromkeys(notes)
        grid = replace(grid, history=history, future=future)
        return Data(**vars(grid), notes=notes, steps=spec.steps)


def _with_derived(
    history: Panel, future: Future, data: DataSpec, registry: Registry
) -> tuple[Panel, Future]:
    """Add the known covariates that plugins derive, such as holidays."""
    taken = registry.entries("covariate")
    wanted = {key: value for key, value in (data.model_extra or {}).items() if key in taken}
    for key, value in (wanted | ({"holidays": data.holidays} if data.holidays else {})).items():
        derive = registry.get("covariate", key, f"data.{key}")
        try:
            history, future = derive(value, history, future)
        except InputError as error:
            raise InputError(f"data.{key}: {error}") from None
    return history, future
