"""A table as typed arrays, with an entry for each row."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from manycast import Bools, Calendar, Floats, Ints, first_and_last, series_name
from manycast_files.reading.times import Times

Place = Callable[[Ints], str]
"""Names some rows by their numbers in the user's tables."""


@dataclass(frozen=True)
class Rows:
    """A table's rows as typed arrays, before they are laid out on a grid."""

    series: Ints
    ticks: Ints
    """They may have 32 bits."""
    target: Floats
    """Like the covariates, it may be in single precision."""
    recorded: Bools
    """Whether the table itself has the row, and not only the future table."""
    covariates: dict[str, Floats]
    keys: pd.DataFrame
    categories: dict[str, tuple[str, ...]]
    calendar: Calendar
    times: Times
    merged: int = 0
    """How many rows were added into others of the same series and time."""
    blanks: bool = False
    """Whether it was a wide table with empty cells, which are that shape's absent rows."""

    def select(self, which: Ints | Bools) -> Rows:
        if which.dtype == bool and which.all():
            return self
        return replace(
            self,
            series=self.series[which],
            ticks=self.ticks[which],
            target=self.target[which],
            recorded=self.recorded[which],
            covariates={name: column[which] for name, column in self.covariates.items()},
        )

    def place(self, row: int) -> str:
        """One row, as a message shows it."""
        when = self.calendar.label(self.ticks[row])
        return f"{series_name(self.keys, self.series[row])} at {when}"

    def per_series(self, ufunc: np.ufunc, column: Any, empty: float) -> Any:
        """Reduce a value per row to a value per series."""
        result, filled = np.full(len(self.keys), empty), np.diff(self._offsets) > 0
        if len(column):
            result[filled] = ufunc.reduceat(column, self._offsets[:-1][filled])
        return result

    def count(self, which: Bools) -> Ints:
        """How many of each series' rows are marked. It is quick if most are."""
        return np.diff(self._offsets - np.searchsorted(np.flatnonzero(~which), self._offsets))

    def span(self, which: Bools, none: int) -> tuple[Ints, Ints]:
        """Each series' first and last tick among some rows; with none, `none` and `-none`."""
        first, last = first_and_last(which, self._offsets)
        found = first >= 0
        starts, ends = self.ticks[np.array([first, last])].astype(np.int64)
        return np.where(found, starts, none), np.where(found, ends, -none)

    def spread_out(self, per_series: Ints) -> Ints:
        """A value per series, to compare with each of its rows."""
        if per_series.min() == per_series.max():
            return per_series[:1]
        return np.repeat(per_series, np.diff(self._offsets))

    def bare(self) -> Rows:
        """Without the covariates, which are costly to select from."""
        return replace(self, covariates={})

    @cached_property
    def _offsets(self) -> Ints:
        return np.searchsorted(self.series, np.arange(len(self.keys) + 1, dtype=self.series.dtype))


def run_starts(*arrays: Ints) -> Ints:
    """Where each run of equal entries begins."""
    changed = np.zeros(max(len(arrays[0]), 1), bool)
    changed[0] = True
    for array in arrays:
        changed[1:] |= array[1:] != array[:-1]
    return np.flatnonzero(changed)
