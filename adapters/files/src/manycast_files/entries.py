"""Lists that a user writes in the spec or keeps in a file, such as overrides and successors."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from manycast import (
    InputError,
    Options,
    as_path,
    configure,
    header_key,
    is_url,
    label,
    suggest,
    time_label,
)
from manycast_files.layout import NoRows
from manycast_files.parsing.columns import rows_of
from manycast_files.read import File

Entry = TypeVar("Entry", bound=Options)
Cells = dict[str, Any]
"""A row's cells that are not empty, by their columns' names."""
_REMARKS = re.compile(r"^#|\b(comments?|notes?|remarks?|reason|description|author|by)$", re.I)


def read_entries(
    kind: type[Entry],
    written: Sequence[str | Cells],
    place: str,
    folder: Path,
    rows: Callable[[pd.DataFrame], Sequence[Cells]],
) -> Iterator[tuple[str, Entry]]:
    """Yield each entry after its place for a message, such as `overrides.csv, row 3`.

    A text in `written` names a file. `rows` turns that file's table into the keys of its entries.
    """
    for index, one in enumerate(written):
        if not isinstance(one, str):
            yield f"{place}.{index}", configure(kind, one, f"{place}.{index}")
            continue
        # Its name goes into notes, and a keyword of `predict` may still hold credentials.
        one = str(as_path(one)) if is_url(one) else one
        try:
            table = File(path=one).read(folder, None).dropna(how="all")
        except NoRows:
            continue
        except InputError as error:
            raise InputError(f"{place}: {error}") from None
        try:
            entries = rows(table)
        except InputError as error:
            raise InputError(f"{place}: {one}: {error}") from None
        for position, keys in enumerate(entries):
            row = f"{place}: {one}, {rows_of(table, [position])}"
            try:
                yield row, configure(kind, keys)
            except InputError as error:
                raise InputError(f"{row}: {str(error).removeprefix('spec: ')}") from None


def spelt_as(table: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Give each header the spelling of one of `names`, if it differs only in case or spaces."""
    spelling = {header_key(name): name for name in names}
    table = table.rename(
        columns=lambda one: one if one in names else spelling.get(header_key(str(one)), one)
    )
    if twice := [name for name in table.columns[table.columns.duplicated()] if name in names]:
        raise InputError(f"it has two columns named {twice[0]!r}. Rename one.")
    return table


def refuse_strays(table: pd.DataFrame, names: Sequence[str]) -> None:
    """Refuse a column that is not among `names`, unless its header says that it holds remarks.

    Any other may be meant to limit its rows, and passing over it would apply them to all series.
    """
    for name in map(str, table.dropna(axis=1, how="all")):
        if name not in names and not _REMARKS.search(name):
            raise InputError(
                f"its column {name!r} has no meaning here. {suggest(name, names)} To pick series "
                "by it, list it under `data.static`. If it holds remarks, start its name with #."
            )


def cells_of(table: pd.DataFrame) -> list[Cells]:
    """Return each row's cells as text, leaving out the empty ones."""

    def text(cell: object) -> str:
        return time_label(cell) if isinstance(cell, pd.Timestamp) else label(cell)

    return [
        {
            str(name): text(cell)
            for name, cell in row.items()
            if pd.notna(cell) and text(cell).strip()
        }
        for row in table.astype(object).to_dict("records")
    ]
