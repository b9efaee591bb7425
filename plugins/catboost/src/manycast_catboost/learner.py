"""CatBoost as a learner."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import catboost as cb
import numpy as np
import pandas as pd

from manycast import Floats, Options
from manycast_tabular.boosting import (
    BoostingLearner,
    Value,
    objective_for,
    quick_fit_params,
    weights_of,
)
from manycast_tabular.learner import Goal, Regressor, Table

_LOSSES = {
    # CatBoost's `Huber` stops short of large effects. These two solve each leaf exactly.
    "huber": "LogCosh",
    "l1": "MAE",
    "l2": "RMSE",
    "poisson": "Poisson",
    "tweedie": "Tweedie",
    "binary": "Logloss",
}
_DEFAULTS: dict[str, Value] = {
    "learning_rate": 0.05,
    "border_count": 63,
    "rsm": 0.4,
    "one_hot_max_size": 32,
    "max_ctr_complexity": 1,
}
_ERRORS: dict[str, Value] = {"iterations": 80, "learning_rate": 0.1, "depth": 3, "l2_leaf_reg": 30}
# Under a log link one Newton step overshoots a spike by far, and only several are checked.
_GENTLE: dict[str, Value] = {"leaf_estimation_iterations": 3, "l2_leaf_reg": 30}
_LINK = "manycast_link"


class Constant(Options):
    """Stands in where CatBoost refuses to train: no label, or no feature, ever differs."""

    value: float

    def predict(self, table: Table) -> Floats:
        return np.full(len(table), self.value)

    def save(self, stem: Path) -> None:
        stem.with_suffix(".json").write_text(self.model_dump_json(), encoding="utf-8")


@dataclass(frozen=True)
class Trees:
    """A fitted CatBoost model as a regressor."""

    model: cb.CatBoost
    threads: int

    def predict(self, table: Table) -> Floats:
        if not len(table):
            return np.empty(0)
        pool = _pool(table, self.threads)
        raw = self.model.predict(pool, "RawFormulaVal", thread_count=self.threads)
        link = self.model.get_metadata()[_LINK]
        if link == "logit":
            raw = -np.logaddexp(0, -raw)
        return np.asarray(raw if link == "identity" else np.exp(raw), np.float64)

    def save(self, stem: Path) -> None:
        self.model.save_model(str(stem.with_suffix(".cbm")))


def load(stem: Path, threads: int) -> Regressor:
    """Read the regressor that was saved at `stem`: trees, or a constant."""
    if stem.with_suffix(".json").exists():
        return Constant.model_validate_json(stem.with_suffix(".json").read_bytes())
    return Trees(cb.CatBoost().load_model(blob=stem.with_suffix(".cbm").read_bytes()), threads)


class Boosting(BoostingLearner):
    """Trains CatBoost on a table of features, with the loss and defaults that suit each goal."""

    def fit(self, table: Table, label: Floats, goal: Goal, *, rough: bool = False) -> Regressor:
        settings: dict[str, Any] = _DEFAULTS | self._chosen(len(label), goal)
        loss = str(settings["loss_function"]).partition(":")[0]
        if isinstance(goal, str) and loss not in ("MAE", "LogCosh"):
            start = float(label.mean())
        else:
            start = float(np.quantile(label, 0.5 if isinstance(goal, str) else goal))
        # Most of CatBoost's losses start from a raw 0, so the label is moved to make that right.
        if loss == "Logloss":
            link, bias = "logit", 0.0
        elif loss in ("Poisson", "Tweedie") and start > 0:
            link, bias, label = "log", float(np.log(start)), label / start
        else:
            link, bias, label = "identity", start, label - start
        if not np.ptp(label.astype(np.float32)):
            return Constant(value=start)

        if rough and not isinstance(settings["learning_rate"], str):
            pace = quick_fit_params(settings["learning_rate"], settings["iterations"])
            settings["learning_rate"], settings["iterations"] = pace
        model = cb.CatBoost(
            settings
            | {
                "random_seed": self.seed % 2**31,
                "thread_count": self.threads,
                "logging_level": "Silent",
                "allow_writing_files": False,
                "metadata": {_LINK: link},
            }
        )
        try:
            model.fit(_pool(table, self.threads, label))
        except cb.CatBoostError as error:
            if "All features are either constant or ignored" not in str(error):
                raise
            return Constant(value=start)
        scale, own_bias = model.get_scale_and_bias()
        model.set_scale_and_bias(scale, own_bias + bias)
        return Trees(model, self.threads)

    def _chosen(self, rows: int, goal: Goal) -> dict[str, Any]:
        if not isinstance(goal, str):
            return _ERRORS | {"loss_function": f"Quantile:alpha={goal}"}
        if goal == "spread":
            return _ERRORS | _GENTLE | {"loss_function": "Poisson"}
        objective = objective_for(goal, self.objective)
        # `MAE` is several times quicker than `LogCosh`, and as accurate.
        loss = "MAE" if (self.objective, objective) == ("auto", "huber") else _LOSSES[objective]
        chosen: dict[str, Any] = {"depth": int(np.clip(np.log2(rows / 100), 3, 6))}
        if loss == "Logloss":
            chosen["boost_from_average"] = True
        elif loss in ("Poisson", "Tweedie"):
            chosen |= _GENTLE
        chosen |= self.parameters
        power = chosen.pop("variance_power", 1.5)
        if loss == "Tweedie":
            loss += f":variance_power={power}"
        return chosen | {"loss_function": loss}


def _pool(table: Table, threads: int, label: Floats | None = None) -> cb.Pool:
    # Features go by position. A category must be a whole number, so an unknown one is -1.
    categories = table.positions("category")
    columns = {
        index: np.nan_to_num(column, nan=-1).astype(np.int64) if index in categories else column
        for index, column in enumerate(table.matrix.T)
    }
    return cb.Pool(
        pd.DataFrame(columns),
        label,
        weight=weights_of(table),
        cat_features=categories,
        thread_count=threads,
    )
