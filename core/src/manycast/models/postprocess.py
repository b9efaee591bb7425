"""The last step for every model's forecast, which makes it finite, ordered and bounded."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from manycast.contract.forecast import TOO_SHORT, Forecast
from manycast.contract.panel import Bools, Floats, Panel

Bounds = tuple[float | None, float | None]
_FEWEST_MISSED = 3


def bounds_of(history: Panel, stated: Bounds | None) -> Floats:
    """Each series' lowest and highest allowed forecast, as (series, 2)."""
    ends = zip(stated or (None, None), (-np.inf, np.inf), strict=True)
    bounds = np.tile([free if end is None else float(end) for end, free in ends], (len(history), 1))
    if stated is None:
        low, high = (history.reduce(end, history.values) for end in (np.fmin, np.fmax))
        bounds[~(low < 0), 0] = 0
        for whole in (100, 1):
            rows = np.flatnonzero((high > 0.8 * whole) & ~((low < 0) | (high > whole)).any())
            if len(rows):
                bounds[rows[_stays_under(history.take(rows), whole)], 1] = whole
    return bounds


def _stays_under(history: Panel, limit: float) -> Bools:
    """Flag the shares: series whose usual changes would often have taken them over the limit."""
    # Whole seasons apart, since a seasonal peak is not on its way to anywhere.
    season, values = history.calendar.seasons[0], history.values
    lags = season * np.clip(history.lengths // (6 * season), 1, max(24 // season, 1))
    reach = history.spread_out(np.sqrt(history.mean(history.changes(lags) ** 2)))
    missed = (values + reach > limit) & (history.steps_to_origin() >= history.spread_out(lags))
    # Sales that have never been more than 1 are no share.
    is_count = history.reduce(np.add, (values > 0) & (values < limit), 0) == 0
    return np.asarray((history.reduce(np.add, missed, 0) >= _FEWEST_MISSED) & ~is_count)


def postprocess(
    forecast: Forecast, fallback: Forecast, bounds: Floats, levels: Sequence[float]
) -> tuple[Forecast, Bools]:
    """Take `fallback` for series that failed, sort, clip; and say which series were clipped."""
    failed = forecast.fell_back()
    mean = np.where(failed[:, None], fallback.mean, forecast.mean)
    bands = np.sort(np.where(failed[:, None, None], fallback.bands, forecast.bands), axis=-1)
    low, high = bounds[:, :1], bounds[:, 1:]
    outside = (np.minimum(mean, bands[..., 0]) < low) | (np.maximum(mean, bands[..., -1]) > high)
    low_3d, high_3d = low[..., None], high[..., None]
    paths = None
    if forecast.paths is not None:
        paths = _completed(forecast.paths, Forecast(mean, bands), levels).clip(low_3d, high_3d)
    safe = Forecast(mean.clip(low, high), bands.clip(low_3d, high_3d), forecast.failures, paths)
    return safe, outside.any(axis=1)


def _completed(paths: Floats, forecast: Forecast, levels: Sequence[float]) -> Floats:
    """Series with no paths of their own, such as those that fell back, follow their quantiles."""
    rows, count = np.flatnonzero(~np.isfinite(paths).all(axis=(1, 2))), paths.shape[-1]
    if not len(rows):
        return paths
    lacking = forecast.take(rows)
    order = np.random.default_rng(0).random((len(rows), 1, count)).argsort()
    drawn = np.take_along_axis(lacking.sampled(levels, count), order, axis=-1)
    whole = (lacking.bands % 1 == 0).all(axis=(1, 2), keepdims=True)
    paths = paths.copy()
    paths[rows] = np.where(whole, drawn.round(), drawn)
    return paths


def total_failure(attempts: Sequence[Forecast]) -> str:
    """Why a model failed on every series; or nothing if it did not, or all were only too short."""
    reasons = Counter(why for forecast in attempts for why in forecast.failures.values())
    if reasons.total() < sum(map(len, attempts)):
        return ""
    del reasons[TOO_SHORT]
    return reasons.most_common(1)[0][0] if reasons else ""


def with_failures_marked(forecast: Forecast) -> Forecast:
    """Make NaN and `failures` agree: a series with either gets both."""
    unexplained = dict.fromkeys(np.flatnonzero(~forecast.finite()).tolist(), "not finite")
    failures = unexplained | dict(forecast.failures)
    if not failures:
        return forecast
    blank = np.zeros((len(forecast), 1))
    blank[list(failures)] = np.nan
    return replace(forecast.rescaled(1.0, blank), failures=failures)
