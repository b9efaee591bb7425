"""Exponential smoothing in state space form, and Theta."""

from __future__ import annotations

import re
from abc import abstractmethod
from typing import Self

import numpy as np
from pydantic import Field, field_validator, model_validator
from statsforecast.ets import forecast_ets

from manycast import Floats, InputError, Panel, Task
from manycast_statsforecast.ets_variance import seasonal_variance
from manycast_statsforecast.fitted import Steps, Structure
from manycast_statsforecast.quantiles import interval_levels, read_quantiles
from manycast_statsforecast.wrapper import Estimator, Seasonal

_OWN_VARIANCE = "own_variance"
_FORM = "[AMZ][NAMZ][NAMZ]"


class _Ets(Seasonal):
    @abstractmethod
    def form(self) -> str:
        """Error, trend and season, as three letters."""

    def shortest(self, task: Task) -> int:
        trend, season = (letter in "AM" for letter in self.form()[1:])
        # The library's own minimum, which leaves a few errors after the parameters.
        fewest = 7 + 2 * trend + 2 * season + bool(dict(self).get("damped"))
        steps = self.season_length or task.seasons[0]
        return max(fewest, 2 * steps, steps + 9) if season else fewest

    def check(self, history: Panel, task: Task) -> None:
        if self.form()[2] in "AM" and (self.season_length or task.seasons[0]) == 1:
            raise InputError(
                f"{type(self).__name__} is seasonal here, but the season is 1. State "
                "`season_length`, or use statsforecast.Holt or a `model` that ends in N or Z."
            )
        super().check(history, task)

    def build(self, length: int, task: Task, structure: Structure) -> Estimator:
        form = {key: value for key, value in structure.items() if key != _OWN_VARIANCE}
        estimator = super().build(length, task, form)
        # A form saved without this key keeps the intervals that its run was calibrated on.
        estimator.own_variance = not structure or _OWN_VARIANCE in structure
        return estimator

    def read(self, estimator: Estimator, values: Floats, ahead: Floats | None, task: Task) -> Steps:
        fit = estimator.model_
        if fit["components"][2] == "N" or not estimator.own_variance:
            return super().read(estimator, values, ahead, task)
        mean = np.asarray(estimator.predict(task.horizon)["mean"], np.float64)
        # One step from a level of zero gives the quantiles of the fitted error distribution.
        standard = fit | {"components": "ANNN", "states": np.zeros((1, 1)), "sigma2": 1.0}
        errors = forecast_ets(standard, 1, interval_levels(task.quantiles))
        deviation = np.sqrt(seasonal_variance(fit, mean))
        return mean, mean[:, None] + deviation[:, None] * read_quantiles(errors, task.quantiles)


class AutoEts(_Ets):
    """ETS, with its error, trend and season chosen for each series."""

    model: str = Field("ZZZ", json_schema_extra={"pattern": f"^{_FORM}$"})
    """Error, trend and season: each Additive, Multiplicative, None, or Z to choose."""
    damped: bool | None = None
    """Whether the trend is damped. By default both are tried."""

    selects = True

    @field_validator("model")
    @classmethod
    def _form_exists(cls, form: str) -> str:
        if not re.fullmatch(_FORM, form):
            raise ValueError(
                f"{form!r} is not three letters: error (A, M or Z), then trend and season "
                "(N, A, M or Z). For example AAN."
            )
        if re.fullmatch("AM.|A.M|.MA", form):
            raise ValueError(f"{form!r} is unstable; put Z in place of one of its letters.")
        return form

    @model_validator(mode="after")
    def _damps_a_trend(self) -> Self:
        if self.damped and self.model[1] == "N":
            raise ValueError(f"`damped` needs a trend, and `model: {self.model}` has none.")
        return self

    def form(self) -> str:
        return self.model

    def read(self, estimator: Estimator, values: Floats, ahead: Floats | None, task: Task) -> Steps:
        if self.model[0] == "Z" and "M" not in self.model and _explodes(estimator, values, task):
            additive = {"model": f"A{self.model[1:]}", _OWN_VARIANCE: True}
            estimator = self.build(len(values), task, additive).fit(values)
        return super().read(estimator, values, ahead, task)

    def structure(self, estimator: Estimator) -> Structure:
        components = estimator.model_["components"]
        return {"model": components[:3], "damped": components[3] == "D", _OWN_VARIANCE: True}


def _explodes(estimator: Estimator, values: Floats, task: Task) -> bool:
    """Whether relative errors compound to a deviation beyond any value, as they do after spikes."""
    if estimator.model_["components"][0] != "M" or not estimator.own_variance:
        return False
    mean = np.asarray(estimator.predict(task.horizon)["mean"], np.float64)
    largest = max(values.max(), mean.max())
    return not seasonal_variance(estimator.model_, mean).max() <= largest**2


class Holt(_Ets):
    """Holt's linear trend method."""

    def form(self) -> str:
        return "ZAN"


class HoltWinters(_Ets):
    """The additive Holt-Winters method."""

    def form(self) -> str:
        return "ZAA"


class AutoCes(Seasonal):
    """Complex exponential smoothing, with its form chosen for each series."""

    selects = True
    fewest = 8

    def structure(self, estimator: Estimator) -> Structure:
        return {"model": estimator.model_["seasontype"]}


class Theta(Seasonal):
    """The Theta method and its variants."""

    fewest = 8  # its intervals discard the first three errors

    def train(self, estimator: Estimator, values: Floats, known: Floats | None) -> Estimator:
        fit = estimator.fit(values).model_
        if fit.get("decomposition_type") == "additive":
            # The library adds the season to its errors, so its intervals span the whole swing.
            last_season = fit["seas_forecast"]["mean"]
            fit["residuals"] = fit["residuals"] - np.resize(last_season[::-1], len(values))[::-1]
        return estimator


class AutoTheta(Theta):
    """The Theta method, with its variant chosen for each series."""

    selects = True

    def structure(self, estimator: Estimator) -> Structure:
        return {"model": estimator.model_["modeltype"]}
