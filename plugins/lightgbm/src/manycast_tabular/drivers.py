"""A forecast as a sum of drivers: features' contributions, in the target's units, grouped."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from manycast import Drivers, Floats
from manycast_tabular.features import Frame
from manycast_tabular.groups import GROUP_MEAN, relative_name
from manycast_tabular.layout import Base, Layout
from manycast_tabular.learner import Contributions, contributions_of
from manycast_tabular.paths import Paths, about_the_step
from manycast_tabular.rows import Rows
from manycast_tabular.signals import base_of
from manycast_tabular.strategies import Blocks, FittedStrategy, Rollout
from manycast_tabular.training_set import Blend, Source, frames_of
from manycast_tabular.view import View

Driver = tuple[str, str]

LEVEL = ("history", "recent level and trend")
SEASON = ("history", "season and calendar")
CHARACTER = ("history", "kind of series")
PEERS = ("history", "other series in its group")
TO_MEAN = ("adjustment", "from typical value to mean")

# Features by the start of their names.
_OF_COVARIATES = ("known", "past", "static", "since_event", "until_event")
_OF_SEASON = ("date:", "calendar:", "cos_", "sin_", "profile", "long_", "same_point", "season_step")
_OF_CHARACTER = (
    "trend_strength",
    "season_strength",
    "autocorrelation",
    "entropy",
    "sparsity",
    "age",
    "since_release",
)
_SEASONAL_BASES = ("season", "trend", "log_season")


def drivers_of(
    strategy: FittedStrategy, source: Source, rows: Rows, prices: Sequence[str]
) -> Drivers | None:
    """Parts that sum to the strategy's forecast of the rows. None if its learner cannot say."""
    if isinstance(strategy, Paths):
        return _of_paths(strategy, source, rows, prices)
    if not isinstance(strategy, Blocks):
        return None
    last, drivers = len(strategy.stages) - 1, Drivers()
    if not strategy.rolls(source, rows):
        stages = np.minimum((rows.step - 1) // strategy.block, last)
        for stage in np.unique(stages):
            own = stages == stage
            parts = _of_blend(strategy.stages[stage], View(source.signals, rows.take(own)), prices)
            if parts is None:
                return None
            for key, part in parts.items():
                drivers.setdefault(key, np.zeros(len(rows)))[own] = part
        return drivers
    origins, which = rows.origins()
    rollout = Rollout(source.signals, origins, int(rows.step.max()), strategy.block)
    for stage in range(rollout.blocks):
        blend, view = strategy.stages[min(stage, last)], rollout.view()
        if (parts := _of_blend(blend, view, prices)) is None:
            return None
        for key, part in parts.items():
            whole = drivers.setdefault(key, np.zeros_like(rollout.values))
            whole[view.paths, view.rows.step - 1] = part
        rollout.advance(view, blend.predict(frames_of(view, blend.weights)))
    return {key: part[which, rows.step - 1] for key, part in drivers.items()}


def _of_blend(blend: Blend, view: View, prices: Sequence[str]) -> Drivers | None:
    parts: list[tuple[Driver, Floats]] = []
    for base, frame in frames_of(view, blend.weights).items():
        if (found := contributions_of(blend.regressors.get(base), frame.table)) is None:
            return None
        own = _restored(found, frame.table.names, frame, base, view, prices)
        parts += [(key, blend.weights[base] * part) for key, part in own.items()]
    return _summed(parts)


def _of_paths(strategy: Paths, source: Source, rows: Rows, prices: Sequence[str]) -> Drivers | None:
    origins, which = rows.origins()
    frame, first = (source.frames(part, [strategy.base])[strategy.base] for part in (rows, origins))
    names = first.table.names
    start, parts = np.zeros(len(rows)), np.zeros((len(rows), len(names)))
    for shape, mixer in zip(strategy.shapes, strategy.mixers, strict=True):
        if (found := contributions_of(mixer, first.table)) is None:
            return None
        height = shape.take(rows.step - 1, mode="clip")
        start += found.start[which] * height
        parts += found.parts[which] * height[:, None]
    if strategy.drivers is not None:
        table = about_the_step(frame.table)
        if (found := contributions_of(strategy.drivers, table)) is None:
            return None
        start, parts = start + found.start, np.hstack([parts, found.parts])
        names += table.names
    view = View(source.signals, rows)
    return _restored(Contributions(start, parts), names, frame, strategy.base, view, prices)


def _restored(
    label: Contributions,
    names: Sequence[str],
    frame: Frame,
    base: Base,
    view: View,
    prices: Sequence[str],
) -> Drivers:
    """The start is the base and the regressor's usual label, which both belong to the level."""
    value, layout, season = label.through(frame.restore), view.layout, np.zeros(len(label.start))
    if base in _SEASONAL_BASES and layout.season > 1:
        y = view.y(False)
        season = base_of(y, "season", layout, view.now, view.step) - y.mean(view.now, layout.season)
    keys = (_driver(name, layout, prices) for name in names)
    features = zip(keys, value.parts.T, strict=True)
    return _summed([(LEVEL, value.start - season), (SEASON, season), *features])


def _driver(feature: str, layout: Layout, prices: Sequence[str]) -> Driver:
    stem, _, column = feature.partition(":")
    groups = layout.declared.groups
    if column in [GROUP_MEAN + group for group in groups]:
        return PEERS
    if stem.startswith(_OF_COVARIATES):
        relative = {relative_name(price, group): price for price in prices for group in groups}
        return "covariate", relative.get(column, column)
    if feature.startswith(_OF_SEASON) or feature.endswith("_in_season"):
        return SEASON
    if stem == "lag" and layout.season > 1 and int(column) % layout.season == 0:
        return SEASON
    return CHARACTER if feature in _OF_CHARACTER else LEVEL


def _summed(parts: Iterable[tuple[Driver, Floats]]) -> Drivers:
    drivers = Drivers()
    for key, part in parts:
        drivers[key] = drivers.get(key, 0) + part
    return drivers
