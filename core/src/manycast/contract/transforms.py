"""What a transform of the target implements."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from manycast.contract.forecast import Forecast, Future
from manycast.contract.models import Task
from manycast.contract.options import Options
from manycast.contract.panel import Floats, Panel


@dataclass(frozen=True, eq=False)
class Changed:
    """A transformed target, and the way to turn its forecast back."""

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
    """A change of the target, for any model. Its pydantic fields are its options in a spec.

    >>> class Halve(Transform):
    ...     def apply(self, history, future, task, learned):
    ...         return Changed(history.values / 2, lambda half: half.rescaled(2.0, np.zeros(1)))
    >>> changed = Halve().apply(Panel.of([[2, 4]]), Future(1), Task(1), np.empty((1, 0)))
    >>> changed.values.tolist(), changed.undo(Forecast(np.array([[3.0]]))).mean.tolist()
    ([1.0, 2.0], [[6.0]])
    """

    across_series: ClassVar[bool] = False
    """Whether one series' result depends on the others. It then gets a whole group at once."""
    levels: ClassVar[tuple[float, ...]] = ()
    """Quantile levels that undoing needs. They are added to the task's."""

    def learn(self, history: Panel, task: Task) -> Floats:
        """Return numbers to fix at the fit, as (series, any). Core saves them by series id."""
        return np.empty((len(history), 0))

    @abstractmethod
    def apply(self, history: Panel, future: Future, task: Task, learned: Floats) -> Changed:
        """Transform series that each have an observed value. At a fit, `future` has no steps."""
