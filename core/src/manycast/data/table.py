"""Any library's table as a pandas frame with the spec's column names, and back again."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from typing import Any

import pandas as pd

from manycast.contract.calendar import time_label
from manycast.contract.datasets import Frames
from manycast.contract.errors import InputError, ValidationReport, label, suggest
from manycast.contract.spec import DataSpec
from manycast.registry.plugins import Registry


def as_table(table: object, what: str, data: DataSpec, registry: Registry) -> pd.DataFrame:
    """A named or dated index becomes a column."""
    frame = to_pandas(table, what, registry).copy(deep=False)
    if frame.empty:
        raise InputError(f"{what} has no rows.")
    if frame.attrs.get("numbered") is not True:
        frame = _with_index_as_columns(frame, data)
        frame.index = pd.RangeIndex(1, len(frame) + 1)
        frame.attrs = {"packed": frame.attrs.get("packed") is True}
    if what != "The table":
        frame.attrs["of"] = f" of {what.lower()}"
    frame.columns = pd.Index(_names(frame.columns, data))
    return frame


def _frames(table: object, what: str, registry: Registry) -> Frames:
    library, _, _ = type(table).__module__.partition(".")
    if library not in ("polars", "pyarrow", *registry.entries("frame")):
        raise InputError(
            f"{what} must be a pandas, Polars or Arrow table; got {type(table).__name__}."
        )
    frames: Frames = registry.get("frame", library, what)
    return frames


def to_pandas(table: object, what: str, registry: Registry) -> pd.DataFrame:
    """Convert a table of any library that a plugin knows. `what` names it in a message."""
    if isinstance(table, pd.Series):
        named = table.rename_axis("time") if table.index.names == [None] else table
        return named.reset_index(name="value" if table.name is None else table.name)
    if isinstance(table, pd.DataFrame):
        return table
    return _frames(table, what, registry).to_pandas(table)


def like(table: object, registry: Registry) -> Callable[[pd.DataFrame], Any] | None:
    """What turns a frame into the kind of table that the user gave. None for pandas."""
    if table is None or isinstance(table, pd.DataFrame | pd.Series | str | PathLike):
        return None
    return _frames(table, "The table", registry).like(table)


def header_key(name: str) -> str:
    """What is left of a column's name without case, stray spaces or underscores."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def _with_index_as_columns(table: pd.DataFrame, data: DataSpec) -> pd.DataFrame:
    index = table.index
    if isinstance(index, pd.DatetimeIndex | pd.PeriodIndex) and index.name is None:
        name = data.time_column or "time"
        if data.time or not any(map(pd.api.types.is_datetime64_any_dtype, table.dtypes)):
            table = table.rename_axis(name)
    levels = [name for name in table.index.names if name is not None and name not in table]
    return table.reset_index(levels) if levels else table


def _names(columns: Iterable[object], data: DataSpec) -> list[str]:
    """The spec's spelling of each header, unless two headers could be meant."""
    names = [
        time_label(name) if isinstance(name, pd.Timestamp) else label(name) for name in columns
    ]
    absent = {header_key(name): name for name in data.columns_named if name not in names}
    uses = Counter(map(header_key, names))
    spelling = {key: name for key, name in absent.items() if uses[key] == 1}
    return [
        name if name in data.columns_named else spelling.get(header_key(name), name.strip())
        for name in names
    ]


def require_columns(table: pd.DataFrame, wanted: Mapping[str, Sequence[str]], of: str) -> None:
    """Refuse a table that lacks columns named under `data`'s keys, or has one twice."""
    present, report = Counter(map(str, table.columns)), ValidationReport()
    for key, names in wanted.items():
        for name in names:
            if name not in present:
                hint = suggest(name, present)
                report.problems.append(f"data.{key}: {of} has no column {name!r}. {hint}")
            elif present[name] > 1:
                report.problems.append(
                    f"data.{key}: {of} has two columns named {name!r}. Rename one."
                )
    report.refuse()


def require_named(table: pd.DataFrame, data: DataSpec) -> None:
    """Refuse a table that lacks any of the columns that `data` names."""
    target = [data.target_column] if data.target and data.duplicates != "count" else []
    wanted = {"id": data.id or (), "time": data.time_columns, "target": target}
    covariates = {"known": data.known, "past": data.past, "static": data.static}
    require_columns(table, wanted | covariates, "the table")


def retyped(ids: pd.Index[Any], dtype: Any) -> pd.Index[Any]:
    """Return ids in another type if each still reads the same, as '7' does and '007' does not."""
    try:
        cast = ids.astype(dtype)
    except (ValueError, TypeError, OverflowError):
        return ids
    return cast if list(map(label, cast.unique())) == list(map(label, ids.unique())) else ids
