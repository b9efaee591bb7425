"""One family of models, with one period and one kind of error: its grid, recursion and forecasts.

Every model of the grid runs on every series at once. States are (series, model).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from manycast import Floats, Ints
from manycast_smoothing.start import Start

_ALPHAS = (0.02, 0.07, 0.15, 0.3, 0.5, 0.75, 0.98)
_GAMMAS = (0.0, 0.15, 0.5)
# No model here is true, so the likelihood overstates its case, and is taken to this root.
TEMPER = 2.0
# A starting season is shrunk, so each of its points is less than a free parameter.
_SEASON_COST = 0.7
# A normal distribution's deviation over its mean absolute error, and a little for heavier tails.
_DEVIATION = 1.3
_RECENT = 24
_LARGEST_SURPRISE = 3.0


class Trend(NamedTuple):
    """One form of trend in the grid of models."""

    share: float
    """How much of the series' overall slope it starts with."""
    beta: float
    """How fast the slope learns, as a share of how fast the level does."""
    damping: float
    parameters: float


class Grid(NamedTuple):
    """A value per model."""

    alpha: Floats
    beta: Floats
    gamma: Floats
    damping: Floats
    share: Floats
    parameters: Floats

    @classmethod
    def of(cls, trends: Sequence[Trend], period: int) -> Grid:
        models = product(_ALPHAS, _GAMMAS if period > 1 else (0.0,), trends)
        columns = np.array([(alpha, gamma, *trend) for alpha, gamma, trend in models]).T
        alpha, gamma, share, beta, damping, parameters = columns
        parameters = parameters + _SEASON_COST * (period - 1) + (gamma > 0)
        return cls(alpha, beta * alpha, gamma * (1 - alpha / 2), damping, share, parameters)


@dataclass(frozen=True)
class States:
    """The smoothed level, slope and season of every series under every model of a grid."""

    level: Floats
    slope: Floats
    season: Floats
    """As (period, series, model)."""
    error: Floats
    """The mean absolute one-step error; of logarithms, in a multiplicative family."""
    recent_error: Floats


@dataclass(frozen=True)
class Fit:
    """A family's models, averaged for each series."""

    score: Floats
    """The log of the family's weight, up to a constant that all families share."""
    mean: Floats
    deviation: Floats
    """Relative to the mean, in a multiplicative family."""


def smooth(values: Floats, lengths: Ints, start: Start, grid: Grid, multiplicative: bool) -> States:
    """Run the smoothing recursion for every series and model.

    `values` is (series, time), the longest first, each from column 0 and padded with NaN.
    """
    first_slopes = start.slope[:, None] * grid.share
    first_seasons = np.repeat(start.season.T[..., None], len(grid.alpha), axis=2)
    levels, slopes, seasons, series, alpha, beta, gamma, damping = (
        part.astype(np.float32)
        for part in (
            start.levels(first_slopes, grid.alpha),
            first_slopes,
            first_seasons,
            values.T,
            *grid[:4],
        )
    )
    total, recent = np.zeros_like(levels), np.zeros_like(levels)
    period, missing = len(seasons), np.isnan(series)
    seen = np.cumsum(~missing, axis=0).clip(1, max(_RECENT, 2 * period))
    pace = (~missing / seen).astype(np.float32)[..., None]
    for time, active in enumerate(np.searchsorted(-lengths, -np.arange(lengths[0]))):
        level, slope, season = levels[:active], slopes[:active], seasons[time % period, :active]
        actual = series[time, :active, None]
        slope *= damping
        level += slope
        if multiplicative:
            np.maximum(level, 1e-6, out=level)
        if (gaps := missing[time, :active, None]).any():
            # A gap is no surprise, so the states only move on.
            actual = np.where(gaps, level * season if multiplicative else level + season, actual)
        if multiplicative:
            ratio = actual / (level * season)
            size, surprise = np.abs(np.log(ratio)), np.minimum(ratio - 1, _LARGEST_SURPRISE)
            error = surprise * level
            season += gamma * surprise * season
        else:
            error = actual - level - season
            size = np.abs(error)
            season += gamma * error
        level += alpha * error
        slope += beta * error
        total[:active] += size
        recent[:active] += (size - recent[:active]) * pace[time, :active]
    error = np.maximum(total / (~missing).sum(axis=0)[:, None], 1e-7)
    return States(*(part.astype(np.float64) for part in (levels, slopes, seasons, error, recent)))


def fit_family(
    values: Floats,
    lengths: Ints,
    period: int,
    multiplicative: bool,
    trends: Sequence[Trend],
    horizon: int,
) -> Fit:
    """Smooth with every model of the grid, and average each series' models by their AICc.

    `values` is (series, time), as for `smooth`.
    """
    grid, count = Grid.of(trends, period), (~np.isnan(values)).sum(axis=1, keepdims=True)
    states = smooth(values, lengths, Start.of(values, period, multiplicative), grid, multiplicative)
    # Laplace's likelihood, which one odd value cannot sway, less AICc's penalty.
    free = count - grid.parameters - 2
    score = -count * (np.log(states.error) + grid.parameters / np.maximum(free - 1, 1))
    if multiplicative:
        score -= np.nansum(np.log(values), axis=1, keepdims=True)
    best = score.max(axis=1, keepdims=True)
    weights = np.exp((score - best) / TEMPER)
    total = weights.sum(axis=1, keepdims=True)
    weights /= total

    shock = (_DEVIATION * (states.error + states.recent_error) / 2) ** 2
    shock *= count / np.maximum(free, count / 3)
    mean, deviation = np.empty((2, len(values), horizon))
    reach, growth = np.zeros_like(grid.alpha), np.ones_like(grid.alpha)
    for step in range(1, horizon + 1):
        reach += grid.damping**step
        season = states.season[(lengths + step - 1) % period, np.arange(len(values))]
        path = states.level + states.slope * reach
        path = np.maximum(path, 0.05 * states.level) * season if multiplicative else path + season
        centre = (weights * path).sum(axis=1, keepdims=True)
        apart = path / centre - 1 if multiplicative else path - centre
        # Besides later shocks, the starting slope is an estimate, and the models disagree.
        variance = shock * (growth + (grid.share > 0) * reach**2 * grid.alpha / count) + apart**2
        mean[:, step - 1] = centre[:, 0]
        deviation[:, step - 1] = np.sqrt((weights * variance).sum(axis=1))
        growth += (grid.alpha + grid.beta * reach + grid.gamma * (step % period == 0)) ** 2
    return Fit((best / TEMPER + np.log(total / len(grid.alpha)))[:, 0], mean, deviation)
