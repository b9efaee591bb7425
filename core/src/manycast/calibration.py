"""Conformal calibration: stretching quantiles about the median until past errors fit them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from manycast.contracts import Outcomes
from manycast.forecast import Forecast
from manycast.panel import Bools, Floats, ratio

# How many independent errors on one side it takes to move halfway to what they suggest.
_ERRORS_TO_TRUST = 6
_ERRORS_TO_TRUST_STEPS = 100
_STRETCH_LIMIT = 100.0
# One fold cannot tell a wild period from a narrow model, however many series it has. A miss of
# this size in logarithms, divided by the number of folds, is mostly believed.
_PERIOD_NOISE = 1.2


def learn_stretch(outcomes: Outcomes, forecast: Forecast, usable: Bools, credible: bool) -> Floats:
    """The factor on each quantile's distance from the median, as (step, level).

    Each side is measured on the errors that fell on it. The median stays where it is: a few
    origins tell how large errors are, but their sign is mostly a shock that all series shared.
    `credible` quantiles are the model's own, and are not given up for one odd period.
    """
    horizon = outcomes.actual.shape[1]
    median = forecast.median(outcomes.levels)[usable]
    errors = outcomes.actual[usable] - median
    # A series that repeats itself exactly has no scale, and only rounding for errors and widths.
    exact = np.isnan(outcomes.scale[usable])
    # Steps 1, 2, 3-4, 5-8 and so on share a factor.
    bucket = np.ceil(np.log2(np.arange(1, horizon + 1))).astype(int)
    stretch = np.zeros((horizon, len(outcomes.levels)))
    scored = outcomes.fold[usable][~np.isnan(errors).all(axis=1)]
    noise = credible * (_PERIOD_NOISE / max(len(np.unique(scored)), 1)) ** 2
    for column, level in enumerate(outcomes.levels):
        if level == 0.5:
            continue
        reach = ratio(errors, forecast.bands[usable, :, column] - median)
        reach[exact] = np.nan
        share = abs(2 * level - 1)
        pooled = _log_stretch(reach, share, 0.0, _ERRORS_TO_TRUST, noise)
        for steps in (bucket == index for index in range(bucket[-1] + 1)):
            stretch[steps, column] = _log_stretch(
                reach[:, steps], share, pooled, _ERRORS_TO_TRUST_STEPS, noise
            )
    return np.exp(stretch)


def _log_stretch(
    reach: Floats, share: float, prior: float, errors_to_trust: float, noise: float
) -> float:
    """The log of the reach that holds `share` of one side's errors, drawn towards `prior`."""
    on_this_side = reach > 0
    if not on_this_side.any():
        return prior
    found = np.quantile(reach[on_this_side], share, method="weibull")
    found = np.log(np.clip(found, 1 / _STRETCH_LIMIT, _STRETCH_LIMIT))
    # The errors along one forecast move together, so they count for less than their number.
    errors = np.sqrt(on_this_side.sum(axis=1)).sum()
    move = found - prior
    # A small move may be only the period's doing, and a large one cannot be.
    real = 1 - np.exp(-(move**2) / noise) if noise else 1
    return float(prior + move * real * errors / (errors + errors_to_trust))


def stretched(
    forecast: Forecast, stretch: Floats, usable: Bools, levels: Sequence[float]
) -> Forecast:
    median = forecast.median(levels)[..., None]
    moved = median + (forecast.bands - median) * stretch[: median.shape[1]]
    paths = forecast.paths
    if paths is not None:
        # A path moves as the quantiles on its side of the median do.
        sides = (np.less(levels, 0.5), np.greater(levels, 0.5))
        below, above = (
            stretch[: median.shape[1], side].mean(axis=1, keepdims=True) if side.any() else 1
            for side in sides
        )
        widened = median + (paths - median) * np.where(paths < median, below, above)
        paths = np.where(usable[:, None, None], widened, paths)
    bands = np.where(usable[:, None, None], moved, forecast.bands)
    return replace(forecast, quantiles=bands, paths=paths)
