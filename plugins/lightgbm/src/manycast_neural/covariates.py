"""Covariates and the calendar, as further columns of a network's inputs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from manycast import Floats, Future, Options, Panel, Task, ratio
from manycast_neural.inputs import Inputs, joined
from manycast_neural.tracks import Rows, Tracks
from manycast_neural.windows import Totals, filled, rolling, shifted
from manycast_tabular.perceptron import Singles

_MOST_KNOWN_LABELS, _MOST_STATIC_LABELS = 6, 16
_MOST_SERIES, _LONG = 64, 1_000
_HARMONICS, _FEWEST_CYCLES, _FEWEST_YEARS = 4, 3, 1.9
# A covariate also acts just before and after its own step, as a holiday or a weather front does.
_LEADS = -3, -1, 1, 3
_TRUE_PERIODS = {52: 365.25 / 7, 365: 365.25, 261: 365.25 * 5 / 7}
# In a covariate's deviations, and in the scale of errors.
_FURTHEST, _LARGEST_UNIT = 20, 20


class Encoding(Options):
    """How each covariate becomes numbers. It is learned at the fit, and saved."""

    spreads: dict[str, float]
    """For other known or past numbers: the usual deviation in a series, over its mean size."""
    flags: tuple[str, ...]
    """The known numbers that are always 0 or 1."""
    labels: dict[str, tuple[int, ...]]
    """For each category: its commonest codes, of which the first is the ordinary one."""
    static: dict[str, tuple[float, float]]
    """For each static number: its median, and its mean distance from that."""
    series: tuple[str, ...]
    """The ids of the series, if they are few and long enough for each to be told apart."""
    cycles: tuple[float, ...]
    """The periods, in steps, that the history has been through often enough to learn."""

    @classmethod
    def of(cls, history: Panel, task: Task) -> Encoding:
        spreads, flags, labels, static = {}, [], {}, {}
        for name, column in sorted({**history.known, **history.past, **history.static}.items()):
            seen = column[~np.isnan(column)]
            if not len(seen) or seen.min() == seen.max():
                # Its weights could learn nothing, and would answer any change at random.
                continue
            if name in history.categories:
                codes, counts = np.unique(seen, return_counts=True)
                most = _MOST_STATIC_LABELS if name in history.static else _MOST_KNOWN_LABELS
                labels[name] = codes[np.argsort(-counts, kind="stable")[: most + 1]].tolist()
            elif name in history.static:
                static[name] = np.median(seen), np.abs(seen - np.median(seen)).mean()
            elif name in history.known and np.isin(seen, (0, 1)).all():
                flags.append(name)
            else:
                _, deviation, size = _moments(history, column)
                spreads[name] = np.nan_to_num(ratio(deviation, size)).mean()
        length = np.quantile(history.lengths, 0.75) * history.shared
        seasons = [one for one in task.seasons if 1 < one <= length / _FEWEST_CYCLES]
        dated = _TRUE_PERIODS if history.calendar.unit == "day" else {}
        cycles = tuple(dated.get(one, one) for one in seasons)
        days, per_day = history.calendar.week or (0, 1)
        if per_day > 1 and length >= _FEWEST_YEARS * (year := 365.25 * days / 7 * per_day):
            cycles += (year,)
        is_few = 1 < len(history) <= _MOST_SERIES and np.median(history.observed) >= _LONG
        return cls(
            spreads=spreads,
            flags=tuple(flags),
            labels=labels,
            static=static,
            series=tuple(sorted(history.ids)) if is_few else (),
            cycles=cycles,
        )

    def known(self, history: Panel, future: Future, length: int) -> Iterator[Floats]:
        """Yield the known covariates' columns, as (series, `length` and then the horizon)."""
        for name, column in sorted(history.known.items()):
            values = np.column_stack([history.last(length, column), future.known[name]])
            if name in self.labels:
                ordinary, *others = self.labels[name]
                yield from (2.0 * (values == code) for code in others)
                if len(others) == _MOST_KNOWN_LABELS:
                    yield 2.0 * ((values != ordinary) & ~np.isnan(values))
            elif name in self.flags:
                yield 2 * values.clip(0, 1)
            elif name in self.spreads:
                # A price that has hardly moved in one series takes its unit from the others.
                mean, deviation, size = _moments(history, column)
                unit = np.maximum(deviation, size * self.spreads[name] / 2)
                yield ratio(values - mean[:, None], unit[:, None])

    def fixed(self, history: Panel) -> Iterator[Floats]:
        """Yield the static covariates' columns, as (series,)."""
        yield from (2.0 * np.equal(history.ids, one) for one in self.series)
        for name, column in sorted(history.static.items()):
            if name in self.labels:
                yield from (1.0 * (column == code) for code in self.labels[name])
            elif name in self.static:
                yield np.arcsinh((column - self.static[name][0]) / self.static[name][1])


def _moments(history: Panel, column: Floats) -> tuple[Floats, Floats, Floats]:
    """Each series' mean, standard deviation and mean size."""
    mean, size = history.mean(column), history.mean(np.abs(column))
    shares = ratio(column - history.spread_out(mean), history.spread_out(size))
    deviation = np.sqrt(history.mean(shares**2))
    return mean, np.where(deviation > 1e-12, deviation * size, 0), size


class Covariates:
    """The covariates of the series in some tracks."""

    def __init__(self, encoding: Encoding, history: Panel, future: Future, tracks: Tracks) -> None:
        self.tracks, self.cycles = tracks, encoding.cycles
        length, window = tracks.length, tracks.window
        self.starts = history.origins // history.calendar.step - (length - 1)
        self.static = list(encoding.fixed(history))
        self.past: list[Singles] = []
        for name, column in sorted(history.past.items()):
            if name in encoding.labels:
                column = 1.0 * (column != encoding.labels[name][0])
            elif name not in encoding.spreads:
                continue
            mean, deviation, _ = _moments(history, column)
            values = _track(ratio(history.last(length, column) - mean[:, None], deviation[:, None]))
            for change in (values - rolling(values, width) for width in (4, 4 * window)):
                size = np.sqrt(rolling(change**2, 20 * window))
                self.past += [change / np.where(size > 0, size, np.nan)]
        known = [_track(one) for one in encoding.known(history, future, length)]
        self.periods = [period for period in tracks.periods if period > 1]
        self.known = None
        if known:
            # Each as it is, as two rolling means, and as its seasonal profiles.
            forms = [
                [
                    one,
                    *map(Totals(one).mean, (window, 4 * window)),
                    *map(rolling, [one] * 2, (3, 5), self.periods),
                ]
                for one in known
            ]
            self.known = [np.stack(form, axis=-1) for form in zip(*forms, strict=True)]
            self.slopes = _slopes(tracks, known)
            self.deviation = np.nanmean(np.abs(tracks.y - tracks.level), axis=1)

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
            known = self._of_known(self.known, rows, inputs.scale)
            for parts, more in zip((origin, step, terms), known, strict=True):
                parts += more
        return inputs._replace(origin=joined(origin), step=joined(step), step_terms=joined(terms))

    def _of_known(
        self, known: list[Singles], rows: Rows, scale: Singles
    ) -> tuple[list[Any], list[Any], list[Any]]:
        """The known covariates' features of each origin and of each step, and their terms."""
        tracks, series, now = self.tracks, rows.series[:, None], rows.time[:, None]
        (values, short, _, *profiles), scale = known, scale[:, None, None]
        then = np.minimum(rows.targets, values.shape[1] - 1)
        planned, before = values[series, then], [one[series, now] for one in known[:3]]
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
        unit = np.minimum(self.deviation[series, None] / scale, _LARGEST_UNIT)
        # A covariate may set the target's level, so the network must know where that now stands.
        levels = [track[series, now] for track in (tracks.y, tracks.level)]
        return (
            [*(one[:, 0] for one in before), np.log(unit[:, 0] + 0.1), *levels],
            [planned, *nearby, *changes, np.arcsinh(effects)],
            [effects, *(change * unit / 2 for change in changes)],
        )


def _track(values: Floats) -> Singles:
    return filled(values.clip(-_FURTHEST, _FURTHEST).astype(np.float32))


def _slopes(tracks: Tracks, known: list[Singles]) -> Singles:
    """Each series' ridge regression of its seasonal changes on theirs, as (series, covariate)."""
    lag = tracks.periods[0]
    target = tracks.seen - shifted(tracks.y, lag)
    usable = ~np.isnan(target)
    changes = [(one - shifted(one, lag))[:, : tracks.length] for one in known]
    design = np.nan_to_num(np.stack(changes, axis=1), copy=False) * usable[:, None].astype(float)
    penalty = (10 + usable.sum(axis=1) / 50)[:, None, None] * np.eye(len(known))
    products = design @ np.nan_to_num(target)[..., None]
    return np.linalg.solve(design @ design.mT + penalty, products)[..., 0].astype(np.float32)
