"""Calendars of opening hours: some hours of some days, as a spec states them or rows show them."""

from __future__ import annotations

import re
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from manycast import Calendar, InputError, Ints
from manycast_files.parsing.schedule import A_MONDAY, DAY, MINUTE, Schedule, wall_clock

_WEEK = 7 * DAY
_NAMES = [name.lower() for name in Calendar.WEEKDAY_NAMES]
_DAY = rf"({'|'.join(_NAMES)})[a-z]*"
_PART = re.compile(
    rf"[\s,;]*(?:{_DAY}(?:\s*-\s*{_DAY})?|([012]?\d):([0-5]\d)\s*-\s*([012]?\d):([0-5]\d))"
)
HOURS = re.compile(rf"(.*?)[\s,]*\b(opening hours|(?:{_DAY}|\d\d?:\d\d).*\d:\d\d)")
"""Splits a frequency in lower case into its step, and its hours or the words `opening hours`."""
# Chance leaves fewer of the week's steps without a row than this, and fills more of the others.
_LEAST_CLOSED, _LEAST_FILLED = 0.1, 0.8


def weekly_ranges(text: str) -> list[tuple[int, int]] | None:
    """Read hours such as `mon-fri 09:00-17:00, sat 09:00-13:00`, or return None if they are not.

    Each range is a start and an end, in microseconds from Monday's midnight. It may pass Sunday's.
    """
    ranges, days, was_timed, end = list[tuple[int, int]](), list(range(7)), True, 0
    while part := _PART.match(text, end):
        first, last, *clock = part.groups()
        if first:
            start = _NAMES.index(first)
            count = (_NAMES.index(last or first) - start) % 7 + 1
            days = [*([] if was_timed else days), *range(start, start + count)]
        else:
            opens, closes = ((60 * int(clock[at]) + int(clock[at + 1])) * MINUTE for at in (0, 2))
            closes += DAY * (closes <= opens)
            ranges += [(day * DAY + opens, day * DAY + closes) for day in days]
        was_timed, end = not first, part.end()
    return ranges if ranges and end == len(text) and was_timed else None


def stated_hours(text: str, length: int) -> Schedule:
    """Make the calendar of the hours that `weekly_ranges` reads, in steps of that `length`."""
    if not (ranges := weekly_ranges(text)):
        raise InputError(
            f"data.frequency: cannot read the hours {text!r}. Write them as in "
            "`frequency: hourly Mon-Fri 09:00-17:00, Sat 09:00-13:00`."
        )
    slots = {step % _WEEK for opens, closes in ranges for step in range(opens, closes, length)}
    return _schedule(np.array(sorted(slots)), length)


def usual_hours(times: pd.Index[Any], length: int, is_stated: bool) -> Schedule | None:
    """Return the hours that sorted, distinct times keep to, or None if those are not plain.

    With `is_stated`, the spec says that there are such hours, so every time counts as open.
    """
    clock = wall_clock(times) - A_MONDAY * DAY
    slots, counts = np.unique(clock % _WEEK, return_counts=True)
    if not is_stated:
        chances = (clock[-1] - slots) // _WEEK - (clock[0] - slots - 1) // _WEEK
        is_open = counts > chances / 5
        # Otherwise one absence may be an outage, so each closed step must have recurred.
        closes_daily = len(np.unique(slots[is_open] % DAY)) * length <= (1 - _LEAST_CLOSED) * DAY
        is_plain = (
            clock[-1] - clock[0] >= (11 * DAY if closes_daily else 2 * _WEEK - length)
            and is_open.sum() * length <= (1 - _LEAST_CLOSED) * _WEEK
            and counts[is_open].sum() >= _LEAST_FILLED * max(chances[is_open].sum(), len(clock))
        )
        if not is_plain:
            return None
        slots = slots[is_open]
    return _schedule(slots, length)


def _schedule(slots: Ints, length: int) -> Schedule:
    name = f"{Calendar('clock', length).describe()}, {_in_words(slots, length)}"
    return Schedule(
        "hours", name=name, slots=tuple(slots.tolist()), days=7, shift=A_MONDAY, length=length
    )


def _in_words(slots: Ints, length: int) -> str:
    """As `weekly_ranges` reads them."""

    def hours(day: int) -> str:
        own = slots[slots // DAY == day] % DAY
        runs = np.split(own, np.flatnonzero(np.diff(own) > length) + 1) if len(own) else []
        edges = [[run[0] // MINUTE, (run[-1] + length) // MINUTE] for run in runs]
        return " ".join("-".join(f"{at // 60:02}:{at % 60:02}" for at in pair) for pair in edges)

    parts = []
    for text, group in groupby(range(7), hours):
        names = [Calendar.WEEKDAY_NAMES[day] for day in group]
        parts += [f"{'-'.join(dict.fromkeys([names[0], names[-1]]))} {text}"] * bool(text)
    return ", ".join(parts)
