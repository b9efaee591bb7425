"""A Parquet table in parts of whole series, however its files are laid out.

Workers copy its rows once into scratch files, sorted by part. A part is then a list of slices.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import dataset, parquet
from tqdm import tqdm

from manycast import Executor, InputError, Parts, Tables, Work
from manycast_dask.dealing import SAMPLE, Allotment, Deal, Dealt, Slice, hashes
from manycast_dask.source import Source
from manycast_files.columnar import as_frame, plain_type
from manycast_files.store.atomic import scratch_beside

Result = TypeVar("Result")

# A row group may hold no more than this, and a slice is one.
_MOST_DEALT_ROWS = 16_000_000


@dataclass(frozen=True)
class Part:
    """The slices of the scratch files that hold some whole series, and their future rows."""

    table: Sequence[Slice]
    future: Sequence[Slice]
    as_text: frozenset[str]
    """Ids with an empty cell are text, and must be so in every part."""

    def arrow(self) -> list[pa.Table | None]:
        return [
            pa.concat_tables(map(_read, own)) if own else None for own in (self.table, self.future)
        ]

    def framed(self, table: pa.Table | None, future: pa.Table | None) -> Tables:
        return self._frame(table), None if future is None else self._frame(future)

    def _frame(self, table: pa.Table) -> pd.DataFrame:
        for name in self.as_text:
            text = table[name].cast(pa.string()).fill_null("")
            table = table.set_column(table.column_names.index(name), name, text)
        return as_frame(table, packed=True)


def _read(piece: Slice) -> pa.Table:
    with parquet.ParquetFile(piece.path) as file:
        return file.read_row_group(piece.group, use_threads=False)


@dataclass(frozen=True)
class _Parted(Parts):
    executor: Executor
    parts: Mapping[int, Part]
    sampled: Part
    latest: Work[list[pa.Table | None]] | None
    """Gives the series that reaches the last time, if the sample lacks it."""

    def sample(self) -> Tables:
        found = [self.sampled.arrow()]
        found += [own for _, own in self.executor.run([self.latest] if self.latest else [])]
        both = ([one for one in own if one is not None] for own in zip(*found, strict=True))
        return self.sampled.framed(*(pa.concat_tables(own) if own else None for own in both))

    def each(self, function: Callable[[int, Tables], Result]) -> Iterator[Result]:
        jobs = [partial(_on_part, function, *numbered) for numbered in self.parts.items()]
        return (result for _, result in _run(self.executor, jobs, "Forecasting"))


def _on_part(
    function: Callable[[int, Tables], Result], number: int, part: Part, threads: int
) -> Result:
    tables = part.framed(*part.arrow())
    pa.default_memory_pool().release_unused()
    return function(number, tables)


def _one_series(part: Part, ids: Sequence[str], series: int, threads: int) -> list[pa.Table | None]:
    found = (one and one.filter(hashes(one, ids) == np.uint64(series)) for one in part.arrow())
    return [one or None for one in found]


def _run(
    executor: Executor, calls: Sequence[Callable[[int], Result]], doing: str
) -> Iterator[tuple[int, Result]]:
    results = executor.run([Work(call, slow=True) for call in calls])
    yield from tqdm(results, doing, len(calls), leave=False, disable=None, delay=1, unit="part")


@contextmanager
def in_parts(
    source: Source, executor: Executor, part_rows: int, sample_rows: int, scratch: Path
) -> Iterator[Parts]:
    """Copy a table into scratch files that each hold whole series, and yield its parts."""
    columns, ids = source.columns(), source.data.id or ()
    allotment = _allotment(source, columns, part_rows, sample_rows)
    id_types = {name: plain_type(source.table.schema.field(columns[name]).type) for name in ids}
    rows = min(part_rows // 2 + 1, _MOST_DEALT_ROWS)
    with scratch_beside(scratch.absolute() / "parts") as folder:
        deals: list[Deal] = []
        for table, named in filter(None, [(source.table, columns), source.future()]):
            own = table.schema, named, id_types, source.data, allotment, rows
            for pieces in _bundles(table, rows):
                deals.append(Deal(pieces, *own, folder / str(len(deals)), table is source.table))
        dealt = dict(_run(executor, deals, "Reading"))
        yield _gathered([(deal, dealt[index]) for index, deal in enumerate(deals)], executor)


def _allotment(
    source: Source, columns: Mapping[str, str], part_rows: int, sample: int
) -> Allotment:
    files, ids = list(source.table.get_fragments()), source.data.id or ()
    keys = [dataset.get_partition_keys(file.partition_expression) for file in files]
    named = [name for name in ids if all(columns[name] in own for own in keys)]
    folders = pa.table({name: [own[columns[name]] for own in keys] for name in named})
    rows = np.array([file.metadata.num_rows for file in files])
    return Allotment.of(ids, folders, rows, part_rows, sample)


def _bundles(table: dataset.Dataset, rows: int) -> Iterator[list[dataset.Fragment]]:
    """Its row groups, in runs of about so many rows."""
    bundle, held = [], 0
    for piece in (one for file in table.get_fragments() for one in file.split_by_row_group()):
        bundle.append(piece)
        held += piece.row_groups[0].num_rows
        if held >= rows:
            yield bundle
            bundle, held = [], 0
    if bundle:
        yield bundle


def _gathered(results: Sequence[tuple[Deal, Dealt]], executor: Executor) -> _Parted:
    history, future = defaultdict[int, list[Slice]](list), defaultdict[int, list[Slice]](list)
    for deal, dealt in results:
        for part, piece in dealt.slices:
            (history if deal.is_history else future)[part].append(piece)
    first = results[0][0]
    latest = max((one for _, dealt in results for one in dealt.latest), default=None)
    if latest is None:
        raise InputError(f"data.target: column {first.data.target_column!r} holds no numbers.")
    as_text = frozenset().union(*(dealt.with_nulls for _, dealt in results))
    sampled = Part(history.pop(SAMPLE, []), future.pop(SAMPLE, []), as_text)
    own = Part(history[latest.part], list(future[latest.part]), as_text)
    # A future table cannot be read alone.
    for part in sorted(future.keys() - history.keys()):
        future[latest.part] += future.pop(part)
    parts = [replace(own, table=history[part], future=future[part]) for part in sorted(history)]
    lacking = not first.allotment.is_sampled(np.array([latest.series], np.uint64))[0]
    fetch = Work(partial(_one_series, own, first.allotment.ids, latest.series))
    return _Parted(executor, dict(enumerate(parts, 1)), sampled, fetch if lacking else None)
