"""What a parser implements, to turn a table as it was written into typed columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import pandas as pd

from manycast.contract.calendar import Ints
from manycast.contract.panel import Floats
from manycast.contract.report import ValidationReport
from manycast.contract.spec import DataSpec


class Parser:
    """Reads some ways of writing a table. Override only the methods that you need.

    For each step of reading, the installed parsers are asked in turn. A method returns None to
    leave the step to the next parser, so parsers work side by side.
    """

    priority: ClassVar[int] = 0
    """Higher is asked first. manycast's own parsers are below zero."""
    EMPTY_CELL: ClassVar[str] = "Unnamed: empty cell"
    """A boolean column that `reshape` may add, which marks the empty cells of a wide table."""

    def reshape(
        self, table: pd.DataFrame, data: DataSpec, reader: Reader
    ) -> tuple[pd.DataFrame, DataSpec] | None:
        """Return the table with a row per series and time, and `data` with its `time` set."""
        return None

    def holds(
        self,
        what: Literal["numbers", "dates", "clock times"],
        column: pd.Series[Any],
        missing: Sequence[object] | None,
    ) -> bool | None:
        """Say whether a column holds `what`, so that its role can be worked out.

        `missing` lists the values that the spec says are no value.
        """
        return None

    def join(
        self, columns: Sequence[pd.Series[Any]], data: DataSpec
    ) -> tuple[Ints, pd.Index[Any]] | None:
        """Join several time columns, such as a year and a month, into values for `times`.

        Return each row's index into the joined values (-1 if it is empty), and those values.
        """
        return None

    def times(
        self, values: pd.Index[Any], data: DataSpec, reader: Reader
    ) -> tuple[pd.Index[Any], str | None] | None:
        """Read a column's distinct values as timestamps or whole numbers, null where one is bad.

        Also return the value of `data.dates` that was worked out, or None. The index's name, if
        it has one, is the time zone of its times.
        """
        return None

    def length(self, text: str) -> pd.DateOffset | None:
        """Return the length of the period named by a text that this parser's `times` has read.

        None means an instant. With a length, a range that ends at `2024-Q1` includes March.
        """
        return None

    def numbers(
        self, columns: Sequence[pd.Series[Any]], data: DataSpec, reader: Reader
    ) -> Sequence[Floats | None] | None:
        """Read each column as (n_rows,) floats, or give None for one that is left to others."""
        return None

    def periods(
        self,
        times: pd.DatetimeIndex,
        codes: Ints,
        series: Ints,
        target: Floats,
        data: DataSpec,
        reader: Reader,
    ) -> tuple[pd.DatetimeIndex, Floats] | None:
        """Assign rows to the periods of `data.frequency`, in which `data.duplicates` merges them.

        `times` are distinct and sorted. `codes` (indexes into them), `series` and `target` are
        (n_rows,). Return the period's date for each of `times`, and the target to merge;
        or `times` itself if they date their periods already.
        """
        return None


@dataclass
class Reader(ValidationReport):
    """The parsers in the order that they are asked, with the `notes` and `problems` so far."""

    parsers: Sequence[Parser] = ()

    def ask(self, method: str, *arguments: Any) -> Any:
        """Call a method of each parser in turn, and return the first answer that is not None."""
        answers = (getattr(parser, method)(*arguments) for parser in self.parsers)
        return next((answer for answer in answers if answer is not None), None)

    def holds(
        self, what: str, column: pd.Series[Any], missing: Sequence[object] | None = None
    ) -> bool:
        """Say whether a column holds "numbers", "dates" or "clock times"."""
        return bool(self.ask("holds", what, column, missing))

    def numbers(self, columns: Sequence[pd.Series[Any]], data: DataSpec) -> list[Floats]:
        """Read each column as (n_rows,) floats, by the first parser that takes it."""
        found: dict[int, Floats] = {}
        for parser in self.parsers:
            left = [place for place in range(len(columns)) if place not in found]
            if left and (read := parser.numbers([columns[place] for place in left], data, self)):
                found |= {at: one for at, one in zip(left, read, strict=True) if one is not None}
        return [found[place] for place in range(len(columns))]
