"""Which rows to train on and to predict. A row is a series, an origin and a step."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from manycast import Bools, Floats, Future, Ints, Panel

# Features are built for this many points or rows at a time, which bounds their memory.
BATCH_POINTS = 1_000_000
BATCH_ROWS = 100_000
_CANDIDATES_PER_ROW = 6
# A block of time spans this many horizons: shorter ones let a model memorise the path around them.
_BLOCK = 4
_RECENCY = 1.0
_LENGTH_POWER = 0.5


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

    def take(self, rows: Ints | Bools) -> Rows:
        return Rows(self.series[rows], self.target[rows], self.step[rows])

    def first(self, count: int) -> Rows:
        return self.take(np.arange(min(count, len(self))))


def sample_rows(history: Panel, horizon: int, most: int, rng: np.random.Generator) -> Rows:
    """At most `most` distinct rows with an observed target, in random order.

    Where there are more, recent targets are likelier, and a long series gets more rows than a
    short one but not in proportion.
    """
    steps = int(min(horizon, history.lengths.max(initial=0)))
    pairs = len(history.values) * steps
    drawn = rng.choice(pairs, min(pairs, _CANDIDATES_PER_ROW * most), replace=False)
    target, skipped = np.divmod(drawn, max(steps, 1))
    rows = Rows(np.searchsorted(history.offsets, target, "right") - 1, target, skipped + 1)
    rows = rows.take(
        (rows.origin > history.offsets[rows.series]) & ~np.isnan(history.values[target])
    )
    if len(rows) > most:
        length = history.lengths[rows.series]
        weight = np.exp(-_RECENCY * _age(history, rows) / length) / length**_LENGTH_POWER
        kept = np.argsort(rng.exponential(size=len(rows)) / weight)[:most]
        rows = rows.take(rng.permutation(kept))
    return rows


def time_folds(history: Panel, rows: Rows, horizon: int, folds: int) -> Ints:
    """A fold per row, in alternating blocks of time.

    Rows that share a target, or a date across series, share a fold: one would give away another.
    """
    length = int(np.median(history.lengths[rows.series]))
    block = max(min(max(_BLOCK * horizon, length // 24), length // (folds + 2)), 1)
    return _age(history, rows) // block % folds


def future_rows(history: Panel, future: Future) -> tuple[Panel, Rows]:
    """The panel run on over the horizon, and a row for each series and step, in that order."""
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
    return longer, Rows(series, ends + np.arange(len(ends)), skipped + 1)


def batches(points: Ints, rows: Ints) -> Iterator[Ints]:
    """Runs of consecutive series, given how many points and rows each has."""
    load = np.cumsum(np.maximum(points / BATCH_POINTS, rows / BATCH_ROWS)).astype(np.int64)
    yield from np.split(np.arange(len(points)), np.flatnonzero(np.diff(load)) + 1)


def _age(history: Panel, rows: Rows) -> Ints:
    return history.offsets[rows.series + 1] - 1 - rows.target


def since_launch(history: Panel) -> Panel:
    """Drop a long flat run at the start of a series that has since left that value for good.

    Such a run is time before a launch. It would shrink every scale and pose as a steep trend.
    """
    seen, back = ~np.isnan(history.values), history.steps_to_origin()
    oldest = history.reduce(np.maximum, np.where(seen, back, 0), 0)
    at_start = seen & (back == history.spread_out(oldest))
    start = history.reduce(np.fmax, np.where(at_start, history.values, np.nan))
    moved = seen & (history.values != history.spread_out(start))
    since = history.reduce(np.maximum, np.where(moved, back + 1, 0), 0).astype(np.int64)
    departures = history.reduce(np.add, moved, 0)
    launched = (oldest + 1 - since >= 24) & (departures >= np.maximum(5, 0.8 * since))
    return history.tail(np.where(launched, since, history.lengths))
