"""One series as its trend, its seasons and a remainder."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from statsmodels.nonparametric.smoothers_lowess import lowess
from statsmodels.tsa.seasonal import STL

from manycast import Floats


@dataclass(frozen=True, eq=False)
class Parts:
    """A series and its decomposition. Each array has a value per step."""

    values: Floats
    trend: Floats
    seasonal: dict[int, Floats]
    """By the cycle's length, shortest first."""
    remainder: Floats


def filled(values: Floats) -> Floats:
    """Impute gaps by linear interpolation, since none of the methods can take NaN."""
    seen = np.flatnonzero(~np.isnan(values))
    return np.asarray(np.interp(np.arange(len(values)), seen, values[seen]))


def decompose(values: Floats, seasons: Sequence[int]) -> Parts:
    """Decompose by STL, MSTL or loess, as one, several or no seasons fit in more than twice."""
    periods = sorted({season for season in seasons if 1 < season < len(values) / 2})
    if not periods:
        steps, share = np.arange(len(values)), min(1.0, max(0.25, 7 / len(values)))
        trend = lowess(values, steps, share, it=0, delta=len(values) // 100, return_sorted=False)
        return Parts(values, trend, {}, values - trend)
    # MSTL's loop over STL. statsmodels' own cannot give each season its jump, which is the number
    # of steps between smoothed points, and so is slow on a year of days.
    seasonal, rest = dict.fromkeys(periods, np.zeros(len(values))), values
    for _ in range(min(len(periods), 2)):
        for rank, period in enumerate(periods):
            jumps = dict.fromkeys(("trend_jump", "low_pass_jump"), max(1, period // 10))
            fit = STL(rest + seasonal[period], period, seasonal=11 + 4 * rank, **jumps).fit()
            seasonal[period], rest = fit.seasonal, fit.trend + fit.resid
    return Parts(values, fit.trend, seasonal, fit.resid)
