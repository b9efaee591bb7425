"""A small neural network as a learner, in NumPy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from manycast import Floats, Options, Panel, Task, thread_limit
from manycast_tabular.learner import Goal, Learner, Regressor, Table
from manycast_tabular.model import TabularModel
from manycast_tabular.perceptron import (
    Adam,
    Singles,
    activations,
    backwards,
    randomise,
    read_arrays,
    shapes_of,
    views,
)

_BATCH, _FEWEST_STEPS, _WARM_UP = 256, 100, 20
_RATE, _DECAY = 4e-3, 0.5
_MOST_LABELS, _HARMONICS = 32, 2
_ROWS_TO_JUDGE = 5_000
# Sizes of errors are noisy, and are judged on the rows that they were fitted to.
_SMALL = (32,)
_LOG_RANGE = (-12, 6)
_STEEPEST = 20


class Network(TabularModel):
    """A small neural network on window features, pooled over all series. It needs no torch."""

    hidden: tuple[Annotated[int, Field(ge=1, le=4_096)], ...] = Field((96, 48), max_length=8)
    """The width of each hidden layer."""
    epochs: int = Field(8, ge=1, le=10_000)
    """How many times over it draws the rows."""

    def rates(self) -> bool | None:
        return None

    def learner(self, history: Panel, task: Task) -> Learner:
        return Descent(self.hidden, self.epochs, task.seed)

    def load_regressor(self, stem: Path, task: Task) -> Regressor:
        return Layers.load(stem)


class Scaling(Options):
    """From a table to a network's inputs, and from its output to the label."""

    centres: tuple[float, ...]
    weights: tuple[float, ...]
    """What multiplies each number's distance from its centre; 0 for a constant."""
    labels: tuple[tuple[int, ...], ...]
    link: Literal["none", "log", "odds"]
    shift: float
    unit: float

    @classmethod
    def learn(cls, table: Table, label: Floats, goal: Goal) -> Scaling:
        numbers = table.matrix[:, table.positions("number")]
        sample = numbers[:: max(len(table) // _ROWS_TO_JUDGE, 1)]
        known = np.maximum((~np.isnan(sample)).sum(axis=0), 1)
        centres = np.nan_to_num(np.sort(sample, axis=0)[(known - 1) // 2, np.arange(len(known))])
        sizes = _usual_size(np.nan_to_num(sample - centres)) * len(sample) / known
        # A rare flag has no usual size, and goes by its largest.
        largest = np.nan_to_num(np.fmax.reduce(np.abs(numbers - centres), axis=0))
        sizes = np.where(sizes > 1e-6 * largest, sizes, largest / 20)
        real = largest > 1e-6 * np.abs(centres) + 1e-20
        labels = []
        for column in table.matrix.T[table.positions("category")]:
            codes, counts = np.unique(column[~np.isnan(column)], return_counts=True)
            labels.append(codes[np.argsort(-counts, kind="stable")[:_MOST_LABELS]].tolist())
        logged = goal in ("rate", "spread")
        shift = 0.0 if logged or goal == "chance" else float(np.median(label))
        unit = float(_usual_size(label - shift) or np.abs(label - shift).mean())
        return cls(
            centres=centres.tolist(),
            weights=(real / (2 * np.where(real, sizes, 1))).tolist(),
            labels=tuple(labels),
            link="log" if logged else "odds" if goal == "chance" else "none",
            shift=shift,
            unit=1 if goal == "chance" else max(unit, 1e-9),
        )

    def inputs(self, table: Table) -> Singles:
        centres, weights = (np.array(part, np.float32) for part in (self.centres, self.weights))
        # Far values count logarithmically, so that one wild feature cannot carry the forecast off.
        numbers = np.arcsinh((table.matrix[:, table.positions("number")] - centres) * weights)
        parts = [numbers]
        for index, codes in zip(table.positions("category"), self.labels, strict=True):
            parts.append(table.matrix[:, [index]] == np.array(codes))
        for index in table.positions("cycle"):
            angles = 2 * np.pi * table.matrix[:, [index]] * np.arange(1, _HARMONICS + 1)
            parts += [np.sin(angles), np.cos(angles)]
        inputs = np.empty((len(table), sum(part.shape[1] for part in parts)), np.float32)
        return np.nan_to_num(np.concatenate(parts, axis=1, out=inputs), copy=False)

    def label(self, output: Floats) -> Floats:
        if self.link == "none":
            return self.shift + self.unit * output
        odds = np.exp(np.clip(output, *_LOG_RANGE))
        return self.unit * odds if self.link == "log" else odds / (1 + odds)


def _usual_size(values: Floats | Singles) -> Floats:
    """The mean absolute value of each column, but for the largest hundredth."""
    sizes = np.abs(values)
    return np.asarray(np.minimum(sizes, np.quantile(sizes, 0.99, axis=0)).mean(axis=0), np.float64)


@dataclass(frozen=True, eq=False)
class Layers:
    """A trained multilayer perceptron as a regressor."""

    scaling: Scaling
    arrays: Sequence[Singles]
    """Each layer's weights, then its biases."""

    @classmethod
    def load(cls, stem: Path) -> Layers:
        scaling = Scaling.model_validate_json(stem.with_suffix(".json").read_bytes())
        return cls(scaling, read_arrays(stem.with_suffix(".npz")))

    def save(self, stem: Path) -> None:
        stem.with_suffix(".json").write_text(self.scaling.model_dump_json(), encoding="utf-8")
        np.savez(stem.with_suffix(".npz"), *self.arrays)

    def predict(self, table: Table) -> Floats:
        # In double precision, so that a row's result does not depend on the rows beside it.
        inputs = self.scaling.inputs(table).astype(np.float64)
        return self.scaling.label(activations(inputs, self.arrays)[-1][:, 0])


@dataclass(frozen=True)
class Descent:
    """Trains by Adam with decoupled weight decay, at a rate that falls in a line to zero."""

    hidden: Sequence[int]
    epochs: int
    seed: int

    def fit(self, table: Table, label: Floats, goal: Goal, *, rough: bool = False) -> Regressor:
        rng, scaling = np.random.default_rng(self.seed), Scaling.learn(table, label, goal)
        inputs = scaling.inputs(table)
        targets = np.clip((label - scaling.shift) / scaling.unit, -1e9, 1e9).astype(np.float32)
        small = goal == "spread" or (goal != "centre" and rough and goal != "rate")
        shapes = shapes_of([inputs.shape[1], *(_SMALL if small else self.hidden), 1])
        values, gradient = np.zeros((2, sum(map(prod, shapes))), np.float32)
        arrays, gradients = views(values, shapes), views(gradient, shapes)
        randomise(arrays, rng)
        if goal != "centre":
            arrays[-1][:] = _start(targets, goal)

        steps = max(
            self.epochs * len(table) // _BATCH // (2 if rough or small else 1), _FEWEST_STEPS
        )
        # Under a log link, decay would draw the many rates near zero up towards the mean.
        decay = _DECAY if goal == "centre" else _DECAY / 10
        adam = Adam(values, steps, _WARM_UP)
        # Products this small gain nothing from threads, whose sums would come in another order.
        with thread_limit(1):
            for _ in range(steps):
                rows = rng.integers(len(table), size=_BATCH)
                layers = activations(inputs[rows], arrays)
                backwards(layers, _slope(layers[-1], targets[rows, None], goal), arrays, gradients)
                adam.step(gradient, _RATE, decay)
        return Layers(scaling, arrays)


def _start(targets: Singles, goal: Goal) -> float:
    """The best constant output, which small steps would take long to reach."""
    if not isinstance(goal, str):
        return float(np.quantile(targets, goal))
    mean = float(targets.mean())
    odds = mean / max(1 - mean, 1e-9) if goal == "chance" else mean
    return float(np.clip(np.log(odds + 1e-9), *_LOG_RANGE))


def _slope(output: Singles, target: Singles, goal: Goal) -> Singles:
    """Of each row's loss: Huber's, Poisson's, the gamma's, the logistic or the pinball."""
    if goal == "centre":
        return np.clip(10 * (output - target), -1, 1)
    if not isinstance(goal, str):
        return np.asarray((output > target) - np.float32(goal))
    odds = np.exp(np.clip(output, *_LOG_RANGE))
    if goal == "chance":
        return np.asarray(odds / (1 + odds) - target)
    return np.clip(odds - target if goal == "rate" else 1 - target / odds, -_STEEPEST, _STEEPEST)
