"""Telling where a file's first table ends and another begins."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pandas as pd

from manycast import Bools, InputError, Ints, header_key, label
from manycast_files.cell_kinds import is_value, is_word, lists_dates
from manycast_files.parsing.columns import rows_of

# Looking further would slow down a file that has a blank line after each row.
_MOST_BREAKS, _MOST_COLUMNS = 300, 30
_FEWEST_ROWS = 3


def first_table(table: pd.DataFrame, top: int | None, has_end: bool) -> pd.DataFrame:
    """Return a file's rows without any repeats of the header, refusing a second table.

    If `cells` has given the `top` row, a second table is left out instead. If it `has_end` as
    well, no second table is looked for.
    """
    notes = table.attrs["notes"]
    if not has_end and (start := _second_start(table)) is not None:
        number, words = table.index[start], " ".join(_texts(table, [start])[0]).strip()[:40]
        if top is None:
            raise InputError(
                f"row {number} starts a second table ({words!r}). Under `data`, write `cells: A1` "
                f"to read the first, or `cells: A{number}` to read that one."
            )
        notes.append(f"Left out as another table: row {number}, and all after it.")
        table = table.iloc[:start]
    if (repeats := _header_repeats(table)) and any(map(is_value, _texts(table, [0])[0])):
        notes.append(f"Left out as a repeat of the header: {rows_of(table, repeats)}.")
        table = table.take(np.delete(np.arange(len(table)), repeats))
    table.attrs["notes"] = notes
    return table


def _texts(table: pd.DataFrame, rows: Any) -> list[list[str]]:
    cells = table.iloc[rows, :_MOST_COLUMNS].astype(object).to_numpy()
    return [["" if pd.isna(cell) else label(cell).strip() for cell in row] for row in cells]


def _is_header(row: list[str], names: list[str]) -> bool:
    pairs = [pair for pair in zip(row, names, strict=False) if not pair[1].startswith("Unnamed: ")]
    return len(pairs) > 1 and all(header_key(cell) == header_key(name) for cell, name in pairs)


def _header_repeats(table: pd.DataFrame) -> list[int]:
    """As where files have been joined end to end."""
    names = list(map(str, table.columns))
    for place, name in enumerate(names[:_MOST_COLUMNS]):
        column = table.iloc[:, place]
        if column.dtype.kind == "O" and not name.startswith("Unnamed: "):
            rows = np.flatnonzero(column.isin([name, f"\ufeff{name}"]))
            texts = ([cell.lstrip("\ufeff") for cell in row] for row in _texts(table, rows))
            return [int(at) for at, row in zip(rows, texts, strict=True) if _is_header(row, names)]
    return []


def _titles(table: pd.DataFrame) -> Bools:
    """Flag the rows that have one cell, of words."""
    found = np.zeros(len(table), bool)
    if table.shape[1] > 1 and sum(not column.hasnans for _, column in table.items()) <= 1:
        lone = np.flatnonzero(table.notna().sum(axis=1) == 1)[: 20 * _MOST_BREAKS]
        texts = ("".join(row) for row in _texts(table, lone))
        found[lone] = [bool(re.search(r"[^\W\d]{3}", one)) and not is_value(one) for one in texts]
    return found


def _second_start(table: pd.DataFrame) -> int | None:
    """The place of a header that follows a blank row or a title, or that of the title."""
    titles, names = _titles(table), list(map(str, table.columns))
    has_gaps = len(table) and table.index[-1] - table.index[0] >= len(table)
    if not (has_gaps or titles.any()):
        return None
    breaks = np.flatnonzero(((np.diff(table.index) > 1) | titles[:-1]) & ~titles[1:]) + 1
    first = _texts(table, np.flatnonzero(~titles)[:_FEWEST_ROWS])
    valued = np.flatnonzero(np.any([list(map(is_value, row)) for row in first], axis=0))
    for at in breaks[:_MOST_BREAKS].tolist():
        row, *after = _texts(table, slice(at, at + 1 + _FEWEST_ROWS))
        if not after or not any(map(is_value, after[0])):
            continue
        if _is_header(row, names):
            # With no title, it is the same table going on, unless its rows start over.
            is_other = titles[at - 1] or _keys(after[0], names) == _keys(first[0], names)
        else:
            is_other = len(valued) > 0 and _heads_others(row, after, valued)
        if is_other:
            while at > 1 and titles[at - 1]:
                at -= 1
            return int(at)
    return None


def _keys(row: list[str], names: list[str]) -> list[str]:
    """The cells that say which row it is: all but those under dates, or else all but the last."""
    keys = [cell for cell, name in zip(row, names, strict=False) if not is_value(name)]
    return keys if len(keys) < len(row) else row[:-1]


def _heads_others(row: list[str], after: list[list[str]], valued: Ints) -> bool:
    """Whether it has dates across, or only words where the first table has values."""
    if lists_dates(row, after[0]):
        return True
    # Remarks at the foot have values too, but not where the table's rows start with one.
    is_long = len(after) == _FEWEST_ROWS and all(is_value(one[valued[0]]) for one in after)
    own = [row[place] for place in valued]
    words = set(filter(is_word, row))
    is_named = len(words) > 1 and len(words) == sum(map(is_word, row))
    return is_long and is_named and any(map(is_word, own)) and not any(map(is_value, own))
