"""Keeps trees with linear leaves from extrapolating wildly."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from manycast import Floats, Options
from manycast_tabular.learner import Table

# How far a line may run past the training range, as a share of that range.
_REACH = 0.5


class Limits(Options):
    """The units of each number, and the range that it and the prediction may not leave."""

    units: tuple[float, ...]
    """One penalty on all slopes means something only if the numbers are of one size."""
    lows: tuple[float, ...]
    highs: tuple[float, ...]
    label: tuple[float, float]

    @classmethod
    def learn(cls, table: Table, label: Floats) -> Limits:
        units, ranges = [], []
        for index in table.positions("number"):
            known = table.matrix[~np.isnan(table.matrix[:, index]), index].astype(np.float64)
            known = known if len(known) else np.zeros(1)
            units.append(float(known.std()) or 1.0)
            ranges.append(_widened(known))
        low, high = _widened(label)
        return cls(
            units=tuple(units),
            lows=tuple(low for low, _ in ranges),
            highs=tuple(high for _, high in ranges),
            label=(low, high),
        )

    def held(self, table: Table) -> Table:
        matrix, numbers = table.matrix.copy(), table.positions("number")
        matrix[:, numbers] = np.clip(matrix[:, numbers], self.lows, self.highs) / self.units
        return replace(table, matrix=matrix)


def _widened(values: Floats) -> tuple[float, float]:
    reach = _REACH * np.ptp(values)
    return float(values.min() - reach), float(values.max() + reach)
