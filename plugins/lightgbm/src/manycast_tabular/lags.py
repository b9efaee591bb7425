"""Choosing lags: by the seasons alone, or by partial autocorrelation."""

import numpy as np

from manycast import Floats, Panel
from manycast_tabular.layout import Layout

_MOST_CHOSEN = 12
_LEAST_CORRELATION = 0.05
_SHORT_LAGS = 14
_FURTHEST = 400


def candidates(history: Panel, layout: Layout) -> list[tuple[int, ...]]:
    """The declared lags; or, for `backtest`, the sets that held-out errors are to choose among."""
    declared = layout.declared.lags
    if not isinstance(declared, str):
        return [declared]
    if declared == "heuristic":
        return [heuristic(layout)]
    if declared == "pacf":
        return [by_pacf(history, layout)]
    fewest = () if layout.declared.standard else (1,)
    every = tuple(range(1, min(max(2 * layout.season, _SHORT_LAGS), 4 * _SHORT_LAGS) + 1))
    return list(dict.fromkeys([fewest, by_pacf(history, layout), heuristic(layout), every]))


def heuristic(layout: Layout) -> tuple[int, ...]:
    """The latest values, then the last few seasons and their neighbours."""
    season = layout.season
    lags = {*range(1, min(max(season, 6), _SHORT_LAGS) + 1), *layout.long_seasons}
    lags |= {season - 1, season + 1, *(season * cycle for cycle in range(1, layout.cycles + 1))}
    return tuple(sorted(lags - {0}))


def by_pacf(history: Panel, layout: Layout) -> tuple[int, ...]:
    """The lags with the largest significant partial autocorrelation, pooled over the series."""
    furthest = max(3 * layout.season, 2 * _SHORT_LAGS, *(long + 1 for long in layout.long_seasons))
    furthest = max(min(furthest, _FURTHEST, int(np.median(history.lengths)) // 3), 1)
    strength = np.abs(partial_autocorrelation(history, furthest))
    least = max(_LEAST_CORRELATION, 2 / np.sqrt(max(history.observed.sum(), 1)))
    strongest = np.argsort(-strength, kind="stable")[:_MOST_CHOSEN]
    return tuple(sorted(int(lag) + 1 for lag in strongest if strength[lag] > least)) or (1,)


def partial_autocorrelation(history: Panel, furthest: int) -> Floats:
    """At lags 1 to `furthest`, by Durbin and Levinson's recursion."""
    centred = history.values - history.spread_out(history.mean(history.values))
    spread = history.spread_out(np.sqrt(history.mean(centred**2)))
    standard = np.nan_to_num(centred / np.where(spread > 0, spread, np.inf))
    # Zeros between the series keep any product from spanning two.
    spaced = np.insert(standard, np.repeat(history.offsets[1:], furthest), 0)
    sums = np.array([spaced[lag:] @ spaced[: len(spaced) - lag] for lag in range(furthest + 1)])
    correlation = sums[1:] / max(sums[0], 1e-12)
    partial, slopes = np.zeros(furthest), np.zeros(0)
    for lag in range(furthest):
        left = max(1 - slopes @ correlation[:lag], 1e-12)
        partial[lag] = (correlation[lag] - slopes @ correlation[:lag][::-1]) / left
        slopes = np.append(slopes - partial[lag] * slopes[::-1], partial[lag])
    return partial
