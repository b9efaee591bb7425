"""A forecast, its backtest and the new actuals, as arrays by series and step."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from manycast import Bools, Floats, InputError, Ints, Run, Workbench, pluralize
from manycast_analysis.keys import identities, key_columns, labels, positions
from manycast_analysis.values import own_name
from manycast_monitor.lookup import Timeline, ticks_of

_MOST_MISSING_FROM_TOTAL = 0.1
OVERRIDE_COLUMNS = "model_mean", "override"


@dataclass(frozen=True)
class Outcome:
    """Forecasts beside what happened: (series, step), or (fold, series, step). NaN is unknown."""

    actual: Floats
    mean: Floats
    low: Floats
    high: Floats


@dataclass(frozen=True)
class Aligned:
    """A forecast, its backtest and the new actuals, matched by series and step."""

    run: Run
    keys: pd.DataFrame
    """A row per series that was forecast, totals included."""
    is_leaf: Bools
    table: pd.DataFrame
    """The forecast, in order of series and step."""
    now: Outcome
    folds: Outcome
    medians: tuple[Floats, Floats]
    """Of `now` and of `folds`. With no 0.5 quantile they are the means, as on the leaderboard."""
    past: Floats
    """Each series' last values before the forecast."""
    due: Bools
    """The points whose time has come."""
    vanished: Bools
    revised: Bools
    new: pd.DataFrame
    """The ids of series with values and no forecast."""
    notes: list[str]
    model_mean: Floats
    """The mean before any override."""
    reasons: NDArray[np.object_] | None
    """Why each point was overridden, or an empty text. None if the forecast had no overrides."""


def align(run: Run, bench: Workbench, later: pd.DataFrame | None) -> Aligned:
    """Match the run's forecast, or a `later` one, with the actuals in `bench`."""
    spec, panel = run.spec, bench.history
    keys, table, ticks = _in_order(run.forecast if later is None else later, run, bench)
    ids, step, notes = list(map(str, panel.keys)), panel.calendar.step, list(bench.notes)
    is_leaf = np.ones(len(keys), bool)
    if has_levels := "level" in keys and "level" not in ids:
        is_leaf = labels(keys["level"]) == run.series["level"].iloc[0]
    elif totals := run.trained.tiers.get("totals"):
        is_leaf = positions(run.series.tail(len(totals.series)), keys, ids) < 0
    rows = np.where(is_leaf, positions(panel.keys, keys, ids), -1)
    if (rows < 0).all():
        raise InputError(
            f"data: none of its series were forecast; it has {panel.name(0)}, for one. "
            "Give a table with the run's own ids."
        )
    arrived, kept = Timeline.of_table(bench, rows), Timeline.of_run(run.history, keys, bench)
    latest = np.where((rows < 0) | panel.shared, panel.origins.max(), arrived.origins)
    actual, due = arrived.at(ticks), ticks <= latest[:, None]
    first = (panel.origins - (panel.lengths - 1) * step)[panel.lengths > 0].min()
    if spec.data.gaps == "zero" and panel.shared:
        # Reading fills a series only from its first row, and new rows alone may have none.
        has_blank_rows = (rows >= 0) & (arrived.lengths == 0)
        unsold = due & (ticks >= first) & ~arrived.covers(ticks)
        actual[unsold & (is_leaf & ~has_blank_rows)[:, None]] = 0
        if absent := int((is_leaf & (rows < 0)).sum()):
            notes.append(
                f"The table has no row for {pluralize(absent, 'series')}, which under `gaps: zero` "
                "means no sales. If it is only part of the data, the scores and advice are wrong."
            )
    silent = np.isnan(actual).all(axis=1) & (ticks >= first).any(axis=1) & due.any(axis=1)
    is_gone = ((rows < 0) & (ticks[:, 0] <= latest) & np.isnan(actual).all(axis=1)) | silent
    vanished = is_leaf & (is_gone | (rows >= 0) & bench.stopped[rows] & due[:, 0])

    season = (spec.data.seasons or (1,))[0]
    back = np.arange(max(int(kept.lengths.max()), 2 * season), 0, -1) + bench.spec.backtest.gap
    before = ticks[:, :1] - step * back
    was, now = kept.at(before), arrived.at(before)
    revised = (~np.isclose(was, now, rtol=1e-6, atol=0) & ~np.isnan(was + now)).any(axis=1)
    mean, low, high, median = (
        pd.to_numeric(table[name], errors="coerce").to_numpy(float).reshape(ticks.shape)
        for name in _value_columns(run)
    )
    if has_levels:
        _sum_totals(actual, mean, keys, is_leaf)
        _sum_totals(now, np.ones_like(now), keys, is_leaf, most_missing=0)
    past = np.where(np.isnan(was), now, was)

    has_news = panel.origins - np.minimum(panel.silence(), 2**20) * step >= ticks.min()
    is_new = has_news & (panel.observed > 0) & ~np.isin(np.arange(len(panel)), rows)
    if has_levels and is_new.any():
        notes.append("Totals leave out the series that have no forecast.")
    if spec.backtest.gap > bench.spec.backtest.gap:
        gap = pluralize(spec.backtest.gap, "step")
        notes.append(f"The backtest looked {gap} further ahead, so its errors may be larger.")
    outcome, (folds, fold_medians) = Outcome(actual, mean, low, high), _folds(run, keys)
    new, medians = panel.keys[is_new], (median, fold_medians)
    own, reason = (own_name(name, [*keys, spec.data.time_column]) for name in OVERRIDE_COLUMNS)
    model, reasons = mean, None
    if own in table and reason in table:
        model = pd.to_numeric(table[own], errors="coerce").to_numpy(float).reshape(ticks.shape)
        reasons = labels(table[reason]).reshape(ticks.shape)
    found = outcome, folds, medians, past, due, vanished, revised, new, notes
    return Aligned(run, keys, is_leaf, table, *found, model, reasons)


def _value_columns(run: Run) -> list[str]:
    mean, *quantiles = run.spec.forecast_columns
    median = dict(zip(run.spec.quantiles, quantiles, strict=True)).get(0.5, mean)
    return [mean, quantiles[0], quantiles[-1], median]


def _in_order(
    table: pd.DataFrame, run: Run, bench: Workbench
) -> tuple[pd.DataFrame, pd.DataFrame, Ints]:
    time, horizon = run.spec.data.time_column, run.spec.horizon
    columns = key_columns(table, run.spec)
    series, ticks = identities(table, columns).factorize()[0], ticks_of(table[time], bench)
    order = np.lexsort((ticks, series))
    is_whole = len(table) > 0 and (np.bincount(series) == horizon).all()
    if not is_whole or (np.diff(ticks[order].reshape(-1, horizon)) <= 0).any():
        raise InputError(
            f"forecast: it must have {pluralize(horizon, 'row')} for each series, one for each "
            "step. Give one whole forecast from `predict`."
        )
    table = table.iloc[order].reset_index(drop=True)
    keys = table[columns].iloc[::horizon].reset_index(drop=True)
    return keys, table, ticks[order].reshape(-1, horizon)


def _sum_totals(
    values: Floats,
    stand_in: Floats,
    keys: pd.DataFrame,
    is_leaf: Bools,
    most_missing: float = _MOST_MISSING_FROM_TOTAL,
) -> None:
    """Fill in the totals' rows. One late shop should not leave the grand total unscored."""
    levels, missing = labels(keys["level"]), np.isnan(values[is_leaf])
    size = np.abs(stand_in[is_leaf])
    filled = np.where(missing, stand_in[is_leaf], values[is_leaf])
    parts = np.stack([filled, size * missing, size, ~missing], axis=1)
    for level in pd.unique(levels[~is_leaf]):
        own = keys[levels == level]
        named = [name for name in own if name != "level" and (labels(own[name]) != "").any()]
        parents = positions(own, keys[is_leaf], named)
        sums = np.zeros((len(own), *parts.shape[1:]))
        np.add.at(sums, parents[parents >= 0], parts[parents >= 0])
        total, lacking, whole, present = np.moveaxis(sums, 1, 0)
        is_known = (lacking <= most_missing * whole) & (present > 0)
        values[levels == level] = np.where(is_known, total, np.nan)


def _folds(run: Run, keys: pd.DataFrame) -> tuple[Outcome, Floats]:
    """The delivered model's backtest, and its medians."""
    # By position, since these columns are renamed where an id column has their name.
    ours = run.backtest.columns[len(keys.columns) + 1 :]
    model, fold, _, step, actual = ours[:5]
    delivered = run.spec.delivered_name
    name = delivered if delivered in set(run.backtest[model]) else run.spec.forecast
    table = run.backtest[run.backtest[model] == name]
    rows = positions(keys, table, list(keys.columns))
    table, rows = table[rows >= 0], rows[rows >= 0]
    folds, distinct = pd.factorize(table[fold])
    steps = table[step].to_numpy(np.int64) - 1 - run.spec.backtest.gap
    arrays = np.full((5, len(distinct), len(keys), run.spec.horizon), np.nan)
    arrays[:, folds, rows, steps] = table[[actual, *_value_columns(run)]].to_numpy(float).T
    return Outcome(*arrays[:4]), arrays[4]
