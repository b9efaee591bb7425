"""What the user asks for, and the words that come back."""

from collections.abc import Mapping, Sequence

import numpy as np

from manycast import InputError, Ints, Workbench
from manycast_files.lookup import Catalogue

Selection = Mapping[str, object] | str | int | None

_HOLIDAYS = ("holiday_", "holidays_")


def chosen_rows(bench: Workbench, series: Selection, place: str) -> Ints:
    """Return the rows of the series meant, less those that have stopped. None means all."""
    where = {} if series is None else series if isinstance(series, Mapping) else str(series)
    rows = Catalogue(bench.history).rows(where, place)
    if bench.stopped[rows].all():
        raise InputError(
            f"{place}: there is no forecast of {bench.history.name(rows[0])}, which has stopped. "
            "Choose another."
        )
    return rows[~bench.stopped[rows]]


def covariate_name(bench: Workbench, column: str) -> str:
    """Return a column's name as a driver. Those that `data.holidays` adds count as one."""
    data = bench.spec.data
    added = column in bench.history.known and column not in data.known
    return "holidays" if data.holidays and added and column.startswith(_HOLIDAYS) else column


def places_for(size: float) -> int:
    """Return the decimal places that show about four digits of numbers up to this size."""
    return int(np.clip(3 - np.floor(np.log10(size)), 0, 12)) if size > 0 else 0


def number(value: float, places: int, sign: str = "") -> str:
    """Format a number to a fixed count of decimal places. `sign` may be `+`."""
    return f"{value:{sign}z,.{places}f}"


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Lay rows out as lines of text, with names to the left and numbers to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(["", name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip()
        for name, *cells in rows
    ]
