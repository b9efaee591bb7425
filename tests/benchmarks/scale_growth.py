"""Time and memory of whole runs on generated daily sales, against their size and the cores.

    python tests/benchmarks/scale_growth.py size 3000x1900 30000x1900 [--preset default]
    python tests/benchmarks/scale_growth.py cores statsforecast.AutoETS 1500x100
    python tests/benchmarks/scale_growth.py parts 1000000x100

A size is SERIESxDAYS.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from processes import cost_of_run

HORIZON, ROWS_PER_FILE = 28, 2_000_000
DATA = {"path": "sales", "id": "item", "time": "date", "target": "units", "known": ["price"]}
TREES = {"models": {"trees": "lightgbm"}, "backtest": {"folds": 0}}


def write_sales(folder, size, typical=0.7):
    """Counts that follow the weekday and a discount. The last rows hold the price alone."""
    series, days = map(int, size.split("x"))
    rng, dates = np.random.default_rng(0), pd.date_range("2015-01-01", periods=days + HORIZON)
    (folder / "sales").mkdir()
    for number, items in enumerate(
        np.array_split(range(series), series * days // ROWS_PER_FILE + 1)
    ):
        price = np.where(rng.random((len(items), len(dates))) < 0.1, 4, 5).astype("f4")
        week = rng.uniform(0.7, 1.3, (len(items), 7))[:, dates.dayofweek]
        units = rng.poisson(typical * rng.lognormal(size=(len(items), 1)) * week * (5 / price) ** 2)
        units = np.where(np.arange(len(dates)) < days, units, np.nan).astype("f4")
        table = {"item": items.repeat(len(dates)).astype("i4"), "date": np.tile(dates, len(items))}
        table |= {"units": units.ravel(), "price": price.ravel()}
        pd.DataFrame(table).to_parquet(folder / f"sales/{number}.parquet")


def costs(size, *variants, typical=0.7):
    with TemporaryDirectory() as scratch:
        write_sales(Path(scratch), size, typical)
        for keys in variants:
            yield cost_of_run({"data": DATA, "horizon": HORIZON} | keys, Path(scratch))


def by_size(*sizes):
    keys = {"preset": sizes[-1]} if "--preset" in sizes else TREES
    for size in sizes[: -2 if "--preset" in sizes else None]:
        print(f"{size:>14}", *costs(size, keys), flush=True)


def by_cores(model, size):
    keys = {"models": {"local": model}, "backtest": {"folds": 0}}
    one, two = costs(size, *(keys | {"executor": {"workers": n}} for n in (1, 2)), typical=50)
    print(f"one core {one}\ntwo      {two}\n{one.seconds / two.seconds:.2f} times as fast")


def in_parts(size):
    print(f"{size:>14}", *costs(size, TREES | {"executor": {"use": "dask", "memory": "1.5GB"}}))


if __name__ == "__main__":
    {"size": by_size, "cores": by_cores, "parts": in_parts}[sys.argv[1]](*sys.argv[2:])
