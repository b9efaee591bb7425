"""Between a panel and matrices of series by time, a few series at once."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from manycast import Floats, Ints, Panel

_CELLS = 4_000_000
LARGEST_ESTIMATE = 0.1
"""The share of a sum that may be estimated where its parts have gaps. With more, it is unknown."""


def chunks(history: Panel, width: int) -> Iterator[tuple[Ints, Panel]]:
    """Yield the panel in runs of series, each small enough for a (series, width) matrix."""
    size = max(_CELLS // max(width, 1), 1)
    for start in range(0, len(history), size):
        rows = np.arange(start, min(start + size, len(history)))
        yield rows, history.take(rows)


def panel_like(like: Panel, values: Floats, covariates: Mapping[str, Floats]) -> Panel:
    """Make a panel from (series, time) matrices, each series from its first observed value.

    `like` gives everything else, and each column's role.
    """
    begun = np.logical_or.accumulate(~np.isnan(values), axis=1)
    return replace(
        like,
        values=values[begun],
        offsets=np.append(0, np.cumsum(begun.sum(axis=1))),
        known={name: covariates[name][begun] for name in like.known},
        past={name: covariates[name][begun] for name in like.past},
    )


def average(total: Floats, weight: Floats) -> Floats:
    """Return a weighted mean, or NaN with no weight. Rounding keeps a constant constant."""
    fraction, exponent = np.frexp(total / np.where(weight > 0, weight, np.nan))
    return np.asarray(np.ldexp(np.round(fraction * 2.0**40), exponent - 40))


def agreed(total: Floats, squares: Floats, count: Floats) -> Floats:
    """Return the category code that all share, or NaN, given sums of the codes."""
    code = np.round(total / np.where(count > 0, count, np.nan))
    return np.where((total == code * count) & (squares == code**2 * count), code, np.nan)
