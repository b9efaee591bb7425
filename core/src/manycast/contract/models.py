"""What a model implements, what it is asked for, and what a preset chooses."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import JsonValue

from manycast.contract.evaluators import Evaluator, Record
from manycast.contract.forecast import Forecast, Future
from manycast.contract.options import Options
from manycast.contract.panel import Floats, Ints, Panel


@dataclass(frozen=True, eq=False)
class Task:
    """What the spec asks of every model.

    >>> Task(horizon=3).quantiles
    (0.1, 0.5, 0.9)
    """

    horizon: int
    """The number of steps to forecast."""
    quantiles: tuple[float, ...] = (0.1, 0.5, 0.9)
    """Ascending levels. They need not be symmetric, nor include 0.5."""
    seasons: tuple[int, ...] = (1,)
    """The seasonal periods, in steps. The first is the main one, and 1 means no season."""
    seed: int = 0
    """The seed for every random choice that the model makes."""
    threads: int = 1
    """How many threads the model may use. Its results should not depend on this."""
    metric: Evaluator | None = field(default=None, repr=False)
    """For a model with `members`: the loss that the spec wants minimised."""
    record: Record | None = field(default=None, repr=False)
    """For a model with `members`: their track record, or None if they have none yet."""
    gap: int = 0
    """How many of the horizon's first steps are not delivered, and so should sway no choice."""

    def season(self, lengths: ArrayLike) -> Ints:
        """Return each series' seasonal period, shaped like `lengths`.

        It is `seasons[0]` given two full cycles of history, and otherwise 1.

        >>> Task(horizon=3, seasons=(12,)).season([30, 20]).tolist()
        [12, 1]
        """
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
    reusable: bool = False
    """With `safe`: a loaded fit no longer needs its folder, so core may keep it for later calls."""
    together: bool = False
    """A global model whose forecast of a series reads the others. It is handed all at once."""
    most_points: int | None = None
    """For a global model: a panel with more teaches it no more, so it is fitted on a sample."""
    vectorised: bool = False
    """A local model that is quickest given all series at once."""
    quantiles: bool = False
    """It gives quantiles at the task's levels. If not, core makes them from its backtest errors."""
    counts: bool = False
    """Its quantiles suit sparse counts. If not, core reshapes them to a count distribution."""
    known: bool = False
    """It reads known covariates. If not, it forecasts what a regression on them leaves."""
    shortest_for_known: int = 0
    """For a model that is not trained: the observed values that it needs to find their effect.
    Shorter series get the regression as well."""
    past: bool = False
    """It reads past covariates, which are known only up to the origin."""
    static: bool = False
    """It reads static covariates, which have one value for each series."""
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
    any_horizon: bool = False
    """A global or joint model whose fit can forecast more steps than it was fitted for."""
    reads_table: bool = False
    """Its options name a table. At `predict` it gets its entry in the user's own spec, or else the
    saved one with `source` set to None."""

    @property
    def is_apart(self) -> bool:
        """Whether a fit can forecast some series without the others."""
        return self.scope != "joint" and not self.together

    @property
    def has_fixed_horizon(self) -> bool:
        """Whether `predict` is held to the fit's horizon. A local model is estimated anew."""
        return self.scope != "local" and not self.any_horizon

    @property
    def fewest_values(self) -> int:
        """`shortest`, but at least 1 for a joint model, which is cut to its shortest series."""
        return max(self.shortest, int(self.scope == "joint"))


Drivers = dict[tuple[str, str], Floats]
"""Parts of a mean, by a kind and a name. The kind is `covariate`, with the column's name; `history`
for what comes from the target's past or the time; or `adjustment`."""

OWN_PAST = ("history", "level, trend and season together")
"""The driver for all that comes from the target's past, where a model does not split that."""


class Fitted(ABC):
    """A fitted model, which `Model.fit` and `Model.load` return."""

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
        """Report what was learned that a user would want to read, such as an ensemble's weights."""
        return {}

    def drivers(self, history: Panel, future: Future, rows: Ints) -> Drivers:
        """Break `predict`'s mean into parts for the series at `rows`, each as (row, horizon).

        Parts are in the target's units. What they leave over is shown as not attributed. With
        none, `explain` finds the known covariates' effects by changing them and predicting again.
        """
        return {}

    def shares(self, history: Panel, future: Future) -> dict[str, Floats]:
        """Return each member's weights, for a model whose mean is a weighted sum of its members'.

        Each broadcasts to (series, horizon).
        """
        return {}


class Model(Options):
    """A configured model. Its pydantic fields are its options in a spec."""

    def capabilities(self, task: Task) -> Capabilities:
        """Say what the model can do with these options. Core supplies the rest."""
        return Capabilities()

    def member_names(self) -> Sequence[str]:
        """Name the models whose forecasts it needs, in `task.record` and `future.forecasts`."""
        return ()

    def pinned(self, folder: Path) -> dict[str, JsonValue]:
        """Return options to fix in the resolved spec, such as a path within the spec's `folder`."""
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
    """A model that keeps nothing: it works out each forecast from the history it is handed.

    >>> class Last(DirectModel):
    ...     def forecast(self, history, future, task):
    ...         return Forecast(history.last(1).repeat(future.horizon, axis=1))
    >>> history = Panel.of([[1, 2, 3], [4]])
    >>> Last().fit(history, Task(horizon=2)).predict(history, Future(2)).mean.tolist()
    [[3.0, 3.0], [4.0, 4.0]]
    """

    @abstractmethod
    def forecast(self, history: Panel, future: Future, task: Task) -> Forecast:
        """Forecast every series of `history`, with a mean of shape (series, future.horizon)."""

    def fit(self, history: Panel, task: Task) -> Fitted:
        """Return a fit that learns nothing, and calls `forecast` when asked to predict."""
        return _Direct(self, task)

    def load(self, folder: Path, task: Task) -> Fitted:
        """Return the same as `fit`, since nothing was saved."""
        return _Direct(self, task)


@dataclass(frozen=True)
class _Direct(Fitted):
    model: DirectModel
    task: Task

    def predict(self, history: Panel, future: Future) -> Forecast:
        return self.model.forecast(history, future, self.task)

    def save(self, folder: Path) -> None:
        """There is nothing to write: the spec holds the options."""


Entries = Mapping[str, Mapping[str, Any]]
"""A spec's `models` section: each model's entry, by its name."""


@dataclass(frozen=True)
class Chosen:
    """What a preset chooses, as it would be written in a spec."""

    models: Entries
    """The spec's `models`. The last one gives the forecast."""
    backtest: Mapping[str, Any] = field(default_factory=dict)
    """Used unless the spec has a `backtest` of its own."""
    notes: Sequence[str] = ()
    """Sentences to add to the run's notes."""


Preset = Callable[[Panel, Task], Chosen | Entries]
"""A function that looks at the data, and returns the spec's `models` or a `Chosen`. Any further
parameters are its options."""
