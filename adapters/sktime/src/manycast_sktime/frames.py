"""A panel's arrays as the pandas objects that sktime takes."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from manycast import Calendar, Future, Panel

_MONTHS = {1: "M", 3: "Q", 12: "Y"}
_MICROSECONDS = {"h": 3_600_000_000, "min": 60_000_000, "s": 1_000_000, "ms": 1_000, "us": 1}


class Inputs(NamedTuple):
    """The target and the known covariates for `fit`, and the covariates for `predict`."""

    y: pd.Series[float] | pd.DataFrame
    before: pd.DataFrame | None
    ahead: pd.DataFrame | None


def one_series(history: Panel, future: Future, row: int) -> Inputs:
    """Return one series, with the covariates that vary in its history."""
    length, span = int(history.lengths[row]), history.span(row)
    times = _times(history.calendar, int(history.origins[row]), length, future.horizon)
    y = pd.Series(history.series(row), times[:length], name="y", copy=True)
    # A constant says nothing, and statsmodels refuses one beside its intercept.
    names = sorted(name for name, column in history.known.items() if np.ptp(column[span]) > 0)
    if not names:
        return Inputs(y, None, None)
    before = pd.DataFrame({name: history.known[name][span] for name in names}, y.index)
    ahead = pd.DataFrame({name: future.known[name][row] for name in names}, times[length:])
    return Inputs(y, before, ahead)


def stacked(history: Panel, future: Future) -> Inputs:
    """Return every series in one frame, indexed by its row in the panel and by time."""
    longest, rows = int(history.lengths.max()), np.arange(len(history))
    times = _shared_times(history, longest, future.horizon)
    index = pd.MultiIndex.from_arrays(
        [pd.Index(rows.repeat(history.lengths)), times[longest - 1 - history.steps_to_origin()]],
        names=["series", "time"],
    )
    y = pd.DataFrame({"y": history.values}, index)
    if not (names := sorted(history.known)):
        return Inputs(y, None, None)
    later = pd.MultiIndex.from_product([pd.Index(rows), times[longest:]], names=index.names)
    before = pd.DataFrame({name: history.known[name] for name in names}, index)
    return Inputs(
        y, before, pd.DataFrame({name: future.known[name].ravel() for name in names}, later)
    )


def side_by_side(history: Panel, future: Future) -> Inputs:
    """Return series of one length in one frame, with a column for each."""
    length = int(history.lengths[0])
    times = _shared_times(history, length, future.horizon)[:length]
    names = [f"y{row}" for row in range(len(history))]
    return Inputs(pd.DataFrame(history.last(length).T, times, names), None, None)


def _shared_times(history: Panel, length: int, horizon: int) -> pd.Index[Any]:
    """Series that end at different times share no dates, so they get numbered steps."""
    if np.ptp(history.origins):
        return pd.RangeIndex(length + horizon)
    return _times(history.calendar, int(history.origins[0]), length, horizon)


def _times(calendar: Calendar, origin: int, length: int, horizon: int) -> pd.Index[Any]:
    """The history's and the horizon's times, or numbered steps if pandas has no such frequency."""
    count, step = length + horizon, calendar.step
    if calendar.unit not in ("month", "day", "clock", "elapsed"):
        return pd.RangeIndex(count)
    last = pd.Timestamp(calendar.local_times(np.array([origin]))[0])
    if calendar.unit == "month":
        if step not in _MONTHS:
            return pd.RangeIndex(count)
        return pd.period_range(end=last.to_period(_MONTHS[step]) + horizon, periods=count)
    if calendar.unit != "day":
        unit = next(unit for unit, size in _MICROSECONDS.items() if step % size == 0)
        frequency = f"{step // _MICROSECONDS[unit]}{unit}"
    elif calendar.weekdays == Calendar.EVERY_DAY:
        frequency = (
            f"W-{Calendar.WEEKDAY_NAMES[last.weekday()].upper()}" if step == 7 else f"{step}D"
        )
    elif calendar.weekdays == Calendar.WORKING_DAYS and step == 1:
        frequency = "B"
    else:
        return pd.RangeIndex(count)
    end = last + horizon * pd.tseries.frequencies.to_offset(frequency)
    return pd.date_range(end=end.as_unit("ns"), periods=count, freq=frequency)
