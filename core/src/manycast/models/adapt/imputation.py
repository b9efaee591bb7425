"""Filling in missing values, for models that cannot take them."""

from dataclasses import replace

import numpy as np

from manycast.contract.forecast import Future
from manycast.contract.panel import Columns, Floats, Ints, Panel, ratio


def impute(history: Panel, future: Future, seasons: Ints) -> tuple[Panel, Future]:
    """Fill in the missing values of the target and of the numeric covariates.

    The target is interpolated along its season. `seasons` is the period, as (series,).
    """

    def numeric(columns: Columns) -> list[str]:
        return [name for name in columns if name not in history.categories]

    def fill(column: Floats, lengths: Ints) -> Floats:
        gappy = np.flatnonzero(history.reduce(np.add, np.isnan(column), 0))
        filled = column.copy() if len(gappy) else column
        for index in gappy.tolist():
            span = history.span(index)
            filled[span] = _seasonally_interpolated(column[span], int(lengths[index]))
        return filled

    known, past, static = dict(history.known), dict(history.past), dict(history.static)
    ahead = dict(future.known)
    no_season = np.ones(len(history), np.int64)
    for name in numeric(known):
        known[name] = fill(known[name], no_season)
        # What is still empty ahead belongs to a series with no past values of it.
        if np.isnan(ahead[name]).any():
            ahead[name] = np.apply_along_axis(interpolated, 1, ahead[name])
    for name in numeric(past):
        past[name] = fill(past[name], no_season)
    for name in numeric(static):
        absent = np.isnan(static[name])
        static[name] = np.where(
            absent, 0 if absent.all() else np.nanmean(static[name]), static[name]
        )
    history = replace(history, values=fill(history.values, seasons), known=known)
    return replace(history, past=past, static=static), replace(future, known=ahead)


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
