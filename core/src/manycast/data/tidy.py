"""Core's own parser, so that it can forecast with no plugin.

It reads tidy tables: long ones, with typed columns and ISO dates. It mends nothing. Where a table
is in any doubt, it names the key that answers, and the files adapter, whose parser can judge the
data and asks far less often.
"""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from manycast.contract.calendar import DAY, Calendar
from manycast.contract.errors import InputError, label
from manycast.contract.forecast import Future
from manycast.contract.panel import Bools, Columns, Floats, Ints, Panel, offsets_of
from manycast.contract.parsers import Grid, Parser, Reader, ReadRequest, longest_silence
from manycast.contract.spec import DataSpec
from manycast.data.table import require_named
from manycast.registry.plugins import INSTALL, Registry

# Fewer absent rows than this share of a series cannot mislead, whatever they mean.
_FEW_ABSENT = 0.03
# A planned value this many times beyond all of its history may be in another unit.
_FAR = 5
# The most points that the grid may have beyond the table's rows.
_MOST_ADDED = 50_000_000
_ISO = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?)?"
_SIGN = r"(\W|usd|eur|gbp|chf|jpy|cad|aud|inr|cny|[sdn][eko]k|pln|kr|zł)*"
# Looser than what is read, so that such text is refused and not taken for labels.
_LOOKS = {
    "numbers": rf"{_SIGN}\d[\d.,' ]*(e[+-]?\d+)?{_SIGN}|true|false",
    "dates": r"\d{1,4}([-/.])\w+\1\d.*|\d{4}-[qw]?\d\d?",
    "clock times": r"(0 days )?\d\d?(:\d\d|\.\d\d\.\d\d).*",
}
_TIMES = r"ds|date|time|timestamp|datetime|t|step|period|year|quarter|month|week|day"
_IDS = r"unique_id|id|item_id|series|series_id"
_NUMERIC_OBJECTS = "floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty"
# Larger numbers may be dates: Excel's from 1950, Unix's, or ones such as 202403.
_LARGEST_FIRST_STEP = 18_264


def needs_parser(what: str) -> InputError:
    """Make the error for a table that core alone cannot be sure to read rightly."""
    return InputError(
        f"{what} Core alone reads only tidy tables, with a row per series and time, and typed "
        f"columns. The parser 'files' reads more. {INSTALL} ./adapters/files"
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
        texts = both[name].astype(object).map(label, "ignore").replace("", None)
        codes, labels = texts.factorize(sort=True)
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


def reader_of(registry: Registry) -> Reader:
    """Make a `Reader` with every installed parser."""
    parsers = [kind() for _, kind in sorted(registry.get_all("parser", "data").items())]
    return Reader(parsers=sorted(parsers, key=lambda parser: -parser.priority))


class PlainParser(Parser):
    """Asked last. It refuses what it cannot read for certain, and names the plugin that can."""

    priority = -100
    grid = staticmethod(tidy_grid)

    def roles(self, table: pd.DataFrame, data: DataSpec, reader: Reader) -> DataSpec:
        if data.shape not in (None, "long") or tuple in (type(data.target), type(data.time)):
            raise needs_parser("data: the table is wide, or its time is split over columns.")
        require_named(table, data)
        free = [name for name in table.dropna(axis=1, how="all") if name not in data.columns_named]
        dated = [name for name in free if reader.holds("dates", table[name])]
        time = data.time_column or _only("time", dated, _named(free, _TIMES))
        ids = _named(free, _IDS)[:1]
        free = [name for name in free if name not in (time, *ids)]
        numeric = [name for name in free if reader.holds("numbers", table[name], data.missing)]
        target = data.target or _only("target", _named(free, "y|target|value"), numeric, free)
        if data.id is None and not (ids and not table.duplicated([*ids, time]).any()):
            labels = [name for name in free if name not in (*numeric, target)]
            if any(reader.holds("clock times", table[name]) for name in labels):
                raise needs_parser("data.time: the time of day is in a column of its own.")
            ids = _fewest_ids(table, ids + labels, time)
        ids = ids if data.id is None else list(data.id)
        return data.model_copy(update={"id": tuple(ids), "time": time, "target": target})

    def holds(self, what: str, column: pd.Series[Any], missing: Sequence[object] | None) -> bool:
        if types.is_numeric_dtype(column):
            return what == "numbers"
        if column.dtype.kind == "M" or isinstance(column.dtype, pd.PeriodDtype):
            return what == "dates"
        if what == "numbers" and isinstance(column.dtype, pd.CategoricalDtype):
            return False
        texts = {label(value).strip().lower() for value in column.dropna().unique()[:2_000]}
        texts -= {"", "-", "na", "n/a", "nan", "null", *map(label, missing or ())}
        return 2 * sum(bool(re.fullmatch(_LOOKS[what], text)) for text in texts) > len(texts)

    def times(
        self, values: pd.Index[Any], data: DataSpec, reader: Reader
    ) -> tuple[pd.Index[Any], None]:
        texts = pd.Series([label(value).strip() for value in values], dtype=object)
        if (are_iso := texts.str.fullmatch(_ISO)).all():
            with suppress(ValueError):
                return pd.DatetimeIndex(pd.to_datetime(texts, format="ISO8601")), None
        place = f"Column {data.time_column!r}: cannot read {texts[are_iso.argmin()]!r} as a time."
        if not texts.str.fullmatch(r"-?\d{1,18}").all():
            raise needs_parser(place)
        steps = pd.Index(texts.astype(np.int64))
        are_steps = (data.frequency or "").isdecimal()
        may_be_dates = steps.min() > _LARGEST_FIRST_STEP or data.dates in ("excel", "unix")
        if are_steps or not may_be_dates:
            return steps, None
        raise needs_parser(f"{place} If it is a plain step, write `frequency: 1`.")

    def length(self, text: str) -> pd.DateOffset | None:
        return None if ":" in text else pd.DateOffset(days=1)

    def numbers(
        self, columns: Sequence[pd.Series[Any]], data: DataSpec, reader: Reader
    ) -> list[Floats]:
        for column in columns:
            if not types.is_numeric_dtype(column) and (
                types.infer_dtype(column.dropna().to_numpy()) not in _NUMERIC_OBJECTS
            ):
                raise needs_parser(f"Column {column.name!r} is not typed as numbers.")
        markers = pd.to_numeric(pd.Series(data.missing or (), dtype=object), errors="coerce")
        read = (column.to_numpy(np.float64, na_value=np.nan) for column in columns)
        return [np.where(np.isin(one, markers), np.nan, one) for one in read]


def _named(columns: Sequence[Any], pattern: str) -> list[str]:
    return [name for name in columns if re.fullmatch(pattern, name, re.IGNORECASE)]


def _only(key: str, *guesses: Sequence[Any]) -> str:
    for guess in guesses:
        if len(guess) == 1:
            return str(guess[0])
    raise needs_parser(f"data.{key}: cannot tell which column is the {key}. Name it in the spec.")


def _fewest_ids(table: pd.DataFrame, labels: list[Any], time: str) -> list[str]:
    """Drop the columns that the others settle, as a store settles its region."""
    series = len(table[labels].drop_duplicates())
    for name in labels[::-1]:
        rest = [other for other in labels if other != name]
        if (len(table[rest].drop_duplicates()) if rest else 1) == series:
            labels = rest
        elif table.duplicated([*rest, time]).sum() == table.duplicated([*labels, time]).sum():
            raise needs_parser(f"data.id: {name!r} may tell series apart. Name the `id` columns.")
    return labels
