"""One series as the library needs it: plain float64 arrays, with regressors that it can use."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from manycast import Floats

Columns = Mapping[str, Floats]


class Unfit(Exception):
    """This model cannot forecast this series. The message is the reason that is recorded."""


@dataclass(frozen=True, eq=False)
class Series:
    """One series' values and known covariates, each with a value per step."""

    values: Floats
    known: Columns
    """Known covariates over the history, by name."""

    def __len__(self) -> int:
        return len(self.values)

    def same_as(self, other: Series) -> bool:
        return (
            np.array_equal(self.values, other.values)
            and self.known.keys() == other.known.keys()
            and all(np.array_equal(self.known[name], other.known[name]) for name in self.known)
        )


@dataclass(frozen=True)
class Regressors:
    """The covariates that one series can be regressed on, each with a shift and a scale."""

    units: Mapping[str, tuple[float, float]]

    @classmethod
    def choose(cls, series: Series) -> Regressors:
        """Leave out each column that a constant and the columns named before it explain."""
        units: dict[str, tuple[float, float]] = {}
        basis = np.empty((0, len(series)))
        for name, column in sorted(series.known.items()):
            if np.ptp(column) == 0:
                continue
            centre, spread = float(column.mean()), float(column.std())
            rest = (column - centre) / spread
            rest -= basis.T @ (basis @ rest)
            if rest.std() < 1e-6:
                continue
            basis = np.vstack([basis, rest / np.linalg.norm(rest)])
            # The library's optimisers take steps of one absolute size in every coefficient.
            ordinary = 1e-3 < spread < 1e3 and abs(centre) < 100 * spread
            units[name] = (0.0, 1.0) if ordinary else (centre, spread)
        if 2 * len(units) > len(series):
            raise Unfit("too short for its covariates")
        return cls(units)

    def matrix(self, columns: Columns) -> Floats | None:
        """The chosen columns side by side, in one order: the library matches them by position."""
        if not self.units:
            return None
        return np.column_stack(
            [(columns[name] - shift) / scale for name, (shift, scale) in self.units.items()]
        )
