"""Which part each series belongs to, and a worker's job of dealing rows out to their parts."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute, dataset, parquet

from manycast import DataSpec, InputError, Ints
from manycast_files.columnar import plain_type
from manycast_files.reading.ids import id_key

Hashes = NDArray[np.uint64]

SAMPLE = -1
"""The number of the part that repeats the sample's rows."""
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_BATCH_ROWS = 131_072


class Slice(NamedTuple):
    """Some rows of one part, as a row group of a scratch file."""

    path: str
    group: int


def hashes(table: pa.Table, names: Sequence[str]) -> Hashes:
    """Of each row's ids as text, blind to the slips of spelling that reading mends."""
    combined = np.zeros(len(table), np.uint64)
    for name in names:
        coded = table[name].combine_chunks().dictionary_encode("encode")
        texts = pd.Series(
            coded.dictionary.cast(pa.string()).fill_null("").to_pylist(), dtype=object
        )
        combined = (
            combined * _MIXER + pd.util.hash_array(texts.map(id_key).to_numpy())[coded.indices]
        )
    return np.asarray(pd.util.hash_array(combined), np.uint64)


@dataclass(frozen=True)
class Allotment:
    """Series go to parts by a hash. Those of one folder `id=value` go to few, so that a file is
    not cut into a slice for every part."""

    ids: tuple[str, ...]
    folder_ids: tuple[str, ...]
    folders: Hashes
    """Ascending. Each has `counts` parts, from `firsts` on."""
    firsts: Ints
    counts: Ints
    sampled_share: float

    @classmethod
    def of(
        cls, ids: tuple[str, ...], folders: pa.Table, rows: Ints, part_rows: int, sample_rows: int
    ) -> Allotment:
        """`folders` has the ids that each file's path gives, and `rows` each file's length."""
        names = tuple(folders.column_names)
        own = hashes(folders, names) if names else hashes(pa.table({"rows": rows}), ())
        distinct, which = np.unique(own, return_inverse=True)
        sizes = np.bincount(which, rows).astype(np.int64)
        # Half-full parts leave room for small folders to share one, and for hashes to be uneven.
        half = part_rows // 2 + 1
        firsts, counts = (np.cumsum(sizes) - sizes) // half, np.maximum(sizes // half, 1)
        return cls(ids, names, distinct, firsts, counts, sample_rows / rows.sum())

    def parts_of(self, table: pa.Table) -> tuple[Ints, Hashes]:
        """Each row's part, and its series' hash."""
        series, folder = hashes(table, self.ids), hashes(table, self.folder_ids)
        place = np.searchsorted(self.folders, folder).clip(max=len(self.folders) - 1)
        within = series % self.counts[place].astype(np.uint64)
        return self.firsts[place] + within.astype(np.int64), series

    def is_sampled(self, series: Hashes) -> NDArray[np.bool_]:
        return np.less(series / 2.0**64, self.sampled_share)


class Latest(NamedTuple):
    """A series that is observed at the last time."""

    time: Any
    series: int
    part: int


@dataclass
class Dealt:
    """Where one task wrote its rows in the scratch files, and what it saw of them."""

    slices: list[tuple[int, Slice]] = field(default_factory=list)
    latest: list[Latest] = field(default_factory=list)
    with_nulls: set[str] = field(default_factory=set)
    """The id columns that have an empty cell."""


@dataclass(frozen=True)
class Deal:
    """Copies the needed columns of some row groups into scratch files, sorted by part."""

    pieces: Sequence[dataset.Fragment]
    schema: pa.Schema
    columns: Mapping[str, str]
    id_types: Mapping[str, pa.DataType]
    data: DataSpec
    allotment: Allotment
    rows: int
    stem: Path
    is_history: bool

    def __call__(self, threads: int) -> Dealt:
        dealt = Dealt()
        try:
            for number, table in enumerate(self._tables()):
                self._deal(table, f"{self.stem}-{number}.parquet", dealt)
        except pa.ArrowInvalid as error:
            raise InputError(
                f"Cannot read {self.pieces[0].path} or a file after it: {error}"
            ) from None
        return dealt

    def _tables(self) -> Iterator[pa.Table]:
        headers, held = list(self.columns.values()), list[pa.RecordBatch]()
        gently = {"batch_size": _BATCH_ROWS, "batch_readahead": 0, "use_threads": False}
        for piece in self.pieces:
            for batch in piece.to_batches(self.schema, headers, **gently):
                held += [batch] if len(batch) else []
                if sum(map(len, held)) >= self.rows:
                    yield self._plain(held)
                    held = []
        if held:
            yield self._plain(held)

    def _plain(self, batches: Sequence[pa.RecordBatch]) -> pa.Table:
        table = pa.Table.from_batches(batches).rename_columns(list(self.columns))
        types = [
            (one.name, self.id_types.get(one.name, plain_type(one.type))) for one in table.schema
        ]
        return table.cast(pa.schema(types))

    def _deal(self, table: pa.Table, path: str, dealt: Dealt) -> None:
        parts, series = self.allotment.parts_of(table)
        dealt.with_nulls.update(name for name in self.id_types if table[name].null_count)
        if self.is_history and len(observed := self._observed(table)):
            times = table[self.data.time_column].take(observed)
            row = observed[compute.index(times, last := compute.max(times)).as_py()]
            dealt.latest.append(Latest(last.as_py(), int(series[row]), int(parts[row])))
        order = np.argsort(parts, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(parts[order])) + 1)
        chosen = [(int(parts[rows[0]]), rows) for rows in groups]
        if len(sampled := np.flatnonzero(self.allotment.is_sampled(series))):
            chosen.append((SAMPLE, sampled))
        table = table.combine_chunks()
        with parquet.ParquetWriter(path, table.schema, write_statistics=False) as writer:
            for group, (part, rows) in enumerate(chosen):
                writer.write_table(table.take(rows), len(rows))
                dealt.slices.append((part, Slice(path, group)))

    def _observed(self, table: pa.Table) -> Ints:
        values = table[self.data.target_column].cast(pa.float64(), safe=False).to_numpy()
        markers = pd.to_numeric(pd.Series(self.data.missing or (), dtype=object), errors="coerce")
        dated = table[self.data.time_column].is_valid().to_numpy()
        return np.flatnonzero(np.isfinite(values) & ~np.isin(values, markers) & dated)
