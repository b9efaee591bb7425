"""Finding the table among a file's first rows: what is title, what is header, where data starts."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd

from manycast import InputError, header_key

SAMPLED_ROWS = 300
BLANK = re.compile(r"[\s,;]*")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"\d{{1,4}}([-/.])\d\d?\1\d{{1,4}}.*|\d{{4}}[-/ ]?[mqw]?\d\d?|\d\d?/\d{{4}}"
    rf"|q\d.\d+|.*\b{_MONTH}[-/ ]+\d.*",
    re.I,
)
_COMPACT_DATE = re.compile(r"(19|20)\d\d((0[1-9]|1[0-2])([0-3]\d)?)?")
_NUMBER = re.compile(r"[\W]*\d[\d\W]*(e[-+]?\d+\W*)?", re.I)
_NO_VALUE = re.compile(r"\W*|na|n/a|#n/a|nan|null|none", re.I)
_TIME_NAME = re.compile(r"^(ds|date|datum|fecha|time|year|quarter|month|week|day|period)", re.I)

Row = Sequence[str]


class NoRows(InputError):
    """A file has a header and nothing under it."""


@dataclass(frozen=True)
class Hints:
    """What the spec says of the file."""

    text: Sequence[str] | None
    header: int | None
    columns: Sequence[str] | None

    def is_text(self, name: str) -> bool:
        return self.text is None or header_key(name) in map(header_key, self.text)

    def names_all(self, row: Row) -> bool:
        return bool(self.text) and set(map(header_key, self.text or ())) <= set(
            map(header_key, row)
        )


@dataclass(frozen=True)
class Layout:
    """A table's column names, and the row on which its data starts."""

    names: list[str]
    start: int
    """How many rows come before the data."""
    notes: list[str]

    @classmethod
    def of(cls, rows: Sequence[Row], hints: Hints) -> Layout:
        filled = [index for index, row in enumerate(rows) if _count(row) and not _is_comment(row)]
        if not filled:
            raise InputError("there is no table in it.")
        if hints.header is not None and hints.header > len(rows):
            raise InputError(f"`header` is {hints.header}, and there are only {len(rows)} rows.")
        header, start = hints.header - 1 if hints.header else None, hints.header or 0
        if hints.header is None:
            header, start = _found(rows, filled, hints)
        names = [] if header is None else [name.strip() for name in rows[header]]
        notes = []
        if header is None and not hints.columns:
            notes.append(
                "The file has no header, so its columns are numbered; `columns` names them."
            )
            names = [f"column {number}" for number in range(1, max(map(len, rows[start:])) + 1)]
        if skipped := [str(index + 1) for index in filled if index < start and index != header]:
            notes.append(
                f"Left out above the data: row{'s' * (len(skipped) > 1)} {', '.join(skipped[:9])}."
            )
        given = zip_longest(hints.columns or (), names, fillvalue="")
        return cls([ours or theirs for ours, theirs in given], start, notes)

    def framed(self, columns: Sequence[pd.Series[Any]], numbers: pd.Index[Any]) -> pd.DataFrame:
        """The cells under their names and their rows' `numbers`, less empty rows and columns."""
        names = [*self.names, *[""] * (len(columns) - len(self.names))]
        kept = [
            (f"Unnamed: {place}" if BLANK.fullmatch(name) else name, column)
            for place, (name, column) in enumerate(zip(names, columns, strict=False))
            if not (BLANK.fullmatch(name) and _is_blank(column))
        ]
        table = pd.DataFrame(dict(enumerate(column for _, column in kept)), copy=False)
        table.index = numbers[: len(table)]
        if kept and all(column.hasnans for _, column in kept):
            table = table.dropna(how="all")
        table.columns = pd.Index([name for name, _ in kept])
        table.attrs = {"numbered": True, "notes": list(self.notes)}
        return table


def _is_blank(column: pd.Series[Any]) -> bool:
    return all(BLANK.fullmatch(str(value)) for value in column.dropna().unique())


def _count(row: Row) -> int:
    return sum(not BLANK.fullmatch(cell) for cell in row)


def _is_comment(row: Row) -> bool:
    return bool(row) and row[0].startswith("#") and _count(row) == 1


def _is_value(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell := cell.strip()[:60]) or _DATE.fullmatch(cell))


def _found(rows: Sequence[Row], filled: list[int], hints: Hints) -> tuple[int | None, int]:
    """The header's index, if there is one, and that of the first row of data."""
    if len(filled) == 1:
        return filled[0], len(rows)
    width = max(map(len, rows))
    cells = [[*rows[index], *[""] * (width - len(rows[index]))] for index in filled]
    values = np.array([list(map(_is_value, row)) for row in cells])
    words = ~values & np.array([[not _NO_VALUE.fullmatch(c.strip()) for c in row] for row in cells])
    # Only the columns where most later rows have values tell a header from data.
    numeric = values[len(cells) // 2 :].sum(axis=0) > words[len(cells) // 2 :].sum(axis=0)
    valued, worded = values[:, numeric].sum(axis=1), words[:, numeric].sum(axis=1)
    counts = np.array(list(map(_count, cells)))
    # Under a row of names that is as full, a row like 2010, 2020, 2030 is data.
    is_first = counts > np.append(0, np.maximum.accumulate(counts * (worded > 0))[:-1])
    dated = is_first & np.array(list(map(_lists_dates, cells, [*cells[1:], []])))
    is_data = (valued >= max(min(2, numeric.sum()), 1)) & (worded == 0) & ~dated
    first = next((at for at in np.flatnonzero(is_data) if is_data[at : at + 4].mean() > 0.5), 1)

    def likeness(at: int) -> tuple[Any, ...]:
        return (
            dated[at],
            not (valued[at] and any(map(_DATE.fullmatch, cells[at]))),
            2 * worded[at] + valued[at] > numeric.sum(),
            any(_TIME_NAME.match(cell.strip()) for cell in cells[at]),
            counts[at],
            at,
        )

    above = [at for at in range(first) if counts[at] > 1 or width == 1]
    heads = [at for at, row in enumerate(cells) if hints.names_all(row)][:1]
    heads = heads or [at for at in above if worded[at] or dated[at] or not numeric.any()]
    if not heads:
        return None, filled[min(above, default=first)]
    header = max(heads, key=likeness)
    # Rows of units or notes may follow it. One with any value is data, however faulty.
    start = next((at for at in range(header + 1, first) if valued[at]), max(first, header + 1))
    return filled[header], [*filled, len(rows)][start]


def _lists_dates(row: Row, after: Row) -> bool:
    """Whether it is the header of a table with a column per date."""

    def dates(cells: Row) -> int:
        cells = [cell.strip()[:60] for cell in cells]
        compact = [cell for cell in cells if _COMPACT_DATE.fullmatch(cell)]
        steps = np.diff(list(map(int, compact)))
        # Values near 2,000 may rise too, but not by the same step each time.
        if len(compact) > 2 and steps.all() and (len(compact[0]) > 4 or len(set(steps)) == 1):
            return len(compact)
        return sum(bool(_DATE.fullmatch(cell)) and not cell.isdecimal() for cell in cells)

    return dates(row) >= 3 and 2 * dates(after) < dates(row)
