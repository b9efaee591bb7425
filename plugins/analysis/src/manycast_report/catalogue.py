"""The series that the page lists and charts, within a budget of bytes."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from manycast import Floats, Ints
from manycast_report.fan import Fan
from manycast_report.record import Evidence
from manycast_report.verdicts import number, percent
from manycast_report.view import time_labels

# Plotly's script takes about 5 MB of the page's 15.
_LIST_BYTES, _CHART_BYTES, _MOST_LISTED, _MOST_CHARTED = 4_000_000, 4_500_000, 60_000, 2_000
_BYTES_PER_VALUE = 7


@dataclass(frozen=True)
class Catalogue:
    """The series that the page lists and charts: how many, and their data as JSON."""

    listed: int
    charted: int
    list_json: str
    charts_json: str


def catalogue(evidence: Evidence, fan: Fan) -> Catalogue:
    """Choose the series to list and chart, most important first, within the byte budgets."""
    ranked = _by_importance(evidence)
    listed = min(len(ranked), _MOST_LISTED)
    while len(listing := _listing(evidence, ranked[:listed])) > _LIST_BYTES and listed > 1:
        listed = max(1, int(0.95 * listed * _LIST_BYTES / len(listing)))
    charted = min(listed, _MOST_CHARTED, _likely_to_fit(fan))
    while len(charts := _charts(fan, ranked[:charted])) > _CHART_BYTES and charted > 1:
        charted = max(1, int(0.95 * charted * _CHART_BYTES / len(charts)))
    return Catalogue(listed, charted, listing, charts)


def as_json(value: object) -> str:
    """Return JSON with no `<`, so that no text can end the element that holds it."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def _by_importance(evidence: Evidence) -> Ints:
    """Taken in turn from the totals, the largest series, and each kind that needs attention."""
    view = evidence.view
    order, turn = view.order, np.full(view.count, np.inf)
    for queue in order[~view.leaves[order]], order[view.leaves[order]]:
        turn[queue] = np.arange(len(queue))
    for reasons in evidence.attention.values():
        rows = list(reasons)
        turn[rows] = np.minimum(turn[rows], np.arange(len(rows)) * len(evidence.attention))
    return order[np.argsort(turn[order], kind="stable")]


def _likely_to_fit(fan: Fan) -> int:
    view = fan.view
    columns = len(view.spec.forecast_columns) + 3 * len(fan.folds) + len(fan.scenarios)
    values = columns * view.spec.horizon + len(view.history or ()) / view.count
    return max(1, int(_CHART_BYTES / (_BYTES_PER_VALUE * values)))


def _listing(evidence: Evidence, chosen: Ints) -> str:
    view = evidence.view
    rows = view.order[np.isin(view.order, chosen)]
    levels, columns = (
        list(view.level_columns),
        list(view.labels) if len(view.level_columns) > 1 else [],
    )
    # Reasons repeat, so each is written once.
    reasons: dict[str, int] = {}
    flags = {
        kind: {
            row: reasons.setdefault(own[row], len(reasons)) for row in rows.tolist() if row in own
        }
        for kind, own in evidence.attention.items()
    }
    listing: dict[str, Any] = {
        "row": rows.tolist(),
        "name": [view.names[row] for row in rows],
        "average": list(map(number, view.averages[rows].tolist())),
        "miss": list(map(percent, evidence.delivered.wape_by_series[rows].tolist())),
        "level": pd.Index(levels).get_indexer(pd.Index(view.levels[rows])).tolist(),
        "keys": [pd.factorize(view.labels[name][rows])[0].tolist() for name in columns],
        "levels": [
            {"name": level, "columns": [columns.index(name) for name in own if name in columns]}
            for level, own in view.level_columns.items()
        ],
        "flags": flags,
        "reasons": list(reasons),
    }
    return as_json(listing)


def _charts(fan: Fan, rows: Ints) -> str:
    """Each piece's `x` is its places in `times`, or only the first if they follow each other."""
    found = fan.pieces(rows)
    stretches = [piece["x"] for pieces in found.values() for piece in pieces.values()]
    times = np.unique(np.concatenate(stretches)) if stretches else np.empty(0, np.int64)

    def packed(piece: dict[str, Any]) -> dict[str, Any]:
        places = np.searchsorted(times, piece["x"])
        x = int(places[0]) if (np.diff(places) == 1).all() else places.tolist()
        return {name: x if name == "x" else _rounded(one) for name, one in piece.items()}

    series = {row: {name: packed(one) for name, one in own.items()} for row, own in found.items()}
    return as_json({"times": time_labels(times), "series": series})


def _rounded(values: Floats) -> list[Any]:
    """To a ten-thousandth of their spread, or to whole numbers if that is finer."""
    known = np.isfinite(values)
    if not known.any():
        return [None] * len(values)
    low, high = float(values[known].min()), float(values[known].max())
    spread = max(high - low, 1e-3 * max(-low, high)) or 1.0
    rounded = np.round(values, min(max(0, 4 - math.floor(math.log10(spread))), 300)).tolist()
    return [
        None if not is_known else int(value) if value.is_integer() and abs(value) < 1e15 else value
        for value, is_known in zip(rounded, known.tolist(), strict=True)
    ]
