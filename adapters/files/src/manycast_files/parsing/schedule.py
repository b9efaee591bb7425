"""A calendar whose steps are uneven but recur: opening hours, half months or fiscal periods."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from manycast import Bools, Calendar, Ints

MINUTE = 60_000_000  # microseconds
DAY = 1_440 * MINUTE
A_MONDAY = 4
"""As a number of days from the start of 1970."""
NEAREST, LAST = -3, -6
"""Values of `shift`, for a cycle that ends on a weekday nearest to a month's end, or last in it."""


def wall_clock(times: pd.Index[Any]) -> Ints:
    """Return what the local clock read, in microseconds from the start of 1970."""
    return pd.DatetimeIndex(times).as_unit("us").tz_localize(None).to_numpy().astype(np.int64)


@dataclass(frozen=True)
class Schedule(Calendar):
    """The same steps in every cycle, such as a week or a year. Ticks count the steps.

    Its unit is `hours` if each step has the same `length`, and else `period`.

    >>> halves = Schedule("period", months=1, slots=(0, 15 * DAY))
    >>> [tick] = halves.ticks(pd.DatetimeIndex(["2024-02-20"]))
    >>> halves.label(tick), halves.label(tick + 1), halves.seasons
    ('2024-02-16', '2024-03-01', (24,))
    """

    name: str = field(default="", compare=False)
    """The frequency in words."""
    slots: tuple[int, ...] = (0,)
    """When each step starts, in microseconds from its cycle's start. Negative ones come last, and
    count back from the next cycle's start."""
    days: int = 0
    """The length of a cycle of whole days."""
    months: int = 0
    """The length of a cycle of months, if `days` is 0."""
    first_month: int = 0
    """A month in which such a cycle starts, from January, which is 0."""
    shift: int = 0
    """The days by which a cycle starts after the 1st of that month, or after the start of 1970."""
    weekday: int | None = None
    """A cycle's start then moves on to this day of the week, from Monday, which is 0."""
    length: int = 0
    """Of a step of opening hours, in microseconds."""
    dated_by_end: bool = False
    """Whether a period is dated by its last day."""

    def ticks(self, times: pd.Index[Any]) -> Ints:
        stamps = pd.DatetimeIndex(times)
        return self.ticks_at(wall_clock(stamps.tz_convert(self.zone) if stamps.tz else stamps))

    def ticks_at(self, clock: Ints) -> Ints:
        """Return the latest step that has started by each time of `wall_clock`."""
        if self.days:
            cycles = (clock // DAY - self.shift) // self.days
        else:
            months = clock.astype("M8[us]").astype("M8[M]").astype(np.int64)
            cycles = (months - self.first_month) // self.months
            cycles = cycles - (clock < self._start(cycles)) + (clock >= self._start(cycles + 1))
        slots = np.array(self.slots)
        since, until = clock - self._start(cycles), clock - self._start(cycles + 1)
        since = np.where((until >= -DAY) & (self.months == 1), 31 * DAY, since)
        begun = np.searchsorted(slots[slots >= 0], since, "right")
        begun += np.searchsorted(slots[slots < 0], until, "right")
        return np.asarray(cycles * len(slots) + begun - 1)

    def clock_at(self, ticks: Ints) -> Ints:
        """Return the time by which each step is dated, as `wall_clock` does."""
        start = self._begins(ticks + 1) - DAY if self.dated_by_end else self._begins(ticks)
        return start + self.time_of_day

    def bounds(self, ticks: Ints) -> tuple[NDArray[np.datetime64], NDArray[np.datetime64]]:
        """Return when each step starts and stops, on the local clock."""
        start = self._begins(ticks)
        stop = start + self.length if self.length else self._begins(ticks + 1)
        return start.astype("M8[us]"), stop.astype("M8[us]")

    def is_closed(self, times: pd.Index[Any]) -> Bools:
        """Flag the times that lie in no step."""
        clock = wall_clock(times)
        return np.asarray(clock >= self.bounds(self.ticks_at(clock))[1].astype(np.int64))

    @property
    def seasons(self) -> tuple[int, ...]:
        per_cycle = len(self.slots) * (12 // self.months if self.months else 1)
        per_day = self.week[1] if self.week else 1
        return tuple(sorted({per_day, per_cycle} - {1})) or (1,)

    @property
    def week(self) -> tuple[int, int] | None:
        """The open days and the steps in each, or None unless they all have as many."""
        counts = np.unique(np.array(self.slots) // DAY, return_counts=True)[1]
        return (len(counts), int(counts[0])) if self.length and not np.ptp(counts) else None

    def describe(self) -> str:
        return self.name

    def _start(self, cycles: Ints) -> Ints:
        days = cycles * self.days
        if not self.days:
            months = (cycles * self.months + self.first_month).astype("M8[M]")
            days = months.astype("M8[D]").astype(np.int64)
        days = days + self.shift
        return DAY * (days if self.weekday is None else days + (self.weekday + A_MONDAY - days) % 7)

    def _begins(self, ticks: Ints) -> Ints:
        cycles, places = np.divmod(ticks.astype(np.int64), len(self.slots))
        slots = np.array(self.slots)[places]
        starts = self._start(cycles + (slots < 0)) + slots
        # A day that a month is too short for moves back to its last.
        latest = self._start(cycles + 1) - DAY if self.months == 1 else starts
        return np.asarray(np.minimum(starts, latest))

    def _unzoned(self, ticks: Ints) -> NDArray[np.datetime64]:
        return self.clock_at(ticks).astype("M8[us]")
