"""The forecast variance of a seasonal ETS model, which the library gets wrong for most forms."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from manycast import Floats


def seasonal_variance(fit: Mapping[str, Any], mean: Floats) -> Floats:
    """The variance at each step, given the library's fitted `model_` and its forecast.

    This is chapter 6 of Hyndman, Koehler, Ord and Snyder (2008). It is exact, except that products
    of errors are left out under a multiplicative trend, and past one multiplicative season.
    """
    error, trend, season, damped = fit["components"]
    alpha, beta, gamma, phi = np.nan_to_num(fit["par"][:4])
    period, noise, steps = fit["m"], fit["sigma2"], np.arange(1, len(mean) + 1)
    # How much of an error the level, and the season, carry to so many steps later.
    by_level = alpha + beta * np.cumsum((phi if damped == "D" else 1.0) ** steps)
    by_season = gamma * (steps % period == 0)
    if season == "A":
        by_level, by_season = by_level + by_season, np.zeros(len(mean))
    if error == "A":
        return np.asarray(noise * np.cumsum(np.append(1, by_level[:-1] ** 2)))

    # What multiplies a change of level at each step. The newest seasonal state comes first.
    factors = np.resize(fit["states"][-1, -period:][::-1] if season == "M" else 1.0, len(mean))
    factors = mean if trend == "M" else factors
    drift = np.zeros(len(mean))  # the variance of each step's one-step forecast
    for step in range(1, len(mean)):
        carried = by_level[:step][::-1] * factors[step] / factors[:step]
        effects = carried * mean[:step] + by_season[:step][::-1] * mean[step]
        drift[step] = noise * (effects @ effects + carried**2 @ drift[:step])
    return np.asarray(drift + noise * (mean**2 + drift))
