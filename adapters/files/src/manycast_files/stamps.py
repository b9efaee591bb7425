"""Stamping a forecast with its origin and its run, so that many can share one table."""

from __future__ import annotations

import datetime as dt
import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from manycast import InputError, Run, label


def run_id(run: Run) -> str:
    """Name a run by its models and its forecast, so that the same run always has the same name."""
    run = run.in_pandas or run
    models = [(name, entry.use) for name, entry in (run.spec.models or {}).items()]
    digest = hashlib.sha256(repr([run.spec.forecast, sorted(models)]).encode())
    digest.update(run.forecast[run.spec.forecast_columns].to_numpy(float).tobytes())
    for name in (*(run.spec.data.id or ()), run.spec.data.time_column):
        # As text, since saving a run may change a column's type.
        digest.update(repr([label(one) for one in run.forecast[name].dropna().unique()]).encode())
    # No spreadsheet or reader takes this for a number or a date.
    return f"run-{digest.hexdigest()[:12]}"


def _stamp_columns(taken: Collection[object]) -> list[str]:
    """Name the columns of the origin and of the run. Each gives way to a column of the user's."""
    names = []
    for name in ("origin", "run"):
        while name in taken:
            name = f"_{name}"
        names.append(name)
    return names


@dataclass(frozen=True)
class Stamped:
    """A forecast with two more columns: the last time that it saw, and its run."""

    table: pd.DataFrame
    ids: list[str]
    """The columns that tell its series apart. They come before the time."""
    time: str
    origin: str
    run: str
    has_times_of_day: bool

    @classmethod
    def of(cls, forecast: pd.DataFrame, run: Run) -> Stamped:
        time, calendar = run.spec.data.time_column, run.trained.calendar
        ids = list(map(str, forecast.columns[: list(forecast).index(time)]))
        origin, name = _stamp_columns([*ids, time])
        table = forecast.copy(deep=False)
        table[origin], table[name] = _origins(forecast, ids, run), run_id(run)
        return cls(table, ids, time, origin, name, calendar.unit in ("elapsed", "clock", "hours"))

    def check_joins(self, columns: Sequence[str], place: str) -> None:
        """Refuse to join a table whose rows could not be told from this forecast's."""
        way_out = "Name another table for this history."
        if absent := [one for one in (*self.ids, self.time, self.origin) if one not in columns]:
            raise InputError(f"{place} has no column {absent[0]!r}. {way_out}")
        if others := [one for one in columns[: columns.index(self.time)] if one not in self.ids]:
            raise InputError(
                f"{place} may tell its series apart by {others[0]!r}, which stands before the time "
                f"and which this forecast lacks. {way_out}"
            )


def stamped(run: Run, forecast: pd.DataFrame | None = None) -> Stamped:
    """Stamp the run's own forecast, or one from its `predict`. The result's `table` holds it."""
    return Stamped.of(run.forecast if forecast is None else forecast, run)


def _origins(forecast: pd.DataFrame, ids: list[str], run: Run) -> pd.Index[Any]:
    """Each row's origin, in the type of the time column."""
    codes, distinct = pd.factorize(forecast[run.spec.data.time_column])
    times = distinct.to_timestamp() if isinstance(distinct, pd.PeriodIndex) else distinct
    calendar = replace(run.trained.calendar, zone=getattr(times, "tz", None))
    ticks = pd.Series(calendar.ticks(times)[codes])
    series = [pd.factorize(forecast[name])[0] for name in ids] or [np.zeros_like(codes)]
    first = ticks.groupby(series).transform("min").to_numpy()
    back = (run.trained.fitted_spec.backtest.gap + 1) * calendar.step
    own, rows = np.unique(first - back, return_inverse=True)
    origins = calendar.times(own)
    if isinstance(distinct, pd.PeriodIndex):
        origins = pd.PeriodIndex(origins, dtype=distinct.dtype)
    elif type(distinct[0]) is dt.date:
        origins = pd.Index(pd.DatetimeIndex(origins).date)
    elif isinstance(distinct, pd.DatetimeIndex):
        origins = origins.astype(distinct.dtype)
    return origins.take(rows)
