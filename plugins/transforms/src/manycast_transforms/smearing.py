"""The mean of a forecast of a logarithm or power, by Duan's smearing estimate.

That mean is decided by the upper tail of the errors, of which a model's intervals know little: most
are normal whatever the data, and many too wide. So the inverse is averaged over the residuals of
the series' own history, and the model's intervals only say how much of them applies.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtri

from manycast import Floats, Future, Panel, Task, unexplained
from manycast_transforms.flat import divided, variance
from manycast_transforms.reference import Reference

# Residuals are averaged within these bands of normal scores, which loses 1% of their variance.
_EDGES = np.linspace(-3, 3, 19)
# Gauss-Hermite points and weights, for the normal error that a wandering level adds.
_WANDER = ((-(3**0.5), 1 / 6), (0.0, 2 / 3), (3**0.5, 1 / 6))
# A forecast within this many deviations of the history's mean at every step is that mean.
_CONSTANT = 0.1
# A normal distribution's deviation over its mean absolute error.
_DEVIATION = 1.25
# A model's variance over the reference's, where its centre holds none and all of one error.
_CARRYING = (1.15, 2.0)
# In logarithms: the gap from the centre to the mean, and the model's variance beyond the
# reference's, past which the model's centre says more about chance than about the mean.
_WIDEST_GAP, _MOST_EXCESS = 0.6, 1.0
# On a series with a smaller gap, wide intervals are more likely right than the reference.
_NOISY_GAP = 0.15
# Amid such noise the reference's drift is unsure too, so it stops at this multiple of the highest.
_MOST_GROWTH = 2.0


def smeared_mean(
    centre: Floats,
    deviation: Floats,
    history: Panel,
    future: Future,
    task: Task,
    powers: Floats,
    inverse: Callable[[Floats], Floats],
) -> Floats:
    """The expected value of `inverse`, which is never negative, as (series, horizon).

    The model's `centre` and `deviation` have that shape, and like `history` are transformed.
    """
    # A model that repeats the history's mean counts any trend or season as noise.
    away = np.abs(centre - history.mean(history.values)[:, None]).max(axis=1)
    constant = away < _CONSTANT * np.sqrt(variance(history, history.values))
    rest, effect = unexplained(history, future, task)
    reference = Reference.of(rest, task, future.horizon, constant)
    residuals = reference.residuals - np.nanmean(reference.residuals, axis=1, keepdims=True)
    count, parameters = (~np.isnan(residuals)).sum(axis=1), reference.parameters
    values, shares = _binned(residuals)

    def expected(middle: Floats, scale: Floats, wander: Floats) -> Floats:
        total = np.zeros_like(middle)
        for score, weight in _WANDER:
            for value, share in zip(values.T[..., None], shares.T[..., None], strict=True):
                total += weight * share * inverse(middle + scale * value + score * wander)
        return total

    # Models measure their spread by squared or by absolute errors, so either is accepted, with
    # room for the chance in few residuals.
    squared = np.sqrt(np.nanmean(residuals**2, axis=1))
    absolute = _DEVIATION * np.nanmean(np.abs(residuals), axis=1)
    least = (np.minimum(squared, absolute) ** 2 / (1 + np.sqrt(2 / count)))[:, None]
    most = np.maximum(squared, absolute) ** 2 * divided(count + parameters, count - parameters, 1)
    growth = (reference.alpha * squared)[:, None] ** 2 * np.arange(future.horizon)

    # A narrower model has explained some of the noise. A wider one carries noise in its centre,
    # which raises the inverse already: the last value needs no correction at all.
    own = deviation**2
    first = own.min(axis=1, keepdims=True)
    carried = np.interp(divided(first, most[:, None]), _CARRYING, (0, 1))
    scale = np.sqrt(np.maximum(np.minimum(divided(own, least), 1) - carried, 0))
    mean = expected(centre, scale, np.sqrt(np.minimum(own - first, growth)))

    usual = reference.forecast + effect
    steady = np.maximum(expected(usual, np.ones(1), np.zeros(1)), 1e-300)
    gap = np.log(steady) - np.log(np.maximum(inverse(usual), 1e-300))
    highest = inverse(rest.reduce(np.fmax, rest.values)[:, None] + effect)
    steady = np.minimum(steady, _MOST_GROWTH * highest)
    excess = (own - most[:, None] - growth) / np.maximum(steady ** (2 * powers[:, None]), 1e-300)
    excess *= np.clip(gap / _NOISY_GAP, 0, 1)
    trust = 1 / np.maximum(np.maximum(gap / _WIDEST_GAP, excess / _MOST_EXCESS), 1)
    return np.asarray(mean**trust * steady ** (1 - trust))


def _binned(residuals: Floats) -> tuple[Floats, Floats]:
    """The mean of each row's values in each band of ranks, and their share, as (series, band)."""
    ordered = np.sort(residuals, axis=1)
    seen, bands = ~np.isnan(ordered), len(_EDGES) + 1
    rows, ranks = np.nonzero(seen)
    count = seen.sum(axis=1)
    cell = rows * bands + np.searchsorted(_EDGES, ndtri((ranks + 0.5) / count[rows]))
    totals, sizes = (
        np.bincount(cell, column, len(ordered) * bands).reshape(-1, bands)
        for column in (ordered[seen], np.ones(len(cell)))
    )
    return totals / np.maximum(sizes, 1), sizes / count[:, None]
