"""What was forecast and whether to trust it, in plain words: for all series, and for each."""

from __future__ import annotations

import math
from functools import cache
from typing import Literal, NamedTuple

import numpy as np

from manycast import Ints, listing, pluralize
from manycast_analysis import values
from manycast_report.record import Evidence
from manycast_report.view import BASELINE, View, time_labels

FEW_POINTS = 30
MISS, RIVALRY, RANGES = (
    "How far off has it been?",
    "Does it beat a simple rule?",
    "Did its ranges hold?",
)
_THAT_RULE, _ROOMY = "No: it is that rule", "Yes, with room to spare"
_FEWEST_TO_FAIL = 8
_LEAST_GAIN, _LEAST_COVERAGE_GAP = 0.02, 0.05


class Verdict(NamedTuple):
    """One card: a question, its answer and the reason."""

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
    """Return the cards on all series together, or say why there is no test."""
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


def overview(evidence: Evidence) -> str:
    """Give the scores of all series together in a sentence, or nothing if there is one series."""
    view, record = evidence.view, evidence.delivered.of_leaves
    if view.count == 1 or not len(record):
        return ""
    name, shown = ("mae", number) if math.isnan(record.score("wape")) else ("wape", percent)
    text = (
        f"Over all series it was typically off by {shown(record.score(name))}, against "
        f"{shown(evidence.baseline.of_leaves.score(name))} for a simple rule"
    )
    if len(view.quantiles) > 1:
        text += f", and its {_promised(view) * 100:.4g}% ranges held {record.score('coverage'):.0%}"
        text += " of actual values"
    return f"{text}."


def verdicts_by_series(evidence: Evidence, rows: Ints) -> tuple[list[int], list[list[Verdict]]]:
    """Return each series' place among the distinct sets of cards, and those sets.

    Series share a set, so it leaves their figures as `{miss}`, `{rule}`, `{tested}`, `{inside}`
    and `{share}`, for the page's script to fill in.
    """
    ours = evidence.delivered
    if not len(ours.of_leaves):
        return [0] * len(rows), [verdicts(evidence)]
    is_the_rule = _rivalry(evidence).answer == _THAT_RULE
    columns = ours.points_by_series, ours.inside_by_series, ours.wape_by_series

    @cache
    def cards(tested: int, inside: int, side: int | None) -> int:
        own = _of_one(evidence.view, tested, inside, side, is_the_rule)
        return distinct.setdefault(own, len(distinct))

    distinct: dict[tuple[Verdict, ...], int] = {}
    places = [
        cards(tested, inside, _side(own, rival) if math.isfinite(own + rival) else None)
        for tested, inside, own, rival in zip(
            *(one[rows].tolist() for one in (*columns, evidence.baseline.wape_by_series)),
            strict=True,
        )
    ]
    return places, list(map(list, distinct))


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
    question, average = MISS, number(record.score("mae"))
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
    view, question = evidence.view, RIVALRY
    ours, theirs = evidence.delivered.of_leaves, evidence.baseline.of_leaves
    rule = f"{simple_rule(view).capitalize()} (seasonal naive)"
    entry = (view.spec.models or {}).get(str(view.spec.forecast))
    misses = [one.forecast.median(view.spec.quantiles)[:, 0] - one.actual for one in (ours, theirs)]
    is_same = len(ours) == len(theirs) and np.allclose(misses[0], misses[1], 1e-3, 0)
    if is_same and (entry is None or entry.use == BASELINE):
        return Verdict(question, _THAT_RULE, f"{rule} is all that it does.", "unsure")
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


def _of_one(
    view: View, tested: int, inside: int, side: int | None, is_the_rule: bool
) -> tuple[Verdict, ...]:
    """One series' cards. `side` is from `_side`, or None where every actual value was zero."""
    if not tested:
        reason = "This series has no actual value in the tests, so nothing says how it may do."
        return (Verdict("Can it be trusted?", "Not tested", reason, "unsure"),)
    if side is None:
        miss = Verdict(MISS, "No percentage", "Every actual value in its tests was zero.")
        rivalry = Verdict(RIVALRY, "Cannot tell", "There were only zeros to forecast.", "unsure")
    else:
        reason = "That is its misses added up, as a share of its {tested} in the tests."
        miss = Verdict(MISS, "Typically by {miss}", reason)
        reason = f"{simple_rule(view).capitalize()} was typically off by {{rule}}."
        if is_the_rule and not side:
            rivalry = Verdict(RIVALRY, _THAT_RULE, reason, "unsure")
        elif not side:
            rivalry = Verdict(RIVALRY, "About the same", reason, "unsure")
        elif tested < FEW_POINTS:
            rivalry = Verdict(RIVALRY, f"So far, {'yes' if side > 0 else 'no'}", reason, "unsure")
        elif side > 0:
            rivalry = Verdict(RIVALRY, "Yes", reason, "good")
        else:
            rivalry = Verdict(RIVALRY, "No", reason, "bad")
    if len(view.quantiles) == 1:
        return miss, rivalry, Verdict(RANGES, "It has no range", "It has only one quantile.")
    counted = "{inside} of its {tested} ({share})"
    return miss, rivalry, range_verdict(view, inside / tested, tested, counted)


def _ranges(evidence: Evidence) -> Verdict:
    view, record = evidence.view, evidence.delivered.of_leaves
    levels = list(view.quantiles)
    if len(levels) == 1:
        below = percent(record.shares_below()[0][0])
        reason = f"{below} of actual values fell below its only line, the {levels[0]:g} quantile."
        return Verdict(RANGES, "It has no range", reason)
    held = record.score("coverage")
    verdict = range_verdict(view, held, len(record), f"{held:.0%} of actual values")
    if verdict.answer == _ROOMY and np.mean(record.actual == 0) > levels[0]:
        verdict = verdict._replace(
            reason=f"{verdict.reason} Many values are zero, which raises that share."
        )
    failed = [
        f"{share:.0%} at the level {level}"
        for level, (share, own) in ranges_by_level(evidence).items()
        if own.tone == "bad" and level != view.levels[0]
    ]
    if failed and verdict.tone != "bad":
        reason = f"{verdict.reason} But the totals' ranges held only {listing(failed)}."
        return Verdict(RANGES, "Not for the totals", reason, "unsure")
    return verdict


def ranges_by_level(evidence: Evidence) -> dict[str, tuple[float, Verdict]]:
    """Return each tested level's share of actual values inside the range, and its verdict."""
    view, record, found = evidence.view, evidence.delivered, {}
    for level in view.level_columns if len(view.quantiles) > 1 else ():
        own = view.levels == level
        if tested := int(record.points_by_series[own].sum()):
            held = record.inside_by_series[own].sum() / tested
            found[level] = held, range_verdict(view, held, tested, f"{held:.0%} of actual values")
    return found


def range_verdict(view: View, held: float, tested: int, counted: str) -> Verdict:
    """Judge the share of `tested` actual values that a range held. `counted` names those."""
    promised = _promised(view)
    reason = f"{counted} fell inside the range, which is meant to hold {promised * 100:.4g}%."
    error = math.sqrt(promised * (1 - promised) / tested)
    if tested < FEW_POINTS:
        # Few values cannot show that a range holds, but they can show that it is far too narrow.
        if tested >= _FEWEST_TO_FAIL and held < promised - 3 * error:
            return Verdict(RANGES, "So far, no", f"{reason} Expect more surprises.", "bad")
        return Verdict(RANGES, "Too few tests to say", reason, "unsure")
    allowed = max(_LEAST_COVERAGE_GAP, 2 * error)
    if held < promised - allowed:
        return Verdict(RANGES, "No: too narrow", f"{reason} Expect more surprises.", "bad")
    if held > promised + allowed:
        return Verdict(RANGES, _ROOMY, reason, "good")
    if held < promised - _LEAST_COVERAGE_GAP:
        return Verdict(RANGES, "Roughly", f"{reason} The gap may be chance.", "unsure")
    return Verdict(RANGES, "Yes", reason, "good")


def _promised(view: View) -> float:
    return max(view.quantiles) - min(view.quantiles)
