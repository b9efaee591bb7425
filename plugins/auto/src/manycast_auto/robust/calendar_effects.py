"""Calendar effects: large departures from the usual level that come back with the date.

Each is estimated from one series alone, and only where nearly every occurrence shows it. Small and
smooth effects are left to the models.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from manycast import Bools, Floats, Future, Ints, Panel, normal_scores, ratio
from manycast_auto.robust.arrays import median_at, neighbours, quantile
from manycast_auto.robust.dates import DAY, Recurrence, recurrences

# The usual level at a point is the median of this many like it on either side.
_REACH = 6
# An effect must be this many standard errors, since each series is tested for some thousand.
_SIGNIFICANT = 4.5
# In logarithms: the least effect, if it has been seen `_OFTEN` times and if it has not.
_LEAST, _LEAST_RARE, _OFTEN = 0.1, 0.25, 8
# Likewise, the least and the greatest that one sighting can show.
_LEAST_ONCE, _MOST_ONCE = np.log(1.4), np.log(6)
# Effects may take up this share of the periods, or this many, without counting as noise.
_SPARED_SHARE, _SPARED_PERIODS = 0.08, 8
# This share of the occurrences may show less than `_SHOWN` of the effect.
_EXCEPTIONS, _SHOWN = 0.2, 0.4
# A weekday this far below the others, in logarithms, is already a quiet one.
_QUIET = 0.25
_LEAST_BY_HOUR, _MOST_PEAKS = np.log(1.7), 2
_YEARS_READ, _FEWEST_POINTS, _LONGEST_PERIOD, _ROUNDS = 7, 6, 14, 4


def calendar_effects(scaled: Floats, history: Panel, future: Future, season: int) -> Floats:
    """The effect on each point of `scaled` and of the horizon, as (series, time + horizon)."""
    calendar, length = history.calendar, scaled.shape[1]
    padded = np.pad(scaled, ((0, 0), (0, future.horizon)), constant_values=np.nan)
    days_a_week, per_day = calendar.week or (1, 1)
    is_dated = calendar.week or (calendar.unit == "day" and calendar.step <= _LONGEST_PERIOD)
    if not (history.shared and is_dated):
        return _short_season(padded, history.lengths, season)

    ticks = history.origins[0] + np.arange(1 - length, future.horizon + 1) * calendar.step
    dates = calendar.local_times(ticks).astype("M8[D]")
    days, starts, period = np.unique(dates, return_index=True, return_inverse=True)
    if per_day > 1:
        seen = np.add.reduceat(~np.isnan(padded), starts, axis=1)
        totals = np.add.reduceat(np.nan_to_num(padded), starts, axis=1)
        # Part of a day is not comparable with whole ones.
        padded = ratio(totals, np.where(seen >= 0.9 * per_day, seen, 0))
    width = 1 if calendar.week else calendar.step
    padded[:, days < dates[length - 1] - 365 * _YEARS_READ * DAY] = np.nan
    is_short = dates[length - 1] - dates[length - history.lengths] < 2 * 364 * DAY
    evidence = _Evidence.of(padded, days_a_week, _REACH, is_short)
    named = _holidays(history, future, length) if per_day == 1 else ()
    # A holiday changes some hours more than others, which the models can learn and this cannot.
    dated = recurrences(days[:, None] + np.arange(width) * DAY, yearly=per_day == 1)
    effects = evidence.effects([*named, *dated])
    if per_day > 1:
        effects[np.abs(effects) < _LEAST_BY_HOUR] = 0
    return effects[:, period]


def _short_season(padded: Floats, lengths: Ints, season: int) -> Floats:
    """The peaks of series with too few seasons for a model to learn them."""
    effects, rows = np.zeros(padded.shape), np.flatnonzero(lengths < 3 * season)
    if season > 1 and len(rows):
        reach = int(np.clip(season // 4, 2, _REACH))
        evidence = _Evidence.of(padded[rows], 1, reach, lengths[rows] < 2 * season)
        phases = np.arange(padded.shape[1])[None, :, None] % season
        effects[rows] = evidence.effects([Recurrence(phases, "short")])
    return effects


def _holidays(history: Panel, future: Future, length: int) -> Iterator[Recurrence]:
    """Each named holiday. The label 0 is an ordinary day."""
    for name, column in history.known.items():
        if name.startswith("holiday_name") and name in history.categories:
            codes = np.hstack([history.last(length, column), future.known[name]])
            yield Recurrence(np.nan_to_num(codes).astype(np.int64)[..., None] - 1, "always")


@dataclass(frozen=True)
class _Evidence:
    """How far each period lies from the usual level, as (series, period)."""

    departures: Floats
    noise: Floats
    """Their robust standard deviation, as (series, 1)."""
    quietness: Floats
    """How far the period's weekday is below an ordinary one, or 0."""
    once: dict[str, Bools]
    """For each rule of `Recurrence.once`, the periods that can show an effect alone."""

    @classmethod
    def of(cls, scaled: Floats, stride: int, reach: int, is_short: Bools) -> _Evidence:
        """`stride` is the number of periods in a week, or 1."""
        lags = stride * np.arange(1, reach + 1)
        usual = median_at(scaled, [*lags, *-lags])
        departures, count = scaled - usual, (~np.isnan(scaled)).sum(axis=1, keepdims=True)
        # The highest quantile that is surely noise allows for a series that often has spikes.
        level = np.clip(1 - _SPARED_PERIODS / np.maximum(count, 1), 0.5, 1 - _SPARED_SHARE)
        normal = normal_scores(((1 + level[:, 0]) / 2).tolist())[:, None]
        noise = np.where(
            count < _FEWEST_POINTS, np.inf, quantile(np.abs(departures), level) / normal
        )

        quietness = np.zeros(scaled.shape)
        if 1 < stride <= scaled.shape[1]:
            profile = np.hstack([quantile(usual[:, day::stride], 0.5) for day in range(stride)])
            profile = np.nan_to_num(profile - quantile(profile, 0.5))
            profile[profile > -_QUIET] = 0
            quietness = profile[:, np.arange(scaled.shape[1]) % stride]

        # At either end of a series, a departure may be a new level.
        is_inner = ~np.isnan(neighbours(scaled, (2 * stride, -2 * stride))).any(axis=-1)
        is_large = (np.abs(departures) > _LEAST_ONCE) & is_inner
        beside = neighbours(departures, (1, -1)) * np.sign(departures)[..., None]
        lasts = (beside > np.maximum(np.abs(departures) / 2, _LEAST_ONCE)[..., None]).any(axis=-1)
        if stride > 1:
            # One odd day is more likely an error.
            is_credible = lasts
        else:
            # A series with several spikes has promotions, which will not come back with the date.
            is_spike = is_large & (np.abs(departures) > _SIGNIFICANT * noise)
            starts = is_spike & ~(neighbours(is_spike * 1.0, (1, 2)) > 0).any(axis=-1)
            is_credible = starts.sum(axis=1, keepdims=True) <= _MOST_PEAKS
        is_credible = is_credible & (np.abs(departures) < _MOST_ONCE)
        once = {"always": is_large, "short": is_large & is_credible & is_short[:, None]}
        return cls(departures, noise, quietness, once)

    def effects(self, ways: Sequence[Recurrence]) -> Floats:
        """Give each series the recurrence that explains most, then the next, and so on."""
        total, rows = np.zeros(self.departures.shape), np.arange(len(self.departures))
        for _ in range(_ROUNDS):
            left = self._take(rows, total[rows])
            own = [
                way._replace(levels=way.levels[rows if len(way.levels) > 1 else [0]])
                for way in ways
            ]
            effects, gains = zip(*map(left._fitted, own), strict=True)
            best = np.argmax(gains, axis=0)
            for place in np.flatnonzero(has_one := np.max(gains, axis=0) > 0):
                total[rows[place]] += effects[best[place]][place]
            if not len(rows := rows[has_one]):
                break
        return total

    def _take(self, rows: Ints, explained: Floats) -> _Evidence:
        once = {rule: periods[rows] for rule, periods in self.once.items()}
        departures = self.departures[rows] - explained
        return _Evidence(departures, self.noise[rows], self.quietness[rows], once)

    def _fitted(self, way: Recurrence) -> tuple[Floats, Floats]:
        """One recurrence's effect on each period, and by how much it beats chance by series."""
        growth, width = np.zeros(self.departures.shape), way.levels.shape[-1]
        effect, gain = growth.copy(), np.zeros(len(growth))
        # A week holds several levels, so its effects are chosen a few at a time.
        for _ in range(1 if width == 1 else _ROUNDS):
            sizes, gains = self._tested(self.departures - effect, way)
            if not gains.any():
                break
            shares = _best(gains, width)
            # Each level pays for its test, so that one for every month beats twelve dates.
            gain += (shares * np.maximum(gains - (_SIGNIFICANT * self.noise) ** 2, 1e-9)).sum(
                axis=1
            )
            table = np.pad(np.expm1(sizes) * shares, ((0, 0), (0, 1)))
            growth += table[np.arange(len(table))[:, None, None], way.levels].sum(axis=-1)
            effect = np.log1p(np.maximum(growth, -0.999))
        return np.where(effect < 0, np.minimum(effect - self.quietness, 0), effect), gain

    def _tested(self, departures: Floats, way: Recurrence) -> tuple[Floats, Floats]:
        """Each level's effect, and the squares that it explains or else 0, as (series, level)."""
        shape = len(departures), int(way.levels.max(initial=0)) + 1
        series, period, day = np.nonzero(~np.isnan(departures)[..., None] & (way.levels >= 0))
        level = way.levels[series if len(way.levels) > 1 else 0, period, day]
        cell, values = series * shape[1] + level, departures[series, period]
        count, total = (np.bincount(cell, of, shape[0] * shape[1]) for of in (None, values))
        least = _SIGNIFICANT * np.repeat(self.noise, shape[1]) / np.sqrt(np.maximum(count, 1))
        sizes, gains = np.zeros((2, len(count)))

        # The mean is only a quick screen. The median and a low quantile decide.
        is_likely = np.abs(total) / np.maximum(count, 1) > 0.8 * np.maximum(least, _LEAST)
        likely, kept = np.flatnonzero(is_likely), np.flatnonzero(is_likely[cell])
        sign, n = np.sign(total), count[likely]
        toward = values[kept] * sign[cell[kept]]
        order, first = np.lexsort((toward, cell[kept])), np.cumsum(n) - n
        toward, kept = toward[order], kept[order]
        median = (toward[first + (n - 1) // 2] + toward[first + n // 2]) / 2
        weakest = toward[first + ((n - 1) * _EXCEPTIONS).astype(int)]
        holds = weakest > np.maximum(least[likely], _SHOWN * median)
        holds &= median > np.where(n < _OFTEN, _LEAST_RARE, _LEAST)
        alone = kept[first]
        holds &= (n > 1) | (
            self.once[way.once][series[alone], period[alone]] if way.once else False
        )
        sizes[likely], gains[likely] = sign[likely] * median, holds * total[likely] ** 2 / n
        return sizes.reshape(shape), gains.reshape(shape)


def _best(gains: Floats, width: int) -> Floats:
    """Each level's share of an effect, where those less than `width` apart compete for it.

    Days that have always fallen in the same week cannot be told apart, and share it equally.
    """
    if width == 1:
        return (gains > 0).astype(np.float64)
    around = np.array([np.roll(gains, lag, axis=1) for lag in range(1 - width, width)])
    is_best = (gains > 0) & (gains >= around.max(axis=0) * (1 - 1e-9))
    ties = sum(np.roll(is_best, lag, axis=1) * 1.0 for lag in range(1 - width, width))
    return np.asarray(is_best / np.maximum(ties, 1))
