"""What a user should be told about a forecast, grouped and counted."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from manycast.adapt.categories import Vocabulary, labels_in
from manycast.data.read import Data
from manycast.engine.groups import groups_of
from manycast.engine.leaderboard import shortfalls
from manycast.engine.ledger import Settled
from manycast.engine.origins import Origin
from manycast.engine.pipeline import Learned
from manycast.engine.plan import Plan
from manycast.errors import counted, listing
from manycast.panel import Panel


def score_notes(plan: Plan, leaderboard: pd.DataFrame) -> list[str]:
    losses = dict(zip(leaderboard["model"], leaderboard[plan.spec.metric], strict=True))
    return [
        f"In the backtest ({plan.spec.metric}), {plan.delivered} {remark}."
        for remark in shortfalls(plan.nodes[plan.delivered], losses)
    ]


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
    feeding = plan.feeding(plan.delivered)
    for node in feeding:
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
    if clipped := int(np.any([settled[node.name].clipped for node in feeding], axis=0).sum()):
        notes.append(
            f"Held within the stated bounds: {counted(clipped, 'series')}."
            if plan.spec.data.bounds
            else f"Held at zero, having never been negative: {counted(clipped, 'series')}. "
            "`bounds: [null, null]` lifts that."
        )
    return notes


def new_group_notes(plan: Plan, origin: Origin, learned: Mapping[str, Learned]) -> list[str]:
    notes = []
    observed = origin.history.take(np.flatnonzero(origin.history.observed))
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
