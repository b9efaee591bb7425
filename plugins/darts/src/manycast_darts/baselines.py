"""The library's naive models."""

from typing import Any

from pydantic import PositiveInt

from manycast import Task
from manycast_darts.local import Local, Series


class NaiveMean(Local):
    """The mean of the history."""


class NaiveDrift(Local):
    """The last value, plus the mean change."""


class NaiveSeasonal(Local):
    """The last season."""

    K: PositiveInt | None = None
    """Steps in a season. By default the data's first season, or 1 where two do not fit."""

    def shortest(self) -> int:
        return max(self.fewest, self.K or 1)

    def arguments(self, series: Series, task: Task) -> dict[str, Any]:
        return {"K": self.K or int(task.season(len(series)))}


class NaiveMovingAverage(Local):
    """The mean of the last few values, rolled forward."""

    input_chunk_length: PositiveInt | None = None
    """How many values to average. By default a season, or the horizon if there is none."""

    def shortest(self) -> int:
        return max(self.fewest, self.input_chunk_length or 1)

    def arguments(self, series: Series, task: Task) -> dict[str, Any]:
        season = int(task.season(len(series)))
        default = season if season > 1 else min(task.horizon, len(series))
        return {"input_chunk_length": self.input_chunk_length or default}
