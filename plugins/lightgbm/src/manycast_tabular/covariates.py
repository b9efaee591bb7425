"""Features of the covariates and the calendar. Only known ones are read past the origin."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

from manycast import Bools, Floats
from manycast_tabular.groups import GROUP_MEAN
from manycast_tabular.layout import Base
from manycast_tabular.learner import Column, Kind
from manycast_tabular.signals import LOGGED, Signals, base_of, one_step_base, time_columns
from manycast_tabular.view import Feature, View
from manycast_tabular.windows import Track, quotient

# With this many times more points than rows, only the rows' own times are worked out.
_POINTS_PER_ROW = 4

# An event further off than two seasons, and than this many steps, is as good as none.
_LEAST_REACH = 10
# With this many points, a series' own slope counts as much as that of all series.
_POINTS_TO_TRUST = 30


def known_numbers(view: View, base: Base, scale: Floats) -> Iterator[Feature]:
    """Yield the features of numeric known covariates, each a name and a value per row."""
    signals, layout, target = view.signals, view.layout, view.target
    now, rule = view.now.straight, LOGGED.get(base, base)
    for name in layout.numbers(layout.known):
        column = signals.known[name]
        value = column.take(target.slot)
        yield f"known:{name}", value
        if not layout.declared.standard:
            continue
        track = signals.carried(name)
        size = track.mean(now) if name in layout.positive else np.ones(len(value))
        change = value - base_of(track, rule, layout, now, view.step)
        yield f"known_before:{name}", track.at(target, 1)
        yield f"known_after:{name}", column.take(target.slot + (view.steps_left > 0))
        yield f"known_lately:{name}", track.mean(target, layout.lags)
        yield f"known_change:{name}", quotient(change, size)
        yield f"known_excess:{name}", quotient(value - track.mean(now, layout.memory), size)
        yield f"known_since:{name}", quotient(value - track.at(now), size)
        # The series' own slope on the covariate lets one model give each its own effect.
        products, sizes = _slope_terms(signals, name, base)
        prior = layout.priors.get(base, {}).get(name, (0.0, 0.0))
        slope = quotient(
            products.total(view.origin) + prior[0], sizes.total(view.origin) + prior[1]
        )
        yield f"known_effect:{name}", slope * change / scale
        if layout.peaks and name in layout.positive:
            peak = signals.track("peak", name, make=partial(track.grid.running, np.fmax, column))
            yield f"known_of_peak:{name}", quotient(value, peak.at(target))


def pooled_slopes(signals: Signals, base: Base) -> dict[str, tuple[float, float]]:
    """What a few typical points of any series add to the sums behind a slope."""
    names = signals.layout.numbers(signals.layout.known) if signals.layout.declared.standard else []
    priors = {}
    for name in names:
        products, sizes = (track.values for track in _slope_terms(signals, name, base))
        points = max(int((~np.isnan(sizes)).sum()), 1) / _POINTS_TO_TRUST
        priors[name] = float(np.nansum(products) / points), float(np.nansum(sizes) / points)
    return priors


def _slope_terms(signals: Signals, name: str, base: Base) -> tuple[Track, Track]:
    rule = LOGGED.get(base, base)
    misses, _ = signals.target(base in LOGGED).misses(rule)
    moved = signals.track(
        "moved",
        name,
        rule,
        make=lambda: (
            signals.known[name] - one_step_base(signals.carried(name), rule, signals.layout)
        ),
    ).values
    return (
        signals.track("products", name, base, make=lambda: moved * misses),
        signals.track("sizes", name, base, make=lambda: moved**2 + 0 * misses),
    )


def events(view: View) -> Iterator[Feature]:
    """Steps since each column's last event, and to its next one within the horizon."""
    signals, target = view.signals, view.target
    reach = max(2 * view.layout.season, _LEAST_REACH)
    for name in view.layout.usual:
        since, until = (
            signals.track("event", name, ahead, make=partial(_to_event, signals, name, ahead))
            for ahead in (False, True)
        )
        yield f"since_event:{name}", np.minimum(since.at(target), reach)
        wait = until.at(target)
        yield (
            f"until_event:{name}",
            np.minimum(np.where(wait > view.steps_left, reach, wait), reach),
        )


def events_in_week(view: View, y: Track, anchor: Floats, scale: Floats) -> Iterator[Feature]:
    """At an event: the usual value at that time of the week, and its excess over the quietest day.

    A holiday can then take most of a Monday's sales, and none of a Sunday's. Both are 0 elsewhere.
    """
    layout = view.layout
    if not (layout.week and layout.usual):
        return
    days, per_day = layout.week
    week = days * per_day
    happens = {
        name: _happens(view.signals.known[name].take(view.target.slot), value)
        for name, value in layout.usual.items()
    }
    rows = np.flatnonzero(np.any(list(happens.values()), axis=0))
    now, step = view.now.take(rows), view.step[rows]
    usual = []
    for day in range(days):
        point = now.back((day * per_day - step) % week)
        # The median of three weeks, one of which may have had an event.
        first, second, third = (y.at(point, cycle * week) for cycle in range(3))
        usual.append(np.fmax(np.fmin(first, second), np.fmin(np.fmax(first, second), third)))
    level, excess = np.zeros((2, len(scale)))
    level[rows], excess[rows] = usual[0] + anchor[rows], usual[0] - np.fmin.reduce(usual)
    for name, on in happens.items():
        yield f"known_usual:{name}", np.where(on, level / scale, 0)
        yield f"known_above_quietest:{name}", np.where(on, excess / scale, 0)


def _happens(column: Floats, usual: float) -> Bools:
    return np.asarray(~np.isnan(column) & (column != usual))


def _to_event(signals: Signals, name: str, ahead: bool) -> Floats:
    here = signals.grid.everywhere
    happens = _happens(signals.known[name], signals.layout.usual[name])
    if ahead:
        following = np.minimum.accumulate(np.where(happens, here.slot, np.inf)[::-1])[::-1]
        return following - here.slot
    last = signals.grid.latest(happens)
    return np.where(last > here.blank, here.slot - last, np.inf)


def past_numbers(view: View) -> Iterator[Feature]:
    """Yield the features of numeric past covariates, each a name and a value per row."""
    now, layout = view.now, view.layout
    for name in layout.numbers(layout.past):
        track = view.past(name)
        yield f"past:{name}", track.at(now)
        if name.removeprefix(GROUP_MEAN) in layout.declared.groups:
            yield f"encoding:{name}", track.mean(now)
            yield f"recent_encoding:{name}", track.mean(now, layout.memory)
        if not layout.declared.standard:
            continue
        usual = track.mean(now, layout.memory)
        moves = track.derived("moves", lambda own, here: np.abs(own.at(here) - own.at(here, 1)))
        size = moves.mean(now)
        for lag in range(layout.lags // 2):
            yield f"past_{lag}:{name}", quotient(track.at(now, lag) - usual, size)
        yield f"past_window:{name}", quotient(track.mean(now, layout.window) - usual, size)
        if layout.season > 1:
            yield f"past_season:{name}", quotient(track.at(view.same_point) - usual, size)


def labels(view: View) -> Iterator[Column]:
    """Yield the categorical covariates as columns of codes, with a value per row."""
    panel, layout, series = view.signals.panel, view.layout, view.rows.series
    for name in layout.categorical:
        if name in layout.known:
            column = view.signals.known[name]
            yield f"known:{name}", column.take(view.target.slot), "category"
            if layout.declared.standard:
                same_point = view.same_point.straight.index()
                yield f"known_season:{name}", column.take(same_point), "category"
        elif name in layout.past:
            yield f"past:{name}", panel.past[name][view.origin.slot - series - 1], "category"
    for name in layout.static:
        kind: Kind = "category" if name in layout.categorical else "number"
        yield f"static:{name}", panel.static[name].take(series), kind


def times(view: View) -> Iterator[Column]:
    """Yield the calendar features of each row's target time."""
    panel, layout = view.signals.panel, view.layout
    if not (layout.dates or layout.declared.calendar or layout.declared.fourier):
        return
    if panel.shared and len(view.rows) * _POINTS_PER_ROW > panel.lengths.max():
        columns, which = view.signals.timetable, view.rows.ages(panel)
    else:
        ticks, which = view.rows.ticks(panel)
        columns = list(time_columns(panel.calendar, ticks, layout))
    yield from ((name, values.take(which), kind) for name, values, kind in columns)
