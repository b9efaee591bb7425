"""`predict`: forecasting from newer history with a run's saved fits.

It takes the steps that `train` takes at the present, and fits nothing again. Afterwards, a
`FittedModel` lets a plugin question one of those fits on the same data.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from manycast.contract.executors import Work
from manycast.contract.forecast import Forecast
from manycast.contract.keeping import keeping
from manycast.contract.panel import Floats, Ints, Panel
from manycast.engine import tier_tables
from manycast.engine.base_models import SavedModel, Stage, run_base_models
from manycast.engine.fitting import TrainedState
from manycast.engine.forecasting import forecast_origin, total_failure_of, with_left_out
from manycast.engine.jobs import Answer, Job, Question
from manycast.engine.middleware import Context
from manycast.engine.origins import Fold, Origin, cut_folds, present
from manycast.engine.plan import Node, Plan
from manycast.engine.problem import Problem
from manycast.engine.reconciling import Reconciliation, TierForecast
from manycast.engine.requests import requests_for
from manycast.engine.store import BacktestStore, Forecasts
from manycast.engine.tiers import name_of

# Each costs one more forecast, and older ones say less of the errors to come.
_MOST_FOLDS_SINCE_FIT = 6


@dataclass(frozen=True, eq=False)
class PredictResult:
    """Every model's forecast at the present, as arrays."""

    origin: Origin
    models: Forecasts
    """Of the user's own series, before any reconciling."""
    tiers: Sequence[TierForecast] = ()
    """With `reconcile`: every tier, before and after."""


@keeping()
def predict(
    problem: Problem, state: TrainedState, context: Context, rows: Ints | None = None
) -> PredictResult:
    """Forecast each tier with its saved fits, and reconcile them if the run did.

    Given `rows`, it reconciles nothing, and forecasts only those unless a model needs all series.
    """
    plan, tiers = problem.plan, problem.tiers
    origin = present(problem.data, plan.spec, plan.task)
    if rows is not None and all(node.capabilities.is_apart for node in plan.delivering()):
        origin = origin.narrowed(np.flatnonzero(np.isin(origin.rows, rows)))
    if rows is not None or not tiers.reconciler:
        folds = _folds_since_fit(plan, problem.data.history, origin.rows, state)
        return PredictResult(origin, _predict_tier(plan, origin, state, context, folds))
    origins, plans = tiers.origins(origin, tiers.present), tiers.plans_from(plan)
    states = [state, *(state.tiers.get(name_of(tier)) for tier in tiers.present[1:])]
    results = [
        _predict_tier(own, at, saved, context) if own and saved and len(at.rows) else {}
        for own, at, saved in zip(plans, origins, states, strict=True)
    ]
    now = Reconciliation(tiers.reconciler, tiers.present, origins)
    return PredictResult(origin, results[0], now.adjust(plans, results, state.reconciler))


def _predict_tier(
    plan: Plan, origin: Origin, state: TrainedState, context: Context, folds: Sequence[Fold] = ()
) -> Forecasts:
    stage, store = Stage(origin, plan.delivering(), saved=state.models), BacktestStore()
    earlier = [Stage(fold.origin, _adapting(plan), saved=state.models) for fold in folds]
    *results, base = run_base_models(plan, [*earlier, stage], context)
    for fold, own, found in zip(folds, earlier, results, strict=True):
        store.add(fold, forecast_origin(plan, own, found, BacktestStore()))
    feeding = [node.name for node in plan.feeding()]
    failed = {
        name: why
        for name, result in base.items()
        # What a fallback cannot forecast is passed on to the next.
        if (name in feeding or result.refused) and (why := total_failure_of(plan, name, [result]))
    }
    return with_left_out(plan, forecast_origin(plan, stage, base, store), failed)


def _adapting(plan: Plan) -> list[Node]:
    """The models whose calibration is adaptive, and all that they need."""
    return plan.needed_by(*(one.name for one in plan.delivering() if one.calibrate == "adaptive"))


def _folds_since_fit(plan: Plan, history: Panel, rows: Ints, state: TrainedState) -> list[Fold]:
    """For adaptive calibration: the latest whole horizons that the fits have not seen."""
    if not _adapting(plan) or plan.reconciler or state.origin is None or not len(rows):
        return []
    spec, history = plan.spec, history.take(rows)
    elapsed = int(history.origins.min() - state.origin) // history.calendar.step
    count = min(max(elapsed, 0) // spec.horizon, _MOST_FOLDS_SINCE_FIT)
    backtest = spec.backtest.model_copy(update={"folds": count, "step": None, "origins": ()})
    folds = cut_folds(history, spec.model_copy(update={"backtest": backtest}), plan.task, [])
    return [fold for fold in folds if fold.origin.steps_back <= elapsed]


@dataclass(frozen=True, eq=False)
class FittedModel:
    """A model behind the delivered forecast. Rows are those of the workbench's history."""

    node: Node
    """Its `name`, `members`, `fallback` and `capabilities`."""
    _saved: SavedModel
    _result: PredictResult
    _plan: Plan

    def forecast(self, rows: Ints, finished: bool = True) -> Forecast:
        """Return its forecast, or the one before calibration, fallback and bounds."""
        own = self._result.models[self.node.name]
        places = np.searchsorted(self._result.origin.rows, rows)
        return (own.forecast if finished else own.uncalibrated).take(places)

    def reconciled_mean(self, rows: Ints) -> Floats:
        """Return its mean after any reconciling, which only the delivered model undergoes."""
        if not self._result.tiers or self.node.name != self._plan.delivered:
            return self.forecast(rows).mean
        shown, forecast = tier_tables.delivered(self._result.tiers)
        return shown.spread(forecast.mean)[rows]

    def ask(self, question: Question[Answer], rows: Ints) -> Iterator[tuple[Ints, Answer]]:
        """Call `question(fitted, history, future, rows)` on each fit that forecasts these series.

        `rows` ascend, and none has stopped. Yield the positions in `rows` that each call covered,
        with its answer. The question may be pickled for a worker.
        """
        node, origin, capabilities = self.node, self._result.origin, self.node.capabilities
        places = np.searchsorted(origin.rows, rows)
        if node.members:
            forecasts = {name: self._result.models[name].forecast for name in node.members}
            future, fit = replace(origin.future, forecasts=forecasts), self._saved.parts[0]
            job = Job(node.factory, origin.task, origin.history, future, fit, False)
            yield np.arange(len(rows)), job.answer(question, places, 1)
            return
        if capabilities.scope == "local":
            origin, places = origin.narrowed(places), np.arange(len(places))
        works, covered = [], []
        for request in requests_for(node, origin, self._saved.parts, False, False):
            if len(asked := np.flatnonzero(np.isin(request.rows, places))):
                # Through the executor, which keeps two runtimes out of one process.
                call = partial(request.job().answer, question, asked)
                works.append(Work(call, runtime=capabilities.runtime, safe=capabilities.safe))
                covered.append(np.searchsorted(places, request.rows[asked]))
        for index, answer in self._plan.executor.run(works):
            yield covered[index], answer
