"""CSV and its kin. Arrow reads the cells; the first rows say how they are laid out."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice, zip_longest
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute
from pyarrow import csv as arrow_csv

from manycast import InputError
from manycast_files.cell_kinds import Row
from manycast_files.cell_range import CellRange
from manycast_files.layout import BLANK, SAMPLED_ROWS, Hints, Layout, NoRows

_SEPARATORS = "\t;|,"
_SAMPLED_BYTES, _BLOCK, _SAMPLED_CELLS = 2**18, 2**24, 5_000
_GROUPED = r"^-?[1-9]\d{0,2}(\.\d{3})?$|^0$"


def read_delimited(content: bytes, separator: str | None, hints: Hints) -> pd.DataFrame:
    """Read delimited text, finding its separator and header unless they are given."""
    size, head = _head(content, hints)
    declared = re.match(r'"?sep=(.)"?\s*[\r\n]', head)
    separator, notes = separator or (declared[1] if declared else _separator(head)), list[str]()
    if hints.cells:
        content = _cropped(content, separator, hints.cells, hints.header or (), notes)
        size, head = _head(content, hints)
    rows, ends = _rows(head, separator, len(content) > size, SAMPLED_ROWS + hints.above)
    if declared:
        rows[0] = []
    layout = Layout.of(rows, hints)
    layout.notes.extend(notes)
    body = [row for row in rows[layout.start :] if len(row) > 1] or [layout.names]
    width = Counter(map(len, body)).most_common(1)[0][0]
    offset = len(head[: ends[layout.start - 1]].encode()) if layout.start else 0
    if not content[offset : offset + size].strip():
        raise NoRows("the table has no rows.")
    table, numbers, too_long = _cells(
        pa.py_buffer(content)[offset:], separator, width, layout, b'"' in content
    )

    if b'"' in content and content.count(b"\n", offset) > len(table):
        _refuse_open_quote(table, numbers, separator, width)
    for place in range(table.num_columns, len(layout.names)):
        table = table.append_column(str(place), pa.nulls(len(table), pa.string()))
    if not hints.columns and table.num_columns > len(layout.names):
        too_long += _unnamed(table.column(len(layout.names)), numbers)
    padded = all(cell.startswith(" ") for row in body for cell in row[1:] if cell)
    columns = [
        _column(
            _unpadded(cells) if padded and place else cells, hints.is_text(name), hints.text is None
        )
        for place, (cells, name) in enumerate(
            zip_longest(table.columns, layout.names, fillvalue="")
        )
    ]
    frame = layout.framed(columns, numbers)
    # Only now, since a longer row may belong to a second table.
    if too_long and len(frame) and min(too_long) <= frame.index[-1]:
        raise InputError(
            f"row {min(too_long)} has more cells than the header. Put quotes around any value that "
            f"holds {separator!r}, or name the extra column."
        )
    frame.attrs |= {"separator": separator, "decimal": _decimal(body, separator)}
    return _with_dimensions(frame) if separator == "\t" else frame


def _head(content: bytes, hints: Hints) -> tuple[int, str]:
    """How many bytes are sampled, and their text."""
    size = _SAMPLED_BYTES + 200 * hints.above + 20 * max(content.find(b"\n"), 0)
    return size, content[:size].decode(errors="ignore").replace("\0", " ")


def _cropped(
    content: bytes, separator: str, cells: CellRange, headers: Sequence[int], notes: list[str]
) -> bytes:
    stream = io.StringIO(newline="")
    reader = csv.reader(io.StringIO(content.decode(), newline=""), delimiter=separator)
    try:
        rows = (row if any(row) else [] for row in cells.crop(reader, headers, notes))
        csv.writer(stream, delimiter=separator).writerows(rows)
    except csv.Error:
        raise InputError(
            f"a quote that opens before line {reader.line_num} never closes."
        ) from None
    return stream.getvalue().encode()


def _with_dimensions(table: pd.DataFrame) -> pd.DataFrame:
    """Split a first column such as Eurostat's `sex,unit,geo\\time`, at its commas."""
    found = re.fullmatch(r"(\w+(?:,\w+)+)\\\w+", str(table.columns[0]))
    if not found or table.iloc[:, 0].dtype.kind != "O":
        return table
    names, parts = found[1].split(","), table.iloc[:, 0].astype(str).str.split(",", expand=True)
    if parts.shape[1] != len(names):
        return table
    joined = pd.concat([parts.set_axis(names, axis=1), table.iloc[:, 1:]], axis=1)
    joined.attrs = table.attrs
    return joined


def _decimal(rows: Sequence[Row], separator: str) -> str | None:
    """The mark that the first rows' other numbers plainly have, even those that are not used."""
    found = (re.fullmatch(r"-?\d{1,3}([.,])\d\d?", cell) for row in rows for cell in row)
    marks = {one[1] for one in found if one}
    return marks.pop() if len(marks) == 1 and separator != "," else None


def _rows(head: str, separator: str, is_cut: bool, count: int) -> tuple[list[Row], list[int]]:
    """The first rows, and the character after each."""
    stream, rows, ends = io.StringIO(head, newline=""), list[Row](), []
    try:
        for row in islice(csv.reader(iter(stream.readline, ""), delimiter=separator), count):
            rows.append(row)
            ends.append(stream.tell())
    except csv.Error:
        raise InputError(f"row {len(rows) + 1} opens a quote that it never closes.") from None
    whole = len(rows) - (is_cut and ends[-1] == len(head) and len(rows) > 1)
    return rows[:whole], ends[:whole]


def _separator(head: str) -> str:
    """The one that splits the most rows alike. A comma comes last, since numbers hold those too."""

    lines = re.sub(r'"[^"\n]*"', "", head).splitlines()[:SAMPLED_ROWS]

    def agreement(separator: str) -> int:
        widths = Counter(line.count(separator) for line in lines if separator in line)
        return max(widths.values(), default=0)

    best = max(_SEPARATORS, key=agreement)
    return best if agreement(best) or not agreement(" ") else " "


def _cells(
    body: pa.Buffer, separator: str, width: int, layout: Layout, has_quotes: bool
) -> tuple[pa.Table, pd.Index[Any], list[int]]:
    """Every cell as text; each row's number as a spreadsheet shows it; and the rows too long."""
    uneven: dict[int, list[str]] = {}

    def keep(row: Any) -> str:
        uneven[row.number] = next(csv.reader([row.text[:100_000]], delimiter=separator), [])
        return "skip"

    names = list(map(str, range(width)))
    table = arrow_csv.read_csv(
        pa.BufferReader(body),
        arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=_BLOCK),
        arrow_csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=has_quotes,
            ignore_empty_lines=False,
            invalid_row_handler=keep,
        ),
        arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
        ),
    )
    numbers = pd.RangeIndex(layout.start + 1, layout.start + 1 + len(table) + len(uneven))
    table, too_long = _with_uneven(table, uneven, layout) if uneven else (table, [])
    return table, numbers, too_long


def _with_uneven(
    table: pa.Table, uneven: dict[int, list[str]], layout: Layout
) -> tuple[pa.Table, list[int]]:
    """Put back the rows that have more or fewer cells than the others, and list any cut short."""
    named = max((place + 1 for place, name in enumerate(layout.names) if name), default=0)
    width, short, too_long = max(table.num_columns, named), [], []
    for number, cells in uneven.items():
        if cells and cells[0].startswith("#") and not any(cell[:1].isdigit() for cell in cells[1:]):
            cells.clear()
        if not all(map(BLANK.fullmatch, cells[width:])):
            too_long.append(layout.start + number)
        if 1 < len(cells) < table.num_columns and len(cells) < named:
            short.append(str(layout.start + number))
    if short:
        layout.notes.append(
            f"Cells that a row lacks at its end are taken as empty: row {short[0]}"
            + f" and {len(short) - 1:,} more" * (len(short) > 1)
            + "."
        )
    columns = [[_cell(cells, place) for cells in uneven.values()] for place in range(width)]
    for place in range(table.num_columns, width):
        table = table.append_column(str(place), pa.nulls(len(table), pa.string()))
    table = pa.concat_tables([table, pa.table(columns, schema=table.schema)])
    is_uneven = np.zeros(len(table), bool)
    is_uneven[np.array(list(uneven)) - 1] = True
    return table.take(np.argsort(np.argsort(is_uneven, kind="stable"), kind="stable")), too_long


def _cell(cells: Sequence[str], place: int) -> str | None:
    return cells[place] if place < len(cells) and cells[place].strip() else None


def _unnamed(cells: pa.ChunkedArray, numbers: pd.Index[Any]) -> list[int]:
    """The first row with a value beyond the header, as where numbers hold a bare comma."""
    filled = compute.match_substring_regex(cells, r"[^\s,;]").fill_null(False)
    row = compute.index(filled, True).as_py()
    return [int(numbers[row])] if row >= 0 else []


def _refuse_open_quote(table: pa.Table, numbers: pd.Index[Any], separator: str, width: int) -> None:
    """A quote that is never closed takes the rows after it into one cell."""
    line = rf"[\r\n](?:[^\r\n\{separator}]*\{separator}){{{min(width - 1, 20)}}}[^\r\n]*"
    for cells in table.columns if width > 1 else ():
        swallowed = compute.match_substring_regex(cells, rf"{line}\r?{line}").fill_null(False)
        if (row := compute.index(swallowed, True).as_py()) >= 0:
            raise InputError(f"row {numbers[row]} opens a quote that it never closes.")


def _unpadded(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Without the space that follows each separator, and the quotes that it hid."""
    cells = compute.replace_substring_regex(cells, r'^ (?:"(.*)"$)?', r"\1")
    return compute.if_else(compute.equal(cells, ""), None, cells)


def _column(cells: pa.ChunkedArray, is_text: bool, is_unsure: bool) -> pd.Series[Any]:
    """Plain numbers as floats. All else stays as typed, for core to read by the column's role."""
    sample = cells.slice(0, _SAMPLED_CELLS).drop_null()
    dotted = compute.any(compute.match_substring(sample, ".")).as_py()
    # With no roles stated, 1.10 may be an id; but not among thousands of others like it.
    measured = is_unsure and dotted and len(sample.unique()) > _SAMPLED_CELLS // 2
    grouped = dotted and compute.all(compute.match_substring_regex(sample, _GROUPED)).as_py()
    if (measured or not is_text) and not grouped:
        try:
            return pd.Series(cells.cast(pa.float64()).to_numpy(), copy=False)
        except pa.ArrowInvalid:
            pass
    column: pd.Series[Any] = cells.dictionary_encode().to_pandas()
    return column
