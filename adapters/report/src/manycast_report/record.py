"""How a model did in the backtest, and which series need a look."""

from __future__ import annotations

from collections import Counter
from functools import cached_property
from typing import Any

import numpy as np

from manycast import Floats, counted
from manycast_report.view import YARDSTICK, Points, View, own_name, ratio

_LEAST_BIAS, _LEAST_BIAS_POINTS, _LEAST_STANDARD_ERRORS = 0.1, 6, 3


class Record:
    """The backtest's points whose actual is known."""

    def __init__(self, view: View, points: Points) -> None:
        self.view = view
        self.points = points.where(np.isfinite(points["actual"].astype(float)))
        self.actual: Floats = self.points["actual"].astype(float)
        # The median, as on the leaderboard.
        self.miss: Floats = np.abs(self.points[view.quantiles.get(0.5, "mean")] - self.actual)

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

    @property
    def wape(self) -> float:
        return float(ratio(self.miss.sum(), np.abs(self.actual).sum()))

    @property
    def coverage(self) -> float:
        columns = list(self.view.quantiles.values())
        low, high = self.points[columns[0]], self.points[columns[-1]]
        return float(np.mean((low <= self.actual) & (self.actual <= high)))

    def shares_below(self) -> tuple[Floats, Floats]:
        """Per quantile: the share of actuals below it, and the share exactly on it."""
        gaps = np.array([self.points[one] - self.actual for one in self.view.quantiles.values()])
        return np.mean(gaps > 0, axis=1), np.mean(gaps == 0, axis=1)

    def by_step(self, relative: bool) -> tuple[list[int], Floats]:
        steps, groups = np.unique(self.points["step"], return_inverse=True)
        sizes = np.bincount(groups, np.abs(self.actual) if relative else None)
        return steps.tolist(), ratio(np.bincount(groups, self.miss), sizes)

    @cached_property
    def wape_by_series(self) -> Floats:
        return ratio(self._sums(self.miss), self._sums(np.abs(self.actual)))

    def biased(self) -> dict[int, float]:
        """Series whose mean was off to one side: by much, in every fold, and beyond their noise."""
        error = self.points["mean"] - self.actual
        count, total = self._sums(None), self._sums(error)
        bias, mean = ratio(total, self._sums(np.abs(self.actual))), ratio(total, count)
        variance = ratio(self._sums((error - mean[self.points.series]) ** 2), count - 1)
        flagged = (np.abs(bias) >= _LEAST_BIAS) & (count >= _LEAST_BIAS_POINTS)
        flagged &= mean**2 * count >= _LEAST_STANDARD_ERRORS**2 * variance
        folds, joined = self.points["fold"], np.zeros(self.view.count)
        for fold in np.unique(folds):
            series = self.points.series[folds == fold]
            present = self.view.sums(series) > 0
            flagged &= ~present | (self.view.sums(series, error[folds == fold]) * total > 0)
            joined += present
        return {row: float(bias[row]) for row in np.flatnonzero(flagged & (joined > 1)).tolist()}

    def _sums(self, values: Any) -> Floats:
        return self.view.sums(self.points.series, values)


class Evidence:
    """The delivered model's record beside seasonal naive's."""

    def __init__(self, view: View) -> None:
        self.view = view
        self.delivered = Record(view, view.backtest)

    @cached_property
    def yardstick(self) -> Record:
        return Record(self.view, self.view.backtest_of(YARDSTICK))

    @cached_property
    def attention(self) -> dict[str, dict[int, str]]:
        """By kind, each series' reason, in the view's order."""
        view = self.view
        status, note = view.account("status"), view.account("note")
        found = {"guardrail": _outside_guardrails(view)}
        for kind in ("fallback", "new", "stopped"):
            found[kind] = {
                row: note[row] or kind for row in np.flatnonzero(status == kind).tolist()
            }
        found["biased"] = {
            row: f"past forecasts were {abs(bias):,.0%} too {'high' if bias > 0 else 'low'}"
            for row, bias in self.delivered.biased().items()
            if status[row] != "stopped"
        }
        order = view.order.tolist()
        return {
            kind: {row: reasons[row] for row in order if row in reasons}
            for kind, reasons in found.items()
            if reasons
        }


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
        text = f"{name} is {side} its guardrail for {counted(size, view.step)}"
        reasons.setdefault(row, []).append(text)
    return {row: "; ".join(parts) for row, parts in reasons.items()}
