"""A run's tables, read by the number of each series: its row in `run.series`."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from manycast import Bools, Floats, Ints, Run, label, ratio
from manycast_analysis.values import own_name

BASELINE = "seasonal_naive"
_STEP_NOUNS = {
    "hourly": "hour",
    "daily": "day",
    "weekly": "week",
    "monthly": "month",
    "quarterly": "quarter",
    "yearly": "year",
}


@dataclass(frozen=True, eq=False)
class Points:
    """Rows of a table that has the id and time columns."""

    table: pd.DataFrame
    series: Ints
    taken: tuple[str, ...]
    """The user's columns, which push ours behind an underscore."""

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.table[own_name(name, self.taken)].to_numpy()

    def __len__(self) -> int:
        return len(self.table)

    def where(self, kept: Bools) -> Points:
        return Points(self.table[kept], self.series[kept], self.taken)

    @cached_property
    def times(self) -> NDArray[Any]:
        """Whole numbers, or what the local clock read."""
        codes, distinct = pd.factorize(self.table[self.taken[-1]])
        index = pd.Index(distinct)
        if pd.api.types.is_numeric_dtype(index):
            return np.take(index.to_numpy(np.int64), codes)
        if isinstance(index, pd.PeriodIndex):
            index = index.to_timestamp()
        if index.dtype.kind == "M":
            index = pd.DatetimeIndex(index).tz_localize(None)
        return np.take(index.to_numpy().astype("M8[us]"), codes)


class View:
    """A run's tables, indexed by series, with each series' name and level."""

    def __init__(self, run: Run) -> None:
        self.run, self.spec = run, run.spec
        columns = list(map(str, run.forecast.columns))
        self.taken = tuple(columns[: columns.index(self.spec.data.time_column) + 1])
        self.keys = run.series[list(self.taken[:-1])].reset_index(drop=True)
        self.count = len(run.series)
        self.target = self.spec.data.target_column
        self.delivered = self.spec.delivered_name
        self.quantiles = dict(zip(self.spec.quantiles, self.spec.forecast_columns[1:], strict=True))
        self.step = _STEP_NOUNS.get(run.trained.calendar.describe().split()[0], "step")

    def account(self, name: str) -> NDArray[Any]:
        """Each series' `status`, `model` or `note`."""
        return self.run.series[own_name(name, self.taken[:-1])].to_numpy()

    @cached_property
    def forecast(self) -> Points:
        return self.points(self.run.forecast)

    @cached_property
    def history(self) -> Points | None:
        return None if self.run.history is None else self.points(self.run.history)

    @cached_property
    def scenarios(self) -> Points | None:
        return None if self.run.scenarios is None else self.points(self.run.scenarios)

    @cached_property
    def backtest(self) -> Points:
        """The delivered model's."""
        return self.backtest_of(self.delivered)

    def backtest_of(self, model: str) -> Points:
        table = self.run.backtest
        return self.points(table[table[own_name("model", self.taken)] == model])

    @cached_property
    def levels(self) -> NDArray[Any]:
        """Each series' level. Without a hierarchy it is empty."""
        if not self.spec.reconcile:
            return np.full(self.count, "", object)
        if "level" in self.keys:
            return self.keys["level"].to_numpy(object)
        # A plugin's totals come last, and may have ids like any series.
        totals = self.run.trained.tiers.get("totals")
        is_last = np.arange(self.count)[::-1] < len(totals.series if totals else ())
        return np.where(self.keys.isna().any(axis=1) | is_last, "total", "series").astype(object)

    @cached_property
    def leaves(self) -> Bools:
        # Totals come after the leaves.
        return np.asarray(self.levels == self.levels[0])

    @cached_property
    def labels(self) -> dict[str, NDArray[Any]]:
        """The id and static columns as text, and None where a total sums over them."""
        names = [name for name in self.taken[:-1] if name != "level" or not self.spec.reconcile]
        labels = {}
        for name in names:
            codes, distinct = pd.factorize(self.keys[name])
            labels[name] = np.array([*map(label, distinct), None], object)[codes]
        return labels

    @cached_property
    def level_columns(self) -> dict[str, list[str]]:
        """The columns that tell each level's series apart, from the top level to the leaves."""
        found = {}
        sizes = pd.Series(self.levels[~self.leaves]).value_counts(sort=False)
        for level in sizes.sort_values(kind="stable").index:
            rows = self.levels == level
            found[level] = [name for name, one in self.labels.items() if pd.notna(one[rows]).any()]
        ids = [name for name in self.labels if name in (self.spec.data.id or self.labels)]
        return found | {self.levels[0]: ids}

    @cached_property
    def names(self) -> list[str]:
        labels, names = self.labels, []
        for row, level in enumerate(self.levels):
            parts = {name: labels[name][row] or "(blank)" for name in self.level_columns[level]}
            text = ", ".join(f"{name} {value}" for name, value in parts.items())
            if len(labels) == 1 and parts and not (alone := next(iter(parts.values()))).isdigit():
                text = alone
            names.append(text or ("Total" if labels else self.target))
        return names

    @cached_property
    def averages(self) -> Floats:
        """Each series' mean forecast per step. NaN if it has stopped."""
        series = self.forecast.series
        return np.asarray(ratio(self.sums(series, self.forecast["mean"]), self.sums(series)))

    @cached_property
    def order(self) -> Ints:
        """Top levels first, and within a level the largest series."""
        depths = pd.Index(list(self.level_columns)).get_indexer(pd.Index(self.levels))
        return np.lexsort([-np.nan_to_num(np.abs(self.averages), nan=-1), depths])

    @property
    def grand_total(self) -> int | None:
        top = int(self.order[0])
        return None if self.leaves[top] or self.level_columns[self.levels[top]] else top

    def sums(self, series: Ints, values: NDArray[Any] | None = None) -> Floats:
        return np.bincount(series, values, self.count).astype(float)

    def points(self, table: pd.DataFrame, has_times: bool = True) -> Points:
        """Find the series of each row of one of the run's tables."""
        ours, theirs = np.zeros(self.count, np.int64), np.zeros(len(table), np.int64)
        for name in self.keys:
            codes, distinct = pd.factorize(self.keys[name].to_numpy(object))
            found = pd.Index(distinct).get_indexer(pd.Index(table[name]))
            # Numbered afresh after each column, so that many columns cannot overflow.
            ours, pairs = pd.factorize(ours * (len(distinct) + 1) + codes + 1)
            theirs = pd.Index(pairs).get_indexer(pd.Index(theirs * (len(distinct) + 1) + found + 1))
        series = np.unique(ours, return_index=True)[1][theirs]
        # A table of sums has no time column, so there its name pushes none of ours aside.
        return Points(table, series, self.taken if has_times else self.taken[:-1])


def time_labels(times: NDArray[Any]) -> list[Any]:
    """Numbers as they are, and dates as text no finer than they need."""
    if times.dtype.kind != "M":
        return list(times.tolist())
    unit = next(
        unit for unit in ("D", "m", "s", "us") if (times.astype(f"M8[{unit}]") == times).all()
    )
    return [text.replace("T", " ") for text in times.astype(f"M8[{unit}]").astype(str).tolist()]
