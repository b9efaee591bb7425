"""Features of the time alone: positions in cycles, calendar fields and Fourier terms."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import pandas as pd

from manycast import Calendar, Floats, Ints, Panel

DateField = Literal["day", "week", "month", "year"]
CalendarField = Literal[
    "minute",
    "hour",
    "weekday",
    "day",
    "day_of_year",
    "week",
    "month",
    "quarter",
    "year",
    "days_in_month",
    "trading_days",
]

# `Calendar.day` for periods that are dated by their last day, or last working day.
_LAST_DAYS = (31, -2)
_DAYS: dict[DateField, float] = {"day": 1, "week": 7, "month": 28, "year": 365}
# Seen fewer times, a position in the cycle is only a name for one date, which invites overfitting.
_FEWEST_CYCLES: dict[DateField, float] = {"day": 3, "week": 3, "month": 12, "year": 1.25}


def useful_fields(history: Panel) -> tuple[DateField, ...]:
    """The cycles that are longer than a step and that the history has been through often enough."""
    calendar = history.calendar
    if not history.shared or calendar.unit == "integer" or not len(history):
        return ()
    steps = max(int(history.lengths.max()), 1)
    end = int(history.origins.max())
    times = calendar.local_times(np.array([end - steps * calendar.step, end]))
    days = float((times[1] - times[0]) / np.timedelta64(1, "D"))
    return tuple(
        field
        for field, length in _DAYS.items()
        if length > 1.5 * days / steps and days >= _FEWEST_CYCLES[field] * length
    )


def has_trading_days(history: Panel) -> bool:
    """Whether its periods are true months or quarters, whose number of weekdays varies."""
    return history.shared and history.calendar.unit == "month" and history.calendar.step <= 3


def date_positions(
    calendar: Calendar, ticks: Ints, fields: tuple[DateField, ...]
) -> dict[DateField, Floats]:
    """How far through each cycle the local clock is at each tick, from 0 to 1."""
    if not fields:
        return {}
    times = calendar.local_times(ticks)
    days, months = times.astype("M8[D]"), times.astype("M8[M]")
    day_of_month = (days - months.astype("M8[D]")).astype(np.int64)
    positions: dict[DateField, Floats] = {
        "day": (times - days) / np.timedelta64(1, "D"),
        "week": (days.astype(np.int64) + 3) % 7 / 7,  # day 0 was a Thursday
        "month": day_of_month / 31,
        "year": (months.astype(np.int64) % 12 + day_of_month / 31) / 12,
    }
    return {field: positions[field] for field in fields}


def calendar_field(calendar: Calendar, ticks: Ints, field: CalendarField) -> Floats:
    """Return a field such as the month or the week number, shaped like `ticks`."""
    times = pd.DatetimeIndex(calendar.local_times(ticks))
    if field == "week":
        return times.isocalendar()["week"].to_numpy(np.float64)
    if field != "trading_days":
        return np.asarray(
            getattr(times, "day_of_week" if field == "weekday" else field), np.float64
        )
    # A month counts whole, whichever of its days it is dated by.
    unit = "M8[M]" if calendar.unit == "month" else "M8[D]"
    start, end = (
        calendar.local_times(edge).astype(unit).astype("M8[D]")
        for edge in (ticks, ticks + calendar.step)
    )
    if calendar.unit == "month" and calendar.day in _LAST_DAYS:
        earlier = np.timedelta64(calendar.step - 1, "M")
        start, end = ((edge.astype("M8[M]") - earlier).astype("M8[D]") for edge in (start, end))
    end = np.maximum(end, start + np.timedelta64(1, "D"))
    return np.busday_count(start, end).astype(np.float64)


def fourier_terms(steps: Ints, period: float, harmonics: int) -> Iterator[tuple[str, Floats]]:
    """Waves of two or more steps. Quicker ones would only repeat those, when sampled."""
    for order in range(1, min(harmonics, int(period // 2)) + 1):
        angle = 2 * np.pi * order * (steps % period) / period
        yield f"cos_{period:g}_{order}", np.cos(angle)
        # At exactly two steps the sine is zero at every one.
        if 2 * order < period:
            yield f"sin_{period:g}_{order}", np.sin(angle)
