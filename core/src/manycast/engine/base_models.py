"""Running the base models, which are those that need no other model's forecast."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial

from pydantic import JsonValue
from tqdm import tqdm

from manycast.contract.errors import ModelError
from manycast.contract.forecast import Forecast
from manycast.contract.keeping import keeping
from manycast.contract.panel import Floats
from manycast.engine.deadline import run_until
from manycast.engine.finished import is_dispensable
from manycast.engine.jobs import JobResult, SerializedFit
from manycast.engine.loaded import LoadedSpec
from manycast.engine.middleware import Middleware, Results
from manycast.engine.origins import Origin
from manycast.engine.plan import BASELINE, Node, Plan
from manycast.engine.requests import JobRequest, join_results, requests_for
from manycast.execution.workers import LATE
from manycast.models.postprocess import with_failures_marked

# Up to here a vectorised model takes less time than starting a worker would.
_INSTANT_POINTS = 50_000
# Each loss costs a new process, so a model that loses this many and forecasts nothing is given up.
_MOST_LOSSES = 12

_Results = Generator[tuple[JobRequest, JobResult], None, None]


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


@dataclass(frozen=True)
class Context:
    """How work is run, which changes no result."""

    progress: bool = False
    middleware: Sequence[Middleware] = ()

    @classmethod
    def of(cls, loaded: LoadedSpec, progress: bool = False) -> Context:
        """Start all of the installed middleware for one run."""
        names = sorted(loaded.registry.entries("middleware"))
        return cls(progress, [loaded.registry.get("middleware", one, one)(loaded) for one in names])


@keeping()
def run_base_models(
    plan: Plan, stages: Sequence[Stage], context: Context, deadline: float | None = None
) -> list[dict[str, JobResult]]:
    """Run the base models of every stage, and return each stage's results by model.

    A model that the deadline cut short in a stage is absent from that stage's results.
    """
    wanted = [(stage, node) for stage in stages for node in stage.nodes if not node.members]
    requests = [
        request
        for stage, node in wanted
        for request in requests_for(
            node,
            stage.origin,
            stage.saved[node.name].parts if stage.saved else (),
            stage.keep,
            in_stages=deadline is None,
        )
    ]
    results = {
        (stage.origin, node.name): list[tuple[JobRequest, JobResult]]() for stage, node in wanted
    }
    unfinished = set[JobRequest]()
    with (
        tqdm(
            desc="Fitting" if any(not stage.saved for stage in stages) else "Forecasting",
            total=sum(len(one.rows) for one in requests if not one.node.capabilities.vectorised)
            or None,
            bar_format="{desc} {percentage:3.0f}% |{bar}| {elapsed}, {remaining} left",
            disable=None if context.progress else True,
            delay=1,
            leave=False,
            smoothing=0.1,
        ) as bar,
        closing(_rounds(plan, requests, deadline, context, unfinished)) as rounds,
    ):
        for request, result in rounds:
            results[request.origin, request.node.name].append((request, result))
            bar.update(0 if request.node.capabilities.vectorised else len(result.forecast))
    cut_short = {(request.origin, request.node.name) for request in unfinished}
    by_origin: dict[Origin, dict[str, JobResult]] = {stage.origin: {} for stage in stages}
    for (origin, name), own in results.items():
        if (origin, name) not in cut_short:
            whole = join_results(origin, own)
            by_origin[origin][name] = replace(whole, forecast=with_failures_marked(whole.forecast))
    return list(by_origin.values())


def _rounds(
    plan: Plan,
    requests: list[JobRequest],
    deadline: float | None,
    context: Context,
    unfinished: set[JobRequest],
) -> _Results:
    """Yield the requests' results, then those of any retries and follow-up requests.

    `unfinished` is left holding the requests that did not end.
    """
    losses, working = Counter[str](), set[str]()
    while requests:
        unfinished.update(requests)
        following: list[JobRequest] = []
        with closing(_round(plan, requests, deadline, context)) as results:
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


def _round(
    plan: Plan, requests: Sequence[JobRequest], deadline: float | None, context: Context
) -> _Results:
    run: Callable[[Sequence[JobRequest]], Results] = (
        partial(_all, plan) if deadline is None else partial(_in_time, plan, deadline=deadline)
    )
    for one in reversed(context.middleware):
        run = partial(one.jobs, run=run)
    yield from run(requests)


def _all(plan: Plan, requests: Sequence[JobRequest]) -> Results:
    # Instant work first, then the long jobs, so that the small ones fill the cores at the end.
    requests = sorted(
        requests,
        key=lambda one: (
            not one.node.capabilities.vectorised,
            one.node.capabilities.scope == "local",
        ),
    )
    for position, result in plan.executor.run([one.work() for one in requests]) if requests else ():
        yield requests[position], result


def _in_time(plan: Plan, requests: Sequence[JobRequest], deadline: float) -> Results:
    """Run cheap models first, then the others as declared: final fit, then newest folds."""
    declared = list(plan.spec.models or {})
    rank = {name: index for index, name in enumerate(declared)} | {BASELINE: -1}

    def priority(request: JobRequest) -> tuple[bool, int, int]:
        return (
            not request.node.capabilities.vectorised,
            rank[request.node.name],
            request.origin.steps_back,
        )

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
    for executor, some in ((None, here), (plan.executor, elsewhere)):
        for position, result in run_until(executor, [request.work() for request in some], deadline):
            yield some[position], result
