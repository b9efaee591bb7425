"""A spec joined to its data: checked, then backtested, trained or used to predict."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from manycast.adapt.categories import Vocabulary, vocabulary_of
from manycast.calendar import Calendar
from manycast.data.read import Data, arrange, as_table, read_data
from manycast.data.roles import with_roles
from manycast.engine import notes as noted
from manycast.engine import tables
from manycast.engine.deadline import last_moment, started
from manycast.engine.leaderboard import leaderboard
from manycast.engine.ledger import Settled
from manycast.engine.origins import Origin, cut_folds, present, windowed, with_window
from manycast.engine.pipeline import RECONCILED, Learned, Pipeline, Training
from manycast.engine.plan import Plan, check_against, make_plan, with_models, with_pins
from manycast.engine.scores import score_tables
from manycast.errors import counted
from manycast.registry import Registry
from manycast.spec import Spec


@dataclass(frozen=True, eq=False)
class Prediction:
    """A forecast, with an account of each series."""

    forecast: pd.DataFrame
    series: pd.DataFrame
    notes: tuple[str, ...]
    paths: pd.DataFrame | None = None
    """The forecast's rows with a column per sample path, if the delivered model draws them."""
    split_scores: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    """The backtest's scores by `step` and by `series`. Newer history has none."""


@dataclass(frozen=True, eq=False)
class Trained:
    """All that is needed to forecast from newer history. It is plain data."""

    spec: Spec
    calendar: Calendar
    series: frozenset[str]
    vocabulary: Vocabulary
    models: Mapping[str, Learned]


@dataclass(frozen=True, eq=False)
class Session:
    plan: Plan
    data: Data
    start: float = field(default_factory=started)
    """When `time_limit` began to count."""

    @classmethod
    def open(
        cls,
        spec: Spec,
        folder: Path,
        registry: Registry,
        table: pd.DataFrame | None = None,
        future: pd.DataFrame | None = None,
        needs_future: bool = True,
        start: float | None = None,
    ) -> Session:
        """Read and check a spec and its data. Nothing is fitted."""
        start = started() if start is None else start
        if spec.models:
            # A misspelt option should not wait for a large table to be read.
            spec = with_pins(spec, registry, folder)
            make_plan(spec, registry)
        data = read_data(spec, registry, folder, table, future, needs_future)
        spec = with_window(spec.model_copy(update={"data": data.spec}), data.history, data.notes)
        history = windowed(data.history, spec)
        if not spec.models:
            spec = with_pins(with_models(spec, registry, history, data.notes), registry, folder)
        plan = make_plan(spec, registry)
        check_against(plan, history)
        return cls(plan, _with_totals(plan, data), start)

    @classmethod
    def resume(
        cls, trained: Trained, table: pd.DataFrame, future: pd.DataFrame | None, registry: Registry
    ) -> Session:
        spec = trained.spec
        plan = make_plan(spec, registry, only_delivered=True)
        table = as_table(table, "The table", spec.data)
        with_roles(table, spec.data)
        data = arrange(spec, registry, table, future, trained.calendar)
        # A series of the run that only the plan mentions is left out, not a new product.
        familiar = np.array([name in trained.series for name in data.history.ids])
        stopped = data.stopped | (familiar & (data.history.observed == 0))
        return cls(plan, _with_totals(plan, replace(data, stopped=stopped)))

    def backtest(self, progress: bool) -> tuple[pd.DataFrame, list[str]]:
        """The leaderboard, and notes."""
        notes = list(self.data.notes)
        _, board = self._trained(None, progress, notes)
        return board, notes

    def train(self, progress: bool) -> tuple[Prediction, pd.DataFrame, pd.DataFrame, Trained]:
        """The forecast, the leaderboard, the backtest's forecasts, and what was learned."""
        plan, history, notes = self.plan, self.data.history, list(self.data.notes)
        origin = present(self.data, plan.spec, plan.task)
        training, board = self._trained(origin, progress, notes)
        plan, ledger = training.plan, training.ledger
        observed = np.flatnonzero(history.observed)
        trained = Trained(
            plan.spec,
            history.calendar,
            frozenset(history.ids[row] for row in observed),
            vocabulary_of(origin.training.take(observed)),
            training.learned,
        )
        prediction = replace(self, plan=plan)._delivered(origin, training.settled, trained, notes)
        prediction = replace(prediction, split_scores=score_tables(plan, ledger, history.keys))
        return prediction, board, tables.backtest_table(self.data, ledger, plan), trained

    def predict(self, trained: Trained, progress: bool) -> Prediction:
        origin = present(self.data, self.plan.spec, self.plan.task)
        settled = Pipeline(self.plan, progress).predict(origin, trained.models)
        notes = list(self.data.notes)
        if absent := trained.series.difference(self.data.history.ids):
            notes.append(
                f"Not in this table, so not forecast: {counted(len(absent), 'series')} of the run, "
                f"such as {min(absent)}."
            )
        notes += noted.new_group_notes(self.plan, origin, trained.models)
        return self._delivered(origin, settled, trained, notes)

    def _trained(
        self, origin: Origin | None, progress: bool, notes: list[str]
    ) -> tuple[Training, pd.DataFrame]:
        plan, history = self.plan, self.data.history
        folds = cut_folds(history, plan.spec, plan.task, notes)
        deadline = last_moment(plan, self.start, len(history), len(folds))
        training = Pipeline(plan, progress).train(folds, origin, deadline)
        board = leaderboard(training.plan, training.ledger)
        if deadline is not None:
            board = noted.with_unfinished(board, plan, training, len(folds))
            notes += noted.time_notes(plan, training, len(folds))
        notes += noted.score_notes(training.plan, board)
        return training, board

    def _delivered(
        self, origin: Origin, settled: Mapping[str, Settled], trained: Trained, notes: list[str]
    ) -> Prediction:
        plan, data = self.plan, self.data
        name = RECONCILED.format(plan.delivered) if plan.reconciler else plan.delivered
        new = [row for row in origin.rows if data.history.ids[row] not in trained.series]
        notes += noted.forecast_notes(plan, data, origin, settled, new)
        notes += noted.unseen_label_notes(origin, trained.vocabulary)
        return Prediction(
            tables.forecast_table(data, origin, settled[name].forecast, plan),
            tables.series_table(data, origin, settled, plan, new),
            tuple(notes),
            tables.paths_table(data, origin, settled[name].forecast),
        )


def _with_totals(plan: Plan, data: Data) -> Data:
    if plan.reconciler is None:
        return data
    history, future = plan.reconciler.add_totals(data.history, data.future)
    stopped = np.pad(data.stopped, (0, len(history) - len(data.history)))
    return replace(data, history=history, future=future, stopped=stopped)
