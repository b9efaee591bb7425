"""What `diagnose` returns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from manycast import Floats, InputError, counted, replacing_file
from manycast_diagnose.parts import Parts
from manycast_diagnose.verdict import GRADES


@dataclass(frozen=True, eq=False)
class Shown:
    name: str
    facts: Mapping[str, Any]
    """Its row of the table."""
    times: pd.Index[Any]
    actual: Floats
    parts: Parts | None
    """None if it is too short, flat or mostly missing."""

    def plot(self) -> list[Any]:
        """Plotly figures: the decomposition; then correlations, spectra and the remainder."""
        from manycast_diagnose.charts import figures

        return figures(self)


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    table: pd.DataFrame
    """A row per series examined, largest first: the id columns, a verdict and the measures."""
    grades: Mapping[Any, int]
    """How many series have each forecastability."""
    shown: tuple[Shown, ...]
    """The largest few, with their decompositions."""
    notes: tuple[str, ...]

    def summary(self) -> list[str]:
        return [
            f"{grade.title()}: {counted(self.grades[grade], 'series')}. Such a series {meaning}."
            for grade, meaning in GRADES.items()
            if grade in self.grades
        ]

    def save_chart(self, path: str | PathLike[str]) -> None:
        """The verdicts and charts as one HTML file that works offline."""
        from manycast_diagnose.page import page

        if not self.shown:
            raise InputError("show: with 0 there is nothing to chart. Give 1 or more.")
        with replacing_file(Path(path)) as draft:
            draft.write_text(page(self), encoding="utf-8")

    def __repr__(self) -> str:
        verdicts = [
            f"{one.name} ({one.facts['forecastability']}): {one.facts['verdict']}"
            for one in self.shown
        ]
        sections = {
            f"Forecastability of {counted(len(self.table), 'series')}": self.summary(),
            "Each series" if len(verdicts) == len(self.table) else "The largest": verdicts,
            "Notes": list(self.notes),
        }
        return "\n\n".join(
            "\n".join([f"{title}:", *(f"- {line}" for line in lines)])
            for title, lines in sections.items()
            if lines
        )
