"""The page's section on scenarios: what each one changes, and what that does to the forecast."""

from __future__ import annotations

from html import escape
from typing import Any

import numpy as np

from manycast import Floats, configure, pluralize
from manycast_analysis.page import bullets, paragraph, section
from manycast_analysis.values import own_name
from manycast_report.sections import series_link
from manycast_report.verdicts import number, percent
from manycast_report.view import Points, View

_MOST_NAMED = 3
_OPENING = (
    "A scenario is the forecast of another plan, from the same models, so any difference comes "
    "from the change alone. The models know only what went with such a change in the past."
)


def declared(view: View) -> dict[str, Any]:
    """Return the spec's scenarios by name, as their plugin reads them."""
    if "scenarios" not in view.spec.sections:
        return {}
    kind = view.run.registry.get("section", "scenarios", "report")
    return dict(configure(kind, {"scenarios": view.spec.sections["scenarios"]}).scenarios)


def scenarios(view: View) -> str:
    """Return each scenario in words, or nothing if the run has none."""
    if (points := view.scenarios) is None:
        return ""
    base = points.where(points["scenario"] == "base")
    before, parts = view.sums(base.series, base["mean"]), [paragraph(_OPENING)]
    for name, scenario in declared(view).items():
        own = points.where(points["scenario"] == name)
        changes = view.sums(own.series, own["change"])
        text = f"{scenario.describe()} {_effect(view, before, changes, own)}"
        if scenario.guardrail:
            text += f" This is the {scenario.guardrail} case, which the others should not pass."
        parts += [f"<h3>If: {escape(name)}</h3>", paragraph(text), _largest(view, before, changes)]
        # The first of a scenario's notes is its effect. The others are cautions.
        start = f"Scenario {name}: "
        notes = [note.removeprefix(start) for note in view.run.notes if note.startswith(start)]
        if cautions := [*notes[1:], *_breaches(view, own)]:
            parts.append(bullets(cautions))
    return section("Scenarios", "".join(parts), "scenarios")


def _effect(view: View, before: Floats, changes: Floats, own: Points) -> str:
    if not np.any(own["change"]):
        return "That leaves the forecast as it is."
    total, change = before[view.leaves].sum(), changes[view.leaves].sum()
    what = f"The forecast of {view.target}, added up over {pluralize(view.spec.horizon, view.step)}"
    if view.count > 1:
        what += " and all series"
    share = f" ({percent(abs(change) / total)})" if total > 0 else ""
    return (
        f"{what}, {'falls' if change < 0 else 'rises'} by {number(abs(change))}{share}, "
        f"from {number(total)} to {number(total + change)}."
    )


def _largest(view: View, before: Floats, changes: Floats) -> str:
    """Links to the series that it moves most."""
    moved = np.flatnonzero(view.leaves & (changes != 0))
    links = [
        f"{series_link(view, row)} ({_move(before[row], changes[row])})"
        for row in moved[np.argsort(-np.abs(changes[moved]), kind="stable")[:_MOST_NAMED]]
    ]
    if view.count == 1 or not links:
        return ""
    return f"<p>It moves {pluralize(len(moved), 'series')}, most of all {'; '.join(links)}.</p>"


def _move(before: float, change: float) -> str:
    size = percent(abs(change) / before) if before > 0 else number(abs(change))
    return f"{'down' if change < 0 else 'up'} {size}"


def _breaches(view: View, own: Points) -> list[str]:
    if own_name("guardrail", view.taken) not in own.table:
        return []
    return [
        f"It is {side} the guardrails at {pluralize(len(series), 'point')} of "
        f"{pluralize(len(set(series)), 'series')}."
        for side in ("above", "below")
        if len(series := own.series[own["guardrail"] == side])
    ]
