"""Quantiles and the mean, from errors that the model was not trained on.

A regressor predicts the size of each error. Errors divided by their size have a shape, which is
kept for a few bands of distance from zero, because forecasts close to zero are skewed.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from manycast import Floats, Options
from manycast_tabular.features import Frame
from manycast_tabular.learner import Learner, Regressor, Table
from manycast_tabular.rows import Rows

# The shape of few errors leans on a symmetric prior, worth this many distinct targets.
_PRIOR_TARGETS = 10
_TARGETS_PER_BAND = 400
_MOST_BANDS = 8
# Keeps a size above zero, relative to the mean error, where the fit is exact.
_LEAST_SIZE = 1e-3


@dataclass(frozen=True, eq=False)
class Trial:
    """Training rows, forecast by fits that did not see them and by the final one."""

    rows: Rows
    frame: Frame
    actual: Floats
    held_out: Floats
    fitted: Floats


class Shape(Options):
    """The distribution of errors over their predicted size."""

    growth: float = 0.5
    """Errors grow as the step to this power."""
    longest_step: int = 1
    bands: tuple[float, ...] = (0.0,)
    """Each band's typical distance from zero."""
    means: tuple[float, ...] = (0.0,)
    medians: tuple[float, ...] = (0.0,)
    quantiles: tuple[tuple[float, ...], ...]
    """Less the median, as (level, band)."""


@dataclass(frozen=True, eq=False)
class Errors:
    shape: Shape
    sizer: Regressor | None

    @classmethod
    def assumed(cls, levels: Sequence[float]) -> Errors:
        """With no errors to learn from: those of a random walk."""
        return cls(Shape(quantiles=tuple((value,) for value in _prior(levels))), None)

    @classmethod
    def fit(cls, trial: Trial, levels: Sequence[float], learner: Learner) -> Errors:
        frame, step = trial.frame, trial.frame.table.column("step")
        error = (trial.actual - trial.held_out) / frame.scale
        magnitude = np.abs(error) + _LEAST_SIZE * np.abs(error).mean() + 1e-9
        growth = _growth(step, magnitude)
        label = magnitude / step**growth
        table = _with_centre(frame, trial.held_out)
        sizer = learner.fit(table, np.minimum(label, np.quantile(label, 0.998)), "spread")
        size = frame.scale * sizer.predict(table) * step**growth
        distance = _distance(trial.held_out, size)

        targets = len(np.unique(trial.rows.target))
        count = int(np.clip(targets // _TARGETS_PER_BAND, 1, _MOST_BANDS))
        bands = np.array_split(np.argsort(distance, kind="stable"), count)
        trust = targets / (targets + _PRIOR_TARGETS)
        standard = (trial.actual - trial.held_out) / size
        # Where the mean and median lie is read from the final fit: a rough fit has a bias of its
        # own. Means are summed in each series' own units, or rows with a tiny scale would decide.
        residual = (trial.actual - trial.fitted) / size
        _, series = np.unique(trial.rows.series, return_inverse=True)
        weight = size / (np.bincount(series, frame.scale) / np.bincount(series))[series]
        shape = Shape(
            growth=growth,
            longest_step=int(step.max()),
            bands=tuple(np.median(distance[band]) for band in bands),
            means=tuple(trust * np.average(residual[band], weights=weight[band]) for band in bands),
            medians=tuple(trust * np.median(residual[band]) for band in bands),
            quantiles=tuple(
                zip(*(_about_median(standard[band], levels, trust) for band in bands), strict=True)
            ),
        )
        return cls(shape, sizer)

    def around(self, frame: Frame, centre: Floats) -> tuple[Floats, Floats]:
        """The mean of each row, and its quantiles as (row, level)."""
        shape, step = self.shape, frame.table.column("step")
        seen = np.minimum(step, shape.longest_step)
        size = frame.scale * seen**shape.growth
        size *= (step / seen) ** max(shape.growth, 0.5)
        if self.sizer is not None:
            size *= self.sizer.predict(_with_centre(frame, centre))
        distance = _distance(centre, size)
        mean, median, *offsets = (
            size * np.interp(distance, shape.bands, by_band)
            for by_band in (shape.means, shape.medians, *shape.quantiles)
        )
        return centre + mean, (centre + median + _doubt(frame) * np.array(offsets)).T


def _about_median(errors: Floats, levels: Sequence[float], trust: float) -> Floats:
    observed = np.quantile(errors, levels, method="weibull") - np.median(errors)
    blended: Floats = trust * observed + (1 - trust) * _prior(levels) * np.abs(errors).mean()
    return blended


def _prior(levels: Sequence[float]) -> Floats:
    """Quantiles of the logistic distribution whose mean absolute value is 1."""
    odds = np.divide(levels, np.subtract(1, levels))
    quantiles: Floats = np.log(odds) / np.log(4)
    return quantiles


def _doubt(frame: Frame) -> Floats:
    """How much to widen intervals for a scale that was measured on few points."""
    changes = np.maximum(np.expm1(frame.table.column("age")), 1)
    return 1 + 2 / changes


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
