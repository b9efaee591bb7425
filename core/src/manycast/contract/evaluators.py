"""What an evaluator implements, and the outcomes that it scores a forecast against."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from manycast.contract.forecast import Forecast
from manycast.contract.panel import Floats, Ints, ratio
from manycast.contract.spec import Spec

Terms = tuple[Floats, Floats | float]
"""A numerator per point, as (row, horizon), or per row, as (row,); and a denominator that
broadcasts to it. A NaN numerator leaves both out."""


@dataclass(frozen=True, eq=False)
class Outcomes:
    """The actual values that a backtest is scored against, a row for each series in each fold."""

    actual: Floats
    """As (row, horizon). NaN is unknown, and is not scored."""
    scale: Floats
    """Per row: the mean absolute seasonal change before the origin. NaN if zero or undefined."""
    squared_scale: Floats
    """Per row: the mean squared seasonal change, likewise."""
    series: Ints
    """Per row: which of the run's series it is."""
    fold: Ints
    """Per row: the number of its fold, from 1 for the oldest."""
    levels: tuple[float, ...]
    """The quantile levels of the forecasts that these outcomes judge."""
    value: Floats | None = None
    """With `data.value`: what a unit is worth, as (row, horizon). NaN is unknown."""
    baseline: Forecast | None = None
    """On the leaderboard: seasonal naive's forecast of the same points."""
    ids: Sequence[str] = ()
    """The `Panel.ids` of the run's series, which `series` indexes."""
    origin: Ints | None = None
    """With `reconcile`, per row: the calendar's tick at its origin."""
    level: NDArray[np.object_] | None = None
    """With `reconcile`, per row: the name of its level."""
    worth: Floats | None = None
    """With `reconcile`, per row: its sum over the horizon before the origin, at `data.value`."""
    step_scale: Floats | None = None
    """With `reconcile`, per row: the mean squared change in one step, since its first sale."""

    @classmethod
    def stacked(cls, parts: Sequence[Outcomes]) -> Outcomes:
        """Join outcomes, one's rows after another's, and drop the `baseline`."""
        # A reconciler's totals may lack the covariate that gives the leaves their `value`.
        own = [{"value": np.full_like(part.actual, np.nan)} | part._per_row() for part in parts]
        arrays: dict[str, Any]
        arrays = {name: np.concatenate([one[name] for one in own]) for name in parts[0]._per_row()}
        return replace(parts[0], baseline=None, **arrays)

    def after(self, gap: int) -> Outcomes:
        """Mark the first `gap` steps as unknown, so that they are not scored."""
        in_gap = np.arange(self.actual.shape[1]) < gap
        return replace(self, actual=np.where(in_gap, np.nan, self.actual))

    def take(self, rows: Ints) -> Outcomes:
        """Return the outcomes at `rows`, in that order."""
        arrays = {name: array[rows] for name, array in self._per_row().items()}
        baseline = None if self.baseline is None else self.baseline.take(rows)
        return replace(self, baseline=baseline, **arrays)

    def _per_row(self) -> dict[str, Any]:
        return {name: one for name, one in vars(self).items() if isinstance(one, np.ndarray)}

    def pinball(self, forecast: Forecast, weights: Floats | None = None) -> Floats:
        """Return twice the pinball loss at each point, as (row, horizon).

        At the level 0.5 that is the absolute error. The loss is averaged over the levels, or summed
        with `weights` of shape (level,).
        """
        count = len(self.levels)
        twice = np.full(count, 2 / count) if weights is None else 2 * weights
        miss = self.actual[..., None] - forecast.bands
        loss: Floats = np.einsum("rhl,l->rh", miss, twice * self.levels)
        loss -= np.einsum("rhl,l->rh", np.minimum(miss, 0, out=miss), twice)
        return loss


@dataclass(frozen=True)
class Evaluator:
    """A score for a forecast whose rows match the outcomes'. A score of NaN is undefined.

    >>> worst = Evaluator(lambda outcomes, f: float(np.nanmax(abs(outcomes.actual - f.mean))))
    >>> one, actual = np.ones(1), np.array([[10.0, 14.0, np.nan]])
    >>> outcomes = Outcomes(actual, one, one, np.array([0]), np.array([1]), levels=(0.5,))
    >>> worst.score(outcomes, Forecast(np.array([[11.0, 11.0, 11.0]])))
    3.0
    """

    score: Callable[[Outcomes, Forecast], float]
    """Computes the score over all rows."""
    is_loss: bool = True
    """Whether lower is better and zero is perfect, so that it can be the spec's `metric`."""
    split: Callable[[Outcomes, Forecast], tuple[float, Floats, Floats]] | None = None
    """Computes the score overall, by step as (horizon,), and by `Outcomes.series` as (series,)."""
    refusal: Callable[[Spec], str | None] | None = None
    """Why it cannot be this spec's `metric`, and the way out; or None if it can."""
    across_levels: bool = False
    """Whether it weighs a hierarchy's levels itself. If not, the leaderboard scores the leaves."""

    @classmethod
    def of_sums(
        cls,
        terms: Callable[[Outcomes, Forecast], Terms],
        then: Callable[[Any], Any] = np.asarray,
        is_loss: bool = True,
        refusal: Callable[[Spec], str | None] | None = None,
    ) -> Evaluator:
        """Build the score `then(sum of numerators / sum of denominators)`, which can be split.

        `terms` gives a numerator per point, or per row for a score of whole horizons, and a
        denominator that broadcasts to it: 1 for an average. A NaN numerator leaves both out.

        >>> mae = Evaluator.of_sums(lambda outcomes, f: (abs(outcomes.actual - f.mean), 1))
        >>> one, actual = np.ones(1), np.array([[10.0, 14.0]])
        >>> outcomes = Outcomes(actual, one, one, np.array([0]), np.array([1]), levels=(0.5,))
        >>> overall, by_step, _ = mae.split(outcomes, Forecast(np.array([[11.0, 11.0]])))
        >>> overall, by_step.tolist()
        (2.0, [1.0, 3.0])
        """

        def score(outcomes: Outcomes, forecast: Forecast) -> float:
            top, bottom = _counted(terms(outcomes, forecast))
            return float(then(ratio(top.sum(), bottom.sum())))

        def split(outcomes: Outcomes, forecast: Forecast) -> tuple[float, Floats, Floats]:
            top, bottom = _counted(terms(outcomes, forecast))
            by_step = np.full(outcomes.actual.shape[1], np.nan)
            if top.ndim == 2:
                by_step = ratio(top.sum(axis=0), bottom.sum(axis=0))
                top, bottom = top.sum(axis=1), bottom.sum(axis=1)
            by_series = ratio(*(np.bincount(outcomes.series, one) for one in (top, bottom)))
            return float(then(ratio(top.sum(), bottom.sum()))), then(by_step), then(by_series)

        return cls(score, is_loss, split, refusal)


@dataclass(frozen=True, eq=False)
class Record:
    """Earlier out-of-sample forecasts, by model, and what was seen of them by the origin."""

    outcomes: Outcomes
    """The actual values. Those that lie after the origin are NaN."""
    forecasts: Mapping[str, Forecast]
    """Each model's forecasts, with the same rows as `outcomes`."""


class Split(NamedTuple):
    """One score overall, by step as (horizon,) and by series as (series,). NaN is undefined."""

    overall: float
    by_step: Floats
    by_series: Floats
    """Indexed by `Outcomes.series`, up to the highest."""


def _counted(terms: Terms) -> tuple[Floats, Floats]:
    top, bottom = terms
    absent = np.isnan(top)
    return np.where(absent, 0.0, top), np.where(absent, 0.0, bottom)
