"""`run.plot`: the report's charts as Plotly figures."""

from __future__ import annotations

from typing import Any

import numpy as np
import plotly.graph_objects as go

from manycast import InputError, Run, label, pluralize, suggest
from manycast_analysis.style import plain
from manycast_report.charts import CHARTS
from manycast_report.fan import Fan
from manycast_report.record import Evidence
from manycast_report.view import View

_NEEDS = {"weights": "an ensemble", "levels": "`reconcile` and a backtest"}


def plot(run: Run, series: object = None, chart: str = "forecast") -> Any:
    """One of the report's charts, as a Plotly figure.

    `chart` is `forecast`, `leaderboard`, `weights`, `steps`, `calibration` or `levels`. For
    `forecast`, `series` is an id, a mapping of columns to values, `store=7,item=tea`, or a name
    that the report shows. The default is the top total, or else the largest series.
    """
    view = View(run)
    if chart == "forecast":
        row = int(view.order[0]) if series is None else _row_of(view, series)
        title = {"text": plain(view.names[row]), "x": 0.01, "y": 0.98, "yanchor": "top"}
        figure = go.Figure(Fan(view).filled(row))
        return figure.update_layout(template="none", title=title, margin={"t": 80}, height=440)
    if chart not in CHARTS:
        raise InputError(f"chart: there is no {chart!r}. {suggest(chart, ['forecast', *CHARTS])}")
    if series is not None:
        raise InputError(f"series: the {chart!r} chart is of the whole run. Leave `series` out.")
    if (found := CHARTS[chart](Evidence(view))) is None:
        needs = _NEEDS.get(chart, "a backtest with scores")
        raise InputError(f"chart: this run has nothing to draw for {chart!r}. It needs {needs}.")
    return go.Figure(found).update_layout(template="none")


def _row_of(view: View, series: object) -> int:
    if isinstance(series, dict):
        return _row_with(view, {str(name): label(value) for name, value in series.items()})
    text, ids = label(series), view.level_columns[view.levels[0]]
    if len(ids) == 1 and text in view.labels[ids[0]]:
        return _row_with(view, {ids[0]: text})
    if text in view.names:
        return view.names.index(text)
    if "=" not in text:
        raise InputError(f"series: there is no {text!r}. {suggest(text, view.names)}")
    parts = (part.partition("=") for part in text.split(","))
    return _row_with(view, {name.strip(): value for name, _, value in parts})


def _row_with(view: View, wanted: dict[str, str]) -> int:
    matches = np.ones(view.count, bool)
    for name, value in wanted.items():
        if name not in view.labels:
            raise InputError(f"series: {name!r} is not an id column. {suggest(name, view.labels)}")
        if value not in view.labels[name]:
            hint = suggest(value, set(view.labels[name]) - {None})
            raise InputError(f"series: none has {name} {value!r}. {hint}")
        matches &= view.labels[name] == value
    # Naming just a level's columns means its total, not the parts.
    for level, columns in view.level_columns.items():
        if set(columns) == set(wanted):
            matches &= view.levels == level
    rows = np.flatnonzero(matches)
    if len(rows) != 1:
        raise InputError(
            f"series: {wanted} fits {pluralize(len(rows), 'series')}. Name one, by "
            f"{', '.join(view.level_columns[view.levels[0]])}."
        )
    return int(rows[0])
