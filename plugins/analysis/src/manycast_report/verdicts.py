"""The first screen: what was forecast and whether to trust it, in plain words."""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

import numpy as np

from manycast import pluralize
from manycast_analysis import values
from manycast_report.record import Evidence
from manycast_report.view import BASELINE, View, time_labels

FEW_POINTS = 30
_LEAST_GAIN, _LEAST_COVERAGE_GAP = 0.02, 0.05


class Verdict(NamedTuple):
    """One card of the first screen: a question, its answer and the reason."""

    question: str
    answer: str
    reason: str
    tone: Literal["good", "bad", "unsure", "plain"] = "plain"


def subject(view: View) -> str:
    """Say what was forecast."""
    active = view.account("status") != "stopped"
    what = view.target
    if view.count > 1:
        what += f" for {pluralize(int((active & view.leaves).sum()), 'series')}"
    if totals := int((active & ~view.leaves).sum()):
        what += f" and {pluralize(totals, 'total')}"
    times = np.unique(view.forecast.times)
    labels = time_labels(times)
    span = f"{labels[0]} to {labels[-1]}" if len(labels) > 1 else f"{labels[0]}"
    ahead = f"{pluralize(view.spec.horizon, view.step)} ahead"
    if view.step == "step" and view.run.trained.calendar.unit != "integer":
        ahead += f" ({view.run.trained.calendar.describe()})"
    if len(times) > view.spec.horizon:
        return f"This forecasts {what}, {ahead} of each one's last value, within {span}."
    return f"This forecasts {what}, {ahead}: {span}."


def basis(evidence: Evidence) -> str:
    """Say how the forecast was backtested, or nothing if it was not."""
    record = evidence.delivered.of_leaves
    if not len(record):
        return ""
    text = (
        f"It was tested by forecasting from {pluralize(record.folds, 'earlier date')} and "
        f"comparing with {pluralize(len(record), 'actual value')}."
    )
    return text + (" That is few, so take these as rough." if len(record) < FEW_POINTS else "")


def verdicts(evidence: Evidence) -> list[Verdict]:
    """Return the cards on accuracy, the baseline and the intervals, or say why there is no test."""
    if len(evidence.delivered.of_leaves):
        return [_miss(evidence), _rivalry(evidence), _ranges(evidence)]
    cause = "There was too little history to test it on the past"
    if not evidence.view.spec.backtest.folds:
        cause = "It was not tested on the past (the spec has folds: 0)"
    reason = (
        f"{cause}, so nothing here says how far off it may be, whether it beats a simple rule, or "
        "whether its ranges hold."
    )
    return [Verdict("Can it be trusted?", "Not tested", reason, "unsure")]


def simple_rule(view: View) -> str:
    """Describe the seasonal naive baseline in plain words."""
    season = (view.spec.data.seasons or (1,))[0]
    if season == 1:
        return "repeating the last value"
    return f"repeating what happened {pluralize(season, view.step)} earlier"


def number(value: float) -> str:
    """Format a number, or a dash if it is not finite."""
    return values.number(value) if math.isfinite(value) else "-"


def percent(share: float) -> str:
    """Format a share as a percentage, or a dash if it is not finite."""
    if not math.isfinite(share):
        return "-"
    return f"{share:,.0%}" if abs(share) >= 0.995 or share == 0 else f"{share:.1%}"


def _miss(evidence: Evidence) -> Verdict:
    view, record = evidence.view, evidence.delivered.of_leaves
    question, average = "How far off has it been?", number(record.score("mae"))
    each = f"per {view.step}" if view.count == 1 else f"per series and {view.step}"
    if math.isnan(wape := record.score("wape")):
        reason = f"That is the average miss {each}. Every actual value in the tests was zero."
        return Verdict(question, f"Typically by {average}", reason)
    size = number(float(np.abs(record.actual).mean()))
    reason = f"It missed by {average} on average {each}, where actual values averaged {size}."
    if (top := view.grand_total) is not None:
        whole = float(evidence.delivered.wape_by_series[top])
        reason += f" The grand total was off by {percent(whole)}." if math.isfinite(whole) else ""
    return Verdict(question, f"Typically by {percent(wape)}", reason)


def _rivalry(evidence: Evidence) -> Verdict:
    """Yes or no only where the typical miss and the leaderboard's metric agree."""
    view, question = evidence.view, "Does it beat a simple rule?"
    ours, theirs = evidence.delivered.of_leaves, evidence.baseline.of_leaves
    rule = f"{simple_rule(view).capitalize()} (seasonal naive)"
    entry = (view.spec.models or {}).get(str(view.spec.forecast))
    misses = [one.forecast.median(view.spec.quantiles)[:, 0] - one.actual for one in (ours, theirs)]
    is_same = len(ours) == len(theirs) and np.allclose(misses[0], misses[1], 1e-3, 0)
    if is_same and (entry is None or entry.use == BASELINE):
        return Verdict(question, "No: it is that rule", f"{rule} is all that it does.", "unsure")
    own_miss, their_miss = ours.score("mae"), theirs.score("mae")
    size = number(their_miss) if math.isnan(wape := theirs.score("wape")) else percent(wape)
    reason = f"{rule} was typically off by {size}."
    scores = view.run.leaderboard.set_index("model")[view.spec.metric]
    own, rival = float(scores.get(view.delivered, np.nan)), float(scores.get(BASELINE, np.nan))
    by_miss = _side(own_miss, their_miss)
    by_metric = _side(own, rival) if math.isfinite(own + rival) else by_miss
    if by_miss != by_metric:
        outcome = ("worse", "about as well", "better")[by_metric + 1]
        reason += f" By the score that ranks the models, this forecast did {outcome}."
        return Verdict(question, "Not clearly", reason, "unsure")
    if not by_miss:
        return Verdict(question, "About the same", reason, "unsure")
    if by_miss > 0 and (top := view.grand_total) is not None:
        whole = float(evidence.baseline.wape_by_series[top])
        if _side(float(evidence.delivered.wape_by_series[top]), whole) < 0:
            reason += f" But it was off by only {percent(whole)} for the grand total."
            return Verdict(question, "Yes, but not in total", reason, "unsure")
    if len(ours) < FEW_POINTS:
        return Verdict(question, "So far, yes" if by_miss > 0 else "So far, no", reason, "unsure")
    # Runs saved by earlier releases have no interval, and nor have those with a single fold.
    ends = ["difference_low", "difference_high"]
    board = view.run.leaderboard.set_index("model")
    [[low, high]] = board.reindex(index=[BASELINE], columns=ends).to_numpy(float)
    if low <= 0 <= high:
        reason += " The gap varied enough between tests that it may be chance."
    if by_miss > 0:
        return Verdict(question, "Yes", reason, "good")
    return Verdict(question, "No", reason, "bad")


def _side(own: float, rival: float) -> int:
    """1 if a loss is clearly below its rival's, -1 if clearly above, and otherwise 0."""
    margin = _LEAST_GAIN * abs(rival)
    return (own < rival - margin) - (own > rival + margin)


def _ranges(evidence: Evidence) -> Verdict:
    record, levels = evidence.delivered.of_leaves, list(evidence.view.quantiles)
    question = "Did its ranges hold?"
    if len(levels) == 1:
        below = percent(record.shares_below()[0][0])
        reason = f"{below} of actual values fell below its only line, the {levels[0]:g} quantile."
        return Verdict(question, "It has no range", reason)
    promised, held = levels[-1] - levels[0], record.score("coverage")
    reason = (
        f"{held:.0%} of actual values fell inside the forecast's range, which is meant to hold "
        f"{promised * 100:.4g}% of them."
    )
    if len(record) < FEW_POINTS:
        return Verdict(question, "Too few tests to say", reason, "unsure")
    chance = 2 * math.sqrt(promised * (1 - promised) / len(record))
    allowed = max(_LEAST_COVERAGE_GAP, chance)
    if held < promised - allowed:
        return Verdict(question, "No: too narrow", f"{reason} Expect more surprises.", "bad")
    if held > promised + allowed:
        if np.mean(record.actual == 0) > levels[0]:
            reason += " Many values are zero, which raises that share."
        return Verdict(question, "Yes, with room to spare", reason, "good")
    if abs(held - promised) > _LEAST_COVERAGE_GAP:
        return Verdict(question, "Roughly", f"{reason} The gap may be chance.", "unsure")
    return Verdict(question, "Yes", reason, "good")
