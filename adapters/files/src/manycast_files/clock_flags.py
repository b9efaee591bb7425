"""Known covariates that come from the local clock: daylight saving time and business hours."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd

from manycast import Bools, Calendar, Future, InputError, Panel, suggest
from manycast_files.parsing.opening_hours import weekly_ranges
from manycast_files.parsing.schedule import A_MONDAY, DAY, wall_clock

_USUAL_HOURS = "Mon-Fri 09:00-17:00"
_WEEK = 7 * DAY


def daylight_saving(zone: object, history: Panel, future: Future) -> tuple[Panel, Future]:
    """Add `daylight_saving`, which is 1 while the clock is ahead. `zone` is a name, or True."""
    if zone is False or zone is None:
        return history, future
    calendar = _checked_calendar(history)
    if zone is True and not _is_regional(calendar):
        raise InputError(
            "the times name no zone that has daylight saving. Write one in place of `true`, as in "
            "`Europe/Berlin`."
        )
    place = _zone(str(calendar.zone if zone is True else zone))

    def flag(times: pd.DatetimeIndex) -> Bools:
        if calendar.unit == "day":
            # Clocks change at night, so noon speaks for most of the day.
            times = _days(times, calendar, place) + pd.Timedelta(hours=12)
        return _is_ahead(_on_clock(times, place), place)

    return _with_flag("daylight_saving", flag, history, future)


def business_hours(hours: object, history: Panel, future: Future) -> tuple[Panel, Future]:
    """Add `business_hours`, which is 1 at a step that starts within them, or a day when they start.

    `hours` is True, or text such as `Mon-Fri 09:00-17:00` with an optional zone at its end.
    """
    if hours is False or hours is None:
        return history, future
    calendar, text = _checked_calendar(history), _USUAL_HOURS if hours is True else str(hours)
    start, _, last = text.strip().rpartition(" ")
    place = _zone(last) if "/" in last or last == "UTC" else None
    if not (ranges := weekly_ranges((start or _USUAL_HOURS if place else text).strip().lower())):
        raise InputError(
            f"cannot read the hours {text!r}. Write them as in `{_USUAL_HOURS}, Sat 09:00-13:00`."
        )
    is_daily = calendar.unit == "day"
    # Times whose offset changes are read as UTC, which is then not the business's clock.
    if not (place or is_daily) and str(calendar.zone) == "UTC":
        raise InputError(
            "the times are in UTC. End the hours with the zone of their clock, as in "
            f"`{_USUAL_HOURS} Europe/Berlin`, or with `UTC`."
        )

    def flag(times: pd.DatetimeIndex) -> Bools:
        if is_daily:
            times = _days(times, calendar, place)
        elif place and times.tz:
            times = times.tz_convert(place)
        since_monday = (wall_clock(times) - A_MONDAY * DAY) % _WEEK
        if is_daily:
            return np.isin(since_monday // DAY, [opens // DAY % 7 for opens, _ in ranges])
        within = [(since_monday - opens) % _WEEK < closes - opens for opens, closes in ranges]
        return np.asarray(np.any(within, axis=0))

    return _with_flag("business_hours", flag, history, future)


def _checked_calendar(history: Panel) -> Calendar:
    calendar = history.calendar
    short = calendar.unit in ("elapsed", "clock") and calendar.step <= DAY
    if not (short or calendar.unit == "hours" or (calendar.unit == "day" and calendar.step == 1)):
        raise InputError(f"it needs daily or finer times, but these are {calendar.describe()}.")
    if not history.shared:
        raise InputError(
            "`origin: own` says that the series' times are not on one real clock. Use "
            "`origin: shared`, or remove it."
        )
    return calendar


def _is_regional(calendar: Calendar) -> bool:
    return calendar.zone is not None and calendar.zone.utcoffset(None) is None


def _zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise InputError(f"no time zone {name!r}. {suggest(name, available_timezones())}") from None


def _days(times: pd.DatetimeIndex, calendar: Calendar, zone: ZoneInfo | None) -> pd.DatetimeIndex:
    """Daily times as dates. A midnight is its own date, and another time is the date in `zone`."""
    if zone and times.tz and calendar.time_of_day:
        times = times.tz_convert(zone)
    return times.tz_localize(None).normalize()


def _on_clock(times: pd.DatetimeIndex, zone: ZoneInfo) -> pd.DatetimeIndex:
    """Times with no zone are on that clock already. An hour that comes twice is the earlier."""
    if times.tz:
        return times.tz_convert(zone)
    return times.tz_localize(zone, np.ones(len(times), bool), nonexistent="shift_forward")


def _is_ahead(times: pd.DatetimeIndex, zone: ZoneInfo) -> Bools:
    """The zone is asked once for each stretch of a day with one offset."""
    clock = wall_clock(times)
    keys = np.column_stack([clock // DAY, clock - wall_clock(times.tz_convert("UTC"))])
    starts = np.append(True, np.diff(keys, axis=0).any(axis=1))

    def is_ahead(time: datetime) -> bool:
        # Ireland's law calls summer standard time, and winter a saving of minus one hour.
        in_winter = min(zone.dst(datetime(time.year, 1, 1)) or timedelta(), timedelta())
        return (time.dst() or timedelta()) > in_winter

    flags = np.array([is_ahead(time) for time in times[starts].to_pydatetime()])
    return np.asarray(flags[starts.cumsum() - 1])


def _with_flag(
    name: str, flag: Callable[[pd.DatetimeIndex], Bools], history: Panel, future: Future
) -> tuple[Panel, Future]:
    if name in (*history.known, *history.past, *history.static):
        raise InputError(f"it adds a column {name!r}, and you have one too. Rename yours.")
    # All series end together, so one run of ticks serves them all.
    calendar, longest = history.calendar, int(history.lengths.max())
    ticks = history.origins[0] + np.arange(1 - longest, future.horizon + 1) * calendar.step
    flags = flag(pd.DatetimeIndex(calendar.times(ticks))).astype(np.float64)
    before = flags[longest - 1 - history.steps_to_origin()]
    ahead = np.tile(flags[longest:], (len(history), 1))
    return (
        replace(history, known={**history.known, name: before}),
        replace(future, known={**future.known, name: ahead}),
    )
