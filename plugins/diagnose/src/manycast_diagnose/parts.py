"""One series as its trend, its seasons and a remainder."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from statsmodels.nonparametric.smoothers_lowess import lowess
from statsmodels.tsa.seasonal import MSTL, STL

from manycast import Floats

SEASONAL_WINDOW = 11


@dataclass(frozen=True, eq=False)
class Parts:
    values: Floats
    trend: Floats
    seasonal: dict[int, Floats]
    """By the cycle's length, shortest first."""
    remainder: Floats


def filled(values: Floats) -> Floats:
    """With straight lines across gaps, which none of the methods can take."""
    seen = np.flatnonzero(~np.isnan(values))
    return np.asarray(np.interp(np.arange(len(values)), seen, values[seen]))


def decompose(values: Floats, seasons: Sequence[int]) -> Parts:
    """By STL, MSTL or loess, as one, several or none of the seasons fit in more than twice."""
    periods = sorted({season for season in seasons if 1 < season < len(values) / 2})
    if not periods:
        steps, share = np.arange(len(values)), min(1.0, max(0.25, 7 / len(values)))
        trend = lowess(values, steps, share, it=0, delta=len(values) // 100, return_sorted=False)
        return Parts(values, trend, {}, values - trend)
    # Smoothing at every tenth of a cycle and interpolating, as R's stl does, bounds the time.
    jumps = dict.fromkeys(("trend_jump", "low_pass_jump"), max(1, periods[0] // 10))
    if len(periods) == 1:
        fit = STL(values, periods[0], seasonal=SEASONAL_WINDOW, **jumps).fit()
    else:
        fit = MSTL(values, periods=periods, stl_kwargs=jumps | {"inner_iter": 2}).fit()
    seasonal = np.reshape(fit.seasonal, (len(values), -1)).T
    return Parts(values, fit.trend, dict(zip(periods, seasonal, strict=True)), fit.resid)
