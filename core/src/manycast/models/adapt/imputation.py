"""Filling in missing values, for models that cannot take them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from manycast.contract.forecast import Future
from manycast.contract.panel import Columns, Floats, Ints, Panel, ratio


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
