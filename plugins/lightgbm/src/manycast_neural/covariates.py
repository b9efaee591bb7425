"""Covariates and the calendar, as further columns of a network's inputs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from manycast import Floats, Future, Panel, ratio
from manycast_neural.encoding import Encoding, moments
from manycast_neural.inputs import Inputs, joined
from manycast_neural.tracks import Rows, Tracks
from manycast_neural.windows import ALL, Totals, filled, rolling, shifted
from manycast_tabular.perceptron import Singles

_HARMONICS = 4
# A covariate also acts just before and after its own step, as a holiday or a weather front does.
_LEADS = -3, -1, 1, 3
# In a covariate's deviations, and in the scale of errors.
_FURTHEST, _LARGEST_UNIT = 20, 20
_FAR_FEWER = 0.7

Statistics = dict[str, dict[str, list[float]]]
"""By name and then by id: how many points were read, and what was measured on them."""


class Covariates:
    """The covariates of the series in some tracks.

    Each is measured in its series' own units, which a network learns the meaning of. A much shorter
    history would give other units, so there the statistics that were `kept` from the fit stand.
    """

    def __init__(
        self, encoding: Encoding, kept: Statistics, history: Panel, future: Future, tracks: Tracks
    ) -> None:
        self.statistics: Statistics = {}
        self._kept, self._history, self.tracks, self.cycles = kept, history, tracks, encoding.cycles
        self.starts = history.origins // history.calendar.step - (tracks.length - 1)
        self.static = list(encoding.fixed(history))
        self.past = list(_past(encoding, history, tracks))
        self.periods = [period for period in tracks.periods if period > 1]
        self.known: list[Singles] = []
        if known := list(map(_track, encoding.known(history, future, tracks.length, self._usual))):
            self._read_known(known)

    def _usual(self, name: str, own: Floats) -> Floats:
        """These statistics, as (series, statistic); or the fit's, where it read far more."""
        rows, earlier = [], self._kept.get(name, {})
        self.statistics[name] = {}
        for key, count, row in zip(self._history.ids, self._history.observed, own, strict=True):
            then, *measured = earlier.get(key, [0])
            rows.append(measured if count < _FAR_FEWER * then else row)
            if np.isfinite(row).all():
                self.statistics[name][key] = [float(count), *row.tolist()]
        return np.array(rows)

    def _read_known(self, known: list[Singles]) -> None:
        tracks, window = self.tracks, self.tracks.window
        # Each as it is, as two rolling means, and as its seasonal profiles.
        forms = [
            [
                *map(Totals(one).mean, (1, window, 4 * window)),
                *(rolling(one, *form) for form in zip((3, 5), self.periods, strict=False)),
            ]
            for one in known
        ]
        self.known = [np.stack(form, axis=-1) for form in zip(*forms, strict=True)]
        # Over the past alone. The whole history's would tell training of a launch yet to come.
        self.deviation = rolling(np.abs(tracks.y - tracks.level), ALL)
        unit = tracks.unit[:, None]
        self.deviation[:, -1:] = self._usual("deviation", unit * self.deviation[:, -1:]) / unit
        slopes = self._usual("slopes", _slopes(tracks, known) * unit)
        self.slopes = (slopes / unit).astype(np.float32)

    def added_to(self, inputs: Inputs, rows: Rows) -> Inputs:
        """Return the inputs with the covariates' features and terms after their own."""
        series, now = rows.series[:, None], rows.time[:, None]
        origin: list[Any] = [inputs.origin]
        step, terms = [inputs.step], [inputs.step_terms]
        origin += [column[series] for column in self.static]
        origin += [track[series, now] for track in self.past]
        for period in self.cycles:
            orders = np.arange(1, min(period // 2, _HARMONICS) + 1, dtype=np.float32)
            for parts, time in ((origin, rows.time), (step, rows.targets)):
                ticks = self.starts[rows.series].reshape(-1, *[1] * (time.ndim - 1)) + time
                angles = (2 * np.pi * (ticks % period / period)).astype(np.float32)[..., None]
                parts += [np.sin(angles * orders), np.cos(angles * orders)]
        if self.known:
            known = self._of_known(rows, inputs.scale)
            for parts, more in zip((origin, step, terms), known, strict=True):
                parts += more
        return inputs._replace(origin=joined(origin), step=joined(step), step_terms=joined(terms))

    def _of_known(self, rows: Rows, scale: Singles) -> tuple[list[Any], list[Any], list[Any]]:
        """The known covariates' features of each origin and of each step, and their terms."""
        tracks, series, now = self.tracks, rows.series[:, None], rows.time[:, None]
        (values, short, _, *profiles), scale = self.known, scale[:, None, None]
        then = np.minimum(rows.targets, values.shape[1] - 1)
        planned, before = values[series, then], [one[series, now] for one in self.known[:3]]
        changes = [planned - one for one in before] + [short[series, then] - before[1]]
        for period, profile in zip(self.periods, profiles, strict=True):
            same_point = np.maximum(rows.targets - rows.seasons_back(period), 0)
            changes.append(planned - profile[series, same_point])
        # Training sees no further ahead than a forecast will, which is to the end of its horizon.
        end = np.clip(now + tracks.horizon, then, values.shape[1] - 1)
        nearby = [values[series, np.clip(then + lead, 0, end)] - planned for lead in _LEADS]
        # The series' own slopes let one network give each its own effect.
        slopes = self.slopes[rows.series, :, None]
        effects = np.concatenate([change @ slopes for change in changes], axis=-1) / scale
        unit = np.minimum(self.deviation[series, now, None] / scale, _LARGEST_UNIT)
        return (
            [*(one[:, 0] for one in before), np.log(unit[:, 0] + 0.1)],
            [planned, *nearby, *changes, np.arcsinh(effects)],
            [effects, *(change * unit / 2 for change in changes)],
        )


def _past(encoding: Encoding, history: Panel, tracks: Tracks) -> Iterator[Singles]:
    """Each past covariate's departure from two rolling means, over its usual departure."""
    for name, column in sorted(history.past.items()):
        if name in encoding.labels:
            column = 1.0 * (column != encoding.labels[name][0])
        elif name not in encoding.spreads:
            continue
        mean, deviation, _ = moments(history, column)
        recent = history.last(tracks.length, column)
        values = _track(ratio(recent - mean[:, None], deviation[:, None]))
        for change in (values - rolling(values, width) for width in (4, 4 * tracks.window)):
            size = np.sqrt(rolling(change**2, 20 * tracks.window))
            yield change / np.where(size > 0, size, np.nan)


def _track(values: Floats) -> Singles:
    return filled(values.clip(-_FURTHEST, _FURTHEST).astype(np.float32))


def _slopes(tracks: Tracks, known: list[Singles]) -> Floats:
    """Each series' ridge regression of its seasonal changes on theirs, as (series, covariate)."""
    lag = tracks.periods[0]
    target = tracks.seen - shifted(tracks.y, lag)
    usable = ~np.isnan(target)
    changes = [(one - shifted(one, lag))[:, : tracks.length] for one in known]
    design = np.nan_to_num(np.stack(changes, axis=1), copy=False) * usable[:, None].astype(float)
    penalty = (10 + usable.sum(axis=1) / 50)[:, None, None] * np.eye(len(known))
    products = design @ np.nan_to_num(target)[..., None]
    return np.asarray(np.linalg.solve(design @ design.mT + penalty, products)[..., 0])
