"""The target and the covariates of a table and of its future table, as arrays."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from manycast import DataSpec, Floats, Ints, Reader, label
from manycast_files.parsing import columns
from manycast_files.parsing.columns import rows_of


def read_values(
    tables: list[pd.DataFrame], data: DataSpec, reader: Reader
) -> tuple[Floats, dict[str, Floats], dict[str, tuple[str, ...]]]:
    """The target, the covariates, and the labels of those that hold some.

    An array may be in single precision, where that is exact.
    """
    target, counts = data.target_column, data.duplicates == "count"
    numeric = [name for name in data.covariates if name not in data.categorical]
    cells = [(name, index) for name in numeric for index, one in enumerate(tables) if name in one]
    cells += [] if counts else [(target, 0)]
    read = reader.numbers([tables[index][name] for name, index in cells], data)
    found = dict(zip(cells, read, strict=True))
    if counts:
        found[target, 0] = np.ones(len(tables[0]))

    def joined(name: str) -> Floats:
        parts = [
            found.pop((name, index)) if (name, index) in found else np.full(len(one), np.nan, "f4")
            for index, one in enumerate(tables)
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    covariates, categories = {}, {}
    for name in data.covariates:
        if name in data.categorical:
            covariates[name], categories[name] = _labelled(tables, name)
        else:
            covariates[name] = joined(name)
    return joined(target), covariates, categories


def ask_about_markers(
    table: pd.DataFrame, target: Floats, data: DataSpec, reader: Reader, is_saved: bool
) -> None:
    """One round number far below all others, again and again, is how many files say "no value"."""
    lowest = np.fmin.reduce(target)
    if (
        data.missing is not None
        or not lowest <= -99
        or not re.fullmatch(r"-(9+|\d0+)", label(float(lowest)))
    ):
        return
    rows = np.flatnonzero(target == lowest)
    others = target[target > lowest]
    if (
        len(rows) > 1
        and len(others)
        and others.min() > lowest / 4
        and np.median(others) < -20 * lowest
    ):
        where = rows_of(table, rows)
        found = f"{data.target_column!r} is {lowest:g} in {where}, far below its other values."
        if is_saved:
            reader.notes.append(f"{found} If that means no value, empty those cells.")
        else:
            reader.problems.append(
                f"data.missing: {found} Write `missing: [{lowest:g}]` if that means no value, or "
                "`missing: []` if it is real."
            )


def _labelled(tables: list[pd.DataFrame], name: str) -> tuple[Floats, tuple[str, ...]]:
    """A column of both tables as indexes into its labels, empty where one lacks it."""
    if len(tables) == 1:
        return columns.to_codes(tables[0][name])
    parts = [
        columns.to_codes(one[name]) if name in one else (np.full(len(one), np.nan, "f4"), ())
        for one in tables
    ]
    labels = tuple(sorted({label for _, own in parts for label in own}))
    moved = [
        codes if own in (labels, ()) else _moved(codes, pd.Index(labels).get_indexer(pd.Index(own)))
        for codes, own in parts
    ]
    return np.concatenate(moved), labels


def _moved(codes: Floats, places: Ints) -> Floats:
    moved: Floats = np.append(places, np.nan)[np.nan_to_num(codes, nan=-1).astype(np.int64)]
    return moved
