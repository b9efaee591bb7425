"""What `diagnose` returns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from html import escape
from os import PathLike
from typing import Any

import pandas as pd

from manycast import Floats, InputError, pluralize
from manycast_analysis.page import bullets, chart, paragraph, save_page, section
from manycast_analysis.values import outline
from manycast_diagnose.parts import Parts
from manycast_diagnose.verdict import GRADES

TESTS = {
    "entropy": "Spectral entropy",
    "strength_trend": "Strength of trend",
    "adf_p": "ADF p",
    "kpss_p": "KPSS p",
    "ljung_box_p": "Ljung-Box p",
    "normality_p": "Normality p",
    "variance_p": "Equal variance p",
}
GUIDE = (
    "A bar outside the grey band is more than chance. A peak in the periodogram is a cycle of that "
    "length, and a dark stripe in the spectrogram shows when it was there. Dots that leave the "
    "straight line are spikes."
)


@dataclass(frozen=True, eq=False)
class Shown:
    """One series in detail: its measures, its values and its decomposition."""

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

        return figures(self.times, self.actual, self.parts)


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """How forecastable each series is. Print it, or read `table`."""

    table: pd.DataFrame
    """A row per series examined, largest first: the id columns, a verdict and the measures."""
    grades: Mapping[Any, int]
    """How many series have each forecastability."""
    shown: tuple[Shown, ...]
    """The largest few, with their decompositions."""
    notes: tuple[str, ...]

    def summary(self) -> list[str]:
        return [
            f"{grade.title()}: {pluralize(self.grades[grade], 'series')}. Such a series {meaning}."
            for grade, meaning in GRADES.items()
            if grade in self.grades
        ]

    def save_chart(self, path: str | PathLike[str]) -> None:
        """The verdicts and charts as one HTML file that works offline."""
        if not self.shown:
            raise InputError("show: with 0 there is nothing to chart. Give 1 or more.")
        opening = bullets([*self.summary(), *self.notes])
        if len(self.shown) < len(self.table):
            opening += f"<p>The charts are of the {len(self.shown)} largest.</p>"
        first = section("", opening + paragraph(GUIDE))
        save_page(path, self._title, [first, *map(_section, self.shown)])

    @property
    def _title(self) -> str:
        return f"Forecastability of {pluralize(len(self.table), 'series')}"

    def __repr__(self) -> str:
        verdicts = [
            f"{one.name} ({one.facts['forecastability']}): {one.facts['verdict']}"
            for one in self.shown
        ]
        sections = {
            self._title: self.summary(),
            "Each series" if len(verdicts) == len(self.table) else "The largest": verdicts,
            "Notes": list(self.notes),
        }
        return "\n\n".join(outline(sections))


def _section(shown: Shown) -> str:
    facts, charts = shown.facts, list(map(chart, shown.plot()))
    tests = " · ".join(f"{name} {facts[key]:.2f}" for key, name in TESTS.items() if key in facts)
    return section(
        shown.name,
        f"<p><b>Forecastability: {facts['forecastability']}.</b> "
        f"{escape(facts['verdict'])}</p>{''.join(charts[:1])}"
        f'<div class="grid">{"".join(charts[1:])}</div><p class="aside">{tests}</p>',
    )
