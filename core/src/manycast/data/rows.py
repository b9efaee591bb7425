"""A table as typed arrays: one entry per row, sorted by series and time, on a calendar."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from manycast.calendar import EVERY_DAY, Calendar, Ints, time_label
from manycast.data import columns
from manycast.data.findings import Findings, rows_of
from manycast.data.frequency import Evidence, coarser_calendar, find_calendar
from manycast.data.numbers import read_numbers
from manycast.data.periods import by_period
from manycast.data.times import Times, to_times
from manycast.errors import InputError, counted
from manycast.panel import Bools, Floats, ratio, series_name
from manycast.spec import DataSpec

Place = Callable[[Ints], str]
"""Names some rows by their numbers in the user's tables."""


@dataclass(frozen=True)
class Rows:
    series: Ints
    ticks: Ints
    target: Floats
    recorded: Bools
    """Whether the table itself has the row, and not only the future table."""
    covariates: dict[str, Floats]
    keys: pd.DataFrame
    categories: dict[str, tuple[str, ...]]
    calendar: Calendar
    times: Times
    merged: int = 0
    """How many rows were added into others of the same series and time."""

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
        result = np.full(len(self.keys), empty, column.dtype)
        if len(column):
            result[self.series[self._starts]] = ufunc.reduceat(column, self._starts)
        return result

    def bare(self) -> Rows:
        """Without the covariates, which are costly to select from."""
        return replace(self, covariates={})

    @cached_property
    def _starts(self) -> Ints:
        return run_starts(self.series)


def run_starts(*arrays: Ints) -> Ints:
    """Where each run of equal entries begins."""
    changed = np.zeros(max(len(arrays[0]), 1), bool)
    changed[0] = True
    for array in arrays:
        changed[1:] |= array[1:] != array[:-1]
    return np.flatnonzero(changed)


def read_rows(
    table: pd.DataFrame,
    future: pd.DataFrame | None,
    data: DataSpec,
    calendar: Calendar | None,
    findings: Findings,
) -> Rows:
    """The rows of both tables. `calendar` is a saved run's, and is otherwise worked out.

    After a problem it goes on with a guess, so as to find the others.
    """
    tables = [table] if future is None else [table, future]
    series, keys = _series(tables, data.id or ())
    _note_lookalikes(keys, findings.notes)
    target, covariates, categories = _values(tables, data, findings)
    _ask_about_markers(table, target, data, findings, is_saved=calendar is not None)
    times = _times(tables, series, data, calendar, findings)
    recorded = np.zeros(len(series), bool)
    recorded[: len(table)] = True
    rows = Rows(
        series, times.codes, target, recorded, covariates, keys, categories, Calendar(), times
    )
    # Until there is a calendar, `ticks` index the distinct times. `source` is each row's place.
    source = np.flatnonzero(times.codes >= 0) if times.codes.min() < 0 else None
    rows = rows if source is None else rows.select(source)
    times, target = by_period(
        replace(times, codes=rows.ticks), rows.series, rows.target, data, findings.notes
    )
    rows = replace(
        rows, ticks=times.codes, target=target, times=replace(times, codes=times.codes[:0])
    )
    if _unsorted(position := rows.series * len(times.distinct) + rows.ticks):
        order = np.argsort(position, kind="stable")
        rows, source = rows.select(order), order if source is None else source[order]
    del position, times, series, target, covariates

    def place(chosen: Ints) -> str:
        chosen = chosen if source is None else source[chosen]
        parts = zip(
            tables,
            (chosen[chosen < len(table)], chosen[chosen >= len(table)] - len(table)),
            strict=False,
        )
        return " and ".join(rows_of(one, some) for one, some in parts if len(some))

    rows, stray = _on_calendar(rows, data, calendar, place, findings)
    if stray is not None:
        rows, source = (
            rows.select(~stray),
            np.flatnonzero(~stray) if source is None else source[~stray],
        )
    return _merged(
        _without_infinities(rows, data.target_column, findings.notes), data, place, findings
    )


def _on_calendar(
    rows: Rows, data: DataSpec, calendar: Calendar | None, place: Place, findings: Findings
) -> tuple[Rows, Bools | None]:
    """The rows with their ticks, and which of them lie between the grid's points."""
    distinct, own = rows.times.distinct, rows.bare().select(rows.recorded)
    used = np.bincount(own.ticks, minlength=len(distinct)) > 0
    evidence = Evidence.of(distinct, own.series, own.ticks, used)
    if calendar is None:
        calendar = find_calendar(evidence, data.frequency, data.gaps is not None)
    elif coarser := coarser_calendar(evidence, calendar):
        raise InputError(
            f"The table is {coarser.describe()}, but the run's data was {calendar.describe()}."
        )
    calendar = replace(calendar, zone=getattr(distinct, "tz", None))
    ticks, codes = calendar.ticks(distinct), rows.ticks
    rows = replace(rows, ticks=ticks[codes], calendar=calendar)
    exact = np.asarray(calendar.times(ticks) == distinct)
    if exact.all() and not np.ptp(ticks % calendar.step):
        return rows, None
    return rows, _strays(rows, codes, exact[codes], data.origin != "own", place, findings)


def _unsorted(values: Ints) -> bool:
    return bool((values[1:] < values[:-1]).any())


def _joined(tables: list[pd.DataFrame], name: str) -> pd.Series[Any]:
    """A column of both tables, empty where one lacks it."""
    if len(tables) == 1:
        return tables[0][name]
    parts = [t[name] if name in t else pd.Series(None, range(len(t)), object) for t in tables]
    if parts[0].dtype != parts[1].dtype:
        parts = [part.astype(object) for part in parts]
    return pd.Series(pd.concat(parts, ignore_index=True), name=name)


def _series(tables: list[pd.DataFrame], ids: tuple[str, ...]) -> tuple[Ints, pd.DataFrame]:
    """Each row's series, numbered in the order of their keys; and those keys."""
    series = np.zeros(sum(map(len, tables)), np.int64)
    keys = pd.DataFrame(index=range(1))
    for name in ids:
        codes, distinct = _id_codes(tables, name)
        combined = np.arange(len(distinct))
        if len(keys) == 1:
            series = codes
        else:
            series, combined = pd.factorize(series * len(distinct) + codes, sort=True)
        keys = keys.iloc[combined // len(distinct)].reset_index(drop=True)
        keys[name] = distinct.take(combined % len(distinct))
    return series, keys


def _id_codes(tables: list[pd.DataFrame], name: str) -> tuple[Ints, pd.Index[Any]]:
    """Ids are matched by their text, since one file may hold 7 where the other holds '7'."""
    codes, distinct = columns.to_id_codes(tables[0][name])
    for table in tables[1:]:
        more_codes, more = columns.to_id_codes(table[name])
        found = pd.Index(distinct.map(columns.label)).get_indexer(more.map(columns.label))
        new = found < 0
        found[new] = len(distinct) + np.arange(new.sum())
        codes = np.concatenate([codes, found[more_codes]])
        if new.any():
            if not isinstance(distinct, pd.CategoricalIndex):
                more = columns.retyped(more, distinct.dtype)
            both = (
                pd.Index([*distinct, *more[new]])
                if distinct.dtype != more.dtype
                else distinct.append(more[new])
            )
            same_type = not infer_dtype(both).startswith("mixed")
            order, distinct = pd.factorize(
                both if same_type else both.map(columns.label), sort=True
            )
            codes = order[codes]
    return codes, distinct


def _note_lookalikes(keys: pd.DataFrame, notes: list[str]) -> None:
    for name in keys.select_dtypes(["object", "string"]):
        ids = pd.Series(keys[name].unique()).astype(str)
        plain = ids.str.normalize("NFKC").str.strip().str.casefold()
        if plain.duplicated().any():
            pair = ids[plain == plain[plain.duplicated()].iloc[0]].tolist()
            notes.append(
                f"In {name!r}, {pair[0]!a} and {pair[1]!a} differ as typed, so are two series."
            )


def _times(
    tables: list[pd.DataFrame],
    series: Ints,
    data: DataSpec,
    calendar: Calendar | None,
    findings: Findings,
) -> Times:
    name, size = data.time_column, len(tables[0])
    if calendar and calendar.unit == "integer":
        data = data.model_copy(update={"frequency": "1"})
    times = to_times(tables[0], series[:size], data, findings)
    if calendar is not None:
        like = calendar.times(np.zeros(1, np.int64))
        times = replace(times, distinct=_alike(times.distinct, like, name, "the run's data"))
    for table in tables[1:]:
        # A plan has too few dates to tell their form by itself.
        settled = {"dates": data.dates or times.form}
        if not isinstance(times.distinct, pd.DatetimeIndex):
            settled["frequency"] = "1"
        other = to_times(table, series[size:], data.model_copy(update=settled), findings)
        both = times.distinct.append(_alike(other.distinct, times.distinct, name, "the table"))
        later = np.where(other.codes < 0, -1, other.codes + len(times.distinct))
        times = times.recoded(both, np.concatenate([times.codes, later]))
    return times


def _alike(times: pd.Index[Any], like: pd.Index[Any], name: str, whose: str) -> pd.Index[Any]:
    """The same times in the zone of `like`, provided that they are of its kind."""

    def kind(index: pd.Index[Any]) -> str:
        if not isinstance(index, pd.DatetimeIndex):
            return "whole numbers"
        return "dates with no time zone" if index.tz is None else "times with a time zone"

    if kind(times) != kind(like):
        raise InputError(
            f"Column {name!r} holds {kind(times)}, but {whose} has {kind(like)}. "
            "Write both the same way."
        )
    if isinstance(times, pd.DatetimeIndex) and isinstance(like, pd.DatetimeIndex) and like.tz:
        return times.tz_convert(like.tz)
    return times


def _values(
    tables: list[pd.DataFrame], data: DataSpec, findings: Findings
) -> tuple[Floats, dict[str, Floats], dict[str, tuple[str, ...]]]:
    """The target, the covariates, and the labels of those that hold some."""
    target, counts = data.target_column, data.duplicates == "count"
    numeric = [name for name in data.covariates if name not in data.categorical]
    cells = [(name, index) for name in numeric for index, one in enumerate(tables) if name in one]
    cells += [] if counts else [(target, 0)]
    read = read_numbers([tables[index][name] for name, index in cells], data, findings)
    found = dict(zip(cells, read, strict=True))
    if counts:
        found[target, 0] = np.ones(len(tables[0]))

    def joined(name: str) -> Floats:
        parts = [
            found[name, index] if (name, index) in found else np.full(len(one), np.nan)
            for index, one in enumerate(tables)
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    covariates, categories = {}, {}
    for name in data.covariates:
        if name in data.categorical:
            covariates[name], categories[name] = columns.to_codes(_joined(tables, name))
        else:
            covariates[name] = joined(name)
    return joined(target), covariates, categories


def _ask_about_markers(
    table: pd.DataFrame, target: Floats, data: DataSpec, findings: Findings, is_saved: bool
) -> None:
    """One round number far below all others, again and again, is how many files say "no value"."""
    lowest = np.fmin.reduce(target)
    if (
        data.missing is not None
        or not lowest <= -99
        or not re.fullmatch(r"-(9+|\d0+)", columns.label(float(lowest)))
    ):
        return
    rows = np.flatnonzero(target == lowest)
    others = target[target > lowest]
    if (
        len(rows) > 1
        and len(others)
        and others.min() > lowest / 4
        and np.median(others) < -20 * lowest
    ):
        where = rows_of(table, rows)
        found = f"{data.target_column!r} is {lowest:g} in {where}, far below its other values."
        if is_saved:
            findings.notes.append(f"{found} If that means no value, empty those cells.")
        else:
            findings.problems.append(
                f"data.missing: {found} Write `missing: [{lowest:g}]` if that means no value, or "
                "`missing: []` if it is real."
            )


def _strays(
    rows: Rows, codes: Ints, exact: Bools, shared: bool, place: Place, findings: Findings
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
    if rows.calendar.weekdays != EVERY_DAY:
        way_out = ", or write `frequency: daily` if any day can have a row"
    findings.problems.append(
        f"data.time: {series_name(rows.keys, rows.series[row])} has a row at "
        f"{time_label(rows.times.distinct[codes[row]])}, which does not fit the rest: they are "
        f"{rows.calendar.describe()} ({place(np.flatnonzero(stray))}). Correct the time{way_out}."
    )
    if stray.all():
        findings.refuse()
    return stray


def _without_infinities(rows: Rows, target: str, notes: list[str]) -> Rows:
    def cleaned(name: str, column: Floats) -> Floats:
        infinite = np.isinf(column)
        if infinite.any():
            notes.append(
                f"{name!r} is infinite in {counted(int(infinite.sum()), 'row')}, first for "
                f"{rows.place(int(infinite.argmax()))}; taken as missing."
            )
            return np.where(infinite, np.nan, column)
        return column

    covariates = {name: cleaned(name, column) for name, column in rows.covariates.items()}
    return replace(rows, target=cleaned(target, rows.target), covariates=covariates)


def _merged(rows: Rows, data: DataSpec, place: Place, findings: Findings) -> Rows:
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
        findings.problems.append(
            f"data.duplicates: {'the future table' if planned[row] else 'the table'} has more than "
            f"one row for {rows.place(row)} ({counted(int(repeated.sum()), 'extra row')} in all: "
            f"{place(both)}). Remove the repeats, add a missing `id` column, or write "
            "`duplicates: sum` or `mean`."
            + " If the clocks went back then, name their `timezone`."
            * naive
        )

    def totals(column: Floats) -> tuple[Floats, Floats]:
        present = ~np.isnan(column)
        return np.add.reduceat(np.where(present, column, 0), starts), np.add.reduceat(
            present.astype(np.float64), starts
        )

    total, count = totals(rows.target)
    target = ratio(total, count if data.duplicates == "mean" else np.sign(count))

    def combined(name: str, column: Floats) -> Floats:
        if name in rows.categories:
            return np.fmax.reduceat(column, starts)
        return ratio(*totals(column))

    covariates = {}
    for name, column in rows.covariates.items():
        if name in data.static:
            static_values(rows, name, findings)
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


def static_values(rows: Rows, name: str, findings: Findings) -> Floats:
    """A static column's value for each series, provided that there is just one."""
    column = rows.covariates[name]
    low: Floats = rows.per_series(np.fmin, column, np.nan)
    high = rows.per_series(np.fmax, column, np.nan)
    if (low < high).any():
        index = int((low < high).argmax())
        labels = rows.categories.get(name)
        values = [
            labels[int(v)] if labels else columns.label(float(v)) for v in (low[index], high[index])
        ]
        findings.problems.append(
            f"data.static: {name!r} varies within {series_name(rows.keys, index)}: it holds "
            f"{values[0]!r} and {values[1]!r}. Correct it, or list it under `known` or `past`."
        )
    return low
