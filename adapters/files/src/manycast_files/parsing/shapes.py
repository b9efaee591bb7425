"""Tables with a column per series, per date or per part of a date, as one long table."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from manycast import (
    Bools,
    DataSpec,
    Floats,
    InputError,
    Reader,
    label,
    listing,
    pluralize,
    require_columns,
    suggest,
)
from manycast_files.parsing.columns import factorized, rows_of
from manycast_files.parsing.dates import CLOCK, read_dates, read_format
from manycast_files.parsing.numbers import holds_numbers, read_numbers
from manycast_files.parsing.parts import MAY_NOT_EXIST, Parts, Unclear, parts_among, starts_for
from manycast_files.parsing.roles import find_ids, find_time
from manycast_files.parsing.stamps import parse_times, part_of_time
from manycast_files.parsing.totals import TOTAL, totals_among, without_foot
from manycast_files.parsing.where import column_named, rows_of_frequency, rows_where

Long = tuple[pd.DataFrame, DataSpec]
EMPTY_CELL = "Unnamed: empty cell"
"""A boolean column of the long table, which marks the empty cells of a wide one."""

# A column with one of these names has a role of its own, so it is not one series among many.
_ROLE_NAMES = re.compile(
    r"y|target|value|unique_id|id|item_id|series|series_id"
    r"|units|sales|quantity|qty|price|cost|revenue|stock|demand"
)
_YEAR = re.compile(r"(19|20)\d\d((\d\d){0,2}(\.0)?|[-/](\d\d|\d{4}))")
_WHOLE = re.compile(rf"^$|{TOTAL.pattern}|average|mean|annual|year|^all\b|^ytd", re.I)
_LIKE_SIZES, _MANY_COLUMNS, _MOST_PARTS = 1_000, 10, 1_500
_NEARLY_A_DATE = re.compile(
    r"(?!ytd)([^\W\d]{3,9}\W*)?\d{2}\W*\d.*|(?!ytd)[^\W\d]{3,9}\W+\d\d", re.I
)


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
    if may_be_dated and (dated := _date_columns(table, data, reader)):
        return _by_dates(table, dated, data, reader)
    undated = InputError("data.shape: no column is named by a date, such as 2024-03-31.")
    if may_be_dated and data.shape and data.time_column not in table:
        raise undated
    table = rows_where(table, data, reader)
    data = data.model_copy(update={"time": find_time(table, data, reader)})
    table = rows_of_frequency(without_foot(table, data, reader), data, reader)
    if data.shape == "long" or (has_target and set(data.id or ()) <= set(table)):
        return table, data
    if data.shape == "series_columns" or isinstance(data.target, tuple):
        return _by_series(table, data, reader)
    if parts := _part_columns(table, data):
        return _by_parts(table, parts, data, reader)
    if data.shape:
        raise undated
    return _by_series(table, data, reader) if _is_wide(table, data) else (table, data)


def _empty(table: pd.DataFrame, names: list[str]) -> Bools:
    return (table[names].isna() | table[names].isin([""])).to_numpy()


def _date_columns(table: pd.DataFrame, data: DataSpec, reader: Reader) -> list[str]:
    names = [name for name in table.columns if re.search(r"\d", name) and not _is_clock(name)]
    if len(names) < (1 if data.shape else 3) or data.time_column in table:
        return []
    years = [name for name in names if _YEAR.fullmatch(name)]
    days = read_format(names, data.date_format) if data.date_format else read_dates(names).times
    dated = [name for name, day in zip(names, days, strict=True) if pd.notna(day)]
    steps = [name for name in names if name.isdecimal()] if data.shape else []
    found = max(set(years), set(dated), set(steps), key=len)
    if not found:
        return []
    # A header that is nearly a date is a mistake to name, not a column to pass over.
    first = next(place for place, name in enumerate(names) if name in found)
    found |= {
        name
        for name in names[max(first - 1, 0) :]
        if _NEARLY_A_DATE.fullmatch(name)
        and not TOTAL.search(name)
        and name not in data.columns_named
    }
    if not data.shape and (
        2 * len(found) < table.shape[1] or len(found) < 3 or _are_ids(table, found, reader)
    ):
        return []
    return [name for name in table.columns if name in found]


def _are_ids(table: pd.DataFrame, names: set[str], reader: Reader) -> bool:
    """Columns named 2001, 2002 and so on beside a column of dates are stores, not years."""
    try:
        find_time(table.drop(columns=list(names)), DataSpec(), reader)
    except InputError:
        return False
    return all(name.isdecimal() for name in names)


def _by_dates(table: pd.DataFrame, dated: list[str], data: DataSpec, reader: Reader) -> Long:
    named = {"id": data.id or (), "static": data.static, "time": [*dated, *data.time_columns[1:]]}
    require_columns(table, named, "the table")
    time, target = data.time_column or "date", data.target_column or "value"
    data = data.model_copy(
        update={"shape": "date_columns", "target": target, "time": data.time or time}
    )
    times, _ = parse_times(pd.Index(dated), data, Reader())
    if times.hasnans:
        raise InputError(
            f"The header {dated[times.isna().argmax()]!r} is not a date like those beside it. "
            "Write it as they are, or remove its column."
        )
    if data.where:
        labels = _filled_down(table.drop(columns=dated), reader)
        table = rows_where(table.assign(**dict(labels)), data, reader)
    values = np.column_stack(read_numbers([table[name] for name in dated], data, reader))
    rest = table.drop(columns=dated)
    finer, parts = _part_rows(rest, dated[0], data)
    kept = _rows_of_data(rest, values, finer, parts, reader)
    rest, values = _filled_down(rest[kept], reader), values[kept]
    own = rest.pop(finer).astype(object).map(part_of_time).to_numpy() if finer else None

    ids = _row_ids(rest, own, data, reader) if data.id is None else data.id
    carried = [name for name in rest.columns if name in (*ids, *data.covariates)]
    long = rest[carried].take(np.repeat(np.arange(len(rest)), len(dated)))
    long[target], long[EMPTY_CELL] = values.ravel(), _empty(table, dated)[kept].ravel()
    if own is None:
        long[time] = pd.Categorical(dated).take(np.tile(np.arange(len(dated)), len(rest)))
    else:
        places = pd.Index(list(parts)).get_indexer(pd.Index(own))
        starts = np.array(starts_for(dated, parts, data), object).T[places].ravel()
        ends = np.array([parts.get(one, one) for one in own], object).repeat(len(dated))
        long = _timed(long, starts, ends, data.time_columns)
    if ids and rest.assign(**{time: own}).duplicated([*ids, time]).any():
        # Such as a sheet for each year: a series' other rows have the dates that this one lacks.
        long = long[long[target].notna()]
    unused = [repr(name) for name in rest.columns if name not in carried]
    reader.notes.append(
        f"Read with dates as columns: {pluralize(len(dated), 'date')}"
        + (f", each divided by {finer!r}." if finer else ".")
        + f" Not used: {listing(unused, 6)}." * bool(unused)
    )
    return long, data.model_copy(update={"id": ids})


def _part_rows(labels: pd.DataFrame, header: str, data: DataSpec) -> tuple[str | None, Parts]:
    """The column that divides each header's time, as months down the side divide years across."""
    stated = list(data.time_columns[1:])
    for name in stated or [name for name in labels.columns if name not in data.columns_named]:
        distinct = labels[name].dropna().unique()[:_MOST_PARTS]
        is_sure = bool(stated or re.search(r"\b(hour|period|day|week|month|quarter)", name, re.I))
        with suppress(Unclear):
            if parts := parts_among(list(map(part_of_time, distinct)), header, is_sure):
                return name, parts
    if stated:
        raise InputError(
            f"data.time: {stated[0]!r} does not hold the parts of {header!r}, such as the months "
            "of a year or the hours of a day."
        )
    return None, {}


def _rows_of_data(
    labels: pd.DataFrame, values: Floats, finer: str | None, parts: Parts, reader: Reader
) -> Bools:
    """Flag the rows that are no totals, and no remarks at the foot."""
    texts = [" ".join(map(str, filter(pd.notna, row))) for row in labels.to_numpy(object)]
    is_empty = np.isnan(values).all(axis=1)
    totals, last = totals_among(texts, values), np.flatnonzero(~is_empty).max(initial=0)
    blank = np.arange(len(labels)) > last
    if finer:
        own = labels[finer].astype(object).map(part_of_time).mask(labels[finer].isna(), "")
        is_other = ~own.isin(list(parts)).to_numpy()
        totals |= is_other & own.str.contains(_WHOLE).to_numpy() & ~is_empty
        blank |= is_other & is_empty
    for why, rows in {"as a total": totals, "having no values": blank}.items():
        if rows.any():
            reader.notes.append(f"Left out {why}: {rows_of(labels, rows)}.")
    return np.asarray(~(totals | blank))


def _timed(long: pd.DataFrame, starts: Any, parts: Any, columns: Sequence[str]) -> pd.DataFrame:
    """With each row's time in one column or two; and without the likes of an empty 30 February."""
    if len(columns) > 1:
        long[columns[0]], long[columns[1]] = starts, parts
    else:
        long[columns[0]] = pd.Series(starts + " " + parts).mask(starts == "").to_numpy()
    return long[~(long[EMPTY_CELL].to_numpy() & np.isin(parts, MAY_NOT_EXIST))]


def _filled_down(labels: pd.DataFrame, reader: Reader) -> pd.DataFrame:
    """A pivot table names each outer group once, on its first row."""
    labels = labels.copy()
    for name in labels.columns[:-1]:
        column = labels[name]
        if (
            column.hasnans
            and pd.notna(column.iloc[0])
            and column.dropna().is_unique
            and not holds_numbers(column)
        ):
            labels[name] = column.ffill()
            reader.notes.append(f"Empty cells of {name!r} take the label above them.")
        else:
            break
    return labels


def _row_ids(labels: pd.DataFrame, parts: Any, data: DataSpec, reader: Reader) -> tuple[str, ...]:
    """`parts` is the part of each header's time that each row is of, or None."""
    free = [name for name in labels.columns if name not in data.static]
    time, rows = data.time_column, labels.assign(**{data.time_column: parts})
    is_numbered = free and all(label(one).isdecimal() for one in labels[free[0]])
    if is_numbered and not rows.duplicated([free[0], time]).any():
        return (free[0],)
    return find_ids(rows, (time,), free, data, reader, one_row_each=True)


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


def _is_clock(name: str) -> bool:
    return re.match(CLOCK, name) is not None and ":" in name[:3]


def _by_parts(table: pd.DataFrame, parts: Parts, data: DataSpec, reader: Reader) -> Long:
    time, target, names = data.time_columns[-1], data.target_column or "value", list(parts)
    values = np.column_stack(read_numbers([table[name] for name in names], data, reader))
    rest = table.drop(columns=names)
    long = rest.take(np.repeat(np.arange(len(rest)), len(parts)))
    long[target], long[EMPTY_CELL] = values.ravel(), _empty(table, names).ravel()
    codes, distinct = factorized(rest[time])
    starts = [*starts_for(list(map(part_of_time, distinct)), parts, data), [""] * len(parts)]
    ends = np.tile(np.array(list(parts.values()), object), len(rest))
    long = _timed(long, np.array(starts, object)[codes].ravel(), ends, [time])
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
    long[EMPTY_CELL] = _empty(table, names).T.ravel()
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
