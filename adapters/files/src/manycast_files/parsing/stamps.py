"""What a time column's values stand for: timestamps or steps, from numbers, text or parts."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from manycast import DataSpec, InputError, Ints, Reader, label, time_label
from manycast_files.parsing.columns import factorized
from manycast_files.parsing.dates import CLOCK, Offsets, read_dates, read_format
from manycast_files.parsing.frequency import Frequency
from manycast_files.parsing.schedule import MINUTE
from manycast_files.parsing.slots import starts_of, without_footnote
from manycast_files.parsing.uneven import FROM_JANUARY, kind_of

_DATE_NAME = re.compile(r"^ds$|date|datum|fecha|time|month|week|quarter")
_EXCEL_DAYS, _EXCEL_EPOCH = (18_264, 73_050), "1899-12-30"
_UNIX_SECONDS = 3e8, 4.1e9
_SAMPLED = 200
_ISO = re.compile(r"\d{4}(-[\dQW]\d\d?(-\d\d([T ]\d\d:\d\d.*)?)?)?")
_COMPACT = r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"
_UNITS = {
    r"week|woche|semaine|semana|^(k?w|wk)\b": "W{}",
    r"quart|qtr|trimest|^q\b": "Q{}",
    r"month|monat|^(mo|mm|mon|mois|mes|mese|maand)\b": "{}",
}


def parse_times(
    values: pd.Index[Any], data: DataSpec, reader: Reader
) -> tuple[pd.Index[Any], str | None]:
    """Whole numbers or timestamps, null for what is neither; and the form that was worked out.

    The form is a value of `data.dates`, or `FROM_JANUARY` for weeks that are not ISO's. The result
    is named after a time zone if the text names one.
    """
    if data.date_format:
        written = [label(value).strip() for value in values]
        stated = read_format(written, data.date_format)
        # A plan, or a range in the spec, may be in ISO's form whatever the table's is.
        if len(stated.dropna()) or not all(map(_ISO.fullmatch, written)):
            return stated, None
    numbers = pd.Series(values)
    if values.dtype.kind not in "iuf":
        texts = pd.Series([label(value).strip() for value in values], dtype=object)
        if texts.str[-1:].isin(["]", ")"]).any():
            texts = texts.map(without_footnote)
        texts = _spelt_out(texts, data)
        numbers = pd.to_numeric(texts.where(texts.str.fullmatch(r"-?\d+(\.\d+)?")))
        if _are_months(texts) or numbers.notna().sum() <= len(values) / 2:
            return _from_text(list(texts), data, reader)
    return _from_numbers(numbers, data, reader)


def _are_months(texts: pd.Series[str]) -> bool:
    """Whether they are such as 2018.01 or 01.2018, which look like numbers."""
    year, month = r"(19|20)\d\d", r"(0[1-9]|1[0-2])"
    return bool(texts.str.fullmatch(rf"{year}\.{month}|({month}|\d)\.{year}").mean() > 0.9)


def _spelt_out(texts: pd.Series[str], data: DataSpec) -> pd.Series[str]:
    """What 2023-24 stands for where it is no month: a financial year, or a week."""
    if _unit(data.time_column, data) == "W{}":
        texts = texts.str.replace(r"^(\d\d?)[./](\d{4})$", r"\2-\1", regex=True)
    parts = texts.str.extract(r"^(\d{4})[-/ ](\d\d?|\d{4})$")
    if parts[0].hasnans or len(texts) < 2:
        return texts
    if ((parts[0].astype(int) + 1 - parts[1].astype(int)) % 100 == 0).all():
        return parts[0]
    return parts[0] + "-W" + parts[1] if _unit(data.time_column, data) == "W{}" else texts


def _unit(name: str, data: DataSpec) -> str | None:
    """How to write a bare number of a column that follows a year, so that it says what it is."""
    stated = Frequency.of(data.frequency) if data.frequency else None
    by_step = {("day", 7): "W{}", ("month", 3): "Q{}", ("month", 1): "{}"}
    if kind_of(data.frequency or "") == "weeks":
        return "W{}"
    by_name = (form for words, form in _UNITS.items() if re.search(words, name.lower()))
    return next(by_name, None) or (by_step.get((stated.unit, stated.length)) if stated else None)


def holds_dates(column: pd.Series[Any]) -> bool:
    """Say whether a column holds dates, judging by its type or by a sample of its text."""
    if isinstance(column.dtype, pd.PeriodDtype) or column.dtype.kind == "M":
        return True
    if types.is_numeric_dtype(column):
        return False
    texts = [
        label(value).strip() for value in column.head(50 * _SAMPLED).dropna().unique()[:_SAMPLED]
    ]
    # A number with a point in it, such as 2024.5, is no date.
    if not _are_months(pd.Series(texts, dtype=object)):
        texts = ["" if re.fullmatch(r"[-+]?[\d]*[.,]?\d*", text) else text for text in texts]
    return bool(texts) and 2 * len(read_dates(texts).times.dropna()) > len(texts)


def holds_clock(column: pd.Series[Any]) -> bool:
    """Whether it holds times of day."""
    values = column.head(_SAMPLED).dropna().unique()
    texts = [part_of_time(value) if not isinstance(value, float) else "" for value in values]
    return 2 * sum(map(is_clock, starts_of(texts))) > len(texts)


def is_clock(text: str) -> bool:
    """Whether it is a time of day, and could be no number."""
    return bool(re.fullmatch(CLOCK, text)) and (":" in text or text.count(".") == 2)


def _from_text(
    texts: list[str], data: DataSpec, reader: Reader
) -> tuple[pd.Index[Any], str | None]:
    monthly = Frequency.of(data.frequency).unit == "month" if data.frequency else None
    by_days = (
        data.duplicates != "refuse"
        and data.frequency
        and Frequency.of(data.frequency).unit != "elapsed"
    )
    offsets: Offsets = "instants" if data.timezone else "local" if by_days else None
    from_january = kind_of(data.frequency or "") == "weeks"
    reading = read_dates(texts, data.dates, monthly, offsets, from_january)
    if reading.times.hasnans and not from_january:
        weeks = read_dates(texts, data.dates, monthly, offsets, from_january=True).times
        if (gained := np.flatnonzero(np.logical_and(reading.times.isna(), weeks.notna()))).size:
            reader.notes.append(
                f"Weeks are counted from 1 January, since ISO's calendar has no {texts[gained[0]]}."
            )
            return weeks, FROM_JANUARY
    if reading.rivals:
        both = [reading, *reading.rivals]
        first = int((both[0].times != both[1].times).argmax())
        dates = " or ".join(time_label(one.times[first]) for one in both)
        orders = " or ".join(f"`dates: {one.order}`" for one in both)
        raise InputError(
            f"data.dates: {texts[first]!r} may be {dates}. Write {orders} under `data`."
        )
    if reading.order and not data.dates and len(reading.times.dropna()):
        last = int(np.flatnonzero(reading.times.notna())[-1])
        read = f"{texts[last]!r} is {time_label(reading.times[last])}"
        reader.notes.append(f"Dates are read {reading.order.replace('_', ' ')}: {read}.")
    return reading.times, reading.order


def _from_numbers(
    numbers: pd.Series[Any], data: DataSpec, reader: Reader
) -> tuple[pd.Index[Any], str | None]:
    """Steps, unless they are plainly dates in one of the ways that programs number them."""
    whole = numbers.where((numbers % 1 == 0) & (numbers.abs() < 2**63)).astype("Int64")
    if data.frequency and Frequency.of(data.frequency).unit == "integer":
        return pd.Index(whole), None
    known = np.sort(numbers.dropna().to_numpy(float))
    low, high, gaps = known[0], known[-1], np.diff(known)
    named = bool(_DATE_NAME.search(data.time_column.lower()))
    if data.dates not in ("excel", "unix") and (texts := _compact(whole, data)):
        return _from_text(texts, data, reader)
    uneven = whole.hasnans or (len(gaps) > 1 and 28 <= gaps.min() < gaps.max() <= 31)
    if data.dates == "excel" or (
        _EXCEL_DAYS[0] < low <= high < _EXCEL_DAYS[1] and (named or uneven)
    ):
        seconds = (numbers.where(numbers.between(0, 120_000)) * 86_400).round()
        form, times = "excel", pd.to_datetime(seconds, unit="s", origin=pd.Timestamp(_EXCEL_EPOCH))
    else:
        size = next((n for n in (1, 10**3, 10**6, 10**9) if high < n * _UNIX_SECONDS[1]), np.nan)
        spaced = named or (len(gaps) > 0 and gaps.min() >= 60 * size)
        if data.dates != "unix" and not (low > size * _UNIX_SECONDS[0] and spaced):
            return pd.Index(whole), None
        micro = (numbers.where(numbers.abs() < size * _UNIX_SECONDS[1]) * (1e6 / size)).round()
        form, times = "unix", pd.to_datetime(micro, unit="us", utc=bool(data.timezone))
    if not data.dates:
        reader.notes.append(
            f"Times are read as {form.capitalize()}'s: {label(numbers.max())} is "
            f"{time_label(times.max())}. If they are plain steps, write `frequency: 1`."
        )
    return pd.DatetimeIndex(times).rename(None), form


def _compact(whole: pd.Series[Any], data: DataSpec) -> list[str]:
    """As text, if they are dates with no separators, such as 20240331, 202403 or 2024033114."""
    known = whole.dropna().astype(str)
    digits = int(known.str.len().max()) if len(known) else 0
    # `astype(str)` would leave a missing number missing, where each must be some text.
    texts = whole.astype("string").fillna("?")
    if digits in (8, 10, 12, 14) and known.str.fullmatch(_COMPACT + r"(\d\d){0,3}").all():
        stamps = texts.str.ljust(14, "0")
        return [f"{s[:8]} {s[8:10]}:{s[10:12]}:{s[12:]}" if digits > 8 else s[:8] for s in stamps]
    if digits != 6:
        return []
    unit, last = _unit(data.time_column, data), known.str[4:].astype(int).max()
    are_days = known.str.fullmatch(_COMPACT.removeprefix("(19|20)")).all()
    if not known.str.fullmatch(r"(19[5-9]|20[0-6])\d(0[1-9]|[1-4]\d|5[0-3])").all() or (
        are_days and last > 12 and not unit
    ):
        is_dated = are_days and _DATE_NAME.search(data.time_column.lower())
        return [f"{s[:2]}-{s[2:4]}-{s[4:]}" for s in texts] if is_dated else []
    if not unit and last <= 12 and known.str[:4].nunique() == 1:
        raise InputError(
            f"data.frequency: {known.iloc[0]} may be a month, a week or a plain step. Write "
            "`frequency: monthly`, `frequency: weekly` or `frequency: 1`."
        )
    unit = unit or ("W{}" if last > 12 else "Q{}" if last == 4 else "{}")
    return [f"{text[:4]}-{unit.format(text[4:])}" for text in texts]


def joined_parts(columns: Sequence[pd.Series[Any]], data: DataSpec) -> tuple[Ints, pd.Index[Any]]:
    """Several columns as one of text, such as a date and a time of day."""
    codes, distinct = factorized(columns[0])
    if not len(distinct):
        return codes, distinct
    texts = np.array(list(map(part_of_time, distinct)), object)
    for column in columns[1:]:
        more, values = factorized(column)
        parts = np.array(list(map(part_of_time, values)), object)
        if len(parts) and parts[0].isdecimal() and len(texts) and not data.date_format:
            parts = np.array(_numbered(parts, texts[0], str(column.name), data), object)
        filled, pairs = (codes >= 0) & (more >= 0), codes * np.int64(len(parts)) + more
        codes = np.full(len(codes), -1)
        codes[filled], pairs = pd.factorize(pairs[filled])
        texts = texts[pairs // max(len(parts), 1)] + " " + parts[pairs % max(len(parts), 1)]
    return codes, pd.Index(texts)


def _numbered(numbers: Iterable[str], before: str, name: str, data: DataSpec) -> list[str]:
    """Write out what bare numbers are, after so much of a time."""
    count = len(re.findall(r"\d+|[^\W\d]{3,}", before))
    if count > 2 or (len(before) == 8 and before.isdecimal()):
        stated = Frequency.of(data.frequency or "hourly")
        minutes = stated.length // MINUTE if stated.unit == "elapsed" else 60
        return [part_of_day(int(one), minutes) if one.isdecimal() else one for one in numbers]
    if form := "{}" if count == 2 or len(data.time_columns) > 2 else _unit(name, data):
        return list(map(form.format, numbers))
    raise InputError(
        f"data.frequency: {name!r} may number months, quarters or weeks. Write "
        "`frequency: monthly`, `quarterly` or `weekly`."
    )


def part_of_day(number: int, minutes: int) -> str:
    """The time of a numbered hour; or the start of a shorter period, where those count from 1."""
    start = (number - 1) * minutes if 0 < minutes < 60 else 60 * number
    return f"{start // 60}:{start % 60:02}"


def part_of_time(value: Any) -> str:
    """Format a cell of a date column or a time-of-day column, so that the two can be joined."""
    if isinstance(value, dt.datetime):
        # Spreadsheets date a bare time of day to their first day.
        return str(value.time() if value.year <= 1900 else value.date())
    if isinstance(value, dt.timedelta):
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return label(value).strip()
