"""Runs a model over a panel one series at a time, and keeps the structure chosen for each."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from manycast import Capabilities, Fitted, Floats, Forecast, Future, Panel, Task, contained
from manycast_statsforecast.series import Columns, Series, Unfit

Structure = dict[str, Any]
"""What a search chose, as arguments for the library that JSON can hold."""
Steps = tuple[Floats, Floats | None]
"""One series' forecast: the mean per step, and any quantiles as (horizon, level)."""

_FILE = "structures.json"


@dataclass(frozen=True)
class Estimate:
    """A model fitted to one series."""

    forecast: Callable[[Columns], Steps]
    """Takes the known covariates over the horizon."""
    structure: Structure | None = None

    @classmethod
    def constant(cls, value: float, task: Task) -> Estimate:
        shape = (task.horizon, len(task.quantiles))
        return cls(lambda _: (np.full(task.horizon, value), np.full(shape, value)))


class LocalModel(Protocol):
    """What `PerSeries` needs of a model. `Wrapper` provides it, and documents each part."""

    @property
    def history(self) -> int | None: ...
    def capabilities(self, task: Task) -> Capabilities: ...
    def shortest(self, task: Task) -> int: ...
    def seasons(self, length: int, task: Task) -> list[int]: ...
    def estimate(self, series: Series, task: Task, structure: Structure | None) -> Estimate: ...


@dataclass(frozen=True, eq=False)
class PerSeries(Fitted):
    """A fitted local model. Parameters are estimated anew on the history being forecast."""

    model: LocalModel
    task: Task
    chosen: Mapping[str, dict[str, Any]] = field(default_factory=dict)
    """By series id: a `structure`, and the `seasons` that it was chosen for."""
    estimates: Mapping[str, tuple[Series, Estimate | str]] = field(default_factory=dict)
    """What `fit` found, or why it failed, so that the same history is not estimated twice."""

    @classmethod
    def read(cls, folder: Path, model: LocalModel, task: Task) -> PerSeries:
        return cls(model, task, json.loads((folder / _FILE).read_text("utf-8")))

    def save(self, folder: Path) -> None:
        (folder / _FILE).write_text(json.dumps(self.chosen), "utf-8")

    # Some of the library's models seed the global generator and draw from it.
    @contained()
    def selected_on(self, history: Panel) -> PerSeries:
        chosen: dict[str, dict[str, Any]] = {}
        estimates: dict[str, tuple[Series, Estimate | str]] = {}
        for key, series in self._each(history):
            try:
                estimate = self._estimate(series, None)
            except MemoryError:
                raise
            except Exception as error:
                estimates[key] = series, _reason(error)
                continue
            estimates[key] = series, estimate
            if estimate.structure:
                seasons = self.model.seasons(len(series), self.task)
                chosen[key] = {"seasons": seasons, "structure": estimate.structure}
        return replace(self, chosen=chosen, estimates=estimates)

    @contained()
    def predict(self, history: Panel, future: Future) -> Forecast:
        mean = np.full((len(history), future.horizon), np.nan)
        quantiles = np.full((*mean.shape, len(self.task.quantiles)), np.nan)
        failures = {}
        for row, (key, series) in enumerate(self._each(history)):
            ahead = {name: column[row] for name, column in future.known.items()}
            try:
                mean[row], bands = self._forecast(key, series, ahead)
            except MemoryError:
                raise
            except Exception as error:  # the library raises every kind, bare `Exception` too
                failures[row] = _reason(error)
            else:
                quantiles[row] = np.nan if bands is None else bands
        has_quantiles = self.model.capabilities(self.task).quantiles
        return Forecast(mean, quantiles if has_quantiles else None, failures)

    def _each(self, history: Panel) -> Iterator[tuple[str, Series]]:
        recent = history.tail(self.model.history)
        for row, key in enumerate(history.ids):
            known = {name: column[recent.span(row)] for name, column in recent.known.items()}
            yield key, Series(recent.series(row), known)

    def _forecast(self, key: str, series: Series, ahead: Columns) -> Steps:
        if key in self.estimates and series.same_as(self.estimates[key][0]):
            estimate = self.estimates[key][1]
            if isinstance(estimate, str):
                raise Unfit(estimate)
            return _finite(estimate.forecast(ahead))
        choice = self.chosen.get(key)
        # A series that has since grown to two seasons deserves a new search.
        if choice and choice["seasons"] == self.model.seasons(len(series), self.task):
            try:
                return _finite(self._estimate(series, choice["structure"]).forecast(ahead))
            except MemoryError:
                raise
            except Exception:  # the structure no longer fits, so the search runs again
                pass
        return _finite(self._estimate(series, None).forecast(ahead))

    def _estimate(self, series: Series, structure: Structure | None) -> Estimate:
        if len(series) < self.model.shortest(self.task):
            raise Unfit("too short")
        return self.model.estimate(series, self.task, structure)


def _finite(steps: Steps) -> Steps:
    if not all(part is None or np.isfinite(part).all() for part in steps):
        raise Unfit("not finite")
    return steps


def _reason(error: Exception) -> str:
    """One short line, with numbers blanked so that like failures are counted together."""
    if isinstance(error, Unfit):
        return str(error)
    message = str(error).strip().partition("\n")[0] or type(error).__name__
    return re.sub(r"\b\d+(\.\d+)?\b", "N", message)[:80].rstrip(". ")
