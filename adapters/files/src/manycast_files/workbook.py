"""Excel and OpenDocument workbooks, through calamine."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from zipfile import ZipFile, is_zipfile

import pandas as pd
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from manycast import InputError, header_key, suggest
from manycast_files.cell_range import column_number
from manycast_files.layout import SAMPLED_ROWS, Hints, Layout

LARGEST_UNPACKED, MOST_CELLS = 2**30, 100_000_000
_FILLED_CELL = re.compile(rb'<c r="([A-Z]{1,3})(\d+)"[^>/]*><(?:v|is|f)\b')


def read_workbook(path: Path, sheet: str | Sequence[str] | None, hints: Hints) -> pd.DataFrame:
    """Read the named sheets of a workbook, or else the one sheet that holds a table."""
    _refuse_vast(path)
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            if sheet is None:
                return _only_table(book, hints)
            if isinstance(sheet, str):
                return _table(book, _named(book, sheet), hints)
            return _stacked({name: _table(book, _named(book, name), hints) for name in sheet})
    except PasswordError:
        raise InputError("the workbook has a password. Save a copy without one.") from None
    except CalamineError as error:
        raise InputError(
            f"it is damaged, or not a workbook ({error}). If it is text, call it .csv."
        ) from None


def _stacked(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """One under another. Only headers that are dates may differ between them."""
    spelling: dict[str, str] = {}
    for table in tables.values():
        table.columns = pd.Index(
            [spelling.setdefault(header_key(name), name) for name in table.columns]
        )
    for sheet, table in tables.items():
        lacking = [
            name for name in spelling.values() if name not in table and not re.search(r"\d", name)
        ]
        if lacking or table.columns.has_duplicates:
            fault = f"has no column {lacking[0]!r}" if lacking else "has two columns of one name"
            raise InputError(f"the sheet {sheet!r} {fault}. Give every sheet the same headers.")
    stacked = pd.concat([table.assign(sheet=sheet) for sheet, table in tables.items()])
    notes = [f"{sheet}: {note}" for sheet, table in tables.items() for note in table.attrs["notes"]]
    stacked.attrs = {"numbered": True, "notes": notes}
    return stacked


def _refuse_vast(path: Path) -> None:
    """Calamine holds a sheet as one block from its first cell to its last."""
    if not is_zipfile(path):
        return
    with ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > LARGEST_UNPACKED:
            raise InputError(
                f"it unpacks to over {LARGEST_UNPACKED // 2**30} GiB, the limit for a workbook. "
                "Save it as CSV."
            )
        for name in archive.namelist():
            if not re.fullmatch(r"xl/worksheets/[^/]+\.xml", name):
                continue
            with archive.open(name) as stream:
                stated = re.search(rb'<dimension ref="\w+:([A-Z]{1,3})(\d+)"', stream.read(4_096))
            if stated and _area([stated.groups()]) <= MOST_CELLS:
                continue
            if _area(cells := _FILLED_CELL.findall(archive.read(name))) > MOST_CELLS:
                raise InputError(
                    f"a sheet spans over {MOST_CELLS:,} cells, which is the limit. Clear stray "
                    f"cells far from the table, such as {b''.join(cells[-1]).decode()}."
                )


def _area(cells: Sequence[Sequence[bytes]]) -> int:
    letters = max((column for column, _ in cells), key=lambda name: (len(name), name), default=b"")
    return column_number(letters.decode()) * max((int(row) for _, row in cells), default=0)


def _named(book: CalamineWorkbook, wanted: str) -> str:
    names = book.sheet_names
    found = [name for name in names if name == wanted] or [
        name for name in names if header_key(name) == header_key(wanted)
    ]
    if not found:
        raise InputError(f"it has no sheet {wanted!r}. {suggest(wanted, names)}")
    return found[0]


def _only_table(book: CalamineWorkbook, hints: Hints) -> pd.DataFrame:
    """The one visible sheet that holds a table; or of several, the one with the spec's columns."""
    names = [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
    ]
    if len(names) == 1:
        return _table(book, names[0], hints)
    heads = {
        name: _texts(
            book.get_sheet_by_name(name, load_merged_cells=False).to_python(False, SAMPLED_ROWS)
        )
        for name in names
    }
    tables = [
        name
        for name, rows in heads.items()
        if sum(sum(cell[:1].isdigit() for cell in row) > 1 for row in rows) > 1
    ]
    tables = [name for name in names if any(map(hints.names_all, heads[name]))] or tables
    if len(tables) != 1:
        raise InputError(
            f"cannot tell which sheet to read, among: {', '.join(map(repr, tables or names))}. "
            "Name one under `data`, as in `sheet: NAME`, or list several to stack them."
        )
    table = _table(book, tables[0], hints)
    table.attrs["notes"].insert(0, f"Read from the sheet {tables[0]!r}.")
    return table


def _table(book: CalamineWorkbook, name: str, hints: Hints) -> pd.DataFrame:
    sheet = book.get_sheet_by_name(name, load_merged_cells=True)
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    # A label merged down several rows belongs to each of them.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            if left < len(row) and not isinstance(rows[top][left], float):
                row[left] = rows[top][left]
    notes: list[str] = []
    rows = list(hints.cells.crop(rows, hints.header or (), notes)) if hints.cells else rows
    layout = Layout.of(_texts(rows[: SAMPLED_ROWS + hints.above]), hints)
    layout.notes.extend(notes)
    names = [*layout.names, *[""] * len(rows[0])]
    cells = zip(*rows[layout.start :], strict=True)
    columns = [
        _column(values, hints.is_text(name)) for name, values in zip(names, cells, strict=False)
    ]
    return layout.framed(columns, pd.RangeIndex(layout.start + 1, len(rows) + 1))


def _text(cell: Any) -> str:
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)


def _texts(rows: Sequence[Sequence[Any]]) -> list[list[str]]:
    return [list(map(_text, row)) for row in rows]


def _column(cells: Sequence[Any], is_text: bool) -> pd.Series[Any]:
    """Dates and numbers as such, except that ids which are whole numbers read as in a CSV file."""
    column = pd.Series([None if cell == "" else cell for cell in cells], dtype=object)
    kinds = set(map(type, column.dropna()))
    if kinds and kinds <= {dt.date, dt.datetime}:
        # Excel keeps a time as a fraction of a day, which is a little off.
        times = column.astype("M8[us]")
        seconds = times.dt.round("s")
        return seconds if seconds.nunique() > 0.6 * times.nunique() else times.dt.round("ms")
    if kinds <= {float, int} and not (is_text and (column.dropna() % 1 == 0).all()):
        return column.astype(float)
    whole = column.map(
        lambda cell: isinstance(cell, float | int) and not isinstance(cell, bool) and cell % 1 == 0
    )
    return column.mask(whole, column.map(_text)) if is_text else column
