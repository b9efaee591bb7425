"""Outliers, level shifts and suspect last values, in (series, time) arrays on a `Scale`.

Every series ends in the last column. A departure counts only if it is large beside the series' own
largest ordinary ones, so a series that often jumps is left as it is.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from manycast import Bools, Floats, Ints, ratio
from manycast_auto.robust.arrays import median_at, neighbours, quantile
from manycast_auto.robust.plans import Known

# In logarithms: nothing smaller is worth treating, however steady the series.
_LEAST = np.log(1.3)
# A departure must be these multiples of the median one, and of the highest that is surely ordinary.
_TIMES_MEDIAN, _TIMES_TAIL = 8.0, 3.0
# Up to this share of the points, or this many, may be anomalies.
_DIRTY_SHARE, _DIRTY_POINTS = 0.025, 6
# A gross departure is ordinary only in a series where this share of the points comes near it.
_GROSS, _RARE_SHARE = np.log(4), 0.08
_FEWEST_POINTS, _CYCLES = 8, 3
_RECENT_STEPS, _RECENT_CYCLES = 120, 4
# Changes this anticorrelated mean that the series comes back to its level after a shock.
_REVERTING = -0.2
# In any series, a last value that is out by more than this is more often an error than a level.
_IMPLAUSIBLE = np.log(2.5)
_FAMILIAR, _WEEK = (0.02, 0.98), 7
# A shift makes this share of its size in one step, and keeps this share of it.
_ABRUPT, _KEPT = 0.6, 0.6
# With more scatter than this between the old level and the new, no one factor joins them.
_MOST_SCATTER = 0.5
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Anomalies:
    """What was found, each as (series, time), with 0 elsewhere."""

    outliers: Floats
    """How far each outlier lies from what was expected."""
    suspect: Floats
    """The same for last values that may be either errors or a new level."""
    shifts: Floats
    """The size of each level shift, at its first point."""

    @property
    def correction(self) -> Floats:
        """What to add to the history, to set the outliers aside and bring it to today's level."""
        return np.asarray(_later(self.shifts) - self.outliers - self.suspect)


def _later(shifts: Floats) -> Floats:
    """The sum of the shifts after each point, along the last axis."""
    later: Floats = shifts.sum(axis=-1, keepdims=True) - shifts.cumsum(axis=-1)
    # Shifts that cancel must leave the values before them exactly as they were.
    later[np.abs(later) < _ROUNDING] = 0
    return later


def find_anomalies(
    scaled: Floats, is_zero: Bools, known: Known, period: int, shortest_level: int, since_fit: Ints
) -> Anomalies:
    """Find what neither the trend, the season of this `period`, nor a covariate explains.

    A new level must last `shortest_level` steps. `since_fit` counts each series' latest steps
    that the model was not fitted on.
    """
    views, surprises = _adjusted(scaled, period)
    is_long = (~np.isnan(scaled)).sum(axis=1, keepdims=True) >= _FEWEST_POINTS
    usable = is_long & ~known.explained()

    found = [_View.of(view) for view in views]
    limit = np.fmin.reduce([one.limit for one in found])
    excess = _agreed([one.excess for one in found], limit)
    gap = np.where(found[0].noise < found[-1].noise, found[0].gap, found[-1].gap)
    # The first value has only one side, and a young series may rise quickly.
    is_plausible_start = np.isnan(found[0].before) & (np.abs(excess) < _IMPLAUSIBLE)
    outliers = np.where((excess != 0) & usable & ~is_plausible_start, gap, 0)

    # A series with many moderate spikes has them by nature.
    is_moderate = (outliers != 0) & (np.abs(outliers) < _GROSS)
    outliers[is_moderate & (is_moderate.sum(axis=1, keepdims=True) > 2 * _DIRTY_POINTS)] = 0

    # The last two points have too few after them to show what they are.
    ends = [view[:, -2:] - one.before[:, -2:-1] for view, one in zip(views, found, strict=True)]
    both = _agreed(ends, limit) * usable[:, -2:]
    is_pair = (both[:, 0] * both[:, 1] > 0) & (np.ptp(both, axis=1) < np.abs(both).min(axis=1))
    suspect = np.zeros(scaled.shape)
    suspect[:, -1] = outliers[:, -1]
    suspect[is_pair, -2:] = ends[-1][is_pair]
    outliers[:, -1], outliers[is_pair, -2:] = 0, 0
    is_lasting = _autocorrelation(surprises, limit) > _REVERTING
    is_plausible = (np.abs(suspect[:, -1]) < _IMPLAUSIBLE) | (is_pair & (shortest_level <= 2))
    recent = max(_RECENT_STEPS, _RECENT_CYCLES * period)
    if shortest_level > _WEEK:
        # Within a day, a queue or the wind may go at once to any level where it has often been.
        low, high = quantile(scaled[:, -recent:], [_FAMILIAR]).T
        is_plausible |= (low <= scaled[:, -1]) & (scaled[:, -1] <= high)
    suspect[is_lasting & is_plausible] = 0

    # Frequent promotions would make every jump look ordinary.
    if (effect := known.effect(scaled - outliers - suspect)).any():
        views = _adjusted(scaled - effect, period)[0]
    cleaned = [view - outliers - suspect for view in views]
    shifts = _shifts(cleaned, is_long & ~is_zero & ~np.roll(is_zero, 1, axis=1))
    shifts[np.count_nonzero(shifts * usable, axis=1) > _DIRTY_POINTS] = 0
    # A fit has learned from an older shift, and rescaling all before it would only add error.
    shifts[np.arange(scaled.shape[1])[::-1] >= recent + since_fit[:, None]] = 0
    for row in np.flatnonzero(shifts.any(axis=1)).tolist():
        own = scaled[row] - effect[row] - outliers[row] - suspect[row]
        judged = shifts[row], own, partial(known.explains_shift, row), period, shortest_level
        # A shift is judged up to the next, so the others are judged again when one is dropped.
        while (start := _first_doubtful(*judged)) is not None:
            shifts[row, start] = 0
        _balance_temporary(shifts[row])
        # A recovery from a slump is no new level. It would lift the past far above any real value.
        if quantile(own + _later(shifts[row]), 0.9)[0] > np.nanmax(own) + _GROSS:
            shifts[row] = 0
    if shortest_level <= 2:
        rows = is_pair & ~is_zero[:, -2:].any(axis=1)
        shifts[rows, -2], suspect[rows] = suspect[rows, -2:].mean(axis=1), 0
    return Anomalies(outliers, suspect, shifts)


def _adjusted(scaled: Floats, period: int) -> tuple[list[Floats], Floats]:
    """The series less their drift, then less any season too; and the changes that are left."""
    changes = np.diff(scaled, axis=1, prepend=np.nan)
    drift = np.nan_to_num(quantile(changes, 0.5))
    views = [scaled - drift * np.arange(scaled.shape[1])]
    surprises = changes - drift
    if period > 1:
        # Changes are compared, not values, so that neither a trend nor a shift spoils the season.
        lags = period * np.arange(1, _CYCLES + 1)
        surprises = surprises - np.nan_to_num(median_at(surprises, [*lags, *-lags]))
        across_gaps = np.diff(_carried(views[0]), axis=1, prepend=np.nan)
        steps = np.nan_to_num(np.where(np.isnan(surprises), across_gaps, surprises))
        views.append(np.where(np.isnan(scaled), np.nan, steps.cumsum(axis=1)))
    return views, surprises


@dataclass(frozen=True)
class _View:
    """Each point of an adjusted series, against the three on either side."""

    before: Floats
    gap: Floats
    """From midway between the two sides."""
    excess: Floats
    """Beyond both sides, which is 0 on a step."""
    noise: Floats
    limit: Floats

    @classmethod
    def of(cls, values: Floats) -> _View:
        padded = np.pad(values, ((0, 0), (0, 4)), constant_values=np.nan)
        sides = median_at(padded, (1, 2, 3))
        before, after = sides[:, :-4], sides[:, 4:]
        low, high = np.fmin(before, after), np.fmax(before, after)
        gap = values - (low + high) / 2
        return cls(before, gap, values - values.clip(low, high), *_limits(gap))


def _limits(departures: Floats, spread: int = 1) -> tuple[Floats, Floats]:
    """The median size of a departure, and the least size of an anomaly, each as (series, 1).

    `spread` is how many of the departures one anomaly enlarges.
    """
    sizes = np.abs(departures)
    count = np.maximum((~np.isnan(sizes)).sum(axis=1, keepdims=True), 1)
    levels = np.clip(
        1 - spread * _DIRTY_POINTS / count, 0.5, [0.5, 1 - _DIRTY_SHARE, 1 - _RARE_SHARE]
    )
    median, tail, near_tail = np.hsplit(quantile(sizes, levels), 3)
    limit = np.minimum(_TIMES_TAIL * tail, np.maximum(_TIMES_TAIL * near_tail, _GROSS))
    return median, np.maximum(np.maximum(_TIMES_MEDIAN * median, limit), _LEAST)


def _agreed(views: list[Floats], limit: Floats) -> Floats:
    """The departures that are over the limit with the season taken out, and show without that.

    The first spares a seasonal peak. The second spares a point whose other seasons are at fault.
    """
    plain, adjusted = views[0], views[-1]
    is_agreed = (np.abs(adjusted) > limit) & (plain * np.sign(adjusted) > np.abs(adjusted) / 2)
    return np.where(is_agreed, adjusted, 0)


def _shifts(views: list[Floats], usable: Bools) -> Floats:
    """The abrupt changes between the median of three points and that of the three before."""
    jumps, steps = [], []
    for view in views:
        around = neighbours(view, (-2, -1, 0, 1, 2, 3))
        # With a side incomplete, the result is NaN.
        jumps.append(_middle(around[..., :3]) - _middle(around[..., 3:]))
        steps.append(around[..., 2] - around[..., 3])
    found = _agreed(jumps, np.fmin.reduce([_limits(one, 3)[1] for one in jumps]))
    return np.where(usable & (ratio(steps[-1], found) > _ABRUPT), found, 0)


def _first_doubtful(
    shifts: Floats,
    values: Floats,
    is_explained: Callable[[int, Ints, Ints], bool],
    period: int,
    shortest_level: int,
) -> int | None:
    """Where the first of one series' `shifts` starts that faded, has a cause, or is too recent."""
    values, previous = values.copy(), 0.0
    for start, stop in pairwise([*np.flatnonzero(shifts), len(values)]):
        size, steps = shifts[start], min(stop - start, max(period, 12))
        later = np.arange(start + steps // 2, start + steps)
        earlier = later - period * -(-steps // period)
        rises = values[later] - np.where(earlier >= 0, values[earlier.clip(0)], np.nan)
        if np.isnan(rises).all():
            rises = values[later] - values[start - 1]
        is_recent = len(values) - start < shortest_level and previous * size >= 0
        low, middle, high = quantile(rises, [0.2, 0.5, 0.8])
        is_kept = _KEPT < middle / size < 1 / _KEPT and high - low < min(abs(size), _MOST_SCATTER)
        # The old level must have lasted too, or this is only the end of a spike.
        before = np.arange(max(start - max(period, 12), 0), start)
        old, new = (quantile(values[span], 0.5)[0] for span in (before, later))
        is_kept &= (new - old) / size > _KEPT**2 and stop - start >= 3
        if is_recent or not is_kept or is_explained(start, before, np.arange(start, start + steps)):
            return int(start)
        values[:start] += size
        previous = size
    return None


def _balance_temporary(shifts: Floats) -> None:
    """Give a shift and its reversal one size, so that their errors do not move all before them."""
    starts = np.flatnonzero(shifts).tolist()
    while len(starts) > 1:
        first, second = starts.pop(0), starts[0]
        if -2 < shifts[first] / shifts[second] < -0.5:
            size = (shifts[first] - shifts[second]) / 2
            shifts[first], shifts[starts.pop(0)] = size, -size


def _middle(three: Floats) -> Floats:
    first, second, third = np.moveaxis(three, -1, 0)
    return np.asarray(np.clip(third, np.minimum(first, second), np.maximum(first, second)))


def _carried(values: Floats) -> Floats:
    """With each gap holding the value before it."""
    latest = np.where(np.isnan(values), 0, np.arange(values.shape[1]))
    return np.take_along_axis(values, np.maximum.accumulate(latest, axis=1), axis=1)


def _autocorrelation(changes: Floats, limit: Floats) -> Floats:
    """Of each series' ordinary changes with the next, as (series,)."""
    usual = np.where(np.abs(changes) < limit, changes, 0)
    return np.nan_to_num(ratio((usual[:, 1:] * usual[:, :-1]).sum(1), (usual**2).sum(1)), nan=-1)
