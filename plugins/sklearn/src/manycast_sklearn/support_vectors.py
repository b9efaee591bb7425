"""`use: svr`: support vector regression with a Gaussian kernel."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from manycast import Floats, thread_limit
from manycast_sklearn.arrays import ArrayRegressor, require
from manycast_sklearn.distance import DistanceModel, Points
from manycast_sklearn.model import Problem
from manycast_tabular.learner import Table

_KERNEL_CELLS = 500_000
# Least squares holds the kernel of every pair of rows: 200 MB for this many.
_MOST_RATE_ROWS = 5_000


@dataclass(frozen=True, eq=False)
class SupportVectors(Points):
    """A constant, plus a weighted sum of Gaussian kernels on the support vectors."""

    coefficients: Floats
    intercept: Floats
    gamma: Floats

    layout: ClassVar[dict[str, str]] = Points.layout | {
        "coefficients": "float row",
        "intercept": "float",
        "gamma": "float",
    }

    def check(self) -> None:
        require(self.gamma > 0, "gamma is not above zero")

    def predict(self, table: Table) -> Floats:
        from sklearn.metrics.pairwise import rbf_kernel

        rows, vectors = self.placed(table)
        values = np.full(len(rows), self.intercept)
        step = max(_KERNEL_CELLS // max(len(vectors), 1), 1)
        with thread_limit(1):
            for start in range(0, len(rows) if len(vectors) else 0, step):
                kernel = rbf_kernel(rows[start : start + step], vectors, float(self.gamma))
                values[start : start + step] += kernel @ self.coefficients
        label: Floats = self.scaling.shift + self.scaling.unit * values
        return np.maximum(label, 0) if self.scaling.link == "log" else label


class SVR(DistanceModel):
    """Support vector regression on window features, pooled over all series.

    Its time grows with the square of the rows or faster, so it takes 10,000 by default.
    """

    regressor: ClassVar[type[ArrayRegressor]] = SupportVectors
    default_rows: ClassVar[int] = 10_000
    rough_rows: ClassVar[int] = 1_500

    cost: float = Field(1.0, gt=0, le=1e4)
    """The cost of an error, often written C. More follows the training rows more closely."""
    epsilon: float = Field(0.1, ge=0, le=1e4)
    """The largest error that costs nothing, as a share of the label's typical deviation."""
    gamma: float = Field(0.3, gt=0, le=1e4)
    """How quickly the kernel falls with the squared distance, which is 2 between typical rows."""

    def estimator(self, problem: Problem) -> Any:
        """scikit-learn's regressor, not yet fitted."""
        from sklearn import kernel_ridge, svm

        if problem.is_rate:
            # The usual loss leads to a median, which is zero for most sparse counts.
            return kernel_ridge.KernelRidge(1 / self.cost, kernel="rbf", gamma=self.gamma)
        return svm.SVR(C=self.cost, epsilon=self.epsilon, gamma=self.gamma)

    def solve(self, problem: Problem) -> SupportVectors:
        factors, fit = self.factors(problem), self.estimator(problem)
        inputs, label = problem.inputs, problem.label
        if problem.is_rate:
            kept = np.random.default_rng(problem.seed).permutation(len(label))[:_MOST_RATE_ROWS]
            intercept = np.average(label, weights=problem.weights)
            with thread_limit(1):
                fit.fit(inputs[kept] * factors, label[kept] - intercept, problem.weights[kept])
        else:
            fit.fit(inputs * factors, label)
            kept, intercept = fit.support_, fit.intercept_[0]
        return SupportVectors(
            problem.scaling,
            factors,
            inputs[kept],
            coefficients=fit.dual_coef_.ravel(),
            intercept=np.array(intercept),
            gamma=np.array(self.gamma, np.float64),
        )
