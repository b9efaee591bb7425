"""The chart, and the page around it."""

from __future__ import annotations

from html import escape
from typing import TYPE_CHECKING, Any

import pandas as pd
from plotly.subplots import make_subplots

from manycast_impact import words

if TYPE_CHECKING:
    from manycast_impact.result import Impact

PANELS = {
    "expected": "Actual, and expected without it",
    "effect": "The difference at each step",
    "cumulative": "The difference, added up",
}
STYLE = """
body {font: 16px/1.5 system-ui, sans-serif; color: #1c2430; max-width: 62rem; margin: 2rem auto;
  padding: 0 1rem; overflow-wrap: anywhere}
h1 {font-size: 1.5rem; line-height: 1.3} h2 {font-size: 1.1rem}
table {border-collapse: collapse; width: 100%; font-size: .85rem}
th, td {text-align: left; padding: .3rem .5rem; border-bottom: 1px solid #dde2e8}
th, td + td {overflow-wrap: normal}
"""


def figure(result: Impact) -> Any:
    steps, after = result.steps, result.paths.shape[1]
    times, before = steps.iloc[:, 0], len(steps) - after
    if isinstance(times.dtype, pd.PeriodDtype):
        times = times.dt.to_timestamp()
    chart = make_subplots(
        rows=3, shared_xaxes=True, vertical_spacing=0.08, subplot_titles=list(PANELS.values())
    )
    for row, name in enumerate(PANELS, 1):
        shared = {"row": row, "col": 1, "x": times, "mode": "lines"}
        band = shared | {"line_width": 0, "legendgroup": "band", "hoverinfo": "y"}
        band["x"], lower, upper = times[before:], steps[f"{name}_lower"], steps[f"{name}_upper"]
        chart.add_scatter(y=lower[before:], showlegend=False, **band)
        chart.add_scatter(
            y=upper[before:],
            name=f"{result.level * 100:g}% interval",
            fill="tonexty",
            fillcolor="rgba(31,111,196,.2)",
            showlegend=row == 1,
            **band,
        )
        if after == 1:  # one step draws no line and no band
            middle = steps[name][before:]
            error = {"array": upper[before:] - middle, "arrayminus": middle - lower[before:]}
            point = band | {"mode": "markers", "marker_color": "#1f6fc4", "showlegend": False}
            chart.add_scatter(y=middle, error_y=error, **point)
        line = {"color": "#1f6fc4" if row == 1 else "#6b3fa0", "width": 1.6}
        chart.add_scatter(
            y=steps[name], name=name.title(), line=line, showlegend=row == 1, **shared
        )
        if row == 1:
            line = {"color": "#1c2430", "width": 1.3}
            chart.add_scatter(y=steps["actual"], name="Actual", line=line, **shared)
        chart.add_vline(
            times.iloc[before], row=row, col=1, line={"dash": "dot", "color": "#c2410c"}
        )
    # A long history would squeeze the period into a sliver. Zooming out shows the rest.
    if (first := before - max(5 * after, 100)) > 0:
        chart.update_xaxes(range=[times.iloc[first], times.iloc[-1]])
    chart.update_yaxes(zerolinecolor="#8a94a0").update_yaxes(rangemode="tozero", row=3)
    return chart.update_layout(
        template="plotly_white",
        height=760,
        hovermode="x",
        legend={"orientation": "h", "y": -0.06},
        margin={"l": 40, "r": 10, "t": 40, "b": 30},
    )


def page(result: Impact) -> str:
    title = escape(words.headline(result))
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<link rel="icon" href="data:,"><title>{title}</title><style>{STYLE}</style>',
        f"<h1>{title}</h1><p>{escape(' '.join(words.findings(result)))}</p>",
        figure(result).to_html(full_html=False, div_id="chart", config={"displaylogo": False}),
        "<p>The dotted line marks the start of the intervention.</p>",
    ]
    for heading, items in words.sections(result).items():
        parts += [f"<h2>{heading}</h2><ul>", *(f"<li>{escape(one)}</li>" for one in items), "</ul>"]
    if len(result.placebos):
        parts.append("<h2>Each placebo check</h2><table>")
        parts.append("<tr><th>Tried on<th>Difference<th>Interval<th>Effect found")
        for check in result.placebos.to_dict("records"):
            effect, lower, upper = (
                words.number(check[k], "+") for k in ("effect", "lower", "upper")
            )
            parts.append(
                f"<tr><td>{escape(check['placebo'])}<td>{effect}<td>{lower} to {upper}"
                f"<td>{'yes' if check['false_alarm'] else 'no'}"
            )
        parts.append("</table>")
    return "\n".join([*parts, "</html>"])
