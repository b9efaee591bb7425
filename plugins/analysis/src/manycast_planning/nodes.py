"""A forecast's series and totals as arrays, and which of the table's series each one sums."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy import sparse

from manycast import Bools, Floats, Ints, Run, Workbench, labels_of
from manycast_analysis.keys import identities, key_columns

Matrix = Any
"""A SciPy sparse array."""


def membership(totals: pd.DataFrame, parts: pd.DataFrame, named: Bools) -> Matrix:
    """Return 1 where a part agrees with a total in the columns that name it, as (total, part).

    Both tables have the same columns, of text. `named` is (total, column).
    """
    cells = [np.empty((2, 0), np.int64)]
    for pattern in np.unique(named, axis=0):
        rows, names = np.flatnonzero((named == pattern).all(axis=1)), list(totals.columns[pattern])
        groups, distinct = identities(totals.iloc[rows], names).factorize()
        found = cast("pd.Index[Any]", distinct).get_indexer(identities(parts, names))
        pairs = pd.DataFrame({"total": rows, "group": groups}).merge(
            pd.DataFrame({"part": range(len(parts)), "group": found})
        )
        cells.append(pairs[["total", "part"]].to_numpy().T)
    total, part = np.hstack(cells)
    return sparse.csr_array((np.ones(len(total)), (total, part)), (len(totals), len(parts)))


def summing_of(keys: pd.DataFrame, bench: Workbench) -> Matrix:
    """Return 1 where a row of a run's `keys` holds a series of the table, as (row, series).

    A total is null in the columns that it sums over. One that is not named so holds no series.
    """
    history = bench.history
    columns = [name for name in keys.columns if name in history.keys or name in history.static]
    own = pd.DataFrame({name: labels_of(history, name) for name in columns}, range(len(history)))
    named = keys[columns].notna()
    if bench.spec.reconcile and "level" in keys:
        # A blank label is one like any other, so a level's columns are those of any of its rows.
        named = named.groupby(keys["level"].to_numpy()).transform("any")
    return membership(keys[columns], own, named.to_numpy(bool))


def shared_value(summing: Matrix, values: Floats) -> Floats:
    """Return the value that all of a row's series have, as (row,), or NaN where they differ."""
    filled, own = np.diff(summing.indptr) > 0, values[summing.indices]
    shared = np.full(summing.shape[0], np.nan)
    low, high = (end.reduceat(own, summing.indptr[:-1][filled]) for end in (np.minimum, np.maximum))
    shared[filled] = np.where(low == high, low, np.nan)
    return shared


@dataclass(frozen=True)
class Nodes:
    """A run's series and then any totals, stopped ones included."""

    keys: pd.DataFrame
    summing: Matrix
    """As (node, series of the table)."""
    active: Bools
    """Which nodes are forecast."""
    values: Floats
    """The mean and then the quantiles, as (node, step, column). A stopped node has zeros."""
    ticks: Ints
    """Of the delivered steps of the table's series, as (series, step)."""

    @classmethod
    def of(cls, bench: Workbench) -> Nodes:
        run, spec = cast(Run, bench.run), bench.spec
        keys = run.series[key_columns(run.forecast, spec)].reset_index(drop=True)
        active = run.series.iloc[:, len(keys.columns)].to_numpy() != "stopped"
        values = np.zeros((len(keys), spec.horizon, len(spec.forecast_columns)))
        for index, name in enumerate(spec.forecast_columns):
            values[active, :, index] = run.forecast[name].to_numpy().reshape(-1, spec.horizon)
        ticks = bench.history.future_ticks(spec.steps.stop)[:, spec.steps]
        if spec.reconcile:
            return cls(keys, summing_of(keys, bench), active, values, ticks)
        return cls(keys, sparse.eye_array(len(keys), format="csr"), active, values, ticks)
