"""`use: linear`, `use: quantile_regression` and `use: glm`."""

from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field

from manycast import InputError, Panel, Task
from manycast_tabular.equation import Equation
from manycast_tabular.learner import Learner, Regressor
from manycast_tabular.model import TabularModel
from manycast_tabular.regression import Regression
from manycast_tabular.solvers import Family


class _Pooled(TabularModel):
    rows: int = Field(50_000, ge=100)
    """The most rows to train on, each a series, an origin and a step. Recent ones are favoured."""
    ridge: float = Field(3.0, ge=0)
    """The penalty on the squares of the standardised coefficients."""

    def load_regressor(self, stem: Path, task: Task) -> Regressor:
        return Equation.load(stem)


class Linear(_Pooled):
    """One linear regression on window features, pooled over all series.

    It discounts outliers, except that `ridge: 0` is plain least squares.
    """

    def learner(self, history: Panel, task: Task) -> Learner:
        return Regression(self.ridge, "robust" if self.ridge else "mean")


class QuantileRegression(_Pooled):
    """Linear regressions for the median and each quantile, pooled over all series."""

    intervals: Literal["scaled", "quantile"] = "quantile"
    """`quantile` fits a regression per level to the held-out errors. `scaled` fits one for their
    size, which is quicker."""

    def learner(self, history: Panel, task: Task) -> Learner:
        return Regression(self.ridge, "median")


class GLM(_Pooled):
    """A log-linear regression for counts or positive values, pooled over all series."""

    family: Family = "negative_binomial"
    """How the variance grows with the mean: in proportion (`poisson`), as its square (`gamma`,
    for values above zero), or as an estimated mix of the two (`negative_binomial`)."""

    def rates(self) -> bool | None:
        return True

    def learner(self, history: Panel, task: Task) -> Learner:
        return Regression(self.ridge, family=self.family)

    def check(self, history: Panel, task: Task) -> None:
        super().check(history, task)
        zeros = history.reduce(np.add, history.values == 0, 0)
        if self.family == "gamma" and zeros.any():
            first = int(np.argmax(zeros > 0))
            raise InputError(
                f"family 'gamma' needs values above zero, but {history.name(first)} has "
                f"{zeros[first]:g} at 0. Use `family: negative_binomial`, which allows zeros."
            )
