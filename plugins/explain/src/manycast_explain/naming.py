"""What the user asks for, and the words that come back."""

from collections.abc import Mapping, Sequence

import numpy as np

from manycast import InputError, Ints, Workbench

Selection = Mapping[str, object] | str | int | None

_HOLIDAYS = ("holiday_", "holidays_")


def chosen_rows(bench: Workbench, series: Selection, place: str) -> Ints:
    """The series meant, less those that have stopped. None is all."""
    where = {} if series is None else series if isinstance(series, Mapping) else str(series)
    rows = bench.rows(where, place)
    if bench.stopped[rows].all():
        raise InputError(
            f"{place}: there is no forecast of {bench.history.name(rows[0])}, which has stopped. "
            "Choose another."
        )
    return rows[~bench.stopped[rows]]


def covariate_name(bench: Workbench, column: str) -> str:
    """The columns that `data.holidays` adds are one driver."""
    data = bench.spec.data
    added = column in bench.history.known and column not in data.known
    return "holidays" if data.holidays and added and column.startswith(_HOLIDAYS) else column


def places_for(size: float) -> int:
    """Decimal places that show about four digits of numbers up to this size."""
    return int(np.clip(3 - np.floor(np.log10(size)), 0, 12)) if size > 0 else 0


def number(value: float, places: int, sign: str = "") -> str:
    return f"{value:{sign}z,.{places}f}"


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Names to the left, and numbers to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(["", name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip()
        for name, *cells in rows
    ]
