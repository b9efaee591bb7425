"""Starting states for the recursion, from a classical decomposition.

Arrays are (series, time). Each series starts at column 0, and is padded at its end with NaN.
NaN before that is a gap.
"""

from dataclasses import dataclass

import numpy as np

from manycast import Floats

# In the starting season, each cycle counts this much of the one before it.
_FADING = 0.5
_LEAST_FACTOR = 0.01


@dataclass(frozen=True)
class Start:
    """Each series' initial season and slope, from a classical decomposition."""

    season: Floats
    """As (series, period): factors around 1, or else offsets around 0."""
    adjusted: Floats
    """The series free of that season."""
    slope: Floats
    """Of the least squares line through each whole series."""

    @classmethod
    def of(cls, values: Floats, period: int, multiplicative: bool) -> "Start":
        season = np.full((len(values), 1), float(multiplicative))
        if period > 1:
            season = _season(values, period, multiplicative)
        repeated = season[:, np.arange(values.shape[1]) % period]
        adjusted = values / repeated if multiplicative else values - repeated
        return cls(season, adjusted, _slope(adjusted))

    def levels(self, slopes: Floats, alphas: Floats) -> Floats:
        """The level before the first point, for slopes given as (series, model)."""
        times = np.arange(self.adjusted.shape[1])[:, None]
        weights, seen = np.maximum((1 - alphas) ** times, 1e-200), ~np.isnan(self.adjusted)
        total = np.nan_to_num(self.adjusted) @ weights - slopes * (seen @ (weights * (times + 1)))
        levels: Floats = total / (seen @ weights)
        return levels


def _season(values: Floats, period: int, multiplicative: bool) -> Floats:
    trend = _centred_mean(_bridged(values), period)
    departures = values / trend - 1 if multiplicative else values - trend
    cycles = -(-values.shape[1] // period)
    padding = ((0, 0), (0, cycles * period - values.shape[1]))
    table = np.pad(departures, padding, constant_values=np.nan).reshape(-1, cycles, period)
    weights = ~np.isnan(table) * np.maximum(_FADING ** np.arange(cycles), 1e-9)[:, None]
    table = np.nan_to_num(table)
    totals = np.maximum(weights.sum(axis=1), 1e-30)
    season = (table * weights).sum(axis=1) / totals
    # A mean of few cycles is part noise, and is shrunk by that part (James and Stein).
    counts = np.maximum(totals**2 / np.maximum((weights**2).sum(axis=1), 1e-30), 1)
    scatter = (weights * (table - season[:, None]) ** 2).sum(axis=1) / totals
    noise = scatter.sum(axis=1) / np.maximum((counts - 1).sum(axis=1), 1)
    season -= season.mean(axis=1, keepdims=True)
    signal = (season**2).sum(axis=1) / max(period - 3, 1) + 1e-300
    season *= np.clip(1 - noise / signal, 0, 1)[:, None]
    # Centring few lumpy cycles can leave a factor below zero, which has no logarithm.
    return np.asarray(np.maximum(1 + season, _LEAST_FACTOR) if multiplicative else season)


def _bridged(values: Floats) -> Floats:
    """With straight lines across the gaps."""
    seen = ~np.isnan(values)
    bridged = values.copy()
    for row in np.flatnonzero((seen[:, 1:] > seen[:, :-1]).any(axis=1)):
        times = np.flatnonzero(seen[row])
        bridged[row, : times[-1]] = np.interp(np.arange(times[-1]), times, values[row, times])
    return bridged


def _centred_mean(values: Floats, period: int) -> Floats:
    """The mean of one whole season around each point; NaN where that does not fit."""
    sums = np.cumsum(np.pad(values, ((0, 0), (1, 0))), axis=1)
    means = (sums[:, period:] - sums[:, :-period]) / period
    if period % 2 == 0:
        means = (means[:, 1:] + means[:, :-1]) / 2
    return np.pad(means, ((0, 0), (period // 2, period // 2)), constant_values=np.nan)


def _slope(values: Floats) -> Floats:
    times = np.where(np.isnan(values), np.nan, np.arange(values.shape[1]))
    times -= np.nanmean(times, axis=1, keepdims=True)
    slope: Floats = np.nansum(times * values, axis=1) / np.maximum(np.nansum(times**2, axis=1), 1)
    return slope
