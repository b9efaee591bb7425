"""The time of each row of a table and of its future table, on one clock."""

from __future__ import annotations

import datetime as dt
from dataclasses import dataclass, replace
from typing import Any
from zoneinfo import available_timezones

import numpy as np
import pandas as pd

from manycast import Bools, Calendar, DataSpec, InputError, Ints, Reader, label, time_label
from manycast_files.parsing.columns import factorized, narrowed, rows_of
from manycast_files.parsing.stamps import joined_parts
from manycast_files.parsing.uneven import FROM_JANUARY
from manycast_files.parsing.where import keys_that_keep

_FEW_SLIPS = 2


@dataclass(frozen=True)
class Times:
    """A time column, as an index into its sorted distinct times."""

    codes: Ints
    """-1 for a row whose time cannot be read."""
    distinct: pd.Index[Any]
    """Whole numbers or timestamps."""
    style: Any
    """The type in which the user holds times: a dtype, or `datetime.date`."""
    form: str | None = None
    """How the dates were read, as `data.dates` would say it, where that had to be worked out."""
    frequency: str | None = None
    """Likewise for `data.frequency`, where the dates' own form settles it."""

    def recoded(self, times: pd.Index[Any], codes: Ints | None = None) -> Times:
        """With other times in place of `distinct`. They may repeat, or be NaT."""
        merged, ordered = pd.factorize(times, sort=True)
        codes = self.codes if codes is None else codes
        return replace(
            self, codes=narrowed(np.append(merged, -1))[codes], distinct=pd.Index(ordered)
        )


def read_times(
    tables: list[pd.DataFrame],
    series: Ints,
    data: DataSpec,
    calendar: Calendar | None,
    reader: Reader,
) -> Times:
    """Parse the tables' time columns, and place their rows on one calendar."""
    name, size = data.time_column, len(tables[0])
    if calendar and (calendar.unit == "integer" or not data.frequency):
        data = _spaced_like(calendar.times(np.arange(3) * calendar.step), data)
        if calendar.describe().startswith(FROM_JANUARY):
            data = data.model_copy(update={"frequency": FROM_JANUARY})
    times = _times_of(tables[0], series[:size], data, reader)
    if calendar is not None:
        like = calendar.times(np.zeros(1, np.int64))
        times = replace(times, distinct=_alike(times.distinct, like, name, "the run's data"))
        if calendar.zone and not isinstance(tables[0][name].dtype, pd.DatetimeTZDtype):
            # Text names only offsets, so the forecast keeps the run's zone.
            times = replace(times, style=times.distinct.dtype)
    for table in tables[1:]:
        # A plan has too few dates to tell their form by itself.
        found = {"dates": data.dates or times.form, "frequency": times.frequency or data.frequency}
        settled = data.model_copy(update=found)
        other = _times_of(table, series[size:], _spaced_like(times.distinct, settled), reader)
        both = times.distinct.append(_alike(other.distinct, times.distinct, name, "the table"))
        later = np.where(other.codes < 0, -1, other.codes + len(times.distinct))
        times = times.recoded(both, np.concatenate([times.codes, later]))
    return times


def _spaced_like(times: pd.Index[Any], data: DataSpec) -> DataSpec:
    """With the frequency that says what 202403 is in a shorter table of the same kind."""
    if not isinstance(times, pd.DatetimeIndex):
        return data.model_copy(update={"frequency": "1"})
    days = np.diff(times.tz_localize(None)).min() // np.timedelta64(1, "D") if len(times) > 1 else 0
    monthly = "quarterly" if 89 <= days <= 92 else "monthly"
    usual = monthly if days >= 28 else "weekly" if days == 7 else None
    return data.model_copy(update={"frequency": data.frequency or usual})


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


def _times_of(table: pd.DataFrame, series: Ints, data: DataSpec, reader: Reader) -> Times:
    """`series` numbers each row's series."""
    parts = [table[name] for name in data.time_columns]
    codes, distinct = joined_parts(parts, data) if parts[1:] else factorized(parts[0])
    codes, name = narrowed(codes), " and ".join(map(repr, data.time_columns))

    def place(wanted: Any) -> str:
        return f"Column {name}, {rows_of(table, np.flatnonzero(wanted))}"

    if (codes < 0).any():
        reader.problems.append(
            f"{place(codes < 0)}: the time is empty. Fill it in or remove the row."
        )
    if not len(distinct):
        reader.refuse()
    parsed: pd.Index[Any]
    if isinstance(distinct, pd.PeriodIndex):
        parsed, form = distinct.to_timestamp().rename(None), None
    elif distinct.dtype.kind == "M":
        parsed, form = pd.DatetimeIndex(distinct).rename(None), None
    else:
        parsed, form = reader.ask("times", distinct, data, reader)
    if parsed.hasnans:
        bad = np.append(parsed.isna(), False)[codes]
        like = "like the others" if len(parsed.dropna()) > 1 else "that manycast reads"
        reader.problems.append(
            f"{place(bad)}: {label(distinct[codes[bad.argmax()]])!r} is not a time {like}. "
            + _way_out(table, data, bad)
        )
        if 2 * bad.sum() > len(bad):
            reader.refuse()
    form, frequency = (None, form) if form == FROM_JANUARY else (form, None)
    times = Times(codes, distinct, _style(distinct, parsed), form, frequency)
    times = times.recoded(_to_microseconds(parsed, name, data).rename(None))
    if isinstance(times.distinct.dtype, pd.Int64Dtype):
        times = replace(times, distinct=times.distinct.astype(np.int64))
    if (zone := data.timezone or parsed.name) and isinstance(times.distinct, pd.DatetimeIndex):
        local = _in_zone(times, series, str(zone))
        if (skipped := (local.codes < 0) & (times.codes >= 0)).any():
            when = time_label(times.distinct[times.codes[skipped.argmax()]])
            reader.problems.append(
                f"{place(skipped)}: the clocks of {zone} skip {when}. Correct it, or the time zone."
            )
        times = local
    return times


def _way_out(table: pd.DataFrame, data: DataSpec, bad: Bools) -> str:
    """What to do about the rows whose times cannot be read."""
    if data.date_format:
        return f"It does not match `date_format`, which is {data.date_format!r}."
    if bad.sum() > _FEW_SLIPS and (line := keys_that_keep(table, data.time_column, ~bad)):
        return f"To read only the rows like the others, write `{line}`."
    usual = "Write all in one form, such as 2024-03-31, 2024-03-31 14:30 or whole numbers"
    if len(data.time_columns) > 1 and not data.frequency and 0.4 < bad.mean() < 1:
        return f"{usual}. If it numbers the half hours of a day, write `frequency: 30min`."
    if 2 * bad.sum() <= len(bad):
        return f"{usual}."
    return f'{usual}; or state their form, as in `date_format: "%d%b%Y"` for 31MAR2024.'


def _to_microseconds(times: pd.Index[Any], name: str, data: DataSpec) -> pd.Index[Any]:
    """Without any nanoseconds, which no calendar counts."""
    if (
        not isinstance(times, pd.DatetimeIndex)
        or times.unit != "ns"
        or not np.any(times.nanosecond)
    ):
        return times
    rounded = (times + pd.Timedelta(500, "ns")).as_unit("us").as_unit("ns")
    if rounded.nunique() < times.nunique() and data.duplicates == "refuse":
        raise InputError(
            f"Column {name} has times less than a microsecond apart, which is the shortest step. "
            "Number the steps instead, or state a longer `frequency` and `duplicates: mean`."
        )
    return rounded


def _style(distinct: pd.Index[Any], parsed: pd.Index[Any]) -> Any:
    if not isinstance(parsed, pd.DatetimeIndex):
        return distinct.dtype if distinct.dtype.kind in "iuf" else np.dtype(np.int64)
    if distinct.dtype == object and all(type(value) is dt.date for value in distinct):
        return dt.date
    own = isinstance(distinct, pd.PeriodIndex) or distinct.dtype.kind == "M"
    return distinct.dtype if own else parsed.dtype


def _in_zone(times: Times, series: Ints, zone: str) -> Times:
    """Of two rows of a series at the hour that the clocks repeat, the first is the earlier."""
    if zone not in available_timezones():
        raise InputError(
            f"data.time: there is no time zone {zone!r}. Write one such as Europe/Berlin."
        )
    wall, codes = pd.DatetimeIndex(times.distinct), times.codes
    if wall.tz:
        return replace(times, distinct=wall.tz_convert(zone), style=wall.tz_convert(zone).dtype)
    earlier, later = (
        wall.tz_localize(zone, ambiguous=np.full(len(wall), first), nonexistent="NaT")
        for first in (True, False)
    )
    # A day whose midnight is skipped still has a date.
    if wall.is_normalized:
        earlier = later = wall.tz_localize(
            zone, ambiguous=np.ones(len(wall), bool), nonexistent="shift_forward"
        )
    rows = np.flatnonzero(np.append(earlier < later, False)[codes])
    pairs = pd.DataFrame({"series": series[rows], "time": codes[rows]})
    codes = codes.copy()
    codes[rows[pairs.duplicated(keep="first" if codes[0] <= codes[-1] else "last")]] += len(wall)
    used = np.bincount(codes[codes >= 0], minlength=2 * len(wall)) > 0
    both = earlier.append(later).where(used)
    return replace(times, style=both.dtype).recoded(both, codes)
