"""The result in plain words."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from manycast import listing, pluralize
from manycast_analysis.values import number
from manycast_monitor.align import Aligned
from manycast_monitor.stages import describe_stages

_HEADLINES = {
    "retrain": "Retrain.",
    "predict": "Predict again; retraining is not called for.",
    "keep": "Keep the forecast.",
    "wait": "Wait for more actuals.",
}
_DRIFTS, _MOST_SHOWN = ("forecast too low", "forecast too high", "larger errors"), 5


def describe(
    aligned: Aligned,
    advice: str,
    reason: str,
    scores: Mapping[str, float],
    series: Mapping[str, Any],
    stages: pd.DataFrame,
) -> str:
    """Return the advice, scores and flagged series as text for the terminal."""
    parts = [
        [f"{_HEADLINES[advice]} {reason}"],
        _accuracy(aligned, scores),
        describe_stages(stages),
        _drifting(aligned, series),
        _changes(aligned),
        [f"Note: {note}" for note in aligned.notes],
    ]
    return "\n\n".join("\n".join(lines) for lines in parts if lines)


def _accuracy(aligned: Aligned, scores: Mapping[str, float]) -> list[str]:
    spec = aligned.run.spec
    if not scores["points"]:
        times = aligned.table[spec.data.time_column].take([0, spec.horizon - 1]).astype(str)
        return [f"The table has no actual value for the forecast's {' to '.join(times)}."]
    share = "" if np.isnan(scores["wape"]) else f" ({scores['wape']:.1%} of the actual values)"
    lines = [
        f"Actuals are in for {scores['steps']:.0f} of {pluralize(spec.horizon, 'step')}: "
        f"{pluralize(int(scores['points']), 'value')}"
        + ("." if aligned.is_leaf.all() else ". Totals are not in these scores."),
        f"The forecast was off by {number(scores['mae'])} on average{share}.",
    ]
    for key, other in {
        "against_backtest": "in the backtest, at the same steps",
        "against_naive": "by repeating the last season (seasonal naive)",
    }.items():
        if not np.isnan(ratio := scores[key]):
            lines.append(f"  That is {_compared(ratio)} {other}.")
        if aligned.is_leaf.sum() > 1 and not np.isnan(ratio := scores[f"median_{key}"]):
            lines.append(f"  The median series had {_compared(ratio)} {other}.")
    if np.isnan(aligned.folds.actual).all():
        lines.append("  There is no backtest to compare with, so only gross drift can be found.")
    if not np.isnan(scores["outside"]):
        earlier = scores["outside_in_backtest"]
        lines.append(
            f"{scores['outside']:.0%} of the values fell outside the "
            f"{100 * (spec.quantiles[-1] - spec.quantiles[0]):.4g}% interval"
            + ("." if np.isnan(earlier) else f"; in the backtest, {earlier:.0%} did.")
        )
    return lines


def _compared(ratio: float) -> str:
    if abs(ratio - 1) < 0.01:
        return "about as much error as"
    if ratio >= 2:
        return f"{ratio:,.1f} times as much error as"
    return f"{abs(ratio - 1):.0%} {'more' if ratio > 1 else 'less'} error than"


def _drifting(aligned: Aligned, series: Mapping[str, Any]) -> list[str]:
    """Leaves first, or their totals' larger errors would crowd them out."""
    keys, rows = aligned.keys, np.flatnonzero(np.isin(series["status"], _DRIFTS))
    is_total = ~aligned.is_leaf[rows]
    rows = rows[np.lexsort([-series["mae"][rows], is_total])]
    kinds = {"series": int((~is_total).sum()), "total": int(is_total.sum())}
    counts = " and ".join(pluralize(count, kind) for kind, count in kinds.items() if count)
    lines = [f"Drifting: {counts}."] if counts else []
    for row in rows[:_MOST_SHOWN]:
        usual = series["backtest_mae"][row]
        lines.append(
            f"  {_name(keys, row)}: {series['status'][row]}, off by {number(series['mae'][row])}"
            + ("" if np.isnan(usual) else f" against {number(usual)} in the backtest")
        )
    return lines + [f"  and {len(rows) - _MOST_SHOWN:,} more"] * (len(rows) > _MOST_SHOWN)


def _changes(aligned: Aligned) -> list[str]:
    lines = []
    for title, keys in {
        "New, with no forecast": aligned.new,
        "Vanished from the data": aligned.keys[aligned.vanished],
        "Past values revised": aligned.keys[aligned.revised],
    }.items():
        if len(keys):
            names = [_name(keys, row) if row < 3 else "" for row in range(len(keys))]
            lines.append(f"{title}: {listing(names)}.")
    return lines


def _name(keys: pd.DataFrame, row: int) -> str:
    values = {name: keys[name].iloc[row] for name in keys}
    parts = [f"{name}={str(one)!r}" for name, one in values.items() if pd.notna(one) and one != ""]
    return " ".join(parts) or "the series"
