"""Timing a wrapper beside its library, for the overhead_*.py scripts in this folder."""

import time
from statistics import median

from threadpoolctl import threadpool_limits

import manycast


def competition(name, limit):
    """A spec's `data` section, and the same series as arrays for the library."""
    from manycast_competitions.dataset import Competition

    table = Competition(name=name, limit=limit).read(None, ())
    arrays = [rows["value"].to_numpy() for _, rows in table.groupby("series")]
    data = {"id": "series", "time": "step", "target": "value"} | Competition(name=name).defaults()
    return data, table, arrays


def through_manycast(data, table, model, horizon):
    """The whole of `manycast.run` on one core: read, fit, forecast, keep the fit, make tables."""
    spec = {"data": data, "horizon": horizon, "models": {"m": model}}
    spec |= {"backtest": {"folds": 0}, "executor": {"workers": 0}, "cache": False}
    return lambda: manycast.run(spec, table, progress=False)


def compare(name, ours, library, repeats=3):
    """Print the median CPU time of each, taken in turns on one thread, and their ratio."""
    seconds = {ours: [], library: []}
    with threadpool_limits(1):
        for _ in range(repeats):
            for call, times in seconds.items():
                start = time.process_time()
                call()
                times.append(time.process_time() - start)
    wrapped, direct = median(seconds[ours]), median(seconds[library])
    print(f"{name:32} {wrapped:7.2f} s  library {direct:7.2f} s  ratio {wrapped / direct:.2f}")
