"""Placing rows on their calendar, and naming those that lie off it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from manycast import (
    Bools,
    Calendar,
    DataSpec,
    InputError,
    Ints,
    Reader,
    ReadRequest,
    pluralize,
    series_name,
    time_label,
)
from manycast_files.parsing import columns
from manycast_files.parsing.frequency import (
    Evidence,
    Frequency,
    coarser_calendar,
    find_calendar,
    opening_hours,
)
from manycast_files.parsing.schedule import Schedule
from manycast_files.parsing.uneven import is_fiscal
from manycast_files.reading.arrays import Place, Rows

# Ticks below this, as those of days are, stay far within 32 bits in any sum.
_SMALL_TICKS = 2**20


def calendar_for(rows: Rows, data: DataSpec, request: ReadRequest, reader: Reader) -> Calendar:
    """That of the table's own rows; or a saved run's, provided that they do not contradict it."""
    evidence = Evidence.of(rows.times.distinct, rows.series, rows.ticks, rows.recorded)
    if (calendar := request.calendar) is None:
        calendar = find_calendar(evidence, data.frequency, data.gaps, request.horizon)
        if is_fiscal(calendar) and not Frequency.of(data.frequency or "1").schedule:
            reader.notes.append(
                f"The periods are taken to be {calendar.describe()}, which decides when a 53rd "
                "week comes. To state your year's end, write `frequency: 4-4-5 last Sat Dec` or so."
            )
        if not data.frequency and data.gaps == "zero" and opening_hours(evidence, calendar):
            reader.notes.append(
                "The closed hours are forecast too, as zeros. To leave them out, write "
                "`frequency: opening hours`."
            )
        return calendar
    if coarser := coarser_calendar(evidence, calendar):
        raise InputError(
            f"The table is {coarser.describe()}, but the run's data was {calendar.describe()}."
        )
    return calendar


def on_calendar(
    rows: Rows, data: DataSpec, calendar: Calendar, place: Place, reader: Reader
) -> tuple[Rows, Bools | None]:
    """The rows with their ticks, and which of them lie between the grid's points."""
    distinct = rows.times.distinct
    calendar = replace(calendar, zone=getattr(distinct, "tz", None))
    ticks, codes = calendar.ticks(distinct), rows.ticks
    is_small = max(np.abs(ticks).max(), calendar.step) < _SMALL_TICKS
    rows = replace(
        rows, ticks=(columns.narrowed(ticks) if is_small else ticks)[codes], calendar=calendar
    )
    exact = np.asarray(calendar.times(ticks) == distinct)
    if exact.all() and not np.ptp(ticks % calendar.step):
        return rows, None
    if isinstance(calendar, Schedule) and calendar.length:
        closed = _outside_hours(rows, calendar.is_closed(distinct)[codes], data, place, reader)
        stray = _strays(rows, codes, exact[codes] | closed, True, place, reader)
        return rows, closed if stray is None else closed | stray
    return rows, _strays(rows, codes, exact[codes], data.origin != "own", place, reader)


def _outside_hours(
    rows: Rows, closed: Bools, data: DataSpec, place: Place, reader: Reader
) -> Bools:
    """The `closed` rows to leave out: all if the spec spells out the hours, or else the empty."""
    has_value = closed & ~np.isnan(rows.target) & (rows.target != 0)
    if not (data.frequency and Frequency.of(data.frequency).schedule):
        return np.asarray(closed & ~has_value)
    if has_value.any():
        reader.notes.append(
            f"Left out, being outside the opening hours: {pluralize(int(has_value.sum()), 'value')}"
            f" ({place(np.flatnonzero(has_value))})."
        )
    return closed


def _strays(
    rows: Rows, codes: Ints, exact: Bools, shared: bool, place: Place, reader: Reader
) -> Bools | None:
    """The times between the grid's points. With `origin: own`, each series has its own grid."""
    phase = rows.ticks % rows.calendar.step
    stray = ~exact
    if phase.min() != phase.max():
        groups = np.zeros(len(phase), np.int64) if shared else rows.series
        stray |= phase != pd.Series(phase).groupby(groups).transform("quantile", 0.5, "lower")
    if not stray.any():
        return None
    row = int(stray.argmax())
    whole_series = shared and stray[rows.series == rows.series[row]].all()
    way_out = ", or write `origin: own` if calendars differ by series" if whole_series else ""
    if rows.calendar.weekdays != Calendar.EVERY_DAY:
        way_out = ", or write `frequency: daily` if any day can have a row"
    if rows.calendar.unit == "hours":
        step = Calendar("clock", getattr(rows.calendar, "length", 1)).describe()
        way_out = (
            f"; or write `frequency: {rows.calendar.describe()}` to leave such rows out, or "
            f"`frequency: {step}` if any time can have a row"
        )
    elif rows.calendar.unit == "period":
        way_out = ", or state the `frequency` and run the spec again"
    reader.problems.append(
        f"data.time: {series_name(rows.keys, rows.series[row])} has a row at "
        f"{time_label(rows.times.distinct[codes[row]])}, which does not fit the rest: they are "
        f"{rows.calendar.describe()} ({place(np.flatnonzero(stray))}). Correct the time{way_out}."
    )
    if stray.all():
        reader.refuse()
    return stray
