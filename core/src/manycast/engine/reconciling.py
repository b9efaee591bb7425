"""Making the tiers' forecasts add up, in each fold and at the present."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from manycast.contract.errors import ModelError
from manycast.contract.forecast import Forecast
from manycast.contract.reconcilers import Arrays, Reconciler, Tier
from manycast.engine.fitting import TrainedTier, TrainedTiers
from manycast.engine.origins import Fold, Origin
from manycast.engine.plan import Plan
from manycast.engine.store import BacktestStore, Forecasts, ModelForecast
from manycast.engine.tiers import Cut

BASE, RECONCILED = "base", "reconciled"


@dataclass(frozen=True, eq=False)
class TierForecast:
    """One tier at one origin."""

    tier: Tier
    origin: Origin
    plan: Plan | None
    forecasts: Forecasts
    base: Forecast
    """The delivered model's forecast. Like `reconciled`, it has a row for every series."""
    reconciled: Forecast


@dataclass(frozen=True, eq=False)
class Reconciliation:
    """The tiers as they stood at one origin, and the reconciler that makes them add up."""

    reconciler: Reconciler
    tiers: Sequence[Tier]
    origins: Sequence[Origin]

    def learn(self, stores: Sequence[BacktestStore]) -> Arrays:
        """What the reconciler makes of the errors that had been seen by this origin."""
        pairs = zip(self.origins, stores, strict=True)
        records = [store.record([BASE, RECONCILED], origin.steps_back) for origin, store in pairs]
        return self.reconciler.learn(self.tiers, records, self.origins[0].task)

    def adjust(
        self, plans: Sequence[Plan | None], results: Sequence[Forecasts], learned: Arrays
    ) -> list[TierForecast]:
        """Each tier's own forecasts, and the coherent one."""
        tiers, leaves = self.tiers, self.origins[0]
        bases = list(map(_for_all_series, tiers, self.origins, map(_delivered, plans, results)))
        bounds = leaves.spread(leaves.bounds)
        reconciled = self.reconciler.adjust(tiers, bases, bounds, learned, leaves.task)
        for tier, forecast in zip(tiers, reconciled, strict=True):
            if not (tier.period or forecast.finite()[tier.active].all()):
                raise ModelError("reconcile: the reconciler returned values that are not finite.")
        ordered = [replace(one, quantiles=np.sort(one.bands, axis=-1)) for one in reconciled]
        return list(map(TierForecast, tiers, self.origins, plans, results, bases, ordered))


def reconcile_folds(
    reconciler: Reconciler, cuts: Sequence[Cut], trained_tiers: TrainedTiers
) -> list[BacktestStore]:
    """Each tier's `BASE` and `RECONCILED` forecasts, in the folds that leaves and totals share.

    A fold is reconciled with what the earlier ones taught.
    """
    plans = [trained.plan if trained else None for trained in trained_tiers]
    stores = [BacktestStore() for _ in plans]
    for tiers, folds in cuts:
        results = [results_in(trained, folds[0]) if trained else {} for trained in trained_tiers]
        # `time_limit` may have cost the leaves or their totals this fold.
        if not _delivered(plans[0], results[0]) or (len(folds[1].origin.rows) and not results[1]):
            continue
        then = Reconciliation(reconciler, tiers, [fold.origin for fold in folds])
        start = time.perf_counter()
        found = then.adjust(plans, results, then.learn(stores))
        for one, fold, store in zip(found, folds, stores, strict=True):
            _add(one, fold, store, time.perf_counter() - start)
    return stores


def _add(tier: TierForecast, fold: Fold, store: BacktestStore, seconds: float) -> None:
    rows, outcomes, stretch = fold.origin.rows, fold.outcomes, tier.tier.stretch
    if stretch is not None:
        fold = replace(fold, outcomes=replace(outcomes, actual=outcomes.actual * stretch))
    both = {BASE: tier.base.take(rows), RECONCILED: replace(tier.reconciled, paths=None).take(rows)}
    none = np.zeros(len(rows), bool)
    results = {key: ModelForecast(one, one, None, none, seconds) for key, one in both.items()}
    store.add(fold, results)


def results_in(trained: TrainedTier, fold: Fold) -> Forecasts:
    """What one tier's models gave in the fold of the same number."""
    found = zip(trained.store.folds, trained.store.results, strict=True)
    return next((each for own, each in found if own.outcomes.fold[0] == fold.outcomes.fold[0]), {})


def _delivered(plan: Plan | None, results: Forecasts) -> Forecast | None:
    return results[plan.delivered].forecast if plan and plan.delivered in results else None


def _for_all_series(tier: Tier, origin: Origin, forecast: Forecast | None) -> Forecast:
    """With a row for every series of the tier, which is NaN for those not forecast."""
    series, task = len(origin.training), origin.task
    if forecast is None:
        blank = np.full((series, task.horizon), np.nan)
        return Forecast.normal(blank, blank, task.quantiles)
    if tier.stretch is not None:
        forecast = forecast.rescaled(tier.stretch, np.zeros(1))
    return Forecast.assemble(series, task.horizon, [(origin.rows, forecast)])
