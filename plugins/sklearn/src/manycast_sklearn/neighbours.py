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
    count: Ints

    layout: ClassVar[dict[str, str]] = Points.layout | {"labels": "float row", "count": "int"}

    def check(self) -> None:
        require(1 <= self.count <= len(self.labels), "it has too few rows for its neighbours")

    def predict(self, table: Table) -> Floats:
        from sklearn.neighbors import NearestNeighbors

        rows, points = self.placed(table)
        search = NearestNeighbors(n_neighbors=int(self.count), algorithm="brute").fit(points)
        average = np.mean if self.scaling.link == "log" else np.median
        values, step = np.empty(len(rows)), max(_NEIGHBOURS_AT_ONCE // int(self.count), 1)
        # Threads would break ties between equally distant rows in another order.
        with thread_limit(1):
            for start in range(0, len(rows), step):
                nearest = search.kneighbors(rows[start : start + step], return_distance=False)
                values[start : start + step] = average(self.labels[nearest], axis=1)
        return self.scaling.shift + self.scaling.unit * values


class KNN(DistanceModel):
    """Nearest neighbours: what followed the most similar windows, in any series."""

    regressor: ClassVar[type[ArrayRegressor]] = Neighbours
    default_rows: ClassVar[int] = 30_000
    rough_rows: ClassVar[int] = 4_000

    neighbours: int | None = Field(None, ge=1)
    """How many of the nearest rows to go by. The default is half the square root of the rows."""

    def solve(self, problem: Problem) -> Neighbours:
        factors, rows = self.factors(problem), len(problem.label)
        count = min(self.neighbours or max(isqrt(rows) // 2, 3), rows)
        labels = _pooled(problem, problem.inputs * factors)
        return Neighbours(problem.scaling, factors, problem.inputs, labels, np.array(count))


def _pooled(problem: Problem, points: Floats) -> Floats:
    """The labels, with rows at one point all given their median, or their mean rate.

    Such rows are equally near to any other, and a search would pick a few of them arbitrarily.
    """
    # Adding 0 turns -0 into 0, so that equal rows have equal bytes.
    keys = np.ascontiguousarray(points + 0.0).view(f"V{8 * points.shape[1]}").ravel()
    _, group, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    if problem.is_rate:
        return np.asarray((np.bincount(group, problem.label) / sizes)[group])
    ordered, starts = problem.label[np.lexsort((problem.label, group))], sizes.cumsum() - sizes
    return np.asarray(
        (ordered[starts + (sizes - 1) // 2] + ordered[starts + sizes // 2])[group] / 2
    )
