"""The quantiles of a sum over steps, from each step's quantiles and the steps' dependence."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from manycast import Bools, Floats, Ints, Spec, count_quantiles, normal_scores, ratio
from manycast_planning.dependence import Dependence

CALIBRATED = (0.05, 0.1, 0.25, 0.75, 0.9, 0.95)
"""The levels at which the backtest measures a factor. Those of the others are interpolated."""


@dataclass(frozen=True)
class Calibration:
    """Factors on the spread of sums, from the backtest."""

    scale: Floats = field(default_factory=lambda: np.ones(len(CALIBRATED)))
    """On each quantile's distance from the median, at the levels `CALIBRATED`."""
    of_counts: float = 1.0
    """On the standard deviation of a sum of sparse counts."""

    def at(self, levels: Sequence[float]) -> Floats:
        return np.interp(levels, CALIBRATED, self.scale)


@dataclass(frozen=True)
class Sums:
    """Weighted sums of some forecasts' steps. Arrays have a row for each sum."""

    mean: Floats
    deviation: Floats
    widest: Floats
    """The standard deviation if all steps moved as one."""
    added: Floats
    """The quantiles in that case, which are the sums of the steps' own, as (sum, level)."""
    is_one_step: Bools
    is_sparse: Bools
    bounds: Floats
    """As (sum, 2)."""
    levels: tuple[float, ...]

    @classmethod
    def of(cls, values: Floats, weights: Floats, dependence: Dependence, spec: Spec) -> Sums:
        """`values` is (sum, step, column), with the mean first, and `weights` is (sum, step)."""
        mean, bands = values[..., 0], values[..., 1:]
        scores = normal_scores(spec.quantiles)
        if len(scores) > 1:
            scores -= scores.mean()
            own = bands @ scores / (scores @ scores)
        else:
            own = np.abs(bands[..., 0] - mean) / max(abs(scores[0]), 0.5)
        is_one_step = (weights > 0).sum(axis=1) == 1
        is_sparse = dependence.is_sparse & ~is_one_step
        # The quantiles of rare sales are mostly zero, and say little of their spread.
        of_counts = np.sqrt(np.abs(mean[is_sparse]) * dependence.dispersion[is_sparse, None])
        own[is_sparse] = of_counts
        widest, squares = (weights * own).sum(axis=1), ((weights * own) ** 2).sum(axis=1)
        variance = np.maximum(squares + dependence.correlation * (widest**2 - squares), squares / 4)
        is_signed = dependence.is_signed | (values < 0).any(axis=(1, 2))
        bounds = np.column_stack([np.where(is_signed, -np.inf, 0), np.full(len(mean), np.inf)])
        if spec.data.bounds and spec.data.bounds[1] is not None and not spec.reconcile:
            # An override may go beyond the bound.
            is_within = (values <= spec.data.bounds[1]).all(axis=(1, 2))
            bounds[is_within, 1] = spec.data.bounds[1] * weights[is_within].sum(axis=1)
        total, added = (weights * mean).sum(axis=1), np.einsum("ns,nsl->nl", weights, bands)
        return cls(
            total, np.sqrt(variance), widest, added, is_one_step, is_sparse, bounds, spec.quantiles
        )

    def take(self, rows: Ints | Bools) -> Sums:
        arrays = {key: one[rows] for key, one in vars(self).items() if key != "levels"}
        return Sums(**arrays, levels=self.levels)

    def quantiles(self, levels: Sequence[float], calibration: Calibration) -> Floats:
        """Return each sum's quantiles at ascending `levels`, as (sum, level)."""
        both = self._shaped([0.5, *levels])
        median, bands = both[:, :1], both[:, 1:]
        scale = np.where(self.is_one_step[:, None], 1, calibration.at(levels))
        bands = np.sort(median + (bands - median) * scale, axis=1)
        if (rows := self.is_sparse).any():
            variance = (self.deviation[rows] * calibration.of_counts) ** 2
            bands[rows] = count_quantiles(self.mean[rows], variance, levels)
        return bands.clip(self.bounds[:, :1], self.bounds[:, 1:])

    def _shaped(self, levels: Sequence[float]) -> Floats:
        """A normal of the right spread, plus what is left of the steps' skew.

        As in the Cornish-Fisher expansion, skew fades as the square of the share of spread kept.
        """
        scores, known = normal_scores(levels), normal_scores(self.levels)
        skew = self.added - self.mean[:, None] - self.widest[:, None] * known
        if len(known) > 1:
            left = np.searchsorted(known[1:-1], scores)
            share = (scores - known[left]) / np.diff(known)[left]
            skew = skew[:, left] + share * np.diff(skew)[:, left]
        kept = np.nan_to_num(ratio(self.deviation, self.widest), nan=1)[:, None]
        return np.asarray(self.mean[:, None] + self.deviation[:, None] * scores + kept**2 * skew)
