"""The tiers of a run: its own series, their totals, and their sums over longer periods."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from manycast.contract.errors import InputError, ManycastError
from manycast.contract.forecast import Future
from manycast.contract.models import Task
from manycast.contract.panel import Floats, Panel
from manycast.contract.reconcilers import Reconciler, Tier
from manycast.contract.spec import Spec
from manycast.data.read import Data
from manycast.engine.origins import Fold, Origin, outcomes_of
from manycast.engine.plan import Plan, check_against, make_plan, with_models, with_pins
from manycast.models.postprocess import Bounds, bounds_of
from manycast.registry.plugins import Registry

TOTALS = "totals"
Cut = tuple[Sequence[Tier], list[Fold]]
"""The tiers as they stood at a fold's origin, and that fold of each."""


def name_of(tier: Tier) -> str:
    """Name a tier above the leaves, as a saved run does."""
    return tier.period or TOTALS


@dataclass(frozen=True, eq=False)
class Tiers:
    """The user's series; and with `reconcile`, their totals and their sums over longer periods."""

    reconciler: Reconciler | None
    spec: Spec
    present: Sequence[Tier]
    plans: Mapping[str, Plan]
    """For the tiers above the leaves that have models, by name."""

    @classmethod
    def of(cls, plan: Plan, data: Data) -> Tiers:
        """With no plans yet."""
        history, active = data.history, ~data.stopped
        present: Sequence[Tier] = [Tier(history, data.future, history.keys, active)]
        if plan.reconciler:
            present = plan.reconciler.tiers(history, data.future, active, plan.task)
        data.notes.extend(note for tier in present for note in tier.notes)
        return cls(plan.reconciler, plan.spec, present, {})

    def plans_from(self, leaves: Plan) -> list[Plan | None]:
        """Each tier's plan, or None for one that is only summed."""
        return [leaves, *(self.plans.get(name_of(tier)) for tier in self.present[1:])]

    def planned(self, preset: Spec | None, registry: Registry, notes: list[str]) -> Tiers:
        """Give each tier the spec's models, or ask the `preset` of the spec as first written."""
        plans = {}
        for tier in self.present[1:]:
            if not (tier.modelled and self._windowed(tier).observed[tier.active].any()):
                continue
            try:
                plans[name_of(tier)] = self._plan(tier, preset, registry)
            except InputError as error:
                notes.append(only_summed(tier, error))
        return replace(self, plans=plans)

    def origins(self, leaves: Origin, tiers: Sequence[Tier]) -> list[Origin]:
        """What each tier's models are handed, where the leaves' are handed `leaves`."""
        origins = [leaves]
        for tier, latest in zip(tiers[1:], self.present[1:], strict=True):
            history = self._windowed(tier)
            rows = np.flatnonzero(tier.active & (history.observed > 0))
            later = latest.history.origins[:1] - history.origins[:1]
            steps_back = int(later.sum()) // history.calendar.step
            bounds = bounds_of(history, _signs(self.spec.data.bounds))[rows]
            task = _task(tier, leaves.task)
            origins.append(Origin(steps_back, task, history, rows, tier.future.take(rows), bounds))
        return origins

    def cut(self, whole: Panel, fold: Fold) -> Cut:
        """Extend one of the leaves' folds to every tier.

        Totals are built again at each origin, since what counts as a gap or as a stopped leaf
        depends on where the history ends.
        """
        if self.reconciler is None:
            return self.present, [fold]
        origin, value = fold.origin, self.spec.data.value
        history = whole.cut(origin.steps_back) if self.spec.backtest.window else origin.training
        active = np.isin(np.arange(len(history)), origin.rows)
        known = {name: origin.spread(ahead) for name, ahead in origin.future.known.items()}
        future = Future(origin.task.horizon, known)
        tiers = self.reconciler.tiers(history, future, active, origin.task)
        worth = _worth_of(value, history.tail(self.spec.horizon))
        sales = self.reconciler.tiers(worth, future, active, origin.task)

        folds, number = list[Fold](), int(fold.outcomes.fold[0])
        origins = self.origins(origin, tiers)
        for tier, own, latest, sold in zip(tiers, origins, self.present, sales, strict=True):
            outcomes = fold.outcomes
            if folds:
                actual = _actual(tier, latest.history, own.steps_back)
                outcomes = outcomes_of(tier.history, tier.future, own, actual, value, number)
                outcomes = replace(outcomes, ids=latest.history.ids)
            outcomes = replace(outcomes, origin=tier.history.origins[own.rows])
            if not tier.period:
                outcomes = replace(
                    outcomes,
                    level=levels_of(tier)[own.rows],
                    worth=sold.history.reduce(np.add, np.fmax(sold.history.values, 0), 0)[own.rows],
                    step_scale=_step_scale(tier.history)[own.rows],
                )
            folds.append(Fold(own, outcomes))
        return tiers, folds

    def _windowed(self, tier: Tier) -> Panel:
        """What a sliding window leaves of a tier: of periods, those that start within it."""
        history, window, fine = tier.history, self.spec.backtest.window, self.present[0].history
        if window and tier.period:
            before = fine.calendar.times(fine.origins[:1] - window * fine.calendar.step)
            latest = next(one.history for one in self.present if one.period == tier.period)
            ticks = latest.origins[0] - history.calendar.ticks(before)[0]
            window = max(int(ticks) // history.calendar.step, 0)
        return history.tail(window)

    def _plan(self, tier: Tier, preset: Spec | None, registry: Registry) -> Plan:
        spec, history = self.spec, self._windowed(tier)
        named = spec.reconcile.totals if spec.reconcile else None
        seasons = history.calendar.seasons if tier.period else spec.data.seasons
        data = spec.data.model_copy(update={"seasons": seasons, "bounds": _signs(spec.data.bounds)})
        gap = 0 if tier.period else spec.backtest.gap
        backtest = spec.backtest.model_copy(update={"window": None, "gap": gap})
        horizon = tier.future.horizon - gap
        own: dict[str, object] = {"data": data, "horizon": horizon, "backtest": backtest}
        own["reconcile"] = None
        if preset and not named:
            spec = with_models(preset.model_copy(update=own), registry, history, [])
            spec = with_pins(spec, registry, Path())
        own["forecast"] = named or spec.forecast
        plan = make_plan(spec.model_copy(update=own), registry, bool(named or tier.period))
        check_against(plan, history, registry)
        return plan


def heading(tier: Tier) -> str:
    """Name a tier above the leaves, for a note."""
    return f"Totals by {tier.period}" if tier.period else "Totals"


def only_summed(tier: Tier, error: ManycastError) -> str:
    """Tell the user that a period could not be forecast by itself, and why.

    The totals cannot do without their forecasts, so for them the error is raised again.
    """
    if not tier.period:
        raise type(error)(f"Totals: {error}") from None
    return f"{heading(tier)} have no forecast of their own, and are only summed: {error}"


def levels_of(tier: Tier, default: str = "all") -> np.ndarray[tuple[int], np.dtype[np.object_]]:
    """Each series' level, or `default` if its keys have no such column."""
    return tier.keys.get("level", pd.Series(default, tier.keys.index)).to_numpy(object)


def _task(tier: Tier, task: Task) -> Task:
    if not tier.period:
        return task
    return replace(task, horizon=tier.future.horizon, seasons=tier.history.calendar.seasons, gap=0)


def _signs(bounds: Bounds | None) -> Bounds | None:
    """Of the leaves' bounds, all that holds for any sum of them."""
    if bounds is None:
        return None
    low, high = bounds
    return (None if low is None or low < 0 else 0.0, None if high is None or high > 0 else 0.0)


def _actual(tier: Tier, latest: Panel, steps_back: int) -> Floats:
    horizon = tier.future.horizon
    seen = np.pad(latest.last(steps_back), ((0, 0), (0, horizon)), constant_values=np.nan)
    actual = np.full((len(latest), horizon), np.nan)
    steps = tier.whole or slice(horizon)
    actual[:, steps] = seen[:, steps]
    return actual


def _step_scale(history: Panel) -> Floats:
    """The mean squared change from step to step, since the first value other than zero."""
    steps = history.steps_to_origin()
    first = history.reduce(np.maximum, np.where(np.abs(history.values) > 0, steps, -1))
    squares = np.where(steps < history.spread_out(first), history.changes(1) ** 2, np.nan)
    scale = history.mean(squares)
    return np.where(scale > 0, scale, np.nan)


def _worth_of(name: str | None, history: Panel) -> Panel:
    """The target's size times its `data.value`, with 0 for what is unknown."""
    worth: Floats = np.abs(history.values)
    if name and name in history.static:
        worth *= history.spread_out(history.static[name])
    elif name:
        worth *= {**history.known, **history.past}[name]
    return replace(history, values=np.nan_to_num(worth))
