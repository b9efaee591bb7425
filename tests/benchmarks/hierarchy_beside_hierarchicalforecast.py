"""Time and peak memory to reconcile M5's hierarchy, or one like it with fewer items.

    python tests/benchmarks/hierarchy_beside_hierarchicalforecast.py
    python tests/benchmarks/hierarchy_beside_hierarchicalforecast.py --items 1400 --peer

The sales and the base forecasts are generated. Each side runs in a new process, on one thread,
from the same forecasts and three folds of errors. Ours also builds the totals' history and makes
nine quantiles of every node; the peer gives means alone.
"""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from manycast import Forecast, Future, Outcomes, Panel, Record, Task, count_quantiles
from manycast_hierarchy.reconciler import Hierarchy
from manycast_hierarchy.tree import Tree

DAYS, FOLDS = 1_941, 3
TASK = Task(28, (0.005, 0.025, 0.165, 0.25, 0.5, 0.75, 0.835, 0.975, 0.995), (7, 365))
PLACES = [[], ["state"], ["store"]]
LEVELS = [place + goods for place in PLACES for goods in ([], ["cat"], ["dept"], ["item"])]


def generated(items):
    rng = np.random.default_rng(0)
    item, store = np.divmod(np.arange(items * 10), 10)
    rate, busy = rng.lognormal(-0.5, 1.2, len(item)), rng.gamma(50, 1 / 50, (10, DAYS))
    values = np.empty((len(item), DAYS))
    for rows in np.array_split(np.arange(len(item)), 50):
        values[rows] = rng.poisson(rate[rows, None] * busy[store[rows]])
    static = {"state": store // 4 * 1.0, "dept": item % 7 * 1.0, "cat": item % 7 // 3 * 1.0}
    keys, offsets = pd.DataFrame({"item": item, "store": store}), np.arange(len(item) + 1) * DAYS
    return Panel(values.ravel(), offsets, keys, np.zeros(len(item), np.int64), static=static)


def base(history, fold, seed):
    """The mean of 56 days, with noise so that the levels disagree; and what followed."""
    recent = history.last(56 + fold * TASK.horizon)
    noise = np.random.default_rng([seed, fold]).gamma(400, 1 / 400, (len(history), TASK.horizon))
    mean = recent[:, :56].mean(axis=1, keepdims=True) * noise
    variance = recent[:, :56].var(axis=1, keepdims=True) * noise
    return mean, variance, recent[:, 56 : 56 + TASK.horizon]


def forecast(history, fold, seed):
    mean, variance, _ = base(history, fold, seed)
    return Forecast(mean, count_quantiles(mean, variance, TASK.quantiles))


def record(history, seed):
    folds, rows = np.arange(FOLDS, 0, -1), np.tile(np.arange(len(history)), FOLDS)
    actual = np.vstack([base(history, fold, seed)[2] for fold in folds])
    ones, number = np.ones(len(rows)), np.repeat(np.arange(FOLDS), len(history))
    made = Forecast.stacked([forecast(history, fold, seed) for fold in folds])
    outcomes = Outcomes(actual, ones, ones, rows, number, TASK.quantiles)
    return Record(outcomes, {"base": made, "reconciled": made})


def tiers_of(history, method):
    reconciler = Hierarchy(levels=LEVELS, method=method)
    everything = np.ones(len(history), bool)
    return reconciler, reconciler.tiers(history, Future(TASK.horizon), everything, TASK)


def ours(history, method):
    start = time.process_time()
    reconciler, tiers = tiers_of(history, method)
    seconds = time.process_time() - start
    records = [record(tier.history, seed) for seed, tier in enumerate(tiers)]
    start = time.process_time()
    learned = reconciler.learn(tiers, records, TASK)
    seconds += time.process_time() - start
    del records
    forecasts = [forecast(tier.history, 0, seed) for seed, tier in enumerate(tiers)]
    bounds = np.tile([0, np.inf], (len(history), 1))
    start = time.process_time()
    leaves, totals = reconciler.adjust(tiers, forecasts, bounds, learned, TASK)
    return seconds + time.process_time() - start, np.vstack([totals.mean, leaves.mean])


def peer(history, method):
    from hierarchicalforecast.methods import MinTrace

    panels = [tier.history for tier in tiers_of(history, method)[1]]

    def nodes(fold, part):
        return np.vstack([base(panels[seed], fold, seed)[part] for seed in (1, 0)])

    actual, fitted = (
        np.hstack([nodes(fold + 1, part) for fold in range(FOLDS)]) for part in (2, 0)
    )
    totals = Tree.of(history, LEVELS).summing
    summing = np.eye(sum(totals.shape), len(history), -totals.shape[0])
    summing[totals.nonzero()] = 1
    start = time.process_time()
    result = MinTrace(method).fit_predict(
        S=summing, y_hat=nodes(0, 0), y_insample=actual, y_hat_insample=fitted
    )
    return time.process_time() - start, result["mean"]


def measured(side, items, method):
    with threadpool_limits(1):
        seconds, mean = side(generated(items), method)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{side.__name__} {method:12} {len(mean):,} nodes {seconds:7.1f} s {peak:5.2f} GiB")
    return seconds, mean


def apart(*arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(measured, *arguments).result()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=3_049, help="each sold in ten stores")
    parser.add_argument("--peer", action="store_true", help="it needs memory by the nodes squared")
    options = parser.parse_args()
    seconds, mean = apart(ours, options.items, "mint_shrink")
    if options.peer:
        theirs, expected = apart(peer, options.items, "mint_shrink")
        gap = np.median(np.abs(mean - expected))
        print(f"{theirs / seconds:.1f} times as fast; the means differ by {gap:.1e} at the median")
    else:
        apart(ours, options.items, "auto")
