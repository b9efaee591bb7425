"""A regression on known covariates, per series, for models that cannot take them.

The effect of an event depends on the time of the week that it falls on. An office loses most of a
Monday's traffic to a holiday, and none of a Sunday's.
"""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from manycast.contract.calendar import DAY, Calendar
from manycast.contract.forecast import Future
from manycast.contract.models import Task
from manycast.contract.panel import Bools, Floats, Ints, Panel, ratio
from manycast.models.adapt.imputation import interpolated

_PENALTIES = np.logspace(-6, 2, 17)
_FEWEST_ROWS = 5
# A flag that is on with any of a column's labels takes what they have in common, by being this much
# larger. A label that is new, or has shown nothing yet, then has the others' usual effect.
_COMMON = 10.0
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


def unexplained(history: Panel, future: Future, task: Task) -> tuple[Panel, Floats]:
    """Regress the target on the known covariates, series by series.

    Return the history less their effect, and their effect ahead as (series, horizon).
    """
    rows = np.flatnonzero(history.observed if history.known else [])
    return without_known(history, future, task.season(history.lengths), rows)


def without_known(
    history: Panel, future: Future, seasons: Ints, rows: Ints
) -> tuple[Panel, Floats]:
    """The history less its covariates' effect on the series `rows`, and that effect ahead."""
    values = history.values.copy()
    effect = np.zeros((len(history), future.horizon))
    for index in rows.tolist():
        span, length = history.span(index), history.lengths[index]
        design, _, week = _design(history, future, index)
        if design.shape[1]:
            lags = int(seasons[index]), week
            fitted = design @ _coefficients(values[span], design[:length], *lags)
            values[span] -= fitted[:length]
            effect[index] = fitted[length:]
    return replace(history, values=values), effect


def terms_of(history: Panel, future: Future, index: int, season: int) -> dict[str, Floats]:
    """Each covariate's effect on one series' horizon, against its median in the history.

    Against the mean, a promotion would count against every ordinary day.
    """
    design, names, week = _design(history, future, index)
    if not len(names):
        return {}
    past, ahead = np.split(design, [history.lengths[index]])
    coefficients = _coefficients(history.series(index), past, season, week)
    effects = (ahead - np.median(past, axis=0)) * coefficients
    return {name: effects[:, np.equal(names, name)].sum(axis=1) for name in dict.fromkeys(names)}


def varies_by_weekday(history: Panel, index: int) -> bool:
    """Whether the effect of one of this series' flags or labels depends on the time of the week."""
    length = history.lengths[index]
    if not (week := Week.of(history.calendar, history.origins[index], length, 0)):
        return False
    for name, column in history.known.items():
        _, events = _columns(column[history.span(index)], length, name in history.categories)
        if events.any() and np.ptp(event_weights(history.series(index), events, week)) > 0:
            return True
    return False


def _design(history: Panel, future: Future, index: int) -> tuple[Floats, list[str], int]:
    """One series' covariates over history and horizon, standardised, and whose each column is.

    Constant ones are left out. Flags and labels are weighted by the time of the week, whose
    length in steps comes third; it is 0 if none was weighted.
    """
    target, length, week = history.series(index), history.lengths[index], None
    columns, names, sizes = [np.zeros(length + future.horizon)], [""], [1.0]
    of_labels: dict[bytes, Floats] = {}
    for name in sorted(history.known, key=lambda name: (name not in history.categories, name)):
        column = np.append(history.known[name][history.span(index)], future.known[name][index])
        is_label = name in history.categories
        own, events = _columns(column, length, is_label)
        when = (events > 0).tobytes()
        is_common = not is_label and when in of_labels
        if events.any():
            week = week or Week.of(history.calendar, history.origins[index], length, future.horizon)
        if week and events.any():
            weights = of_labels[when] if is_common else event_weights(target, events, week)
            of_labels |= {when: weights} if is_label else {}
            own = [weighted(one, weights, length) for one in own]
        columns += own
        names += [name] * len(own)
        sizes += [_COMMON if is_common else 1.0] * len(own)
    design = np.column_stack(columns)
    varies = np.ptp(design[:length], axis=0) > 0
    design = design[:, varies]
    units = design[:length].std(axis=0) / np.array(sizes)[varies]
    standard: Floats = (design - design[:length].mean(axis=0)) / units
    return standard, list(compress(names, varies)), week.steps if week else 0


def _columns(column: Floats, length: int, is_label: bool) -> tuple[list[Floats], Ints]:
    """One covariate's columns, and which of them is on at each point of the history, from 1.

    None is ever on unless the covariate is a label or a 0/1 flag.
    """
    past = column[:length]
    if is_label:
        counts = np.bincount(past[~np.isnan(past)].astype(np.int64), minlength=1)
        # The commonest label is the reference, so that an unseen one is an ordinary day.
        counts[counts.argmax()] = 0
        codes = np.flatnonzero(counts)
        events = np.where(np.isin(past, codes), np.searchsorted(codes, past) + 1, 0)
        return [(column == code).astype(np.float64) for code in codes], events
    # The history is filled alone, so that a plan cannot change what is learned from it.
    filled = np.append(interpolated(past), interpolated(column)[length:])
    if not ((past == 0) | (past == 1) | np.isnan(past)).all():
        return [filled], np.zeros(length, np.int64)
    # In a column such as `open`, the event is the 0.
    flag = filled if filled[:length].mean() <= 0.5 else 1 - filled
    return [flag], (flag[:length] > 0.5).astype(np.int64)


def _coefficients(target: Floats, design: Floats, season: int, week: int) -> Floats:
    """Ridge coefficients, after whichever differencing leaves the least error.

    On raw values, a covariate would take the credit for any trend or season that it moves with.
    """
    table = np.column_stack([target, design])
    candidates = [table, table[1:] - table[:-1]]
    if season > 1:
        candidates += [rows[season:] - rows[:-season] for rows in candidates]
    if week not in (0, season):
        candidates.append(table[week:] - table[:-week])
    fits = [_ridge(rows[~np.isnan(rows[:, 0])]) for rows in candidates]
    return min(fits, key=lambda fit: fit[0])[1]


def _ridge(rows: Floats) -> tuple[float, Floats]:
    """The first column on the rest: the generalised cross-validation error, and coefficients."""
    count = len(rows)
    if count < _FEWEST_ROWS:
        return np.inf, np.zeros(rows.shape[1] - 1)
    centred = rows - rows.mean(axis=0)
    target, design = centred[:, 0], centred[:, 1:]
    strengths, directions = np.linalg.eigh(design.T @ design)
    strengths = np.maximum(strengths, 0)
    projected = directions.T @ (design.T @ target)
    inverse = 1 / (strengths + count * _PENALTIES[:, None])
    explained = (projected**2 * inverse * (2 - strengths * inverse)).sum(axis=1)
    # Counting each parameter 1.4 times corrects this criterion's known tendency to overfit.
    free = count - 1 - 1.4 * (strengths * inverse).sum(axis=1)
    left = np.maximum(target @ target - explained, 0)
    errors = np.where(free > 1, count * left / np.maximum(free, 1) ** 2, np.inf)
    best = errors.argmin()
    return float(errors[best]), directions @ (projected * inverse[best])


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
