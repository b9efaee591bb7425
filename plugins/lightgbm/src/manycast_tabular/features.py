"""Rows as a learner sees them. No feature reads the target or a past covariate after its origin.

Labels and features are distances from a base, in units of the series' usual error about that
base. Series of any level and size then look alike, and trends carry on past the training range.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from manycast import Bools, Floats, Ints
from manycast_tabular import covariates, descriptors, history
from manycast_tabular.layout import Base
from manycast_tabular.learner import Column, Table
from manycast_tabular.signals import LOGGED, base_of
from manycast_tabular.view import Feature, Kept, View
from manycast_tabular.windows import otherwise, quotient

# The least scale, as a share of the one-step change, for series that repeat themselves exactly.
_LEAST_SCALE = 1e-3
# Far beyond any real distance, and safe to square in single precision.
_LARGEST_DISTANCE = 1e6
# A logged label or forecast lies within this of its base: a factor of 150.
_LARGEST_LOG = 5.0


@dataclass(frozen=True, eq=False)
class Frame:
    """Rows as seen from one base. A value, or else its logarithm, is `shift + scale * label`."""

    table: Table
    shift: Floats
    scale: Floats
    logged: bool = False

    @classmethod
    def stack(cls, frames: Sequence[Frame]) -> Frame:
        if len(frames) == 1:
            return frames[0]
        return cls(
            Table.stack([frame.table for frame in frames]),
            np.concatenate([frame.shift for frame in frames]),
            np.concatenate([frame.scale for frame in frames]),
            frames[0].logged,
        )

    def with_room(self, rows: int) -> Frame:
        """An unfilled frame of this kind."""
        matrix = np.empty((rows, len(self.table.names)), np.float32, order="F")
        return Frame(
            replace(self.table, matrix=matrix), np.empty(rows), np.empty(rows), self.logged
        )

    def fill(self, rows: slice, part: Frame) -> None:
        self.table.matrix[rows] = part.table.matrix
        self.shift[rows], self.scale[rows] = part.shift, part.scale

    def take(self, rows: Ints | Bools) -> Frame:
        table = self.table.take(rows)
        return replace(self, table=table, shift=self.shift[rows], scale=self.scale[rows])

    def label(self, actual: Floats) -> Floats:
        if not self.logged:
            return (actual - self.shift) / self.scale
        distance = np.log(np.maximum(actual, 1e-300)) - self.shift
        return _held(distance) / self.scale

    def restore(self, label: Floats) -> Floats:
        if not self.logged:
            return self.shift + self.scale * label
        return np.exp(self.shift + _held(self.scale * label))


def _held(distance: Floats) -> Floats:
    return np.clip(distance, -_LARGEST_LOG, _LARGEST_LOG)


def usual_error(view: View, base: Base) -> tuple[Floats, Floats, Floats]:
    """A base's mean absolute one-step error: lately, over all history, and the two combined."""
    target, origin = view.signals.target(base in LOGGED), view.origin
    errors = target.moves if base == "none" else target.misses(LOGGED.get(base, base))[1]
    overall = errors.mean(origin)
    if base in LOGGED:
        # Zeros before a first sale have no logarithm, and so leave no error to go by.
        overall = np.where(overall > 0, overall, view.layout.log_unit)
    recent = otherwise(errors.mean(origin, view.layout.memory), overall)
    return (
        recent,
        overall,
        np.fmax((recent + overall) / 2, _LEAST_SCALE * target.moves.mean(origin)),
    )


def frame_of(view: View, base: Base) -> Frame:
    """The features of rows whose series had changed by the origin. Others have no scale."""
    return view.kept(base, lambda: _frame(view, base))


def _frame(view: View, base: Base) -> Frame:
    layout, logged, standard = view.layout, base in LOGGED, view.layout.declared.standard
    rule = "recent" if base == "none" else LOGGED.get(base, base)
    target, y = view.signals.target(logged), view.y(logged)
    anchor, ones = target.anchor.take(view.rows.series), np.ones(len(view.rows))
    level = -anchor if base == "none" else base_of(y, rule, layout, view.now, view.step)
    shift, scale = anchor + level, ones
    if base == "ratio":
        shift, scale = 0 * ones, np.where(shift > 0, shift, np.nan)
    elif logged:
        scale = layout.log_unit * ones
    elif base != "none":
        error = usual_error(view, base)[2]
        scale = np.where(error > 0, error, np.nan)
    limit = layout.largest if base == "none" else _LARGEST_DISTANCE

    def distances(levels: Iterable[Feature], changes: Iterable[Feature]) -> Iterator[Feature]:
        if base == "none":
            yield from chain(((name, value + anchor) for name, value in levels), changes)
            return
        yield from ((name, (value - level) / scale) for name, value in levels)
        yield from ((name, change / scale) for name, change in changes)

    def shared(make: Callable[..., Iterable[Kept]], *arguments: object) -> list[Kept]:
        return view.kept((make, *arguments), lambda: list(make(view, *arguments)))

    def columns() -> Iterator[tuple[Iterable[Column], float]]:
        yield _numbers([("step", view.step.astype(np.float64))]), limit
        if standard:
            changes = (
                () if layout.sparse else history.standard_changes(view, y, target.growth(y), rule)
            )
            yield _numbers(distances(shared(history.standard_levels, y), changes)), limit
            yield _numbers(_volatility(view, base, rule, anchor + level)), limit
            yield _numbers(shared(descriptors.basics)), limit
        known = covariates.known_numbers(view, rule if base == "none" else base, scale)
        yield _numbers(known), layout.largest
        yield _numbers(shared(covariates.past_numbers)), layout.largest
        yield shared(covariates.labels), layout.largest
        yield shared(covariates.times), layout.largest
        levels = history.declared_levels(view, y, target.seen)
        yield _numbers(distances(levels, history.declared_changes(view, y))), limit
        if layout.declared.events:
            yield _numbers([*shared(descriptors.elapsed), *shared(covariates.events)]), limit
            yield _numbers(covariates.events_in_week(view, y, anchor, scale)), limit
        if layout.long_run:
            yield _numbers(history.long_run_ratios(view, scale)), limit
        if layout.declared.descriptors:
            yield _numbers(shared(descriptors.descriptors)), limit

    return Frame(_table(columns()), shift, scale, logged)


def _volatility(view: View, base: Base, rule: Base, level: Floats) -> Iterator[Feature]:
    target, origin = view.signals.target(base in LOGGED), view.origin
    recent, overall, error = usual_error(view, base)
    yield "level", error if base in LOGGED else np.arcsinh(quotient(level, error))
    yield "recent_error", quotient(recent, overall)
    yield "latest_error", quotient(target.misses(rule)[1].mean(origin, view.layout.lags), error)
    yield "one_step_error", np.log1p(quotient(target.moves.mean(origin), error))


def _numbers(features: Iterable[Feature]) -> Iterator[Column]:
    return ((name, values, "number") for name, values in features)


def _table(groups: Iterable[tuple[Iterable[Column], float]]) -> Table:
    """Each column is narrowed as it comes, so that only one is ever held in double precision."""
    with np.errstate(over="ignore"):
        columns = [
            (name, values.astype(np.float32), kind, limit)
            for group, limit in groups
            for name, values, kind in group
        ]
    names, values, kinds, limits = zip(*columns, strict=True)
    matrix, highest = np.array(values), np.array(limits, np.float32)[:, None]
    np.maximum(np.minimum(matrix, highest, out=matrix), -highest, out=matrix)
    return Table(matrix.T, names, kinds)
