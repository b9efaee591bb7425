"""Ordinary and seasonal differences."""

from abc import abstractmethod

import numpy as np
from pydantic import PositiveInt

from manycast import (
    Changed,
    Floats,
    Forecast,
    Future,
    Ints,
    Panel,
    Task,
    Transform,
    normal_scores,
    unexplained,
    with_paths_of,
)
from manycast_transforms.accumulation import deviation_of_sums
from manycast_transforms.flat import divided, means, phases, series_of, variance
from manycast_transforms.spread import SOME_LEVELS, deviation_of, widened

# The spread of fewer changes says too little about that of their sum.
_FEWEST_CHANGES = 4


class Lagged(Transform):
    """The base of transforms that subtract the value from some steps earlier."""

    levels = SOME_LEVELS

    @abstractmethod
    def steps(self, task: Task) -> int: ...

    def apply(self, history: Panel, future: Future, task: Task, learned: Floats) -> Changed:
        # A promotion is a step up and a step down in differences, which a model could not match.
        rest, effect = unexplained(history, future, task)
        lag = self.steps(task)
        changes = rest.changes(lag)
        last, age = _anchors(rest, lag)
        usable = np.isfinite(age).all(axis=1)
        usable &= rest.reduce(np.add, ~np.isnan(changes)) >= _FEWEST_CHANGES
        age = np.where(usable[:, None], age, 0)
        chain = np.arange(future.horizon) % lag

        def undo(forecast: Forecast) -> Forecast:
            # Where the last values are missing, the usual change bridges the gap, at some doubt.
            start = last + age * rest.mean(changes)[:, None]
            doubt = np.minimum(
                age * variance(rest, changes)[:, None], 2 * variance(rest, rest.values)[:, None]
            )
            noise = _without_season(rest, changes, task.seasons[0]) if lag == 1 else changes
            summed = _summed(forecast, rest, noise, lag, task)
            summed = summed.rescaled(1.0, start[:, chain] + effect)
            return widened(summed, doubt[:, chain], task.quantiles)

        failures = dict.fromkeys(np.flatnonzero(~usable).tolist(), "too short")
        return Changed(changes, undo, failures, explained=True)


class Difference(Lagged):
    """The change from one step to the next."""

    lag: PositiveInt = 1
    """How many steps apart the two values lie."""

    def steps(self, task: Task) -> int:
        return self.lag


class SeasonalDifference(Lagged):
    """The change over one season."""

    season: PositiveInt | None = None
    """The season's length. The default is the data's first."""

    def steps(self, task: Task) -> int:
        return self.season or task.seasons[0]


def _anchors(history: Panel, lag: int) -> tuple[Floats, Floats]:
    """For each of the next `lag` steps: the value that it builds on, and the lags missed since."""
    seen = ~np.isnan(history.values)
    nearest = np.full(len(history) * lag, np.inf)
    np.minimum.at(nearest, phases(history, lag)[seen], history.steps_to_origin()[seen] * 1.0)
    back = nearest.reshape(-1, lag)[:, ::-1]
    found: Ints = history.offsets[1:, None] - 1 - np.nan_to_num(back, posinf=0).astype(np.int64)
    return history.values[found], np.floor(back / lag)


def _without_season(history: Panel, changes: Floats, season: int) -> Floats:
    """Less the seasonal pattern where there plainly is one, since that is no part of an error."""
    phase = phases(history, season)
    rest = changes - means(phase, len(history) * season, changes)[phase]
    free = history.reduce(np.add, ~np.isnan(changes)) - season
    left, whole = variance(history, rest), variance(history, changes)
    plain = (free >= season) & ((whole - left) * free > 4 * left * (season - 1))
    rest *= history.spread_out(np.sqrt(divided(free + season, free, 1)))
    return np.where(plain[series_of(history)], rest, changes)


def _summed(forecast: Forecast, history: Panel, noise: Floats, lag: int, task: Task) -> Forecast:
    """The forecast of the running sum of every `lag`th step."""
    own, horizon = deviation_of(forecast, task.quantiles), forecast.mean.shape[1]

    def chains(steps: Floats) -> Floats:
        padded = np.pad(steps, ((0, 0), (0, -horizon % lag)), "edge")
        return padded.reshape(len(steps), -1, lag)

    def flat(steps: Floats) -> Floats:
        return steps.reshape(len(steps), -1)[:, :horizon]

    mean = flat(chains(forecast.mean).cumsum(axis=1))
    deviation = flat(deviation_of_sums(chains(own), history, noise)) if horizon > lag else own
    # The first step keeps the model's shape. Skew fades from a sum as one over the root of terms.
    kept = 1 / np.sqrt(np.arange(horizon) // lag + 1)
    shaped = (forecast.bands - forecast.mean[..., None]) * (kept * divided(deviation, own))[
        ..., None
    ]
    normal = (deviation * np.where(own > 0, 1 - kept, 1))[..., None] * normal_scores(task.quantiles)
    summed = Forecast(mean, mean[..., None] + shaped + normal)
    if forecast.paths is None:
        return summed
    paths = forecast.paths.copy()
    for step in range(lag, horizon):
        paths[:, step] += paths[:, step - lag]
    bands = np.moveaxis(np.quantile(paths, task.quantiles, axis=-1), 0, -1)
    return with_paths_of(Forecast(mean, bands, paths=paths), summed, task.quantiles)
