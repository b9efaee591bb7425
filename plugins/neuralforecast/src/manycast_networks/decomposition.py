"""NeuralProphet's functions of time and of known covariates, fitted to each series."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from manycast import Calendar, Floats, Future, InputError, Ints, Options, Panel, Task, impute
from manycast_networks.clock import clock_steps

Key = tuple[str, str]
"""A component's kind and name, as in `Drivers`."""
Terms = dict[Key, tuple[Floats, Floats]]
"""By component: its columns as (time, column), and their least ridge penalties as (column,)."""

TREND = ("history", "trend")
# A year is no whole number of days or weeks.
_YEARS = {365: 365.25, 52: 365.25 / 7}
_CORRELATIONS = (0.0, 0.3, 0.6, 0.8, 0.9, 0.97)
_POINTS_PER_SEGMENT = 10
# Ridge penalties, in observations' worth. They settle columns that say the same thing.
_FREE, _SLIGHT = 1e-8, 0.1
_MOST_RAISES = 4


class Decomposition(Options):
    """A piecewise linear trend, Fourier seasons, and a linear effect of each known covariate."""

    changepoints: tuple[int | datetime, ...] | None = None
    """The times at which the trend may change: dates, or numbers where time is a number. They
    take the place of the evenly spaced ones."""
    n_changepoints: NonNegativeInt = 10
    """Evenly spaced change points: at most so many, and one for every ten observed values."""
    changepoints_range: Annotated[float, Field(gt=0, le=1)] = 0.8
    """The share of each series, from its start, that holds the evenly spaced change points."""
    trend_reg: PositiveFloat = 1.0
    """The least penalty on changes at the evenly spaced change points. Higher is straighter."""
    growth: Literal["linear", "discontinuous", "off"] = "linear"
    """With `linear` the slope changes at a change point, and with `discontinuous` the level may
    jump as well. With `off` the trend is flat."""
    fourier_order: PositiveInt = 6
    """The most pairs of a sine and a cosine for each season."""
    seasonality_mode: Literal["additive", "multiplicative"] = "additive"
    """Whether the seasons keep their size, or grow in proportion to a positive trend."""

    def check_changepoints(self, history: Panel) -> None:
        """Raise `InputError` for a stated change point that lies within no series."""
        calendar, ticks = history.calendar, history.ticks()
        first, last = int(ticks.min()), int(ticks.max())
        for time, tick in zip(self.changepoints or (), self._ticks(calendar), strict=True):
            if not first < tick <= last:
                raise InputError(
                    f"the change point {str(time).removesuffix(' 00:00:00')} is not within the "
                    f"history, which runs from {calendar.label(first)} to {calendar.label(last)}. "
                    "A change can be estimated only from values on both sides of it."
                )

    def components(self, history: Panel, future: Future, task: Task) -> Iterator[dict[Key, Floats]]:
        """Yield each series' components over its history and horizon, as (length + horizon,)."""
        filled, future = impute(history, future, np.ones(len(history), np.int64))
        stated, calendar = self._ticks(history.calendar), history.calendar
        for row in range(len(history)):
            values = history.series(row)
            time = np.arange(len(values) + future.horizon, dtype=np.float64)
            seen = np.flatnonzero(~np.isnan(values))
            places = len(values) - 1 - (history.origins[row] - stated) / calendar.step
            ticks = history.origins[row] + (np.arange(len(time)) + 1 - len(values)) * calendar.step
            clock = clock_steps(calendar, ticks)
            seasons = self._seasons(1.0 * (clock - clock[0]), len(seen), calendar, task)
            terms = {TREND: self._trend(time, seen, places), **seasons}
            for name in sorted(history.known):
                column = np.append(filled.known[name][history.span(row)], future.known[name][row])
                terms["covariate", name] = _regressor(column, seen, name in history.categories)
            parts = _fitted(terms, seen, values[seen])
            if self.seasonality_mode == "multiplicative" and (parts[TREND][seen] > 0).all():
                size = parts[TREND].clip(min=0)[:, None] / parts[TREND][seen].mean()
                terms |= {key: (size * waves, ridge) for key, (waves, ridge) in seasons.items()}
                parts = _fitted(terms, seen, values[seen])
            yield parts

    def _ticks(self, calendar: Calendar) -> Ints:
        """The stated change points on the calendar. One with no zone is in the data's."""
        ticks, numbered = [], calendar.unit == "integer"
        for time in self.changepoints or ():
            if isinstance(time, int) != numbered:
                wanted = "whole numbers" if numbered else "dates, such as 2024-03-01"
                raise InputError(f"`changepoints` must be {wanted}, as the times are; got {time}.")
            if isinstance(time, int):
                ticks.append(time)
                continue
            index = pd.date_range(time, periods=1, unit="us")
            if index.tz is None:
                index = index.tz_localize(calendar.zone, np.array([True]), "shift_forward")
            ticks.append(calendar.ticks(index)[0])
        return np.array(ticks, np.int64)

    def _trend(self, time: Floats, seen: Ints, stated: Floats) -> tuple[Floats, Floats]:
        """An offset, a slope, and the changes at each change point with values on both sides."""
        if self.growth == "off":
            return np.ones((len(time), 1)), np.array([_FREE])
        if self.changepoints is None:
            count = min(self.n_changepoints, len(seen) // _POINTS_PER_SEGMENT)
            shares = np.linspace(0, self.changepoints_range, count + 1)[1:]
            places = np.quantile(seen, shares).round()
            # A segment's length is what a random walk tells of its drift.
            penalty = self.trend_reg * len(seen) / max(count, 1)
        else:
            places, penalty = stated[(stated > seen[0]) & (stated <= seen[-1])], _SLIGHT
        since = time[:, None] - places
        columns = [np.ones_like(time), time - seen.mean(), *since.clip(min=0).T]
        penalties = [_FREE, _FREE, *[penalty] * len(places)]
        if self.growth == "discontinuous":
            columns += [*(since >= 0).T]
            penalties += [_SLIGHT**2 if self.changepoints else self.trend_reg] * len(places)
        return np.column_stack(columns), np.array(penalties)

    def _seasons(self, time: Floats, observed: int, calendar: Calendar, task: Task) -> Terms:
        """Fourier terms for each season of which two cycles have been observed."""
        terms: Terms = {}
        for steps in task.seasons:
            if steps > 1 and observed >= 2 * steps:
                period = _YEARS.get(steps, steps) if calendar.unit == "day" else steps
                orders = np.arange(1, min(self.fourier_order, steps // 2) + 1)
                angles = 2 * np.pi * time[:, None] * orders / period
                waves = np.hstack([np.sin(angles), np.cos(angles)])
                terms["history", f"season of {steps} steps"] = waves, np.full(len(waves.T), _SLIGHT)
        return terms


def _regressor(column: Floats, seen: Ints, is_categorical: bool) -> tuple[Floats, Floats]:
    """A covariate, measured from its median, or as a flag for each label but the commonest."""
    if is_categorical:
        labels, counts = np.unique(column[seen][~np.isnan(column[seen])], return_counts=True)
        columns = 1.0 * (column[:, None] == labels[np.argsort(counts, kind="stable")[:-1]])
    else:
        columns = (column - np.median(column[seen]))[:, None]
    deviation = columns[seen].std(axis=0)
    return columns / np.where(deviation > 0, deviation, np.inf), np.full(len(deviation), _SLIGHT)


def _fitted(terms: Terms, seen: Ints, values: Floats) -> dict[Key, Floats]:
    """Each component at every time, given the `values` at the times `seen`.

    This is ridge regression with AR(1) errors, since independent ones would bend the trend to
    follow what the autoregression should. The marginal likelihood chooses their correlation, and
    then how far each component's penalties are raised.
    """
    columns, least = zip(*terms.values(), strict=True)
    owner = np.repeat(np.arange(len(terms)), [len(one) for one in least])
    penalties, centre = np.concatenate(least), values.mean()
    table = np.column_stack([np.hstack(columns)[seen], values - centre])
    candidates = [_Whitened.of(table, seen, correlation) for correlation in _CORRELATIONS]
    regression = min(candidates, key=lambda one: one.solved(penalties)[0])
    deviance, weights = regression.solved(penalties)
    for index in range(len(terms)):
        factors = np.where((owner == index) & (penalties > _FREE), 10, 1)
        for _ in range(_MOST_RAISES):
            if (trial := regression.solved(factors * penalties))[0] >= deviance:
                break
            (deviance, weights), penalties = trial, factors * penalties
    weights[0] += centre
    return {key: columns[index] @ weights[owner == index] for index, key in enumerate(terms)}


@dataclass(frozen=True)
class _Whitened:
    """A regression whose AR(1) errors have been made independent."""

    products: Floats
    """The cross products of its columns, of which the target is the last."""
    count: int
    log_variance: float
    """Summed over the observations, relative to one step's innovation."""

    @classmethod
    def of(cls, table: Floats, times: Ints, correlation: float) -> _Whitened:
        carried = correlation ** np.diff(times, prepend=-np.inf)[:, None]
        variance = (1 - carried**2) / (1 - correlation**2)
        whitened = (table - carried * np.roll(table, 1, axis=0)) / np.sqrt(variance)
        return cls(whitened.T @ whitened, len(times), np.log(variance).sum())

    def solved(self, penalties: Floats) -> tuple[float, Floats]:
        """Minus twice the log marginal likelihood, up to a constant; and the coefficients."""
        precision, moments = self.products[:-1, :-1] + np.diag(penalties), self.products[:-1, -1]
        weights = np.asarray(np.linalg.solve(precision, moments), np.float64)
        squares = max(self.products[-1, -1] - weights @ moments, np.finfo(float).tiny)
        misfit = (self.count - (penalties == _FREE).sum()) * np.log(squares) + self.log_variance
        return misfit + np.linalg.slogdet(precision)[1] - np.log(penalties).sum(), weights
