"""The equations of LGT and DLT.

They use arithmetic alone, so the same code runs on JAX's arrays in a fit, and on NumPy's when
paths are simulated. Values are those of a `Series`: centred, and in units of its noise.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

Array = Any
"""An array of NumPy or of JAX."""
Parameters = Mapping[str, Array]
GlobalTrend = Literal["linear", "loglinear", "logistic", "flat"]

# A power of the level levels off below this share of the series' mean, so it is smooth at zero.
_SMALL = 0.02


@dataclass(frozen=True)
class LgtEquations:
    """Local and global trend. The global trend is a power of the level."""

    heteroscedastic: bool

    def expected(self, given: Parameters, level: Array, slope: Array) -> Array:
        """Return the next value's expectation, less its season and regression."""
        growth = given["global_slope"] * _relative_size(given, level, given["trend_power"])
        return level + given["local_weight"] * slope + growth

    def prior_states(self, level: Array, slope: Array) -> tuple[Array, Array]:
        """Return the level and slope that a new value is smoothed with."""
        return level, slope

    def curve(self, given: Parameters, time: Array, xp: Any = np) -> Array:
        """Return the part of the trend that depends on time alone, of which LGT has none."""
        return 0 * time


@dataclass(frozen=True)
class DltEquations:
    """Damped local trend. The global trend is a fixed curve in time."""

    heteroscedastic: bool
    global_trend: GlobalTrend
    damping: float

    def expected(self, given: Parameters, level: Array, slope: Array) -> Array:
        """Return the next value's expectation, less its season, regression and global trend."""
        return level + self.damping * slope

    def prior_states(self, level: Array, slope: Array) -> tuple[Array, Array]:
        """Return the level and slope that a new value is smoothed with."""
        return level + self.damping * slope, self.damping * slope

    def curve(self, given: Parameters, time: Array, xp: Any = np) -> Array:
        """Return the global trend, where `time` is 0 at the first value and 1 at the last.

        It starts at 0, since the first level is its intercept. `xp` is the module of the arrays.
        """
        if self.global_trend == "flat":
            return 0 * time
        if self.global_trend == "linear":
            return given["rise"] * time
        if self.global_trend == "loglinear":
            return given["rise"] * xp.log2(1 + time)
        start, now = (xp.tanh((t - given["midpoint"]) / (2 * given["width"])) for t in (0, time))
        return given["rise"] * (now - start) / 2


Equations = LgtEquations | DltEquations


def error_scale(given: Parameters, expected: Array) -> Array:
    """Return the scale of the error on a value whose whole expectation is `expected`."""
    if "error_power" not in given:
        return given["scale"]
    return given["scale"] * _relative_size(given, expected, given["error_power"])


def _relative_size(given: Parameters, value: Array, power: Array) -> Array:
    """A power of the value in the target's own units, over the series' mean."""
    return ((1 + value * given["inverse_mean"]) ** 2 + _SMALL**2) ** (power / 2)


def smooth(
    equations: Equations, given: Parameters, level: Array, slope: Array, season: Array, value: Array
) -> tuple[Array, Array, Array]:
    """Update the level, the slope and one point of the season with a new value.

    `value` is the target less its regression and its `curve`.
    """
    old_level, old_slope = equations.prior_states(level, slope)
    new_level = old_level + given["level_smoothing"] * (value - season - old_level)
    new_slope = old_slope + given["slope_smoothing"] * (new_level - level - old_slope)
    return new_level, new_slope, season + given["season_smoothing"] * (value - new_level - season)
