"""Keeping some of a table's rows: by `data.where`, or by the length of period that they are of."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
from pandas.api.types import is_string_dtype

from manycast import Bools, DataSpec, InputError, Reader, header_key, label, pluralize, suggest
from manycast_files.parsing.columns import factorized
from manycast_files.parsing.dates import length_named, read_dates
from manycast_files.parsing.frequency import Frequency

_LENGTHS = {"monthly": {"months": 1}, "quarterly": {"months": 3}, "yearly": {"years": 1}}
_MOST_PERIODS, _MOST_KINDS = 5_000, 3


def column_named(table: pd.DataFrame, name: str) -> str | None:
    """Return the header that a name stands for, whatever its case and spacing."""
    headers = list(map(str, table.columns))
    alike = [one for one in headers if header_key(one) == header_key(name)]
    found = [one for one in headers if one == name] or alike
    if len(found) > 1:
        raise InputError(f"data.where: the table has two columns named {name!r}. Rename one.")
    return found[0] if found else None


def rows_where(table: pd.DataFrame, data: DataSpec, reader: Reader | None) -> pd.DataFrame:
    """Keep the rows that `data.where` asks for, by those of its columns that the table has.

    With a `reader`, it must match some rows. A column that it leaves with one value is dropped,
    unless the spec gives it a role.
    """
    columns = {name: own for name in data.where if (own := column_named(table, name))}
    if not columns:
        return table
    kept = np.all(
        [_matches(table[own], data.where[name], reader) for name, own in columns.items()], 0
    )
    if reader and not kept.any():
        raise InputError("data.where: no one row has all of those values.")
    if reader:
        reader.notes.append(f"`where` keeps {int(kept.sum()):,} of {pluralize(len(kept), 'row')}.")
    table = table.take(np.flatnonzero(kept))
    spent = [own for own in columns.values() if table[own].nunique(dropna=False) == 1]
    return table.drop(columns=[own for own in spent if own not in data.columns_named])


def _matches(column: pd.Series[Any], wanted: object, reader: Reader | None) -> Bools:
    place, is_negated = f"data.where.{column.name}", isinstance(wanted, Mapping)
    if isinstance(wanted, Mapping):
        wanted = wanted.get("not", wanted) if len(wanted) == 1 else wanted
    listed = list(wanted) if isinstance(wanted, list | tuple) else [wanted]
    if not listed or any(isinstance(one, Mapping | list | tuple) for one in listed):
        raise InputError(f"{place}: give a value, a list of values, or `{{not: VALUES}}`.")
    codes, distinct = factorized(column)
    present, values = [*map(_text, distinct), ""], list(map(_text, listed))
    found = np.isin(present, values)[codes]
    for value in sorted(set(values) - set(present)) if reader else ():
        # A newer table may well lack one of several, but a near miss is a slip of the pen.
        close = get_close_matches(
            value.lower(), {one.lower() for one in {*present} - {*values}}, 1, 0.75
        )
        if (close and not value.isdecimal()) or not (found.any() or is_negated):
            raise InputError(f"{place}: no row has {value!r}. {suggest(value, present[:-1])}")
        if reader:
            reader.notes.append(f"{place}: no row has {value!r}.")
    return np.asarray(found != is_negated)


def _text(value: object) -> str:
    if isinstance(value, pd.Timestamp) and value == value.normalize():
        return str(value.date())
    return "" if value is None else normalize("NFC", label(value)).strip()


def rows_of_frequency(table: pd.DataFrame, data: DataSpec, reader: Reader) -> pd.DataFrame:
    """Of a time column that mixes years, quarters and months, keep those of the `frequency`."""
    stated = Frequency.of(data.frequency or "1")
    if stated.unit != "month" or len(data.time_columns) > 1:
        return table
    kinds = _kinds(table[data.time_column])
    wanted = {1: "monthly", 3: "quarterly", 12: "yearly"}.get(stated.length)
    others = (kinds != wanted) & (kinds != "")
    if not others.any() or not (kinds == wanted).any():
        return table
    reader.notes.append(f"Left out, not being {wanted}: {pluralize(int(others.sum()), 'row')}.")
    return table.take(np.flatnonzero(~others))


def _kinds(times: pd.Series[Any]) -> Any:
    """For each row: whether its time names a month, a quarter or a year; or else ''."""
    codes, distinct = factorized(times)
    if not is_string_dtype(distinct.dtype) or len(distinct) > _MOST_PERIODS:
        return np.full(len(codes), "")
    texts = [label(one).strip() for one in distinct]
    lengths, kinds = list(map(length_named, texts)), np.full(len(texts) + 1, "", object)
    for kind, length in _LENGTHS.items():
        own = [at for at, one in enumerate(lengths) if one and one.kwds == length]
        if own and kind != "yearly":
            own = list(np.array(own)[read_dates([texts[at] for at in own]).times.notna()])
        kinds[own] = kind
    return kinds[codes]


def keys_that_keep(table: pd.DataFrame, time: str, good: Bools) -> str | None:
    """Return a line of the spec that leaves just the `good` rows, if one does."""
    for name, column in table.items() if good.any() else ():
        codes, distinct = factorized(column)
        own = np.unique(codes[good])
        is_told = len(own) <= _MOST_KINDS and own[0] >= 0 and not np.isin(codes[~good], own).any()
        if name != time and is_told and not str(name).startswith("Unnamed: "):
            values = [_quoted(label(distinct[code])) for code in own]
            shown = f"[{', '.join(values)}]" if values[1:] else values[0]
            return f"where: {{{_quoted(str(name))}: {shown}}}"
    kinds = _kinds(table[time])
    is_mixed = good.any() and len(set(kinds[good])) == 1 and "" not in kinds
    return (
        f"frequency: {kinds[good][0]}" if is_mixed and kinds[good][0] not in kinds[~good] else None
    )


def _quoted(text: str) -> str:
    is_plain = re.fullmatch(r"(?!(no|yes|on|off|null|true|false)$)[^\W\d][\w ]*", text, re.I)
    return text if is_plain else json.dumps(text, ensure_ascii=False)
