"""Statistics of all series at once, on columns shaped like a panel's values. NaN is skipped."""

import numpy as np

from manycast import Floats, Ints, Panel


def series_of(history: Panel) -> Ints:
    """For each point, the row of its series."""
    return np.repeat(np.arange(len(history)), history.lengths)


def shifted(history: Panel, column: Floats, lag: int) -> Floats:
    """The value `lag` steps earlier in the same series, or later if `lag` is negative."""
    back = history.steps_to_origin() + lag
    inside = (back >= 0) & (back < np.repeat(history.lengths, history.lengths))
    return np.where(inside, np.roll(column, lag), np.nan)


def phases(history: Panel, season: int) -> Ints:
    """A number for each series and point of its season, below `len(history) * season`."""
    return series_of(history) * season + history.steps_to_origin() % season


def means(groups: Ints, count: int, column: Floats) -> Floats:
    """Return the mean of `column` in each of `count` groups, as (count,). NaN if it is empty."""
    seen = ~np.isnan(column)
    totals = np.bincount(groups[seen], column[seen], count).astype(np.float64)
    return divided(totals, np.bincount(groups[seen], minlength=count), np.nan)


def quantile(groups: Ints, count: int, column: Floats, level: float = 0.5) -> Floats:
    """Return a quantile of `column` in each of `count` groups, as (count,)."""
    seen = ~np.isnan(column)
    groups, column = groups[seen], column[seen]
    ordered = np.append(column[np.lexsort((column, groups))], np.nan)
    sizes = np.bincount(groups, minlength=count)
    starts, within = np.cumsum(sizes) - sizes, level * np.maximum(sizes - 1, 0)
    low, high = (ordered[starts + pick(within).astype(np.int64)] for pick in (np.floor, np.ceil))
    return np.where(sizes > 0, low + (high - low) * (within % 1), np.nan)


def variance(history: Panel, column: Floats) -> Floats:
    """Return each series' variance, and 0 where there is nothing to go by."""
    return np.nan_to_num(history.mean((column - history.spread_out(history.mean(column))) ** 2))


def divided(top: Floats, bottom: Floats | Ints, otherwise: float = 0.0) -> Floats:
    """`top / bottom` where `bottom` is positive."""
    usable = bottom > 0
    return np.where(usable, top / np.where(usable, bottom, 1), otherwise)
