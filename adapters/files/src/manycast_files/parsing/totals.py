"""Totals and remarks that a report has among its rows, and that are no data."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from manycast import Bools, DataSpec, Floats, Reader
from manycast_files.parsing.columns import rows_of
from manycast_files.parsing.dates import read_dates
from manycast_files.parsing.numbers import holds_numbers, read_numbers

TOTAL = re.compile(r"\b(?:(?:sub)?total(?:s|e)?|totaal|sum|summe|suma|gesamt(?:ergebnis)?)\b", re.I)
_FOOT = 30


def without_foot(table: pd.DataFrame, data: DataSpec, reader: Reader) -> pd.DataFrame:
    """Leave out the last rows that have no time, if they are totals or remarks."""
    times = table[data.time_column].tail(_FOOT)
    if data.time_columns[1:]:
        # A year may stand only on its first row, so a row with a later part is dated too.
        times = times.mask(table[data.time_columns[-1]].tail(_FOOT).notna(), times.ffill())
    timeless = times.isna().to_numpy()
    if times.dtype.kind not in "Miuf" and not isinstance(times.dtype, pd.PeriodDtype):
        texts = times.astype(object).where(~timeless, "").astype(str).str.strip()
        undated = np.asarray(read_dates(list(texts)).times.isna())
        timeless = (
            texts.str.contains(r"[^\W\d]{3}") & undated | ~texts.str.contains(r"\d")
        ).to_numpy()
    count = int(np.logical_and.accumulate(timeless[::-1]).sum())
    if count in (0, len(times)):
        return table
    end, named = len(table) - count, (*data.time_columns, *(data.id or ()))
    columns = [one for name, one in table.items() if name not in named and holds_numbers(one[:end])]
    values = read_numbers(columns, data, Reader())
    totals, remarks = [], []
    for row in range(end, len(table)):
        text = " ".join(map(str, table.iloc[row].dropna()))
        if all(np.isnan(one[row]) for one in values):
            remarks.append(row)
        elif (
            TOTAL.search(text)
            or re.search(r"\b(average|mean)\b", text, re.I)
            or any(_adds_up(one[[row]], np.nansum(one[:end])) for one in values)
        ):
            totals.append(row)
    for what, rows in (("a total", totals), ("a remark", remarks)):
        if rows:
            reader.notes.append(f"Left out as {what}: {rows_of(table, rows)}.")
    return table.take(np.delete(np.arange(len(table)), totals + remarks))


def totals_among(labels: Sequence[str], values: Floats) -> Bools:
    """Which series are both called a total, or nothing, and the sum of others.

    A subtotal sums those since the last one, and a grand total all that are no totals.
    """
    called = np.array([not name or bool(TOTAL.search(name)) for name in labels])
    everything, start = np.nansum(values[~called], axis=0), 0
    found = np.zeros(len(labels), bool)
    for row in np.flatnonzero(called).tolist():
        sums = (
            everything,
            np.nansum(values[start:row], axis=0),
            np.nansum(values[:row][~found[:row]], axis=0),
        )
        found[row] = any(_adds_up(values[row], one) for one in sums)
        start = row + 1 if found[row] else start
    return found


def _adds_up(totals: Floats, sums: Floats | float) -> bool:
    """As far as rounding allows."""
    seen = ~np.isnan(totals)
    return bool(np.any(totals[seen]) and np.isclose(totals, sums, rtol=5e-3)[seen].all())
