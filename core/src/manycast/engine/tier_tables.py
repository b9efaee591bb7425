"""A reconciled run's tiers as one set of tables, and its scores level by level."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd

from manycast.contract.evaluators import Outcomes
from manycast.contract.forecast import Forecast, Future
from manycast.contract.panel import Panel
from manycast.contract.reconcilers import Tier
from manycast.data.read import Data
from manycast.engine import tables
from manycast.engine.fitting import TrainedTier, TrainedTiers
from manycast.engine.notes import fallback_notes
from manycast.engine.origins import Fold, Origin
from manycast.engine.plan import Plan
from manycast.engine.reconciling import BASE, RECONCILED, TierForecast, results_in
from manycast.engine.scores import scored_outcomes, without_empty
from manycast.engine.store import BacktestStore, ModelForecast
from manycast.engine.tiers import levels_of


def keys_of(tiers: Sequence[Tier]) -> pd.DataFrame:
    """The id columns of the leaves, and then of their totals."""
    return pd.concat([tier.keys for tier in tiers[:2] if len(tier.keys)], ignore_index=True)


def _shown(keys: pd.DataFrame, origins: Sequence[Origin], rows: Sequence[Any]) -> Origin:
    """An origin with only what a table shows, for some rows of each of these tiers."""
    first, panels = origins[0], [origin.training for origin in origins]
    offsets = np.cumsum([0, *map(len, panels)])
    ticks = np.concatenate([one.origins for one in panels])
    panel = Panel(np.empty(0), np.zeros(len(keys) + 1, np.int64), keys, ticks, panels[0].calendar)
    chosen = np.concatenate([some + start for some, start in zip(rows, offsets, strict=False)])
    return replace(first, source=panel, rows=chosen, future=Future(first.task.horizon))


def delivered(tier_forecasts: Sequence[TierForecast]) -> tuple[Origin, Forecast]:
    """The coherent forecast of leaves and totals."""
    both = tier_forecasts[:2]
    keys, rows = keys_of([one.tier for one in both]), [np.flatnonzero(o.tier.active) for o in both]
    origin = _shown(keys, [one.origin for one in both], rows)
    return origin, Forecast.stacked([one.reconciled for one in both]).take(origin.rows)


def notes(plan: Plan, leaves: TierForecast, totals: TierForecast) -> Iterator[str]:
    """Say where the totals' models fell back, and if sample paths were dropped."""
    if totals.plan and totals.forecasts:
        named = replace(totals.origin.training, keys=totals.tier.keys)
        origin = replace(totals.origin, source=named)
        for note in fallback_notes(totals.plan, origin, totals.forecasts):
            yield f"Totals: {note}"
    if leaves.base.paths is not None and leaves.reconciled.paths is None:
        yield (
            f"The sample paths of {plan.delivered} do not add up, and are left out. "
            "`reconcile.paths` draws some that do."
        )


def joined(
    tiers: Sequence[Tier], trained_tiers: TrainedTiers, stores: Sequence[BacktestStore]
) -> BacktestStore:
    """Every model's forecasts of leaves and totals, and the reconciled ones.

    A model that did not run on the totals takes those of the model that was delivered there.
    """
    leaves, totals, keys = cast(TrainedTier, trained_tiers[0]), trained_tiers[1], keys_of(tiers)
    store = BacktestStore(leaves=len(tiers[0].keys))
    for index, low in enumerate(stores[0].folds):
        high, offset = stores[1].folds[index], len(tiers[0].keys)
        below, above = results_in(leaves, low), results_in(totals, low) if totals else {}
        base = above.get(totals.plan.delivered) if totals else None
        results = {name: _stacked(own, above.get(name, base)) for name, own in below.items()}
        reconciled = [own.results[index][RECONCILED] for own in stores[:2]]
        coherent = replace(_stacked(*reconciled), seconds=reconciled[0].seconds)
        results[leaves.plan.spec.delivered_name] = coherent
        shifted = replace(high.outcomes, series=high.outcomes.series + offset)
        outcomes = Outcomes.stacked([low.outcomes, shifted])
        outcomes = replace(outcomes, ids=[*low.outcomes.ids, *high.outcomes.ids])
        origin = _shown(keys, [low.origin, high.origin], [low.origin.rows, high.origin.rows])
        store.add(Fold(origin, outcomes), results)
    return store


def _stacked(leaves: ModelForecast, totals: ModelForecast | None) -> ModelForecast:
    if totals is None or not len(totals.forecast):
        return leaves
    forecast = Forecast.stacked([leaves.forecast, totals.forecast])
    return replace(leaves, forecast=forecast, seconds=leaves.seconds + totals.seconds)


def level_scores(
    plan: Plan, tiers: Sequence[Tier], stores: Sequence[BacktestStore], store: BacktestStore
) -> pd.DataFrame:
    """A row per level and model; and for each period, per level, before and after."""
    levels = np.concatenate([levels_of(tiers[0], "series"), levels_of(tiers[1], "total")])
    rows: list[dict[str, Any]] = []
    if outcomes := scored_outcomes(plan, store):
        forecasts = {name: store.forecasts(name) for name in store.results[0]}
        rows += _by_level(plan, "", levels, outcomes, forecasts)
    names = {BASE: plan.delivered, RECONCILED: plan.spec.delivered_name}
    for tier, own in zip(tiers[2:], stores[2:], strict=True):
        record = own.record(list(names), 0)
        if record and not np.isnan(seen := record.outcomes.actual).all():
            # Beside the reconciled, a period's own forecast is shown only if it has every point.
            forecasts = {
                names[name]: forecast
                for name, forecast in record.forecasts.items()
                if np.isfinite(forecast.mean[~np.isnan(seen)]).all()
            }
            rows += _by_level(plan, tier.period, levels_of(tier), record.outcomes, forecasts)
    table = pd.DataFrame(rows, columns=["period", "level", "series", "model", *plan.evaluators])
    return without_empty(table, plan.evaluators).drop(columns=[] if tiers[2:] else ["period"])


def _by_level(
    plan: Plan, period: str, levels: Any, outcomes: Outcomes, forecasts: dict[str, Forecast]
) -> Iterator[dict[str, Any]]:
    sizes = pd.Series(levels).value_counts(sort=False).sort_values(kind="stable")
    for level, size in sizes.items():
        rows = np.flatnonzero(levels[outcomes.series] == level)
        own = outcomes.take(rows)
        for name, forecast in forecasts.items() if len(rows) else ():
            some = forecast.take(rows)
            scores = {key: one.score(own, some) for key, one in plan.evaluators.items()}
            yield {"period": period, "level": level, "series": size, "model": name, **scores}


def temporal_table(
    data: Data, plan: Plan, tier_forecasts: Sequence[TierForecast]
) -> pd.DataFrame | None:
    """A row per node and period that the horizon finishes, dated by the period's start."""
    parts = []
    for one in tier_forecasts[2:]:
        tier, forecast, history = one.tier, one.reconciled, one.tier.history
        ticks, finished = history.future_ticks(tier.future.horizon), np.isfinite(forecast.mean)
        if data.steps.stop < data.future.horizon:
            after = data.history.future_ticks(data.steps.stop + 1)[0, -1:]
            end = data.history.calendar.times(after)[0]
            finished &= history.calendar.times(ticks[0] + history.calendar.step) <= end
        rows, steps = np.nonzero(finished)
        ticks = ticks[rows, steps]
        table = tier.keys.iloc[rows].reset_index(drop=True)
        table[data.spec.time_column] = replace(data, history=history).styled_times(ticks)
        seen = np.zeros(len(history)) if tier.so_far is None else tier.so_far
        columns = {"period": tier.period, "observed": np.where(steps == 0, seen[rows], 0.0)}
        values = [forecast.mean[rows, steps], *forecast.bands[rows, steps].T]
        columns |= dict(zip(plan.spec.forecast_columns, values, strict=True))
        parts.append(tables.beside(table, columns))
    if not parts:
        return None
    return pd.concat([part for part in parts if len(part)] or parts[:1], ignore_index=True)


def series_table(
    data: Data, tier_forecasts: Sequence[TierForecast], leaves: pd.DataFrame
) -> pd.DataFrame:
    """The leaves' own table under the output's id columns, and then the totals."""
    totals, count = tier_forecasts[1], len(data.history.keys.columns)
    history, active = totals.tier.history, totals.tier.active
    accounts = np.tile(np.array(["ok", "", "only the sum of its parts"], object), (len(active), 1))
    accounts[~active] = "stopped", "", "all of its parts have stopped"
    if totals.plan and totals.forecasts:
        own = replace(data, history=history, stopped=~active, remarks={})
        table = tables.series_table(own, totals.origin, totals.forecasts, totals.plan, [])
        rows = totals.origin.rows
        accounts[rows] = table.iloc[rows, len(history.keys.columns) :].to_numpy(object)
    columns = np.vstack([leaves.iloc[:, count:].to_numpy(object), accounts]).T
    keys = keys_of([tier_forecast.tier for tier_forecast in tier_forecasts])
    return tables.beside(keys, dict(zip(("status", "model", "note"), columns, strict=True)))
