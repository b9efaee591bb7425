"""Reading a table's rows: typed, sorted by series and time, merged and on a calendar."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from manycast import (
    Bools,
    Calendar,
    DataSpec,
    Floats,
    Ints,
    Reader,
    ReadRequest,
    label,
    pluralize,
    ratio,
    series_name,
)
from manycast_files.parsing import columns
from manycast_files.parsing.columns import rows_of
from manycast_files.parsing.frequency import (
    Frequency,
)
from manycast_files.parsing.periods import by_period
from manycast_files.parsing.where import rows_where
from manycast_files.parsing.wide import EMPTY_CELL
from manycast_files.reading.arrays import Place, Rows, run_starts
from manycast_files.reading.as_of import as_of
from manycast_files.reading.calendars import calendar_for, on_calendar
from manycast_files.reading.cells import ask_about_markers, read_values
from manycast_files.reading.exclusions import MARKS, marks_of
from manycast_files.reading.ids import series_of, with_one_spelling
from manycast_files.reading.times import read_times
from manycast_files.reading.unused import ask_about_unused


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
        calendar = calendar_for(rows, data, request, reader)
    rows, stray = on_calendar(rows, data, calendar, place, reader)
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


def _order(rows: Rows) -> Ints | None:
    """What sorts the rows by series and time, unless they are sorted."""
    count = len(rows.times.distinct)
    position = rows.series * (np.int32 if len(rows.keys) * count < 2**31 else np.int64)(count)
    position += rows.ticks
    if not (position[1:] < position[:-1]).any():
        return None
    return columns.narrowed(np.argsort(position, kind="stable"))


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
