"""`use: lightgbm`."""

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar, Literal

from manycast import Task
from manycast_lightgbm.learner import Boosting, Trees
from manycast_lightgbm.parameters import LIGHTGBM
from manycast_tabular.boosting import BoostedModel, Library, Value
from manycast_tabular.learner import Learner, Regressor


class LightGBM(BoostedModel):
    """Boosted trees on window features: one model for all series, with covariates.

    Any other key is one of LightGBM's own parameters, such as `num_leaves` or `learning_rate`.
    """

    library: ClassVar[Library] = LIGHTGBM
    closer_fit: ClassVar[Mapping[str, Value]] = {"learning_rate": 0.1, "alpha": 0.5}

    objective: Literal[
        "auto", "huber", "l1", "l2", "regression", "regression_l1", "poisson", "tweedie"
    ] = "auto"
    """The loss. `poisson` and `tweedie` learn the target's ratio to its recent level, and need
    values that are not negative. `auto` is `poisson` if most series are sparse counts, and
    otherwise `huber`."""

    def boosting(self, parameters: Mapping[str, Value], seed: int, threads: int) -> Learner:
        return Boosting(self.objective, parameters, seed, threads)

    def load_regressor(self, stem: Path, task: Task) -> Regressor:
        return Trees.load(stem, task.threads)
