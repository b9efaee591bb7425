"""Dates as people write them. The form is decided for a whole column, never by cell."""

from __future__ import annotations

import datetime as dt
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from manycast import InputError
from manycast_files.parsing.slots import starts_of, without_footnote

_MONTHS = (
    "january february march april may june july august september october november december",
    "januar februar marz april mai juni juli august september oktober november dezember",
    "janvier fevrier mars avril mai juin juillet aout septembre octobre novembre decembre",
    "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
    "gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre dicembre",
    "janeiro fevereiro marco abril maio junho julho agosto setembro outubro novembro dezembro",
    "januari februari maart april mei juni juli augustus september oktober november december",
)
_MONTH_OF = {
    name[:length]: number
    for names in _MONTHS
    for number, name in enumerate(names.split(), 1)
    for length in range(3, len(name) + 1)
    if name[:length] != "jui"
} | {"mrz": 3, "mrt": 3}
_PERIOD_OF = dict.fromkeys(("q", "qtr", "quarter", "t"), "Q") | dict.fromkeys(
    ("w", "wk", "week", "kw"), "W"
)
_FILLER = re.compile(
    r"(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?|st|nd|rd|th|of|de|at|m|[年月日]"
)
_HOURS = {"Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "EET": 2}
_HOURS |= {"EEST": 3, "EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8}
_HOURS |= {"PDT": -7, "AEST": 10, "AEDT": 11}
CLOCK = r"(\d\d?)[:.]([0-5]\d)(?:[:.]([0-5]\d(?:[.,]\d+)?))?(?:\s*([AaPp])\.?[Mm]\.?)?"
_ZONE = (
    rf"\s*(?:(?:UTC|GMT)?([+-])(\d\d?):?(\d\d)?|({'|'.join(_HOURS)}))?\s*\[?([A-Z]\w+/[\w/-]+)?\]?"
)
_STAMP = re.compile(rf"(.*?\d\D+\d.*?|\d{{8}})[\sT,]+{CLOCK}{_ZONE}")
_HALF_YEAR = re.compile(r"(?<![^\W\d])[HS]([12])(?!\d)")
_PLAIN_ISO = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?)?"
_ORDERS = {"day_first": "DMY", "month_first": "MDY", "year_first": "YMD"}
_LAST_SHORT_YEAR = 44
_LONGEST = 80
NEXT_DAY = " next day"
"""Follows a time of day that lies after the midnight which ends its date."""

Offsets = Literal["local", "instants"] | None
"""Whether times with offsets are wanted as the clock read, or as instants; or as suits them."""


@dataclass(frozen=True)
class ParsedDates:
    """One reading of a column of dates."""

    times: pd.DatetimeIndex
    """NaT where a value is not a date of the column's form."""
    order: str | None = None
    """Of day, month and year, where the form leaves that open."""
    rivals: Sequence[ParsedDates] = ()
    """Other orders that fit as well."""


class _Stamp(NamedTuple):
    date: str
    seconds: float = 0
    offset: float = np.nan
    """From UTC, in seconds."""
    zone: str = ""


def read_dates(
    texts: Sequence[str],
    order: str | None = None,
    monthly: bool | None = None,
    offsets: Offsets = None,
    from_january: bool = False,
) -> ParsedDates:
    """A column's distinct values, as they first appear. `monthly` is what its frequency says.

    Weeks are ISO's, unless they count `from_january`.
    """
    plain = pd.Series(texts, dtype=object).str.strip()
    if plain.str.fullmatch(_PLAIN_ISO).all():
        try:
            return ParsedDates(pd.DatetimeIndex(pd.to_datetime(plain, format="ISO8601")))
        except ValueError:
            pass  # Such as 24:00, or a year before 1677.
    stamps = pd.DataFrame(map(_stamp, starts_of(list(plain))), columns=list(_Stamp._fields))
    codes, dates = pd.factorize(stamps["date"])
    forms, fields = zip(*map(_fields, dates), strict=True)
    usual = Counter(filter(None, forms)).most_common(1)
    readings = {}
    for name in [order] if order in _ORDERS else _ORDERS:
        days = [
            _day(form, own, _ORDERS[name], from_january) if usual and form == usual[0][0] else None
            for form, own in zip(forms, fields, strict=True)
        ]
        readings[name] = np.array(days, "M8[D]")
    best, *rivals = _likeliest(readings, monthly)
    if usual and usual[0][0] in ("nn", "Mn") and _days_without_a_year(readings[best]):
        readings[best][:], rivals = np.datetime64("NaT", "D"), []
    is_open = bool(usual) and usual[0][0] in ("nnn", "nnY")
    others = [ParsedDates(_timed(readings[name][codes], stamps, offsets), name) for name in rivals]
    return ParsedDates(
        _timed(readings[best][codes], stamps, offsets), best if is_open else None, others
    )


def read_format(texts: Sequence[str], form: str) -> pd.DatetimeIndex:
    """Read texts by `strptime`'s codes. Those of another form are NaT."""
    if not re.search("%[YyG]", form):
        raise InputError(f"data.date_format: {form!r} has no year. Write it as %Y, or as %y.")
    written = pd.Series(starts_of([text.strip() for text in texts]), dtype=object)
    if re.search("%[UWV]", form) and not re.search("%[aAuw]", form):
        # Without a weekday, a week's number would be ignored.
        written, form = written + (" 0" if "%U" in form else " 1"), f"{form} %w"
    try:
        has_zone = bool(re.search("%[zZ]", form))
        return pd.DatetimeIndex(pd.to_datetime(written, "coerce", format=form, utc=has_zone))
    except (ValueError, re.error) as error:
        raise InputError(f"data.date_format: cannot use {form!r}: {error}") from None


def length_named(text: str) -> pd.DateOffset | None:
    """Of the day, week, month or quarter that a date names; None for a time of day."""
    if _STAMP.fullmatch(text) or re.fullmatch(r"\d{5}\.\d+|\d{9,}(\.\d+)?", text):
        return None
    if re.fullmatch(r"\d{4,5}", text):
        # A year, or a spreadsheet's number for a day.
        return pd.DateOffset(years=1) if len(text) == 4 else pd.DateOffset(days=1)
    if _HALF_YEAR.search(text):
        return pd.DateOffset(months=6)
    form, _ = _fields(text)
    if len(form.replace("W", "").replace("Q", "")) > 2:
        return pd.DateOffset(days=1)
    return pd.DateOffset(days=7) if "W" in form else pd.DateOffset(months=3 if "Q" in form else 1)


def _stamp(text: str) -> _Stamp:
    text = unicodedata.normalize("NFKC", text[:_LONGEST])
    if not (found := _STAMP.fullmatch(text.removesuffix(NEXT_DAY))):
        return _Stamp(text)
    date, hour, minute, second, half, sign, hours, minutes, name, zone = found.groups("")
    if int(hour) > (12 if half else 24):
        return _Stamp("")
    clock = int(hour) % 12 + 12 * (half.lower() == "p") if half else int(hour)
    seconds = 3600 * clock + 60 * int(minute) + float(second.replace(",", ".") or 0)
    seconds += 86_400 * text.endswith(NEXT_DAY)
    offset = float(f"{sign}1") * (int(hours) + int(minutes or 0) / 60) if sign else _HOURS.get(name)
    return _Stamp(date, seconds, np.nan if offset is None else 3600 * offset, zone)


@cache
def _word(token: str) -> tuple[str, int] | None:
    """A token's kind and value: a short number, a year, a month's name, or a period's mark."""
    if token.isdecimal():
        return {1: "d", 2: "n", 4: "Y"}.get(len(token), "?"), int(token)
    plain = unicodedata.normalize("NFKD", token).encode("ascii", "ignore").decode()
    if plain in _MONTH_OF:
        return "M", _MONTH_OF[plain]
    return None if _FILLER.fullmatch(token) else (_PERIOD_OF.get(token, "?"), 0)


def _fields(date: str) -> tuple[str, list[tuple[str, int]]]:
    """The form, which all of a column must share, and the words."""
    date = _HALF_YEAR.sub(lambda half: f"Q{2 * int(half[1]) - 1}", without_footnote(date))
    if compact := re.fullmatch(r"(\d{4})(\d\d)(\d\d)?", date):
        date = " ".join(filter(None, compact.groups()))
    words = list(filter(None, map(_word, re.findall(r"\d+|[^\W\d_]+", date.lower()))))
    form = "".join(kind for kind, _ in words).replace("d", "n")
    return "" if "?" in form else "Mn" if form == "nM" else form, words


def _day(form: str, words: list[tuple[str, int]], order: str, from_january: bool) -> dt.date | None:
    numbers = [word for word in words if word[0] not in "QW"]
    if "Y" in form:
        year = form.replace("Q", "").replace("W", "").index("Y")
    elif "Q" in form or form == "Mn":
        year = max(range(len(numbers)), key=lambda place: numbers[place][0] == "n", default=0)
    else:
        year = 0 if order == "YMD" else len(numbers) - 1
    if len(numbers) not in (2, 3) or year not in (0, len(numbers) - 1):
        return None
    kind, value = numbers.pop(year)
    value += 0 if kind == "Y" else 2000 if value <= _LAST_SHORT_YEAR else 1900
    if len(numbers) == 2 and (
        ("M" in form and numbers[1][0] == "M") or ("M" not in form and year and order == "DMY")
    ):
        numbers.reverse()
    if kind not in "Yn" or (form == "nnY" and order == "YMD") or form.count("Y") > 1:
        return None
    first, second = numbers[0][1], numbers[1][1] if numbers[1:] else 1
    try:
        if "W" in form and from_january:
            start = dt.date(value, 1, 1) + dt.timedelta(7 * (first - 1) + second - 1)
            return start if start.year == value else None
        if "W" in form:
            return dt.date.fromisocalendar(value, first, second)
        return dt.date(value, 3 * first - 2 if "Q" in form else first, second)
    except ValueError:
        return None


def _likeliest(readings: dict[str, Any], monthly: bool | None) -> list[str]:
    """The orders that read the most dates, and of those the ones that space them evenly."""
    fewest = min(int(np.isnat(days).sum()) for days in readings.values())
    spacing: dict[str, tuple[float, bool]] = {}
    for name, days in readings.items():
        repeats = any(np.array_equal(days, readings[other], equal_nan=True) for other in spacing)
        if np.isnat(days).sum() == fewest and not repeats:
            spacing[name] = _spacing(days)
    best = max(filled for filled, _ in spacing.values())
    even = [name for name, (filled, _) in spacing.items() if 2 * filled > best or best < 0.25]
    return [name for name in even if spacing[name][1] == monthly] or even


def _spacing(days: Any) -> tuple[float, bool]:
    """How much of their grid the dates fill, and whether it is one of months."""
    dates = pd.DatetimeIndex(np.unique(days[~np.isnat(days)]).astype("M8[s]"))
    if len(dates) < 3:
        return 1.0, bool(dates.is_month_start.all())
    monthly = bool(dates.day.nunique() == 1 or dates.is_month_end.all())
    ticks = dates.to_numpy().astype("M8[M]" if monthly else "M8[D]").astype(np.int64)
    step = int(np.gcd.reduce(np.diff(ticks)))
    # Years are not dated by the 17th: that is a run of days, with year and day swapped.
    if monthly and step % 12 == 0 and 1 < dates.day[0] < 30:
        return 0.0, True
    return len(ticks) / (np.ptp(ticks) / step + 1), monthly


def _days_without_a_year(days: Any) -> bool:
    """`Mar 14`, `Mar 15` would otherwise be the March of 2014 and of 2015."""
    months = days[~np.isnat(days)].astype("M8[M]").astype(np.int64)
    return len(months) > 1 and bool(np.median(np.abs(np.diff(months))) == 12)


def _timed(days: Any, stamps: pd.DataFrame, use: Offsets) -> pd.DatetimeIndex:
    clock = (stamps["seconds"].to_numpy(float) * 1e6).round().astype("m8[us]")
    wall = pd.DatetimeIndex(days.astype("M8[us]") + clock)
    if wall.dropna().empty:
        return wall
    if 1678 < wall.min().year <= wall.max().year < 2262:
        wall = wall.as_unit("ns")
    offsets, zones = stamps["offset"], stamps["zone"][stamps["zone"] != ""].unique()
    if offsets.isna().all():
        # Core settles the hour that a clock repeats, since that takes the rows' order.
        return wall.rename(zones[0]) if len(zones) == 1 else _only(wall, stamps["zone"] == "")
    instants = (wall - pd.to_timedelta(offsets.to_numpy(), "s").as_unit(wall.unit)).tz_localize(
        "UTC"
    )
    if len(zones) == 1:
        return instants.rename(zones[0])
    # An offset names no zone, and next season's may differ. So days are read as local dates.
    if use == "local" or (use is None and stamps["seconds"].nunique() == 1):
        return _only(wall, offsets.notna())
    if offsets.nunique() == 1:
        return instants.tz_convert(dt.timezone(dt.timedelta(seconds=float(offsets.max()))))
    return instants


def _only(times: pd.DatetimeIndex, kept: pd.Series[bool]) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(times.where(kept))
