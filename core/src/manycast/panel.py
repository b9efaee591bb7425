"""What a model is given: a `Panel` of histories and the `Future` to forecast."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from manycast.calendar import Calendar, Ints

if TYPE_CHECKING:
    from manycast.forecast import Forecast

Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
Columns = Mapping[str, Floats]

# Temporary arrays of this many points stay in the processor's cache.
_BATCH_POINTS = 250_000


@dataclass(frozen=True, eq=False)
class Panel:
    """Many series on a regular grid, end to end in one array. NaN is an unknown value.

    Series `i` is `values[offsets[i]:offsets[i + 1]]`. It may be empty, and its last point is its
    origin. Panels share memory with each other, so never write to their arrays.
    """

    values: Floats
    offsets: Ints
    keys: pd.DataFrame
    """The user's id columns, a row per series."""
    origins: Ints
    """The calendar's tick at each series' last point."""
    calendar: Calendar = field(default_factory=Calendar)
    shared: bool = True
    """Whether the series share one origin. If not, their dates are unrelated."""
    known: Columns = field(default_factory=dict)
    """Covariates known in advance, each shaped like `values`."""
    past: Columns = field(default_factory=dict)
    """Covariates known only up to the origin, each shaped like `values`."""
    static: Columns = field(default_factory=dict)
    """A value per series."""
    categories: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The labels of each categorical covariate, whose column holds indexes into them."""

    @classmethod
    def of(cls, series: Sequence[ArrayLike]) -> Panel:
        """A panel of plain arrays, on integer time, that all end at 0."""
        arrays = [np.asarray(values, np.float64) for values in series]
        return cls(
            np.concatenate(arrays),
            offsets_of(np.array([len(values) for values in arrays])),
            pd.DataFrame({"series": range(len(arrays))}),
            np.zeros(len(arrays), np.int64),
        )

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def span(self, index: int) -> slice:
        """Where one series lies in `values`, and in each known or past column."""
        return slice(self.offsets[index], self.offsets[index + 1])

    def series(self, index: int) -> Floats:
        return self.values[self.span(index)]

    @cached_property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    @cached_property
    def observed(self) -> Ints:
        """How many values each series has that are not NaN."""
        missing = np.searchsorted(np.flatnonzero(np.isnan(self.values)), self.offsets)
        return self.lengths - np.diff(missing)

    @cached_property
    def ids(self) -> list[str]:
        """A text per series that names it in any table, whatever the order or column types."""
        if self.keys.columns.empty:
            return ["[]"] * len(self)
        columns = (map(str, self.keys[name]) for name in self.keys)
        return [json.dumps(row) for row in zip(*columns, strict=True)]

    def name(self, index: int) -> str:
        """One series, as a message shows it."""
        return series_name(self.keys, index)

    def spread_out(self, per_series: ArrayLike) -> Floats:
        """Repeat a value per series to the shape of `values`."""
        return np.repeat(np.asarray(per_series, np.float64), self.lengths)

    def reduce(self, ufunc: np.ufunc, column: ArrayLike, empty: float = np.nan) -> Floats:
        """Reduce a column shaped like `values` to a value per series, as with `np.fmax`."""
        result = np.full(len(self), empty, np.float64)
        filled = self.lengths > 0
        if filled.any():
            result[filled] = ufunc.reduceat(column, self.offsets[:-1][filled], dtype=np.float64)
        return result

    def mean(self, column: Floats) -> Floats:
        """Each series' mean of a column shaped like `values`, skipping NaN."""
        present = ~np.isnan(column)
        total = self.reduce(np.add, np.where(present, column, 0))
        return ratio(total, self.reduce(np.add, present))

    def steps_to_origin(self) -> Ints:
        """For each point, how many steps it lies before its series' origin."""
        return np.repeat(self.offsets[1:] - 1, self.lengths) - np.arange(len(self.values))

    def ticks(self) -> Ints:
        """The calendar's tick at each point."""
        return np.repeat(self.origins, self.lengths) - self.steps_to_origin() * self.calendar.step

    def future_ticks(self, horizon: int) -> Ints:
        """The ticks that follow each origin, as (series, horizon)."""
        return self.origins[:, None] + np.arange(1, horizon + 1) * self.calendar.step

    def last(self, count: int, column: Floats | None = None) -> Floats:
        """The last points of `values` or another column, as (series, count), NaN-padded."""
        index = self.offsets[1:, None] + np.arange(-count, 0)
        inside = index >= self.offsets[:-1, None]
        result = np.full(index.shape, np.nan)
        result[inside] = (self.values if column is None else column)[index[inside]]
        return result

    def changes(self, lags: ArrayLike) -> Floats:
        """Each value less the one `lags` steps before it: one lag, or one per series."""
        lags, values = np.broadcast_to(lags, len(self)), self.values
        distinct, changes = np.unique(lags).tolist(), np.full(len(values), np.nan)
        for lag in distinct:
            own = True if len(distinct) == 1 else np.repeat(lags == lag, self.lengths)[lag:]
            earlier = values[: max(len(values) - lag, 0)]
            np.subtract(values[lag:], earlier, out=changes[lag:], where=own)
        changes[_runs(self.offsets[:-1], np.minimum(lags, self.lengths))] = np.nan
        return changes

    def silence(self) -> Floats:
        """Steps from each series' last observed value to its origin; infinite if it has none."""
        if self.lengths.all() and not np.isnan(self.values[self.offsets[1:] - 1]).any():
            return np.zeros(len(self))
        _, last = first_and_last(~np.isnan(self.values), self.offsets)
        return np.where(last < 0, np.inf, self.offsets[1:] - 1 - last)

    def in_batches(self, function: Callable[[Panel], Floats]) -> Floats:
        """A result by series, worked out a few at a time so that temporary arrays stay small."""
        rows = batches_of(self.lengths, 8 * _BATCH_POINTS)
        return np.concatenate([function(self.take(some)) for some in rows])

    def take(self, rows: Ints) -> Panel:
        """The given series, in the given order."""
        if len(rows) == len(self) and np.array_equal(rows, np.arange(len(self))):
            return self
        return replace(
            self._slice(self.offsets[rows], self.lengths[rows]),
            keys=self.keys.iloc[rows].reset_index(drop=True),
            origins=self.origins[rows],
            static={name: column[rows] for name, column in self.static.items()},
        )

    def cut(self, steps: int) -> Panel:
        """The panel as it stood `steps` earlier. It holds copies, and nothing later."""
        if steps == 0:
            return self
        earlier = self._slice(self.offsets[:-1], np.maximum(self.lengths - steps, 0))
        return replace(earlier, origins=self.origins - steps * self.calendar.step)

    def tail(self, count: int | Ints | None) -> Panel:
        """At most the last `count` points: one number, one per series, or None for all."""
        if count is None or (count >= self.lengths).all():
            return self
        lengths = np.minimum(self.lengths, count)
        return self._slice(self.offsets[1:] - lengths, lengths)

    def _slice(self, starts: Ints, lengths: Ints) -> Panel:
        offsets, old = offsets_of(lengths), [self.values, *self.known.values(), *self.past.values()]
        new = [np.empty(offsets[-1], column.dtype) for column in old]
        for rows in batches_of(lengths, _BATCH_POINTS) if len(lengths) else ():
            index = _runs(starts[rows], lengths[rows])
            for source, column in zip(old, new, strict=True):
                column[offsets[rows[0]] : offsets[rows[-1] + 1]] = source[index]
        return replace(
            self,
            values=new[0],
            offsets=offsets,
            known=dict(zip(self.known, new[1:], strict=False)),
            past=dict(zip(self.past, new[1 + len(self.known) :], strict=True)),
        )


@dataclass(frozen=True, eq=False)
class Future:
    """The steps to forecast, for the series of one panel, in its order."""

    horizon: int
    known: Columns = field(default_factory=dict)
    """The panel's known covariates over the horizon, each as (series, horizon)."""
    forecasts: Mapping[str, Forecast] = field(default_factory=dict)
    """For a model with `members`: each member's forecast of these steps."""

    @classmethod
    def none(cls, history: Panel) -> Future:
        """No steps at all, as at a fit."""
        return cls(0, dict.fromkeys(history.known, np.empty((len(history), 0))))

    def take(self, rows: Ints) -> Future:
        return Future(
            self.horizon,
            {name: column[rows] for name, column in self.known.items()},
            {name: forecast.take(rows) for name, forecast in self.forecasts.items()},
        )


def _runs(starts: Ints, lengths: Ints) -> Ints:
    """The indexes of runs with these starts and lengths, end to end."""
    offsets = offsets_of(lengths)
    return np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])


def batches_of(sizes: Ints, most: int) -> list[Ints]:
    """The indexes of `sizes`, in runs whose sizes add up to about `most`."""
    filled = (np.cumsum(sizes) - sizes) // most
    return np.split(np.arange(len(sizes)), np.flatnonzero(np.diff(filled)) + 1)


def first_and_last(flags: Bools, offsets: Ints) -> tuple[Ints, Ints]:
    """The index of the first and of the last flag between each two offsets, or -1."""
    # Only the edges of runs of flags are listed, since most points tend to have one.
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    begins, ends = np.append(edges[::2], len(flags)), np.append(0, edges[1::2])
    first = np.maximum(begins[np.searchsorted(ends[1:], offsets[:-1], "right")], offsets[:-1])
    last = np.minimum(ends[np.searchsorted(begins[:-1], offsets[1:])], offsets[1:]) - 1
    found = first < offsets[1:]
    return np.where(found, first, -1), np.where(found, last, -1)


def offsets_of(lengths: Ints) -> Ints:
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)


def ratio(top: ArrayLike, bottom: ArrayLike) -> Floats:
    """`top / bottom`, and NaN where `bottom` is zero."""
    quotient: Floats = np.divide(top, np.where(np.equal(bottom, 0), np.nan, bottom))
    return quotient


def series_name(keys: pd.DataFrame, index: int) -> str:
    values = {name: keys[name].iloc[index] for name in keys}
    parts = [f"{name}={str(value)!r}" for name, value in values.items() if not pd.isna(value)]
    return f"series {' '.join(parts)}" if parts else "the series"
