"""A forecast's columns as SQL types, and as values that any driver takes."""

import datetime as dt
import re
from dataclasses import dataclass
from typing import Any

import pandas as pd
import sqlalchemy as sa
from sqlalchemy.dialects import mysql

_TYPES: dict[str, sa.types.TypeEngine[Any]] = {
    "text": sa.Text(),
    "flags": sa.Boolean(),
    "whole numbers": sa.BigInteger(),
    "numbers": sa.Double(),
    "dates": sa.Date(),
    "times": sa.DateTime(),
    "zoned times": sa.DateTime(timezone=True),
}
_MYSQL_TYPES: dict[str, sa.types.TypeEngine[Any]] = {
    **_TYPES,
    # The default collation takes `a` and `A` for one id, and the default encoding may lack letters.
    "text": mysql.TEXT(charset="utf8mb4", collation="utf8mb4_bin"),
    "times": mysql.DATETIME(fsp=6),
    "zoned times": mysql.TIMESTAMP(fsp=6),
}
_MYSQL_TIMESTAMPS = 1, 2**31 - 1  # seconds since 1970, which end in January 2038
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
_SINGLE_PRECISION = {"mysql": r"FLOAT", "duckdb": r"FLOAT", "postgresql": r"REAL", "mssql": r"REAL"}
_MOST_ROUNDING = 0.001


def rounds_unasked(sql_type: str, backend: str) -> bool:
    """Whether the type cuts a double short, other than to a stated number of decimals."""
    if backend == "sqlite":  # it ignores a declared precision
        return False
    single = backend in _SINGLE_PRECISION and re.match(_SINGLE_PRECISION[backend], sql_type)
    return bool(single or re.search(r"INT(EGER)?\b", sql_type) or _decimals(sql_type) == 0)


def _decimals(sql_type: str) -> int | None:
    """The decimals that a type such as DECIMAL(10, 2) keeps, if it limits them."""
    stated = re.match(r"(?:NUMERIC|NUMBER|DECIMAL|DOUBLE)\(\d+(?:, ?(-?\d+))?\)", sql_type)
    return max(int(stated[1] or 0), 0) if stated else None


def _decimals_of_a_second(sql_type: str, backend: str) -> int:
    if stated := re.search(r"\((\d)\)", sql_type):
        return int(stated[1])
    return 0 if backend == "mysql" else {"TIMESTAMP_S": 0, "TIMESTAMP_MS": 3}.get(sql_type, 6)


@dataclass(frozen=True)
class Stored:
    """One column, ready to insert."""

    kind: str
    values: list[Any]
    backend: str

    @classmethod
    def of(cls, column: "pd.Series[Any]", backend: str) -> "Stored":
        if isinstance(column.dtype, pd.CategoricalDtype):
            column = column.astype(object)
        if isinstance(column.dtype, pd.PeriodDtype):
            within_days = column.dtype.freq.rule_code in ("h", "min", "s", "ms")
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
            first, last = _MYSQL_TIMESTAMPS
            held = backend != "mysql" or all(first <= one.timestamp() <= last for one in present)
            kind = "zoned times" if held else "text"
        plain: Any = {"flags": bool, "whole numbers": int, "numbers": float}.get(kind, str)
        # SQLite has no type for times: its date functions read ISO text.
        if backend != "sqlite" and kind == "dates":
            return cls(kind, values, backend)
        if backend != "sqlite" and kind.endswith("times"):
            plain = _plain_time
        return cls(kind, [None if value is None else plain(value) for value in values], backend)

    @property
    def sql_type(self) -> "sa.types.TypeEngine[Any]":
        return (_MYSQL_TYPES if self.backend == "mysql" else _TYPES)[self.kind]

    def fits(self, sql_type: str) -> bool:
        """Whether a column of this type takes the values as they are, as a DATE does not 14:30."""
        holds = next((kinds for key, kinds in _HOLDS.items() if re.search(key, sql_type)), None)
        present = [value for value in self.values if value is not None]
        if holds is None or not present:
            return True
        if self.backend == "sqlite":
            return self.kind in holds or (
                self.kind.endswith(("dates", "times")) and "dates" in holds
            )
        if self.backend == "mysql" and sql_type.startswith("TIMESTAMP"):
            holds = holds | {"zoned times"}
        if self.kind == "times" and holds == {"dates"}:
            return all(value.time() == dt.time() for value in present)
        if self.kind not in holds:
            return False
        if self.kind.endswith("times") and "text" not in holds:
            finest = 10 ** max(6 - _decimals_of_a_second(sql_type, self.backend), 0)
            return all(value.microsecond % finest == 0 for value in present)
        if self.kind == "whole numbers" and re.match(r"DOUBLE|FLOAT|REAL", sql_type):
            bits = 24 if rounds_unasked(sql_type, self.backend) else 53
            return all(abs(value) <= 2**bits for value in present)
        if self.kind == "numbers" and rounds_unasked(sql_type, self.backend):
            return all(value.is_integer() and abs(value) <= 2**24 for value in present)
        return True

    def survives_rounding(self, sql_type: str) -> bool:
        """Whether a type's stated decimals change the numbers by at most 0.1% of their size."""
        decimals = None if self.backend == "sqlite" else _decimals(sql_type)
        if decimals is None:
            return True
        numbers = pd.Series(self.values, dtype=float)
        error = (numbers.round(decimals) - numbers).abs().sum()
        return bool(error <= _MOST_ROUNDING * numbers.abs().sum())

    def into(self, sql_type: str) -> "Stored":
        """The column as one of this type takes it. In text, MySQL's drivers would drop a zone."""
        if self.backend == "mysql" and self.kind == "zoned times" and "TIMESTAMP" not in sql_type:
            return Stored("text", [value and str(value) for value in self.values], self.backend)
        return self


def _plain_time(value: Any) -> Any:
    time = pd.Timestamp(value)
    # In UTC, so that no driver has to tell the two 02:30s of a clock change apart.
    return (time.tz_convert("UTC") if time.tzinfo else time).to_pydatetime()
