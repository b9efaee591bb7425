"""Each leaf's own distribution, moved to its reconciled mean with its shape kept."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from manycast import Bools, Floats, Forecast, count_quantiles

REACH = 4.0
"""Tables run over this many normal deviations each way."""
_MOST_WIDENING = 2.0
_HEAVIEST_TAIL = 3.0


def deviation_of(forecast: Forecast, levels: Sequence[float]) -> Floats:
    """That of the nearest normal distribution. NaN if the quantiles do not say."""
    scores = ndtri(levels)
    if len(levels) > 1:
        scores -= scores.mean()
        widths = forecast.bands - forecast.bands[..., :1]
        return np.asarray(np.maximum(widths @ scores / (scores @ scores), 0))
    score = scores[0] if abs(scores[0]) > 0.5 else np.nan
    return np.asarray(np.abs((forecast.bands[..., 0] - forecast.mean) / score))


@dataclass(frozen=True, eq=False)
class Marginals:
    mean: Floats
    bands: Floats
    deviation: Floats
    counts: Bools
    """The leaves that are sparse counts."""
    bounds: Floats
    levels: Sequence[float]
    points: int
    """How many normal scores a table has."""

    @classmethod
    def moved(
        cls,
        base: Forecast,
        deviation: Floats,
        mean: Floats,
        widening: float,
        counts: Bools,
        bounds: Floats,
        levels: Sequence[float],
        points: int,
    ) -> Marginals:
        """The spread follows the room between the mean and its bounds."""
        low, high = bounds.T[..., None]
        with np.errstate(invalid="ignore", divide="ignore"):
            room = np.array([(mean - end) / (base.mean - end) for end in (low, high)])
        room = np.nan_to_num(room, nan=1, posinf=1, neginf=1).prod(axis=0)
        scale = widening * np.minimum(room, _MOST_WIDENING)
        bands = mean[..., None] + (base.bands - base.mean[..., None]) * scale[..., None]
        # A quantile at a bound is the chance of being exactly there, as of no sales at all.
        at_bound = (base.bands == low[..., None]) | (base.bands == high[..., None])
        bands = np.where(at_bound & (deviation > 0)[..., None], base.bands, bands)
        moved = deviation * scale
        if counts.any():
            # A count's variance grows with its mean, and its quantiles move in whole steps.
            moved[counts] = np.sqrt(deviation**2 * scale * widening)[counts]
            before = count_quantiles(base.mean[counts], deviation[counts] ** 2, levels)
            after = count_quantiles(mean[counts], moved[counts] ** 2, levels)
            bands[counts] = np.sort(base.bands[counts] + after - before)
        bands = bands.clip(low[..., None], high[..., None])
        return cls(mean, bands, moved, counts, bounds, levels, points)

    @cached_property
    def scores(self) -> Floats:
        return np.linspace(-REACH, REACH, self.points)

    @cached_property
    def weights(self) -> Floats:
        """The chance that a normal draw is nearest to each score."""
        edges: Floats = ndtr((self.scores[1:] + self.scores[:-1]) / 2)
        return np.diff(edges, prepend=0, append=1)

    def table(self, step: int) -> Floats:
        """Each leaf's value at each normal score. Its mean is the leaf's, so that sums of many
        leaves centre on the sum of their means."""
        table = np.empty((len(self.mean), self.points))
        table[~self.counts] = self._through_quantiles(step, ~self.counts)
        if self.counts.any():
            mean, deviation = self.mean[self.counts, step], self.deviation[self.counts, step]
            table[self.counts] = count_quantiles(mean, deviation**2, ndtr(self.scores))
        return np.asarray(table.clip(self.bounds[:, :1], self.bounds[:, 1:]))

    def _through_quantiles(self, step: int, rows: Bools) -> Floats:
        """Straight lines on the normal scale. A tail takes up what the mean says beyond them."""
        bands, (low, high) = self.bands[rows, step], self.bounds[rows].T[..., None]
        mean, deviation = self.mean[rows, step, None], self.deviation[rows, step, None]
        knots = ndtri(self.levels)
        if len(knots) == 1:
            table = bands + deviation * (self.scores - knots)
        else:
            left = np.searchsorted(knots[1:-1], self.scores)
            share = (self.scores - knots[left]) / np.diff(knots)[left]
            table = bands[:, left] + share * np.diff(bands)[:, left]

        def gap() -> Floats:
            return np.asarray((mean - table.clip(low, high)) @ self.weights)[:, None]

        for sign, knot in ((1, knots[-1]), (-1, knots[0])):
            tail = np.maximum(sign * (self.scores - knot), 0)
            slope = np.maximum(sign * gap(), 0) / max(tail @ self.weights, 1e-12)
            # Quantiles that are all alike leave the whole of the mean to the tail.
            steepest = np.where(deviation > 0, _HEAVIEST_TAIL * deviation, np.inf)
            table += sign * np.minimum(slope, steepest) * tail
        for _ in range(4):
            free = ((table > low) & (table < high)) @ self.weights
            table += gap() / np.maximum(free, 0.2)[:, None]
        return np.asarray(table)
