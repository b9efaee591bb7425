"""The chart, and the page around it."""

from collections.abc import Iterator
from html import escape
from typing import Any

import pandas as pd

from manycast_analysis import page
from manycast_analysis.style import BLUE, GREY, INK, ORANGE, PURPLE, panels
from manycast_analysis.values import number
from manycast_impact import words
from manycast_impact.summary import Summary

PANELS = {
    "expected": "Actual, and expected without it",
    "effect": "The difference at each step",
    "cumulative": "The difference, added up",
}


def figure(result: Summary) -> Any:
    """Return three panels: the counterfactual, the effect per step and the cumulative effect."""
    steps, after = result.steps, result.paths.shape[1]
    times, before = steps.iloc[:, 0], len(steps) - after
    if isinstance(times.dtype, pd.PeriodDtype):
        times = times.dt.to_timestamp()
    chart = panels(list(PANELS.values()), 760, hovermode="x")
    for row, name in enumerate(PANELS, 1):
        shared = {"row": row, "col": 1, "x": times, "mode": "lines"}
        band = shared | {"line_width": 0, "legendgroup": "band", "hoverinfo": "y"}
        band["x"], lower, upper = times[before:], steps[f"{name}_lower"], steps[f"{name}_upper"]
        chart.add_scatter(y=lower[before:], showlegend=False, **band)
        chart.add_scatter(
            y=upper[before:],
            name=f"{result.level * 100:g}% interval",
            fill="tonexty",
            fillcolor="rgba(29,99,196,.2)",
            showlegend=row == 1,
            **band,
        )
        if after == 1:  # one step draws no line and no band
            middle = steps[name][before:]
            error = {"array": upper[before:] - middle, "arrayminus": middle - lower[before:]}
            point = band | {"mode": "markers", "marker_color": BLUE, "showlegend": False}
            chart.add_scatter(y=middle, error_y=error, **point)
        line = {"color": BLUE if row == 1 else PURPLE, "width": 1.6}
        chart.add_scatter(
            y=steps[name], name=name.title(), line=line, showlegend=row == 1, **shared
        )
        if row == 1:
            line = {"color": INK, "width": 1.3}
            chart.add_scatter(y=steps["actual"], name="Actual", line=line, **shared)
        chart.add_vline(times.iloc[before], row=row, col=1, line={"dash": "dot", "color": ORANGE})
    # A long history would squeeze the period into a sliver. Zooming out shows the rest.
    if (first := before - max(5 * after, 100)) > 0:
        chart.update_xaxes(range=[times.iloc[first], times.iloc[-1]])
    chart.update_yaxes(zerolinecolor=GREY).update_yaxes(rangemode="tozero", row=3)
    return chart.update_layout(legend={"orientation": "h", "y": -0.06})


def sections(result: Summary) -> Iterator[str]:
    """Yield the page's HTML: the findings and chart, the caveats, and the placebo checks."""
    yield (
        f"<p>{escape(' '.join(words.findings(result)))}</p>{page.chart(figure(result))}"
        "<p>The dotted line marks the start of the intervention.</p>"
    )
    for heading, items in words.sections(result).items():
        yield f"<h2>{heading}</h2>{page.bullets(items)}"
    rows = [
        f"<tr><td>{escape(check['placebo'])}<td>{number(check['effect'], '+')}"
        f"<td>{number(check['lower'], '+')} to {number(check['upper'], '+')}"
        f"<td>{'yes' if check['false_alarm'] else 'no'}"
        for check in result.placebos.to_dict("records")
    ]
    if rows:
        head = "<tr><th>Tried on<th>Difference<th>Interval<th>Effect found"
        yield f"<h2>Each placebo check</h2><table>{head}{''.join(rows)}</table>"
