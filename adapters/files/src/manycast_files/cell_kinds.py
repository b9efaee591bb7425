"""What a cell looks like, before anything is known of its column: a date, a number or a word."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from manycast_files.parsing.numbers import FLAG
from manycast_files.parsing.slots import without_footnote

Row = Sequence[str]

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DATE = re.compile(
    rf"\d{{1,4}}([-/.])\d\d?\1\d{{1,4}}.*|\d{{4}}[-/ ]?[mqw]?\d\d?|\d\d?/\d{{4}}"
    rf"|(0\d|1[0-2])\.(19|20)\d\d|q\d.\d+|.*\b{_MONTH}[-/ ]+\d.*|\d{{4}}[-/ ]{_MONTH}",
    re.I,
)
COMPACT_DATE = re.compile(r"(19|20)\d\d((0[1-9]|1[0-2])([0-3]\d)?)?")
_NUMBER = re.compile(rf"[\W]*\d[\d\W]*(e[-+]?\d+\W*)?{FLAG}?", re.I)
_NO_VALUE = re.compile(rf"\W*|na|n/a|#n/a|nan|null|none|:{FLAG}", re.I)


def is_value(cell: str) -> bool:
    """Whether it is a number or a date."""
    return bool(_NUMBER.fullmatch(cell := cell.strip()[:60]) or DATE.fullmatch(cell))


def is_word(cell: str) -> bool:
    """Whether it is neither a value nor a way of writing that there is none."""
    return not is_value(cell) and not _NO_VALUE.fullmatch(cell.strip())


def lists_dates(row: Row, after: Row) -> bool:
    """Whether it is the header of a table with a column per date."""

    def dates(cells: Row) -> int:
        cells = [without_footnote(cell.strip()[:60]) for cell in cells]
        compact = [cell for cell in cells if COMPACT_DATE.fullmatch(cell)]
        steps = np.diff(list(map(int, compact)))
        # Values near 2,000 may rise too, but not by the same step each time.
        if len(compact) > 2 and steps.all() and (len(compact[0]) > 4 or len(set(steps)) == 1):
            return len(compact)
        return sum(bool(DATE.fullmatch(cell)) and not cell.isdecimal() for cell in cells)

    return dates(row) >= 3 and 2 * dates(after) < dates(row)
