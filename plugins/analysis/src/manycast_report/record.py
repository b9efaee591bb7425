"""How a model did in the backtest, and which series need a look."""

from __future__ import annotations

from collections import Counter
from functools import cached_property
from typing import Any

import numpy as np

from manycast import Floats, Forecast, Ints, Outcomes, pluralize, ratio
from manycast_analysis.values import number, own_name
from manycast_report.idle import idle_series
from manycast_report.view import BASELINE, Points, View

_LEAST_BIAS, _LEAST_BIAS_POINTS, _LEAST_STANDARD_ERRORS = 0.1, 6, 3


class Record:
    """The backtest's points whose actual is known, scored by the leaderboard's evaluators."""

    def __init__(self, view: View, points: Points) -> None:
        self.view = view
        self.points = points.where(np.isfinite(points["actual"].astype(float)))
        self.actual: Floats = self.points["actual"].astype(float)

    def __len__(self) -> int:
        return len(self.actual)

    @cached_property
    def of_leaves(self) -> Record:
        """Without totals, whose errors partly cancel and would flatter the series'."""
        leaves = self.view.leaves
        return (
            self
            if leaves.all()
            else Record(self.view, self.points.where(leaves[self.points.series]))
        )

    @property
    def folds(self) -> int:
        return len(np.unique(self.points["fold"]))

    @cached_property
    def forecast(self) -> Forecast:
        """With a row for each point, and one step."""
        values = self.points.table[self.view.spec.forecast_columns].to_numpy(float)
        return Forecast(values[:, :1], values[:, None, 1:])

    def score(self, name: str) -> float:
        return float(self._scores(name, np.zeros(len(self), np.int64), 1)[0])

    def shares_below(self) -> tuple[Floats, Floats]:
        """Per quantile: the share of actuals below it, and the share exactly on it."""
        gaps = np.array([self.points[one] - self.actual for one in self.view.quantiles.values()])
        return np.mean(gaps > 0, axis=1), np.mean(gaps == 0, axis=1)

    def by_step(self, name: str) -> tuple[list[int], Floats]:
        steps, groups = np.unique(self.points["step"], return_inverse=True)
        return steps.tolist(), self._scores(name, groups, len(steps))

    @cached_property
    def wape_by_series(self) -> Floats:
        return self._scores("wape", self.points.series, self.view.count)

    @cached_property
    def points_by_series(self) -> Ints:
        return self._sums(None).astype(np.int64)

    @cached_property
    def inside_by_series(self) -> Ints:
        """How many of each series' actual values fell inside its range."""
        shares = self._scores("coverage", self.points.series, self.view.count)
        return np.rint(np.nan_to_num(shares) * self.points_by_series).astype(np.int64)

    def biased(self) -> dict[int, float]:
        """Series whose mean was off to one side: by much, in every fold, and beyond their noise."""
        error = self.points["mean"] - self.actual
        count, total = self._sums(None), self._sums(error)
        bias, mean = self._scores("bias", self.points.series, self.view.count), ratio(total, count)
        variance = ratio(
            self._sums((error - mean[self.points.series]) ** 2), np.maximum(count - 1, 0)
        )
        flagged = (np.abs(bias) >= _LEAST_BIAS) & (count >= _LEAST_BIAS_POINTS)
        flagged &= mean**2 * count >= _LEAST_STANDARD_ERRORS**2 * variance
        folds, joined = self.points["fold"], np.zeros(self.view.count)
        for fold in np.unique(folds):
            series = self.points.series[folds == fold]
            present = self.view.sums(series) > 0
            flagged &= ~present | (self.view.sums(series, error[folds == fold]) * total > 0)
            joined += present
        return {row: float(bias[row]) for row in np.flatnonzero(flagged & (joined > 1)).tolist()}

    def _scores(self, name: str, groups: Ints, count: int) -> Floats:
        """The score of each group of points, for a score that needs no series' scale."""
        unknown, levels = np.full(len(self), np.nan), self.view.spec.quantiles
        folds = self.points["fold"]
        outcomes = Outcomes(self.actual[:, None], unknown, unknown, groups, folds, levels)
        evaluator = self.view.run.registry.get("evaluator", name, "report")
        *_, scores = evaluator.split(outcomes, self.forecast)
        return np.append(scores, np.full(count - len(scores), np.nan))

    def _sums(self, values: Any) -> Floats:
        return self.view.sums(self.points.series, values)


class Evidence:
    """The delivered model's record beside seasonal naive's."""

    def __init__(self, view: View) -> None:
        self.view = view
        self.delivered = Record(view, view.backtest)

    @cached_property
    def baseline(self) -> Record:
        return Record(self.view, self.view.backtest_of(BASELINE))

    @cached_property
    def attention(self) -> dict[str, dict[int, str]]:
        """By kind, each series' reason, in the view's order or else by the volume at stake."""
        view = self.view
        status, note = view.account("status"), view.account("note")
        found = {"guardrail": _outside_guardrails(view)}
        for kind in ("fallback", "new", "stopped"):
            found[kind] = {
                row: note[row] or kind for row in np.flatnonzero(status == kind).tolist()
            }
        # The spec itself retired these.
        found["stopped"] = {
            row: why for row, why in found["stopped"].items() if not why.startswith("replaced by")
        }
        found["biased"] = {
            row: f"past forecasts were {abs(bias):,.0%} too {'high' if bias > 0 else 'low'}"
            for row, bias in self.delivered.biased().items()
            if status[row] != "stopped"
        }
        order = view.order.tolist()
        ordered = {
            kind: {row: reasons[row] for row in order if row in reasons}
            for kind, reasons in found.items()
        }
        first = {"flagged": _flags(view), "idle": idle_series(view)}
        return {kind: own for kind, own in (first | ordered).items() if own}


def _flags(view: View) -> dict[int, str]:
    """What `robust` found in each series, with the most volume at stake first."""
    if own_name("flag_rank", view.taken[:-1]) not in view.run.series:
        return {}
    flags, stakes = view.account("flag"), view.account("at_stake").astype(float)
    rows = np.argsort(-stakes, kind="stable")[: np.count_nonzero(~np.isnan(stakes))]
    return {row: f"{flags[row]}; {number(stakes[row])} at stake" for row in rows.tolist()}


def _outside_guardrails(view: View) -> dict[int, str]:
    points = view.scenarios
    if points is None or own_name("guardrail", view.taken) not in points.table:
        return {}
    outside = points.where(np.isin(points["guardrail"], ["above", "below"]))
    sizes = Counter(
        zip(outside.series.tolist(), outside["scenario"], outside["guardrail"], strict=True)
    )
    reasons: dict[int, list[str]] = {}
    for (row, scenario, side), size in sizes.items():
        name = "the forecast" if scenario == "base" else f"scenario {scenario}"
        text = f"{name} is {side} its guardrail for {pluralize(size, view.step)}"
        reasons.setdefault(row, []).append(text)
    return {row: "; ".join(parts) for row, parts in reasons.items()}
