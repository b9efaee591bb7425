"""Reading the spec's tables into the arrays that the engine works on."""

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
from manycast.contract.errors import InputError, listing, pluralize
from manycast.contract.future import Future
from manycast.contract.options import Options, configure
from manycast.contract.panel import Bools, Panel
from manycast.contract.parsers import Reader
from manycast.contract.report import ValidationReport
from manycast.contract.spec import DataSpec, Spec
from manycast.data.absent import ByDate, values_by_date
from manycast.data.covariates import check_plan, with_fills
from manycast.data.derived import source_options, with_derived
from manycast.data.grid import WholeTable, lay_out
from manycast.data.plain import reader_of
from manycast.data.roles import require_columns, roles_stated, with_roles
from manycast.data.rows import read_rows
from manycast.data.table import as_table
from manycast.data.times import Times
from manycast.data.value import check_value
from manycast.registry import Registry

_ANSWERS = "`(gaps|origin|id_match|fill|extrapolate): "
_FUTURE_OPTIONS = {"encoding": "encoding", "sheet": "future_sheet"}


@dataclass(frozen=True)
class Data:
    """A table as arrays: its history, its known future, and how it was read."""

    spec: DataSpec
    """With the columns' roles and the seasons filled in."""
    history: Panel
    future: Future
    stopped: Bools
    times: Times
    notes: list[str]
    steps: slice
    """Which of the future's steps are delivered."""
    merged: int = 0
    """How many rows were added into others of the same series and time."""
    again: Callable[[object], "Data"] | None = None
    """Lays the same table out with another future table. Kept only where it may be needed."""
    peers: Panel | None = None
    """Where this is one part of a table: series that stand for the whole."""

    def with_plan(self, future: object) -> "Data":
        if self.again is None:
            raise InputError("Another future table needs a section in the spec, or `run.on`.")
        return self.again(future)

    def styled_times(self, ticks: Ints) -> "pd.Index[Any]":
        """The times of a flat array of ticks, in the user's own type."""
        distinct, inverse = np.unique(ticks, return_inverse=True)
        return self.times.styled(self.history.calendar.times(distinct)).take(inverse)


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
    if roles_stated(data) and data.shape in (None, "long"):
        table = source.read_columns(folder, text_columns(data), data.columns_named)
        # The other columns matter only if they could hold a plan that the spec does not name.
        is_whole = len(table.columns) != len(set(data.columns_named))
        has_plan = data.future or table.isna().any(axis=None)
        if is_whole or "known" in data.model_fields_set or not has_plan:
            return table
    return source.read(folder, text_columns(data))


def text_columns(data: DataSpec) -> list[str] | None:
    """Name the columns that a reader must leave as text. None stands for all of them."""
    if not roles_stated(data) or data.decimal == ",":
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
        if not roles_stated(data):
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
    whole: WholeTable | None = None,
    fitted_steps: int = 0,
) -> Data:
    """Newer tables, for a saved run with this spec and calendar, whose models forecast
    `fitted_steps` if that is more than the spec asks for.

    With `keep`, the table stays in memory for `Data.with_plan`. `whole` is given where the table
    is only a part of the data.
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
        read = tables.to_arrays(spec, needs_future, calendar, whole, fitted_steps)
    if any(re.search(_ANSWERS, problem) for problem in reader.problems):
        reader.problems[-1] += (
            " For a saved run, write that key in a spec given as --data, or pass it to `predict`."
        )
    reader.refuse()
    return replace(read, again=again)


def read_by_date(
    data: DataSpec, registry: Registry, table: object, future: object, calendar: Calendar
) -> ByDate:
    """One part's `values_by_date`. Its other problems are left for when it is forecast."""
    tables = _Tables(table, data, registry, reader := reader_of(registry))
    tables.add_plan(future)
    rows = read_rows(tables.long, tables.plan, data, calendar, reader, is_part=True)
    return values_by_date(with_fills(rows, data, True, reader)[0], data.known)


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
        self.long, data = reader.ask("reshape", frame, data, reader)
        self.data = with_roles(self.long, data, reader)
        taken = (*self.data.columns_named, self.data.target_column)
        self.unused = [name for name in self.long.columns if name not in taken]
        self.plan: pd.DataFrame | None = None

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
        self.plan = plan.drop(columns=list(data.past), errors="ignore")

    def holds_labels(self, name: str) -> bool:
        if name in (*self.data.categorical, *(self.data.id or ())):
            return True
        column = self.long[name]
        if column.isna().all() and self.plan is not None and name in self.plan:
            column = self.plan[name]
        return not self.reader.holds("numbers", column, self.data.missing)

    def to_arrays(
        self,
        spec: Spec,
        needs_future: bool,
        calendar: Calendar | None = None,
        whole: WholeTable | None = None,
        fitted_steps: int = 0,
    ) -> Data:
        """Lay both tables out as `spec` says. The last three arguments are `read_again`'s."""
        data, reader, notes = spec.data, self.reader, self.reader.notes
        outputs = [*spec.forecast_columns, *(["level"] if spec.reconcile else [])]
        for key, names in {"id": data.id or (), "time": [data.time_column]}.items():
            if clash := [name for name in names if name in outputs]:
                reader.problems.append(
                    f"data.{key}: the forecast has its own column {clash[0]!r}. Rename yours."
                )
        if not needs_future:
            data = data.model_copy(
                update={"known": data.known}
            )  # stated, so no plan is asked about
        rows = read_rows(self.long, self.plan, data, calendar, reader, is_part=whole is not None)
        seasons = data.seasons or rows.calendar.seasons
        rows, fills = with_fills(rows, data, calendar is not None, reader)
        horizon, needed = (
            max(fitted_steps, spec.steps.stop),
            spec.steps if needs_future else slice(0),
        )
        grid = lay_out(rows, data, horizon, seasons, needed, reader, whole)
        if needs_future:
            check_plan(grid.history, grid.future, ~grid.stopped, data, reader)
        if data.bounds:
            low, high = data.bounds
            values = grid.history.values
            outside = (values < (-np.inf if low is None else low)) | (
                values > (np.inf if high is None else high)
            )
            if outside.any():
                notes.append(
                    f"Outside the stated bounds: {pluralize(int(outside.sum()), 'value')}."
                )
        found = {"dates": data.dates or rows.times.form, "decimal": data.decimal or reader.decimal}
        resolved = data.model_copy(update={"seasons": seasons, "fill": fills, **found})
        history, ahead = with_derived(grid.history, grid.future, data, self.registry)
        notes[:] = dict.fromkeys(notes)
        return Data(
            resolved, history, ahead, grid.stopped, rows.times, notes, spec.steps, rows.merged
        )
