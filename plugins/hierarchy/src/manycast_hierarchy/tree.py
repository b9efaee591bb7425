"""The nodes of a hierarchy. A node is its level and its key values, never a joined name."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from manycast import InputError, Ints, Panel, suggest

Matrix = Any
"""A SciPy sparse array."""


@dataclass(frozen=True, eq=False)
class Level:
    """One level of the hierarchy: the totals that share a set of grouping columns."""

    columns: tuple[str, ...]
    parents: Ints
    """For each leaf: which of this level's nodes it is part of."""
    span: slice
    """Where this level's nodes lie among the totals."""

    @property
    def name(self) -> str:
        return name_of(self.columns)

    def __len__(self) -> int:
        return int(self.span.stop - self.span.start)

    def holds(self, other: Level) -> bool:
        """Whether each node of the other level lies within one of this level's."""
        own = np.zeros(len(other), np.int64)
        own[other.parents] = self.parents
        return bool((own[other.parents] == self.parents).all())


@dataclass(frozen=True, eq=False)
class Tree:
    """The leaves of a hierarchy, and the levels of totals above them."""

    values: pd.DataFrame
    """Per leaf: its id columns, and the static columns that levels name."""
    ids: tuple[str, ...]
    levels: Sequence[Level]
    """Those above the leaves, in an order that does not depend on how they were listed."""

    @classmethod
    def of(cls, history: Panel, groupings: Sequence[Sequence[str]]) -> Tree:
        ids = tuple(map(str, history.keys))
        named = {name for grouping in groupings for name in grouping}
        if stray := sorted(named.difference(ids, history.static)):
            raise InputError(
                f"reconcile.levels: {stray[0]!r} is not an id or static column. List it under "
                f"`data.static`, or name another. {suggest(stray[0], {*ids, *history.static})}"
            )
        if "level" in named:
            raise InputError(
                "reconcile.levels: the forecast has its own column 'level'. Rename yours."
            )
        static = {name: _static(history, name) for name in history.static if name in named - {*ids}}
        values = pd.concat([pd.DataFrame(static, history.keys.index), history.keys], axis=1)
        order = list(map(str, values))
        places = {tuple(sorted({order.index(name) for name in one})) for one in groupings}
        codes = {name: pd.factorize(values[name], sort=True)[0] for name in named}

        levels: list[Level] = []
        for place in sorted(places, key=lambda place: (len(place), place)):
            columns = tuple(order[index] for index in place)
            if set(ids) <= set(columns):
                continue
            parents = np.zeros(len(history), np.int64)
            for name in columns:
                parents = pd.factorize(parents * len(history) + codes[name], sort=True)[0]
            start = levels[-1].span.stop if levels else 0
            levels.append(Level(columns, parents, slice(start, start + parents.max() + 1)))
        names = pd.Index([name_of(ids), *(level.name for level in levels)])
        if names.has_duplicates:
            name = names[names.duplicated()][0]
            raise InputError(f"reconcile.levels: two levels would be {name!r}. Rename the column.")
        return cls(values, ids, levels)

    def __len__(self) -> int:
        """How many totals there are."""
        return sum(map(len, self.levels))

    @cached_property
    def summing(self) -> Matrix:
        """Totals by leaves: 1 where the leaf is part of the total."""
        leaves = len(self.values)
        rows = np.array([level.parents + level.span.start for level in self.levels], np.int64)
        cells = rows.ravel(), np.tile(np.arange(leaves), len(self.levels))
        return sparse.csr_array((np.ones(rows.size, np.float32), cells), (len(self), leaves))

    @cached_property
    def keys(self) -> pd.DataFrame:
        """The output's id columns for the leaves and then the totals, null where summed over."""
        leaves = len(self.values)
        first = [np.unique(level.parents, return_index=True)[1] for level in self.levels]
        sizes = [leaves, *map(len, self.levels)]
        rows = self.values.iloc[np.concatenate([np.arange(leaves), *first])].reset_index(drop=True)
        keys = {"level": np.repeat(self.names, sizes).astype(object)}
        for name in map(str, rows):
            kept = np.repeat([True, *(name in level.columns for level in self.levels)], sizes)
            keys[name] = _nullable(rows[name]).where(kept, None)
        return pd.DataFrame(keys)

    @cached_property
    def labels(self) -> pd.DataFrame:
        """`keys` as text, which names a node alike in any table."""
        return self.keys.astype(object).where(self.keys.notna(), "").astype(str)

    @property
    def names(self) -> list[str]:
        """The leaves' level, and then the others."""
        return [name_of(self.ids), *(level.name for level in self.levels)]


def name_of(columns: Sequence[str]) -> str:
    """Return a level's name: its columns joined by `/`, or `total`."""
    return "/".join(columns) or "total"


def _static(history: Panel, name: str) -> Any:
    """As text. An empty value is a label like any other, since null means summed over."""
    column = history.static[name]
    if name in history.categories:
        labels = np.array([*history.categories[name], ""], object)
        return labels[np.nan_to_num(column, nan=-1).astype(np.int64)]
    codes, distinct = pd.factorize(column)
    texts = [np.format_float_positional(value, trim="-") for value in distinct]
    return np.array([*texts, ""], object)[codes]


def _nullable(column: pd.Series[Any]) -> Any:
    """Whole numbers and flags in a type where a null does not turn them into floats."""
    return column.convert_dtypes() if column.dtype.kind in "iub" else column
