"""Lags and window means over series that lie end to end in one array."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from manycast import Bools, Floats, Ints


class Grid:
    """Where each series lies in the array. Nothing here reads across two series."""

    def __init__(self, offsets: Ints) -> None:
        lengths = np.diff(offsets)
        self.points = np.arange(offsets[-1])
        self.first = np.repeat(offsets[:-1], lengths)
        self._blocks = [
            offsets[:-1][lengths == length, None] + np.arange(length)
            for length in np.unique(lengths)
        ]

    def running_total(self, column: Floats) -> Floats:
        """Cumulative sums that restart with each series, so a huge one cannot blur the next."""
        totals = np.empty(len(column))
        for block in self._blocks:
            totals[block] = np.cumsum(column[block], axis=1)
        return totals

    def latest(self, flags: Bools) -> Ints:
        """The last flagged point at or before each one; the point before its series if none."""
        return np.maximum.accumulate(np.where(flags, self.points, self.first - 1))

    def filled(self, column: Floats, season: int) -> Floats:
        """Fill each gap from the past: at the same point of the season, or else the last value."""
        column = column.copy()
        for lag in (season, 1):
            gaps = np.flatnonzero(np.isnan(column))
            # Doubling the lag carries a value across a gap of any length in few passes.
            while len(gaps := gaps[gaps - lag >= self.first[gaps]]):
                column[gaps] = column[gaps - lag]
                gaps = gaps[np.isnan(column[gaps])]
                lag *= 2
        return column


class Track:
    """One column on a grid, read backwards from given points. What is not there is NaN."""

    def __init__(self, grid: Grid, values: Floats) -> None:
        self.grid = grid
        self.values = values

    def at(self, points: Ints, lag: Ints | int = 0) -> Floats:
        index = points - lag
        return np.where(index >= self.grid.first[points], self.values[np.maximum(index, 0)], np.nan)

    def mean(self, points: Ints, width: int | None = None, lag: Ints | int = 0) -> Floats:
        """The mean of the known values among the `width` (or all) that end `lag` steps back."""
        totals, counts = self._sums
        count = self._within(counts, points, width, lag)
        return self._within(totals, points, width, lag) / np.where(count > 0, count, np.nan)

    def count(self, points: Ints) -> Floats:
        """How many values are known up to each point."""
        return self._sums[1][points]

    @cached_property
    def _sums(self) -> tuple[Floats, Floats]:
        known = ~np.isnan(self.values)
        total = self.grid.running_total
        return total(np.where(known, self.values, 0)), total(known.astype(np.float64))

    def _within(self, sums: Floats, points: Ints, width: int | None, lag: Ints | int) -> Floats:
        first, end = self.grid.first[points], points - lag
        upper = np.where(end >= first, sums[np.maximum(end, 0)], 0)
        if width is None:
            return upper
        before = end - width
        return upper - np.where(before >= first, sums[np.maximum(before, 0)], 0)


def mean_of(arrays: list[Floats]) -> Floats:
    """The mean across arrays, skipping NaN."""
    stacked = np.array(arrays)
    count = (~np.isnan(stacked)).sum(axis=0)
    mean: Floats = np.nansum(stacked, axis=0) / np.where(count > 0, count, np.nan)
    return mean


def quotient(top: Floats, bottom: Floats) -> Floats:
    """`top / bottom`, and NaN unless `bottom` is positive."""
    return top / np.where(bottom > 0, bottom, np.nan)


def otherwise(first: Floats, second: Floats | float) -> Floats:
    """`first`, with `second` in place of NaN."""
    return np.where(np.isnan(first), second, first)
