"""Sparse counts: recognising them, and quantiles that suit them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from manycast.contract.forecast import Forecast, normal_scores
from manycast.contract.panel import Bools, Floats, Panel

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
