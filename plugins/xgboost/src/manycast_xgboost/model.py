"""`use: xgboost`."""

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar, Literal

from manycast import Task
from manycast_tabular.boosting import BoostedModel, Library, Value
from manycast_tabular.learner import Learner, Regressor
from manycast_xgboost.learner import Boosting, Trees

_TUNABLE = """
    colsample_bylevel colsample_bynode colsample_bytree gamma grow_policy huber_slope learning_rate
    max_bin max_cat_threshold max_cat_to_onehot max_delta_step max_depth max_leaves
    min_child_weight n_estimators num_parallel_tree reg_alpha reg_lambda subsample
    tweedie_variance_power
"""
_ALIASES = {
    "alpha": "reg_alpha",
    "eta": "learning_rate",
    "lambda": "reg_lambda",
    "min_split_loss": "gamma",
    "num_boost_round": "n_estimators",
    "n_jobs": "nthread",
    "random_state": "seed",
}
_REFUSED = """
    base_score booster device early_stopping_rounds enable_categorical eval_metric
    interaction_constraints monotone_constraints quantile_alpha tree_method updater verbosity
"""


class XGBoost(BoostedModel):
    """XGBoost's trees on window features: one model for all series, with covariates.

    Any other key is one of XGBoost's own parameters, such as `max_depth` or `learning_rate`.
    """

    library: ClassVar[Library] = Library(
        name="XGBoost",
        error="xgboost.core:XGBoostError",
        trees="n_estimators",
        tunable=frozenset(_TUNABLE.split()),
        spellings=_ALIASES | {name: name for name in _REFUSED.split()},
        set_elsewhere={
            "seed": "set the spec's own `seed`",
            "nthread": "threads come from the spec's `executor`",
        },
    )
    closer_fit: ClassVar[Mapping[str, Value]] = {"learning_rate": 0.1, "huber_slope": 0.5}

    objective: Literal["auto", "huber", "l1", "l2", "poisson", "tweedie"] = "auto"
    """The loss. `poisson` and `tweedie` learn the target's ratio to its recent level, and need
    values that are not negative. `auto` is `poisson` if most series are sparse counts, and
    otherwise `huber`."""

    def boosting(self, parameters: Mapping[str, Value], seed: int, threads: int) -> Learner:
        return Boosting(self.objective, parameters, seed, threads)

    def load_regressor(self, stem: Path, task: Task) -> Regressor:
        return Trees.load(stem, task.threads)
