"""One origin's base forecasts, and the coherent forecasts that each method makes of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from scipy import sparse

from manycast import Arrays, Bools, Floats, Forecast, Task, Tier, sparse_counts
from manycast_hierarchy import proportions, weights
from manycast_hierarchy.dependence import Dependence, Smoothed
from manycast_hierarchy.evidence import Evidence, mean_of
from manycast_hierarchy.joint import Joint
from manycast_hierarchy.marginals import Marginals, deviation_of
from manycast_hierarchy.periods import FEWEST_PERIODS, Ahead
from manycast_hierarchy.projection import Sums, project
from manycast_hierarchy.totals import changed, churned, seasoned
from manycast_hierarchy.tree import Level, Tree

Weighting = Literal["auto", "ols", "wls_struct", "wls_var", "mint_shrink"]
_FOLDS_TO_TRUST = 2
_FINE_TABLE, _COARSE_TABLE, _MANY_LEAVES = 641, 81, 2_000


@dataclass(frozen=True, eq=False)
class Problem:
    """The reconciliation problem at one origin: the base forecasts of every node and period."""

    tree: Tree
    tiers: Sequence[Tier]
    base: Sequence[Forecast]
    periods: Sequence[Ahead]
    bounds: Floats
    learned: Arrays
    task: Task

    def nearest(self, method: str) -> Floats:
        """The leaves' means by least squares."""
        counted = sparse.diags_array(seasoned(self.tiers[0]).astype(np.float64))
        totals = self.tree.summing @ counted
        nodes = sparse.vstack([counted, totals]).tocsr()
        ways = [(totals, None), *((nodes, ahead.summing) for ahead in self.periods)]
        leaves = np.nan_to_num(self.usable[0])
        deviation = np.nan_to_num(self._doubt(method, 0) + 0 * self.usable[0])
        sums = []
        for number, (mean, way) in enumerate(zip(self.usable[1:], ways, strict=True), 1):
            one = Sums(mean, self._doubt(method, number), *way)
            if method == "wls_struct":
                one = replace(one, deviation=np.sqrt(one.of(deviation**2)))
            elif method == "auto":
                parts = one.of(deviation**2), one.of(deviation**4)
                doubt = weights.beside_parts(*parts, self.evidence[number], self._spans(number))
                # A period's model has that many times fewer points to learn from.
                steps = 1 if one.over is None else one.over.sum(axis=0)
                doubt *= np.sqrt(steps) * self._suspicion(one, leaves, steps)
                one = replace(one, deviation=doubt)
            sums.append(one)
        factors = None
        if method == "mint_shrink" and len(self.tree):
            errors = [one.flat for one in self.evidence[:2]]
            if errors[0].shape[1] == errors[1].shape[1]:
                factors = weights.shrunk_factors(np.vstack(errors))
        return self._with_new_series(project(leaves, deviation, sums, factors, self._limits))

    def split(self, top: Level, rule: str) -> Floats:
        """The leaves' means as shares of one level."""
        history, (leaves, totals) = self.tiers[0].history, self.usable[:2]
        if rule == "forecast":
            shares = proportions.by_forecasts(self.tree, top, history, leaves, totals)
        else:
            shares = proportions.by_history(top, history, leaves, totals, rule)
        below = sorted((one for one in self.tree.levels if top.holds(one)), key=len, reverse=True)
        groups = [level.parents for level in below]
        return self._with_new_series(proportions.within(shares, groups, self._limits))

    def around(self, mean: Floats, paths: int) -> list[Forecast]:
        """Each tier's whole forecast, given the leaves' means."""
        leaves, levels = self.tiers[0], self.task.quantiles
        rows = np.flatnonzero(leaves.active)
        history, base = leaves.history.take(rows), self.base[0].take(rows)
        marginals = Marginals.moved(
            base,
            self.deviations[0][rows],
            mean[rows],
            self._widening(0, slice(None)),
            sparse_counts(history) & (np.minimum(base.mean, mean[rows]) >= 0).all(axis=1),
            self.bounds[rows],
            levels,
            _FINE_TABLE if len(rows) < _MANY_LEAVES else _COARSE_TABLE,
        )
        spans = self._spans(1)
        deviation = self.deviations[1] + 0 * self.usable[1]
        for span in spans:
            deviation[span] *= self._widening(1, span)
        # A total's own forecast says nothing of a leaf that is new.
        new = leaves.active & ~seasoned(leaves)
        added = self.tree.summing @ np.where(new[:, None], self.deviations[0] ** 2, 0)
        joint = Joint(
            marginals,
            self._dependence,
            self.tree.summing[:, rows],
            spans,
            np.sqrt(deviation**2 + added),
            self._churned,
        )
        everything = np.append(rows, len(leaves.history) + np.arange(len(self.tree)))
        places = [rows, np.arange(len(self.tree)), *(everything for _ in self.periods)]
        forecasts = joint.forecasts(self.periods, paths)
        return [
            Forecast.assemble(len(tier.history), tier.future.horizon, [(place, forecast)])
            for tier, place, forecast in zip(self.tiers, places, forecasts, strict=True)
        ]

    @cached_property
    def usable(self) -> list[Floats]:
        """Each tier's base means, with NaN for those that must not move the others."""
        leaves, totals = self.tiers[:2]
        has_parts = self.tree.summing @ seasoned(leaves).astype(np.float32) > 0
        steady = has_parts & ~changed(self.tree, leaves, self.task)
        # Its model could see neither a long gap at the end, nor a season in a few scattered values.
        history = totals.history
        steady &= history.silence() <= max(self.task.horizon, self.task.seasons[0])
        steady &= 2 * history.observed > history.lengths
        trusted = [seasoned(leaves), steady]
        for tier, ahead in zip(self.tiers[2:], self.periods, strict=True):
            rows = np.concatenate(trusted[:2]) & (tier.history.observed >= FEWEST_PERIODS)
            steps = np.isin(np.arange(ahead.most), np.arange(ahead.most)[ahead.whole])
            trusted.append(rows[:, None] & steps)
        return [
            np.where(rows if rows.ndim == 2 else rows[:, None], base.mean, np.nan)
            for rows, base in zip(trusted, self.base, strict=True)
        ]

    @cached_property
    def evidence(self) -> list[Evidence]:
        return [Evidence.of(self.learned, *numbered) for numbered in enumerate(self.tiers)]

    @cached_property
    def deviations(self) -> list[Floats]:
        """Of each tier's base forecasts, as they state them or as their history suggests."""
        deviations = []
        for tier, base in zip(self.tiers, self.base, strict=True):
            history, own = tier.history, deviation_of(base, self.task.quantiles)
            if (np.isnan(own) & ~np.isnan(base.mean)).any():
                seasons = history.calendar.seasons if tier.period else self.task.seasons
                task = replace(self.task, horizon=own.shape[1], seasons=seasons)
                own = Smoothed.of(history, task).deviation(task.horizon)
            # The quantiles of a rare count may all be zero.
            least = np.sqrt(np.abs(base.mean)) * sparse_counts(history)[:, None]
            deviations.append(np.maximum(own, least))
        return deviations

    @cached_property
    def _dependence(self) -> Dependence:
        rows = np.flatnonzero(self.tiers[0].active)
        return Dependence(self.tiers[0].history.take(rows), self.evidence[0].take(rows), self.task)

    @cached_property
    def _churned(self) -> Bools:
        return churned(self.tree, self.tiers[0])

    def _suspicion(self, sums: Sums, leaves: Floats, steps: Floats | int) -> Floats:
        """A factor on the doubt of each total that is far from its leaves, if they have changed.

        Its model may still be following the leaves that it used to have.
        """
        factor = np.ones((len(sums.mean), 1))
        if self._churned.any():
            rows, totals = self.tiers[0].active, slice(len(factor) - len(self.tree), None)
            loadings = self._dependence.loadings(self.task.horizon // 2)
            shared = self.tree.summing[:, rows] @ (
                loadings * self.deviations[0][rows].mean(axis=1, keepdims=True)
            )
            gap = np.nan_to_num(mean_of((sums.mean - sums.of(leaves)) / np.maximum(steps, 1), 1))
            noise = np.maximum(np.linalg.norm(shared, axis=1), 1e-3 * np.abs(gap[totals]))
            far = gap[totals] / np.where(self._churned & (noise > 0), noise, np.inf)
            factor[totals, 0] = np.sqrt(1 + far**4)
        return factor

    @cached_property
    def _limits(self) -> Floats:
        return np.where(seasoned(self.tiers[0])[:, None], self.bounds, [-np.inf, np.inf])

    def _with_new_series(self, mean: Floats) -> Floats:
        return np.where(seasoned(self.tiers[0])[:, None], mean, self.base[0].mean)

    def _doubt(self, method: str, number: int) -> Floats:
        evidence, own = self.evidence[number], self.deviations[number]
        if method == "auto":
            # Shared out by variances, a change would nearly all fall on the noisiest leaves.
            return np.sqrt(own)
        if method in ("wls_var", "mint_shrink"):
            return weights.measured(evidence, own, centred=method == "mint_shrink")
        return np.ones(own.shape)

    def _spans(self, number: int) -> list[slice]:
        """Each level's rows in a tier above the leaves."""
        start = len(self.tiers[0].history) if self.tiers[number].period else 0
        totals = [slice(one.span.start + start, one.span.stop + start) for one in self.tree.levels]
        return [slice(start), *totals] if start else totals

    def _widening(self, number: int, rows: slice) -> float:
        """How much larger reconciling made one level's errors, as far as folds can tell."""
        evidence = self.evidence[number].take(rows)
        before, after = (np.nansum(np.abs(e), (1, 2)) for e in evidence.paired(evidence.reconciled))
        if not (erred := before + after > 0).any():
            return 1.0
        share = np.mean(after[erred] / (before + after)[erred])
        ratio = np.clip(share / max(1 - share, 1e-9), 0.25, 4)
        return float(ratio ** (evidence.folds / (evidence.folds + _FOLDS_TO_TRUST)))
