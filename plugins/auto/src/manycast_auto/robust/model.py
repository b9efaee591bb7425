"""The key `robust` of a model's entry, and the model that it makes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd
from pydantic import JsonValue, StrictBool

from manycast import (
    OWN_PAST,
    Capabilities,
    Complete,
    DirectModel,
    Drivers,
    Fitted,
    Floats,
    Forecast,
    Future,
    Ints,
    Model,
    Panel,
    Standalone,
    Task,
    Wrapper,
)
from manycast_auto.robust.flags import flags_of
from manycast_auto.robust.treatment import Treatment

_FITTED_TO = "fitted_to.txt"


class RobustKey(Wrapper):
    """The key `robust` of a model's entry."""

    order: ClassVar[int] = 200

    robust: StrictBool
    """Take outliers, level shifts and calendar effects out of the history that the model reads."""

    def wrap(
        self, build: Callable[[Mapping[str, Any]], Model], options: Mapping[str, Any]
    ) -> Model:
        return Robust(inner=build(options))

    def describe_series(
        self, history: Panel, future: Future, mean: Floats, task: Task
    ) -> tuple[pd.DataFrame, list[str]]:
        return flags_of(history, Treatment.of(history, future, task).findings, mean)


class Robust(Complete):
    """Any model, fitted on the adjusted history. The adjustment is worked out at every forecast."""

    inner: Model

    def capabilities(self, task: Task) -> Capabilities:
        return self.inner.capabilities(task)

    def check(self, history: Panel, task: Task) -> None:
        self.inner.check(history, task)

    def fit(self, history: Panel, task: Task) -> Fitted:
        if not isinstance(self.inner, DirectModel):
            # With nothing to plan, this is the treatment that its first forecast will ask for.
            future = Future.none(history) if history.known else Future(task.horizon)
            history = Treatment.of(history, future, task).history
        fitted = Standalone(inner=self.inner).fit(history, task)
        return _Fitted(fitted, task, int(history.origins.max()))

    def load(self, folder: Path, task: Task) -> Fitted:
        fitted = Standalone(inner=self.inner).load(folder, task)
        return _Fitted(fitted, task, int((folder / _FITTED_TO).read_text()))


@dataclass(frozen=True)
class _Fitted(Fitted):
    inner: Fitted
    task: Task
    fitted_to: int
    """The last tick that it was fitted on."""

    def predict(self, history: Panel, future: Future) -> Forecast:
        treatment = Treatment.of(history, future, self.task, self.fitted_to)
        forecast = self.inner.predict(treatment.history, treatment.future)
        return treatment.restored(forecast, self.task.quantiles)

    def drivers(self, history: Panel, future: Future, rows: Ints) -> Drivers:
        treatment = Treatment.of(history, future, self.task, self.fitted_to)
        drivers = dict(self.inner.drivers(treatment.history, treatment.future, rows))
        if not drivers and (history.known or history.past or history.static):
            return {}
        if drivers and not treatment.effects and not treatment.ended[rows].any():
            return drivers
        mean = self.inner.predict(treatment.history, treatment.future).mean
        drivers = drivers or {OWN_PAST: mean[rows]}
        for key, effect in treatment.effects.items():
            factor, shift = treatment.scale.affine(effect)
            change = mean * (factor - 1) + shift
            drivers[key], mean = drivers.get(key, 0) + change[rows], mean + change
        if treatment.ended[rows].any():
            drivers["adjustment", "discontinued"] = -(treatment.ended[:, None] * mean)[rows]
        return drivers

    def save(self, folder: Path) -> None:
        self.inner.save(folder)
        (folder / _FITTED_TO).write_text(str(self.fitted_to))

    def details(self) -> dict[str, JsonValue]:
        return self.inner.details()
