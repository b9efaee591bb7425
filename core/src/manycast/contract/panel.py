"""What a model is given: a `Panel`, which holds the history of many series."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from manycast.contract.calendar import Calendar

Floats = NDArray[np.float64]
"""An array of values, in which NaN is unknown."""
Ints = NDArray[np.int64]
"""An array of whole numbers, such as rows or ticks."""
Bools = NDArray[np.bool_]
"""An array of flags."""
Columns = Mapping[str, Floats]

# Temporary arrays of this many points stay in the processor's cache.
_BATCH_POINTS = 250_000


@dataclass(frozen=True, eq=False)
class Panel:
    """Many series on a regular time grid, end to end in one array. NaN is an unknown value.

    Series `i` is `values[offsets[i]:offsets[i + 1]]`. It may be empty. Its last point is its
    origin, from which it is forecast. Panels share memory, so never write to their arrays.

    >>> panel = Panel.of([[1, 2, 3], [4]])
    >>> len(panel), panel.values.tolist(), panel.offsets.tolist()
    (2, [1.0, 2.0, 3.0, 4.0], [0, 3, 4])
    """

    values: Floats
    """The target of every series, end to end, as (point,)."""
    offsets: Ints
    """Where each series starts in `values`, and where the last one ends, as (series + 1,)."""
    keys: pd.DataFrame
    """The user's id columns, a row per series."""
    origins: Ints
    """The calendar's tick at each series' last point, as (series,)."""
    calendar: Calendar = field(default_factory=Calendar)
    """Converts between ticks and times."""
    shared: bool = True
    """Whether the series share one origin. If not, their dates are unrelated."""
    known: Columns = field(default_factory=dict)
    """Covariates known in advance, each shaped like `values`."""
    past: Columns = field(default_factory=dict)
    """Covariates known only up to the origin, each shaped like `values`."""
    static: Columns = field(default_factory=dict)
    """Covariates with one value for each series, each as (series,)."""
    categories: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The labels of each categorical covariate, whose column holds indexes into them."""

    @classmethod
    def of(cls, series: Sequence[ArrayLike]) -> Panel:
        """Make a panel from plain arrays, on integer time, with every series ending at 0.

        >>> Panel.of([[1, 2, 3], [4]]).lengths.tolist()
        [3, 1]
        """
        arrays = [np.asarray(values, np.float64) for values in series]
        offsets = offsets_of(np.array([len(values) for values in arrays]))
        keys = pd.DataFrame({"series": range(len(arrays))})
        return cls(np.concatenate(arrays), offsets, keys, origins=np.zeros(len(arrays), np.int64))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def span(self, index: int) -> slice:
        """Return the slice of `values`, or of a known or past column, that holds one series.

        >>> panel = Panel.of([[1, 2, 3], [4]])
        >>> panel.values[panel.span(1)].tolist()
        [4.0]
        """
        return slice(self.offsets[index], self.offsets[index + 1])

    def series(self, index: int) -> Floats:
        """Return one series' values, oldest first, as (length,).

        >>> Panel.of([[1, 2, 3], [4]]).series(0).tolist()
        [1.0, 2.0, 3.0]
        """
        return self.values[self.span(index)]

    @cached_property
    def lengths(self) -> Ints:
        """The number of points in each series, unknown ones included, as (series,)."""
        return np.diff(self.offsets)

    @cached_property
    def observed(self) -> Ints:
        """The number of values in each series that are not NaN, as (series,)."""
        missing = np.searchsorted(np.flatnonzero(np.isnan(self.values)), self.offsets)
        return self.lengths - np.diff(missing)

    @cached_property
    def ids(self) -> list[str]:
        """A string that identifies each series in any table, whatever the order or column types."""
        if self.keys.columns.empty:
            return ["[]"] * len(self)
        columns = (map(str, self.keys[name]) for name in self.keys)
        return [json.dumps(row) for row in zip(*columns, strict=True)]

    def name(self, index: int) -> str:
        """Describe one series for a message.

        >>> Panel.of([[1], [2]]).name(1)
        "series series='1'"
        """
        return series_name(self.keys, index)

    def spread_out(self, per_series: ArrayLike) -> Floats:
        """Repeat one value for each series, given as (series,), to the shape of `values`.

        >>> Panel.of([[1, 2, 3], [4]]).spread_out([10, 20]).tolist()
        [10.0, 10.0, 10.0, 20.0]
        """
        return np.repeat(np.asarray(per_series, np.float64), self.lengths)

    def reduce(self, ufunc: np.ufunc, column: ArrayLike, empty: float = np.nan) -> Floats:
        """Reduce a column shaped like `values` to (series,). An empty series gets `empty`.

        >>> panel = Panel.of([[1, 2, 3], [4], []])
        >>> panel.reduce(np.fmax, panel.values).tolist()
        [3.0, 4.0, nan]
        """
        result = np.full(len(self), empty, np.float64)
        filled = self.lengths > 0
        if filled.any():
            result[filled] = ufunc.reduceat(column, self.offsets[:-1][filled], dtype=np.float64)
        return result

    def mean(self, column: Floats) -> Floats:
        """Return each series' mean of a column shaped like `values`, skipping NaN, as (series,).

        >>> panel = Panel.of([[1, np.nan, 3], [4]])
        >>> panel.mean(panel.values).tolist()
        [2.0, 4.0]
        """
        missing, column = np.flatnonzero(np.isnan(column)), column.copy()
        column[missing], gaps = 0, np.diff(np.searchsorted(missing, self.offsets))
        return ratio(self.reduce(np.add, column), self.lengths - gaps)

    def steps_to_origin(self) -> Ints:
        """Count the steps from each point to its series' last point, shaped like `values`.

        >>> Panel.of([[1, 2, 3], [4]]).steps_to_origin().tolist()
        [2, 1, 0, 0]
        """
        return np.repeat(self.offsets[1:] - 1, self.lengths) - np.arange(len(self.values))

    def ticks(self) -> Ints:
        """Return the calendar's tick at each point, shaped like `values`.

        >>> Panel.of([[1, 2, 3], [4]]).ticks().tolist()
        [-2, -1, 0, 0]
        """
        return np.repeat(self.origins, self.lengths) - self.steps_to_origin() * self.calendar.step

    def future_ticks(self, horizon: int) -> Ints:
        """Return the ticks of the steps to forecast, as (series, horizon).

        >>> Panel.of([[1, 2, 3], [4]]).future_ticks(2).tolist()
        [[1, 2], [1, 2]]
        """
        return self.origins[:, None] + np.arange(1, horizon + 1) * self.calendar.step

    def last(self, count: int, column: Floats | None = None) -> Floats:
        """Return each series' last `count` values, or those of `column`, as (series, count).

        Shorter series are padded with NaN on the left.

        >>> Panel.of([[1, 2, 3], [4]]).last(2).tolist()
        [[2.0, 3.0], [nan, 4.0]]
        """
        index = self.offsets[1:, None] + np.arange(-count, 0)
        inside = index >= self.offsets[:-1, None]
        result = np.full(index.shape, np.nan)
        result[inside] = (self.values if column is None else column)[index[inside]]
        return result

    def changes(self, lags: ArrayLike) -> Floats:
        """Subtract from each value the one `lags` steps before it, shaped like `values`.

        Give one lag, or one for each series. The first `lags` points of a series are NaN.

        >>> Panel.of([[1, 2, 5], [4]]).changes(1).tolist()
        [nan, 1.0, 3.0, nan]
        """
        lags, values = np.broadcast_to(lags, len(self)), self.values
        distinct, changes = np.unique(lags).tolist(), np.full(len(values), np.nan)
        for lag in distinct:
            own = True if len(distinct) == 1 else np.repeat(lags == lag, self.lengths)[lag:]
            earlier = values[: max(len(values) - lag, 0)]
            np.subtract(values[lag:], earlier, out=changes[lag:], where=own)
        changes[_runs(self.offsets[:-1], np.minimum(lags, self.lengths))] = np.nan
        return changes

    def silence(self) -> Floats:
        """Count the steps since each series' last observed value, as (series,).

        A series with no observed value gets infinity.

        >>> Panel.of([[1, np.nan, np.nan], [4], []]).silence().tolist()
        [2.0, 0.0, inf]
        """
        if self.lengths.all() and not np.isnan(self.values[self.offsets[1:] - 1]).any():
            return np.zeros(len(self))
        _, last = first_and_last(~np.isnan(self.values), self.offsets)
        return np.where(last < 0, np.inf, self.offsets[1:] - 1 - last)

    def in_batches(self, function: Callable[[Panel], Floats]) -> Floats:
        """Apply `function` to a few series at a time, to save memory, and join its rows."""
        rows = batches_of(self.lengths, 8 * _BATCH_POINTS)
        return np.concatenate([function(self.take(some)) for some in rows])

    def take(self, rows: Ints) -> Panel:
        """Return a panel of the series at `rows`, in that order.

        >>> Panel.of([[1, 2, 3], [4]]).take(np.array([1, 0])).values.tolist()
        [4.0, 1.0, 2.0, 3.0]
        """
        if len(rows) == len(self) and np.array_equal(rows, np.arange(len(self))):
            return self
        return replace(
            self._slice(self.offsets[rows], self.lengths[rows]),
            keys=self.keys.iloc[rows].reset_index(drop=True),
            origins=self.origins[rows],
            static={name: column[rows] for name, column in self.static.items()},
        )

    def cut(self, steps: int) -> Panel:
        """Return the panel as it stood `steps` earlier. It holds copies, and nothing later.

        >>> Panel.of([[1, 2, 3], [4]]).cut(1).values.tolist()
        [1.0, 2.0]
        """
        if steps == 0:
            return self
        earlier = self._slice(self.offsets[:-1], np.maximum(self.lengths - steps, 0))
        return replace(earlier, origins=self.origins - steps * self.calendar.step)

    def tail(self, count: int | Ints | None) -> Panel:
        """Keep at most each series' last `count` points: one number, one each, or None for all.

        >>> Panel.of([[1, 2, 3], [4]]).tail(2).values.tolist()
        [2.0, 3.0, 4.0]
        """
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
        known = dict(zip(self.known, new[1:], strict=False))
        past = dict(zip(self.past, new[1 + len(self.known) :], strict=True))
        return replace(self, values=new[0], offsets=offsets, known=known, past=past)


def _runs(starts: Ints, lengths: Ints) -> Ints:
    """The indexes of runs with these starts and lengths, end to end."""
    offsets = offsets_of(lengths)
    return np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])


def batches_of(sizes: Ints, most: int) -> list[Ints]:
    """Split the indexes of `sizes` into runs whose sizes add up to about `most`."""
    filled = (np.cumsum(sizes) - sizes) // most
    return np.split(np.arange(len(sizes)), np.flatnonzero(np.diff(filled)) + 1)


def first_and_last(flags: Bools, offsets: Ints) -> tuple[Ints, Ints]:
    """Find the index of each series' first and last true flag, each as (series,); -1 if none."""
    # Only the edges of runs of flags are listed, since most points tend to have one.
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    begins, ends = np.append(edges[::2], len(flags)), np.append(0, edges[1::2])
    first = np.maximum(begins[np.searchsorted(ends[1:], offsets[:-1], "right")], offsets[:-1])
    last = np.minimum(ends[np.searchsorted(begins[:-1], offsets[1:])], offsets[1:]) - 1
    found = first < offsets[1:]
    return np.where(found, first, -1), np.where(found, last, -1)


def offsets_of(lengths: Ints) -> Ints:
    """Return where runs of these lengths start, and where the last ends, as (series + 1,)."""
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)


def ratio(top: ArrayLike, bottom: ArrayLike) -> Floats:
    """Divide `top` by `bottom`, giving NaN where `bottom` is zero."""
    quotient: Floats = np.divide(top, np.where(np.equal(bottom, 0), np.nan, bottom))
    return quotient


def series_name(keys: pd.DataFrame, index: int) -> str:
    """Describe the series in one row of the id columns `keys`, for a message."""
    values = {name: keys[name].iloc[index] for name in keys}
    parts = [f"{name}={str(value)!r}" for name, value in values.items() if not pd.isna(value)]
    return f"series {' '.join(parts)}" if parts else "the series"
