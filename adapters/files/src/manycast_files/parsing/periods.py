"""Rows finer than the stated frequency, such as a till's, moved to the periods that they are in."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from manycast import Bools, DataSpec, Floats, InputError, Ints, Reader, pluralize, time_label
from manycast_files.parsing.frequency import Frequency, calendar_of
from manycast_files.parsing.schedule import DAY, wall_clock

_LARGEST_ESTIMATE = 0.1
_MANY_ABSENT, _REGULAR = 0.05, 0.8


def by_period(
    times: pd.DatetimeIndex,
    codes: Ints,
    series: Ints,
    target: Floats,
    data: DataSpec,
    reader: Reader,
) -> tuple[pd.DatetimeIndex, Floats]:
    """Return each time's period, and a target whose sum over a period is that period's."""
    stated = Frequency.of(str(data.frequency))
    schedule = stated.schedule
    if not stated.length or (stated.unit == "period" and not schedule):
        return times, target
    starts, ends = _bounds(times, stated)
    period, seen = pd.factorize(starts, sort=True)[0][codes], ~np.isnan(target)
    calendars = series if data.origin == "own" else np.zeros(len(series), np.int64)
    instants = pd.Series(times.as_unit("us").asi8[codes])  # type: ignore[attr-defined]
    spans = instants[seen].groupby([calendars[seen], period[seen]]).agg(["min", "max"])
    wall = times.tz_localize(None)
    offsets = times - starts if stated.unit == "elapsed" else wall - wall.normalize()
    if (spans["min"] == spans["max"]).all() and offsets.nunique() == 1:
        return times, target

    labels = ends - pd.DateOffset(days=1) if (schedule or stated).dated_by_end else starts
    verb = {"sum": "summed", "mean": "averaged", "count": "counted"}[data.duplicates]
    reader.notes.append(f"Rows are {verb} by period ({data.frequency}).")
    share = np.ones(len(target))
    if data.duplicates == "sum":
        steps = None if data.gaps == "zero" else _steps(times, codes, series, data)
        share = _known_share(steps, period, series, seen, data, reader)
    edges = [np.unique(edge.as_unit("us").asi8) for edge in (starts, ends)]  # type: ignore[attr-defined]
    cut = _cut_short(spans, *edges)
    if len(cut):
        share[pd.MultiIndex.from_arrays([calendars, period]).isin(cut)] = np.nan
        dates = labels.unique().sort_values()
        named = " and ".join(f"that of {time_label(dates[one])}" for _, one in cut[:2])
        reader.notes.append(f"Left out, as the table covers only part of the period: {named}.")
    return labels, target / share


def _bounds(
    times: pd.DatetimeIndex, stated: Frequency
) -> tuple[pd.DatetimeIndex, pd.DatetimeIndex]:
    """The start of each time's period, and of the next, on the local calendar."""
    wall, length = times.tz_localize(None).as_unit("us").to_numpy(), stated.length
    schedule = stated.schedule
    if stated.unit == "elapsed":
        late = (wall_clock(times) - (schedule.slots[0] if schedule else 0)) % length
        starts = times - pd.to_timedelta(late, "us").as_unit(times.unit)
        return starts, starts + pd.Timedelta(microseconds=length)
    one = np.timedelta64(1, "M" if stated.unit == "month" else "D")
    ticks = wall.astype("M8[M]" if stated.unit == "month" else "M8[D]")
    ticks = ticks - (ticks.astype(np.int64) - stated.phase) % length * one
    edges = schedule.bounds(schedule.ticks_at(wall_clock(times))) if schedule else None
    starts, ends = (
        pd.DatetimeIndex(edge.astype("M8[us]"))
        .as_unit(times.unit)
        .tz_localize(times.tz, ambiguous=np.ones(len(times), bool), nonexistent="shift_forward")
        for edge in edges or (ticks, ticks + length * one)
    )
    return starts, ends


def _cut_short(spans: pd.DataFrame, starts: Ints, ends: Ints) -> list[Any]:
    """The first and last periods whose rows stop further from their edge than others' do.

    A shop's last sale is never at midnight, so the other periods say what a whole one looks like.
    """
    period = spans.index.get_level_values(1)
    calendars, cut = spans.index.get_level_values(0), list[Any]()
    for slack, keep in (
        (spans["min"] - starts[period], "first"),
        (ends[period] - spans["max"], "last"),
    ):
        outer = ~calendars.duplicated(keep)  # type: ignore[arg-type]
        least, usual = (
            slack[~outer].quantile([0.1, 0.9], "higher") if (~outer).any() else (DAY, DAY)
        )
        if (usual - least) % DAY:
            # Times of day vary by chance, so a little more is no sign of a cut.
            usual += min(usual - least, _LARGEST_ESTIMATE * (spans["max"] - spans["min"]).median())
        cut += list(spans.index[outer & (slack > usual)])
    return sorted(set(cut))


def _known_share(
    steps: Ints | None, period: Ints, series: Ints, seen: Bools, data: DataSpec, reader: Reader
) -> Floats:
    """Per row: how much of its series' period has a value, or NaN if that is too little."""
    group = pd.factorize(series * (period.max() + 1) + period)[0]
    known, rows = np.bincount(group, seen)[group], np.bincount(group)[group]
    if steps is not None:
        wanted = steps[np.searchsorted(np.unique(period), period)]
        rows_by = pd.Series(period).groupby(series)
        inner = (period > rows_by.transform("min")) & (period < rows_by.transform("max"))
        absent = float(((wanted - rows) / rows)[inner].sum() / max((wanted / rows)[inner].sum(), 1))
        if data.gaps is None and absent > _MANY_ABSENT:
            raise InputError(
                f"data.gaps: {absent:.0%} of the rows to sum are absent, and that may mean that "
                "nothing was sold. Write `gaps: zero` if so, or `gaps: missing` if their values "
                "are unknown."
            )
        rows = np.maximum(rows, wanted)
    share = np.where(known >= (1 - _LARGEST_ESTIMATE) * rows, known / rows, np.nan)
    gapped = (known > 0) & (known < rows)
    if gapped.any():
        scaled, unknown = (
            len(np.unique(group[gapped & test])) for test in (share > 0, np.isnan(share))
        )
        reader.notes.append(
            f"Periods that lack some values: {pluralize(scaled, 'sum')} scaled up for that, and "
            f"{unknown:,} taken as unknown, since over {_LARGEST_ESTIMATE:.0%} is lacking."
        )
    return share


def _steps(times: pd.DatetimeIndex, codes: Ints, series: Ints, data: DataSpec) -> Ints | None:
    """How many rows each period should have, if they are readings at a regular step."""
    count = len(times)
    if pd.Series(series * count + codes).duplicated().any():
        return None
    try:
        calendar = calendar_of(times)
    except InputError:
        return None
    first, last = calendar.ticks(times[[0, -1]])
    if count < _REGULAR * ((last - first) // calendar.step + 1):
        return None
    stated, grid = (
        Frequency.of(str(data.frequency)),
        calendar.times(np.arange(first, last + 1, calendar.step)),
    )
    wanted = _bounds(pd.DatetimeIndex(grid), stated)[0].value_counts()
    own = _bounds(times, stated)[0].unique()
    return np.asarray(wanted.reindex(own, fill_value=0), np.int64)
