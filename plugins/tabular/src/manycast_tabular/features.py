"""Window features. Each reads the target and past covariates only up to its row's origin.

Labels and features are distances from a base, in units of the series' usual error about that
base. Series of any level and size then look alike, and trends carry on past the training range.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from manycast import Bools, Floats, Ints, Panel
from manycast_tabular.dates import date_positions
from manycast_tabular.layout import Base, Layout
from manycast_tabular.learner import Kind, Table
from manycast_tabular.rows import Rows
from manycast_tabular.windows import Grid, Track, mean_of, otherwise, quotient

Feature = tuple[str, Floats]

# The least scale, as a share of the one-step change, for series that repeat themselves exactly.
_LEAST_SCALE = 1e-3
# Far beyond any real distance, and safe to square in single precision.
_LARGEST_FEATURE = 1e6


@dataclass(frozen=True, eq=False)
class Frame:
    """Rows as seen from one base. A value in the target's units is `shift + scale * label`."""

    table: Table
    shift: Floats
    scale: Floats

    @classmethod
    def stack(cls, frames: Sequence[Frame]) -> Frame:
        return cls(
            Table.stack([frame.table for frame in frames]),
            np.concatenate([frame.shift for frame in frames]),
            np.concatenate([frame.scale for frame in frames]),
        )

    def take(self, rows: Ints | Bools) -> Frame:
        return Frame(self.table.take(rows), self.shift[rows], self.scale[rows])

    def label(self, actual: Floats) -> Floats:
        return (actual - self.shift) / self.scale

    def restore(self, label: Floats) -> Floats:
        return self.shift + self.scale * label


class Features:
    """Builds the frames of some rows of a panel."""

    def __init__(self, panel: Panel, rows: Rows, layout: Layout) -> None:
        self.panel, self.layout = panel, layout
        self.grid = grid = Grid(panel.offsets)
        observed = ~np.isnan(panel.values)
        # A silent series is forecast from its last observed value, that many steps further ahead.
        self.origin = np.maximum(grid.latest(observed)[rows.origin], grid.first[rows.origin])
        self.series, self.target = rows.series, rows.target
        self.step = self.target - self.origin

        # Sums are taken about each series' first value, so that a level of 1e9 loses no digits.
        starts = panel.reduce(np.minimum, np.where(observed, grid.points, len(observed)), 0)
        anchors = np.append(panel.values, np.nan)[starts.astype(np.int64)]
        self.anchor = anchors[rows.series]
        self.seen = panel.values - panel.spread_out(anchors)
        self.y = self._filled(self.seen)
        self.moves = Track(grid, np.abs(self.seen - self.y.at(grid.points, 1)))
        self.varied: Bools = self.moves.mean(self.origin) > 0
        """Rows whose series had changed by the origin. The others have no scale."""
        self.last = self.anchor + self.y.at(self.origin)

    def frame(self, base: Base) -> Frame:
        """The rows' features. Those that are not `varied` hold nothing of use."""
        misses = self.seen - self._one_step_base(self.y, base)
        level = self._base(self.y, base, self.origin, self.step)
        errors = Track(self.grid, np.abs(misses))
        overall = errors.mean(self.origin)
        recent = otherwise(errors.mean(self.origin, self._memory), overall)
        error = np.fmax((recent + overall) / 2, _LEAST_SCALE * self.moves.mean(self.origin))
        if base == "ratio":
            shift, scale = np.zeros(len(level)), self.anchor + level
        else:
            shift, scale = self.anchor + level, error
        scale = np.where(scale > 0, scale, np.nan)

        numbers = [
            ("step", self.step.astype(np.float64)),
            *((name, (value - level) / scale) for name, value in self._levels()),
            *((name, change / scale) for name, change in self._changes(base)),
            ("level", np.arcsinh(quotient(self.anchor + level, error))),
            ("recent_error", quotient(recent, overall)),
            ("latest_error", quotient(errors.mean(self.origin, self.layout.lags), error)),
            ("one_step_error", np.log1p(quotient(self.moves.mean(self.origin), error))),
            *self._descriptors(),
            *self._known(base, misses, scale),
            *self._past(),
        ]
        columns: list[tuple[str, Floats, Kind]] = [(*pair, "number") for pair in numbers]
        columns += self._labels_and_dates()
        names, values, kinds = zip(*columns, strict=True)
        matrix = np.empty((len(self.step), len(values)), np.float32, order="F")
        for index, column in enumerate(values):
            matrix[:, index] = np.clip(column, -_LARGEST_FEATURE, _LARGEST_FEATURE)
        return Frame(Table(matrix, names, kinds), shift, scale)

    @property
    def _memory(self) -> int:
        """How many points count as recent for a scale."""
        return max(self.layout.cycles * self.layout.season, self.layout.lags)

    def _filled(self, column: Floats) -> Track:
        return Track(self.grid, self.grid.filled(column, self.layout.season))

    def _base(self, track: Track, base: Base, origin: Ints, step: Ints | int) -> Floats:
        season = self.layout.season
        if base == "season":
            return otherwise(track.at(origin, -step % season), track.at(origin))
        if base == "trend":
            growth = Track(self.grid, track.values - track.at(self.grid.points, season))
            drift = otherwise(growth.mean(origin), 0)
            return self._base(track, "season", origin, step) + drift * -(-step // season)
        if base == "overall":
            return track.mean(origin)
        recent = track.mean(origin, self.layout.window)
        # A part of all history keeps a divisor above zero through a run of zeros.
        return 0.75 * recent + 0.25 * track.mean(origin) if base == "ratio" else recent

    def _one_step_base(self, track: Track, base: Base) -> Floats:
        """Each point's base, as it stood one step earlier."""
        points = self.grid.points
        return Track(self.grid, self._base(track, base, points, 1)).at(points, 1)

    def _profile(self, back: Ints | int, cycles: int) -> list[Floats]:
        """How far the point `back` before the origin, and each season before, lay from its mean."""
        y, origin, season = self.y, self.origin, self.layout.season
        lags = range(0, cycles * season, season)
        return [y.at(origin, back + lag) - y.mean(origin, season, lag) for lag in lags]

    def _levels(self) -> Iterator[Feature]:
        """Features that are values of the target."""
        y, origin, layout = self.y, self.origin, self.layout
        for lag in range(layout.lags):
            yield f"lag_{lag}", y.at(origin, lag)
        yield "mean_short", y.mean(origin, layout.lags // 2)
        yield "mean_window", y.mean(origin, layout.window)
        yield "mean_long", y.mean(origin, layout.cycles * layout.window)
        yield "mean_all", y.mean(origin)
        if layout.season > 1:
            back = -self.step % layout.season
            for cycle in range(layout.cycles + 1):
                yield f"season_mean_{cycle}", y.mean(origin, layout.season, cycle * layout.season)
            yield "same_point", y.at(origin, back)
            usual = mean_of(self._profile(back, layout.cycles))
            yield "mean_in_season", y.mean(origin, layout.season) + usual
            adjusted = [
                y.at(origin, lag) - mean_of(self._profile(lag, layout.cycles + 1)[1:])
                for lag in range(min(layout.lags // 2, layout.season))
            ]
            yield "last_in_season", adjusted[0] + usual
            yield "short_in_season", mean_of(adjusted) + usual
        for season in layout.long_seasons:
            back = -self.step % season
            earlier = [y.at(origin, back + cycle * season) for cycle in range(layout.cycles - 1)]
            for cycle, value in enumerate(earlier):
                yield f"long_{season}_{cycle}", value
            yield f"long_{season}_mean", mean_of(earlier)
            growth = y.mean(origin, layout.window) - y.mean(origin, layout.window, back + self.step)
            yield f"long_{season}_grown", earlier[0] + growth

    def _changes(self, base: Base) -> Iterator[Feature]:
        """Features that are differences between values of the target."""
        y, origin, layout = self.y, self.origin, self.layout
        season, back = layout.season, -self.step % layout.season
        means = [y.mean(origin, season, cycle * season) for cycle in range(layout.cycles + 1)]
        for cycle in range(layout.cycles):
            yield f"slope_{cycle}", means[cycle] - means[cycle + 1]
        growth = Track(self.grid, self.seen - y.at(self.grid.points, season))
        reach = (self.step + (back if base in ("season", "trend") else layout.window / 2)) / season
        yield "drift", growth.mean(origin)
        yield "drift_ahead", growth.mean(origin) * reach
        yield "recent_drift_ahead", growth.mean(origin, self._memory) * reach
        if season > 1:
            profile = self._profile(back, 2 * layout.cycles)
            for cycle in range(layout.cycles):
                yield f"profile_{cycle}", profile[cycle]
            yield "profile", mean_of(profile)
            yield "profile_shift", mean_of(profile[1 : layout.cycles + 1]) - profile[0]
            for lag in range(layout.lags // 2):
                yield f"growth_{lag}", growth.at(origin, lag)
            yield "growth_short", growth.mean(origin, layout.lags)

    def _descriptors(self) -> Iterator[Feature]:
        """Features with no units."""
        origin, grid = self.origin, self.grid
        values = self.panel.values
        yield "age", np.log1p(self.moves.count(origin))
        zeros = Track(grid, np.where(np.isnan(values), np.nan, values == 0))
        yield "zero_share", zeros.mean(origin, self._memory)
        yield "zero_run", np.log1p(origin - grid.latest(np.abs(values) > 0)[origin])
        if self.layout.season > 1:
            yield "season_step", ((self.step - 1) % self.layout.season).astype(np.float64)

    def _known(self, base: Base, misses: Floats, scale: Floats) -> Iterator[Feature]:
        origin, target, layout = self.origin, self.target, self.layout
        # The step after the horizon is never known, so training must not see it either.
        has_next = (self.step < layout.horizon) & (target + 1 < self.panel.offsets[self.series + 1])
        for name in layout.known:
            if name in layout.categorical:
                continue
            column = self.panel.known[name]
            track = Track(self.grid, self.grid.filled(column, 1))
            value = column[target]
            size = track.mean(origin) if name in layout.positive else np.ones(len(origin))
            change = value - self._base(track, base, origin, self.step)
            yield f"known:{name}", value
            yield f"known_before:{name}", track.at(target, 1)
            yield f"known_after:{name}", column[target + has_next]
            yield f"known_lately:{name}", track.mean(target, layout.lags)
            yield f"known_change:{name}", quotient(change, size)
            yield f"known_excess:{name}", quotient(value - track.mean(origin, self._memory), size)
            yield f"known_since:{name}", quotient(value - track.at(origin), size)
            # The series' own slope on the covariate lets one model give each its own effect.
            moved = column - self._one_step_base(track, base)
            slope = quotient(
                Track(self.grid, moved * misses).mean(origin),
                Track(self.grid, np.where(np.isnan(misses), np.nan, moved**2)).mean(origin),
            )
            yield f"known_effect:{name}", slope * change / scale

    def _past(self) -> Iterator[Feature]:
        origin, layout = self.origin, self.layout
        for name in layout.past:
            if name in layout.categorical:
                continue
            track = self._filled(self.panel.past[name])
            usual = track.mean(origin, self._memory)
            moves = np.abs(track.values - track.at(self.grid.points, 1))
            size = Track(self.grid, moves).mean(origin)
            yield f"past:{name}", track.at(origin)
            for lag in range(layout.lags // 2):
                yield f"past_{lag}:{name}", quotient(track.at(origin, lag) - usual, size)
            yield f"past_window:{name}", quotient(track.mean(origin, layout.window) - usual, size)
            if layout.season > 1:
                same_point = track.at(origin, -self.step % layout.season)
                yield f"past_season:{name}", quotient(same_point - usual, size)

    def _labels_and_dates(self) -> Iterator[tuple[str, Floats, Kind]]:
        panel, layout = self.panel, self.layout
        for name in layout.categorical:
            if name in layout.known:
                yield f"known:{name}", panel.known[name][self.target], "category"
                track = Track(self.grid, panel.known[name])
                same_point = track.at(self.origin, -self.step % layout.season)
                yield f"known_season:{name}", same_point, "category"
            elif name in layout.past:
                yield f"past:{name}", panel.past[name][self.origin], "category"
        for name in layout.static:
            kind: Kind = "category" if name in layout.categorical else "number"
            yield f"static:{name}", panel.static[name][self.series], kind
        age = panel.offsets[self.series + 1] - 1 - self.target
        ticks = panel.origins[self.series] - age * panel.calendar.step
        for field, position in date_positions(panel.calendar, ticks, layout.dates).items():
            yield f"date:{field}", position, "cycle"
