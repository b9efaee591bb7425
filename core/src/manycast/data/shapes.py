"""Tables with a column per series or per date, and totals at their edges, as one long table."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from manycast.data.dates import read_dates
from manycast.data.findings import Findings, rows_of
from manycast.data.numbers import holds_numbers, read_numbers
from manycast.data.roles import ID_NAMES, TARGET_NAMES, ids_of, named, require_columns, time_of
from manycast.data.times import holds_clock, parse_times
from manycast.errors import InputError, counted, listing
from manycast.spec import DataSpec

_TOTAL = re.compile(
    r"\W*((grand|overall)\s+)?(totals?|totale|totaal|sum|summe|suma|gesamt\w*)\W*", re.I
)
_FOOT = 30
_LIKE_SIZES = 1_000


def long_table(
    table: pd.DataFrame, data: DataSpec, findings: Findings
) -> tuple[pd.DataFrame, DataSpec]:
    """A row per series and time; and the spec with its `shape` and `time` settled."""
    is_long = data.target_column in table and not isinstance(data.target, tuple)
    if (
        data.shape in (None, "date_columns")
        and not is_long
        and (dated := _date_columns(table, data))
    ):
        return _by_dates(table, dated, data, findings)
    if data.shape == "date_columns" and not is_long:
        raise InputError(
            "data.shape: no column is named by a date, such as 2024-03-31 or Mar 2024."
        )
    data = data.model_copy(update={"time": time_of(table, data)})
    table = _without_foot(table, data, findings)
    if (is_long and set(data.id or ()) <= set(table)) or data.shape == "long":
        return table, data
    if data.shape or isinstance(data.target, tuple) or _is_wide(table, data):
        return _by_series(table, data, findings)
    return table, data


def _date_columns(table: pd.DataFrame, data: DataSpec) -> list[str]:
    names = [name for name in table.columns if re.search(r"\d", name)]
    if len(names) < (2 if data.shape else 3) or data.time_column in table:
        return []
    years = [name for name in names if re.fullmatch(r"(19|20)\d\d(\d\d){0,2}(\.0)?", name)]
    dated = [
        name for name, day in zip(names, read_dates(names).times, strict=True) if pd.notna(day)
    ]
    steps = [name for name in names if re.fullmatch(r"\d+", name)] if data.shape else []
    found = max(years, dated, steps, key=len)
    if not data.shape and (
        2 * len(found) < table.shape[1] or len(found) < 3 or _has_time(table, found)
    ):
        return []
    # A header that is nearly a date is a mistake to name, not a column to pass over.
    first, last = (
        (list(table.columns).index(name) for name in (found[0], found[-1])) if found else (0, 0)
    )
    between = [
        name
        for name in table.columns[first:last]
        if name in names and not re.search("total|sum", name, re.I)
    ]
    return [name for name in table.columns if name in {*found, *between}]


def _has_time(table: pd.DataFrame, others: Sequence[str]) -> bool:
    """Columns named 2001, 2002 and so on beside a column of dates are stores, not years."""
    try:
        time_of(table.drop(columns=others), DataSpec())
    except InputError:
        return False
    return all(name.isdecimal() for name in others)


def _by_dates(
    table: pd.DataFrame, dated: list[str], data: DataSpec, findings: Findings
) -> tuple[pd.DataFrame, DataSpec]:
    require_columns(table, {"id": data.id or (), "static": data.static, "time": dated}, "the table")
    time, target = data.time_column or "date", data.target_column or "value"
    data = data.model_copy(update={"shape": "date_columns", "time": time, "target": target})
    times, _ = parse_times(pd.Index(dated), data, [])
    if times.hasnans:
        raise InputError(
            f"The header {dated[times.isna().argmax()]!r} is not a date like those beside it."
        )
    values = np.column_stack(read_numbers([table[name] for name in dated], data, findings))
    rest = table.drop(columns=dated)
    is_total = np.zeros(len(table), bool)
    for row in range(max(len(table) - _FOOT, 0), len(table)):
        words = [str(cell) for cell in rest.iloc[row].dropna()]
        is_total[row] = any(map(_TOTAL.fullmatch, words)) or (
            not words and row > 1 and _sums(values[row], values[:row].T)
        )
    if is_total.any():
        findings.notes.append(f"Left out as a total: {rows_of(table, is_total)}.")
    filled = ~np.isnan(values).all(axis=1)
    kept = ~is_total & (np.arange(len(table)) <= np.flatnonzero(filled).max(initial=0))
    if (~kept & ~is_total).any():
        findings.notes.append(f"Left out, having no values: {rows_of(table, ~kept & ~is_total)}.")
    rest, values = rest[kept], values[kept]
    if data.id is None:
        free = [name for name in rest if name not in data.static]
        ids = ids_of(rest.assign(**{time: 0}), (time,), free, data, one_row_each=True)
        data = data.model_copy(update={"id": ids})
    carried = [name for name in rest if name in (*(data.id or ()), *data.covariates)]
    long = rest[carried].take(np.repeat(np.arange(len(rest)), len(dated)))
    long[time] = pd.Categorical(dated).take(np.tile(np.arange(len(dated)), len(rest)))
    long[target] = values.ravel()
    findings.notes.append(f"Read with dates as columns: {counted(len(dated), 'date')}.")
    return long, data


def _is_wide(table: pd.DataFrame, data: DataSpec) -> bool:
    """Three or more columns of like numbers and nothing else, with one row to a time."""
    names = _free(table, data)
    if data.target or data.id or data.duplicates != "refuse" or len(names) < 3:
        return False
    if named(names, TARGET_NAMES | ID_NAMES) or not all(
        holds_numbers(table[name]) for name in names
    ):
        return False
    columns = np.column_stack(
        read_numbers([table[name].head(1_000) for name in names], data, Findings())
    )
    frame = pd.DataFrame(np.abs(columns)).dropna(axis=1, how="all")
    sizes, whole = frame.mean(), (frame.fillna(0) % 1 == 0).all()
    alike = sizes.max() < _LIKE_SIZES * sizes[sizes > 0].min() and whole.nunique() == 1
    # Among a few columns, one of 0 and 1 is a flag; among many it is a slow seller.
    plain = len(names) > 10 or (alike and not (frame.max() == 1).any())
    return bool(plain and not table.duplicated(list(data.time_columns)).any())


def _free(table: pd.DataFrame, data: DataSpec) -> list[str]:
    taken = {*data.time_columns, *(data.id or ()), *data.covariates}
    return [
        name for name in table.columns if name not in taken and not name.startswith("Unnamed: ")
    ]


def _by_series(
    table: pd.DataFrame, data: DataSpec, findings: Findings
) -> tuple[pd.DataFrame, DataSpec]:
    names = list(data.target) if isinstance(data.target, tuple) else _free(table, data)
    require_columns(table, {"target": names}, "the table")
    if not isinstance(data.target, tuple):
        labels = [
            name for name in names if table[name].notna().any() and not holds_numbers(table[name])
        ]
        if labels and data.id is None and not any(holds_clock(table[name]) for name in labels):
            data = data.model_copy(update={"id": ids_of(table, data.time_columns, labels, data)})
        names = [name for name in names if name not in labels and table[name].notna().any()]
    if not names:
        raise InputError("data.shape: beside the time, the table has no column of numbers.")
    values = np.array(read_numbers([table[name] for name in names], data, findings))
    totals = [index for index, name in enumerate(names) if _TOTAL.fullmatch(name)]
    if totals and len(names) > 2 and not isinstance(data.target, tuple):
        findings.notes.append(f"Left out as a total: the column {names[totals[0]]!r}.")
        names, values = (
            [n for i, n in enumerate(names) if i != totals[0]],
            np.delete(values, totals[0], 0),
        )

    ids, target = data.id or (), data.target_column or "value"
    header = next((name for name in ids if name not in table), "series")
    carried = [name for name in table if name in (*data.time_columns, *ids, *data.covariates)]
    if clash := [name for name in (header, target) if name in carried]:
        raise InputError(
            f"data.shape: the long table would have two columns {clash[0]!r}. Rename yours."
        )
    long = table[carried].take(np.tile(np.arange(len(table)), len(names)))
    long[header], long[target] = np.repeat(np.array(names, object), len(table)), values.ravel()
    findings.notes.append(f"Read with a column per series: {listing(names, 8)}.")
    update: dict[str, Any] = {"shape": "series_columns", "id": tuple(dict.fromkeys([*ids, header]))}
    return long, data.model_copy(update=update | {"target": data.target or target})


def _without_foot(table: pd.DataFrame, data: DataSpec, findings: Findings) -> pd.DataFrame:
    """Leave out the last rows that have no time, if they are totals or remarks."""
    foot = table.tail(_FOOT)
    times = foot[data.time_column]
    if times.dtype.kind in "Miuf" or isinstance(times.dtype, pd.PeriodDtype):
        timeless = times.isna().to_numpy()
    else:
        texts = times.astype(object).fillna("").astype(str).str.strip()
        wordy = texts.str.contains(r"[^\W\d]{3}") & np.asarray(read_dates(list(texts)).times.isna())
        timeless = (wordy | ~texts.str.contains(r"\d")).to_numpy()
    count = int(np.logical_and.accumulate(timeless[::-1]).sum())
    if count in (0, len(foot)):
        return table
    body, foot = table[:-count], table[-count:]
    numeric = [
        name
        for name in _free(table, data.model_copy(update={"known": (), "past": ()}))
        if holds_numbers(body[name])
    ]
    values = np.array(read_numbers([table[name] for name in numeric], data, Findings())).reshape(
        len(numeric), len(table)
    )
    totals, remarks = [], []
    for row in range(len(body), len(table)):
        texts = table.iloc[row].dropna().astype(str)
        summed = any(_sums(one[[row]], one[None, : len(body)]) for one in values)
        if np.isnan(values[:, row]).all():
            remarks.append(row)
        elif summed or any(
            re.search("total|sum|gesamt|average|mean", text, re.I) for text in texts
        ):
            totals.append(row)
    for what, rows in (("a total", totals), ("a remark", remarks)):
        if rows:
            findings.notes.append(f"Left out as {what}: {rows_of(table, rows)}.")
    return table.take(np.delete(np.arange(len(table)), totals + remarks))


def _sums(totals: Any, parts: Any) -> bool:
    """Whether each total is the sum of its row of parts, as far as rounding allows."""
    return bool(np.nansum(parts) != 0 and np.allclose(totals, np.nansum(parts, axis=1), rtol=1e-3))
