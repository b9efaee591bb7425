"""Prophet, with change points at stated times, and its components."""

from __future__ import annotations

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt, StrictInt, model_validator

from manycast import (
    Calendar,
    Drivers,
    Fitted,
    Floats,
    Forecast,
    Future,
    InputError,
    Ints,
    Panel,
    Task,
)
from manycast_darts.local import Local, Series, Steps, sampled
from manycast_darts.wrapper import Estimator, Share, library_contained

_TREND = ("history", "trend")


class Prophet(Local):
    """A piecewise trend, Fourier seasons and regressors."""

    growth: Literal["linear", "logistic", "flat"] = "linear"
    cap: float | None = None
    """The ceiling of logistic growth."""
    floor: float | None = None
    """The floor of logistic growth. By default, zero."""
    changepoints: tuple[StrictInt | datetime, ...] | None = None
    """The times at which the trend may bend. A series uses those that lie within its history."""
    n_changepoints: NonNegativeInt | None = None
    """Without `changepoints`: how many to space evenly. One for every ten points, up to 25."""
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

    @model_validator(mode="after")
    def _change_points_are_stated_once(self) -> Self:
        if self.changepoints is not None and self.n_changepoints is not None:
            raise ValueError("give `changepoints` or `n_changepoints`, and not both.")
        return self

    def check(self, history: Panel, task: Task) -> None:
        super().check(history, task)
        calendar, ticks = history.calendar, history.ticks()
        for time in self.changepoints or ():
            if not ticks.min() < _tick(time, calendar) < ticks.max():
                raise InputError(
                    f"`changepoints` has {str(time).removesuffix(' 00:00:00')}, which is not "
                    "within the history "
                    f"({calendar.label(ticks.min())} to {calendar.label(ticks.max())})."
                )

    def fit(self, history: Panel, task: Task) -> Fitted:
        return _Decomposable(self, task)

    def load(self, folder: Path, task: Task) -> Fitted:
        return _Decomposable(self, task)

    def arguments(self, series: Series, task: Task) -> dict[str, Any]:
        arguments = super().arguments(series, task)
        most = arguments.pop("fourier_order")
        if self.changepoints is not None:
            arguments["changepoints"] = _dates(len(series))[_positions(self.changepoints, series)]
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
        estimator, known = self._estimated(series, task)
        mean = estimator.predict(task.horizon, **known).values()[:, 0]
        return mean, np.quantile(sampled(estimator, task, **known), task.quantiles, axis=1).T

    def components(self, series: Series, task: Task) -> Drivers:
        """Split one series' mean, each part as (horizon,). Covariates count from their medians."""
        if np.ptp(series.values) == 0:
            return {_TREND: np.full(task.horizon, series.values[0])}
        prophet, length = self._estimated(series, task)[0].model, len(series)
        prophet.uncertainty_samples = 0
        columns = list(prophet.extra_regressors)
        planned = pd.DataFrame(series.regressors[length:], columns=columns).assign(
            ds=_dates(length + task.horizon)[length:], cap=self.cap, floor=self.floor or 0
        )
        medians = dict(zip(columns, np.median(series.regressors[:length], axis=0), strict=True))
        found, ordinary = prophet.predict(planned), prophet.predict(planned.assign(**medians))
        unit = found["trend"] if self.seasonality_mode == "multiplicative" else 1
        seasons = {
            ("history", f"season of {name.removeprefix('every_')} steps"): found[name] * unit
            for name in prophet.seasonalities
        }
        effects: dict[tuple[str, str], Any] = defaultdict(float)
        for name, column in zip(series.names, columns, strict=True):
            # A categorical covariate arrives as a flag `name=label` for each label.
            driver = "covariate", name.partition("=")[0]
            effects[driver] += (found[column] - ordinary[column]) * unit
        parts = {_TREND: ordinary["yhat"] - sum(seasons.values())} | seasons | effects
        return {driver: part.to_numpy() for driver, part in parts.items()}

    def _estimated(self, series: Series, task: Task) -> tuple[Estimator, dict[str, Any]]:
        """The library's fitted model, and the covariates to give its `predict`."""
        known = {"future_covariates": _dated(series.regressors)} if series.regressors.size else {}
        return self.build(**self.arguments(series, task)).fit(_dated(series.values), **known), known


@dataclass(frozen=True)
class _Decomposable(Fitted):
    model: Prophet
    task: Task

    def predict(self, history: Panel, future: Future) -> Forecast:
        return self.model.forecast(history, future, self.task)

    def drivers(self, history: Panel, future: Future, rows: Ints) -> Drivers:
        drivers: Drivers = defaultdict(lambda: np.zeros((len(rows), self.task.horizon)))
        history = history.tail(self.model.history)
        for place, row in enumerate(rows):
            # Stan raises this for a series that it cannot fit, whose fallback is explained instead.
            with suppress(RuntimeError), library_contained():
                parts = self.model.components(Series.of(history, future, row), self.task)
                for driver, part in parts.items():
                    drivers[driver][place] = part
        return dict(drivers)

    def save(self, folder: Path) -> None:
        """There is nothing to write, since each forecast is estimated anew."""


def _tick(time: int | datetime, calendar: Calendar) -> int:
    if isinstance(time, int) != (calendar.unit == "integer"):
        kind = "whole numbers" if calendar.unit == "integer" else "dates"
        raise InputError(f"`changepoints` has {time}, but the data's times are {kind}.")
    if isinstance(time, int):
        return time
    stamps = pd.date_range(time, periods=1, unit="us")
    if calendar.zone and not stamps.tz:
        stamps = stamps.tz_localize(calendar.zone, np.ones(1, bool), nonexistent="shift_forward")
    elif not calendar.zone:
        stamps = stamps.tz_localize(None)
    return int(calendar.ticks(stamps)[0])


def _positions(times: tuple[int | datetime, ...], series: Series) -> Ints:
    """The steps that hold these times, where the series has a value on either side."""
    ticks = np.array([_tick(time, series.calendar) for time in times], np.int64)
    positions = np.unique(len(series) - 1 + (ticks - series.origin) // series.calendar.step)
    return positions[(positions > 0) & (positions < len(series) - 1)]


def _dates(count: int) -> pd.DatetimeIndex:
    """Prophet needs dates. Evenly spaced ones keep seasons in steps, whatever the calendar."""
    return pd.date_range("2000-01-01", periods=count, freq="h")


def _dated(values: Floats) -> Any:
    from darts import TimeSeries

    return TimeSeries.from_times_and_values(_dates(len(values)), values)
