"""One model's work at one origin, divided into pieces; and the pieces' results, joined again."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pydantic import JsonValue

from manycast.calendar import Ints
from manycast.contracts import Work
from manycast.engine.jobs import Done, Job, Part, gathered
from manycast.engine.origins import Origin
from manycast.engine.plan import Node
from manycast.forecast import Forecast
from manycast.groups import groups_of
from manycast.panel import Panel, batches_of
from manycast.quiet import quiet

SAMPLED = "sampled_series"
"""Among a fit's details: how many series it was given, where those were a sample."""

# Enough chunks to keep the cores evenly busy, and few enough that each is worth sending.
_CHUNKS, _LARGEST_CHUNK, _LARGEST_SLOW_CHUNK = 12, 500, 2_000
_CHUNK_POINTS, _MANY_POINTS = 2_000_000, 10_000
# A lost chunk is split this many ways, so that two more rounds find the series at fault.
_PIECES = 32


@dataclass(frozen=True, eq=False)
class Order:
    """A job whose series are copied out of their origin only when it is run or sent."""

    node: Node
    origin: Origin
    rows: Ints
    """Which of the origin's `rows` it is for."""
    source: Ints | Part | None
    """The rows of the origin's `training` to fit on, or an earlier fit. None fits on `rows`."""
    keep: bool
    group: str | None = None
    only_fit: bool = False
    """Whether other orders do the forecasting, once this one has given its fit."""
    is_retry: bool = False

    def job(self) -> Job:
        origin, rows = self.origin, self.rows[:0] if self.only_fit else self.rows
        training, wanted = origin.training, origin.rows[rows]
        history, future = training.take(wanted), origin.future.take(rows)
        source: Panel | Part | None
        if isinstance(self.source, np.ndarray):
            source = history if np.array_equal(self.source, wanted) else training.take(self.source)
        else:
            source = self.source
        keep = self.keep or self.only_fit
        return Job(self.node.recipe, origin.task, history, future, source, keep, self.group)

    def __call__(self, threads: int) -> Done:
        return self.job()(threads)

    def __reduce__(self) -> tuple[Any, ...]:
        """It travels as its job, without the rest of its origin."""
        return _loaded, (self.job(),)

    def work(self) -> Work[Done]:
        able, lengths = self.node.able, self.origin.lengths
        own = lengths[self.origin.rows[self.rows]]
        if isinstance(self.source, np.ndarray):
            slow = able.slow or lengths[self.source].sum() > _MANY_POINTS
        else:
            # A local chunk's cost shows only by running it, unless there are very many.
            many = len(self.origin.rows) > _CHUNKS * _LARGEST_CHUNK and not able.vectorised
            slow = many if able.scope == "local" else own.sum() > _CHUNK_POINTS / 2
        return Work(
            self,
            bool(slow),
            able.runtime,
            safe=able.safe,
            series=len(own) if self._is_divisible else 0,
            kind=f"{self.node.name} {int(own.max()).bit_length()}",
            if_lost=_lost,
        )

    def after(self, done: Done) -> tuple[Done | None, list[Order]]:
        """What `done` settles of its rows, and the orders that must follow."""
        retry = replace(self, is_retry=True)
        if done.lost and self._is_divisible and len(self.rows) > 1:
            pieces = np.array_split(self.rows, min(len(self.rows), _PIECES))
            return None, [replace(retry, rows=rows) for rows in pieces]
        if done.lost and self.node.is_apart and not (self._is_divisible or self.only_fit):
            return None, [replace(retry, only_fit=True)]
        if done.lost or (self.only_fit and done.error):
            horizon = self.origin.task.horizon
            return replace(done, forecast=Forecast.failed(len(self.rows), horizon, done.error)), []
        if self.only_fit:
            return done, _predicting(replace(self, only_fit=False, keep=False), done.parts[0])
        return done, []

    @property
    def _is_divisible(self) -> bool:
        return self.node.is_apart and not isinstance(self.source, np.ndarray)


def _loaded(job: Job) -> Job:
    """Importing its backend is part of its loading, so as not to count towards a timeout."""
    with quiet():
        job.recipe.build()
    return job


def _lost(reason: str) -> Done:
    return Done(Forecast(np.empty((0, 0))), error=reason, lost=True)


def orders_for(
    node: Node, origin: Origin, earlier: Sequence[Part], keep: bool, in_stages: bool = True
) -> list[Order]:
    """With `earlier` fits, nothing is fitted again, except a local model for a series new to it,
    and a model with `by` for a new group. With `in_stages`, a large fit is an order of its own."""
    # A joint model is cut to its shortest series, so an empty one would leave it nothing.
    shortest = max(node.able.shortest, int(node.able.scope == "joint"))
    rows = np.flatnonzero(origin.observed[origin.rows] >= shortest)
    if not len(rows):
        return []
    whole = Order(node, origin, rows, None, keep)
    if node.able.scope == "local":
        return list(_local(whole, earlier))
    return [
        replace(order, only_fit=True) if in_stages and _is_large_fit(order) else order
        for order in _pooled(whole, earlier)
    ]


def _is_large_fit(order: Order) -> bool:
    return isinstance(order.source, np.ndarray) and len(_chunks(order)) > 1


def _chunks(order: Order) -> list[Ints]:
    """Its rows, in runs that are quick to send and small in memory."""
    origin, able = order.origin, order.node.able
    if not order.node.is_apart:
        return [order.rows]
    most = _LARGEST_SLOW_CHUNK if able.slow else _CHUNK_POINTS
    points = origin.lengths[origin.rows[order.rows]] + origin.task.horizon
    sizes = np.maximum(points, _CHUNK_POINTS // most)
    return [order.rows[some] for some in batches_of(sizes, _CHUNK_POINTS)]


def _predicting(order: Order, fit: Part) -> list[Order]:
    return [replace(order, rows=rows, source=fit) for rows in _chunks(order)]


def _local(whole: Order, earlier: Sequence[Part]) -> Iterator[Order]:
    origin, rows = whole.origin, whole.rows
    owners = np.full(len(rows), -1)
    if earlier:
        owner = {name: index for index, part in enumerate(earlier) for name in part.series or ()}
        anyone, ids = 0 if earlier[0].series is None else -1, origin.training.ids
        owners = np.array([owner.get(ids[row], anyone) for row in origin.rows[rows]])
    order = np.argsort(owners, kind="stable")
    for some in np.split(order, np.flatnonzero(np.diff(owners[order])) + 1):
        own = replace(whole, rows=rows[some])
        if owners[some[0]] >= 0:
            yield from _predicting(own, earlier[owners[some[0]]])
            continue
        count = min(len(some), max(_CHUNKS, len(some) // _LARGEST_CHUNK + 1))
        for chunk in np.array_split(own.rows, 1 if whole.node.able.vectorised else count):
            yield from (replace(own, rows=part) for part in _chunks(replace(own, rows=chunk)))


def _pooled(whole: Order, earlier: Sequence[Part]) -> Iterator[Order]:
    """For each group, or for all series: a fit to make, or to load."""
    node, origin, fits = whole.node, whole.origin, {part.group: part for part in earlier}
    groups: dict[str | None, Ints] = {None: np.arange(len(origin.lengths))}
    if node.by:
        groups = dict(groups_of(origin.training, node.by).items())
    row_of = np.full(len(origin.lengths), -1)
    row_of[origin.rows[whole.rows]] = whole.rows
    usable = origin.observed >= max(node.able.shortest, 1)
    if node.able.scope == "joint":
        usable &= row_of >= 0
    for group, members in groups.items():
        own = replace(whole, rows=row_of[members][row_of[members] >= 0], group=group)
        if len(own.rows) and group in fits:
            yield from _predicting(own, fits[group])
        elif len(own.rows) and usable[members].any():
            yield replace(own, source=_sample(members[usable[members]], node, origin))


def _sample(rows: Ints, node: Node, origin: Origin) -> Ints:
    """Of more series than a model can learn from, as many as it can, drawn at random."""
    most, lengths = node.able.most_points, origin.lengths
    if most is None or not node.is_apart or lengths[rows].sum() <= most:
        return rows
    drawn = np.random.default_rng(origin.task.seed).permutation(rows)
    return np.sort(drawn[: np.searchsorted(np.cumsum(lengths[drawn]), most) + 1])


def joined(origin: Origin, results: Sequence[tuple[Order, Done]]) -> Done:
    """The results of one model's orders at one origin, whatever order they finished in."""
    results = sorted(results, key=lambda pair: (pair[0].group or "", pair[0].rows[0]))
    parts = [(order.rows[: len(done.forecast)], done) for order, done in results]
    done = gathered(len(origin.rows), origin.task.horizon, parts)
    fits = [(order, done) for order, done in results if done.parts]
    if any(order.group for order, _ in fits):
        groups: dict[str, JsonValue] = {
            ", ".join(json.loads(order.group or "")): details
            for order, own in fits
            if (details := _details(order, own))
        }
        return replace(done, details={"groups": groups} if groups else {})
    return replace(done, details=_details(*fits[0]) if len(fits) == 1 else {})


def _details(order: Order, done: Done) -> dict[str, JsonValue]:
    rows, most = order.source, order.node.is_apart and order.node.able.most_points
    if most and isinstance(rows, np.ndarray) and order.origin.lengths[rows].sum() >= most:
        return done.details | {SAMPLED: len(rows)}
    return done.details
