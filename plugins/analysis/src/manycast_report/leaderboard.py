"""The page's section on the models: the leaderboard, what its scores mean, and the blends."""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable, Mapping
from html import escape
from typing import Any

import numpy as np

from manycast_analysis.page import definitions, folded, section, table
from manycast_analysis.scores import meaning
from manycast_report.sections import chart_place
from manycast_report.verdicts import number, percent
from manycast_report.view import BASELINE, View

_NOT_SCORES = (
    "model",
    "difference",
    "difference_low",
    "difference_high",
    "fallbacks",
    "seconds",
    "note",
)
_INTERVALS = (
    "The difference is a model's error score minus that of the one used, so above zero is worse. "
    "Tests from other dates would give other differences. The interval says where their average "
    "is likely to lie, and if it includes zero, the gap may be chance. More tests narrow it."
)
_NO_INTERVALS = (
    "The tests give too little evidence to say how sure this ranking is. That takes at least two "
    "that do not overlap."
)


def models(view: View, charts: Collection[str]) -> str:
    """Return the leaderboard and the ensembles' weights."""
    text = f"The forecast comes from <b>{escape(view.delivered)}</b>."
    pair, listed = "", ""
    if "leaderboard" in charts:
        pair = f"<div><h3>Ranking in the tests</h3>{chart_place('leaderboard', charts)}</div>"
        text += (
            f" Every model was given the same tests, and is ranked by an error score, which is "
            f"explained under the table. The simple rule is listed as {BASELINE}."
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
        named = {f"Error score ({metric})": metric, "Typical miss (wape)": "wape", "Bias": "bias"}
        named["Inside range (coverage)"] = "coverage"
        listed = table(heads, rows, "remarked") + definitions(
            {head: meaning(name, view.run.registry) for head, name in named.items()}
        )
        if compared:
            listed += f'<p class="aside">{_INTERVALS if has_intervals else _NO_INTERVALS}</p>'
        listed += folded("Every score, and what it means", _every_score(view))
    if "weights" in charts:
        pair += f"<div><h3>What is in the blend</h3>{chart_place('weights', charts)}</div>"
    return section("The models", f'<p>{text}</p><div class="pair">{pair}</div>{listed}', "models")


def _every_score(view: View) -> str:
    board = view.run.leaderboard
    names = [name for name in board if name not in _NOT_SCORES and board[name].notna().any()]
    rows = (
        [model, *map(number, scores)]
        for model, scores in zip(board["model"], board[names].to_numpy(float), strict=True)
    )
    meanings = {str(name): meaning(str(name), view.run.registry) for name in names}
    return table(["Model", *meanings], rows) + definitions(meanings)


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
