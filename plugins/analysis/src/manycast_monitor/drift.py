"""Whether errors are beyond what the backtest showed. docs/how-to/monitor.md gives the method."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from manycast import Bools, Floats, ratio
from manycast_monitor.align import Outcome

FEWEST_POINTS = 3
_SPIKE = 3.0
"""How many spreads from a series' median error one point may count for."""
_MOST_BORROWED = 8.0
"""How many folds the other series' backtests may be worth to one series."""
_NORMAL_SIZE, _NORMAL_VARIATION = np.sqrt(2 / np.pi), np.pi / 2 - 1
"""The mean of |z| for a normal z, and its variance over its squared mean."""
_SUREST_SERIES, _SUREST_PANEL = 20.0, 60.0
"""Caps on a mean error's gamma shape: real volatility wanders, however many points there are."""


@dataclass(frozen=True)
class Evidence:
    """The p-values of the drift tests. They are NaN for a series with too few actuals."""

    bias: Floats
    growth: Floats
    overall: float
    """That the leaves' errors together have not grown."""
    overall_ratio: float

    @property
    def either(self) -> Floats:
        return np.asarray(np.minimum(2 * np.minimum(self.bias, self.growth), 1))


def average(values: Any, axis: Any = None) -> Any:
    """Return the mean, skipping NaN. It is NaN, with no warning, where nothing is known."""
    return ratio(np.nansum(values, axis), (~np.isnan(values)).sum(axis))


def discoveries(p: Floats, rate: float) -> Bools:
    """Flag p-values by Benjamini and Hochberg's rule, at a false discovery rate of `rate`."""
    ordered = np.sort(p[~np.isnan(p)])
    passed = ordered[ordered <= rate * np.arange(1, len(ordered) + 1) / max(len(ordered), 1)]
    return np.asarray(p <= passed.max(initial=-1))


def weigh(
    now: Outcome,
    folds: Outcome,
    past: Floats,
    is_leaf: Bools,
    season: int,
    quantiles: tuple[float, ...],
) -> Evidence:
    """Test each series' errors, and all together, for drift beyond what the backtest showed.

    `now` is (series, step), `folds` is (fold, series, step), and `past` is (series, time).
    """
    known = ~np.isnan(now.actual - now.mean)
    known &= (known.sum(axis=1) >= min(FEWEST_POINTS, known.shape[1]))[:, None]
    points, noise = np.maximum(known.sum(axis=1), 1), _noise(past, season)
    z, before = (_standardised(one, known, noise, quantiles) for one in (now, folds))
    bias, size = average(z, -1), average(np.abs(z), -1)
    biases, sizes = average(before, -1), average(np.abs(before), -1)
    count, power = (~np.isnan(biases)).sum(axis=0), average(before**2, (0, 2))

    # With no backtest to go by, a series' steps are taken to move as one.
    persistence = ratio(average(points * biases**2 - power), average((points - 1) * power))
    persistence = np.clip(np.nan_to_num(persistence, nan=1), 0, 1)
    distinct = _independent_series(past[is_leaf & known.any(axis=1)], season)
    borrowed = min((distinct - 1) * len(biases), _MOST_BORROWED) if count.any() else 0

    def expected(own: Floats, unit: Any = 1.0) -> Floats:
        """A series' few folds may have been lucky, so the others can raise what is expected."""
        pooled = np.nan_to_num(average(own / unit)) * unit
        blend = ratio(count * np.nan_to_num(own) + borrowed * pooled, count + borrowed)
        return np.asarray(np.fmax(own, blend))

    variance = expected(average(biases**2, 0), (1 + (points - 1) * persistence) / points)
    variance = np.fmax(variance, np.fmax(power, 0.25) / points)
    by_folds = 2 * special.stdtr(count + borrowed, -np.abs(bias) / np.sqrt(variance))
    as_one = 2 * special.stdtr(30, -np.abs(bias) / np.sqrt(np.fmax(power, 1)))

    variation = np.fmax(ratio(average(power), average(sizes) ** 2) - 1, _NORMAL_VARIATION)
    # Sizes are correlated less than the errors themselves, so `persistence` is an upper bound.
    shape = points / (1 + (points - 1) * persistence) / variation
    shape = np.minimum(shape, _SUREST_SERIES)
    usual = np.fmax(expected(average(sizes, 0)), _NORMAL_SIZE / 2)
    usual = np.where(count + borrowed > 0, usual, np.fmax(usual, _NORMAL_SIZE))
    evidence = np.where(count + borrowed > 0, count + borrowed, _MOST_BORROWED)
    growth = special.fdtrc(2 * shape, 2 * shape * evidence, size / usual)

    compared = is_leaf & (count > 0) & ~np.isnan(size)
    overall = overall_ratio = np.nan
    if compared.any():
        overall_ratio = size[compared].mean() / max(average(sizes[:, compared]), _NORMAL_SIZE / 4)
        together = min(shape[compared].mean() * distinct, _SUREST_PANEL)
        overall = special.fdtrc(2 * together, 2 * together * count[compared].mean(), overall_ratio)
    return Evidence(np.fmin(by_folds, as_one), growth, float(overall), float(overall_ratio))


def _noise(past: Floats, season: int) -> Floats:
    """The least spread to believe of each series, since an interval may have no width."""
    by_lag = [average((past[:, lag:] - past[:, :-lag]) ** 2, 1) for lag in (1, season)]
    is_count = (np.nan_to_num(past) % 1 == 0).all(axis=1) & ~np.isnan(past).all(axis=1)
    least = np.where(is_count, 0.5, 1e-3 * average(np.abs(past), 1))
    return np.asarray(np.fmax(np.sqrt(np.fmin(*by_lag) / 2), least))


def _standardised(
    outcome: Outcome, known: Bools, noise: Floats, quantiles: tuple[float, ...]
) -> Floats:
    """Errors in units of the forecast's own spread, with lone spikes cut down."""
    span = special.ndtri(quantiles[-1]) - special.ndtri(quantiles[0])
    width = np.where(known, outcome.high - outcome.low, np.nan)
    spread = np.fmax(ratio(np.sqrt(average(width**2, -1)), span), noise)
    z = ratio(np.where(known, outcome.actual - outcome.mean, np.nan), spread[..., None])
    is_empty = np.isnan(z).all(axis=-1, keepdims=True)
    middle = np.nanmedian(np.where(is_empty, 0, z), axis=-1, keepdims=True) if z.size else 0
    return np.asarray(np.clip(z, middle - _SPIKE, middle + _SPIKE))


def _independent_series(past: Floats, season: int) -> float:
    """How many unrelated series these are worth, by how their past changes moved together."""
    worth = [float(len(past))]
    # A slow common swing hides in single steps, and shows over longer ones.
    for lag in {season, season * max(12 // season, 1)}:
        changes = (past[:, lag:] - past[:, :-lag])[:, -400:]
        changes = np.nan_to_num(ratio(changes, np.sqrt(np.nansum(changes**2, 1, keepdims=True))))
        changes = changes[changes.any(axis=1)]
        count, steps = len(changes), changes.any(axis=0).sum()
        if count < 2:
            return 1.0
        # The squared correlations of all pairs, without a matrix of all pairs.
        squared = (np.square(changes.T @ changes).sum() - count) / (count * (count - 1))
        worth.append(count / (1 + (count - 1) * max(squared - 1 / steps, 0)))
    return min(worth)
