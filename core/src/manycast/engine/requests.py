"""One model's work at one origin, divided into pieces; and the pieces' results, joined again."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pydantic import JsonValue

from manycast.contract.executors import Work
from manycast.contract.forecast import Forecast
from manycast.contract.host import quiet
from manycast.contract.panel import Ints, Panel, batches_of
from manycast.engine.jobs import Job, JobResult, SerializedFit, gather_results
from manycast.engine.origins import Origin
from manycast.engine.plan import Node
from manycast.models.groups import groups_of

SAMPLED = "sampled_series"
"""Among a fit's details: how many series it was given, where those were a sample."""

# Enough chunks to keep the cores evenly busy, and few enough that each is worth sending.
_CHUNKS, _LARGEST_CHUNK, _LARGEST_SLOW_CHUNK = 12, 500, 2_000
_CHUNK_POINTS, _MANY_POINTS, _SAFE_CHUNK = 2_000_000, 10_000, 250
# A lost chunk is split this many ways, so that two more rounds find the series at fault.
_PIECES = 32


@dataclass(frozen=True, eq=False)
class JobRequest:
    """A job whose series are copied out of their origin only when it is run or sent."""

    node: Node
    origin: Origin
    rows: Ints
    """Which of the origin's `rows` it is for."""
    source: Ints | SerializedFit | None
    """The rows of the origin's `training` to fit on, or an earlier fit. None fits on `rows`."""
    keep: bool
    group: str | None = None
    only_fit: bool = False
    """Whether other requests do the forecasting, once this one has given its fit."""
    is_retry: bool = False

    def job(self) -> Job:
        """Copy this request's series out of its origin, into a job that stands alone."""
        origin, rows = self.origin, self.rows[:0] if self.only_fit else self.rows
        training, wanted = origin.training, origin.rows[rows]
        history, future = training.take(wanted), origin.future.take(rows)
        source: Panel | Ints | SerializedFit | None = self.source
        if isinstance(source, np.ndarray):
            source = history if np.array_equal(source, wanted) else training.take(source)
        keep = self.keep or self.only_fit
        return Job(self.node.factory, origin.task, history, future, source, keep, self.group)

    def __call__(self, threads: int) -> JobResult:
        return self.job()(threads)

    def __reduce__(self) -> tuple[Any, ...]:
        """It travels as its job, without the rest of its origin."""
        return _loaded, (self.job(),)

    def work(self) -> Work[JobResult]:
        """Describe this request to an executor."""
        capabilities, lengths = self.node.capabilities, self.origin.lengths
        own = lengths[self.origin.rows[self.rows]]
        if isinstance(self.source, np.ndarray):
            slow = capabilities.slow or lengths[self.source].sum() > _MANY_POINTS
        else:
            # A local chunk's cost shows only by running it, unless there are very many.
            many = len(self.origin.rows) > _CHUNKS * _LARGEST_CHUNK and not capabilities.vectorised
            slow = many if capabilities.scope == "local" else own.sum() > _CHUNK_POINTS / 2
        series = len(own) if self._is_divisible else 0
        kind = f"{self.node.name} {int(own.max()).bit_length()}"
        return Work(self, bool(slow), capabilities.runtime, capabilities.safe, series, kind, _lost)

    def after(self, result: JobResult) -> tuple[JobResult | None, list[JobRequest]]:
        """Return the result if it is final for these rows, and any requests that must follow."""
        retry = replace(self, is_retry=True)
        if result.lost and self._is_divisible and len(self.rows) > 1:
            pieces = np.array_split(self.rows, min(len(self.rows), _PIECES))
            return None, [replace(retry, rows=rows) for rows in pieces]
        can_fit_alone = self.node.capabilities.is_apart and not self.only_fit
        if result.lost and can_fit_alone and not self._is_divisible:
            return None, [replace(retry, only_fit=True)]
        if result.lost or (self.only_fit and result.error):
            horizon = self.origin.task.horizon
            failed = Forecast.failed(len(self.rows), horizon, result.error)
            return replace(result, forecast=failed), []
        if self.only_fit:
            return result, _predicting(replace(self, only_fit=False, keep=False), result.parts[0])
        return result, []

    @property
    def _is_divisible(self) -> bool:
        return self.node.capabilities.is_apart and not isinstance(self.source, np.ndarray)


def _loaded(job: Job) -> Job:
    """Importing its backend is part of its loading, so as not to count towards a timeout."""
    with quiet():
        job.factory.build()
    return job


def _lost(reason: str) -> JobResult:
    return JobResult(Forecast(np.empty((0, 0))), error=reason, lost=True)


def requests_for(
    node: Node, origin: Origin, earlier: Sequence[SerializedFit], keep: bool, in_stages: bool = True
) -> list[JobRequest]:
    """Divide one model's work at an origin into requests.

    With `earlier` fits, nothing is fitted again, except a local model for a series new to it, and
    a model with `by` for a new group. With `in_stages`, a large fit is a request of its own.
    """
    rows = np.flatnonzero(origin.observed[origin.rows] >= node.capabilities.fewest_values)
    if not len(rows):
        return []
    whole = JobRequest(node, origin, rows, None, keep)
    if node.capabilities.scope == "local":
        return list(_local(whole, earlier))
    return [
        replace(request, only_fit=True) if in_stages and _is_large_fit(request) else request
        for request in _pooled(whole, earlier)
    ]


def _is_large_fit(request: JobRequest) -> bool:
    return isinstance(request.source, np.ndarray) and len(_chunks(request)) > 1


def _chunks(request: JobRequest) -> list[Ints]:
    """Its rows, in runs that are quick to send and small in memory."""
    origin, capabilities = request.origin, request.node.capabilities
    if not request.node.capabilities.is_apart:
        return [request.rows]
    most = _LARGEST_SLOW_CHUNK if capabilities.slow else _CHUNK_POINTS
    points = origin.lengths[origin.rows[request.rows]] + origin.task.horizon
    sizes = np.maximum(points, _CHUNK_POINTS // most)
    return [request.rows[some] for some in batches_of(sizes, _CHUNK_POINTS)]


def _predicting(request: JobRequest, fit: SerializedFit) -> list[JobRequest]:
    return [replace(request, rows=rows, source=fit) for rows in _chunks(request)]


def _local(whole: JobRequest, earlier: Sequence[SerializedFit]) -> Iterator[JobRequest]:
    origin, rows = whole.origin, whole.rows
    owners = np.full(len(rows), -1)
    if earlier:
        owner = {name: index for index, part in enumerate(earlier) for name in part.series or ()}
        anyone, ids = 0 if earlier[0].series is None else -1, origin.training.ids
        owners = np.array([owner.get(ids[row], anyone) for row in origin.rows[rows]])
    by_owner = np.argsort(owners, kind="stable")
    for some in np.split(by_owner, np.flatnonzero(np.diff(owners[by_owner])) + 1):
        own = replace(whole, rows=rows[some])
        if owners[some[0]] >= 0:
            yield from _predicting(own, earlier[owners[some[0]]])
            continue
        # A safe model is quick on each series, so small chunks would be mostly overhead.
        most = len(some) // _SAFE_CHUNK + 1 if whole.node.capabilities.safe else len(some)
        count = min(most, max(_CHUNKS, len(some) // _LARGEST_CHUNK + 1))
        for chunk in np.array_split(own.rows, 1 if whole.node.capabilities.vectorised else count):
            yield from (replace(own, rows=part) for part in _chunks(replace(own, rows=chunk)))


def _pooled(whole: JobRequest, earlier: Sequence[SerializedFit]) -> Iterator[JobRequest]:
    """For each group, or for all series: a fit to make, or to load."""
    node, origin, fits = whole.node, whole.origin, {part.group: part for part in earlier}
    groups: dict[str | None, Ints] = {None: np.arange(len(origin.lengths))}
    if node.by:
        groups = dict(groups_of(origin.training, node.by).items())
    row_of = np.full(len(origin.lengths), -1)
    row_of[origin.rows[whole.rows]] = whole.rows
    usable = origin.observed >= max(node.capabilities.shortest, 1)
    if node.capabilities.scope == "joint":
        usable &= row_of >= 0
    for group, members in groups.items():
        own = replace(whole, rows=row_of[members][row_of[members] >= 0], group=group)
        if len(own.rows) and group in fits:
            yield from _predicting(own, fits[group])
        elif len(own.rows) and usable[members].any():
            yield replace(own, source=_sample(members[usable[members]], node, origin))


def _sample(rows: Ints, node: Node, origin: Origin) -> Ints:
    """Of more series than a model can learn from, as many as it can, drawn at random."""
    most, lengths = node.capabilities.most_points, origin.lengths
    if most is None or not node.capabilities.is_apart or lengths[rows].sum() <= most:
        return rows
    drawn = np.random.default_rng(origin.task.seed).permutation(rows)
    return np.sort(drawn[: np.searchsorted(np.cumsum(lengths[drawn]), most) + 1])


def join_results(origin: Origin, results: Sequence[tuple[JobRequest, JobResult]]) -> JobResult:
    """Join the results of one model's requests at one origin, whichever finished first."""
    results = sorted(results, key=lambda pair: (pair[0].group or "", pair[0].rows[0]))
    parts = [(request.rows[: len(result.forecast)], result) for request, result in results]
    result = gather_results(len(origin.rows), origin.task.horizon, parts)
    fits = [(request, result) for request, result in results if result.parts]
    if any(request.group for request, _ in fits):
        groups: dict[str, JsonValue] = {
            ", ".join(json.loads(request.group or "")): details
            for request, own in fits
            if (details := _details(request, own))
        }
        return replace(result, details={"groups": groups} if groups else {})
    return replace(result, details=_details(*fits[0]) if len(fits) == 1 else {})


def _details(request: JobRequest, result: JobResult) -> dict[str, JsonValue]:
    rows, capabilities = request.source, request.node.capabilities
    most = capabilities.is_apart and capabilities.most_points
    if most and isinstance(rows, np.ndarray) and request.origin.lengths[rows].sum() >= most:
        return result.details | {SAMPLED: len(rows)}
    return result.details
