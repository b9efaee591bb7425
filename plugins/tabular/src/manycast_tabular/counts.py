"""Counts and sparse demand."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from manycast import Floats, Panel, sparse_counts
from manycast_tabular.learner import Goal, Learner, Regressor, Table


def mostly_counts(history: Panel) -> bool:
    """Whether most series are sparse counts, and a ratio to the level would suit the others."""
    lowest, highest = (history.reduce(pick, history.values) for pick in (np.fmin, np.fmax))
    # Ratios learned from counts are far coarser than the changes of a nearly level series.
    unsuited = (lowest < 0) | ((lowest < highest) & (lowest > 0.99 * highest))
    return bool(not unsuited.any() and 2 * sparse_counts(history).sum() > len(history))


@dataclass(frozen=True)
class TwoParts:
    """A rate as the chance of any demand, times the mean size of demand when there is some."""

    chance: Regressor
    size: Regressor

    @classmethod
    def load(cls, stem: Path, read: Callable[[Path], Regressor]) -> TwoParts:
        return cls(*(read(stem.with_name(f"{stem.name}-{part}")) for part in ("chance", "size")))

    def predict(self, table: Table) -> Floats:
        return np.clip(self.chance.predict(table), 0, 1) * self.size.predict(table)

    def save(self, stem: Path) -> None:
        self.chance.save(stem.with_name(f"{stem.name}-chance"))
        self.size.save(stem.with_name(f"{stem.name}-size"))


@dataclass(frozen=True)
class ZeroInflated:
    """Learns rates in two parts, and anything else as its inner learner does."""

    inner: Learner

    def fit(self, table: Table, label: Floats, goal: Goal, *, rough: bool = False) -> Regressor:
        if goal != "rate":
            return self.inner.fit(table, label, goal, rough=rough)
        any_demand = label > 0
        sized = any_demand if any_demand.any() else ~any_demand
        return TwoParts(
            self.inner.fit(table, any_demand.astype(np.float64), "chance", rough=rough),
            self.inner.fit(table.take(sized), label[sized], "rate", rough=rough),
        )
