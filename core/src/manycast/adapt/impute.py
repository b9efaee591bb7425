"""Filling in missing values, for models that cannot take them."""

from dataclasses import replace

import numpy as np

from manycast.calendar import Ints
from manycast.panel import Columns, Floats, Future, Panel, ratio


def imputed(history: Panel, future: Future, seasons: Ints) -> tuple[Panel, Future]:
    """No NaN in the target or in a numeric covariate. `seasons` has one length per series."""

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
        ahead[name] = _continued(history, history.known[name], ahead[name])
    for name in numeric(past):
        past[name] = fill(past[name], no_season)
    for name in numeric(static):
        absent = np.isnan(static[name])
        static[name] = np.where(
            absent, 0 if absent.all() else np.nanmean(static[name]), static[name]
        )
    values = fill(history.values, seasons)
    return (
        replace(history, values=values, known=known, past=past, static=static),
        replace(future, known=ahead),
    )


def interpolated(values: Floats) -> Floats:
    """Straight lines across gaps and flat ends; zeros if there is nothing to go by."""
    seen = np.flatnonzero(~np.isnan(values))
    if len(seen) in (0, len(values)):
        return np.nan_to_num(values)
    return np.interp(np.arange(len(values)), seen, values[seen])


def _continued(history: Panel, before: Floats, ahead: Floats) -> Floats:
    filled = ahead.copy()
    for index in np.flatnonzero(np.isnan(ahead).any(axis=1)).tolist():
        whole = interpolated(np.concatenate([before[history.span(index)], ahead[index]]))
        filled[index] = whole[-ahead.shape[1] :]
    return filled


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
        trend = np.pad(
            np.convolve(filled, np.ones(season) / season, "valid"),
            (season // 2, (season - 1) // 2),
            "edge",
        )
        totals = np.bincount(phase[seen], (values - trend)[seen], season)
        shape = np.nan_to_num(ratio(totals, np.bincount(phase[seen], minlength=season)))[phase]
    # A guess below every real value could turn a positive series negative.
    guess = np.maximum(interpolated(values - shape) + shape, values[seen].min())
    return np.where(seen, values, guess)
