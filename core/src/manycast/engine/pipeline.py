"""The flow at each origin: members, then what combines them; calibration; the exit guard."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from manycast.baselines import from_peers
from manycast.calibration import learn_stretch, stretched
from manycast.counts import as_counts
from manycast.engine.jobs import Done, Job
from manycast.engine.leaderboard import leaderboard
from manycast.engine.ledger import Ledger, Settled
from manycast.engine.members import Learned as Learned
from manycast.engine.members import Stage, run_members
from manycast.engine.memo import Memo
from manycast.engine.origins import Fold, Origin
from manycast.engine.plan import YARDSTICK, Node, Plan
from manycast.engine.salvage import delivering, salvage
from manycast.errors import InputError, ModelError
from manycast.forecast import TOO_SHORT, Forecast
from manycast.guard import guard, with_failures_marked
from manycast.panel import Floats

_LATER_FOLDS = 0.25


@dataclass(frozen=True, eq=False)
class Training:
    """What the backtest and the final fit gave."""

    plan: Plan
    """Less what `time_limit` left out."""
    ledger: Ledger
    settled: dict[str, Settled]
    learned: dict[str, Learned]


@dataclass(frozen=True)
class Pipeline:
    plan: Plan
    progress: bool
    memo: Memo | None = None

    def train(
        self, folds: Sequence[Fold], present: Origin | None, deadline: float | None = None
    ) -> Training:
        """Backtest every model, then fit those that the forecast needs at the present origin."""
        results, final = self._fit(folds, present, deadline)
        if deadline is None:
            return self._learn(folds, results, self.plan.nodes, present, final)
        left = salvage(self.plan, results, None if present is None else final)
        plan = left.plan
        folds, results = [folds[i] for i in left.folds], [results[i] for i in left.folds]
        if plan.delivered != self.plan.delivered:
            trial = replace(self, plan=plan)
            plan = delivering(plan, _best(trial._learn(folds, results, left.scored, None, {})))
        return replace(self, plan=plan)._learn(folds, results, left.scored, present, final)

    def predict(self, origin: Origin, learned: Mapping[str, Learned]) -> dict[str, Settled]:
        stage = Stage(origin, self.plan.delivering(), learned=learned)
        [done] = run_members(self.plan, [stage], self.progress, memo=self.memo)
        leaves = [node.name for node in self.plan.feeding(self.plan.delivered) if not node.members]
        working = not all(done[name].forecast.fell_back().all() for name in leaves)
        for node in stage.nodes:
            # One member's failure is recorded, and need not cost a blend its forecast.
            if node.name in done and (done[node.name].refused or not working):
                _refuse_total_failure(node, [done[node.name]])
        return self._settle(stage, done, Ledger())

    def _fit(
        self, folds: Sequence[Fold], present: Origin | None, deadline: float | None
    ) -> tuple[list[dict[str, Done]], dict[str, Done]]:
        """The results of the models that have no members: in each fold, and at the present."""
        run = partial(
            run_members, self.plan, progress=self.progress, deadline=deadline, memo=self.memo
        )
        nodes = list(self.plan.nodes.values())
        stages = [Stage(fold.origin, nodes) for fold in folds]
        # Against the clock, any model may be the one that has to be delivered.
        wanted = self.plan.delivering() if deadline is None else nodes
        final = [] if present is None else [Stage(present, wanted, keep=True)]
        if self.plan.spec.backtest.mode == "no-refit" and folds:
            # The later folds need little time, but a fit that cannot finish would take it all.
            sooner = deadline
            if deadline is not None and len(folds) > 1:
                sooner = deadline - _LATER_FOLDS * (deadline - time.monotonic())
            first, *last = run([replace(stages[0], keep=True), *final], deadline=sooner)
            learned = {name: Learned(done.parts) for name, done in first.items()}
            fitted = [node for node in nodes if node.name in learned]
            later = run([Stage(fold.origin, fitted, learned=learned) for fold in folds[1:]])
            results = [first, *later, *last]
        else:
            results = run([*stages, *final])
        return results[: len(folds)], results[-1] if final else {}

    def _learn(
        self,
        folds: Sequence[Fold],
        results: Sequence[Mapping[str, Done]],
        scored: Collection[str],
        present: Origin | None,
        final: Mapping[str, Done],
    ) -> Training:
        """Settle the `scored` models fold by fold, and then the delivered forecast."""
        needed = self.plan.delivering()
        done = {node.name: final[node.name] for node in needed if node.name in final}
        nodes = [node for node in self.plan.nodes.values() if node.name in scored]
        for name, node in self.plan.nodes.items():
            attempts = [result[name] for result in results if name in result]
            _refuse_total_failure(node, [done[name]] if name in done else attempts)

        ledger = Ledger()
        for fold, result in zip(folds, results, strict=True):
            ledger.add(fold, self._settle(Stage(fold.origin, nodes), dict(result), ledger))
        if present is None:
            return Training(self.plan, ledger, {}, {})
        settled = self._settle(Stage(present, needed, keep=True), done, ledger)
        kept = {
            name: Learned(result.parts, settled[name].stretch, result.details)
            for name, result in done.items()
        }
        return Training(self.plan, ledger, settled, kept)

    def _settle(self, stage: Stage, done: dict[str, Done], ledger: Ledger) -> dict[str, Settled]:
        """Finish every model at one origin, adding those with members to `done`."""
        origin, settled = stage.origin, dict[str, Settled]()
        for node in stage.nodes:
            learned = stage.learned[node.name] if stage.learned else None
            if node.members:
                done[node.name] = self._combine(node, stage, settled, ledger)
            stretch = learned.stretch if learned else _stretch(node, origin, ledger)
            fallback = (
                settled[node.fallback].forecast
                if node.fallback
                else from_peers(origin.peers or origin.training, len(origin.rows), origin.task)
            )
            settled[node.name] = _finish(node, done[node.name], origin, stretch, fallback)
        return settled

    def _combine(
        self, node: Node, stage: Stage, settled: Mapping[str, Settled], ledger: Ledger
    ) -> Done:
        origin = stage.origin
        task = replace(
            origin.task,
            metric=self.plan.evaluators[self.plan.spec.metric],
            record=ledger.record(node.members, origin.steps_back)
            if _has_record(node, ledger)
            else None,
        )
        forecasts = {name: settled[name].forecast for name in node.members}
        source = stage.learned[node.name].parts[0] if stage.learned else origin.history
        future = replace(origin.future, forecasts=forecasts)
        done = Job(node.recipe, task, origin.history, future, source, stage.keep)(1)
        done = replace(done, forecast=with_failures_marked(done.forecast))
        _refuse_total_failure(node, [done])
        return done


def _best(training: Training) -> str:
    """The model to deliver in place of one that did not finish."""
    plan = training.plan
    board = leaderboard(plan, training.ledger).dropna(subset=plan.spec.metric)
    ranked: list[str] = [name for name in board["model"] if name in plan.nodes]
    if set(ranked) - {YARDSTICK}:
        return ranked[0]
    return next((name for name in plan.spec.models or {} if name in plan.nodes), YARDSTICK)


def _has_record(node: Node, ledger: Ledger) -> bool:
    """Whether it was in the folds so far, which `time_limit` may have prevented."""
    return all(node.name in results for results in ledger.results)


def _stretch(node: Node, origin: Origin, ledger: Ledger) -> Floats | None:
    if (node.able.quantiles and not node.calibrate) or not _has_record(node, ledger):
        return None
    record = ledger.record([node.name], origin.steps_back, calibrated=False)
    if record is None:
        return None
    forecast = record.forecasts[node.name]
    usable = ~forecast.fell_back() & ~ledger.sparse()
    return learn_stretch(record.outcomes, forecast, usable, node.able.quantiles)


def _finish(
    node: Node, done: Done, origin: Origin, stretch: Floats | None, fallback: Forecast
) -> Settled:
    levels, own = origin.task.quantiles, done.forecast
    if own.quantiles is None:
        own = origin.with_naive_quantiles(own)
    # Quantiles of sparse counts move in whole steps, which no stretch can match.
    forecast = own if stretch is None else stretched(own, stretch, ~origin.sparse, levels)
    if not node.able.counts:
        forecast = as_counts(forecast, origin.sparse & ~own.fell_back(), levels)
    forecast, clipped = guard(with_failures_marked(forecast), fallback, origin.bounds, levels)
    return Settled(forecast, own, stretch, clipped, done.seconds)


def _refuse_total_failure(node: Node, attempts: Sequence[Done]) -> None:
    reasons = Counter(why for done in attempts for why in done.forecast.failures.values())
    if reasons.total() < sum(len(done.forecast) for done in attempts):
        return
    del reasons[TOO_SHORT]
    if reasons:
        kind = InputError if any(done.refused for done in attempts) else ModelError
        raise kind(f"models.{node.name} failed on every series: {reasons.most_common(1)[0][0]}")
