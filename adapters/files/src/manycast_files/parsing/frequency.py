"""Finding the calendar that a table's times lie on."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from manycast import Bools, Calendar, InputError, Ints, time_label
from manycast_files.parsing.columns import chunks_of
from manycast_files.parsing.opening_hours import HOURS, stated_hours, usual_hours
from manycast_files.parsing.schedule import A_MONDAY, DAY, MINUTE, Schedule
from manycast_files.parsing.uneven import MONTHS, find_periods, kind_of, periods_named

_SECOND = 1_000_000  # microseconds
_LENGTHS: dict[str, tuple[str, int]] = {
    alias: length
    for aliases, length in {
        "us microsecond microseconds": ("elapsed", 1),
        "millisecond milliseconds": ("elapsed", 1_000),
        "s sec second seconds": ("elapsed", _SECOND),
        "t min minute minutes": ("elapsed", 60 * _SECOND),
        "h hour hours hourly": ("elapsed", 3600 * _SECOND),
        "d day days daily": ("day", 1),
        "b weekdays": ("weekdays", 1),
        "w week weeks weekly": ("day", 7),
        "m ms me bms bme month months monthly": ("month", 1),
        "q qs qe bqs bqe quarter quarters quarterly": ("month", 3),
        "y ys ye bys bye year years yearly annual": ("month", 12),
    }.items()
    for alias in aliases.split()
}
_SAMPLED_PAIRS, _ENOUGH_PAIRS = 50_000, 6
# A few stray times are mistakes to name. More than this, and the grid itself is wrong.
_MOSTLY = 0.8


class Frequency(NamedTuple):
    """The spec's `frequency`, parsed by `Frequency.of(text)`."""

    unit: str
    """One of "elapsed" (microseconds), "day", "weekdays", "month", "period" or "integer"."""
    length: int
    """Of one step, in that unit. It is 0 for opening hours whose step is left open."""
    alias: str
    """For uneven periods, all of the text."""
    anchor: str = ""
    hours: str = ""
    """Opening hours: spelt out, or the words `opening hours`."""

    @classmethod
    def of(cls, stated: str) -> Frequency:
        """Parse a frequency as a spec states it, such as `daily`, `30min` or `W-SUN`."""
        # As in pandas, MS is the start of a month and ms is a millisecond.
        text = re.sub(r"(?<=\d)\s*ms$", "milliseconds", stated.strip()).lower()
        if kind_of(text):
            return cls("period", 1, text)
        text = re.sub(r"^(\d*)bh$", r"\1h mon-fri 09:00-17:00", text).removeprefix("every ")
        if hours := HOURS.fullmatch(text):
            step = cls.of(hours[1]) if hours[1] else cls("elapsed", 0, "")
            is_timed = step.length or hours[2] == "opening hours"
            if step.unit != "elapsed" or step.length % MINUTE or step.hours or not is_timed:
                raise InputError(
                    f"data.frequency: {stated!r} needs a step of whole minutes or hours, as in "
                    "`30min Mon-Fri 09:00-17:00`."
                )
            return step._replace(hours=hours[2])
        match = re.fullmatch(r"([1-9]\d{0,8})?\s*([a-z]*)(?:-([a-z]{3}))?", text)
        if not match or not match[0] or (match[2] and match[2] not in _LENGTHS):
            raise InputError(
                f"data.frequency: cannot read {stated!r}. Write hourly, daily, weekdays, weekly, "
                "monthly, quarterly or yearly; a length such as 100ms, 30min or 2W; a pandas "
                "alias; or opening hours, twice a month, 4-4-5 or weeks from 1 January."
            )
        unit, length = _LENGTHS.get(match[2], ("integer", 1))
        return cls(unit, int(match[1] or 1) * length, match[2], (match[3] or "").upper())

    @property
    def schedule(self) -> Schedule | None:
        """The uneven periods or the opening hours, if it states them in full."""
        if self.unit == "period":
            return periods_named(self.alias)
        is_spelt = self.hours not in ("", "opening hours")
        return stated_hours(self.hours, self.length) if is_spelt else None

    @property
    def dated_by_end(self) -> bool:
        """Whether a period is dated by its last day."""
        return self.alias in ("me", "qe", "ye")

    @property
    def phase(self) -> int:
        """A month or a day on which a period starts, counted from the start of 1970."""
        if self.unit == "month":
            return MONTHS.index(self.anchor) + self.dated_by_end if self.anchor in MONTHS else 0
        weekday = self.anchor.capitalize()
        names = Calendar.WEEKDAY_NAMES
        return A_MONDAY + (names.index(weekday) if weekday in names else 0)


@dataclass(frozen=True)
class Evidence:
    """A table's distinct times, and pairs of them that follow each other within a series."""

    distinct: pd.Index[Any]
    earlier: Ints
    later: Ints

    @classmethod
    def of(cls, distinct: pd.Index[Any], series: Ints, codes: Ints, wanted: Bools) -> Evidence:
        """From the `wanted` rows, which are sorted by series and time. Codes index `distinct`."""
        used, pairs, rng = np.zeros(len(distinct), bool), [], np.random.default_rng(0)
        count = len(chunks := chunks_of(len(codes)))
        for chunk in chunks:
            ids, times = series[chunk][wanted[chunk]], codes[chunk][wanted[chunk]]
            used[times] = True
            follows = np.flatnonzero((ids[1:] == ids[:-1]) & (times[1:] != times[:-1]))
            if len(follows) > _SAMPLED_PAIRS // count:
                follows = rng.choice(follows, _SAMPLED_PAIRS // count)
            pairs.append([times[follows], times[follows + 1]])
        earlier, later = (np.cumsum(used) - 1)[np.hstack(pairs)]
        return cls(distinct[used], earlier, later)

    def steps_on(self, calendar: Calendar) -> Ints:
        """Return the ticks between the times of each pair."""
        ticks = calendar.ticks(self.distinct)
        return np.asarray(ticks[self.later] - ticks[self.earlier])


@dataclass(frozen=True)
class _Trial:
    """How well one kind of calendar suits the times."""

    calendar: Calendar
    """With the largest step that divides every gap."""
    usual_step: int
    anchored: float
    """The share of times that the calendar can express."""
    neighbours: float
    """The share of pairs that are one step apart."""
    regular: float
    """The share of pairs that the usual step explains."""

    @classmethod
    def of(cls, calendar: Calendar, evidence: Evidence) -> _Trial:
        ticks = calendar.ticks(evidence.distinct)
        exact = np.asarray(calendar.times(ticks) == evidence.distinct)
        gaps = ticks[evidence.later] - ticks[evidence.earlier]
        clean = exact[evidence.later] & exact[evidence.earlier] & (gaps > 0)
        if not clean.any():
            return cls(calendar, 1, float(exact.mean()), 0, 0)
        sizes, counts = np.unique(gaps[clean], return_counts=True)
        step, usual = int(np.gcd.reduce(sizes)), int(sizes[counts.argmax()])
        return cls(
            replace(calendar, step=step),
            usual,
            float(exact.mean()),
            float((gaps == step).mean()),
            float((clean & (gaps % usual == 0)).mean()),
        )


def find_calendar(
    evidence: Evidence, stated: str | None, gaps: str | None, horizon: int = 1
) -> Calendar:
    """The grid of the times. Rows off it are for the caller to refuse, as it can name them.

    `stated` and `gaps` are the spec's `frequency` and `gaps`.
    """
    trials = [_Trial.of(calendar, evidence) for calendar in _candidates(evidence.distinct)]
    if stated is None:
        if not len(evidence.earlier):
            raise InputError(
                "data.frequency: no series has two different times, so the frequency is unknown. "
                "Check `time` and `id`, or state it, as in `frequency: daily`."
            )
        calendar = _inferred(trials, evidence, horizon)
        # With `gaps: zero` the closed hours are steps like any others, with sales of nothing.
        hours = None if gaps == "zero" else opening_hours(evidence, calendar)
        if hours and (gaps is None or not hours.is_closed(evidence.distinct).any()):
            return hours
        return calendar
    if (frequency := Frequency.of(stated)).hours or frequency.unit == "period":
        return _stated_schedule(stated, trials, evidence, horizon)
    calendar = _stated(stated, trials, evidence)
    if len(evidence.earlier) > 1:
        trial, apart = _Trial.of(calendar, evidence), evidence.steps_on(calendar)
        too_fine = trial.anchored < _MOSTLY or (apart % calendar.step == 0).mean() < _MOSTLY
        # Sparse rows may be far apart by chance, but then the spec says what a gap means.
        too_coarse = coarser_calendar(evidence, calendar) if gaps else apart.min() > calendar.step
        if too_fine and frequency[:3] == ("month", 1, "monthly"):
            uneven = _inferred(trials, evidence, horizon)
            if isinstance(uneven, Schedule) and uneven.seasons == (12,):
                return uneven
        if too_fine or too_coarse:
            raise _contradiction(stated, trials, evidence)
    return calendar


def calendar_of(times: pd.Index[Any], frequency: str | None = None) -> Calendar:
    """Find the calendar that sorted, distinct times lie on, or raise `InputError`."""
    earlier = np.arange(len(times) - 1)
    return find_calendar(Evidence(times, earlier, earlier + 1), frequency, "missing")


def opening_hours(evidence: Evidence, calendar: Calendar) -> Schedule | None:
    """Return the opening hours that times on a calendar of hours or minutes plainly keep to."""
    step = calendar.step
    if calendar.unit not in ("elapsed", "clock") or step % MINUTE or DAY % step:
        return None
    hours = usual_hours(evidence.distinct, step, is_stated=False)
    return hours and replace(hours, zone=calendar.zone)


def coarser_calendar(evidence: Evidence, calendar: Calendar) -> Calendar | None:
    """A slower calendar that the rows keep to so steadily that they cannot be sparse ones."""
    gaps = evidence.steps_on(calendar)
    if len(gaps) < _ENOUGH_PAIRS or gaps.min() <= calendar.step:
        return None
    trials = (_Trial.of(candidate, evidence) for candidate in _candidates(evidence.distinct))
    return next((t.calendar for t in trials if t.anchored == 1 and t.neighbours >= _MOSTLY), None)


def _candidates(distinct: pd.Index[Any]) -> list[Calendar]:
    """Every kind of grid that the times could be on, coarsest first."""
    if not isinstance(distinct, pd.DatetimeIndex):
        return [Calendar()]
    zone, wall = distinct.tz, distinct.as_unit("us").tz_localize(None)
    time_of_day = _commonest(wall.to_numpy().astype(np.int64) % DAY)
    daily = Calendar("day", time_of_day=time_of_day, zone=zone)
    days = [Calendar.MONTH_END, _commonest(wall.day.to_numpy()), int(wall.day.max())]
    days += [Calendar.FIRST_WORKING_DAY, Calendar.LAST_WORKING_DAY]
    found = [replace(daily, unit="month", day=day) for day in dict.fromkeys(days)]
    if (weekdays := _open_days(wall)) != Calendar.EVERY_DAY:
        found.append(replace(daily, weekdays=weekdays))
    found += [daily, Calendar("elapsed", zone=zone)]
    return found if zone is None else [*found, Calendar("clock", zone=zone)]


def _commonest(values: Ints) -> int:
    distinct, counts = np.unique(values, return_counts=True)
    return int(distinct[counts.argmax()])


def _open_days(wall: pd.DatetimeIndex) -> str:
    """The weekdays that usually have rows, if the others are absent too steadily for chance."""
    days = np.unique(wall.to_numpy().astype("M8[D]"))
    counts = np.bincount(pd.DatetimeIndex(days).day_of_week, minlength=7)
    mask = "".join("1" if count > counts.max() / 5 else "0" for count in counts)
    enough = 7 if mask == Calendar.WORKING_DAYS else 21
    if mask.count("1") < 2 or (days[-1] - days[0]).astype(int) < enough:
        return Calendar.EVERY_DAY
    filled = len(days) / np.busday_count(days[0], days[-1] + np.timedelta64(1, "D"), mask)
    return mask if filled >= _MOSTLY else Calendar.EVERY_DAY


def _inferred(trials: list[_Trial], evidence: Evidence, horizon: int = 0) -> Calendar:
    # Series on different weekdays, each weekly, are not one daily calendar with closed days.
    trials = [
        t for t in trials if t.calendar.weekdays == Calendar.EVERY_DAY or t.calendar.step == 1
    ]
    # A rare row on a closed day is a stray, not a reason to forecast every weekend.
    exact = [t for t in trials if t.anchored == 1 or t.calendar.weekdays != Calendar.EVERY_DAY]
    for trial in exact:
        if trial.neighbours >= 0.5:
            return trial.calendar
    times = evidence.distinct
    periods = find_periods(times, None, horizon) if isinstance(times, pd.DatetimeIndex) else None
    if periods and (evidence.steps_on(periods) == 1).mean() >= 0.5:
        return periods
    best = max(exact, key=lambda trial: trial.neighbours, default=None)
    for trial in trials:
        if trial.anchored >= _MOSTLY and trial.regular >= _MOSTLY - 0.1:
            return replace(trial.calendar, step=trial.usual_step)
    if best is not None and best.neighbours > 0.01:
        return best.calendar
    first = ", ".join(time_label(time) for time in evidence.distinct[:4])
    raise InputError(
        f"data.time: the times are not evenly spaced ({first}, ...). To add up transactions, "
        "state a `frequency` such as daily, and `duplicates: sum`, `count` or `mean`."
    )


def _stated_schedule(
    stated: str, trials: list[_Trial], evidence: Evidence, horizon: int
) -> Schedule:
    frequency, times, found = Frequency.of(stated), evidence.distinct, None
    if isinstance(times, pd.DatetimeIndex) and frequency.unit == "period":
        found = find_periods(times, stated, horizon)
        if not (found or frequency.schedule):
            raise InputError(
                f"data.frequency: {stated!r} contradicts the data, whose times do not date such "
                "periods. To add up finer rows, say when the year ends too, as in "
                f"`frequency: {stated} last Sat Dec`."
            )
    elif isinstance(times, pd.DatetimeIndex):
        length = frequency.length
        with suppress(InputError):
            length = length or _inferred(trials, evidence).step
        if not length or length % MINUTE:
            raise InputError(
                f"data.frequency: {stated!r} contradicts the data, which has no step of minutes or "
                "hours. To add up transactions, give one, as in `frequency: hourly opening hours`."
            )
        found = frequency.schedule or usual_hours(times, length, is_stated=True)
        found = found and replace(found, zone=times.tz)
        ticks = found.ticks(times[~found.is_closed(times)]) if found else np.empty(0)
        if not len(ticks) or len(np.unique(ticks)) < _MOSTLY * len(ticks):
            found = None
    apart = evidence.steps_on(found) if found else np.empty(0, np.int64)
    if found is None or (len(apart) >= _ENOUGH_PAIRS and np.gcd.reduce(apart) > 1):
        raise _contradiction(stated, trials, evidence)
    return found


def _stated(stated: str, trials: list[_Trial], evidence: Evidence) -> Calendar:
    unit, length, alias, anchor, _ = Frequency.of(stated)
    if trials[0].calendar.unit == "integer" and unit == "integer":
        return Calendar(step=length)
    if trials[0].calendar.unit == "integer" and _LENGTHS[alias] == ("month", 12):
        return Calendar(step=length // 12)

    def suits(calendar: Calendar) -> bool:
        if unit == "month" and alias[-1] in "se" and len(alias) < 4:
            starts = alias[-1] == "s"
            plain = 1 if starts else Calendar.MONTH_END
            working = Calendar.FIRST_WORKING_DAY if starts else Calendar.LAST_WORKING_DAY
            return calendar.unit == unit and calendar.day == (working if alias[0] == "b" else plain)
        if unit == "elapsed":
            return calendar.unit in ("elapsed", "clock")
        return calendar.unit == unit.replace("weekdays", "day")

    fitting = [trial for trial in trials if suits(trial.calendar)]
    if not fitting or not _anchor_holds(anchor, length, evidence.distinct):
        raise _contradiction(stated, trials, evidence)
    best = max(fitting, key=lambda t: (t.anchored, t.calendar.step % (length) == 0))
    weekdays = Calendar.WORKING_DAYS if unit == "weekdays" else Calendar.EVERY_DAY
    return replace(best.calendar, step=length, weekdays=weekdays)


def _anchor_holds(anchor: str, step: int, distinct: pd.Index[Any]) -> bool:
    """Whether the times agree with a suffix such as W-MON or QS-OCT."""
    if not anchor:
        return True
    times = pd.DatetimeIndex(distinct)
    if anchor in MONTHS:
        return bool(((times.month - 1 - MONTHS.index(anchor)) % min(step, 12) == 0).all())
    return {Calendar.WEEKDAY_NAMES[day].upper() for day in times.day_of_week} == {anchor}


def _contradiction(stated: str, trials: list[_Trial], evidence: Evidence) -> InputError:
    first = ", ".join(time_label(time) for time in evidence.distinct[:3])
    return InputError(
        f"data.frequency: {stated!r} contradicts the data, which is "
        f"{_inferred(trials, evidence).describe()}: {first}, ... Correct or remove `frequency`; "
        "or, to add up finer rows, write `duplicates: sum`, `count` or `mean`."
    )
