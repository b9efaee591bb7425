"""Filling in missing values.

`impute` fills the history, for models that cannot take gaps. `with_unplanned` fills the known
covariates that the plan leaves empty with their likely values, and widens the forecast.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from manycast.contract.forecast import Forecast, Future, normal_scores
from manycast.contract.models import Task
from manycast.contract.panel import Columns, Floats, Ints, Panel, ratio

Predict = Callable[[Panel, Future], Forecast]
_TRIALS, _SHORTEST_WINDOW = 40, 21


def impute(history: Panel, future: Future, seasons: Ints) -> tuple[Panel, Future]:
    """Fill in the missing values of the target and of the numeric covariates.

    The target is interpolated along its season. `seasons` is the period, as (series,).
    """

    def numeric(columns: Columns, fill: Callable[[Floats], Floats]) -> Columns:
        labels = history.categories
        return {name: one if name in labels else fill(one) for name, one in columns.items()}

    def by_series(column: Floats, is_seasonal: bool = False) -> Floats:
        gappy = np.flatnonzero(history.reduce(np.add, np.isnan(column), 0))
        filled = column.copy() if len(gappy) else column
        for index in gappy.tolist():
            span, season = history.span(index), int(seasons[index]) if is_seasonal else 1
            filled[span] = _seasonally_interpolated(column[span], season)
        return filled

    known, past = numeric(history.known, by_series), numeric(history.past, by_series)
    values, static = by_series(history.values, True), numeric(history.static, _mean_filled)
    filled = replace(history, values=values, known=known, past=past, static=static)
    return filled, replace(future, known=numeric(future.known, _rows_interpolated))


def _mean_filled(column: Floats) -> Floats:
    return np.where(absent := np.isnan(column), 0 if absent.all() else np.nanmean(column), column)


def _rows_interpolated(plan: Floats) -> Floats:
    """What is still empty ahead belongs to a series with no past values of it."""
    return np.apply_along_axis(interpolated, 1, plan) if np.isnan(plan).any() else plan


def interpolated(values: Floats) -> Floats:
    """Straight lines across gaps and flat ends; zeros if there is nothing to go by."""
    seen = np.flatnonzero(~np.isnan(values))
    if len(seen) in (0, len(values)):
        return np.nan_to_num(values)
    return np.interp(np.arange(len(values)), seen, values[seen])


def _seasonally_interpolated(values: Floats, season: int) -> Floats:
    """Interpolate what is left without the usual seasonal shape, then put the shape back."""
    seen = ~np.isnan(values)
    if season == 1 or not seen.any():
        return interpolated(values)
    phase = np.arange(len(values)) % season
    shape = np.zeros(len(values))
    # The second pass finds the trend with gaps that are already seasonal.
    for _ in range(2):
        filled = interpolated(values - shape) + shape
        moving_mean = np.convolve(filled, np.ones(season) / season, "valid")
        trend = np.pad(moving_mean, (season // 2, (season - 1) // 2), "edge")
        totals = np.bincount(phase[seen], (values - trend)[seen], season)
        shape = np.nan_to_num(ratio(totals, np.bincount(phase[seen], minlength=season)))[phase]
    # A guess below every real value could turn a positive series negative.
    guess = np.maximum(interpolated(values - shape) + shape, values[seen].min())
    return np.where(seen, values, guess)


def with_expected(history: Panel, future: Future, task: Task) -> tuple[Future, Columns]:
    """The plan with its empty numbers forecast from their own history.

    Also their standard errors as (series, horizon), for each column that had any.
    """
    known, errors = dict(future.known), {}
    for name, plan in future.known.items():
        if name in history.categories or not np.isnan(plan).any():
            continue
        rows = np.flatnonzero(np.isnan(plan).any(axis=1))
        past = replace(history, values=history.known[name], known={}, past={}).take(rows)
        rows, past = rows[past.observed > 0], past.take(np.flatnonzero(past.observed))
        if len(rows):
            known[name], errors[name] = plan.copy(), np.zeros(plan.shape)
            known[name][rows], errors[name][rows] = _expected(past, plan[rows], task.seasons[0])
    return replace(future, known=known), errors


def _expected(past: Panel, plan: Floats, season: int) -> tuple[Floats, Floats]:
    """Each empty cell by the rule with the least error at that lead in the series' own past."""
    horizon, window = plan.shape[1], season * max(-(-_SHORTEST_WINDOW // season), 3)
    # Trials at a stride that is prime to the season start from all of its points.
    stride = season // 8 | 1 if season > 12 else 1
    span = _TRIALS * stride + horizon
    actual, mean = past.last(window + span), past.mean(past.values)[:, None]
    given = np.hstack([actual, plan])
    latest = np.maximum.accumulate(np.where(np.isnan(given), 0, np.arange(given.shape[1])), axis=1)
    carried = np.take_along_axis(given, latest, axis=1)
    carried = np.where(np.isnan(carried), mean, carried)

    def rules(end: int) -> Floats:
        """The recent median, the recent seasonal mean, the whole mean and the last value."""
        recent = carried[:, end - window : end]
        seasonal = recent.reshape(len(plan), -1, season).mean(axis=1)
        levels = [np.median(recent, axis=1)[:, None], seasonal[:, np.arange(horizon) % season]]
        return np.stack(np.broadcast_arrays(*levels, mean, recent[:, -1:]))

    squares, count = np.zeros((4, *plan.shape)), np.zeros(plan.shape)
    for end in range(window, window + _TRIALS * stride + 1, stride):
        misses = (rules(end) - actual[:, end : end + horizon]) ** 2
        scored = ~np.isnan(misses[0] + actual[:, end - 1 : end])
        squares, count = squares + np.where(scored, misses, 0), count + scored
    spread = past.mean((past.values - past.spread_out(mean[:, 0])) ** 2)[:, None]
    squares, count = _pooled(squares), _pooled(count)
    variances = np.where(count > 2, ratio(squares, count), spread)

    guesses, start = rules(actual.shape[1]), actual.shape[1]
    lead = (np.arange(start, start + horizon) - latest[:, start:] - 1).clip(0, horizon - 1)
    guesses[-1], variances[-1] = carried[:, start:], np.take_along_axis(variances[-1], lead, 1)
    # One change of price would otherwise decide by chance whether the new price holds.
    best = (variances * np.array([1, 1, 1, 0.7])[:, None, None])[::-1].argmin(axis=0)
    best = len(guesses) - 1 - best[None]
    guess, variance = (np.take_along_axis(one, best, 0)[0] for one in (guesses, variances))
    empty = np.isnan(plan)
    return np.where(empty, guess, plan), np.where(empty, np.sqrt(variance), 0)


def _pooled(by_lead: Floats) -> Floats:
    """Sums along the last axis from half of each lead to twice it, as one lead has few trials."""
    leads, totals = np.arange(by_lead.shape[-1]), by_lead.cumsum(axis=-1)
    first, last = leads // 2, np.minimum(2 * leads + 1, leads[-1])
    return np.asarray(totals[..., last] - totals[..., first] + by_lead[..., first])


def with_unplanned(
    predict: Predict, history: Panel, future: Future, task: Task, apart: bool = True
) -> Forecast:
    """`predict`'s forecast from the expected plan, widened by the variance of what was empty.

    That is found by moving each column one standard error each way. `apart` says that `predict`
    takes any subset of the series.
    """
    future, errors = with_expected(history, future, task)
    forecast = predict(history, future)
    if not errors or forecast.quantiles is None:
        return forecast
    variance = np.zeros(forecast.mean.shape)
    for name, error in errors.items():
        rows = np.flatnonzero(error.any(axis=1) | (error.any() and not apart))
        for moved in (future.known[name] - error, future.known[name] + error) if len(rows) else ():
            plan = replace(future, known={**future.known, name: moved})
            other = predict(history.take(rows), plan.take(rows))
            variance[rows] += np.nan_to_num(other.mean - forecast.mean[rows]) ** 2 / 2
    deviation, median = np.sqrt(variance)[..., None], forecast.median(task.quantiles)[..., None]
    added, own = deviation * normal_scores(task.quantiles), forecast.bands - median
    bands = np.where(added != 0, median + np.sign(added) * np.hypot(own, added), forecast.bands)
    counts = (forecast.bands % 1 == 0).all(axis=(1, 2), keepdims=True)
    paths = forecast.paths
    if paths is not None:
        paths = paths + deviation * np.random.default_rng(task.seed).normal(size=paths.shape[-1])
        paths = np.where(counts, paths.round(), paths)
    return replace(forecast, quantiles=np.where(counts, bands.round(), bands), paths=paths)
