"""Lags and rolling means of arrays shaped (series, time), in which NaN is unknown."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from manycast_tabular.perceptron import Singles

ALL = 10**9
"""A width that reaches back to the start of any series."""


def shifted(values: Singles, lag: int) -> Singles:
    """Return the values of `lag` steps before."""
    result = np.full_like(values, np.nan)
    result[:, lag:] = values[:, : max(values.shape[1] - lag, 0)]
    return result


def rolling(values: Singles, count: int, period: int = 1) -> Singles:
    """Return the mean of the known values among the last `count`, taken `period` steps apart."""
    return values if count == 1 else Totals(values, period).mean(count)


class Totals:
    """Running sums of values `period` steps apart, from which any rolling mean is quick."""

    def __init__(self, values: Singles, period: int = 1) -> None:
        self._values, cycles = values, _in_cycles(values, period)
        unknown = np.isnan(cycles)
        self._sums = cycles.astype(np.float64)
        self._sums[unknown] = 0
        np.cumsum(self._sums, axis=1, out=self._sums)
        # Series of one length mostly lack the same points, and then one count serves them all.
        unknown = unknown[:1] if (unknown == unknown[:1]).all() else unknown
        self._counts = np.cumsum(~unknown, axis=1, dtype=np.float32)

    def mean(self, count: int) -> Singles:
        """Of the known values among the last `count`, shaped like the values."""
        if count == 1:
            return self._values
        sums, counts = (_within(total, count) for total in (self._sums, self._counts))
        counts[counts == 0] = np.nan
        sums /= counts
        return sums.reshape(len(sums), -1)[:, -self._values.shape[1] :]


def _within(total: NDArray[np.floating[Any]], count: int) -> Singles:
    result = np.empty(total.shape, np.float32)
    result[:, :count] = total[:, :count]
    np.subtract(total[:, count:], total[:, :-count], out=result[:, count:], casting="same_kind")
    return result


def filled(values: Singles, period: int = 1) -> Singles:
    """Fill each gap from the same point of the last season, or else with the last value."""
    unknown = np.isnan(values)
    if not (unknown[:, 1:] & ~unknown[:, :-1]).any():
        return values
    cycles = _in_cycles(values, period)
    latest = np.where(np.isnan(cycles), 0, np.arange(cycles.shape[1])[:, None])
    carried = np.take_along_axis(cycles, np.maximum.accumulate(latest, axis=1), axis=1)
    values = carried.reshape(len(values), -1)[:, -values.shape[1] :]
    return filled(values) if period > 1 else values


def _in_cycles(values: Singles, period: int) -> Singles:
    """As (series, cycle, point of the cycle), padded on the left."""
    if short := -values.shape[1] % period:
        values = np.pad(values, ((0, 0), (short, 0)), constant_values=np.nan)
    return values.reshape(len(values), -1, period)
