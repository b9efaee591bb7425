"""The data as it stood at one origin: a backtest's fold, or the present."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from manycast.contract.calendar import time_label
from manycast.contract.distributions import sparse_counts
from manycast.contract.errors import InputError, pluralize
from manycast.contract.evaluators import Outcomes
from manycast.contract.forecast import Forecast, Future
from manycast.contract.models import Task
from manycast.contract.panel import Bools, Floats, Ints, Panel, first_and_last
from manycast.contract.parsers import longest_silence
from manycast.contract.spec import Spec
from manycast.data.read import Data
from manycast.models.adapt.imputation import with_unplanned
from manycast.models.adapt.regression import unexplained
from manycast.models.baselines import with_naive_quantiles
from manycast.models.postprocess import bounds_of

# Beyond this many points in all folds together, only the fold in use is held in memory.
_HELD_POINTS = 20_000_000


@dataclass(frozen=True, eq=False)
class Origin:
    """All that models are handed at one origin. Nothing in it lies later, except known columns."""

    steps_back: int
    """From the present, which is 0."""
    task: Task
    source: Panel | Callable[[], Panel]
    """Its `training`, or what cuts that again if it is too large to hold for every fold."""
    rows: Ints
    """Which of those series are forecast."""
    future: Future
    bounds: Floats
    peers: Panel | None = None
    """What a series with no history is forecast from, if not from `training`."""
    _histories: WeakKeyDictionary[Panel, Panel] = field(
        default_factory=WeakKeyDictionary, init=False
    )

    @property
    def training(self) -> Panel:
        """Every series, stopped ones too."""
        return self.source if isinstance(self.source, Panel) else self.source()

    @property
    def history(self) -> Panel:
        """The series that are forecast. It is held for as long as `training` is."""
        training = self.training
        if training not in self._histories:
            if (history := training.take(self.rows)) is training:
                return training
            self._histories[training] = history
        return self._histories[training]

    @cached_property
    def lengths(self) -> Ints:
        """Those of `training`, like `observed`."""
        return self.training.lengths

    @cached_property
    def observed(self) -> Ints:
        return self.training.observed

    @cached_property
    def sparse(self) -> Bools:
        return sparse_counts(self.training)[self.rows]

    @cached_property
    def naive_spread(self) -> Floats:
        """For a point forecast: the baselines' quantiles about it, net of known covariates."""

        def around_effect(history: Panel, future: Future) -> Forecast:
            rest, effect = unexplained(history, future, self.task)
            return with_naive_quantiles(Forecast(effect), rest, self.task)

        forecast = with_unplanned(around_effect, self.history, self.future, self.task)
        return forecast.bands - forecast.mean[..., None]

    def narrowed(self, places: Ints) -> Origin:
        """The same origin, forecasting only these of its `rows`."""
        future, bounds = self.future.take(places), self.bounds[places]
        return replace(self, rows=self.rows[places], future=future, bounds=bounds)

    def spread(self, array: Floats) -> Floats:
        """An array for `rows`, with NaN for the other series."""
        whole = np.full((len(self.training), *array.shape[1:]), np.nan)
        whole[self.rows] = array
        return whole


@dataclass(frozen=True, eq=False)
class Fold:
    """One fold of the backtest: what models see at its origin, and what then happened."""

    origin: Origin
    outcomes: Outcomes


def present(data: Data, spec: Spec, task: Task) -> Origin:
    """Return the origin from which the delivered forecast is made."""
    rows = np.flatnonzero(~data.stopped)
    bounds = bounds_of(data.history, spec.data.bounds)
    # A series with no history borrows its forecast from the others, and so their lower bound.
    bounds[data.history.observed == 0, 0] = bounds[:, 0].min()
    training = windowed(data.history, spec)
    return Origin(0, task, training, rows, data.future.take(rows), bounds[rows], data.peers)


def _steps_back(spec: Spec, history: Panel) -> list[int]:
    """For each fold that the longest series leaves room for, oldest first."""
    room = history.lengths.max() - _least_history(spec)
    if spec.backtest.origins:
        return sorted({_steps_to(one, history, spec, room) for one in spec.backtest.origins})[::-1]
    step = spec.backtest.step or spec.horizon
    # A step of whole days or weeks means origins at the present's own time of day or week.
    days, per_day = history.calendar.week or (1, 1)
    cycles = spec.data.seasons if history.calendar.unit == "integer" else (per_day, days * per_day)
    cycle = max(math.gcd(step, one) for one in cycles or (1,))
    cuts = math.ceil(spec.steps.stop / cycle) * cycle + step * np.arange(spec.backtest.folds)
    return [int(cut) for cut in cuts[::-1] if cut <= room]


def _steps_to(origin: object, history: Panel, spec: Spec, room: int) -> int:
    """How many steps are dated after a stated origin. A fold needs a horizon of them."""
    calendar, stated = replace(history.calendar, time_of_day=0), pd.Index([origin])
    times = calendar.times(history.origins[0] - calendar.step * np.arange(max(room, 0) + 1))
    if not history.shared or (stated.dtype.kind == "M") != (calendar.unit != "integer"):
        raise InputError(f"backtest.origins: {origin} is not a time that all series share.")
    if stated.dtype.kind == "M" and not (stated[0].tzinfo and calendar.zone):
        times, stated = (pd.DatetimeIndex(one).tz_localize(None) for one in (times, stated))
    if spec.steps.stop <= (steps := int((times > stated[0]).sum())) <= room:
        return steps
    raise InputError(
        f"backtest.origins: a fold needs some history, and {pluralize(spec.steps.stop, 'step')} to "
        f"score. {time_label(stated[0])} is too {'early' if steps > room else 'late'} for that."
    )


def _least_history(spec: Spec) -> int:
    """With less than this, a fold's errors say nothing of the forecast that will be delivered."""
    return max(3, (spec.horizon + 1) // 2)


def windowed(history: Panel, spec: Spec) -> Panel:
    """The sliding window, counted back from each series' last observed value."""
    if spec.backtest.window is None:
        return history
    silence = np.nan_to_num(history.silence(), posinf=0).astype(int)
    return history.tail(silence + spec.backtest.window)


def with_window(spec: Spec, history: Panel, notes: list[str]) -> Spec:
    """Settle the length of a sliding window that the spec leaves out."""
    cuts = _steps_back(spec, history)
    if spec.backtest.mode != "sliding" or spec.backtest.window or not cuts:
        return spec
    window = max(int(history.lengths.max()) - cuts[0], 3 * (spec.data.seasons or (1,))[0])
    notes.append(
        f"Models see the last {pluralize(window, 'step')}; `backtest.window` changes that."
    )
    backtest = spec.backtest.model_copy(update={"window": window})
    return spec.model_copy(update={"backtest": backtest})


def cut_folds(history: Panel, spec: Spec, task: Task, notes: list[str]) -> list[Fold]:
    """The folds that have something to score, oldest first."""
    folds: list[Fold] = []
    cuts = _steps_back(spec, history)
    cut = _cutter(history, spec, hold_all=len(cuts) * len(history.values) <= _HELD_POINTS)
    for steps in cuts:
        fold = _fold(history, partial(cut, steps), steps, spec, task, len(folds) + 1)
        if not np.isnan(fold.outcomes.actual[:, spec.backtest.gap :]).all():
            folds.append(fold)
    wanted = len(cuts) if spec.backtest.origins else spec.backtest.folds
    if len(folds) < wanted:
        rest = "" if folds else " Nothing was scored, and ensembles have their prior weights."
        notes.append(
            f"Left out for lack of history: {wanted - len(folds)} of {pluralize(wanted, 'fold')}."
            + rest
        )
    possible = len(folds) * int((history.observed > 0).sum())
    if left_out := possible - sum(len(fold.origin.rows) for fold in folds):
        notes.append(
            f"Left out of the backtest: {left_out:,} of {possible:,} series-folds, where the "
            "series had too little history or had stopped."
        )
    return folds


def _cutter(whole: Panel, spec: Spec, hold_all: bool) -> Callable[[int], Panel]:
    """What models see so many steps back."""
    held: dict[int, Panel] = {}
    lock = threading.Lock()

    def cut(steps: int) -> Panel:
        with lock:
            if steps not in held:
                if not hold_all:
                    held.clear()
                held[steps] = windowed(whole.cut(steps), spec)
            return held[steps]

    return cut


def _fold(
    whole: Panel, training: Callable[[], Panel], steps: int, spec: Spec, task: Task, number: int
) -> Fold:
    history = whole.cut(steps) if spec.backtest.window else training()
    longest = longest_silence(task.horizon, task.seasons, spec.data.stopped_after)
    active = history.silence() <= longest
    short = history.lengths < _least_history(spec)
    # A total needs all of its parts. Those that are too short are forecast, but not scored.
    rows = np.flatnonzero(active if spec.reconcile else active & ~short)
    through = whole.tail(steps).cut(steps - task.horizon)
    known = {name: through.last(task.horizon, column) for name, column in through.known.items()}
    future, bounds = Future(task.horizon, known), bounds_of(history, spec.data.bounds)
    origin = Origin(steps, task, training, rows, future.take(rows), bounds[rows])
    actual = np.where(short[:, None], np.nan, through.last(task.horizon))
    outcomes = outcomes_of(history, future, origin, actual, spec.data.value, number)
    return Fold(origin, replace(outcomes, ids=whole.ids))


def outcomes_of(
    history: Panel, future: Future, origin: Origin, actual: Floats, value: str | None, number: int
) -> Outcomes:
    """Collect the actual values and error scales for the series that an origin forecasts."""
    rows, task = origin.rows, origin.task

    def sizes(some: Panel) -> Floats:
        changes = some.changes(task.season(some.lengths))
        columns = np.abs(changes), changes**2, np.abs(some.values)
        return np.column_stack([some.mean(column) for column in columns])

    scale, squared, level = history.in_batches(sizes)[rows].T
    # Changes as small as rounding errors would make one series' score swamp all others.
    varies = scale > 1e-12 * level
    values = _values_ahead(value, history, future)
    scale, squared = np.where(varies, [scale, squared], np.nan)
    fold, values = np.full(len(rows), number), None if values is None else values[rows]
    return Outcomes(actual[rows], scale, squared, rows, fold, task.quantiles, values)


def _values_ahead(name: str | None, history: Panel, future: Future) -> Floats | None:
    """What `data.value` says a unit is worth at each step after `history`, as (series, horizon).

    It is the last one seen by the origin, unless a known covariate gives one for the step itself.
    """
    if name is None:
        return None
    changing = {**history.known, **history.past}
    if name in history.static:
        latest = history.static[name]
    elif name in changing:
        _, last = first_and_last(~np.isnan(changing[name]), history.offsets)
        latest = np.append(changing[name], np.nan)[last]
    else:
        return None
    values = np.repeat(latest[:, None], future.horizon, axis=1)
    return np.where(np.isnan(plan := future.known.get(name, values)), values, plan)
