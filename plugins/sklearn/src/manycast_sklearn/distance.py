"""The distance between rows, on which `svr` and `knn` rest."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from manycast import Floats
from manycast_sklearn.arrays import ArrayRegressor
from manycast_sklearn.model import Problem, SklearnModel
from manycast_tabular.learner import Table
from manycast_tabular.perceptron import Singles

_TREES, _ROUGH_TREES, _DRAWS, _LEAVES = 30, 8, 4_000, 32


class DistanceModel(SklearnModel):
    """The base of the models that compare rows by Euclidean distance."""

    distance: Literal["weighted", "plain"] = "weighted"
    """`weighted` counts each input by its importance in a small forest. `plain` counts all alike,
    so that a few inputs that matter are lost among the many that do not."""

    def factors(self, problem: Problem) -> Floats:
        """What to multiply each input by, so that the inputs' variances sum to 1."""
        variance = problem.inputs.var(axis=0, dtype=np.float64)
        varies = np.ptp(problem.inputs, axis=0) > 0
        share = variance * varies
        if self.distance == "weighted" and (importance := _importance(problem)).any():
            share = importance
        return np.asarray(np.sqrt(share / (share.sum() or 1) / np.where(varies, variance, 1)))


def _importance(problem: Problem) -> Floats:
    """Each input's share of the squared error that a small forest removes."""
    from sklearn.ensemble import ExtraTreesRegressor

    forest = ExtraTreesRegressor(
        _ROUGH_TREES if problem.rough else _TREES,
        max_leaf_nodes=_LEAVES,
        min_samples_leaf=5,
        bootstrap=True,
        max_samples=min(_DRAWS, len(problem.label)),
        random_state=problem.seed,
    )
    forest.fit(problem.inputs, problem.tamed, problem.weights)
    with np.errstate(invalid="ignore"):
        importance = forest.feature_importances_
    return np.asarray(np.maximum(np.nan_to_num(importance), 0))


@dataclass(frozen=True, eq=False)
class Points(ArrayRegressor):
    """Some training rows, and the distance to measure from them."""

    factors: Floats
    points: Singles
    """The rows' inputs, before `factors`."""

    layout: ClassVar[dict[str, str]] = {"factors": "float input", "points": "float row input"}

    @property
    def width(self) -> int:
        return len(self.factors)

    def placed(self, table: Table) -> tuple[Floats, Floats]:
        """The table's rows and the training rows, each multiplied by the factors."""
        return self.inputs(table) * self.factors, self.points * self.factors
