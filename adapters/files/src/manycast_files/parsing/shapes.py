"""Tables with a column per series, per date or per part of a date, as one long table."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from manycast import (
    DataSpec,
    InputError,
    Reader,
    listing,
    require_columns,
    suggest,
)
from manycast_files.parsing.columns import factorized
from manycast_files.parsing.date_columns import by_dates, date_columns
from manycast_files.parsing.numbers import holds_numbers, read_numbers
from manycast_files.parsing.parts import (
    Parts,
    Unclear,
    parts_among,
    starts_for,
)
from manycast_files.parsing.roles import find_ids, find_time
from manycast_files.parsing.stamps import part_of_time
from manycast_files.parsing.totals import totals_among, without_foot
from manycast_files.parsing.where import column_named, rows_of_frequency, rows_where
from manycast_files.parsing.wide import EMPTY_CELL, Long, empty_cells, timed

# A column with one of these names has a role of its own, so it is not one series among many.
_ROLE_NAMES = re.compile(
    r"y|target|value|unique_id|id|item_id|series|series_id"
    r"|units|sales|quantity|qty|price|cost|revenue|stock|demand"
)
_LIKE_SIZES, _MANY_COLUMNS = 1_000, 10


def long_table(table: pd.DataFrame, data: DataSpec, reader: Reader) -> Long:
    """A row per series and time; and the spec with its `shape` and `time` settled."""
    made = {name: one for name, one in data.where.items() if not column_named(table, name)}
    long, data = _reshaped(table, data, reader)
    # These can only be columns that the reshaping makes, such as `series`.
    for name in (name for name in made if not column_named(long, name)):
        hint = suggest(name, map(str, table))
        raise InputError(f"data.where: the table has no column {name!r}. {hint}")
    return rows_where(long, data.model_copy(update={"where": made}), reader), data


def _reshaped(table: pd.DataFrame, data: DataSpec, reader: Reader) -> Long:
    has_target = data.target_column in table and not isinstance(data.target, tuple)
    may_be_dated = data.shape in (None, "date_columns") and not has_target
    if may_be_dated and (dated := date_columns(table, data, reader)):
        return by_dates(table, dated, data, reader)
    undated = InputError("data.shape: no column is named by a date, such as 2024-03-31.")
    if may_be_dated and data.shape and data.time_column not in table:
        raise undated
    table = rows_where(table, data, reader)
    data = data.model_copy(update={"time": find_time(table, data, reader)})
    table = rows_of_frequency(without_foot(table, data, reader), data, reader)
    if len(data.time_columns) > 1 and table[data.time_column].isna().mean() > 0.4:
        # A year, or a date, stands only on the first of its rows.
        table = table.assign(**{data.time_column: table[data.time_column].ffill()})
        reader.notes.append(f"Empty cells of {data.time_column!r} take the value above them.")
    if data.shape == "long" or (has_target and set(data.id or ()) <= set(table)):
        return table, data
    if data.shape == "series_columns" or isinstance(data.target, tuple):
        return _by_series(table, data, reader)
    if parts := _part_columns(table, data):
        return _by_parts(table, parts, data, reader)
    if data.shape:
        raise undated
    return _by_series(table, data, reader) if _is_wide(table, data) else (table, data)


def _part_columns(table: pd.DataFrame, data: DataSpec) -> Parts:
    """Headers that finish each row's time: months or quarters of a year, or times of a day."""
    first = table[list(data.time_columns)].dropna().head(1).to_numpy(object)
    if not len(first):
        return {}
    try:
        return parts_among(
            _free(table, data), " ".join(map(part_of_time, first[0])), bool(data.shape)
        )
    except Unclear as unclear:
        time = json.dumps(data.time, ensure_ascii=False)
        raise InputError(
            f"data.shape: the columns {unclear}. If so, write `shape: date_columns` and "
            f"`time: {time}`. If each is a series, write `shape: series_columns`."
        ) from None


def _by_parts(table: pd.DataFrame, parts: Parts, data: DataSpec, reader: Reader) -> Long:
    time, target, names = data.time_columns[-1], data.target_column or "value", list(parts)
    values = np.column_stack(read_numbers([table[name] for name in names], data, reader))
    rest = table.drop(columns=names)
    long = rest.take(np.repeat(np.arange(len(rest)), len(parts)))
    long[target], long[EMPTY_CELL] = values.ravel(), empty_cells(table, names).ravel()
    codes, distinct = factorized(rest[time])
    starts = [
        *starts_for(list(map(part_of_time, distinct)), parts, data, reader.notes),
        [""] * len(parts),
    ]
    ends = np.tile(np.array(list(parts.values()), object), len(rest))
    long = timed(long, np.array(starts, object)[codes].ravel(), ends, [time])
    reader.notes.append(
        f"Read with a row per {time!r}, and its parts as columns: {listing(names)}."
    )
    return long, data.model_copy(update={"target": target})


def _is_wide(table: pd.DataFrame, data: DataSpec) -> bool:
    """Three or more columns of like numbers and nothing else, with one row to a time."""
    names = _free(table, data)
    if data.target or data.id or data.duplicates != "refuse" or len(names) < 3:
        return False
    has_role = (_ROLE_NAMES.fullmatch(name.strip().lower().replace(" ", "_")) for name in names)
    if any(has_role) or _labels(table, names, data):
        return False
    columns = read_numbers([table[name].head(1_000) for name in names], data, Reader())
    frame = pd.DataFrame(np.abs(columns).T).replace(np.inf, np.nan).dropna(axis=1, how="all")
    sizes, whole = frame.mean(), (frame.fillna(0) % 1 == 0).all()
    alike = sizes.max() < _LIKE_SIZES * sizes[sizes > 0].min() and whole.nunique() == 1
    # Among a few columns, one of 0 and 1 is a flag; among many it is a slow seller.
    plain = len(names) > _MANY_COLUMNS or (alike and not (frame.max() == 1).any())
    return bool(plain and not table.duplicated(list(data.time_columns)).any())


def marking(data: DataSpec) -> list[str]:
    """Name the columns under `data.exclude`."""
    return [name for name in data.exclude if isinstance(name, str)]


def _free(table: pd.DataFrame, data: DataSpec) -> list[str]:
    taken = {*data.time_columns, *(data.id or ()), *data.covariates, *marking(data)}
    return [
        name for name in table.columns if name not in taken and not name.startswith("Unnamed: ")
    ]


def _labels(table: pd.DataFrame, names: Sequence[str], data: DataSpec) -> list[str]:
    """The columns with text and no number. One with both is a series with a mistake in it."""
    return [
        name
        for name in names
        if table[name].notna().any() and not holds_numbers(table[name], data.missing, 0)
    ]


def _by_series(table: pd.DataFrame, data: DataSpec, reader: Reader) -> Long:
    is_listed = isinstance(data.target, tuple)
    names = list(data.target or ()) if is_listed else _free(table, data)
    require_columns(table, {"target": names}, "the table")
    labels = [] if is_listed else _labels(table, names, data)
    ids = (
        find_ids(table, data.time_columns, labels, data, reader)
        if labels and data.id is None
        else data.id or ()
    )
    unused = [
        name for name in names if name not in ids and (name in labels or table[name].isna().all())
    ]
    if not (names := [name for name in names if name not in (*ids, *unused)]):
        raise InputError("data.shape: beside the time, the table has no column of numbers.")
    values = np.array(read_numbers([table[name] for name in names], data, reader))
    if not is_listed and (totals := totals_among(names, values)).any():
        reader.notes.append(f"Left out as a total: the column {names[totals.argmax()]!r}.")
        names, values = np.array(names, object)[~totals].tolist(), values[~totals]

    target = data.target_column or "value"
    made = [name for name in ids if name not in table] or ["series"]
    shared = *data.time_columns, *ids, *data.covariates, *marking(data)
    carried = [name for name in table.columns if name in shared]
    if clash := [name for name in (*made, target) if name in carried]:
        raise InputError(
            f"data.shape: the long table would have two columns {clash[0]!r}. Rename yours."
        )
    long = table[carried].take(np.tile(np.arange(len(table)), len(names)))
    for name, part in zip(made, _split(names, made), strict=True):
        long[name] = np.repeat(part, len(table))
    long[target] = values.ravel()
    long[EMPTY_CELL] = empty_cells(table, names).T.ravel()
    reader.notes.append(
        f"Read with a column per series: {listing(names, 8)}."
        + f" Not used, having no numbers: {listing(unused, 6)}." * bool(unused)
    )
    ids = (*(name for name in ids if name not in made), *made)
    return long, data.model_copy(
        update={"shape": "series_columns", "id": ids, "target": data.target or target}
    )


def _split(headers: Sequence[str], ids: Sequence[str]) -> Any:
    """Cut each header into a value for each of the id columns, as (id, header)."""
    for mark in (" / ", " - ", "_", "|", ";", ":", ".", " "):
        parts = [header.split(mark, len(ids) - 1) for header in headers]
        if all(len(one) == len(ids) for one in parts):
            return np.array([[part.strip() for part in one] for one in parts], object).T
    raise InputError(
        f"data.id: the table has no columns {listing(list(map(repr, ids)))}, and headers such as "
        f"{headers[-1]!r} do not all have {len(ids)} parts to make them from."
    )
