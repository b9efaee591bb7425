"""ARIMA, with stated or chosen orders."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt, model_validator
from statsforecast import models

from manycast import Floats, Task, suggest
from manycast_statsforecast.fitted import Structure
from manycast_statsforecast.series import Series, Unfit
from manycast_statsforecast.wrapper import Estimator, Seasonal, Wrapper

Order = tuple[NonNegativeInt, NonNegativeInt, NonNegativeInt]

_SPARE_POINTS = 5


class _Arima(Wrapper):
    # After "CSS" alone the library never runs its filter, and forecasts from a state of zero.
    method: Literal["CSS-ML", "ML"] | None = None
    """Maximum likelihood, started from a least squares fit or on its own."""

    takes_known = True
    withheld: ClassVar[Mapping[str, str]] = {
        **Wrapper.withheld,
        "blambda": "StatsForecast does not implement Box-Cox for ARIMA",
        "biasadj": "StatsForecast does not implement Box-Cox for ARIMA",
    }

    def absorbs_level(self, length: int, task: Task) -> bool:
        """Whether adding a constant to the series leaves the model the same."""
        return bool(dict(self)["include_mean"])

    def units(self, series: Series, task: Task) -> tuple[float, float]:
        # The library's filter starts at zero with a deviation of 1,000 times the noise, and
        # counts the first points' distance from there among its errors.
        values = series.values
        season = max(self.seasons(len(series), task), default=int(task.season(len(series))))
        lags = {1, min(season, len(values) // 2)}
        noise = min((values[lag:] - values[:-lag]).std() for lag in lags)
        start = float(values[:season].mean())
        high = abs(start) > 200 * noise and self.absorbs_level(len(series), task)
        return start if high else 0.0, 1.0

    def train(self, estimator: Estimator, values: Floats, known: Floats | None) -> Estimator:
        fit = estimator.fit(values, known).model_
        # With some coefficients held, nothing keeps the search among stationary models.
        if fit["sigma2"] > 100 * values.var() and "intercept" in fit["coef"]:
            raise Unfit("the estimate diverged")
        return estimator


class AutoArima(_Arima, Seasonal):
    """ARIMA, with its orders chosen for each series."""

    test_kwargs: dict[Literal["alpha"], Annotated[float, Field(ge=0.01, le=0.1)]] | None = None
    """The significance of the unit root test, as `{alpha: 0.05}`."""

    selects = True
    fewest = 8
    withheld: ClassVar[Mapping[str, str]] = {
        **_Arima.withheld,
        "test": "StatsForecast always uses KPSS",
        "seasonal_test": "StatsForecast always uses seasonal strength",
        "seasonal_test_kwargs": "StatsForecast's seasonal test has no settings",
        "truncate": "use `history` to shorten the series",
    }

    @model_validator(mode="after")
    def _distribution_is_used(self) -> Self:
        options = dict(self)
        if options["distribution"] != "normal" and not options["stepwise"]:
            raise ValueError("a full search ignores `distribution`; remove it or `stepwise`.")
        return self

    def absorbs_level(self, length: int, task: Task) -> bool:
        return bool(dict(self)["allowmean"])

    def build(self, length: int, task: Task, structure: Structure) -> Estimator:
        if not structure:
            return super().build(length, task, structure)
        distribution = dict(self)["distribution"]
        return models.ARIMA(**structure, method=self.method or "CSS-ML", distribution=distribution)

    def train(self, estimator: Estimator, values: Floats, known: Floats | None) -> Estimator:
        fit = super().train(estimator, values, known).model_
        # Left by CSS when no approximate candidate survived its exact fit; and, harmlessly, by a
        # model with nothing to estimate, such as a random walk.
        if fit["n_cond"] and fit["mask"].any():
            raise Unfit("no model could be fitted exactly")
        return estimator

    def structure(self, estimator: Estimator) -> Structure | None:
        fit = estimator.model_
        if "ic" not in fit:  # the differences were constant, and no search was made
            return None
        p, q, seasonal_p, seasonal_q, season, d, seasonal_d = fit["arma"]
        return {
            "order": [p, d, q],
            "seasonal_order": [seasonal_p, seasonal_d, seasonal_q],
            "season_length": season,
            "include_mean": "intercept" in fit["coef"],
            "include_drift": "drift" in fit["coef"],
        }


class Arima(_Arima, Seasonal):
    """ARIMA of stated orders."""

    order: Order = (0, 0, 0)
    """Autoregressive terms, differences and moving average terms, as `[p, d, q]`."""
    seasonal_order: Order = (0, 0, 0)
    """The same at the season's lag. Unused where the season is 1."""
    fixed: dict[str, float] | None = None
    """Coefficients to hold, such as `{ar1: 0.5, sma1: 0}`."""

    @model_validator(mode="after")
    def _fixed_terms_exist(self) -> Self:
        counts = (*self.order[::2], *self.seasonal_order[::2])
        _check_fixed(self.fixed, dict(zip(("ar", "ma", "sar", "sma"), counts, strict=True)))
        return self

    def shortest(self, task: Task) -> int:
        season = self.season_length or task.seasons[0]
        seasonal = sum(self.seasonal_order) + (season - 1) * self.seasonal_order[1]
        return sum(self.order) + (seasonal if season > 1 else 0) + _SPARE_POINTS

    def absorbs_level(self, length: int, task: Task) -> bool:
        options = self.arguments(length, task)
        constant = options["include_constant"]
        has_mean = options["include_mean"] if constant is None else constant
        return bool(has_mean or options["order"][1] or options["seasonal_order"][1])

    def arguments(self, length: int, task: Task) -> dict[str, Any]:
        arguments = super().arguments(length, task) | {"method": self.method or "CSS-ML"}
        if arguments["season_length"] == 1:  # or the library would difference twice at lag 1
            arguments["seasonal_order"] = (0, 0, 0)
        return arguments


class AutoRegressive(_Arima):
    """An autoregression on stated lags."""

    lags: PositiveInt | Annotated[list[PositiveInt], Field(min_length=1)] | None = None
    """How many lags, or which. By default a season of them, or two if it is 1 or over 24."""
    fixed: dict[str, float] | None = None
    """Coefficients to hold, such as `{ar1: 0.5}`."""

    @model_validator(mode="after")
    def _fixed_terms_exist(self) -> Self:
        _check_fixed(self.fixed, {"ar": int(np.max(self.lags or 1))})
        return self

    def shortest(self, task: Task) -> int:
        count = len(self.lags) if isinstance(self.lags, list) else self.lags or 2
        return int(np.max(self.lags or 2)) + count + _SPARE_POINTS

    def arguments(self, length: int, task: Task) -> dict[str, Any]:
        season = int(task.season(length))
        lags = self.lags or (season if 1 < season <= 24 else 2)
        # On a trend, least squares starts a full set of lags outside the stationary region.
        method = self.method or ("ML" if isinstance(lags, int) else "CSS-ML")
        return super().arguments(length, task) | {"lags": lags, "method": method}


def _check_fixed(fixed: Mapping[str, float] | None, counts: Mapping[str, int]) -> None:
    names = [f"{kind}{lag + 1}" for kind, count in counts.items() for lag in range(count)]
    for name in fixed or ():
        if name not in names:
            raise ValueError(f"`fixed`: there is no ARMA term {name!r}. {suggest(name, names)}")
