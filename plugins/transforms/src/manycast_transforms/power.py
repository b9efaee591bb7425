"""The logarithm and Box-Cox powers."""

from abc import abstractmethod
from dataclasses import replace
from functools import partial
from typing import Annotated

import numpy as np
from pydantic import Field

from manycast import Changed, Floats, Forecast, Future, Panel, Task, Transform, normal_scores
from manycast_transforms.flat import divided, means, series_of
from manycast_transforms.smearing import smeared_mean

_POWERS = np.linspace(0, 1, 21)
# A model's guess at the spread of fewer values is not safe to exponentiate.
_FEWEST_VALUES = 3
# Series are padded to one length for the mean, so only this many are taken at once.
_BATCH = 500


class Power(Transform):
    """The base of the logarithm and the Box-Cox transform."""

    levels = (0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975)

    shift: float | None = None
    """Added first. By default 0, unless the logarithm meets a zero: then 1 for whole numbers, and
    otherwise half the smallest positive value."""

    @abstractmethod
    def powers(self, history: Panel, task: Task) -> Floats: ...

    def learn(self, history: Panel, task: Task) -> Floats:
        values, powers = history.values, self.powers(history, task)
        if self.shift is not None:
            return np.column_stack([powers, np.full(len(history), self.shift)])
        whole = history.reduce(np.add, values > np.floor(values)) == 0
        needed = (powers == 0) & (history.reduce(np.fmin, values) == 0)
        shifts = np.where(whole, 1, _least_positive(history, values) / 2)
        return np.column_stack([powers, np.where(needed, shifts, 0)])

    def apply(self, history: Panel, future: Future, task: Task, learned: Floats) -> Changed:
        powers, shifts = learned.T
        values, power = history.values + history.spread_out(shifts), history.spread_out(powers)
        failures = dict.fromkeys(np.flatnonzero(history.observed < _FEWEST_VALUES), "too short")
        for row in np.flatnonzero(history.reduce(np.fmin, values) < 0):
            failures[row] = "a negative value, which has no logarithm or power; give a `shift`"
        # A first zero may come after the fit, which settled on no shift.
        floor = history.spread_out(_least_positive(history, values) / 2)
        logs = np.log(np.where(values <= 0, floor, values))
        changed = np.where(power == 0, logs, divided(np.abs(values) ** power, power))
        changed = np.where(np.isnan(values), np.nan, changed)

        def undo(forecast: Forecast) -> Forecast:
            return _undo(forecast, replace(history, values=changed), future, task, powers, shifts)

        return Changed(changed, undo, {int(row): why for row, why in failures.items()})


class Log(Power):
    """The logarithm, so that effects and errors are proportional."""

    def powers(self, history: Panel, task: Task) -> Floats:
        return np.zeros(len(history))


class BoxCox(Power):
    """A power between the logarithm and no change."""

    power: Annotated[float, Field(ge=0, le=2)] | None = Field(None, alias="lambda")
    """0 is the logarithm and 1 no change; below 0 the mean would be infinite. By default each
    series gets the one from 0 to 1 that best evens out its spread (Guerrero's method)."""

    def powers(self, history: Panel, task: Task) -> Floats:
        if self.power is not None:
            return np.full(len(history), self.power)
        return guerrero(history, history.values + (self.shift or 0), task)


def guerrero(history: Panel, values: Floats, task: Task) -> Floats:
    """The power under which deviation over mean^(1 - power) varies least between seasons."""
    width = np.maximum(task.season(history.lengths), 2)
    blocks = -(-history.lengths // width)
    series, count = series_of(history), int(blocks.sum())
    block = (np.cumsum(blocks) - blocks)[series] + history.steps_to_origin() // width[series]
    owner = np.repeat(np.arange(len(history)), blocks)
    level = means(block, count, values)
    spread = np.sqrt(means(block, count, (values - level[block]) ** 2))
    seen = np.bincount(block, ~np.isnan(values), count)
    # The oldest block is seldom whole, and would hold only part of the season's swing.
    usable = (np.bincount(block) == width[owner]) & (2 * seen > width[owner]) & (level > 0)
    owner, level, spread = owner[usable], level[usable], spread[usable]

    def variation(power: float) -> Floats:
        ratios = spread / level ** (1 - power)
        centre = means(owner, len(history), ratios)
        return divided(means(owner, len(history), (ratios - centre[owner]) ** 2), centre**2)

    # From the top, so that a series that gives no evidence is left as it is.
    best: Floats = _POWERS[::-1][np.argmin([variation(power) for power in _POWERS[::-1]], axis=0)]
    return best


def _least_positive(history: Panel, values: Floats) -> Floats:
    return np.nan_to_num(history.reduce(np.fmin, np.where(values > 0, values, np.nan)), nan=1e-12)


def _inverse(values: Floats, powers: Floats) -> Floats:
    """Of an array whose first axis is the series."""
    result, wide = np.empty_like(values), (-1, *[1] * (values.ndim - 1))
    logged = powers == 0
    power = powers[~logged].reshape(wide)
    result[logged] = np.exp(values[logged])
    result[~logged] = np.maximum(power * values[~logged], 0) ** (1 / power)
    return result


def _undo(
    forecast: Forecast, changed: Panel, future: Future, task: Task, powers: Floats, shifts: Floats
) -> Forecast:
    """Quantiles and paths go through a rising function as they are, but the mean does not."""
    scores, columns = normal_scores(Power.levels), np.searchsorted(task.quantiles, Power.levels)
    deviation = forecast.bands[..., columns] @ scores / (scores @ scores)
    mean, usable = np.full_like(deviation, np.nan), np.flatnonzero(forecast.finite())
    for start in range(0, len(usable), _BATCH):
        rows = usable[start : start + _BATCH]
        inverse = partial(_inverse, powers=powers[rows])
        own = changed.take(rows), future.take(rows), task
        mean[rows] = smeared_mean(forecast.mean[rows], deviation[rows], *own, powers[rows], inverse)
    paths = None if forecast.paths is None else _inverse(forecast.paths, powers)
    shifted = Forecast(mean, _inverse(forecast.bands, powers), paths=paths)
    return shifted.rescaled(1.0, -shifts[:, None])
