"""A panel as tracks: all that features read, each worked out once and from the past alone."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from manycast import Bools, Calendar, Floats, Ints, Panel
from manycast_tabular.dates import calendar_field, date_positions, fourier_terms
from manycast_tabular.layout import Base, Layout
from manycast_tabular.learner import Column
from manycast_tabular.windows import Cursor, Forked, Grid, Track, otherwise

LOGGED: dict[Base, Base] = {"log": "recent", "log_season": "season"}
# Before its logarithm, a value is raised to this share of its series' mean size so far.
_LOG_FLOOR = 0.05
# The odd return among sales does no harm. More than this share of negative values does.
_MOST_NEGATIVES = 0.05


def suits_logs(history: Panel) -> Bools:
    """Flag the series with few enough negative values for a logarithm, as (series,)."""
    return history.reduce(np.add, history.values < 0, 0) <= _MOST_NEGATIVES * history.observed


def log_unit(signals: Signals) -> float:
    """The typical series' mean one-step error, in logarithms."""
    history = signals.panel
    ends = signals.grid.cursor(np.arange(len(history)), history.offsets[1:] - 1)
    errors = np.fmin(*(signals.target(True).misses(base)[1].mean(ends) for base in LOGGED.values()))
    return float(np.median(errors[errors > 0])) if (errors > 0).any() else 1.0


class Target:
    """The target, or its logarithm, less each series' first value: 1e9 then loses no digits."""

    def __init__(self, grid: Grid, values: Floats, layout: Layout) -> None:
        self.grid, self.layout = grid, layout
        self.anchor = values.take(grid.blanks + 1, mode="clip")
        if np.isnan(self.anchor).any():
            observed = np.append(np.flatnonzero(~np.isnan(values)), 0)
            self.anchor = values[observed[np.searchsorted(observed[:-1], grid.blanks)]]
        self.seen = values - grid.spread_out(self.anchor)
        self.y = Track(grid, grid.filled(self.seen, layout.season))
        self._misses: dict[Base, tuple[Floats, Track]] = {}

    @cached_property
    def change(self) -> Floats:
        return self.seen - self.grid.before(self.y.values)

    @cached_property
    def moves(self) -> Track:
        return Track(self.grid, np.abs(self.change))

    def growth(self, y: Track) -> Track:
        """The change over one season in `y`, which is this target's or goes on from it."""

        def rule(track: Track, cursor: Cursor) -> Floats:
            # A filled gap repeats the season before it, which is no evidence of standing still.
            value = self.seen if track is self.y else track.at(cursor)
            return value - track.at(cursor, self.layout.season)

        return y.derived("growth", rule)

    def misses(self, base: Base) -> tuple[Floats, Track]:
        """The one-step errors of a base, and their sizes."""
        if base not in self._misses:
            misses = self.seen - one_step_base(self.y, base, self.layout)
            self._misses[base] = misses, Track(self.grid, np.abs(misses))
        return self._misses[base]


def base_of(track: Track, base: Base, layout: Layout, origin: Cursor, step: Ints | int) -> Floats:
    """What `track` would be, `step` after the origin, by the rule of that base."""
    season = layout.season
    if base in ("season", "trend"):
        same_point = otherwise(track.at(origin.back(-step % season)), track.at(origin))
        if base == "season":
            return same_point
        drift = track.derived("drift", lambda own, here: own.at(here) - own.at(here, season))
        return same_point + otherwise(drift.mean(origin), 0) * -(-step // season)
    if base == "overall":
        return track.mean(origin)
    recent = track.mean(origin, layout.window)
    # A part of all history keeps a divisor above zero through a run of zeros.
    return 0.75 * recent + 0.25 * track.mean(origin) if base == "ratio" else recent


def one_step_base(track: Track, base: Base, layout: Layout) -> Floats:
    """Each point's base, as it stood one step earlier."""
    return track.grid.before(base_of(track, base, layout, track.grid.everywhere, 1))


def time_columns(calendar: Calendar, ticks: Ints, layout: Layout) -> Iterator[Column]:
    """Yield the date positions, calendar fields and Fourier terms, with a value per tick."""
    declared = layout.declared
    for cycle, position in date_positions(calendar, ticks, layout.dates).items():
        yield f"date:{cycle}", position, "cycle"
    for field in declared.calendar:
        value = calendar_field(calendar, ticks, field)
        yield f"calendar:{field}", value, "number"
        if field == "trading_days" and declared.standard:
            before = calendar_field(calendar, ticks - layout.season * calendar.step, field)
            yield "calendar:more_trading_days", value - before, "number"
    for period, harmonics in sorted(declared.fourier.items()):
        for name, wave in fourier_terms(ticks // calendar.step, period, harmonics):
            yield name, wave, "number"


class Signals:
    """The tracks of one panel."""

    def __init__(self, panel: Panel, layout: Layout) -> None:
        self.panel, self.layout = panel, layout
        self.grid = Grid(panel.offsets)
        self.values = self.grid.spaced(panel.values)
        self.known = {name: self.grid.spaced(panel.known[name]) for name in layout.known}
        self._targets: dict[bool, Target] = {}
        self._tracks: dict[tuple[object, ...], Track] = {}

    def target(self, logged: bool = False) -> Target:
        if logged not in self._targets:
            values = self.logarithm(self.values, self.grid.everywhere) if logged else self.values
            self._targets[logged] = Target(self.grid, values, self.layout)
        return self._targets[logged]

    def logarithm(self, values: Floats, cursor: Cursor) -> Floats:
        sizes = self.track("sizes", make=lambda: np.abs(self.values))
        floor = _LOG_FLOOR * sizes.mean(cursor)
        return np.log(np.maximum(values, np.where(floor > 0, floor, np.nan)))

    def track(self, *key: object, make: Callable[[], Floats]) -> Track:
        """A column on the grid, made on first use."""
        if key not in self._tracks:
            self._tracks[key] = Track(self.grid, make())
        return self._tracks[key]

    def carried(self, name: str) -> Track:
        """A known number, with the last value in each gap."""
        return self.track("known", name, make=lambda: self.grid.filled(self.known[name], 1))

    def past(self, name: str) -> Track:
        def filled() -> Floats:
            return self.grid.filled(self.grid.spaced(self.panel.past[name]), self.layout.season)

        return self.track("past", name, make=filled)

    @cached_property
    def last_observed(self) -> Ints:
        return self.grid.latest(~np.isnan(self.values))

    @cached_property
    def timetable(self) -> list[Column]:
        """For series with one origin: the features of each time, counting back from it."""
        back = self.panel.calendar.step * np.arange(self.panel.lengths.max())
        return list(time_columns(self.panel.calendar, self.panel.origins[0] - back, self.layout))


class Branch:
    """Tracks that go on from many origins at once, each with its own forecasts."""

    def __init__(self, signals: Signals, series: Ints, origins: Ints, steps: int) -> None:
        self._trunk, self._series = signals, series
        self._origin = origin = signals.grid.cursor(series, origins)
        self._room = len(series) * steps
        first = signals.grid.size + steps * np.arange(len(series))
        self.cursor = Cursor(origin.slot, origin.blank, origin.slot, first - origin.slot - 1)
        """At the latest forecast from each origin."""
        self._forecasts: list[tuple[Cursor, Floats]] = []
        self._targets: dict[bool, Forked] = {}
        self.past = {
            name: Forked(signals.past(name), self._room)
            for name in signals.layout.numbers(signals.layout.past)
        }

    @property
    def steps(self) -> int:
        """How many forecasts each origin has so far."""
        return len(self._forecasts)

    def y(self, logged: bool) -> Track:
        if logged not in self._targets:
            self._targets[logged] = Forked(self._trunk.target(logged).y, self._room)
            for cursor, values in self._forecasts:
                self._write(logged, cursor, values)
        return self._targets[logged]

    def extend(self, values: Floats) -> None:
        """Take a forecast for each origin as its next value."""
        self.cursor = cursor = self.cursor.back(-1)
        self._forecasts.append((cursor, values))
        for logged in self._targets:
            self._write(logged, cursor, values)
        # A past covariate is unknown from here on, and is filled as any gap is.
        season = self._trunk.layout.season
        for track in self.past.values():
            track.write(cursor, otherwise(track.at(cursor, season), track.at(cursor, 1)))

    def _write(self, logged: bool, cursor: Cursor, values: Floats) -> None:
        if logged:
            values = self._trunk.logarithm(values, self._origin)
        anchor = self._trunk.target(logged).anchor[self._series]
        self._targets[logged].write(cursor, values - anchor)
