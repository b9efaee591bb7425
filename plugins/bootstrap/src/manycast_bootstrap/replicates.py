"""Series like a given one, after Bergmeir, Hyndman and Benitez: Box-Cox, STL, block bootstrap."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from statsmodels.nonparametric.smoothers_lowess import lowess
from statsmodels.tsa.seasonal import STL

from manycast import Floats

_POWERS = np.linspace(0, 1, 21)
_LOESS_POINTS = 6
_PLAIN_BLOCK = 8


def guerrero(values: Floats, season: int) -> float:
    """The Box-Cox power, from 0 to 1, that makes a positive series' spread the most even."""
    width = max(season, 2)
    groups = values[len(values) % width :].reshape(-1, width)
    spreads = groups.std(axis=1) / groups.mean(axis=1) ** (1 - _POWERS[:, None])
    if not spreads.any():
        return 1.0
    return float(_POWERS[np.argmin(spreads.std(axis=1) / spreads.mean(axis=1))])


def moving_blocks(values: Floats, block: int, count: int, rng: np.random.Generator) -> Floats:
    """Runs of `block` neighbours from anywhere in `values`, end to end, as (count, length)."""
    length = len(values)
    starts = rng.integers(length - block + 1, size=(count, length // block + 2))
    index = (starts[..., None] + np.arange(block)).reshape(count, starts.shape[1] * block)
    # A random start, so that the joins fall at other times in each.
    kept = rng.integers(block, size=(count, 1)) + np.arange(length)
    return np.asarray(values[np.take_along_axis(index, kept, axis=1)])


@dataclass(frozen=True, eq=False)
class Decomposed:
    """A series as the sum of three parts, on the Box-Cox scale."""

    trend: Floats
    seasonal: Floats
    remainder: Floats
    season: int
    power: float | None
    """None for a series that is not positive, which is left on its own scale."""
    lowest: float

    @classmethod
    def of(cls, values: Floats, season: int) -> Decomposed:
        lowest, length = float(values.min()), len(values)
        power = guerrero(values, season) if lowest > 0 else None
        if power is not None:
            values = values**power if power else np.log(values)
        if season > 1:
            # A window longer than the series holds the season fixed, and smooth parts need not be
            # worked out at every point.
            jumps = {"seasonal_jump": length, "trend_jump": season // 7 + 1}
            parts = STL(values, season, seasonal=10 * length + 1, seasonal_deg=0, **jumps).fit()
            trend, seasonal = parts.trend, parts.seasonal
        else:
            share, steps = min(_LOESS_POINTS / length, 1), np.arange(length)
            trend = lowess(values, steps, share, it=0, return_sorted=False)
            seasonal = np.zeros(length)
        return cls(trend, seasonal, values - trend - seasonal, season, power, lowest)

    def undone(self, values: Floats) -> Floats:
        """Back on the series' own scale. A positive series stays positive."""
        if self.power is None:
            return values
        plain = np.maximum(values, 0) ** (1 / self.power) if self.power else np.exp(values)
        return np.asarray(np.maximum(plain, self.lowest / 2))

    def replicates(self, count: int, rng: np.random.Generator) -> Floats:
        """The trend and season with other remainders, as (count, length)."""
        block = min(2 * self.season if self.season > 1 else _PLAIN_BLOCK, len(self.trend) // 2)
        remainders = moving_blocks(self.remainder, block, count, rng)
        copies = self.undone(self.trend + self.seasonal + remainders)
        if self.power is None or not count:
            return copies
        # Undoing the power makes much of a high remainder that lands on a high trend or season.
        original = self.undone(self.trend + self.seasonal + self.remainder)
        return np.asarray(copies * original.mean() / copies.mean())
