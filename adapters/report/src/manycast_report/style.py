"""What all charts share. A figure is a plain dict, since Plotly's classes are slow to import."""

from typing import Any

Figure = dict[str, Any]

INK, BLUE, ORANGE, GREY, GRID = "#1f2933", "#1d63c4", "#c9620a", "#a3adb8", "#e8ecf0"
PALE_BLUE = "#a9c6ef"
# Plotly reads tags and entities in any label, `%{...}` as a template and `$...$` as TeX.
_ENTITIES = str.maketrans({mark: f"&#{ord(mark)};" for mark in "&<>{$"})


def plain(text: object) -> str:
    """Text that Plotly shows as it is."""
    return str(text).translate(_ENTITIES)


def axis(title: str = "", **more: Any) -> dict[str, Any]:
    named = {"title": {"text": plain(title), "standoff": 8, "font": {"size": 13}}} if title else {}
    return {"automargin": True, "gridcolor": GRID, "zeroline": False, **named, **more}


def figure(
    traces: list[dict[str, Any]], x: dict[str, Any], y: dict[str, Any], **more: Any
) -> Figure:
    layout = {
        "xaxis": x,
        "yaxis": y,
        "height": 300,
        "margin": {"l": 10, "r": 16, "t": 10, "b": 10},
        "font": {"family": "system-ui, sans-serif", "size": 13, "color": INK},
        "legend": {
            "orientation": "h",
            "x": 0,
            "y": 1.02,
            "yanchor": "bottom",
            "traceorder": "normal",
        },
        "hoverlabel": {"namelength": -1},
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
    }
    return {"data": traces, "layout": layout | more}
