"""What a learner is given, and what it must provide."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from manycast import Bools, Floats, Ints

_SHORTEST_CHORD = 1e-7

Kind = Literal["number", "category", "cycle"]
"""A category is a code from 0 up. A cycle is a position in [0, 1), whose ends meet."""

Column = tuple[str, Floats, Kind]

Goal = Literal["centre", "rate", "spread", "chance"] | float
"""A label's typical value; the mean of a non-negative label; the size of an absolute error; the
probability that a 0/1 label is 1; or, as a number, the label's quantile at that level."""


@dataclass(frozen=True, eq=False)
class Table:
    """Features, as (row, feature). NaN is unknown."""

    matrix: NDArray[np.float32]
    names: tuple[str, ...]
    kinds: tuple[Kind, ...]
    exposure: Floats | None = None
    """When fitting a rate: what each label was divided by, so that their product is the count."""

    @classmethod
    def stack(cls, tables: Sequence[Table]) -> Table:
        if len(tables) == 1:
            return tables[0]
        return replace(tables[0], matrix=np.concatenate([table.matrix for table in tables]))

    def __len__(self) -> int:
        return len(self.matrix)

    def column(self, name: str) -> Floats:
        return self.matrix[:, self.names.index(name)].astype(np.float64)

    def positions(self, kind: Kind) -> list[int]:
        return [index for index, own in enumerate(self.kinds) if own == kind]

    def take(self, rows: Ints | Bools) -> Table:
        exposure = None if self.exposure is None else self.exposure[rows]
        return replace(self, matrix=self.matrix[rows], exposure=exposure)

    def with_column(self, name: str, values: Floats) -> Table:
        matrix = np.vstack([self.matrix.T, values.astype(np.float32)]).T
        return Table(matrix, (*self.names, name), (*self.kinds, "number"))


class Regressor(Protocol):
    """A fitted model of one label, which can predict and be saved."""

    def predict(self, table: Table) -> Floats:
        """A value per row, in the label's units."""

    def save(self, stem: Path) -> None:
        """Write to `stem` plus a suffix of its own, in a format that holds no code."""


class QuantileRegressor(Regressor, Protocol):
    """A regressor that predicts the whole distribution of its label."""

    def quantiles(self, table: Table, levels: Floats) -> Floats:
        """As (row, level), in the label's units. The levels may come in any order."""


@dataclass(frozen=True, eq=False)
class Contributions:
    """A prediction as a start plus a part for each feature, in the label's units."""

    start: Floats
    parts: Floats
    """As (row, feature)."""

    @property
    def total(self) -> Floats:
        return np.asarray(self.start + self.parts.sum(axis=1))

    def through(self, curve: Callable[[Floats], Floats]) -> Contributions:
        """The same for a curve of the prediction. Parts keep their proportions."""
        start, total = self.start, self.total
        # Where parts cancel, the chord has no length, and the tangent takes its place.
        end = np.where(np.abs(total - start) < _SHORTEST_CHORD, start + _SHORTEST_CHORD, total)
        slope = (curve(end) - curve(start)) / (end - start)
        return Contributions(curve(start), self.parts * slope[:, None])


@runtime_checkable
class Explainer(Protocol):
    """What a regressor may also provide."""

    def contributions(self, table: Table) -> Contributions | None:
        """None if this fit cannot say."""


def contributions_of(regressor: Regressor | None, table: Table) -> Contributions | None:
    """Return each feature's part in the predictions, or None if the regressor cannot say."""
    return regressor.contributions(table) if isinstance(regressor, Explainer) else None


class Learner(Protocol):
    """A regression algorithm: it fits a `Regressor` to a table and a label of shape (row,)."""

    def fit(self, table: Table, label: Floats, goal: Goal, *, rough: bool = False) -> Regressor:
        """Learn a finite label. A `rough` fit only measures errors, and may cut corners."""
