"""The native model beside mlforecast, on the same generated rows, features, trees and threads.

    pip install --no-deps mlforecast==1.1.0
    python tests/benchmarks/native_beside_mlforecast.py [SERIES] [DAYS]

manycast's time includes its quantiles, its model for new series, and keeping the fit as files.
mlforecast gives a point forecast alone.
"""

import sys
import time
from functools import wraps
from statistics import median

import lightgbm as lgb
import numpy as np
import pandas as pd
from mlforecast import MLForecast
from mlforecast.lag_transforms import RollingMean
from threadpoolctl import threadpool_limits

import manycast

HORIZON, REPEATS = 28, 3
LAGS, WINDOWS = [1, 2, 3, 7, 14, 21, 28], [7, 28, 112]
TREES = {
    "objective": "tweedie",
    "n_estimators": 300,
    "learning_rate": 0.05,
    "num_leaves": 31,
    "max_bin": 255,
    "min_child_samples": 50,
    "colsample_bytree": 1.0,
    "reg_lambda": 1.0,
    "extra_trees": False,
    "min_data_in_bin": 3,
    "subsample_for_bin": 200_000,
}


class LightGBMClock:
    """Counts the CPU time inside LightGBM's own binning, training and prediction."""

    def __init__(self):
        self.seconds, self.depth = 0.0, 0
        for owner, name in [
            (lgb, "train"),
            (lgb.sklearn, "train"),
            (lgb.Dataset, "construct"),
            (lgb.Booster, "predict"),
        ]:
            setattr(owner, name, self.timed(getattr(owner, name)))

    def timed(self, function):
        @wraps(function)
        def call(*args, **keys):
            start, self.depth = time.process_time(), self.depth + 1
            try:
                return function(*args, **keys)
            finally:
                self.depth -= 1
                self.seconds += 0 if self.depth else time.process_time() - start

        return call


def generated(series, days):
    rng = np.random.default_rng(0)
    dates = pd.date_range("2020-01-01", periods=days + HORIZON)
    price = rng.choice([1.0, 0.8], (series, len(dates)), p=[0.9, 0.1])
    drift = np.exp(rng.normal(0, 0.01, price.shape).cumsum(axis=1))
    rate = rng.lognormal(0.5, 1, (series, 1)) * drift * (1 + 0.3 * (dates.weekday >= 5)) / price**2
    frame = pd.DataFrame(
        {
            "unique_id": np.repeat([f"item{index:05}" for index in range(series)], len(dates)),
            "ds": np.tile(dates, series),
            "y": rng.poisson(rate).ravel().astype(float),
            "price": price.ravel(),
            "store": np.repeat(np.arange(series) % 10, len(dates)),
        }
    )
    ahead = frame["ds"] >= dates[days]
    return (part.reset_index(drop=True) for part in (frame[~ahead], frame[ahead]))


def ours(history, plan):
    features = {"standard": False, "lags": LAGS, "rolling": {"mean": WINDOWS}}
    features["calendar"] = ["weekday", "month"]
    model = {"use": "lightgbm", "strategy": "recursive", "base": "none", "features": features}
    data = {"id": "unique_id", "time": "ds", "target": "y", "known": "price", "static": "store"}
    spec = {"data": data, "horizon": HORIZON, "backtest": {"folds": 0}, "executor": {"workers": 0}}
    spec |= {"models": {"m": model | TREES | {"rows": len(history)}}, "cache": False}
    return manycast.run(spec, history, plan, progress=False).forecast["mean"].to_numpy()


def theirs(history, plan):
    engine = MLForecast(
        {"m": lgb.LGBMRegressor(**TREES, n_jobs=1, verbosity=-1)},
        "D",
        lags=LAGS,
        lag_transforms={1: [RollingMean(width, min_samples=1) for width in WINDOWS]},
        date_features=["dayofweek", "month"],
    )
    engine.fit(history, static_features=["store"], dropna=False)
    return engine.predict(HORIZON, X_df=plan)["m"].to_numpy()


def main(series=1_000, days=1_000):
    history, truth = generated(series, days)
    plan, clock = truth[["unique_id", "ds", "price"]], LightGBMClock()
    times, errors = {ours: [], theirs: []}, {}
    with threadpool_limits(1):
        for repeat in range(REPEATS + 1):
            for call, taken in times.items():
                # The first turn, on a few series, pays for imports and is not counted.
                count = series if repeat else 12
                start, clock.seconds = time.process_time(), 0.0
                forecast = call(history[: count * days], plan[: count * HORIZON])
                whole = time.process_time() - start
                if repeat:
                    taken.append((whole, whole - clock.seconds))
                    errors[call] = np.sqrt(np.mean((forecast - truth["y"]) ** 2))
    rows = {call: [median(part) for part in zip(*times[call], strict=True)] for call in times}
    print(f"{len(history):,} rows      whole  outside LightGBM    RMSE")
    for name, call in {"manycast": ours, "mlforecast": theirs}.items():
        print(f"{name:16} {rows[call][0]:7.2f} s {rows[call][1]:15.2f} s {errors[call]:7.3f}")
    whole, outside = np.divide(rows[ours], rows[theirs])
    print(f"{'ratio':16} {whole:7.2f} {outside:17.2f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
