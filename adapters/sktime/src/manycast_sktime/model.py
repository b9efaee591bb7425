"""An sktime forecaster as a model. It is fitted anew for each forecast, so nothing is saved."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import replace
from functools import cache
from importlib import metadata
from typing import Any, ClassVar, Self

import numpy as np
from packaging.requirements import Requirement
from pydantic import Field, create_model, model_validator

from manycast import (
    Calendar,
    Capabilities,
    DirectModel,
    Floats,
    Forecast,
    Future,
    InputError,
    Panel,
    Task,
    contained,
    quiet,
)
from manycast_sktime.capabilities import capabilities_of, takes_dates
from manycast_sktime.catalogue import MODELS
from manycast_sktime.estimators import Estimator, build, class_named, parameters, parts
from manycast_sktime.frames import Inputs, one_series, side_by_side, stacked

# A model's entry already has these keys, so sktime's option gains an underscore.
_RENAMED = {"by": "by_", "robust": "robust_"}
_ORIGINAL = {new: old for old, new in _RENAMED.items()}
# sktime's defaults for these are refused by its own constructor, or forecast zero for any series.
_REQUIRED = {
    "ARDL": ("lags",),
    "EnbPIForecaster": ("forecaster", "bootstrap_transformer"),
    "TiRexForecaster": ("license_accepted",),
    "UnobservedComponents": ("level",),
}
_FROM_THE_RUN = {
    "sp": "Steps in a season. By default the data's first season, where two of them fit.",
    "season_length": "Steps in a season. By default the data's first season, where two fit.",
    "random_state": "By default the spec's `seed`.",
}


class SktimeModel(DirectModel):
    """One of sktime's forecasters. A subclass's fields are that forecaster's parameters."""

    sktime_name: ClassVar[str]

    @model_validator(mode="after")
    def _can_be_built(self) -> Self:
        with quiet():
            self._built(season=1, seed=0)
        return self

    def capabilities(self, task: Task) -> Capabilities:
        return capabilities_of(self._for_task(task))

    def check(self, history: Panel, task: Task) -> None:
        for one in parts(self._for_task(task)):
            if absent := _absent_packages(one):
                raise InputError(f"sktime.{type(one).__name__} needs {absent}. Install that too.")

    # Some forecasters draw from the global generator, and Stan and Lightning log every fit.
    @contained("cmdstanpy", "prophet", "pytorch_lightning", "lightning", "lightning_fabric")
    def forecast(self, history: Panel, future: Future, task: Task) -> Forecast:
        own = capabilities_of(estimator := self._for_task(task))
        if not takes_dates(estimator):
            history = replace(history, calendar=Calendar(step=history.calendar.step))
        levels = task.quantiles if own.quantiles else ()
        if own.scope == "local":
            return self._each_series(history, future, task, levels)
        season = int(task.season(np.median(history.lengths)))
        inputs = (stacked if own.scope == "global" else side_by_side)(history, future)
        mean, bands = _forecast(self._built(season, task.seed), inputs, task, levels)
        return Forecast(mean, bands if levels else None)

    def _each_series(
        self, history: Panel, future: Future, task: Task, levels: tuple[float, ...]
    ) -> Forecast:
        mean = np.full((len(history), future.horizon), np.nan)
        bands, failures = np.full((*mean.shape, len(levels)), np.nan), {}
        for row, season in enumerate(task.season(history.lengths).tolist()):
            try:
                estimator, inputs = self._built(season, task.seed), one_series(history, future, row)
                mean[row], bands[row] = _forecast(estimator, inputs, task, levels)
            except MemoryError:
                raise
            except Exception as error:  # the wrapped libraries raise every kind
                failures[row] = _reason(error)
        return Forecast(mean, bands if levels else None, failures)

    def _for_task(self, task: Task) -> Estimator:
        try:
            with quiet():
                return self._built(task.seasons[0], task.seed)
        except ValueError as error:
            raise InputError(str(error)) from error

    def _built(self, season: int, seed: int) -> Estimator:
        # sktime's defaults are often objects, so only what the spec says is passed on.
        given = {
            _ORIGINAL.get(key, key): value
            for key, value in self
            if key in self.model_fields_set and (value is not None or key not in _FROM_THE_RUN)
        }
        return build(self.sktime_name, given, season, seed)


@cache
def model_class(name: str) -> type[SktimeModel]:
    """Make the model for one of sktime's forecasters, with an option for each parameter."""
    fields: dict[str, Any] = {}
    for key, parameter in parameters(class_named(f"sktime.{name}")).items():
        default = parameter.default
        if key in _FROM_THE_RUN:
            default = None
        elif default is parameter.empty or key in _REQUIRED.get(name, ()):
            default = ...
        elif not isinstance(default, bool | int | float | str) or default in (np.inf, -np.inf):
            default = None
        fields[_RENAMED.get(key, key)] = Any, Field(default, description=_FROM_THE_RUN.get(key))
    kind = create_model(
        name, __base__=SktimeModel, __doc__=MODELS[name], __module__=__name__, **fields
    )
    kind.sktime_name = f"sktime.{name}"
    return kind


def _forecast(
    estimator: Estimator, inputs: Inputs, task: Task, levels: tuple[float, ...]
) -> tuple[Floats, Floats]:
    """Fit, and return the mean as (series, horizon) and quantiles as (series, horizon, level)."""
    np.random.seed(task.seed)  # noqa: NPY002
    estimator.fit(inputs.y, inputs.before, fh=list(range(1, task.horizon + 1)))

    def by_series(frame: Any, width: int) -> Floats:
        """A panel has rows by series and step. A wide frame has columns by series and level."""
        if frame.index.nlevels > 1:
            return np.asarray(frame.sort_index(), np.float64).reshape(-1, task.horizon, width)
        if inputs.y.ndim > 1 and inputs.y.shape[1] > 1:
            frame = frame[inputs.y.columns]
        return np.asarray(frame, np.float64).reshape(task.horizon, -1, width).swapaxes(0, 1)

    mean = by_series(estimator.predict(X=inputs.ahead), 1)[..., 0]
    if not levels:
        return mean, np.empty((*mean.shape, 0))
    return mean, by_series(
        estimator.predict_quantiles(X=inputs.ahead, alpha=list(levels)), len(levels)
    )


def _absent_packages(estimator: Estimator) -> str:
    """List the requirements in an estimator's tags that are not met. An inner list is a choice."""
    wanted = estimator.get_tag("python_dependencies") if hasattr(estimator, "get_tag") else None
    choices = [_listed(one) for one in _listed(wanted or [])]
    return ", ".join(one[-1] for one in choices if not any(map(_is_installed, one)))


def _listed(value: Any) -> list[Any]:
    return [value] if isinstance(value, str) else list(value)


def _is_installed(text: str) -> bool:
    requirement = Requirement(text)
    if requirement.marker and not requirement.marker.evaluate():
        return True
    with suppress(metadata.PackageNotFoundError):
        return requirement.specifier.contains(metadata.version(requirement.name), prereleases=True)
    return False


def _reason(error: Exception) -> str:
    """One short line, with numbers blanked so that like failures are counted together."""
    message = str(error).strip().partition("\n")[0] or type(error).__name__
    return re.sub(r"\b\d+(\.\d+)?\b", "N", message)[:120].rstrip(". ")
