"""How much each base forecast is trusted, for the least-squares methods."""

import numpy as np

from manycast import Floats
from manycast_hierarchy.evidence import Evidence, mean_of

_FEWEST_ERRORS = 3
# The number of folds at which a node's errors count as much as its own interval does.
_FOLDS_TO_TRUST = 4


def measured(evidence: Evidence, own: Floats, centred: bool = False) -> Floats:
    """Each node's root mean squared error, at every step. With few errors, its `own` deviation."""
    errors, count = evidence.flat, (~np.isnan(evidence.flat)).sum(axis=1)
    variance = mean_of(errors**2, 1)
    if centred:
        variance = mean_of(_centred(errors) ** 2, 1) * count / np.maximum(count - 1, 1)
    variance = np.where(count >= _FEWEST_ERRORS, variance, mean_of(own**2, 1))
    return np.repeat(np.sqrt(variance)[:, None], own.shape[1], axis=1)


def corrected(evidence: Evidence, own: Floats) -> Floats:
    """Each forecast's `own` deviation, moved part of the way to what its errors say of it."""
    stated = mean_of(evidence.deviations**2 + 0 * evidence.errors, (1, 2))
    ratio = mean_of(evidence.flat**2, 1) / np.where(stated > 0, stated, np.nan)
    folds = (~np.isnan(evidence.errors)).mean(axis=2).sum(axis=1)
    trust = folds / (folds + _FOLDS_TO_TRUST)
    return np.asarray(own * np.sqrt(1 + trust * np.nan_to_num(ratio - 1))[:, None])


def shrunk_factors(errors: Floats) -> Floats:
    """Rows whose products are the errors' correlations, shrunk as Schäfer and Strimmer (2005) do.

    Their sums over all pairs of nodes are worked out from the much smaller product of the points.
    """
    seen = ~np.isnan(errors)
    errors = errors[:, seen.any(axis=0)]
    rows = np.nan_to_num(_centred(errors)) * (seen.sum(axis=1) >= _FEWEST_ERRORS)[:, None]
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    rows /= np.where(lengths > 0, lengths, 1)
    points, squares = rows.shape[1], rows**2
    correlation = ((rows.T @ rows) ** 2).sum() - (squares.sum(axis=1) ** 2).sum()
    if correlation <= 0:
        return rows[:, :0]
    products = (squares.sum(axis=0) ** 2).sum() - (squares**2).sum()
    noise = (points * products - correlation) / (points - 1)
    # Some shrinkage must stay, since errors that add up have no inverse covariance.
    return np.asarray(rows * np.sqrt(1 - np.clip(noise / correlation, 1e-6, 1)))


def _centred(errors: Floats) -> Floats:
    return np.asarray(errors - mean_of(errors, 1)[:, None])
