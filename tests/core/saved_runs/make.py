"""Save a run of generated data as the fixture for a new format. Old fixtures never change."""

from pathlib import Path

import numpy as np
import pandas as pd

import manycast
from manycast_files.store.manifest import FORMAT

rng = np.random.default_rng(0)
dates = pd.date_range("2020-01-31", periods=58, freq="ME", tz="Europe/Berlin")
index = pd.MultiIndex.from_product([["007", "7", "closed"], dates], names=["store", "date"])
rows = index.to_frame(index=False)
rows["event"] = rng.choice(["none", "sale"], len(rows), p=[0.8, 0.2])
rows["region"] = rows["store"].map({"007": "north", "7": "south", "closed": "south"})
rows["visits"] = rng.normal(50, 5, len(rows))
rows["units"] = rng.normal(100, 2, len(rows)) + 10 * np.sin(rows["date"].dt.month / 2)
rows["units"] += 30 * (rows["event"] == "sale")
rows = rows[(rows["store"] != "closed") | (rows["date"] < dates[30])]


# Enough series for a cold start, sparse enough for a hurdle, and one that is new at `predict`.
open_store = rows[rows["store"] == "7"]
sparse = [
    open_store.assign(store=f"small {index}", units=rng.poisson(1 + index / 20, len(open_store)))
    for index in range(10)
]
new = open_store[-5:].assign(store="new", units=np.nan)


def until(last: int, suffix: str) -> pd.DataFrame:
    table = (
        pd.concat([rows, *sparse, *([new] if last > 50 else [])]) if suffix == "-native" else rows
    )
    return table.assign(units=table["units"].where(table["date"] <= dates[last]))


EVERY_FEATURE = {
    "lags": [1, 12],
    "differences": [2],
    "rolling": {"std": [3], "max": [3]},
    "expanding": ["min"],
    "ewm": {"mean": [0.3]},
    "calendar": ["month"],
    "fourier": {12: 1},
    "groups": ["region"],
}


MEMBERS = {
    "": {
        "ets": "statsforecast.AutoETS",
        "smooth": "statsforecast.SimpleExponentialSmoothingOptimized",
        "trees": {"use": "lightgbm", "trees": 10},
        "pooled": "linear",
    },
    "-extras": {
        "theta": "darts.FourTheta",
        "lagged": {"use": "darts.LinearRegressionModel", "lags": 4},
        "dlinear": {"use": "darts.DLinearModel", "input_chunk_length": 6, "max_steps": 10},
        "mlp": {"use": "neuralforecast.MLP", "input_size": 12, "hidden_size": 8, "max_steps": 10},
    },
    "-native": {
        "ets": {"use": "smoothing", "tune": {"space": {"trend": ["none", "theta"]}, "folds": 1}},
        "net": {"use": "network", "hidden": [4], "strategy": "blocks", "block": 2},
        "rates": {"use": "glm", "strategy": "direct", "block": 2, "features": EVERY_FEATURE},
        "paths": {"use": "linear", "strategy": "multi_output", "effects": "multiplicative"},
        "factors": {"use": "linear", "strategy": "dfml", "base": "season"},
        "grouped": {"use": "linear", "base": "recent", "by": "region", "transforms": ["scale"]},
        "foreseen": {"use": "mean", "as_known": {"visits": "seasonal_naive"}},
        "sampled": {"use": "bootstrap", "member": "ets", "paths": 20},
    },
    "-counts": {"rates": {"use": "lightgbm", "objective": "poisson", "trees": 10}, "line": "drift"},
    "-hierarchy": {"ets": "smoothing", "pooled": {"use": "linear", "base": "recent"}},
}
for suffix, members in MEMBERS.items():
    folder = Path(__file__).with_name(f"format{FORMAT}{suffix}")
    if folder.exists():
        continue
    data = {"id": "store", "time": "date", "target": "units"}
    data |= {"known": "event", "past": "visits", "static": "region"}
    models = members | {"blend": {"use": "ensemble", "members": list(members), "calibrate": True}}
    spec = {"data": data, "horizon": 4, "models": models, "backtest": {"folds": 2}}
    if suffix == "-hierarchy":
        spec["reconcile"] = {"levels": [[], ["region"]], "temporal": "quarter", "paths": 2}
    run = manycast.run(spec, until(50, suffix))
    run.save(folder / "run")
    (folder / "run/report.html").unlink()
    until(53, suffix).to_parquet(folder / "newer.parquet", index=False)
    run.predict(until(53, suffix)).to_parquet(folder / "expected.parquet", index=False)
