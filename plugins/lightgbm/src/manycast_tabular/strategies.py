"""Ways to reach many steps ahead. Most differ only in how steps are blocked, and in whether a
block's forecasts become the next one's inputs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

import numpy as np

from manycast import Floats, Ints
from manycast_tabular.features import Frame
from manycast_tabular.rows import Rows
from manycast_tabular.signals import Branch, Signals
from manycast_tabular.training_set import Blend, Source, TrainingSet, frames_of, taken
from manycast_tabular.view import View

Strategy = Literal["stepwise", "recursive", "direct", "chained", "blocks", "dad", "multi_output"]
ROLLED = ("recursive", "chained", "blocks", "dad")

# Where each block has a regressor of its own, they share `rows` out, down to this many each.
_LEAST_ROWS = 20_000
_DAD_ROUNDS = 2


class FittedStrategy(Protocol):
    """A trained multi-step strategy, which gives a point forecast for any row."""

    def forecast(self, source: Source, rows: Rows) -> Floats:
        """The typical value of each row, from what its origin could see."""

    def save(self, folder: Path) -> None: ...


@dataclass(frozen=True, eq=False)
class Blocks:
    """A blend for each block of steps. The last one also serves any later block."""

    stages: Sequence[Blend]
    block: int
    rolled: bool

    def forecast(self, source: Source, rows: Rows) -> Floats:
        if self.rolls(source, rows):
            origins, which = rows.origins()
            rollout = Rollout(source.signals, origins, int(rows.step.max()), self.block)
            for stage in range(rollout.blocks):
                blend, view = self.stages[min(stage, len(self.stages) - 1)], rollout.view()
                rollout.advance(view, blend.predict(frames_of(view, blend.weights)))
            return rollout.values[which, rows.step - 1]
        forecast, stages = np.empty(len(rows)), self.stage_of(rows)
        for stage in np.unique(stages):
            blend, own = self.stages[stage], stages == stage
            some = rows if own.all() else rows.take(own)
            forecast[own] = blend.predict(source.frames(some, blend.weights))
        return forecast

    def stage_of(self, rows: Rows) -> Ints:
        return np.minimum((rows.step - 1) // self.block, len(self.stages) - 1)

    def rolls(self, source: Source, rows: Rows) -> bool:
        # One stage reaches a silent series' further steps by going on from its own forecasts.
        further = len(self.stages) == 1 and rows.step.max(initial=0) > source.layout.horizon
        return bool(
            len(rows) and (self.rolled or (further and self.block == source.layout.horizon))
        )

    def save(self, folder: Path) -> None:
        for stage, blend in enumerate(self.stages):
            blend.save(folder, stage)


class Rollout:
    """Forecasts from many origins, a block at a time, each block reading those before it."""

    def __init__(self, signals: Signals, origins: Rows, steps: int, block: int) -> None:
        self._signals, self._origins, self._block = signals, origins, block
        self._branch = Branch(signals, origins.series, origins.origin, steps)
        self.values = np.full((len(origins), steps), np.nan)
        self.blocks = -(-steps // block)

    def view(self) -> View:
        """The rows of the next block that lie within their series."""
        rows, paths = self._origins.paths(self._signals.panel, self._steps())
        return View(self._signals, rows, self._branch if self._branch.steps else None, paths)

    def advance(self, view: View, forecast: Floats) -> None:
        self.values[view.paths, view.rows.step - 1] = forecast
        for step in self._steps():
            self._branch.extend(self.values[:, step - 1])

    def _steps(self) -> range:
        done = self._branch.steps
        return range(done + 1, min(done + self._block, self.values.shape[1]) + 1)


def train(training: TrainingSet, strategy: Strategy, block: int) -> Blocks:
    """Fit the regressors of a multi-step strategy, with `block` steps to a stage."""
    if strategy == "chained":
        stages = _chained(training, block)
    elif strategy == "dad":
        stages = [_demonstrated(training)]
    else:
        ends = range(block, training.horizon + block, block) if strategy == "direct" else [block]
        most = _rows_each(training, len(ends))
        stages = [
            training.fit(
                *training.examples(range(end - block + 1, min(end, training.horizon) + 1), most)
            )
            for end in ends
        ]
    # A short history teaches nothing about far steps, which then borrow from the last that it does.
    taught = next((index for index, blend in enumerate(stages) if not blend.regressors), None)
    return Blocks(stages[:taught] or stages[:1], block, strategy in ROLLED)


def _rows_each(training: TrainingSet, regressors: int) -> int:
    least = _LEAST_ROWS if training.withheld is None else _LEAST_ROWS // 4
    return min(training.most_rows, max(training.most_rows // regressors, least))


def _chained(training: TrainingSet, block: int) -> list[Blend]:
    """Each block learns from the forecasts of those before it, as it will meet them in use."""
    origins = training.origins(_rows_each(training, -(-training.horizon // block)) // block)
    rollout, stages = Rollout(training.subsample.signals, origins, training.horizon, block), []
    for _ in range(rollout.blocks):
        view = rollout.view()
        frames, usable = frames_of(view, training.weights), training.trainable(view.rows)
        stages.append(
            training.fit(taken(frames, usable), _actual(training, view.rows.target[usable]))
        )
        # A fit's forecasts of its own rows hold some of the answer, which the next would trust.
        careful = training.withheld is None and len(stages) < rollout.blocks
        forecast = training.held_out(frames, view.rows) if careful else stages[-1].predict(frames)
        rollout.advance(view, forecast)
    return stages


def _demonstrated(training: TrainingSet) -> Blend:
    """Data as Demonstrator: add the recursion's own inputs, with the values that truly followed."""
    frames, actual = training.examples(range(1, 2), training.most_rows)
    gathered, actuals = {base: [frame] for base, frame in frames.items()}, [actual]
    blend = training.fit(frames, actual, rough=training.horizon > 1)
    for rounds_left in reversed(range(_DAD_ROUNDS if training.horizon > 1 else 0)):
        origins = training.origins(len(actual) // (_DAD_ROUNDS * (training.horizon - 1)))
        rollout = Rollout(training.subsample.signals, origins, training.horizon, 1)
        for _ in range(rollout.blocks):
            view = rollout.view()
            frames = frames_of(view, training.weights)
            usable = training.trainable(view.rows) & (view.rows.step > 1)
            for base, frame in taken(frames, usable).items():
                gathered[base].append(frame)
            actuals.append(_actual(training, view.rows.target[usable]))
            rollout.advance(view, blend.predict(frames))
        frames = {base: Frame.stack(parts) for base, parts in gathered.items()}
        blend = training.fit(frames, np.concatenate(actuals), rough=rounds_left > 0)
    return blend


def _actual(training: TrainingSet, targets: Ints) -> Floats:
    return training.subsample.panel.values[targets]
