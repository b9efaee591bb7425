"""Forecasts that run away after a structural break, such as a large series dropping to zero.

A break puts a series' features far beyond those that a regressor learned from, and its forecast can
then be many times anything in the history. Such a series gets a naive forecast instead.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from manycast import Bools, Floats, Forecast, Future, Panel, sparse_counts

# A break is a change of over this many times the usual one.
_BREAK = 8.0
# It is also over this many times the change a season before, since a seasonal peak may grow.
_NEW = 4.0
# A forecast may pass the range of its history by this share of it, besides following the trend.
_MARGIN = 0.25
_LATEST = 3


def without_overshoot(
    predict: Callable[[Panel, Future], Forecast],
    history: Panel,
    future: Future,
    season: int,
    levels: Sequence[float],
) -> Forecast:
    """What `predict` gives, but the latest level for each series that overshoots after a break."""
    forecast = predict(history, future)
    rows = np.flatnonzero(_overshoots(history, forecast.mean, season))
    if len(rows) and future.known:
        # A plan may rightly take a series anywhere, so it must overshoot with an ordinary one too.
        some = history.take(rows)
        ordinary = predict(some, _ordinary(some, future.take(rows)))
        rows = rows[_overshoots(some, ordinary.mean, season)]
    if not len(rows):
        return forecast
    mean, quantiles = forecast.mean.copy(), forecast.bands.copy()
    steps = np.arange(1, future.horizon + 1)
    for row in rows.tolist():
        values = _observed(history.series(row))
        # The median, so that one outlier is not taken for the new level.
        mean[row] = np.median(values[-_LATEST:])
        deviation = np.sqrt(steps * np.mean(np.diff(values) ** 2))
        quantiles[row] = Forecast.normal(mean[row], deviation, levels).bands
    counts = rows[sparse_counts(history.take(rows))]
    quantiles[counts] = np.round(np.maximum(quantiles[counts], 0))
    return replace(forecast, mean=mean, quantiles=quantiles)


def _overshoots(history: Panel, mean: Floats, season: int) -> Bools:
    """Which series have had a break, and a forecast far outside the range of their history."""
    low, high = (history.reduce(pick, history.values)[:, None] for pick in (np.fmin, np.fmax))
    excess = np.maximum(mean - high, low - mean) - _MARGIN * (high - low)
    found = excess.max(axis=1) > 0
    for row in np.flatnonzero(found).tolist():
        values = history.series(row)
        changes = np.diff(_observed(values))
        # A trend persists, so unlike a jump it shows in a median of changes.
        trend = max(abs(np.median(changes[-_LATEST:])), abs(np.median(changes)))
        is_beyond_trend = (excess[row] > 2 * trend * np.arange(1, mean.shape[1] + 1)).any()
        usual = max(trend, np.median(np.abs(changes)))
        found[row] = is_beyond_trend and _largest_jump(values, season) > _BREAK * usual
    return np.asarray(found)


def _largest_jump(values: Floats, season: int) -> float:
    """The largest change, but for those that the season before foreshadowed."""
    seen, changes = np.flatnonzero(~np.isnan(values)), np.zeros(len(values))
    changes[seen[1:]] = np.abs(np.diff(values[seen]))
    later, earlier = changes[1 + season :], changes[1:-season]
    return float(later[later > _NEW * earlier].max(initial=0))


def _observed(values: Floats) -> Floats:
    return values[~np.isnan(values)]


def _ordinary(history: Panel, future: Future) -> Future:
    """Each known covariate at its series' median throughout, or at its commonest label."""
    known = {name: column.copy() for name, column in future.known.items()}
    for name, plan in known.items():
        for row in range(len(history)):
            past = np.sort(_observed(history.known[name][history.span(row)]))
            if len(past) and name in history.categories:
                labels, counts = np.unique(past, return_counts=True)
                plan[row] = labels[counts.argmax()]
            elif len(past):
                plan[row] = past[len(past) // 2]
    return replace(future, known=known)
