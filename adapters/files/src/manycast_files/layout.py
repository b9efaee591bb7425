"""Finding the table among a file's first rows: what is title, what is header, where data starts."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd

from manycast import Bools, InputError, header_key, listing
from manycast_files.cell_kinds import DATE, Row, is_value, is_word, lists_dates
from manycast_files.cell_range import CellRange
from manycast_files.second_table import first_table

SAMPLED_ROWS = 300
_TIME_AMONG = 10  # columns, from the left
BLANK = re.compile(r"[\s,;]*")
_TIME_NAME = re.compile(r"^(ds|date|datum|fecha|time|year|quarter|month|week|day|period)", re.I)


class NoRows(InputError):
    """A file has a header and nothing under it."""


@dataclass(frozen=True)
class Hints:
    """What the spec says of the file."""

    text: Sequence[str] | None
    header: tuple[int, ...] | None
    """The numbers of the rows that name the columns, which may be none; or None if unstated."""
    columns: Sequence[str] | None
    cells: CellRange | None = None

    @property
    def above(self) -> int:
        """How many rows may come before those in which the table is looked for."""
        return max([self.cells.top - 1 if self.cells else 0, *(self.header or ())])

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
    cells: CellRange | None

    @classmethod
    def of(cls, rows: Sequence[Row], hints: Hints) -> Layout:
        filled = [index for index, row in enumerate(rows) if _count(row) and not _is_comment(row)]
        if not filled:
            raise InputError("there is no table in it.")
        if (last := max(hints.header or (0,))) > len(rows):
            raise InputError(f"`header` is {last}, and there are only {len(rows)} rows.")
        if hints.header is None:
            header, start = _found(rows, filled, hints)
            heads = [] if header is None else _with_neighbour(rows, header, start)
        else:
            heads, start = [number - 1 for number in hints.header], hints.above
            below = [index for index in filled if index >= start]
            if heads and (count := int(_described(_padded(rows, below)).sum())) > 1:
                start = below[count]
        names = _joined([rows[index] for index in heads])
        notes = []
        if not heads and not hints.columns:
            notes.append(
                "The file has no header, so its columns are numbered; `columns` names them."
            )
            names = [f"column {number}" for number in range(1, max(map(len, rows[start:])) + 1)]
        if skipped := [str(index + 1) for index in filled if index < start and index not in heads]:
            notes.append(
                f"Left out above the data: row{'s' * (len(skipped) > 1)} {listing(skipped, 9)}."
            )
        given = zip_longest(hints.columns or (), names, fillvalue="")
        return cls([ours or theirs for ours, theirs in given], start, notes, hints.cells)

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
        top, bottom = (self.cells.top, self.cells.bottom) if self.cells else (None, None)
        return first_table(table, top, bottom is not None)


def _is_blank(column: pd.Series[Any]) -> bool:
    return all(BLANK.fullmatch(str(value)) for value in column.dropna().unique())


def _count(row: Row) -> int:
    return sum(not BLANK.fullmatch(cell) for cell in row)


def _is_comment(row: Row) -> bool:
    return bool(row) and row[0].startswith("#") and _count(row) == 1


def _padded(rows: Sequence[Row], which: Sequence[int]) -> list[list[str]]:
    width = max(map(len, rows))
    return [[*rows[index], *[""] * (width - len(rows[index]))] for index in which]


def _described(rows: Sequence[Row]) -> Bools:
    """Flag the first rows that have a label of their own where later rows have a date."""

    def holds_dates(place: int) -> bool:
        # Bare digits may as well be ids.
        cells = [row[place].strip()[:60] for row in rows[len(rows) // 2 :]]
        return 2 * sum(bool(DATE.fullmatch(one)) and not one.isdecimal() for one in cells) > len(
            cells
        )

    dated = list(filter(holds_dates, range(min(len(rows[0]), _TIME_AMONG) if rows else 0)))
    labels = ["".join(row[place].strip() for place in dated) for row in rows]
    uses = Counter(labels)
    is_labelled = [
        not re.search(r"\d", label) and (uses[label] == 1 if label else not any(map(is_value, row)))
        for label, row in zip(labels, rows, strict=True)
    ]
    return np.logical_and.accumulate(np.array(is_labelled, bool)) & bool(dated)


def _joined(rows: Sequence[Row]) -> list[str]:
    """Name each column by its cells in several rows. An outer label holds until the next."""
    if len(rows) < 2:
        return [name.strip() for row in rows for name in row]
    *outer, inner = ([cell.strip() for cell in row] for row in _padded(rows, range(len(rows))))
    for row in outer:
        for at in range(1, len(row)):
            row[at] = row[at] or (row[at - 1] if inner[at] else "")
    # The columns before the first repeated name are labels, whatever stands above them.
    uses = Counter(filter(None, inner))
    labels = next((at for at, name in enumerate(inner) if uses[name] > 1), 0)
    return [
        cells[-1] if at < labels and cells[-1] else " / ".join(filter(None, cells))
        for at, cells in enumerate(zip(*outer, inner, strict=True))
    ]


def _with_neighbour(rows: Sequence[Row], header: int, start: int) -> list[int]:
    """The header's row; and one beside it, where only both together tell the columns apart."""

    def distinct(heads: Sequence[int]) -> int:
        return len(set(_joined([rows[index] for index in heads])) - {""})

    for heads in ([header - 1, header], [header, header + 1]):
        is_pair = heads[0] >= 0 and heads[1] < start and min(_count(rows[at]) for at in heads) > 1
        if is_pair and distinct(heads) > max(distinct([index]) for index in heads) + 1:
            return heads
    return [header]


def _found(rows: Sequence[Row], filled: list[int], hints: Hints) -> tuple[int | None, int]:
    """The header's index, if there is one, and that of the first row of data."""
    if len(filled) == 1:
        return filled[0], len(rows)
    cells = _padded(rows, filled)
    values = np.array([list(map(is_value, row)) for row in cells])
    words = np.array(
        [
            [not v and is_word(c) for c, v in zip(*pair, strict=True)]
            for pair in zip(cells, values, strict=True)
        ]
    )
    # Only the columns where most later rows have values tell a header from data.
    numeric = values[len(cells) // 2 :].sum(axis=0) > words[len(cells) // 2 :].sum(axis=0)
    valued, worded = values[:, numeric].sum(axis=1), words[:, numeric].sum(axis=1)
    counts = np.array(list(map(_count, cells)))
    # Under a row of names that is as full, a row like 2010, 2020, 2030 is data.
    is_first = counts > np.append(0, np.maximum.accumulate(counts * (worded > 0))[:-1])
    dated = is_first & np.array(list(map(lists_dates, cells, [*cells[1:], []])))
    # Statistics offices describe each column above the data: its unit, its first date, its size.
    described = _described(cells)
    if described.sum() > 2 and (counts[described] >= counts.max() - 1).sum() > 2:
        dated &= ~described
    is_data = (valued >= max(min(2, numeric.sum()), 1)) & (worded == 0) & ~dated
    first = next((at for at in np.flatnonzero(is_data) if is_data[at : at + 4].mean() > 0.5), 1)

    def likeness(at: int) -> tuple[Any, ...]:
        return (
            dated[at],
            not (valued[at] and any(map(DATE.fullmatch, cells[at]))),
            2 * worded[at] + valued[at] > numeric.sum(),
            len({cell for cell in cells[at] if not BLANK.fullmatch(cell)}) == counts[at],
            any(_TIME_NAME.match(cell.strip()) for cell in cells[at]),
            counts[at],
            at,
        )

    above = [at for at in range(first) if counts[at] > 1 or len(cells[0]) == 1]
    heads = [at for at, row in enumerate(cells) if hints.names_all(row)][:1]
    heads = heads or [at for at in above if worded[at] or dated[at] or not numeric.any()]
    if not heads:
        return None, filled[min(above, default=first)]
    header = max(heads, key=likeness)
    # Rows of units or notes may follow it. One with any value is data, however faulty.
    described &= described[header + 1 :].sum() > 1
    faulty = (at for at in range(header + 1, first) if valued[at] and not described[at])
    start = next(faulty, max(first, header + 1))
    return filled[header], [*filled, len(rows)][start]
