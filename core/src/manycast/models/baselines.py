"""Naive, seasonal naive, mean and drift, with their textbook normal intervals.

All four work on every series at once, skip missing values and need a single point.
"""

from abc import abstractmethod
from dataclasses import replace

import numpy as np
from pydantic import PositiveInt

from manycast.contract.forecast import Forecast, Future
from manycast.contract.models import Capabilities, DirectModel, Task
from manycast.contract.panel import Floats, Ints, Panel, ratio

# With fewer errors than this, their spread alone says too little about the next one.
_FEW_ERRORS = 6


class Baseline(DirectModel):
    """A simple forecast with a normal distribution, worked out for all series at once."""

    regression: bool = True
    """Whether known covariates are regressed out first. If not, they are ignored."""

    def capabilities(self, task: Task) -> Capabilities:
        return Capabilities(
            vectorised=True,
            safe=True,
            reusable=True,
            quantiles=True,
            known=not self.regression,
            categories=True,
            missing=True,
            any_scale=True,
        )

    def forecast(self, history: Panel, future: Future, task: Task) -> Forecast:
        steps = np.arange(1, future.horizon + 1)
        return Forecast.normal(*self.moments(history, steps, task), task.quantiles)

    @abstractmethod
    def moments(self, history: Panel, steps: Ints, task: Task) -> tuple[Floats, Floats]:
        """The mean and standard deviation, each as (series, step)."""


class Naive(Baseline):
    """The last value."""

    def moments(self, history: Panel, steps: Ints, task: Task) -> tuple[Floats, Floats]:
        last, age = _last_observed(history)
        deviation = _deviation(history, history.changes(1))[:, None] * np.sqrt(age[:, None] + steps)
        return np.repeat(last[:, None], len(steps), axis=1), deviation


class SeasonalNaive(Baseline):
    """The last observed value at the same point of the season, or else the last value."""

    season: PositiveInt | None = None
    """The season's length. The default is the data's first, where two of them fit."""

    def moments(self, history: Panel, steps: Ints, task: Task) -> tuple[Floats, Floats]:
        mean, deviation = Naive().moments(history, steps, task)
        season = self.season or task.seasons[0]
        needed = season if self.season else 2 * season
        rows = np.flatnonzero(history.lengths >= needed)
        if season == 1 or not len(rows):
            return mean, deviation
        long = history.take(rows)

        # For each series and point of the season: the fewest steps back to an observed value.
        searched = long.tail(np.where(long.observed < long.lengths, long.lengths, season))
        back, seen = searched.steps_to_origin(), ~np.isnan(searched.values)
        slot = np.repeat(np.arange(len(long)), searched.lengths) * season + back % season
        nearest = np.full(len(long) * season, np.inf)
        np.minimum.at(nearest, slot[seen], back[seen].astype(float))
        nearest = nearest.reshape(-1, season)[:, -steps % season]

        found = np.isfinite(nearest)
        nearest = np.where(found, nearest, 0)
        value = long.values[long.offsets[1:, None] - 1 - nearest.astype(np.int64)]
        spread = _deviation(long, long.changes(season))[:, None]
        mean[rows] = np.where(found, value, mean[rows])
        cycles = (nearest + steps) / season
        deviation[rows] = np.where(found, spread * np.sqrt(cycles), deviation[rows])
        return mean, deviation


class Mean(Baseline):
    """The mean of the history."""

    def moments(self, history: Panel, steps: Ints, task: Task) -> tuple[Floats, Floats]:
        mean = history.mean(history.values)
        errors = history.values - history.spread_out(mean)
        deviation = _deviation(history, errors, estimated=1) * np.sqrt(1 + 1 / history.observed)
        flat = np.ones(len(steps))
        return mean[:, None] * flat, deviation[:, None] * flat


class Drift(Baseline):
    """A line through the first and last observed values."""

    def moments(self, history: Panel, steps: Ints, task: Task) -> tuple[Floats, Floats]:
        last, age = _last_observed(history)
        back = np.where(np.isnan(history.values), 0, history.steps_to_origin())
        oldest = history.reduce(np.maximum, back, 0)
        first = history.values[history.offsets[1:] - 1 - oldest.astype(np.int64)]
        span = np.maximum(oldest - age, 1)
        slope = (last - first) / span
        ahead = age[:, None] + steps
        spread = _deviation(history, history.changes(1) - history.spread_out(slope), estimated=1)
        deviation = spread[:, None] * np.sqrt(ahead * (1 + ahead / span[:, None]))
        return last[:, None] + slope[:, None] * ahead, deviation


def with_naive_quantiles(forecast: Forecast, history: Panel, task: Task) -> Forecast:
    """Give a point forecast the spread of the best baseline, until its own errors are known."""
    steps = np.arange(1, forecast.mean.shape[1] + 1)
    rows = np.flatnonzero(history.observed)
    # A series with no history may turn out like any of the others.
    deviation = np.full(forecast.mean.shape, np.nanstd(history.values) if len(rows) else np.nan)
    some, models = history.take(rows), (Naive(), SeasonalNaive(), Mean())
    deviation[rows] = np.minimum.reduce([one.moments(some, steps, task)[1] for one in models])
    bands = Forecast.normal(forecast.mean, deviation, task.quantiles).quantiles
    return replace(forecast, quantiles=bands)


def _last_observed(history: Panel) -> tuple[Floats, Floats]:
    """Each series' last observed value, and how many steps ago it was."""
    age = history.silence()
    return history.values[history.offsets[1:] - 1 - age.astype(np.int64)], age


def _deviation(history: Panel, errors: Floats, estimated: int = 0) -> Floats:
    """The spread of each series' errors, after `estimated` parameters; wider when they are few."""
    squares = replace(history, values=errors**2)
    count = np.maximum(squares.observed - estimated, 0)
    variance = np.nan_to_num(ratio(history.reduce(np.add, np.fmax(squares.values, 0), 0), count))
    if (count >= _FEW_ERRORS).all():
        return np.sqrt(variance)
    # Gaps can leave a long series with few errors. Its own range is then a better guess than its
    # level, which is all that a very short one has to go by.
    level = history.reduce(np.fmax, np.abs(history.values))
    extent = history.reduce(np.fmax, history.values) - history.reduce(np.fmin, history.values)
    size = np.where(history.observed > _FEW_ERRORS, extent, np.where(level > 0, level, 1))
    doubt = variance * 4 / np.maximum(count, 1) + (size / 2 / (1 + count) ** 1.25) ** 2
    return np.sqrt(variance + np.where(count < _FEW_ERRORS, doubt, 0))
