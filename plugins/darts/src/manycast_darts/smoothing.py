"""Exponential smoothing, and the Theta methods that build on it."""

from __future__ import annotations

from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from manycast import Task
from manycast_darts.local import Local, Series, Steps, require_positive, sampled
from manycast_darts.seasons import is_multiplicative, is_seasonal
from manycast_darts.wrapper import time_series

Form = Literal["additive", "multiplicative"]
SeasonForm = Literal["auto", "additive", "multiplicative", "none"]
Weight = Annotated[float, Field(ge=0, le=1)]


def _season(series: Series, task: Task, period: int | None, form: SeasonForm) -> tuple[int, Any]:
    """A series' period, and the library's name for the form of its season."""
    from darts.utils.utils import SeasonalityMode

    season = period or int(task.season(len(series)))
    stated = period is not None or form != "auto"
    if form == "none" or season == 1 or not (stated or is_seasonal(series.values, season)):
        return 1, SeasonalityMode.NONE
    if form == "auto":
        form = "multiplicative" if is_multiplicative(series.values, season) else "additive"
    if form == "multiplicative":
        require_positive(series, "a multiplicative season")
    return season, SeasonalityMode[form.upper()]


class ExponentialSmoothing(Local):
    """Holt-Winters: a smoothed level, trend and season."""

    trend: Literal["additive", "multiplicative", "none"] = "additive"
    damped: bool = True
    """Whether the trend fades."""
    seasonal: SeasonForm = "auto"
    """`auto` takes whichever form suits a series, and none if it shows no season."""
    seasonal_periods: PositiveInt | None = None
    """Steps in a season. By default the data's first season, or 1 where two do not fit."""
    error: Literal["add", "mul"] = "add"
    """How errors enter the simulated paths that give the quantiles."""
    smoothing_level: Weight | None = None
    """This and the next three are estimated unless stated."""
    smoothing_trend: Weight | None = None
    smoothing_seasonal: Weight | None = None
    damping_trend: Weight | None = None

    has_quantiles: ClassVar[bool] = True

    def shortest(self) -> int:
        return max(8, 2 * (self.seasonal_periods or 1))

    def arguments(self, series: Series, task: Task) -> dict[str, Any]:
        from darts.utils.utils import ModelMode

        if self.trend == "multiplicative" or self.error == "mul":
            require_positive(series, "a multiplicative trend or error")
        period, form = _season(series, task, self.seasonal_periods, self.seasonal)
        return super().arguments(series, task) | {
            "trend": ModelMode[self.trend.upper()],
            "damped": self.damped and self.trend != "none",
            "seasonal": form,
            "seasonal_periods": period,
        }

    def steps(self, series: Series, task: Task) -> Steps:
        estimator = self.build(**self.arguments(series, task)).fit(time_series(series.values))
        paths = sampled(estimator, task)
        quantiles = np.quantile(paths, task.quantiles, axis=1).T
        if self.trend == "multiplicative":
            # Growth compounds, so the path with no errors is not the mean.
            return paths.mean(axis=1), quantiles
        return estimator.predict(task.horizon).values()[:, 0], quantiles


class Theta(Local):
    """The standard Theta method."""

    theta: PositiveFloat = 2
    """The weight on the series' curvature. 1 is simple exponential smoothing."""
    seasonality_period: PositiveInt | None = None
    """Steps in a season. By default the data's first season, or 1 where two do not fit."""
    season_mode: SeasonForm = "auto"
    """`auto` takes whichever form suits a series, and none if it shows no season."""

    def shortest(self) -> int:
        return max(4, 2 * (self.seasonality_period or 1))

    def arguments(self, series: Series, task: Task) -> dict[str, Any]:
        period, form = _season(series, task, self.seasonality_period, self.season_mode)
        return {"theta": self.theta, "seasonality_period": period, "season_mode": form}


class FourTheta(Theta):
    """Theta, with a choice of trend and of how its lines combine."""

    model_mode: Form = "additive"
    """How the two theta lines combine. A series that is not positive gets `additive`."""
    trend_mode: Literal["linear", "exponential"] = "linear"
    """A series that is not positive gets `linear`."""

    def arguments(self, series: Series, task: Task) -> dict[str, Any]:
        from darts.utils.utils import ModelMode, TrendMode

        return super().arguments(series, task) | {
            "model_mode": ModelMode[self.model_mode.upper()],
            "trend_mode": TrendMode[self.trend_mode.upper()],
            # It divides by the mean, which other series may have at zero.
            "normalization": bool(series.values.min() > 0),
        }
