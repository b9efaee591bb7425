"""`use: forest`."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field, PositiveInt

from manycast import Capabilities, Floats, Panel, Task
from manycast_lightgbm.learner import Boosting, Trees, can_split, dataset, fixed
from manycast_tabular.boosting import QUICK_FIT_SPEEDUP, huber_gradients, imported
from manycast_tabular.learner import Goal, Learner, Regressor, Table
from manycast_tabular.model import TabularModel

if TYPE_CHECKING:
    import lightgbm as lgb

# The share of distinct rows in a bootstrap sample. LightGBM draws without replacement.
_BAG = 0.632
_FEWEST_ROWS_TO_BAG = 10
_PILOT_TREES = 5
# Errors beyond this many times the median one count linearly.
_OUTLIER = 3.0


class Forest(TabularModel):
    """A random forest on window features: one model for all series, with covariates."""

    trees: PositiveInt = 100
    """How many trees to average."""
    leaves: int = Field(255, ge=2, le=131_072)
    """The most leaves in a tree."""
    leaf_rows: PositiveInt = 10
    """The fewest rows in a leaf. Fewer are allowed where there are under 50 times as many rows."""
    feature_share: float = Field(0.5, gt=0, le=1)
    """The share of the features that each split chooses from."""

    def rates(self) -> bool | None:
        return None

    def capabilities(self, task: Task) -> Capabilities:
        return replace(super().capabilities(task), runtime="lightgbm")

    def check(self, history: Panel, task: Task) -> None:
        super().check(history, task)
        imported("lightgbm")

    def learner(self, history: Panel, task: Task) -> Learner:
        return Bagging(
            self.trees, self.leaves, self.leaf_rows, self.feature_share, task.seed, task.threads
        )

    def load_regressor(self, stem: Path, task: Task) -> Regressor:
        return Trees.load(stem, task.threads)


@dataclass(frozen=True)
class Bagging:
    """Trains a random forest with LightGBM, and boosted trees for the models of errors."""

    trees: int
    leaves: int
    leaf_rows: int
    feature_share: float
    seed: int
    threads: int

    def fit(self, table: Table, label: Floats, goal: Goal, *, rough: bool = False) -> Regressor:
        boosting = Boosting("auto", {"num_iterations": self.trees}, self.seed, self.threads)
        # Deep trees would understate the errors that they were fitted to, and a bag of very few
        # rows may be empty.
        if goal not in ("centre", "rate", "chance") or len(table) < _FEWEST_ROWS_TO_BAG:
            return boosting.fit(table, label, goal, rough=rough)
        leaf = min(self.leaf_rows, max(len(table) // 50, 2))
        # A leaf's mean is a rate or a chance as it stands, so squared error serves every goal.
        settings = fixed(self.seed, self.threads) | {
            "boosting": "rf",
            "objective": "l2",
            "bagging_fraction": _BAG,
            "bagging_freq": 1,
            "feature_fraction_bynode": self.feature_share,
            "num_leaves": self.leaves,
            "min_data_in_leaf": leaf,
            "min_data_per_group": leaf,
            "min_data_in_bin": 1,
            "max_bin": 63,
        }
        data = dataset(table, label, settings)
        if not can_split(data):
            return boosting.fit(table, label, goal, rough=rough)
        weight = np.ones(len(label))
        if goal == "centre":
            # This mode takes no custom loss, so Huber's weights come from a few trees of medians.
            pilot = _grow(settings | {"objective": "l1"}, data, _PILOT_TREES, np.median(label))
            error = Trees(pilot, self.threads).predict(table) - label
            usual = max(np.median(np.abs(error)), 0.1 * np.abs(error).mean(), 1e-9)
            _, weight = huber_gradients(error, _OUTLIER * float(usual))
            data.set_weight(weight)
        trees = -(-self.trees // QUICK_FIT_SPEEDUP) if rough else self.trees
        return Trees(_grow(settings, data, trees, np.average(label, weights=weight)), self.threads)


def _grow(settings: dict[str, Any], data: lgb.Dataset, trees: int, usual: float) -> lgb.Booster:
    booster: lgb.Booster = imported("lightgbm").train(settings, data, trees)
    # In this mode a tree that finds no split predicts 0, which would drag the average down.
    for tree, leaves in enumerate(re.findall(r"\nnum_leaves=(\d+)", booster.model_to_string())):
        if leaves == "1":
            booster.set_leaf_output(tree, 0, float(usual))
    return booster
