"""Finding the series that are still forecast, but have stopped selling."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from manycast import Bools, pluralize
from manycast_analysis.values import number
from manycast_report.view import View, time_labels

# An idle spell counts if a series would end in one so long by chance less often than this,
_UNLIKELY = 1e-3
# or if it fills this share of the history that the run kept.
_NEARLY_ALL = 0.9
# With fewer sales than this, the zeros before the first are gaps, and not the time before a launch.
_FEWEST_SALES = 4


def idle_series(view: View) -> dict[int, str]:
    """Describe each series that ends in an unusual spell of zeros or gaps, largest first."""
    if view.history is None or not len(view.history):
        return {}
    points = view.history
    values = points["actual"].astype(float)
    # A time at which no series has a value says nothing about any one of them.
    kept = np.isin(points.times, points.times[~np.isnan(values)])
    order = np.flatnonzero(kept)[np.argsort(points.series[kept], kind="stable")]
    series, times, values = points.series[order], points.times[order], values[order]
    rows, starts, lengths = np.unique(series, return_index=True, return_counts=True)
    ends, sold, status = starts + lengths, np.abs(values) > 0, view.account("status")
    is_candidate = ~sold[ends - 1] & ~sold[np.maximum(ends - 2, starts)]
    is_candidate &= ~np.isin(status[rows], ["stopped", "new"])
    # A total is missing wherever one of its parts is.
    is_candidate &= view.leaves[rows] | (values[ends - 1] == 0)
    found, window = [], lengths.max(initial=0)
    for row, start, end in zip(*(one[is_candidate] for one in (rows, starts, ends)), strict=True):
        own, sales = values[start:end], np.flatnonzero(sold[start:end])
        spell = len(own) - 1 - (int(sales[-1]) if len(sales) else -1)
        is_unusual = spell >= _NEARLY_ALL * window or _is_unusual(sold[start:end], spell)
        if is_unusual and _is_long(times[start:end], spell):
            what = "no value" if np.isnan(own[-spell:]).all() else "zero"
            steps = pluralize(spell, view.step)
            level, reason = 0.0, f"{what} for at least the last {steps}"
            if len(sales):
                level = float(np.nanmean(own[sales[0] : -spell]))
                [since] = time_labels(times[end - spell : end - spell + 1])
                reason = f"{what} for {steps} from {since}, after averaging {number(level)}"
            found.append((-abs(level), int(row), reason))
    return {row: reason for _, row, reason in sorted(found)}


def _is_unusual(sold: Bools, spell: int) -> bool:
    """Whether the last spell is longer than any earlier one, and too long for chance."""
    sales = np.flatnonzero(sold)
    count = len(sales)
    if not count or spell <= np.diff(sales).max(initial=1) - 1:
        return False
    steps = len(sold) - (int(sales[0]) if count >= _FEWEST_SALES else 0)
    # The chance that none of the sales falls in the spell, if they could fall on any step alike.
    return math.comb(steps - spell, count) / math.comb(steps, count) < _UNLIKELY


def _is_long(times: NDArray[Any], spell: int) -> bool:
    """Whether the spell outlasts a holiday or a short stock-out."""
    if times.dtype.kind != "M" or spell < 2:
        return spell >= 3
    days = float((times[-1] - times[-spell]) / np.timedelta64(1, "D")) * spell / (spell - 1)
    if days < spell:
        # Little of an hourly history is kept, so this is only longer than a long weekend.
        return days > 4
    return days >= (7 if spell > 2 else 56)
