"""How a series' errors move together from step to step, judged from its own history.

A backtest has too few folds to tell that for each series. So a simple forecast, the mean of the
last few values, is tried from many origins, and its errors stand in for the model's.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from manycast import Bools, Floats, Ints, Panel, ratio, sparse_counts
from manycast_planning.nodes import Matrix

_SHORTEST_HISTORY, _LONGEST_HISTORY, _ORIGINS, _BATCH = 200, 1_000, 64, 2_000
_SPANS = 1, 4, 16, 64
# With no evidence: the correlation, and the variance of the logarithm of the ratio that it gives.
_USUAL_CORRELATION, _USUAL_VARIANCE, _SERIES_TO_TRUST = 0.3, 0.5, 3
_LEAST_RATIO, _LEAST_VARIANCE = 0.3, 0.02


@dataclass(frozen=True)
class Dependence:
    """What the history says of some series, each as (series,)."""

    correlation: Floats
    """The mean correlation between the errors at two of the steps that are summed."""
    is_sparse: Bools
    dispersion: Floats
    """One step's variance over its mean, which gives the spread of sparse counts."""
    is_signed: Bools
    """Whether it has been negative."""

    @classmethod
    def of(cls, history: Panel, summing: Matrix, season: int, weights: Floats) -> Dependence:
        """For the rows of `summing`, and the steps that have a weight in (row, step)."""
        first = (weights > 0).argmax(axis=1)
        windows = np.column_stack([first, first + np.maximum((weights > 0).sum(axis=1), 1)])
        width = min(
            max(_SHORTEST_HISTORY, 8 * windows.max(initial=1), 6 * season), _LONGEST_HISTORY
        )
        width = max(min(width, int(history.lengths.max())), 1)
        correlation, is_sparse, dispersion, lowest = np.zeros((4, len(weights)))
        for start, stop in np.unique(windows, axis=0).tolist():
            rows, found = np.flatnonzero((windows == [start, stop]).all(axis=1)), []
            for some in np.array_split(rows, len(rows) // _BATCH + 1):
                values = _summed(history, summing[some], width)
                covariance, variance, count = _errors(_without_season(values, season), start, stop)
                found.append([ratio(covariance, variance), count])
                is_sparse[some] = sparse_counts(Panel.of(list(values)))
                dispersion[some] = ratio(variance, _mean(values))
                lowest[some] = np.fmin.reduce(values, axis=1)
            own, points = np.hstack(found)
            correlation[rows] = _shrunk(own, points, stop - start)
        return cls(correlation, is_sparse > 0, np.fmax(dispersion, 1), lowest < 0)

    def take(self, rows: Ints) -> Dependence:
        return Dependence(*(column[rows] for column in vars(self).values()))


def _mean(values: Floats, axis: int = -1) -> Floats:
    seen = ~np.isnan(values)
    return ratio(np.where(seen, values, 0).sum(axis), seen.sum(axis))


def _summed(history: Panel, summing: Matrix, width: int) -> Floats:
    """The last values of each row's sum. Where only some parts have a gap, their means fill it."""
    used = np.unique(summing.indices)
    values, summing = history.tail(width).take(used).last(width), summing[:, used]
    seen = ~np.isnan(values)
    filled = np.where(seen, values, np.nan_to_num(_mean(values))[:, None])
    return np.where(summing @ seen > 0, summing @ filled, np.nan)


def _without_season(values: Floats, season: int) -> Floats:
    cycles = values.shape[1] // season
    if season == 1 or cycles < 3:
        return values
    whole = values[:, -cycles * season :].reshape(len(values), cycles, season)
    pattern = _mean(whole - _mean(whole)[..., None], axis=1)
    phases = (np.arange(values.shape[1]) - values.shape[1]) % season
    return values - np.nan_to_num(pattern)[:, phases]


def _errors(values: Floats, start: int, stop: int) -> tuple[Floats, Floats, Floats]:
    """The errors' covariance between steps, their variance, and how many values they rest on."""
    seen, room = ~np.isnan(values), values.shape[1] - stop
    if room < 2:
        return np.full(len(values), np.nan), np.full(len(values), np.nan), np.zeros(len(values))
    values = np.where(seen, values - _mean(values)[:, None], 0)
    counts, sums, squares = (
        np.pad(one.cumsum(1), ((0, 0), (1, 0))) for one in (seen, values, values**2)
    )
    origins = np.unique(np.linspace(min(4, room - 1), room, _ORIGINS).astype(np.int64))
    steps, total, energy = (
        one[:, origins + stop] - one[:, origins + start] for one in (counts, sums, squares)
    )
    tried = []
    for span in _SPANS:
        before = np.maximum(origins - span, 0)
        level = ratio(sums[:, origins] - sums[:, before], counts[:, origins] - counts[:, before])
        used = np.where(np.isnan(level), 0, steps)
        # Any model would have seen a steady drift.
        level += ratio(np.nansum(total - steps * level, 1), used.sum(1))[:, None]
        together = np.nansum((total - steps * level) ** 2, 1)
        apart = np.nansum(energy - 2 * level * total + steps * level**2, 1)
        pairs, points = (used * (used - 1)).sum(1), used.sum(1)
        tried.append(
            [ratio(together - apart, pairs), ratio(apart, points), ratio(together, points)]
        )
    covariance, variance, loss = np.swapaxes(tried, 0, 1)
    best = np.nan_to_num(loss, nan=np.inf).argmin(axis=0), np.arange(len(values))
    return covariance[best], variance[best], np.maximum(counts[:, -1] - stop, 0).astype(np.float64)


def _shrunk(correlation: Floats, points: Floats, steps: int) -> Floats:
    """Draw each series' correlation towards that of all, as far as its own is in doubt.

    That is done on the variance ratio: a sum's variance over what independent steps would give.
    """
    if steps == 1:
        return np.zeros(len(points))
    own = np.log(np.clip(1 + (steps - 1) * correlation, _LEAST_RATIO, steps))
    known = ~np.isnan(own) & (points > 0)
    noise = ratio(steps, points)
    trust = known.sum() / (known.sum() + _SERIES_TO_TRUST)
    centre, spread = np.log1p((steps - 1) * _USUAL_CORRELATION), _USUAL_VARIANCE
    if known.sum() > 1:
        between = max(own[known].var(ddof=1) - noise[known].mean(), _LEAST_VARIANCE)
        centre += trust * (np.average(own[known], weights=1 / (noise + between)[known]) - centre)
        spread += trust * (between - spread)
    settled = np.where(known, centre + (own - centre) * spread / (spread + noise), centre)
    return np.asarray(np.expm1(settled) / (steps - 1))
