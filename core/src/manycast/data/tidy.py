"""Laying out a tidy table, so that core can forecast with no plugin.

It mends nothing. Where a table is in any doubt, it names the key that answers, and the files
adapter, whose parser can judge the data and asks far less often.
"""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from manycast.contract.calendar import DAY, Calendar
from manycast.contract.errors import InputError, label
from manycast.contract.forecast import Future
from manycast.contract.panel import Bools, Columns, Ints, Panel, offsets_of
from manycast.contract.parsers import Grid, Reader, ReadRequest, longest_silence
from manycast.contract.spec import DataSpec
from manycast.registry.plugins import install_hint

# Fewer absent rows than this share of a series cannot mislead, whatever they mean.
_FEW_ABSENT = 0.03
# A planned value this many times beyond all of its history may be in another unit.
_FAR = 5
# The most points that the grid may have beyond the table's rows.
_MOST_ADDED = 50_000_000


def needs_parser(what: str) -> InputError:
    """Make the error for a table that core alone cannot be sure to read rightly."""
    return InputError(
        f"{what} Core alone reads only tidy tables, with a row per series and time, and typed "
        f"columns. The parser 'files' reads more. {install_hint('parser', 'files')}"
    )


def tidy_grid(
    tables: list[pd.DataFrame], data: DataSpec, request: ReadRequest, reader: Reader
) -> Grid:
    """Lay out a long table and any future table."""
    mends = "where", "date_format", "fill", "timezone", "exclude", "successors", "as_of"
    asked = [key for key in mends if getattr(data, key) not in (None, (), {})]
    if asked or data.id_match == "loose" or data.duplicates == "count":
        raise needs_parser(f"data: `{[*asked, 'id_match` or `duplicates'][0]}` mends a table.")
    both = pd.concat(tables, ignore_index=True)
    ids, target = list(data.id or ()), data.target_column
    series = np.asarray(both.groupby(ids or np.zeros(len(both)), observed=True).ngroup(), np.int64)
    times, time_type = _times(both[data.time_column], data, reader)
    calendar = _calendar(times, series, data, request.calendar)
    rows, categories = _values(both, data, reader)
    rows.index = pd.MultiIndex.from_arrays([series, calendar.ticks(times)])
    table, merged = _one_each(rows[: len(tables[0])], rows[len(tables[0]) :], data)
    keys = both[ids].iloc[np.unique(series, return_index=True)[1]].reset_index(drop=True)

    seen = table.index.to_frame()[table[target].notna()].groupby(level=0)
    first, last = (seen[1].agg(end).to_numpy() for end in ("min", "max"))
    if len(last) < len(keys):
        raise needs_parser(f"data.target: a series has no value of {target!r}.")
    origins = last if data.origin == "own" else np.full(len(keys), last.max())
    offsets = offsets_of((origins - first) // calendar.step + 1)
    if offsets[-1] + len(keys) * request.horizon > _MOST_ADDED + len(table):
        raise needs_parser("data.time: the grid would be vast. Look for a mistyped date.")
    history = Panel(np.empty(offsets[-1]), offsets, keys, origins, calendar, data.origin != "own")
    points = pd.MultiIndex.from_arrays([history.spread_out(range(len(keys))), history.ticks()])
    before, absent = table.reindex(points), ~points.isin(table.index)
    before.loc[absent & (data.gaps == "zero"), target] = 0
    ticks = history.future_ticks(request.horizon)
    steps = pd.MultiIndex.from_arrays([np.indices(ticks.shape)[0].ravel(), ticks.ravel()])
    ahead = table.reindex(steps)
    history = replace(
        history,
        values=before[target].to_numpy(),
        known={name: before[name].to_numpy() for name in data.known},
        past={name: before[name].to_numpy() for name in data.past},
        static={name: table[name].groupby(level=0).max().to_numpy() for name in data.static},
        categories=categories,
    )
    known = {name: ahead[name].to_numpy().reshape(len(keys), -1) for name in data.known}
    seasons = data.seasons or calendar.seasons
    stopped = history.silence() > longest_silence(request.horizon, seasons, data.stopped_after)
    plan = {name: column[~stopped, request.needed] for name, column in known.items()}
    unused = both.drop(columns=list(data.columns_named))[rows.index.isin(ahead.index)]
    doubts = [*_row_doubts(history, absent, data), *_covariate_doubts(table, plan, unused, data)]
    if data.known and data.gaps == "zero" and absent.any():
        doubts.append("data.known: the rows that `gaps: zero` adds have no covariates.")
    reader.problems += [str(needs_parser(doubt)) for doubt in doubts]
    data = data.model_copy(update={"seasons": seasons})
    return Grid(data, history, Future(request.horizon, known), stopped, time_type, merged, None)


def _times(column: pd.Series[Any], data: DataSpec, reader: Reader) -> tuple[pd.Index[Any], Any]:
    """Each row's time, and the type in which the user holds times."""
    codes, distinct = column.factorize()
    if isinstance(distinct, pd.PeriodIndex):
        times = distinct.to_timestamp()
    elif distinct.dtype.kind == "M":
        times = pd.DatetimeIndex(distinct)
    else:
        times = reader.ask("times", distinct, data, reader)[0]
    if times.hasnans or (codes < 0).any():
        raise needs_parser(f"data.time: some row has no time in {column.name!r}.")
    is_typed = distinct.dtype.kind in "iufM" or isinstance(distinct, pd.PeriodIndex)
    kind = distinct.dtype if is_typed else times.dtype
    return times.take(codes), dt.date if type(distinct[0]) is dt.date else kind


def _calendar(
    times: pd.Index[Any], series: Ints, data: DataSpec, saved: Calendar | None
) -> Calendar:
    """The coarsest calendar on which most rows are one step after the row before."""
    for calendar in [one for one in _candidates(times) if not saved or one.unit == saved.unit]:
        calendar = saved or calendar
        order = np.lexsort((ticks := calendar.ticks(times), series))
        gaps = np.diff(ticks[order])[np.diff(series[order]) == 0]
        gaps = gaps[gaps > 0]
        if not saved and calendar.weekdays == Calendar.EVERY_DAY:
            calendar = replace(calendar, step=int(np.gcd.reduce(gaps)))
        is_regular = calendar.step and 2 * (gaps == calendar.step).sum() >= len(gaps)
        fits = is_regular and (calendar.times(ticks) == times).all()
        if fits and not np.ptp(ticks % calendar.step):
            if data.frequency in (None, str(calendar.step), calendar.describe().split(" (")[0]):
                return calendar
            break
    raise needs_parser("data.frequency: the rows are not evenly spaced, or not as it says.")


def _candidates(times: pd.Index[Any]) -> list[Calendar]:
    if not isinstance(times, pd.DatetimeIndex):
        return [Calendar()]
    clock = times[0].tz_localize(None).as_unit("us").to_numpy().astype(np.int64)
    daily = Calendar("day", time_of_day=int(clock % DAY), zone=times.tz)
    found = [replace(daily, unit="month", day=day) for day in (daily.MONTH_END, times[0].day)]
    if (times.max() - times.min()).days >= 7:
        found.append(replace(daily, weekdays=daily.WORKING_DAYS))
    return [*found, daily, Calendar("elapsed", zone=times.tz)]


def _values(
    both: pd.DataFrame, data: DataSpec, reader: Reader
) -> tuple[pd.DataFrame, dict[str, tuple[str, ...]]]:
    """The target and covariates as floats, and the labels that the categorical ones index."""
    numeric = both[[data.target_column, *data.covariates]].drop(columns=list(data.categorical))
    numbers = reader.numbers([numeric[name] for name in numeric], data)
    rows = pd.DataFrame(dict(zip(numeric, numbers, strict=True)))
    categories = {}
    for name in data.categorical:
        codes, labels = (
            both[name].astype(object).map(label, "ignore").replace("", None).factorize(sort=True)
        )
        rows[name], categories[name] = np.where(codes < 0, np.nan, codes), tuple(labels)
    if np.isinf(rows).any(axis=None) or both[list(data.id or ())].isna().any(axis=None):
        raise needs_parser("data: a value is infinite, or an id is empty.")
    return rows, categories


def _one_each(table: pd.DataFrame, plan: pd.DataFrame, data: DataSpec) -> tuple[pd.DataFrame, int]:
    """A row per series and time, and how many were merged. A plan yields to what was observed."""
    target, repeats = data.target_column, int(table.index.duplicated().sum())
    if plan.index.has_duplicates or (repeats and data.duplicates == "refuse"):
        raise needs_parser("data.duplicates: there is more than one row for a series and time.")
    groups = table.groupby(level=[0, 1])
    table = groups.mean().assign(**{name: groups[name].max() for name in data.categorical})
    if data.duplicates == "sum":
        table[target] = groups[target].sum(min_count=1)
    plan = plan[~plan.index.isin(table.dropna(subset=target).index)]
    return plan.assign(**{target: np.nan}).combine_first(table), repeats


def _row_doubts(history: Panel, absent: Bools, data: DataSpec) -> Iterator[str]:
    silence, lowest = history.silence(), np.nanmin(history.values)
    holes, span = history.reduce(np.add, absent) - silence, history.lengths - silence
    # After an unbroken run of rows, a silence is late data. After broken ones it is one more gap.
    lacking = np.where((holes > 0) | (span < 3), holes + silence, 0)
    if not data.gaps and (lacking > _FEW_ABSENT * span).any():
        yield "data.gaps: rows are absent. Write `gaps: zero` or `gaps: missing`."
    if not data.origin and (silence > 0).mean() > 0.5:
        yield "data.origin: most series end early. Write `origin: shared` or `origin: own`."
    spellings = history.keys.astype(str).map(lambda text: text.strip(" .").casefold())
    if not data.id_match and spellings.duplicated().any():
        yield "data.id_match: ids differ only in spelling. If that is meant, write `exact`."
    if data.missing is None and lowest <= -99 and (history.values == lowest).sum() > 1:
        yield f"data.missing: {lowest:g} may mean no value. List it, or write `missing: []`."


def _covariate_doubts(
    table: pd.DataFrame, plan: Columns, unused: pd.DataFrame, data: DataSpec
) -> Iterator[str]:
    if "known" not in data.model_fields_set and unused.notna().any(axis=None):
        yield "data.known: an unused column has values over the horizon. List it, or write `[]`."
    if table[list(data.static)].groupby(level=0).nunique().gt(1).any(axis=None):
        yield "data.static: a static covariate varies within a series."
    numeric = set(data.covariates).difference(data.categorical)
    if data.value and (data.value not in numeric or not table[data.value].min() >= 0):
        yield "data.value: name a numeric covariate that is never negative."
    for name, ahead in plan.items():
        past = table[name][table[data.target_column].notna()].abs()
        if past.hasnans or np.isnan(ahead).any():
            yield f"data.fill: {name!r} is empty in the history or over the horizon."
        far = (np.abs(ahead) > _FAR * (past.max() or np.inf)) | (_FAR * np.abs(ahead) < past.min())
        if far.any() and name in numeric and name not in data.extrapolate:
            yield f"data.extrapolate: {name!r} is planned at {ahead[far][0]:g}. If meant, list it."
