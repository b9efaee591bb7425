"""The page's sections as HTML. All text from the run goes through `escape`."""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable, Mapping
from dataclasses import replace
from html import escape
from itertools import islice
from typing import Any

import numpy as np

from manycast import pluralize
from manycast_analysis.page import bullets, table
from manycast_analysis.values import own_name
from manycast_report import verdicts
from manycast_report.catalogue import Catalogue
from manycast_report.charts import level_scores
from manycast_report.record import Evidence
from manycast_report.verdicts import number, percent
from manycast_report.view import BASELINE, View, time_labels

_MOST_PER_KIND, _MOST_FOLDS = 5, 12
_KINDS = {
    "flagged": ("Unusual history", "Check these first. The most volume is at stake at the top."),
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
_INTERVALS = (
    "The difference is a model's error score minus that of the one used, so above zero is worse. "
    "Tests from other dates would give other differences. The interval says where their average "
    "is likely to lie, and if it includes zero, the gap may be chance. More tests narrow it."
)
_NO_INTERVALS = (
    "The tests give too little evidence to say how sure this ranking is. That takes at least two "
    "that do not overlap."
)


def summary(evidence: Evidence) -> str:
    """Return the first screen: what was forecast, and whether to trust it."""
    view = evidence.view
    cards = "".join(
        f'<div class="card {one.tone}"><h2>{one.question}</h2><strong>{escape(one.answer)}</strong>'
        f"<p>{escape(one.reason)}</p></div>"
        for one in verdicts.verdicts(evidence)
    )
    flagged = len(set().union(*evidence.attention.values()))
    link = f"{pluralize(flagged, 'series')} {'needs' if flagged == 1 else 'need'} attention"
    return (
        f"<header><h1>Forecast of {escape(view.target)}</h1>"
        f'<p id="subject">{escape(verdicts.subject(view))} {verdicts.basis(evidence)} '
        + (f'<a href="#attention">{link}</a>.' if flagged else "")
        + f'</p><div class="cards">{cards}</div></header>'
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
            f"To stay small, this page charts {shown.charted:,} of {view.count:,} series: {kinds}. "
            f"Search covers {listed} of them, and forecast.csv has every forecast."
        )
    if view.history is None:
        extent += " This run was saved without its history, so only tested values are drawn."
    no_finder = " hidden" if view.count == 1 else ""
    no_filter = " hidden" if len(options) == 1 else ""
    return f"""<section id="explorer" data-step="{view.step}">
<div id="viewer"><h2 id="name"></h2><p id="facts"></p><p id="reasons"></p>
<div id="fan"></div>
<p id="uncharted" hidden>This page has no chart of this series. Its forecast is in forecast.csv,
and <code>run.plot(series)</code> draws it in Python.</p>
<noscript>The charts need JavaScript.</noscript>
<p id="extent" class="aside">{extent.strip()}</p><div id="family"></div></div>
<div id="finder"{no_finder}>
<input id="search" type="search" placeholder="Search series" aria-label="Search series">
<select id="filter" aria-label="Show"{no_filter}>{choices}</select>
<div id="results" class="scroll"></div><p id="found" class="aside" aria-live="polite"></p>
</div></section>"""


def attention(evidence: Evidence) -> str:
    """Return the series that need a look, grouped by the reason."""
    view, parts = evidence.view, []
    for kind, reasons in evidence.attention.items():
        title, meaning = _KINDS[kind]
        items = "".join(
            f'<li><button data-row="{row}">{escape(view.names[row])}</button>: {escape(why)}</li>'
            for row, why in islice(reasons.items(), _MOST_PER_KIND)
        )
        if len(reasons) > _MOST_PER_KIND:
            items += f'<li><button data-kind="{kind}">List all {len(reasons):,}</button></li>'
        parts.append(f"<h3>{title}: {len(reasons):,}</h3><p>{meaning}</p><ul>{items}</ul>")
    none = "No series is new or stopped, or used a backup model."
    if evidence.delivered.folds > 1:
        none += " None was clearly too high or too low in the tests."
    return section("attention", "What needs attention", "".join(parts) or f"<p>{none}</p>")


def hierarchy(view: View, charts: Collection[str]) -> str:
    """Return the scores by level, or nothing without a hierarchy."""
    scores = level_scores(view)
    if scores is None:
        return ""
    rows = []
    for (period, level), group in scores.groupby(["period", "level"], sort=False):
        own = group.set_index("model").reindex(
            index=[view.delivered, view.spec.forecast], columns=["series", "wape", "coverage"]
        )
        (size, after, held), (_, before, _) = own.to_numpy(float).tolist()
        name = f"{level}, by {period}" if period else str(level)
        rows.append([name, number(size), percent(after), percent(before), percent(held)])
    heads = ["Level", "Series", "Typical miss", "Before adjusting", "Inside range"]
    text = (
        "<p>Forecasts were adjusted (reconciled) so that the parts add up to their totals. Totals "
        "are usually more accurate, since their parts' misses partly cancel.</p>"
    )
    body = f'{text}<div class="pair">{_chart("levels", charts)}{table(heads, rows)}</div>'
    return section("hierarchy", "Accuracy at each level", body)


def accuracy(view: View, charts: Collection[str]) -> str:
    """Return the charts of error by step and of calibration, or nothing without a backtest."""
    if "steps" not in charts:
        return ""
    body = (
        '<div class="pair"><div><h3>Is it worse further ahead?</h3><p>The typical miss is all '
        "misses added up, as a share of all actual values. The simple rule is "
        f"{verdicts.simple_rule(view)}.</p>{_chart('steps', charts)}</div>"
        "<div><h3>Are the ranges honest?</h3><p>Each line of the forecast (a quantile) promises "
        "that some share of actual values will fall below it. The closer each pair of bars, the "
        f"better.</p>{_chart('calibration', charts)}</div></div>"
    )
    return section("accuracy", "How it did in the tests", body + _folds(view))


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


def models(view: View, charts: Collection[str]) -> str:
    """Return the leaderboard and the ensembles' weights."""
    text = f"The forecast comes from <b>{escape(view.delivered)}</b>."
    pair, listed = "", ""
    if "leaderboard" in charts:
        pair = f"<div><h3>Ranking in the tests</h3>{_chart('leaderboard', charts)}</div>"
        text += (
            f" Every model was given the same tests, and is ranked by an error score named "
            f"<code>{escape(view.spec.metric)}</code>. The simple rule is listed as {BASELINE}."
        )
        metric = view.spec.metric
        if not view.leaves.all():
            text += " Totals are not in these scores"
            text += ", except the error score." if metric == "wrmsse" else "."
        compared = "difference" in view.run.leaderboard and len(view.run.leaderboard) > 1
        has_intervals = compared and view.run.leaderboard["difference_low"].notna().any()
        rows = [
            [
                f"{one['model']}{' (used)' if one['model'] == view.delivered else ''}",
                number(one[metric]),
                *(_comparison(one, view.delivered) if has_intervals else ()),
                percent(one["wape"]),
                _lean(one["bias"]),
                percent(one["coverage"] if len(view.quantiles) > 1 else np.nan),
                one["note"],
            ]
            for one in view.run.leaderboard.to_dict("records")
        ]
        heads = ["Model", "Error score"]
        heads += ["Difference (95% interval)", "Against the one used"] if has_intervals else []
        heads += ["Typical miss", "Bias", "Inside range", "Remarks"]
        listed = table(heads, rows, "remarked")
        if compared:
            listed += f'<p class="aside">{_INTERVALS if has_intervals else _NO_INTERVALS}</p>'
    if "weights" in charts:
        pair += f"<div><h3>What is in the blend</h3>{_chart('weights', charts)}</div>"
    return section("models", "The models", f'<p>{text}</p><div class="pair">{pair}</div>{listed}')


def notes(view: View) -> str:
    """Return how the data was read, and the run's notes."""
    data, calendar = view.spec.data, view.run.trained.calendar
    zone = f" Times are on the clock of {calendar.zone}." if calendar.zone else ""
    lines = [f"Frequency: {calendar.describe()}.{zone}"]
    if (seasons := data.seasons or (1,)) != (1,):
        lines.append(f"Patterns may repeat every {' and '.join(map(str, seasons))} {view.step}s.")
    if data.known:
        lines.append(f"Taken as known in advance: {', '.join(data.known)}.")
    return section("notes", "What was assumed about the data", bullets([*lines, *view.run.notes]))


def _comparison(row: Mapping[Hashable, Any], delivered: str) -> list[str]:
    """One leaderboard row's difference from the delivered model: in figures, and in words."""
    ends = row["difference"], row["difference_low"], row["difference_high"]
    if np.isnan(ends).any():
        return ["", ""] if row["model"] == delivered else ["-", "-"]
    # Two digits of the interval's width are all that mean anything.
    decimals = max(1 - math.floor(math.log10(ends[2] - ends[1])), 0)
    gap, low, high = (f"{end:+,.{decimals}f}" for end in ends)
    verdict = "worse" if ends[1] > 0 else "better" if ends[2] < 0 else "cannot tell"
    return [f"{gap} ({low} to {high})", verdict]


def _lean(bias: float) -> str:
    if not np.isfinite(bias) or abs(bias) < 0.0005:
        return "-" if np.isnan(bias) else "even"
    return f"{percent(abs(bias))} too {'high' if bias > 0 else 'low'}"


def section(key: str, title: str, body: str) -> str:
    """Return one box of the page. `title` and `body` are HTML."""
    return f'<section id="{key}"><h2>{title}</h2>{body}</section>'


def _chart(name: str, charts: Collection[str]) -> str:
    return f'<div data-chart="{name}"></div>' if name in charts else ""
