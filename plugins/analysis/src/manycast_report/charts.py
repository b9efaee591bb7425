"""The charts of a whole run. Each is None where the run has nothing to draw."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from manycast_analysis.style import BLUE, GREY, PALE_BLUE, Figure, axis, figure, plain
from manycast_report.record import Evidence
from manycast_report.view import BASELINE, View

THIS, SIMPLE = "This forecast", "Simple rule"
_FEW_TIES = 0.01


def leaderboard(evidence: Evidence) -> Figure | None:
    """Chart each model's score in the backtest."""
    view = evidence.view
    table = view.run.leaderboard.dropna(subset=view.spec.metric)
    if table.empty:
        return None
    colours = [BLUE if name == view.delivered else GREY for name in table["model"]]
    bars = _bars("", table["model"].tolist(), table[view.spec.metric].tolist(), colours, ".3~r")
    return _bar_chart([bars], "Error score (less is better)")


def weights(evidence: Evidence) -> Figure | None:
    """Chart each member's weight in the ensembles."""
    blends = evidence.view.run.weights
    names = [
        member if len(blends) == 1 else f"{blend}: {member}"
        for blend, shares in blends.items()
        for member in shares
    ]
    shares = [share for one in blends.values() for share in one.values()]
    if not names:
        return None
    return _bar_chart([_bars("", names, shares, BLUE, ".0%")], "Share of the blend", ".0%")


def steps(evidence: Evidence) -> Figure | None:
    """Chart the error at each step of the horizon, beside the baseline's."""
    view, ours = evidence.view, evidence.delivered.of_leaves
    if not len(ours):
        return None
    relative, traces = not np.isnan(ours.score("wape")), []
    for name, record, colour in (SIMPLE, evidence.baseline.of_leaves, GREY), (THIS, ours, BLUE):
        x, y = record.by_step("wape" if relative else "mae")
        line = {"mode": "lines+markers", "line": {"color": colour}, "marker": {"size": 5}}
        traces.append({"type": "scatter", "name": name, "x": x, "y": _numbers(y), **line})
    whole = {"dtick": 1} if view.spec.horizon <= 12 else {}
    miss = axis("Typical miss", rangemode="tozero", tickformat=".3~p" if relative else "")
    return figure(traces, axis(f"{view.step.capitalize()}s ahead", **whole), miss, hovermode="x")


def calibration(evidence: Evidence) -> Figure | None:
    """Chart the share of actual values below each quantile, beside its nominal level."""
    record, levels = evidence.delivered.of_leaves, list(evidence.view.quantiles)
    if not len(record):
        return None
    names = [f"{level * 100:.4g}% line" for level in levels]
    below, tied = (shares.tolist() for shares in record.shares_below())
    promised = _bars("Promised", names, levels, GREY, ".0%") | {"offsetgroup": "promised"}
    happened = _bars("Happened", names, below, BLUE, ".0%") | {"offsetgroup": "happened"}
    if max(tied) < _FEW_TIES:
        return _bar_chart([promised, happened], "Actual values below the line", ".0%")
    # Counts often equal a quantile, and such a value may count on either side of it.
    spans = [
        f"{low:.0%}" if more < _FEW_TIES else f"{low:.0%} to {low + more:.0%}"
        for low, more in zip(below, tied, strict=True)
    ]
    ties = _bars("Exactly on the line", names, tied, PALE_BLUE, "")
    ties |= {"offsetgroup": "happened", "base": below, "text": spans, "texttemplate": "%{text}"}
    traces = [promised, happened | {"textposition": "none"}, ties]
    chart = _bar_chart(traces, "Actual values below the line", ".0%")
    chart["layout"]["margin"]["r"] = 90
    return chart


def levels(evidence: Evidence) -> Figure | None:
    """Chart the error at each level of the hierarchy, beside the baseline's."""
    view = evidence.view
    table = level_scores(view)
    if table is None or "wape" not in table:
        return None
    traces = []
    for name, model, colour in (SIMPLE, BASELINE, GREY), (THIS, view.delivered, BLUE):
        own = table[(table["model"] == model) & (table["period"] == "")]
        traces.append(_bars(name, own["level"].tolist(), own["wape"].tolist(), colour, ".1%"))
    return _bar_chart(traces, "Typical miss", ".3~p")


def level_scores(view: View) -> pd.DataFrame | None:
    """Return the backtest's scores by level and period, or None without a hierarchy."""
    table = view.run.split_scores.get("level")
    if table is None or table.empty:
        return None
    return table if "period" in table else table.assign(period="")


CHARTS: dict[str, Callable[[Evidence], Figure | None]] = {
    "leaderboard": leaderboard,
    "weights": weights,
    "steps": steps,
    "calibration": calibration,
    "levels": levels,
}


def _numbers(values: Any) -> list[float | None]:
    return [float(value) if np.isfinite(value) else None for value in values]


def _bars(
    name: str, labels: Sequence[str], values: Sequence[float], colour: object, style: str
) -> dict[str, Any]:
    return {
        "type": "bar",
        "orientation": "h",
        "name": name,
        "y": list(map(plain, labels)),
        "x": _numbers(values),
        "marker": {"color": colour},
        "texttemplate": f"%{{x:{style}}}",
        "textposition": "outside",
        "cliponaxis": False,
        "hoverinfo": "skip",
    }


def _bar_chart(traces: list[dict[str, Any]], title: str, style: str = "") -> Figure:
    bars = sum(len(trace["x"]) for trace in traces[:2])
    names = axis(type="category", autorange="reversed", fixedrange=True, ticklabelstandoff=6)
    names["showgrid"] = False
    return figure(
        traces,
        axis(title, tickformat=style, rangemode="tozero", fixedrange=True),
        names,
        height=80 + 28 * bars + 30 * (len(traces) > 1),
        showlegend=len(traces) > 1,
        margin={"l": 10, "r": 48, "t": 10, "b": 10},
    )
