"""What `impact` returns."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from manycast import Floats, replacing_file
from manycast_impact import words
from manycast_impact.effects import Estimate


@dataclass(frozen=True, eq=False, repr=False)
class Impact:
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

    def plot(self) -> Any:
        """A Plotly figure of the counterfactual, and of the pointwise and cumulative effects."""
        from manycast_impact.page import figure

        return figure(self)

    def save_chart(self, path: str | PathLike[str]) -> None:
        """The findings and the figure as one HTML file that works offline."""
        from manycast_impact.page import page

        with replacing_file(Path(path)) as draft:
            draft.write_text(page(self), encoding="utf-8")

    def __repr__(self) -> str:
        parts = ["\n".join([words.headline(self), *words.findings(self)])]
        for title, items in words.sections(self).items():
            parts.append("\n".join([f"{title}:", *(f"- {item}" for item in items)]))
        return "\n\n".join(parts)
