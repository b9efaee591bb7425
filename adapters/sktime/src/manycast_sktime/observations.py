"""sktime's `y` and `X` as manycast's long table, and manycast's forecast by sktime's index."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

import manycast
from manycast import (
    Calendar,
    DataSpec,
    InputError,
    Ints,
    configure,
    label,
    listing,
    series_name,
    suggest,
)

# `y` and `X` take the place of the table that these keys find and describe.
_OF_THE_TABLE = {"path", "source", "future", "shape", "as_of", "dates", "date_format"}


@dataclass(frozen=True, eq=False)
class Observations:
    """All of `y` and `X` so far, with the grid of times that manycast found in them."""

    table: pd.DataFrame
    """The id, time and target columns and the covariates, sorted by series and time."""
    data: dict[str, Any]
    """The spec's `data` section for this table."""
    last: pd.DataFrame
    """A row per series, with its ids and the last value of each covariate."""
    calendar: Calendar
    origins: Ints
    """The tick from which manycast forecasts each series, as (series,)."""
    ends: Ints
    """The tick of each series' last row, whose value may be NaN, as (series,)."""
    cutoffs: Ints
    """The tick from which sktime counts each series' steps, as (series,)."""
    index: pd.Index[Any]
    """An empty index of the same kind as `y`'s."""

    @classmethod
    def of(cls, y: pd.DataFrame, X: pd.DataFrame | None, given: Mapping[str, Any]) -> Observations:
        """Read a target with one column and its covariates. `given` is the user's `data`."""
        data, y = _roles(y, X, given), y.sort_index()
        ids, time = data["id"], data["time"]
        table = _long(y.set_axis([data["target"]], axis=1), ids, time)
        if X is not None:
            named = DataSpec.model_validate(data).columns_named
            covariates = X.reindex(y.index).rename(columns=str).reset_index(drop=True)
            table = table.join(covariates.filter(named))
        groups = table.groupby(ids or np.zeros(len(table)), sort=False, observed=True)
        last = groups.tail(1).reset_index(drop=True)
        carried = [name for name in table.columns if name not in (*ids, time)]
        last[carried] = groups[carried].last().reset_index(drop=True)
        if last[time].nunique() > 1:
            data.setdefault("origin", "own")
        history = _read(table, data, y.index).history
        rows = _identities(history.keys, ids).get_indexer(_identities(last, ids))
        if (rows < 0).any():
            name = series_name(last[ids], int(rows.argmin()))
            raise InputError(f"The spec leaves out {name}, but sktime needs a forecast of each.")
        ends = history.calendar.ticks(pd.Index(last[time]))
        cutoffs = ends if data.get("origin") == "own" else np.full_like(ends, ends.max())
        origins = history.origins[rows]
        return cls(table, data, last, history.calendar, origins, ends, cutoffs, y.index[:0])

    def ticks(self, horizon: pd.Index[Any], is_relative: bool) -> Ints:
        """Return the ticks that the values of a forecasting horizon name, as (series, step)."""
        calendar, shape = self.calendar, (len(self.last), len(horizon))
        if is_relative and not isinstance(horizon, pd.TimedeltaIndex):
            return self.cutoffs[:, None] + horizon.to_numpy(np.int64) * calendar.step
        times = _timestamps(horizon).take(np.tile(np.arange(shape[1]), shape[0]))
        if is_relative:
            times = calendar.times(self.cutoffs.repeat(shape[1])) + times
        ticks = calendar.ticks(times)
        is_off = (ticks - self.origins.repeat(shape[1])) % calendar.step != 0
        if (is_off := is_off | (calendar.times(ticks) != times)).any():
            raise InputError(
                f"fh: {times[is_off][0]} is not one of the data's steps, which are "
                f"{calendar.describe()}."
            )
        return ticks.reshape(shape)

    def steps(self, ticks: Ints) -> Ints:
        """Count the steps from each series' origin to its `ticks`, as (series, step)."""
        return (ticks - self.origins[:, None]) // self.calendar.step

    def with_future(self, steps: int, X: pd.DataFrame | None = None) -> pd.DataFrame:
        """Add the rows that hold the known covariates for `steps` after each origin.

        Where `X` has no row for a step, the covariates keep the values that they had before it.
        """
        data = DataSpec.model_validate(self.data)
        if not data.known:
            return self.table
        ticks = self.origins[:, None] + np.arange(1, steps + 1) * self.calendar.step
        rows, later = np.nonzero(ticks > self.ends[:, None])
        future = self.last.iloc[rows].reset_index(drop=True)
        future[data.time_column] = self._times(ticks[rows, later])
        if X is not None:
            plan, found = self._planned(X, rows, ticks[rows, later])
            source = pd.Series(found).where(found >= 0).groupby(rows).ffill()
            taken = source.notna().to_numpy()
            given = plan.iloc[source[taken].astype(int)].set_axis(future.index[taken])
            for name in data.known:
                future[name] = _stacked([future[name][~taken], given[name]])
        kept = dict.fromkeys([*(data.id or ()), data.time_column, *data.known, *data.static])
        table: pd.DataFrame = _stacked([self.table, future[list(kept)]])
        return table.reset_index(drop=True)

    def require_plan(self, X: pd.DataFrame | None, ticks: Ints) -> None:
        """Refuse to forecast a step whose known covariates are not given."""
        if not (known := self.data["known"]):
            return
        if absent := [name for name in known if X is None or name not in map(str, X.columns)]:
            raise InputError(
                f"X: give the future values of {listing(absent)}. A covariate that is not known in "
                "advance belongs under the spec's `data.past`."
            )
        rows = np.arange(len(ticks)).repeat(ticks.shape[1])
        if X is not None and (lacking := self._planned(X, rows, ticks.ravel())[1] < 0).any():
            first = int(lacking.argmax())
            name = series_name(self.last[self.data["id"]], rows[first])
            raise InputError(
                f"X has no row for {name} at {self.calendar.label(ticks.item(first))}."
            )

    def at(self, forecast: pd.DataFrame, ticks: Ints) -> pd.DataFrame:
        """Take a forecast's rows at `ticks`, and index them as `y` is indexed."""
        rows = np.arange(len(ticks)).repeat(ticks.shape[1])
        found = self._find(forecast, rows, ticks.ravel())
        if (found < 0).any():
            first = int(found.argmin())
            raise InputError(
                f"The run has no forecast of {series_name(self.last[self.data['id']], rows[first])}"
                f" at {self.calendar.label(ticks.item(first))}. It has stopped, or that step lies "
                "within `backtest.gap`."
            )
        index, own = self._times(ticks.ravel()), self.index.get_level_values(-1)
        if isinstance(own, pd.PeriodIndex):
            index = pd.PeriodIndex(index, dtype=own.dtype)
        elif isinstance(own, pd.DatetimeIndex):
            # sktime's transformers need the frequency, which steps with gaps cannot have.
            with suppress(ValueError):
                index = pd.DatetimeIndex(index, freq=own.freq or "infer")
        if ids := self.data["id"]:
            index = pd.MultiIndex.from_arrays([*(self.last[key].take(rows) for key in ids), index])
            index = index.set_names(self.index.names)
        return forecast.iloc[found].set_axis(index if ids else index.rename(own.name))

    def _times(self, ticks: Ints) -> pd.Index[Any]:
        return self.calendar.times(ticks).astype(self.table[self.data["time"]].dtype)

    def _planned(self, X: pd.DataFrame, rows: Ints, ticks: Ints) -> tuple[pd.DataFrame, Ints]:
        plan = _long(X.rename(columns=str)[self.data["known"]], self.data["id"], self.data["time"])
        return plan, self._find(plan, rows, ticks)

    def _find(self, table: pd.DataFrame, rows: Ints, ticks: Ints) -> Ints:
        """For each series and tick, its row in a long table, or -1."""
        ids, times = self.data["id"], pd.Index(table[self.data["time"]])
        series = _identities(self.last, ids).get_indexer(_identities(table, ids))
        # The totals that `reconcile` adds are none of these series.
        own = np.flatnonzero(series >= 0)
        points = pd.MultiIndex.from_arrays([series[own], self.calendar.ticks(times[own])])
        return np.append(own, -1)[points.get_indexer(pd.MultiIndex.from_arrays([rows, ticks]))]


def _roles(y: pd.DataFrame, X: pd.DataFrame | None, given: Mapping[str, Any]) -> dict[str, Any]:
    """The user's `data` section, with a name for each level of the index and for the target."""
    spec, covariates = configure(DataSpec, given, "data"), [] if X is None else list(map(str, X))
    # Beside a `path` or a `source`, other keys are that source's options.
    for key in () if spec.path or spec.source else spec.model_extra or ():
        raise InputError(f"data.{key}: unknown key. {suggest(key, DataSpec.model_fields)}")
    taken = [*covariates, "mean"]

    def unused(*choices: object) -> str:
        name = str(next(one for one in choices if one is not None))
        while name in taken:
            name = f"{name}_"
        taken.append(name)
        return name

    *levels, time = y.index.names
    stated = spec.id if spec.id and len(spec.id) == len(levels) else [None] * len(levels)
    ids = [unused(*pair, f"level_{i}") for i, pair in enumerate(zip(levels, stated, strict=True))]
    others = *spec.past, *spec.static, *spec.exclude
    data = {"stopped_after": "never", "known": [one for one in covariates if one not in others]}
    data |= spec.model_dump(include=set(DataSpec.model_fields) - _OF_THE_TABLE, exclude_unset=True)
    data |= {"known": list(data["known"]), "shape": "long"}
    return data | {"id": ids, "time": unused(time, "time"), "target": unused("y")}


def _long(frame: pd.DataFrame, ids: list[str], time: str) -> pd.DataFrame:
    index = frame.index
    if index.nlevels != len(ids) + 1:
        raise InputError(f"X must have {len(ids) + 1} levels in its index, as y has.")
    keys = {name: index.get_level_values(level) for level, name in enumerate(ids)}
    keys[time] = _timestamps(index.get_level_values(-1))
    return pd.DataFrame(keys).join(frame.reset_index(drop=True))


def _timestamps(times: pd.Index[Any]) -> pd.Index[Any]:
    return times.to_timestamp() if isinstance(times, pd.PeriodIndex) else times


def _stacked(frames: list[Any]) -> Any:
    return pd.concat([frame for frame in frames if len(frame)] or frames[:1])


def _identities(table: pd.DataFrame, ids: list[str]) -> pd.Index[Any]:
    """Each row's ids as text, since a hierarchy's forecast holds them in other types."""
    if not ids:
        return pd.Index(np.zeros(len(table), int))
    columns = (pd.factorize(table[name]) for name in ids)
    return pd.MultiIndex.from_arrays(
        [np.array([*map(label, values), None], object)[codes] for codes, values in columns]
    )


def _read(table: pd.DataFrame, data: dict[str, Any], index: pd.Index[Any]) -> manycast.Workbench:
    """Read the table. If manycast knows the index's own frequency, that is added to `data`."""
    times = index.get_level_values(-1)
    frequency = getattr(times, "freqstr", None)
    if pd.api.types.is_integer_dtype(times):
        frequency = str(max(np.gcd.reduce(np.diff(np.unique(times)), initial=0), 1))
    elif isinstance(times, pd.PeriodIndex):
        frequency = pd.period_range(times[0], periods=12).to_timestamp().freqstr
    if frequency and "frequency" not in data:
        with suppress(InputError):
            bench = manycast.read({"data": data | {"frequency": frequency}, "horizon": 1}, table)
            data["frequency"] = frequency
            return bench
    return manycast.read({"data": data, "horizon": 1}, table)
