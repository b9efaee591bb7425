"""Models that fit curves against time."""

from __future__ import annotations

from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from manycast import Floats, Task
from manycast_darts.local import Local, Series, Steps, require_positive, sampled
from manycast_darts.seasons import seasonal_part, whole_seasons
from manycast_darts.wrapper import Share


class FFT(Local):
    """A trend, plus the strongest frequencies."""

    nr_freqs_to_keep: PositiveInt = 10
    trend: Literal["adjusted", "poly", "exp", "none"] = "adjusted"
    """`adjusted` is `poly`, fitted after taking out the season, which would otherwise tilt it."""
    trend_poly_degree: NonNegativeInt = 1

    def shortest(self) -> int:
        return self.trend_poly_degree + 3

    def steps(self, series: Series, task: Task) -> Steps:
        if self.trend == "exp":
            require_positive(series, "an exponential trend")
        # The forecast repeats the history from its start, which must be in phase with its end.
        season = max(s for s in (1, *task.seasons) if 2 * s <= len(series))
        values = whole_seasons(series.values, season)
        times = np.arange(len(values) + task.horizon)
        trend, past = np.zeros(len(times)), slice(len(values))
        if self.trend == "adjusted":
            adjusted = values - seasonal_part(values, season, 0)
            trend += np.polyval(np.polyfit(times[past], adjusted, self.trend_poly_degree), times)
        mean, _ = super().steps(Series(values - trend[past], np.empty((0, 0))), task)
        return mean + trend[len(values) :], None

    def arguments(self, series: Series, task: Task) -> dict[str, Any]:
        own = self.trend if self.trend in ("poly", "exp") else None
        return super().arguments(series, task) | {"trend": own}


class Prophet(Local):
    """A piecewise trend, Fourier seasons and regressors."""

    growth: Literal["linear", "logistic", "flat"] = "linear"
    cap: float | None = None
    """The ceiling of logistic growth."""
    floor: float | None = None
    """The floor of logistic growth. By default, zero."""
    n_changepoints: NonNegativeInt | None = None
    """By default one for every ten points, up to 25."""
    changepoint_range: Share = 0.8
    changepoint_prior_scale: PositiveFloat = 0.05
    seasonality_mode: Literal["additive", "multiplicative"] = "additive"
    seasonality_prior_scale: PositiveFloat = 10
    fourier_order: PositiveInt = 10
    """The most harmonics for each of the data's seasons that fits twice."""

    extra: ClassVar[str] = "prophet"
    packages: ClassVar[tuple[str, ...]] = ("prophet",)
    has_quantiles: ClassVar[bool] = True
    takes_known: ClassVar[bool] = True
    rescales: ClassVar[bool] = False
    fewest: ClassVar[int] = 8

    @model_validator(mode="after")
    def _limits_suit_growth(self) -> Self:
        if self.growth != "logistic" and (self.cap, self.floor) != (None, None):
            raise ValueError("`cap` and `floor` need `growth: logistic`.")
        if self.growth == "logistic" and (self.cap is None or self.cap <= (self.floor or 0)):
            raise ValueError("`growth: logistic` needs a `cap` above its `floor`.")
        return self

    def arguments(self, series: Series, task: Task) -> dict[str, Any]:
        arguments = super().arguments(series, task)
        most = arguments.pop("fourier_order")
        if self.n_changepoints is None:
            # With 25 on a short series, Stan's Newton method can wander for a minute.
            arguments["n_changepoints"] = min(25, len(series) // 10)
        arguments["add_seasonalities"] = [
            {"name": f"every_{s}", "seasonal_periods": s, "fourier_order": min(s // 2, most)}
            for s in task.seasons
            if 1 < s <= len(series) // 2
        ]
        return arguments | {
            f"{cycle}_seasonality": False for cycle in ("yearly", "weekly", "daily")
        }

    def steps(self, series: Series, task: Task) -> Steps:
        known = {"future_covariates": _dated(series.regressors)} if series.regressors.size else {}
        estimator = self.build(**self.arguments(series, task)).fit(_dated(series.values), **known)
        mean = estimator.predict(task.horizon, **known).values()[:, 0]
        return mean, np.quantile(sampled(estimator, task, **known), task.quantiles, axis=1).T


def _dated(values: Floats) -> Any:
    """Prophet needs dates. Evenly spaced ones keep seasons in steps, whatever the calendar."""
    from darts import TimeSeries

    times = pd.date_range("2000-01-01", periods=len(values), freq="h")
    return TimeSeries.from_times_and_values(times, values)
