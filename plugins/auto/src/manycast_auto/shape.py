"""What a preset goes by: the shape of the data, and the backtest that it has room for."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from manycast import Panel, Task, sparse_counts

# Series times folds: enough to weigh the members and to measure the intervals.
_FORECASTS_WANTED = 120
_MOST_FOLDS, _MOST_REFITS = 12, 4
# Below this many points a fit is so quick that each fold can have its own.
_QUICK_POINTS = 3_000
_FEWEST_VALUES = 4
_HOURS, _WEEKS = 24, (52, 53)
_MANY_SERIES, _MANY_POINTS = 50_000, 20_000_000


@dataclass(frozen=True)
class Shape:
    """The size and kind of the data, which a preset chooses its models by."""

    series: int
    points: int
    length: int
    """The typical series' number of steps."""
    longest: int
    season: int
    horizon: int
    intraday: bool
    """Whether its main season is that of hourly or finer data."""
    sparse: bool
    """Whether most series are sparse counts, and none is negative."""
    newcomers: bool
    """Whether some series have too few values to be forecast from themselves."""
    driven: bool
    """Whether there are known covariates."""
    described: bool
    """Whether there are past or static covariates, which only learned models can use."""
    inputs: int
    """The target and its known and past covariates."""

    @classmethod
    def of(cls, history: Panel, task: Task) -> Shape:
        seen = history.observed > 0
        negative = bool((history.values < 0).any())
        return cls(
            series=int(seen.sum()),
            points=int(history.observed.sum()),
            length=int(np.median(history.lengths[seen])),
            longest=int(history.observed.max()),
            season=task.seasons[0],
            horizon=task.horizon,
            intraday=task.seasons[0] >= _HOURS and task.seasons[0] not in _WEEKS,
            sparse=bool(2 * sparse_counts(history).sum() > seen.sum()) and not negative,
            newcomers=bool((history.observed < _FEWEST_VALUES).any()),
            driven=bool(history.known),
            described=bool(history.past or history.static),
            inputs=1 + len(history.known) + len(history.past),
        )

    @property
    def is_large(self) -> bool:
        """Whether forecasting it again, as each fold does, costs minutes."""
        return self.series > _MANY_SERIES or self.points > _MANY_POINTS

    def backtest(self, most_folds: int = _MOST_FOLDS) -> dict[str, Any]:
        """More folds for fewer series, within the last fifth of a typical one.

        Further back, a fit has so much less to learn from that its errors would mislead.
        """
        room = max(self.length // (5 * self.horizon), 1)
        folds = min(max(-(-_FORECASTS_WANTED // self.series), 2), room, most_folds)
        if folds == 1 or self.is_large:
            return {"folds": 1}
        if self.points < _QUICK_POINTS and folds <= _MOST_REFITS:
            return {"folds": folds}
        return {"folds": folds, "mode": "no-refit"}
