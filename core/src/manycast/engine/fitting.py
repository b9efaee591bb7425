"""Training one tier: its base models at every origin, and what is then learned and kept."""

from __future__ import annotations

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from manycast.contract.calendar import Calendar
from manycast.contract.reconcilers import Arrays
from manycast.contract.spec import Spec
from manycast.engine.base_models import SavedModel, Stage, run_base_models
from manycast.engine.finished import delivering, is_dispensable, keep_finished, without
from manycast.engine.forecasting import forecast_origin, total_failure_of, with_left_out
from manycast.engine.jobs import JobResult
from manycast.engine.middleware import Context
from manycast.engine.origins import Fold, Origin
from manycast.engine.plan import BASELINE, Node, Plan
from manycast.engine.scores import scored_outcomes
from manycast.engine.store import BacktestStore, Forecasts
from manycast.models.adapt.categories import Vocabulary, vocabulary_of
from manycast.models.influence import Bounded

_LATER_FOLDS = 0.25


@dataclass(frozen=True, eq=False)
class TrainedTier:
    """What the backtest and the final fit gave for one tier."""

    plan: Plan
    """Less what `time_limit` left out, and the members that failed."""
    store: BacktestStore
    forecasts: Forecasts
    """At the present, by model."""
    saved: dict[str, SavedModel]
    failed: Collection[str] = ()
    """The models that the plan lost because a member failed on every series."""


TrainedTiers = Sequence[TrainedTier | None]
"""One for each tier of a run, or None for a tier that is only summed."""


@dataclass(frozen=True, eq=False)
class TrainedState:
    """All that is needed to forecast from newer history. It is plain data."""

    spec: Spec
    calendar: Calendar
    series: frozenset[str]
    vocabulary: Vocabulary
    models: Mapping[str, SavedModel]
    tiers: Mapping[str, TrainedState] = field(default_factory=dict)
    """With `reconcile`: the same for the totals, and for each period that has models."""
    reconciler: Arrays = field(default_factory=dict)
    gap: int = 0
    """The steps that its models forecast before the horizon: `backtest.gap`, or in a run of the
    first release none."""
    origin: int | None = None
    """The tick of the last point that it was fitted on, if the series share one."""

    @property
    def fitted_spec(self) -> Spec:
        backtest = self.spec.backtest.model_copy(update={"gap": self.gap})
        return self.spec.model_copy(update={"backtest": backtest})

    @classmethod
    def of(cls, trained: TrainedTier, origin: Origin) -> TrainedState:
        """Collect what one tier's final fit must keep."""
        seen = origin.training.take(np.flatnonzero(origin.training.observed))
        plan, models = trained.plan, trained.saved
        ids, gap = frozenset(seen.ids), plan.task.gap
        last = int(seen.origins[0]) if seen.shared else None
        return cls(plan.spec, seen.calendar, ids, vocabulary_of(seen), models, gap=gap, origin=last)


def train_tier(
    plan: Plan, folds: Sequence[Fold], present: Origin | None, context: Context
) -> TrainedTier:
    """Backtest every model, then fit those that the forecast needs at the present origin."""
    results, final = _fit(plan, folds, present, context)
    if context.deadline is None:
        return _learn(plan, folds, results, plan.nodes, present, final)
    usable, kept, scored = keep_finished(plan, results, None if present is None else final)
    folds, results = [folds[i] for i in kept], [results[i] for i in kept]
    if usable.delivered != plan.delivered:
        usable = delivering(usable, _best(_learn(usable, folds, results, scored, None, {})))
    return _learn(usable, folds, results, scored, present, final)


def _fit(
    plan: Plan, folds: Sequence[Fold], present: Origin | None, context: Context
) -> tuple[list[dict[str, JobResult]], dict[str, JobResult]]:
    """The results of the models that have no members: in each fold, and at the present."""
    run, deadline = partial(run_base_models, plan), context.deadline
    nodes = list(plan.nodes.values())
    stages = [Stage(fold.origin, nodes) for fold in folds]
    # Against the clock, any model may be the one that has to be delivered.
    wanted = plan.delivering() if deadline is None else nodes
    final = [] if present is None else [Stage(present, wanted, keep=True)]
    if plan.spec.backtest.mode == "no-refit" and folds:
        # The later folds need little time, but a fit that cannot finish would take it all.
        sooner = deadline
        if deadline is not None and len(folds) > 1:
            sooner = deadline - _LATER_FOLDS * (deadline - time.monotonic())
        fitting = [replace(stages[0], keep=True), *final]
        first, *last = run(fitting, replace(context, deadline=sooner))
        saved = {name: SavedModel(result.parts) for name, result in first.items()}
        fitted = [node for node in nodes if node.name in saved]
        later = run([Stage(fold.origin, fitted, saved=saved) for fold in folds[1:]], context)
        results = [first, *later, *last]
    else:
        results = run([*stages, *final], context)
    return results[: len(folds)], results[-1] if final else {}


def _learn(
    asked: Plan,
    folds: Sequence[Fold],
    results: Sequence[Mapping[str, JobResult]],
    scored: Collection[str],
    present: Origin | None,
    final: Mapping[str, JobResult],
) -> TrainedTier:
    """Finish the `scored` models' forecasts fold by fold, and then the delivered one."""
    delivered = [node.name for node in asked.delivering() if node.name in final]
    failed = {}
    for name in asked.nodes:
        attempts = [result[name] for result in results if name in result]
        why = total_failure_of(asked, name, [final[name]] if name in delivered else attempts)
        if why and name in delivered:
            failed[name] = why
    if (plan := without(asked, failed)) is not asked:
        rest = _learn(plan, folds, results, scored, present, final)
        lost = asked.nodes.keys() - plan.nodes.keys()
        return replace(rest, forecasts=with_left_out(plan, rest.forecasts, failed), failed=lost)

    needed, final_results = plan.delivering(), {name: final[name] for name in delivered}
    nodes = [node for node in plan.nodes.values() if node.name in scored]
    store = BacktestStore()
    for fold, result in zip(folds, results, strict=True):
        store.add(fold, forecast_origin(plan, Stage(fold.origin, nodes), dict(result), store))
    idle = [node for node in nodes if node.members and (present is None or node not in needed)]
    weighed = {node.name: _weighed(plan, node, store) for node in idle if folds}
    if present is None:
        return TrainedTier(asked, store, {}, weighed)
    forecasts = forecast_origin(plan, Stage(present, needed, keep=True), final_results, store)
    missed = {
        node.name: reasons
        for node in nodes
        if is_dispensable(plan, node.name) and (reasons := store.total_failures(node.name))
    }
    forecasts[plan.delivered] = replace(forecasts[plan.delivered], missed=missed)
    kept = {
        name: SavedModel(result.parts, forecasts[name].conformal_scale, result.details)
        for name, result in final_results.items()
    }
    return TrainedTier(plan, store, with_left_out(plan, forecasts, failed), kept | weighed)


def _weighed(plan: Plan, node: Node, store: BacktestStore) -> SavedModel:
    """What an ensemble that is not delivered would learn from all of the folds."""
    record = store.record(node.members, 0)
    task = replace(plan.task, metric=plan.evaluators[plan.spec.metric], record=record)
    return SavedModel((), None, node.model.fit(store.folds[-1].origin.history, task).details())


def _best(trained: TrainedTier) -> str:
    """The model to deliver in place of one that did not finish."""
    plan, store = trained.plan, trained.store
    if outcomes := scored_outcomes(plan, store):
        metric = plan.evaluators[plan.spec.metric]
        forecasts = {name: store.forecasts(name) for name in store.results[0]}
        bounded = Bounded.of(outcomes, list(forecasts.values()), metric)
        losses = {
            name: loss
            for name, forecast in forecasts.items()
            if not np.isnan(loss := metric.score(bounded.outcomes, bounded.shrunk(forecast)))
        }
        if losses.keys() - {BASELINE}:
            return min(losses, key=losses.__getitem__)
    return next((name for name in plan.spec.models or {} if name in plan.nodes), BASELINE)
