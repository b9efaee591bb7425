"""What a user should be told about a forecast, grouped and counted."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from manycast.adapt.categories import Vocabulary, labels_in
from manycast.data.read import Data
from manycast.engine.leaderboard import shortfalls
from manycast.engine.ledger import Settled
from manycast.engine.orders import SAMPLED
from manycast.engine.origins import Origin
from manycast.engine.pipeline import Learned, Training
from manycast.engine.plan import YARDSTICK, Plan
from manycast.errors import counted, listing
from manycast.groups import groups_of
from manycast.panel import Panel


def score_notes(plan: Plan, leaderboard: pd.DataFrame) -> list[str]:
    losses = dict(zip(leaderboard["model"], leaderboard[plan.spec.metric], strict=True))
    return [
        f"In the backtest ({plan.spec.metric}), {plan.delivered} {remark}."
        for remark in shortfalls(plan.nodes[plan.delivered], losses)
    ]


def with_totals_named(leaderboard: pd.DataFrame, leaves: Plan, totals: Plan) -> pd.DataFrame:
    """The leaderboard, saying which rows' totals are another model's."""
    borrowed = leaderboard["model"].isin(leaves.nodes.keys() - totals.nodes.keys())
    remarks = np.where(borrowed, f"totals by {totals.delivered}", "")
    both = zip(leaderboard["note"], remarks.tolist(), strict=True)
    return leaderboard.assign(note=["; ".join(filter(None, pair)) for pair in both])


def _unscored(training: Training, folds: int) -> list[str]:
    """The models that were fitted, but too late for the backtest that was asked for."""
    scored = training.ledger.results[0] if training.ledger.results else {}
    return [name for name in training.plan.nodes if folds and name not in scored]


def with_unfinished(
    leaderboard: pd.DataFrame, asked: Plan, training: Training, folds: int
) -> pd.DataFrame:
    """The leaderboard, with a row and a remark for each model that `time_limit` touched."""
    used, unscored = training.plan.nodes, _unscored(training, folds)
    remarks = dict.fromkeys(unscored, "not scored: out of time")
    for name, node in asked.nodes.items():
        if name not in used:
            remarks[name] = "left out: out of time"
        elif lost := [member for member in node.members if member not in used]:
            without = f"without {', '.join(lost)}"
            remarks[name] = f"{without}; {remarks[name]}" if name in remarks else without
    absent = [name for name in remarks if name not in set(leaderboard["model"])]
    board = leaderboard.reindex(range(len(leaderboard) + len(absent)))
    board["model"] = [*leaderboard["model"], *absent]
    board["note"] = [
        "; ".join(filter(None, [remarks.get(name), note]))
        for name, note in zip(board["model"], board["note"].fillna(""), strict=True)
    ]
    board = board.fillna({"fallbacks": 0, "seconds": 0.0})
    return board.astype({"fallbacks": leaderboard["fallbacks"].dtype})


def time_notes(asked: Plan, training: Training, folds: int) -> list[str]:
    plan, notes = training.plan, []
    dropped = asked.nodes.keys() - plan.nodes.keys()
    limit = f"`time_limit` ({asked.spec.time_limit:g} s)"
    if lost := [name for name in asked.spec.models or {} if name in dropped]:
        notes.append(f"Left out, not finished within {limit}: {', '.join(lost)}.")
    if plan.delivered != asked.delivered:
        which = "the simplest model" if plan.delivered == YARDSTICK else "the best that did"
        notes.append(
            f"{asked.delivered} did not finish in time, so the forecast is that of "
            f"{plan.delivered}, {which}. Allow more time, or declare a quicker model first."
        )
    if 0 < (done := len(training.ledger.folds)) < folds:
        notes.append(f"Scored on {done} of {counted(folds, 'fold')}, to keep within {limit}.")
    if unscored := _unscored(training, folds):
        notes.append(
            f"Not backtested within {limit}, so with no score, calibration or learned weights: "
            f"{', '.join(unscored)}."
        )
    return notes


def forecast_notes(
    plan: Plan, data: Data, origin: Origin, settled: Mapping[str, Settled], new: Sequence[int]
) -> list[str]:
    notes = []
    for what, rows in {
        "New": new,
        "Stopped, so not forecast": np.flatnonzero(data.stopped).tolist(),
    }.items():
        if len(rows):
            notes.append(f"{what}: {counted(len(rows), 'series')} ({_names(data.history, rows)}).")
    if empty := int((origin.history.observed == 0).sum()):
        notes.append(f"With no history, so forecast from the others: {counted(empty, 'series')}.")
    notes += fallback_notes(plan, origin, settled)
    feeding = plan.feeding(plan.delivered)
    if clipped := int(np.any([settled[node.name].clipped for node in feeding], axis=0).sum()):
        notes.append(
            f"Held within the stated bounds: {counted(clipped, 'series')}."
            if plan.spec.data.bounds
            else f"Held at zero, having never been negative: {counted(clipped, 'series')}. "
            "`bounds: [null, null]` lifts that."
        )
    return notes


def fallback_notes(plan: Plan, origin: Origin, settled: Mapping[str, Settled]) -> list[str]:
    notes = []
    for node in plan.feeding(plan.delivered):
        failures = settled[node.name].forecast.failures
        failures = {row: why for row, why in failures.items() if origin.history.observed[row]}
        if node.fallback and failures:
            reasons = [
                f"{count:,} {why}" for why, count in Counter(failures.values()).most_common()
            ]
            notes.append(
                f"{node.name}: {len(failures):,} of {counted(len(origin.rows), 'series')} used "
                f"{node.fallback} ({listing(reasons)}), "
                f"such as {origin.history.name(min(failures))}."
            )
    return notes


def sample_notes(learned: Mapping[str, Learned]) -> list[str]:
    notes = []
    for name, own in learned.items():
        groups = own.details.get("groups")
        fits = groups.values() if isinstance(groups, dict) else [own.details]
        sizes = [one.get(SAMPLED) for one in fits if isinstance(one, dict)]
        if total := sum(size for size in sizes if isinstance(size, int)):
            notes.append(f"{name} was fitted on a random sample of {counted(total, 'series')}.")
    return notes


def new_group_notes(plan: Plan, origin: Origin, learned: Mapping[str, Learned]) -> list[str]:
    notes = []
    observed = origin.history.tail(0).take(np.flatnonzero(origin.history.observed))
    for node in plan.delivering():
        fitted = {part.group for part in learned[node.name].parts}
        if new := [group for group in groups_of(observed, node.by) if group not in fitted]:
            notes.append(
                f"{node.name}: the run has no model for {counted(len(new), 'group')} of "
                f"{', '.join(node.by)} ({listing(new)}), so one was fitted now where possible."
            )
    return notes


def unseen_label_notes(origin: Origin, vocabulary: Vocabulary) -> list[str]:
    history, notes = origin.history, []
    columns = {**history.known, **history.past, **history.static}
    for name, seen in vocabulary.items():
        used = set(labels_in(columns[name], history.categories[name]))
        if name in origin.future.known:
            used.update(labels_in(origin.future.known[name].ravel(), history.categories[name]))
        if unseen := sorted(used.difference(seen)):
            notes.append(
                f"{name!r} has labels that the models were not fitted on, taken as missing: "
                f"{listing([repr(label) for label in unseen])}."
            )
    return notes


def _names(history: Panel, rows: Sequence[int]) -> str:
    names = [history.name(row).removeprefix("series ") for row in rows[:3]]
    return listing(names + [""] * (len(rows) - 3))
