"""`use: quantile_forest`: the quantile regression forest of Meinshausen (2006)."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
from pydantic import Field, PositiveInt

from manycast import Floats, Ints
from manycast_sklearn.arrays import ArrayRegressor, require
from manycast_sklearn.model import DistributionModel, Problem
from manycast_sklearn.trees import Trees, arrays_of, within
from manycast_tabular.learner import Table

_ROUGH_TREES = 15


@dataclass(frozen=True, eq=False)
class Forest(Trees):
    """A random forest, with the labels that fell in each of its leaves."""

    labels: Floats
    members: Ints
    """The leaf of each training row in each tree."""

    layout: ClassVar[dict[str, str]] = Trees.layout | {
        "labels": "float row",
        "members": "int row tree",
    }

    def check(self) -> None:
        super().check()
        require(within(self.members, len(self.value)), "a training row is in no leaf")
        is_leaf = self.children[:, 0] == np.arange(len(self.value))
        require(self._sizes[is_leaf].all(), "a leaf holds no training row")

    def predict(self, table: Table) -> Floats:
        mean = np.concatenate([self.value[leaves].mean(axis=1) for leaves in self.leaves(table)])
        is_rate = self.scaling.link == "log"
        label: Floats = mean if is_rate else np.sinh(mean)
        return self.scaling.shift + self.scaling.unit * label

    def quantiles(self, table: Table, levels: Floats) -> Floats:
        """Quantiles of the training labels, as (row, level).

        For a row, each tree shares an equal weight among the training rows in that row's leaf.
        """
        distinct, shares = self._shares
        found = []
        for leaves in self.leaves(table):
            reached = _sparse(np.ones(leaves.shape), leaves, len(self.value))
            # Going through columns puts each row's labels in order, more quickly than a sort.
            weights = (reached @ shares).tocsc().tocsr()
            for start, end in pairwise(weights.indptr.tolist()):
                cumulative = weights.data[start:end].cumsum()
                place = cumulative.searchsorted(levels * cumulative[-1])
                found.append(weights.indices[start + place])
        labels = distinct[np.array(found, np.intp).reshape(len(table), len(levels))]
        return np.asarray(self.scaling.shift + self.scaling.unit * labels)

    @cached_property
    def _sizes(self) -> Ints:
        return np.bincount(self.members.ravel(), minlength=len(self.value))

    @cached_property
    def _shares(self) -> tuple[Floats, Any]:
        """The distinct labels, and the share of each in each leaf, as sparse (node, label)."""
        distinct, rank = np.unique(self.labels, return_inverse=True)
        in_leaves = _sparse(1 / self._sizes[self.members], self.members, len(self.value))
        of_label = _sparse(np.ones((len(rank), 1)), rank[:, None], len(distinct))
        return distinct, in_leaves.T.tocsr() @ of_label


def _sparse(values: Floats, columns: Ints, width: int) -> Any:
    """A sparse matrix that has each row of `values` at that row of `columns`."""
    from scipy.sparse import csr_array

    starts = np.arange(len(values) + 1) * values.shape[1]
    return csr_array((values.ravel(), columns.ravel(), starts), shape=(len(values), width))


class QuantileForest(DistributionModel):
    """A quantile regression forest on window features, pooled over all series.

    Its quantiles are those of the training rows that share leaves with the row to forecast.
    """

    regressor: ClassVar[type[ArrayRegressor]] = Forest
    default_rows: ClassVar[int] = 30_000
    rough_rows: ClassVar[int] = 4_000

    trees: int = Field(100, ge=1, le=10_000)
    """How many trees to grow."""
    leaf_rows: PositiveInt = 5
    """The fewest of a tree's rows in a leaf. More give smoother and wider quantiles."""
    feature_share: float = Field(1 / 3, gt=0, le=1)
    """The share of the inputs that each split chooses from."""
    tree_rows: PositiveInt = 5_000
    """The most rows that each tree draws, with replacement. Its leaves then hold all the rows."""

    def estimator(self, problem: Problem) -> Any:
        """scikit-learn's forest, not yet fitted."""
        from sklearn.ensemble import RandomForestRegressor

        rows = len(problem.label)
        return RandomForestRegressor(
            min(self.trees, _ROUGH_TREES) if problem.rough else self.trees,
            min_samples_leaf=self.leaf_rows,
            max_features=self.feature_share,
            max_samples=min(self.tree_rows, rows),
            random_state=problem.seed,
            n_jobs=problem.threads,
        )

    def solve(self, problem: Problem) -> Forest:
        forest = self.estimator(problem).fit(problem.inputs, problem.tamed, problem.weights)
        arrays = arrays_of(forest.estimators_, problem.inputs.shape[1])
        leaves = [tree.apply(problem.inputs, check_input=False) for tree in forest.estimators_]
        members = (np.column_stack(leaves) + arrays["roots"]).astype(np.int32)
        return Forest(problem.scaling, labels=problem.label, members=members, **arrays)
