"""Numbers as people write them. The decimal mark is decided for a whole column, never by cell."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api import types

from manycast import DataSpec, Floats, Reader, label, listing
from manycast_files.parsing.columns import factorized, rows_of

# These mean "no value" only among numbers: as a label, NA is Namibia.
_NO_VALUE = re.compile(
    r"|na|n/a|n\.a\.?|nan|null|none|\\n|\?|\.{1,3}|#[a-z/0]+[!?]?|-+|:|[\[(][a-z]{1,3}[\])]"
)
# Eurostat's letters, and others in brackets. Those that could multiply or change the sign are none.
FLAG = r"(?:\s+(?!bn|[cd]r)[bcdefnprsuz]{1,3}|\s*[\[(][a-jl-z]{1,3}[\])]|\s*[*\u2020\u2021]+)"
"""A mark after a number that says how good it is, such as p for provisional."""
_FLAGGED = re.compile(rf"(.*[\d%:]){FLAG}")
_WORDS = {"true": 1.0, "false": 0.0, "inf": np.inf, "+inf": np.inf, "-inf": -np.inf}
_WORDS |= {"infinity": np.inf, "-infinity": -np.inf}
_DASHES = str.maketrans("\u2212\u2013\u2014\u2019", "---'")
_MONEY = (
    r"[a-z]{0,2}[$£¥\u20a0-\u20bf]|usd|eur|gbp|chf|jpy|cad|aud|inr|cny|[sdn][eko]k|pln|kr\.?|zł"
)
_PARTS = re.compile(
    rf"([(+\-\s]*)({_MONEY})?([(+\-\s]*)(\d[\d.,' ]*?|[.,]\d+)?(e[+-]?\d+)?"
    rf"\s*({_MONEY}|%)?([)\-\s]*)({_MONEY})?"
)
_GRAMMAR = {
    mark: re.compile(
        rf"(\d*|[1-9]\d{{0,2}}([{other}' ])\d{{3}}(?:\2\d{{3}})*|[1-9]\d?(?:,\d\d)+,\d{{3}})"
        rf"(?:[{mark}](\d*))?"
    )
    for mark, other in (".,", ",.")
}
_SAMPLED = 2_000
_EXACT_IN_SINGLE = np.float32, np.bool_, np.int8, np.uint8, np.int16, np.uint16


class _Cell(NamedTuple):
    point: float
    """Its value if the decimal mark is a point, or NaN."""
    comma: float
    unit: str = ""
    empty: bool = False
    flagged: bool = False


def _cell(value: object) -> _Cell:
    if not isinstance(value, str):
        number = float(value) if hasattr(value, "__float__") else np.nan
        return _Cell(number, number)
    text = unicodedata.normalize("NFKC", value).translate(_DASHES).strip().lower()
    if text in _WORDS or text.isdecimal():
        number = _WORDS[text] if text in _WORDS else float(text)
        return _Cell(number, number)
    if _NO_VALUE.fullmatch(text):
        return _Cell(np.nan, np.nan, empty=True)
    if len(text) > 60:
        return _Cell(np.nan, np.nan)
    if not (parts := _PARTS.fullmatch(text)):
        # A bare capital is more often a unit, as B is for billions.
        flagged = not re.search(r"\s[A-Z]+\s*$", value) and _FLAGGED.fullmatch(text)
        return _cell(flagged[1])._replace(flagged=True) if flagged else _Cell(np.nan, np.nan)
    lead, before, middle, digits, power, after, tail, last = parts.groups("")
    signs, unit = "".join(f"{lead}{middle}{tail}".split()), before or after or last
    if not digits:
        # A spreadsheet's accounting format shows zero as a currency sign and a dash.
        zero = 0.0 if signs == "-" and unit != "%" else np.nan
        return _Cell(zero, zero, unit)
    sign = {"": 1, "+": 1, "-": -1, "()": -1}.get(signs, np.nan) / (100 if unit == "%" else 1)
    values = []
    for grammar in _GRAMMAR.values():
        found = grammar.fullmatch(digits)
        whole = re.sub(r"\D", "", found[1]) if found else ""
        values.append(sign * float(f"0{whole}.{found[3] or 0}{power}") if found else np.nan)
    return _Cell(values[0], values[1], unit)


@dataclass(frozen=True, eq=False)
class _Column:
    """A column's distinct values, under each decimal mark."""

    codes: Any
    distinct: pd.Index[Any]
    values: Mapping[str, Floats]
    units: Sequence[str]
    empty: Any
    flagged: Any

    @classmethod
    def of(cls, column: pd.Series[Any], markers: Sequence[object] = ()) -> _Column:
        codes, distinct = factorized(column)
        cells = pd.DataFrame(map(_cell, distinct), columns=list(_Cell._fields))
        marked = np.isin([label(one).strip() for one in distinct], [label(one) for one in markers])
        values = {
            mark: np.where(marked, np.nan, cells[name].to_numpy(float))
            for mark, name in ((".", "point"), (",", "comma"))
        }
        empty = cells["empty"].to_numpy(bool) | marked
        flagged, units = cells["flagged"].to_numpy(bool) & ~empty, set(cells["unit"]) - {""}
        if units and (cells["unit"][flagged] == "").any():
            # Among pounds, 50 p is no provisional 50.
            units.add(str(distinct[flagged.argmax()]).split()[-1])
        return cls(codes, distinct, values, sorted(units), empty, flagged)

    @property
    def evidence(self) -> str | None:
        """The mark that more of its values need."""
        point, comma = (int((~np.isnan(values)).sum()) for values in self.values.values())
        return None if point == comma else "." if point > comma else ","

    @property
    def unclear(self) -> Any:
        """Which values, such as 1,234, read differently under each mark."""
        point, comma = self.values.values()
        return (point < comma) | (point > comma)

    def usual_mark(self, separator: str | None) -> str | None:
        """The mark that the file's own form settles, where each value could be read either way."""
        point, comma = (np.abs(values) for values in self.values.values())
        unclear = self.unclear
        has_comma, has_bare = point[unclear] > comma[unclear], (point[~unclear] > 0).any()
        # Whatever drops the decimals of a whole number drops trailing zeros too.
        is_padded = has_bare and (np.maximum(point, comma)[unclear] % 10 == 0).any()
        if has_comma.all() and (separator == "," or {"$", "£"} & set(self.units)):
            return "." if is_padded or not has_bare else None
        is_plain = not is_padded if separator == "," else not has_bare and separator != ";"
        return "." if is_plain and not has_comma.any() else None


def holds_numbers(
    column: pd.Series[Any], markers: Sequence[object] | None = None, share: float = 0.5
) -> bool:
    """Whether over this share of its distinct values are numbers, so that the rest are mistakes."""
    if types.is_numeric_dtype(column):
        return True
    # A file's text comes as categories only to save memory.
    from_file = column.attrs.get("numbered") or column.attrs.get("packed")
    labelled = isinstance(column.dtype, pd.CategoricalDtype) and not from_file
    if labelled or types.is_datetime64_any_dtype(column):
        return False
    values = _some(column).dropna().unique()[:_SAMPLED]
    cells = [_cell(value) for value in values if str(value).strip() not in (markers or ())]
    # Labels such as "12 B" look like flagged numbers, so those prove nothing.
    cells = [cell for cell in cells if not cell.flagged]
    read = sum(not (np.isnan(cell.point) and np.isnan(cell.comma)) for cell in cells)
    return read > share * sum(not cell.empty for cell in cells)


def _some(column: pd.Series[Any]) -> pd.Series[Any]:
    """Rows from all over a long column, unless they are all empty."""
    some = column.iloc[:: len(column) // (50 * _SAMPLED) + 1]
    return some if some.notna().any() else column


def as_number(value: object) -> set[float]:
    """What one cell could be."""
    return {number for number in _cell(value)[:2] if isinstance(number, float) and number == number}


def read_numbers(
    columns: Sequence[pd.Series[Any]],
    data: DataSpec,
    reader: Reader,
    narrow: bool = False,
) -> list[Floats]:
    """Columns of one origin, which settle the decimal mark for each other. A bad cell is NaN.

    With `narrow`, a column that single precision holds exactly comes in that.
    """
    markers = data.missing or ()
    parsed = [None if types.is_numeric_dtype(one) else _Column.of(one, markers) for one in columns]
    marks = {one.evidence for one in parsed if one} - {None}
    shared = data.decimal or (marks.pop() if len(marks) == 1 else None)
    numeric = [number for marker in markers for number in as_number(marker)]
    results = []
    for column, own in zip(columns, parsed, strict=True):
        if own is None:
            small = narrow and column.dtype in _EXACT_IN_SINGLE
            numbers = column.to_numpy(np.float32 if small else np.float64, na_value=np.nan)
        else:
            numbers = np.append(_values(column, own, shared, data, reader), np.nan)[own.codes]
        results.append(np.where(np.isin(numbers, numeric), np.nan, numbers) if numeric else numbers)
    return results


def _values(
    column: pd.Series[Any],
    own: _Column,
    shared: str | None,
    data: DataSpec,
    reader: Reader,
) -> Floats:
    def place(wanted: Any) -> str:
        rows = np.flatnonzero(np.append(wanted, False)[own.codes])
        return (
            f"Column {column.name!r}, {rows_of(column, rows)}: {own.distinct[own.codes[rows[0]]]!r}"
        )

    mark, unclear = own.evidence or shared or column.attrs.get("decimal"), own.unclear
    if mark is None and unclear.any():
        mark = own.usual_mark(column.attrs.get("separator"))
        if mark is None:
            reader.problems.append(
                f"{place(unclear)} may hold a decimal mark or a thousands separator. Say which "
                'mark the decimals have, with `decimal: "."` or `decimal: ","` under `data`.'
            )
        elif "," in str(own.distinct[unclear.argmax()]):
            example = unclear.argmax()
            read = f"{own.distinct[example]!r} as {label(float(own.values[mark][example]))}"
            reader.notes.append(f"Read {read}; `decimal` changes that.")
    values = own.values[mark or "."]
    if mark == "," or (mark and any("," in str(one) for one in own.distinct[:_SAMPLED])):
        reader.decimal = mark
    if (bad := np.isnan(values) & ~own.empty).any():
        as_labels = f" If it holds labels, add `categorical: [{column.name}]`."
        reader.problems.append(
            f"{place(bad)} is not a number{' like the others' if mark else ''}. Correct it, or "
            "list it under `missing` if it means that there is no value."
            + as_labels
            * (column.name in data.covariates)
        )
    if len(own.units) > 1:
        reader.problems.append(
            f"Column {column.name!r} mixes {listing(own.units)}. Write all its values in one unit."
        )
    elif own.units == ["%"]:
        reader.notes.append("Percentages are read as fractions: 12% is 0.12.")
    if own.flagged.any():
        reader.notes.append("Flags after numbers, such as p for provisional, are ignored.")
    if marks := [repr(text) for one in own.distinct[own.empty] if (text := str(one).strip())]:
        reader.notes.append(f"Taken as missing, not as zero: cells that hold {listing(marks)}.")
    return values
