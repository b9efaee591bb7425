"""Models that take several seasons at once: MSTL, TBATS and MFLES."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from importlib.util import find_spec
from statistics import NormalDist
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    Field,
    JsonValue,
    PositiveInt,
    ValidationError,
    WithJsonSchema,
    field_validator,
    model_validator,
)
from statsforecast.mstl import mstl

from manycast import Capabilities, Floats, InputError, Options, Panel, Task, suggest
from manycast_statsforecast.catalogue import MODELS
from manycast_statsforecast.factory import model_class
from manycast_statsforecast.fitted import Estimate, Steps, Structure
from manycast_statsforecast.quantiles import interval_levels, read_quantiles
from manycast_statsforecast.series import Columns, Series
from manycast_statsforecast.wrapper import Estimator, Wrapper, refuse_lost_season

_ONE_DEVIATION = NormalDist().cdf(1)
# `manycast schema` fills these in with this plugin's models and their options.
_NAME = {"type": "string", "x-plugin": "model", "x-plugin-prefix": "statsforecast."}
_ENTRY = {"properties": {"use": _NAME}, "required": ["use"], "additionalProperties": True}
_AS_A_MODEL = WithJsonSchema({"anyOf": [_NAME, {"type": "object", **_ENTRY}]})


class MultiSeasonal(Wrapper):
    """The base of models that take several seasons at once."""

    season_length: PositiveInt | Annotated[list[PositiveInt], Field(min_length=1)] | None = None
    """Steps in each season. By default, those of the data's seasons that fit twice."""

    def shortest(self, task: Task) -> int:
        return max(self.fewest, 2 * int(np.max(self.season_length or 1)))

    def check(self, history: Panel, task: Task) -> None:
        super().check(history, task)
        if self.season_length is None:
            refuse_lost_season(self.history, history, task)

    def seasons(self, length: int, task: Task) -> list[int]:
        wanted = np.unique(self.season_length or task.seasons).tolist()
        return [season for season in wanted if season > 1 and 2 * season <= length]


class StlOptions(Options):
    """Passed to statsmodels' STL."""

    trend: Annotated[int, Field(ge=3)] | None = None
    low_pass: Annotated[int, Field(ge=3)] | None = None
    seasonal_deg: Literal[0, 1] = 0
    trend_deg: Literal[0, 1] = 1
    low_pass_deg: Literal[0, 1] = 1
    robust: bool = False
    seasonal_jump: PositiveInt = 1
    trend_jump: PositiveInt = 1
    low_pass_jump: PositiveInt = 1

    @field_validator("trend", "low_pass")
    @classmethod
    def _is_odd(cls, window: int | None) -> int | None:
        if window is not None and window % 2 == 0:
            raise ValueError(f"a window must be odd, such as {window + 1}.")
        return window


class Mstl(MultiSeasonal):
    """The library decomposes. The trend model goes through its own wrapper, corrections and all."""

    trend_forecaster: Annotated[str | dict[str, JsonValue], _AS_A_MODEL] = "AutoETS"
    """The model for what the seasons leave: a name, or `{use: NAME, ...}` with its options."""
    stl_kwargs: StlOptions = StlOptions()
    """Settings of the STL decomposition."""

    @field_validator("trend_forecaster")
    @classmethod
    def _names_a_model(cls, entry: str | dict[str, JsonValue]) -> str | dict[str, JsonValue]:
        _trend_model(entry)
        return entry

    @cached_property
    def _trend(self) -> Wrapper:
        return _trend_model(self.trend_forecaster)

    def capabilities(self, task: Task) -> Capabilities:
        # Covariates are left to core, which removes them first. Handed to the trend model, as
        # the library does, they come too late: STL has taken part of their effect for a season.
        return Capabilities(quantiles=self._trend.has_quantiles, shortest=self.shortest(task))

    def check(self, history: Panel, task: Task) -> None:
        super().check(history, task)
        self._trend.check(history, _without_seasons(task))
        longest = max(self.seasons(int(history.lengths.max(initial=0)), task), default=1)
        for name in ("trend", "low_pass"):
            if (window := getattr(self.stl_kwargs, name)) and window <= longest:
                raise InputError(f"`stl_kwargs.{name}` is {window}; raise it above {longest}.")

    def keeps_structure(self) -> bool:
        return self._trend.keeps_structure()

    def shortest(self, task: Task) -> int:
        return max(super().shortest(task), self._trend.shortest(_without_seasons(task)))

    def estimate(self, series: Series, task: Task, structure: Structure | None) -> Estimate:
        seasons = self.seasons(len(series), task)
        if not seasons or np.ptp(series.values) == 0:
            return self._trend.estimate(
                Series(series.values, {}), _without_seasons(task), structure
            )
        parts = mstl(series.values, seasons, stl_kwargs=self.stl_kwargs.model_dump())
        adjusted = Series((parts["trend"] + parts["remainder"]).to_numpy(), {})
        trend = self._trend.estimate(adjusted, _without_seasons(task), structure)
        seasonal = np.zeros(task.horizon)
        for season, column in zip(seasons, parts.filter(like="seasonal").to_numpy().T, strict=True):
            seasonal += np.resize(column[-season:], task.horizon)

        def forecast(ahead: Columns) -> Steps:
            mean, quantiles = trend.forecast(ahead)
            return mean + seasonal, None if quantiles is None else quantiles + seasonal[:, None]

        return Estimate(forecast, trend.structure)


def _without_seasons(task: Task) -> Task:
    return replace(task, seasons=(1,))


def _trend_model(entry: str | dict[str, JsonValue]) -> Wrapper:
    options = {"use": entry} if isinstance(entry, str) else dict(entry)
    if "use" not in options:
        raise ValueError("name the model with `use`, as in {use: AutoARIMA}.")
    name = str(options.pop("use")).removeprefix("statsforecast.")
    if name not in MODELS:
        raise ValueError(f"no StatsForecast model {name!r}. {suggest(name, MODELS)}")
    if "history" in options or options.get("season_length", 1) != 1:
        raise ValueError("`history` and `season_length` belong to MSTL; move them up a level.")
    kind = model_class(name)
    for option in options:
        if option not in kind.model_fields and option not in kind.withheld:
            raise ValueError(f"{name} has no `{option}`. {suggest(option, kind.model_fields)}")
    try:
        return kind.model_validate(options)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join([name, *map(str, first["loc"][:1])])
        raise ValueError(f"{place}: {first['msg'].removeprefix('Value error, ')}") from None


class Tbats(MultiSeasonal):
    """TBATS: trigonometric seasons, a Box-Cox power, a trend and ARMA errors."""

    fewest = 12

    @model_validator(mode="after")
    def _options_agree(self) -> Self:
        options = dict(self)
        if options["use_damped_trend"] and not options["use_trend"]:
            raise ValueError("`use_damped_trend` needs `use_trend: true`.")
        if options["bc_lower_bound"] >= options["bc_upper_bound"]:
            raise ValueError("`bc_lower_bound` must be below `bc_upper_bound`.")
        return self

    def arguments(self, length: int, task: Task) -> dict[str, Any]:
        return super().arguments(length, task) | {"season_length": self.seasons(length, task) or 1}

    def read(self, estimator: Estimator, values: Floats, ahead: Floats | None, task: Task) -> Steps:
        power = estimator.model_["BoxCox_lambda"]
        if power is None:
            return super().read(estimator, values, ahead, task)
        # The library would call the median a mean, and leave a bound below zero untransformed.
        # So take its normal distribution before the transform is undone.
        transformed = estimator.new()
        transformed.model_ = estimator.model_ | {"BoxCox_lambda": None}
        levels = (*task.quantiles, _ONE_DEVIATION)
        result = transformed.predict(task.horizon, level=interval_levels(levels))
        quantiles, centre = read_quantiles(result, levels), result["mean"][:, None]
        # The upper tail decides the mean, so that takes the errors' own shape (Duan's smearing).
        errors = estimator.model_["errors"].ravel()
        scores = (errors - errors.mean()) / (errors.std() or 1)
        outcomes = _undo_box_cox(centre + (quantiles[:, -1:] - centre) * scores, power)
        return outcomes.mean(axis=1), _undo_box_cox(quantiles[:, :-1], power)


def _undo_box_cox(values: Floats, power: float) -> Floats:
    restored: Floats = (
        np.exp(values) if power < 1e-8 else np.maximum(power * values + 1, 0) ** (1 / power)
    )
    return restored


class AutoTbats(Tbats):
    """TBATS, with its components chosen for each series."""

    selects = True

    def structure(self, estimator: Estimator) -> Structure:
        return dict(estimator.model_["description"])


class Mfles(MultiSeasonal):
    """MFLES: a boosted decomposition into trend, seasons and regressors."""

    has_quantiles = False
    takes_known = True
    fewest = 6

    def check(self, history: Panel, task: Task) -> None:
        if find_spec("sklearn") is None:
            raise InputError(f"{type(self).__name__} needs scikit-learn: pip install scikit-learn")
        super().check(history, task)

    def arguments(self, length: int, task: Task) -> dict[str, Any]:
        seasons = self.seasons(length, task) or None
        return super().arguments(length, task) | {"season_length": seasons}

    def read(self, estimator: Estimator, values: Floats, ahead: Floats | None, task: Task) -> Steps:
        mean, _ = super().read(estimator, values, ahead, task)
        if estimator.model_["model"].multiplicative:
            # A fit to logarithms gives the median, which falls short of the mean by this ratio.
            mean = mean * values.sum() / estimator.model_["fitted"].sum()
        return mean, None


Setting = Literal[
    "alpha",
    "changepoints",
    "cov_threshold",
    "decay",
    "exogenous_lr",
    "fourier_order",
    "linear_lr",
    "ma",
    "max_alpha",
    "max_rounds",
    "min_alpha",
    "moving_medians",
    "multiplicative",
    "n_changepoints",
    "round_penalty",
    "rs_lr",
    "seasonal_lr",
    "seasonal_period",
    "seasonality_weights",
    "smoother",
    "trend_penalty",
]


class AutoMfles(Mfles):
    """MFLES, with its settings chosen by cross-validation."""

    test_size: PositiveInt | None = None
    """Steps in each validation window. By default, the horizon."""
    config: dict[Setting, Annotated[list[JsonValue], Field(min_length=1)]] | None = None
    """The values to try for each setting, in place of the library's own grid."""

    def arguments(self, length: int, task: Task) -> dict[str, Any]:
        return super().arguments(length, task) | {"test_size": self.test_size or task.horizon}
