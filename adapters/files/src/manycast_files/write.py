"""Writing a table to a file."""

from __future__ import annotations

import datetime as dt
import io
import re
import traceback
import zlib
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import BadZipFile, ZipFile

import pandas as pd
import pyarrow as pa
from pyarrow import csv
from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError

from manycast import InputError
from manycast_files.remote.url import on_this_machine

# What a spreadsheet would run as a formula. A plain signed number is harmless.
_FORMULA = re.compile(r"\s*(?![+-]?\d*\.?\d+$)[=+\-@]")
_NEEDS_QUOTES = re.compile(r'[",\r\n]')
_SHEET_ROWS = 1_048_575
# Excel has no dates before this, and keeps 15 digits of a number.
_FIRST_YEAR, _LARGEST_EXACT = 1900, 10**15
# All that a workbook of ours has beside its sheets. Excel and other programs add shared strings.
_FIXED_PART = re.compile(
    r"\[Content_Types]\.xml|.*\.rels|docProps/(app|core)\.xml|xl/(workbook|styles|theme/theme1)\.xml"
)
# How a sheet of ours starts: its last row, a frozen header, columns 17 wide and text in place.
_OUR_SHEET = re.compile(
    rb'<dimension ref="[A-Z1:]*?(\d+)"/>.* state="frozen"/>.* width="17\.7109375" customWidth="1"/>'
    rb'</cols><sheetData><row r="1"><c r="A1" s="\d+" t="inlineStr">'
)


def write_parquet(table: pd.DataFrame, path: Path) -> None:
    """Write a table as Parquet, without its index."""
    table.to_parquet(path, index=False)


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Text that looks like a formula gains a leading apostrophe."""
    columns, quoting = [], "none"
    for _, column in table.items():
        if column.dtype.kind in "iuf":
            columns.append(pa.array(column, from_pandas=True))
            continue
        codes, distinct = pd.factorize(column)
        texts = distinct.astype(str).tolist()
        texts = [
            _as_text(text) if isinstance(one, str) else text
            for one, text in zip(distinct, texts, strict=True)
        ]
        # Arrow quotes all text or none.
        quoting = "needed" if any(map(_NEEDS_QUOTES.search, texts)) else quoting
        columns.append(pa.array(texts, pa.large_string()).take(pa.array(codes, mask=codes < 0)))
    with path.open("wb") as file:
        table.head(0).rename(columns=_as_text).to_csv(file, index=False, lineterminator="\n")
        options = csv.WriteOptions(include_header=False, quoting_style=quoting)
        csv.write_csv(pa.table(columns, list(map(str, table))), file, options)


class _WorkbookWriter:
    def check(self, path: Path) -> None:
        """Refuse to replace a workbook that may hold the user's work.

        No library keeps all of one: openpyxl drops formulas' saved values, shapes and sparklines.
        """
        if not path.is_file():
            return
        with on_this_machine(path) as file:
            is_the_users = file.stat().st_size and not _is_as_written(file)
        if is_the_users:
            raise InputError(
                f"{path} is a workbook that another program made or saved, and writing to it "
                "would destroy its sheets. Choose a new name, and link your workbook to that file; "
                "or remove it first."
            )

    def __call__(self, table: pd.DataFrame, path: Path) -> None:
        # In memory, since XlsxWriter leaves a half-written archive open when the disk fills.
        content = io.BytesIO()
        try:
            with TemporaryDirectory(prefix="manycast-") as scratch:
                _fill_workbook(table, content, scratch)
        except FileCreateError as error:
            # That closes the archive now. The garbage collector would print a traceback.
            traceback.clear_frames(error.args[0].__traceback__)
            raise error.args[0] from None
        path.write_bytes(content.getbuffer())


write_xlsx = _WorkbookWriter()


def _is_as_written(path: Path) -> bool:
    """Whether `write_xlsx` made the file, and nothing has saved it since."""
    try:
        with ZipFile(path) as archive:
            sheets = [name for name in archive.namelist() if not _FIXED_PART.fullmatch(name)]
            for number, name in enumerate(sheets, 1):
                with archive.open(name) as sheet:
                    head = _OUR_SHEET.search(sheet.read(2_048))
                if not head or (number < len(sheets) and int(head[1]) <= _SHEET_ROWS):
                    return False
    except (BadZipFile, zlib.error):
        return False
    return bool(sheets)


def _fill_workbook(table: pd.DataFrame, file: io.BytesIO, scratch: str) -> None:
    """Text is only ever text. Rows beyond a sheet's capacity go on to the next."""
    options = {
        "strings_to_formulas": False,
        "strings_to_urls": False,
        "nan_inf_to_errors": True,
        "constant_memory": True,
        "use_zip64": True,
        "tmpdir": scratch,
    }
    columns = [_for_excel(table[name]) for name in table]
    with Workbook(file, options) as book:
        forms = [book.add_format({"num_format": form}) if form else None for _, form in columns]
        for start in range(0, max(len(table), 1), _SHEET_ROWS):
            sheet = book.add_worksheet()
            # Its `write` would still take {=...} for a formula.
            sheet.add_write_handler(
                str, lambda own, row, place, *rest: own.write_string(row, place, *rest)
            )
            sheet.write_row(0, 0, list(map(str, table)), book.add_format({"bold": True}))
            sheet.freeze_panes(1, 0)
            sheet.set_column(0, len(columns), 17)
            rows = zip(*(cells[start : start + _SHEET_ROWS] for cells, _ in columns), strict=True)
            for number, row in enumerate(rows, 1):
                for place, cell in enumerate(row):
                    if cell is not None:
                        sheet.write(number, place, cell, forms[place])


def _for_excel(column: pd.Series[Any]) -> tuple[list[object], str]:
    """Cells that Excel can hold exactly, and their number format."""
    form, first = "", column.dropna().head(1).tolist()
    if first and isinstance(first[0], dt.date):
        times = pd.DatetimeIndex(column)
        form = "yyyy-mm-dd" if times.is_normalized else "yyyy-mm-dd hh:mm:ss"
        # Excel has no zones, and without its offset the hour that clocks repeat is not clear.
        repeats = times.tz_localize(None).nunique() < times.nunique()
        early = times.min().year < _FIRST_YEAR
        column = column.astype(str) if repeats or early else pd.Series(times.tz_localize(None))
    elif isinstance(column.dtype, pd.PeriodDtype) or (
        column.dtype.kind in "iu" and column.abs().max() >= _LARGEST_EXACT
    ):
        column = column.astype("string")
    return [None if pd.isna(cell) else cell for cell in column], form


def _is_formula(value: object) -> bool:
    return isinstance(value, str) and _FORMULA.match(value) is not None


def _as_text(value: str) -> str:
    return f"'{value}" if _is_formula(value) else value
