"""Out-of-sample forecasts, kept once per model and fold, and handed out only as far as was seen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from manycast.contracts import Outcomes, Record
from manycast.engine.origins import Fold
from manycast.forecast import Forecast
from manycast.panel import Bools, Floats
from manycast.pooling import Split


@dataclass(frozen=True, eq=False)
class Settled:
    """One model's result at one origin."""

    forecast: Forecast
    """As it leaves the exit guard."""
    uncalibrated: Forecast
    stretch: Floats | None
    clipped: Bools
    """The series where a bound changed it."""
    seconds: float


@dataclass
class Ledger:
    folds: list[Fold] = field(default_factory=list)
    results: list[Mapping[str, Settled]] = field(default_factory=list)
    scores: dict[str, dict[str, Split]] = field(default_factory=dict, init=False)
    """Of the folds so far, by model and evaluator, once they have been asked for."""

    def add(self, fold: Fold, results: Mapping[str, Settled]) -> None:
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
        settled = [results[name] for results in self.results]
        return Forecast.stacked(
            [one.forecast if calibrated else one.uncalibrated for one in settled]
        )

    def sparse(self) -> Bools:
        """Which rows of a record were sparse counts at their origin."""
        return np.concatenate([fold.origin.sparse for fold in self.folds])


def _until(outcomes: Outcomes, steps: int) -> Outcomes:
    actual = outcomes.actual.copy()
    actual[:, steps:] = np.nan
    return replace(outcomes, actual=actual)
