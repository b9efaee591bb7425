"""Reading a file into a table, by its suffix."""

import json
import lzma
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated
from zipfile import BadZipFile

import pandas as pd
import pyarrow as pa
from pyarrow import feather
from pydantic import AfterValidator, ConfigDict, Field, StrictInt

from manycast import Dataset, InputError, Url, as_path, suggest
from manycast_files.cell_range import CellRange
from manycast_files.columnar import as_frame, parquet_files, read_parquet, refuse_tables_above
from manycast_files.delimited import read_delimited
from manycast_files.layout import Hints
from manycast_files.remote.url import on_this_machine
from manycast_files.text import PACKED, read_text
from manycast_files.workbook import read_workbook

_DELIMITED = ".csv", ".tsv", ".tab", ".txt"
_JSON = ".jsonl", ".ndjson", ".json"
_WORKBOOKS = ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"
_ARROW = ".arrow", ".feather", ".ipc"
_DAMAGE = OSError, ValueError, EOFError, BadZipFile, lzma.LZMAError, pa.ArrowException
_RowNumber = Annotated[StrictInt, Field(ge=0, le=10_000)]


def _checked(cells: str) -> str:
    CellRange.of(cells)
    return cells


class File(Dataset):
    """A text, Excel, Parquet or Arrow file."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    path: str
    """The file, or a folder of Parquet files, as a URL or relative to the spec."""
    sheet: str | Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    """A workbook's sheet by name, or several to stack with a column `sheet`."""
    future_sheet: str | None = None
    """The sheet of the `future` workbook."""
    header: _RowNumber | Annotated[tuple[_RowNumber, ...], Field(min_length=1)] | None = None
    """The number of the row that names the columns, or of several such rows; or 0 if none does."""
    cells: Annotated[str, AfterValidator(_checked)] | None = None
    """The range that holds the table, such as `B5:N40`; or its first cell, such as `A30`."""
    columns: tuple[str, ...] | None = None
    """Names for the columns, from the left."""
    separator: Annotated[str, Field(pattern=r"^[\t !#-/:-@|~^]$")] | None = None
    """The character between cells."""
    encoding: str | None = None
    """Such as `cp1250` or `shift_jis`, for text that is not UTF-8, UTF-16 or Windows-1252."""

    def read(self, folder: Path, text: Sequence[str] | None) -> pd.DataFrame:
        return self.read_columns(folder, text, ())

    def files(self, folder: Path) -> Sequence[Path]:
        if isinstance(path := as_path(self.path, folder), Url):
            return [path]
        return parquet_files(path) if path.is_dir() else [path] * path.is_file()

    def read_columns(
        self, folder: Path, text: Sequence[str] | None, needed: Sequence[str]
    ) -> pd.DataFrame:
        with on_this_machine(given := as_path(self.path, folder)) as path:
            if isinstance(given, Url) and path.is_dir():
                refuse_tables_above(given)
            return self._read_local(path, text, needed)

    def _read_local(
        self, path: Path, text: Sequence[str] | None, needed: Sequence[str]
    ) -> pd.DataFrame:
        if not path.exists():
            beside = [entry.name for entry in path.parent.glob(f"*{path.suffix}")]
            way_out = suggest(path.name, beside) if beside else "Check the path."
            raise InputError(f"There is no file {path}. {way_out}")
        rows = (self.header,) if isinstance(self.header, int) else self.header
        cells = CellRange.of(self.cells) if self.cells else None
        hints = Hints(text, rows and tuple(sorted(filter(None, rows))), self.columns, cells)
        try:
            return self._read(path, hints, needed)
        except InputError as error:
            raise type(error)(f"{path}: {error}") from None
        except MemoryError:
            # Arrow's is also an `ArrowException`, and says nothing about the file.
            raise
        except _DAMAGE as error:
            raise InputError(f"Cannot read {path}: {str(error).strip()[:300]}") from None

    def _read(self, path: Path, hints: Hints, needed: Sequence[str]) -> pd.DataFrame:
        suffix = path.suffix.lower()
        if hints.cells and suffix not in (*_WORKBOOKS, *_DELIMITED, *PACKED):
            raise InputError("`cells` is for text files and workbooks. Pick rows with `where`.")
        if path.is_dir() or suffix in (".parquet", ".pq"):
            return read_parquet(path, needed)
        if suffix in _ARROW:
            return as_frame(feather.read_table(path.absolute(), memory_map=False))
        if suffix in _WORKBOOKS:
            return read_workbook(path, self.sheet, hints)
        if suffix not in (*_DELIMITED, *_JSON, *PACKED):
            raise InputError(
                "save it as .csv, .tsv, .xlsx, .xls, .ods, .parquet, .arrow or .jsonl."
            )
        content, inner = read_text(path, self.encoding)
        if inner in _JSON:
            return _records(content)
        return read_delimited(content, self.separator, hints)


def _records(content: bytes) -> pd.DataFrame:
    """An object to a line, or one array of them."""
    is_array = content.lstrip().startswith(b"[")
    records = {}
    for number, line in enumerate([content] if is_array else content.splitlines(), 1):
        try:
            if line.strip():
                records[number] = json.loads(line)
        except (json.JSONDecodeError, RecursionError) as error:
            number += getattr(error, "lineno", 1) - 1
            raise InputError(
                f"line {number} is not JSON: {getattr(error, 'msg', 'too deep')}."
            ) from None
    records = dict(enumerate(records[1], 1)) if is_array else records
    if stray := [number for number, record in records.items() if not isinstance(record, dict)]:
        raise InputError(f'row {stray[0]} is not an object, such as {{"date": ..., "units": ...}}.')
    table = pd.DataFrame(list(records.values()), list(records), dtype=object)
    nested = [name for name in table.columns if table[name].map(type).isin([list, dict]).any()]
    table[nested] = table[nested].astype(str)
    # Whole numbers beside a null stay objects, and so keep every digit.
    table = table.astype({name: table[name].infer_objects().dtype for name in table.dropna(axis=1)})
    table.attrs = {"numbered": True}
    return table
