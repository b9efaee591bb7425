"""Quantiles and the mean, from errors that the model was not trained on.

A regressor predicts the size of each error. Errors divided by their size have a shape, which is
kept for a few bands of distance from zero, because forecasts close to zero are skewed.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from manycast import Floats, Ints, Options
from manycast_tabular.features import Frame
from manycast_tabular.learner import Learner, Regressor, Table

# The shape of few errors leans on a symmetric prior, worth this many distinct targets.
_PRIOR_TARGETS = 10
_TARGETS_PER_BAND = 400
_MOST_BANDS = 8
# Keeps a size above zero, relative to the mean error, where the fit is exact.
_LEAST_SIZE = 1e-3


class Shape(Options):
    """The distribution of errors over their predicted size."""

    growth: float = 0.5
    """Errors grow as the step to this power."""
    longest_step: int = 1
    bands: tuple[float, ...] = (0.0,)
    """Each band's typical distance from zero."""
    means: tuple[float, ...] = (0.0,)
    quantiles: tuple[tuple[float, ...], ...]
    """As (level, band)."""


@dataclass(frozen=True, eq=False)
class Errors:
    shape: Shape
    sizer: Regressor | None

    @classmethod
    def assumed(cls, levels: Sequence[float]) -> Errors:
        """With no errors to learn from: those of a random walk."""
        return cls(Shape(quantiles=tuple((value,) for value in _prior(levels))), None)

    @classmethod
    def fit(
        cls,
        frame: Frame,
        centre: Floats,
        actual: Floats,
        target: Ints,
        levels: Sequence[float],
        learner: Learner,
    ) -> Errors:
        """Learn from held-out forecasts `centre`. Rows with one `target` count as one error."""
        step = frame.table.column("step")
        error = (actual - centre) / (frame.scale * _doubt(frame))
        magnitude = np.abs(error) + _LEAST_SIZE * np.abs(error).mean() + 1e-9
        growth = _growth(step, magnitude)
        label = magnitude / step**growth
        label = np.minimum(label, np.quantile(label, 0.998))
        table = _with_centre(frame, centre)
        sizer = learner.fit(table, label, "spread")
        size = sizer.predict(table) * step**growth
        distance = _distance(centre, size * frame.scale * _doubt(frame))

        targets = len(np.unique(target))
        count = int(np.clip(targets // _TARGETS_PER_BAND, 1, _MOST_BANDS))
        trust = targets / (targets + _PRIOR_TARGETS)
        standard = error / size
        prior = _prior(levels) * np.abs(standard).mean()
        bands = np.array_split(np.argsort(distance, kind="stable"), count)
        quantiles = [
            trust * np.quantile(standard[band], levels, method="weibull") + (1 - trust) * prior
            for band in bands
        ]
        shape = Shape(
            growth=growth,
            longest_step=int(step.max()),
            bands=tuple(np.median(distance[band]) for band in bands),
            means=tuple(trust * standard[band].mean() for band in bands),
            quantiles=tuple(zip(*quantiles, strict=True)),
        )
        return cls(shape, sizer)

    def around(self, frame: Frame, centre: Floats) -> tuple[Floats, Floats]:
        """The mean of each row, and its quantiles as (row, level)."""
        shape, step = self.shape, frame.table.column("step")
        seen = np.minimum(step, shape.longest_step)
        size = frame.scale * _doubt(frame) * seen**shape.growth
        size *= (step / seen) ** max(shape.growth, 0.5)
        if self.sizer is not None:
            size *= self.sizer.predict(_with_centre(frame, centre))
        distance = _distance(centre, size)
        mean, *quantiles = (
            centre + size * np.interp(distance, shape.bands, by_band)
            for by_band in (shape.means, *shape.quantiles)
        )
        return mean, np.column_stack(quantiles)


def _prior(levels: Sequence[float]) -> Floats:
    """Quantiles of the logistic distribution whose mean absolute value is 1."""
    odds = np.divide(levels, np.subtract(1, levels))
    quantiles: Floats = np.log(odds) / np.log(4)
    return quantiles


def _doubt(frame: Frame) -> Floats:
    """How much wider errors are for a scale measured on few points."""
    changes = np.maximum(np.expm1(frame.table.column("age")), 1)
    return 1 + 3 / changes


def _growth(step: Floats, magnitude: Floats) -> float:
    spread = np.log(step) - np.log(step).mean()
    if step.min() == step.max():
        return 0.0
    return float(np.clip(spread @ np.log(magnitude) / (spread @ spread), 0, 1))


def _with_centre(frame: Frame, centre: Floats) -> Table:
    table = frame.table.with_column("centre", frame.label(centre))
    return table.with_column("centre_level", _distance(centre, frame.scale))


def _distance(centre: Floats, size: Floats) -> Floats:
    return np.arcsinh(centre / size)
