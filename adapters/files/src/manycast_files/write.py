"""Writing a table to a file."""

from __future__ import annotations

import datetime as dt
import re
from pathlib import Path
from typing import Any

import pandas as pd
from xlsxwriter import Workbook

from manycast import Dataset, InputError, Output, replacing_file

# What a spreadsheet would run as a formula. A plain signed number is harmless.
_FORMULA = re.compile(r"\s*(?![+-]?\d*\.?\d+$)[=+\-@]")
_SHEET_ROWS = 1_048_575
# Excel has no dates before this, and keeps 15 digits of a number.
_FIRST_YEAR, _LARGEST_EXACT = 1900, 10**15


def write_parquet(table: pd.DataFrame, path: Path) -> None:
    table.to_parquet(path, index=False)


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Text that looks like a formula gains a leading apostrophe."""
    safe = table.copy(deep=False)
    for name in table.select_dtypes(["object", "string", "category"]):
        if risky := {
            value: _as_text(value) for value in table[name].unique() if _is_formula(value)
        }:
            safe[name] = table[name].astype(object).replace(risky)
    safe.rename(columns=_as_text).to_csv(path, index=False)


def write_xlsx(table: pd.DataFrame, path: Path) -> None:
    """Text is only ever text. Rows beyond a sheet's capacity go on to the next."""
    options = {"strings_to_formulas": False, "strings_to_urls": False, "constant_memory": True}
    columns = [_for_excel(table[name]) for name in table]
    with Workbook(path, options) as book:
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


class FileOutput(Output):
    """A CSV, Parquet or Excel file."""

    path: str
    """The file, relative to the spec. It is replaced."""

    def check(self, folder: Path, source: Dataset | None) -> None:
        if Path(self.path).suffix.lower() not in _WRITERS or (folder / self.path).is_dir():
            raise InputError(
                f"output.path: name a file that ends in {', '.join(_WRITERS)}; got {self.path!r}."
            )

    def write(self, forecast: pd.DataFrame, folder: Path) -> str:
        path = folder / Path(self.path).expanduser()
        with replacing_file(path) as draft:
            _WRITERS[path.suffix.lower()](forecast, draft)
        return str(path)


_WRITERS = {".csv": write_csv, ".parquet": write_parquet, ".xlsx": write_xlsx}


def _is_formula(value: object) -> bool:
    return isinstance(value, str) and _FORMULA.match(value) is not None


def _as_text(value: str) -> str:
    return f"'{value}" if _is_formula(value) else value
