"""LightGBM as a learner."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import lightgbm as lgb
import numpy as np

from manycast import Floats
from manycast_lightgbm.parameters import Value
from manycast_tabular.learner import Goal, Regressor, Table

_DEFAULTS: dict[str, Value] = {
    "learning_rate": 0.05,
    "extra_trees": True,
    "max_bin": 63,
    "min_data_in_bin": 1,
    "bin_construct_sample_cnt": 10_000,
    "feature_fraction": 0.4,
    "lambda_l2": 1.0,
    "alpha": 0.1,
}
_SPREAD: dict[str, Value] = {
    "objective": "gamma",
    "num_iterations": 80,
    "learning_rate": 0.08,
    "num_leaves": 12,
    "feature_fraction": 0.5,
    "max_delta_step": 2.0,
}
_LEAF_ROWS = 50
# A rough fit takes this many times fewer, longer steps.
_HASTE = 3
_FASTEST_RATE = 1 / 3


@dataclass(frozen=True)
class Trees:
    booster: lgb.Booster
    threads: int

    @classmethod
    def load(cls, stem: Path, threads: int) -> Trees:
        return cls(lgb.Booster(model_str=stem.with_suffix(".txt").read_bytes().decode()), threads)

    def predict(self, table: Table) -> Floats:
        return np.asarray(self.booster.predict(table.matrix, num_threads=self.threads), np.float64)

    def save(self, stem: Path) -> None:
        stem.with_suffix(".txt").write_bytes(self.booster.model_to_string().encode())


@dataclass(frozen=True)
class Boosting:
    objective: str
    """LightGBM's name for it, or `auto`."""
    parameters: Mapping[str, Value]
    """Those that replace the defaults, by their main names, with `num_iterations` among them."""
    seed: int
    threads: int

    def fit(self, table: Table, label: Floats, goal: Goal, *, rough: bool = False) -> Regressor:
        settings = self._settings(len(table), goal)
        if goal == "rate":
            # LightGBM refuses rates that are all zero.
            label = label if label.any() else label + 1e-9
        if rough and 0 < settings["learning_rate"] * _HASTE <= _FASTEST_RATE:
            settings["learning_rate"] *= _HASTE
            settings["num_iterations"] = -(-settings["num_iterations"] // _HASTE)
        trees = settings.pop("num_iterations")
        # Features go by position: LightGBM refuses many of the names that users give columns.
        data = lgb.Dataset(
            table.matrix, label, categorical_feature=table.positions("category"), params=settings
        )
        if not _can_split(data.construct()):
            # LightGBM cannot take a custom loss then; its own median is what ours would give.
            settings["objective"] = settings["objective"].replace("huber", "l1")
        elif settings["objective"] == "huber":
            settings["objective"] = _huber(label, settings["alpha"])
        return Trees(lgb.train(settings, data, trees), self.threads)

    def _settings(self, rows: int, goal: Goal) -> dict[str, Any]:
        if goal == "spread":
            # Sizes are judged on the rows they were fitted to, so only big leaves are safe.
            chosen = _SPREAD | {"min_data_in_leaf": int(np.clip(rows // 10, 60, 200))}
        else:
            automatic = "poisson" if goal == "rate" else "huber"
            # LightGBM's own least leaf leaves a short series with no split at all.
            leaf = int(np.clip(rows // 50, 2, _LEAF_ROWS))
            chosen = {
                "objective": automatic if self.objective == "auto" else self.objective,
                "num_leaves": int(np.clip(rows // 200, 7, 31)),
                "min_data_in_leaf": leaf,
                "min_data_per_group": leaf,
                "cat_smooth": min(leaf, 10),
                # Without this, LightGBM ignores `bagging_fraction`.
                "bagging_freq": int("bagging_fraction" in self.parameters),
                **self.parameters,
            }
        fixed = {
            "seed": self.seed % 2**31,
            "num_threads": self.threads,
            # Together these make the trees the same for any number of threads.
            "deterministic": True,
            "force_col_wise": True,
            "feature_pre_filter": False,
            "metric": "none",
            "verbosity": -1,
        }
        return _DEFAULTS | chosen | fixed


def _can_split(data: lgb.Dataset) -> bool:
    return any(data.feature_num_bin(index) > 1 for index in range(data.num_feature()))


def _huber(label: Floats, width: float) -> Callable[[Floats, lgb.Dataset], tuple[Floats, Floats]]:
    """Huber's loss, by reweighted least squares.

    LightGBM's own moves a leaf by at most `width` times the learning rate, so it never reaches
    a large promotion or the far end of a steep trend. These weights close any distance.
    """

    def gradients(predicted: Floats, _: lgb.Dataset) -> tuple[Floats, Floats]:
        error = predicted - label
        weight = width / np.maximum(np.abs(error), width)
        return error * weight, weight

    return gradients
