"""Pooled linear regression, in NumPy."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import Field

from manycast import Floats, Options, Panel, Task
from manycast_tabular.learner import Goal, Learner, Regressor, Table
from manycast_tabular.model import TabularModel

_MOST_LABELS = 32
_HARMONICS = 3
_REWEIGHTINGS = 4
# Errors beyond this many times the median one count linearly, as under Huber's loss.
_OUTLIER = 3.0


class Linear(TabularModel):
    """One linear regression on window features, pooled over all series."""

    rows: int = Field(50_000, ge=100)
    """The most rows to train on, each a series, an origin and a step. Recent ones are favoured."""
    ridge: float = Field(3.0, gt=0)
    """The penalty on the squares of the standardised coefficients."""

    def learner(self, history: Panel, task: Task) -> Learner:
        return Ridge(self.ridge)

    def load_regressor(self, stem: Path, task: Task) -> Regressor:
        return Equation.model_validate_json(stem.with_suffix(".json").read_bytes())


class Encoding(Options):
    """Turns a table into the terms of a regression."""

    sizes: bool
    """Whether a number enters by the logarithm of its size, as suits the size of an error."""
    fills: tuple[float, ...]
    """What stands in for each number where it is unknown."""
    limits: tuple[tuple[float, float], ...]
    """How far each number may go: its training range, and as much again on either side."""
    labels: tuple[tuple[int, ...], ...]
    """The codes of each category that have a term."""

    @classmethod
    def learn(cls, table: Table, sizes: bool) -> Encoding:
        fills, limits, labels = [], [], []
        for column in table.matrix.T[table.positions("number")]:
            known = column[~np.isnan(column)]
            low, middle, high = np.quantile(known, [0, 0.5, 1]) if len(known) else np.zeros(3)
            fills.append(middle)
            limits.append((2 * low - high, 2 * high - low))
        for column in table.matrix.T[table.positions("category")]:
            codes, counts = np.unique(column[~np.isnan(column)], return_counts=True)
            commonest = codes[np.argsort(-counts, kind="stable")[:_MOST_LABELS]]
            labels.append(tuple(map(int, commonest)))
        return cls(sizes=sizes, fills=tuple(fills), limits=tuple(limits), labels=tuple(labels))

    def terms(self, table: Table) -> Floats:
        numbers = table.matrix[:, table.positions("number")].astype(np.float64)
        numbers = np.where(np.isnan(numbers), self.fills, numbers)
        numbers = np.clip(numbers, *np.transpose(self.limits))
        if self.sizes:
            parts = [np.log1p(np.abs(numbers))]
        else:
            # The latest values matter more to near steps, so each has a second, fading, term.
            parts = [numbers, numbers / table.column("step")[:, None]]
        for index, codes in zip(table.positions("category"), self.labels, strict=True):
            parts.append((table.matrix[:, [index]] == np.array(codes)).astype(np.float64))
        for index in table.positions("cycle"):
            angles = 2 * np.pi * table.matrix[:, [index]] * np.arange(1, _HARMONICS + 1)
            parts += [np.sin(angles), np.cos(angles)]
        return np.hstack(parts)


class Equation(Options):
    """A fitted regression."""

    encoding: Encoding
    intercept: float
    slopes: tuple[float, ...]
    log_range: tuple[float, float] | None = None
    """For an equation of a logarithm: the range fitted, which it may not leave."""

    def predict(self, table: Table) -> Floats:
        value: Floats = self.intercept + self.encoding.terms(table) @ np.array(self.slopes)
        return value if self.log_range is None else np.exp(np.clip(value, *self.log_range))

    def save(self, stem: Path) -> None:
        stem.with_suffix(".json").write_text(self.model_dump_json(), encoding="utf-8")


@dataclass(frozen=True)
class Ridge:
    penalty: float

    def fit(self, table: Table, label: Floats, goal: Goal, *, rough: bool = False) -> Regressor:
        encoding = Encoding.learn(table, sizes=goal == "spread")
        terms = encoding.terms(table)
        if goal != "spread":
            intercept, slopes = _robust_ridge(terms, label, self.penalty)
            return Equation(encoding=encoding, intercept=intercept, slopes=tuple(slopes))
        # Sizes are noisy, and are judged on the rows they were fitted to, so hold them in hard.
        logs = np.log(label + 0.2 * np.median(label))
        intercept, slopes = _ridge(terms, logs, np.ones(len(logs)), 10.0 * terms.shape[1])
        fitted = intercept + terms @ slopes
        return Equation(
            encoding=encoding,
            intercept=intercept,
            slopes=tuple(slopes),
            log_range=(fitted.min(), fitted.max()),
        )


def _robust_ridge(terms: Floats, label: Floats, penalty: float) -> tuple[float, Floats]:
    """Ridge regression that discounts rows with wild terms or errors, as a tiny scale gives."""
    distance = np.abs(terms - np.median(terms, axis=0))
    leverage = (distance / np.maximum(distance.mean(axis=0), 1e-12)).mean(axis=1)
    trust = 1 / np.maximum(leverage / _OUTLIER, 1) ** 2
    intercept, slopes = _ridge(terms, label, trust, penalty)
    for _ in range(_REWEIGHTINGS):
        error = np.abs(label - intercept - terms @ slopes)
        limit = max(_OUTLIER * float(np.median(error)), 1e-9)
        intercept, slopes = _ridge(terms, label, trust * limit / np.maximum(error, limit), penalty)
    return intercept, slopes


def _ridge(terms: Floats, label: Floats, weight: Floats, penalty: float) -> tuple[float, Floats]:
    share = weight / weight.sum()
    centre, mean = share @ terms, float(share @ label)
    weighted = (terms - centre) * np.sqrt(share)[:, None]
    covariance = weighted.T @ weighted
    deviation = np.sqrt(np.diag(covariance))
    # A term that varies only by single precision's rounding is a constant, and gets no slope.
    deviation = np.where(deviation > 1e-6 * np.maximum(np.abs(centre), 1e-3), deviation, np.inf)
    system = covariance / np.outer(deviation, deviation)
    system[np.diag_indices_from(system)] += penalty / len(label)
    moments = weighted.T @ ((label - mean) * np.sqrt(share)) / deviation
    slopes = np.linalg.solve(system, moments) / deviation
    return mean - float(centre @ slopes), slopes
