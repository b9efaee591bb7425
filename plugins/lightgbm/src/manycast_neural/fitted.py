"""A fitted network: how it reads a panel, how it is trained on one, and its forecast."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field, JsonValue, PositiveInt

from manycast import (
    Fitted,
    Floats,
    Forecast,
    Future,
    Ints,
    Panel,
    Task,
    from_quantile_grid,
    sparse_counts,
    thread_limit,
)
from manycast_neural.covariates import Covariates, Statistics
from manycast_neural.encoding import Encoding
from manycast_neural.inputs import Inputs, LagInputs, PriorInputs
from manycast_neural.network import LEVELS, Network
from manycast_neural.tracks import Rows, Tracks
from manycast_tabular.breaks import without_overshoot
from manycast_tabular.counts import with_first_sales, with_rare_sales
from manycast_tabular.saved_state import SavedState

_STATE, _WEIGHTS = "network.json", "network.npz"
# Series are forecast so many points, and so many steps, at a time.
_BATCH_POINTS, _BATCH_STEPS = 100_000, 20_000


class State(SavedState):
    """What a fit learned besides its weights. A change to the inputs needs a new `version`."""

    version: Literal[1] = 1
    pretrained: bool
    length: PositiveInt
    """How many of each series' latest points it reads."""
    encoding: Encoding
    statistics: Statistics = Field(default_factory=dict)
    steps: int = 0
    """How many batches it was trained on."""
    unsold_rate: float = 0
    """The mean of a series that has never sold."""


class Reader:
    """The inputs of a network at any origins of some series, which each have a value."""

    def __init__(self, state: State, history: Panel, future: Future, task: Task) -> None:
        values = history.last(int(history.lengths.max()))
        self.tracks = Tracks(values, task.seasons, task.horizon)
        self._target = (PriorInputs if state.pretrained else LagInputs)(self.tracks)
        self.covariates = Covariates(state.encoding, state.statistics, history, future, self.tracks)
        self.is_driven = bool(self.covariates.known)

    def __call__(self, rows: Rows) -> Inputs:
        return self.covariates.added_to(self._target(rows), rows)


def latest(history: Panel, length: int) -> Panel:
    """Keep the last `length` points up to each series' last value, and any gap after that."""
    return history.tail(length + history.silence().astype(np.int64))


@dataclass(frozen=True, eq=False)
class FittedNetwork(Fitted):
    """A network with the settings that define its inputs."""

    state: State
    network: Network
    task: Task

    @classmethod
    def load(cls, folder: Path, task: Task) -> FittedNetwork:
        state = State.read(folder / _STATE)
        return cls(state, Network.load(folder / _WEIGHTS), task)

    def save(self, folder: Path) -> None:
        self.state.write(folder / _STATE)
        self.network.save(folder / _WEIGHTS)

    def details(self) -> dict[str, JsonValue]:
        return {"steps": self.state.steps}

    def predict(self, history: Panel, future: Future) -> Forecast:
        history, task = latest(history, self.state.length), self.task
        own = without_overshoot(self._predict, history, future, task.seasons[0], task.quantiles)
        return with_first_sales(own, history, self.state.unsold_rate)

    def _predict(self, history: Panel, future: Future) -> Forecast:
        grid = np.empty((len(history), future.horizon, len(LEVELS)))
        with thread_limit(1), np.errstate(all="ignore"):
            for rows in _batches(history.lengths, future.horizon):
                grid[rows] = self._grid(history.take(rows), future.take(rows))
        forecast = from_quantile_grid(grid, LEVELS, self.task.quantiles, history)
        bands = forecast.bands
        whole = np.where(sparse_counts(history)[:, None, None], bands.round() + 0, bands)
        return Forecast(with_rare_sales(forecast.mean, history), whole)

    def _grid(self, history: Panel, future: Future) -> Floats:
        """The quantiles in the target's units, as (series, horizon, level)."""
        reader = Reader(self.state, history, future, self.task)
        tracks, silence = reader.tracks, history.silence().astype(np.int64)
        # A silent series is forecast from its last value, that many steps further ahead.
        steps = silence[:, None] + np.arange(1, future.horizon + 1)
        rows = Rows(np.arange(len(history)), tracks.length - 1 - silence, steps)
        inputs = reader(rows)
        level, scale = (one[:, None, None] for one in (inputs.level, inputs.scale))
        standard = level + scale * self.network.quantiles(inputs)
        grid = tracks.centre[:, None, None] + tracks.unit[:, None, None] * standard
        # With no scale, a series has stood still for long, and keeps its value.
        last = history.values[history.offsets[1:] - 1 - silence]
        return np.asarray(np.where(np.isnan(scale), last[:, None, None], grid))


def _batches(lengths: Ints, horizon: int) -> list[Ints]:
    """Series of like length, since a batch is padded to its longest."""
    order = np.argsort(lengths, kind="stable")
    load = np.maximum(lengths[order] / _BATCH_POINTS, horizon / _BATCH_STEPS)
    groups = np.column_stack([np.cumsum(load), np.log2(lengths[order]) / 2]).astype(np.int64)
    return np.split(order, np.flatnonzero(np.diff(groups, axis=0).any(axis=1)) + 1)
