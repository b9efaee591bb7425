"""Cross-validation of one model at a time, for choices that are made inside a fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

import numpy as np

from manycast import (
    Bounded,
    Evaluator,
    Fold,
    Forecast,
    Model,
    Panel,
    Registry,
    Spec,
    Standalone,
    Task,
    cut_folds,
    finish_forecast,
)


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """A model's loss, and the folds on which others can be compared with it."""

    loss: float
    """The mean over the folds that have a score. It is infinite if the model failed."""
    folds: Sequence[Fold]
    _bounded: Sequence[Bounded]
    _metric: Evaluator

    def loss_of(self, model: Model) -> float:
        """Score another model on the same folds."""
        return _loss(_forecasts(model, self.folds), self._bounded, self._metric)


def cross_validate(
    model: Model, history: Panel, task: Task, spec: Spec, metric: Evaluator, folds: int
) -> CrossValidation:
    """Backtest a model on up to `folds` folds of `history`, finishing its forecasts as a run does.

    Nothing is calibrated. `spec` gives the bounds, and the column that values each series.
    """
    backtest = type(spec.backtest)(folds=folds, gap=task.gap)
    inner = spec.model_copy(update={"horizon": task.horizon - task.gap, "backtest": backtest})
    shortest, every = model.capabilities(task).shortest, cut_folds(history, inner, task, [])
    # A fold too short for the model would only score its fallback.
    kept = [_with_baseline(one) for one in every if one.origin.history.observed.max() >= shortest]
    forecasts = _forecasts(model, kept)
    # Outlying series are told once, so that every model is judged alike.
    bounded = [
        Bounded.of(fold.outcomes, [one for one in (own, fold.outcomes.baseline) if one], metric)
        for fold, own in zip_longest(kept, forecasts)
    ]
    return CrossValidation(_loss(forecasts, bounded, metric), kept, bounded, metric)


def _with_baseline(fold: Fold) -> Fold:
    """Add seasonal naive, which a failed series gets and a relative metric divides by."""
    origin, kind = fold.origin, Registry().get("model", "seasonal_naive", "tune")
    baseline = kind().forecast(origin.history, origin.future, origin.task)
    return replace(fold, outcomes=replace(fold.outcomes.after(origin.task.gap), baseline=baseline))


def _forecasts(model: Model, folds: Sequence[Fold]) -> list[Forecast]:
    """Return a forecast for each fold, or none if the model fails."""
    try:
        return [_forecast(model, fold) for fold in folds]
    except MemoryError:
        raise
    except Exception:
        return []


def _forecast(model: Model, fold: Fold) -> Forecast:
    origin, task = fold.origin, fold.origin.task
    capabilities = model.capabilities(task)
    training = origin.history if capabilities.scope == "joint" else origin.training
    own = Standalone(inner=model).fit(training, task).predict(origin.history, origin.future)
    if own.fell_back().all():
        raise ValueError("it failed on every series")
    fallback = fold.outcomes.baseline or own
    own = replace(own, paths=None)
    return finish_forecast(own, capabilities.counts, origin, None, fallback).forecast


def _loss(forecasts: Sequence[Forecast], folds: Sequence[Bounded], metric: Evaluator) -> float:
    pairs = zip(folds, forecasts, strict=False)
    scores = [metric.score(fold.outcomes, fold.shrunk(own)) for fold, own in pairs]
    return np.inf if np.isnan(scores).all() else float(np.nanmean(scores))
