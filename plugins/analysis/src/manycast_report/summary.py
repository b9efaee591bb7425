"""`run.to_html`: a run's headline, chart and leaderboard, as a notebook shows them.

It has no script, so it also shows in a notebook that is not trusted or not running.
"""

from __future__ import annotations

from collections.abc import Iterator
from html import escape
from typing import Any

import numpy as np
from numpy.typing import NDArray

from manycast import Floats, Run
from manycast_analysis.page import bullets, folded, table
from manycast_analysis.scores import meaning
from manycast_analysis.style import BLUE
from manycast_report import verdicts
from manycast_report.fan import Fan
from manycast_report.record import Evidence
from manycast_report.verdicts import number, percent
from manycast_report.view import View, time_labels

_WIDTH, _HEIGHT, _LEFT, _MARGIN = 720, 240, 64, 24
_HORIZONS_BACK, _FEWEST_BACK = 4, 36


def to_html(run: Run) -> str:
    """Return the headline, a chart of the top total or the largest series, and the leaderboard."""
    view = View(run)
    evidence = Evidence(view)
    headline = [
        escape(verdicts.subject(view)),
        verdicts.basis(evidence),
        verdicts.overview(evidence),
    ]
    notes = folded(f"Notes ({len(run.notes)})", bullets(run.notes)) if run.notes else ""
    return f"<div><p>{' '.join(headline)}</p>{_chart(view)}{_leaderboard(view)}{notes}</div>"


def _leaderboard(view: View) -> str:
    board, metric = view.run.leaderboard, view.spec.metric
    if board["mae"].isna().all():
        return "<p>It was not tested on the past, so there is no leaderboard.</p>"
    shares = [name for name in ("wape", "bias", "coverage") if name != metric and name in board]
    rows = [
        [
            one["model"] + " (used)" * (one["model"] == view.delivered),
            number(one[metric]),
            *(percent(one[name]) for name in shares),
        ]
        for one in board.to_dict("records")
    ]
    legend = f"<p><small>{escape(f'{metric}: {meaning(metric, view.run.registry)}')}</small></p>"
    return table(["model", metric, *shares], rows) + legend


def _chart(view: View) -> str:
    """The latest history, the forecast and its intervals, in SVG."""
    row, fan = int(view.order[0]), Fan(view)
    pieces = fan.pieces(np.array([row]))[row]
    if not (forecast := pieces.get("forecast")):
        return ""
    back = max(_HORIZONS_BACK * view.spec.horizon, _FEWEST_BACK)
    history = pieces.get("history", {"x": forecast["x"][:0], "actual": np.empty(0)})
    times, actual = np.append(history["x"][-back:], forecast["x"]), history["actual"][-back:]
    values = np.concatenate([actual, *(forecast[name] for name in view.spec.forecast_columns)])
    low, high = np.nanmin(values), np.nanmax(values)
    # By step, so that closed hours and days leave no holes.
    past, ahead = np.split(np.linspace(_LEFT, _WIDTH - _MARGIN, len(times)), [len(actual)])

    def height(own: Floats) -> Floats:
        return np.interp(own, [low, high + (high == low)], [_HEIGHT - _MARGIN, _MARGIN])

    shapes = []
    for band in fan.bands:
        lower, upper = (height(forecast[view.quantiles[level]]) for level in band)
        outline = _path(np.append(ahead, ahead[::-1]), np.append(lower, upper[::-1]))
        shapes.append(f'<path d="{outline}Z" fill="{BLUE}" stroke="{BLUE}" opacity=".2"/>')
    for x, y, colour in (past, actual, "currentColor"), (ahead, forecast["mean"], BLUE):
        style = f'fill="none" stroke="{colour}" stroke-width="2" stroke-linecap="round"'
        shapes.append(f'<path d="{_path(x, height(y))}" {style}/>')
    title = view.names[row] if view.count > 1 else view.target
    if fan.bands:
        title += f", with its {100 * (fan.bands[0][1] - fan.bands[0][0]):.4g}% range"
    shapes += [_text(_LEFT, 14, title, "start"), *_time_axis(times)]
    levels = np.linspace(low, high, 3)
    shapes += (
        _text(_LEFT - 8, y + 4, number(at), "end")
        for at, y in zip(levels, height(levels), strict=True)
    )
    return (
        f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" style="width:100%;max-width:{_WIDTH}px" role="img" '
        f'aria-label="{escape(title)}" font-size="12" fill="currentColor">{"".join(shapes)}</svg>'
    )


def _path(x: Floats, y: Floats) -> str:
    """A line that breaks at gaps. Each stretch starts with a dot, so that a lone value shows."""
    starts = np.append(True, np.isnan(y[:-1]))
    return "".join(
        f"M{across:.1f} {down:.1f}h0" if start else f"L{across:.1f} {down:.1f}"
        for across, down, start in zip(x, y, starts, strict=True)
        if not np.isnan(down)
    )


def _time_axis(times: NDArray[Any]) -> Iterator[str]:
    first, last = time_labels(times[[0, -1]])
    yield _text(_LEFT, _HEIGHT - 6, str(first), "start")
    yield _text(_WIDTH - _MARGIN, _HEIGHT - 6, str(last), "end")


def _text(x: float, y: float, text: str, anchor: str) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(text)}</text>'
