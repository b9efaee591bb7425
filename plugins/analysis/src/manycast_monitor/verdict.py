"""Scores, flags and the advice that follows from them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from manycast import Bools, Floats, Forecast, Outcomes, ratio
from manycast_analysis.values import beside
from manycast_monitor.align import Aligned
from manycast_monitor.drift import Evidence, average, discoveries, weigh
from manycast_monitor.stages import value_added
from manycast_monitor.words import describe

Advice = Literal["retrain", "predict", "keep", "wait"]
_MATERIAL_SHARE, _MATERIAL_GROWTH = 0.1, 1.25
_ONE_SIDED = 0.7
"""The share of the mean error that must be bias, for drift to be given a direction."""


@dataclass(frozen=True, eq=False, repr=False)
class Monitoring:
    """How a past forecast did against new actuals, and whether to retrain."""

    advice: Advice
    """`retrain`; `predict` again; `keep` the forecast; or `wait`, with too little to judge by."""
    reason: str
    scores: Mapping[str, float]
    """Over the leaves' points that have arrived."""
    series: pd.DataFrame
    points: pd.DataFrame
    stages: pd.DataFrame
    """The errors of a naive forecast, of the model and of any overrides, and what each added."""
    notes: tuple[str, ...]
    text: str

    @property
    def retrain(self) -> bool:
        return self.advice == "retrain"

    def __repr__(self) -> str:
        return self.text


def judge(aligned: Aligned, false_alarms: float) -> Monitoring:
    """Score the forecast, flag the series that drifted, and give the advice."""
    spec = aligned.run.trained.fitted_spec
    now, folds, is_leaf = aligned.now, aligned.folds, aligned.is_leaf
    season, miss = (spec.data.seasons or (1,))[0], now.actual - now.mean
    median, fold_medians = aligned.medians
    known, error = ~np.isnan(miss), np.abs(now.actual - median)
    naive = _seasonal_naive(aligned.past, season, spec.steps.stop)[:, spec.steps]
    naive_error = np.abs(now.actual - naive)
    expected = np.where(known, average(np.abs(folds.actual - fold_medians), 0), np.nan)
    has_interval = len(spec.quantiles) > 1
    above, below = has_interval & (now.actual > now.high), has_interval & (now.actual < now.low)
    outside = np.where(known & has_interval, above | below, np.nan)
    was_outside = (folds.actual > folds.high) | (folds.actual < folds.low)
    was_outside = np.where(known & has_interval & ~np.isnan(folds.actual), was_outside, np.nan)

    def paired(other: Floats) -> float:
        both = is_leaf[:, None] & ~np.isnan(error + other)
        return float(ratio(error[both].sum(), other[both].sum()))

    def typical(other: Floats) -> float:
        """The median leaf's ratio, in which a small series counts as much as a large one."""
        ratios = ratio(average(error + 0 * other, 1), average(other + 0 * error, 1))
        return float(pd.Series(ratios[is_leaf]).dropna().median())

    # An override that was wrong is no reason to retrain the model.
    judged = replace(now, actual=np.where(now.mean == aligned.model_mean, now.actual, np.nan))
    evidence = weigh(judged, folds, aligned.past, is_leaf, season, spec.quantiles)
    drifting, bias = discoveries(evidence.either, false_alarms), average(miss, 1)
    status = np.select(
        [
            aligned.vanished,
            drifting & (np.abs(bias) < _ONE_SIDED * average(np.abs(miss), 1)),
            drifting & (bias > 0),
            drifting,
            np.isnan(evidence.either),
        ],
        ["vanished", "larger errors", "forecast too low", "forecast too high", "too few actuals"],
        "ok",
    )
    scores = {
        "points": known[is_leaf].sum(),
        "steps": known.any(axis=0).sum(),
        **{name: _score(aligned, name, is_leaf)[0] for name in ("mae", "wape", "bias")},
        "against_backtest": paired(expected),
        "against_naive": paired(naive_error),
        "median_against_backtest": typical(expected),
        "median_against_naive": typical(naive_error),
        "outside": average(outside[is_leaf]),
        "outside_in_backtest": average(was_outside[:, is_leaf]),
        "p_value": evidence.overall,
    }
    scores = {name: float(value) for name, value in scores.items()}
    columns = {
        "status": status,
        "revised": aligned.revised,
        "points": known.sum(axis=1),
        "mae": _score(aligned, "mae", slice(None))[1],
        "backtest_mae": average(expected, 1),
        "naive_mae": average(naive_error, 1),
        "bias": _score(aligned, "bias", slice(None))[1],
        "outside": (above | below).sum(axis=1),
        "p_value": evidence.either,
    }
    series = _with_new(beside(aligned.keys, columns), aligned)
    by_point = {
        "step": np.tile(np.arange(spec.steps.start, spec.steps.stop) + 1, len(known)),
        "actual": now.actual.ravel(),
        "seasonal_naive": naive.ravel(),
        "outside": np.select([above, below], ["above", "below"], "").ravel(),
    }
    points = beside(aligned.table, by_point)[known.ravel()].reset_index(drop=True)
    advice, reason = _advice(aligned, evidence, drifting, false_alarms)
    stages = value_added(aligned, naive)
    text = describe(aligned, advice, reason, scores, columns, stages)
    return Monitoring(advice, reason, scores, series, points, stages, tuple(aligned.notes), text)


def _score(aligned: Aligned, name: str, rows: Bools | slice) -> tuple[float, Floats]:
    """One of the leaderboard's scores that need no scale: of these series together, and of each."""
    now, median = aligned.now, aligned.medians[0]
    series = np.arange(len(now.actual[rows]))
    unknown = np.full(len(series), np.nan)
    outcomes = Outcomes(now.actual[rows], unknown, unknown, series, np.zeros_like(series), (0.5,))
    evaluator = aligned.run.registry.get("evaluator", name, "monitor")
    overall, _, each = evaluator.split(outcomes, Forecast(now.mean[rows], median[rows][..., None]))
    return overall, each


def _advice(
    aligned: Aligned, evidence: Evidence, drifting: Bools, false_alarms: float
) -> tuple[Advice, str]:
    tested = aligned.is_leaf & ~np.isnan(evidence.either)
    adrift, volume = drifting & tested, np.nan_to_num(average(np.abs(aligned.now.mean), 1))
    if adrift.any():
        of_volume = np.nan_to_num(ratio(volume[adrift].sum(), volume[tested].sum()))
        if len(tested) == 1:
            return "retrain", "The series has drifted from its forecast."
        if max(adrift.sum() / tested.sum(), of_volume) >= _MATERIAL_SHARE:
            return "retrain", (
                f"Drift in {adrift.sum():,} of {tested.sum():,} series, "
                f"with {of_volume:.0%} of the forecast volume."
            )
    if (drifting & ~aligned.is_leaf).any():
        size = np.where(drifting & ~aligned.is_leaf, volume, 0).max()
        if size >= _MATERIAL_SHARE * volume[aligned.is_leaf].sum():
            return "retrain", "A large total has drifted from its forecast."
    # The series' own tests seldom use up their allowance, but this one must not double it.
    if evidence.overall <= false_alarms / 2 and evidence.overall_ratio >= _MATERIAL_GROWTH:
        return "retrain", "Errors across the series are larger than chance explains."
    found = "No broad drift was found" if tested.any() else "There is too little to judge drift by"
    if aligned.due[aligned.is_leaf, -1].mean() >= 0.5:
        return "predict", f"{found}, and the horizon is used up."
    if len(aligned.new) or aligned.revised.any():
        change = "some series have no forecast" if len(aligned.new) else "past values have changed"
        return "predict", f"{found}, and {change}."
    return ("keep" if tested.any() else "wait"), f"{found}."


def _seasonal_naive(past: Floats, season: int, horizon: int) -> Floats:
    """The last known value at each step's point of the season, or else the last known value."""
    cycle = np.full((len(past), season), np.nan)
    for end in range(past.shape[1], season - 1, -season):
        cycle = np.where(np.isnan(cycle), past[:, end - season : end], cycle)
    last = past[np.arange(len(past)), -1 - np.isnan(past[:, ::-1]).argmin(axis=1)]
    return np.where(np.isnan(cycle), last[:, None], cycle)[:, np.arange(horizon) % season]


def _with_new(series: pd.DataFrame, aligned: Aligned) -> pd.DataFrame:
    if not len(aligned.new):
        return series
    status, revised, points = series.columns[len(aligned.keys.columns) :][:3]
    new = aligned.new.copy()
    new[status], new[revised], new[points] = "new", False, 0
    if "level" in aligned.keys and "level" not in new:
        new["level"] = aligned.run.series["level"].iloc[0]
    return pd.concat([series, new], ignore_index=True)
