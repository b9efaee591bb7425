"""Series as a network reads them: standardised, with their levels and seasonal averages.

A track is an array shaped (series, time), whose every point is worked out from the past alone.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from manycast import Floats, Ints
from manycast_neural.windows import ALL, Totals, filled, rolling, shifted
from manycast_tabular.perceptron import Singles

_WINDOW_WITHOUT_SEASON = 4
_SHORTEST_TO_SMOOTH = 12


class Rows(NamedTuple):
    """Origins to forecast from, as (origin,), and some steps from each, as (origin, step)."""

    series: Ints
    time: Ints
    steps: Ints

    @property
    def targets(self) -> Ints:
        return self.time[:, None] + self.steps

    def seasons_back(self, period: int, margin: int = 0) -> Ints:
        """The lag, in whole seasons, that takes each target to `margin` before its origin."""
        return -(-(self.steps + margin) // period) * period


def spread_steps(origins: int, count: int, horizon: int, rng: np.random.Generator) -> Ints:
    """Draw one step from each of `count` equal parts of the horizon, as (origins, count)."""
    shares = (np.arange(count) + rng.random((origins, count))) / count
    return 1 + (horizon * shares).astype(np.int64)


@dataclass(frozen=True, eq=False)
class Profile:
    """The mean over the last few cycles of one season, of three of the target's tracks."""

    period: int
    delay: int
    """By how many steps smoothing has delayed `values`."""
    values: Singles
    level: Singles
    short: Singles


def periods_of(seasons: Sequence[int]) -> tuple[int, int]:
    """Return the two shortest seasons, each 1 if there is none.

    The second is made whole first ones if it nearly is, so that 364 days keep the weekday.
    """
    first, second, *_ = *sorted({one for one in seasons if one > 1}), 1, 1
    whole = round(second / first) * first
    return first, whole if abs(whole - second) <= second / 100 else second


class Tracks:
    """The tracks of some series, given as (series, time) with NaN before each one's start."""

    def __init__(self, values: Floats, seasons: Sequence[int], horizon: int) -> None:
        self.periods, self.horizon, self.length = periods_of(seasons), horizon, values.shape[1]
        season, longer = self.periods
        self.window = window = season if season > 1 else _WINDOW_WITHOUT_SEASON
        self.centre = np.nanmean(values, axis=1)
        spread = np.nanmean(np.abs(values - self.centre[:, None]), axis=1)
        self.unit = np.where(spread > 0, spread, 1)
        self.zero = (-self.centre / self.unit).astype(np.float32)
        self.is_zero = np.where(np.isnan(values), np.nan, values == 0).astype(np.float32)
        self.never_negative = np.fmin.accumulate(values, axis=1) >= 0
        self.seen = ((values - self.centre[:, None]) / self.unit[:, None]).astype(np.float32)
        self.y = y = filled(self.seen, season)
        self.first = np.isnan(y).sum(axis=1)
        self.totals = Totals(y)
        self.level, self.short = self.totals.mean(window), self.totals.mean(max(window // 6, 3))
        self.growth = y - shifted(y, window)
        self.drift = rolling(self.growth / np.float32(window), ALL)
        self._sums = np.cumsum(np.pad(np.nan_to_num(y), ((0, 0), (1, 0))), axis=1, dtype=np.float64)

        # Within the first season, a value is set against that whole season's mean.
        end = np.minimum(self.first + window, self.length)[:, None] - 1
        early = (np.arange(self.length) < end) & ~np.isnan(y)
        level = np.where(early, np.take_along_axis(self.level, end, axis=1), self.level)
        smoothing = max(season // 10, 3)
        self.profiles = [
            *self._profiles(level, season, [(1, 0), (3, 0), (12, 0), (6, smoothing)]),
            *self._profiles(level, longer, [(1, 0), (5, 0), (5, window)]),
        ]

    def _profiles(
        self, level: Singles, period: int, forms: Sequence[tuple[int, int]]
    ) -> list[Profile | None]:
        """One for each number of cycles and width of smoothing, if the period allows it."""
        found: list[Profile | None] = [None] * len(forms)
        if 1 < period <= self.length:
            totals = [Totals(one, period) for one in (self.y, level, self.short)]
            for index, (cycles, smoothing) in enumerate(forms):
                if not smoothing or period >= _SHORTEST_TO_SMOOTH:
                    values, *levels = (one.mean(cycles) for one in totals)
                    smooth = rolling(values, smoothing | 1)
                    found[index] = Profile(period, smoothing // 2, smooth, *levels)
        return found

    def at(self, track: Singles, rows: Rows, time: Ints) -> Singles:
        """Read a track at a time for each origin or each step. Outside it lies NaN."""
        start = (rows.series * track.shape[1]).reshape(-1, *[1] * (time.ndim - 1))
        inside = (time >= 0) & (time < track.shape[1])
        return np.where(inside, track.take(start + time, mode="clip"), np.nan)

    def mean(self, rows: Rows, width: int, lag: int = 0) -> Singles:
        """The mean of up to `width` values that end `lag` steps before each origin."""
        end = np.maximum(rows.time + 1 - lag, 0)
        start = np.maximum(end - width, self.first[rows.series])
        total = self._sums[rows.series, end] - self._sums[rows.series, start]
        return np.asarray(total / np.where(end > start, end - start, np.nan), np.float32)

    def ages(self, rows: Rows) -> Ints:
        """How many points each origin's series has, filled gaps included."""
        return np.asarray(rows.time + 1 - self.first[rows.series])
