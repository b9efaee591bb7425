"""The built-in evaluators. Each pools every scored point of every fold.

Absolute errors are the median's and squared errors the mean's, since each is that loss's best
forecast. A point whose denominator is zero is left out.
"""

import numpy as np

from manycast.contracts import Evaluator, Outcomes
from manycast.forecast import Forecast
from manycast.panel import Floats, ratio


def _average(values: Floats) -> float:
    present = ~np.isnan(values)
    return float(values[present].mean()) if present.any() else np.nan


def _share_of_volume(losses: Floats, outcomes: Outcomes) -> float:
    return float(ratio(np.nansum(losses), np.nansum(np.abs(outcomes.actual))))


def _absolute(outcomes: Outcomes, forecast: Forecast) -> Floats:
    return np.abs(outcomes.actual - forecast.median(outcomes.levels))


def _squared(outcomes: Outcomes, forecast: Forecast) -> Floats:
    return (outcomes.actual - forecast.mean) ** 2


def _pinball(outcomes: Outcomes, forecast: Forecast) -> Floats:
    """Twice the pinball loss, averaged over levels, which is the absolute error at 0.5."""
    miss = outcomes.actual[..., None] - forecast.bands
    levels = np.array(outcomes.levels)
    loss: Floats = 2 * np.maximum(levels * miss, (levels - 1) * miss).mean(axis=-1)
    return loss


def _rmsse(outcomes: Outcomes, forecast: Forecast) -> float:
    squared = _squared(outcomes, forecast)
    per_row = ratio(np.nansum(squared, axis=1), (~np.isnan(squared)).sum(axis=1))
    return _average(np.sqrt(per_row / outcomes.squared_scale))


def _smape(outcomes: Outcomes, forecast: Forecast) -> float:
    size = np.abs(outcomes.actual) + np.abs(forecast.median(outcomes.levels))
    # Forecasting zero for zero is perfect, not undefined.
    return _average(2 * _absolute(outcomes, forecast) / np.where(size == 0, 1, size))


def _coverage(outcomes: Outcomes, forecast: Forecast) -> float:
    if len(outcomes.levels) < 2:
        return np.nan
    actual = outcomes.actual
    inside = (forecast.bands[..., 0] <= actual) & (actual <= forecast.bands[..., -1])
    return _average(np.where(np.isnan(actual), np.nan, inside))


MAE = Evaluator(lambda o, f: _average(_absolute(o, f)))
RMSE = Evaluator(lambda o, f: _average(_squared(o, f)) ** 0.5)
MAPE = Evaluator(lambda o, f: _average(ratio(_absolute(o, f), np.abs(o.actual))))
SMAPE = Evaluator(_smape)
WAPE = Evaluator(lambda o, f: _share_of_volume(_absolute(o, f), o))
MASE = Evaluator(lambda o, f: _average(_absolute(o, f) / o.scale[:, None]))
RMSSE = Evaluator(_rmsse)
SQL = Evaluator(lambda o, f: _average(_pinball(o, f) / o.scale[:, None]))
WQL = Evaluator(lambda o, f: _share_of_volume(_pinball(o, f), o))
BIAS = Evaluator(lambda o, f: _share_of_volume(f.mean - o.actual, o), is_loss=False)
COVERAGE = Evaluator(_coverage, is_loss=False)
