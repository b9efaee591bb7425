"""Quantiles of every total, from paths of the leaves. Each path adds up, and keeps to bounds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from manycast import Bools, Floats, Forecast, Ints
from manycast_hierarchy.dependence import Dependence, Singles
from manycast_hierarchy.evidence import unit_rows
from manycast_hierarchy.marginals import REACH, Marginals
from manycast_hierarchy.periods import Ahead
from manycast_hierarchy.tree import Matrix

_MOST_SAMPLES, _FEWEST_SAMPLES, _CELLS = 2_048, 384, 30_000_000
_RAKINGS = 3
# How far a total's spread moves from what its leaves imply to what its own forecast says.
_OWN_SAY = 0.75
_MOST_GAIN = 4.0


@dataclass(frozen=True, eq=False)
class Joint:
    """Joint sample paths of the leaves that are forecast, for the quantiles of their totals."""

    marginals: Marginals
    dependence: Dependence
    summing: Matrix
    spans: Sequence[slice]
    """Each level's rows of `summing`."""
    deviation: Floats
    """What each total's own forecast says of its error, as (total, step). NaN is nothing."""
    churned: Bools
    """The totals whose own forecast may be wide only because leaves came and went."""

    def forecasts(self, periods: Sequence[Ahead], paths: int) -> list[Forecast]:
        """Of the leaves, of the totals, and of both for each of the periods."""
        own, summing = self.marginals, self.summing
        (leaves, horizon), count = own.mean.shape, len(own.levels)
        samples = min(max(_CELLS // (leaves * horizon), _FEWEST_SAMPLES), _MOST_SAMPLES)
        draws = _draws(self.dependence.width, max(samples, paths), self.dependence.seed)
        # Samples are single-precision offsets from these, which leave counts whole.
        centre = np.where(own.counts[:, None], own.mean.round(), own.mean)
        bands = np.empty((summing.shape[0], horizon, count))
        by_period = [np.full((sum(summing.shape), one.most, count), np.nan) for one in periods]
        running: list[Any] = [0] * len(periods)
        kept = np.empty((leaves, horizon, paths))
        ends = own.bands[..., [0, -1, 0, -1]]
        levels = [(span, summing[span], summing[span].T.tocsr()) for span in self.spans]
        for step in range(horizon):
            table = own.table(step)
            ends[:, step, :2] = table[:, [0, -1]]
            offsets = self._offsets(step, table - centre[:, step, None], draws, levels)
            kept[:, step] = centre[:, step, None] + offsets[:, :paths]
            bands[:, step] = self._quantiles(summing @ offsets)
            for index, ahead in enumerate(periods):
                running[index] += offsets
                number = ahead.numbers[step]
                if number < np.append(ahead.numbers, ahead.finished)[step + 1]:
                    both = np.vstack([running[index], summing @ running[index]])
                    by_period[index][:, number], running[index] = self._quantiles(both), 0

        def nodes(values: Floats) -> Floats:
            return np.vstack([values, summing @ values])

        # Each leaf's quantiles, between its least and its greatest value.
        parts = np.dstack([ends.min(axis=2), own.bands, ends.max(axis=2)])
        bands += (summing @ centre)[..., None]
        totals = np.stack(
            [_with_ends(bands[:, step], summing, parts[:, step]) for step in range(horizon)], axis=1
        )
        kept = kept.clip(parts[..., :1], parts[..., -1:])
        summed = (summing @ kept.reshape(leaves, -1)).reshape(len(bands), horizon, paths)
        results = [
            Forecast(own.mean, own.bands, paths=kept if paths else None),
            Forecast(summing @ own.mean, totals[..., 1:-1], paths=summed if paths else None),
        ]
        for ahead, quantiles in zip(periods, by_period, strict=True):
            mean = nodes(own.mean) @ ahead.summing
            mean[:, ahead.finished :] = np.nan
            quantiles += (nodes(centre) @ ahead.summing)[..., None]
            for number in range(ahead.finished):
                steps, sums = ahead.numbers == number, quantiles[:, number]
                below = _over_steps(sums[:leaves], parts[:, steps])
                above = _over_steps(sums[leaves:], totals[:, steps])
                above = _with_ends(above[:, 1:-1], summing, below)
                quantiles[:, number] = np.vstack([below, above])[:, 1:-1]
            results.append(Forecast(mean, quantiles))
        return results

    def _offsets(self, step: int, table: Floats, draws: Singles, levels: Sequence[Any]) -> Singles:
        """Samples of one step from each leaf's row of `table`, as (leaf, sample)."""
        weights, points = self.marginals.weights, self.marginals.points
        spread = np.sqrt(np.maximum(table**2 @ weights - (table @ weights) ** 2, 0))
        # The part of a skewed leaf's spread that moves in line with the others.
        linear = table @ (weights * self.marginals.scores)
        loadings = self._raked(self.dependence.loadings(step), linear, spread, step, levels)
        scores = loadings @ (draws * np.float32((points - 1) / (2 * REACH)))
        scores += points / 2
        cells: Ints = scores.clip(0, points - 1, out=scores).astype(np.int32)
        cells += np.arange(len(table), dtype=np.int32)[:, None] * points
        return np.asarray(table.astype(np.float32).take(cells, mode="clip"))

    def _raked(
        self, loadings: Singles, linear: Floats, spread: Floats, step: int, levels: Sequence[Any]
    ) -> Singles:
        """Strengthen or weaken what each total's leaves share, until its spread is as wanted.

        Each leaf keeps its own spread. The coarsest level goes last, since it asks least of a leaf.
        """
        size = linear.astype(np.float32)[:, None]
        apart = self.summing @ np.maximum(spread**2 - linear**2, 0)
        implied = np.sqrt(_lengths(self.summing @ (loadings * size)) ** 2 + apart)
        own = self.deviation[:, step]
        wanted = np.where(own > 0, implied ** (1 - _OWN_SAY) * own**_OWN_SAY, np.nan)
        wanted = np.where(self.churned, np.minimum(wanted, implied), wanted)
        wanted = np.sqrt(np.maximum(wanted**2 - apart, 0))
        reach = self.summing @ linear
        for _ in range(_RAKINGS):
            for span, down, up in reversed(levels):
                shared = down @ (loadings * size)
                with np.errstate(invalid="ignore", divide="ignore"):
                    gain = (wanted[span] / _lengths(shared)).clip(1 / _MOST_GAIN, _MOST_GAIN)
                    change = np.nan_to_num((gain - 1) / reach[span], posinf=0, neginf=0)
                loadings += up @ (shared * change.astype(np.float32)[:, None])
            loadings = unit_rows(loadings)
        return loadings

    def _quantiles(self, samples: Singles) -> Floats:
        """Values that were drawn, so that a sum of counts stays whole."""
        ranks = np.array(self.marginals.levels) * samples.shape[1]
        return np.sort(samples, axis=1)[:, ranks.astype(np.int64)].astype(np.float64)


def _with_ends(sampled: Floats, summing: Matrix, parts: Floats) -> Floats:
    """Sums' least values, their quantiles and their greatest values, as (sum, level + 2).

    `parts` has the same columns, and `sampled` the sums' quantiles in a sample. A sum's quantile is
    at least one part's plus the others' least values, and at most one part's plus the others'
    greatest. Sampling noise can break that where one part is nearly all of the sum.
    """
    sizes = np.diff(summing.indptr)
    filled, starts = sizes > 0, summing.indptr[:-1][sizes > 0]
    each, ends = parts[summing.indices], summing @ parts[:, [0, -1]]
    others = ends.repeat(sizes, axis=0) - each[:, [0, -1]]
    lowest = np.maximum.reduceat(each[:, 1:-1] + others[:, :1], starts)
    highest = np.minimum.reduceat(each[:, 1:-1] + others[:, 1:], starts)
    held = sampled.copy()
    held[filled] = np.maximum(np.minimum(sampled[filled], highest), lowest)
    return np.hstack([ends[:, :1], held, ends[:, 1:]])


def _over_steps(sampled: Floats, parts: Floats) -> Floats:
    """`_with_ends` for each node's sum over its steps, with `parts` as (node, step, level + 2)."""
    nodes, steps, columns = parts.shape
    summing = sparse.kron(sparse.eye_array(nodes), np.ones((1, steps)), "csr")
    return _with_ends(sampled, summing, parts.reshape(-1, columns))


def _lengths(rows: Singles) -> Floats:
    return np.asarray(np.sqrt(np.einsum("nk,nk->n", rows, rows, dtype=np.float64)))


def _draws(width: int, samples: int, seed: int) -> Singles:
    """Normal draws in mirrored pairs, with exactly unit variance and no correlation."""
    half = -(-samples // 2)
    basis, _ = np.linalg.qr(np.random.default_rng(seed).standard_normal((half, width)))
    draws = basis.T * np.sqrt(half)
    return np.hstack([draws, -draws]).astype(np.float32)
