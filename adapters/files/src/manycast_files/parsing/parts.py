"""Labels that finish a time, as months finish a year, and times of day finish a date."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from manycast import DataSpec, InputError
from manycast_files.parsing.dates import NEXT_DAY, length_named, read_dates
from manycast_files.parsing.slots import starts_of
from manycast_files.parsing.stamps import is_clock, part_of_day

Parts = dict[str, str]
"""For each label, the text to put after the start of a time."""

_NUMBERED = re.compile(r"([a-z]*|hour ending)[\W_]*(\d{1,3})", re.I)
_ANY_PART = re.compile(r"(p|period|slot|)[\W_]*\d+", re.I)
_SPLIT_YEAR = re.compile(r"(?:FY ?)?(\d{4})[-/](\d\d|\d{4})", re.I)
# By the length of time and its number of parts: what the parts may be called, and their form.
_DIVISIONS = {
    **{("days", count): (r"h[ehr]?|hour|hour ending", "") for count in (24, 48, 96, 144, 288)},
    ("months", 31): (r"d|day", "{}"),
    ("years", 4): (r"q|quarter", "Q{}"),
    ("years", 12): (r"m|month", "{}"),
    **{("years", count): (r"k?w|wk|week", "W{}") for count in (52, 53)},
}
MAY_NOT_EXIST = ("29", "30", "31", "W53")
"""The parts that not every month or year has."""


class Unclear(InputError):
    """Labels are bare numbers, which may number parts of a time or anything else."""


def parts_among(labels: Sequence[str], start: str, is_sure: bool) -> Parts:
    """Find the parts of a time such as `start`, if most labels are those.

    Bare numbers, and those such as P1, are parts only if `is_sure`, and otherwise raise `Unclear`.
    """
    clocks, named = clocks_among(labels), {one: _month_or_quarter(one) for one in labels}
    named = {one: own for one, own in named.items() if own}
    dates = read_dates([f"2000 {own}" for own in named.values()]).times if named else ()
    months = {one: named[one] for one, day in zip(named, dates, strict=True) if pd.notna(day)}
    length = pd.DateOffset(years=1) if _first_year(start) else length_named(start)
    spelt = months if length == pd.DateOffset(years=1) else clocks
    parts = max(spelt, _numbered(labels, length), key=len) if length else {}
    if len(parts) < 4 or 2 * len(parts) <= len(labels):
        return {}
    if not is_sure and parts is not clocks and all(map(_ANY_PART.fullmatch, parts)):
        raise Unclear(f"{next(iter(parts))} to {[*parts][-1]} may number the parts of {start!r}")
    return _past_midnight(parts) if parts is clocks else parts


def clocks_among(labels: Sequence[str]) -> Parts:
    """Find the times of day, such as `06:00-07:00`, `kWh 06:30`, `6 PM` or a whole day's `0630`."""
    compact = [one for one in labels if re.fullmatch(r"([01]\d|2[0-4])[0-5]\d", one)]
    steps = set(np.diff([60 * int(one[:2]) + int(one[2:]) for one in compact]) % 1_440)
    if len(compact) > 11 and steps == {1_440 // len(compact)}:
        return {one: f"{one[:2]}:{one[2:]}" for one in compact}
    unit = r"^[^\W\d]+[\s_]+(?=\d\d?:)|\s*(h|hrs|uhr|\(\w+\))$"
    texts = [re.sub(r"^(\d\d?)\s*([ap]m)$", r"\1:00 \2", one, flags=re.I) for one in labels]
    texts = starts_of([re.sub(unit, "", one, flags=re.I) for one in texts])
    found = {one: own for one, own in zip(labels, texts, strict=True) if is_clock(own)}
    # Two measures for each time of day are no one series.
    return found if len(set(found.values())) >= len(found) - 4 else {}


def _month_or_quarter(label: str) -> str:
    """The word in `March`, `03 - March` or `Jan-Mar`, or Q1 for `1st quarter`; or else ''."""
    if quarter := re.fullmatch(r"[QT]([1-4])|([1-4])\D{0,4}\b(?:quart|qtr|trim)\D*", label, re.I):
        return f"Q{quarter[1] or quarter[2]}"
    found = re.fullmatch(
        r"(?:M?\d\d?\W+)?([^\W\d]{3,}\.?)(?:\s*[-\u2013]\s*[^\W\d]{3,}\.?)?", label
    )
    return found[1] if found else ""


def _numbered(labels: Sequence[str], length: pd.DateOffset) -> Parts:
    """Such as H1 to H24, or 1 to 31: as many as that length of time has of some unit."""
    runs = defaultdict[str, dict[str, int]](dict)
    for found in filter(None, map(_NUMBERED.fullmatch, labels)):
        runs[found[1].lower()][found[0]] = int(found[2])
    word, run = max(runs.items(), key=lambda pair: len(pair[1]), default=("", {}))
    first, count = min(run.values(), default=2), len(run)
    [(unit, size)] = length.kwds.items()
    if first > 1 or size > 1 or sorted(run.values()) != list(range(first, first + count)):
        return {}
    # A 25th hour is filled only on the day when the clocks go back.
    count = count * 24 // 25 if unit == "days" and count in (25, 50, 100) else count
    names, form = _DIVISIONS.get((unit, count), ("", ""))
    if not names or not (re.fullmatch(names, word) or _ANY_PART.fullmatch(next(iter(run)))):
        return {}
    run = {one: number for one, number in run.items() if number < first + count}
    if unit == "days":
        late = (1 - first) * (count > 24)
        return {one: part_of_day(number + late, 1_440 // count) for one, number in run.items()}
    return {one: form.format(number) for one, number in run.items()} if first else {}


def _past_midnight(clocks: Parts) -> Parts:
    """A day that runs from 00:30 to 00:00, or from 06:00 to 05:00, ends on the next date."""
    turn = _turn(read_dates([f"2000-01-01 {one}" for one in clocks.values()]).times)
    return {one: own + NEXT_DAY * (at >= turn) for at, (one, own) in enumerate(clocks.items())}


def _turn(times: pd.DatetimeIndex) -> int:
    """Where times that otherwise rise start again from below the first; or else their number."""
    falls = np.flatnonzero(times[1:] < times[:-1])
    return int(falls[0]) + 1 if len(falls) == 1 and times[-1] < times[0] else len(times)


def _first_year(text: str) -> int | None:
    """Of a financial year such as 2023/24."""
    found = _SPLIT_YEAR.fullmatch(text)
    is_year = found and (int(found[1]) + 1 - int(found[2])) % 100 == 0
    return int(found[1]) if found and is_year else None


def starts_for(
    starts: Sequence[str], parts: Mapping[str, str], data: DataSpec, notes: list[str]
) -> list[list[str]]:
    """Return the text to put before each part, as (start, part).

    It is the start itself, except that a financial year's months lie in two calendar years.
    """
    years = [_first_year(start) for start in starts]
    turn, names = len(parts), list(parts.values())
    if all(re.fullmatch(r"[^\W\d]{3,}\.?", name) for name in names):
        turn = _turn(read_dates([f"2000 {name}" for name in names]).times)
    if 2 * sum(map(bool, years)) <= len(years):
        if turn < len(parts) and data.dates != "year_first":
            raise InputError(
                f"data.dates: the months run from {names[0]} to {names[-1]}, so {starts[0]!r} may "
                "be a financial year. If so, write the years as in 2023/24. If they are calendar "
                "years, write `dates: year_first`."
            )
        years = [None] * len(starts)
    elif turn == len(parts):
        notes.append(
            f"Nothing says when the financial year starts, so the parts of {starts[0]} are dated "
            "from January of its first year."
        )
    return [
        [str(year + (at >= turn)) if year else start for at in range(len(parts))]
        for start, year in zip(starts, years, strict=True)
    ]
