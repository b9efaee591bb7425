"""Tables of other libraries, such as Polars: in as pandas, and back out as they came."""

from __future__ import annotations

from collections.abc import Callable
from os import PathLike
from typing import Any

import pandas as pd

from manycast.contract.datasets import Frames
from manycast.contract.errors import InputError
from manycast.registry.plugins import Registry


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
