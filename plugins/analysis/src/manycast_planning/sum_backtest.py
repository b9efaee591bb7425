"""Backtesting the quantiles of sums: how often they held, and the factors that mend them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
import pandas as pd

from manycast import Floats, Forecast, Ints, Outcomes, Run, Workbench, fit_conformal_scale, ratio
from manycast_analysis.keys import identities, key_columns
from manycast_files.lookup import Clock
from manycast_planning.dependence import Dependence
from manycast_planning.nodes import Matrix, summing_of
from manycast_planning.sums import CALIBRATED, Calibration, Sums

_MOST_CALIBRATIONS = 12
_SUMS_TO_TRUST, _LARGEST_SQUARED_ERROR = 50, 25


@dataclass(frozen=True)
class SumBacktest:
    """The delivered model's sums in each fold, where all of their steps have an actual value."""

    sums: Sums
    actual: Floats
    steps_back: Ints
    """From the present to each sum's origin."""
    reach: int
    """From an origin to the last step that any sum has."""
    series: Ints
    """The row of `summing` that each is of."""
    summing: Matrix

    @classmethod
    def of(
        cls, bench: Workbench, weights_of: Callable[[Matrix], Sequence[Floats]]
    ) -> SumBacktest | None:
        """`weights_of` gives, for the rows of a summing matrix, each kind of sum as (row, step)."""
        spec, history, table = bench.spec, bench.history, cast(Run, bench.run).backtest
        columns = key_columns(table, spec)
        # By position, since these columns are renamed where an id column has their name.
        model, fold, origin, _, actual = table.columns[len(columns) + 1 :][:5]
        heads = table.iloc[:: spec.horizon]
        blocks = np.flatnonzero(heads[model].to_numpy() == spec.delivered_name)
        if not len(blocks):
            return None
        heads, names = heads.iloc[blocks], [actual, *spec.forecast_columns]
        values = np.dstack(
            [table[name].to_numpy().reshape(-1, spec.horizon)[blocks] for name in names]
        )
        series = identities(heads, columns).factorize()[0]
        summing = summing_of(heads[columns].iloc[np.unique(series, return_index=True)[1]], bench)
        # A fold's first row is one of the table's own series.
        _, firsts, folds = np.unique(heads[fold], return_index=True, return_inverse=True)
        times = Clock.of(bench).instants(pd.Index(heads[origin].iloc[firsts]), "backtest")
        present = history.origins[summing[series[firsts]].argmax(axis=1).ravel()]
        back = ((present - history.calendar.ticks(times)) // history.calendar.step)[folds]

        kinds = weights_of(summing)
        if not len(kinds):
            return None
        weights, rows = np.vstack(kinds), np.tile(np.arange(summing.shape[0]), len(kinds))
        earlier, season = history.cut(int(back.max())), (spec.data.seasons or (1,))[0]
        dependence = Dependence.of(earlier, summing[rows], season, weights)
        block = np.tile(np.arange(len(series)), len(kinds))
        place = series[block] + np.repeat(np.arange(len(kinds)), len(series)) * summing.shape[0]
        total = np.where(weights[place] > 0, weights[place] * values[block, :, 0], 0).sum(axis=1)
        if not (scored := ~np.isnan(total) & (weights.sum(axis=1) > 0)[place]).any():
            return None
        block, place = block[scored], place[scored]
        sums = Sums.of(values[block, :, 1:], weights[place], dependence.take(place), spec)
        reach = spec.backtest.gap + int(np.flatnonzero(weights.any(axis=0))[-1]) + 1
        return cls(sums, total[scored], back[block], reach, series[block], summing)

    def calibration(self, steps_back: int = 0) -> Calibration:
        """Learn from the sums that had been observed by an origin."""
        rows = (self.steps_back - self.reach >= steps_back) & ~self.sums.is_one_step
        sparse, rows = rows & self.sums.is_sparse, rows & ~self.sums.is_sparse
        errors = ratio(self.actual[sparse] - self.sums.mean[sparse], self.sums.deviation[sparse])
        squares = np.minimum(errors[~np.isnan(errors)] ** 2, _LARGEST_SQUARED_ERROR)
        of_counts = float(
            np.sqrt((squares.sum() + _SUMS_TO_TRUST) / (len(squares) + _SUMS_TO_TRUST))
        )
        if not rows.any():
            return Calibration(of_counts=of_counts)
        sums, levels = self.sums.take(rows), tuple(sorted([*CALIBRATED, 0.5]))
        forecast = Forecast(sums.mean[:, None], sums.quantiles(levels, Calibration())[:, None])
        size = np.where(sums.deviation > 0, sums.deviation, np.nan)
        known = self.actual[rows, None], size, size**2, self.series[rows], self.steps_back[rows]
        scale = fit_conformal_scale(
            Outcomes(*known, levels), forecast, np.ones(len(size), bool), False
        )
        return Calibration(_shrunk(np.delete(scale[0], levels.index(0.5)), len(size)), of_counts)

    def forecasts(self, quantiles: Callable[[Sums, Calibration, Ints], Floats]) -> Floats:
        """Return `quantiles(sums, calibration, series)`, each calibrated on earlier folds alone."""
        origins, parts, places = np.unique(self.steps_back), [], []
        for some in np.array_split(origins, min(len(origins), _MOST_CALIBRATIONS)):
            places.append(rows := np.flatnonzero(np.isin(self.steps_back, some)))
            calibration = self.calibration(int(some.max()))
            parts.append(quantiles(self.sums.take(rows), calibration, self.series[rows]))
        return np.concatenate(parts)[np.argsort(np.concatenate(places))]

    def table(self, levels: Sequence[float]) -> pd.DataFrame:
        """A row per level: the share of the sums that it held, and the factors for new ones."""
        levels, calibration = sorted({*levels, *CALIBRATED}), self.calibration()
        bands = self.forecasts(lambda sums, own, _: sums.quantiles(levels, own))
        columns = {"quantile": levels, "achieved": held(self.actual[:, None], bands).mean(axis=0)}
        factors = {"scale": calibration.at(levels), "scale_of_counts": calibration.of_counts}
        return pd.DataFrame(columns | {"sums": len(self.actual)} | factors)


def _shrunk(scale: Floats, sums: int) -> Floats:
    """Draw each level's factor towards that of all levels, and that one towards 1.

    An outer quantile rests on the few sums beyond it, and chance alone could halve a safety stock.
    """
    logs, levels = np.log(scale), np.array(CALIBRATED)
    beyond = sums * np.minimum(levels, 1 - levels)
    shared = logs.mean() * sums / (sums + _SUMS_TO_TRUST)
    return np.asarray(np.exp(shared + (logs - logs.mean()) * beyond / (beyond + _SUMS_TO_TRUST)))


def held(actual: Floats, quantiles: Floats) -> Floats:
    """Return 1 where a quantile was at least the actual sum, allowing for rounding, and else 0."""
    return np.asarray(actual <= quantiles + 1e-9 * np.abs(quantiles), np.float64)


def saved_calibration(bench: Workbench, key: str) -> Calibration:
    """Return the factors in a run's table `KEY_backtest`, or none if it has no such table."""
    table = cast(Run, bench.run).sections.get(f"{key}_backtest")
    if table is None:
        return Calibration()
    scale = np.interp(CALIBRATED, table["quantile"], table["scale"])
    return Calibration(scale, float(table["scale_of_counts"].iloc[0]))
