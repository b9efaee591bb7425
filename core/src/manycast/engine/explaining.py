"""What a delivered mean is made of: the models behind it, and the drivers behind each."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from manycast.adapt.switched import OWN_PAST, switched
from manycast.calendar import Ints
from manycast.contracts import Capabilities, Drivers, Work
from manycast.engine import tier_tables
from manycast.engine.jobs import Job
from manycast.engine.ledger import Settled
from manycast.engine.members import Learned
from manycast.engine.orders import orders_for
from manycast.engine.origins import Origin
from manycast.engine.plan import Node, Plan
from manycast.engine.session import Session, Trained
from manycast.panel import Floats


@dataclass(frozen=True, eq=False)
class Share:
    """One model's place in the delivered mean. Arrays are (series, horizon)."""

    model: str
    within: tuple[str, ...]
    """The ensembles that it lies in, outermost first."""
    instead_of: str
    """The model that it is the fallback for here, if any."""
    weight: Floats
    mean: Floats
    drivers: Drivers
    """They may leave some of its mean over."""


@dataclass(frozen=True, eq=False)
class Account:
    mean: Floats
    """As delivered: the shares' weighted means, and the two changes below."""
    shares: list[Share]
    bounds: Floats
    reconciling: Floats


def account(session: Session, trained: Trained, rows: Ints) -> Account:
    plan = session.plan
    origin, settled, outlooks = session.settle(trained, progress=False)
    places = np.searchsorted(origin.rows, rows)
    mean = base = settled[plan.delivered].forecast.mean[places]
    if outlooks:
        shown, forecast = tier_tables.delivered(outlooks)
        mean = shown.spread(forecast.mean)[rows]
    walk = _Walk(plan, origin, settled, trained.models, places)
    shares = list(walk.shares(plan.delivered, np.ones_like(mean), (), ""))
    return Account(mean, shares, base - sum(one.weight * one.mean for one in shares), mean - base)


def treats_apart(plan: Plan) -> bool:
    """Whether some series can be forecast without the others."""
    return all(node.is_apart for node in plan.delivering())


def narrowed(origin: Origin, places: Ints) -> Origin:
    """Forecasting only some of its `rows`."""
    future, bounds = origin.future.take(places), origin.bounds[places]
    return replace(origin, rows=origin.rows[places], future=future, bounds=bounds)


@dataclass(frozen=True, eq=False)
class _Walk:
    plan: Plan
    origin: Origin
    settled: Mapping[str, Settled]
    learned: Mapping[str, Learned]
    places: Ints
    """Which of the origin's rows to explain."""

    def shares(
        self, name: str, weight: Floats, within: tuple[str, ...], instead_of: str
    ) -> Iterator[Share]:
        node, settled = self.plan.nodes[name], self.settled[name]
        failed = settled.forecast.fell_back()[self.places, None]
        lost, kept = weight * failed, weight * ~failed
        if lost.any() and node.fallback:
            yield from self.shares(node.fallback, lost, within, instead_of or name)
        elif lost.any():
            mean = settled.forecast.mean[self.places]
            drivers = {("history", "other series' recent values"): mean}
            yield Share("peers", within, instead_of or name, lost, mean, drivers)
        if not kept.any():
            return
        if members := self._members(node):
            for member, share in members.items():
                yield from self.shares(member, kept * share, (*within, name), instead_of)
        else:
            mean = np.where(failed, 0, settled.uncalibrated.mean[self.places])
            drivers = {} if node.members else self._drivers(node, np.flatnonzero(kept.any(axis=1)))
            yield Share(name, within, instead_of, kept, mean, drivers)

    def _members(self, node: Node) -> dict[str, Floats]:
        if not node.members:
            return {}
        origin, part = self.origin, self.learned[node.name].parts[0]
        forecasts = {name: self.settled[name].forecast for name in node.members}
        future = replace(origin.future, forecasts=forecasts)
        with Job(node.recipe, origin.task, origin.history, future, part, False).opened(1) as fitted:
            shares = fitted.shares(origin.history, future)
        shape = len(origin.rows), future.horizon
        return {name: np.broadcast_to(one, shape)[self.places] for name, one in shares.items()}

    def _drivers(self, node: Node, wanted: Ints) -> Drivers:
        """Zero outside `wanted`, which indexes `places`."""
        origin, places = self.origin, self.places[wanted]
        if node.able.scope == "local":
            origin, places = narrowed(origin, places), np.arange(len(places))
        works, filled = [], []
        for order in orders_for(node, origin, self.learned[node.name].parts, False, False):
            if len(asked := np.flatnonzero(np.isin(order.rows, places))):
                # Through the executor, which keeps two runtimes out of one process.
                call = partial(_drivers_of, order.job(), asked, node.able, node.is_apart)
                works.append(Work(call, runtime=node.able.runtime, safe=node.able.safe))
                filled.append(wanted[np.searchsorted(places, order.rows[asked])])
        drivers, shape = Drivers(), (len(self.places), origin.task.horizon)
        for index, parts in self.plan.executor.run(works):
            for key, part in parts.items():
                drivers.setdefault(key, np.zeros(shape))[filled[index]] = part
        return drivers


def _drivers_of(job: Job, rows: Ints, able: Capabilities, apart: bool, threads: int) -> Drivers:
    history, future = job.history, job.future
    with job.opened(threads) as fitted:
        if drivers := fitted.drivers(history, future, rows):
            return drivers
        if apart:
            history, future, rows = history.take(rows), future.take(rows), np.arange(len(rows))
        drivers = switched(fitted, history, future, rows)
    # What is left then holds other covariates' effects too, and has no honest name.
    if (able.past and history.past) or (able.static and history.static) or job.recipe.as_known:
        drivers.pop(OWN_PAST, None)
    return drivers
