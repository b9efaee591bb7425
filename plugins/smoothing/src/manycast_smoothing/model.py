"""`use: smoothing`."""

from itertools import product
from typing import Literal

import numpy as np
from pydantic import Field

from manycast import Capabilities, DirectModel, Floats, Forecast, Future, Ints, Panel, Task
from manycast_smoothing.family import Fit, Trend, fit_family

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


class Smoothing(DirectModel):
    """Exponential smoothing, averaged over a grid of models by how well each fits."""

    trend: Literal["auto", "none", "damped", "theta"] = "auto"
    """`auto` weighs no trend, fixed drifts and damped trends. `theta` is half the overall slope."""
    history: int | None = Field(None, ge=_SHORTEST)
    """How many of the latest points it reads. The default is 300, or four of the longest season."""

    def capabilities(self, task: Task) -> Capabilities:
        return Capabilities(quantiles=True, shortest=_SHORTEST)

    def forecast(self, history: Panel, future: Future, task: Task) -> Forecast:
        first, *others = task.seasons
        periods = sorted({1, first, *(other for other in others if other <= _LONGEST_SECOND)})
        history = history.tail(self.history or max(_POINTS, _SEASONS * periods[-1]))
        order = np.argsort(-history.lengths, kind="stable")
        batches = np.array_split(order, -(-len(order) // _BATCH))
        parts = ((rows, self._batch(history.take(rows), periods, task)) for rows in batches)
        return Forecast.assemble(len(history), future.horizon, parts)

    def _batch(self, history: Panel, periods: list[int], task: Task) -> Forecast:
        """For series in order of length, the longest first."""
        lengths = history.lengths
        values = np.full((len(history), lengths[0]), np.nan)
        values[np.arange(lengths[0]) < lengths[:, None]] = history.values
        unit = np.nanmean(np.abs(values), axis=1, keepdims=True)
        values /= np.where(unit > 0, unit, 1)
        positive = np.nanmin(values, axis=1) > _LEAST_POSITIVE

        families: list[tuple[Ints, Floats, Forecast]] = []
        for period, multiplicative in product(periods, (False, True)):
            rows = np.flatnonzero((lengths >= 2 * period) & (positive | (not multiplicative)))
            if len(rows):
                own, trends = values[rows, : lengths[rows[0]]], _TRENDS[self.trend]
                fit = fit_family(own, lengths[rows], period, multiplicative, trends, task.horizon)
                families.append((rows, fit.score, _forecast(fit, multiplicative, task)))

        weights = np.full((len(families), len(history)), -np.inf)
        for index, (rows, score, _) in enumerate(families):
            weights[index, rows] = score
        weights = np.exp(weights - weights.max(axis=0))
        weights *= unit[:, 0] / weights.sum(axis=0)
        mean = np.zeros((len(history), task.horizon))
        bands = np.zeros((*mean.shape, len(task.quantiles)))
        for weight, (rows, _, forecast) in zip(weights, families, strict=True):
            mean[rows] += weight[rows, None] * forecast.mean
            bands[rows] += weight[rows, None, None] * forecast.bands
        return Forecast(mean, bands)


def _forecast(fit: Fit, multiplicative: bool, task: Task) -> Forecast:
    if not multiplicative:
        return Forecast.normal(fit.mean, fit.deviation, task.quantiles)
    width = np.sqrt(np.log1p(fit.deviation**2))
    logs = Forecast.normal(np.log(fit.mean), width, task.quantiles)
    return Forecast(fit.mean, np.exp(logs.bands))
