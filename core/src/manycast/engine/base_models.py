"""Running the base models, which are those that need no other model's forecast."""

import time
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from pydantic import JsonValue

from manycast.contract.errors import ModelError
from manycast.contract.executors import Executor, Result, Stoppable, Work
from manycast.contract.forecast import Forecast
from manycast.contract.keeping import keeping
from manycast.contract.panel import Floats
from manycast.engine.finished import is_dispensable
from manycast.engine.jobs import JobResult, SerializedFit
from manycast.engine.middleware import Context, Results
from manycast.engine.origins import Origin
from manycast.engine.plan import BASELINE, Node, Plan
from manycast.engine.progress import progress_of
from manycast.engine.requests import JobRequest, join_results, requests_for
from manycast.execution.workers import LATE
from manycast.models.postprocess import with_failures_marked

# Up to here a vectorised model takes less time than starting a worker would.
_INSTANT_POINTS = 50_000
# Each loss costs a new process, so a model that loses this many and forecasts nothing is given up.
_MOST_LOSSES = 12

Answered = tuple[JobRequest, JobResult]
_Results = Generator[Answered, None, None]


@dataclass(frozen=True, eq=False)
class SavedModel:
    """All that one model keeps for forecasting from newer history."""

    parts: Sequence[SerializedFit]
    """Its fits: one, or one for each group or chunk of series."""
    conformal_scale: Floats | None = None
    """The calibration factor on each quantile's distance from the median, as (step, level)."""
    details: dict[str, JsonValue] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Stage:
    """Some models to run at one origin."""

    origin: Origin
    nodes: Sequence[Node]
    keep: bool = False
    """Whether to hand back the fits."""
    saved: Mapping[str, SavedModel] | None = None
    """Earlier fits to forecast with, by model. With none, the models are fitted."""


@keeping()
def run_base_models(
    plan: Plan, stages: Sequence[Stage], context: Context
) -> list[dict[str, JobResult]]:
    """Run the base models of every stage, and return each stage's results by model.

    A model that the deadline cut short in a stage is absent from that stage's results.
    """
    requests, results = list[JobRequest](), dict[tuple[Origin, str], list[Answered]]()
    # The newest first, since a model may reuse its work on a history for any earlier part of it.
    for stage in reversed(stages):
        for node in (one for one in stage.nodes if not one.members):
            earlier = stage.saved[node.name].parts if stage.saved else ()
            requests += requests_for(node, stage.origin, earlier, stage.keep, not context.deadline)
            results[stage.origin, node.name] = []
    unfinished = set[JobRequest]()
    slow = sum(len(one.rows) for one in requests if not one.node.capabilities.vectorised)
    title = "Fitting" if any(not stage.saved for stage in stages) else "Forecasting"
    progress = progress_of(title, slow, context.progress)
    with progress as advance, closing(_rounds(plan, requests, context, unfinished)) as rounds:
        for request, result in rounds:
            results[request.origin, request.node.name].append((request, result))
            advance(0 if request.node.capabilities.vectorised else len(result.forecast))
    cut_short = {(request.origin, request.node.name) for request in unfinished}
    by_origin: dict[Origin, dict[str, JobResult]] = {stage.origin: {} for stage in stages}
    for (origin, name), own in results.items():
        if (origin, name) not in cut_short:
            whole = join_results(origin, own)
            by_origin[origin][name] = replace(whole, forecast=with_failures_marked(whole.forecast))
    return list(by_origin.values())


def _rounds(
    plan: Plan, requests: list[JobRequest], context: Context, unfinished: set[JobRequest]
) -> _Results:
    """Yield the requests' results, then those of any retries and follow-up requests.

    `unfinished` is left holding the requests that did not end.
    """
    losses, working = Counter[str](), set[str]()
    while requests:
        unfinished.update(requests)
        following: list[JobRequest] = []
        with closing(_round(plan, requests, context)) as results:
            for request, result in results:
                unfinished.remove(request)
                name, (final, more) = request.node.name, request.after(result)
                working.update([name] if len(result.forecast) else [])
                crashed_again = request.is_retry and not result.error.startswith(LATE)
                losses[name] += result.lost and (crashed_again or not more)
                if result.lost and losses[name] >= _MOST_LOSSES and name not in working:
                    why = result.error
                    if not is_dispensable(plan, name):
                        raise ModelError(f"models.{name} failed on all that it tried: {why}")
                    lost = Forecast.failed(len(request.rows), request.origin.task.horizon, why)
                    final, more = replace(result, forecast=lost), []
                following += more
                if final:
                    yield request, final
        requests = following


def _round(plan: Plan, requests: Sequence[JobRequest], context: Context) -> _Results:
    run = partial(_in_time, plan, context.deadline) if context.deadline else partial(_all, plan)
    for one in reversed(context.middleware):
        run = partial(one.jobs, run=run)
    yield from run(requests)


def _all(plan: Plan, requests: Sequence[JobRequest]) -> Results:
    # Instant work first, then the long jobs, so that the small ones fill the cores at the end.
    def priority(request: JobRequest) -> tuple[bool, bool]:
        return not request.node.capabilities.vectorised, request.node.capabilities.scope == "local"

    requests = sorted(requests, key=priority)
    for position, result in plan.executor.run([one.work() for one in requests]) if requests else ():
        yield requests[position], result


def _in_time(plan: Plan, deadline: float, requests: Sequence[JobRequest]) -> Results:
    """Run cheap models first, then the others as declared: final fit, then newest folds."""
    declared = list(plan.spec.models or {})
    rank = {name: index for index, name in enumerate(declared)} | {BASELINE: -1}

    def priority(request: JobRequest) -> tuple[bool, int, int]:
        node = request.node
        return not node.capabilities.vectorised, rank[node.name], request.origin.steps_back

    here, elsewhere = list[JobRequest](), list[JobRequest]()
    for request in sorted(requests, key=priority):
        node, origin = request.node, request.origin
        baseline, small = node.name == BASELINE, origin.lengths.sum() <= _INSTANT_POINTS
        instant = node.capabilities.vectorised and node.capabilities.safe and small
        if baseline and origin.steps_back == 0:
            # However late it is, there must be something to deliver.
            yield request, request(1)
        else:
            (here if baseline or instant else elsewhere).append(request)
    yield from ((request, request(1)) for request in here if time.monotonic() < deadline)
    for position, result in _run_until(plan.executor, [one.work() for one in elsewhere], deadline):
        yield elsewhere[position], result


def _run_until(
    executor: Executor, jobs: Sequence[Work[Result]], deadline: float
) -> Iterator[tuple[int, Result]]:
    """The jobs that finish by `deadline`, which is a time of `time.monotonic`."""
    if not jobs or time.monotonic() >= deadline:
        return
    if isinstance(executor, Stoppable):
        yield from executor.run_until(jobs, deadline)
    else:
        # Its running jobs cannot be stopped, but each can decline to start. They may be on other
        # machines, which share only the time of day.
        end = time.time() + deadline - time.monotonic()
        timed: list[Work[Any]] = [
            replace(job, call=partial(_unless_late, job.call, end)) for job in jobs
        ]
        for index, results in executor.run(timed):
            yield from ((index, result) for result in results)


def _unless_late(call: Callable[[int], Result], end: float, threads: int) -> Any:
    return [call(threads)] if time.time() < end else []
