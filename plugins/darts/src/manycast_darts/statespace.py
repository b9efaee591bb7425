"""ARIMA, vector ARIMA and the Kalman forecaster.

The library's samples from these have no spread at the first step, or do not widen after it. So
intervals here come from the fitted model's own variances, or from the engine.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from manycast import Capabilities, Floats, Forecast, Future, InputError, Panel, Task
from manycast_darts.local import Local, Series, Steps, Unfit
from manycast_darts.seasons import is_seasonal, seasonal_part
from manycast_darts.wrapper import library_contained, time_series

# A seasonal ARIMA's state grows with the season, and its cost with the cube of that.
_LONG_SEASON = 24
_HARMONICS = 6
_MOST_JOINT_SERIES = 12


class ARIMA(Local):
    """Seasonal ARIMA with regressors, of stated orders."""

    p: NonNegativeInt = 1
    """The order of the autoregression."""
    d: Annotated[int, Field(ge=0, le=2)] = 1
    """How many times to difference."""
    q: NonNegativeInt = 1
    """The order of the moving average."""
    seasonal_order: Annotated[list[NonNegativeInt], Field(min_length=3, max_length=4)] | None = None
    """[P, D, Q], or [P, D, Q, period]. By default a series that shows the data's first season
    gets [0, 1, 1], or Fourier terms if that season is over 24 steps or fits under three times."""
    trend: Literal["n", "c", "t", "ct"] | None = None
    """None, a constant, a line, or both. By default a constant unless it differences."""

    has_quantiles: ClassVar[bool] = True
    takes_known: ClassVar[bool] = True

    @model_validator(mode="after")
    def _orders_agree(self) -> Self:
        order = self.seasonal_order or [0, 0, 0]
        if any(order[:3]) and order[3:] in ([0], [1]):
            raise ValueError("the period in `seasonal_order` must be 2 or more.")
        lowest = {"c": 0, "ct": 0, "t": 1}.get(self.trend or "n")
        if lowest is not None and lowest < self.d + order[1]:
            raise ValueError(f"differencing removes `trend: {self.trend}`. Drop one of them.")
        return self

    def shortest(self) -> int:
        return self.p + self.d + self.q + 6

    def _seasonal(self, series: Series, task: Task) -> tuple[tuple[int, ...], Series]:
        """The seasonal order for a series, and the series with any Fourier terms."""
        season = int(task.season(len(series)))
        if self.seasonal_order is not None:
            order = (*self.seasonal_order, season)[:4]
            if order[3] < 2 or not any(order[:3]):
                return (0, 0, 0, 0), series
            if len(series) < self.shortest() + order[3] * (order[1] + max(order[0], order[2])):
                raise Unfit("too short for its seasonal order")
            return order, series
        if not is_seasonal(series.values, season):
            return (0, 0, 0, 0), series
        # Seasonal terms would cancel a stated trend, or collide with the stated lags.
        clash = self.trend not in (None, "n") or self.q >= season
        if season <= _LONG_SEASON and len(series) >= 3 * season and not clash:
            return (0, 1, 1, season), series
        harmonics = np.arange(1, min(season // 2, _HARMONICS) + 1)
        angles = np.outer(np.arange(len(series.regressors)), 2 * np.pi * harmonics / season)
        terms = [series.regressors, np.cos(angles), np.sin(angles[:, 2 * harmonics < season])]
        return (0, 0, 0, 0), replace(series, regressors=np.column_stack(terms))

    def steps(self, series: Series, task: Task) -> Steps:
        seasonal, series = self._seasonal(series, task)
        # The prior on a differenced level is centred on zero, and is wide only up to a point.
        level = series.values.mean()
        shift = level if self.d + seasonal[1] and abs(level) > 1000 else 0.0
        arguments = self.arguments(series, task) | {"seasonal_order": seasonal}
        estimator = self.build(**arguments, min_train_length=self.shortest())
        estimator.fit(time_series(series.values - shift), **series.covariates())
        ahead = series.regressors[len(series) :] if series.regressors.size else None
        result = estimator.model.get_forecast(task.horizon, exog=ahead)
        forecast = Forecast.normal(result.predicted_mean + shift, result.se_mean, task.quantiles)
        return forecast.mean, forecast.quantiles


class _Adjusted(Local):
    """A model with no level or season of its own."""

    deseasonalise: bool = True
    """Take the data's first season out of each series that shows it, and put it back after."""

    def standardised(self, values: Floats, task: Task) -> tuple[Floats, Floats, float]:
        """The standardised values, then the shift per step and the unit that restore a forecast."""
        season, length = int(task.season(len(values))), len(values)
        base = np.full(length + task.horizon, values.mean())
        if self.deseasonalise and is_seasonal(values, season):
            base += seasonal_part(values, season, task.horizon)
        rest = values - base[:length]
        # What is left of an exactly periodic series is rounding error.
        if rest.std() <= 1e-9 * values.std() or np.ptp(values) == 0:
            return np.zeros(length), base[length:], 0.0
        return rest / rest.std(), base[length:], float(rest.std())


class KalmanForecaster(_Adjusted):
    """A linear state-space model, identified by N4SID."""

    dim_x: PositiveInt = 1
    """The size of the hidden state."""

    takes_known: ClassVar[bool] = True

    def shortest(self) -> int:
        return 6 * (self.dim_x + 1)

    def steps(self, series: Series, task: Task) -> Steps:
        from darts.models import KalmanFilter

        values, shift, unit = self.standardised(series.values, task)
        if unit == 0:
            return shift, None
        # The library's ten block rows need 40 points, and 20 more for each regressor.
        rows = min(max(10, self.dim_x + 1), len(series) // (2 * series.regressors.shape[1] + 6))
        if rows <= self.dim_x:
            raise Unfit("too short for its regressors")
        target, known = time_series(values), series.covariates()
        found = KalmanFilter(self.dim_x).fit(target, known.get("future_covariates"), rows).kf
        if np.abs(np.linalg.eigvals(found.state_space.a)).max() > 10 ** (1 / task.horizon):
            raise Unfit("its state diverges")
        estimator = self.build(dim_x=self.dim_x, kf=found).fit(target, **known)
        return estimator.predict(task.horizon, **known).values()[:, 0] * unit + shift, None


class VARIMA(_Adjusted):
    """Vector ARIMA: a few series that drive each other."""

    p: NonNegativeInt = 1
    """The order of the autoregression."""
    d: Literal[0, 1] | None = None
    """How many times to difference. By default once, if any series wanders."""
    q: NonNegativeInt = 0
    """The order of the moving average."""
    trend: Literal["n", "c"] = "n"
    """`c` adds a constant, which is a drift after differencing."""

    has_quantiles: ClassVar[bool] = True

    @model_validator(mode="after")
    def _has_an_order(self) -> Self:
        if self.p + self.q == 0:
            raise ValueError("`p` and `q` cannot both be 0.")
        return self

    def shortest(self) -> int:
        return 4 * (self.p + self.q) + 8

    def capabilities(self, task: Task) -> Capabilities:
        return replace(super().capabilities(task), scope="joint", slow=True)

    def check(self, history: Panel, task: Task) -> None:
        super().check(history, task)
        count = int((history.observed >= self.shortest()).sum())
        if count < 2:
            raise InputError(
                f"VARIMA needs two or more series of {self.shortest()} points. Use darts.ARIMA."
            )
        if count > _MOST_JOINT_SERIES:
            raise InputError(
                f"VARIMA has parameters for every pair of series, so it takes at most "
                f"{_MOST_JOINT_SERIES}, and there are {count:,}. Choose a global model."
            )

    def forecast(self, history: Panel, future: Future, task: Task) -> Forecast:
        history = history.tail(self.history)
        parts = [self.standardised(history.series(row), task) for row in range(len(history))]
        values, mean, unit = (np.array(part) for part in zip(*parts, strict=True))
        deviation, moving = np.zeros_like(mean), np.flatnonzero(unit)
        if len(moving) == 1 or values.shape[1] <= 2 + len(moving) * (self.p + self.q + 1):
            failed = Forecast.failed(len(moving), task.horizon, "too few series or points vary")
            still = np.flatnonzero(unit == 0)
            exact = Forecast.normal(mean[still], deviation[still], task.quantiles)
            return Forecast.assemble(len(history), task.horizon, [(moving, failed), (still, exact)])
        if len(moving):
            with library_contained():
                centre, spread = self._together(values[moving].T, task.horizon)
            mean[moving] += centre.T * unit[moving, None]
            deviation[moving] = spread.T * unit[moving, None]
        return Forecast.normal(mean, deviation, task.quantiles)

    def _together(self, values: Floats, horizon: int) -> tuple[Floats, Floats]:
        """Means and deviations as (horizon, series), from standardised (time, series) values."""
        wanders = (np.diff(values, axis=0).var(axis=0) < 0.3).any()
        d = int(wanders) if self.d is None else self.d
        arguments: dict[str, Any] = {"p": self.p, "d": d, "q": self.q}
        arguments["trend"] = "c" if self.trend == "c" else None
        estimator = self.build(**arguments, min_train_length=self.shortest() - 1)
        estimator.fit(time_series(values))
        responses = [
            estimator.model.impulse_responses(horizon, shock, True, cumulative=d == 1)[:horizon]
            for shock in range(values.shape[1])
        ]
        variance = np.square(responses).sum(axis=0).cumsum(axis=0)
        return estimator.predict(horizon).values(), np.sqrt(variance)
