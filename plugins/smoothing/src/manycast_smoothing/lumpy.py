"""Forecasts from the logarithm of lumpy series, whose errors are far from lognormal."""

from collections.abc import Sequence

import numpy as np

from manycast import Floats, Forecast, Panel

# Between these one-step deviations of the logarithm, the lognormal mean is given up.
_DEVIATIONS = (0.9, 1.4)
# Where that deviation is a small share of the series' own, growth or a season is what matters, and
# only the logarithm follows it.
_NOISE_SHARES = (0.3, 0.5)


def lumpiness(history: Panel, deviation: Floats) -> Floats:
    """From 0 to 1 for each series, given the one-step deviation of its logarithm."""
    logs = np.log(np.maximum(history.values, 1e-300))
    share = deviation / np.maximum(_spread(history, logs), 1e-12)
    return np.asarray(
        np.interp(deviation, _DEVIATIONS, (0, 1)) * np.interp(share, _NOISE_SHARES, (0, 1))
    )


def restrained(
    lognormal: Forecast, mean: Floats, history: Panel, lumpy: Floats, levels: Sequence[float]
) -> Forecast:
    """Move a forecast, by the share `lumpy`, to the `mean` that the target's own space gives.

    That mean holds for errors of any shape. No distribution with it and the history's deviation
    has a quantile above Cantelli's bound, so the quantiles are moved down to that.
    """
    odds = np.divide(levels, np.subtract(1, levels))
    reach = _spread(history, history.values)[:, None, None] * np.sqrt(odds)
    mean = np.maximum(mean, history.reduce(np.fmin, history.values)[:, None])
    excess = np.maximum(lognormal.bands - mean[..., None] - reach, 0)
    return Forecast(
        lognormal.mean + lumpy[:, None] * (mean - lognormal.mean),
        lognormal.bands - lumpy[:, None, None] * excess,
    )


def _spread(history: Panel, values: Floats) -> Floats:
    return np.sqrt(history.mean((values - history.spread_out(history.mean(values))) ** 2))
