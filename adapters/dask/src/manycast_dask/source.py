"""A spec's Parquet table, known by its metadata alone."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pyarrow as pa
from pyarrow import dataset

from manycast import DataSpec, InputError, suggest
from manycast_files.columnar import headers_of, open_parquet


@dataclass(frozen=True)
class Source:
    """A Parquet table that has been opened, but not read."""

    data: DataSpec
    folder: Path
    table: dataset.Dataset

    @classmethod
    def of(cls, data: DataSpec, folder: Path) -> Source | None:
        """None unless it is Parquet that opens. The ordinary reader says what is wrong."""
        table = _opened(folder, data.path) if data.source in (None, "files") else None
        return None if table is None else cls(data, folder, table)

    @cached_property
    def rows(self) -> int:
        return int(self.table.count_rows())

    @property
    def width(self) -> int:
        """How many columns are read."""
        return len(set(self.data.columns_named)) if self.data.target else len(self.table.schema)

    def columns(self) -> dict[str, str]:
        """The table's name for each column that the spec names, if it can be read in parts."""
        data = self.data
        if not data.id or len(data.time_columns) != 1 or not isinstance(data.target, str):
            raise self._refusal("state `id`, and one column each as `time` and `target`")
        if data.frequency and data.duplicates != "refuse":
            raise self._refusal("add up the rows of each period first, and remove `duplicates`")
        if data.successors or not all(isinstance(one, str) for one in data.exclude):
            raise self._refusal("remove `successors`, and mark rows for `exclude` by a column")
        if data.where:
            raise self._refusal("save the rows that you want as a table, and remove `where`")
        found = headers_of(self.table.schema, data.columns_named)
        if absent := [name for name in data.columns_named if name not in found]:
            hint = suggest(absent[0], self.table.schema.names)
            raise InputError(f"data: the table has no column {absent[0]!r}. {hint}")
        time, target = (
            self.table.schema.field(found[one]).type for one in (data.time_column, data.target)
        )
        if not (pa.types.is_timestamp(time) or pa.types.is_date(time) or pa.types.is_integer(time)):
            raise self._refusal(f"save {data.time_column!r} as dates, times or whole numbers")
        if not any(is_a(target) for is_a in _NUMBERS):
            raise self._refusal(f"save {data.target!r} as numbers")
        return found

    def future(self) -> tuple[dataset.Dataset, dict[str, str]] | None:
        """The future table, and its name for each column that it has."""
        if not self.data.future:
            return None
        if (table := _opened(self.folder, self.data.future)) is None:
            raise self._refusal(f"its `future`, {self.data.future}, must be Parquet that exists")
        found = headers_of(table.schema, self.data.columns_named)
        if absent := [name for name in self.data.id or () if name not in found]:
            raise InputError(f"data.id: the future table has no column {absent[0]!r}.")
        return table, found

    def _refusal(self, way_out: str) -> InputError:
        return InputError(
            f"data: {self.data.path} is too large for one process, so it is read in parts. For "
            f"that, {way_out}."
        )


_NUMBERS = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean


def _opened(folder: Path, name: str | None) -> dataset.Dataset | None:
    path = (folder / Path(name or "").expanduser()).absolute()
    if not name or not (path.is_dir() or path.suffix.lower() in (".parquet", ".pq")):
        return None
    try:
        return open_parquet(path)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except MemoryError:
        raise
    except (OSError, ValueError, pa.ArrowException):
        return None
