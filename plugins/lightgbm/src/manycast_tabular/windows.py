"""Lags and window means over series that lie end to end in one array."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from manycast import Bools, Floats, Ints

# Weights smaller than this are lost in double precision.
_NEGLIGIBLE = 1e-16


class Grid:
    """Series end to end, each after one blank slot. A read from before a series lands there."""

    def __init__(self, offsets: Ints) -> None:
        self._starts = offsets[:-1]
        self._lengths = np.diff(offsets) + 1
        self.blanks = self._starts + np.arange(len(self._starts))
        self.size = int(self._lengths.sum())
        self._counts: dict[tuple[bytes, float], Floats] = {}

    @cached_property
    def everywhere(self) -> Cursor:
        return Cursor(np.arange(self.size), np.repeat(self.blanks, self._lengths))

    def cursor(self, series: Ints, points: Ints) -> Cursor:
        """At indexes into the panel's own values."""
        return Cursor(points + series + 1, self.blanks[series])

    def spaced(self, column: Floats) -> Floats:
        """A column of the panel, with the blanks put in."""
        return np.insert(column, self._starts, np.nan)

    def spread_out(self, per_series: Floats) -> Floats:
        return np.repeat(per_series, self._lengths)

    def running_total(self, column: Floats, decay: float = 1.0) -> Floats:
        """Sums that restart with each series, so that a huge one cannot blur the next."""
        if decay == 1 and isinstance(self._blocks[0][0], slice):
            return column.reshape(self._blocks[0][1]).cumsum(axis=1).ravel()
        totals = np.empty(self.size)
        for slots, shape in self._blocks:
            block = column[slots].reshape(shape)
            totals[slots] = (block.cumsum(axis=1) if decay == 1 else _decayed(block, decay)).ravel()
        return totals

    def seasonal_total(self, column: Floats, season: int) -> Floats:
        """Sums of each slot and of those whole seasons before it."""
        totals = np.empty(self.size)
        for slots, (_, length) in self._blocks:
            block = np.pad(column[slots].reshape(-1, length), ((0, 0), (0, -length % season)))
            sums = block.reshape(len(block), -1, season).cumsum(axis=1)
            totals[slots] = sums.reshape(len(block), -1)[:, :length].ravel()
        return totals

    def known_so_far(self, unknown: Bools, decay: float = 1.0) -> Floats:
        """The running count of known values. Most tracks lack the same ones, and so share it."""
        key = np.packbits(unknown).tobytes(), decay
        if key not in self._counts:
            self._counts[key] = self._counted(~unknown, decay)
        return self._counts[key]

    def _counted(self, known: Bools, decay: float) -> Floats:
        # Series of one length mostly lack the same points, and then one count serves them all.
        first, series = known[: self._lengths[0]], len(self._lengths)
        if series > 1 and len(self._blocks) == 1 and (known.reshape(series, -1) == first).all():
            return np.tile(Grid(np.array([0, len(first) - 1]))._counted(first, decay), series)
        return self.running_total(known.astype(np.float64), decay)

    def running(self, extreme: np.ufunc, column: Floats) -> Floats:
        """Each series' `np.fmin` or `np.fmax` so far."""
        result = np.empty(self.size)
        for slots, shape in self._blocks:
            result[slots] = extreme.accumulate(column[slots].reshape(shape), axis=1).ravel()
        return result

    def latest(self, flags: Bools) -> Ints:
        """The last flagged slot at or before each one; its series' blank if there is none."""
        here = self.everywhere
        return np.maximum.accumulate(np.where(flags, here.slot, here.blank))

    def complete(self, column: Floats) -> bool:
        return int(np.count_nonzero(np.isnan(column))) == len(self.blanks)

    def before(self, column: Floats) -> Floats:
        """Each slot's predecessor in its series."""
        earlier = np.append(np.nan, column[:-1])
        earlier[self.blanks] = np.nan
        return earlier

    def filled(self, column: Floats, season: int) -> Floats:
        """Fill each gap from the past: at the same point of the season, or else the last value."""
        if self.complete(column):
            return column
        column = column.copy()
        for lag in (season, 1):
            gaps = np.flatnonzero(np.isnan(column))
            # Doubling the lag carries a value across a gap of any length in few passes.
            while len(gaps := gaps[gaps - lag > self.everywhere.blank[gaps]]):
                column[gaps] = column[gaps - lag]
                gaps = gaps[np.isnan(column[gaps])]
                lag *= 2
        return column

    @cached_property
    def _blocks(self) -> list[tuple[Ints | slice, tuple[int, int]]]:
        """The slots of all series of one length, and the shape that gives each a row."""
        lengths = np.unique(self._lengths).tolist()
        if len(lengths) == 1:
            return [(slice(None), (-1, lengths[0]))]
        starts = (self.blanks[self._lengths == length, None] for length in lengths)
        return [
            ((first + np.arange(length)).ravel(), (-1, length))
            for first, length in zip(starts, lengths, strict=True)
        ]


def _decayed(block: Floats, decay: float) -> Floats:
    """Exponentially weighted sums along each row, doubling their reach with every pass."""
    block, lag = block.copy(), 1
    while lag < block.shape[1] and decay**lag > _NEGLIGIBLE:
        block[:, lag:] += decay**lag * block[:, :-lag]
        lag *= 2
    return block


@dataclass(frozen=True, eq=False)
class Cursor:
    """A place in time for each row, from which tracks are read backwards."""

    slot: Ints
    blank: Ints
    fork: Ints | None = None
    """Where a row leaves its series for forecasts, which lie `detour` slots further on."""
    detour: Ints | None = None
    _indexes: dict[int, Ints] = field(default_factory=dict, init=False)

    def index(self, lag: int = 0) -> Ints:
        if lag not in self._indexes:
            self._indexes[lag] = self.locate(lag)
        return self._indexes[lag]

    def locate(self, lag: int) -> Ints:
        """As `index`, but not remembered."""
        slot = self.slot - lag
        np.maximum(slot, self.blank, out=slot)
        if self.fork is not None and self.detour is not None:
            slot += self.detour * (slot > self.fork)
        return slot

    def back(self, lags: Ints | int) -> Cursor:
        return replace(self, slot=self.slot - lags)

    def take(self, rows: Ints) -> Cursor:
        parts = (self.fork, self.detour)
        fork, detour = (None if part is None else part[rows] for part in parts)
        return Cursor(self.slot[rows], self.blank[rows], fork, detour)

    @cached_property
    def straight(self) -> Cursor:
        """The same times, for a track that is known ahead and so has no forecasts."""
        return self if self.fork is None else Cursor(self.slot, self.blank)


class Track:
    """One column on a grid, whose blanks hold NaN. So does any read of what is not there."""

    def __init__(self, grid: Grid, values: Floats) -> None:
        self.grid = grid
        self.values = values
        self._totals: dict[float, tuple[Floats, Floats]] = {}
        self._derived: dict[str, Track] = {}

    def derived(self, name: str, rule: Rule) -> Track:
        """The track that `rule` gives at every place, worked out on first use."""
        if name not in self._derived:
            self._derived[name] = self._derive(name, rule)
        return self._derived[name]

    def at(self, cursor: Cursor, lag: int = 0) -> Floats:
        return self.values.take(cursor.index(lag))

    def mean(self, cursor: Cursor, width: int | None = None, lag: int = 0) -> Floats:
        """The mean of the known values among the `width` (or all) that end `lag` steps back."""
        totals, counts = self.totals(1.0)
        end = cursor.index(lag)
        total, count = totals.take(end), counts.take(end)
        if width is not None:
            before = cursor.index(lag + width)
            total -= totals.take(before)
            count -= counts.take(before)
        with np.errstate(invalid="ignore"):
            return np.divide(total, count, out=total)

    def smoothed(self, cursor: Cursor, weight: float) -> Floats:
        """The exponentially weighted mean, in which each step back counts `1 - weight` as much."""
        totals, counts = self.totals(1 - weight)
        return quotient(totals.take(cursor.index()), counts.take(cursor.index()))

    def extreme(self, pick: np.ufunc, cursor: Cursor, width: int) -> Floats:
        """The `np.fmin` or `np.fmax` of the last `width` values."""
        found = self.at(cursor)
        for lag in range(1, width):
            pick(found, self.values.take(cursor.locate(lag)), out=found)
        return found

    def total(self, cursor: Cursor) -> Floats:
        """The sum of the known values so far."""
        return self.totals(1.0)[0].take(cursor.index())

    def count(self, cursor: Cursor) -> Floats:
        """How many values are known so far."""
        return self.totals(1.0)[1].take(cursor.index())

    def totals(self, decay: float) -> tuple[Floats, Floats]:
        """Running sums of the known values, and of their number."""
        if decay not in self._totals:
            self._totals[decay] = self._summed(decay)
        return self._totals[decay]

    def _derive(self, name: str, rule: Rule) -> Track:
        return Track(self.grid, rule(self, self.grid.everywhere))

    def _summed(self, decay: float) -> tuple[Floats, Floats]:
        grid, unknown, values = self.grid, np.isnan(self.values), self.values.copy()
        values[np.flatnonzero(unknown)] = 0
        return grid.running_total(values, decay), grid.known_so_far(unknown, decay)


Rule = Callable[[Track, Cursor], Floats]
"""A value for each place of the cursor, from the track up to that place."""


class Forked(Track):
    """A track with room at its end, where forecasts carry on from many origins at once."""

    def __init__(self, parent: Track, room: int) -> None:
        super().__init__(parent.grid, np.pad(parent.values, (0, room), constant_values=np.nan))
        self._parent, self._room = parent, room
        self._written: list[Cursor] = []
        self._followers: list[tuple[Forked, Rule]] = []

    def write(self, cursor: Cursor, values: Floats) -> None:
        self.values[cursor.index()] = values
        self._written.append(cursor)
        for decay, totals in self._totals.items():
            self._carry(totals, decay, cursor)
        for follower, rule in self._followers:
            follower.write(cursor, rule(self, cursor))

    def _derive(self, name: str, rule: Rule) -> Track:
        follower = Forked(self._parent.derived(name, rule), self._room)
        for cursor in self._written:
            follower.write(cursor, rule(self, cursor))
        self._followers.append((follower, rule))
        return follower

    def _summed(self, decay: float) -> tuple[Floats, Floats]:
        total, count = (np.pad(part, (0, self._room)) for part in self._parent.totals(decay))
        for cursor in self._written:
            self._carry((total, count), decay, cursor)
        return total, count

    def _carry(self, totals: tuple[Floats, Floats], decay: float, cursor: Cursor) -> None:
        values = self.at(cursor)
        for running, added in zip(totals, (otherwise(values, 0), ~np.isnan(values)), strict=True):
            running[cursor.index()] = decay * running[cursor.index(1)] + added


def mean_of(arrays: list[Floats]) -> Floats:
    """The mean across arrays, skipping NaN."""
    stacked = np.array(arrays)
    unknown = np.isnan(stacked)
    stacked[unknown] = 0
    return quotient(stacked.sum(axis=0), len(stacked) - unknown.sum(axis=0))


def quotient(top: Floats, bottom: Floats) -> Floats:
    """`top / bottom`, and NaN unless `bottom` is positive."""
    return top / np.where(bottom > 0, bottom, np.nan)


def otherwise(first: Floats, second: Floats | float) -> Floats:
    """`first`, with `second` in place of NaN."""
    return np.where(np.isnan(first), second, first)
