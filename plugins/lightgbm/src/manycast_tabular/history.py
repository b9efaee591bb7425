"""Features of the target's own history, in its units: values, and differences between values."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

from manycast import Floats
from manycast_tabular.layout import Base, Layout
from manycast_tabular.view import Feature, View
from manycast_tabular.windows import Cursor, Track, mean_of, otherwise, quotient

_PICKS = {"min": np.fmin, "max": np.fmax}
# With this many seasons, a series' own pattern counts as much as a flat one.
_SEASONS_TO_TRUST = 4


def standard_levels(view: View, y: Track) -> Iterator[Feature]:
    """Yield the default lags and window means of the target, each with a value per row."""
    now, layout = view.now, view.layout
    season, cycles = layout.season, layout.cycles
    for lag in range(2 if layout.sparse else layout.lags):
        yield f"lag_{lag}", y.at(now, lag)
    window = y.mean(now, layout.window)
    yield "mean_short", y.mean(now, layout.lags // 2)
    yield "mean_window", window
    yield "mean_long", y.mean(now, cycles * layout.window)
    yield "mean_all", y.mean(now)
    if layout.sparse:
        yield "same_point", y.at(view.same_point)
        return
    if season > 1:
        means = [y.mean(now, season, cycle * season) for cycle in range(cycles + 1)]
        yield from ((f"season_mean_{cycle}", mean) for cycle, mean in enumerate(means))
        yield "same_point", y.at(view.same_point)
        usual = mean_of(_profile(y, season, view.same_point, means[:-1]))
        yield "mean_in_season", means[0] + usual
        adjusted = [
            y.at(now, lag) - mean_of(_profile(y, season, now.back(lag + season), means[1:]))
            for lag in range(min(layout.lags // 2, season))
        ]
        yield "last_in_season", adjusted[0] + usual
        yield "short_in_season", mean_of(adjusted) + usual
    for long in layout.long_seasons:
        same_point = now.back(-view.step % long)
        earlier = [y.at(same_point, cycle * long) for cycle in range(cycles - 1)]
        yield from ((f"long_{long}_{cycle}", value) for cycle, value in enumerate(earlier))
        yield f"long_{long}_mean", mean_of(earlier)
        then = y.mean(same_point.back(view.step), layout.window)
        yield f"long_{long}_grown", earlier[0] + window - then
    if layout.smoothing:
        plain = y.derived("adjusted", partial(_adjusted, layout)) if season > 1 else y
        swing = _swing(y, layout, view.same_point) if season > 1 else 0
        for weight in layout.smoothing:
            yield f"smoothed_{weight}", plain.smoothed(now, weight) + swing


def standard_changes(view: View, y: Track, growth: Track, base: Base) -> Iterator[Feature]:
    """Yield the default features of change, such as slopes, each with a value per row."""
    now, layout = view.now, view.layout
    season, cycles = layout.season, layout.cycles
    means = [y.mean(now, season, cycle * season) for cycle in range(cycles + 1)]
    for cycle in range(cycles):
        yield f"slope_{cycle}", means[cycle] - means[cycle + 1]
    behind = -view.step % season if base in ("season", "trend") else layout.window / 2
    reach, drift = (view.step + behind) / season, growth.mean(now)
    yield "drift", drift
    yield "drift_ahead", drift * reach
    yield "recent_drift_ahead", growth.mean(now, layout.memory) * reach
    if season > 1:
        means += [y.mean(now, season, cycle * season) for cycle in range(cycles + 1, 2 * cycles)]
        profile = _profile(y, season, view.same_point, means)
        for cycle in range(cycles):
            yield f"profile_{cycle}", profile[cycle]
        yield "profile", mean_of(profile)
        yield "profile_shift", mean_of(profile[1 : cycles + 1]) - profile[0]
        for lag in range(layout.lags // 2):
            yield f"growth_{lag}", growth.at(now, lag)
        yield "growth_short", growth.mean(now, layout.lags)


def long_run_ratios(view: View, level: Floats) -> Iterator[Feature]:
    """A few seasons of small counts are mostly noise, so these reach much further back."""
    signals, origin, layout = view.signals, view.origin, view.layout
    y, ahead = signals.track("values", make=lambda: signals.values), view.target.slot - origin.slot
    lately = 2 * layout.cycles * layout.window
    yield "mean_longer", y.mean(origin, lately) / level
    if layout.season > 1:
        same_point, mean = origin.back(-ahead % layout.season), y.mean(origin)
        total, count = (np.nan_to_num(one.at(same_point)) for one in _by_point(view))
        usual = (total + _SEASONS_TO_TRUST * mean) / (count + _SEASONS_TO_TRUST)
        yield "long_run_profile", quotient(usual, mean)
    for long in layout.long_seasons:
        yield f"mean_over_{long}", y.mean(origin, long) / level
        # Around the target's time against before the origin's, in the long seasons so far.
        around = origin.back(-(ahead + layout.window) % long)
        then = around.back(ahead + layout.window)
        lags = range(0, (layout.cycles - 1) * long, long)
        before = [y.mean(then, lately // 2, lag) for lag in lags]
        after = [y.mean(around, 2 * layout.window, lag) for lag in lags]
        paired = mean_of(
            [later + 0 * earlier for later, earlier in zip(after, before, strict=True)]
        )
        doubt = y.mean(origin) / lately
        yield f"long_run_change_{long}", quotient(paired + doubt, mean_of(before) + doubt)


def _by_point(view: View) -> list[Track]:
    """The sum and the number of the values so far at each point of the season."""
    signals, season = view.signals, view.layout.season

    def running(counts: bool) -> Floats:
        column = 1.0 - np.isnan(signals.values) if counts else otherwise(signals.values, 0)
        return signals.grid.seasonal_total(column, season)

    return [signals.track("by point", one, make=partial(running, one)) for one in (False, True)]


def declared_levels(view: View, y: Track, seen: Floats) -> Iterator[Feature]:
    """Yield the lags and other levels that `features` asks for, each with a value per row."""
    now, layout, declared = view.now, view.layout, view.layout.declared
    for lag in declared.lags:
        # Whole seasons count from the target, so that they stay in phase at every step.
        if int(lag) % layout.season:
            yield f"lag:{lag}", y.at(now, int(lag) - 1)
        else:
            yield f"lag:{lag}", y.at(view.same_point, int(lag) - layout.season)
    for width in declared.rolling.get("mean", ()):
        yield f"rolling_mean:{width}", y.mean(now, width)
    if "mean" in declared.expanding:
        yield "expanding_mean", y.mean(now)
    for name, widths in sorted(declared.rolling.items()):
        if name in _PICKS:
            yield from ((f"rolling_{name}:{n}", y.extreme(_PICKS[name], now, n)) for n in widths)
    for name in declared.expanding:
        if name in _PICKS:
            yield f"expanding_{name}", y.grid.running(_PICKS[name], seen)[view.origin.slot]
    for weight in declared.ewm.get("mean", ()):
        yield f"ewm_mean:{weight}", y.smoothed(now, weight)


def declared_changes(view: View, y: Track) -> Iterator[Feature]:
    """Yield the differences and deviations that `features` asks for, with a value per row."""
    now, declared = view.now, view.layout.declared
    for lag in declared.differences:
        yield f"difference:{lag}", y.at(now) - y.at(now, lag)
    for width in declared.rolling.get("std", ()):
        yield f"rolling_std:{width}", _deviation(y.mean(now, width), squares(y).mean(now, width))
    if "std" in declared.expanding:
        yield "expanding_std", _deviation(y.mean(now), squares(y).mean(now))
    for weight in declared.ewm.get("std", ()):
        moments = (track.smoothed(now, weight) for track in (y, squares(y)))
        yield f"ewm_std:{weight}", _deviation(*moments)


def squares(y: Track) -> Track:
    """Return the track of squared values, for rolling standard deviations."""
    return y.derived("squares", lambda track, here: track.at(here) ** 2)


def departures(y: Track, season: int) -> Track:
    """How far each value lay from the mean of the season that it ended."""
    return y.derived("departures", lambda track, here: track.at(here) - track.mean(here, season))


def _deviation(mean: Floats, mean_square: Floats) -> Floats:
    return np.sqrt(np.maximum(mean_square - mean**2, 0))


def _profile(y: Track, season: int, point: Cursor, means: list[Floats]) -> list[Floats]:
    """How far one point, and that point of each season before, lay from that season's mean."""
    return [y.at(point, cycle * season) - mean for cycle, mean in enumerate(means)]


def _swing(y: Track, layout: Layout, point: Cursor) -> Floats:
    """The usual departure at one point of the season, over the last few."""
    track = departures(y, layout.season)
    return mean_of([track.at(point, cycle * layout.season) for cycle in range(layout.cycles)])


def _adjusted(layout: Layout, y: Track, here: Cursor) -> Floats:
    return y.at(here) - _swing(y, layout, here.back(layout.season))
