"""Seasonal adjustment by STL and MSTL."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field, field_validator

from manycast import Changed, Floats, Forecast, Future, Panel, Task, Transform, impute, unexplained
from manycast_transforms.spread import SOME_LEVELS, widened

Season = Annotated[int, Field(ge=2)]
# At a series' end, the smoother's weights amount to about this share of its window's cycles.
_WINDOW_USED = 0.7


class Adjustment(Transform):
    """The base of transforms that take seasons out, and add them back to the forecast."""

    levels = SOME_LEVELS

    window: Annotated[int, Field(ge=3)] = 11
    """How many cycles shape the season at any time: an odd number. Fewer let it change faster."""
    robust: bool = False
    """Keep outliers out of the season, at several times the cost."""

    @field_validator("window")
    @classmethod
    def _odd(cls, window: int) -> int:
        if window % 2 == 0:
            raise ValueError(f"must be odd, such as {window + 1}; got {window}.")
        return window

    @abstractmethod
    def lengths(self, task: Task) -> Sequence[int]: ...

    def apply(self, history: Panel, future: Future, task: Task, learned: Floats) -> Changed:
        # Otherwise the season would take a share of each promotion, and repeat it every cycle.
        rest, _ = unexplained(history, future, task)
        seasons = sorted({season for season in self.lengths(task) if season > 1})
        first = min(seasons, default=1)
        fitting = np.where(history.lengths >= 2 * first, first, 1)
        filled, _ = impute(replace(rest, known={}, past={}), Future(future.horizon), fitting)
        values, steps = history.values.copy(), np.arange(future.horizon)
        ahead, doubt = np.zeros((len(history), future.horizon)), np.zeros((len(history), 1))
        for row in np.flatnonzero(fitting > 1).tolist():
            series = filled.series(row)
            own = [season for season in seasons if 2 * season <= len(series)]
            shapes, remainder = self._decompose(series - series[0], own)
            values[history.span(row)] -= shapes.sum(axis=0)
            noise = np.mean(remainder[~np.isnan(history.series(row))] ** 2)
            for season, shape in zip(own, shapes, strict=True):
                ahead[row] += shape[-season:][steps % season]
                # A season drawn from few cycles holds some of the noise. The model does not see
                # that share, and the forecast repeats it.
                cycles = min(history.observed[row] / season, _WINDOW_USED * self.window)
                doubt[row] += 2 * noise / max(cycles - 1, 1)

        def undo(forecast: Forecast) -> Forecast:
            return widened(forecast.rescaled(1.0, ahead), doubt, task.quantiles)

        return Changed(values, undo)

    def _decompose(self, series: Floats, seasons: Sequence[int]) -> tuple[Floats, Floats]:
        """A row for each season, and the remainder. Several are refined in turn, twice over."""
        from statsmodels.tsa.seasonal import STL

        shapes = np.zeros((len(seasons), len(series)))
        for _ in range(min(len(seasons), 2)):
            for index, season in enumerate(seasons):
                # R's settings: a level per point of the season, and smoothers that skip ahead.
                jump = -(-season // 10)
                parts = STL(
                    series - shapes.sum(axis=0) + shapes[index],
                    period=season,
                    seasonal=self.window,
                    seasonal_deg=0,
                    robust=self.robust,
                    trend_jump=jump,
                    low_pass_jump=jump,
                ).fit(inner_iter=2)
                shapes[index] = parts.seasonal
        return shapes, parts.resid


class Stl(Adjustment):
    """Takes out one season by STL, and repeats its last cycle."""

    season: Season | None = None
    """The season's length. The default is the data's first."""

    def lengths(self, task: Task) -> Sequence[int]:
        return [self.season or task.seasons[0]]


class Mstl(Adjustment):
    """Takes out several seasons, and repeats their last cycles."""

    seasons: Annotated[tuple[Season, ...], Field(min_length=1)] | None = None
    """The seasons' lengths. The default is the data's."""

    def lengths(self, task: Task) -> Sequence[int]:
        return self.seasons or task.seasons
