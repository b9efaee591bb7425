"""Lags and rolling means of arrays shaped (series, time), in which NaN is unknown."""

import numpy as np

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
    if count == 1:
        return values
    cycles = _in_cycles(values, period)
    known = ~np.isnan(cycles)
    sums = np.cumsum(np.where(known, cycles, 0), axis=1, dtype=np.float64)
    counts = np.cumsum(known, axis=1, dtype=np.float32)
    for total in (sums, counts):
        total[:, count:] = total[:, count:] - total[:, :-count]
    means = sums.astype(np.float32) / np.where(counts > 0, counts, np.nan)
    return np.asarray(means.reshape(len(values), -1)[:, -values.shape[1] :])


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
