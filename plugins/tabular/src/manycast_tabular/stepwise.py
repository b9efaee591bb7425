"""The strategy that treats the step as a feature: one regressor for all series and steps.

Rough fits on blocks of time give held-out forecasts from each base. Those choose the bases and
their weights, and teach the errors. The chosen bases are then fitted on every row.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import JsonValue, ValidationError

from manycast import (
    Fitted,
    Floats,
    Forecast,
    Future,
    InputError,
    Ints,
    Options,
    Panel,
    Task,
    sparse_counts,
)
from manycast_tabular.errors import Errors, Shape, Trial
from manycast_tabular.features import Features, Frame
from manycast_tabular.layout import Base, Layout
from manycast_tabular.learner import Goal, Learner, Regressor
from manycast_tabular.rows import Rows, batches, future_rows, sample_rows, since_launch, time_folds

_STATE_FILE = "tabular.json"
_TRIAL_ROWS = 30_000
_PLENTY_OF_ROWS = 30_000
# Below this, halving the rows would leave too few to learn from.
_FEW_ROWS = 2_000
_SHARES = (0.25, 0.5, 0.75)
# A second base doubles the time, so it must cut the error by this share.
_LEAST_GAIN = 0.002


class State(Options):
    """What a fit learned, besides its regressors. A change to any feature needs a new version."""

    version: Literal[1] = 1
    strategy: Literal["stepwise"] = "stepwise"
    layout: Layout
    rows: int
    """How many rows it was trained on. With none there are no regressors."""
    weights: dict[Base, float]
    """The first base also gives the errors their features and units."""
    shape: Shape


@dataclass(frozen=True, eq=False)
class Stepwise(Fitted):
    state: State
    regressors: Mapping[Base, Regressor]
    errors: Errors

    @classmethod
    def fit(
        cls, history: Panel, task: Task, learner: Learner, bases: Sequence[Base], most_rows: int
    ) -> Stepwise:
        # The sample must not depend on the order of the series.
        history = since_launch(history.take(np.argsort(history.ids, kind="stable")))
        layout = Layout.choose(history, task)
        sample = sample_rows(history, task.horizon, most_rows, np.random.default_rng(task.seed))
        rows, frames = _frames(history, sample.first(_TRIAL_ROWS), layout, bases)
        if not len(rows):
            errors = Errors.assumed(task.quantiles)
            state = State(layout=layout, rows=0, weights={bases[0]: 1}, shape=errors.shape)
            return cls(state, {}, errors)

        actual = history.values[rows.target]
        folds = time_folds(history, rows, task.horizon, 3 if len(rows) < _FEW_ROWS else 2)
        held_out = {base: _held_out(frames[base], actual, folds, base, learner) for base in bases}
        unit = np.min([frame.scale for frame in frames.values()], axis=0)
        weights = _choose_weights({base: (actual - held_out[base]) / unit for base in bases})

        all_rows, all_frames = rows, {base: frames[base] for base in weights}
        if len(sample) > _TRIAL_ROWS:
            all_rows, all_frames = _frames(history, sample, layout, list(weights))
        regressors = _fit_each(all_frames, history.values[all_rows.target], learner)

        fitted = {base: _centre(regressors, base, frames[base]) for base in weights}
        leading = frames[next(iter(weights))]
        trial = Trial(rows, leading, actual, _blend(weights, held_out), _blend(weights, fitted))
        errors = Errors.fit(trial, task.quantiles, learner)
        state = State(layout=layout, rows=len(all_rows), weights=weights, shape=errors.shape)
        return cls(state, regressors, errors)

    @classmethod
    def load(cls, folder: Path, read: Callable[[Path], Regressor]) -> Stepwise:
        try:
            state = State.model_validate_json((folder / _STATE_FILE).read_bytes())
        except ValidationError:
            raise InputError(
                f"the saved model's {_STATE_FILE} is damaged, or was written by a newer version. "
                "Upgrade manycast, or run the spec again."
            ) from None
        if not state.rows:
            return cls(state, {}, Errors(state.shape, None))
        regressors = {base: read(folder / base) for base in state.weights}
        return cls(state, regressors, Errors(state.shape, read(folder / "errors")))

    def save(self, folder: Path) -> None:
        (folder / _STATE_FILE).write_text(self.state.model_dump_json(indent=1), encoding="utf-8")
        for base, regressor in self.regressors.items():
            regressor.save(folder / base)
        if self.errors.sizer is not None:
            self.errors.sizer.save(folder / "errors")

    def details(self) -> dict[str, JsonValue]:
        bases: dict[str, JsonValue] = {
            str(base): share for base, share in self.state.weights.items()
        }
        return {"rows": self.state.rows, "season": self.state.layout.season, "bases": bases}

    def predict(self, history: Panel, future: Future) -> Forecast:
        history, steps = since_launch(history), np.full(len(history), future.horizon)
        parts = (
            (series, self._predict_batch(history.take(series), future.take(series)))
            for series in batches(history.lengths + steps, steps)
        )
        return Forecast.assemble(len(history), future.horizon, parts)

    def _predict_batch(self, history: Panel, future: Future) -> Forecast:
        weights = self.state.weights
        features = Features(*future_rows(history, future), self.state.layout)
        # A series that has never changed keeps its value.
        mean = features.last.copy()
        quantiles = np.repeat(mean[:, None], len(self.state.shape.quantiles), axis=1)
        varied = features.varied
        if varied.any():
            frames = {base: features.frame(base).take(varied) for base in weights}
            centres = {base: _centre(self.regressors, base, frames[base]) for base in weights}
            centre = _blend(weights, centres)
            shifted, quantiles[varied] = self.errors.around(frames[next(iter(weights))], centre)
            # A rate is a mean already.
            mean[varied] = centre if "ratio" in weights else shifted

        mean = mean.reshape(len(history), future.horizon)
        quantiles = quantiles.reshape(*mean.shape, quantiles.shape[1])
        sparse = sparse_counts(history)
        quantiles[sparse] = np.round(np.maximum(quantiles[sparse], 0))
        failures = dict.fromkeys(np.flatnonzero(history.observed == 0).tolist(), "no values")
        if "ratio" in weights:
            negative = np.flatnonzero(history.reduce(np.fmin, history.values) < 0)
            mean[negative], quantiles[negative] = np.nan, np.nan
            failures |= dict.fromkeys(negative.tolist(), "negative values, in a model of rates")
        return Forecast(mean, quantiles, failures)


def _goal(base: Base) -> Goal:
    return "rate" if base == "ratio" else "centre"


def _centre(regressors: Mapping[Base, Regressor], base: Base, frame: Frame) -> Floats:
    """The forecast from one base: with no regressor, the base itself."""
    if base in regressors:
        return frame.restore(regressors[base].predict(frame.table))
    return frame.restore(np.full(len(frame.table), float(base == "ratio")))


def _blend(weights: Mapping[Base, float], values: Mapping[Base, Floats]) -> Floats:
    blend: Floats = np.sum([weight * values[base] for base, weight in weights.items()], axis=0)
    return blend


def _fit_each(
    frames: Mapping[Base, Frame], actual: Floats, learner: Learner
) -> dict[Base, Regressor]:
    regressors = {}
    # Where rows abound the bases share them out, so that two cost no more than one.
    shared_out = len(actual) >= len(frames) * _PLENTY_OF_ROWS
    for index, (base, whole) in enumerate(frames.items()):
        own = np.arange(index, len(actual), len(frames)) if shared_out else np.arange(len(actual))
        frame = whole.take(own)
        regressors[base] = learner.fit(frame.table, frame.label(actual[own]), _goal(base))
    return regressors


def _frames(
    history: Panel, rows: Rows, layout: Layout, bases: Sequence[Base]
) -> tuple[Rows, dict[Base, Frame]]:
    """The rows that have a scale, and their frames."""
    if not len(rows):
        return rows, {}
    rows = rows.take(np.lexsort((rows.step, rows.target)))
    counts = np.bincount(rows.series, minlength=len(history))
    used = np.flatnonzero(counts)
    kept: list[Ints] = []
    frames: dict[Base, list[Frame]] = {base: [] for base in bases}
    for batch in batches(history.lengths[used], counts[used]):
        series = used[batch]
        panel = history.take(series)
        index = np.arange(*np.searchsorted(rows.series, [series[0], series[-1] + 1]))
        own = np.repeat(np.arange(len(series)), counts[series])
        target = rows.target[index] - history.offsets[series[own]] + panel.offsets[own]
        features = Features(panel, Rows(own, target, rows.step[index]), layout)
        kept.append(index[features.varied])
        for base in bases:
            frames[base].append(features.frame(base).take(features.varied))
    return rows.take(np.concatenate(kept)), {base: Frame.stack(frames[base]) for base in bases}


def _held_out(frame: Frame, actual: Floats, folds: Ints, base: Base, learner: Learner) -> Floats:
    """Each row's forecast by a fit on the other folds."""
    label, forecast = frame.label(actual), _centre({}, base, frame)
    for fold in np.unique(folds):
        held = folds == fold
        if not held.all():
            regressor = learner.fit(frame.table.take(~held), label[~held], _goal(base), rough=True)
            forecast[held] = _centre({base: regressor}, base, frame.take(held))
    return forecast


def _choose_weights(errors: Mapping[Base, Floats]) -> dict[Base, float]:
    """The base, or the blend of two, with the least absolute error. The heavier comes first."""
    # Rows with a freakishly small scale would otherwise decide alone.
    least = np.abs(list(errors.values())).min(axis=0)
    damping = 1 / np.maximum(least / max(np.quantile(least, 0.99), 1e-9), 1)

    def loss(weights: dict[Base, float]) -> float:
        return float(np.abs(_blend(weights, errors)) @ damping) * (1 + _LEAST_GAIN * len(weights))

    choices: list[dict[Base, float]] = [{base: 1.0} for base in errors]
    for one, other in combinations(errors, 2):
        choices += [{one: share, other: 1 - share} for share in _SHARES]
    return dict(sorted(min(choices, key=loss).items(), key=lambda pair: -pair[1]))
