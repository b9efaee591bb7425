"""Reading and changing the spread of a forecast that is given as quantiles."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from manycast import Floats, Forecast, normal_scores, with_paths_of

SOME_LEVELS = (0.1, 0.5, 0.9)
"""Enough to tell a spread by, whichever levels the user asks for."""


def deviation_of(forecast: Forecast, levels: Sequence[float]) -> Floats:
    """Return the deviation of the normal with the same 80% interval, as (series, horizon)."""
    low, high = (forecast.bands[..., list(levels).index(level)] for level in (0.1, 0.9))
    return (high - low) / (2 * float(ndtri(0.9)))


def widened(forecast: Forecast, variance: Floats, levels: Sequence[float]) -> Forecast:
    """Add independent normal noise, whose variance broadcasts to (series, horizon)."""
    own = deviation_of(forecast, levels)
    more = np.sqrt(own**2 + variance) - own
    bands = forecast.bands + more[..., None] * normal_scores(levels)
    return with_paths_of(forecast, replace(forecast, quantiles=bands), levels)
