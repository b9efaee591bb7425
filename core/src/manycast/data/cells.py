"""The target and the covariates of a table and of its future table, as arrays."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pandas as pd

from manycast.data import columns
from manycast.data.findings import Findings, rows_of
from manycast.data.numbers import read_numbers
from manycast.panel import Floats
from manycast.spec import DataSpec


def read_values(
    tables: list[pd.DataFrame], data: DataSpec, findings: Findings
) -> tuple[Floats, dict[str, Floats], dict[str, tuple[str, ...]]]:
    """The target, the covariates, and the labels of those that hold some."""
    target, counts = data.target_column, data.duplicates == "count"
    numeric = [name for name in data.covariates if name not in data.categorical]
    cells = [(name, index) for name in numeric for index, one in enumerate(tables) if name in one]
    cells += [] if counts else [(target, 0)]
    read = read_numbers([tables[index][name] for name, index in cells], data, findings)
    found = dict(zip(cells, read, strict=True))
    if counts:
        found[target, 0] = np.ones(len(tables[0]))

    def joined(name: str) -> Floats:
        parts = [
            found[name, index] if (name, index) in found else np.full(len(one), np.nan)
            for index, one in enumerate(tables)
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    covariates, categories = {}, {}
    for name in data.covariates:
        if name in data.categorical:
            covariates[name], categories[name] = columns.to_codes(_joined(tables, name))
        else:
            covariates[name] = joined(name)
    return joined(target), covariates, categories


def ask_about_markers(
    table: pd.DataFrame, target: Floats, data: DataSpec, findings: Findings, is_saved: bool
) -> None:
    """One round number far below all others, again and again, is how many files say "no value"."""
    lowest = np.fmin.reduce(target)
    if (
        data.missing is not None
        or not lowest <= -99
        or not re.fullmatch(r"-(9+|\d0+)", columns.label(float(lowest)))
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
            findings.notes.append(f"{found} If that means no value, empty those cells.")
        else:
            findings.problems.append(
                f"data.missing: {found} Write `missing: [{lowest:g}]` if that means no value, or "
                "`missing: []` if it is real."
            )


def _joined(tables: list[pd.DataFrame], name: str) -> pd.Series[Any]:
    """A column of both tables, empty where one lacks it."""
    if len(tables) == 1:
        return tables[0][name]
    parts = [t[name] if name in t else pd.Series(None, range(len(t)), object) for t in tables]
    if parts[0].dtype != parts[1].dtype:
        parts = [part.astype(object) for part in parts]
    return pd.Series(pd.concat(parts, ignore_index=True), name=name)
