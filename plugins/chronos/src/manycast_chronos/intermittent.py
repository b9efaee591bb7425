"""The mean of short series that are often zero, which the checkpoints put too high."""

import numpy as np

from manycast import Floats, Panel

# From this many values on, the checkpoint's own mean stands.
_LONG = 48
_ZERO_SHARE = 0.2
_SALES_FOR_A_RATE = 3


def shrunk_mean(mean: Floats, lower_quartile: Floats, history: Panel) -> Floats:
    """Shrink the (series, horizon) mean of such series towards their rate of demand so far.

    Given few values the checkpoints spread their quantiles widely, and only the upper side of that
    counts above zero. What the forecast's `lower_quartile` vouches for is never taken away.
    """
    mean = mean.copy()
    for row in np.flatnonzero((history.observed > 0) & (history.observed < _LONG)).tolist():
        values = history.series(row)[~np.isnan(history.series(row))]
        if values.min() < 0 or np.mean(values == 0) < _ZERO_SHARE:
            continue
        rate, sales = values.mean(), np.flatnonzero(values)
        if len(sales) >= _SALES_FOR_A_RATE:
            # The zeros before a first sale may precede a launch.
            rate = max(rate, values[sales[0] + 1 :].mean())
        excess = np.maximum(mean[row] - rate - np.maximum(lower_quartile[row], 0), 0)
        mean[row] -= excess * (1 - (len(values) / _LONG) ** 2)
    return mean
