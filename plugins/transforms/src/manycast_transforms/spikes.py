"""Despiking."""

from dataclasses import replace

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from manycast import Bools, Changed, Floats, Future, Panel, Task, Transform, unexplained
from manycast_transforms.flat import phases, quantile, series_of, shifted

_DEVIATIONS_PER_MEDIAN = 1.4826
_FEWEST_VALUES = 12
# With fewer cycles, a median per point of the season is too close to the values themselves.
_FEWEST_CYCLES = 4


class Despike(Transform):
    """Replaces isolated spikes that nothing explains."""

    threshold: PositiveFloat = 5.0
    """How many robust standard deviations a spike stands out from both of its sides."""
    window: PositiveInt = 3
    """How many steps make a side. A change that lasts for most of one is not a spike."""

    def apply(self, history: Panel, future: Future, task: Task, learned: Floats) -> Changed:
        def median(column: Floats, level: float = 0.5) -> Floats:
            return quantile(series, len(history), column, level)[series]

        series, season = series_of(history), task.seasons[0]
        effect = np.zeros(len(series))
        if history.known:
            # A large spike would drown the covariates' effect, which would then pass for spikes.
            tamed = history.values.clip(median(history.values, 0.02), median(history.values, 0.98))
            effect = tamed - unexplained(replace(history, values=tamed), future, task)[0].values
        rest = history.values - effect
        slope = np.nan_to_num(median(rest - shifted(history, rest, season))) / season
        rest = rest + slope * history.steps_to_origin()
        if season > 1:
            rest = rest - _seasonal(history, rest, season)

        before, after = (self._side(history, rest, way) for way in (1, -1))
        middle = (before + after) / 2
        noise = _DEVIATIONS_PER_MEDIAN * median(np.abs(rest - middle))
        excess = rest - rest.clip(np.minimum(before, after), np.maximum(before, after))
        limit = self.threshold * noise
        # Where most values are the same, as in sparse sales, every sale would be a spike.
        typical = median(history.values)
        varied = median(np.abs(history.values - typical)) > 0
        varied &= noise > 1e-12 * np.abs(typical)
        spikes = (np.abs(excess) > limit) & varied & (history.observed >= _FEWEST_VALUES)[series]
        spikes &= ~(np.abs(effect - median(effect)) > limit / 2) & ~_flagged(history)
        for length in (length for length in task.seasons if length > self.window):
            for lag in (length, -length):
                spikes &= ~(np.sign(excess) * shifted(history, excess, lag) > np.abs(excess) / 2)
        usual = np.where(spikes, np.nan, history.values)
        # The level of a spike's neighbours plus a low season could fall below any real value.
        floor = history.reduce(np.fmin, usual)[series]
        mended = np.maximum(history.values - rest + middle, floor)
        return Changed(np.where(spikes, mended, history.values))

    def _side(self, history: Panel, rest: Floats, way: int) -> Floats:
        """The median of the steps on one side; at an end, the nearest value on the other."""
        steps = [shifted(history, rest, way * lag) for lag in range(1, self.window + 1)]
        side = _median_of_rows(np.array(steps))
        return np.where(np.isnan(side), shifted(history, rest, -way), side)


def _median_of_rows(rows: Floats) -> Floats:
    ordered, count = np.sort(rows, axis=0), (~np.isnan(rows)).sum(axis=0)
    columns = np.arange(rows.shape[1])
    return np.asarray((ordered[(count - 1) // 2, columns] + ordered[count // 2, columns]) / 2)


def _seasonal(history: Panel, rest: Floats, season: int) -> Floats:
    """The median departure from each cycle's own median, by point of the season."""
    series, cycles = series_of(history), -(-history.lengths // season)
    cycle = (np.cumsum(cycles) - cycles)[series] + history.steps_to_origin() // season
    departure = rest - quantile(cycle, int(cycles.sum()), rest)[cycle]
    departure[np.bincount(cycle)[cycle] < season] = np.nan
    phase = phases(history, season)
    shape = np.nan_to_num(quantile(phase, len(history) * season, departure))[phase]
    return np.where((history.lengths >= _FEWEST_CYCLES * season)[series], shape, 0)


def _flagged(history: Panel) -> Bools:
    """Where a known column that mostly holds one value, as a flag or event does, holds another."""
    series, flagged = series_of(history), np.zeros(len(history.values), bool)
    for column in map(np.nan_to_num, _codes(history)):
        usual = column == quantile(series, len(history), column)[series]
        flagged |= ~usual & (history.mean(usual * 1.0) > 0.75)[series]
    return flagged


def _codes(history: Panel) -> list[Floats]:
    """The known columns, with an empty label apart from every other."""
    return [column + (name in history.categories) for name, column in history.known.items()]
