"""A table as typed arrays: one entry per row, sorted by series and time, on a calendar."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from manycast import (
    Bools,
    Calendar,
    DataSpec,
    Floats,
    InputError,
    Ints,
    Reader,
    ReadRequest,
    first_and_last,
    label,
    pluralize,
    ratio,
    series_name,
    time_label,
)
from manycast_files.parsing import columns
from manycast_files.parsing.columns import rows_of
from manycast_files.parsing.frequency import (
    Evidence,
    Frequency,
    coarser_calendar,
    find_calendar,
    opening_hours,
)
from manycast_files.parsing.periods import by_period
from manycast_files.parsing.schedule import Schedule
from manycast_files.parsing.shapes import EMPTY_CELL
from manycast_files.parsing.where import rows_where
from manycast_files.reading.as_of import as_of
from manycast_files.reading.cells import ask_about_markers, read_values
from manycast_files.reading.exclusions import MARKS, marks_of
from manycast_files.reading.ids import series_of, with_one_spelling
from manycast_files.reading.times import Times, read_times
from manycast_files.reading.unused import ask_about_unused

# Ticks below this, as those of days are, stay far within 32 bits in any sum.
_SMALL_TICKS = 2**20

Place = Callable[[Ints], str]
"""Names some rows by their numbers in the user's tables."""


@dataclass(frozen=True)
class Rows:
    """A table's rows as typed arrays, before they are laid out on a grid."""

    series: Ints
    ticks: Ints
    """They may have 32 bits."""
    target: Floats
    """Like the covariates, it may be in single precision."""
    recorded: Bools
    """Whether the table itself has the row, and not only the future table."""
    covariates: dict[str, Floats]
    keys: pd.DataFrame
    categories: dict[str, tuple[str, ...]]
    calendar: Calendar
    times: Times
    merged: int = 0
    """How many rows were added into others of the same series and time."""
    blanks: bool = False
    """Whether it was a wide table with empty cells, which are that shape's absent rows."""

    def select(self, which: Ints | Bools) -> Rows:
        if which.dtype == bool and which.all():
            return self
        return replace(
            self,
            series=self.series[which],
            ticks=self.ticks[which],
            target=self.target[which],
            recorded=self.recorded[which],
            covariates={name: column[which] for name, column in self.covariates.items()},
        )

    def place(self, row: int) -> str:
        """One row, as a message shows it."""
        when = self.calendar.label(self.ticks[row])
        return f"{series_name(self.keys, self.series[row])} at {when}"

    def per_series(self, ufunc: np.ufunc, column: Any, empty: float) -> Any:
        """Reduce a value per row to a value per series."""
        result, filled = np.full(len(self.keys), empty), np.diff(self._offsets) > 0
        if len(column):
            result[filled] = ufunc.reduceat(column, self._offsets[:-1][filled])
        return result

    def count(self, which: Bools) -> Ints:
        """How many of each series' rows are marked. It is quick if most are."""
        return np.diff(self._offsets - np.searchsorted(np.flatnonzero(~which), self._offsets))

    def span(self, which: Bools, none: int) -> tuple[Ints, Ints]:
        """Each series' first and last tick among some rows; with none, `none` and `-none`."""
        first, last = first_and_last(which, self._offsets)
        found = first >= 0
        starts, ends = self.ticks[np.array([first, last])].astype(np.int64)
        return np.where(found, starts, none), np.where(found, ends, -none)

    def spread_out(self, per_series: Ints) -> Ints:
        """A value per series, to compare with each of its rows."""
        if per_series.min() == per_series.max():
            return per_series[:1]
        return np.repeat(per_series, np.diff(self._offsets))

    def bare(self) -> Rows:
        """Without the covariates, which are costly to select from."""
        return replace(self, covariates={})

    @cached_property
    def _offsets(self) -> Ints:
        return np.searchsorted(self.series, np.arange(len(self.keys) + 1, dtype=self.series.dtype))


def run_starts(*arrays: Ints) -> Ints:
    """Where each run of equal entries begins."""
    changed = np.zeros(max(len(arrays[0]), 1), bool)
    changed[0] = True
    for array in arrays:
        changed[1:] |= array[1:] != array[:-1]
    return np.flatnonzero(changed)


def read_rows(
    tables: list[pd.DataFrame],
    data: DataSpec,
    request: ReadRequest,
    reader: Reader,
    is_part: bool = False,
) -> Rows:
    """The rows of both tables, on a saved run's calendar or else on one that is worked out.

    After a problem it goes on with a guess, so as to find the others. It drops the columns of
    the first table once it has read them, which frees their memory.
    """
    table, calendar = tables[0], request.calendar
    tables = [table, *(rows_where(plan, data, None) for plan in tables[1:])]
    series, keys = series_of(tables, data.id or ())
    times = read_times(tables, series, data, calendar, reader)
    data = data.model_copy(update={"frequency": times.frequency or data.frequency})
    for name in set(data.time_columns) - {*data.covariates, *(data.id or ()), data.target_column}:
        del table[name]
    if respelt := with_one_spelling(tables, keys, times.codes, data, reader):
        series, keys = series_of(respelt, data.id or ())
    target, covariates, categories = read_values(respelt or tables, data, reader)
    if (marks := marks_of(tables, data)) is not None:
        covariates[MARKS] = marks
    ask_about_markers(table, target, data, reader, is_saved=calendar is not None)
    if calendar is None:
        ask_about_unused(tables, series, times, target, data, reader)
    blanks = EMPTY_CELL in table and bool(table[EMPTY_CELL].any())
    if blanks and data.gaps == "zero":
        target = _with_blanks_as_zero(table[EMPTY_CELL].to_numpy(), series, times.codes, target)
    if data.as_of is not None:
        series, keys, times, target = as_of(series, keys, times, target, data, reader)
    for name in set(table.columns):
        del table[name]
    recorded = np.zeros(len(series), bool)
    recorded[: len(table)] = True
    rows = Rows(
        series, times.codes, target, recorded, covariates, keys, categories, Calendar(), times
    )
    rows = replace(rows, blanks=blanks)
    # Until there is a calendar, `ticks` index the distinct times. `source` is each row's place.
    source = np.flatnonzero(times.codes >= 0) if times.codes.min() < 0 else None
    rows = rows if source is None else rows.select(source)
    rows = _by_period(replace(rows, times=replace(times, codes=times.codes[:0])), data, reader)
    del times, series, target, covariates, respelt, marks
    if (order := _order(rows)) is not None:
        # One at a time, so that the table is never in memory twice.
        for name in rows.covariates:
            rows.covariates[name] = rows.covariates[name][order]
        rows = replace(rows.bare().select(order), covariates=rows.covariates)
        source = order if source is None else source[order]

    def place(chosen: Ints) -> str:
        chosen = chosen if source is None else source[chosen]
        parts = zip(
            tables,
            (chosen[chosen < len(table)], chosen[chosen >= len(table)] - len(table)),
            strict=False,
        )
        return " and ".join(rows_of(one, some) for one, some in parts if len(some))

    if calendar is None or not is_part:
        calendar = _calendar_of(rows, data, request, reader)
    rows, stray = _on_calendar(rows, data, calendar, place, reader)
    if stray is not None:
        rows, source = (
            rows.select(~stray),
            np.flatnonzero(~stray) if source is None else source[~stray],
        )
    return _merged(_without_infinities(rows, data.target_column, reader.notes), data, place, reader)


def _by_period(rows: Rows, data: DataSpec, reader: Reader) -> Rows:
    """Date rows that are to be merged, such as transactions, by the period that each is in."""
    times, by_steps = rows.times, Frequency.of(data.frequency or "1").unit == "integer"
    if data.duplicates == "refuse" or by_steps or not isinstance(times.distinct, pd.DatetimeIndex):
        return rows
    periods, target = by_period(times.distinct, rows.ticks, rows.series, rows.target, data, reader)
    if periods is times.distinct:
        return rows
    style = periods.dtype if isinstance(times.style, pd.PeriodDtype) else times.style
    times = times.recoded(periods, rows.ticks)
    without_rows = replace(times, codes=times.codes[:0], style=style)
    return replace(rows, ticks=times.codes, target=target, times=without_rows)


def _with_blanks_as_zero(blank: Bools, series: Ints, times: Ints, target: Floats) -> Floats:
    """A wide table's empty cells as zero, from each series' first value to the table's last."""
    seen = pd.Series(times).where(~np.isnan(target))
    inside = (times > seen.groupby(series).transform("min")) & (times <= seen.max())
    return np.where(np.pad(blank, (0, len(target) - len(blank))) & inside, 0, target)


def _calendar_of(rows: Rows, data: DataSpec, request: ReadRequest, reader: Reader) -> Calendar:
    """That of the table's own rows; or a saved run's, provided that they do not contradict it."""
    evidence = Evidence.of(rows.times.distinct, rows.series, rows.ticks, rows.recorded)
    if (calendar := request.calendar) is None:
        calendar = find_calendar(evidence, data.frequency, data.gaps, request.horizon)
        if isinstance(calendar, Schedule) and calendar.unit == "period" and calendar.days:
            reader.notes.append(
                "The dates have had no 53rd week, so the forecast has none. To get one when it is "
                "due, say when the year ends, as in `frequency: 4-4-5 last Sat Dec`."
            )
        if not data.frequency and data.gaps == "zero" and opening_hours(evidence, calendar):
            reader.notes.append(
                "The closed hours are forecast too, as zeros. To leave them out, write "
                "`frequency: opening hours`."
            )
        return calendar
    if coarser := coarser_calendar(evidence, calendar):
        raise InputError(
            f"The table is {coarser.describe()}, but the run's data was {calendar.describe()}."
        )
    return calendar


def _on_calendar(
    rows: Rows, data: DataSpec, calendar: Calendar, place: Place, reader: Reader
) -> tuple[Rows, Bools | None]:
    """The rows with their ticks, and which of them lie between the grid's points."""
    distinct = rows.times.distinct
    calendar = replace(calendar, zone=getattr(distinct, "tz", None))
    ticks, codes = calendar.ticks(distinct), rows.ticks
    is_small = max(np.abs(ticks).max(), calendar.step) < _SMALL_TICKS
    rows = replace(
        rows, ticks=(columns.narrowed(ticks) if is_small else ticks)[codes], calendar=calendar
    )
    exact = np.asarray(calendar.times(ticks) == distinct)
    if exact.all() and not np.ptp(ticks % calendar.step):
        return rows, None
    if isinstance(calendar, Schedule) and calendar.length:
        closed = _outside_hours(rows, calendar.is_closed(distinct)[codes], data, place, reader)
        stray = _strays(rows, codes, exact[codes] | closed, True, place, reader)
        return rows, closed if stray is None else closed | stray
    return rows, _strays(rows, codes, exact[codes], data.origin != "own", place, reader)


def _outside_hours(
    rows: Rows, closed: Bools, data: DataSpec, place: Place, reader: Reader
) -> Bools:
    """The `closed` rows to leave out: all if the spec spells out the hours, or else the empty."""
    has_value = closed & ~np.isnan(rows.target) & (rows.target != 0)
    if not (data.frequency and Frequency.of(data.frequency).schedule):
        return np.asarray(closed & ~has_value)
    if has_value.any():
        reader.notes.append(
            f"Left out, being outside the opening hours: {pluralize(int(has_value.sum()), 'value')}"
            f" ({place(np.flatnonzero(has_value))})."
        )
    return closed


def _order(rows: Rows) -> Ints | None:
    """What sorts the rows by series and time, unless they are sorted."""
    count = len(rows.times.distinct)
    position = rows.series * (np.int32 if len(rows.keys) * count < 2**31 else np.int64)(count)
    position += rows.ticks
    if not (position[1:] < position[:-1]).any():
        return None
    return columns.narrowed(np.argsort(position, kind="stable"))


def _strays(
    rows: Rows, codes: Ints, exact: Bools, shared: bool, place: Place, reader: Reader
) -> Bools | None:
    """The times between the grid's points. With `origin: own`, each series has its own grid."""
    phase = rows.ticks % rows.calendar.step
    stray = ~exact
    if phase.min() != phase.max():
        groups = np.zeros(len(phase), np.int64) if shared else rows.series
        stray |= phase != pd.Series(phase).groupby(groups).transform("quantile", 0.5, "lower")
    if not stray.any():
        return None
    row = int(stray.argmax())
    whole_series = shared and stray[rows.series == rows.series[row]].all()
    way_out = ", or write `origin: own` if calendars differ by series" if whole_series else ""
    if rows.calendar.weekdays != Calendar.EVERY_DAY:
        way_out = ", or write `frequency: daily` if any day can have a row"
    if rows.calendar.unit == "hours":
        step = Calendar("clock", getattr(rows.calendar, "length", 1)).describe()
        way_out = (
            f"; or write `frequency: {rows.calendar.describe()}` to leave such rows out, or "
            f"`frequency: {step}` if any time can have a row"
        )
    elif rows.calendar.unit == "period":
        way_out = ", or state the `frequency` and run the spec again"
    reader.problems.append(
        f"data.time: {series_name(rows.keys, rows.series[row])} has a row at "
        f"{time_label(rows.times.distinct[codes[row]])}, which does not fit the rest: they are "
        f"{rows.calendar.describe()} ({place(np.flatnonzero(stray))}). Correct the time{way_out}."
    )
    if stray.all():
        reader.refuse()
    return stray


def _without_infinities(rows: Rows, target: str, notes: list[str]) -> Rows:
    def cleaned(name: str, column: Floats) -> Floats:
        infinite = np.isinf(column)
        if infinite.any():
            notes.append(
                f"{name!r} is infinite in {pluralize(int(infinite.sum()), 'row')}, first for "
                f"{rows.place(int(infinite.argmax()))}; taken as missing."
            )
            return np.where(infinite, np.nan, column)
        return column

    covariates = {name: cleaned(name, column) for name, column in rows.covariates.items()}
    return replace(rows, target=cleaned(target, rows.target), covariates=covariates)


def _merged(rows: Rows, data: DataSpec, place: Place, reader: Reader) -> Rows:
    """One row per series and time. The future table's rows sort after the table's own."""
    planned = ~rows.recorded
    if not ((rows.ticks[1:] == rows.ticks[:-1]) & (rows.series[1:] == rows.series[:-1])).any():
        return rows
    starts = run_starts(rows.series, rows.ticks)
    repeated = np.ones(len(planned), bool)
    repeated[run_starts(rows.series, rows.ticks, planned.astype(np.int64))] = False
    if repeated.any() and data.duplicates == "refuse":
        row = int(repeated.argmax())
        both = np.flatnonzero(repeated | np.append(repeated[1:], False))
        naive = rows.calendar.unit == "elapsed" and rows.calendar.zone is None
        reader.problems.append(
            f"data.duplicates: {'the future table' if planned[row] else 'the table'} has more than "
            f"one row for {rows.place(row)} ({pluralize(int(repeated.sum()), 'extra row')} in all: "
            f"{place(both)}). Remove the repeats, add a missing `id` column, or write "
            "`duplicates: sum` or `mean`."
            + " If the clocks went back then, name their `timezone`."
            * naive
        )

    def totals(column: Floats) -> tuple[Floats, Floats]:
        present = ~np.isnan(column)
        return _sums(np.where(present, column, 0), starts), _sums(present, starts)

    total, count = totals(rows.target)
    target = ratio(total, count if data.duplicates == "mean" else np.sign(count))

    def combined(name: str, column: Floats) -> Floats:
        if name in rows.categories:
            return np.fmax.reduceat(column, starts)
        return ratio(*totals(column))

    covariates = {}
    for name, column in rows.covariates.items():
        if name in data.static:
            static_values(rows, name, reader)
            covariates[name] = np.fmax.reduceat(column, starts)
            continue
        recorded = combined(name, np.where(planned, np.nan, column))
        plan = combined(name, np.where(planned, column, np.nan))
        # A plan replaces the table's own future rows, but not what was recorded with a target.
        keep_record = np.isnan(plan) | ~np.isnan(target)
        covariates[name] = np.where(keep_record, recorded, plan)
    return replace(
        rows.select(starts), target=target, covariates=covariates, merged=int(repeated.sum())
    )


def _sums(column: Floats | Bools, starts: Ints) -> Floats:
    return np.add.reduceat(column, starts, dtype=np.float64)


def static_values(rows: Rows, name: str, report: Reader) -> Floats:
    """A static column's value for each series, provided that there is just one."""
    column = rows.covariates[name]
    low: Floats = rows.per_series(np.fmin, column, np.nan)
    high = rows.per_series(np.fmax, column, np.nan)
    if (low < high).any():
        index = int((low < high).argmax())
        labels = rows.categories.get(name)
        values = [labels[int(v)] if labels else label(float(v)) for v in (low[index], high[index])]
        report.problems.append(
            f"data.static: {name!r} varies within {series_name(rows.keys, index)}: it holds "
            f"{values[0]!r} and {values[1]!r}. Correct it, or list it under `known` or `past`."
        )
    return low
