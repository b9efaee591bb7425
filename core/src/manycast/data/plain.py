"""Core's own parser, for long tables with typed columns and ISO dates."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from manycast.contract.calendar import Ints
from manycast.contract.errors import InputError, label
from manycast.contract.panel import Floats
from manycast.contract.parsers import Parser, Reader
from manycast.contract.spec import DataSpec
from manycast.data.frequency import Frequency, calendar_of
from manycast.data.roles import find_time
from manycast.registry import Registry
from manycast.registry.plugins import install_hint

_ISO = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?)?"
_SIGN = r"(\W|usd|eur|gbp|chf|jpy|cad|aud|inr|cny|[sdn][eko]k|pln|kr|zł)*"
# Looser than what is read, so that such text is refused and not taken for labels.
_LOOKS = {
    "numbers": rf"{_SIGN}\d[\d.,' ]*(e[+-]?\d+)?{_SIGN}|true|false",
    "dates": r"\d{1,4}([-/.])\w+\1\d.*|\d{4}-[qw]?\d\d?",
    "clock times": r"(0 days )?\d\d?(:\d\d|\.\d\d\.\d\d).*",
}
_NUMERIC_OBJECTS = "floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty"
# Larger numbers may be dates: Excel's from 1950, Unix's, or ones such as 202403.
_LARGEST_FIRST_STEP = 18_264


def reader_of(registry: Registry) -> Reader:
    """Make a `Reader` with every installed parser."""
    parsers = [
        registry.get("parser", name, "data")() for name in sorted(registry.entries("parser"))
    ]
    return Reader(parsers=sorted(parsers, key=lambda parser: -parser.priority))


def _needs_parser(what: str) -> InputError:
    return InputError(
        f"{what} Core alone reads a row per series and time, with typed columns or dates such as "
        f"2024-03-31. The parser 'files' reads more. {install_hint('parser', 'files')}"
    )


class PlainParser(Parser):
    """Asked last. It refuses what it cannot read for certain, and names the plugin that can."""

    priority = -100

    def reshape(
        self, table: pd.DataFrame, data: DataSpec, reader: Reader
    ) -> tuple[pd.DataFrame, DataSpec]:
        if data.shape not in (None, "long") or isinstance(data.target, tuple):
            raise _needs_parser("data.shape: the table is wide.")
        try:
            return table, data.model_copy(update={"time": find_time(table, data, reader)})
        except InputError as error:
            raise (error if data.time else _needs_parser(str(error))) from None

    def holds(self, what: str, column: pd.Series[Any], missing: Sequence[object] | None) -> bool:
        if types.is_numeric_dtype(column):
            return what == "numbers"
        if column.dtype.kind == "M" or isinstance(column.dtype, pd.PeriodDtype):
            return what == "dates"
        if what == "numbers" and isinstance(column.dtype, pd.CategoricalDtype):
            return False
        texts = {label(value).strip().lower() for value in column.dropna().unique()[:2_000]}
        texts -= {"", "-", "na", "n/a", "nan", "null", *map(label, missing or ())}
        return 2 * sum(bool(re.fullmatch(_LOOKS[what], text)) for text in texts) > len(texts)

    def join(self, columns: Sequence[pd.Series[Any]], data: DataSpec) -> None:
        raise _needs_parser(f"data.time: the time is split over {', '.join(data.time_columns)}.")

    def times(
        self, values: pd.Index[Any], data: DataSpec, reader: Reader
    ) -> tuple[pd.Index[Any], None]:
        texts = pd.Series([label(value).strip() for value in values], dtype=object)
        if (are_iso := texts.str.fullmatch(_ISO)).all():
            with suppress(ValueError):
                return pd.DatetimeIndex(pd.to_datetime(texts, format="ISO8601")), None
        place = f"Column {data.time_column!r}: cannot read {texts[are_iso.argmin()]!r} as a time."
        if not texts.str.fullmatch(r"-?\d{1,18}").all():
            raise _needs_parser(place)
        steps = pd.Index(texts.astype(np.int64))
        are_steps = data.frequency and Frequency.of(data.frequency).unit == "integer"
        if are_steps or (
            steps.min() <= _LARGEST_FIRST_STEP and data.dates not in ("excel", "unix")
        ):
            return steps, None
        raise _needs_parser(f"{place} If it is a plain step, write `frequency: 1`.")

    def length(self, text: str) -> pd.DateOffset | None:
        return None if ":" in text else pd.DateOffset(days=1)

    def numbers(
        self, columns: Sequence[pd.Series[Any]], data: DataSpec, reader: Reader
    ) -> list[Floats]:
        for column in columns:
            if not types.is_numeric_dtype(column) and (
                types.infer_dtype(column.dropna().to_numpy()) not in _NUMERIC_OBJECTS
            ):
                raise _needs_parser(f"Column {column.name!r} is not typed as numbers.")
        markers = pd.to_numeric(pd.Series(data.missing or (), dtype=object), errors="coerce")
        read = (column.to_numpy(np.float64, na_value=np.nan) for column in columns)
        return [np.where(np.isin(one, markers), np.nan, one) for one in read]

    def periods(
        self,
        times: pd.DatetimeIndex,
        codes: Ints,
        series: Ints,
        target: Floats,
        data: DataSpec,
        reader: Reader,
    ) -> None:
        try:
            calendar_of(times, data.frequency)
        except InputError:
            raise _needs_parser(
                f"data.frequency: the rows are not dated by their periods ({data.frequency})."
            ) from None
