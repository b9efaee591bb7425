"""The parser that the files adapter announces."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pandas as pd

from manycast import DataSpec, Floats, Parser, Reader
from manycast_files.parsing.dates import length_named
from manycast_files.parsing.numbers import holds_numbers, read_numbers
from manycast_files.parsing.roles import with_roles
from manycast_files.parsing.shapes import long_table
from manycast_files.parsing.stamps import holds_clock, holds_dates, parse_times
from manycast_files.reading.grid import read_grid


class FilesParser(Parser):
    """Reads tables as people and spreadsheets write them.

    It answers every question, so it is asked after parsers that read just one way of writing.
    """

    priority = -10
    reshape = staticmethod(long_table)
    roles = staticmethod(with_roles)
    grid = staticmethod(read_grid)
    times = staticmethod(parse_times)
    length = staticmethod(length_named)

    def holds(self, what: str, column: pd.Series[Any], missing: Sequence[object] | None) -> bool:
        if what == "numbers":
            return holds_numbers(column, missing)
        return holds_dates(column) if what == "dates" else holds_clock(column)

    def numbers(
        self, columns: Sequence[pd.Series[Any]], data: DataSpec, reader: Reader
    ) -> list[Floats]:
        return read_numbers(columns, data, reader, narrow=True)
