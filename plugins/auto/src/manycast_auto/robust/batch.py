"""The steps of the adjustment, taken on some series of like length at once."""

from __future__ import annotations

from typing import NamedTuple, Self

import numpy as np

from manycast import Bools, Floats, Future, Ints, Panel, Task, sparse_counts
from manycast_auto.robust import life_cycle
from manycast_auto.robust.anomalies import Anomalies, find_anomalies
from manycast_auto.robust.arrays import Scale, quantile
from manycast_auto.robust.calendar_effects import calendar_effects
from manycast_auto.robust.plans import Known, extrapolate

OUTLIER, SHIFT, SUSPECT = "outlier set aside", "level shift", "suspect last period"
CLOSURE, DISCONTINUED, LAUNCH = "closure set aside", "level shift to zero", "launch levelled off"

# The chance of the other level, where the last points could mean either and where they hardly can.
_POSSIBLE, _REMOTE = 0.15, 0.04
# A step by a greater factor than this is hardly ever a new level.
_GREATEST_STEP = 5.5
# What makes a series intermittent: this many runs of zeros, counts this small, or so few sales.
_MANY_RUNS, _SMALL, _FEW_SALES = 3, 10, 8
# One value alone suggests a spread of this share of it, and more that equal it suggest less.
_FLAT_SPREAD = 0.5
# Where a series has lately been is the median of this many points.
_LATELY = 8
# How long a new level of weekly data must last.
_WEEKS = 3
# Each step ahead, a decline is expected to keep this share of its pace.
_DAMPING = 0.99


class Finding(NamedTuple):
    """One thing that was treated in one series."""

    row: int
    kind: str
    steps_back: int
    """From the origin to where it happened."""
    volume: float
    """How far the values in question lie from the usual ones, summed, in the target's units."""


class Batch:
    """Some series as (series, time) arrays that end at the origin. Each step changes these."""

    def __init__(
        self, history: Panel, future: Future, task: Task, period: int, since_fit: Ints
    ) -> None:
        self.history, self.future, self.task, self.period = history, future, task, period
        self.since_fit, self.length = since_fit, int(history.lengths.max())
        self.values = history.last(self.length)
        self.scale = Scale.of(self.values)
        self.known = Known.of(history, self.length)
        self.explained = self.known.explained()
        """Where a covariate may account for an unusual value."""
        self.kept = history.lengths.copy()
        """How many of each series' last points the model reads."""
        self.effects: dict[tuple[str, str], Floats] = {}
        """What the model does not see, by its key in `Drivers`: on the scale, over the horizon."""
        self.variance = np.zeros((len(history), future.horizon))
        """To add to the forecast's, in the units of the scale."""
        self.ended: Bools = np.zeros(len(history), bool)
        """Which series have been discontinued."""
        self.other_level, self.chance = np.zeros((2, len(history)))
        """How far from the forecast another level lies, on the scale; and how likely that is."""
        self.findings: list[Finding] = []

    def treated(self) -> Self:
        """Take every step. Intermittent series take only the first."""
        runs = life_cycle.zero_runs(self.values)
        self._end_discontinued(runs)
        is_steady = ~self.ended & ~self._is_intermittent(runs)
        if len(rows := np.flatnonzero(is_steady)):
            self._cut_launches(rows)
            self._remove_calendar_effects(rows)
            self._set_aside_closures(rows)
            self._correct_anomalies(rows)
            self._remove_decline(rows)
            self._hold_plans(is_steady)
            self._doubt_constants()
        return self

    @property
    def _shortest_level(self) -> int:
        """How many steps a new level must last to be believed."""
        calendar, season = self.history.calendar, self.task.seasons[0]
        if week := calendar.week:
            return week[0] if week[1] == 1 else 3 * week[1]
        if calendar.unit == "day" or season == 52 or (calendar.unit == "period" and season > 13):
            return _WEEKS
        return 2 if calendar.unit in ("month", "period") or season in (1, 4, 12) else season

    def _is_intermittent(self, runs: Ints) -> Bools:
        """Zeros are ordinary in such a series, and each sale would be an outlier."""
        sales = (np.abs(self.values) > 0).sum(axis=1)
        is_rare = (sales < _FEW_SALES) & (2 * sales < self.history.observed)
        is_patchy = ((np.diff(runs) < 0).sum(axis=1) >= _MANY_RUNS) | (
            self.scale.unit[:, 0] < _SMALL
        )
        return np.asarray(is_rare | (sparse_counts(self.history) & is_patchy))

    def _end_discontinued(self, runs: Ints) -> None:
        # Days without a sale are more often a stock-out than months are.
        shortest, zeros = 2 * self._shortest_level - 2, runs[:, -1]
        first_zero = np.minimum(self.length - zeros, self.length - 1)
        self.ended = life_cycle.discontinued(self.values, runs, shortest)
        self.ended &= ~self.explained[np.arange(len(runs)), first_zero]
        self.chance[self.ended] = np.where(zeros[self.ended] <= 2, _POSSIBLE, _REMOTE)
        for row in np.flatnonzero(self.ended).tolist():
            before = self.values[row, : first_zero[row]]
            level = abs(before[~np.isnan(before)][-max(self.period, self.task.horizon) :].mean())
            self._found(row, DISCONTINUED, first_zero[row], level * self.task.horizon)

    def _cut_launches(self, rows: Ints) -> None:
        longest_ramp = max(13 * self._shortest_level, self.task.seasons[0] // 2)
        first = self.values[rows, np.argmax(~np.isnan(self.values[rows]), axis=1)]
        has_grown = self.scale.is_log[rows, 0] & (4 * first < np.nanmax(self.values[rows], axis=1))
        for row in rows[has_grown].tolist():
            later = life_cycle.since_launch(self.history.series(row), longest_ramp)
            if later is not None:
                self.kept[row], self.values[row] = len(later), np.nan
                self.values[row, -len(later) :] = later
                self._found(row, LAUNCH, self.length - self.kept[row], 0)

    def _remove_calendar_effects(self, rows: Ints) -> None:
        # A peak that came with a promotion must follow the plan, and not the date.
        planned = self.known.explained(
            name for name in self.history.known if not name.startswith("holiday")
        )
        scaled = np.where(planned[rows], np.nan, self._scaled(rows))
        some = self.history.take(rows).tail(self.kept[rows])
        effects = calendar_effects(scaled, some, self.future.take(rows), self.task.seasons[0])
        self._take_out(("history", "calendar effects"), rows, effects)

    def _set_aside_closures(self, rows: Ints) -> None:
        rows = rows[(self.values[rows] == 0).any(axis=1) & self.scale.is_log[rows, 0]]
        closed = life_cycle.closures(self.values[rows], self.explained[rows])
        self.values[rows] = np.where(closed, np.nan, self.values[rows])
        for row, own in zip(rows.tolist(), closed, strict=True):
            if own.any():
                self._found(row, CLOSURE, own.argmax(), own.sum() * self.scale.unit[row, 0])

    def _correct_anomalies(self, rows: Ints) -> None:
        values, scale = self.values[rows], self.scale.take(rows)
        is_zero, scaled = (values == 0) & scale.is_log, self._scaled(rows)
        # Off the log scale, a jump is large or small beside where the series has lately been.
        lately = quantile(np.abs(scaled[:, -_LATELY:]), 0.5)
        size = np.where(scale.is_log, 1, np.fmax(lately, 1))
        known, spans = self.known.take(rows), (self.period, self._shortest_level)
        found = find_anomalies(scaled / size, is_zero, known, *spans, self.since_fit[rows])
        found = Anomalies(*(size * part for part in (found.outliers, found.suspect, found.shifts)))
        self._move(rows, found.correction)
        # After a shift that only two points show, the other level is the old one.
        other = self.other_level[rows] = found.suspect[:, -1] - found.shifts[:, -2]
        # A month of next to nothing may be the end of a product, but an hour is a lost reading.
        is_remote = (other if self._shortest_level <= _WEEKS else np.abs(other)) > np.log(
            _GREATEST_STEP
        )
        self.chance[rows] = (other != 0) * np.where(is_remote, _REMOTE, _POSSIBLE)
        kinds = {OUTLIER: found.outliers, SUSPECT: found.suspect, SHIFT: found.shifts}
        for kind, changes in kinds.items():
            hit = np.flatnonzero(changes.any(axis=1))
            usual = scale.take(hit).moved(values[hit], -changes[hit])
            sizes = np.nan_to_num(np.abs(values[hit] - usual))
            volumes = sizes.sum(axis=1) if kind == OUTLIER else sizes.max(1) * self.task.horizon
            for row, column, volume in zip(rows[hit], sizes.argmax(axis=1), volumes, strict=True):
                self._found(row, kind, column, volume)

    def _remove_decline(self, rows: Ints) -> None:
        """A model that measures changes in the units of a larger past would fall through zero."""
        rows = rows[self.scale.is_log[rows, 0]]
        lag = self.period * -(-max(self.task.horizon, 4) // self.period)
        shortest = (1 if self._shortest_level <= _WEEKS else 6) * lag
        pace, steps = life_cycle.decline(self._scaled(rows), lag, shortest)
        before = np.minimum(np.arange(self.length)[::-1], steps[:, None])
        ahead = np.cumsum(_DAMPING ** np.arange(1, self.future.horizon + 1))
        effects = np.hstack([-pace[:, None] * before, pace[:, None] * ahead])
        self._take_out(("history", "steady decline"), rows, effects)
        self.variance[rows] += (pace[:, None] * ahead / 5) ** 2

    def _hold_plans(self, usable: Bools) -> None:
        if self.future.horizon and self.future.known:
            beyond = extrapolate(self.scale.scaled(self.values), self.history, self.future, usable)
            self.future, self.variance = beyond.future, self.variance + beyond.variance
            self.effects |= {("covariate", name): one for name, one in beyond.effects.items()}

    def _doubt_constants(self) -> None:
        """A few equal values do not show that the next will equal them."""
        low, high = np.nanmin(self.values, axis=1), np.nanmax(self.values, axis=1)
        # Correcting an outlier leaves a rounding error.
        rounding = 1e-5 * np.isin(range(len(low)), [one.row for one in self.findings])
        spread = (high - low <= rounding * np.abs(high)) * _FLAT_SPREAD / self.history.observed
        self.variance += np.outer(spread**2, np.arange(1, self.future.horizon + 1))

    def _scaled(self, rows: Ints) -> Floats:
        return self.scale.take(rows).scaled(self.values[rows])

    def _move(self, rows: Ints, change: Floats) -> None:
        hit = np.flatnonzero(change.any(axis=1))
        rows = rows[hit]
        self.values[rows] = self.scale.take(rows).moved(self.values[rows], change[hit])

    def _take_out(self, key: tuple[str, str], rows: Ints, effects: Floats) -> None:
        """Remove effects from the history, and keep those over the horizon for the forecast."""
        self._move(rows, -effects[:, : self.length])
        if effects[:, self.length :].any():
            self.effects[key] = np.zeros(self.variance.shape)
            self.effects[key][rows] = effects[:, self.length :]

    def _found(self, row: int, kind: str, column: int, volume: float) -> None:
        self.findings.append(Finding(int(row), kind, self.length - 1 - int(column), float(volume)))
