"""`use: lightgbm` beside mlforecast on a large table of daily sales, and then an unchanged rerun.

    python tests/benchmarks/scale_beside_mlforecast.py TABLE.parquet

The table has the columns unique_id, ds, y, price and store. Its last 28 days are held out.
"""

import os
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from processes import cost_of, cost_of_run

HORIZON, PEER_DAYS = 28, 365
SPEC = {
    "data": {"path": "history.parquet", "future": "future.parquet", "id": "unique_id"}
    | {"time": "ds", "target": "y", "known": ["price"], "static": ["store"]},
    "horizon": HORIZON,
    "quantiles": [level / 10 for level in range(1, 10)],
    "models": {"trees": {"use": "lightgbm"}},
    "backtest": {"folds": 0},
}


def peer(folder):
    """On one thread. Its own count of CPU time leaves out imports and reading."""
    os.environ["OMP_NUM_THREADS"] = "1"
    from lightgbm import LGBMRegressor
    from mlforecast import MLForecast
    from mlforecast.lag_transforms import RollingMean

    history, future = (pd.read_parquet(folder / f"{one}.parquet") for one in ("history", "future"))
    history = history[history["ds"] > history["ds"].max() - pd.Timedelta(days=PEER_DAYS)]
    start = time.process_time()
    model = MLForecast(
        {"mean": LGBMRegressor(objective="tweedie", n_estimators=300, n_jobs=1, verbose=-1)},
        freq="D",
        lags=[1, 2, 3, 7, 14, 21, 28],
        lag_transforms={1: [RollingMean(width) for width in (7, 28, 112)]},
        date_features=["dayofweek", "month"],
    )
    forecast = model.fit(history, static_features=["store"]).predict(HORIZON, X_df=future)
    (folder / "peer_seconds").write_text(str(time.process_time() - start))
    forecast.to_parquet(folder / "peer.parquet")


def split(path, folder):
    table = pd.read_parquet(path)
    held_out = table["ds"] > table["ds"].max() - pd.Timedelta(days=HORIZON)
    table[~held_out].to_parquet(folder / "history.parquet", index=False)
    table.loc[held_out, ["unique_id", "ds", "price"]].to_parquet(
        folder / "future.parquet", index=False
    )
    return table.loc[held_out, ["unique_id", "ds", "y"]]


def main(path):
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        truth = split(path, folder)

        def scores(name):
            both = truth.merge(pd.read_parquet(folder / name), "left", ["unique_id", "ds"])
            errors = (both["mean"] - both["y"]).to_numpy()
            bias = errors.sum() / both["y"].sum()
            return f"RMSE {np.sqrt(np.mean(errors**2)):.4f}, bias {bias:+.1%}"

        theirs = cost_of(__file__, "--peer", folder)
        fitting = float((folder / "peer_seconds").read_text())
        print(
            f"mlforecast  {theirs}  {scores('peer.parquet')}; fit and predict {fitting:.1f} CPU s"
        )
        ours = cost_of_run(SPEC, folder, folder / "cache")
        print(f"manycast    {ours}  {scores('run/forecast.parquet')}")
        print(f"Our whole command over its fit and predict: {ours.cpu_seconds / fitting:.2f}")
        again = cost_of_run(SPEC, folder, folder / "cache")
        print(f"rerun       {again}  {again.cpu_seconds / ours.cpu_seconds:.3f} of the first")


if __name__ == "__main__":
    peer(Path(sys.argv[2])) if sys.argv[1] == "--peer" else main(Path(sys.argv[1]))
