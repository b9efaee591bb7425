"""Tables of other libraries, such as Polars: in as pandas, and back out as they came."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any

import pandas as pd

from manycast.errors import InputError

if TYPE_CHECKING:
    from manycast.registry import Registry


@dataclass(frozen=True)
class Frames:
    to_pandas: Callable[[Any], pd.DataFrame]
    like: Callable[[Any], Callable[[pd.DataFrame], Any]]
    """From one of the library's tables, a function that makes others with its columns' types."""


def _frames(table: object, what: str, registry: Registry) -> Frames:
    library, _, _ = type(table).__module__.partition(".")
    if library not in ("polars", "pyarrow", *registry.entries("frame")):
        raise InputError(
            f"{what} must be a pandas, Polars or Arrow table; got {type(table).__name__}."
        )
    frames: Frames = registry.get("frame", library, what)
    return frames


def to_pandas(table: object, what: str, registry: Registry) -> pd.DataFrame:
    return (
        table
        if isinstance(table, pd.DataFrame)
        else _frames(table, what, registry).to_pandas(table)
    )


def like(table: object, registry: Registry) -> Callable[[pd.DataFrame], Any] | None:
    """What turns a frame into the kind of table that the user gave. None for pandas."""
    if table is None or isinstance(table, pd.DataFrame | str | PathLike):
        return None
    return _frames(table, "The table", registry).like(table)
