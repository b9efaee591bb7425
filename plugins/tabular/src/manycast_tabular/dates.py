"""Calendar fields: the position of a time in the day, week, month and year."""

from typing import Literal

import numpy as np

from manycast import Calendar, Floats, Ints, Panel

DateField = Literal["day", "week", "month", "year"]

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


def date_positions(
    calendar: Calendar, ticks: Ints, fields: tuple[DateField, ...]
) -> dict[DateField, Floats]:
    """How far through each cycle the local clock is at each tick, from 0 to 1."""
    if not fields:
        return {}
    distinct, index = np.unique(ticks, return_inverse=True)
    times = calendar.local_times(distinct)
    days, months = times.astype("M8[D]"), times.astype("M8[M]")
    day_of_month = (days - months.astype("M8[D]")).astype(np.int64)
    positions: dict[DateField, Floats] = {
        "day": (times - days) / np.timedelta64(1, "D"),
        "week": (days.astype(np.int64) + 3) % 7 / 7,  # day 0 was a Thursday
        "month": day_of_month / 31,
        "year": (months.astype(np.int64) % 12 + day_of_month / 31) / 12,
    }
    return {field: positions[field][index] for field in fields}
