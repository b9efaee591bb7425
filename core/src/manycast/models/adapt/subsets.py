"""The wrappers that hand a model only the series that it can take. The others fall back."""

import json
from abc import abstractmethod
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

import numpy as np

from manycast.contract.errors import InputError, listing, reason_of
from manycast.contract.forecast import TOO_SHORT, Forecast, Future
from manycast.contract.models import DirectModel, Drivers, Fitted, Model, Task
from manycast.contract.panel import Ints, Panel
from manycast.models.adapt.wrapper import Adapted, Complete, WrappedFit
from manycast.models.postprocess import with_failures_marked


def adapt_model(model: Model, task: Task) -> Model:
    """Wrap a model so that it gets all that its capabilities say it lacks."""
    if isinstance(model, Complete):
        return model
    adapted = Adapted(inner=model)
    return Aligned(inner=adapted) if model.capabilities(task).scope == "joint" else adapted


class Aligned(Model):
    """Gives a joint model the same series at every call, cut to their common span.

    One under half the usual length falls back instead.
    """

    inner: Model

    def fit(self, history: Panel, task: Task) -> Fitted:
        rows = np.flatnonzero(2 * history.lengths >= np.median(history.lengths))
        aligned = _aligned(history, rows)
        return _OfSameSeries(self.inner.fit(aligned, task), aligned.ids)

    def load(self, folder: Path, task: Task) -> Fitted:
        ids = json.loads((folder / "series.json").read_bytes())
        return _OfSameSeries(self.inner.load(folder, task), ids)


class Standalone(Complete):
    """Any model, made to fit on any panel and forecast any other. Short series fail alone."""

    inner: Model

    def fit(self, history: Panel, task: Task) -> Fitted:
        """Fit the inner model on those series that are long enough for it."""
        shortest = self.inner.capabilities(task).fewest_values
        rows = np.flatnonzero(history.observed >= max(shortest, 1))
        fitted = self._ready(task).fit(history.take(rows), task) if len(rows) else None
        return _OfLongSeries(fitted, shortest)

    def load(self, folder: Path, task: Task) -> Fitted:
        """Read what the fit saved."""
        fitted = None if (folder / "unfitted").exists() else self._ready(task).load(folder, task)
        return _OfLongSeries(fitted, self.inner.capabilities(task).fewest_values)

    def _ready(self, task: Task) -> Model:
        capabilities, model = self.inner.capabilities(task), adapt_model(self.inner, task)
        is_one_by_one = capabilities.scope == "local" and not capabilities.vectorised
        return Refitted(inner=model) if is_one_by_one else model


class Refitted(DirectModel):
    """Lets a local model stand where a global one is expected.

    It fits afresh on whichever series it is asked about. One that raises fails alone.
    """

    inner: Model

    def forecast(self, history: Panel, future: Future, task: Task) -> Forecast:
        try:
            return self.inner.fit(history, task).predict(history, future)
        except MemoryError:
            raise
        except Exception as error:
            if len(history) == 1:
                return Forecast.failed(1, future.horizon, reason_of(error))
        halves = [
            (rows, self.forecast(history.take(rows), future.take(rows), task))
            for rows in np.array_split(np.arange(len(history)), 2)
        ]
        return Forecast.assemble(len(history), future.horizon, halves)


@dataclass(frozen=True)
class _OfSomeSeries(WrappedFit):
    why_left_out: ClassVar[str]

    @abstractmethod
    def chosen(self, history: Panel) -> tuple[Ints, Panel]:
        """The rows that the inner fit takes, and their history as it takes it."""

    def predict(self, history: Panel, future: Future) -> Forecast:
        rows, some = self.chosen(history)
        if self.inner is None or not len(rows):
            return Forecast.failed(len(history), future.horizon, self.why_left_out)
        part = self.inner.predict(some, future.take(rows))
        whole = Forecast.assemble(len(history), future.horizon, [(rows, part)])
        others = dict.fromkeys(np.setdiff1d(range(len(history)), rows).tolist(), self.why_left_out)
        return with_failures_marked(replace(whole, failures=others | dict(whole.failures)))

    def drivers(self, history: Panel, future: Future, rows: Ints) -> Drivers:
        (taken, some), places = self.chosen(history), np.full(len(history), -1)
        places[taken] = np.arange(len(taken))
        if self.inner is None or (places[rows] < 0).any():
            return {}
        return self.inner.drivers(some, future.take(taken), places[rows])

    def save(self, folder: Path) -> None:
        if self.inner is None:
            (folder / "unfitted").touch()
        else:
            self.inner.save(folder)


@dataclass(frozen=True)
class _OfLongSeries(_OfSomeSeries):
    shortest: int
    why_left_out = TOO_SHORT

    def chosen(self, history: Panel) -> tuple[Ints, Panel]:
        rows = np.flatnonzero(history.observed >= self.shortest)
        return rows, history.take(rows)


@dataclass(frozen=True)
class _OfSameSeries(_OfSomeSeries):
    ids: list[str]
    why_left_out = "too young for the joint model, or new since its fit"

    def chosen(self, history: Panel) -> tuple[Ints, Panel]:
        row_of = {name: row for row, name in enumerate(history.ids)}
        if absent := [name for name in self.ids if name not in row_of]:
            raise InputError(
                "it forecasts together the series that it was fitted on, and these are absent, "
                f"stopped or too short: {listing(absent)}. Give them, or run the spec again."
            )
        rows = np.array([row_of[name] for name in self.ids])
        return rows, _aligned(history, rows)

    def save(self, folder: Path) -> None:
        (folder / "series.json").write_text(json.dumps(self.ids))
        super().save(folder)


def _aligned(history: Panel, rows: Ints) -> Panel:
    return history.take(rows).tail(int(history.lengths[rows].min()))
