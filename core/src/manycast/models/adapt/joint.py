"""The wrapper that gives a joint model the same series, of one length, at every call."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from pydantic import JsonValue

from manycast.contract.calendar import Ints
from manycast.contract.errors import InputError, listing
from manycast.contract.forecast import Forecast
from manycast.contract.future import Future
from manycast.contract.models import Drivers, Fitted, Model, Task
from manycast.contract.panel import Panel
from manycast.models.adapt.wrapper import Adapted, Complete

_LEFT_OUT = "too young for the joint model, or new since its fit"


def adapt_model(model: Model, task: Task) -> Model:
    """Wrap a model so that it gets all that its capabilities say it lacks."""
    if isinstance(model, Complete):
        return model
    adapted = Adapted(inner=model)
    return Aligned(inner=adapted) if model.capabilities(task).scope == "joint" else adapted


class Aligned(Model):
    """Cuts series to their common span. One under half the usual length falls back instead."""

    inner: Model

    def fit(self, history: Panel, task: Task) -> Fitted:
        rows = np.flatnonzero(2 * history.lengths >= np.median(history.lengths))
        aligned = _aligned(history, rows)
        return _Fitted(self.inner.fit(aligned, task), aligned.ids)

    def load(self, folder: Path, task: Task) -> Fitted:
        ids = json.loads((folder / "series.json").read_bytes())
        return _Fitted(self.inner.load(folder, task), ids)


@dataclass(frozen=True)
class _Fitted(Fitted):
    inner: Fitted
    ids: list[str]

    def predict(self, history: Panel, future: Future) -> Forecast:
        row_of = {name: row for row, name in enumerate(history.ids)}
        if absent := [name for name in self.ids if name not in row_of]:
            raise InputError(
                "it forecasts together the series that it was fitted on, and these are absent, "
                f"stopped or too short: {listing(absent)}. Give them, or run the spec again."
            )
        rows = np.array([row_of[name] for name in self.ids])
        together = self.inner.predict(_aligned(history, rows), future.take(rows))
        forecast = Forecast.assemble(len(history), future.horizon, [(rows, together)])
        others = np.setdiff1d(np.arange(len(history)), rows).tolist()
        return replace(
            forecast, failures=dict.fromkeys(others, _LEFT_OUT) | dict(forecast.failures)
        )

    def drivers(self, history: Panel, future: Future, rows: Ints) -> Drivers:
        row_of = {name: row for row, name in enumerate(history.ids)}
        fitted = np.array([row_of[name] for name in self.ids])
        places = np.full(len(history), -1)
        places[fitted] = np.arange(len(fitted))
        if (places[rows] < 0).any():
            return {}
        return self.inner.drivers(_aligned(history, fitted), future.take(fitted), places[rows])

    def save(self, folder: Path) -> None:
        (folder / "series.json").write_text(json.dumps(self.ids))
        self.inner.save(folder)

    def details(self) -> dict[str, JsonValue]:
        return self.inner.details()


def _aligned(history: Panel, rows: Ints) -> Panel:
    return history.take(rows).tail(int(history.lengths[rows].min()))
