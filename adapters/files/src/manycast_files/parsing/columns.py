"""One column at a time: labels and ids."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from manycast import Floats, Ints, label, listing

_CHUNK_ROWS = 1_000_000


def chunks_of(rows: int) -> list[slice]:
    """Split the rows. Small temporary arrays reuse their memory, which is quicker than more."""
    return [slice(start, start + _CHUNK_ROWS) for start in range(0, max(rows, 1), _CHUNK_ROWS)]


def narrowed(codes: Ints) -> Ints:
    """Return codes as 32-bit integers, to save memory. Widen them again before multiplying."""
    return codes.astype(np.int32 if len(codes) < 2**30 else np.int64, copy=False)


def is_packed(column: pd.Series[Any]) -> bool:
    """Whether it is a file's text, which comes as categories only to save memory."""
    from_file = column.attrs.get("numbered") or column.attrs.get("packed")
    return bool(from_file) and isinstance(column.dtype, pd.CategoricalDtype)


def factorized(column: pd.Series[Any]) -> tuple[Ints, pd.Index[Any]]:
    """Return each row's index into the distinct values (-1 if empty), and those values.

    The values are in order of first appearance.
    """
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return _factorized_in_chunks(column)
    stored = column.cat.codes.to_numpy()
    used = pd.unique(stored)
    used = used[used >= 0]
    order = np.full(len(column.cat.categories) + 1, -1)
    order[used] = np.arange(len(used))
    return order[stored], column.cat.categories[used]


def _factorized_in_chunks(column: pd.Series[Any]) -> tuple[Ints, pd.Index[Any]]:
    """Whole, pandas would hold 64-bit codes and a hash table as long as the column."""
    if len(chunks := chunks_of(len(column))) == 1:
        whole, distinct = pd.factorize(column)
        return whole, pd.Index(distinct)
    codes, found = narrowed(np.empty(len(column), np.int32)), []
    for chunk in chunks:
        codes[chunk], own = pd.factorize(column.iloc[chunk])
        found.append(pd.Series(own, dtype=column.dtype))
    merged, distinct = pd.factorize(pd.concat(found))
    places = np.split(merged, np.cumsum(list(map(len, found)))[:-1])
    for chunk, own_places in zip(chunks, places, strict=True):
        codes[chunk] = np.append(own_places, -1)[codes[chunk]]
    return codes, pd.Index(distinct)


def count_distinct(columns: Sequence[pd.Series[Any]]) -> int:
    """How many combinations of values the rows have."""
    codes, size = np.zeros(1, np.int64), 1
    for column in columns:
        is_coded = isinstance(column.dtype, pd.CategoricalDtype)
        own, values = (
            (column.cat.codes.to_numpy(), column.cat.categories) if is_coded else factorized(column)
        )
        codes, size = codes * (len(values) + 1) + 1 + own, size * (len(values) + 1)
        if size > 4 * len(codes):
            codes, distinct = pd.factorize(codes)
            size = len(distinct)
    seen = np.zeros(size, bool)
    seen[codes] = True
    return int(seen.sum())


def to_codes(column: pd.Series[Any]) -> tuple[Floats, tuple[str, ...]]:
    """Each row's index into the sorted labels, NaN for an empty cell; and the labels."""
    codes, distinct = factorized(column)
    texts = [label(value) for value in distinct]
    labels = tuple(sorted(set(texts) - {""}))
    index = {text: code for code, text in enumerate(labels)}
    exact = np.float32 if len(labels) < 2**24 else np.float64
    places: Floats = np.array([*(index.get(text, np.nan) for text in texts), np.nan], exact)
    return places[codes], labels


def to_id_codes(column: pd.Series[Any]) -> tuple[Ints, pd.Index[Any]]:
    """Each row's index into the sorted distinct ids, and those ids. An empty one is ''."""
    if is_packed(column):
        codes, found = factorized(column)
        plain = [*found, *([None] if (codes < 0).any() else [])]
        merged, ids = to_id_codes(pd.Series(plain, dtype=object))
        return merged[codes], ids
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, distinct = pd.factorize(column, sort=True)
    else:
        codes, unsorted = _factorized_in_chunks(column)
        order, distinct = pd.factorize(unsorted, sort=True)
        codes = narrowed(np.append(order, -1))[codes] if (np.diff(order) < 0).any() else codes
    kind = types.infer_dtype(np.asarray(distinct))
    if (codes >= 0).all() and not kind.startswith("mixed"):
        ids = pd.Index(distinct)
        # Text gets pandas' own type for it, in which a saved run gives it back.
        return narrowed(codes), ids.infer_objects() if kind == "string" else ids
    texts = np.array([*map(label, distinct), *([""] if (codes < 0).any() else [])], object)
    merged, names = pd.factorize(texts, sort=True)
    return narrowed(merged)[codes], pd.Index(names)


def rows_of(table: pd.DataFrame | pd.Series[Any], positions: Any) -> str:
    """Name rows by the numbers that the user sees: `rows 7, 9`, or `data row 6` of a frame."""
    numbers = np.unique(table.index[positions])
    noun = "row" if table.attrs.get("numbered") else "data row"
    shown = listing([*map(str, numbers[:5]), *[""] * (len(numbers) - 5)], 5)
    return f"{noun}{'s' * (len(numbers) > 1)} {shown}{table.attrs.get('of', '')}"
