"""`data.exclude`: the values that are sales but not demand, such as those of a stock-out."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from manycast import (
    Bools,
    DataSpec,
    Floats,
    InputError,
    Panel,
    Reader,
    ReadRequest,
    configure,
    label,
    pluralize,
    require_columns,
)
from manycast_files.lookup import AbsentSeries, Catalogue, Clock, Selection
from manycast_files.parsing.columns import factorized, rows_of
from manycast_files.parsing.shapes import marking

MARKS = "\0exclude"
"""The name under which the rows' marks travel among the covariates."""
NO = frozenset({"no", "n", "false", "none", "off", "0"})
_YES = frozenset({"yes", "y", "true", "x", "on"})


def marks_of(tables: list[pd.DataFrame], data: DataSpec) -> Floats | None:
    """Return 1 for each row of the tables that a column under `exclude` marks, and else 0."""
    if not (names := marking(data)):
        return None
    require_columns(tables[0], {"exclude": names}, "the table")
    marks: Floats = np.zeros(sum(map(len, tables)), "f4")
    marks[: len(tables[0])] = np.any([_marked(tables[0][name]) for name in names], axis=0)
    return marks


def _marked(column: pd.Series[Any]) -> Bools:
    codes, distinct = factorized(column)
    words = pd.Series([label(one).strip().casefold() for one in distinct], dtype=object)
    numbers = pd.to_numeric(words.str.replace(",", "."), errors="coerce")
    is_no = np.append(words.isin(NO | {""}) | (numbers == 0), True)
    is_word = ~is_no & np.append(~words.isin(_YES) & numbers.isna(), False)
    # A reason, such as "stock-out", is a mark only where rows without one are the rule.
    if is_word.any() and 2 * is_no[codes].sum() < len(codes):
        row = int(is_word[codes].argmax())
        raise InputError(
            f"data.exclude: cannot tell whether {label(column.iloc[row])!r} in {column.name!r} "
            f"({rows_of(column, [row])}) marks a row. Mark rows with 1 or yes, and give the others "
            "0, no or nothing."
        )
    return np.asarray(~is_no[codes])


def excluded(
    history: Panel, marks: Floats | None, data: DataSpec, request: ReadRequest, reader: Reader
) -> Bools:
    """Flag the points to leave out, shaped like `history.values`."""
    flags = np.zeros(len(history.values), bool) if marks is None else marks > 0
    if request.calendar is None:
        _refuse_inverted(history.values, flags)
    catalogue, clock = Catalogue(history), Clock.of_panel(history, data, reader)
    for index, entry in enumerate(data.exclude):
        if isinstance(entry, str):
            continue
        place = f"data.exclude.{index}"
        selection = configure(Selection, entry, place)
        first, last = clock.span(selection, place)
        if np.isinf([first, last]).all():
            raise InputError(f"{place}: give `from`, `to` or both.")
        if first > last:
            raise InputError(f"{place}: no step is dated from its `from` to its `to`.")
        with absent_series(data, request, reader):
            for row in catalogue.rows(selection.where, f"{place}.where"):
                ticks = (
                    history.origins[row]
                    - np.arange(history.lengths[row])[::-1] * history.calendar.step
                )
                flags[history.span(row)] |= (ticks >= first) & (ticks <= last)
    hit = history.reduce(np.add, flags, 0)
    reader.notes.append(
        f"Excluded, so neither learned from nor scored: {pluralize(int(hit.sum()), 'value')} of "
        f"{pluralize(int((hit > 0).sum()), 'series')}."
    )
    return flags


def _refuse_inverted(values: Floats, flags: Bools) -> None:
    marked, others = (values[rows & ~np.isnan(values)] for rows in (flags, ~flags))
    if len(marked) > len(others) and (not len(others) or marked.mean() > others.mean()):
        raise InputError(
            "data.exclude: the column marks most rows, and those with the larger values. It must "
            "mark the rows to leave out, such as those out of stock, and not those to keep."
        )


@contextmanager
def absent_series(data: DataSpec, request: ReadRequest, reader: Reader) -> Iterator[None]:
    """Refuse an entry that names an absent series, unless the table may well be without it.

    A newer table may hold only some of a run's series, and an earlier one lacks later launches.
    """
    try:
        yield
    except AbsentSeries as error:
        if request.calendar is None and data.as_of is None:
            raise
        reader.notes.append(f"Passed over {error.reason}")
