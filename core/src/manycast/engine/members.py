"""Running the models that need no other's forecast: their jobs, in order, and the results."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from pydantic import JsonValue
from tqdm import tqdm

from manycast.calendar import Ints
from manycast.contracts import Work
from manycast.engine.deadline import run_until
from manycast.engine.jobs import Done, Job, Part, gathered, jobs_for
from manycast.engine.origins import Origin
from manycast.engine.plan import YARDSTICK, Node, Plan
from manycast.guard import with_failures_marked
from manycast.panel import Floats

# Up to here a vectorised model takes less time than starting a worker would.
_INSTANT_POINTS = 50_000


@dataclass(frozen=True, eq=False)
class Learned:
    """All that one model keeps for forecasting from newer history."""

    parts: Sequence[Part]
    stretch: Floats | None = None
    details: dict[str, JsonValue] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Stage:
    """Some models to run at one origin."""

    origin: Origin
    nodes: Sequence[Node]
    keep: bool = False
    learned: Mapping[str, Learned] | None = None


@dataclass(frozen=True, eq=False)
class _Item:
    stage: int
    node: Node
    rows: Ints
    job: Job

    @property
    def work(self) -> Work[Done]:
        return self.job.as_work(self.node.able)


def run_members(
    plan: Plan, stages: Sequence[Stage], progress: bool, deadline: float | None = None
) -> list[dict[str, Done]]:
    """For each stage, the results by model. One that the deadline cut short there is absent."""
    items = [
        _Item(index, node, rows, job)
        for index, stage in enumerate(stages)
        for node in stage.nodes
        if not node.members
        for rows, job in jobs_for(
            node, stage.origin, stage.learned[node.name].parts if stage.learned else (), stage.keep
        )
    ]
    finished: dict[_Item, Done] = {}
    with tqdm(
        desc="Fitting" if any(not stage.learned for stage in stages) else "Forecasting",
        total=sum(len(item.rows) for item in items if not item.node.able.vectorised) or None,
        bar_format="{desc} {percentage:3.0f}% |{bar}| {elapsed}, {remaining} left",
        disable=None if progress else True,
        delay=1,
        leave=False,
        smoothing=0.1,
    ) as bar:
        results = _all(plan, items) if deadline is None else _in_time(plan, stages, items, deadline)
        for item, done in results:
            finished[item] = done
            if not item.node.able.vectorised:
                bar.update(len(done.forecast))
    wanted: dict[tuple[int, str], list[_Item]] = {
        (index, node.name): []
        for index, stage in enumerate(stages)
        for node in stage.nodes
        if not node.members
    }
    for item in items:
        wanted[item.stage, item.node.name].append(item)
    by_stage: list[dict[str, Done]] = [{} for _ in stages]
    for (index, name), own in wanted.items():
        if all(item in finished for item in own):
            origin, parts = stages[index].origin, [(item.rows, finished[item]) for item in own]
            done = gathered(len(origin.rows), origin.task.horizon, parts)
            by_stage[index][name] = replace(done, forecast=with_failures_marked(done.forecast))
    return by_stage


def _all(plan: Plan, items: Sequence[_Item]) -> Iterator[tuple[_Item, Done]]:
    # Instant work first, then the long jobs, so that the small ones fill the cores at the end.
    items = sorted(
        items, key=lambda one: (not one.node.able.vectorised, one.node.able.scope == "local")
    )
    for position, done in plan.executor.run([item.work for item in items]):
        yield items[position], done


def _in_time(
    plan: Plan, stages: Sequence[Stage], items: Sequence[_Item], deadline: float
) -> Iterator[tuple[_Item, Done]]:
    """Model after model as declared, the cheap ones first: its final fit, then newest folds."""
    declared = list(plan.spec.models or {})
    rank = {name: index for index, name in enumerate(declared)} | {YARDSTICK: -1}

    def order(item: _Item) -> tuple[bool, int, int]:
        steps_back = stages[item.stage].origin.steps_back
        return not item.node.able.vectorised, rank[item.node.name], steps_back

    here, elsewhere = list[_Item](), list[_Item]()
    for item in sorted(items, key=order):
        origin, yardstick = stages[item.stage].origin, item.node.name == YARDSTICK
        instant = item.node.able.vectorised and len(origin.training.values) <= _INSTANT_POINTS
        if yardstick and origin.steps_back == 0:
            # However late it is, there must be something to deliver.
            yield item, item.job(1)
        else:
            (here if yardstick or instant else elsewhere).append(item)
    for executor, some in ((None, here), (plan.executor, elsewhere)):
        for position, done in run_until(executor, [item.work for item in some], deadline):
            yield some[position], done
