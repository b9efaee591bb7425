"""Reusing a history's tracks for forecasts from earlier origins, as a backtest asks for."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from manycast import Floats, Future, Panel
from manycast_tabular.layout import Layout
from manycast_tabular.rows import Rows, future_rows
from manycast_tabular.training_set import Source

# A fit lives as long as its run, and tracks take some 250 bytes a point.
_MOST_POINTS = 300_000


class LatestSource:
    """Keeps the tracks of the last history that was not the start of the one before.

    No feature reads past its origin, so a row is the same on the longer history's tracks.
    """

    def __init__(self) -> None:
        self._kept: tuple[Panel, Source] | None = None

    def rows_for(self, history: Panel, future: Future, layout: Layout) -> tuple[Source, Rows]:
        """A source, and its row for each series and step of the horizon."""
        panel, rows = future_rows(history, future)
        if (kept := self._kept) and _goes_on(*kept, history, panel):
            moved = (kept[1].panel.offsets - panel.offsets)[rows.series]
            return kept[1], replace(rows, target=rows.target + moved)
        source = Source(panel, layout)
        self._kept = (history, source) if len(panel.values) <= _MOST_POINTS else None
        return source, rows


def _goes_on(later: Panel, source: Source, history: Panel, run_on: Panel) -> bool:
    """Whether `later` starts with `history`, and its source with the known columns of `run_on`."""
    if len(later) != len(history) or later.shared != history.shared:
        return False
    extra = later.lengths - history.lengths
    steps = int(extra[0])
    ticks = steps * history.calendar.step
    if steps <= 0 or (extra != steps).any() or (later.origins - history.origins != ticks).any():
        return False
    start, planned = later.cut(steps), source.panel.cut(steps).known if history.known else {}
    pairs = (start.static, history.static), (start.past, history.past), (planned, run_on.known)
    return _same(start.values, history.values) and all(
        _same(column, other[name]) for one, other in pairs for name, column in one.items()
    )


def _same(one: Floats, other: Floats) -> bool:
    return np.array_equal(one, other, equal_nan=True)
