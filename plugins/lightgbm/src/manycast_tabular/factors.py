"""DFML: forecast a few principal components of all the series, then map them back."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from pydantic import JsonValue

from manycast import Fitted, Floats, Forecast, Future, Panel, Task

_FILE = "factors.npz"
LEVELS = (0.1, 0.9)
_NORMAL_WIDTH = 2.5631  # between those levels, in standard deviations
_MOST_FACTORS = 5
_VARIANCE_TO_EXPLAIN = 0.95


@dataclass(frozen=True, eq=False)
class Factors(Fitted):
    """A fitted factor model: it forecasts principal components, and maps them back to series."""

    inner: Fitted
    levels: tuple[float, ...]
    centres: Floats
    units: Floats
    loadings: Floats
    """As (series, factor)."""

    @classmethod
    def fit(
        cls, history: Panel, task: Task, count: int | None, fit: Callable[[Panel, Task], Fitted]
    ) -> Factors:
        """`history` holds series of one length, with no gaps."""
        values = history.values.reshape(len(history), -1)
        centres, units = values.mean(axis=1, keepdims=True), values.std(axis=1, keepdims=True)
        directions, strengths, _ = np.linalg.svd(_standard(values, centres, units), False)
        if count is None:
            explained = np.cumsum(strengths**2)
            enough = int(np.searchsorted(explained, _VARIANCE_TO_EXPLAIN * explained[-1])) + 1
            count = min(enough, _MOST_FACTORS)
        loadings = directions[:, :count]
        # A direction's sign is arbitrary, and would otherwise depend on the order of the series.
        loadings = loadings * np.where((loadings**3).sum(axis=0) < 0, -1, 1)
        factors = _as_panel(loadings.T @ _standard(values, centres, units), history)
        inner = fit(factors, replace(task, quantiles=LEVELS))
        return cls(inner, task.quantiles, centres, units, loadings)

    @classmethod
    def load(cls, folder: Path, task: Task, inner: Fitted) -> Factors:
        with np.load(folder / _FILE) as arrays:
            return cls(inner, task.quantiles, **arrays)

    def save(self, folder: Path) -> None:
        np.savez(folder / _FILE, centres=self.centres, units=self.units, loadings=self.loadings)
        self.inner.save(folder)

    def details(self) -> dict[str, JsonValue]:
        return self.inner.details() | {"strategy": "dfml", "factors": self.loadings.shape[1]}

    def predict(self, history: Panel, future: Future) -> Forecast:
        values = history.values.reshape(len(history), -1)
        standard = _standard(values, self.centres, self.units)
        factors = self.loadings.T @ standard
        common = self.inner.predict(_as_panel(factors, history), Future(future.horizon))
        variance = self.loadings**2 @ (np.ptp(common.bands, axis=-1) / _NORMAL_WIDTH) ** 2
        own, own_variance = _fading(standard - self.loadings @ factors, future.horizon)
        mean = self.centres + self.units * (self.loadings @ common.mean + own)
        # A series that had never changed has no part in any factor.
        mean = np.where(self.units > 0, mean, values[:, -1:])
        return Forecast.normal(mean, self.units * np.sqrt(variance + own_variance), self.levels)


def _standard(values: Floats, centres: Floats, units: Floats) -> Floats:
    return (values - centres) / np.where(units > 0, units, np.inf)


def _as_panel(factors: Floats, like: Panel) -> Panel:
    origins = np.full(len(factors), like.origins[0])
    return replace(Panel.of(list(factors.round(10))), origins=origins, calendar=like.calendar)


def _fading(rest: Floats, horizon: int) -> tuple[Floats, Floats]:
    """What the factors leave, carried on as an autoregression: its mean and variance."""
    before, after = rest[:, :-1], rest[:, 1:]
    memory = ((before * after).sum(axis=1) / ((before**2).sum(axis=1) + 1e-12)).clip(-1, 1)[:, None]
    shocks = ((after - memory * before) ** 2).mean(axis=1, keepdims=True)
    powers = memory ** np.arange(horizon)
    return rest[:, -1:] * memory * powers, shocks * np.cumsum(powers**2, axis=1)
