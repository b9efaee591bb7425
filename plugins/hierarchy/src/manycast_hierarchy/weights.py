"""How much each base forecast is trusted, for the least-squares methods."""

from collections.abc import Sequence

import numpy as np

from manycast import Floats
from manycast_hierarchy.evidence import Evidence, mean_of, unit_rows

_FEWEST_ERRORS = 3
# A sum's variance is multiplied by its squared errors over its parts', to this power at most. That
# is far above 1 because the shared noise is in both, and hides most of any difference.
_BACKTEST_SAY, _FOLDS_TO_TRUST, _MOST_LOG_RATIO = 6, 4, 3


def measured(evidence: Evidence, own: Floats, centred: bool = False) -> Floats:
    """Return each node's root mean squared error per step; with few errors, its `own` deviation."""
    errors, count = evidence.flat, (~np.isnan(evidence.flat)).sum(axis=1)
    variance = mean_of(errors**2, 1)
    if centred:
        variance = mean_of(_centred(errors) ** 2, 1) * count / np.maximum(count - 1, 1)
    variance = np.where(count >= _FEWEST_ERRORS, variance, mean_of(own**2, 1))
    return np.repeat(np.sqrt(variance)[:, None], own.shape[1], axis=1)


def beside_parts(
    parts: Floats, squares: Floats, evidence: Evidence, spans: Sequence[slice]
) -> Floats:
    """The deviation to give sums, from their parts' variances, summed and summed in squares.

    Most of a forecast's variance is noise that every level shares, and says nothing of which to
    believe. So a sum starts out as credible as its parts are together, and more so the more of
    them there are, since a model's biases do not cancel. Then the backtest has its say.
    """
    count = np.maximum(parts**2 / np.where(squares > 0, squares, 1), 1)
    own, summed = (mean_of(errors**2, (1, 2)) for errors in evidence.paired(evidence.summed))
    with np.errstate(invalid="ignore", divide="ignore"):
        worse = np.log(own / summed).clip(-_MOST_LOG_RATIO, _MOST_LOG_RATIO)
    for span in spans:
        level = mean_of(worse[span], 0)
        worse[span] = np.nan_to_num(
            (np.where(np.isnan(worse[span]), level, worse[span]) + level) / 2
        )
    say = _BACKTEST_SAY * evidence.folds / (evidence.folds + _FOLDS_TO_TRUST)
    return np.asarray(np.sqrt(parts / np.sqrt(count) * np.exp(say * worse)[:, None]))


def shrunk_factors(errors: Floats) -> Floats:
    """Rows whose products are the errors' correlations, shrunk as Schäfer and Strimmer (2005) do.

    Their sums over all pairs of nodes are worked out from the much smaller product of the points.
    """
    seen = ~np.isnan(errors)
    errors = errors[:, seen.any(axis=0)]
    rows = np.nan_to_num(_centred(errors)) * (seen.sum(axis=1) >= _FEWEST_ERRORS)[:, None]
    rows = unit_rows(rows)
    points, squares = rows.shape[1], rows**2
    correlation = ((rows.T @ rows) ** 2).sum() - (squares.sum(axis=1) ** 2).sum()
    if correlation <= 0:
        return np.empty((len(rows), 0))
    products = (squares.sum(axis=0) ** 2).sum() - (squares**2).sum()
    noise = (points * products - correlation) / (points - 1)
    # Some shrinkage must stay, since errors that add up have no inverse covariance.
    return np.asarray(rows * np.sqrt(1 - np.clip(noise / correlation, 1e-6, 1)))


def _centred(errors: Floats) -> Floats:
    return np.asarray(errors - mean_of(errors, 1)[:, None])
