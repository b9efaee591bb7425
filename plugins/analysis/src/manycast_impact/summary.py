"""The numbers that `impact` finds, as plain data for the words and the chart to read."""

from dataclasses import dataclass

import pandas as pd

from manycast import Floats
from manycast_impact.effects import Estimate


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """The estimated effect, with its placebo checks and assumptions."""

    subject: str
    period: tuple[str, str]
    level: float
    actual: float
    """The total over the period."""
    effect: Estimate
    """That total, less what was expected without the intervention."""
    relative: Estimate
    """The effect as a share of what was expected. NaN unless that is clearly above zero."""
    p_value: float
    steps: pd.DataFrame
    """A row per step, before the start too: the time, the actual and expected values, effects."""
    paths: Floats
    """The counterfactual over the period, as (paths, steps)."""
    placebos: pd.DataFrame
    """The total effect found at earlier times and on controls, where there should be none."""
    controls: tuple[str, ...]
    assumptions: tuple[str, ...]
    notes: tuple[str, ...]
