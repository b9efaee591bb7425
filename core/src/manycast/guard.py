"""The exit guard: every forecast that leaves a model is finite, ordered and within bounds."""

import numpy as np

from manycast.forecast import Forecast
from manycast.panel import Bools, Floats, Panel

Bounds = tuple[float | None, float | None]


def bounds_of(history: Panel, stated: Bounds | None) -> Floats:
    """Each series' lowest and highest allowed forecast, as (series, 2)."""
    bounds = np.tile([-np.inf, np.inf], (len(history), 1))
    if stated is None:
        bounds[~(history.reduce(np.fmin, history.values) < 0), 0] = 0
        return bounds
    for side, limit in enumerate(stated):
        if limit is not None:
            bounds[:, side] = limit
    return bounds


def guard(forecast: Forecast, fallback: Forecast, bounds: Floats) -> tuple[Forecast, Bools]:
    """Take `fallback` for series that failed, sort, clip; and say which series were clipped."""
    failed = forecast.fell_back()
    mean = np.where(failed[:, None], fallback.mean, forecast.mean)
    bands = np.sort(np.where(failed[:, None, None], fallback.bands, forecast.bands), axis=-1)
    low, high = bounds[:, :1], bounds[:, 1:]
    outside = (np.minimum(mean, bands[..., 0]) < low) | (np.maximum(mean, bands[..., -1]) > high)
    low_3d, high_3d = low[..., None], high[..., None]
    # A fallback has no paths to put in place of the failed ones.
    paths = None if forecast.paths is None or failed.any() else forecast.paths.clip(low_3d, high_3d)
    safe = Forecast(mean.clip(low, high), bands.clip(low_3d, high_3d), forecast.failures, paths)
    return safe, outside.any(axis=1)


def with_failures_marked(forecast: Forecast) -> Forecast:
    """Make NaN and `failures` agree: a series with either gets both."""
    unexplained = dict.fromkeys(np.flatnonzero(~forecast.finite()).tolist(), "not finite")
    failures = unexplained | dict(forecast.failures)
    if not failures:
        return forecast
    blank = np.zeros((len(forecast), 1))
    blank[list(failures)] = np.nan
    masked = forecast.rescaled(1.0, blank)
    return Forecast(masked.mean, masked.quantiles, failures, masked.paths)
