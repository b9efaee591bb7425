"""The multi-output strategy: the whole path at once, as a mix of a few learned shapes.

Each shape's weight is one output, so any learner will do, and steps move together as they did in
the history. A shape cannot single out one step, so known covariates have a regressor of their own.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from manycast import Floats
from manycast_tabular.layout import Base
from manycast_tabular.learner import Regressor, Table
from manycast_tabular.rows import Rows
from manycast_tabular.training_set import Reader, Source, TrainingSet

_ABOUT_THE_STEP = ("step", "level", "known", "static", "since_event", "until_event")
# An origin is one row to learn from, but costs the features of a whole path.
_POINTS_PER_ROW = 4


@dataclass(frozen=True, eq=False)
class Paths:
    """The fitted multi-output strategy: a regressor for the weight of each shape of path."""

    base: Base
    shapes: Floats
    """As (shape, step), each with a mean square of 1."""
    mixers: Sequence[Regressor]
    drivers: Regressor | None

    @classmethod
    def fit(cls, training: TrainingSet, count: int) -> Paths:
        source, horizon, base = training.subsample, training.horizon, next(iter(training.weights))
        rough = training.withheld is not None
        origins = training.origins(training.most_rows * min(_POINTS_PER_ROW, horizon) // horizon)
        rows, owner = origins.paths(source.panel, range(1, horizon + 1))
        usable = training.trainable(rows)
        rows, owner = rows.take(usable), owner[usable]
        if not len(rows):
            return cls(base, np.empty((0, horizon)), [], None)
        frame = source.frames(rows, [base])[base]
        label, drivers = frame.label(source.panel.values[rows.target]), None
        if source.layout.known:
            table = about_the_step(frame.table)
            some = training.rng.random(len(rows)) < training.most_rows / len(rows)
            drivers = training.learner.fit(table.take(some), label[some], "centre", rough=rough)
            label = label - drivers.predict(table)

        paths = np.full((len(origins), horizon), np.nan)
        paths[owner, rows.step - 1] = label
        known = (~np.isnan(paths)).sum(axis=1)
        full = known >= np.quantile(known[known > 0], 0.25)
        paths = _carried(paths[full])
        # Wild paths, as a tiny scale gives, would each claim a shape.
        sizes = np.sqrt((paths**2).mean(axis=1, keepdims=True))
        tamed = paths / np.maximum(sizes, np.quantile(sizes, 0.9) + 1e-12)
        shapes = np.linalg.svd(tamed, full_matrices=False)[2][:count] * np.sqrt(horizon)
        table = source.frames(origins.take(full), [base])[base].table
        mixes = shapes @ paths.T / horizon
        mixers = [training.learner.fit(table, mix, "centre", rough=rough) for mix in mixes]
        return cls(base, shapes, mixers, drivers)

    @classmethod
    def load(cls, folder: Path, base: Base, read: Reader, driven: bool) -> Paths:
        shapes = np.load(folder / "shapes.npy")
        mixers = [read(folder / f"shape-{index}") for index in range(len(shapes))]
        return cls(base, shapes, mixers, read(folder / "drivers") if driven and mixers else None)

    def save(self, folder: Path) -> None:
        np.save(folder / "shapes.npy", self.shapes)
        for index, mixer in enumerate(self.mixers):
            mixer.save(folder / f"shape-{index}")
        if self.drivers is not None:
            self.drivers.save(folder / "drivers")

    def forecast(self, source: Source, rows: Rows) -> Floats:
        origins, which = rows.origins()
        frame, start = (source.frames(part, [self.base])[self.base] for part in (rows, origins))
        label = np.zeros(len(rows))
        for shape, mixer in zip(self.shapes, self.mixers, strict=True):
            label += mixer.predict(start.table)[which] * shape.take(rows.step - 1, mode="clip")
        if self.drivers is not None:
            label += self.drivers.predict(about_the_step(frame.table))
        return frame.restore(label)


def about_the_step(table: Table) -> Table:
    """Return only the features that describe the target step, rather than the origin."""
    kept = [index for index, name in enumerate(table.names) if name.startswith(_ABOUT_THE_STEP)]
    names, kinds = (tuple(part[index] for index in kept) for part in (table.names, table.kinds))
    return Table(table.matrix[:, kept], names, kinds)  # type: ignore[arg-type]


def _carried(paths: Floats) -> Floats:
    """Fill each path's gaps from its earlier steps, or else from its first known one."""
    known = ~np.isnan(paths)
    steps = np.where(known, np.arange(paths.shape[1]), known.argmax(axis=1)[:, None])
    return np.take_along_axis(paths, np.maximum.accumulate(steps, axis=1), axis=1)
