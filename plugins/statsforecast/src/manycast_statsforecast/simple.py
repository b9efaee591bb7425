"""Baselines, averages and models of intermittent demand."""

from __future__ import annotations

from typing import Any

from pydantic import PositiveInt

from manycast import Capabilities, Floats, Task
from manycast_statsforecast.fitted import Estimate, Steps, Structure
from manycast_statsforecast.quantiles import interval_levels, read_quantiles
from manycast_statsforecast.series import Series
from manycast_statsforecast.wrapper import Estimator, Seasonal, Wrapper


class Drift(Wrapper):
    """The random walk with drift."""

    fewest = 4


class SeasonalNaive(Seasonal):
    """Repeats the last season."""

    def shortest(self, task: Task) -> int:
        return (self.season_length or 1) + 2


class SeasonalPool(Seasonal):
    """The conformal seasonal pool."""

    fewest = 10
    cycles = 2

    def read(self, estimator: Estimator, values: Floats, ahead: Floats | None, task: Task) -> Steps:
        # The library's `predict` draws from an unseeded generator.
        paths = estimator.simulate(task.horizon, estimator.n_samples, seed=task.seed)
        intervals = estimator._intervals_from_samples(paths, interval_levels(task.quantiles))
        return estimator.predict(task.horizon)["mean"], read_quantiles(intervals, task.quantiles)


class PointOnly(Wrapper):
    """The base of models that give no quantiles."""

    has_quantiles = False
    fewest = 2


class Croston(PointOnly):
    """Croston's method and its relatives, for intermittent demand."""

    def units(self, series: Series, task: Task) -> tuple[float, float]:
        # The library counts a negative value as a demand but leaves its size out.
        return min(float(series.values.min()), 0.0), 1.0


class SeasonalSmoothing(Seasonal):
    """Simple exponential smoothing of each point of the season."""

    has_quantiles = False
    cycles = 2


class WindowAverage(PointOnly):
    """The mean of the last few values."""

    window_size: PositiveInt | None = None
    """How many values to average. By default a season, or the horizon where there is none."""

    def shortest(self, task: Task) -> int:
        return self.window_size or self.fewest

    def arguments(self, length: int, task: Task) -> dict[str, Any]:
        usual = task.seasons[0] if task.seasons[0] > 1 else task.horizon
        return {"window_size": self.window_size or min(usual, length)}


class SeasonalWindowAverage(Seasonal):
    """The mean of the last few seasons, at each point of the season."""

    window_size: PositiveInt | None = None
    """How many seasons to average. By default three, or as many as there are."""

    has_quantiles = False

    def shortest(self, task: Task) -> int:
        if self.window_size is None:
            return self.season_length or 2
        return self.window_size * (self.season_length or task.seasons[0])

    def arguments(self, length: int, task: Task) -> dict[str, Any]:
        season = self.season(length, task)
        return {
            "season_length": season,
            "window_size": self.window_size or min(3, length // season),
        }


class Constant(Wrapper):
    """A model that forecasts a constant."""

    fewest = 1

    def capabilities(self, task: Task) -> Capabilities:
        # Anything that core did to the series would be undone on the constant, and so move it.
        return Capabilities(
            quantiles=True, counts=True, known=True, categories=True, missing=True, any_scale=True
        )

    def estimate(self, series: Series, task: Task, structure: Structure | None) -> Estimate:
        return Estimate.constant(self.build(len(series), task, {}).constant, task)
