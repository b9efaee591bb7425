"""Forecasting each tier with its own models, and reconciling them origin by origin."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np

from manycast.data.read import Data
from manycast.engine.ledger import Ledger, Settled
from manycast.engine.notes import time_notes
from manycast.engine.origins import Fold, Origin
from manycast.engine.pipeline import Learned, Pipeline, Training
from manycast.engine.plan import Plan
from manycast.engine.tiers import Tiers, heading, name_of, only_summed
from manycast.errors import ManycastError, ModelError
from manycast.forecast import Forecast
from manycast.reconciler import Arrays, Tier

BASE, COHERENT = "base", "reconciled"
# Seconds to reconcile at one origin, on one core and with a margin: in all, and for each point.
_FIXED, _PER_POINT = 0.15, 4e-5

Results = Mapping[str, Settled]


@dataclass(frozen=True, eq=False)
class Outlook:
    """One tier at the present."""

    tier: Tier
    origin: Origin
    plan: Plan | None
    settled: Results
    coherent: Forecast


@dataclass(frozen=True, eq=False)
class Reconciled:
    trainings: Sequence[Training | None]
    """Of each tier that has models. The leaves come first."""
    ledgers: Sequence[Ledger]
    """Each tier's `BASE` and `COHERENT` forecasts, in the folds that leaves and totals share."""
    outlooks: Sequence[Outlook] = ()
    learned: Arrays = field(default_factory=dict)

    @property
    def leaves(self) -> Training:
        return cast(Training, self.trainings[0])


def train(
    tiers: Tiers,
    leaves: Pipeline,
    data: Data,
    folds: Sequence[Fold],
    present: Origin | None,
    deadline: float | None,
    notes: list[str],
) -> Reconciled:
    cuts = tiers.cut(data, folds)
    now = None if present is None else tiers.origins(present, tiers.present)
    plans = [leaves.plan, *(tiers.plans.get(name_of(tier)) for tier in tiers.present[1:])]
    if deadline is not None:
        points = len(data.history) * leaves.plan.task.horizon
        deadline -= (len(folds) + 1) * (_FIXED + _PER_POINT * points)
    needs = [
        len(tier.history.values) ** 0.5 if plan else 0.0
        for tier, plan in zip(tiers.present, plans, strict=True)
    ]

    # The leaves come last, so that they get whatever time the others leave.
    trainings: list[Training | None] = [None] * len(plans)
    for index, plan in reversed(list(enumerate(plans))):
        if plan is None:
            continue
        own = [each[index] for _, each in cuts if len(each[index].origin.rows)]
        limit, share = deadline, needs[index] / sum(needs[: index + 1])
        if deadline is not None:
            limit = deadline - (1 - share) * max(deadline - time.monotonic(), 0)
        try:
            pipeline = replace(leaves, plan=plan)
            trainings[index] = pipeline.train(own, now[index] if now else None, limit)
        except ManycastError as error:
            if not tiers.present[index].period:
                raise type(error)(f"Totals: {error}" if index else str(error)) from None
            notes.append(only_summed(tiers.present[index], error))

    for tier, asked, training in zip(tiers.present[1:], plans[1:], trainings[1:], strict=True):
        if asked and training:
            late = time_notes(asked, training, 0) if deadline else []
            notes += [f"{heading(tier)}: {note}" for note in late]
    plans = [training.plan if training else None for training in trainings]
    ledgers = [Ledger() for _ in plans]
    for then, own in cuts:
        results = [results_in(training, own[0]) if training else {} for training in trainings]
        # `time_limit` may have cost the leaves or their totals this fold.
        if all(results[index] or not len(own[index].origin.rows) for index in (0, 1)):
            _score(tiers, then, own, list(map(_delivered, plans, results)), ledgers)
    if now is None:
        return Reconciled(trainings, ledgers)
    learned = _learn(tiers, tiers.present, now, ledgers)
    final = [training.settled if training else {} for training in trainings]
    return Reconciled(trainings, ledgers, _outlooks(tiers, now, plans, final, learned), learned)


def predict(
    tiers: Tiers,
    leaves: Pipeline,
    present: Origin,
    models: Sequence[Mapping[str, Learned]],
    learned: Arrays,
) -> list[Outlook]:
    """`models` are each tier's, as they were saved."""
    now = tiers.origins(present, tiers.present)
    plans = [leaves.plan, *(tiers.plans.get(name_of(tier)) for tier in tiers.present[1:])]
    results = [
        replace(leaves, plan=plan).predict(origin, fits) if plan and len(origin.rows) else {}
        for plan, origin, fits in zip(plans, now, models, strict=True)
    ]
    return _outlooks(tiers, now, plans, results, learned)


def results_in(training: Training, fold: Fold) -> Results:
    """What one tier's models gave in the fold of the same number."""
    found = zip(training.ledger.folds, training.ledger.results, strict=True)
    return next((each for own, each in found if own.outcomes.fold[0] == fold.outcomes.fold[0]), {})


def _delivered(plan: Plan | None, results: Results) -> Forecast | None:
    return results[plan.delivered].forecast if plan and plan.delivered in results else None


def _score(
    tiers: Tiers,
    then: Sequence[Tier],
    folds: Sequence[Fold],
    bases: Sequence[Forecast | None],
    ledgers: Sequence[Ledger],
) -> None:
    """Reconcile one fold with what the earlier ones taught, and add it to the ledgers."""
    if bases[0] is None:
        return
    start, origins = time.perf_counter(), [fold.origin for fold in folds]
    wide = list(map(_for_all_series, then, origins, bases))
    coherent = _adjust(tiers, then, origins[0], wide, _learn(tiers, then, origins, ledgers))
    seconds = time.perf_counter() - start
    for tier, fold, base, forecast, ledger in zip(
        then, folds, wide, coherent, ledgers, strict=True
    ):
        rows, outcomes = fold.origin.rows, fold.outcomes
        if tier.stretch is not None:
            fold = replace(fold, outcomes=replace(outcomes, actual=outcomes.actual * tier.stretch))
        both = {BASE: base.take(rows), COHERENT: replace(forecast, paths=None).take(rows)}
        unclipped = np.zeros(len(rows), bool)
        ledger.add(
            fold, {name: Settled(one, one, None, unclipped, seconds) for name, one in both.items()}
        )


def _learn(
    tiers: Tiers, then: Sequence[Tier], origins: Sequence[Origin], ledgers: Sequence[Ledger]
) -> Arrays:
    records = [
        ledger.record([BASE, COHERENT], origin.steps_back)
        for origin, ledger in zip(origins, ledgers, strict=True)
    ]
    return tiers.reconciler.learn(then, records, origins[0].task)


def _outlooks(
    tiers: Tiers,
    origins: Sequence[Origin],
    plans: Sequence[Plan | None],
    results: Sequence[Results],
    learned: Arrays,
) -> list[Outlook]:
    bases = list(map(_for_all_series, tiers.present, origins, map(_delivered, plans, results)))
    coherent = _adjust(tiers, tiers.present, origins[0], bases, learned)
    return list(map(Outlook, tiers.present, origins, plans, results, coherent))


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
    tiers: Tiers, then: Sequence[Tier], leaves: Origin, bases: Sequence[Forecast], learned: Arrays
) -> list[Forecast]:
    bounds = leaves.spread(leaves.bounds)
    coherent = tiers.reconciler.adjust(then, bases, bounds, learned, leaves.task)
    for tier, forecast in zip(then, coherent, strict=True):
        if not (tier.period or forecast.finite()[tier.active].all()):
            raise ModelError("reconcile: the reconciler returned values that are not finite.")
    return [replace(one, quantiles=np.sort(one.bands, axis=-1)) for one in coherent]
