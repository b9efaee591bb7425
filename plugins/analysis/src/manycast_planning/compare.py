"""`manycast compare` and `run.compare`: what changed between two runs, in words and as a page."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike

import numpy as np
import pandas as pd

import manycast
from manycast import (
    InputError,
    Run,
    check_files,
    check_tables,
    label,
    pluralize,
    report,
    write_table,
)
from manycast_analysis import page, scores, style
from manycast_analysis.values import number
from manycast_planning.changes import forecast_changes, score_changes, spec_changes

Block = tuple[str, list[str], list[list[str]], str]
"""A title, the heads of a table, its rows, and a line to go under it."""

_IN_TERMINAL, _ON_PAGE, _CHARTED = 8, 100, 15
_AMOUNTS = "Before", "After", "Change", "Percent"
_TITLES = {"kept": "Largest changes", "new": "New series", "lost": "Lost series"}
_OWN_FOLDS = "Each run was scored on its own folds, so a change may be that of the dates."
_SHARES = "wape", "wql", "value_wape", "value_wql", "mape", "smape", "bias", "coverage"


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """What changed from one run to a later one. Print it for a summary."""

    series: pd.DataFrame
    """Each series' and total's mean before and after, by level and then by size of change."""
    levels: pd.DataFrame
    """The same for each level, with `gross_change`, in which rises and falls do not cancel."""
    spec: pd.DataFrame
    scores: pd.DataFrame
    span: str
    """Which steps were compared, in words."""
    delivered: tuple[str, ...]
    """The names of the two runs' delivered forecasts."""
    metric: str
    meanings: dict[str, str]
    """What each score means, in a line."""

    @property
    def headline(self) -> str:
        own = self.levels.iloc[-1]
        share = "" if np.isnan(own["relative_change"]) else f", {own['relative_change']:+.1%}"
        return (
            f"The forecast went from {number(own['before'])} to {number(own['after'])} "
            f"({number(own['change'], '+')}{share}), {self.span}."
        )

    def save_chart(self, path: str | PathLike[str]) -> None:
        """Write the comparison as one web page."""
        sections = [page.section(self.headline, self._chart())]
        for title, heads, rows, aside in self._blocks(_ON_PAGE):
            listed = page.table(heads, rows, "worded" if heads[0] == "Key" else "") if rows else ""
            listed += page.definitions(self.meanings) if heads[0] == "Score" and rows else ""
            sections.append(page.section(title, listed + page.paragraph(aside, "aside")))
        page.save_page(path, "What changed", sections)

    def __repr__(self) -> str:
        parts = [self.headline]
        for title, heads, rows, aside in self._blocks(_IN_TERMINAL):
            if heads[0] == "Key":
                lines = [f"{key}: {old or 'none'} -> {new or 'none'}" for key, old, new in rows]
            else:
                widths = [max(map(len, column)) for column in zip(heads, *rows, strict=True)]
                lines = [
                    "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
                    for row in ([heads, *rows] if rows else [])
                ]
            parts.append("\n  ".join([title, *lines, *filter(None, [aside])]))
        return "\n\n".join(parts)

    def _blocks(self, most: int) -> Iterator[Block]:
        """The tables to show, with at most so many rows of series and of the spec's keys."""
        rows = [
            [level, f"{count:,}", f"{new:,}", f"{lost:,}", *_amounts(*amounts[:4])]
            for level, count, new, lost, *amounts in self.levels.to_numpy()
        ]
        yield "By level", ["Level", "Series", "New", "Lost", *_AMOUNTS], rows, ""
        for level, count in zip(self.levels["level"], self.levels["series"], strict=True):
            yield from self._of_level(level, most) if level == "series" or count > 1 else ()
        changes = self.spec[:most].to_numpy().tolist()
        aside = _more(len(self.spec) - most) if changes else "The two specs are the same."
        yield "The spec", ["Key", "Before", "After"], changes, aside
        is_ranking = (self.scores["score"] == self.metric) & (most == _ON_PAGE)
        shown = self.scores[self.scores["model"].isin(self.delivered) | is_ranking]
        rows = [
            [f"{model}: {name}", _score(old, name), _score(new, name), _score(change, name, "+")]
            for model, name, old, new, change in shown.to_numpy()
        ]
        aside = _OWN_FOLDS if rows else "Neither run has any."
        yield "Backtest scores", ["Score", *_AMOUNTS[:3]], rows, aside

    def _of_level(self, level: str, most: int) -> Iterator[Block]:
        own = self._own()
        own = own[(own["level"] == level) & ((own["change"] != 0) | (own["status"] != "kept"))]
        for status, title in _TITLES.items():
            found = own[own["status"] == status]
            shown = zip(found.index[:most], found.to_numpy()[:most, 2:], strict=True)
            if rows := [[self._name(row), *_amounts(*amounts)] for row, amounts in shown]:
                title += f", by {level}" * (level != "series")
                yield title, ["Series", *_AMOUNTS], rows, _more(len(found) - most)

    def _own(self) -> pd.DataFrame:
        """Our columns of `series`, which are renamed there if an id column has their name."""
        names = ["level", "status", "before", "after", "change", "relative_change"]
        return self.series.iloc[:, -len(names) :].set_axis(names, axis=1)

    def _name(self, row: int) -> str:
        keys = self.series.iloc[row, : -self._own().shape[1]].dropna()
        return ", ".join(f"{name} {label(value)}" for name, value in keys.items()) or "all"

    def _chart(self) -> str:
        from plotly.graph_objects import Figure

        own = self._own()
        rows = own[(own["level"] == "series") & (own["change"] != 0)][:_CHARTED]
        if rows.empty:
            return ""
        marks = rows["status"].map({"kept": "", "new": " (new)", "lost": " (lost)"})
        bars = {
            "type": "bar",
            "orientation": "h",
            "x": rows["change"].tolist(),
            "y": [
                style.plain(self._name(row) + mark)
                for row, mark in zip(rows.index, marks, strict=True)
            ],
            "marker": {"color": np.where(rows["change"] > 0, style.BLUE, style.ORANGE).tolist()},
            "hovertemplate": "%{y}: %{x:+,.4~r}<extra></extra>",
        }
        x = style.axis("Change", fixedrange=True)
        y = style.axis(autorange="reversed", type="category", fixedrange=True)
        return page.chart(Figure(style.figure([bars], x, y, height=70 + 24 * len(rows))))


def _amounts(before: float, after: float, change: float, share: float) -> list[str]:
    return [
        number(before),
        number(after),
        number(change, "+"),
        # A share of next to nothing would run to many digits.
        f"{share:+,.1%}" if abs(share) < 1000 else "-",
    ]


def _score(value: float, name: str, sign: str = "") -> str:
    return (
        "-" if np.isnan(value) else format(value, sign + ("z.1%" if name in _SHARES else "z,.3f"))
    )


def _more(count: int) -> str:
    return f"And {pluralize(count, 'more row')}." if count > 0 else ""


def compare(run: Run, earlier: Run | str | PathLike[str]) -> Comparison:
    """Say what changed in this run since an earlier one, which may be a saved run's location."""
    old = earlier.in_pandas or earlier if isinstance(earlier, Run) else manycast.load(earlier)
    series, levels, span = forecast_changes(old, run)
    names = old.spec.delivered_name, run.spec.delivered_name
    tables = series, levels, spec_changes(old, run), score_changes(old, run)
    meanings = {name: scores.meaning(name, run.registry) for name in tables[-1]["score"].unique()}
    return Comparison(*tables, span, names, run.spec.metric, meanings)


def command(options: Namespace) -> None:
    """Run `manycast compare`."""
    run = manycast.load(options.new)
    if options.chart and options.chart.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--chart: {options.chart} is a web page, so end its name in .html.")
    check_tables(filter(None, [options.out]), run.registry)
    check_files(filter(None, [options.chart]), run.registry)
    result = compare(run, options.old)
    report(levels=result.levels, scores=result.scores, spec=result.spec)
    print(result, end="\n\n" if options.out or options.chart else "\n")
    if options.out:
        write_table(result.series, options.out, run.registry)
        print("Every series is in", options.out)
    if options.chart:
        result.save_chart(options.chart)
        print("The page is in", options.chart)
