"""LightGBM as a learner."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from manycast import Floats
from manycast_lightgbm.limits import Limits
from manycast_tabular import boosting
from manycast_tabular.boosting import BoostingLearner, Value, imported, objective_for
from manycast_tabular.learner import Contributions, Goal, Regressor, Table

if TYPE_CHECKING:
    import lightgbm as lgb

_DEFAULTS: dict[str, Value] = {
    "learning_rate": 0.05,
    "extra_trees": True,
    "max_bin": 63,
    "min_data_in_bin": 1,
    "bin_construct_sample_cnt": 10_000,
    "lambda_l2": 1.0,
    "alpha": 0.1,
}
_FEATURE_SHARE, _LEAST_FEATURES, _LEAST_FOR_RATES = 0.4, 10, 22
_SPREAD: dict[str, Value] = {
    "objective": "gamma",
    "num_iterations": 80,
    "learning_rate": 0.08,
    "num_leaves": 12,
    "feature_fraction": 0.5,
    "max_delta_step": 2.0,
}
_CHANCE: dict[str, Value] = {
    "objective": "binary",
    "num_iterations": 270,
    "learning_rate": 0.03,
    "num_leaves": 12,
}
_QUANTILE: dict[str, Value] = {
    "objective": "quantile",
    "num_iterations": 90,
    "learning_rate": 0.1,
    "num_leaves": 12,
    "feature_fraction": 0.5,
}
# LightGBM's own is 0, which lets a leaf draw a steep line through a few close rows.
_LINEAR_LAMBDA = 1.0
_DEPTH = 8
_PLENTY_OF_ROWS = 200_000


@dataclass(frozen=True)
class Trees:
    """A fitted LightGBM booster as a regressor."""

    booster: lgb.Booster
    threads: int
    limits: Limits | None = None
    """Only for linear leaves."""

    @classmethod
    def load(cls, stem: Path, threads: int) -> Trees:
        text = stem.with_suffix(".txt").read_bytes().decode()
        booster = imported("lightgbm").Booster(model_str=text)
        beside = stem.with_suffix(".limits.json")
        limits = Limits.model_validate_json(beside.read_bytes()) if beside.exists() else None
        return cls(booster, threads, limits)

    def predict(self, table: Table) -> Floats:
        matrix = (self.limits.held(table) if self.limits else table).matrix
        values = np.asarray(self.booster.predict(matrix, num_threads=self.threads), np.float64)
        return np.clip(values, *self.limits.label) if self.limits else values

    def contributions(self, table: Table) -> Contributions | None:
        """LightGBM's own SHAP values, which it lacks for linear leaves."""
        if self.limits:
            return None
        values = np.asarray(
            self.booster.predict(table.matrix, pred_contrib=True, num_threads=self.threads)
        )
        model = self.booster.dump_model(num_iteration=1)
        if model["average_output"]:
            values = values / self.booster.num_trees()
        raw = Contributions(values[:, -1], values[:, :-1])
        objective = model.get("objective", "").partition(" ")[0]
        if objective in ("poisson", "gamma", "tweedie"):
            return raw.through(np.exp)
        if objective == "binary":
            return raw.through(lambda odds: (1 + np.tanh(odds / 2)) / 2)
        return raw

    def save(self, stem: Path) -> None:
        stem.with_suffix(".txt").write_bytes(self.booster.model_to_string().encode())
        if self.limits:
            stem.with_suffix(".limits.json").write_bytes(self.limits.model_dump_json().encode())


class Boosting(BoostingLearner):
    """Trains LightGBM on a table of features, with the loss and defaults that suit each goal."""

    def fit(self, table: Table, label: Floats, goal: Goal, *, rough: bool = False) -> Regressor:
        # With few features, a tree that is offered only some would miss the one that matters.
        least = _LEAST_FOR_RATES if goal == "rate" else _LEAST_FEATURES
        offered = min(max(least / len(table.names), _FEATURE_SHARE), 1)
        settings: dict[str, Any] = (
            _DEFAULTS
            | {"feature_fraction": offered}
            | self._chosen(len(table), goal, rough)
            | fixed(self.seed, self.threads)
        )
        if goal in ("rate", "spread"):
            label = boosting.positive(label)
        if rough:
            pace = boosting.quick_fit_params(settings["learning_rate"], settings["num_iterations"])
            settings["learning_rate"], settings["num_iterations"] = pace
        trees = settings.pop("num_iterations")
        limits = None
        if _linear(settings):
            settings = {"linear_lambda": _LINEAR_LAMBDA} | settings
            limits = Limits.learn(table, label)
            table = limits.held(table)
        data = dataset(table, label, settings)
        huber = settings["objective"] == "huber"
        if can_split(data):
            loss = (
                boosting.huber_objective(label, settings["alpha"])
                if huber
                else settings["objective"]
            )
            booster = imported("lightgbm").train(settings | {"objective": loss}, data, trees)
            if booster.feature_importance().any():
                return Trees(booster, self.threads, limits)
        # With no split, a custom loss or a linear leaf predicts 0. The median is what ours means.
        settings |= {"objective": "l1" if huber else settings["objective"], "linear_tree": False}
        booster = imported("lightgbm").train(settings, dataset(table, label, settings), trees)
        return Trees(booster, self.threads, limits)

    def _chosen(self, rows: int, goal: Goal, rough: bool) -> dict[str, Any]:
        if goal == "spread":
            return _SPREAD | {"min_data_in_leaf": boosting.big_leaf_rows(rows)}
        if not isinstance(goal, str):
            return _QUANTILE | {"alpha": goal, "min_data_in_leaf": boosting.big_leaf_rows(rows)}
        if goal == "chance" and rough:
            return _CHANCE | {"min_data_in_leaf": boosting.big_leaf_rows(rows)}
        leaf, objective = boosting.leaf_rows(rows), objective_for(goal, self.objective)
        weighted = objective == "huber" and not _linear(self.parameters)
        return {
            "objective": objective,
            "num_leaves": int(np.clip(rows // 200, 7, 31)),
            # A lopsided tree passes over most rows at each of its splits, and is no better for it.
            "max_depth": -1 if "num_leaves" in self.parameters else _DEPTH,
            # LightGBM counts rows by their weight, and under Huber's loss those of a rare, large
            # effect weigh next to nothing: any floor would keep them from a leaf of their own.
            "min_data_in_leaf": 1 if weighted else leaf,
            "min_data_per_group": leaf,
            "cat_smooth": min(leaf, 10),
            # Random splits blunt a season's peaks, which shows in a sum over many series.
            "extra_trees": goal != "rate" or rows < _PLENTY_OF_ROWS,
            # Without this, LightGBM ignores `bagging_fraction`.
            "bagging_freq": int("bagging_fraction" in self.parameters),
            **self.parameters,
        }


def _linear(parameters: Mapping[str, Value]) -> bool:
    return parameters.get("linear_tree") in (True, "true")


def fixed(seed: int, threads: int) -> dict[str, Any]:
    """Return the LightGBM settings that no option changes."""
    return {
        "seed": seed % 2**31,
        "num_threads": threads,
        # Together these make the trees the same for any number of threads. Going by rows is
        # quicker, but sums in the same order as by columns only on one thread.
        "deterministic": True,
        "force_row_wise" if threads == 1 else "force_col_wise": True,
        "metric": "none",
        "verbosity": -1,
    }


def dataset(table: Table, label: Floats, settings: dict[str, Any]) -> lgb.Dataset:
    """Return a table and its label, of shape (row,), as LightGBM's dataset."""
    # Features go by position: LightGBM refuses many of the names that users give columns.
    categories = table.positions("category")
    data: lgb.Dataset = imported("lightgbm").Dataset(
        table.matrix,
        label,
        weight=boosting.weights_of(table),
        categorical_feature=categories,
        params=settings,
    )
    return data.construct()


def can_split(data: lgb.Dataset) -> bool:
    """Return whether any feature varies enough for a tree to split on it."""
    return any(data.feature_num_bin(index) > 1 for index in range(data.num_feature()))
