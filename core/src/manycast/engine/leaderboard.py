"""Scores for every model on the same points, and what a reader should know about them."""

import numpy as np
import pandas as pd

from manycast.contract.errors import pluralize
from manycast.engine.plan import BASELINE, Node, Plan
from manycast.engine.scores import columns_of, scores_of
from manycast.engine.store import BacktestStore


def leaderboard(plan: Plan, store: BacktestStore) -> pd.DataFrame:
    """A row per model, best first. With no folds, the scores are empty."""
    rows, splits = [], scores_of(plan, store)
    columns = columns_of(plan, splits)
    for name in store.results[0] if store.results else plan.nodes:
        scores = {key: splits[name][key].overall if splits else np.nan for key in columns}
        fallbacks = sum(len(results[name].forecast.failures) for results in store.results)
        seconds = round(sum(results[name].seconds for results in store.results), 2)
        rows.append({"model": name, **scores, "fallbacks": fallbacks, "seconds": float(seconds)})
    table = pd.DataFrame(rows)
    losses = dict(zip(table["model"], table[plan.spec.metric], strict=True))
    unranked = []
    if splits and table[plan.spec.metric].isna().all():
        unranked = [
            f"{plan.spec.metric} is undefined on these folds, so it chose no rank or weight"
        ]
    table["note"] = [
        "; ".join(unranked + _failures(store, name) + _remarks(plan.nodes[name], plan, losses))
        if name in plan.nodes
        else ""
        for name in table["model"]
    ]
    return table.sort_values(plan.spec.metric, kind="stable", ignore_index=True)


def _failures(store: BacktestStore, name: str) -> list[str]:
    reasons = store.total_failures(name)
    return [
        f"failed on every series in {pluralize(len(reasons), 'fold')} ({why})"
        for why in reasons[:1]
    ]


def _remarks(node: Node, plan: Plan, losses: dict[str, float]) -> list[str]:
    remarks = shortfalls(node, losses)
    if node.members or node.name == BASELINE:
        return remarks
    data = plan.spec.data
    if (data.known or data.holidays) and not node.capabilities.known:
        remarks.append("known covariates by regression")
    lacking = [
        kind
        for kind in ("past", "static")
        if getattr(data, kind) and not getattr(node.capabilities, kind)
    ]
    if lacking:
        remarks.append(f"ignores {' and '.join(lacking)} covariates")
    return remarks


def shortfalls(node: Node, losses: dict[str, float]) -> list[str]:
    """Which of its best member and seasonal naive a model failed to beat."""
    rivals = {}
    if len(node.members) > 1:
        best = min(node.members, key=lambda name: losses[name])
        rivals[best] = f"its best member, {best}"
    if node.name != BASELINE:
        rivals.setdefault(BASELINE, BASELINE)
    return [
        f"does not beat {text}"
        for name, text in rivals.items()
        if losses[node.name] >= losses[name]
    ]
