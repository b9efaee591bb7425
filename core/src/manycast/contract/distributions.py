"""Quantiles that suit sparse counts, and a whole distribution from a few quantiles."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from manycast.contract.forecast import Forecast, normal_scores
from manycast.contract.panel import Bools, Floats, Panel

# The mean is integrated over this many equal shares of probability.
_SHARES = 400

SPARSE_ZERO_SHARE = 0.2
_RECENT_POINTS = 200
# Larger counts are worked out in coarser units, which bounds the summation below.
_LARGEST_EXACT = 200


def sparse_counts(history: Panel) -> Bools:
    """Flag intermittent demand, as booleans of shape (series,).

    True if the last 200 values are non-negative integers, at least 20% of them zero.

    >>> sparse_counts(Panel.of([[0, 2, 0], [5, 6]])).tolist()
    [True, False]
    """
    recent = history.tail(_RECENT_POINTS)
    values = recent.values
    others = recent.reduce(np.add, (values < 0) | (values > np.floor(values)), 0)
    zeros = recent.reduce(np.add, values == 0, 0)
    sparse: Bools = (others == 0) & (zeros > 0) & (zeros >= SPARSE_ZERO_SHARE * recent.observed)
    return sparse


def count_quantiles(mean: Floats, variance: Floats, levels: Sequence[float]) -> Floats:
    """Return negative binomial quantiles, shaped like `mean` with a last axis for `levels`.

    Where `variance <= mean`, the distribution is Poisson.

    >>> count_quantiles(np.array([2.0]), np.array([2.0]), (0.1, 0.5, 0.9)).tolist()
    [[0.0, 2.0, 4.0]]
    """
    shape = mean.shape
    mean = np.maximum(mean.ravel(), 1e-12)
    variance = np.maximum(variance.ravel(), mean)
    # Coarse units would swamp the spread of a large, steady count. That is nearly a gamma
    # variable, whose cube root is nearly normal (Wilson and Hilferty).
    steady = (mean > _LARGEST_EXACT / 2) & (variance < mean**2 / 4)
    ninth = (variance / mean**2 / 9)[steady, None]
    roots = np.maximum(1 - ninth + np.sqrt(ninth) * normal_scores(levels), 0)
    quantiles = np.empty((len(mean), len(levels)))
    quantiles[steady] = np.round(mean[steady, None] * roots**3)
    quantiles[~steady] = _summed(mean[~steady], variance[~steady], levels)
    return np.reshape(quantiles, (*shape, len(levels)))


def _summed(mean: Floats, variance: Floats, levels: Sequence[float]) -> Floats:
    """Add up the probability of each count until every level is passed."""
    unit = np.ceil((mean + 3 * np.sqrt(variance)) / _LARGEST_EXACT)
    mean = mean / unit
    excess = np.maximum(variance / unit**2 / mean - 1, 1e-9)
    size, odds = mean / excess, excess / (1 + excess)

    mass = np.exp(-size * np.log1p(excess))
    below = mass.copy()
    quantiles = np.zeros((len(mean), len(levels)))
    rows = np.arange(len(mean))
    for count in range(50 * _LARGEST_EXACT):
        going = below < levels[-1]
        if not going.any():
            break
        rows, mass, below, size, odds = (a[going] for a in (rows, mass, below, size, odds))
        quantiles[rows] += below[:, None] < levels
        mass = mass * odds * (size + count) / (count + 1)
        below = below + mass
    return np.asarray(quantiles * unit[:, None])


def as_counts(forecast: Forecast, sparse: Bools, levels: Sequence[float]) -> Forecast:
    """Give the `sparse` series count quantiles and paths, with the forecast's mean and spread."""
    if not sparse.any():
        return forecast
    mean, own = forecast.mean[sparse], forecast.bands[sparse]
    scores = normal_scores(levels)
    deviation = (own - mean[..., None]) @ scores / max(float(scores @ scores), 1e-12)

    def with_counts(values: Floats, counts: Floats) -> Floats:
        values = values.copy()
        # No count distribution has a mean of zero and any spread, so there the model's own stands.
        values[sparse] = np.where(mean[..., None] > 0, counts, np.round(values[sparse]))
        return values

    if (paths := forecast.paths) is not None:
        shares = (np.arange(paths.shape[-1]) + 0.5) / paths.shape[-1]
        ordered = count_quantiles(mean, deviation**2, shares.tolist())
        ranks = paths[sparse].argsort().argsort()
        paths = with_counts(paths, np.take_along_axis(ordered, ranks, -1))
    quantiles = with_counts(forecast.bands, count_quantiles(mean, deviation**2, levels))
    return replace(forecast, quantiles=quantiles, paths=paths)


def from_quantile_grid(
    values: Floats, grid: Sequence[float], levels: Sequence[float], history: Panel
) -> Forecast:
    """Make a forecast at `levels` from quantiles at the fixed levels in `grid`.

    `values` is (series, horizon, grid), and its quantiles may cross. `grid` holds two or more
    ascending levels. Between them the quantiles are interpolated. Beyond them the tails are
    logistic, at the rate of the outer part of the grid, so that a 95% interval is never passed off
    with an 80% one's width.

    Outer quantiles are the least sure and would decide the mean. So for the mean, no outcome lies
    further from the median than the whole range of the series' `history`, nor below zero if that
    never was.

    >>> values, history = np.array([[[8.0, 10.0, 12.0]]]), Panel.of([[0, 20]])
    >>> forecast = from_quantile_grid(values, (0.1, 0.5, 0.9), (0.3, 0.7), history)
    >>> forecast.mean.round(1).tolist(), forecast.quantiles.round(1).tolist()
    ([[10.0]], [[[9.0, 11.0]]])
    """
    values = np.sort(values, axis=-1)
    shares = _weights(np.array(grid), (np.arange(_SHARES) + 0.5) / _SHARES)
    lowest, highest = (history.reduce(pick, history.values) for pick in (np.fmin, np.fmax))
    mean = np.empty(values.shape[:2])
    for row, extent in enumerate(np.nan_to_num(highest - lowest, nan=np.inf)):
        outcomes = values[row] @ shares
        middle = outcomes[:, _SHARES // 2, None]
        outcomes = outcomes.clip(middle - extent, middle + extent)
        mean[row] = (outcomes if lowest[row] < 0 else np.maximum(outcomes, 0)).mean(axis=-1)
    return Forecast(mean, values @ _weights(np.array(grid), np.array(levels)))


def _weights(grid: Floats, levels: Floats) -> Floats:
    """The matrix that turns quantiles on the grid into quantiles at `levels`."""
    weights = np.array([np.interp(levels, grid, column) for column in np.eye(len(grid))])
    # Views from the top down, so that the upper tail is treated as a lower one.
    for rows, known, wanted in (
        (weights, grid, levels),
        (weights[::-1], 1 - grid[::-1], 1 - levels),
    ):
        # Neighbouring quantiles are noisy, and equal on counts, so the rate is read further in.
        inner = min(max(int(np.searchsorted(known, 3 * known[0] - 1e-9)), 1), len(known) - 1)
        odds = _log_odds(known)
        beyond = np.maximum(odds[0] - _log_odds(wanted), 0) / (odds[inner] - odds[0])
        rows[0] += beyond
        rows[inner] -= beyond
    return weights


def _log_odds(levels: Floats) -> Floats:
    return np.log(levels / (1 - levels))
