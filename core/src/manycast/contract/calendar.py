"""The calendar: the one place where times become whole numbers, and numbers become times."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import tzinfo
from itertools import compress
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Ticks = NDArray[np.int64]
Unit = Literal["integer", "elapsed", "clock", "day", "month", "hours", "period"]
"""What one tick of a `Calendar` is."""

SECOND = 1_000_000
MINUTE, HOUR, DAY = 60 * SECOND, 3600 * SECOND, 86_400 * SECOND
_UNITS = {"week": 7 * DAY, "day": DAY, "hour": HOUR, "minute": MINUTE, "second": SECOND}
_UNITS |= {"millisecond": 1_000, "microsecond": 1}
_EPOCH, _ONE_DAY = np.datetime64("1970-01-01"), np.timedelta64(1, "D")


@dataclass(frozen=True)
class Calendar:
    """A regular grid of times. A time is a count of ticks, and neighbours are `step` ticks apart.

    A tick is the number itself (`integer`), a microsecond (`elapsed`), a microsecond on the
    local clock (`clock`), a local day among `weekdays` (`day`) or a month (`month`). A parser's
    subclass may count uneven steps instead: those of opening `hours`, or whole days (`period`).

    >>> quarters = Calendar("month", step=3)
    >>> [tick] = quarters.ticks(pd.DatetimeIndex(["2024-10-01"]))
    >>> quarters.label(tick + quarters.step), quarters.seasons
    ('2025-01-01', (4,))
    """

    WEEKDAY_NAMES = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
    EVERY_DAY, WORKING_DAYS = "1111111", "1111100"
    # Values of `day` with a meaning beyond a day's number.
    MONTH_END, FIRST_WORKING_DAY, LAST_WORKING_DAY = 31, -1, -2

    unit: Unit = "integer"
    """What one tick is."""
    step: int = 1
    """The number of ticks from one point of a series to the next."""
    weekdays: str = EVERY_DAY
    """For days: a digit for each day of the week from Monday, which is 1 if it is on the grid."""
    day: int = 1
    """For months: the day of the month, moved back in months too short for it."""
    time_of_day: int = 0
    """For days and months: microseconds after local midnight."""
    zone: tzinfo | None = field(default=None, compare=False)
    """The time zone, or None for times that have none."""

    def ticks(self, times: pd.Index[Any]) -> Ticks:
        """Return the tick that each time falls in, as (time,). `times` undoes it on the grid."""
        if self.unit == "integer":
            return times.to_numpy(np.int64)
        stamps = pd.DatetimeIndex(times).as_unit("us")
        if stamps.tz is not None:
            stamps = stamps.tz_convert(None if self.unit == "elapsed" else self.zone)
        wall = stamps.tz_localize(None).to_numpy()
        if self.unit == "month":
            return wall.astype("M8[M]").astype(np.int64)
        if self.unit == "day":
            days = wall.astype("M8[D]")
            return np.busday_count(self._first_day, days, self.weekdays).astype(np.int64)
        return wall.astype(np.int64)

    def times(self, ticks: Ticks) -> pd.Index[Any]:
        """Convert a flat array of ticks to times, in the calendar's zone."""
        if self.unit == "integer":
            return pd.Index(ticks)
        stamps = pd.DatetimeIndex(self._unzoned(ticks))
        if self.zone is None:
            return stamps
        if self.unit == "elapsed":
            return stamps.tz_localize("UTC").tz_convert(self.zone)
        earlier = np.ones(len(stamps), bool)
        return stamps.tz_localize(self.zone, ambiguous=earlier, nonexistent="shift_forward")

    def local_times(self, ticks: Ticks) -> NDArray[np.datetime64]:
        """Return the local clock's time at each tick, shaped like `ticks`. Not for integer time."""
        stamps = pd.DatetimeIndex(self.times(ticks.ravel()))
        return stamps.tz_localize(None).to_numpy().reshape(ticks.shape)

    def label(self, tick: int) -> str:
        """Format one tick's time for a message."""
        return time_label(self.times(np.array([tick]))[0])

    @property
    def seasons(self) -> tuple[int, ...]:
        """The seasonal periods that data of this frequency usually has, in steps, shortest first.

        >>> Calendar("day").seasons
        (7, 365)
        """
        week = self.weekdays.count("1")
        cycles: tuple[float, ...] = ()
        if self.unit == "month":
            cycles = (12,)
        elif self.unit == "day":
            cycles = (week, round(365 * week / 7)) if self.step == 1 else (364,)
        elif self.unit != "integer":
            cycles = (MINUTE, HOUR) if self.step >= SECOND else (SECOND, MINUTE)
            cycles = (DAY, 7 * DAY) if self.step >= MINUTE else cycles
        whole = [int(cycle // self.step) for cycle in cycles if cycle % self.step == 0]
        return tuple(steps for steps in whole if steps > 1) or (1,)

    @property
    def week(self) -> tuple[int, int] | None:
        """The days in a week and the steps in a day, or None if the data is coarser than daily."""
        if self.unit == "day" and self.step == 1:
            return self.weekdays.count("1"), 1
        if self.unit in ("elapsed", "clock") and DAY % self.step == 0:
            return 7, DAY // self.step
        return None

    def describe(self) -> str:
        """Describe the frequency in words.

        >>> Calendar("month", day=Calendar.MONTH_END).describe()
        'monthly (month ends)'
        """
        if self.unit == "integer":
            return f"integer steps of {self.step}"
        if self.unit == "month":
            name = {1: "monthly", 3: "quarterly", 12: "yearly"}.get(self.step)
            anchor = {
                1: "month starts",
                self.MONTH_END: "month ends",
                self.FIRST_WORKING_DAY: "first working days",
                self.LAST_WORKING_DAY: "last working days",
            }.get(self.day, f"day {self.day}")
            return f"{name or f'every {self.step} months'} ({anchor})"
        if self.weekdays != self.EVERY_DAY:
            days = compress(self.WEEKDAY_NAMES, map(int, self.weekdays))
            return f"daily ({', '.join(days)})"
        length = self.step * DAY if self.unit == "day" else self.step
        noun = next(noun for noun, size in _UNITS.items() if length % size == 0)
        if (count := length // _UNITS[noun]) > 1:
            return f"every {count} {noun}s"
        return {"week": "weekly", "day": "daily", "hour": "hourly"}.get(noun, f"every {noun}")

    @property
    def _first_day(self) -> np.datetime64:
        return np.busday_offset(_EPOCH, 0, "forward", self.weekdays)

    def _unzoned(self, ticks: Ticks) -> NDArray[np.datetime64]:
        if self.unit in ("elapsed", "clock"):
            return ticks.astype("M8[us]")
        if self.unit == "day":
            days = np.busday_offset(self._first_day, ticks, weekmask=self.weekdays)
        else:
            first = ticks.astype("M8[M]").astype("M8[D]")
            last = (ticks + 1).astype("M8[M]").astype("M8[D]") - _ONE_DAY
            if self.day == self.FIRST_WORKING_DAY:
                days = np.busday_offset(first, 0, "forward")
            elif self.day == self.LAST_WORKING_DAY:
                days = np.busday_offset(last, 0, "backward")
            else:
                days = np.minimum(first + (self.day - 1) * _ONE_DAY, last)
        return np.asarray(days.astype("M8[us]") + np.timedelta64(self.time_of_day, "us"))


def time_label(time: object) -> str:
    """Format a time for a message, as a date alone if it is midnight."""
    if isinstance(time, pd.Timestamp) and time.time() == time.time().min:
        return str(time.date())
    return str(time)
