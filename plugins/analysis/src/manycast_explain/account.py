"""What a delivered mean is made of: the models behind it, and the drivers behind each."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from manycast import OWN_PAST, Capabilities, Drivers, Fitted, Floats, Future, Ints, Panel, Workbench
from manycast_explain.ablation import covariate_ablation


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
    """A delivered mean, split into the models' shares and the changes made after them."""

    mean: Floats
    """As delivered: the shares' weighted means, and the two changes below."""
    shares: list[Share]
    bounds: Floats
    reconciling: Floats


def account_of(bench: Workbench, rows: Ints) -> Account:
    """Split the delivered mean of these series, which ascend and have not stopped."""
    name = str(bench.spec.forecast)
    delivered = bench.fitted(name)
    base, mean = delivered.forecast(rows).mean, delivered.reconciled_mean(rows)
    shares = list(_Walk(bench, rows).shares(name, np.ones_like(mean), (), ""))
    return Account(mean, shares, base - sum(one.weight * one.mean for one in shares), mean - base)


@dataclass(frozen=True, eq=False)
class _Walk:
    bench: Workbench
    rows: Ints

    def shares(
        self, name: str, weight: Floats, within: tuple[str, ...], instead_of: str
    ) -> Iterator[Share]:
        model = self.bench.fitted(name)
        node, forecast = model.node, model.forecast(self.rows)
        failed = forecast.fell_back()[:, None]
        lost, kept = weight * failed, weight * ~failed
        if lost.any() and node.fallback:
            yield from self.shares(node.fallback, lost, within, instead_of or name)
        elif lost.any():
            drivers = {("history", "other series' recent values"): forecast.mean}
            yield Share("peers", within, instead_of or name, lost, forecast.mean, drivers)
        if not kept.any():
            return
        if node.members and (members := next(model.ask(_weights_of, self.rows))[1]):
            for member, share in members.items():
                yield from self.shares(member, kept * share, (*within, name), instead_of)
        else:
            mean = np.where(failed, 0, model.forecast(self.rows, finished=False).mean)
            drivers = {} if node.members else self._drivers(name, np.flatnonzero(kept.any(axis=1)))
            yield Share(name, within, instead_of, kept, mean, drivers)

    def _drivers(self, name: str, wanted: Ints) -> Drivers:
        """Return a model's drivers. They are zero outside `wanted`, which indexes `rows`."""
        model = self.bench.fitted(name)
        node = model.node
        promotes = bool((node.spec.models or {})[name].options.get("as_known"))
        question = partial(_drivers_of, node.capabilities, promotes)
        drivers, shape = Drivers(), (len(self.rows), self.bench.future.horizon)
        for covered, parts in model.ask(question, self.rows[wanted]):
            for key, part in parts.items():
                drivers.setdefault(key, np.zeros(shape))[wanted[covered]] = part
        return drivers


def _weights_of(fitted: Fitted, history: Panel, future: Future, rows: Ints) -> dict[str, Floats]:
    shape, shares = (len(history), future.horizon), fitted.shares(history, future)
    return {name: np.broadcast_to(one, shape)[rows] for name, one in shares.items()}


def _drivers_of(
    capabilities: Capabilities,
    promotes: bool,
    fitted: Fitted,
    history: Panel,
    future: Future,
    rows: Ints,
) -> Drivers:
    if drivers := fitted.drivers(history, future, rows):
        return drivers
    if capabilities.is_apart:
        history, future, rows = history.take(rows), future.take(rows), np.arange(len(rows))
    drivers = covariate_ablation(fitted, history, future, rows)
    # What is left then holds other covariates' effects too, and has no honest name.
    if (capabilities.past and history.past) or (capabilities.static and history.static) or promotes:
        drivers.pop(OWN_PAST, None)
    return drivers
