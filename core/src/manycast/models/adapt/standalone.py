"""The wrapper that lets one model run inside another, as the engine itself would run it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from pydantic import JsonValue

from manycast.contract.calendar import Ints
from manycast.contract.forecast import TOO_SHORT, Forecast
from manycast.contract.future import Future
from manycast.contract.models import Drivers, Fitted, Model, Task
from manycast.contract.panel import Panel
from manycast.models.adapt.joint import adapt_model
from manycast.models.adapt.refitted import Refitted
from manycast.models.adapt.wrapper import Complete
from manycast.models.postprocess import with_failures_marked


class Standalone(Complete):
    """Any model, made to fit on any panel and forecast any other. Short series fail alone."""

    inner: Model

    def fit(self, history: Panel, task: Task) -> Fitted:
        """Fit the inner model on those series that are long enough for it."""
        shortest = self._shortest(task)
        rows = np.flatnonzero(history.observed >= max(shortest, 1))
        fitted = self._ready(task).fit(history.take(rows), task) if len(rows) else None
        return _Fitted(fitted, shortest)

    def load(self, folder: Path, task: Task) -> Fitted:
        """Read what the fit saved."""
        unfitted = (folder / "unfitted").exists()
        fitted = None if unfitted else self._ready(task).load(folder, task)
        return _Fitted(fitted, self._shortest(task))

    def _shortest(self, task: Task) -> int:
        capabilities = self.inner.capabilities(task)
        return max(capabilities.shortest, int(capabilities.scope == "joint"))

    def _ready(self, task: Task) -> Model:
        capabilities, model = self.inner.capabilities(task), adapt_model(self.inner, task)
        return (
            Refitted(inner=model)
            if capabilities.scope == "local" and not capabilities.vectorised
            else model
        )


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
