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
# A line between two quantiles may bend as far as this power does.
_BEND = 6


def deviation_of(forecast: Forecast, levels: Sequence[float]) -> Floats:
    """Return the standard deviation of the nearest normal; NaN if the quantiles do not say."""
    scores = ndtri(levels)
    if len(levels) > 1:
        scores -= scores.mean()
        widths = forecast.bands - forecast.bands[..., :1]
        return np.asarray(np.maximum(widths @ scores / (scores @ scores), 0))
    score = scores[0] if abs(scores[0]) > 0.5 else np.nan
    return np.asarray(np.abs((forecast.bands[..., 0] - forecast.mean) / score))


@dataclass(frozen=True, eq=False)
class Marginals:
    """Each leaf's marginal distribution, given by its mean and quantiles at each step."""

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
        """Each leaf's value at each normal score, as (leaf, score).

        It passes through the leaf's quantiles, so that paths agree with them. Between and beyond
        them it is shaped to have the leaf's mean, so that sums of many leaves centre on the sum
        of their means.
        """
        table = np.empty((len(self.mean), self.points))
        for rows, shaped in ((~self.counts, self._continuous), (self.counts, self._whole)):
            if rows.any():
                at_step = self.mean[rows, step], self.deviation[rows, step], self.bands[rows, step]
                table[rows] = shaped(*at_step, self.bounds[rows])
        return table

    def _continuous(self, mean: Floats, deviation: Floats, bands: Floats, bounds: Floats) -> Floats:
        """Straight lines on the normal scale, changed only as far as the mean needs.

        First the tail on the mean's side grows, to a limit; then the lines bend towards that
        side; and then the tail takes up what is left.
        """
        knots, scores, (low, high) = ndtri(self.levels), self.scores, bounds.T[..., None]
        slopes = np.diff(bands) / np.diff(knots) if len(knots) > 1 else deviation[:, None]
        left = np.searchsorted(knots[1:-1], scores)

        def lines(at: Floats) -> Floats:
            return np.asarray(bands[:, left] + slopes[:, left] * (at - knots[left]))

        def gap(table: Floats) -> Floats:
            return np.asarray(mean - table @ self.weights)[:, None]

        def towards(table: Floats, target: Floats) -> Floats:
            move = target.clip(low, high) - table
            reach = (move @ self.weights)[:, None]
            share = (gap(table) / np.where(reach == 0, np.inf, reach)).clip(0, 1)
            return np.asarray(table + share * move)

        table = lines(scores).clip(low, high)
        rising = gap(table) > 0
        tail = np.where(rising, np.maximum(scores - knots[-1], 0), np.minimum(scores - knots[0], 0))
        table = towards(table, table + _HEAVIEST_TAIL * deviation[:, None] * tail)
        up, down = lines(-_bent(-scores, -knots[::-1])), lines(_bent(scores, knots))
        table = towards(table, np.where(rising, np.maximum(table, up), np.minimum(table, down)))
        slope = np.abs(gap(table)) / np.maximum(np.abs(tail @ self.weights), 1e-12)[:, None]
        # Steeper than needed, since a bound may cut the tail short.
        return np.asarray(towards(table, table + _BEND * slope * tail).clip(low, high))

    def _whole(self, mean: Floats, deviation: Floats, bands: Floats, bounds: Floats) -> Floats:
        """Negative binomials, held between the leaves' own quantiles.

        Where that changes one, it is read from higher or lower scores to get its mean back.
        """
        edges = np.hstack([bounds[:, :1], bands, bounds[:, 1:]])
        passed = np.searchsorted(ndtri(self.levels), self.scores)
        low, high = edges[:, passed], edges[:, passed + 1]
        free = count_quantiles(mean, deviation**2, ndtr(self.scores))
        table = free.clip(low, high)
        rows = np.flatnonzero((table != free).any(axis=1))
        free, low, high, mean = free[rows], low[rows], high[rows], mean[rows]
        shift, gap = np.zeros((len(rows), 1), np.int64), mean - table[rows] @ self.weights
        least = np.abs(gap)
        # A bisection, over shifts of up to about two normal deviations.
        for stride in 2 ** np.arange((self.points // 8).bit_length())[::-1]:
            shift += np.where(gap > 0, stride, -stride)[:, None]
            cells = (np.arange(self.points) + shift).clip(0, self.points - 1)
            tried = np.take_along_axis(free, cells, axis=1).clip(low, high)
            gap = mean - tried @ self.weights
            nearer = np.abs(gap) < least
            table[rows[nearer]], least = tried[nearer], np.minimum(least, np.abs(gap))
        return np.asarray(table)


def _bent(scores: Floats, knots: Floats) -> Floats:
    """Each score drawn down towards the knot below it. Knots stay, and so does the order."""
    left = np.maximum(np.searchsorted(knots, scores) - 1, 0)
    width, past = np.append(np.diff(knots), 1)[left], np.maximum(scores - knots[left], 0)
    kept = np.where(scores > knots[-1], past / _BEND, width * (past / width) ** _BEND)
    return np.asarray(scores - past + kept)
