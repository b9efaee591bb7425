"""How often the quantiles of demand over a lead time hold, and what `lead_time` costs.

    python tests/benchmarks/lead_time.py coverage [SEED ...]
    python tests/benchmarks/lead_time.py coverage_of SPEC.yaml [WINDOWS]
    python tests/benchmarks/lead_time.py cost [SERIESxDAYS]

`coverage_of` holds out the last horizons of a spec's own table, one at a time.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from processes import cost_of_run
from ruamel.yaml import YAML
from scale_growth import DATA, HORIZON, write_sales

import manycast

STEPS, SERIES, DAYS, MEMORY = 7, 1_000, 365, 0.7
ASKED = {"lead_time": {"steps": STEPS, "service_level": 0.95}, "cache": False}


def shares(spec, table, as_of):
    """Of the true sums: how many there are, and the shares up to the 0.95 and 0.1 quantiles."""
    spec = spec | ASKED | {"data": spec["data"] | {"as_of": str(as_of)}}
    run, data = manycast.run(spec, table, progress=False), spec["data"]
    ahead = run.forecast.groupby(data["id"]).head(STEPS)[[*np.ravel(data["id"]), data["time"]]]
    truth = ahead.merge(table).groupby(data["id"])[data["target"]].sum(min_count=STEPS).dropna()
    found = run.lead_time.set_index(data["id"]).loc[truth.index]
    held = truth <= found["order_up_to"], truth < found["q0.1"], truth <= found["q0.1"]
    return [len(truth), *(one.mean() for one in held)]


def show(rows):
    table = pd.DataFrame(rows, ["sums", "up to q0.95", "under q0.1", "up to q0.1"]).T
    print(pd.concat([table, table.mean().to_frame("mean").T]).round(3).to_string())


def generated(seed):
    """A weekly season, with noise of a tenth of the level that remembers its last value."""
    rng, days = np.random.default_rng(seed), pd.date_range("2024-01-01", periods=DAYS + STEPS)
    noise = rng.normal(size=(len(days), SERIES))
    for day in range(1, len(days)):
        noise[day] = MEMORY * noise[day - 1] + np.sqrt(1 - MEMORY**2) * noise[day]
    season = 0.15 * np.sin(2 * np.pi * np.arange(len(days)) / 7)
    values = rng.uniform(50, 200, (SERIES, 1)) * (1 + season + 0.1 * noise.T)
    ids = np.repeat(np.arange(SERIES), len(days))
    return pd.DataFrame({"id": ids, "day": np.tile(days, SERIES), "y": values.ravel()}), days


def coverage(*seeds):
    spec, rows = {"data": {"id": "id", "time": "day", "target": "y"}, "horizon": STEPS}, {}
    for seed in seeds or "012":
        table, days = generated(int(seed))
        rows[f"seed {seed}"] = shares(spec, table, days[DAYS - 1].date())
    show(rows)


def coverage_of(path, windows=1):
    spec = YAML(typ="safe").load(Path(path))
    table = pd.read_parquet(Path(path).parent / spec["data"].pop("path"))
    times = table[spec["data"]["time"]].drop_duplicates().sort_values()
    origins = [times.iloc[-1 - back * spec["horizon"]] for back in range(int(windows), 0, -1)]
    show({str(origin): shares(spec, table, origin) for origin in origins})


def cost(size="30000x365"):
    with TemporaryDirectory() as scratch:
        write_sales(Path(scratch), size, typical=3)
        for name, keys in {"lightgbm": {"models": {"m": "lightgbm"}}, "default": {}}.items():
            spec = {"data": DATA, "horizon": HORIZON} | keys
            plain, added = (cost_of_run(spec | more, Path(scratch)) for more in ({}, ASKED))
            ratios = " ".join(f"{one:.3f}" for one in np.divide(added, plain))
            print(f"{name}\n  without {plain}\n  with    {added}\n  ratios  {ratios}", flush=True)


if __name__ == "__main__":
    {"coverage": coverage, "coverage_of": coverage_of, "cost": cost}[sys.argv[1]](*sys.argv[2:])
