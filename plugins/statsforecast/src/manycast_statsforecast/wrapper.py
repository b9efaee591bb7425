"""The one wrapper. Families of models override its small steps where the library needs help."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from pydantic import PositiveInt
from statsforecast import models

from manycast import Capabilities, Fitted, Floats, InputError, Model, Panel, Task
from manycast_statsforecast.fitted import Estimate, PerSeries, Steps, Structure
from manycast_statsforecast.quantiles import interval_levels, read_quantiles
from manycast_statsforecast.series import Columns, Regressors, Series

Estimator = Any
"""An instance of one of the library's classes, which share no typed base."""


class Wrapper(Model):
    """A StatsForecast model. Each concrete class bears the name of the library's class."""

    history: PositiveInt | None = None
    """Use only the last so many points of each series. By default, all of them."""

    has_quantiles: ClassVar[bool] = True
    takes_known: ClassVar[bool] = False
    selects: ClassVar[bool] = False
    """Whether it searches for a structure, which is then worth keeping."""
    fewest: ClassVar[int] = 3
    withheld: ClassVar[Mapping[str, str]] = {
        "alias": "a model is named by its key under `models`",
        "prediction_intervals": "use `calibrate: true` for intervals from backtest errors",
        "trace": "backends run silently",
        "verbose": "backends run silently",
    }

    def capabilities(self, task: Task) -> Capabilities:
        return Capabilities(
            quantiles=self.has_quantiles, known=self.takes_known, shortest=self.shortest(task)
        )

    def check(self, history: Panel, task: Task) -> None:
        if self.history is not None and self.history < (needed := self.shortest(task)):
            raise InputError(
                f"`history` is {self.history}, but {type(self).__name__} needs {needed} points "
                "with these options. Raise it, or leave it out."
            )

    def fit(self, history: Panel, task: Task) -> Fitted:
        fitted = PerSeries(self, task)
        # With no structure to find there is nothing to keep, so estimation waits for `predict`.
        return fitted.selected_on(history) if self.keeps_structure() else fitted

    def load(self, folder: Path, task: Task) -> Fitted:
        return PerSeries.read(folder, self, task)

    def keeps_structure(self) -> bool:
        return self.selects

    def shortest(self, task: Task) -> int:
        """The fewest points that leave it errors to size an interval by."""
        return self.fewest

    def seasons(self, length: int, task: Task) -> list[int]:
        """The seasons longer than one step that it models in a series of this length."""
        return []

    def estimate(self, series: Series, task: Task, structure: Structure | None) -> Estimate:
        """Fit one series: within `structure` if there is one, and otherwise from scratch."""
        if np.ptp(series.values) == 0:
            return Estimate.constant(series.values[0], task)
        if not self.takes_known:
            series = Series(series.values, {})
        regressors = Regressors.choose(series)
        shift, scale = self.units(series, task)
        values = (series.values - shift) / scale
        estimator = self.build(len(series), task, structure or {})
        estimator = self.train(estimator, values, regressors.matrix(series.known))

        def forecast(ahead: Columns) -> Steps:
            mean, quantiles = self.read(estimator, values, regressors.matrix(ahead), task)
            if quantiles is not None:
                quantiles = quantiles * scale + shift
            return mean * scale + shift, quantiles

        return Estimate(forecast, structure or self.structure(estimator))

    def units(self, series: Series, task: Task) -> tuple[float, float]:
        """What to subtract from the series, and divide it by, before the library sees it."""
        return 0.0, 1.0

    def arguments(self, length: int, task: Task) -> dict[str, Any]:
        """The library's arguments for a series of this length."""
        return self.model_dump(exclude={"history"})

    def build(self, length: int, task: Task, structure: Structure) -> Estimator:
        return getattr(models, type(self).__name__)(**(self.arguments(length, task) | structure))

    def train(self, estimator: Estimator, values: Floats, known: Floats | None) -> Estimator:
        return estimator.fit(values, known)

    def structure(self, estimator: Estimator) -> Structure | None:
        """The arguments that make `build` give this estimator again without a search."""
        return None

    def read(self, estimator: Estimator, values: Floats, ahead: Floats | None, task: Task) -> Steps:
        """The forecast of an estimator that was trained on `values`."""
        levels = interval_levels(task.quantiles) if self.has_quantiles else None
        result = estimator.predict(task.horizon, ahead, levels)
        quantiles = read_quantiles(result, task.quantiles) if levels else None
        return np.asarray(result["mean"], np.float64), quantiles


class Seasonal(Wrapper):
    """A model with one season."""

    season_length: PositiveInt | None = None
    """Steps in a season. By default the data's first season, or 1 where two do not fit."""

    cycles: ClassVar[int] = 0
    """How many whole seasons it needs when one is stated. With 0 the library copes."""

    def shortest(self, task: Task) -> int:
        return max(self.fewest, self.cycles * (self.season_length or 1))

    def check(self, history: Panel, task: Task) -> None:
        super().check(history, task)
        if self.season_length is None:
            refuse_lost_season(self.history, history, task)

    def season(self, length: int, task: Task) -> int:
        return self.season_length or int(task.season(length))

    def seasons(self, length: int, task: Task) -> list[int]:
        return [season] if (season := self.season(length, task)) > 1 else []

    def arguments(self, length: int, task: Task) -> dict[str, Any]:
        return super().arguments(length, task) | {"season_length": self.season(length, task)}


def refuse_lost_season(kept: int | None, history: Panel, task: Task) -> None:
    """Raise if keeping so few points would silently switch the season off."""
    if kept is not None and task.season(kept) < task.season(history.lengths.max(initial=0)):
        raise InputError(
            f"`history` is {kept}, under two seasons of {task.seasons[0]}. Raise it to "
            f"{2 * task.seasons[0]}, or set `season_length: 1` to ignore the season."
        )
