"""Wider intervals for a network that can memorise its data, measured on points held out from it."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from manycast import Floats, Future, Panel
from manycast_neuralforecast import sizing
from manycast_neuralforecast.loss import Loss

Outputs = Callable[[Panel, Future], tuple[Floats, Floats, Floats]]
"""A network's outputs for a history, then each series' centre and unit."""

_FEW_POINTS = 1000
# How often training must have seen each window, on average, to learn it by heart.
_MANY_PASSES = 25
_MOST_ORIGINS = 8
_FACTORS = np.geomspace(1, 8, 19)
_LEVELS = np.array([0.1, 0.9])


def can_memorise(history: Panel, windows_drawn: int) -> bool:
    """Return whether the data is so small, and seen so often, that a network may overfit it."""
    points = int(history.observed.sum())
    return points < _FEW_POINTS and windows_drawn >= _MANY_PASSES * points


def widening(
    history: Panel, horizon: int, loss: Loss, joint: bool, fit: Callable[[Panel], Outputs]
) -> float:
    """The factor, of 1 or more, that gives the least pinball loss on the history's last quarter.

    `fit` trains a network on what comes before that. A `joint` one needs every series.
    """
    held = sizing.usual_length(history) // 4
    usable = history.cut(held).observed >= sizing.SHORTEST
    if not held or not (usable.all() if joint else usable.any()):
        return 1.0
    history = history.take(np.flatnonzero(usable))
    outputs_for, losses = fit(history.cut(held)), np.zeros(len(_FACTORS))
    for back in np.unique(np.linspace(min(horizon, held), held, _MOST_ORIGINS).astype(int)):
        known = {
            name: _next(history, column, back, horizon) for name, column in history.known.items()
        }
        before, actual = history.cut(back), _next(history, history.values, back, horizon)
        outputs, centre, unit = outputs_for(before, Future(horizon, known))
        for index, factor in enumerate(_FACTORS):
            forecast = loss.forecast(outputs, centre, unit, _LEVELS.tolist(), before, factor)
            miss = (actual[..., None] - forecast.bands) / unit[:, None, None]
            losses[index] += np.nansum(np.maximum(_LEVELS * miss, (_LEVELS - 1) * miss))
    return float(_FACTORS[losses.argmin()])


def _next(history: Panel, column: Floats, back: int, horizon: int) -> Floats:
    """The horizon that began `back` steps ago, as (series, horizon), with NaN past the end."""
    values = history.last(back, column)[:, :horizon]
    return np.pad(values, [(0, 0), (0, horizon - values.shape[1])], constant_values=np.nan)
