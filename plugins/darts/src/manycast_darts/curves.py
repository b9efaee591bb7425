"""The Fourier transform, which fits curves against time."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np
from pydantic import NonNegativeInt, PositiveInt

from manycast import Task
from manycast_darts.local import Local, Series, Steps, require_positive
from manycast_darts.seasons import seasonal_part, whole_seasons


class FFT(Local):
    """A trend, plus the strongest frequencies."""

    nr_freqs_to_keep: PositiveInt = 10
    trend: Literal["adjusted", "poly", "exp", "none"] = "adjusted"
    """`adjusted` is `poly`, fitted after taking out the season, which would otherwise tilt it."""
    trend_poly_degree: NonNegativeInt = 1

    def shortest(self) -> int:
        return self.trend_poly_degree + 3

    def steps(self, series: Series, task: Task) -> Steps:
        if self.trend == "exp":
            require_positive(series, "an exponential trend")
        # The forecast repeats the history from its start, which must be in phase with its end.
        season = max(s for s in (1, *task.seasons) if 2 * s <= len(series))
        values = whole_seasons(series.values, season)
        times = np.arange(len(values) + task.horizon)
        trend, past = np.zeros(len(times)), slice(len(values))
        if self.trend == "adjusted":
            adjusted = values - seasonal_part(values, season, 0)
            trend += np.polyval(np.polyfit(times[past], adjusted, self.trend_poly_degree), times)
        mean, _ = super().steps(Series(values - trend[past], np.empty((0, 0))), task)
        return mean + trend[len(values) :], None

    def arguments(self, series: Series, task: Task) -> dict[str, Any]:
        own = self.trend if self.trend in ("poly", "exp") else None
        return super().arguments(series, task) | {"trend": own}
