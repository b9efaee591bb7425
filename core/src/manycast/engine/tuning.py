"""Nested tuning: a model that chooses its options inside `fit`, on folds of the history it gets."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from pydantic import InstanceOf, JsonValue

from manycast.adapt.standalone import Standalone
from manycast.adapt.wrapper import Complete
from manycast.baselines import SeasonalNaive
from manycast.calendar import Ints
from manycast.contracts import Capabilities, Drivers, Evaluator, Fitted, Model, Task
from manycast.counts import as_counts
from manycast.engine.origins import Fold, cut_folds
from manycast.errors import InputError
from manycast.forecast import Forecast
from manycast.guard import guard
from manycast.panel import Floats, Future, Panel
from manycast.search import Space, Trial, Tuner
from manycast.spec import BacktestSpec, Spec, TuneSpec


@dataclass(frozen=True)
class Search:
    """A model's `tune`, checked and looked up."""

    settings: TuneSpec
    space: Space
    corners: Sequence[Trial]
    """Trials that between them hold every choice and every end of a range."""
    tuner: Tuner
    metric: Evaluator
    spec: Spec


class Tuned(Complete):
    """The best of a model's variants. One choice serves all series, so it is never local."""

    variant: Callable[[Trial], Model]
    search: InstanceOf[Search]

    def capabilities(self, task: Task) -> Capabilities:
        own = self.variant({}).capabilities(task)
        every = [own, *(self.variant(trial).capabilities(task) for trial in self.search.corners)]
        return replace(
            own,
            scope="joint" if any(able.scope == "joint" for able in every) else "global",
            slow=not all(able.vectorised for able in every),
            runtime=max(able.runtime for able in every),
            vectorised=False,
            safe=all(able.safe for able in every),
            together=any(able.together for able in every),
            most_points=own.most_points and max(able.most_points or 0 for able in every),
            quantiles=all(able.quantiles for able in every),
            counts=all(able.counts for able in every),
        )

    def check(self, history: Panel, task: Task) -> None:
        self.variant({}).check(history, task)
        for trial in self.search.corners:
            try:
                self.variant(trial).check(history, task)
            except InputError as error:
                raise InputError(f"with {json.dumps(trial)} from `tune.space`, {error}") from None

    def fit(self, history: Panel, task: Task) -> Fitted:
        search, folds = self.search, self._folds(history, task)
        tried: dict[str, float] = {}

        def loss(trial: Trial) -> float:
            if (key := json.dumps(dict(trial), sort_keys=True)) not in tried:
                tried[key] = self._loss(trial, folds)
            return tried[key]

        untuned = loss({})
        if folds:
            search.tuner(search.space, loss, search.settings.trials - 1, task.seed)
        # A tie goes to the earliest, and so to the options as they were written.
        best = min(tried, key=tried.__getitem__)
        facts: dict[str, JsonValue] = {
            "options": json.loads(best),
            "loss": tried[best] if np.isfinite(tried[best]) else None,
            "untuned_loss": untuned if np.isfinite(untuned) else None,
            "folds": len(folds),
            "trials": len(tried) if folds else 0,
            "failed": list(tried.values()).count(np.inf) if folds else 0,
        }
        return _Fitted(Standalone(inner=self.variant(json.loads(best))).fit(history, task), facts)

    def load(self, folder: Path, task: Task) -> Fitted:
        facts = json.loads((folder / "tuning.json").read_bytes())
        chosen = Standalone(inner=self.variant(facts["options"]))
        return _Fitted(chosen.load(folder / "model", task), facts)

    def _folds(self, history: Panel, task: Task) -> list[Fold]:
        settings, able = self.search.settings, self.variant({}).capabilities(task)
        if able.scope == "local" and len(history) > settings.series:
            rows = np.random.default_rng(task.seed).choice(len(history), settings.series, False)
            history = history.take(np.sort(rows))
        inner = {"horizon": task.horizon, "backtest": BacktestSpec(folds=settings.folds)}
        folds = cut_folds(history, self.search.spec.model_copy(update=inner), task, [])
        # A fold too short for the model would only score its fallback.
        long = [fold for fold in folds if fold.origin.history.observed.max() >= able.shortest]
        return [_with_baseline(fold) for fold in long]

    def _loss(self, trial: Trial, folds: Sequence[Fold]) -> float:
        """The mean over the folds that have a score. Infinite if the trial fails."""
        try:
            model = self.variant(trial)
            scores = np.array(
                [self.search.metric.score(fold.outcomes, _forecast(model, fold)) for fold in folds]
            )
        except MemoryError:
            raise
        except Exception:
            return np.inf
        return np.inf if np.isnan(scores).all() else float(np.nanmean(scores))


def _with_baseline(fold: Fold) -> Fold:
    """Seasonal naive is what a failed series gets, and what a relative metric divides by."""
    origin = fold.origin
    baseline = SeasonalNaive().forecast(origin.history, origin.future, origin.task)
    return replace(fold, outcomes=replace(fold.outcomes, baseline=baseline))


def _forecast(model: Model, fold: Fold) -> Forecast:
    """As it would be delivered, short of calibration."""
    origin, task = fold.origin, fold.origin.task
    able = model.capabilities(task)
    training = origin.history if able.scope == "joint" else origin.training
    forecast = Standalone(inner=model).fit(training, task).predict(origin.history, origin.future)
    if forecast.fell_back().all():
        raise ValueError("it failed on every series")
    if forecast.quantiles is None:
        forecast = origin.with_naive_quantiles(forecast)
    if not able.counts:
        forecast = as_counts(forecast, origin.sparse & ~forecast.fell_back(), task.quantiles)
    return guard(forecast, fold.outcomes.baseline or forecast, origin.bounds)[0]


@dataclass(frozen=True)
class _Fitted(Fitted):
    inner: Fitted
    facts: dict[str, JsonValue]

    def predict(self, history: Panel, future: Future) -> Forecast:
        return self.inner.predict(history, future)

    def drivers(self, history: Panel, future: Future, rows: Ints) -> Drivers:
        return self.inner.drivers(history, future, rows)

    def shares(self, history: Panel, future: Future) -> dict[str, Floats]:
        return self.inner.shares(history, future)

    def save(self, folder: Path) -> None:
        (folder / "tuning.json").write_text(json.dumps(self.facts))
        (folder / "model").mkdir()
        self.inner.save(folder / "model")

    def details(self) -> dict[str, JsonValue]:
        return {**self.inner.details(), "tuning": self.facts}
