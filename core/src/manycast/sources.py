"""Newer tables for a saved run: as frames, as files, or through a spec that says where they are."""

from __future__ import annotations

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import pandas as pd
from pandas.api.types import is_integer_dtype

from manycast.data.columns import retyped
from manycast.data.read import open_source, read_file, table_of
from manycast.registry import Registry
from manycast.sections import inputs_of
from manycast.spec import DataSpec, Spec
from manycast.spec_file import read_spec


@dataclass(frozen=True)
class Sources:
    """A saved run may be a stranger's, so only the user's own spec names a source or an output."""

    table: object
    future: object
    spec: Spec | None = None
    folder: Path = Path()

    @classmethod
    def of(cls, table: object, future: object) -> Sources:
        table, future = (
            Path(one) if isinstance(one, str | PathLike) else one for one in (table, future)
        )
        if not (isinstance(table, Path) and table.suffix.lower() in (".yaml", ".yml")):
            return cls(table, future)
        spec, folder = read_spec(table)
        if future is None and spec.data.future:
            future = folder / spec.data.future
        return cls(table, future, spec, folder)

    @property
    def files(self) -> list[Path]:
        own = inputs_of(self.spec, self.folder) if self.spec else []
        return [one for one in (self.table, self.future, *own) if isinstance(one, Path)]

    def read(self, data: DataSpec, like: pd.DataFrame, registry: Registry) -> tuple[object, object]:
        """`data` is the run's, and `like` its forecast."""
        table, future = self.table, self.future
        if self.spec:
            table = table_of(open_source(self.spec.data, registry), data, self.folder)
            table = _with_ids_like(table, like, data)
            data = data.model_copy(update=self.spec.data.model_extra)
        elif isinstance(table, Path):
            table = _with_ids_like(read_file(table, data, registry, Path()), like, data)
        if isinstance(future, Path):
            future = _with_ids_like(read_file(future, data, registry, Path(), True), like, data)
        return table, future


def _with_ids_like(table: pd.DataFrame, like: pd.DataFrame, data: DataSpec) -> pd.DataFrame:
    """A text file's ids as whole numbers, where the run's were."""
    for name in data.id or ():
        if name in table and is_integer_dtype(like[name]) and table[name].dtype != like[name].dtype:
            table[name] = retyped(pd.Index(table[name].astype(object)), like[name].dtype)
    return table
