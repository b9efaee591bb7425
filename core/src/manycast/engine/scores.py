"""Every evaluator's score of every model: overall, by step and by series."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from manycast.builtin import manycast_evaluators
from manycast.contracts import Evaluator, Outcomes
from manycast.engine.ledger import Ledger
from manycast.engine.plan import YARDSTICK, Plan
from manycast.engine.tables import beside
from manycast.forecast import Forecast
from manycast.panel import Floats
from manycast.pooling import Split


def scores_of(plan: Plan, ledger: Ledger) -> Mapping[str, Mapping[str, Split]]:
    """By model, then evaluator. They are worked out once, and are empty with no folds."""
    if not ledger.scores and (outcomes := scored_outcomes(plan, ledger)):
        for name in ledger.results[0]:
            forecast = ledger.forecasts(name)
            ledger.scores[name] = {
                key: _split(one, outcomes, forecast) for key, one in plan.evaluators.items()
            }
    return ledger.scores


def scored_outcomes(plan: Plan, ledger: Ledger) -> Outcomes | None:
    if (base := ledger.record([YARDSTICK], 0)) is None:
        return None
    base.outcomes.actual[:, : plan.spec.backtest.gap] = np.nan
    return replace(base.outcomes, baseline=base.forecasts[YARDSTICK])


def _split(evaluator: Evaluator, outcomes: Outcomes, forecast: Forecast) -> Split:
    if evaluator.split:
        return Split(*evaluator.split(outcomes, forecast))
    sizes = outcomes.actual.shape[1], outcomes.series.max() + 1
    return Split(evaluator.score(outcomes, forecast), *(np.full(size, np.nan) for size in sizes))


def columns_of(plan: Plan, scores: Mapping[str, Mapping[str, Split]]) -> list[str]:
    """Core's evaluators and the metric always, so that readers can rely on them; others if any
    model has such a score."""
    always = {*manycast_evaluators(), plan.spec.metric}
    return [
        key
        for key in plan.evaluators
        if key in always or any(not np.isnan(own[key].overall) for own in scores.values())
    ]


def score_tables(plan: Plan, ledger: Ledger, keys: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """A row per model and step, and a row per model and series that joined a fold."""
    scores, gap = scores_of(plan, ledger), plan.spec.backtest.gap
    names = np.array(list(scores), object)
    steps = np.arange(gap, gap + plan.spec.horizon)
    series = np.unique(np.concatenate([steps[:0], *(one.outcomes.series for one in ledger.folds)]))
    by_step: dict[str, Any] = {"model": names.repeat(len(steps))}
    by_step["step"] = np.tile(steps + 1, len(names))
    by_series: dict[str, Any] = {"model": names.repeat(len(series))}
    for key in plan.evaluators:
        splits = [own[key] for own in scores.values()]
        by_step |= _if_defined(key, (one.by_step[steps] for one in splits))
        by_series |= _if_defined(key, (one.by_series[series] for one in splits))
    ids = keys.iloc[np.tile(series, len(names))].reset_index(drop=True)
    return {"step": pd.DataFrame(by_step), "series": beside(ids, by_series)}


def _if_defined(key: str, parts: Iterable[Floats]) -> dict[str, Floats]:
    column = np.concatenate([np.empty(0), *parts])
    return {} if np.isnan(column).all() else {key: column}
