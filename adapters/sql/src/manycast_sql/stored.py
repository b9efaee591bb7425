"""A forecast's columns as SQL types, and as values that any driver takes."""

import re
from dataclasses import dataclass
from typing import Any

import pandas as pd
import sqlalchemy as sa

_TYPES: dict[str, sa.types.TypeEngine[Any]] = {
    "text": sa.Text(),
    "flags": sa.Boolean(),
    "whole numbers": sa.BigInteger(),
    "numbers": sa.Double(),
    "dates": sa.Date(),
    "times": sa.DateTime(),
    "zoned times": sa.DateTime(timezone=True),
}
_INFERRED = {
    "boolean": "flags",
    "integer": "whole numbers",
    "floating": "numbers",
    "mixed-integer-float": "numbers",
    "date": "dates",
    "datetime": "times",
}
# What an existing column holds without changing it, by its SQL type. The first match counts.
_HOLDS = {
    r"CHAR|TEXT": {"text", "whole numbers", "dates", "times", "zoned times"},
    r"WITH TIME ZONE|OFFSET": {"zoned times"},
    r"TIMESTAMP|DATETIME": {"times", "dates"},
    r"DATE": {"dates"},
    r"INT(EGER)?\b": {"whole numbers", "flags"},
    r"DOUBLE|FLOAT|REAL|NUMERIC|DECIMAL": {"numbers", "whole numbers"},
}


@dataclass(frozen=True)
class Stored:
    """One column, ready to insert."""

    kind: str
    values: list[Any]

    @classmethod
    def of(cls, column: "pd.Series[Any]", backend: str) -> "Stored":
        if isinstance(column.dtype, pd.CategoricalDtype):
            column = column.astype(object)
        if isinstance(column.dtype, pd.PeriodDtype):
            within_days = column.dtype.freq.name.lstrip("0123456789") in ("h", "min", "s", "ms")
            column = column.dt.start_time if within_days else column.dt.start_time.dt.date
        pairs = zip(column.tolist(), column.isna().tolist(), strict=True)
        values: list[Any] = [None if absent else value for value, absent in pairs]
        present = [value for value in values if value is not None]
        kind = _INFERRED.get(pd.api.types.infer_dtype(present), "text")
        if column.dtype.kind == "f":
            kind = "numbers"
        elif kind == "whole numbers" and not -(2**63) <= min(present) <= max(present) < 2**63:
            kind = "text"
        elif kind == "times" and present[0].tzinfo:
            kind = "zoned times"
        plain: Any = {"flags": bool, "whole numbers": int, "numbers": float}.get(kind, str)
        # SQLite has no type for times: its date functions read ISO text.
        if backend != "sqlite" and kind == "dates":
            return cls(kind, values)
        if backend != "sqlite" and kind.endswith("times"):
            plain = _plain_time
        return cls(kind, [None if value is None else plain(value) for value in values])

    @property
    def sql_type(self) -> "sa.types.TypeEngine[Any]":
        return _TYPES[self.kind]

    def fits(self, sql_type: str, backend: str) -> bool:
        """Whether a column of this type takes the values as they are, as a DATE does not 14:30."""
        holds = next((kinds for key, kinds in _HOLDS.items() if re.search(key, sql_type)), None)
        if holds is None or self.kind in holds or all(value is None for value in self.values):
            return True
        if backend == "sqlite":
            return self.kind.endswith(("dates", "times")) and "dates" in holds
        if self.kind == "times" and "dates" in holds:
            return all(not value or value.time() == value.min.time() for value in self.values)
        return False


def _plain_time(value: Any) -> Any:
    time = pd.Timestamp(value)
    # In UTC, so that no driver has to tell the two 02:30s of a clock change apart.
    return (time.tz_convert("UTC") if time.tzinfo else time).to_pydatetime()
