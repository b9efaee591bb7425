"""Features with no units, which say what kind of series this is. None reads a forecast."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

from manycast import Floats
from manycast_tabular.history import departures, squares
from manycast_tabular.view import Feature, View
from manycast_tabular.windows import Track, quotient

# The ways in which three values can be ordered, by whether each pair of them rises.
_ORDERS = (0b000, 0b001, 0b011, 0b100, 0b110, 0b111)
_YOUTH = 12


def basics(view: View) -> Iterator[Feature]:
    """Yield simple descriptors per row, such as the series' age and its share of zeros."""
    signals, origin, layout = view.signals, view.origin, view.layout
    age = signals.target().moves.count(origin)
    yield "age", np.log1p(age if layout.ages else np.minimum(age, _YOUTH))
    yield "zero_share", _zeros(view).mean(origin, layout.memory)
    if layout.sparse and not layout.declared.descriptors:
        yield "sparsity", _zeros(view).mean(origin)
    yield "zero_run", np.log1p(_since_sale(view))
    if layout.season > 1:
        yield "season_step", ((view.step - 1) % layout.season).astype(np.float64)


def elapsed(view: View) -> Iterator[Feature]:
    """Steps to the target from the first and the last value that was not zero."""
    signals, origin = view.signals, view.origin

    def releases() -> Floats:
        slots = np.where(np.abs(signals.values) > 0, signals.grid.everywhere.slot, np.nan)
        return signals.grid.running(np.fmin, slots)

    if view.layout.ages:
        release = signals.track("release", make=releases).at(origin)
        yield "since_release", view.target.slot - release
    if not view.layout.declared.standard:
        # Steps that a rollout has forecast are not steps without a sale.
        yield "since_sale", _since_sale(view) + view.step


def descriptors(view: View) -> Iterator[Feature]:
    """Yield further descriptors per row, each taken over all history up to the origin."""
    signals, origin, season = view.signals, view.origin, view.layout.season
    target, here = signals.target(), signals.grid.everywhere
    y, growth = target.y, target.growth(target.y)

    def correlation(name: str, track: Track, lag: int) -> Floats:
        products = signals.track(name, make=lambda: track.values * track.at(here, lag))
        return quotient(products.mean(origin), squares(track).mean(origin))

    # Between values that do not trend, a change has twice the variance of a value.
    variance = squares(y).mean(origin) - y.mean(origin) ** 2
    yield "trend_strength", 1 - np.minimum(quotient(squares(growth).mean(origin), 2 * variance), 1)
    changes = signals.track("changes", make=lambda: target.change)
    yield "autocorrelation", correlation("change_products", changes, 1)
    if season > 1:
        yield "season_strength", correlation("season_products", departures(y, season), season)
    yield "entropy", _entropy(view, y)
    yield "sparsity", _zeros(view).mean(origin)


def _entropy(view: View, y: Track) -> Floats:
    """The permutation entropy of three values in a row: 1 for noise, 0 for a line."""
    signals, here = view.signals, view.signals.grid.everywhere

    def orders() -> Floats:
        new, middle, old = (y.at(here, lag) for lag in range(3))
        order = (middle > old) * np.uint8(4) + (new > old) * np.uint8(2) + (new > middle)
        return np.where(np.isnan(old + middle + new), np.nan, order)

    def matches(order: int) -> Floats:
        """Counted on from one series to the next, which whole numbers can bear."""
        return np.cumsum(signals.track("orders", make=orders).values == order, dtype=np.float64)

    tracks = [signals.track("order", order, make=partial(matches, order)) for order in _ORDERS]
    counts = [one.at(view.origin) - one.values.take(view.origin.blank) for one in tracks]
    entropy, total = np.zeros(len(view.rows)), np.sum(counts, axis=0)
    for count in counts:
        share = quotient(count, total)
        entropy -= share * np.log(np.maximum(share, 1e-12))
    return entropy / float(np.log(len(_ORDERS)))


def _zeros(view: View) -> Track:
    values = view.signals.values
    return view.signals.track("zeros", make=lambda: np.where(np.isnan(values), np.nan, values == 0))


def _since_sale(view: View) -> Floats:
    signals = view.signals

    def sales() -> Floats:
        return signals.grid.latest(np.abs(signals.values) > 0).astype(np.float64)

    return view.origin.slot - signals.track("sales", make=sales).at(view.origin)
