"""Effects and their intervals, from the paths of a counterfactual."""

from dataclasses import dataclass

import numpy as np

from manycast import Floats
from manycast_impact.study import Counterfactual, Study


@dataclass(frozen=True)
class Estimate:
    """A value with the bounds of its interval."""

    value: float
    lower: float
    upper: float

    @property
    def excludes_zero(self) -> bool:
        return self.lower > 0 or self.upper < 0


def columns(study: Study, counterfactual: Counterfactual, level: float) -> dict[str, Floats]:
    """Return expected values and effects, each per step. Totals skip steps with no actual."""
    actual, paths = study.actual[study.before :], counterfactual.paths
    tails, blank = [(1 - level) / 2, (1 + level) / 2], np.full(study.before, np.nan)
    expected = np.vstack([paths.mean(axis=0), np.quantile(paths, tails, axis=0)])
    totals = np.where(np.isnan(actual), 0, paths).cumsum(axis=1)
    expected_total = np.vstack([totals.mean(axis=0), np.quantile(totals, tails, axis=0)])
    # The effect is least where the counterfactual is greatest.
    falling = [0, 2, 1]
    effect = actual - expected[falling]
    cumulative = np.nancumsum(actual) - expected_total[falling]
    parts = {
        "expected": expected,
        "effect": effect,
        "relative": effect / _if_positive(expected)[falling],
        "cumulative": cumulative,
        "cumulative_relative": cumulative / _if_positive(expected_total)[falling],
    }
    earlier = {"expected": counterfactual.fitted}
    earlier["effect"] = study.actual[: study.before] - counterfactual.fitted
    return {"actual": study.actual} | {
        name + end: np.concatenate([earlier.get(name + end, blank), values])
        for name, part in parts.items()
        for end, values in zip(("", "_lower", "_upper"), part, strict=True)
    }


def _if_positive(expected: Floats) -> Floats:
    """A share of something that may be nothing, or less, has no meaning."""
    return np.where(expected.min(axis=0) > 0, expected, np.nan)


def final(table: dict[str, Floats], name: str) -> Estimate:
    """Return a column's estimate at the last step."""
    return Estimate(*(float(table[name + end][-1]) for end in ("", "_lower", "_upper")))


def p_value(study: Study, counterfactual: Counterfactual) -> float:
    """Return the two-sided p-value: twice the share of paths beyond the actual total."""
    misses = np.nansum(study.actual[study.before :] - counterfactual.paths, axis=1)
    beyond = min((misses <= 0).sum(), (misses >= 0).sum())
    return min(1.0, float(2 * (beyond + 1) / (len(misses) + 1)))
