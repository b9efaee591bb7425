"""The chart, and the page around it."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from manycast_analysis import page
from manycast_analysis.style import BLUE, GREY, INK, ONE_TIME, ORANGE, PURPLE, panels, readout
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
    chart = panels(list(PANELS.values()), 760, **ONE_TIME)
    for row, name in enumerate(PANELS, 1):
        shared = {"row": row, "col": 1, "x": times, "mode": "lines", "hoverinfo": "skip"}
        band = shared | {"line_width": 0, "legendgroup": "band"}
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
        labels = {"Actual": "actual"} if row == 1 else {}
        labels |= {name.title(): name, "Low": f"{name}_lower", "High": f"{name}_upper"}
        lines = ((text, times.tolist(), steps[key].tolist()) for text, key in labels.items())
        chart.add_trace(readout(lines), row=row, col=1)
        chart.add_vline(times.iloc[before], row=row, col=1, line={"dash": "dot", "color": ORANGE})
    # A long history would squeeze the period into a sliver. Zooming out shows the rest.
    if (first := before - max(5 * after, 100)) > 0:
        chart.update_xaxes(range=[times.iloc[first], times.iloc[-1]])
    chart.update_yaxes(zerolinecolor=GREY).update_yaxes(rangemode="tozero", row=3)
    return chart.update_layout(legend={"orientation": "h", "y": -0.06})


def sections(result: Summary) -> Iterator[str]:
    """Yield the page's boxes: the findings and chart, the caveats, and the placebo checks."""
    yield page.section(
        "",
        page.paragraph(" ".join(words.findings(result)))
        + page.chart(figure(result))
        + page.paragraph("The dotted line marks the start of the intervention.")
        + page.folded("The numbers at each step", _steps(result)),
    )
    for heading, items in words.sections(result).items():
        yield page.section(heading, page.bullets(items))
    rows = [
        [
            check["placebo"],
            number(check["effect"], "+"),
            f"{number(check['lower'], '+')} to {number(check['upper'], '+')}",
            "yes" if check["false_alarm"] else "no",
        ]
        for check in result.placebos.to_dict("records")
    ]
    if rows:
        heads = ["Tried on", "Difference", "Interval", "Effect found"]
        yield page.section("Each placebo check", page.table(heads, rows))


def _steps(result: Summary) -> str:
    """The chart's values since the start, for those who cannot hover over it."""
    steps = result.steps[-result.paths.shape[1] :]
    heads = {"actual": "Actual", "expected": "Expected", "effect": "Difference"}
    heads["cumulative"] = "Added up"
    rows = (
        [time, *("-" if pd.isna(value) else number(value) for value in values)]
        for time, values in zip(
            steps.iloc[:, 0].astype(str), steps[list(heads)].to_numpy(), strict=True
        )
    )
    return page.table(["Time", *heads.values()], rows, "dated")
