"""Choosing the settings that a spec leaves out, by errors on values held out of the history."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from manycast import Floats, Task
from manycast_trmf.factorisation import Factorisation, Settings, moments

Error = Callable[[Settings], float]
"""The error that some settings make on held-out values."""

_RANKS = (1, 2, 4, 8, 16, 32)
_PENALTIES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0)
_LAG_PENALTIES = (0.03, 0.3, 3.0, 30.0)
# Cross lags must cut the error to under this share, so that a near tie gives the simpler model.
_CLEAR_GAIN = 0.99
# Surplus factors shrink to nothing, so ranks tie. This power of the rank breaks ties downwards.
_RANK_COST = 0.002
_MOST_SHORT_LAGS, _LONGEST_SECOND_SEASON = 14, 400
_HELD_OUT_STEPS, _MOST_ORIGINS = 60, 12
_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.2, 20_000


def default_lags(task: Task, steps: int) -> tuple[int, ...]:
    """Return the latest few lags and those around each season, as far as `steps` can teach them."""
    first, *others = task.seasons
    lags = set(range(1, min(max(task.horizon, 4), _MOST_SHORT_LAGS) + 1))
    lags |= {first * cycles for cycles in (2, 3, 4)}
    lags = {lag for lag in lags if 4 * lag <= steps}
    for season in (first, *(other for other in others if other <= _LONGEST_SECOND_SEASON)):
        if (2 if season == first else 4) * season <= steps:
            lags |= {season - 1, season, season + 1}
    return tuple(sorted(lags - {0} | {1}))


def choose(given: Mapping[str, Any], series: int, error: Error) -> Settings:
    """Complete the `given` settings, moving one at a time along its grid while the error falls.

    The search runs without and with `cross_lags`, since the two suit different ranks.
    """
    ranks = sorted({min(rank, series) for rank in _RANKS})
    grids: dict[str, Sequence[float]] = {
        "rank": ranks,
        "penalty": _PENALTIES,
        "lag_penalty": _LAG_PENALTIES,
    }
    start = {"rank": min(8, series), "penalty": 0.1, "lag_penalty": 0.3}
    error, found = cache(error), []
    for cross in [given["cross_lags"]] if "cross_lags" in given else [False, True]:
        best = Settings.model_validate(start | {"cross_lags": cross} | dict(given))
        for name in ("lag_penalty", "rank", "penalty", "rank"):
            if name not in given:
                best = _descend(best, name, grids[name], error)
        found.append(best)
    return found[-1] if found[1:] and error(found[1]) < _CLEAR_GAIN * error(found[0]) else found[0]


def _descend(best: Settings, name: str, grid: Sequence[float], error: Error) -> Settings:
    def cost(settings: Settings) -> float:
        return float(error(settings) * settings.rank**_RANK_COST)

    while True:
        place = grid.index(getattr(best, name))
        near = [best.model_copy(update={name: one}) for one in grid[max(place - 1, 0) : place + 2]]
        if (better := min([best, *near], key=cost)) == best:
            return best
        best = better


def forecast_error(values: Floats, horizon: int) -> Error:
    """Score settings by a backtest on the last steps of (series, step) values, with one fit."""
    steps, unit = values.shape[1], moments(values)[1]
    held = min(steps // 4, max(3 * horizon, _HELD_OUT_STEPS))
    origins = np.unique(np.linspace(steps - held, steps - min(horizon, held), _MOST_ORIGINS) // 1)

    def error(settings: Settings) -> float:
        fit, total = Factorisation.of(values[:, : steps - held], settings), 0.0
        window = 2 * fit.autoregression.lags[-1] + 10
        for origin in origins.astype(int):
            actual = values[:, origin : origin + horizon]
            forecast = fit.on(values[:, max(origin - window, 0) : origin]).forecast(actual.shape[1])
            total += np.nansum(np.abs(actual - forecast) / unit)
        return total

    return error


def filling_error(values: Floats, seed: int) -> Error:
    """Score settings by how well they fill made-up gaps, which are moved copies of real ones."""
    random, gaps, unit = np.random.default_rng(seed), np.isnan(values), moments(values)[1]
    hidden = np.zeros_like(gaps)
    wanted = min(_HELD_OUT_SHARE * np.sum(~gaps), _MOST_HELD_OUT) / 2
    for _ in range(50):
        # Each series keeps its place, so a gap that all share is still shared.
        hidden |= np.roll(gaps, random.integers(1, values.shape[1]), axis=1) & ~gaps
        if hidden.sum() >= wanted:
            break
    rest = np.where(hidden, np.nan, values)

    def error(settings: Settings) -> float:
        misses = np.abs(values - Factorisation.of(rest, settings).fitted()) / unit
        return float(np.nansum(misses[hidden]))

    return error
