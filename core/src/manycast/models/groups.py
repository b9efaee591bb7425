"""The groups of `by`. A group is known by its labels, which are the same in any table."""

import json
from collections.abc import Sequence

import numpy as np

from manycast.contract.errors import InputError, label, suggest
from manycast.contract.panel import Ints, Panel


def groups_of(history: Panel, by: Sequence[str]) -> dict[str, Ints]:
    """The rows of each group. An empty value is a label like any other."""
    rows: dict[tuple[str, ...], list[int]] = {}
    for row, labels in enumerate(zip(*(labels_of(history, name) for name in by), strict=True)):
        rows.setdefault(labels, []).append(row)
    return {json.dumps(labels): np.array(rows[labels]) for labels in sorted(rows)}


def labels_of(history: Panel, name: str) -> list[str]:
    """Return each series' value in an id or static column, as text."""
    if name in history.keys:
        return [label(value) for value in history.keys[name]]
    labels = history.categories.get(name)
    return [
        "" if np.isnan(value) else labels[int(value)] if labels else label(value)
        for value in history.static[name].tolist()
    ]


def require_labels(history: Panel, names: Sequence[str], place: str, way_out: str) -> None:
    """Refuse names that are not id or static columns. `place` is where the spec gives them."""
    columns = {*map(str, history.keys), *history.static}
    if stray := [name for name in names if name not in columns]:
        hint = f"{way_out} {suggest(stray[0], columns)}"
        raise InputError(f"{place}: {stray[0]!r} is not an id or static column. {hint}")
