"""Time and memory from a clean CSV file to a `Panel`, beside `pandas.read_csv` alone.

    python tests/benchmarks/reading_beside_pandas.py

The rows are generated: an id, a date and a number, for series of 1,000 days. Each reading runs in
a new process after its imports, and the figures are medians of three.
"""

import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from manycast import Spec
from manycast.data.read import read_data
from manycast.registry import Registry

DAYS = 1_000


def write(path, rows):
    ids, days = np.arange(rows // DAYS), pd.date_range("2021-01-01", periods=DAYS).astype(str)
    table = pd.MultiIndex.from_product([[f"item_{i}" for i in ids], days], names=["item", "date"])
    sales = np.random.default_rng(0).gamma(2, 50, rows).round(2)
    table.to_frame(index=False).assign(sales=sales).to_csv(path, index=False)


def measured(path, roles):
    registry = Registry()
    registry.get("dataset", "files", "data")
    before = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20
    start, cpu = time.perf_counter(), time.process_time()
    if roles is None:
        pd.read_csv(path)
    else:
        read_data(Spec(horizon=28, data={"path": path.name, **roles}), registry, path.parent)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
    return time.perf_counter() - start, time.process_time() - cpu, peak - before


def apart(call, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(call, *arguments).result()


if __name__ == "__main__":
    readers = {
        "pandas": None,
        "columns named": {"id": "item", "time": "date", "target": "sales"},
        "columns worked out": {},
    }
    with TemporaryDirectory() as folder:
        for rows in (1_000_000, 10_000_000):
            apart(write, path := Path(folder) / "sales.csv", rows)
            rounds = [[apart(measured, path, one) for one in readers.values()] for _ in range(3)]
            figures = np.median(rounds, axis=0)
            for name, (wall, cpu, peak) in zip(readers, figures, strict=True):
                cost = f"{wall:5.2f} s, {cpu:5.2f} CPU, {peak:5.0f} MiB"
                print(f"{rows:10,} {name:18} {cost}, {wall / figures[0, 0]:.2f} x")
