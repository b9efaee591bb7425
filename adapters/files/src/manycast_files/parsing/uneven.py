"""Calendars of uneven periods: parts of a month, weeks from 1 January, and fiscal periods."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from manycast import Calendar, InputError, Ints
from manycast_files.parsing.schedule import DAY, LAST, NEAREST, Schedule, wall_clock

MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
FROM_JANUARY = "weeks from 1 January"
_WEEKS = {
    "4-4-5": (4, 4, 5) * 4,
    "4-5-4": (4, 5, 4) * 4,
    "5-4-4": (5, 4, 4) * 4,
    "13x4": (4,) * 13,
    "4x13": (13,) * 4,
}
_RULES = {"nearest": NEAREST, "last": LAST}
_WEEKDAYS = Calendar.WEEKDAY_NAMES
_KINDS = {
    "halves": r"twice a month|semi-?monthly|sm[se]?",
    "thirds": r"three times a month|dekadal|dekads",
    "weeks": r"weeks from (1 )?january",
    "fiscal": rf"({'|'.join(_WEEKS)})(?:,? (nearest|last) ([a-z]{{3}})[a-z]* ([a-z]{{3}})[a-z]*"
    r"(?:, week 53 in period (\d+))?)?",
}
_ENDS = "first", "second", "third", "fourth"
# Of the times, this share must be on the grid; and of the grid, this share must have a time.
_ON_GRID, _FILLED, _FEWEST = 0.9, 0.8, 7


def kind_of(frequency: str) -> str | None:
    """Say which kind of uneven periods a spec's `frequency` names, if any."""
    text = " ".join(frequency.lower().split())
    return next((kind for kind, words in _KINDS.items() if re.fullmatch(words, text)), None)


def is_fiscal(calendar: Calendar) -> bool:
    """Whether its periods are made of whole weeks, in years of 52 or 53."""
    return calendar.describe().startswith(tuple(_WEEKS))


def periods_named(frequency: str) -> Schedule | None:
    """Return the periods that finer rows are summed to, or None if `frequency` leaves them open."""
    kind, text = kind_of(frequency), " ".join(frequency.lower().split())
    if kind == "fiscal":
        found = list(_fiscal_years(text, None))
        return found[0] if found else None
    if kind == "weeks":
        return next(_weeks())
    days = [1, 11, 21] if kind == "thirds" else [1, 15] if text == "sms" else [1, 16]
    return _parts_of_month(days, dated_by_end=text in ("sm", "sme"))


def find_periods(times: pd.DatetimeIndex, frequency: str | None, horizon: int) -> Schedule | None:
    """Return the uneven periods that sorted, distinct times are dated by, or None.

    It raises `InputError` if likely fiscal calendars fit alike, and part within the `horizon`.
    """
    clock, kind = wall_clock(times), kind_of(frequency) if frequency else None
    time_of_day = int(np.median(clock % DAY))
    clock = clock - time_of_day
    if not frequency and len(clock) < _FEWEST:
        return None
    text, weekday = " ".join((frequency or "").lower().split()), int(np.median(times.day_of_week))
    found = [one for one in [periods_named(frequency)] if one] if frequency else []
    if kind in (None, "halves", "thirds"):
        found += _usual_parts(times, kind)
    if kind == "weeks" or (not kind and times[0].year < times[-1].year):
        found += _weeks()
    is_fiscal = kind == "fiscal" or (
        not kind and (times.day_of_week == weekday).mean() >= _ON_GRID and _gap(clock) >= 28
    )
    if is_fiscal:
        years = list(_fiscal_years(text, weekday))
        found = [*years, *(_plain_years(text, clock) if text in ("", *_WEEKS) else ())]
        found += [] if kind else _weekdays_of_months(weekday)
        if "week 53" not in text and max(_fit(one, clock) for one in found) < (1, 0):
            found += (_with_extra_week(one, n) for one in years for n in range(1, len(one.slots)))
    fits = [_fit(one, clock) for one in found]
    if not fits or max(fits)[0] < _ON_GRID or (not frequency and max(fits)[1] < _FILLED):
        return None
    found = [one for one, fit in zip(found, fits, strict=True) if fit == max(fits)]
    best = _likeliest(found, clock, horizon) if is_fiscal else found[0]
    return replace(best, time_of_day=time_of_day, zone=times.tz)


def _gap(clock: Ints) -> float:
    return float(np.median(np.diff(clock))) / DAY


def _fit(schedule: Schedule, clock: Ints) -> tuple[float, float]:
    """The share of the times that are on its grid, and the share of its grid that they fill."""
    ticks = schedule.ticks_at(clock)
    on_grid = schedule.clock_at(ticks) == clock
    return float(on_grid.mean()), float(on_grid.sum() / (np.ptp(ticks) + 1))


def _parts_of_month(days: Sequence[int], dated_by_end: bool = False) -> Schedule:
    """The parts that start on these days."""
    dates = [*(str(day - 1) for day in days[1:]), "the last"] if dated_by_end else map(str, days)
    name = f"{'twice' if len(days) == 2 else 'three times'} a month (days {', '.join(dates)})"
    slots = tuple((day - 1) * DAY for day in days)
    return Schedule("period", name=name, slots=slots, months=1, dated_by_end=dated_by_end)


def _usual_parts(times: pd.DatetimeIndex, kind: str | None) -> Iterator[Schedule]:
    days = pd.Series(np.where(times.is_month_end, 0, times.day)).value_counts().index.tolist()
    for count in {None: (2, 3), "halves": (2,), "thirds": (3,)}[kind]:
        usual = sorted(days[:count])
        if len(usual) == count and usual[-1] < 28:
            ends = usual[0] == 0
            yield _parts_of_month([day + ends for day in usual], ends)
        if len(usual := sorted(pd.Series(times.day).value_counts().index[:count])) == count:
            yield _parts_of_month(usual)


def _weeks() -> Iterator[Schedule]:
    """The day or two that 52 weeks leave over make a week of their own, or join the last."""
    for dated_by_end, count in product((False, True), (53, 52)):
        slots = tuple(range(0, count * 7 * DAY, 7 * DAY))
        name = f"{FROM_JANUARY} ({count} a year)"
        yield Schedule("period", name=name, slots=slots, months=12, dated_by_end=dated_by_end)


def _slots(weeks: Sequence[int]) -> tuple[int, ...]:
    return tuple((np.cumsum([0, *weeks[:-1]]) * 7 * DAY).tolist())


def _fiscal_years(text: str, dated_on: int | None) -> Iterator[Schedule]:
    """The years of 52 or 53 weeks that `text` allows, with periods `dated_on` that weekday."""
    stated = re.fullmatch(_KINDS["fiscal"], text)
    pattern, rule, day, month, long = stated.groups("") if stated else [""] * 5
    if rule and (day.capitalize() not in _WEEKDAYS or month.upper() not in MONTHS):
        raise InputError(
            f"data.frequency: cannot read {text!r}. Write the rule, the weekday and the month of "
            "the year's end, as in `4-4-5 last Sat Dec` or `4-5-4 nearest Sat Jan`."
        )
    if rule:
        last = _WEEKDAYS.index(day.capitalize())
        ends = [(last, dated_on == last)]
    else:
        ends = [] if dated_on is None else [((dated_on - 1) % 7, False), (dated_on, True)]
    for name, (last, dated_by_end), word, closing in product(
        [pattern] if pattern else _WEEKS, ends, [rule] if rule else _RULES, range(12)
    ):
        if not month or MONTHS[closing] == month.upper():
            year = Schedule(
                "period",
                name=f"{name} {word} {_WEEKDAYS[last]} {MONTHS[closing].capitalize()}",
                slots=_slots(_WEEKS[name]),
                months=12,
                first_month=(closing + 1) % 12,
                shift=_RULES[word],
                weekday=(last + 1) % 7,
                dated_by_end=dated_by_end,
            )
            yield _with_extra_week(year, int(long)) if long else year


def _with_extra_week(year: Schedule, period: int) -> Schedule:
    """With the 53rd week in that period, which counts from 1, and not in the last."""
    if not 0 < period <= len(year.slots):
        raise InputError(f"data.frequency: the year has no period {period}.")
    slots = *year.slots[:period], *(slot - 364 * DAY for slot in year.slots[period:])
    return replace(year, slots=slots, name=f"{year.name}, week 53 in period {period}")


def _plain_years(text: str, clock: Ints) -> Iterator[Schedule]:
    """Years of 52 weeks each, for a history in which no rule has yet shown itself."""
    for name in [text] if text else _WEEKS:
        slots = _slots(_WEEKS[name])
        for slot in slots[:3]:
            shift = int(clock[0] - slot) // DAY % 364
            yield Schedule(
                "period", name=f"{name} with no 53rd week", slots=slots, days=364, shift=shift
            )


def _weekdays_of_months(weekday: int) -> Iterator[Schedule]:
    """Such as the first Monday of each month, which can pass for 4-4-5 periods for a year."""
    for shift, word in {-7: "last", **dict(zip(range(0, 28, 7), _ENDS, strict=True))}.items():
        name = f"monthly (the {word} {_WEEKDAYS[weekday]})"
        yield Schedule("period", name=name, months=1, shift=shift, weekday=weekday)


def _likeliest(found: Sequence[Schedule], clock: Ints, horizon: int) -> Schedule:
    """Of calendars that fit alike.

    Most fiscal years end on a Saturday in December or January, and many tables start with a year.
    """
    years = [one for one in found if one.months == 12]
    years = [one for one in years if one.weekday == 6] or years
    usual = [one for one in years if one.first_month < 2]
    opening = [one for one in years if one.ticks_at(clock[:1])[0] % len(one.slots) == 0]
    monthly, plain = [one for one in found if one.months == 1], [one for one in found if one.days]
    likely = [one for one in usual if one in opening] or (usual and usual + opening)
    likely = likely or monthly[:1] or plain + opening or years

    def future(one: Schedule) -> Ints:
        return one.clock_at(one.ticks_at(clock[-1:]) + np.arange(1, horizon + 1))

    best = likely[0]
    if rival := next((one for one in likely if (future(one) != future(best)).any()), None):
        rules = [one.name for one in (rival, best) if not one.days]
        raise InputError(
            "data.frequency: the dates are those of fiscal periods, and do not show when the next "
            "53rd week comes. Say on which day the year ends, as in "
            f"{' or '.join(f'`frequency: {rule}`' for rule in rules)}."
        )
    return best
