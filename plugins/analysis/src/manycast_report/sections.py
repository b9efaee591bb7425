"""The page's sections as HTML. All text from the run goes through `escape`."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from html import escape
from itertools import islice

import numpy as np

from manycast import pluralize
from manycast_analysis.page import bullets, paragraph, section, table
from manycast_analysis.values import own_name
from manycast_report import verdicts
from manycast_report.catalogue import Catalogue
from manycast_report.charts import level_scores
from manycast_report.record import Evidence
from manycast_report.verdicts import percent
from manycast_report.view import View, time_labels

_MOST_PER_KIND, _MOST_FOLDS = 5, 12
_KINDS = {
    "flagged": ("Unusual history", "Check these first. The most volume is at stake at the top."),
    "idle": (
        "Stopped selling, or fallen to zero",
        "These have had only zeros or gaps for unusually long, but are still forecast. Check "
        "whether each is discontinued, out of stock or missing from the data.",
    ),
    "guardrail": ("Outside guardrails", "A forecast passes the best or worst case that was set."),
    "fallback": ("Used a backup model", "A model could not forecast these, so another stood in."),
    "new": ("New", "These have no history of their own, so their forecasts are the least sure."),
    "stopped": (
        "Stopped",
        "These have no recent values, so they were not forecast. If one will resume, the spec's "
        "<code>data.stopped_after</code> can keep it.",
    ),
    "biased": ("Biased", "These were too high in every test, or too low. Some may be by chance."),
}


def summary(evidence: Evidence) -> str:
    """Return the heading: what was forecast, and how it did over all series."""
    view = evidence.view
    flagged = len(set().union(*evidence.attention.values()))
    link = f"{pluralize(flagged, 'series')} {'needs' if flagged == 1 else 'need'} attention"
    overview = verdicts.overview(evidence)
    return (
        f"<header><h1>Forecast of {escape(view.target)}</h1>"
        f'<p id="subject">{escape(verdicts.subject(view))} {verdicts.basis(evidence)} '
        + (f'{overview} <a href="#accuracy">See the tests</a>. ' if overview else "")
        + (f'<a href="#attention">{link}</a>.' if flagged else "")
        + "</p></header>"
    )


def explorer(evidence: Evidence, shown: Catalogue) -> str:
    """Return the fan chart, with the search for series beside it."""
    view = evidence.view
    options = [("", "All series")]
    options += [(f"kind:{kind}", _KINDS[kind][0]) for kind in evidence.attention]
    if len(view.level_columns) > 1:
        options += [(f"level:{at}", f"Level: {one}") for at, one in enumerate(view.level_columns)]
    choices = "".join(f'<option value="{key}">{escape(text)}</option>' for key, text in options)
    extent = ""
    if shown.charted < view.count:
        kinds = "the largest and those needing attention"
        kinds = kinds if view.leaves.all() else f"the top levels, {kinds}"
        listed = "all" if shown.listed == view.count else f"{shown.listed:,}"
        extent = (
            f"To stay small, this page charts {shown.charted:,} of {view.count:,} series with "
            f"their history: {kinds}. Search covers {listed} of them"
        )
        if shown.forecasts_left_out:
            extent += f", but {shown.forecasts_left_out:,} of those have no table here"
        extent += ". The run's forecast.csv has every forecast."
    if view.history is None:
        extent += " This run was saved without its history, so only tested values are drawn."
    no_finder = " hidden" if view.count == 1 else ""
    no_filter = " hidden" if len(options) == 1 else ""
    # The cards are about the series that is drawn, so the script writes them if there is a choice.
    cards = _cards(evidence) if view.count == 1 else ""
    return f"""<section id="explorer">
<div id="finder"{no_finder}>
<input id="search" type="search" placeholder="Search series" aria-label="Search series">
<select id="filter" aria-label="Show"{no_filter}>{choices}</select>
<div id="results" class="scroll"></div><p id="found" class="aside" aria-live="polite"></p></div>
<div id="viewer"><p id="lost" hidden>The link names a series that this page does not have.</p>
<h2 id="name" tabindex="-1"></h2><p id="facts"></p><p id="reasons"></p>
<div id="verdicts" class="cards">{cards}</div>
<div id="fan" role="img" aria-label="A chart of the forecast. Its numbers are below."></div>
<p id="uncharted" class="aside" hidden></p>
<noscript>The charts need JavaScript.</noscript><ul id="effects"></ul>
<div id="numbers" hidden><div class="bar">
<h3 id="numbers-title">The forecast in numbers: {pluralize(view.spec.horizon, view.step)}</h3>
<button id="download">Download as CSV</button></div>
<div id="values" class="scroll" tabindex="0" role="region" aria-labelledby="numbers-title"></div>
</div><div id="family"></div><p id="extent" class="aside">{extent.strip()}</p></div></section>"""


def attention(evidence: Evidence) -> str:
    """Return the series that need a look, grouped by the reason."""
    view, parts = evidence.view, []
    for kind, reasons in evidence.attention.items():
        title, meaning = _KINDS[kind]
        items = "".join(
            f"<li>{series_link(view, row)}: {escape(why)}</li>"
            for row, why in islice(reasons.items(), _MOST_PER_KIND)
        )
        if len(reasons) > _MOST_PER_KIND:
            items += f'<li><button data-kind="{kind}">List all {len(reasons):,}</button></li>'
        parts.append(f"<h3>{title}: {len(reasons):,}</h3><p>{meaning}</p><ul>{items}</ul>")
    none = "No series is new or stopped, or used a backup model."
    if evidence.delivered.folds > 1:
        none += " None was clearly too high or too low in the tests."
    return section("What needs attention", "".join(parts) or paragraph(none), "attention")


def hierarchy(evidence: Evidence, charts: Collection[str]) -> str:
    """Return the scores by level, or nothing without a hierarchy."""
    view = evidence.view
    scores = level_scores(view)
    if scores is None:
        return ""
    rows, ranges = [], verdicts.ranges_by_level(evidence)
    for (period, level), group in scores.groupby(["period", "level"], sort=False):
        own = group.set_index("model").reindex(
            index=[view.delivered, view.spec.forecast], columns=["series", "wape", "coverage"]
        )
        (size, after, held), (_, before, _) = own.to_numpy(float).tolist()
        name = f"{level}, by {period}" if period else str(level)
        answer = ranges[name][1].answer if name in ranges else ""
        rows.append([name, f"{size:,.0f}", *map(percent, (after, before, held)), answer])
    heads = ["Level", "Series", "Typical miss", "Before adjusting", "Inside range", "Ranges held?"]
    text = (
        "<p>Forecasts were adjusted (reconciled) so that the parts add up to their totals. Totals "
        "are usually more accurate, since their parts' misses partly cancel.</p>"
    )
    body = f'{text}<div class="pair">{chart_place("levels", charts)}{table(heads, rows)}</div>'
    return section("Accuracy at each level", body, "hierarchy")


def accuracy(evidence: Evidence, charts: Collection[str]) -> str:
    """Return the verdicts on all series, and the charts of error by step and of calibration."""
    view = evidence.view
    if "steps" not in charts:
        return ""
    body = (
        '<div class="pair"><div><h3>Is it worse further ahead?</h3><p>The typical miss is all '
        "misses added up, as a share of all actual values. The simple rule is "
        f"{verdicts.simple_rule(view)}.</p>{chart_place('steps', charts)}</div>"
        "<div><h3>Are the ranges honest?</h3><p>Each line of the forecast (a quantile) promises "
        "that some share of actual values will fall below it. The closer each pair of bars, the "
        f"better.</p>{chart_place('calibration', charts)}</div></div>"
    )
    title = "How it did in the tests"
    if view.count > 1:
        title += ", over all series"
        body = f'<div class="cards">{_cards(evidence)}</div>{body}'
    return section(title, body + _folds(view), "accuracy")


def _folds(view: View) -> str:
    """The dates of each test."""
    points, rows = view.backtest, []
    origins = replace(points, taken=(*points.taken[:-1], own_name("origin", points.taken))).times
    for fold in np.unique(points["fold"])[-_MOST_FOLDS:]:
        own = points["fold"] == fold
        spans = (
            time_labels(np.array([one[own].min(), one[own].max()]))
            for one in (origins, points.times)
        )
        rows.append([str(fold), *(" to ".join(map(str, dict.fromkeys(span))) for span in spans)])
    title = "When were the last tests?" if rows[0][0] != "1" else "When were the tests?"
    heads = ["Test", "Last value seen", "Forecast and scored"]
    return f"<h3>{title}</h3>{table(heads, rows, 'worded')}"


def notes(view: View) -> str:
    """Return how the data was read, and the run's notes."""
    data, calendar = view.spec.data, view.run.trained.calendar
    zone = f" Times are on the clock of {calendar.zone}." if calendar.zone else ""
    lines = [f"Frequency: {calendar.describe()}.{zone}"]
    if (seasons := data.seasons or (1,)) != (1,):
        lines.append(f"Patterns may repeat every {' and '.join(map(str, seasons))} {view.step}s.")
    if data.known:
        lines.append(f"Taken as known in advance: {', '.join(data.known)}.")
    return section("What was assumed about the data", bullets([*lines, *view.run.notes]), "notes")


def series_link(view: View, row: int) -> str:
    """Return the button that chooses a series."""
    return f'<button data-row="{row}">{escape(view.names[row])}</button>'


def _cards(evidence: Evidence) -> str:
    return "".join(
        f'<div class="card {one.tone}"><h3>{one.question}</h3><strong>{escape(one.answer)}</strong>'
        f"{paragraph(one.reason)}</div>"
        for one in verdicts.verdicts(evidence)
    )


def chart_place(name: str, charts: Collection[str]) -> str:
    """Return the element in which the script draws one of the run's charts, if it has that one."""
    return f'<div data-chart="{name}"></div>' if name in charts else ""
