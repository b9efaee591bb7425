"""What all charts share. A figure is a plain dict, since Plotly's classes are slow to import."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

Figure = dict[str, Any]

INK, BLUE, ORANGE, GREY, GRID = "#1f2933", "#1d63c4", "#c9620a", "#a3adb8", "#e8ecf0"
PALE_BLUE, PURPLE = "#a9c6ef", "#6b3fa0"
_FONT = {"family": "system-ui, sans-serif", "size": 13, "color": INK}
# In a notebook, a figure has a toolbar. This button of it would upload the data.
_TOOLBAR = {"remove": ["sendChartToCloud"]}
# Plotly reads tags and entities in any label, `%{...}` as a template and `$...$` as TeX.
_ENTITIES = str.maketrans({mark: f"&#{ord(mark)};" for mark in "&<>{$"})


def plain(text: object) -> str:
    """Escape text so that Plotly shows it as it is."""
    return str(text).translate(_ENTITIES)


def axis(title: str = "", **more: Any) -> dict[str, Any]:
    """Return the layout of one axis. `more` holds further Plotly settings."""
    named = {"title": {"text": plain(title), "standoff": 8, "font": {"size": 13}}} if title else {}
    return {"automargin": True, "gridcolor": GRID, "zeroline": False, **named, **more}


def figure(
    traces: list[dict[str, Any]], x: dict[str, Any], y: dict[str, Any], **more: Any
) -> Figure:
    """Return a figure as a plain dict, from its traces and the layouts of its two axes."""
    layout = {
        "xaxis": x,
        "yaxis": y,
        "height": 300,
        "margin": {"l": 10, "r": 16, "t": 10, "b": 10},
        "font": _FONT,
        "legend": {
            "orientation": "h",
            "x": 0,
            "y": 1.02,
            "yanchor": "bottom",
            "traceorder": "normal",
        },
        "hoverlabel": {"namelength": -1},
        "modebar": _TOOLBAR,
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
    }
    return {"data": traces, "layout": layout | more}


ONE_TIME = {"hovermode": "x unified", "hoverdistance": -1}
"""The layout of a figure that has a `readout`."""


def readout(lines: Iterable[tuple[str, Sequence[Any], Sequence[float]]]) -> dict[str, Any]:
    """Return an unseen trace whose hover label lists the lines' values at one time.

    Each line is its escaped name, its times and its values. Left to itself, Plotly would show each
    line's nearest point, whatever its time. So the lines need `hoverinfo: skip`.
    """
    found: dict[Any, tuple[float, list[str]]] = {}
    for name, times, values in lines:
        for time, value in zip(times, values, strict=True):
            if math.isfinite(value):
                shown = f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
                found.setdefault(time, (value, []))[1].append(f"{name}: {shown}")
    times = sorted(found)
    return {
        "type": "scatter",
        "name": "",
        "mode": "none",
        "showlegend": False,
        "hovertemplate": "%{text}<extra></extra>",
        "x": times,
        "y": [found[time][0] for time in times],
        "text": ["<br>".join(found[time][1]) for time in times],
    }


def panels(titles: list[str], height: int, **layout: Any) -> Any:
    """Return an empty Plotly figure with a panel for each title, stacked on one x axis."""
    from plotly.subplots import make_subplots

    chart = make_subplots(
        rows=len(titles), shared_xaxes=True, vertical_spacing=45 / height, subplot_titles=titles
    )
    margin = {"l": 40, "r": 10, "t": 35, "b": 30}
    chart.update_layout(modebar=_TOOLBAR)
    return chart.update_annotations(font_size=14).update_layout(
        template="plotly_white", font=_FONT, colorway=[BLUE], height=height, margin=margin, **layout
    )
