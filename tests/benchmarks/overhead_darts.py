"""The Darts wrapper's time beside the library's own, on M3's quarterly series."""

import logging
import warnings

import numpy as np
from darts import TimeSeries, models
from darts.utils.likelihood_models import QuantileRegression
from timing import compare, competition, through_manycast

from manycast_darts.training import GRID

warnings.simplefilter("ignore")
logging.disable(logging.CRITICAL)
HORIZON, LAGS, STEPS = 8, 8, 120


def smoothing(arrays):
    for values in arrays:
        model = models.ExponentialSmoothing(damped=True, seasonal_periods=4)
        model.fit(TimeSeries.from_values(values)).predict(HORIZON)
        paths = model.predict(HORIZON, num_samples=1000, random_state=0)
        np.quantile(paths.all_values(copy=False), [0.1, 0.5, 0.9], axis=2)


def standardised(arrays):
    """The library cannot forecast from a series that is shorter than one training window."""
    return [
        TimeSeries.from_values(((y - y.mean()) / y.std()).astype(np.float32))
        for y in arrays
        if len(y) >= LAGS + HORIZON
    ]


def boosting(arrays):
    series = standardised(arrays)
    trees = {"num_leaves": 15, "learning_rate": 0.07, "reg_lambda": 1, "max_bin": 63}
    fixed = {"n_jobs": 1, "verbose": -1, "force_col_wise": True, "deterministic": True}
    model = models.LightGBMModel(LAGS, output_chunk_length=HORIZON, **trees, **fixed)
    model.fit(series).predict(HORIZON, series)


def network(arrays):
    series = standardised(arrays)
    model = models.NHiTSModel(
        LAGS,
        HORIZON,
        layer_widths=256,
        batch_size=128,
        likelihood=QuantileRegression(list(GRID)),
        pl_trainer_kwargs={"max_steps": STEPS, "accelerator": "cpu", "gradient_clip_val": 5.0},
    )
    model.fit(series, verbose=False)
    model.predict(HORIZON, series, verbose=False, predict_likelihood_parameters=True)


for name, options, library, limit in [
    ("ExponentialSmoothing", {"seasonal": "additive"}, smoothing, 60),
    ("LightGBMModel", {"lags": LAGS, "max_windows": 100_000}, boosting, 756),
    ("NHiTSModel", {"input_chunk_length": LAGS, "max_steps": STEPS, "patience": 0}, network, 756),
]:
    data, table, arrays = competition("m3_quarterly", limit)
    compare(
        f"darts.{name}",
        through_manycast(data, table, {"use": f"darts.{name}", **options}, HORIZON),
        lambda call=library, ys=arrays: call(ys),
    )
