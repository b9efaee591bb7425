"""Finding a series and a time in tables that were read at different times, in different types."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_integer_dtype

from manycast import Bools, Floats, Ints, Workbench, label
from manycast_analysis.lookup import tick_at


def labels(column: pd.Series[Any]) -> Any:
    """Return ids as text, so that 7, 7.0 and "7" are one. A null is empty, as in a CSV file."""
    codes, values = pd.factorize(column)
    return np.array([*map(label, values), ""], object)[codes]


def identities(table: pd.DataFrame, columns: Sequence[str]) -> pd.Index[Any]:
    """Return an index with the id of each row's series."""
    if not columns:
        return pd.Index(np.zeros(len(table), int))
    return pd.MultiIndex.from_arrays([labels(table[name]) for name in columns])


def positions(keys: pd.DataFrame, table: pd.DataFrame, columns: Sequence[str]) -> Ints:
    """For each row of `table`, the row of its series in `keys`, or -1."""
    if not len(table):
        return np.empty(0, np.int64)
    return np.asarray(identities(keys, columns).get_indexer(identities(table, columns)), np.int64)


def ticks_of(times: pd.Series[Any], bench: Workbench) -> Ints:
    """Return each time's tick on the workbench's calendar."""
    codes, distinct = pd.factorize(times, use_na_sentinel=False)
    calendar = bench.history.calendar
    if isinstance(distinct, pd.PeriodIndex):
        distinct = distinct.to_timestamp()
    if isinstance(distinct, pd.DatetimeIndex):
        return replace(calendar, zone=distinct.tz).ticks(distinct)[codes]
    if calendar.unit == "integer" and is_integer_dtype(distinct):
        return calendar.ticks(distinct)[codes]
    return np.array([tick_at(bench, time, "forecast") for time in distinct], np.int64)[codes]


@dataclass(frozen=True)
class Timeline:
    """Series end to end in `values`. The other arrays have an entry for each series asked about."""

    values: Floats
    ends: Ints
    lengths: Ints
    origins: Ints
    step: int

    @classmethod
    def of_table(cls, bench: Workbench, rows: Ints) -> Timeline:
        """The series at `rows` of the new table; -1 is one that it lacks."""
        panel = bench.history
        lengths = np.where(rows < 0, 0, panel.lengths[rows])
        return cls(
            panel.values, panel.offsets[1:][rows], lengths, panel.origins[rows], panel.calendar.step
        )

    @classmethod
    def of_run(cls, history: pd.DataFrame | None, keys: pd.DataFrame, bench: Workbench) -> Timeline:
        """The history that a run kept, where each series' rows are together and in order."""
        ends, lengths, origins = np.zeros((3, len(keys)), np.int64)
        step = bench.history.calendar.step
        if history is None or not len(history):
            return cls(np.array([np.nan]), ends, lengths, origins, step)
        rows = positions(keys, history, list(keys.columns))
        last = np.flatnonzero(np.diff(rows, append=-2))
        sizes, wanted = np.diff(last, prepend=-1), rows[last] >= 0
        last, found = last[wanted], rows[last[wanted]]
        ends[found], lengths[found] = last + 1, sizes[wanted]
        origins[found] = ticks_of(history[bench.spec.data.time_column].iloc[last], bench)
        return cls(history.iloc[:, -1].to_numpy(float), ends, lengths, origins, step)

    def covers(self, ticks: Ints) -> Bools:
        back, stray = np.divmod(self.origins[:, None] - ticks, self.step)
        return np.asarray((back >= 0) & (back < self.lengths[:, None]) & (stray == 0))

    def at(self, ticks: Ints) -> Floats:
        """The values at ticks given as (series, any), and NaN where there are none."""
        index = self.ends[:, None] - 1 - (self.origins[:, None] - ticks) // self.step
        inside = self.covers(ticks)
        return np.where(inside, self.values[np.where(inside, index, 0)], np.nan)
