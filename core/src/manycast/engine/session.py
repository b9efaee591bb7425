"""A spec joined to its data: checked, then backtested, trained or used to predict."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from manycast.adapt.categories import Vocabulary, vocabulary_of
from manycast.calendar import Calendar
from manycast.data.read import Data, read_data
from manycast.engine import notes as noted
from manycast.engine import reconciling, tables, tier_tables
from manycast.engine.deadline import last_moment, started
from manycast.engine.leaderboard import leaderboard
from manycast.engine.ledger import Settled
from manycast.engine.memo import Memo, cache_of
from manycast.engine.origins import Origin, cut_folds, present, windowed, with_window
from manycast.engine.pipeline import Learned, Pipeline, Training
from manycast.engine.plan import Plan, check_against, make_plan, with_models, with_pins
from manycast.engine.reconciling import Outlook, Reconciled
from manycast.engine.scores import score_tables
from manycast.engine.tiers import Tiers, name_of
from manycast.errors import counted
from manycast.keeping import keeping
from manycast.output import check_output
from manycast.reconciler import Arrays
from manycast.registry import Registry
from manycast.sections import sections_of
from manycast.spec import ExecutorSpec, Spec

_FEWEST_KEPT, _MOST_KEPT, _MOST_KEPT_POINTS = 120, 2_000, 2_000_000


@dataclass(frozen=True, eq=False)
class Prediction:
    """A forecast, with an account of each series."""

    forecast: pd.DataFrame
    series: pd.DataFrame
    notes: tuple[str, ...]
    paths: pd.DataFrame | None = None
    """The forecast's rows with a column per sample path, if the delivered model draws them."""
    split_scores: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    """The backtest's scores by `step`, `series` and `level`. Newer history has none."""
    temporal: pd.DataFrame | None = None
    """Totals over longer periods, if `reconcile` asks for them."""


@dataclass(frozen=True, eq=False)
class Trained:
    """All that is needed to forecast from newer history. It is plain data."""

    spec: Spec
    calendar: Calendar
    series: frozenset[str]
    vocabulary: Vocabulary
    models: Mapping[str, Learned]
    tiers: Mapping[str, Trained] = field(default_factory=dict)
    """With `reconcile`: the same for the totals, and for each period that has models."""
    reconciler: Arrays = field(default_factory=dict)

    @classmethod
    def of(cls, training: Training, origin: Origin) -> Trained:
        seen = origin.training.take(np.flatnonzero(origin.training.observed))
        plan, models = training.plan, training.learned
        return cls(plan.spec, seen.calendar, frozenset(seen.ids), vocabulary_of(seen), models)


def checked(spec: Spec, registry: Registry, folder: Path) -> Spec:
    """Refuse what is wrong with the spec whatever the data, and pin what models settle."""
    sections_of(spec, registry)
    cache_of(spec, registry, folder)
    if spec.models:
        spec = with_pins(spec, registry, folder)
        make_plan(spec, registry)
    return spec


@dataclass(frozen=True, eq=False)
class Session:
    plan: Plan
    data: Data
    tiers: Tiers | None = None
    start: float = field(default_factory=started)
    """When `time_limit` began to count."""
    memo: Memo | None = None

    @classmethod
    def open(
        cls,
        spec: Spec,
        folder: Path,
        registry: Registry,
        table: object = None,
        future: object = None,
        needs_future: bool = True,
        start: float | None = None,
        memo: Memo | None = None,
    ) -> Session:
        """Read and check a spec and its data. Nothing is fitted."""
        start = started() if start is None else start
        # A misspelt option should not wait for a large table to be read.
        spec = checked(spec, registry, folder)
        if needs_future:
            check_output(spec, registry, folder)
        data = read_data(spec, registry, folder, table, future, needs_future)
        return replace(cls.of(spec, data, folder, registry, start), memo=memo)

    @classmethod
    def of(cls, spec: Spec, data: Data, folder: Path, registry: Registry, start: float) -> Session:
        spec = with_window(spec.model_copy(update={"data": data.spec}), data.history, data.notes)
        history = windowed(data.history, spec)
        preset = None if spec.models else spec
        if preset:
            spec = with_pins(with_models(spec, registry, history, data.notes), registry, folder)
        plan = make_plan(spec, registry)
        check_against(plan, history)
        tiers = Tiers.of(plan, data)
        return cls(plan, data, tiers and tiers.planned(preset, registry, data.notes), start)

    @classmethod
    def resume(
        cls, trained: Trained, data: Data, registry: Registry, executor: ExecutorSpec
    ) -> Session:
        where = {"executor": executor}
        spec = trained.spec.model_copy(update=where)
        plan = make_plan(spec, registry, only_delivered=True)
        # A series of the run that only the plan mentions is left out, not a new product.
        familiar = np.array([name in trained.series for name in data.history.ids])
        stopped = data.stopped | (familiar & (data.history.observed == 0))
        data = replace(data, stopped=stopped, notes=list(data.notes))
        plans = {
            name: make_plan(own.spec.model_copy(update=where), registry, True)
            for name, own in trained.tiers.items()
        }
        tiers = Tiers.of(plan, data)
        return cls(plan, data, tiers and replace(tiers, plans=plans))

    @keeping()
    def backtest(self, progress: bool) -> tuple[pd.DataFrame, list[str], pd.DataFrame | None]:
        """The leaderboard, notes, and with `reconcile` the scores by level."""
        notes = list(self.data.notes)
        training, board, reconciled = self._trained(None, progress, notes)
        return board, notes, self._split_scores(training, reconciled, only_levels=True).get("level")

    def train(self, progress: bool) -> tuple[Prediction, pd.DataFrame, pd.DataFrame, Trained]:
        """The forecast, the leaderboard, the backtest's forecasts, and what was learned."""
        notes = list(self.data.notes)
        origin = present(self.data, self.plan.spec, self.plan.task)
        training, board, reconciled = self._trained(origin, progress, notes)
        trained, outlooks = Trained.of(training, origin), reconciled.outlooks if reconciled else ()
        if reconciled:
            tiers = {
                name_of(outlook.tier): Trained.of(own, outlook.origin)
                for outlook, own in zip(outlooks[1:], reconciled.trainings[1:], strict=True)
                if own
            }
            trained = replace(trained, tiers=tiers, reconciler=reconciled.learned)
        session = replace(self, plan=training.plan)
        prediction = session._delivered(origin, training.settled, outlooks, trained, notes)
        prediction = replace(prediction, split_scores=self._split_scores(training, reconciled))
        folds = tables.backtest_table(self.data, self._keys, training.ledger, training.plan)
        return prediction, board, folds, trained

    def recent_history(self) -> pd.DataFrame:
        """Enough of each series and total to draw behind its backtest and its forecast."""
        spec, keys = self.plan.spec, self._keys
        panels = (
            [tier.history for tier in self.tiers.present[:2]] if self.tiers else [self.data.history]
        )
        folded = (spec.backtest.folds + 2) * spec.horizon
        wanted = min(max(folded, 4 * self.plan.task.seasons[0], _FEWEST_KEPT), _MOST_KEPT)
        steps = max(min(wanted, _MOST_KEPT_POINTS // len(keys)), 2 * spec.horizon)
        own = keys[: len(panels[0])], keys[len(panels[0]) :]
        parts = [
            tables.history_table(self.data, one.tail(steps), some)
            for one, some in zip(panels, own, strict=False)
            if len(one)
        ]
        return pd.concat(parts, ignore_index=True)

    @keeping()
    def settle(
        self, trained: Trained, progress: bool
    ) -> tuple[Origin, Mapping[str, Settled], list[Outlook]]:
        """Each model's forecast from the run's fits, and with `reconcile` every tier's outlook."""
        origin = present(self.data, self.plan.spec, self.plan.task)
        pipeline = Pipeline(self.plan, progress, self.memo)
        if not self.tiers:
            return origin, pipeline.predict(origin, trained.models), []
        own = [trained, *(trained.tiers.get(name_of(tier)) for tier in self.tiers.present[1:])]
        fits = [one.models if one else {} for one in own]
        outlooks = reconciling.predict(self.tiers, pipeline, origin, fits, trained.reconciler)
        return origin, outlooks[0].settled, outlooks

    def predict(self, trained: Trained, progress: bool) -> Prediction:
        origin, settled, outlooks = self.settle(trained, progress)
        notes = list(self.data.notes)
        totals = (outlook.tier.history.ids for outlook in outlooks)
        if absent := trained.series.difference(self.data.history.ids, *totals):
            notes.append(
                f"Not in this table, so not forecast: {counted(len(absent), 'series')} of the run, "
                f"such as {min(absent)}."
            )
        notes += noted.new_group_notes(self.plan, origin, trained.models)
        return self._delivered(origin, settled, outlooks, trained, notes)

    @cached_property
    def _keys(self) -> pd.DataFrame:
        """Of the series, and with `reconcile` the totals after them."""
        return tier_tables.keys_of(self.tiers.present) if self.tiers else self.data.history.keys

    def _trained(
        self, origin: Origin | None, progress: bool, notes: list[str]
    ) -> tuple[Training, pd.DataFrame, Reconciled | None]:
        """With `reconcile`, the training's ledger holds the totals as well."""
        plan, data, reconciled = self.plan, self.data, None
        folds = cut_folds(data.history, plan.spec, plan.task, notes)
        series = sum(len(one.history) for one in self.tiers.present) if self.tiers else 0
        deadline = last_moment(plan, self.start, series or len(data.history), len(folds))
        pipeline = Pipeline(plan, progress, self.memo)
        if self.tiers:
            reconciled = reconciling.train(
                self.tiers, pipeline, data, folds, origin, deadline, notes
            )
            ledger = tier_tables.joined(self.tiers.present, reconciled)
            training = replace(reconciled.leaves, ledger=ledger)
        else:
            training = pipeline.train(folds, origin, deadline)
        board = leaderboard(training.plan, training.ledger)
        if reconciled and (totals := reconciled.trainings[1]):
            board = noted.with_totals_named(board, training.plan, totals.plan)
        if deadline is not None:
            board = noted.with_unfinished(board, plan, training, len(folds))
            notes += noted.time_notes(plan, training, len(folds))
        notes += noted.sample_notes(training.learned) + noted.score_notes(training.plan, board)
        return training, board, reconciled

    def _split_scores(
        self, training: Training, reconciled: Reconciled | None, only_levels: bool = False
    ) -> dict[str, pd.DataFrame]:
        plan, ledger, scores = training.plan, training.ledger, {}
        if self.tiers and reconciled:
            scores["level"] = tier_tables.level_scores(plan, self.tiers.present, reconciled, ledger)
        return scores if only_levels else score_tables(plan, ledger, self._keys) | scores

    def _delivered(
        self,
        origin: Origin,
        settled: Mapping[str, Settled],
        outlooks: Sequence[Outlook],
        trained: Trained,
        notes: list[str],
    ) -> Prediction:
        plan, data = self.plan, self.data
        new = [row for row in origin.rows if data.history.ids[row] not in trained.series]
        notes += noted.forecast_notes(plan, data, origin, settled, new)
        notes += noted.unseen_label_notes(origin, trained.vocabulary)
        series = tables.series_table(data, origin, settled, plan, new)
        forecast = settled[plan.delivered].forecast
        if outlooks:
            notes += tier_tables.notes(plan, *outlooks[:2])
            series = tier_tables.series_table(data, outlooks, series)
            origin, forecast = tier_tables.delivered(outlooks)
        return Prediction(
            tables.forecast_table(data, origin, forecast, plan),
            series,
            tuple(notes),
            tables.paths_table(data, origin, forecast),
            temporal=tier_tables.temporal_table(data, plan, outlooks),
        )
