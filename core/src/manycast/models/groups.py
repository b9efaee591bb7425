"""The groups of `by`. A group is known by its labels, which are the same in any table."""

import json
from collections.abc import Sequence

import numpy as np

from manycast.contract.calendar import Ints
from manycast.contract.errors import label
from manycast.contract.panel import Panel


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
