"""Covariates from the other series in a group, on the same date."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from manycast import Floats, Future, Ints, Panel
from manycast_tabular.windows import quotient

GROUP_MEAN = "group mean: "


def prices(history: Panel) -> tuple[str, ...]:
    """Return the names of the numeric known covariates that are always positive."""
    numbers = (name for name in sorted(history.known) if name not in history.categories)
    return tuple(name for name in numbers if not (history.known[name] <= 0).any())


def relative_name(price: str, group: str) -> str:
    """Return the name of the covariate that holds a price over its group's mean."""
    return f"{price} over the mean of its {group}"


def with_groups(
    history: Panel, future: Future, groups: Sequence[str], priced: Sequence[str]
) -> tuple[Panel, Future]:
    """Add each group's mean target as a past covariate, and each price over its group's mean."""
    if not groups:
        return history, future
    known, past, ahead = dict(history.known), dict(history.past), dict(future.known)
    age, longest = history.steps_to_origin(), int(history.lengths.max(initial=0))
    for group in groups:
        # A series with no label, or one not seen in training, is in no group.
        code = np.nan_to_num(history.static[group], nan=-1).astype(np.int64)
        cells = np.repeat(code, history.lengths) * longest + age
        cells_ahead = code[:, None] * future.horizon + np.arange(future.horizon)
        past[GROUP_MEAN + group] = _means(history.values, cells)
        for price in priced:
            name = relative_name(price, group)
            known[name] = quotient(known[price], _means(known[price], cells))
            if price in ahead:
                ahead[name] = quotient(ahead[price], _means(ahead[price], cells_ahead))
    return replace(history, known=known, past=past), replace(future, known=ahead)


def _means(values: Floats, cells: Ints) -> Floats:
    """For each value, the mean of those in its cell. A negative cell is none."""
    counted = ~np.isnan(values) & (cells >= 0)
    size = int(cells.max(initial=0)) + 1
    totals = np.bincount(cells[counted], values[counted], size).astype(np.float64)
    means = quotient(totals, np.bincount(cells[counted], minlength=size).astype(np.float64))
    return np.where(cells >= 0, means[np.maximum(cells, 0)], np.nan)
