"""scikit-learn's regression trees as plain arrays.

The library restores a tree only through pickle's private hooks, and then follows its links
unchecked. These arrays are checked on loading, and are walked by NumPy.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from manycast import Floats, Ints
from manycast_sklearn.arrays import ArrayRegressor, require
from manycast_tabular.learner import Table

# Pairs of a row and a tree to walk at once, few enough to stay in the processor's cache.
_PAIRS = 40_000


@dataclass(frozen=True, eq=False)
class Trees(ArrayRegressor):
    """Many trees, with their nodes numbered in one sequence."""

    input_count: Ints
    roots: Ints
    children: Ints
    """Where a row goes if it is at most the threshold, and if it is above. A leaf has its own."""
    feature: Ints
    threshold: Floats
    value: Floats

    layout: ClassVar[dict[str, str]] = {
        "input_count": "int",
        "roots": "int tree",
        "children": "int node side",
        "feature": "int node",
        "threshold": "float node",
        "value": "float node",
    }

    @property
    def width(self) -> int:
        return int(self.input_count)

    def check(self) -> None:
        nodes = np.arange(len(self.children))[:, None]
        require(len(self.roots) and self.children.shape[1] == 2, "it holds no tree")
        require(within(self.roots, len(nodes)), "a root is not a node")
        require(within(self.feature, self.width), "a split is on no input")
        # Children come after their parent, so every walk ends.
        is_split = ((nodes < self.children) & (self.children < len(nodes))).all(axis=1)
        require((is_split | (self.children == nodes).all(axis=1)).all(), "a node leads nowhere")

    def leaves(self, table: Table) -> Iterator[Ints]:
        """The leaves that the rows reach, as (row, tree), for a few rows at a time."""
        inputs, children = self.inputs(table), self.children.astype(np.intp).ravel()
        feature = self.feature.astype(np.intp)
        is_split = children[::2] != np.arange(len(feature))
        for part in np.array_split(inputs, len(inputs) * len(self.roots) // _PAIRS + 1):
            node = np.tile(self.roots.astype(np.intp), len(part))
            start = np.repeat(np.arange(len(part)) * self.width, len(self.roots))
            reached, walking = node.copy(), np.arange(len(node))
            while len(node):
                # Rows that wait at a leaf cost less than setting them aside at every level.
                for _ in range(2):
                    is_above = part.take(start + feature.take(node)) > self.threshold.take(node)
                    node = children.take(2 * node + is_above)
                reached[walking] = node
                on = np.flatnonzero(is_split.take(node))
                node, start, walking = node.take(on), start.take(on), walking.take(on)
            yield reached.reshape(len(part), len(self.roots))


def arrays_of(
    estimators: Sequence[Any], width: int, columns: Sequence[Ints] | None = None
) -> dict[str, Any]:
    """Return the fields of `Trees` for fitted trees, each of which saw its own `columns`."""
    trees = [estimator.tree_ for estimator in estimators]
    counts = [tree.node_count for tree in trees]
    roots = np.cumsum([0, *counts[:-1]])
    links = np.concatenate([np.column_stack([t.children_left, t.children_right]) for t in trees])
    own = np.arange(len(links))[:, None]
    children = np.where(links < 0, own, links + np.repeat(roots, counts)[:, None])
    features = [np.maximum(tree.feature, 0) for tree in trees]
    if columns is not None:
        features = [seen[feature] for seen, feature in zip(columns, features, strict=True)]
    return {
        "input_count": np.array(width),
        "roots": roots,
        "children": children.astype(np.int32),
        "feature": np.concatenate(features).astype(np.int32),
        "threshold": np.concatenate([tree.threshold for tree in trees]),
        "value": np.concatenate([tree.value[:, 0, 0] for tree in trees]),
    }


def within(indices: Ints, count: int) -> bool:
    """Whether every index is from 0 to below `count`."""
    return bool(((indices >= 0) & (indices < count)).all())
