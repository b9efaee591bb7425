"""Running the models that need no other's forecast: their orders, in turn, and the results."""

from __future__ import annotations

from collections import Counter
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace

from pydantic import JsonValue
from tqdm import tqdm

from manycast.engine.deadline import run_until
from manycast.engine.jobs import Done, Part
from manycast.engine.memo import Memo
from manycast.engine.orders import Order, joined, orders_for
from manycast.engine.origins import Origin
from manycast.engine.plan import YARDSTICK, Node, Plan
from manycast.errors import ModelError
from manycast.guard import with_failures_marked
from manycast.keeping import keeping
from manycast.panel import Floats
from manycast.workers import LATE

# Up to here a vectorised model takes less time than starting a worker would.
_INSTANT_POINTS = 50_000
# Each loss costs a new process, so a model that loses this many and forecasts nothing is given up.
_MOST_LOSSES = 12

_Results = Generator[tuple[Order, Done], None, None]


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


@keeping()
def run_members(
    plan: Plan,
    stages: Sequence[Stage],
    progress: bool,
    deadline: float | None = None,
    memo: Memo | None = None,
) -> list[dict[str, Done]]:
    """For each stage, the results by model. One that the deadline cut short there is absent."""
    wanted = [(stage, node) for stage in stages for node in stage.nodes if not node.members]
    orders = [
        order
        for stage, node in wanted
        for order in orders_for(
            node,
            stage.origin,
            stage.learned[node.name].parts if stage.learned else (),
            stage.keep,
            in_stages=deadline is None,
        )
    ]
    results = {(stage.origin, node.name): list[tuple[Order, Done]]() for stage, node in wanted}
    unfinished = set[Order]()
    with (
        tqdm(
            desc="Fitting" if any(not stage.learned for stage in stages) else "Forecasting",
            total=sum(len(order.rows) for order in orders if not order.node.able.vectorised)
            or None,
            bar_format="{desc} {percentage:3.0f}% |{bar}| {elapsed}, {remaining} left",
            disable=None if progress else True,
            delay=1,
            leave=False,
            smoothing=0.1,
        ) as bar,
        closing(_rounds(plan, orders, deadline, memo, unfinished)) as rounds,
    ):
        for order, done in rounds:
            results[order.origin, order.node.name].append((order, done))
            bar.update(0 if order.node.able.vectorised else len(done.forecast))
    cut_short = {(order.origin, order.node.name) for order in unfinished}
    by_origin: dict[Origin, dict[str, Done]] = {stage.origin: {} for stage in stages}
    for (origin, name), own in results.items():
        if (origin, name) not in cut_short:
            done = joined(origin, own)
            by_origin[origin][name] = replace(done, forecast=with_failures_marked(done.forecast))
    return list(by_origin.values())


def _rounds(
    plan: Plan, orders: list[Order], deadline: float | None, memo: Memo | None, left: set[Order]
) -> _Results:
    """The orders' results, then those of the orders that follow. `left` gets what did not end."""
    losses, working = Counter[str](), set[str]()
    while orders:
        left.update(orders)
        following: list[Order] = []
        with closing(_round(plan, orders, deadline, memo)) as results:
            for order, done in results:
                left.remove(order)
                name, (settled, more) = order.node.name, order.after(done)
                working.update([name] if len(done.forecast) else [])
                crashed_again = order.is_retry and not done.error.startswith(LATE)
                losses[name] += done.lost and (crashed_again or not more)
                if losses[name] >= _MOST_LOSSES and name not in working:
                    raise ModelError(f"models.{name} failed on all that it tried: {done.error}")
                following += more
                if settled:
                    yield order, settled
        orders = following


def _round(
    plan: Plan, orders: Sequence[Order], deadline: float | None, memo: Memo | None
) -> _Results:
    fresh = []
    for order in orders:
        if done := memo and memo.recall(order):
            yield order, done
        else:
            fresh.append(order)
    for order, done in _all(plan, fresh) if deadline is None else _in_time(plan, fresh, deadline):
        if memo:
            memo.keep(order, done)
        yield order, done


def _all(plan: Plan, orders: Sequence[Order]) -> Iterator[tuple[Order, Done]]:
    # Instant work first, then the long jobs, so that the small ones fill the cores at the end.
    orders = sorted(
        orders, key=lambda one: (not one.node.able.vectorised, one.node.able.scope == "local")
    )
    for position, done in plan.executor.run([order.work() for order in orders]) if orders else ():
        yield orders[position], done


def _in_time(plan: Plan, orders: Sequence[Order], deadline: float) -> Iterator[tuple[Order, Done]]:
    """Model after model as declared, the cheap ones first: its final fit, then newest folds."""
    declared = list(plan.spec.models or {})
    rank = {name: index for index, name in enumerate(declared)} | {YARDSTICK: -1}

    def priority(order: Order) -> tuple[bool, int, int]:
        return not order.node.able.vectorised, rank[order.node.name], order.origin.steps_back

    here, elsewhere = list[Order](), list[Order]()
    for order in sorted(orders, key=priority):
        able, origin, yardstick = order.node.able, order.origin, order.node.name == YARDSTICK
        instant = able.vectorised and able.safe and origin.lengths.sum() <= _INSTANT_POINTS
        if yardstick and origin.steps_back == 0:
            # However late it is, there must be something to deliver.
            yield order, order(1)
        else:
            (here if yardstick or instant else elsewhere).append(order)
    for executor, some in ((None, here), (plan.executor, elsewhere)):
        for position, done in run_until(executor, [order.work() for order in some], deadline):
            yield some[position], done
