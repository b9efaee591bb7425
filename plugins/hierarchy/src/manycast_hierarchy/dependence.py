"""How the leaves' errors move together, across series and from step to step.

A leaf's error at a step is a row of loadings on a few shared normal draws. Each draw is an error
that happened: in the backtest, or to simple smoothing somewhere in the history. Nothing is shrunk
towards independence, which would make every total's interval too narrow.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from manycast import Floats, Panel, Task
from manycast_hierarchy.evidence import Evidence, mean_of, unit_rows

Singles = NDArray[np.float32]

_ORIGINS, _BACKTEST_DRAWS, _RANDOM_DRAWS = 64, 48, 16
_SHORTEST_WINDOW, _LONGEST_WINDOW = 120, 1_000
_RATES = np.array([0.05, 0.2, 0.5, 1], np.float32)
# The number of folds at which the backtest counts as much as the history does.
_FOLDS_TO_TRUST = 3


@dataclass(frozen=True, eq=False)
class Smoothed:
    """Simple smoothing of each series less its season, from many origins."""

    values: Singles
    """In units of `scale`."""
    scale: Floats
    origins: NDArray[np.int64]
    levels: Singles
    """As (series, origin)."""

    @classmethod
    def of(cls, history: Panel, task: Task) -> Smoothed:
        season = task.seasons[0]
        width = min(max(_SHORTEST_WINDOW, 8 * task.horizon, 6 * season), _LONGEST_WINDOW)
        width = max(min(width, int(history.lengths.max(initial=0))), 2)
        recent = history.last(width)
        recent -= mean_of(recent, 1)[:, None]
        scale = np.nan_to_num(np.sqrt(mean_of(recent**2, 1)))
        values = (recent / np.where(scale > 0, scale, 1)[:, None]).astype(np.float32)
        if season > 1 and width >= 3 * season:
            values -= _season(values, season) * (history.observed >= 3 * season)[:, None]

        last = width - 1 - min(task.horizon, width // 2)
        origins = np.unique(np.linspace(0, last, _ORIGINS).astype(np.int64))
        level = np.full((len(_RATES), len(values)), np.nan, np.float32)
        loss, kept = np.zeros_like(level), []
        for time, value in enumerate(values.T):
            error = np.nan_to_num(value - level)
            loss += error**2
            level = np.where(np.isnan(level), value, level + _RATES[:, None] * error)
            if time in origins:
                kept.append(level)
        best = np.stack(kept, axis=-1)[loss.argmin(axis=0), np.arange(len(values))]
        return cls(values, scale, origins, best)

    def errors(self, step: int) -> Singles:
        """As (series, origin), less their mean, since any model would have seen a steady drift."""
        room = self.values.shape[1] - 1 - self.origins[-1]
        errors = self.values[:, self.origins + 1 + step % room] - self.levels
        return np.asarray(errors - mean_of(errors, 1)[:, None], np.float32)

    def deviation(self, horizon: int) -> Floats:
        """The size of those errors, as (series, step)."""
        sizes = [np.sqrt(mean_of(self.errors(step) ** 2, 1)) for step in range(horizon)]
        return np.asarray(np.nan_to_num(np.column_stack(sizes)) * self.scale[:, None])


def _season(values: Singles, season: int) -> Singles:
    """The mean pattern, from the changes between neighbours so that a trend adds nothing."""
    changes = np.diff(values, axis=1, prepend=np.nan)
    steps = np.nan_to_num(
        np.column_stack([mean_of(changes[:, i::season], 1) for i in range(season)])
    )
    pattern = np.cumsum(steps - steps.mean(axis=1, keepdims=True), axis=1)
    return np.asarray(pattern[:, np.arange(values.shape[1]) % season], np.float32)


class Dependence:
    """The correlation of the leaves' errors, across series and steps, for drawing joint paths."""

    def __init__(self, history: Panel, evidence: Evidence, task: Task) -> None:
        self.smoothed, self.seed = Smoothed.of(history, task), task.seed
        self.backtest = standardised(evidence.own).astype(np.float32)
        points = evidence.flat.shape[1]
        self.draws = np.unique(np.linspace(0, points - 1, min(points, _BACKTEST_DRAWS)).astype(int))
        self.trust = evidence.folds / (evidence.folds + _FOLDS_TO_TRUST)
        self.lasting = self._random(0)

    @property
    def width(self) -> int:
        return len(self.smoothed.origins) + len(self.draws) + _RANDOM_DRAWS

    def loadings(self, step: int) -> Singles:
        """As (leaf, draw), in rows of length 1."""
        steps = self.backtest.shape[2]
        # A fold's errors are read from each of its steps on, round in a circle.
        backtest = self.backtest[:, self.draws // steps, (self.draws + step) % steps]
        history = np.nan_to_num(self.smoothed.errors(step))
        # A leaf with little history is partly independent of the others, and a new one wholly.
        doubt = 2 / (2 + np.count_nonzero(history, axis=1)[:, None] ** 2 / 4)
        random = unit_rows(self.lasting + self._random(step + 1))
        blocks = [
            unit_rows(history) * np.sqrt(1 - self.trust, dtype=np.float32),
            unit_rows(backtest) * np.sqrt(self.trust, dtype=np.float32),
            random * np.sqrt(doubt, dtype=np.float32),
        ]
        return np.asarray(unit_rows(np.hstack(blocks)))

    def _random(self, number: int) -> Singles:
        shape = len(self.backtest), _RANDOM_DRAWS
        return np.random.default_rng([self.seed, number]).standard_normal(shape, np.float32)


def standardised(errors: Floats) -> Floats:
    """Scale (series, fold, step) errors so that series and steps are alike. NaN becomes 0."""
    for axes, shape in (((1, 2), (-1, 1, 1)), ((0, 1), (1, 1, -1))):
        size = np.sqrt(mean_of(errors**2, axes)).reshape(shape)
        errors = errors / np.where(size > 0, size, np.nan)
    return np.nan_to_num(errors)
