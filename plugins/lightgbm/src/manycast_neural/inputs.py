"""What the two networks read of the target. Nothing in it lies after its row's origin."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from manycast_neural.terms import height_of, terms_of
from manycast_neural.track_record import TrackRecord, relative
from manycast_neural.tracks import Rows, Tracks
from manycast_neural.windows import ALL, rolling
from manycast_tabular.perceptron import Singles

# In units of the scale: the largest term, and how near zero must be to matter.
_LARGEST, _NEAR_ZERO = 300, 10
_FEWEST_LAGS, _MOST_LAGS = 12, 48
_LONGEST_HORIZON = 720


class Inputs(NamedTuple):
    """Features and terms, each as (origin, column) or (origin, step, column).

    A value in the tracks' units is `level + scale * label`, and terms are in units of the scale.
    """

    origin: Singles
    step: Singles
    origin_terms: Singles
    step_terms: Singles
    level: Singles
    scale: Singles
    labels: Singles
    """As (origin, step), with NaN where there is nothing to learn."""

    def take(self, rows: Any) -> Inputs:
        return Inputs(*(array[rows] for array in self))


def joined(parts: Sequence[Any]) -> Singles:
    """Join arrays along their last axis, with 0 for whatever is unknown."""
    whole = np.concatenate(parts, axis=-1, dtype=np.float32)
    np.copyto(whole, 0, where=~np.isfinite(whole))
    return np.asarray(whole.clip(-_LARGEST, _LARGEST, out=whole))


class PriorInputs:
    """For the pretrained network, which must tell from them what kind of series it has."""

    def __init__(self, tracks: Tracks) -> None:
        self.tracks, self.record = tracks, TrackRecord(tracks)

    def __call__(self, rows: Rows) -> Inputs:
        tracks, (scale, record) = self.tracks, self.record.summary(rows)
        plain = _plain(tracks, rows, scale)
        window, stride = tracks.window, max(tracks.horizon // 2, 1)
        means = [tracks.mean(rows, window, back * window) for back in range(1, 5)]
        means += [tracks.mean(rows, stride, back * stride) for back in range(1, 7)]
        lags = _distances(plain, np.column_stack([_lags(tracks, rows, _FEWEST_LAGS), *means]))
        by_point: list[Any] = []
        for season in self.record.by_point:
            if season is None:
                by_point += [np.zeros(rows.steps.shape)] * 3
                continue
            period, sizes, zeros = season
            point = rows.targets - rows.seasons_back(period)
            by_point += [
                relative(tracks.at(sizes, rows, point), scale[:, None]),
                tracks.at(zeros, rows, point),
                _distances(plain, tracks.at(tracks.y, rows, point - period)),
            ]
        return plain._replace(
            origin=joined([plain.origin, lags, record, _setting(tracks, rows, scale)]),
            step=joined([plain.step, np.stack(by_point, axis=-1)]),
        )


class LagInputs:
    """For a network that starts from nothing.

    It gets no track record: slow features tell it the date, and it would learn that by heart.
    """

    def __init__(self, tracks: Tracks) -> None:
        span = max(tracks.window, tracks.horizon)
        deviation = np.abs(tracks.y - tracks.totals.mean(span))
        recent = rolling(deviation, max(2 * span, _FEWEST_LAGS))
        self.tracks, self._scale = tracks, 0.7 * recent + 0.3 * rolling(deviation, ALL)
        self._moves = rolling(np.abs(np.diff(tracks.y, prepend=np.float32("nan"))), 2 * span)
        self._lags = int(np.clip(span, _FEWEST_LAGS, _MOST_LAGS))

    def __call__(self, rows: Rows) -> Inputs:
        tracks = self.tracks
        scale, moves = (tracks.at(one, rows, rows.time) for one in (self._scale, self._moves))
        plain = _plain(tracks, rows, np.where(scale > 1e-5, scale, np.nan))
        lags = _distances(plain, _lags(tracks, rows, self._lags))
        roughness = relative(moves, plain.scale)[:, None]
        return plain._replace(origin=joined([plain.origin, lags, roughness]))


def _plain(tracks: Tracks, rows: Rows, scale: Singles) -> Inputs:
    """The terms, which are features too, and where each step lies."""
    by_origin, by_step = terms_of(tracks, rows)
    level, height = tracks.at(tracks.level, rows, rows.time), height_of(tracks, rows) / scale
    to_zero = np.where(height < _NEAR_ZERO, height, 0)
    by_origin = joined([by_origin / scale[:, None], to_zero[:, None]])
    by_step = joined([by_step / scale[:, None, None]])
    steps, window = rows.steps.astype(np.float32), tracks.window
    angle, is_seasonal = 2 * np.pi * steps / window, tracks.periods[0] > 1
    place = [
        np.log(steps) / 2 - 1,
        2 / steps,
        2 * np.minimum(steps / tracks.horizon, 1) - 1,
        np.log(steps / window) / 2,
        steps > window,
        np.cos(angle) * is_seasonal,
        np.sin(angle) * is_seasonal,
    ]
    step = joined([np.stack(place, axis=-1), np.arcsinh(by_step)])
    labels = (tracks.at(tracks.seen, rows, rows.targets) - level[:, None]) / scale[:, None]
    return Inputs(np.arcsinh(by_origin), step, by_origin, by_step, level, scale, labels)


def _lags(tracks: Tracks, rows: Rows, count: int) -> Singles:
    return tracks.at(tracks.y, rows, rows.time[:, None] - np.arange(1, count))


def _distances(inputs: Inputs, values: Singles) -> Singles:
    """From the level. Far ones count logarithmically, so that no wild value rules the forecast."""
    return np.asarray(np.arcsinh((values - inputs.level[:, None]) / inputs.scale[:, None]))


def _setting(tracks: Tracks, rows: Rows, scale: Singles) -> Singles:
    """How much history there is, how far away zero lies, and the horizon and seasons."""
    (season, longer), age = tracks.periods, tracks.ages(rows)
    horizon, height = min(tracks.horizon, _LONGEST_HORIZON), height_of(tracks, rows) / scale
    columns = [
        np.log(np.minimum(age, 5_000)) / 2 - 2,
        np.log(np.minimum(age / season, 20)) * (season > 1),
        np.log(np.clip(age / longer, 0.5, 8)) * (longer > 1),
        np.log(np.minimum(age / horizon, 30)) / 2,
        np.log(np.fmin(height, 1_000) + 0.1) / 2 - 1,
        ~np.isnan(height),
        np.log(horizon) / 2 - 1,
        np.log(min(season, 288)) / 2 - 1,
        *(longer > 1, longer > 12 * season),
        *(season == 1, 5 <= season <= 7, season == 12, season == 52),
    ]
    return np.stack(np.broadcast_arrays(*columns), axis=-1, dtype=np.float32)
