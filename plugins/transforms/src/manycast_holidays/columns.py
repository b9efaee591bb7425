"""The holiday columns, over history and horizon."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from manycast import Calendar, Floats, Future, InputError, Ints, Panel
from manycast_holidays.names import Holiday, holidays_of
from manycast_holidays.places import places_of, refuse_ambiguous

Days = NDArray[np.datetime64]
ORDINARY = "none"
_NAMED = "holiday_name", "holiday_observed"
_DAY, _MONTH = np.timedelta64(1, "D"), np.timedelta64(1, "M")
_MICROSECONDS_A_DAY = 86_400_000_000
# The values of `Calendar.day` for a month's last day and its last working day.
_MONTH_ENDS = (31, -2)


class _Holidays:
    """Adds the columns, given the entries of `data.holidays`."""

    def __call__(
        self, entries: Sequence[str], history: Panel, future: Future
    ) -> tuple[Panel, Future]:
        return _with_holidays(entries, history, future)

    def check(self, entries: Sequence[str], history: Panel) -> None:
        """Asked before a fit, and not at `predict`, whose table may hold only some places."""
        refuse_ambiguous(entries, history)


with_holidays = _Holidays()


def _with_holidays(entries: Sequence[str], history: Panel, future: Future) -> tuple[Panel, Future]:
    if history.calendar.unit == "integer":
        raise InputError(
            "the time column holds whole numbers, not dates. Give dates, or remove it."
        )
    if not history.shared:
        raise InputError(
            "`origin: own` says that the series' dates are not a real calendar that they share. "
            "Use `origin: shared`, or remove it."
        )
    of_series = places_of(entries, history)
    calendars = {places: row for row, places in enumerate(dict.fromkeys(of_series))}
    # All series end together, so one run of ticks serves them all.
    longest = int(history.lengths.max())
    steps = np.arange(1 - longest, future.horizon + 1)
    ticks = history.origins[0] + steps * history.calendar.step
    ends = _days(history.calendar, ticks[[0, -1]] + np.array([-1, 1]) * history.calendar.step)
    first, last = ends.astype("M8[Y]").astype(int) + 1970
    found = [holidays_of(places, range(first - 1, last + 2)) for places in calendars]
    labels = (ORDINARY, *sorted({one.name for days in found for one in days.values()}))
    tables = [_columns(history.calendar, ticks, days, labels) for days in found]

    rows = np.array([calendars[places] for places in of_series])
    points = (np.repeat(rows, history.lengths), longest - 1 - history.steps_to_origin())
    known, ahead, categories = dict(history.known), dict(future.known), dict(history.categories)
    for name in tables[0]:
        if name in (*known, *history.past, *history.static):
            raise InputError(f"it adds a column {name!r}, and you have one too. Rename yours.")
        table = np.array([columns[name] for columns in tables], np.float64)
        known[name], ahead[name] = table[points], table[rows, longest:]
    categories |= {name: labels for name in tables[0] if name.startswith(_NAMED)}
    return replace(history, known=known, categories=categories), replace(future, known=ahead)


def _days(calendar: Calendar, ticks: Ints) -> Days:
    return calendar.local_times(ticks).astype("M8[D]")


def _columns(
    calendar: Calendar, ticks: Ints, found: dict[np.datetime64, Holiday], labels: tuple[str, ...]
) -> dict[str, Floats]:
    dates = np.array(sorted(found), "M8[D]")

    def count(start: Days, stop: Days) -> Floats:
        """The holidays from `start` up to, but not on, `stop`."""
        return (np.searchsorted(dates, stop) - np.searchsorted(dates, start)).astype(np.float64)

    def name(start: Days, stop: Days) -> Floats:
        """The holiday in each period: of several, the longest festival's, and its own day's."""
        names, days = np.zeros(len(start)), Counter(one.name for one in found.values())
        # "Eid al-Fitr" also counts the days of "Eid al-Fitr Holiday".
        size = {one: sum(n for other, n in days.items() if other.startswith(one)) for one in days}
        for date in sorted(
            dates, key=lambda day: (not found[day].is_observed, size[found[day].name])
        ):
            names[(start <= date) & (date < stop)] = labels.index(found[date].name)
        return names

    step = calendar.step
    days, earlier, later = (_days(calendar, ticks + way * step) for way in (0, -1, 1))
    if calendar.unit == "month":
        first = days.astype("M8[M]") - (step - 1 if calendar.day in _MONTH_ENDS else 0) * _MONTH
        after = first + step * _MONTH
        return {"holidays_in_period": count(first.astype("M8[D]"), after.astype("M8[D]"))}
    if calendar.unit == "period" or step > (1 if calendar.unit == "day" else _MICROSECONDS_A_DAY):
        # Nothing says whether a week goes by its first day or its last, so a model gets both.
        return {
            "holidays_in_period": count(days, later),
            "holidays_up_to_date": count(earlier + _DAY, days + _DAY),
            "holiday_name_in_period": name(days, later),
            "holiday_name_up_to_date": name(earlier + _DAY, days + _DAY),
        }
    # Where weekends are closed, the day before a Monday's holiday is the Friday.
    if calendar.unit == "hours":
        week = calendar.seasons[-1]
        open_days = np.unique(_days(calendar, np.arange(ticks[0] - week, ticks[-1] + week + 1)))
        earlier, later = (open_days[np.searchsorted(open_days, days) + way] for way in (-1, 1))
    earlier, later = np.minimum(earlier, days - _DAY), np.maximum(later, days + _DAY)
    on = count(days, days + _DAY)
    codes = np.array([*(labels.index(found[date].name) for date in dates), 0])
    in_lieu = np.array([*(found[date].is_observed for date in dates), False])
    return {
        "holiday_name": on * codes[np.searchsorted(dates, days)],
        # A day in lieu counts as its holiday, except where the history shows a difference.
        "holiday_observed": on * (codes * in_lieu)[np.searchsorted(dates, days)],
        # With the flag, a holiday whose name is new to a model still counts as one.
        "holiday_today": on,
        "holiday_next": (1 - on) * (count(days + _DAY, later + _DAY) > 0),
        "holiday_previous": (1 - on) * (count(earlier, days) > 0),
    }
