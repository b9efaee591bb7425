"""What a strategy works with: rows to sample, their frames, and regressors fitted to them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from manycast import Bools, Floats, Ints, Panel
from manycast_tabular import rows as sampling
from manycast_tabular.features import Frame, frame_of
from manycast_tabular.layout import Base, Layout
from manycast_tabular.learner import Goal, Learner, Regressor
from manycast_tabular.rows import Rows, batches, sample_rows, time_folds
from manycast_tabular.signals import Signals
from manycast_tabular.view import View

Frames = Mapping[Base, Frame]
Weights = Mapping[Base, float]

# Features are quickest when a column of this many rows stays in the processor's cache.
_CHUNK_ROWS = 25_000
_PLENTY_OF_ROWS = 30_000
# Below this, halving the points would leave too few to learn from.
_FEW_ROWS = 2_000


@dataclass(frozen=True, eq=False)
class Source:
    """A panel to take features from."""

    panel: Panel
    layout: Layout
    _latest: list[View] = field(default_factory=list, init=False)

    @cached_property
    def signals(self) -> Signals:
        return Signals(self.panel, self.layout)

    def view(self, rows: Rows) -> View:
        """A view of the rows, which is the last one again if they are the same object."""
        # Read once, since another thread may be forecasting from the same source.
        same = [view for view in self._latest if view.rows is rows]
        self._latest[:] = views = same or [View(self.signals, rows)]
        return views[0]

    def views(self, rows: Rows) -> Iterator[View]:
        """The rows, which are in the order of their series, a few at a time."""
        if self._small:
            yield from _chunks(self.signals, rows)
            return
        counts = np.bincount(rows.series, minlength=len(self.panel))
        used = np.flatnonzero(counts)
        for batch in batches(self.panel.lengths[used], np.zeros(len(used), np.int64)):
            series = used[batch]
            panel = self.panel.take(series)
            part = rows.take(slice(*np.searchsorted(rows.series, [series[0], series[-1] + 1])))
            own = np.repeat(np.arange(len(series)), counts[series])
            moved = np.repeat(panel.offsets[:-1] - self.panel.offsets[series], counts[series])
            yield from _chunks(
                Signals(panel, self.layout), Rows(own, part.target + moved, part.step)
            )

    def frames(self, rows: Rows, bases: Iterable[Base]) -> dict[Base, Frame]:
        if len(rows) <= _CHUNK_ROWS and self._small:
            return frames_of(self.view(rows), bases)
        whole: dict[Base, Frame] = {}
        start, bases = 0, list(bases)
        for view in self.views(rows):
            place = slice(start, start := start + len(view.rows))
            for base, part in frames_of(view, bases).items():
                if base not in whole:
                    whole[base] = part.with_room(len(rows))
                whole[base].fill(place, part)
        return whole

    @property
    def _small(self) -> bool:
        return len(self.panel.values) <= 4 * sampling.BATCH_POINTS


def frames_of(view: View, bases: Iterable[Base]) -> dict[Base, Frame]:
    """Return the rows' features as seen from each base."""
    return {base: frame_of(view, base) for base in bases}


def _chunks(signals: Signals, rows: Rows) -> Iterator[View]:
    for start in range(0, max(len(rows), 1), _CHUNK_ROWS):
        yield View(signals, rows.take(slice(start, start + _CHUNK_ROWS)))


@dataclass(frozen=True, eq=False)
class Blend:
    """A regressor for each base, and the weighted mean of their forecasts."""

    weights: Weights
    regressors: Mapping[Base, Regressor]
    """Empty if there was nothing to learn from. The forecast is then the bases themselves."""

    @classmethod
    def load(cls, folder: Path, stage: int, weights: Weights, read: Reader) -> Blend:
        return cls(weights, {base: read(_stem(folder, base, stage)) for base in weights})

    def save(self, folder: Path, stage: int) -> None:
        for base, regressor in self.regressors.items():
            regressor.save(_stem(folder, base, stage))

    def predict(self, frames: Frames) -> Floats:
        return weighted(
            self.weights, {base: self._from(base, frames[base]) for base in self.weights}
        )

    def _from(self, base: Base, frame: Frame) -> Floats:
        if base in self.regressors and len(frame.table):
            return frame.restore(self.regressors[base].predict(frame.table))
        return frame.restore(np.full(len(frame.table), float(base == "ratio")))


Reader = Callable[[Path], Regressor]


def _stem(folder: Path, base: Base, stage: int) -> Path:
    return folder / (f"{base}-{stage}" if stage else base)


def weighted(weights: Weights, values: Mapping[Base, Floats]) -> Floats:
    """Return the weighted sum of the bases' values, with a value per row."""
    total: Floats = np.sum([weight * values[base] for base, weight in weights.items()], axis=0)
    return total


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The series to train on, with the learner and the settings for sampling rows."""

    whole: Source
    subsample: Source
    """Few enough of its series to hold all their signals at once, as trials and rollouts need."""
    learner: Learner
    goal: Goal
    weights: Weights
    most_rows: int
    rng: np.random.Generator
    withheld: int | None = None
    """A fold of the subsample to leave out. Fits then only measure errors, and are rough."""

    @property
    def horizon(self) -> int:
        return self.whole.layout.horizon

    @cached_property
    def folds(self) -> Ints:
        """The fold of each point of the subsample."""
        panel = self.subsample.panel
        few = len(panel.values) * self.horizon < _FEW_ROWS
        return time_folds(panel, self.horizon, 3 if few else 2)

    def without(self, fold: int, most_rows: int) -> TrainingSet:
        return replace(self, whole=self.subsample, withheld=fold, most_rows=most_rows)

    def examples(self, steps: range, most: int) -> tuple[dict[Base, Frame], Floats]:
        """The frames and actual values of a sample of rows with these steps."""
        panel = self.whole.panel
        rows = sample_rows(panel, steps, most, self.rng)
        if self.withheld is not None:
            rows = rows.take(self.trainable(rows))
        return self.whole.frames(rows, self.weights), panel.values[rows.target]

    def origins(self, most: int) -> Rows:
        """The first step from each of a sample of the subsample's origins."""
        return sample_rows(self.subsample.panel, range(1, 2), max(most, 1), self.rng)

    def trainable(self, rows: Rows) -> Bools:
        """Which rows of the subsample have a target that may be learned from."""
        usable: Bools = ~np.isnan(self.subsample.panel.values[rows.target])
        usable &= self.folds[rows.target] != self.withheld
        return usable

    def fit(self, frames: Frames, actual: Floats, rough: bool = False) -> Blend:
        regressors: dict[Base, Regressor] = {}
        # Where rows abound the bases share them out, so that two cost no more than one.
        shared_out = len(frames) > 1 and len(actual) >= len(frames) * _PLENTY_OF_ROWS
        turn = self.rng.integers(len(frames), size=len(actual) if shared_out else 0)
        for index, (base, frame) in enumerate(frames.items() if len(actual) else ()):
            own = frame.take(turn == index) if shared_out else frame
            table = replace(own.table, exposure=own.scale) if self.goal == "rate" else own.table
            label = own.label(actual[turn == index] if shared_out else actual)
            regressors[base] = self.learner.fit(
                table, label, self.goal, rough=rough or self.withheld is not None
            )
        return Blend(self.weights, regressors)

    def held_out(self, frames: Frames, rows: Rows) -> Floats:
        """The forecast of each row of the subsample, by a rough fit on those in the other folds."""
        actual, folds = self.subsample.panel.values[rows.target], self.folds[rows.target]
        forecast = np.empty(len(rows))
        for fold in np.unique(folds):
            held = folds == fold
            others = ~held & ~np.isnan(actual)
            blend = self.fit(taken(frames, others), actual[others], rough=True)
            forecast[held] = blend.predict(taken(frames, held))
        return forecast


def taken(frames: Frames, rows: Bools) -> dict[Base, Frame]:
    """Return the frames with only the rows that are marked."""
    return {base: frame.take(rows) for base, frame in frames.items()}
