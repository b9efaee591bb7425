"""Tables with a column per series, per date or per part of a date, as one long table."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from manycast import Bools, DataSpec, InputError, Reader, label, listing, pluralize, require_columns
from manycast_files.parsing.columns import rows_of
from manycast_files.parsing.dates import CLOCK, read_dates
from manycast_files.parsing.numbers import holds_numbers, read_numbers
from manycast_files.parsing.roles import find_ids, find_time
from manycast_files.parsing.stamps import parse_times, part_of_time
from manycast_files.parsing.totals import TOTAL, totals_among, without_foot

Long = tuple[pd.DataFrame, DataSpec]
EMPTY_CELL = "Unnamed: empty cell"
"""A boolean column of the long table, which marks the empty cells of a wide one."""

# A column with one of these names has a role of its own, so it is not one series among many.
_ROLE_NAMES = re.compile(
    r"y|target|value|unique_id|id|item_id|series|series_id"
    r"|units|sales|quantity|qty|price|cost|revenue|stock|demand"
)
_LIKE_SIZES, _MANY_COLUMNS = 1_000, 10
_NEARLY_A_DATE = re.compile(
    r"(?!ytd)([^\W\d]{3,9}\W*)?\d{2}\W*\d.*|(?!ytd)[^\W\d]{3,9}\W+\d\d", re.I
)


def long_table(table: pd.DataFrame, data: DataSpec, reader: Reader) -> Long:
    """A row per series and time; and the spec with its `shape` and `time` settled."""
    has_target = data.target_column in table and not isinstance(data.target, tuple)
    if data.shape in (None, "date_columns") and not has_target:
        if dated := _date_columns(table, data, reader):
            return _by_dates(table, dated, data, reader)
        if data.shape:
            raise InputError("data.shape: no column is named by a date, such as 2024-03-31.")
    data = data.model_copy(update={"time": find_time(table, data, reader)})
    table = without_foot(table, data, reader)
    if data.shape == "long" or (has_target and set(data.id or ()) <= set(table)):
        return table, data
    if data.shape or isinstance(data.target, tuple):
        return _by_series(table, data, reader)
    if parts := _part_columns(table, data):
        return _by_parts(table, parts, data, reader)
    return _by_series(table, data, reader) if _is_wide(table, data) else (table, data)


def _empty(table: pd.DataFrame, names: list[str]) -> Bools:
    return (table[names].isna() | table[names].isin([""])).to_numpy()


def _date_columns(table: pd.DataFrame, data: DataSpec, reader: Reader) -> list[str]:
    names = [name for name in table.columns if re.search(r"\d", name) and not _is_clock(name)]
    if len(names) < (1 if data.shape else 3) or data.time_column in table:
        return []
    years = [name for name in names if re.fullmatch(r"(19|20)\d\d(\d\d){0,2}(\.0)?", name)]
    dated = [
        name for name, day in zip(names, read_dates(names).times, strict=True) if pd.notna(day)
    ]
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
    require_columns(table, {"id": data.id or (), "static": data.static, "time": dated}, "the table")
    time, target = data.time_column or "date", data.target_column or "value"
    data = data.model_copy(update={"shape": "date_columns", "time": time, "target": target})
    times, _ = parse_times(pd.Index(dated), data, Reader())
    if times.hasnans:
        raise InputError(
            f"The header {dated[times.isna().argmax()]!r} is not a date like those beside it. "
            "Write it as they are, or remove its column."
        )
    values = np.column_stack(read_numbers([table[name] for name in dated], data, reader))
    rest = table.drop(columns=dated)
    labels = [
        " ".join(str(cell) for cell in row if pd.notna(cell)) for row in rest.to_numpy(object)
    ]
    last = np.flatnonzero(~np.isnan(values).all(axis=1)).max(initial=0)
    left_out = {
        "as a total": totals_among(labels, values),
        "having no values": np.arange(len(rest)) > last,
    }
    for why, rows in left_out.items():
        if rows.any():
            reader.notes.append(f"Left out {why}: {rows_of(table, rows)}.")
    kept = ~np.logical_or(*left_out.values())
    rest, values = _filled_down(rest[kept], reader), values[kept]

    ids = _row_ids(rest, data, reader) if data.id is None else data.id
    carried = [name for name in rest.columns if name in (*ids, *data.covariates)]
    long = rest[carried].take(np.repeat(np.arange(len(rest)), len(dated)))
    long[time] = pd.Categorical(dated).take(np.tile(np.arange(len(dated)), len(rest)))
    long[target], long[EMPTY_CELL] = values.ravel(), _empty(table, dated)[kept].ravel()
    if ids and rest.duplicated(list(ids)).any():
        # Such as a sheet for each year: a series' other rows have the dates that this one lacks.
        long = long[long[target].notna()]
    unused = [repr(name) for name in rest.columns if name not in carried]
    reader.notes.append(
        f"Read with dates as columns: {pluralize(len(dated), 'date')}."
        + f" Not used: {listing(unused, 6)}." * bool(unused)
    )
    return long, data.model_copy(update={"id": ids})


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


def _row_ids(labels: pd.DataFrame, data: DataSpec, reader: Reader) -> tuple[str, ...]:
    free = [name for name in labels.columns if name not in data.static]
    first = labels[free[0]] if free else None
    if first is not None and first.is_unique and all(label(one).isdecimal() for one in first):
        return (free[0],)
    time = data.time_column
    return find_ids(labels.assign(**{time: 0}), (time,), free, data, reader, one_row_each=True)


def _part_columns(table: pd.DataFrame, data: DataSpec) -> list[str]:
    """Headers that finish each row's time: months or quarters of a year, or times of a day."""
    names = _free(table, data)
    clocks = [name for name in names if _is_clock(name)]
    words = [name for name in names if re.fullmatch(r"[^\W\d]{3,}\.?|[Qq][1-4]", name)]
    dates = read_dates([f"2000 {name}" for name in words]).times if words else ()
    months = [name for name, day in zip(words, dates, strict=True) if pd.notna(day)]
    parts = max(clocks, months, key=len)
    return (
        parts
        if len(parts) > 3 and 2 * len(parts) > len(names) and len(data.time_columns) == 1
        else []
    )


def _is_clock(name: str) -> bool:
    return ":" in name and re.fullmatch(CLOCK, name) is not None


def _by_parts(table: pd.DataFrame, parts: list[str], data: DataSpec, reader: Reader) -> Long:
    time, target = data.time_column, data.target_column or "value"
    values = np.column_stack(read_numbers([table[name] for name in parts], data, reader))
    rest = table.drop(columns=parts)
    long = rest.take(np.repeat(np.arange(len(rest)), len(parts)))
    long[time] = [
        None if pd.isna(start) else f"{part_of_time(start)} {part}"
        for start in rest[time]
        for part in parts
    ]
    long[target], long[EMPTY_CELL] = values.ravel(), _empty(table, parts).ravel()
    reader.notes.append(
        f"Read with a row per {time!r}, and its parts as columns: {listing(parts)}."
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
    header = next((name for name in ids if name not in table), "series")
    shared = *data.time_columns, *ids, *data.covariates, *marking(data)
    carried = [name for name in table.columns if name in shared]
    if clash := [name for name in (header, target) if name in carried]:
        raise InputError(
            f"data.shape: the long table would have two columns {clash[0]!r}. Rename yours."
        )
    long = table[carried].take(np.tile(np.arange(len(table)), len(names)))
    long[header], long[target] = np.repeat(np.array(names, object), len(table)), values.ravel()
    long[EMPTY_CELL] = _empty(table, names).T.ravel()
    reader.notes.append(
        f"Read with a column per series: {listing(names, 8)}."
        + f" Not used, having no numbers: {listing(unused, 6)}." * bool(unused)
    )
    ids = (*(name for name in ids if name != header), header)
    return long, data.model_copy(
        update={"shape": "series_columns", "id": ids, "target": data.target or target}
    )
