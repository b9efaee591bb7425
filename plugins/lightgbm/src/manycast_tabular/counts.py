"""Counts and sparse demand."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import lgamma
from pathlib import Path

import numpy as np

from manycast import Bools, Floats, Forecast, Panel, count_quantiles, sparse_counts
from manycast_tabular.learner import (
    Contributions,
    Goal,
    Learner,
    Regressor,
    Table,
    contributions_of,
)

_SHARES = (np.arange(40) + 0.5) / 40
_DISPERSIONS = np.exp(np.linspace(-5, 2, 22))
# The hurdle is the better guide to the zeros and small counts, and the errors' own shape to tails.
_HURDLE_SHARE = 2 / 3
# Sales are rare if they make up less than this share of so many latest points.
_RARE, _POINTS_FOR_RATE = 0.05, 400
_FEWEST_FIRST_SALES = 20
_PLENTY_OF_POINTS = 1_000_000


def with_rare_sales(mean: Floats, history: Panel) -> Floats:
    """Raise the (series, horizon) mean of series that hardly ever sell towards their rate so far.

    A fit sees too few such sales to learn their rate, and they lie beyond its highest quantile.
    """
    # A series often begins because of its first sale, which is then no evidence of a rate.
    recent = history.tail(np.clip(history.lengths - 1, 0, _POINTS_FOR_RATE))
    trust = (recent.mean(np.sign(np.abs(recent.values))) / _RARE)[:, None]
    shortfall = np.maximum(recent.mean(recent.values)[:, None] - mean, 0)
    return np.asarray(mean + np.where(trust < 1, (1 - trust**2) * shortfall, 0))


def rate_before_first_sale(history: Panel, horizon: int) -> float:
    """Return the mean sales per step, over the last horizon, of series that had never sold before.

    It is 0 unless many of them did sell, since one launch says nothing of the other series.
    """
    earlier, later = history.cut(horizon), history.tail(horizon)
    unsold = (earlier.reduce(np.fmax, np.abs(earlier.values)) == 0) & sparse_counts(history)
    rates = np.nan_to_num(later.mean(later.values))[unsold]
    if np.count_nonzero(rates) < _FEWEST_FIRST_SALES:
        return 0.0
    return float(np.minimum(rates, np.quantile(rates[rates > 0], 0.9)).mean())


def with_first_sales(forecast: Forecast, history: Panel, rate: float) -> Forecast:
    """Give the series that have never sold a mean of at least `rate`."""
    unsold = history.reduce(np.fmax, np.abs(history.values))[:, None] == 0
    return replace(forecast, mean=np.where(unsold, np.maximum(forecast.mean, rate), forecast.mean))


def mostly_counts(history: Panel) -> bool:
    """Whether most series are sparse counts, and a ratio to the level would suit the others."""
    lowest, highest = (history.reduce(pick, history.values) for pick in (np.fmin, np.fmax))
    # Ratios learned from counts are far coarser than the changes of a nearly level series.
    unsuited = (lowest < 0) | ((lowest < highest) & (lowest > 0.99 * highest))
    return bool(not unsuited.any() and 2 * sparse_counts(history).sum() > len(history))


def plentiful_counts(history: Panel) -> bool:
    """Whether the table is mostly sparse counts, and large enough for time to matter."""
    return len(history.values) >= _PLENTY_OF_POINTS and mostly_counts(history)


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

    def contributions(self, table: Table) -> Contributions | None:
        chance, size = (contributions_of(part, table) for part in (self.chance, self.size))
        if chance is None or size is None:
            return None
        # Each factor's change counts at the other's midpoint, which sums to the product's change.
        mid_chance, mid_size = ((one.start + one.total)[:, None] / 2 for one in (chance, size))
        return Contributions(
            chance.start * size.start, chance.parts * mid_size + size.parts * mid_chance
        )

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


@dataclass(frozen=True)
class Hurdle:
    """A hurdle model of intermittent demand: a chance of none, else 1 plus a negative binomial."""

    chance: Regressor
    dispersion: float

    @classmethod
    def fit(cls, table: Table, actual: Floats, mean: Floats, learner: Learner) -> Hurdle:
        """`mean` is forecast by fits that did not see these rows."""
        some = actual > 0
        chance = learner.fit(table, some.astype(np.float64), "chance", rough=True)
        extra = _extra(mean, np.clip(chance.predict(table), 1e-9, 1))[some]
        return cls(chance, _likeliest_dispersion(np.maximum(actual[some] - 1, 0), extra))

    def quantiles(
        self, table: Table, mean: Floats, plain: Floats, whole: Bools, levels: Sequence[float]
    ) -> Floats:
        """As (row, level), given `plain` ones from the errors' shape, and which rows are counts."""
        chance = np.clip(self.chance.predict(table), 1e-9, 1)
        among_sales = 1 - (1 - np.array(levels)) / chance[:, None]
        quantiles = np.where(among_sales > 0, np.maximum(plain, 0), 0)
        extra, among_sales = _extra(mean, chance)[whole], among_sales[whole]
        # The far tail gets levels of its own, or a 99% quantile would be capped at the last share.
        grid = np.union1d(_SHARES, 1 - (1 - _SHARES[-1]) / 2.0 ** np.arange(1, 8))
        # Means within a percent of each other share one distribution, which is worked out once.
        rungs, which = np.unique(np.round(np.log(extra), 2), return_inverse=True)
        means = np.exp(rungs)
        sizes = 1 + count_quantiles(means, means + self.dispersion * means**2, grid.tolist())
        nearest = np.searchsorted((grid[1:] + grid[:-1]) / 2, among_sales)
        hurdle = np.where(among_sales > 0, sizes[which[:, None], nearest], 0)
        quantiles[whole] = _HURDLE_SHARE * hurdle + (1 - _HURDLE_SHARE) * plain[whole].clip(0)
        return quantiles


def _extra(mean: Floats, chance: Floats) -> Floats:
    """The mean number of units beyond the first, when there is any demand."""
    return np.maximum(mean / chance - 1, 1e-3)


def _likeliest_dispersion(count: Floats, mean: Floats) -> float:
    distinct, times = np.unique(count, return_counts=True)

    def likelihood(size: float) -> float:
        ways = times @ [lgamma(value + size) - lgamma(size) for value in distinct]
        return float(ways - size * np.log1p(mean / size).sum() - count @ np.log1p(size / mean))

    return float(max(_DISPERSIONS, key=lambda dispersion: likelihood(1 / dispersion)))
