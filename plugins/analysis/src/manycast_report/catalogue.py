"""The series that the page lists and charts, within a budget of bytes."""

from __future__ import annotations

import base64
import json
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from manycast import Floats, Ints
from manycast_report.fan import Fan
from manycast_report.record import Evidence
from manycast_report.verdicts import number, percent, verdicts_by_series
from manycast_report.view import time_labels

# Plotly's script takes about 5 MB of the page's 15.
_LIST_BYTES, _CHART_BYTES, _MOST_LISTED, _MOST_CHARTED = 4_000_000, 4_500_000, 60_000, 2_000
_BYTES_PER_VALUE = 7
# For the forecasts of series that have no chart, and for all of the page's data.
_FORECAST_BYTES, _ALL_BYTES = 3_000_000, 9_700_000
_LARGEST_CODE = 65_000


@dataclass(frozen=True)
class Catalogue:
    """The series that the page lists and charts: how many, and their data as JSON."""

    listed: int
    charted: int
    forecasts_left_out: int
    """How many series are listed with neither a chart nor their forecast."""
    list_json: str
    charts_json: str
    forecasts_json: str


def catalogue(evidence: Evidence, fan: Fan) -> Catalogue:
    """Choose the series to list and chart, most important first, within the byte budgets."""
    ranked = _by_importance(evidence)
    listed = min(len(ranked), _MOST_LISTED)
    while len(listing := _listing(evidence, ranked[:listed])) > _LIST_BYTES and listed > 1:
        listed = max(1, int(0.95 * listed * _LIST_BYTES / len(listing)))
    charted = min(listed, _MOST_CHARTED, _likely_to_fit(fan))
    while len(charts := _charts(fan, ranked[:charted])) > _CHART_BYTES and charted > 1:
        charted = max(1, int(0.95 * charted * _CHART_BYTES / len(charts)))
    room = max(min(_FORECAST_BYTES, _ALL_BYTES - len(listing) - len(charts)), 100)
    rows, times, values = fan.forecasts(ranked[charted:listed])
    held = min(len(rows), int(room / (8 / 3 * values.shape[1] * values.shape[2])))
    while len(rest := _forecasts(rows[:held], times[:held], values[:held])) > room and held:
        held = int(0.99 * held * room / len(rest))
    return Catalogue(listed, charted, len(rows) - held, listing, charts, rest)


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
    if view.count > 1:
        listing["verdicts"], listing["cards"] = verdicts_by_series(evidence, rows)
        listing["tested"] = evidence.delivered.points_by_series[rows].tolist()
        listing["inside"] = evidence.delivered.inside_by_series[rows].tolist()
        listing["rule"] = list(map(percent, evidence.baseline.wape_by_series[rows].tolist()))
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


def _forecasts(rows: Ints, times: NDArray[Any], values: Floats) -> str:
    """Forecasts alone, in two bytes a value: it is `(low + code) / 10 ** decimals`."""
    low, high = values.min(axis=(1, 2)), values.max(axis=(1, 2))
    spread = np.maximum(high - low, 1e-3 * np.maximum(-low, high))
    decimals = np.floor(np.log10(_LARGEST_CODE / np.maximum(spread, 1e-12))).astype(int)
    scaled = np.rint(values * 10.0 ** decimals[:, None, None])
    lows = scaled.min(axis=(1, 2))
    # Series that start together have the same times, which are written once.
    _, examples, spans = np.unique(times[:, 0], return_index=True, return_inverse=True)
    labels = np.reshape(time_labels(times[examples].ravel()), times[examples].shape)
    codes = (scaled - lows[:, None, None]).astype("<u2")
    own = {"row": rows, "low": lows.astype(np.int64), "decimals": decimals, "span": spans}
    packed = {name: one.tolist() for name, one in (own | {"spans": labels}).items()}
    return as_json(packed | {"codes": base64.b64encode(codes.tobytes()).decode()})


def _rounded(values: Floats) -> list[Any]:
    """To a ten-thousandth of their spread, or to whole numbers if that is finer."""
    known = np.isfinite(values)
    if not known.any():
        return [None] * len(values)
    low, high = float(values[known].min()), float(values[known].max())
    spread = max(high - low, 1e-3 * max(-low, high)) or 1.0
    near = np.round(values, min(max(0, 4 - math.floor(math.log10(spread))), 300))
    if max(-low, high) < 1e15 and (near == np.rint(near)).all():
        return list(near.astype(np.int64).tolist())
    return [
        None if not is_known else int(value) if value.is_integer() and abs(value) < 1e15 else value
        for value, is_known in zip(near.tolist(), known.tolist(), strict=True)
    ]
