"""Exponential smoothing in state space form, and Theta."""

from __future__ import annotations

import re
from abc import abstractmethod
from typing import Self

import numpy as np
from pydantic import field_validator, model_validator

from manycast import Floats, InputError, Panel, Task
from manycast_statsforecast.fitted import Structure
from manycast_statsforecast.wrapper import Estimator, Seasonal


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


class AutoEts(_Ets):
    model: str = "ZZZ"
    """Error, trend and season: each Additive, Multiplicative, None, or Z to choose."""
    damped: bool | None = None
    """Whether the trend is damped. By default both are tried."""

    selects = True

    @field_validator("model")
    @classmethod
    def _form_exists(cls, form: str) -> str:
        if not re.fullmatch("[AMZ][NAMZ][NAMZ]", form):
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

    def structure(self, estimator: Estimator) -> Structure:
        components = estimator.model_["components"]
        return {"model": components[:3], "damped": components[3] == "D"}


class Holt(_Ets):
    def form(self) -> str:
        return "ZAN"


class HoltWinters(_Ets):
    def form(self) -> str:
        return "ZAA"


class AutoCes(Seasonal):
    selects = True
    fewest = 8

    def structure(self, estimator: Estimator) -> Structure:
        return {"model": estimator.model_["seasontype"]}


class Theta(Seasonal):
    fewest = 8  # its intervals discard the first three errors

    def train(self, estimator: Estimator, values: Floats, known: Floats | None) -> Estimator:
        fit = estimator.fit(values).model_
        if fit.get("decomposition_type") == "additive":
            # The library adds the season to its errors, so its intervals span the whole swing.
            last_season = fit["seas_forecast"]["mean"]
            fit["residuals"] = fit["residuals"] - np.resize(last_season[::-1], len(values))[::-1]
        return estimator


class AutoTheta(Theta):
    selects = True

    def structure(self, estimator: Estimator) -> Structure:
        return {"model": estimator.model_["modeltype"]}
