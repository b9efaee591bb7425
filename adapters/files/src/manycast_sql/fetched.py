"""A driver's values as a column. Left to pandas, 2**53 + 1 beside a NULL would be rounded."""

import datetime as dt
from collections.abc import Sequence
from decimal import Decimal
from typing import Any
from uuid import UUID

import pandas as pd


def to_column(values: Sequence[Any], exact: bool | None) -> "pd.Series[Any]":
    """`exact` says whether the column holds ids or labels, and is None if that is not known."""
    present = [value for value in values if value is not None]
    kinds = set(map(type, present))
    if kinds == {bool}:
        return pd.Series(values, dtype=bool if len(present) == len(values) else "boolean")
    if kinds == {int}:
        return _integers(values, present)
    if kinds == {Decimal} and exact is not False:
        if all(value.is_finite() and value.as_tuple().exponent >= 0 for value in present):
            return _integers([None if value is None else int(value) for value in values], present)
        if exact:
            return _text(values)
    if kinds <= {int, float, Decimal} and not (exact and kinds != {float}):
        return pd.Series(values, dtype="float64")
    if kinds == {dt.datetime}:
        return _times(values, present)
    if kinds == {UUID}:
        return _text(values)
    if kinds and kinds <= {bytes, memoryview}:
        return _text([None if value is None else value.hex() for value in values])
    return pd.Series(values, dtype=object)


def _text(values: Sequence[Any]) -> "pd.Series[Any]":
    return pd.Series([None if value is None else str(value) for value in values], dtype=object)


def _integers(values: Sequence[Any], present: Sequence[Any]) -> "pd.Series[Any]":
    if not -(2**63) <= min(present) <= max(present) < 2**63:
        return _text(values)
    return pd.Series(values, dtype="int64" if len(present) == len(values) else "Int64")


def _times(values: Sequence[Any], present: Sequence[dt.datetime]) -> "pd.Series[Any]":
    zone = present[0].tzinfo
    if zone is None:
        return pd.Series(values, dtype="datetime64[us]")
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)
    if name is None and len({value.utcoffset() for value in present}) > 1:
        # Offsets name no zone. Core has a rule for them in text, which keeps local days whole.
        return _text(values)
    utc = [value and value.astimezone(dt.UTC).replace(tzinfo=None) for value in values]
    instants = pd.DatetimeIndex(pd.Series(utc, dtype="datetime64[us]"), tz="UTC")
    return pd.Series(instants.tz_convert(name or zone))
