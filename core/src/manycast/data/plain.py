"""Core's own parser, for tidy tables: long ones, with typed columns and ISO dates."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from manycast.contract.errors import label
from manycast.contract.panel import Floats
from manycast.contract.parsers import Parser, Reader
from manycast.contract.spec import DataSpec
from manycast.data.table import require_named
from manycast.data.tidy import needs_parser, tidy_grid
from manycast.registry.plugins import Registry

_ISO = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?)?"
_SIGN = r"(\W|usd|eur|gbp|chf|jpy|cad|aud|inr|cny|[sdn][eko]k|pln|kr|zł)*"
# Looser than what is read, so that such text is refused and not taken for labels.
_LOOKS = {
    "numbers": rf"{_SIGN}\d[\d.,' ]*(e[+-]?\d+)?{_SIGN}|true|false",
    "dates": r"\d{1,4}([-/.])\w+\1\d.*|\d{4}-[qw]?\d\d?",
    "clock times": r"(0 days )?\d\d?(:\d\d|\.\d\d\.\d\d).*",
}
_TIMES = r"ds|date|time|timestamp|datetime|t|step|period|year|quarter|month|week|day"
_IDS = r"unique_id|id|item_id|series|series_id"
_NUMERIC_OBJECTS = "floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty"
# Larger numbers may be dates: Excel's from 1950, Unix's, or ones such as 202403.
_LARGEST_FIRST_STEP = 18_264


def reader_of(registry: Registry) -> Reader:
    """Make a `Reader` with every installed parser."""
    parsers = [kind() for _, kind in sorted(registry.get_all("parser", "data").items())]
    return Reader(parsers=sorted(parsers, key=lambda parser: -parser.priority))


class PlainParser(Parser):
    """Asked last. It refuses what it cannot read for certain, and names the plugin that can."""

    priority = -100
    grid = staticmethod(tidy_grid)

    def roles(self, table: pd.DataFrame, data: DataSpec, reader: Reader) -> DataSpec:
        if data.shape not in (None, "long") or tuple in (type(data.target), type(data.time)):
            raise needs_parser("data: the table is wide, or its time is split over columns.")
        require_named(table, data)
        free = [name for name in table.dropna(axis=1, how="all") if name not in data.columns_named]
        dated = [name for name in free if reader.holds("dates", table[name])]
        time = data.time_column or _only("time", dated, _named(free, _TIMES))
        ids = _named(free, _IDS)[:1]
        free = [name for name in free if name not in (time, *ids)]
        numeric = [name for name in free if reader.holds("numbers", table[name], data.missing)]
        target = data.target or _only("target", _named(free, "y|target|value"), numeric, free)
        if data.id is None and not (ids and not table.duplicated([*ids, time]).any()):
            labels = [name for name in free if name not in (*numeric, target)]
            if any(reader.holds("clock times", table[name]) for name in labels):
                raise needs_parser("data.time: the time of day is in a column of its own.")
            ids = _fewest_ids(table, ids + labels, time)
        ids = ids if data.id is None else list(data.id)
        return data.model_copy(update={"id": tuple(ids), "time": time, "target": target})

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

    def times(
        self, values: pd.Index[Any], data: DataSpec, reader: Reader
    ) -> tuple[pd.Index[Any], None]:
        texts = pd.Series([label(value).strip() for value in values], dtype=object)
        if (are_iso := texts.str.fullmatch(_ISO)).all():
            with suppress(ValueError):
                return pd.DatetimeIndex(pd.to_datetime(texts, format="ISO8601")), None
        place = f"Column {data.time_column!r}: cannot read {texts[are_iso.argmin()]!r} as a time."
        if not texts.str.fullmatch(r"-?\d{1,18}").all():
            raise needs_parser(place)
        steps = pd.Index(texts.astype(np.int64))
        are_steps = (data.frequency or "").isdecimal()
        if are_steps or (
            steps.min() <= _LARGEST_FIRST_STEP and data.dates not in ("excel", "unix")
        ):
            return steps, None
        raise needs_parser(f"{place} If it is a plain step, write `frequency: 1`.")

    def length(self, text: str) -> pd.DateOffset | None:
        return None if ":" in text else pd.DateOffset(days=1)

    def numbers(
        self, columns: Sequence[pd.Series[Any]], data: DataSpec, reader: Reader
    ) -> list[Floats]:
        for column in columns:
            if not types.is_numeric_dtype(column) and (
                types.infer_dtype(column.dropna().to_numpy()) not in _NUMERIC_OBJECTS
            ):
                raise needs_parser(f"Column {column.name!r} is not typed as numbers.")
        markers = pd.to_numeric(pd.Series(data.missing or (), dtype=object), errors="coerce")
        read = (column.to_numpy(np.float64, na_value=np.nan) for column in columns)
        return [np.where(np.isin(one, markers), np.nan, one) for one in read]


def _named(columns: Sequence[Any], pattern: str) -> list[str]:
    return [name for name in columns if re.fullmatch(pattern, name, re.IGNORECASE)]


def _only(key: str, *guesses: Sequence[Any]) -> str:
    for guess in guesses:
        if len(guess) == 1:
            return str(guess[0])
    raise needs_parser(f"data.{key}: cannot tell which column is the {key}. Name it in the spec.")


def _fewest_ids(table: pd.DataFrame, labels: list[Any], time: str) -> list[str]:
    """Drop the columns that the others settle, as a store settles its region."""
    series = len(table[labels].drop_duplicates())
    for name in labels[::-1]:
        rest = [other for other in labels if other != name]
        if (len(table[rest].drop_duplicates()) if rest else 1) == series:
            labels = rest
        elif table.duplicated([*rest, time]).sum() == table.duplicated([*labels, time]).sum():
            raise needs_parser(f"data.id: {name!r} may tell series apart. Name the `id` columns.")
    return labels
