"""The flow at each origin: members, then what combines them; calibration; the exit guard."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from pydantic import JsonValue
from tqdm import tqdm

from manycast.baselines import from_peers, with_naive_quantiles
from manycast.calendar import Ints
from manycast.calibration import learn_stretch, stretched
from manycast.counts import as_counts
from manycast.engine.jobs import Done, Job, Part, gathered, jobs_for
from manycast.engine.ledger import Ledger, Settled
from manycast.engine.origins import Fold, Origin
from manycast.engine.plan import Node, Plan
from manycast.errors import InputError, ModelError
from manycast.forecast import TOO_SHORT, Forecast
from manycast.guard import guard, with_failures_marked
from manycast.panel import Floats

RECONCILED = "{} (reconciled)"


@dataclass(frozen=True, eq=False)
class Learned:
    """All that one model keeps for forecasting from newer history."""

    parts: Sequence[Part]
    stretch: Floats | None = None
    details: dict[str, JsonValue] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class _Stage:
    """Some models to run at one origin."""

    origin: Origin
    nodes: Sequence[Node]
    keep: bool = False
    learned: Mapping[str, Learned] | None = None


@dataclass(frozen=True)
class Pipeline:
    plan: Plan
    progress: bool

    def train(
        self, folds: Sequence[Fold], present: Origin | None
    ) -> tuple[Ledger, dict[str, Settled], dict[str, Learned]]:
        """Backtest every model, then fit those that the forecast needs at the present origin."""
        nodes = list(self.plan.nodes.values())
        stages = [_Stage(fold.origin, nodes) for fold in folds]
        final = [] if present is None else [_Stage(present, self.plan.delivering(), keep=True)]
        if self.plan.spec.backtest.mode == "no-refit" and folds:
            first, *last = self._run_members([replace(stages[0], keep=True), *final])
            learned = {name: Learned(done.parts) for name, done in first.items()}
            later = self._run_members([replace(stage, learned=learned) for stage in stages[1:]])
            results = [first, *later, *last]
        else:
            results = self._run_members([*stages, *final])
        for node in nodes:
            attempts = [done[node.name] for done in results if node.name in done]
            delivers = present is not None and node.name in results[-1]
            _refuse_total_failure(node, attempts[-1:] if delivers else attempts)

        ledger = Ledger()
        for fold, stage, done in zip(folds, stages, results, strict=False):
            ledger.add(fold, self._settle(stage, done, ledger))
        if not final:
            return ledger, {}, {}
        done = results[-1]
        settled = self._settle(final[0], done, ledger)
        kept = {
            name: Learned(result.parts, settled[name].stretch, result.details)
            for name, result in done.items()
        }
        return ledger, settled, kept

    def predict(self, origin: Origin, learned: Mapping[str, Learned]) -> dict[str, Settled]:
        stage = _Stage(origin, self.plan.delivering(), learned=learned)
        [done] = self._run_members([stage])
        for node in stage.nodes:
            _refuse_total_failure(node, [done[node.name]] if node.name in done else [])
        return self._settle(stage, done, Ledger())

    def _run_members(self, stages: Sequence[_Stage]) -> list[dict[str, Done]]:
        """Run the models that need no other's forecast, for all stages at once."""
        work = [
            (index, node, rows, job)
            for index, stage in enumerate(stages)
            for node in stage.nodes
            if not node.members
            for rows, job in jobs_for(
                node,
                stage.origin,
                stage.learned[node.name].parts if stage.learned else (),
                stage.keep,
            )
        ]
        # Instant work first, then the long jobs, so that the small ones fill the cores at the end.
        work.sort(key=lambda item: (not item[1].able.vectorised, item[1].able.scope == "local"))
        finished: dict[int, Done] = {}
        with tqdm(
            desc="Fitting" if any(not stage.learned for stage in stages) else "Forecasting",
            total=sum(len(rows) for _, node, rows, _ in work if not node.able.vectorised) or None,
            bar_format="{desc} {percentage:3.0f}% |{bar}| {elapsed}, {remaining} left",
            disable=None if self.progress else True,
            delay=1,
            leave=False,
            smoothing=0.1,
        ) as bar:
            jobs = [job.as_work(node.able) for _, node, _, job in work]
            for position, done in self.plan.executor.run(jobs):
                finished[position] = done
                if not work[position][1].able.vectorised:
                    bar.update(len(done.forecast))
        results: dict[tuple[int, str], list[tuple[Ints, Done]]] = {
            (index, node.name): []
            for index, stage in enumerate(stages)
            for node in stage.nodes
            if not node.members
        }
        for position, (index, node, rows, _) in enumerate(work):
            results[index, node.name].append((rows, finished[position]))
        by_stage: list[dict[str, Done]] = [{} for _ in stages]
        for (index, name), parts in results.items():
            origin = stages[index].origin
            done = gathered(len(origin.rows), origin.task.horizon, parts)
            by_stage[index][name] = replace(done, forecast=with_failures_marked(done.forecast))
        return by_stage

    def _settle(self, stage: _Stage, done: dict[str, Done], ledger: Ledger) -> dict[str, Settled]:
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
                else from_peers(origin.training, len(origin.rows), origin.task)
            )
            settled[node.name] = _finish(node, done[node.name], origin, stretch, fallback)
        if self.plan.reconciler:
            base = settled[self.plan.delivered]
            coherent = self.plan.reconciler.reconcile(base.forecast, origin.history, origin.bounds)
            if not coherent.finite().all():
                raise ModelError("reconcile: the reconciler returned values that are not finite.")
            ordered = replace(coherent, quantiles=np.sort(coherent.bands, axis=-1))
            settled[RECONCILED.format(self.plan.delivered)] = replace(base, forecast=ordered)
        return settled

    def _combine(
        self, node: Node, stage: _Stage, settled: Mapping[str, Settled], ledger: Ledger
    ) -> Done:
        origin = stage.origin
        task = replace(
            origin.task,
            metric=self.plan.evaluators[self.plan.spec.metric],
            record=ledger.record(node.members, origin.steps_back),
        )
        forecasts = {name: settled[name].forecast for name in node.members}
        source = stage.learned[node.name].parts[0] if stage.learned else origin.history
        future = replace(origin.future, forecasts=forecasts)
        done = Job(node.recipe, task, origin.history, future, source, stage.keep)(1)
        done = replace(done, forecast=with_failures_marked(done.forecast))
        _refuse_total_failure(node, [done])
        return done


def _stretch(node: Node, origin: Origin, ledger: Ledger) -> Floats | None:
    if node.able.quantiles and not node.calibrate:
        return None
    record = ledger.record([node.name], origin.steps_back, calibrated=False)
    if record is None:
        return None
    forecast = record.forecasts[node.name]
    return learn_stretch(record.outcomes, forecast, ~forecast.fell_back() & ~ledger.sparse())


def _finish(
    node: Node, done: Done, origin: Origin, stretch: Floats | None, fallback: Forecast
) -> Settled:
    levels, own = origin.task.quantiles, done.forecast
    if own.quantiles is None:
        own = with_naive_quantiles(own, origin.unexplained, origin.task)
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
