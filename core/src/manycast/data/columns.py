"""One column at a time: numbers, labels, ids and times."""

from __future__ import annotations

import datetime as dt
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from manycast.calendar import Ints
from manycast.errors import InputError, counted
from manycast.panel import Floats

# These mean "no value" only among numbers: as a label, NA is Namibia.
_NO_NUMBER = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none"})
_FLAGS = {"true": "1", "false": "0"}
_FORMATTED_NUMBER = r"[\s(+$€£¥-]*\d[\d.,'\s]*[%$€£¥)]*"
_OFFSET = r"(?<=\d:\d\d)(:\d\d(?:\.\d+)?)?\s?(?:Z|[+-]\d\d(?::?\d\d)?)$"


def label(value: object) -> str:
    """A value as text, with 7.0 and 7 alike: one empty cell makes a column of 7s into floats."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def _first_row(codes: Ints, wanted: Any) -> int:
    """The first row, counted from 1, whose code is among those that `wanted` marks."""
    return int(np.append(wanted, False)[codes].argmax()) + 1


def _parse_numbers(distinct: pd.Index[Any]) -> tuple[Floats, Any]:
    """Each value as a number, and whether it is neither a number nor a mark for none."""
    text = pd.Series(distinct.astype(str)).str.strip().str.lower().replace(_FLAGS)
    parsed = pd.to_numeric(text, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    return parsed, np.isnan(parsed) & ~text.isin(_NO_NUMBER).to_numpy()


def holds_numbers(column: pd.Series[Any]) -> bool:
    """Whether most of a column's distinct values are numbers, so that the rest are mistakes."""
    if types.is_numeric_dtype(column):
        return True
    if isinstance(column.dtype, pd.CategoricalDtype) or types.is_datetime64_any_dtype(column):
        return False
    distinct = pd.Index(column.dropna().unique())
    parsed, unreadable = _parse_numbers(distinct)
    # $1,234 is not read, but it is no label either.
    formatted = unreadable & np.asarray(distinct.astype(str).str.fullmatch(_FORMATTED_NUMBER), bool)
    return bool((~np.isnan(parsed) | formatted).sum() > (unreadable & ~formatted).sum())


def to_numbers(column: pd.Series[Any], way_out: str = "") -> Floats:
    if types.is_numeric_dtype(column):
        return column.to_numpy(np.float64, na_value=np.nan)
    codes, distinct = pd.factorize(column)
    parsed, unreadable = _parse_numbers(pd.Index(distinct))
    if unreadable.any():
        raise InputError(
            f"Column {column.name!r}, data row {_first_row(codes, unreadable)}: "
            f"{distinct[unreadable.argmax()]!r} is not a number. "
            f"Write numbers as 1234.5, and leave unknown cells empty.{way_out}"
        )
    numbers: Floats = np.append(parsed, np.nan)[codes]
    return numbers


def to_codes(column: pd.Series[Any]) -> tuple[Floats, tuple[str, ...]]:
    """Each row's index into the sorted labels, NaN for an empty cell; and the labels."""
    codes, distinct = pd.factorize(column)
    texts = [label(value) for value in distinct]
    labels = tuple(sorted(set(texts) - {""}))
    index = {text: code for code, text in enumerate(labels)}
    return np.array([*(index.get(text, np.nan) for text in texts), np.nan])[codes], labels


def to_id_codes(column: pd.Series[Any]) -> tuple[Ints, pd.Index[Any]]:
    """Each row's index into the sorted distinct ids, and those ids. An empty one is ''."""
    codes, distinct = pd.factorize(column, sort=True)
    if (codes >= 0).all() and not types.infer_dtype(np.asarray(distinct)).startswith("mixed"):
        return codes.astype(np.int64), pd.Index(distinct)
    texts = np.array([*map(label, distinct), *([""] if (codes < 0).any() else [])], object)
    merged, names = pd.factorize(texts, sort=True)
    return merged[codes].astype(np.int64), pd.Index(names)


def retyped(ids: pd.Index[Any], dtype: Any) -> pd.Index[Any]:
    """Ids in another type if each still reads the same, as '7' does and '007' does not."""
    try:
        cast = ids.astype(dtype)
    except (ValueError, TypeError, OverflowError):
        return ids
    return cast if list(map(label, cast.unique())) == list(map(label, ids.unique())) else ids


@dataclass(frozen=True)
class Times:
    """A time column, as an index into its sorted distinct times."""

    codes: Ints
    distinct: pd.Index[Any]
    """Whole numbers or timestamps."""
    style: Any
    """The type in which the user holds times: a dtype, or `datetime.date`."""

    def styled(self, times: pd.Index[Any]) -> pd.Index[Any]:
        """Times from the calendar, in the user's own type."""
        if not isinstance(times, pd.DatetimeIndex):
            narrowed = times.astype(self.style)
            return narrowed if (narrowed == times).all() else times
        if self.style is dt.date:
            return pd.Index(times.date)
        if isinstance(self.style, pd.PeriodDtype):
            return pd.PeriodIndex(times, dtype=self.style)
        try:
            return times.astype(self.style)
        except pd.errors.OutOfBoundsDatetime:
            return times


def to_times(column: pd.Series[Any]) -> Times:
    codes, found = pd.factorize(column)
    if (codes < 0).any():
        raise InputError(
            f"Column {column.name!r}, data row {(codes < 0).argmax() + 1}: the time is empty "
            f"({counted(int((codes < 0).sum()), 'row')} in all). Fill it in or remove the row."
        )
    distinct = pd.Index(np.asarray(found) if isinstance(found, pd.CategoricalIndex) else found)
    style: Any = distinct.dtype
    if isinstance(distinct, pd.PeriodIndex):
        times, bad = distinct.to_timestamp(), np.zeros(len(distinct), bool)
    else:
        times, bad = _parse_times(distinct)
        if types.infer_dtype(distinct) == "date" and distinct.dtype == object:
            style = dt.date
        elif style.kind not in "iufM":
            style = times.dtype
    if bad.any():
        raise InputError(
            f"Column {column.name!r}, data row {_first_row(codes, bad)}: "
            f"{distinct[int(bad.argmax())]!r} is not a time that manycast reads. "
            "Write dates as 2024-03-31, times as 2024-03-31 14:30, or steps as whole numbers."
        )
    merged, ordered = pd.factorize(times, sort=True)
    return Times(merged[codes].astype(np.int64), pd.Index(ordered), style)


def holds_dates(column: pd.Series[Any]) -> bool:
    if isinstance(column.dtype, pd.PeriodDtype):
        return True
    times, bad = _parse_times(pd.Index(column.dropna().head(100).unique()))
    return isinstance(times, pd.DatetimeIndex) and len(times) > 0 and bool(bad.mean() < 0.5)


def _parse_times(distinct: pd.Index[Any]) -> tuple[Any, Any]:
    """Whole numbers or timestamps, and which values are neither."""
    if distinct.dtype.kind == "M":
        return pd.DatetimeIndex(distinct), np.zeros(len(distinct), bool)
    if types.is_integer_dtype(distinct):
        return pd.Index(distinct.to_numpy(np.int64)), np.zeros(len(distinct), bool)
    numbers, _ = _parse_numbers(distinct)
    if np.isfinite(numbers).sum() > len(numbers) / 2:
        bad = ~(np.abs(numbers) < 2**53) | (numbers != np.floor(numbers))
        return pd.Index(np.where(bad, 0, numbers).astype(np.int64)), bad
    text = pd.Series(distinct.astype(str)).str.strip()
    local = text.str.replace(_OFFSET, r"\1", regex=True)
    wall = pd.DatetimeIndex(pd.to_datetime(local, format="ISO8601", errors="coerce"))
    has_offset = (local != text).to_numpy()
    if wall.hasnans or not has_offset.any():
        return wall, wall.isna()
    instants = pd.DatetimeIndex(pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True))
    bad = instants.isna() | ~has_offset
    offsets = (wall - instants.tz_localize(None)).unique()
    # An offset names no zone, and next season's may differ. So days are read as local dates.
    if (wall - wall.normalize()).nunique() == 1:
        return wall, bad
    if len(offsets) == 1 and not bad.any():
        return instants.tz_convert(dt.timezone(offsets[0].to_pytimedelta())), bad
    return instants, bad
