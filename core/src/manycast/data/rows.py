"""A table as typed arrays: one entry per row, sorted by series and time, on a calendar."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from manycast.calendar import EVERY_DAY, Calendar, Ints, time_label
from manycast.data import columns
from manycast.data.columns import Times
from manycast.data.frequency import Evidence, coarser_calendar, find_calendar
from manycast.errors import InputError, counted
from manycast.panel import Bools, Floats, ratio, series_name
from manycast.spec import DataSpec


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
    notes: list[str],
) -> Rows:
    """The rows of both tables. `calendar` is a saved run's, and is otherwise worked out."""
    tables = [table] if future is None else [table, future]
    series, keys = _series(tables, data.id or ())
    times = _times(tables, str(data.time), calendar)
    target = columns.to_numbers(table[data.target])
    target = np.concatenate([target, np.full(len(series) - len(table), np.nan)])
    covariates, categories = _covariates(tables, data)

    position = series * len(times.distinct) + times.codes
    order = np.argsort(position, kind="stable") if _unsorted(position) else None
    recorded = np.zeros(len(series), bool)
    recorded[: len(table)] = True
    own: Ints | slice = slice(len(table))
    if order is not None and _unsorted(position[own]):
        own = order[recorded[order]]
    used = np.bincount(times.codes[own], minlength=len(times.distinct)) > 0
    evidence = Evidence.of(times.distinct, series[own], times.codes[own], used)
    if calendar is None:
        calendar = find_calendar(evidence, data.frequency, data.gaps is not None)
    elif coarser := coarser_calendar(evidence, calendar):
        raise InputError(
            f"The table is {coarser.describe()}, but the run's data was {calendar.describe()}."
        )
    calendar = replace(calendar, zone=getattr(times.distinct, "tz", None))
    ticks = calendar.ticks(times.distinct)
    rows = Rows(
        series, ticks[times.codes], target, recorded, covariates, keys, categories, calendar, times
    )
    exact = np.asarray(calendar.times(ticks) == times.distinct)
    if not exact.all() or np.ptp(ticks % calendar.step):
        _refuse_strays(rows, exact[times.codes], shared=data.origin != "own")
    rows = rows if order is None else rows.select(order)
    return _merged(_without_infinities(rows, str(data.target), notes), data)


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


def _times(tables: list[pd.DataFrame], name: str, calendar: Calendar | None) -> Times:
    times, *others = (columns.to_times(table[name]) for table in tables)
    if calendar is not None:
        like = calendar.times(np.zeros(1, np.int64))
        times = replace(times, distinct=_alike(times.distinct, like, name, "the run's data"))
    for other in others:
        distinct = _alike(other.distinct, times.distinct, name, "the table")
        merged, ordered = pd.factorize(times.distinct.append(distinct), sort=True)
        codes = np.concatenate([times.codes, other.codes + len(times.distinct)])
        times = Times(merged[codes], pd.Index(ordered), times.style)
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


def _covariates(
    tables: list[pd.DataFrame], data: DataSpec
) -> tuple[dict[str, Floats], dict[str, tuple[str, ...]]]:
    covariates, categories = {}, {}
    for name in data.covariates:
        if name in data.categorical:
            covariates[name], categories[name] = columns.to_codes(_joined(tables, name))
            continue
        way_out = f" If it holds labels, add `categorical: [{name}]` under `data`."
        covariates[name] = np.concatenate(
            [
                columns.to_numbers(t[name], way_out) if name in t else np.full(len(t), np.nan)
                for t in tables
            ]
        )
    return covariates, categories


def _refuse_strays(rows: Rows, exact: Bools, shared: bool) -> None:
    """Refuse a time between the grid's points. With `origin: own`, each series has its own grid."""
    phase = rows.ticks % rows.calendar.step
    stray = ~exact
    if phase.min() != phase.max():
        groups = np.zeros(len(phase), np.int64) if shared else rows.series
        stray |= phase != pd.Series(phase).groupby(groups).transform("quantile", 0.5, "lower")
    if stray.any():
        row = int(stray.argmax())
        whole_series = shared and stray[rows.series == rows.series[row]].all()
        way_out = ", or write `origin: own` if calendars differ by series" if whole_series else ""
        if rows.calendar.weekdays != EVERY_DAY:
            way_out = ", or write `frequency: daily` if any day can have a row"
        raise InputError(
            f"data.time: {series_name(rows.keys, rows.series[row])} has a row at "
            f"{time_label(rows.times.distinct[rows.times.codes[row]])}, which does not fit the "
            f"rest: they are {rows.calendar.describe()} ({counted(int(stray.sum()), 'row')} in "
            f"all). Correct the time{way_out}."
        )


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


def _merged(rows: Rows, data: DataSpec) -> Rows:
    """One row per series and time. The future table's rows sort after the table's own."""
    planned = ~rows.recorded
    starts = run_starts(rows.series, rows.ticks)
    if len(starts) == len(planned):
        return rows
    repeated = np.ones(len(planned), bool)
    repeated[run_starts(rows.series, rows.ticks, planned.astype(np.int64))] = False
    if repeated.any() and data.duplicates == "refuse":
        row = int(repeated.argmax())
        raise InputError(
            f"data.duplicates: {'the future table' if planned[row] else 'the table'} has more than "
            f"one row for {rows.place(row)} ({counted(int(repeated.sum()), 'extra row')} in all). "
            "Remove the repeats, add a missing `id` column, or write `duplicates: sum` or `mean`."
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
            refuse_varying(rows, name)
            covariates[name] = np.fmax.reduceat(column, starts)
            continue
        recorded = combined(name, np.where(planned, np.nan, column))
        plan = combined(name, np.where(planned, column, np.nan))
        # A plan replaces the table's own future rows, but not what was recorded with a target.
        keep_record = np.isnan(plan) | ~np.isnan(target)
        covariates[name] = np.where(keep_record, recorded, plan)
    return replace(rows.select(starts), target=target, covariates=covariates)


def refuse_varying(rows: Rows, name: str) -> Floats:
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
        raise InputError(
            f"data.static: {name!r} varies within {series_name(rows.keys, index)}: it holds "
            f"{values[0]!r} and {values[1]!r}. Correct it, or list it under `known` or `past`."
        )
    return low
