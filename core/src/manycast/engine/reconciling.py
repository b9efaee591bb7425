"""Making the tiers' forecasts add up, in each fold and at the present."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from manycast.contract.errors import ModelError
from manycast.contract.forecast import Forecast
from manycast.contract.reconcilers import Arrays, Reconciler, Tier
from manycast.engine.fitting import TrainedTier
from manycast.engine.origins import Fold, Origin
from manycast.engine.plan import Plan
from manycast.engine.store import BacktestStore, ModelForecast

BASE, RECONCILED = "base", "reconciled"

Results = Mapping[str, ModelForecast]


@dataclass(frozen=True, eq=False)
class TierForecast:
    """One tier at the present."""

    tier: Tier
    origin: Origin
    plan: Plan | None
    forecasts: Results
    reconciled: Forecast


def reconcile_folds(
    reconciler: Reconciler,
    cuts: Sequence[tuple[Sequence[Tier], Sequence[Fold]]],
    trained_tiers: Sequence[TrainedTier | None],
) -> list[BacktestStore]:
    """Each tier's `BASE` and `RECONCILED` forecasts, in the folds that leaves and totals share."""
    plans = [trained.plan if trained else None for trained in trained_tiers]
    stores = [BacktestStore() for _ in plans]
    for then, own in cuts:
        results = [results_in(trained, own[0]) if trained else {} for trained in trained_tiers]
        # `time_limit` may have cost the leaves or their totals this fold.
        if all(results[index] or not len(own[index].origin.rows) for index in (0, 1)):
            _score(reconciler, then, own, list(map(_delivered, plans, results)), stores)
    return stores


def results_in(trained: TrainedTier, fold: Fold) -> Results:
    """What one tier's models gave in the fold of the same number."""
    found = zip(trained.store.folds, trained.store.results, strict=True)
    return next((each for own, each in found if own.outcomes.fold[0] == fold.outcomes.fold[0]), {})


def _delivered(plan: Plan | None, results: Results) -> Forecast | None:
    return results[plan.delivered].forecast if plan and plan.delivered in results else None


def _score(
    reconciler: Reconciler,
    then: Sequence[Tier],
    folds: Sequence[Fold],
    bases: Sequence[Forecast | None],
    stores: Sequence[BacktestStore],
) -> None:
    """Reconcile one fold with what the earlier ones taught, and add it to each tier's store."""
    if bases[0] is None:
        return
    start, origins = time.perf_counter(), [fold.origin for fold in folds]
    wide = list(map(_for_all_series, then, origins, bases))
    reconciled = _adjust(
        reconciler, then, origins[0], wide, learn_from_folds(reconciler, then, origins, stores)
    )
    seconds = time.perf_counter() - start
    for tier, fold, base, forecast, store in zip(
        then, folds, wide, reconciled, stores, strict=True
    ):
        rows, outcomes = fold.origin.rows, fold.outcomes
        if tier.stretch is not None:
            fold = replace(fold, outcomes=replace(outcomes, actual=outcomes.actual * tier.stretch))
        both = {BASE: base.take(rows), RECONCILED: replace(forecast, paths=None).take(rows)}
        unclipped = np.zeros(len(rows), bool)
        store.add(
            fold,
            {name: ModelForecast(one, one, None, unclipped, seconds) for name, one in both.items()},
        )


def learn_from_folds(
    reconciler: Reconciler,
    then: Sequence[Tier],
    origins: Sequence[Origin],
    stores: Sequence[BacktestStore],
) -> Arrays:
    """What the reconciler makes of the errors that had been seen by these origins."""
    records = [
        store.record([BASE, RECONCILED], origin.steps_back)
        for origin, store in zip(origins, stores, strict=True)
    ]
    return reconciler.learn(then, records, origins[0].task)


def reconcile_present(
    reconciler: Reconciler,
    tiers: Sequence[Tier],
    origins: Sequence[Origin],
    plans: Sequence[Plan | None],
    results: Sequence[Results],
    learned: Arrays,
) -> list[TierForecast]:
    """Each tier's own forecasts, and the coherent one."""
    bases = list(map(_for_all_series, tiers, origins, map(_delivered, plans, results)))
    reconciled = _adjust(reconciler, tiers, origins[0], bases, learned)
    return list(map(TierForecast, tiers, origins, plans, results, reconciled))


def _for_all_series(tier: Tier, origin: Origin, forecast: Forecast | None) -> Forecast:
    """With a row for every series of the tier, which is NaN for those not forecast."""
    series, task = len(origin.training), origin.task
    if forecast is None:
        blank = np.full((series, task.horizon), np.nan)
        return Forecast.normal(blank, blank, task.quantiles)
    if tier.stretch is not None:
        forecast = forecast.rescaled(tier.stretch, np.zeros(1))
    return Forecast.assemble(series, task.horizon, [(origin.rows, forecast)])


def _adjust(
    reconciler: Reconciler,
    then: Sequence[Tier],
    leaves: Origin,
    bases: Sequence[Forecast],
    learned: Arrays,
) -> list[Forecast]:
    bounds = leaves.spread(leaves.bounds)
    reconciled = reconciler.adjust(then, bases, bounds, learned, leaves.task)
    for tier, forecast in zip(then, reconciled, strict=True):
        if not (tier.period or forecast.finite()[tier.active].all()):
            raise ModelError("reconcile: the reconciler returned values that are not finite.")
    return [replace(one, quantiles=np.sort(one.bands, axis=-1)) for one in reconciled]
