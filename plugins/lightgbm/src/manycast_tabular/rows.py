"""Which rows to train on and to predict. A row is a series, an origin and a step."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from manycast import Bools, Floats, Future, Ints, Panel

# Features are built for this many points or rows at a time, to stay in the processor's cache.
BATCH_POINTS = 250_000
BATCH_ROWS = 100_000
_CANDIDATES_PER_ROW = 6
# A block of time spans this many horizons: shorter ones let a model memorise the path around them.
_BLOCK = 4
_RECENCY = 1.0
_LENGTH_POWER = 0.5
_LEAST_WAIT = 24
_ROUNDING = 1e-14


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows of one panel. `target` indexes its values, and the origin lies `step` before that."""

    series: Ints
    target: Ints
    step: Ints

    def __len__(self) -> int:
        return len(self.target)

    @property
    def origin(self) -> Ints:
        return self.target - self.step

    def take(self, rows: Ints | Bools | slice) -> Rows:
        return Rows(self.series[rows], self.target[rows], self.step[rows])

    def origins(self) -> tuple[Rows, Ints]:
        """The first step from each distinct origin, and which of those each row starts from."""
        origins, first, which = np.unique(self.origin, return_index=True, return_inverse=True)
        return Rows(self.series[first], origins + 1, np.ones(len(first), np.int64)), which

    def paths(self, history: Panel, steps: range) -> tuple[Rows, Ints]:
        """Those steps from each row's origin that lie within its series, and whose they are."""
        owner, skipped = np.divmod(np.arange(len(self) * len(steps)), len(steps))
        step = steps.start + skipped
        rows = Rows(self.series[owner], self.origin[owner] + step, step)
        inside = rows.target < history.offsets[rows.series + 1]
        return rows.take(inside), owner[inside]

    def ages(self, history: Panel) -> Ints:
        """How far each target lies before its series' last point."""
        return history.offsets[self.series + 1] - 1 - self.target

    def ticks(self, history: Panel) -> tuple[Ints, Ints]:
        """The targets' distinct ticks, and which one each target has."""
        ticks = history.origins[self.series] - self.ages(history) * history.calendar.step
        return np.unique(ticks, return_inverse=True)


def sample_rows(history: Panel, steps: range, most: int, rng: np.random.Generator) -> Rows:
    """At most `most` distinct rows with an observed target, from a series that had changed by then.

    Where there are more, recent targets are likelier, and a long series gets more rows than a
    short one but not in proportion. Rows are in the order of their targets.
    """
    count = max(min(steps.stop, int(history.lengths.max(initial=0))) - steps.start, 0)
    pairs = len(history.values) * count
    if pairs <= _CANDIDATES_PER_ROW * most:
        target, skipped = np.repeat(np.arange(len(history.values)), count), np.arange(count)
        series = np.repeat(np.arange(len(history)), history.lengths * count)
        rows = Rows(series, target, np.tile(steps.start + skipped, len(history.values)))
    else:
        drawn = np.sort(rng.choice(pairs, _CANDIDATES_PER_ROW * most, replace=False))
        target, skipped = np.divmod(drawn, count)
        series = np.searchsorted(history.offsets, target, "right") - 1
        rows = Rows(series, target, steps.start + skipped)
    rows = rows.take(rows.origin >= first_changes(history)[series])
    if (missing := np.isnan(history.values)).any():
        rows = rows.take(~missing[rows.target])
    if len(rows) > most:
        length = history.lengths[rows.series]
        weight = np.exp(-_RECENCY * rows.ages(history) / length) / length**_LENGTH_POWER
        kept = np.argpartition(rng.exponential(size=len(rows)) / weight, most)[:most]
        rows = rows.take(np.sort(kept))
    return rows


def first_changes(history: Panel) -> Ints:
    """Where each series first leaves its first value; where it ends, if it never does."""
    seen = ~np.isnan(history.values)
    return _first(history, _departed(history, seen))


def _departed(history: Panel, seen: Bools) -> Bools:
    """Which values differ from their series' first, by more than rounding."""
    if not seen.any():
        return seen
    start = history.spread_out(history.values.take(_first(history, seen), mode="clip"))
    departed: Bools = seen & (np.abs(history.values - start) > _ROUNDING * np.abs(start))
    return departed


def _first(history: Panel, flags: Bools) -> Ints:
    # Only the start of a run of flags can be a series' first, besides the series' own start.
    begins = flags.copy()
    begins[1:] &= ~flags[:-1]
    starts = history.offsets[:-1][history.lengths > 0]
    begins[starts] = flags[starts]
    flagged = np.append(np.flatnonzero(begins), len(flags))
    first: Ints = flagged[np.searchsorted(flagged, history.offsets[:-1])]
    return np.minimum(first, history.offsets[1:], out=first)


def time_folds(history: Panel, horizon: int, folds: int) -> Ints:
    """A fold per point, in alternating blocks of time.

    Rows that share a target, or a date across series, share a fold: one would give away another.
    """
    length = int(np.median(history.lengths))
    block = max(min(max(_BLOCK * horizon, length // 24), length // (folds + 2)), 1)
    return history.steps_to_origin() // block % folds


def future_rows(history: Panel, future: Future) -> tuple[Panel, Rows]:
    """The panel run on over the horizon, and a row for each series and step, in that order.

    A silent series is forecast from its last observed value, that many steps further ahead.
    """
    horizon = future.horizon
    ends = np.repeat(history.offsets[1:], horizon)

    def run_on(column: Floats, ahead: Floats | None = None) -> Floats:
        return np.insert(column, ends, np.nan if ahead is None else ahead.ravel())

    longer = replace(
        history,
        values=run_on(history.values),
        offsets=history.offsets + horizon * np.arange(len(history) + 1),
        origins=history.origins + horizon * history.calendar.step,
        known={name: run_on(column, future.known[name]) for name, column in history.known.items()},
        past={name: run_on(column) for name, column in history.past.items()},
    )
    series, skipped = np.divmod(np.arange(len(ends)), horizon)
    silence = np.nan_to_num(history.silence(), posinf=0).astype(np.int64)
    return longer, Rows(series, ends + np.arange(len(ends)), skipped + 1 + silence[series])


def batches(points: Ints, rows: Ints) -> Iterator[Ints]:
    """Runs of consecutive series, given how many points and rows each has."""
    load = np.cumsum(np.maximum(points / BATCH_POINTS, rows / BATCH_ROWS)).astype(np.int64)
    yield from np.split(np.arange(len(points)), np.flatnonzero(np.diff(load)) + 1)


def since_launch(history: Panel) -> Panel:
    """Drop a long flat run at the start of a series that has since left that value for good.

    Such a run is time before a launch. It would shrink every scale and pose as a steep trend.
    """
    seen = ~np.isnan(history.values)
    departed = _departed(history, seen)
    change = _first(history, departed)
    since, waited = history.offsets[1:] - change, change - _first(history, seen) >= _LEAST_WAIT
    if not waited.any():
        return history
    launched = waited & (
        history.reduce(np.add, departed, 0) >= np.maximum(np.clip(since, 2, 5), 0.8 * since)
    )
    return history.tail(np.where(launched, since, history.lengths))
