"""Scaling per series."""

from typing import Literal

import numpy as np

from manycast import Changed, Floats, Future, Panel, Task, Transform
from manycast_transforms.flat import quantile, series_of, variance


class Scale(Transform):
    """Brings every series to a like size."""

    method: Literal["standard", "robust", "minmax", "mean"] = "standard"
    """`standard` uses the mean and standard deviation, `robust` the median and the range between
    the quartiles, `minmax` the least and greatest values. `mean` only divides, by the mean absolute
    value, so zero stays zero."""

    def learn(self, history: Panel, task: Task) -> Floats:
        values = history.values
        low, high = history.reduce(np.fmin, values), history.reduce(np.fmax, values)
        deviation = np.where(high > low, np.sqrt(variance(history, values)), 0)
        centre, unit = history.mean(values), deviation
        if self.method == "robust":
            series = series_of(history)
            low, centre, high = (quantile(series, len(history), values, q / 4) for q in (1, 2, 3))
            unit = np.where(high > low, high - low, deviation)
        elif self.method == "minmax":
            centre, unit = low, high - low
        elif self.method == "mean":
            centre, unit = np.zeros(len(history)), history.mean(np.abs(values))
        # A series that has not varied yet may do so later, in proportion to its level.
        unit = np.where(unit > 0, unit, np.abs(centre))
        return np.column_stack([centre, np.where(unit > 0, unit, 1)])

    def apply(self, history: Panel, future: Future, task: Task, learned: Floats) -> Changed:
        centre, unit = learned.T
        values = (history.values - history.spread_out(centre)) / history.spread_out(unit)
        return Changed(values, lambda forecast: forecast.rescaled(unit[:, None], centre[:, None]))
