"""Linear regression as a learner: the terms and the solver that suit each goal."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from manycast import Floats
from manycast_tabular import solvers
from manycast_tabular.equation import Encoding, Equation
from manycast_tabular.learner import Goal, Table

# A rough fit takes a third of the rows, but no fewer than this.
_ROUGH_ROWS = 5_000
# A rate or the odds may pass the range fitted by this factor.
_REACH = 2.0


@dataclass(frozen=True)
class Regression:
    """Trains a penalised linear or generalised linear regression, as each goal needs."""

    penalty: float
    centre: Literal["mean", "robust", "median"] = "robust"
    family: solvers.Family = "poisson"

    def fit(self, table: Table, label: Floats, goal: Goal, *, rough: bool = False) -> Equation:
        if rough and len(label) > _ROUGH_ROWS:
            # At random, because every third row might be every third step.
            order = np.random.default_rng(0).permutation(len(label))
            kept = order[: max(len(label) // 3, _ROUGH_ROWS)]
            table, label = table.take(kept), label[kept]
        linked = goal in ("rate", "chance")
        encoding = Encoding.learn(table, sizes=goal == "spread", tempered=linked)
        terms = encoding.terms(table)
        intercept, slopes = self._solve(terms, label, goal, table.exposure)
        log_range = None
        if linked or goal == "spread":
            fitted, reach = intercept + terms @ slopes, np.log(_REACH) if linked else 0
            log_range = (fitted.min() - reach, fitted.max() + reach)
        if log_range and linked:
            low, high = np.clip(log_range, -solvers.LARGEST_LOG, solvers.LARGEST_LOG)
            log_range = (low, high)
        return Equation(
            encoding=encoding,
            intercept=intercept,
            slopes=tuple(slopes),
            log_range=log_range,
            odds=goal == "chance",
        )

    def _solve(
        self, terms: Floats, label: Floats, goal: Goal, exposure: Floats | None
    ) -> solvers.Line:
        equal = np.ones(len(label))
        if not isinstance(goal, str):
            return solvers.quantile(terms, label, goal, self.penalty)
        if goal == "rate":
            exposure = equal if exposure is None else exposure
            return solvers.log_linear(terms, label, exposure, self.family, self.penalty)
        if goal == "chance":
            return solvers.logistic(terms, label, self.penalty)
        if goal == "spread":
            # Sizes are noisy, and are judged on the rows they were fitted to, so hold them in hard.
            floor = 0.2 * (np.median(label) or label.mean() or 1e-9)
            return solvers.ridge(terms, np.log(label + floor), equal, 10.0 * terms.shape[1])
        if self.centre == "median":
            return solvers.quantile(terms, label, 0.5, self.penalty)
        if self.centre == "mean":
            return solvers.ridge(terms, label, equal, self.penalty)
        # With more terms than rows, any errors can be fitted exactly, so hold the slopes harder.
        crowding = max(terms.shape[1] / len(label), 1) ** 2
        return solvers.robust_ridge(terms, label, self.penalty * crowding)
