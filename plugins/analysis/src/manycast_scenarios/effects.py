"""The delivered forecast, moved by what a scenario does to the models' own."""

import numpy as np
import pandas as pd

from manycast import Floats, Forecast, Workbench


def moved(bench: Workbench, delivered: pd.DataFrame, before: Forecast, after: Forecast) -> Floats:
    """The values of the delivered table's rows: the mean, then the quantiles.

    In a hierarchy the leaves' changes are summed upwards. Reconciling them anew would let a total's
    model, which sees only an average of the covariate, undo a change or pass it to other leaves.
    """
    values = delivered[bench.spec.forecast_columns].to_numpy(np.float64)
    old, new = (
        np.dstack([one.mean, one.bands])[~bench.stopped, bench.spec.steps].reshape(
            -1, values.shape[1]
        )
        for one in (before, after)
    )
    leaves, totals = np.split(values, [len(old)])
    if not bench.spec.reconcile:
        return np.where(new == old, leaves, new)
    # A lift keeps its percentage where reconciling has scaled the leaf.
    scale = _ratio(leaves[:, 0], old[:, 0]).clip(max=2)
    low, high = bench.spec.data.bounds or (np.where(np.minimum(leaves, new) >= 0, 0, -np.inf), None)
    changed = np.clip(leaves + scale * (new - old), -np.inf if low is None else low, high)
    means = totals[:, :1] + _summed(bench, delivered, changed[:, 0] - leaves[:, 0])[:, None]
    spread = (totals - totals[:, :1]) * _ratio(means[:, 0], totals[:, 0])
    both = np.vstack([changed, np.where(means == totals[:, :1], totals, means + spread)])
    both[:, 1:].sort(axis=1)
    return both


def _ratio(top: Floats, bottom: Floats) -> Floats:
    """As a column, and 1 unless both are positive."""
    positive = (top >= 0) & (bottom > 0)
    return np.asarray(np.where(positive, top / np.where(positive, bottom, 1), 1)[:, None])


def _summed(bench: Workbench, table: pd.DataFrame, changes: Floats) -> Floats:
    """For each total's row. A total is null in the columns that it sums over."""
    keys = table.drop(columns=[*bench.spec.forecast_columns, "level"], errors="ignore")
    leaves, totals = keys[: len(changes)], keys[len(changes) :].reset_index(drop=True)
    sums = np.full(len(totals), np.nan)
    for _, rows in totals.groupby([totals[name].isna() for name in totals]):
        by = list(rows.dropna(axis=1).columns)
        found = pd.Series(changes).groupby([leaves[name] for name in by], observed=True).sum()
        sums[rows.index] = rows[by].join(found.rename(len(by)), on=by)[len(by)]
    return sums
