"""The terms of a regression, and the equation fitted to them. Both are saved as JSON."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from manycast import Floats, Options
from manycast_tabular.learner import Table

_MOST_LABELS = 32
_HARMONICS = 3
# A tempered number is nearly linear to this many mean deviations from its median.
_BULK = 2.0


class Encoding(Options):
    """Turns a table into the terms of a regression."""

    sizes: bool
    """Whether a number enters by the logarithm of its size, as suits the size of an error."""
    fills: tuple[float, ...]
    """What stands in for each number where it is unknown: its median."""
    limits: tuple[tuple[float, float], ...]
    """How far each number may go: its training range, and as much again on either side."""
    labels: tuple[tuple[int, ...], ...]
    """The codes of each category that have a term."""
    bulks: tuple[float, ...] | None = None
    """Under a link: the distance from its median past which each number counts logarithmically.
    A ratio far above the level then raises a rate by a power of it, and not exponentially."""

    @classmethod
    def learn(cls, table: Table, *, sizes: bool = False, tempered: bool = False) -> Encoding:
        fills, limits, bulks, labels = [], [], [], []
        for column in table.matrix.T[table.positions("number")]:
            known = column[~np.isnan(column)]
            known = known if len(known) else np.zeros(1)
            low, middle, high = np.quantile(known, [0, 0.5, 1])
            fills.append(middle)
            limits.append((2 * low - high, 2 * high - low))
            # A variation as small as single precision's rounding must not be magnified.
            bulks.append(max(_BULK * np.abs(known - middle).mean(), 1e-4 * abs(middle), 1e-4))
        for column in table.matrix.T[table.positions("category")]:
            codes, counts = np.unique(column[~np.isnan(column)], return_counts=True)
            commonest = codes[np.argsort(-counts, kind="stable")[:_MOST_LABELS]]
            labels.append(tuple(map(int, commonest)))
        return cls(
            sizes=sizes,
            fills=tuple(fills),
            limits=tuple(limits),
            labels=tuple(labels),
            bulks=tuple(bulks) if tempered else None,
        )

    def terms(self, table: Table) -> Floats:
        numbers = table.matrix[:, table.positions("number")].astype(np.float64)
        numbers = np.where(np.isnan(numbers), self.fills, numbers)
        numbers = np.clip(numbers, *np.reshape(self.limits, (-1, 2)).T)
        if self.bulks is not None:
            numbers = np.arcsinh((numbers - self.fills) / self.bulks)
        parts = [np.log1p(np.abs(numbers)) if self.sizes else numbers]
        if not self.sizes and "step" in table.names:
            # The latest values matter more to near steps, so each has a second, fading, term.
            parts.append(numbers / np.fmax(table.column("step"), 1)[:, None])
        for index, codes in zip(table.positions("category"), self.labels, strict=True):
            parts.append((table.matrix[:, [index]] == np.array(codes)).astype(np.float64))
        for index in table.positions("cycle"):
            angles = 2 * np.pi * table.matrix[:, [index]] * np.arange(1, _HARMONICS + 1)
            parts += [np.nan_to_num(np.sin(angles)), np.nan_to_num(np.cos(angles))]
        return np.hstack(parts)


class Equation(Options):
    """A fitted regression."""

    encoding: Encoding
    intercept: float
    slopes: tuple[float, ...]
    log_range: tuple[float, float] | None = None
    """For an equation of a logarithm: the range that it may not leave."""
    odds: bool = False
    """Whether that is the logarithm of the odds, so that the prediction is a probability."""

    @classmethod
    def load(cls, stem: Path) -> Equation:
        return cls.model_validate_json(stem.with_suffix(".json").read_bytes())

    def predict(self, table: Table) -> Floats:
        value: Floats = self.intercept + self.encoding.terms(table) @ np.array(self.slopes)
        if self.log_range is None:
            return value
        value = np.exp(np.clip(value, *self.log_range))
        return value / (1 + value) if self.odds else value

    def save(self, stem: Path) -> None:
        stem.with_suffix(".json").write_text(self.model_dump_json(), encoding="utf-8")
