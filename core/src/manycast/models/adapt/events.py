"""How the effect of an event, such as a holiday, depends on the time of the week that it falls on.

An office loses most of a Monday's traffic to a holiday, and none of a Sunday's.
"""

from dataclasses import dataclass

import numpy as np

from manycast.contract.calendar import DAY, Calendar
from manycast.contract.panel import Bools, Floats, Ints, ratio

_FEWEST_WEEKS = 3
# Another shape replaces the presumed one if it saves this many variances of squared error.
_EVIDENCE = 6.0
# Events with less than this share of the usual weight cannot show what they do on other days.
_LEAST_WEIGHT = 0.3


@dataclass(frozen=True)
class Week:
    """Where each point of one series' history and horizon lies in the week, by the local clock."""

    slots: Ints
    """The weekday times `per_day`, plus the step of the day."""
    per_day: int
    steps: int
    """From a point to the same time of the next week."""

    @classmethod
    def of(cls, calendar: Calendar, origin: int, length: int, horizon: int) -> "Week | None":
        """None unless the series is daily or finer, and has a few weeks of history."""
        days, per_day = calendar.week or (0, 0)
        if not days or length < _FEWEST_WEEKS * days * per_day:
            return None
        ticks = origin + np.arange(1 - length, horizon + 1) * calendar.step
        clock = calendar.local_times(ticks).astype("M8[us]").astype(np.int64)
        within = ticks if calendar.unit == "hours" else clock // (DAY // per_day)
        return cls(clock // DAY % 7 * per_day + within % per_day, per_day, days * per_day)

    def profile(self, target: Floats, chosen: Bools) -> Floats:
        """The mean of the `chosen` points, as (weekday, step of the day); NaN where none is."""
        slots, size = self.slots[: len(target)][chosen], 7 * self.per_day
        means = ratio(np.bincount(slots, target[chosen], size), np.bincount(slots, None, size))
        return means.reshape(7, -1)


def event_weights(target: Floats, events: Ints, week: Week) -> Floats:
    """How much of its effect an event has at each point of the history and horizon.

    `events` is 0 on an ordinary point of the history, and otherwise numbers the kind of event.
    The weights are equal, or follow the week's usual values, or the distance from those to the
    quietest or the busiest day: whichever fits the past events best.
    """
    same, seen = np.ones(len(week.slots)), ~np.isnan(target)
    ordinary = np.where(events == 0, target, np.nan)
    # Against the weeks on either side, so that neither a trend nor a yearly season counts.
    earlier, later = np.full((2, len(target)), np.nan)
    earlier[week.steps :], later[: -week.steps] = ordinary[: -week.steps], ordinary[week.steps :]
    excess = target - (np.fmin(earlier, later) + np.fmax(earlier, later)) / 2
    on, off = (~np.isnan(excess) & side for side in (events > 0, events == 0))
    if not (on.any() and off.any()):
        return same

    profile = week.profile(target, seen & (events == 0))
    # A weekday that is never ordinary is taken to be like the others.
    typical = ratio(np.nansum(profile, axis=0), (~np.isnan(profile)).sum(axis=0))
    profile = np.nan_to_num(np.where(np.isnan(profile), typical, profile))
    usual, hours = profile.ravel()[week.slots], week.slots % week.per_day
    past, kinds, excess_on = np.flatnonzero(on), events[on], excess[on]
    reached = ratio(
        np.bincount(hours[past], usual[past] + excess_on, week.per_day),
        np.bincount(hours[past], None, week.per_day),
    )

    def error(weights: Floats) -> float:
        """What is left of the events' squared excess, once each kind has its own size."""
        own = weights[past]
        explained = ratio(np.bincount(kinds, own * excess_on) ** 2, np.bincount(kinds, own**2))
        return float(excess_on @ excess_on - np.nansum(explained))

    quietest, busiest = profile.min(axis=0), profile.max(axis=0)
    if excess_on.sum() < 0:
        # Unless past events show otherwise, a day already as quiet as theirs loses nothing.
        shapes = [usual - np.fmin(quietest, reached)[hours], same]
    else:
        shapes = [same, np.fmax(busiest, reached)[hours] - usual]
    shapes += [usual - quietest[hours], *([usual] if usual.min() >= 0 else [])]
    shapes = [shape for shape in shapes if _is_telling(shape, past)]
    errors = np.array([error(shape) for shape in shapes])
    errors[0] -= _EVIDENCE * max(np.mean(excess[off] ** 2), errors.min() / len(past))
    best = shapes[int(errors.argmin())]
    return np.asarray(best / best[past].mean())


def weighted(flag: Floats, weights: Floats, length: int) -> Floats:
    """A 0/1 column times the weights, unless its first `length` points had next to no weight."""
    past = np.flatnonzero(flag[:length])
    return flag * weights if len(past) and _is_telling(weights, past) else flag


def _is_telling(weights: Floats, past: Ints) -> bool:
    earlier = weights[: past[-1] + 1]
    return bool(np.mean(weights[past] ** 2) > _LEAST_WEIGHT**2 * np.mean(earlier**2))
