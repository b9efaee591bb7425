"""Known covariates: where they account for a jump, and plans beyond anything in the history."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from manycast import Bools, Floats, Future, Ints, Panel, ratio
from manycast_auto.robust.arrays import quantile

# A change in a covariate is notable at this multiple of the upper quartile of its changes.
_NOTABLE = 3.0
# A slope is halved if the covariate has moved over only this share of its range, squared.
_PENALTY = 0.1
# A model is trusted this share of a covariate's range beyond that range.
_REACH = 0.25
# Before the data is seen: the spread of an elasticity, and of the effect of a covariate's range.
_ELASTICITY, _RANGE_EFFECT = 1.5, 0.5
# Other things change when a covariate does, so no single step is surer than this.
_LEAST_NOISE = 0.05
# The share by which a slope may be off where it was never seen, and the greatest effect.
_BEND, _MOST_EFFECT = 0.15, np.log(5)


@dataclass(frozen=True)
class Known:
    """The known covariates of some series, each as (series, time)."""

    shape: tuple[int, int]
    values: dict[str, Floats]
    explains: dict[str, Bools]
    """The points at or just after a notable change, and those where a rare flag or label is on."""
    stepwise: dict[str, Bools]
    """As (series, 1): where it is a number that mostly stands still, as a flag or a price does."""

    @classmethod
    def of(cls, history: Panel, length: int) -> Known:
        """Read the last `length` points."""
        known = cls((len(history), length), {}, {}, {})
        for name, column in history.known.items():
            values, is_label = history.last(length, column), name in history.categories
            changes = np.abs(np.diff(values, axis=1, prepend=np.nan))
            changes = np.sign(changes) if is_label else changes
            median, upper = np.hsplit(quantile(changes, [[0.5, 0.75]]), 2)
            is_notable = changes > _NOTABLE * upper
            is_flag = np.isin(np.nan_to_num(values), (0, 1)).all(axis=1, keepdims=True)
            is_on = np.abs(values - quantile(values, 0.5)) > 0
            is_rare = is_on.sum(axis=1, keepdims=True) < history.lengths[:, None] / 4
            explains = is_notable | (is_on & is_rare & (is_flag | is_label))
            explains[:, 1:] |= is_notable[:, :-1]
            known.values[name], known.explains[name] = values, explains
            known.stepwise[name] = (median == 0) & (not is_label)
        return known

    def take(self, rows: Ints) -> Known:
        return Known(
            (len(rows), self.shape[1]),
            {name: one[rows] for name, one in self.values.items()},
            {name: one[rows] for name, one in self.explains.items()},
            {name: one[rows] for name, one in self.stepwise.items()},
        )

    def explained(self, names: Iterable[str] | None = None) -> Bools:
        """Flag the points whose unusual values these covariates, or any, may account for."""
        explained = np.zeros(self.shape, bool)
        for name in self.explains if names is None else names:
            explained |= self.explains[name]
        return explained

    def explains_shift(self, row: int, start: int, before: Ints, after: Ints) -> bool:
        """Whether a covariate changes at `start`, and so differs between those two spans."""
        return any(
            quantile(values[row, before], 0.5) != quantile(values[row, after], 0.5)
            for name, values in self.values.items()
            if self.explains[name][row, start]
        )

    def effect(self, scaled: Floats) -> Floats:
        """What the stepwise covariates add to the series, by a ridge regression of changes."""
        columns = [
            np.nan_to_num(ratio(values - quantile(values, 0.5), _extent(values))) * own
            for name, values in self.values.items()
            if (own := self.stepwise[name]).any()
        ]
        if not columns:
            return np.zeros(self.shape)
        design, changes = np.stack(columns, axis=1), np.diff(scaled)[:, None]
        moves = np.diff(design) * ~np.isnan(changes)
        products = moves @ moves.mT + _PENALTY * np.eye(len(columns))
        slopes = np.linalg.solve(products, moves @ np.nan_to_num(changes).mT)
        return np.asarray((slopes.mT @ design)[:, 0])


def _extent(values: Floats) -> Floats:
    return np.asarray((np.fmax.reduce(values, 1) - np.fmin.reduce(values, 1))[:, None])


@dataclass(frozen=True)
class Extrapolation:
    """A plan that is held within reach of the history, and what its excess does."""

    future: Future
    effects: dict[str, Floats]
    """By covariate, on the target's `Scale`, as (series, horizon)."""
    variance: Floats
    """Of their sum."""


def extrapolate(scaled: Floats, history: Panel, future: Future, usable: Bools) -> Extrapolation:
    """Hold the `usable` series' plans near the range that each has seen.

    Beyond it, a covariate acts by its slope in the history, shrunk by the evidence for that.
    """
    known, effects = dict(future.known), {}
    variance = np.zeros((len(history), future.horizon))
    for name, plan in future.known.items():
        if name in history.categories:
            continue
        low, high = (
            history.reduce(end, history.known[name])[:, None] for end in (np.fmin, np.fmax)
        )
        held = plan.clip(low - _REACH * (high - low), high + _REACH * (high - low))
        # Where it has never varied, only a global model can know its effect, from other series.
        beyond = (high > low) & usable[:, None] & (np.abs(plan - held) > 0)
        if not beyond.any():
            continue
        known[name], effects[name] = np.where(beyond, held, plan), np.zeros(plan.shape)
        for row in np.flatnonzero(beyond.any(axis=1)).tolist():
            past, steps = history.known[name][history.span(row)], beyond[row]
            target = scaled[row, len(scaled[row]) - len(past) :]
            if min(held[row, steps].min(), plan[row, steps].min(), low[row, 0]) > 0:
                excess = np.log(plan[row, steps] / held[row, steps])
                slope, doubt = _slope(np.log(past), target, _ELASTICITY)
            else:
                extent = high[row, 0] - low[row, 0]
                excess = np.arcsinh((plan[row, steps] - held[row, steps]) / extent)
                slope, doubt = _slope(past / extent, target, _RANGE_EFFECT)
            effects[name][row, steps] = np.clip(slope * excess, -_MOST_EFFECT, _MOST_EFFECT)
            variance[row, steps] += np.minimum((doubt + (_BEND * slope) ** 2) * excess**2, 1)
    return Extrapolation(replace(future, known=known), effects, variance)


def _slope(covariate: Floats, target: Floats, prior: float) -> tuple[float, float]:
    """The posterior mean and variance of a slope, from changes, under a normal prior about 0."""
    pairs = np.diff([covariate, target])
    pairs = pairs[:, ~np.isnan(pairs).any(axis=0)]
    if pairs.shape[1] < 3:
        return 0.0, prior**2
    moves, responses = pairs - pairs.mean(axis=1, keepdims=True)
    plain = moves @ responses / max(moves @ moves, 1e-300)
    noise = max(np.var(responses - plain * moves), _LEAST_NOISE**2)
    variance = 1 / (moves @ moves / noise + prior**-2)
    return float(variance * (moves @ responses) / noise), float(variance)
