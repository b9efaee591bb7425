"""What a parser implements, to turn a table as it was written into a `Panel`."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal

import pandas as pd

from manycast.contract.calendar import Calendar
from manycast.contract.errors import ValidationReport
from manycast.contract.forecast import Future
from manycast.contract.panel import Bools, Floats, Panel
from manycast.contract.spec import DataSpec

Missing = Sequence[object] | None


@dataclass(frozen=True)
class ReadRequest:
    """What a table is being read for."""

    horizon: int
    """The number of steps that the future must have."""
    needed: slice
    """The steps for which known covariates must be given. Empty if nothing is to be forecast."""
    calendar: Calendar | None = None
    """A saved run's calendar, which the table must follow. With none, it is worked out."""
    folder: Path = Path()
    """What the paths under `data` are relative to."""


@dataclass(frozen=True)
class Grid:
    """A table laid out on a regular time grid."""

    spec: DataSpec
    """The spec's `data`, with the seasons and any other keys that were worked out."""
    history: Panel
    future: Future
    stopped: Bools
    """Which series have stopped, and so are not forecast, as (series,)."""
    time_type: Any
    """The type in which the user holds times: a dtype, or `datetime.date`."""
    merged: int
    """How many rows were added into others of the same series and time."""
    peers: Panel | None
    """What series with no history are forecast from, if not from this table's other series."""
    recorded: Floats | None = field(default=None, kw_only=True)
    """Where `data.exclude` has taken values out of `history`: its `values` with those left in."""
    remarks: Mapping[int, str] = field(default_factory=dict, kw_only=True)
    """Why a series is not forecast, by its row, if that is not for its silence."""


def longest_silence(
    horizon: int, seasons: tuple[int, ...], stopped_after: int | Literal["never"] | None = None
) -> int:
    """Return the most steps that a series may go unobserved before it is taken to have stopped.

    Pass the spec's `data.stopped_after`. With `never`, the result is longer than any series.

    >>> longest_silence(3, (12,)), longest_silence(3, (12,), stopped_after=30)
    (12, 30)
    """
    if stopped_after is None:
        return max(horizon, seasons[0])
    # Not infinity, which is the silence of a series with no value at all.
    return sys.maxsize if stopped_after == "never" else stopped_after


class Parser:
    """Reads some ways of writing a table. Override only the methods that you need.

    For each step of reading, the installed parsers are asked in turn. A method returns None to
    leave the step to the next parser, so parsers work side by side.
    """

    priority: ClassVar[int] = 0
    """Higher is asked first. manycast's own parsers are below zero."""

    def reshape(
        self, table: pd.DataFrame, data: DataSpec, reader: Reader
    ) -> tuple[pd.DataFrame, DataSpec] | None:
        """Return the table with a row per series and time, and `data` with its `time` set."""

    def roles(self, table: pd.DataFrame, data: DataSpec, reader: Reader) -> DataSpec | None:
        """Return `data` with the `id`, `time` and `target` of a long table filled in."""

    def grid(
        self, tables: list[pd.DataFrame], data: DataSpec, request: ReadRequest, reader: Reader
    ) -> Grid | None:
        """Lay out a long table and any future table, calling the methods below for their cells.

        To add a check of your own, append to `reader.problems` and return None.
        """

    def holds(self, what: str, column: pd.Series[Any], missing: Missing) -> bool | None:
        """Say whether a column holds "numbers", "dates" or "clock times", to settle its role.

        `missing` lists the values that the spec says are no value.
        """

    def times(
        self, values: pd.Index[Any], data: DataSpec, reader: Reader
    ) -> tuple[pd.Index[Any], str | None] | None:
        """Read a column's distinct values as timestamps or whole numbers, null where one is bad.

        Also return the value of `data.dates` that was worked out, or None. The index's name, if
        it has one, is the time zone of its times.
        """

    def length(self, text: str) -> pd.DateOffset | None:
        """Return the length of the period named by a text that this parser's `times` has read.

        None means an instant. With a length, a range that ends at `2024-Q1` includes March.
        """

    def numbers(
        self, columns: Sequence[pd.Series[Any]], data: DataSpec, reader: Reader
    ) -> Sequence[Floats | None] | None:
        """Read each column as (n_rows,) floats, or give None for one that is left to others."""


@dataclass
class Reader(ValidationReport):
    """The parsers in the order that they are asked, with the `notes` and `problems` so far."""

    parsers: Sequence[Parser] = ()
    decimal: str | None = None
    """The decimal mark of numbers that were not plain, which a run keeps for newer tables."""
    ids_guessed: bool = False
    """Whether the spec left the id columns to be worked out."""

    def ask(self, method: str, *arguments: Any) -> Any:
        """Call a method of each parser in turn, and return the first answer that is not None."""
        answers = (getattr(parser, method)(*arguments) for parser in self.parsers)
        return next((answer for answer in answers if answer is not None), None)

    def holds(self, what: str, column: pd.Series[Any], missing: Missing = None) -> bool:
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
