"""Quantiles and the mean, from regressors that predict the distribution of their label."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

import numpy as np

from manycast import Floats
from manycast_tabular.learner import QuantileRegressor
from manycast_tabular.rows import Rows
from manycast_tabular.strategies import Blocks
from manycast_tabular.training_set import Source

# The mean is that of the quantiles at these levels. It is then finite when a heavy tail is undone
# from a logarithm, and one freak label cannot move it.
_GRID = (np.arange(51) + 0.5) / 51


def own_forecast(
    strategy: Blocks, source: Source, rows: Rows, levels: Sequence[float], longest_step: int
) -> tuple[Floats, Floats]:
    """Return the mean of each row, and its quantiles as (row, level).

    The bases' quantiles are averaged by their weights. Beyond `longest_step`, the furthest that
    was trained on, they widen as those of a random walk do.
    """
    wanted = np.concatenate([_GRID, levels])
    values, stages = np.zeros((len(rows), len(wanted))), strategy.stage_of(rows)
    # A silent series is forecast by going on from the model's own forecasts, and so lies elsewhere.
    moved = strategy.forecast(source, rows) if strategy.rolls(source, rows) else None
    for stage in np.unique(stages):
        blend, own = strategy.stages[stage], stages == stage
        frames = source.frames(rows if own.all() else rows.take(own), blend.weights)
        for base, frame in frames.items():
            labels = cast(QuantileRegressor, blend.regressors[base]).quantiles(frame.table, wanted)
            values[own] += blend.weights[base] * frame.restore(labels.T).T
        if moved is not None:
            values[own] += (moved[own] - blend.predict(frames))[:, None]
    median = values[:, [len(_GRID) // 2]]
    widening = np.sqrt(np.maximum(rows.step / longest_step, 1))[:, None]
    quantiles = values[:, len(_GRID) :]
    return values[:, : len(_GRID)].mean(axis=1), quantiles + (widening - 1) * (quantiles - median)
