"""The wrapper that lets one model run inside another, as the engine itself would run it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from pydantic import JsonValue

from manycast.adapt.joint import supplied
from manycast.adapt.refitted import Refitted
from manycast.adapt.wrapper import Complete
from manycast.calendar import Ints
from manycast.contracts import Drivers, Fitted, Model, Task
from manycast.forecast import TOO_SHORT, Forecast
from manycast.guard import with_failures_marked
from manycast.panel import Future, Panel


class Standalone(Complete):
    """Any model, made to fit on any panel and forecast any other. Short series fail alone."""

    inner: Model

    def fit(self, history: Panel, task: Task) -> Fitted:
        shortest = self._shortest(task)
        rows = np.flatnonzero(history.observed >= max(shortest, 1))
        fitted = self._ready(task).fit(history.take(rows), task) if len(rows) else None
        return _Fitted(fitted, shortest)

    def load(self, folder: Path, task: Task) -> Fitted:
        unfitted = (folder / "unfitted").exists()
        fitted = None if unfitted else self._ready(task).load(folder, task)
        return _Fitted(fitted, self._shortest(task))

    def _shortest(self, task: Task) -> int:
        able = self.inner.capabilities(task)
        return max(able.shortest, int(able.scope == "joint"))

    def _ready(self, task: Task) -> Model:
        able, model = self.inner.capabilities(task), supplied(self.inner, task)
        return Refitted(inner=model) if able.scope == "local" and not able.vectorised else model


@dataclass(frozen=True)
class _Fitted(Fitted):
    inner: Fitted | None
    """None if no series was long enough."""
    shortest: int

    def predict(self, history: Panel, future: Future) -> Forecast:
        enough = history.observed >= self.shortest
        if self.inner is None or not enough.any():
            return Forecast.failed(len(history), future.horizon, TOO_SHORT)
        rows = np.flatnonzero(enough)
        part = self.inner.predict(history.take(rows), future.take(rows))
        whole = Forecast.assemble(len(history), future.horizon, [(rows, part)])
        short = dict.fromkeys(np.flatnonzero(~enough).tolist(), TOO_SHORT)
        return with_failures_marked(replace(whole, failures=short | dict(whole.failures)))

    def drivers(self, history: Panel, future: Future, rows: Ints) -> Drivers:
        enough = np.flatnonzero(history.observed >= self.shortest)
        if self.inner is None or not np.isin(rows, enough).all():
            return {}
        places = np.searchsorted(enough, rows)
        return self.inner.drivers(history.take(enough), future.take(enough), places)

    def save(self, folder: Path) -> None:
        if self.inner is None:
            (folder / "unfitted").touch()
        else:
            self.inner.save(folder)

    def details(self) -> dict[str, JsonValue]:
        return {} if self.inner is None else self.inner.details()
