"""A simple model of each series, whose residuals stand in for those of the user's model.

A transform sees a model's forecast but not its errors. The candidates here are simple exponential
smoothing at several speeds, with or without a drift and a fixed season.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

from manycast import Bools, Floats, Panel, Task
from manycast_transforms.flat import divided, means, phases

_ALPHAS = (0.0, 0.1, 0.25, 0.5, 0.75, 1.0)
_POINTS, _SEASONS = 400, 4
# In parameters. A drift or a wandering level that is found by chance would grow with every step.
_DRIFT_COST, _WANDER_COST = 1.0, 2.0


@dataclass(frozen=True)
class Reference:
    """One model for each series."""

    forecast: Floats
    """As (series, horizon)."""
    residuals: Floats
    """One-step errors as (series, point), with gaps closed up, and padded at the end with NaN."""
    alpha: Floats
    """The share of an error that stays in the level."""
    parameters: Floats

    @classmethod
    def of(cls, history: Panel, task: Task, horizon: int, constant: Bools) -> Reference:
        """The best candidate by AICc, or the mean for the series marked `constant`."""
        points = max(_POINTS, _SEASONS * max(task.seasons))
        history = history.tail(points + history.silence().astype(np.int64))
        candidates = _candidates(history, task, horizon)
        lowest, best = next(candidates)
        lowest[constant] = -np.inf
        for score, candidate in candidates:
            better, lowest = score < lowest, np.fmin(score, lowest)
            for name, array in vars(best).items():
                array[better] = getattr(candidate, name)[better]
        return best


def _candidates(history: Panel, task: Task, horizon: int) -> Iterator[tuple[Floats, Reference]]:
    """Each with its AICc per point, the mean first."""
    seen, count, rows = ~np.isnan(history.values), history.observed, np.arange(len(history))
    inside, steps = np.arange(count.max()) < count[:, None], np.arange(1, horizon + 1)
    time = np.where(seen, -history.steps_to_origin(), np.nan)
    for season in sorted({1, *(one for one in task.seasons if 2 * one <= count.max())}):
        # A constant, time and the target; the last two less their seasonal means.
        phase, table, usual = phases(history, season), np.zeros((3, *inside.shape)), []
        table[0, inside] = 1
        for index, column in enumerate((time, history.values), 1):
            own = means(phase, len(history) * season, column)
            table[index, inside] = (column - own[phase])[seen]
            ahead = own.reshape(-1, season)[:, -steps % season]
            usual.append(np.where(np.isnan(ahead), history.mean(column)[:, None], ahead))
        last_time, last_value = table[1:, rows, count - 1]

        for alpha in _ALPHAS:
            start, drift, errors = lfilter([1, -1], [1, alpha - 1], table) * inside
            # The starting level and the drift are fitted by least squares.
            drift, errors = (one - _slope(one, start) * start for one in (drift, errors))
            for drifts in (False, True):
                slope = _slope(errors, drift) * drifts
                residuals = errors - slope * drift
                level = last_value - (1 - alpha) * residuals[rows, count - 1]
                forecast = (
                    usual[1] + level[:, None] + slope * (steps - usual[0] - last_time[:, None])
                )
                parameters = np.full(len(history), float(season + drifts))
                cost = parameters + _DRIFT_COST * drifts + _WANDER_COST * (alpha > 0)
                score = np.log(np.maximum((residuals**2).sum(axis=1), 1e-300))
                score += divided(2 * cost, (count - cost - 2) * (count >= 2 * season), np.inf)
                residuals[~inside] = np.nan
                yield score, Reference(forecast, residuals, np.full(len(rows), alpha), parameters)


def _slope(rows: Floats, regressor: Floats) -> Floats:
    """Of each row on the same row of `regressor`, through the origin, as (series, 1)."""
    return divided((rows * regressor).sum(axis=1), (regressor**2).sum(axis=1))[:, None]
