"""Conformal calibration: scaling quantiles about the median until past errors fit them."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from manycast.contract.evaluators import Outcomes
from manycast.contract.forecast import Forecast
from manycast.contract.panel import Bools, Floats, ratio

# How many independent errors on one side it takes to move halfway to what they suggest.
_ERRORS_TO_TRUST = 6
_ERRORS_TO_TRUST_STEPS = 100
_SCALE_LIMIT = 100.0
_FOLDS_TO_TRUST, _ADAPTIVE_LIMITS = 3, (0.3, 3.0)
# One fold cannot tell a wild period from a narrow model, however many series it has. A miss of
# this size in logarithms, divided by the number of folds, is mostly believed.
_PERIOD_NOISE = 1.2


def fit_conformal_scale(
    outcomes: Outcomes, forecast: Forecast, usable: Bools, credible: bool
) -> Floats:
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
    scale = np.zeros((horizon, len(outcomes.levels)))
    scored = outcomes.fold[usable][~np.isnan(errors).all(axis=1)]
    noise = credible * (_PERIOD_NOISE / max(len(np.unique(scored)), 1)) ** 2
    for column, level in enumerate(outcomes.levels):
        if level == 0.5:
            continue
        scores = ratio(errors, forecast.bands[usable, :, column] - median)
        scores[exact] = np.nan
        share = abs(2 * level - 1)
        pooled = _log_scale(scores, share, 0.0, _ERRORS_TO_TRUST, noise)
        for steps in (bucket == index for index in range(bucket[-1] + 1)):
            scale[steps, column] = _log_scale(
                scores[:, steps], share, pooled, _ERRORS_TO_TRUST_STEPS, noise
            )
    return np.exp(scale)


def _log_scale(
    scores: Floats, share: float, prior: float, errors_to_trust: float, noise: float
) -> float:
    """The log of the quantile `share` of one side's conformity scores, drawn towards `prior`."""
    on_this_side = scores > 0
    if not on_this_side.any():
        return prior
    found = np.quantile(scores[on_this_side], share, method="weibull")
    found = np.log(np.clip(found, 1 / _SCALE_LIMIT, _SCALE_LIMIT))
    # The errors along one forecast move together, so they count for less than their number.
    errors = np.sqrt(on_this_side.sum(axis=1)).sum()
    move = found - prior
    # A small move may be only the period's doing, and a large one cannot be.
    real = 1 - np.exp(-(move**2) / noise) if noise else 1
    return float(prior + move * real * errors / (errors + errors_to_trust))


def adaptive_scale(outcomes: Outcomes, forecast: Forecast, series: int) -> Floats:
    """The factor that makes each series' interval hold its own latest errors, as (series,).

    It goes by the interval nearest to 80%. No series' factor depends on another's errors.
    """
    levels, scale = np.array(outcomes.levels), np.ones(series)
    low, high = (int(np.abs(levels - level).argmin()) for level in (0.1, 0.9))
    if not levels[low] < 0.5 < levels[high]:
        return scale
    median = forecast.median(outcomes.levels)[..., None]
    sides = ratio(outcomes.actual[..., None] - median, forecast.bands[..., [low, high]] - median)
    scores = np.where(forecast.fell_back()[:, None], np.nan, sides.max(axis=-1))
    order = np.argsort(outcomes.series, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(outcomes.series[order])) + 1):
        scored = ~np.isnan(scores[rows])
        if folds := scored.any(axis=1).sum():
            own = scores[rows][scored]
            found = np.quantile(own, levels[high] - levels[low], method="weibull")
            trust = folds / (folds + _FOLDS_TO_TRUST + _ERRORS_TO_TRUST / len(own) ** 0.5)
            scale[outcomes.series[rows[0]]] = np.clip(found, *_ADAPTIVE_LIMITS) ** trust
    return scale


def calibrated(
    forecast: Forecast, scale: Floats, usable: Bools, levels: Sequence[float]
) -> Forecast:
    """Move the `usable` series' quantiles by the factors, and their sample paths with them.

    `scale` is (step, level), or broadcasts to (series, step, level).
    """
    median, bands = forecast.median(levels)[..., None], forecast.bands
    factors, rows = scale[..., : median.shape[1], :], usable[:, None, None]
    moved, paths = np.where(rows, median + (bands - median) * factors, bands), forecast.paths
    if paths is not None:
        mapped = _mapped(paths, np.sort(bands), np.sort(moved), factors, levels)
        paths = np.where(rows, mapped, paths)
    return replace(forecast, quantiles=moved, paths=paths)


def with_paths_of(source: Forecast, forecast: Forecast, levels: Sequence[float]) -> Forecast:
    """Give `forecast` any sample paths of `source`, moved from its quantiles onto the other's."""
    if source.paths is None:
        return forecast
    old, new = np.sort(source.bands), np.sort(forecast.bands)
    wider = np.nan_to_num(ratio(np.ptp(new, -1), np.ptp(old, -1)), nan=1)[..., None]
    return replace(forecast, paths=_mapped(source.paths, old, new, wider, levels))


def _mapped(
    paths: Floats, old: Floats, new: Floats, factors: Floats, levels: Sequence[float]
) -> Floats:
    """Quantile mapping: a path keeps its place between the quantiles on either side of it.

    Beyond the outermost quantiles, its distance from them is multiplied by their factors.
    """
    mapped = new[..., :1] + factors[..., :1] * np.minimum(paths - old[..., :1], 0)
    mapped += factors[..., -1:] * np.maximum(paths - old[..., -1:], 0)
    shares = (paths.argsort().argsort() + 0.5) / paths.shape[-1]
    for left, (level, following) in enumerate(pairwise(levels)):
        low, high = old[..., left, None], old[..., left + 1, None]
        # Quantiles that were equal may part, and then the paths that lay on them part by rank.
        by_rank = np.where(paths == low, (shares - level) / (following - level), paths > low)
        place = np.where(high > low, ratio(paths - low, high - low), by_rank)
        mapped += place.clip(0, 1) * (new[..., left + 1, None] - new[..., left, None])
    return np.asarray(mapped)
