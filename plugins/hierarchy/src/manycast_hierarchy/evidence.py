"""What is kept of the backtest: each node's errors, by its own forecast and by others."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from manycast import Arrays, Floats, Ints, Record, Tier
from manycast_hierarchy.periods import Period
from manycast_hierarchy.tree import Tree

# Older folds add little, and a saved run would grow with them.
_MOST_ERRORS = 400


@dataclass(frozen=True, eq=False)
class Evidence:
    """Errors of the means of one tier, each as (series, fold, step). NaN is unknown."""

    own: Floats
    summed: Floats
    """Of the sum of the leaves' base forecasts."""
    reconciled: Floats

    @classmethod
    def of(cls, learned: Arrays, number: int, tier: Tier) -> Evidence:
        if f"ids{number}" not in learned:
            return cls(*np.empty((3, len(tier.history), 0, 1)))
        rows = pd.Index(learned[f"ids{number}"]).get_indexer(pd.Index(tier.history.ids))
        kept = learned[f"errors{number}"][:, rows].astype(np.float64)
        kept[:, rows < 0] = np.nan
        return cls(*kept)

    def take(self, rows: Ints | slice) -> Evidence:
        return Evidence(self.own[rows], self.summed[rows], self.reconciled[rows])

    def paired(self, other: Floats) -> tuple[Floats, Floats]:
        """Its own errors and others, on the points that have both."""
        return self.own + 0 * other, other + 0 * self.own

    @property
    def folds(self) -> int:
        return int((~np.isnan(self.own)).any(axis=(0, 2)).sum())

    @property
    def flat(self) -> Floats:
        """Its own errors as (series, point)."""
        series, folds, steps = self.own.shape
        return self.own.reshape(series, folds * steps)


def keep(
    tree: Tree, periods: Sequence[Period], tiers: Sequence[Tier], records: Sequence[Record | None]
) -> Arrays:
    """Return the arrays of backtest errors that reconciliation needs later, to be saved."""
    if (below := records[0]) is None:
        return {}
    fine, horizon = below.outcomes, below.outcomes.actual.shape[1]
    folds = np.unique(fine.fold)[-max(_MOST_ERRORS // horizon, 2) :]
    kept: dict[str, Any] = {}
    for number, (tier, record) in enumerate(zip(tiers, records, strict=True)):
        if record is None or not len(record.outcomes.series):
            continue
        outcomes = record.outcomes
        shape = 3, len(tier.history), len(folds), outcomes.actual.shape[1]
        errors = np.full(shape, np.nan, np.float32)
        for place, fold in enumerate(folds):
            parts, rows = fine.fold == fold, outcomes.fold == fold
            summed = np.zeros((len(tiers[0].history), horizon))
            summed[fine.series[parts]] = below.forecasts["base"].mean[parts]
            if tier.period and fine.origin is not None:
                over = periods[number - 2].ahead(fine.origin[parts][0], horizon).summing
                summed = np.vstack([summed, tree.summing @ summed]) @ over
            elif number:
                summed = tree.summing @ summed
            series = outcomes.series[rows]
            own, coherent = (record.forecasts[name].mean[rows] for name in ("base", "reconciled"))
            errors[:, series, place] = outcomes.actual[rows] - [own, summed[series], coherent]
        kept |= {f"errors{number}": errors, f"ids{number}": np.array(tier.history.ids)}
    return kept


def mean_of(values: NDArray[Any], axis: int | tuple[int, ...]) -> Floats:
    """Return the mean, skipping NaN. It is NaN where there is nothing else."""
    count = (~np.isnan(values)).sum(axis=axis)
    return np.asarray(np.nansum(values, axis=axis) / np.where(count > 0, count, np.nan))


def unit_rows(rows: Any) -> Any:
    """Scale each row to length 1. A row of zeros stays so."""
    lengths = np.sqrt(np.einsum("nk,nk->n", rows, rows))[:, None]
    return rows / np.where(lengths > 0, lengths, 1)
