"""The key `cells`: the part of a sheet or a text file that holds the table."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

_RANGE = re.compile(r"([A-Z]{0,3})([1-9]\d{0,6})?(?::([A-Z]{0,3})([1-9]\d{0,6})?)?")


def column_number(letters: str) -> int:
    """Return a column's number, from A, which is 1."""
    return sum((ord(letter) - 64) * 26**place for place, letter in enumerate(reversed(letters)))


@dataclass(frozen=True)
class CellRange:
    """Rows and columns as a spreadsheet numbers them, with both ends included. None is no end."""

    top: int
    bottom: int | None
    left: int
    right: int | None

    @classmethod
    def of(cls, text: str) -> CellRange:
        """Read `B5:N40`, `5:40`, `B:N`, `B5:N` or `B5`, or raise `ValueError`."""
        if not (found := _RANGE.fullmatch(re.sub(r"[\s$]", "", text).upper())) or not found[0]:
            raise ValueError(f"write a range such as B5:N40, or its first cell; got {text!r}.")
        left, top, right, bottom = found.groups("")
        one = cls(
            int(top or 1),
            int(bottom or 0) or None,
            column_number(left) or 1,
            column_number(right) or None,
        )
        if (one.bottom or one.top) < one.top or (one.right or one.left) < one.left:
            raise ValueError(f"give the top left cell first; got {text!r}.")
        return one

    def crop(
        self, rows: Iterable[Sequence[Any]], headers: Sequence[int], notes: list[str]
    ) -> Iterator[list[Any]]:
        """Yield the range's cells. Rows above it are blank, unless they are among `headers`."""
        for number, row in enumerate(rows, 1):
            cells = list(row[self.left - 1 : self.right])
            if not self.bottom or number <= self.bottom:
                yield cells if number >= self.top or number in headers else [""] * len(cells)
            elif any(cell != "" for cell in cells):
                notes.append(f"Left out below `cells`: row {number}, and any after it.")
                return
