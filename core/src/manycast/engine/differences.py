"""Each model's difference in loss from the delivered one, with a confidence interval.

The unit of evidence is the fold. Series in one fold share its shocks, and the steps of one forecast
move together, so an interval that counted series or points would be far too narrow.
"""

import numpy as np

from manycast.contract.panel import Floats, Ints

DIFFERENCES = ["difference", "difference_low", "difference_high"]
"""The leaderboard's columns."""

# The 97.5% point of Student's t, by its degrees of freedom, since core does without SciPy.
_STUDENT = {np.inf: 1.960, 20: 2.086, 10: 2.228, 6: 2.447, 4: 2.776, 3: 3.182, 2: 4.303, 1: 12.706}


def interval(difference: float, by_fold: Floats, origins: Ints, reach: int) -> tuple[float, float]:
    """Return the 95% paired t interval around a pooled `difference`, or NaN with little evidence.

    `by_fold` is the difference in each fold alone, as (fold,), with NaN where it is undefined.
    `origins` gives each fold's place in steps, and `reach` the steps that a fold forecasts.

    >>> np.round(interval(2.0, np.array([1.0, 2.0, 3.0]), np.array([0, 7, 14]), 7), 2).tolist()
    [-0.48, 4.48]
    """
    scored = np.isfinite(by_fold)
    # Folds that overlap share their errors, so each counts only for the steps that it adds.
    freedom = np.minimum(np.abs(np.diff(origins[scored])), reach).sum() / reach
    # Folds that all differ alike, as when nothing sold in any, show nothing of chance.
    if freedom < 1 or np.allclose(by_fold[scored], difference, atol=0):
        return np.nan, np.nan
    error = np.sqrt(np.mean((by_fold[scored] - difference) ** 2) / freedom)
    # The curve is convex in 1 / freedom, so interpolating errs on the wide side.
    margin = error * np.interp(1 / freedom, 1 / np.array([*_STUDENT]), [*_STUDENT.values()])
    return difference - margin, difference + margin
