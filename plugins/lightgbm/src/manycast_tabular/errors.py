"""Conformal-style quantiles and the mean, from errors that the model was not trained on.

A regressor predicts the size of each error. Errors divided by their size have a shape, which is
kept for a few bands of distance from zero, because forecasts close to zero are skewed.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from manycast import Bools, Floats, Ints, Options
from manycast_tabular.counts import Hurdle
from manycast_tabular.features import Frame, frame_of, usual_error
from manycast_tabular.layout import Base
from manycast_tabular.learner import Learner, Regressor, Table
from manycast_tabular.training_set import Reader
from manycast_tabular.view import View

# The shape of few errors leans on a symmetric prior, worth this many distinct targets.
_PRIOR_TARGETS = 10
_TARGETS_PER_BAND = 400
_MOST_BANDS = 8
# Keeps a size above zero, relative to the mean error, where the fit is exact.
_LEAST_SIZE = 1e-3
_FREAK = 1e4
_FEWEST_SALES = 200
_YOUNG_SERIES = 20


@dataclass(frozen=True, eq=False)
class Context:
    """What is known of some rows at their origins, whatever the strategy."""

    view: View
    base: Base
    frame: Frame

    @classmethod
    def of(cls, view: View, base: Base) -> Context:
        return cls(view, base, frame_of(view, base))

    def unit(self, centre: Floats) -> Floats:
        """The usual size of an error, in the target's units."""
        if not self.frame.logged and self.base != "none":
            return self.frame.scale
        return self._error * np.abs(centre) + 1e-300 if self.frame.logged else self._error

    @cached_property
    def _error(self) -> Floats:
        return usual_error(self.view, self.base)[2]

    def table(self, centre: Floats) -> Table:
        """The features, and the forecast itself."""
        table = self.frame.table.with_column("centre", self.frame.label(centre))
        return table.with_column("centre_level", _distance(centre, self.unit(centre)))

    def doubt(self, seasonal: bool) -> Floats:
        """How much to widen intervals for a scale that was measured on few points."""
        changes = np.maximum(self.view.signals.target().moves.count(self.view.origin), 1)
        unseen = np.maximum(1 - (changes + 1) / self.view.layout.season, 0)
        # Part of a season says little of how far the rest of it swings.
        doubt: Floats = (1 + 2 / changes) * (1 + seasonal * unseen)
        return doubt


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
    seasonal_doubt: bool = False
    dispersion: float | None = None
    """That of the hurdle, if there is one."""
    by_quantile: bool = False
    """Whether a regressor for each level takes the place of `quantiles`."""


@dataclass(frozen=True, eq=False)
class Errors:
    """The model of forecast errors, which turns a point forecast into a mean and quantiles."""

    shape: Shape
    scale_model: Regressor | None = None
    by_level: Sequence[Regressor] = ()
    hurdle: Hurdle | None = None

    @classmethod
    def load(cls, folder: Path, shape: Shape, read: Reader) -> Errors:
        levels = range(len(shape.quantiles) if shape.by_quantile else 0)
        by_level = [read(folder / f"errors-{level}") for level in levels]
        hurdle = Hurdle(read(folder / "chance"), shape.dispersion) if shape.dispersion else None
        return cls(shape, read(folder / "errors"), by_level, hurdle)

    def save(self, folder: Path) -> None:
        if self.scale_model is not None:
            self.scale_model.save(folder / "errors")
        if self.hurdle is not None:
            self.hurdle.chance.save(folder / "chance")
        for index, regressor in enumerate(self.by_level):
            regressor.save(folder / f"errors-{index}")

    @classmethod
    def assumed(cls, levels: Sequence[float]) -> Errors:
        """With no errors to learn from: those of a random walk."""
        return cls(Shape(quantiles=tuple((value,) for value in _prior(levels))))

    @classmethod
    def fit(
        cls,
        context: Context,
        held_out: Floats,
        fitted: Floats,
        levels: Sequence[float],
        learner: Learner,
        by_quantile: bool,
        sparse: Bools,
    ) -> Errors:
        """From forecasts of the context's rows by fits that did not see them, and by the last.

        The series marked `sparse` also train a hurdle model.
        """
        rows, step, unit = context.view.rows, context.view.step, context.unit(held_out)
        actual = context.view.signals.panel.values[rows.target]
        # A series that had moved only by rounding has no real unit, and would set every scale.
        sizes = np.abs(actual - held_out) / unit
        actual = np.where(sizes > _FREAK * max(np.quantile(sizes, 0.9), 1), held_out, actual)
        error = (actual - held_out) / unit
        magnitude = np.abs(error) + _LEAST_SIZE * np.abs(error).mean() + 1e-9
        growth = _growth(step, magnitude)
        label = magnitude / step**growth
        table = context.table(held_out)
        scale_model = learner.fit(table, np.minimum(label, np.quantile(label, 0.998)), "spread")
        size = unit * scale_model.predict(table) * step**growth
        distance = _distance(held_out, size)

        targets = len(np.unique(rows.target))
        count = int(np.clip(targets // _TARGETS_PER_BAND, 1, _MOST_BANDS))
        bands = np.array_split(np.argsort(distance, kind="stable"), count)
        trust = targets / (targets + _PRIOR_TARGETS)
        standard = (actual - held_out) / size
        # Where the mean and median lie is read from the final fit: a rough fit has a bias of its
        # own. Means are summed in each series' own units, or rows with a tiny scale would decide.
        residual = (actual - fitted) / size
        _, series = np.unique(rows.series, return_inverse=True)
        weight = size / (np.bincount(series, unit) / np.bincount(series))[series]
        # Where many series are that young, the sizes have learned what it costs.
        young = context.doubt(True) > context.doubt(False)
        young &= rows.ages(context.view.signals.panel) < 2 * context.view.layout.season
        hurdle, own = None, sparse[rows.series]
        if np.count_nonzero(actual[own]) >= _FEWEST_SALES:
            hurdle = Hurdle.fit(
                _with_rate(table, held_out).take(own), actual[own], held_out[own], learner
            )
        shape = Shape(
            seasonal_doubt=len(np.unique(rows.series[young])) < _YOUNG_SERIES,
            dispersion=hurdle.dispersion if hurdle else None,
            growth=growth,
            longest_step=int(step.max()),
            bands=tuple(np.median(distance[band]) for band in bands),
            means=tuple(trust * np.average(residual[band], weights=weight[band]) for band in bands),
            medians=tuple(trust * np.median(residual[band]) for band in bands),
            quantiles=tuple(
                zip(*(_about_median(standard[band], levels, trust) for band in bands), strict=True)
            ),
            by_quantile=by_quantile,
        )
        centred = standard - np.median(standard)
        by_level = [learner.fit(table, centred, at, rough=True) for at in levels if by_quantile]
        return cls(shape, scale_model, by_level, hurdle)

    def around(
        self,
        context: Context,
        centre: Floats,
        sparse: Bools,
        counts: Bools,
        levels: Sequence[float],
    ) -> tuple[Floats, Floats]:
        """The mean of each row, and its quantiles as (row, level).

        Series marked `sparse` go by the hurdle, and those marked `counts` get whole numbers.
        """
        shape, step = self.shape, context.view.step
        seen = np.minimum(step, shape.longest_step)
        size = context.unit(centre) * seen**shape.growth
        size *= (step / seen) ** max(shape.growth, 0.5)
        table = context.table(centre)
        if self.scale_model is not None:
            size *= self.scale_model.predict(table)
        distance = _distance(centre, size)
        mean, median, *offsets = (
            size * np.interp(distance, shape.bands, by_band)
            for by_band in (shape.means, shape.medians, *shape.quantiles)
        )
        if self.by_level:
            offsets = list(np.sort([size * each.predict(table) for each in self.by_level], axis=0))
        quantiles = (centre + median + context.doubt(shape.seasonal_doubt) * np.array(offsets)).T
        whole, own = counts[context.view.rows.series], sparse[context.view.rows.series]
        if self.hurdle is not None and own.any():
            quantiles[own] = self.hurdle.quantiles(
                _with_rate(table, centre).take(own), centre[own], quantiles[own], whole[own], levels
            )
        quantiles[whole] = np.round(np.maximum(quantiles[whole], 0))
        return centre + mean, quantiles


def _with_rate(table: Table, centre: Floats) -> Table:
    return table.with_column("rate", np.log(np.maximum(centre, 1e-6)))


def _about_median(errors: Floats, levels: Sequence[float], trust: float) -> Floats:
    observed = np.quantile(errors, levels, method="weibull") - np.median(errors)
    blended: Floats = trust * observed + (1 - trust) * _prior(levels) * np.abs(errors).mean()
    return blended


def _prior(levels: Sequence[float]) -> Floats:
    """Quantiles of the logistic distribution whose mean absolute value is 1."""
    odds = np.divide(levels, np.subtract(1, levels))
    quantiles: Floats = np.log(odds) / np.log(4)
    return quantiles


def _growth(step: Ints, magnitude: Floats) -> float:
    spread = np.log(step) - np.log(step).mean()
    if step.min() == step.max():
        return 0.0
    return float(np.clip(spread @ np.log(magnitude) / (spread @ spread), 0, 1))


def _distance(centre: Floats, size: Floats) -> Floats:
    return np.arcsinh(centre / size)
