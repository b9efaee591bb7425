"""The log score, of the distribution that a forecast's quantiles imply.

That distribution's normal score is linear between the quantiles, and goes on straight beyond the
outer ones. So it passes through every quantile, and is exact for a normal forecast.
"""

import numpy as np

from manycast import Evaluator, Floats, Forecast, Outcomes, normal_scores

# The least standard deviation, since equal quantiles would give an infinite score. One is a share
# of MASE's scale, and the other is that of rounding to whole numbers.
_LEAST_SHARE, _OF_ROUNDING = 0.01, 12**-0.5
# From this standard deviation on, a whole number's probability is its density.
_SMOOTH = 100


def _separated(quantiles: Floats, scores: Floats, least: Floats) -> Floats:
    """Move close quantiles (point, level) apart from the middle one, to a deviation of `least`."""
    gaps = np.maximum(np.diff(quantiles), least[:, None] * np.diff(scores))
    knots = np.pad(gaps.cumsum(axis=1), ((0, 0), (1, 0)))
    middle = [int(np.abs(scores).argmin())]
    return np.asarray(knots + (quantiles[:, middle] - knots[:, middle]))


def _normal_score(values: Floats, knots: Floats, scores: Floats) -> tuple[Floats, Floats]:
    """Each value's normal score, and the standard deviation there. Both are (point,)."""
    left = (values[:, None] > knots[:, 1:-1]).sum(axis=1)
    low, high = (knots[np.arange(len(knots)), left + side] for side in (0, 1))
    deviation = (high - low) / np.diff(scores)[left]
    return scores[left] + (values - low) / deviation, deviation


def _log_probability(low: Floats, high: Floats) -> Floats:
    """Of a standard normal variable's lying between two bounds."""
    from scipy.special import log_ndtr  # slow to import, and only small counts need it

    # The lower tail keeps its precision, so the upper one is mirrored.
    upper, lower = log_ndtr(np.minimum(high, -low)), log_ndtr(np.minimum(low, -high))
    return np.asarray(upper + np.log1p(-np.exp(lower - upper)))


def _log_score(outcomes: Outcomes, forecast: Forecast) -> tuple[Floats, float]:
    actual, scores = outcomes.actual, normal_scores(outcomes.levels)
    found = np.full(actual.shape, np.nan)
    scored = ~np.isnan(actual + outcomes.scale[:, None])
    if len(scores) < 2 or not scored.any():
        return found, 1
    values = actual[scored]
    whole = values == np.rint(values)
    least = _LEAST_SHARE * outcomes.scale.repeat(scored.sum(axis=1))
    least = np.maximum(least, _OF_ROUNDING * whole)
    # Measured from the actual value, so that a high level does not round the gaps away.
    knots = _separated(forecast.bands[scored] - values[:, None], scores, least)
    score, deviation = _normal_score(np.zeros(len(values)), knots, scores)
    losses = score**2 / 2 + np.log(deviation * np.sqrt(2 * np.pi))
    if len(counts := np.flatnonzero(whole & (deviation < _SMOOTH))):
        half, knots = np.full(len(counts), 0.5), knots[counts]
        low, high = (_normal_score(edge, knots, scores)[0] for edge in (-half, half))
        losses[counts] = -_log_probability(low, high)
    found[scored] = losses
    return found, 1


# Not a loss in core's sense: it can be negative, so no value of it is perfect.
LOG_SCORE = Evaluator.of_sums(_log_score, is_loss=False)
