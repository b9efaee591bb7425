"""The fan chart: one template for a run, filled with the pieces of one series.

A piece is a stretch of times, `x`, with columns of values. Each trace of the template names a
piece, a column and its label for hovering in its `meta`. `filled` here and `drawFan` in forecast.js
only join the two.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from manycast import Floats, Ints
from manycast_analysis.style import (
    BLUE,
    INK,
    ONE_TIME,
    ORANGE,
    Figure,
    axis,
    figure,
    plain,
    readout,
)
from manycast_report.view import Points, View, time_labels

Pieces = dict[str, dict[str, NDArray[Any]]]
MOST_FOLDS = 5
_SCENARIO_COLOURS = ("#12876f", "#8a3ffc", "#d12771", "#7a6a00", "#0e8fb3", "#6b4226")
_SHORT_HORIZON = 12


class Fan:
    """Draws any series' fan chart: its history, forecast, intervals, folds and scenarios."""

    def __init__(self, view: View) -> None:
        self.view = view
        self.folds = np.unique(view.backtest["fold"])[-MOST_FOLDS:].tolist()
        names = [] if view.scenarios is None else pd.unique(view.scenarios["scenario"]).tolist()
        self.scenarios = [name for name in names if name != "base"]
        levels = list(view.quantiles)
        self.bands = [(levels[i], levels[-1 - i]) for i in range(len(levels) // 2)]

    def columns(self) -> list[dict[str, str]]:
        """Describe the table of a forecast: each column's piece, and its two kinds of heading."""
        heads = {"mean": "Forecast"}
        for level, column in self.view.quantiles.items():
            side = "Low" if level < 0.5 else "High" if level > 0.5 else "Median"
            heads[column] = f"{side} ({level * 100:.4g}%)" if level != 0.5 else side
        own = [
            {"piece": "forecast", "column": column, "head": head, "field": column}
            for column, head in heads.items()
        ]
        return own + [
            {"piece": f"scenario{at}", "column": "mean", "head": f"If: {one}", "field": f"if {one}"}
            for at, one in enumerate(self.scenarios)
        ]

    def forecasts(self, rows: Ints) -> tuple[Ints, NDArray[Any], Floats]:
        """Return those of `rows` that are forecast, their times, and the values of `columns`.

        The times are (series, horizon), and the values are (series, columns, horizon).
        """
        view = self.view
        sources = [(view.forecast, view.spec.forecast_columns)]
        if (all_of := view.scenarios) is not None:
            sources += [
                (all_of.where(all_of["scenario"] == one), ["mean"]) for one in self.scenarios
            ]
        rows, values, times = rows[np.isin(rows, view.forecast.series)], [], []
        for points, columns in sources:
            order = np.argsort(points.series, kind="stable")
            starts = np.searchsorted(points.series[order], rows)
            places = order[starts[:, None] + np.arange(view.spec.horizon)]
            values += [points[column].astype(float)[places] for column in columns]
            times.append(points.times[places])
        return rows, times[0], np.stack(values, axis=1)

    def template(self) -> Figure:
        view, traces = self.view, []
        for fold in self.folds:
            for band in self.bands[:1]:
                traces += self._band(f"fold{fold}", band, "201,98,10", 0.12, "")
            test = self._line(f"fold{fold}", "mean", "Past tests", ORANGE, 1.5)
            traces.append(_labelled(test, f"Test {fold}"))
        for depth, (low, high) in enumerate(self.bands):
            name = f"{(high - low) * 100:.4g}% range"
            traces += self._band(
                "forecast", (low, high), "29,99,196", 0.25 if depth else 0.16, name
            )
        # With gaps, a lone value has no line to show it.
        dots = {"mode": "lines+markers", "marker": {"size": 3}, "legendrank": 1}
        traces.append(self._line("history", "actual", "Actual", INK, 1.4) | dots)
        if not self.bands:
            [(level, column)] = view.quantiles.items()
            name = f"{level * 100:.4g}% quantile"
            traces.append(self._line("forecast", column, name, BLUE, 1.5, "dot"))
        traces.append(self._line("forecast", "mean", "Forecast", BLUE, 2.5) | {"legendrank": 2})
        for number, name in enumerate(self.scenarios):
            colour = _SCENARIO_COLOURS[number % len(_SCENARIO_COLOURS)]
            traces.append(self._line(f"scenario{number}", "mean", f"If: {name}", colour, 2, "dot"))
        is_integer = view.run.trained.calendar.unit == "integer"
        x = axis(view.taken[-1], type="linear") if is_integer else axis(type="date")
        y = axis(view.target, exponentformat="B")
        return figure(traces, x | {"showgrid": False}, y, height=380, **ONE_TIME)

    def pieces(self, rows: Ints) -> dict[int, Pieces]:
        found: dict[int, Pieces] = {row: {} for row in rows.tolist()}
        for piece, points, columns in self._sources(rows):
            order = np.argsort(points.series, kind="stable")
            series, starts = np.unique(points.series[order], return_index=True)
            arrays = {"x": points.times[order]}
            arrays |= {column: points[column].astype(float)[order] for column in columns}
            ends = [*starts[1:], len(order)]
            for row, start, end in zip(series.tolist(), starts, ends, strict=False):
                found[row][piece] = {name: one[start:end] for name, one in arrays.items()}
        return {row: _within_history(pieces) for row, pieces in found.items()}

    def filled(self, row: int) -> Figure:
        pieces, chart = self.pieces(np.array([row]))[row], self.template()
        traces, named = [], set()
        for trace in chart["data"]:
            if piece := pieces.get(trace["meta"]["piece"]):
                shown = trace["showlegend"] and trace["name"] not in named
                named |= {trace["name"]} if shown else set()
                y = piece[trace["meta"]["column"]].tolist()
                traces.append(trace | {"x": time_labels(piece["x"]), "y": y, "showlegend": shown})
        lines = ((one["meta"]["label"], one["x"], one["y"]) for one in reversed(traces))
        return chart | {"data": [*traces, readout(line for line in lines if line[0])]}

    def _sources(self, rows: Ints) -> Iterator[tuple[str, Points, list[str]]]:
        def of_rows(points: Points) -> Points:
            return points.where(np.isin(points.series, rows))

        view = self.view
        backtest = of_rows(view.backtest)
        yield "forecast", of_rows(view.forecast), view.spec.forecast_columns
        if view.history is not None:
            yield "history", of_rows(view.history), ["actual"]
        elif len(backtest):
            # An older run has no history but the actuals of its backtest.
            points = pd.DataFrame({"series": backtest.series, "time": backtest.times})
            yield "history", backtest.where(~points.duplicated().to_numpy()), ["actual"]
        edges = [view.quantiles[level] for band in self.bands[:1] for level in band]
        for fold in self.folds:
            yield f"fold{fold}", backtest.where(backtest["fold"] == fold), ["mean", *edges]
        if view.scenarios is not None:
            chosen = of_rows(view.scenarios)
            for number, name in enumerate(self.scenarios):
                yield f"scenario{number}", chosen.where(chosen["scenario"] == name), ["mean"]

    def _line(
        self, piece: str, column: str, name: str, colour: str, width: float, dash: str = "solid"
    ) -> dict[str, Any]:
        return {
            "type": "scatter",
            "meta": {"piece": piece, "column": column, "label": plain(name)},
            "hoverinfo": "skip",
            "name": plain(name),
            "legendgroup": "tests" if piece.startswith("fold") else plain(name),
            "showlegend": True,
            "mode": "lines+markers" if self.view.spec.horizon <= _SHORT_HORIZON else "lines",
            "line": {"color": colour, "width": width, "dash": dash},
            "marker": {"size": 5},
        }

    def _band(
        self, piece: str, levels: tuple[float, float], rgb: str, opacity: float, name: str
    ) -> list[dict[str, Any]]:
        low, high = (
            _labelled(
                self._line(piece, self.view.quantiles[level], name, f"rgb({rgb})", 0),
                name and f"{end} ({name})",
            )
            | {"mode": "lines", "showlegend": False, "legendrank": 3}
            for level, end in zip(levels, ("Low", "High"), strict=True)
        )
        high["showlegend"] = bool(name)
        if self.view.spec.horizon == 1:
            # One step has no area to shade.
            marker = {"symbol": "line-ew-open", "size": 12, "color": f"rgb({rgb})"}
            return [edge | {"mode": "markers", "marker": marker} for edge in (low, high)]
        return [low, high | {"fill": "tonexty", "fillcolor": f"rgba({rgb},{opacity})"}]


def _labelled(trace: dict[str, Any], label: str) -> dict[str, Any]:
    """With another label for hovering. An empty one leaves the trace out of the readout."""
    return trace | {"meta": trace["meta"] | {"label": plain(label)}}


def _within_history(pieces: Pieces) -> Pieces:
    """A large run keeps little history, and a test means nothing without its actuals."""
    if "history" not in pieces:
        return pieces
    start = pieces["history"]["x"][0]
    return {
        name: {column: values[kept] for column, values in piece.items()}
        for name, piece in pieces.items()
        if (kept := piece["x"] >= start).any()
    }
