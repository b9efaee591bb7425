"""Matching the series of tables that were read at different times, and in different types."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from manycast import Ints, Spec, label


def labels(column: pd.Series[Any]) -> Any:
    """Return ids as text, so that 7, 7.0 and "7" are one. A null is empty, as in a CSV file."""
    codes, values = pd.factorize(column)
    return np.array([*map(label, values), ""], object)[codes]


def identities(table: pd.DataFrame, columns: Sequence[str]) -> pd.Index[Any]:
    """Return an index with the id of each row's series."""
    if not columns:
        return pd.Index(np.zeros(len(table), int))
    return pd.MultiIndex.from_arrays([labels(table[name]) for name in columns])


def positions(keys: pd.DataFrame, table: pd.DataFrame, columns: Sequence[str]) -> Ints:
    """For each row of `table`, the row of its series in `keys`, or -1."""
    if not len(table):
        return np.empty(0, np.int64)
    return np.asarray(identities(keys, columns).get_indexer(identities(table, columns)), np.int64)


def key_columns(table: pd.DataFrame, spec: Spec) -> list[str]:
    """Name the columns that tell a forecast's series apart. They come before its time."""
    columns = list(map(str, table.columns))
    return columns[: columns.index(spec.data.time_column)]
