"""`train`: backtesting every model, fitting on everything, and forecasting.

tiers -> folds and the present -> each tier's models -> reconcile -> scores
"""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import pandas as pd

from manycast.contract.errors import ManycastError
from manycast.contract.keeping import keeping
from manycast.engine import notes as noted
from manycast.engine import tier_tables
from manycast.engine.base_models import SavedModel
from manycast.engine.fitting import TrainedState, TrainedTier, TrainedTiers, train_tier
from manycast.engine.middleware import Context
from manycast.engine.origins import Origin, cut_folds, present
from manycast.engine.plan import Plan
from manycast.engine.predict import PredictResult
from manycast.engine.problem import Problem
from manycast.engine.reconciling import Reconciliation, reconcile_folds
from manycast.engine.scores import leaderboard
from manycast.engine.store import BacktestStore
from manycast.engine.tiers import Cut, Tiers, heading, name_of, only_summed

# What `time_limit` must leave for after the fits, in seconds on one core, with a margin: stopping
# workers and exiting; each number that is settled, scored and saved; each that an ensemble weighs
# in learning its weights.
_FIXED, _PER_NUMBER, _PER_WEIGHED = 0.7, 4e-7, 6e-7
# Likewise to reconcile at one origin: in all, and for each point.
_RECONCILING, _PER_RECONCILED = 0.15, 4e-5
_MOST_POINTS_WEIGHED = 100_000
_SPARE = 0.02


@dataclass(frozen=True, eq=False)
class TrainResult:
    """What the backtest and the final fit gave, as arrays."""

    plan: Plan
    """Less what `time_limit` left out, and the members that failed."""
    store: BacktestStore
    """Every model's forecasts in each fold. With `reconcile`, those of the totals as well."""
    leaderboard: pd.DataFrame
    level_scores: pd.DataFrame | None
    notes: list[str]
    saved: Mapping[str, SavedModel]
    """What is kept of the leaves' models. After a backtest alone, only the ensembles' weights."""
    final: tuple[TrainedState, PredictResult] | None
    """The fits and their forecast, unless only the backtest was asked for."""


@keeping()
def train(problem: Problem, context: Context, final_fit: bool = True) -> TrainResult:
    """Cross-validate every model on rolling origins; with `final_fit`, also fit and forecast."""
    plan, data, tiers, notes = problem.plan, problem.data, problem.tiers, list(problem.data.notes)
    origins = tiers.origins(present(data, plan.spec, plan.task), tiers.present) if final_fit else []
    folds = cut_folds(data.history, plan.spec, plan.task, notes)
    sizes = [len(tier.history) for tier in tiers.present]
    context = replace(context, deadline=_last_moment(plan, context.start, sizes, len(folds)))
    cuts = [tiers.cut(data.history, fold) for fold in folds]
    trained_tiers = _train_tiers(problem, cuts, origins, context, notes)
    leaves, stores, levels = cast(TrainedTier, trained_tiers[0]), [], None
    if tiers.reconciler:
        stores = reconcile_folds(tiers.reconciler, cuts, trained_tiers)
        leaves = replace(leaves, store=tier_tables.joined(tiers.present, trained_tiers, stores))
        levels = tier_tables.level_scores(leaves.plan, tiers.present, stores, leaves.store)

    board = leaderboard(leaves.plan, leaves.store, data.history)
    if tiers.reconciler and (totals := trained_tiers[1]):
        board = noted.with_totals_named(board, leaves.plan, totals.plan)
    if context.deadline is not None:
        board = noted.with_unfinished(board, plan, leaves, len(folds))
        notes += noted.time_notes(plan, leaves, len(folds))
    notes += [*noted.sample_notes(leaves.saved), *noted.score_notes(leaves.plan, board)]
    final = _final(tiers, origins, trained_tiers, stores) if final_fit else None
    return TrainResult(leaves.plan, leaves.store, board, levels, notes, leaves.saved, final)


def _train_tiers(
    problem: Problem, cuts: list[Cut], origins: list[Origin], context: Context, notes: list[str]
) -> list[TrainedTier | None]:
    """Train each tier that has models."""
    tiers, plans = problem.tiers.present, problem.tiers.plans_from(problem.plan)
    needs = np.sqrt([len(tier.history.values) for tier in tiers]) * list(map(bool, plans))
    # The leaves come last, so that they get whatever time the others leave.
    trained_tiers: list[TrainedTier | None] = [None] * len(plans)
    for index, plan in reversed(list(enumerate(plans))):
        if plan is None:
            continue
        own = [each[index] for _, each in cuts if len(each[index].origin.rows)]
        share = needs[index] / needs[: index + 1].sum()
        if (limit := context.deadline) is not None:
            limit -= (1 - share) * max(limit - time.monotonic(), 0)
        try:
            origin = origins[index] if origins else None
            trained_tiers[index] = train_tier(plan, own, origin, replace(context, deadline=limit))
        except ManycastError as error:
            if not index:
                raise
            notes.append(only_summed(tiers[index], error))
    for tier, asked, trained in zip(tiers[1:], plans[1:], trained_tiers[1:], strict=True):
        if asked and trained and context.deadline:
            notes += [f"{heading(tier)}: {note}" for note in noted.time_notes(asked, trained, 0)]
    return trained_tiers


def _final(
    tiers: Tiers, origins: list[Origin], trained_tiers: TrainedTiers, stores: list[BacktestStore]
) -> tuple[TrainedState, PredictResult]:
    leaves = cast(TrainedTier, trained_tiers[0])
    state = TrainedState.of(leaves, origins[0])
    if tiers.reconciler is None:
        return state, PredictResult(origins[0], leaves.forecasts)
    above = zip(tiers.present[1:], trained_tiers[1:], origins[1:], strict=True)
    states = {name_of(tier): TrainedState.of(own, origin) for tier, own, origin in above if own}
    now = Reconciliation(tiers.reconciler, tiers.present, origins)
    plans = [trained.plan if trained else None for trained in trained_tiers]
    results = [trained.forecasts if trained else {} for trained in trained_tiers]
    state = replace(state, tiers=states, reconciler=now.learn(stores))
    both = now.adjust(plans, results, state.reconciler)
    return state, PredictResult(origins[0], leaves.forecasts, both)


def _last_moment(plan: Plan, start: float, series: Sequence[int], folds: int) -> float | None:
    """When fitting must stop, to leave time for the results. `series` counts each tier's."""
    if plan.spec.time_limit is None:
        return None
    points, width = sum(series) * plan.task.horizon, len(plan.task.quantiles) + 1
    members = sum(len(node.members) for node in plan.nodes.values())
    weighed = sum(min(points * seen, _MOST_POINTS_WEIGHED) for seen in range(folds + 1))
    reserve = _FIXED + width * (
        _PER_NUMBER * points * (folds + 1) * len(plan.nodes) + _PER_WEIGHED * weighed * members
    )
    if plan.reconciler:
        reserve += (folds + 1) * (_RECONCILING + _PER_RECONCILED * series[0] * plan.task.horizon)
    return start + plan.spec.time_limit * (1 - _SPARE) - reserve
