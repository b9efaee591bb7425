"""`use: ngboost`: natural gradient boosting, by Duan and others (2020)."""

from __future__ import annotations

from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field, PositiveInt

from manycast import Bools, Capabilities, Floats, InputError, Ints, Panel, Task
from manycast_sklearn.arrays import ArrayRegressor, require
from manycast_sklearn.model import DistributionModel, Problem
from manycast_sklearn.trees import Trees, arrays_of
from manycast_tabular.learner import Table

# A saved fit names its distribution by its place here.
_DISTRIBUTIONS = ("normal", "laplace", "student_t")
_CLASSES = {"normal": "Normal", "laplace": "Laplace", "student_t": "TFixedDf"}
_DEGREES_OF_FREEDOM = 3
_ROUGH_SPEEDUP, _ROUGH_RATE = 5, 0.3
_BLOCKS, _FOLDS, _PATIENCE = 20, 5, 20
# Labels that are all alike would drive the scale to zero, and the likelihood to infinity.
_JITTER = 1e-3
_LARGEST_LOG_SCALE = 20
_FEWEST_ROWS = 10


@dataclass(frozen=True, eq=False)
class Stages(Trees):
    """Boosted trees in pairs: one adds to a location, and one to the logarithm of a scale."""

    start: Floats
    distribution: Ints

    layout: ClassVar[dict[str, str]] = Trees.layout | {
        "start": "float parameter",
        "distribution": "int",
    }

    def check(self) -> None:
        super().check()
        require(len(self.start) == 2 and len(self.roots) % 2 == 0, "its trees are not in pairs")
        require(0 <= self.distribution < len(_DISTRIBUTIONS), "its distribution is unknown")

    def predict(self, table: Table) -> Floats:
        return self._label(self._parameter(table, 0))

    def quantiles(self, table: Table, levels: Floats) -> Floats:
        """Quantiles of each row's distribution, as (row, level)."""
        from scipy import stats

        standard = (stats.norm, stats.laplace, stats.t(_DEGREES_OF_FREEDOM))[int(self.distribution)]
        location, log_scale = (self._parameter(table, which)[:, None] for which in (0, 1))
        scale = np.exp(np.minimum(log_scale, _LARGEST_LOG_SCALE))
        return self._label(location + scale * standard.ppf(levels))

    def _parameter(self, table: Table, which: int) -> Floats:
        leaves = replace(self, roots=self.roots[which::2]).leaves(table)
        sums = np.concatenate([self.value[part].sum(axis=1) for part in leaves])
        return np.asarray(self.start[which] + sums)

    def _label(self, values: Floats) -> Floats:
        label = self.scaling.shift + self.scaling.unit * values
        return np.maximum(label, 0) if self.scaling.link == "log" else label


class NGBoost(DistributionModel):
    """NGBoost on window features: boosted trees for a distribution's location and scale."""

    regressor: ClassVar[type[ArrayRegressor]] = Stages
    default_rows: ClassVar[int] = 20_000
    rough_rows: ClassVar[int] = 1_500

    distribution: Literal["student_t", "laplace", "normal"] = "student_t"
    """The shape of the errors. `student_t` has 3 degrees of freedom. Sparse counts always use
    `normal`, whose location is their mean."""
    trees: int = Field(150, ge=1, le=100_000)
    """The most stages of boosting, each with a tree for the location and one for the scale."""
    learning_rate: float = Field(0.1, gt=0, le=1)
    """The share of each stage's step that is taken."""
    depth: PositiveInt = 4
    """The greatest depth of a tree."""
    tree_rows: int = Field(2_000, ge=100)
    """The most rows that each stage draws."""
    feature_share: float = Field(0.5, gt=0, le=1)
    """The share of the inputs that each stage draws."""

    def capabilities(self, task: Task) -> Capabilities:
        # Core gives sparse counts a count distribution with the predicted mean and spread.
        return replace(super().capabilities(task), counts=not self.has_own_quantiles())

    def check(self, history: Panel, task: Task) -> None:
        if find_spec("ngboost") is None:
            raise InputError(
                "it needs the ngboost library. From manycast's checkout, run: "
                'pip install ".[ngboost]"'
            )
        super().check(history, task)

    def estimator(self, problem: Problem) -> Any:
        """The library's regressor, not yet fitted."""
        from ngboost import NGBRegressor, distns
        from sklearn.tree import DecisionTreeRegressor

        rows, speedup = len(problem.label), _ROUGH_SPEEDUP if problem.rough else 1
        # A scale takes more rows to estimate than a location does.
        leaves = min(max(rows // 100, 2), 10), min(max(rows // 10, 2), 30)
        return NGBRegressor(
            getattr(distns, _CLASSES[self._distribution(problem)]),
            Base=[DecisionTreeRegressor(max_depth=self.depth, min_samples_leaf=n) for n in leaves],
            n_estimators=-(-self.trees // speedup),
            learning_rate=min(self.learning_rate * speedup, max(self.learning_rate, _ROUGH_RATE)),
            minibatch_frac=min(self.tree_rows / (rows * (1 - 1 / _FOLDS)), 1.0),
            col_sample=self.feature_share,
            verbose=False,
            random_state=problem.seed,
        )

    def solve(self, problem: Problem) -> Stages:
        # The library starts from the unweighted labels, so rows are repeated by their weight.
        # Those of a very small table are repeated too, since one row has no scale.
        count, total = max(len(problem.label), _FEWEST_ROWS), problem.weights.cumsum()
        rows = total.searchsorted((np.arange(count) + 0.5) / count * total[-1])
        jitter = np.random.default_rng(problem.seed).normal(0, _JITTER, count)
        inputs, label = problem.inputs[rows], problem.label[rows] + jitter
        held, fit = held_out(count), self.estimator(problem)
        fit.fit(
            inputs[~held], label[~held], inputs[held], label[held], early_stopping_rounds=_PATIENCE
        )
        stages = (fit.best_val_loss_itr or 0) + 1
        trees = [tree for pair in fit.base_models[:stages] for tree in pair]
        columns = [seen for seen in fit.col_idxs[:stages] for _ in range(2)]
        arrays = arrays_of(trees, inputs.shape[1], columns)
        steps = -fit.learning_rate * np.repeat(fit.scalings[:stages], 2)
        arrays["value"] *= np.repeat(steps, [tree.tree_.node_count for tree in trees])
        code = np.array(_DISTRIBUTIONS.index(self._distribution(problem)))
        return Stages(problem.scaling, start=fit.init_params, distribution=code, **arrays)

    def _distribution(self, problem: Problem) -> str:
        return "normal" if problem.is_rate else self.distribution


def held_out(rows: int) -> Bools:
    """Return which rows decide when boosting stops: a fifth of them, in blocks.

    Rows come in the order of their targets. Those that share one would give each other away.
    """
    blocks = min(_BLOCKS, rows)
    return np.asarray(np.arange(rows) * blocks // rows % _FOLDS == _FOLDS // 2)
