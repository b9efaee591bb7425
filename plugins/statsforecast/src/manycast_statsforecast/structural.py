"""Unobserved components, and models of changing variance."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import model_validator

from manycast import Floats, Task, normal_scores
from manycast_statsforecast.fitted import Steps
from manycast_statsforecast.series import Series
from manycast_statsforecast.wrapper import Estimator, Seasonal, Wrapper

Level = Literal[
    "irregular",
    "fixed intercept",
    "deterministic constant",
    "local level",
    "random walk",
    "fixed slope",
    "deterministic trend",
    "local linear deterministic trend",
    "random walk with drift",
    "local linear trend",
    "smooth trend",
    "random trend",
]


class Ucm(Seasonal):
    """The unobserved components model: a structural model in state space form."""

    level: Level | bool = "local level"
    """A named form of level and trend; or true, to build one from the other options."""

    takes_known = True
    fewest = 8
    cycles = 2
    withheld: ClassVar[Mapping[str, str]] = {
        **Wrapper.withheld,
        "seasonal": "it is called `season_length` here",
    }

    @model_validator(mode="after")
    def _nothing_is_overridden(self) -> Self:
        if isinstance(self.level, str):
            for option in ("trend", "irregular", "stochastic_level", "stochastic_trend"):
                if getattr(self, option) != type(self).model_fields[option].default:
                    raise ValueError(f"a named `level` overrides `{option}`; set `level: true`.")
        return self

    def units(self, series: Series, task: Task) -> tuple[float, float]:
        # Its states start at zero with a deviation of 1,000, whatever the series' units.
        if np.abs(series.values).max() < 1000:
            return 0.0, 1.0
        has_level = self.level not in (False, "irregular")
        return float(series.values.mean()) if has_level else 0.0, float(series.values.std())

    def arguments(self, length: int, task: Task) -> dict[str, Any]:
        arguments = super().arguments(length, task)
        season = arguments.pop("season_length")
        return arguments | {"seasonal": season if season > 1 else None}


class Garch(Wrapper):
    """The library estimates it. Its forecast is one random path, so that is worked out here."""

    def shortest(self, task: Task) -> int:
        options = dict(self)
        return int(options["p"] + options.get("q", 0)) + 8

    def units(self, series: Series, task: Task) -> tuple[float, float]:
        # The library assumes a mean of zero, and starts its search at a variance near one.
        return float(series.values.mean()), float(series.values.std())

    def train(self, estimator: Estimator, values: Floats, known: Floats | None) -> Estimator:
        state = np.random.get_state()  # noqa: NPY002
        try:
            return estimator.fit(values)
        finally:
            np.random.set_state(state)  # noqa: NPY002  # the library reseeds it

    def read(self, estimator: Estimator, values: Floats, ahead: Floats | None, task: Task) -> Steps:
        fit = estimator.model_
        base, on_shocks, on_variances = np.split(fit["coeff"], [1, 1 + fit["p"]])
        shocks, variances = list(fit["y_vals"] ** 2), list(fit["sigma2_vals"])
        for _ in range(task.horizon):
            expected = base[0] + on_shocks @ shocks[::-1][: fit["p"]]
            expected += on_variances @ variances[::-1][: fit["q"]]
            shocks.append(expected)
            variances.append(expected)
        scores = normal_scores(task.quantiles)
        return np.zeros(task.horizon), np.outer(np.sqrt(variances[-task.horizon :]), scores)
