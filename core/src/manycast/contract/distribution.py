"""A whole distribution from the few quantiles that a model was trained to give."""

from collections.abc import Sequence

import numpy as np

from manycast.contract.forecast import Forecast
from manycast.contract.panel import Floats, Panel

# The mean is integrated over this many equal shares of probability.
_SHARES = 400


def from_quantile_grid(
    values: Floats, grid: Sequence[float], levels: Sequence[float], history: Panel
) -> Forecast:
    """Make a forecast at `levels` from quantiles at the fixed levels in `grid`.

    `values` is (series, horizon, grid), and its quantiles may cross. `grid` holds two or more
    ascending levels. Between them the quantiles are interpolated. Beyond them the tails are
    logistic, at the rate of the outer part of the grid, so that a 95% interval is never passed off
    with an 80% one's width.

    Outer quantiles are the least sure and would decide the mean. So for the mean, no outcome lies
    further from the median than the whole range of the series' `history`, nor below zero if that
    never was.

    >>> values, history = np.array([[[8.0, 10.0, 12.0]]]), Panel.of([[0, 20]])
    >>> forecast = from_quantile_grid(values, (0.1, 0.5, 0.9), (0.3, 0.7), history)
    >>> forecast.mean.round(1).tolist(), forecast.quantiles.round(1).tolist()
    ([[10.0]], [[[9.0, 11.0]]])
    """
    values = np.sort(values, axis=-1)
    shares = _weights(np.array(grid), (np.arange(_SHARES) + 0.5) / _SHARES)
    lowest, highest = (history.reduce(pick, history.values) for pick in (np.fmin, np.fmax))
    mean = np.empty(values.shape[:2])
    for row, extent in enumerate(np.nan_to_num(highest - lowest, nan=np.inf)):
        outcomes = values[row] @ shares
        middle = outcomes[:, _SHARES // 2, None]
        outcomes = outcomes.clip(middle - extent, middle + extent)
        mean[row] = (outcomes if lowest[row] < 0 else np.maximum(outcomes, 0)).mean(axis=-1)
    return Forecast(mean, values @ _weights(np.array(grid), np.array(levels)))


def _weights(grid: Floats, levels: Floats) -> Floats:
    """The matrix that turns quantiles on the grid into quantiles at `levels`."""
    weights = np.array([np.interp(levels, grid, column) for column in np.eye(len(grid))])
    # Views from the top down, so that the upper tail is treated as a lower one.
    for rows, known, wanted in (
        (weights, grid, levels),
        (weights[::-1], 1 - grid[::-1], 1 - levels),
    ):
        # Neighbouring quantiles are noisy, and equal on counts, so the rate is read further in.
        inner = min(max(int(np.searchsorted(known, 3 * known[0] - 1e-9)), 1), len(known) - 1)
        odds = _log_odds(known)
        beyond = np.maximum(odds[0] - _log_odds(wanted), 0) / (odds[inner] - odds[0])
        rows[0] += beyond
        rows[inner] -= beyond
    return weights


def _log_odds(levels: Floats) -> Floats:
    return np.log(levels / (1 - levels))
