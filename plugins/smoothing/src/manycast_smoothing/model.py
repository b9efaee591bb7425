"""`use: smoothing`."""

from collections.abc import Iterator
from itertools import product
from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field

from manycast import Capabilities, DirectModel, Floats, Forecast, Future, Ints, Panel, Task
from manycast_smoothing.family import TEMPER, Fit, Trend, fit_family
from manycast_smoothing.lumpy import lumpiness, restrained
from manycast_smoothing.spaces import Space, spaces

_NONE, _THETA, _DRIFT = Trend(0, 0, 1, 0), Trend(0.5, 0, 1, 1), Trend(1, 0, 1, 1)
_DAMPED = (Trend(1, 0.05, 0.98, 2), Trend(1, 0.2, 0.9, 2))
_TRENDS = {
    "auto": (_NONE, _THETA, _DRIFT, *_DAMPED),
    "none": (_NONE,),
    "theta": (_THETA,),
    "damped": _DAMPED,
}
_SHORTEST, _POINTS, _SEASONS = 4, 300, 4
# A second season longer than this has too many points to learn, and too much time to read.
_LONGEST_SECOND = 350
# Series are taken this many at a time, so that their states stay in the processor's cache.
_BATCH = 300
# Below this share of its mean, a value is too near zero for relative errors.
_LEAST_POSITIVE = 0.01
# Growth by a percentage is costly to get wrong, so it must fit better by this log-likelihood;
# by less where several seasons show it, which grow in proportion too.
_GROWTH_COST, _SEASONAL_GROWTH_COST = 8.0, 1.5
# One-step errors say only so much of which space forecasts better, however many there are.
_POINTS_TO_JUDGE = 100


class _Candidate(NamedTuple):
    rows: Ints
    score: Floats
    forecast: Forecast
    deviation: Floats
    """Of the first step, in the units of its space."""


class Smoothing(DirectModel):
    """Exponential smoothing, averaged over a grid of models by how well each fits."""

    trend: Literal["auto", "none", "damped", "theta"] = "auto"
    """`auto` weighs no trend, fixed drifts and damped trends. `theta` is half the overall slope."""
    history: int | None = Field(None, ge=_SHORTEST)
    """How many of the latest points it reads. The default is 300, or four of the longest season."""

    def capabilities(self, task: Task) -> Capabilities:
        return Capabilities(
            quantiles=True, known=True, categories=True, missing=True, shortest=_SHORTEST, safe=True
        )

    def forecast(self, history: Panel, future: Future, task: Task) -> Forecast:
        first, *others = task.seasons
        periods = sorted({1, first, *(other for other in others if other <= _LONGEST_SECOND)})
        points = self.history or max(_POINTS, _SEASONS * periods[-1])
        # Gaps must not leave a series with too little to read.
        kept = np.where(history.tail(points).observed < _SHORTEST, history.lengths, points)
        order = np.argsort(-np.minimum(history.lengths, kept), kind="stable")
        parts = []
        for rows in np.array_split(order, -(-len(order) // _BATCH)):
            own = history.take(rows)
            found = [
                _averaged(list(self._candidates(space, periods, task)), len(rows), task)
                for space in spaces(own, future.take(rows), task, kept[rows])
            ]
            if len(found) > 1:
                level, logs = found
                read = own.tail(kept[rows])
                lumpy = lumpiness(read, logs.deviation)
                ahead = restrained(logs.forecast, level.forecast.mean, read, lumpy, task.quantiles)
                evidence = np.minimum(_POINTS_TO_JUDGE / read.observed, 1)
                is_seasonal = (first > 1) & (read.observed >= _SEASONS * first)
                cost = np.where(is_seasonal, _SEASONAL_GROWTH_COST, _GROWTH_COST)
                odds = (logs.score - level.score) * evidence - cost / TEMPER
                found = [
                    level._replace(score=0 * level.score),
                    logs._replace(score=odds, forecast=ahead),
                ]
            parts.append((rows, _averaged(found, len(rows), task).forecast))
        return Forecast.assemble(len(history), future.horizon, parts)

    def _candidates(self, space: Space, periods: list[int], task: Task) -> Iterator[_Candidate]:
        """Each family's forecast in one space, whose series are the longest first."""
        history, lengths = space.history, space.history.lengths
        values = np.full((len(history), lengths[0]), np.nan)
        values[np.arange(lengths[0]) < lengths[:, None]] = history.values
        unit = np.nanmean(np.abs(values), axis=1, keepdims=True)
        unit[unit == 0] = 1
        values /= unit
        positive = (np.nanmin(values, axis=1) > _LEAST_POSITIVE) & (not space.logged)
        # Likelihoods can be compared only in the target's own units.
        offset = (space.offset - history.observed * np.log(unit[:, 0])) / TEMPER
        for period, multiplicative in product(periods, (False, True)):
            rows = np.flatnonzero((lengths >= 2 * period) & (positive | (not multiplicative)))
            if len(rows):
                own, trends = values[rows, : lengths[rows[0]]], _TRENDS[self.trend]
                fit = fit_family(own, lengths[rows], period, multiplicative, trends, task.horizon)
                forecast = _restored(fit, multiplicative, unit[rows], space, rows, task)
                deviation = unit[rows, 0] * fit.deviation[:, 0]
                yield _Candidate(space.rows[rows], fit.score + offset[rows], forecast, deviation)


def _restored(
    fit: Fit, multiplicative: bool, unit: Floats, space: Space, rows: Ints, task: Task
) -> Forecast:
    """In the target's units, with the covariates' effect put back."""
    mean, effect = unit * fit.mean, space.effect[rows]
    if space.logged:
        deviation = unit * fit.deviation
        logs = Forecast.normal(mean + effect, deviation, task.quantiles)
        # A wide lognormal's mean lies in a tail that no fit can vouch for.
        excess = np.minimum(deviation, 1) ** 2 / 2
        highest = space.ceiling[rows, None]
        return Forecast(
            np.exp(np.minimum(logs.mean + excess, highest)),
            np.exp(np.minimum(logs.bands, highest[..., None])),
        )
    if not multiplicative:
        return Forecast.normal(mean + effect, unit * fit.deviation, task.quantiles)
    logs = Forecast.normal(np.log(mean), np.sqrt(np.log1p(fit.deviation**2)), task.quantiles)
    return Forecast(mean + effect, np.exp(logs.bands) + effect[..., None])


def _averaged(candidates: list[_Candidate], series: int, task: Task) -> _Candidate:
    """Their blend. A series that none covers gets zeros, and a score of minus infinity."""
    weights = np.full((len(candidates), series), -np.inf)
    for index, (rows, score, *_) in enumerate(candidates):
        weights[index, rows] = score
    whole = np.logaddexp.reduce(weights, axis=0)
    weights = np.exp(weights - np.where(np.isfinite(whole), whole, 0))
    mean, deviation = np.zeros((series, task.horizon)), np.zeros(series)
    bands = np.zeros((*mean.shape, len(task.quantiles)))
    for weight, (rows, _, forecast, own) in zip(weights, candidates, strict=True):
        mean[rows] += weight[rows, None] * forecast.mean
        bands[rows] += weight[rows, None, None] * forecast.bands
        deviation[rows] += weight[rows] * own
    return _Candidate(np.arange(series), whole, Forecast(mean, bands), deviation)
