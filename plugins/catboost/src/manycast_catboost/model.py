"""`use: catboost`."""

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar, Literal

from manycast import Task
from manycast_catboost.learner import Boosting, load
from manycast_tabular.boosting import BoostedModel, Library, Value
from manycast_tabular.learner import Learner, Regressor

_TUNABLE = """
    bagging_temperature boosting_type bootstrap_type border_count depth grow_policy
    iterations l2_leaf_reg leaf_estimation_iterations learning_rate max_ctr_complexity max_leaves
    min_data_in_leaf model_size_reg mvs_reg one_hot_max_size random_strength rsm
    score_function subsample variance_power
"""
_ALIASES = {
    "colsample_bylevel": "rsm",
    "eta": "learning_rate",
    "max_bin": "border_count",
    "max_depth": "depth",
    "min_child_samples": "min_data_in_leaf",
    "n_estimators": "iterations",
    "num_boost_round": "iterations",
    "num_leaves": "max_leaves",
    "num_trees": "iterations",
    "random_state": "random_seed",
    "reg_lambda": "l2_leaf_reg",
}
_REFUSED = """
    allow_writing_files cat_features devices early_stopping_rounds eval_metric ignored_features
    input_borders logging_level monotone_constraints output_borders save_snapshot silent
    snapshot_file task_type train_dir verbose
"""


class CatBoost(BoostedModel):
    """CatBoost's trees on window features: one model for all series, with covariates.

    Any other key is one of CatBoost's own parameters, such as `depth` or `learning_rate`.
    """

    library: ClassVar[Library] = Library(
        name="CatBoost",
        error="catboost:CatBoostError",
        trees="iterations",
        tunable=frozenset(_TUNABLE.split()),
        spellings=_ALIASES | {name: name for name in _REFUSED.split()},
        set_elsewhere={
            "loss_function": "write `objective`",
            "random_seed": "set the spec's own `seed`",
            "thread_count": "threads come from the spec's `executor`",
        },
    )
    closer_fit: ClassVar[Mapping[str, Value]] = {"learning_rate": 0.1}

    objective: Literal["auto", "huber", "l1", "l2", "poisson", "tweedie"] = "auto"
    """The loss. `poisson` and `tweedie` learn the target's ratio to its recent level, and need
    values that are not negative. `auto` is `poisson` if most series are sparse counts, and
    otherwise `l1`. `huber` is CatBoost's `LogCosh`."""

    def boosting(self, parameters: Mapping[str, Value], seed: int, threads: int) -> Learner:
        return Boosting(self.objective, parameters, seed, threads)

    def load_regressor(self, stem: Path, task: Task) -> Regressor:
        return load(stem, task.threads)
