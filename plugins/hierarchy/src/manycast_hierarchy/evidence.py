"""What is kept of the backtest: each node's errors, and how reconciling changed their size."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from manycast import Arrays, Floats, Record, Tier
from manycast_hierarchy.marginals import deviation_of

# Older folds add little, and a saved run would grow with them.
_MOST_ERRORS = 400


@dataclass(frozen=True, eq=False)
class Evidence:
    """For the series of one tier, in its order."""

    errors: Floats
    """Of the base means, as (series, fold, step). NaN is unknown."""
    deviations: Floats
    """The base forecasts' own standard deviations at those points."""
    reconciled: Floats
    """The errors of the reconciled means."""

    @classmethod
    def of(cls, learned: Arrays, number: int, tier: Tier) -> Evidence:
        if f"ids{number}" not in learned:
            return cls(*np.empty((3, len(tier.history), 0, 1)))
        rows = pd.Index(learned[f"ids{number}"]).get_indexer(pd.Index(tier.history.ids))
        kept = learned[f"errors{number}"][:, rows].astype(np.float64)
        kept[:, rows < 0] = np.nan
        return cls(*kept)

    @property
    def folds(self) -> int:
        return int((~np.isnan(self.errors)).any(axis=(0, 2)).sum())

    @property
    def flat(self) -> Floats:
        """The errors as (series, point)."""
        series, folds, steps = self.errors.shape
        return self.errors.reshape(series, folds * steps)


def keep(tiers: Sequence[Tier], records: Sequence[Record | None]) -> Arrays:
    kept: dict[str, Any] = {}
    for number, (tier, record) in enumerate(zip(tiers, records, strict=True)):
        if record is None or not len(record.outcomes.series):
            continue
        outcomes, base = record.outcomes, record.forecasts["base"]
        folds, fold = np.unique(outcomes.fold, return_inverse=True)
        steps = outcomes.actual.shape[1]
        arrays = np.full((3, len(tier.history), len(folds), steps), np.nan, np.float32)
        arrays[:, outcomes.series, fold] = (
            outcomes.actual - base.mean,
            deviation_of(base, outcomes.levels),
            outcomes.actual - record.forecasts["reconciled"].mean,
        )
        kept[f"errors{number}"] = arrays[:, :, -max(_MOST_ERRORS // steps, 2) :]
        kept[f"ids{number}"] = np.array(tier.history.ids)
    return kept


def mean_of(values: NDArray[Any], axis: int | tuple[int, ...]) -> Floats:
    """Skipping NaN, and NaN where there is nothing else."""
    count = (~np.isnan(values)).sum(axis=axis)
    return np.asarray(np.nansum(values, axis=axis) / np.where(count > 0, count, np.nan))


def unit_rows(rows: Any) -> Any:
    """Each row scaled to length 1. One of zeros stays so."""
    lengths = np.sqrt(np.einsum("nk,nk->n", rows, rows))[:, None]
    return rows / np.where(lengths > 0, lengths, 1)
