"""Every evaluator's score of every model: the leaderboard, and scores by step and by series."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from manycast.contract.errors import pluralize
from manycast.contract.evaluators import Evaluator, Outcomes, Split
from manycast.contract.forecast import Forecast
from manycast.contract.panel import Panel
from manycast.engine.differences import DIFFERENCES, interval
from manycast.engine.plan import BASELINE, Node, Plan
from manycast.engine.store import BacktestStore
from manycast.engine.tables import beside
from manycast.registry.builtin import manycast_evaluators


def leaderboard(plan: Plan, store: BacktestStore, history: Panel) -> pd.DataFrame:
    """A row per model, best first. With no folds, the scores are empty."""
    rows, splits = [], _scores_of(plan, store)
    differences = _differences(plan, store)
    for name in splits or plan.nodes:
        scores = {key: splits[name][key].overall if splits else np.nan for key in plan.evaluators}
        scores |= dict(zip(DIFFERENCES, differences.get(name, [np.nan] * 3), strict=True))
        fallbacks = sum(len(results[name].forecast.failures) for results in store.results)
        seconds = round(sum(results[name].seconds for results in store.results), 2)
        rows.append({"model": name, **scores, "fallbacks": fallbacks, "seconds": float(seconds)})
    # Core's scores and the metric stay even if empty, so that readers can rely on them.
    optional = plan.evaluators.keys() - {*manycast_evaluators(), plan.spec.metric}
    table = without_empty(pd.DataFrame(rows), optional)
    losses = dict(zip(table["model"], table[plan.spec.metric], strict=True))
    table["note"] = ["; ".join(_remarks(plan, store, history, name, losses)) for name in losses]
    return table.sort_values(plan.spec.metric, kind="stable", ignore_index=True)


def _differences(plan: Plan, store: BacktestStore) -> dict[str, list[float]]:
    """By model: its loss less the delivered one's, and the ends of that difference's interval."""
    metric, delivered = plan.evaluators[plan.spec.metric], plan.spec.delivered_name
    losses = {name: own[plan.spec.metric].overall for name, own in store.scores.items()}
    if delivered not in losses:
        return {}
    by_fold = np.empty((len(store.folds), len(losses)))
    for index, (fold, results) in enumerate(zip(store.folds, store.results, strict=True)):
        outcomes = replace(fold.outcomes.after(plan.task.gap), baseline=results[BASELINE].forecast)
        count = np.inf if store.leaves is None or metric.across_levels else store.leaves
        scored = outcomes.take(rows := np.flatnonzero(outcomes.series < count))
        by_fold[index] = [metric.score(scored, results[one].forecast.take(rows)) for one in losses]
    origins = np.array([fold.origin.steps_back for fold in store.folds])
    own = dict(zip(losses, by_fold.T, strict=True))
    gaps = {name: loss - losses[delivered] for name, loss in losses.items()}
    return {
        name: [gap, *interval(gap, own[name] - own[delivered], origins, plan.task.horizon)]
        for name, gap in gaps.items()
    }


def _remarks(
    plan: Plan, store: BacktestStore, history: Panel, name: str, losses: dict[str, float]
) -> Iterator[str]:
    if (node := plan.nodes.get(name)) is None:
        return
    if store.folds and np.isnan(list(losses.values())).all():
        yield f"{plan.spec.metric} is undefined on these folds, so it chose no rank or weight"
    if reasons := store.total_failures(name):
        yield f"failed on every series in {pluralize(len(reasons), 'fold')} ({reasons[0]})"
    yield from shortfalls(node, losses)
    if node.members or name == BASELINE:
        return
    if history.known and not node.capabilities.known:
        yield "known covariates by regression"
    kinds = [kind for kind in ("past", "static") if getattr(plan.spec.data, kind)]
    if lacking := [kind for kind in kinds if not getattr(node.capabilities, kind)]:
        yield f"ignores {' and '.join(lacking)} covariates"


def shortfalls(node: Node, losses: dict[str, float]) -> Iterator[str]:
    """Which of its best member and seasonal naive a model failed to beat."""
    best = min(node.members, key=losses.__getitem__) if len(node.members) > 1 else None
    if best is not None and losses[node.name] >= losses[best]:
        yield f"does not beat its best member, {best}"
    if BASELINE not in (node.name, best) and losses[node.name] >= losses[BASELINE]:
        yield f"does not beat {BASELINE}"


def _scores_of(plan: Plan, store: BacktestStore) -> Mapping[str, Mapping[str, Split]]:
    """By model, then evaluator. They are worked out once, and are empty with no folds."""
    if not store.scores and (outcomes := scored_outcomes(plan, store)):
        for name in store.results[0]:
            forecast = store.forecasts(name)
            store.scores[name] = _splits(plan.evaluators, outcomes, forecast, store.leaves)
    return store.scores


def _splits(
    evaluators: Mapping[str, Evaluator], outcomes: Outcomes, forecast: Forecast, leaves: int | None
) -> dict[str, Split]:
    """Totals are scored only by series. Pooled with the leaves they would count each actual again,
    with errors that have partly cancelled."""
    if leaves is None or not (is_total := outcomes.series >= leaves).any():
        return {key: _split(one, outcomes, forecast) for key, one in evaluators.items()}
    below, above = (
        (outcomes.take(rows), forecast.take(rows))
        for rows in map(np.flatnonzero, (~is_total, is_total))
    )
    splits = {}
    for key, one in evaluators.items():
        own = _split(one, outcomes, forecast) if one.across_levels else _split(one, *below)
        totals = _split(one, *above).by_series[len(own.by_series) :]
        splits[key] = own._replace(by_series=np.append(own.by_series, totals))
    return splits


def scored_outcomes(plan: Plan, store: BacktestStore) -> Outcomes | None:
    """Return the backtest's actual values with seasonal naive's forecast; None with no folds."""
    if (base := store.record([BASELINE], 0)) is None:
        return None
    return replace(base.outcomes.after(plan.task.gap), baseline=base.forecasts[BASELINE])


def _split(evaluator: Evaluator, outcomes: Outcomes, forecast: Forecast) -> Split:
    if evaluator.split:
        return Split(*evaluator.split(outcomes, forecast))
    sizes = outcomes.actual.shape[1], outcomes.series.max() + 1
    return Split(evaluator.score(outcomes, forecast), *(np.full(size, np.nan) for size in sizes))


def without_empty(table: pd.DataFrame, columns: Iterable[str]) -> pd.DataFrame:
    """Drop those of these columns in which no score is defined."""
    return table.drop(columns=[name for name in columns if table[name].isna().all()])


def score_tables(plan: Plan, store: BacktestStore, keys: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """A row per model and step, and a row per model and series that joined a fold."""
    scores = _scores_of(plan, store)
    names = np.array(list(scores), object)
    steps = np.arange(plan.task.gap, plan.task.horizon)
    series = np.unique(np.concatenate([steps[:0], *(one.outcomes.series for one in store.folds)]))
    by_step = pd.DataFrame({"model": names.repeat(len(steps))})
    by_step["step"] = np.tile(steps + 1, len(names))
    by_series = pd.DataFrame({"model": names.repeat(len(series))})
    for key in plan.evaluators:
        by_step[key] = np.ravel([own[key].by_step[steps] for own in scores.values()])
        by_series[key] = np.ravel([own[key].by_series[series] for own in scores.values()])
    by_step, by_series = (without_empty(one, plan.evaluators) for one in (by_step, by_series))
    ids = keys.iloc[np.tile(series, len(names))].reset_index(drop=True)
    return {"step": by_step, "series": beside(ids, dict(by_series))}
