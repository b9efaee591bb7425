"""What a model is told of the steps that it must forecast."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from manycast.contract.calendar import Ints
from manycast.contract.forecast import Forecast
from manycast.contract.panel import Columns, Panel


@dataclass(frozen=True, eq=False)
class Future:
    """The steps to forecast, and what is known of them, for a panel's series in its order.

    >>> future = Future(2, known={"price": np.array([[1.0, 2.0], [3.0, 4.0]])})
    >>> future.take(np.array([1])).known["price"].tolist()
    [[3.0, 4.0]]
    """

    horizon: int
    """The number of steps."""
    known: Columns = field(default_factory=dict)
    """The panel's known covariates over the horizon, each as (series, horizon)."""
    forecasts: Mapping[str, Forecast] = field(default_factory=dict)
    """For a model with `members`: each member's forecast of these steps."""

    @classmethod
    def none(cls, history: Panel) -> Future:
        """Make a future with no steps, as at a fit. Each known column is (series, 0)."""
        return cls(0, dict.fromkeys(history.known, np.empty((len(history), 0))))

    def take(self, rows: Ints) -> Future:
        """Return the future of the series at `rows`, in that order."""
        return Future(
            self.horizon,
            {name: column[rows] for name, column in self.known.items()},
            {name: forecast.take(rows) for name, forecast in self.forecasts.items()},
        )
