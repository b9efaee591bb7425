"""Medians and scales over (series, time) arrays, in which NaN is unknown."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from manycast import Bools, Floats, Ints

# What is added before the logarithm, so that zero has one: a share of the series' small values;
# and for counts a few more, since small ones vary widely by chance.
_OFFSET, _COUNTS_OFFSET = 0.01, 3


@dataclass(frozen=True)
class Scale:
    """A scale on which changes are relative: the logarithm, unless a series is ever negative."""

    unit: Floats
    """Each series' usual size, as (series, 1)."""
    offset: Floats
    """What is added before the logarithm, in those units."""
    is_log: Bools

    @classmethod
    def of(cls, values: Floats) -> Scale:
        sizes = np.where(values == 0, np.nan, np.abs(values))
        small, unit = np.hsplit(np.nan_to_num(quantile(sizes, [[0.02, 0.5]]), nan=1), 2)
        is_count = ~(values > np.floor(values)).any(axis=1, keepdims=True)
        offset = (_OFFSET * small + _COUNTS_OFFSET * is_count) / unit
        return cls(unit, offset, (values < 0).sum(axis=1, keepdims=True) == 0)

    def take(self, rows: Ints) -> Scale:
        return Scale(self.unit[rows], self.offset[rows], self.is_log[rows])

    def scaled(self, values: Floats) -> Floats:
        sized = values / self.unit
        return np.where(self.is_log, np.log(np.abs(sized) + self.offset), sized)

    def affine(self, change: Floats) -> tuple[Floats, Floats]:
        """The factor and the shift that move values by `change` on this scale."""
        factor = np.exp(change * self.is_log)
        return factor, self.unit * np.where(self.is_log, self.offset * (factor - 1), change)

    def moved(self, values: Floats, change: Floats) -> Floats:
        factor, shift = self.affine(change)
        return np.maximum(values * factor + shift, np.where(self.is_log, 0, -np.inf))


def neighbours(values: Floats, lags: Iterable[int]) -> Floats:
    """The values at each lag before every point, as (series, time, lag). Negative is after."""
    lags, length = list(lags), values.shape[1]
    found = np.full((*values.shape, len(lags)), np.nan, np.float32)
    for place, lag in enumerate(lags):
        if 0 <= lag < length:
            found[:, lag:, place] = values[:, : length - lag]
        elif -length < lag < 0:
            found[:, :lag, place] = values[:, -lag:]
    return found  # type: ignore[return-value]


def quantile(values: Floats, level: ArrayLike) -> Floats:
    """The quantile along the last axis, which is kept with a length of 1. NaN if all are."""
    ordered = np.sort(values, axis=-1)
    place = np.maximum((ordered == ordered).sum(axis=-1, keepdims=True) - 1, 0) * np.asarray(level)
    low, high = (
        np.take_along_axis(ordered, at(place).astype(int), -1) for at in (np.floor, np.ceil)
    )
    return np.asarray((low + high) / 2)


def median_at(values: Floats, lags: Iterable[int]) -> Floats:
    """The median of the values at these lags from each point, shaped like `values`."""
    return quantile(neighbours(values, lags), 0.5)[..., 0]
