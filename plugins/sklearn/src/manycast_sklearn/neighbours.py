"""`use: knn`: regression by the nearest neighbours."""

from __future__ import annotations

from dataclasses import dataclass
from math import isqrt
from typing import ClassVar

import numpy as np
from pydantic import Field

from manycast import Floats, Ints, thread_limit
from manycast_sklearn.arrays import ArrayRegressor, require
from manycast_sklearn.distance import DistanceModel, Points
from manycast_sklearn.model import Problem
from manycast_tabular.learner import Table

_NEIGHBOURS_AT_ONCE = 2_000_000


@dataclass(frozen=True, eq=False)
class Neighbours(Points):
    """The training rows and their labels. It predicts their neighbours' median, or mean rate."""

    labels: Floats
    weights: Floats
    count: Ints

    layout: ClassVar[dict[str, str]] = Points.layout | {
        "labels": "float row",
        "weights": "float row",
        "count": "int",
    }

    def check(self) -> None:
        require(1 <= self.count <= len(self.labels), "it has too few rows for its neighbours")
        require((self.weights > 0).all(), "a weight is not above zero")

    def predict(self, table: Table) -> Floats:
        from sklearn.neighbors import NearestNeighbors

        rows, points = self.placed(table)
        search = NearestNeighbors(n_neighbors=int(self.count), algorithm="brute").fit(points)
        values, step = np.empty(len(rows)), max(_NEIGHBOURS_AT_ONCE // int(self.count), 1)
        # Threads would break ties between equally distant rows in another order.
        with thread_limit(1):
            for start in range(0, len(rows), step):
                nearest = search.kneighbors(rows[start : start + step], return_distance=False)
                values[start : start + step] = self._average(nearest)
        return self.scaling.shift + self.scaling.unit * values

    def _average(self, nearest: Ints) -> Floats:
        if self.scaling.link == "log":
            return np.asarray(np.average(self.labels[nearest], 1, self.weights[nearest]))
        return np.asarray(np.median(self.labels[nearest], axis=1))


class KNN(DistanceModel):
    """Nearest neighbours: what followed the most similar windows, in any series."""

    regressor: ClassVar[type[ArrayRegressor]] = Neighbours
    default_rows: ClassVar[int] = 30_000
    rough_rows: ClassVar[int] = 4_000

    neighbours: int | None = Field(None, ge=1)
    """How many of the nearest rows to go by. The default is half the square root of the rows,
    and three times that for sparse counts."""

    def solve(self, problem: Problem) -> Neighbours:
        factors, rows = self.factors(problem), len(problem.label)
        usual = max(isqrt(rows) // 2, 3) * (3 if problem.is_rate else 1)
        count = min(self.neighbours or usual, rows)
        labels = _pooled(problem, factors)
        return Neighbours(
            problem.scaling, factors, problem.inputs, labels, problem.weights, np.array(count)
        )


def _pooled(problem: Problem, factors: Floats) -> Floats:
    """The labels, with rows at one point all given their median, or their mean rate.

    Such rows are equally near to any other, and a search would pick a few of them arbitrarily.
    """
    # Only equal rows have equal sums under random weights, and sums sort far quicker than rows.
    keys = (problem.inputs * (factors * np.random.default_rng(0).random(len(factors)))).sum(axis=1)
    _, group, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    if problem.is_rate:
        sums = np.bincount(group, problem.weights * problem.label)
        return np.asarray((sums / np.bincount(group, problem.weights))[group])
    ordered, starts = problem.label[np.lexsort((problem.label, group))], sizes.cumsum() - sizes
    return np.asarray(
        (ordered[starts + (sizes - 1) // 2] + ordered[starts + sizes // 2])[group] / 2
    )
