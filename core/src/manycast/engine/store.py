"""Out-of-sample forecasts, kept once per model and fold, and handed out only as far as was seen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from manycast.contract.evaluators import Outcomes, Record, Split
from manycast.contract.forecast import Forecast
from manycast.contract.panel import Bools, Floats
from manycast.engine.origins import Fold
from manycast.models.postprocess import total_failure


@dataclass(frozen=True, eq=False)
class ModelForecast:
    """One model's result at one origin."""

    forecast: Forecast
    """Calibrated, with fallbacks filled in, and within bounds."""
    uncalibrated: Forecast
    conformal_scale: Floats | None
    """The factor on each quantile's distance from the median, as (step, level)."""
    clipped: Bools
    """The series where a bound changed it."""
    seconds: float
    left_out: Mapping[str, str] = field(default_factory=dict)
    """Of the delivered model: the members that it does without, and why each failed."""
    missed: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Likewise: those that failed on every series only in the backtest, and why in each fold."""


Forecasts = Mapping[str, ModelForecast]
"""Every model's result at one origin, by its name."""


@dataclass
class BacktestStore:
    """The folds of a backtest so far, oldest first, with every model's forecast in each."""

    folds: list[Fold] = field(default_factory=list)
    results: list[Forecasts] = field(default_factory=list)
    leaves: int | None = None
    """If it holds totals as well: how many series come before them."""
    scores: dict[str, dict[str, Split]] = field(default_factory=dict, init=False)
    """Of the folds so far, by model and evaluator, once they have been asked for."""

    def add(self, fold: Fold, results: Forecasts) -> None:
        self.folds.append(fold)
        self.results.append(results)
        self.scores.clear()

    def record(
        self, names: Sequence[str], steps_back: int, calibrated: bool = True
    ) -> Record | None:
        """The models' forecasts so far, and the outcomes that were observed by that origin."""
        if not self.folds:
            return None
        seen = [_until(fold.outcomes, fold.origin.steps_back - steps_back) for fold in self.folds]
        forecasts = {name: self.forecasts(name, calibrated) for name in names}
        return Record(Outcomes.stacked(seen), forecasts)

    def forecasts(self, name: str, calibrated: bool = True) -> Forecast:
        """One model's forecasts, in the rows of a record."""
        each = [results[name] for results in self.results]
        return Forecast.stacked([one.forecast if calibrated else one.uncalibrated for one in each])

    def total_failures(self, name: str) -> list[str]:
        """Why a model failed on every series, for each fold in which it did."""
        return [why for one in self.results if (why := total_failure([one[name].forecast]))]

    def sparse(self) -> Bools:
        """Which rows of a record were sparse counts at their origin."""
        return np.concatenate([fold.origin.sparse for fold in self.folds])


def _until(outcomes: Outcomes, steps: int) -> Outcomes:
    actual = outcomes.actual.copy()
    actual[:, steps:] = np.nan
    return replace(outcomes, actual=actual)
