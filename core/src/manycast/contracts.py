"""The types that plugins implement: models, datasets, evaluators and executors."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from pydantic import JsonValue

from manycast import pooling
from manycast.calendar import Ints
from manycast.errors import ManycastError
from manycast.forecast import Forecast
from manycast.options import Options
from manycast.panel import Floats, Future, Panel

if TYPE_CHECKING:
    from manycast.spec import Spec

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Outcomes:
    """What happened after some origins: a row for each series in each fold."""

    actual: Floats
    """As (row, horizon). NaN is unknown, and is not scored."""
    scale: Floats
    """Per row: the mean absolute seasonal change before the origin. NaN if zero or undefined."""
    squared_scale: Floats
    """Per row: the mean squared seasonal change, likewise."""
    series: Ints
    """Per row: which of the run's series it is."""
    fold: Ints
    levels: tuple[float, ...]
    """The quantile levels of the forecasts that these outcomes judge."""
    value: Floats | None = None
    """With `data.value`: what a unit is worth, as (row, horizon). NaN is unknown."""
    baseline: Forecast | None = None
    """On the leaderboard: seasonal naive's forecast of the same points."""
    ids: Sequence[str] = ()
    """The `Panel.ids` of the run's series, which `series` indexes."""
    origin: Ints | None = None
    """With `reconcile`, per row: the calendar's tick at its origin."""
    level: NDArray[np.object_] | None = None
    """With `reconcile`, per row: the name of its level."""
    worth: Floats | None = None
    """With `reconcile`, per row: its sum over the horizon before the origin, at `data.value`."""
    step_scale: Floats | None = None
    """With `reconcile`, per row: the mean squared change in one step, since its first sale."""

    @classmethod
    def stacked(cls, parts: Sequence[Outcomes]) -> Outcomes:
        """The rows of each in turn, with no `baseline`."""
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in parts[0]._per_row()
        }
        return replace(parts[0], baseline=None, **arrays)

    def take(self, rows: Ints) -> Outcomes:
        arrays = {name: array[rows] for name, array in self._per_row().items()}
        baseline = None if self.baseline is None else self.baseline.take(rows)
        return replace(self, baseline=baseline, **arrays)

    def _per_row(self) -> dict[str, Any]:
        return {name: one for name, one in vars(self).items() if isinstance(one, np.ndarray)}

    def pinball(self, forecast: Forecast, weights: Floats | None = None) -> Floats:
        """Twice the pinball loss per point, which is the absolute error at 0.5.

        It is averaged over the levels, or summed with a weight for each.
        """
        count = len(self.levels)
        twice = np.full(count, 2 / count) if weights is None else 2 * weights
        miss = self.actual[..., None] - forecast.bands
        loss: Floats = np.einsum("rhl,l->rh", miss, twice * self.levels)
        loss -= np.einsum("rhl,l->rh", np.minimum(miss, 0, out=miss), twice)
        return loss


@dataclass(frozen=True)
class Evaluator:
    """A score for a forecast whose rows match the outcomes'. NaN means undefined."""

    score: Callable[[Outcomes, Forecast], float]
    is_loss: bool = True
    """Whether lower is better and zero is perfect, so that it can be the spec's `metric`."""
    split: Callable[[Outcomes, Forecast], tuple[float, Floats, Floats]] | None = None
    """The score overall, by step, and by `Outcomes.series` up to the highest."""
    refusal: Callable[[Spec], str | None] | None = None
    """Why it cannot be this spec's `metric`, and the way out; or None if it can."""

    @classmethod
    def of_sums(
        cls,
        terms: Callable[[Outcomes, Forecast], pooling.Terms],
        then: Callable[[Any], Any] = np.asarray,
        is_loss: bool = True,
        refusal: Callable[[Spec], str | None] | None = None,
    ) -> Evaluator:
        """A score that is `then(sum of numerators / sum of denominators)`, and so can be split.

        `terms` gives a numerator per point, or per row for a score of whole horizons, and a
        denominator that broadcasts to it: 1 for an average. A NaN numerator leaves both out.
        """

        def score(outcomes: Outcomes, forecast: Forecast) -> float:
            return float(then(pooling.pooled(terms(outcomes, forecast))))

        def split(outcomes: Outcomes, forecast: Forecast) -> tuple[float, Floats, Floats]:
            horizon = outcomes.actual.shape[1]
            ratios = pooling.split(terms(outcomes, forecast), outcomes.series, horizon)
            return float(then(ratios.overall)), then(ratios.by_step), then(ratios.by_series)

        return cls(score, is_loss, split, refusal)


@dataclass(frozen=True, eq=False)
class Record:
    """Earlier out-of-sample forecasts, by model, and what was seen of them by the origin."""

    outcomes: Outcomes
    forecasts: Mapping[str, Forecast]


@dataclass(frozen=True, eq=False)
class Task:
    """What the spec asks of every model."""

    horizon: int
    quantiles: tuple[float, ...] = (0.1, 0.5, 0.9)
    """Ascending levels. They need not be symmetric, nor include 0.5."""
    seasons: tuple[int, ...] = (1,)
    seed: int = 0
    threads: int = 1
    """How many threads the model may use. Its results should not depend on this."""
    metric: Evaluator | None = field(default=None, repr=False)
    """For a model with `members`: the loss that the spec wants minimised."""
    record: Record | None = field(default=None, repr=False)
    """For a model with `members`: their track record, or None if they have none yet."""

    def season(self, lengths: ArrayLike) -> Ints:
        """The one season for series of these lengths: the first, or 1 where two do not fit."""
        return np.where(np.greater_equal(lengths, 2 * self.seasons[0]), self.seasons[0], 1)


@dataclass(frozen=True)
class Capabilities:
    """What a configured model can do. Core supplies what it lacks."""

    scope: Literal["local", "global", "joint"] = "local"
    """A local model is fitted on each series apart, so core may hand it any subset of them. A
    global one is fitted on all, and forecasts each apart. A joint one forecasts them together: it
    gets series of one length and one origin, and always the same ones in the same order."""
    slow: bool = False
    """A global or joint model that takes seconds even on little data."""
    runtime: str = ""
    """Whose threads it runs on, such as `torch`. Two runtimes never work in one process."""
    safe: bool = False
    """It never crashes its process nor hangs, so quick work need not wait for a worker."""
    together: bool = False
    """A global model whose forecast of a series reads the others. It is handed all at once."""
    most_points: int | None = None
    """For a global model: a panel with more teaches it no more, so it is fitted on a sample."""
    vectorised: bool = False
    """A local model that is quickest given all series at once."""
    quantiles: bool = False
    """If not, they come from its backtest errors."""
    counts: bool = False
    """Its quantiles suit sparse counts. If not, core reshapes them to a count distribution."""
    known: bool = False
    """If not, it forecasts what a regression on the known covariates leaves."""
    shortest_for_known: int = 0
    """For a model that is not trained: the observed values that it needs to find their effect.
    Shorter series get the regression as well."""
    past: bool = False
    static: bool = False
    categories: bool = False
    """It takes category codes, NaN for an unseen one. If not, it gets a 0/1 column per label."""
    missing: bool = False
    """It takes NaN in the target and covariates. If not, they are filled in."""
    any_scale: bool = False
    """It is exact at any level and size. If not, extreme series are centred and rescaled, and
    one that has never changed is forecast as that constant."""
    shortest: int = 1
    """The fewest observed values that it needs. Shorter series fall back. With 0, `predict` also
    gets series that have none, which a global `fit` never does. A model may decline a series with
    NaN and the failure `too short`."""


Drivers = dict[tuple[str, str], Floats]
"""Parts of a mean, by a kind and a name. The kind is `covariate`, with the column's name; `history`
for what comes from the target's past or the time; or `adjustment`."""


class Fitted(ABC):
    """What fitting returns."""

    @abstractmethod
    def predict(self, history: Panel, future: Future) -> Forecast:
        """Forecast from the end of `history`, which may be newer than the one fitted on.

        It has the same covariates and category codes, but may hold other series, in any order,
        with other first points. `future.horizon` is the task's.
        """

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write what `Model.load` needs into an empty folder, in formats that hold no code."""

    def details(self) -> dict[str, JsonValue]:
        """What was learned that a user would want to read, such as an ensemble's weights."""
        return {}

    def drivers(self, history: Panel, future: Future, rows: Ints) -> Drivers:
        """What `predict`'s mean is made of for the series `rows`, each part as (row, horizon).

        Parts are in the target's units. What they leave over is shown as not attributed. With
        none, core finds the known covariates' effects by changing them and predicting again.
        """
        return {}

    def shares(self, history: Panel, future: Future) -> dict[str, Floats]:
        """For a model whose mean is a weighted sum of its members': each one's weights.

        Each broadcasts to (series, horizon).
        """
        return {}


class Model(Options):
    """A configured model. Its pydantic fields are its options in a spec."""

    def capabilities(self, task: Task) -> Capabilities:
        return Capabilities()

    def member_names(self) -> Sequence[str]:
        """Declared models whose forecasts it needs, in `task.record` and `future.forecasts`."""
        return ()

    def pinned(self, folder: Path) -> dict[str, JsonValue]:
        """Options to settle in the resolved spec, such as a path within the spec's `folder`."""
        return {}

    def check(self, history: Panel, task: Task) -> None:
        """Raise `InputError` if these options cannot work on this data. Runs before any fit."""

    @abstractmethod
    def fit(self, history: Panel, task: Task) -> Fitted:
        """Learn from `history`, leaving this object unchanged."""

    @abstractmethod
    def load(self, folder: Path, task: Task) -> Fitted:
        """Read what `Fitted.save` wrote. The folder is removed after `predict`."""


class DirectModel(Model):
    """A model that keeps nothing: it works out each forecast from the history it is handed."""

    @abstractmethod
    def forecast(self, history: Panel, future: Future, task: Task) -> Forecast: ...

    def fit(self, history: Panel, task: Task) -> Fitted:
        return _Direct(self, task)

    def load(self, folder: Path, task: Task) -> Fitted:
        return _Direct(self, task)


@dataclass(frozen=True)
class _Direct(Fitted):
    model: DirectModel
    task: Task

    def predict(self, history: Panel, future: Future) -> Forecast:
        return self.model.forecast(history, future, self.task)

    def save(self, folder: Path) -> None:
        """There is nothing to write: the spec holds the options."""


@dataclass(frozen=True, eq=False)
class Changed:
    """What a transform returns."""

    values: Floats
    """The new target, shaped like the old. NaN at a series' start is cut off."""
    undo: Callable[[Forecast], Forecast] = lambda forecast: forecast
    """Turns a forecast of the new target into one of the old. Both have ordered quantiles at the
    task's levels, and a row for every series, which is NaN if it was not forecast."""
    failures: Mapping[int, str] = field(default_factory=dict)
    """Why it could not transform a series, by the series' row. Those fall back."""
    explained: bool = False
    """It took the known covariates' effect out, so core need not regress on them again."""


class Transform(Options):
    """A change of the target, for any model. Its pydantic fields are its options in a spec."""

    across_series: ClassVar[bool] = False
    """Whether one series' result depends on the others. It then gets a whole group at once."""
    levels: ClassVar[tuple[float, ...]] = ()
    """Quantile levels that undoing needs. They are added to the task's."""

    def learn(self, history: Panel, task: Task) -> Floats:
        """Numbers that must not change after the fit, as (series, any). Core saves them by id."""
        return np.empty((len(history), 0))

    @abstractmethod
    def apply(self, history: Panel, future: Future, task: Task, learned: Floats) -> Changed:
        """Transform series that each have an observed value. At a fit, `future` has no steps."""


class Dataset(Options):
    """A source of one long table. Its pydantic fields are its keys under `data`."""

    @abstractmethod
    def read(self, folder: Path, text: Sequence[str] | None) -> pd.DataFrame:
        """The table, with paths taken relative to `folder`.

        A source with no types of its own keeps the columns in `text` exactly as they were typed,
        and every column if `text` is None.
        """

    def read_columns(
        self, folder: Path, text: Sequence[str] | None, needed: Sequence[str]
    ) -> pd.DataFrame:
        """As `read`, but if the table has all the `needed` columns it may leave out the others."""
        return self.read(folder, text)

    def files(self, folder: Path) -> Sequence[Path]:
        """The files that alone decide the table, if any do. While they stay the same, a finished
        run can come from the cache."""
        return ()

    def defaults(self) -> dict[str, Any]:
        """Values for the `data` keys that the spec leaves out."""
        return {}


class Output(Options):
    """Where the forecast is also written. Its pydantic fields are its keys under `output`."""

    def check(self, folder: Path, source: Dataset | None) -> None:
        """Before any fit: raise `InputError` if it cannot be written, or would replace the data."""

    @abstractmethod
    def write(self, forecast: pd.DataFrame, folder: Path) -> str:
        """Write all of it or nothing, with paths relative to `folder`; and say where it went."""


@dataclass(frozen=True)
class Work(Generic[Result]):
    """A pure piece of work, which cloudpickle can send to another process."""

    call: Callable[[int], Result]
    """Takes the number of threads that it may use."""
    slow: bool = False
    """Whether it is sure to take seconds."""
    runtime: str = ""
    """Work that names different runtimes must not share a process."""
    safe: bool = False
    """Whether it may run in the calling process, since it neither crashes nor hangs."""
    series: int = 0
    """How many series it works through one by one. With none, it is never taken to hang."""
    kind: str = ""
    """Work of one kind takes about as long for each series."""
    if_lost: Callable[[str], Result] | None = None
    """Its result if its process died or it hung, given the reason. With none, that is an error."""

    def lost(self, reason: str) -> Result:
        if self.if_lost is None:
            raise ManycastError(f"A worker's work was lost: {reason}.")
        return self.if_lost(reason)


class Executor(Options):
    """Runs pure pieces of work. Its pydantic fields are its keys under `executor`."""

    @abstractmethod
    def run(self, jobs: Sequence[Work[Result]]) -> Iterator[tuple[int, Result]]:
        """Yield each job's index and result, in any order."""


class Cache(Options):
    """Keeps finished work for later runs. Its pydantic fields are its keys under `cache`."""

    def opened(self, folder: Path) -> Cache | None:
        """Ready for use, with paths taken relative to `folder`; or None if it is turned off."""
        return self

    @abstractmethod
    def get(self, label: str, key: str) -> bytes | None:
        """Exactly what was put, or else None. `key` is 64 hexadecimal digits."""

    @abstractmethod
    def put(self, label: str, key: str, content: bytes) -> None:
        """Keep it if that is possible, and never raise. `label` says what made it."""


Covariates = Callable[[Any, Panel, Future], tuple[Panel, Future]]
"""Adds known covariates to both, given the value of its key under `data`. It is called once for
all folds, so it must not read the target or past covariates."""

Entries = Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True)
class Chosen:
    """What a preset settles, as it would be written in a spec."""

    models: Entries
    """The last one is delivered."""
    backtest: Mapping[str, Any] = field(default_factory=dict)
    """Used unless the spec has a `backtest` of its own."""
    notes: Sequence[str] = ()


Preset = Callable[[Panel, Task], Chosen | Entries]
"""Chooses from the data: the spec's `models` alone, or more."""
