"""How well simple forecasts have done on each series so far, which tells what kind it is."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from manycast_neural.tracks import Rows, Tracks
from manycast_neural.windows import ALL, rolling, shifted
from manycast_tabular.perceptron import Singles

_PLAIN, _PER_PROFILE, _TRAITS = 12, 4, 5
# The profiles whose errors are also kept by point of the season: one for each season.
_BY_POINT = 1, 5
# The forecasts that can set the scale: the naive and the level, and the two latest profiles.
_FOR_SCALE = [
    1,
    2,
    *(_PLAIN + _PER_PROFILE * profile + one for profile in (0, 1) for one in (0, 1)),
]
_FEWEST_ERRORS = 4
# In a series' mean deviations, the least that single precision can tell from no error at all.
_LEAST_SCALE = 1e-5


class TrackRecord:
    """Running sums of the absolute errors of 40 simple forecasts, and of a few other traits."""

    def __init__(self, tracks: Tracks) -> None:
        self.tracks = tracks
        self.by_point: list[tuple[int, Singles, Singles] | None] = []
        self._errors = _PLAIN + _PER_PROFILE * len(tracks.profiles)
        shape = self._errors + _TRAITS + 2, *tracks.y.shape
        self._sums, self._counts = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
        for values, sums, counts in zip(self._measures(), self._sums, self._counts, strict=True):
            if values is not None:
                known = ~np.isnan(values)
                np.cumsum(np.where(known, values, 0), axis=1, out=sums)
                np.cumsum(known, axis=1, out=counts)

    def _measures(self) -> Iterator[Singles | None]:
        tracks = self.tracks
        seen, y, level, horizon = tracks.seen, tracks.y, tracks.level, tracks.horizon
        change, surprise = seen - shifted(y, 1), seen - shifted(level, 1)
        forecasts: list[tuple[Any, int]] = [
            (y, horizon),
            (level, horizon),
            (y + change, 1),
            (y, 2),
            (y, max(tracks.window // 2, 3)),
            (tracks.totals.mean(ALL), horizon),
            (y + tracks.drift * horizon, horizon),
            (tracks.short, 1),
            (y + (y - shifted(y, 3)) * horizon / 3, horizon),
        ]
        yield np.abs(change)
        yield from (np.abs(seen - shifted(forecast, lag)) for forecast, lag in forecasts)
        yield from map(np.abs, (surprise, level - shifted(level, horizon)))
        noise = change
        for index, profile in enumerate(tracks.profiles):
            if profile is None:
                self.by_point += [None] * (index in _BY_POINT)
                yield from [None] * _PER_PROFILE
                continue
            period = profile.period
            error = seen - shifted(profile.values, period - profile.delay)
            rise = level - shifted(profile.level, period)
            corrections = 0, shifted(rise, horizon), shifted(error, 1), shifted(error, horizon)
            yield from (np.abs(error - correction) for correction in corrections)
            if index in _BY_POINT:
                sizes = rolling(np.abs(error - shifted(rise, 1)), 8, period)
                self.by_point.append((period, sizes, rolling(tracks.is_zero, 8, period)))
            if index == _BY_POINT[0]:
                noise = np.where(np.isnan(error), change, error)
        rises = np.sign(change)
        yield from (tracks.is_zero, np.sign(surprise), rises, rises * shifted(rises, 1), rises**2)
        yield from (np.sqrt(np.abs(noise)), np.abs(noise))

    def summary(self, rows: Rows) -> tuple[Singles, Singles]:
        """Return the scale of errors at each origin, and features as (origin, feature).

        The scale is NaN for a series that has not changed lately.
        """
        window, horizon, errors = self.tracks.window, self.tracks.horizon, self._errors
        memory = max(2 * window, 2 * horizon, 12)
        latest, recent, long = (
            self._means(rows, width) for width in (max(window // 2, 4), memory, 20 * memory)
        )
        usual = np.where(np.isnan(recent), long, (recent + long) / 2)
        enough = self._counts[:, rows.series, rows.time][_FOR_SCALE] >= _FEWEST_ERRORS
        least = np.fmin.reduce(np.where(enough, usual[_FOR_SCALE], np.nan))
        scale = np.fmax(np.fmin(least, usual[0] * horizon**0.5), usual[0] / 100)
        scale = np.where(scale > _LEAST_SCALE, scale, np.nan)
        heavy_tails = np.log(long[-1:] / (long[-2:-1] ** 2 + 1e-9) + 1e-9).clip(0, 2)
        features = [
            relative(recent[:errors], scale),
            2 * relative(long[:errors], scale),
            relative(latest[[0, -1]], scale),
            *(means[errors : errors + _TRAITS] for means in (recent, long)),
            2 * heavy_tails,
        ]
        return scale, np.concatenate(features).T

    def _means(self, rows: Rows, width: int) -> Singles:
        """Over the last `width` steps, as (measure, origin)."""
        now = rows.series * self.tracks.length + rows.time
        inside = rows.time >= width
        sums, counts = (
            flat.take(now, axis=1) - flat.take(now - width * inside, axis=1) * inside
            for flat in (one.reshape(len(one), -1) for one in (self._sums, self._counts))
        )
        return np.asarray(sums / np.where(counts > 0, counts, np.nan))


def relative(error: Singles, scale: Singles) -> Singles:
    """Return the logarithm of an error's size over the scale, which is finite at zero."""
    return np.asarray(np.log(np.abs(error) / scale + 0.02))
