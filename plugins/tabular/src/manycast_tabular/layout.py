"""The settings that define the features: chosen from the history, and saved with the model."""

from __future__ import annotations

from typing import Literal

import numpy as np
from pydantic import PositiveInt

from manycast import Options, Panel, Task
from manycast_tabular.dates import DateField, useful_fields

Base = Literal["season", "trend", "recent", "overall", "ratio"]
"""What a label is measured from: the last value at the same point of the season, that value
carried on by the series' drift, the recent mean or the mean of all history. `ratio` divides by the
recent level instead of subtracting it."""

_SHORTEST_WINDOW = 12
_LONGEST_WINDOW = 48


class Layout(Options):
    """Everything that the features depend on, besides the data."""

    horizon: PositiveInt
    season: PositiveInt
    window: PositiveInt
    """How many points make the recent mean."""
    long_seasons: tuple[PositiveInt, ...] = ()
    lags: PositiveInt = 6
    cycles: PositiveInt = 4
    """How many past seasons get features of their own."""
    dates: tuple[DateField, ...] = ()
    known: tuple[str, ...] = ()
    past: tuple[str, ...] = ()
    static: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    positive: tuple[str, ...] = ()
    """Known covariates, such as prices, whose changes are taken relative to their size."""

    @classmethod
    def choose(cls, history: Panel, task: Task) -> Layout:
        length = int(np.quantile(history.lengths, 0.75)) if len(history) else 0
        season = int(task.season(length))
        # Whole short seasons, so that 365 days become 364 and keep the weekday.
        longer = {
            max(round(cycle / season), 1) * season for cycle in task.seasons if cycle < length
        }
        return cls(
            horizon=task.horizon,
            season=season,
            window=_window(season),
            long_seasons=tuple(sorted(longer - {season})),
            dates=useful_fields(history),
            known=tuple(sorted(history.known)),
            past=tuple(sorted(history.past)),
            static=tuple(sorted(history.static)),
            categorical=tuple(sorted(history.categories)),
            positive=tuple(
                name for name in sorted(history.known) if not (history.known[name] <= 0).any()
            ),
        )


def _window(season: int) -> int:
    """Whole seasons, so that the season cancels out, unless one is too long to be recent."""
    if season > _LONGEST_WINDOW:
        return max(season // 4, _SHORTEST_WINDOW)
    return -(-_SHORTEST_WINDOW // season) * season
