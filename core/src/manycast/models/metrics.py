"""The built-in evaluators. Each pools every scored point of every fold.

Absolute errors are the median's and squared errors the mean's, since each is that loss's best
forecast. A point whose denominator is zero is left out.
"""

import numpy as np

from manycast.contract.evaluators import Evaluator, Outcomes, Terms
from manycast.contract.forecast import Forecast
from manycast.contract.panel import Floats, ratio


def _absolute(outcomes: Outcomes, forecast: Forecast) -> Floats:
    return np.abs(outcomes.actual - forecast.median(outcomes.levels))


def _squared(outcomes: Outcomes, forecast: Forecast) -> Floats:
    return (outcomes.actual - forecast.mean) ** 2


def _rmsse(outcomes: Outcomes, forecast: Forecast) -> Terms:
    squared = _squared(outcomes, forecast)
    per_row = ratio(np.nansum(squared, axis=1), (~np.isnan(squared)).sum(axis=1))
    return np.sqrt(per_row / outcomes.squared_scale), 1


def _smape(outcomes: Outcomes, forecast: Forecast) -> Terms:
    size = np.abs(outcomes.actual) + np.abs(forecast.median(outcomes.levels))
    # Forecasting zero for zero is perfect, not undefined.
    return 2 * _absolute(outcomes, forecast) / np.where(size == 0, 1, size), 1


def _coverage(outcomes: Outcomes, forecast: Forecast) -> Terms:
    actual = outcomes.actual
    inside = (forecast.bands[..., 0] <= actual) & (actual <= forecast.bands[..., -1])
    return np.where(np.isnan(actual) | (len(outcomes.levels) < 2), np.nan, inside), 1


MAE = Evaluator.of_sums(lambda o, f: (_absolute(o, f), 1))
RMSE = Evaluator.of_sums(lambda o, f: (_squared(o, f), 1), then=np.sqrt)
MAPE = Evaluator.of_sums(lambda o, f: (ratio(_absolute(o, f), np.abs(o.actual)), 1))
SMAPE = Evaluator.of_sums(_smape)
WAPE = Evaluator.of_sums(lambda o, f: (_absolute(o, f), np.abs(o.actual)))
MASE = Evaluator.of_sums(lambda o, f: (_absolute(o, f) / o.scale[:, None], 1))
RMSSE = Evaluator.of_sums(_rmsse)
SQL = Evaluator.of_sums(lambda o, f: (o.pinball(f) / o.scale[:, None], 1))
WQL = Evaluator.of_sums(lambda o, f: (o.pinball(f), np.abs(o.actual)))
BIAS = Evaluator.of_sums(lambda o, f: (f.mean - o.actual, np.abs(o.actual)), is_loss=False)
COVERAGE = Evaluator.of_sums(_coverage, is_loss=False)
