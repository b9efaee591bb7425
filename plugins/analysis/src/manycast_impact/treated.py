"""Which of several treated series can be summed. A sum is missing wherever one of its parts is."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from manycast import Bools, Floats, Ints, Panel, Workbench, label, listing
from manycast_impact.study import FEWEST_BEFORE

# One series may cost the others this share of the period, and half of their history.
_MOST_LOST = 0.1
# With this many values before the start, a series is worth any loss of older history.
_AMPLE_BEFORE = 100
_FEW, _MOST_NAMED = 3, 10


def name_of(history: Panel, row: int) -> str:
    """Return a series' name, as in `store='7'`."""
    return history.name(row).removeprefix("series ")


def name_of_sum(history: Panel, rows: Ints, asked: int) -> str:
    """Name the sum of some series, and say if more were asked for. Many go by what they share."""
    if len(rows) <= _FEW:
        text = listing([name_of(history, row) for row in rows.tolist()])
    else:
        keys = history.keys.iloc[rows]
        shared = [
            f"{key}={label(own.iloc[0])!r}" for key, own in keys.items() if own.nunique() == 1
        ]
        text = f"{len(rows):,} series{' with ' * bool(shared)}{' '.join(shared)}"
    text += " together" * (len(rows) > 1)
    return text + f" ({asked - len(rows):,} more left out)" * (asked > len(rows))


@dataclass(frozen=True, eq=False)
class Treated:
    """The treated series side by side, and the period that was asked about."""

    bench: Workbench
    rows: Ints
    ticks: Ints
    values: Floats
    """As (rows, ticks), with NaN where a series has no value."""
    first: int
    last: int | None

    def summable(self, notes: list[str]) -> Treated:
        """Leave out the series that ended too early or began too late, and note which they are."""
        present = ~np.isnan(self.values)
        steps = present.any(axis=0)
        before = steps & (self.ticks < self.first)
        period = steps & ~before & (self.ticks <= (np.inf if self.last is None else self.last))
        if not period.any():
            return self
        begins = self.ticks[present.argmax(axis=1)]
        ends = self.ticks[::-1][present[:, ::-1].argmax(axis=1)]
        lost = np.mean(self.ticks[period] > ends[:, None], axis=1)
        ended = ~present[:, period].any(axis=1) | (self.bench.stopped[self.rows] & (lost > 0))
        if ended.all():
            return self
        # Where most of them end early, it is the data that ends, and the period ends with it.
        ended |= lost > np.quantile(lost[~ended], 0.5, method="lower") + _MOST_LOST
        needed = np.clip(before.sum() / 2, FEWEST_BEFORE, _AMPLE_BEFORE)
        late = ~ended & (np.sum(self.ticks[before] >= begins[:, None], axis=1) < needed)
        if (ended | late).all():
            late[:] = False
        calendar = self.bench.history.calendar
        for left, why, word, times in (
            (ended, "their values do not last through the period", "last", ends),
            (late, "they have too little history before the start", "first", begins),
        ):
            names = [
                f"{self._name(at)} ({word} value on {calendar.label(times[at])})"
                if present[at].any()
                else f"{self._name(at)} (no values)"
                for at in np.flatnonzero(left).tolist()
            ]
            if names:
                notes.append(
                    f"Left out of the treated series, because {why}: {listing(names, _MOST_NAMED)}."
                    " Whatever moved between these and the rest counts towards the effect."
                )
        kept = ~(ended | late)
        return replace(self, rows=self.rows[kept], values=self.values[kept])

    def lacking(self, steps: Bools) -> str:
        """Return a sentence, after a space, naming the series with gaps among these steps."""
        gaps = np.isnan(self.values[:, steps]).sum(axis=1)
        worst = np.argsort(-gaps, kind="stable")[: np.count_nonzero(gaps)]
        if not len(worst) or self.bench.history.keys.columns.empty:
            return ""
        return f" Values are missing in {listing([self._name(at) for at in worst], _MOST_NAMED)}."

    def _name(self, place: int) -> str:
        return name_of(self.bench.history, int(self.rows[place]))
