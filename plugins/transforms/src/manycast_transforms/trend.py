"""Detrending."""

from typing import Annotated

import numpy as np
from pydantic import Field

from manycast import Changed, Floats, Forecast, Future, Panel, Task, Transform, unexplained
from manycast_transforms.flat import divided, means, series_of
from manycast_transforms.spread import SOME_LEVELS, widened

_FEWEST_VALUES = 4


class Detrend(Transform):
    """Takes out a straight line, and continues it, damped or not."""

    levels = SOME_LEVELS

    damping: Annotated[float, Field(ge=0, le=1)] = 1.0
    """Each step ahead keeps this share of the last step's slope."""

    def apply(self, history: Panel, future: Future, task: Task, learned: Floats) -> Changed:
        rest = unexplained(history, future, task)[0].values
        back = history.steps_to_origin()
        time = np.where(np.isnan(rest), np.nan, -back)
        # Compared at the same point of the season only, or a rising season would pass for a trend.
        series, seasons = series_of(history), task.season(history.observed)
        phase = (np.cumsum(seasons) - seasons)[series] + back % seasons[series]
        x, y = (column - means(phase, seasons.sum(), column)[phase] for column in (time, rest))
        leverage = history.mean(x * x)
        slope = divided(history.mean(x * y), leverage)
        noise = history.mean((y - slope[series] * x) ** 2)
        doubt = divided(noise, leverage * np.maximum(history.observed - seasons - 1, 1))
        now = history.mean(rest - slope[series] * time)
        ahead = np.cumsum(self.damping ** np.arange(1, future.horizon + 1))

        def undo(forecast: Forecast) -> Forecast:
            continued = forecast.rescaled(1.0, now[:, None] + slope[:, None] * ahead)
            return widened(continued, doubt[:, None] * ahead**2, task.quantiles)

        short = np.flatnonzero(history.observed < _FEWEST_VALUES).tolist()
        values = history.values - now[series] + slope[series] * back
        return Changed(values, undo, dict.fromkeys(short, "too short"))
