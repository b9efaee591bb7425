"""The turns of a product's life: a launch that levels off, a closure, a decline and a last sale."""

import numpy as np

from manycast import Bools, Floats, Ints
from manycast_auto.robust.arrays import neighbours, quantile

# A run of zeros must be this unlikely at the earlier rate, and this many times the longest before.
_UNLIKELY, _LONGER = 1e-3, 2
_FEWEST_SALES, _FEWEST_KEPT = 4, 4
# As shares of the level that a launch reaches: where it starts, is under way, and has arrived.
_START, _RISING, _ARRIVED, _NEARLY = 0.2, 0.3, 0.8, 0.97
# It has levelled off if it has since grown at under this share of its pace, and never fallen back.
_STALLED, _FALLEN = 1 / 3, 0.4
# In logarithms: the least that a decline falls from one season to the next, and in all.
_STEEP, _DEEP = 0.35, np.log(4)


def zero_runs(values: Floats) -> Ints:
    """The length of the run of zeros that ends at each point, counting only after a first sale."""
    is_zero = (values == 0) & np.logical_or.accumulate(np.abs(values) > 0, axis=1)
    zeros = is_zero.cumsum(axis=1)
    return np.asarray(zeros - np.maximum.accumulate(np.where(np.abs(values) > 0, zeros, 0), axis=1))


def discontinued(values: Floats, runs: Ints, shortest: int) -> Bools:
    """Flag the series that end in more zeros than their past can account for, as (series,)."""
    last, sold = runs[:, -1], np.abs(values) > 0
    longest = np.where(sold[:, 1:], runs[:, :-1], 0).max(axis=1, initial=0)
    sales, zeros = sold.sum(axis=1), ((runs > 0) & (values == 0)).sum(axis=1) - last
    is_unlikely = ((zeros + 0.5) / (zeros + sales + 1)) ** last < _UNLIKELY
    is_long = (last >= shortest) & (last > _LONGER * longest)
    return np.asarray(is_long & is_unlikely & (sales >= _FEWEST_SALES))


def since_launch(values: Floats, longest_ramp: int) -> Floats | None:
    """One series' values since its launch levelled off, or None if it has had no such launch.

    The ramp says nothing of the product's later life, and a model would take it for a trend.
    """
    seen = np.flatnonzero(~np.isnan(values))
    own = values[seen]
    level = np.median(own[np.argmax(own > 0) :][: 2 * longest_ramp][-3:])
    arrived = int(np.argmax(own >= _ARRIVED * level))
    if not (level > 0 and own[0] < _START * level and arrived + _FEWEST_KEPT - 1 <= len(own)):
        return None
    rising = np.flatnonzero(own[:arrived] < _RISING * level)[-1]
    steps, since = arrived - rising, own[arrived:][:longest_ramp]
    pace = (own[arrived] - own[rising]) / steps
    # One step up from a level that had lasted is a level shift, whose earlier seasons still count.
    is_ramp = steps <= longest_ramp and (
        steps > 1 or own[rising] < _START * level / 4 or arrived < 3
    )
    has_stalled = np.polyfit(np.arange(len(since)), since, 1)[0] < _STALLED * pace
    if is_ramp and has_stalled and own[:rising].max(initial=0) < _FALLEN * level < since.min():
        later = values[seen[min(arrived, len(own) - _FEWEST_KEPT)] :].copy()
        # These are still on the way up.
        later[:2] = np.maximum(later[:2], _NEARLY * np.nanmedian(later[: _FEWEST_KEPT + 1][-3:]))
        return later
    return None


def closures(values: Floats, explained: Bools) -> Bools:
    """Flag the one run of zeros, now over, of each series that has otherwise always sold."""
    runs = zero_runs(values)
    starts = (runs == 1) & (values == 0)
    is_alone = (starts.sum(axis=1) == 1) & (runs.max(axis=1, initial=0) > 1) & (runs[:, -1] == 0)
    # Small counts are zero now and then by chance.
    low, high = np.hsplit(quantile(np.where(values > 0, values, np.nan), [[0.1, 0.9]]), 2)
    is_alone &= (4 * low > high)[:, 0] & ~(starts & explained).any(axis=1)
    return np.asarray((runs > 0) & is_alone[:, None])


def decline(logs: Floats, lag: int, shortest: int) -> tuple[Floats, Ints]:
    """The change per step of each series in steep, steady decline, or 0; and how long it has been.

    For the last `shortest` steps or more, each value must lie well below the one `lag` before it.
    """
    falls = (neighbours(logs, [lag])[..., 0] - logs)[:, ::-1]
    low, recent, high = np.hsplit(quantile(falls[:, :shortest], [[0.1, 0.5, 0.9]]), 3)
    steps = np.argmin(falls > np.maximum(recent, _STEEP) / 2, axis=1)
    # After one step down, the values a lag apart also differ, but the later ones no longer fall.
    half = max(lag // 2, 1)
    lately = quantile((neighbours(logs, [half])[..., 0] - logs)[:, -half:], 0.5) * lag / half
    is_even = (recent > _STEEP) & (lately > recent / 2) & (high - low < recent / 2)
    is_steady = is_even[:, 0] & (steps >= shortest) & (recent[:, 0] * (1 + steps / lag) > _DEEP)
    return np.where(is_steady, -recent[:, 0] / lag, 0), steps + lag // 2
