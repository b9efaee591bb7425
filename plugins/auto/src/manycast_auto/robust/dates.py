"""The ways in which a date can recur: each numbers the days that are alike in that way."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from manycast import Ints

Days = NDArray[np.datetime64]
DAY, _MONTH = np.timedelta64(1, "D"), np.timedelta64(1, "M")

# Days this near a moving feast may follow it.
_AROUND_FEAST = 14
_FIRST_WORKING_DAYS = 3
_MID_NOVEMBER, _EPIPHANY = 319, 5
_EASTER = pd.offsets.Easter()


class Recurrence(NamedTuple):
    """One way in which dates recur."""

    levels: Ints
    """Which level each day of each period has, as (series or 1, period, day); -1 for none."""
    once: str = ""
    """When one sighting can show an effect: never, `always`, or in a `short` history."""


def recurrences(days: Days, yearly: bool) -> Iterator[Recurrence]:
    """The recurrences of `days`, given as (period, day). Of two alike, the first counts."""
    months = days.astype("M8[M]")
    first, following = months.astype("M8[D]"), (months + _MONTH).astype("M8[D]")
    since, until = (days - first).astype(np.int64), (following - days).astype(np.int64) - 1
    month, is_daily = months.astype(np.int64) % 12, days.shape[1] == 1

    yield Recurrence(np.where(until < 7, until, -1)[None])
    yield Recurrence(since[None])
    if is_daily:
        for count in (np.busday_count(days, following) - 1, np.busday_count(first, days)):
            is_near = np.is_busday(days) & (count < _FIRST_WORKING_DAYS)
            yield Recurrence(np.where(is_near, count, -1)[None])
            yield Recurrence(np.where(is_near, 3 * count + month % 3, -1)[None])
        # Such as the first Friday of each month.
        weekday = since // 7 * 7 + days.astype(np.int64) % 7
        yield Recurrence(weekday[None])

    if not yearly:
        return
    years = np.unique(days.astype("M8[Y]"))
    easters = np.array([(pd.Timestamp(year) + _EASTER).date() for year in years], "M8[D]")
    novembers = (years.astype("M8[M]") + 10 * _MONTH).astype("M8[D]")
    thanksgivings = np.busday_offset(novembers, 3, "forward", "Thu")
    feasts = [_around(days, dates) for dates in (easters, thanksgivings)]
    # Numbered as in a leap year, so that a date has one number.
    starts = np.cumsum([0, 31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30])
    date = starts[month] + since
    yield Recurrence(date[None], "" if is_daily else "short")
    if is_daily:
        # At other times of year, a few odd days seen once are more often an incident, or Easter.
        is_year_end = (date >= _MID_NOVEMBER) | (date <= _EPIPHANY)
        yield Recurrence(np.where(is_year_end, date, -1)[None], "short")
    yield from feasts
    if is_daily:
        yield Recurrence((35 * month + weekday)[None])


def _around(days: Days, feasts: Days) -> Recurrence:
    nearest = np.searchsorted(feasts, days - _AROUND_FEAST * DAY).clip(max=len(feasts) - 1)
    distance = (days - feasts[nearest]).astype(np.int64)
    return Recurrence(
        np.where(np.abs(distance) <= _AROUND_FEAST, distance + _AROUND_FEAST, -1)[None]
    )
