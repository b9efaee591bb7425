"""A fitted tabular model: a strategy's regressors, and models for errors and for cold starts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import JsonValue

from manycast import (
    Bools,
    Drivers,
    Fitted,
    Floats,
    Forecast,
    Future,
    Ints,
    Panel,
    Task,
    sparse_counts,
)
from manycast_tabular import cross_validation, lags
from manycast_tabular.breaks import without_overshoot
from manycast_tabular.cold_start import FEWEST_VALUES, ColdStart, Peers
from manycast_tabular.counts import (
    TwoParts,
    ZeroInflated,
    rate_before_first_sale,
    with_first_sales,
    with_rare_sales,
)
from manycast_tabular.covariates import pooled_slopes
from manycast_tabular.declared import Declared
from manycast_tabular.drivers import LEVEL, TO_MEAN, drivers_of
from manycast_tabular.errors import Context, Errors, Shape
from manycast_tabular.groups import prices, with_groups
from manycast_tabular.layout import Base, Layout
from manycast_tabular.learner import Learner
from manycast_tabular.own_quantiles import own_forecast
from manycast_tabular.paths import Paths
from manycast_tabular.regression import Regression
from manycast_tabular.reuse import LatestSource
from manycast_tabular.rows import Rows, batches, first_changes, future_rows, since_launch
from manycast_tabular.saved_state import SavedState
from manycast_tabular.signals import LOGGED, Signals, log_unit, suits_logs
from manycast_tabular.strategies import ROLLED, Blocks, FittedStrategy, Strategy, train
from manycast_tabular.training_set import Blend, Reader, Source, TrainingSet

_STATE_FILE = "tabular.json"
_SHAPES = 6
# Fewer teach nothing, and their errors may all be zero by chance.
_FEWEST_TARGETS = 4
_SUBSAMPLE_POINTS, _FEWEST_IN_SUBSAMPLE = 250_000, 20


@dataclass(frozen=True)
class TrainingOptions:
    """A model's options, as they stand for one history."""

    learner: Learner
    bases: Sequence[Base]
    rates: bool
    strategy: Strategy
    block: int
    shapes: int | None
    features: Declared
    rows: int
    zero_inflated: bool
    by_quantile: bool
    own_quantiles: bool = False


class State(SavedState):
    """What a fit learned, besides its regressors. Version 1 knew the fields with no default."""

    version: Literal[1, 2] = 2
    strategy: Strategy
    layout: Layout
    rows: int
    """How many rows its errors were measured on. With none there are no regressors."""
    weights: dict[Base, float]
    """The first base also gives the errors their features and units."""
    shape: Shape
    block: int = 1
    stages: int = 1
    rates: bool = False
    zero_inflated: bool = False
    prices: tuple[str, ...] = ()
    peers: Peers | None = None
    unsold_rate: float = 0
    """The mean of a series that has never sold."""

    @property
    def of_rates(self) -> bool:
        return self.rates or "ratio" in self.weights


@dataclass(frozen=True, eq=False)
class Forecaster(Fitted):
    """A fitted tabular model: its strategy, its model of errors and its cold-start model."""

    state: State
    strategy: FittedStrategy
    errors: Errors
    cold_start: ColdStart | None
    levels: tuple[float, ...]
    own_quantiles: bool = False
    """Whether the strategy's regressors give the quantiles, in place of a model of errors."""
    _latest: LatestSource = field(default_factory=LatestSource, init=False)

    @classmethod
    def fit(cls, history: Panel, task: Task, options: TrainingOptions) -> Forecaster:
        # The sample must not depend on the order of the series.
        order = np.argsort(history.ids, kind="stable")
        history = history.take(order[history.observed[order] >= FEWEST_VALUES])
        unsold_rate, history = rate_before_first_sale(history, task.horizon), since_launch(history)
        priced = prices(history) if options.features.groups else ()
        history, _ = with_groups(history, Future(0), options.features.groups, priced)
        training, layouts = _training_set(history, task, options)

        def fit_strategy(training: TrainingSet) -> Blocks | Paths:
            if options.strategy == "multi_output":
                return Paths.fit(training, options.shapes or _SHAPES)
            return train(training, options.strategy, options.block)

        if options.strategy == "stepwise" or len(options.bases) * len(layouts) > 1:
            most_bases = 1 if options.strategy == "multi_output" else 2
            training, trial = cross_validation.choose(training, options.bases, layouts, most_bases)
        if options.strategy != "stepwise":
            trial = cross_validation.on_paths(training, fit_strategy)
        subsample, rows = training.subsample, trial.rows
        if len(np.unique(rows.target)) < _FEWEST_TARGETS:
            rows = rows.take(slice(0))
        strategy: Blocks | Paths = Blocks([Blend(training.weights, {})], 1, False)
        errors = Errors.assumed(task.quantiles)
        if len(rows) and options.own_quantiles:
            strategy = fit_strategy(training)
            errors = Errors(errors.shape.model_copy(update={"longest_step": int(rows.step.max())}))
        elif len(rows):
            strategy = fit_strategy(training)
            context = Context.of(subsample.view(rows), next(iter(training.weights)))
            errors = Errors.fit(
                context,
                trial.held_out,
                strategy.forecast(subsample, rows),
                task.quantiles,
                options.learner,
                options.by_quantile,
                _sparse(subsample.panel, sparse_counts(subsample.panel), options.zero_inflated)
                & options.rates,
            )
        cold_start = ColdStart.fit(history, subsample.layout, options.learner, task)
        state = State(
            strategy=options.strategy if len(rows) else "stepwise",
            layout=subsample.layout,
            rows=len(rows),
            weights=dict(training.weights),
            shape=errors.shape,
            block=options.block,
            stages=len(strategy.stages) if isinstance(strategy, Blocks) else 0,
            rates=options.rates,
            zero_inflated=options.zero_inflated,
            prices=priced,
            peers=cold_start.peers if cold_start else None,
            unsold_rate=unsold_rate,
        )
        return cls(state, strategy, errors, cold_start, task.quantiles, options.own_quantiles)

    @classmethod
    def load(
        cls, folder: Path, task: Task, read: Reader, own_quantiles: bool = False
    ) -> Forecaster:
        state = State.read(folder / _STATE_FILE)
        cold_start = ColdStart(state.peers, read(folder / "newcomers")) if state.peers else None
        strategy: FittedStrategy = Blocks([Blend(state.weights, {})], 1, False)
        if not state.rows:
            return cls(state, strategy, Errors(state.shape), cold_start, task.quantiles)
        if state.strategy == "multi_output":
            strategy = Paths.load(folder, next(iter(state.weights)), read, bool(state.layout.known))
        else:
            own = partial(TwoParts.load, read=read) if state.zero_inflated else read
            stages = [Blend.load(folder, n, state.weights, own) for n in range(state.stages)]
            strategy = Blocks(stages, state.block, state.strategy in ROLLED)
        errors = Errors(state.shape) if own_quantiles else Errors.load(folder, state.shape, read)
        return cls(state, strategy, errors, cold_start, task.quantiles, own_quantiles)

    def save(self, folder: Path) -> None:
        self.state.write(folder / _STATE_FILE)
        for part in (self.strategy, self.errors, self.cold_start):
            if part is not None:
                part.save(folder)

    def details(self) -> dict[str, JsonValue]:
        state = self.state
        return {
            "strategy": state.strategy,
            "rows": state.rows,
            "season": state.layout.season,
            "bases": {str(base): share for base, share in state.weights.items()},
            "lags": [int(lag) for lag in state.layout.declared.lags],
        }

    def predict(self, history: Panel, future: Future) -> Forecast:
        layout, horizon = self.state.layout, future.horizon
        short, history = history.observed < FEWEST_VALUES, since_launch(history)
        history, future = with_groups(history, future, layout.declared.groups, self.state.prices)
        new = np.flatnonzero(history.observed < FEWEST_VALUES)
        known = np.flatnonzero(history.observed >= FEWEST_VALUES)
        groups = batches(history.lengths[known] + horizon, np.full(len(known), horizon))
        parts = [
            (rows, self._predict(history.take(rows), future.take(rows)))
            for rows in (known[group] for group in groups if len(group))
        ]
        if len(new) and self.cold_start:
            cold = self.cold_start.predict(history.take(new), future.take(new), layout, self.levels)
            parts.append((new, cold))
        elif len(new):
            # A fallback would see the time before a launch, and repeat that.
            launched, unseen = new[~short[new]], new[short[new]]
            level = np.repeat(history.mean(history.values)[launched, None], horizon, axis=1)
            parts.append((launched, Forecast.normal(level, np.abs(level) / 2, self.levels)))
            parts.append((unseen, Forecast.failed(len(unseen), horizon, "too short")))
        return Forecast.assemble(len(history), horizon, parts)

    def drivers(self, history: Panel, future: Future, rows: Ints) -> Drivers:
        state, horizon = self.state, future.horizon
        history, future = with_groups(
            since_launch(history), future, state.layout.declared.groups, state.prices
        )
        history, future = history.take(rows), future.take(rows)
        # The cold-start model is not split.
        known = np.flatnonzero(history.observed >= FEWEST_VALUES)
        drivers: Drivers = defaultdict(lambda: np.zeros((len(rows), horizon)))
        for group in batches(history.lengths[known] + horizon, np.full(len(known), horizon)):
            if not len(own := known[group]):
                continue
            some = history.take(own)
            mean = self._predict(some, future.take(own)).mean
            varies = first_changes(some) < some.offsets[1:]
            drivers[LEVEL][own[~varies]] = mean[~varies]
            if not len(own := own[varies]):
                continue
            panel, ahead = future_rows(history.take(own), future.take(own))
            source = Source(panel, state.layout)
            if (parts := drivers_of(self.strategy, source, ahead, state.prices)) is None:
                return {}
            adjustment = mean[varies].ravel() - self.strategy.forecast(source, ahead)
            if not state.of_rates or adjustment.any():
                parts[TO_MEAN] = adjustment
            for key, part in parts.items():
                drivers[key][own] = part.reshape(-1, horizon)
        return dict(drivers)

    def _predict(self, history: Panel, future: Future) -> Forecast:
        season = self.state.layout.season
        forecast = without_overshoot(self._regressed, history, future, season, self.levels)
        return with_first_sales(forecast, history, self.state.unsold_rate)

    def _regressed(self, history: Panel, future: Future) -> Forecast:
        state, horizon = self.state, future.horizon
        unfit = np.zeros(len(history), bool)
        if state.of_rates:
            unfit = history.reduce(np.fmin, history.values) < 0
        elif LOGGED.keys() & state.weights.keys():
            unfit = ~suits_logs(history)
        # A series that has never changed keeps its value.
        constant = np.where(unfit, np.nan, history.reduce(np.fmax, history.values))
        mean = np.repeat(constant[:, None], horizon, axis=1)
        quantiles = np.repeat(mean[..., None], len(state.shape.quantiles), axis=2)
        varied = np.flatnonzero((first_changes(history) < history.offsets[1:]) & ~unfit)
        if len(varied):
            history = history.take(varied)
            source, rows = self._latest.rows_for(history, future.take(varied), state.layout)
            shifted, bands = self._distribution(history, source, rows)
            if state.of_rates:
                shifted = with_rare_sales(shifted.reshape(-1, horizon), history)
            mean[varied] = shifted.reshape(-1, horizon)
            quantiles[varied] = bands.reshape(len(varied), horizon, -1)
        reason = f"negative values, in a model of {'rates' if state.of_rates else 'logarithms'}"
        return Forecast(mean, quantiles, dict.fromkeys(np.flatnonzero(unfit).tolist(), reason))

    def _distribution(self, history: Panel, source: Source, rows: Rows) -> tuple[Floats, Floats]:
        """The mean of each row, and its quantiles as (row, level). A rate is a mean already."""
        state, strategy, counts = self.state, self.strategy, sparse_counts(history)
        if self.own_quantiles and state.rows and isinstance(strategy, Blocks):
            mean, bands = own_forecast(
                strategy, source, rows, self.levels, state.shape.longest_step
            )
            whole = counts[rows.series]
            bands[whole] = np.round(np.maximum(bands[whole], 0))
            return strategy.forecast(source, rows) if state.of_rates else mean, bands
        centre = strategy.forecast(source, rows)
        context = Context.of(source.view(rows), next(iter(state.weights)))
        sparse = _sparse(history, counts, state.zero_inflated)
        mean, bands = self.errors.around(context, centre, sparse, counts, self.levels)
        return centre if state.of_rates else mean, bands


def _sparse(history: Panel, counts: Bools, zero_inflated: bool) -> Bools:
    """The series whose zeros have a chance of their own: sparse counts, or any if that is asked."""
    return counts | (history.reduce(np.fmin, history.values) == 0) if zero_inflated else counts


def _training_set(
    history: Panel, task: Task, options: TrainingOptions
) -> tuple[TrainingSet, list[Layout]]:
    """A training set on the first base and layout, and every layout to try."""
    rng, subsample = np.random.default_rng(task.seed), history
    if len(history.values) > 4 * _SUBSAMPLE_POINTS:
        order = rng.permutation(len(history))
        enough = np.searchsorted(np.cumsum(history.lengths[order]), _SUBSAMPLE_POINTS)
        subsample = history.take(np.sort(order[: max(int(enough) + 1, _FEWEST_IN_SUBSAMPLE)]))
    layout = Layout.choose(history, task, options.features, "ratio" in options.bases)
    # Trees and networks find for themselves how an event's effect depends on the weekday.
    if isinstance(options.learner, Regression) and options.features.standard:
        layout = layout.model_copy(update={"week": history.calendar.week})
    if LOGGED.keys() & set(options.bases):
        signals = Signals(subsample, layout)
        priors = {base: pooled_slopes(signals, base) for base in options.bases if base in LOGGED}
        layout = layout.model_copy(update={"log_unit": log_unit(signals), "priors": priors})
    layouts = [
        layout.model_copy(update={"declared": layout.declared.model_copy(update={"lags": choice})})
        for choice in lags.candidates(subsample, layout)
    ]
    whole = Source(history, layouts[0])
    training = TrainingSet(
        whole,
        whole if subsample is history else Source(subsample, layouts[0]),
        ZeroInflated(options.learner) if options.zero_inflated else options.learner,
        "rate" if options.rates else "centre",
        {options.bases[0]: 1.0},
        options.rows,
        rng,
    )
    return training, layouts
