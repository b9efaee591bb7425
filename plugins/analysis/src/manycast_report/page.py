"""report.html: its sections, and the data that its script draws from."""

from __future__ import annotations

from pathlib import Path

from manycast import Run
from manycast_analysis.page import document
from manycast_report import leaderboard, planning, scenarios, sections
from manycast_report.catalogue import as_json, catalogue
from manycast_report.charts import CHARTS
from manycast_report.fan import Fan
from manycast_report.record import Evidence
from manycast_report.view import View

_SCRIPTS = [Path(__file__).with_name(f"{name}.js") for name in ("search", "forecast", "report")]


def report(run: Run) -> bytes:
    """Return report.html for a run."""
    view = View(run)
    evidence, fan = Evidence(view), Fan(view)
    shown = catalogue(evidence, fan)
    charts = {name: chart for name, make in CHARTS.items() if (chart := make(evidence))}
    about: dict[str, object] = {"step": view.step, "time": view.taken[-1], "columns": fan.columns()}
    changes = {name: one.describe() for name, one in scenarios.declared(view).items()}
    about["changes"] = [changes.get(name, "") for name in fan.scenarios]
    data = {
        "series": shown.list_json,
        "pieces": shown.charts_json,
        "forecasts": shown.forecasts_json,
        "about": as_json(about),
        "figures": as_json(charts | {"forecast": fan.template()}),
    }
    parts = [
        "<main>",
        sections.summary(evidence),
        sections.explorer(evidence, shown),
        sections.attention(evidence),
        scenarios.scenarios(view),
        planning.overrides(view),
        planning.lead_time(view),
        planning.periods(view),
        sections.accuracy(evidence, charts),
        sections.hierarchy(evidence, charts),
        leaderboard.models(view, charts),
        sections.notes(view),
        "</main>",
        *(
            f'<script type="application/json" id="{key}">{one}</script>'
            for key, one in data.items()
        ),
    ]
    return document(f"Forecast of {view.target}", parts, _SCRIPTS)
