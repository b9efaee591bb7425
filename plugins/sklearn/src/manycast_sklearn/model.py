"""What the four models share."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np

from manycast import Floats, Panel, Task
from manycast_sklearn.arrays import ArrayRegressor
from manycast_tabular.boosting import weights_of
from manycast_tabular.equation import Equation
from manycast_tabular.learner import Goal, Learner, Regressor, Table
from manycast_tabular.model import TabularModel
from manycast_tabular.network import Scaling
from manycast_tabular.perceptron import Singles
from manycast_tabular.regression import Regression

_RIDGE = 3.0
# A label is a freak if it is this many times the size that this share of the labels stay within.
_FREAK, _ORDINARY = 1e4, 0.9


@dataclass(frozen=True, eq=False)
class Problem:
    """One regression to fit."""

    scaling: Scaling
    inputs: Singles
    """As (row, input), standardised and with no gaps."""
    label: Floats
    """Less `scaling.shift`, and divided by `scaling.unit`."""
    weights: Floats
    """Each row's weight, with a mean of 1. That of a rate grows with its exposure."""
    is_rate: bool
    """Whether to predict the mean of a label that is not negative, and not a typical value."""
    rough: bool
    """Whether the fit only measures errors, and may cut corners."""
    seed: int
    threads: int

    @property
    def tamed(self) -> Floats:
        """The label for trees to split on. Outliers count logarithmically, except in a rate."""
        return self.label if self.is_rate else np.arcsinh(self.label)


class SklearnModel(TabularModel):
    """The base of this plugin's models. A subclass fits the regression that gives the forecast."""

    regressor: ClassVar[type[ArrayRegressor]]
    default_rows: ClassVar[int]
    """The most rows to train on, unless `rows` is given."""
    rough_rows: ClassVar[int]
    """The most rows for a fit that only measures errors."""

    @abstractmethod
    def solve(self, problem: Problem) -> ArrayRegressor:
        """Fit the method, and return it as an instance of `regressor`."""

    def rates(self) -> bool | None:
        return None

    def most_rows(self, history: Panel) -> int:
        return self.default_rows

    def learner(self, history: Panel, task: Task) -> Learner:
        return _Learner(partial(self._regress, task))

    def load_regressor(self, stem: Path, task: Task) -> Regressor:
        is_linear = stem.with_suffix(".json").exists()
        return Equation.load(stem) if is_linear else self.regressor.load(stem)

    def _regress(
        self, task: Task, table: Table, label: Floats, goal: Goal, rough: bool
    ) -> Regressor:
        seed = task.seed % 2**32
        # One wild value in a short series is the label of many rows, one for each step ahead.
        sizes = np.abs(label)
        if (freak := sizes > _FREAK * max(np.quantile(sizes, _ORDINARY), 1)).any():
            table, label = table.take(~freak), label[~freak]
        if rough and len(table) > self.rough_rows:
            kept = np.sort(np.random.default_rng(seed).permutation(len(table))[: self.rough_rows])
            table, label = table.take(kept), label[kept]
        scaling = scaling_for(table, label, goal)
        inputs, label = scaling.inputs(table), (label - scaling.shift) / scaling.unit
        # A sale after a long quiet spell is a huge ratio, and would otherwise inflate every rate.
        weights = np.ones(len(label)) if (given := weights_of(table)) is None else given
        return self.solve(
            Problem(scaling, inputs, label, weights, goal == "rate", rough, seed, task.threads)
        )


class DistributionModel(SklearnModel):
    """The base of the models whose regressor predicts quantiles too."""

    intervals: Literal["own", "scaled", "quantile"] = "own"  # type: ignore[assignment]
    """`own` takes the quantiles of the distribution that the method predicts. The others take
    them from held-out errors, as any learner does."""

    def has_own_quantiles(self) -> bool:
        return self.intervals == "own"


def scaling_for(table: Table, label: Floats, goal: Goal) -> Scaling:
    """Return how to standardise the inputs, and the label by a size that outliers do not set."""
    scaling = Scaling.learn(table, label, goal)
    if goal != "centre":
        return scaling
    sizes = np.abs(label - scaling.shift)
    ordinary = float(np.minimum(sizes, np.quantile(sizes, _ORDINARY)).mean())
    # A label of 1 is a series' usual error, so up to that the large labels are effects to learn.
    return scaling.model_copy(update={"unit": max(ordinary, min(scaling.unit, 1.0))})


@dataclass(frozen=True)
class _Learner:
    regress: Callable[[Table, Floats, Goal, bool], Regressor]

    def fit(self, table: Table, label: Floats, goal: Goal, *, rough: bool = False) -> Regressor:
        if goal in ("centre", "rate"):
            return self.regress(table, label, goal, rough)
        # The models of errors are judged on their own rows, which these methods partly memorise.
        return Regression(_RIDGE).fit(table, label, goal, rough=rough)
