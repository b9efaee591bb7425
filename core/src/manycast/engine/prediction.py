"""Turning the arrays that `train` and `predict` give into the tables that a user gets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from manycast.contract.errors import pluralize
from manycast.engine import notes as noted
from manycast.engine import tables, tier_tables
from manycast.engine.fitting import TrainedState
from manycast.engine.middleware import Context
from manycast.engine.predict import PredictResult, predict
from manycast.engine.problem import Problem
from manycast.engine.scores import score_tables
from manycast.engine.train import TrainResult

_FEWEST_KEPT, _MOST_KEPT, _MOST_KEPT_POINTS = 120, 2_000, 2_000_000


@dataclass(frozen=True, eq=False)
class Prediction:
    """A forecast, with an account of each series."""

    forecast: pd.DataFrame
    series: pd.DataFrame
    notes: tuple[str, ...]
    paths: pd.DataFrame | None = None
    """The forecast's rows with a column per sample path, if the delivered model draws them."""
    temporal: pd.DataFrame | None = None
    """Totals over longer periods, if `reconcile` asks for them."""
    sections: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    """The table of each section that `predict` applies, which is also `prediction.KEY`."""

    def __getattr__(self, name: str) -> pd.DataFrame:
        if name not in vars(self).get("sections", ()):
            raise AttributeError(f"This prediction has no table of {name}.")
        return self.sections[name]


def prediction_of(
    problem: Problem, state: TrainedState, result: PredictResult, notes: Sequence[str]
) -> Prediction:
    """The delivered forecast and an account of each series, with notes after those given."""
    plan, data, origin, notes = problem.plan, problem.data, result.origin, list(notes)
    new = [row for row in origin.rows if data.history.ids[row] not in state.series]
    notes += noted.forecast_notes(plan, data, origin, result.models, new)
    notes += noted.unseen_label_notes(origin, state.vocabulary)
    series = tables.series_table(data, origin, result.models, plan, new)
    forecast = result.models[plan.delivered].forecast
    if result.tiers:
        notes += tier_tables.notes(plan, *result.tiers[:2])
        series = tier_tables.series_table(data, result.tiers, series)
    wrappers = (one for node in plan.feeding() for one in node.factory.wrappers)
    for wrapper in {type(one): one for one in wrappers}.values():
        own, more = wrapper.describe_series(origin.history, origin.future, forecast.mean, plan.task)
        series = tables.beside(series, dict(own.set_axis(origin.rows).reindex(series.index)))
        notes += more
    if result.tiers:
        origin, forecast = tier_tables.delivered(result.tiers)
    table = tables.forecast_table(data, origin, forecast, plan)
    paths = tables.paths_table(data, origin, forecast)
    temporal = tier_tables.temporal_table(data, plan, result.tiers)
    return Prediction(table, series, tuple(notes), paths, temporal)


def newer_prediction(problem: Problem, state: TrainedState, context: Context) -> Prediction:
    """Predict with a run's fits, and note how this table differs from the run's."""
    result, notes = predict(problem, state, context), list(problem.data.notes)
    if absent := state.series.difference(*(tier.history.ids for tier in problem.tiers.present)):
        notes.append(
            f"Not in this table, so not forecast: {pluralize(len(absent), 'series')} of the run, "
            f"such as {min(absent)}."
        )
    notes += noted.new_group_notes(problem.plan, result.origin, state.models)
    return prediction_of(problem, state, result, notes)


def backtest_tables(problem: Problem, result: TrainResult) -> dict[str, pd.DataFrame]:
    """The backtest's forecasts, its scores split each way, and the history to draw behind them."""
    keys, plan = tier_tables.keys_of(problem.tiers.present), result.plan
    scores = score_tables(plan, result.store, keys)
    scores |= {} if result.level_scores is None else {"level": result.level_scores}
    return {
        "leaderboard": result.leaderboard,
        "backtest": tables.backtest_table(problem.data, keys, result.store, plan),
        "history": _recent_history(problem, keys),
        **{f"by_{by}": table for by, table in scores.items()},
    }


def _recent_history(problem: Problem, keys: pd.DataFrame) -> pd.DataFrame:
    spec, panels = problem.plan.spec, [tier.history for tier in problem.tiers.present[:2]]
    folded = (spec.backtest.folds + 2) * spec.steps.stop
    wanted = min(max(folded, 4 * problem.plan.task.seasons[0], _FEWEST_KEPT), _MOST_KEPT)
    steps = max(min(wanted, _MOST_KEPT_POINTS // len(keys)), 2 * spec.horizon)
    own = keys[: len(panels[0])], keys[len(panels[0]) :]
    parts = [
        tables.history_table(problem.data, one.tail(steps), some)
        for one, some in zip(panels, own, strict=False)
        if len(one)
    ]
    return pd.concat(parts, ignore_index=True)
