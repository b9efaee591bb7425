"""Between quantile levels and the library's central intervals."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from manycast import Floats


def interval_levels(quantiles: Sequence[float]) -> list[float]:
    """The central intervals, in percent, that have these quantiles as ends. The median's is 0."""
    return sorted({_percent(level) for level in quantiles})


def read_quantiles(result: Mapping[str, ArrayLike], quantiles: Sequence[float]) -> Floats:
    """From a prediction at `interval_levels(quantiles)`, an array of (horizon, level)."""
    keys = [f"{'lo' if level < 0.5 else 'hi'}-{_percent(level)}" for level in quantiles]
    return np.column_stack([np.asarray(result[key], np.float64) for key in keys])


def _percent(level: float) -> float:
    # Rounded, so that 0.35 and 0.65 are the ends of one interval.
    return round(100 * abs(2 * float(level) - 1), 10)
