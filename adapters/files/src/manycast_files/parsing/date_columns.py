"""Tables with a column for each date, and perhaps a row for each part of one."""

from __future__ import annotations

import re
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
)
from manycast_files.parsing.columns import rows_of
from manycast_files.parsing.dates import read_dates, read_format
from manycast_files.parsing.numbers import holds_numbers, read_numbers
from manycast_files.parsing.parts import (
    Parts,
    Unclear,
    clocks_among,
    parts_among,
    starts_for,
)
from manycast_files.parsing.roles import find_ids, find_time
from manycast_files.parsing.slots import without_footnote
from manycast_files.parsing.stamps import parse_times, part_of_time
from manycast_files.parsing.totals import TOTAL, totals_among
from manycast_files.parsing.where import rows_where
from manycast_files.parsing.wide import EMPTY_CELL, Long, empty_cells, timed

_YEAR = re.compile(r"(19|20)\d\d((\d\d){0,2}(\.0)?|[-/](\d\d|\d{4}))")
_WHOLE = re.compile(rf"^$|{TOTAL.pattern}|average|mean|annual|year|^all\b|^ytd", re.I)
_NEARLY_A_DATE = re.compile(
    r"(?!ytd)([^\W\d]{3,9}\W*)?\d{2}\W*\d.*|(?!ytd)[^\W\d]{3,9}\W+\d\d", re.I
)
_MOST_PARTS = 1_500


def date_columns(table: pd.DataFrame, data: DataSpec, reader: Reader) -> list[str]:
    """Return the headers that are dates, if the table has a column for each date."""
    names = [name for name in table.columns if re.search(r"\d", name)]
    clocks = clocks_among(names)
    names = [name for name in names if ":" not in clocks.get(name, "")]
    if len(names) < (1 if data.shape else 3) or data.time_column in table:
        return []
    years = [name for name in names if _YEAR.fullmatch(without_footnote(name))]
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
    rest = table.drop(columns=list(names))
    try:
        find_time(rest, DataSpec(), reader)
    except InputError:
        return False
    return all(map(str.isdecimal, names)) and not _part_rows(rest, min(names), DataSpec())[0]


def by_dates(table: pd.DataFrame, dated: list[str], data: DataSpec, reader: Reader) -> Long:
    """Make a long table of one whose `dated` columns each hold a date's values."""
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
    long[target], long[EMPTY_CELL] = values.ravel(), empty_cells(table, dated)[kept].ravel()
    if own is None:
        long[time] = pd.Categorical(dated).take(np.tile(np.arange(len(dated)), len(rest)))
    else:
        places = pd.Index(list(parts)).get_indexer(pd.Index(own))
        starts = (
            np.array(
                starts_for(list(map(without_footnote, dated)), parts, data, reader.notes), object
            )
            .T[places]
            .ravel()
        )
        ends = np.array([parts[one] for one in own], object).repeat(len(dated))
        long = timed(long, starts, ends, data.time_columns)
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
    stated, start = list(data.time_columns[1:]), without_footnote(header)
    for name in stated or [name for name in labels.columns if name not in data.columns_named]:
        distinct = labels[name].dropna().unique()[:_MOST_PARTS]
        is_sure = bool(stated or re.search(r"\b(hour|period|day|week|month|quarter)", name, re.I))
        with suppress(Unclear):
            if parts := parts_among(list(map(part_of_time, distinct)), start, is_sure):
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
        if (stray := np.flatnonzero(is_other & ~totals & ~blank)).size:
            raise InputError(
                f"Column {finer!r}, {rows_of(labels, stray)}: {own.iloc[stray[0]]!r} is not a part "
                f"of a time, as {next(iter(parts))!r} is. Correct it, or leave it out with `where`."
            )
    for why, rows in {"as a total": totals, "having no values": blank}.items():
        if rows.any():
            reader.notes.append(f"Left out {why}: {rows_of(labels, rows)}.")
    return np.asarray(~(totals | blank))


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
