"""Finding a series and a time in tables that were read at different times, in different types."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_integer_dtype

from manycast import Bools, Floats, Ints, Workbench
from manycast_analysis.keys import positions
from manycast_files.lookup import Clock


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
    clock = Clock.of(bench)
    return np.array([clock.tick_at(time, "forecast") for time in distinct], np.int64)[codes]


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
