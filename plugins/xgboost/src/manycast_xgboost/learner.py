"""XGBoost as a learner."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from manycast import Floats
from manycast_tabular import boosting
from manycast_tabular.boosting import BoostingLearner, Value, imported, objective_for
from manycast_tabular.learner import Goal, Regressor, Table

if TYPE_CHECKING:
    import xgboost as xgb

_OBJECTIVES = {
    "huber": "reg:squarederror",
    "l1": "reg:absoluteerror",
    "l2": "reg:squarederror",
    "poisson": "count:poisson",
    "tweedie": "reg:tweedie",
    "binary": "binary:logistic",
}
_DEFAULTS: dict[str, Value] = {
    "learning_rate": 0.05,
    "max_bin": 64,
    "colsample_bytree": 0.4,
    "huber_slope": 0.1,
}
_ERRORS: dict[str, Value] = {
    "n_estimators": 80,
    "learning_rate": 0.1,
    "max_depth": 3,
    "colsample_bytree": 0.5,
}


@dataclass(frozen=True)
class Trees:
    """A fitted XGBoost booster as a regressor."""

    booster: xgb.Booster
    threads: int

    @classmethod
    def load(cls, stem: Path, threads: int) -> Trees:
        saved = bytearray(stem.with_suffix(".json").read_bytes())
        return cls(imported("xgboost").Booster({"nthread": threads}, model_file=saved), threads)

    def predict(self, table: Table) -> Floats:
        if not len(table):
            return np.empty(0)
        return np.asarray(self.booster.predict(_matrix(table, self.threads)), np.float64)

    def save(self, stem: Path) -> None:
        stem.with_suffix(".json").write_bytes(self.booster.save_raw("json"))


class Boosting(BoostingLearner):
    """Trains XGBoost on a table of features, with the loss and defaults that suit each goal."""

    def fit(self, table: Table, label: Floats, goal: Goal, *, rough: bool = False) -> Regressor:
        if goal in ("rate", "spread"):
            label = boosting.positive(label)
        settings: dict[str, Any] = _DEFAULTS | self._chosen(label, goal)
        settings |= {"seed": self.seed % 2**31, "nthread": self.threads, "verbosity": 0}
        rate, trees = settings.pop("learning_rate"), settings.pop("n_estimators")
        if rough:
            rate, trees = boosting.quick_fit_params(rate, trees)
        settings["learning_rate"] = rate
        width, custom = settings.pop("huber_slope"), None
        if goal == "centre" and objective_for(goal, self.objective) == "huber":
            if isinstance(width, str) or width <= 0:
                raise imported("xgboost").core.XGBoostError("huber_slope must be a number above 0")
            custom = boosting.huber_objective(label, width)
        data = _matrix(table, self.threads, label)
        return Trees(imported("xgboost").train(settings, data, trees, obj=custom), self.threads)

    def _chosen(self, label: Floats, goal: Goal) -> dict[str, Any]:
        rows = len(label)
        if not isinstance(goal, str) or goal == "spread":
            # Under both losses a row weighs about 1.
            shared = _ERRORS | {"min_child_weight": boosting.big_leaf_rows(rows)}
            if goal != "spread":
                return shared | {"objective": "reg:quantileerror", "quantile_alpha": goal}
            mean = float(label.mean())
            return shared | {"objective": "reg:gamma", "max_delta_step": 2, "base_score": mean}
        objective = objective_for(goal, self.objective)
        start = float(np.median(label) if objective in ("huber", "l1") else label.mean())
        # XGBoost limits a leaf by its weight and not its rows, so this is about that of a row.
        weight = 1.0
        if objective == "binary":
            start = min(max(start, 1e-6), 1 - 1e-6)
            weight = start * (1 - start)
        elif objective == "huber":
            # The rows of a large effect weigh very little until the trees come close to them.
            weight = 0.002
        elif objective in ("poisson", "tweedie"):
            weight = start
        return {
            "objective": _OBJECTIVES[objective],
            "base_score": start,
            "reg_lambda": 0.2 if objective == "huber" else 1,
            "max_depth": int(np.clip(np.log2(rows / 200), 3, 6)),
            "min_child_weight": weight * boosting.leaf_rows(rows),
            **self.parameters,
        }


def _matrix(table: Table, threads: int, label: Floats | None = None) -> xgb.DMatrix:
    # Features go by position: XGBoost refuses many of the names that users give columns.
    types = ["c" if kind == "category" else "q" for kind in table.kinds]
    return imported("xgboost").DMatrix(
        table.matrix,
        label,
        weight=boosting.weights_of(table),
        feature_types=types,
        enable_categorical=True,
        nthread=threads,
    )
