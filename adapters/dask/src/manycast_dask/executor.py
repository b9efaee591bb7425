"""`executor: dask`."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Self, TypeVar

from pydantic import ByteSize, Field, PositiveInt, model_validator

from manycast import DataSpec, Parts, Seconds, Spreading, Stoppable, Work, kept
from manycast_dask.cluster import Cluster, connected, started
from manycast_dask.parting import in_parts
from manycast_dask.source import Source

Result = TypeVar("Result")

# Reading takes about this much for each cell, and is allowed half of a process's memory.
_BYTES_PER_CELL = 2 * 32
# Any worker can hold this, so there is no need to ask.
_FEW_CELLS = 2_000_000
_SAMPLE_ROWS = 20_000_000


class Dask(Stoppable, Spreading):
    """A Dask cluster, local or your own."""

    address: str | None = Field(None, min_length=1)
    """A running scheduler's, such as `tcp://10.0.0.5:8786`. With none, a local cluster starts."""
    workers: PositiveInt | None = None
    """For a local cluster: how many. The default is one for each core."""
    memory: ByteSize | None = Field(None, ge=2 * 10**8)
    """For a local cluster: each worker's limit, such as `4GB`. The default shares out all."""
    timeout: Seconds | None = None
    """How long one series may take before it falls back. The default goes by the other series."""
    rows: PositiveInt | None = None
    """Parquet with more rows is forecast in parts. The default goes by the workers' memory."""
    sample: PositiveInt | None = None
    """For a table in parts: about how many rows models are fitted and scored on."""
    scratch: str | None = None
    """For a table in parts: a folder that all workers share. The default is the spec's."""

    @model_validator(mode="after")
    def _one_cluster(self) -> Self:
        if self.address and (self.workers or self.memory):
            raise ValueError(
                "`workers` and `memory` are for a local cluster; remove them or `address`."
            )
        return self

    def run(self, jobs: Sequence[Work[Result]]) -> Iterator[tuple[int, Result]]:
        return self.run_until(jobs, float("inf"))

    def run_until(
        self, jobs: Sequence[Work[Result]], deadline: float
    ) -> Iterator[tuple[int, Result]]:
        if jobs and time.monotonic() < deadline:
            with self._cluster() as cluster:
                yield from cluster.run(jobs, deadline)

    def parts(self, data: DataSpec, folder: Path) -> AbstractContextManager[Parts] | None:
        source = Source.of(data, folder)
        if source is None or source.rows <= (self.rows or _FEW_CELLS // source.width):
            return None
        with self._cluster() as cluster:
            rows = self.rows or max(cluster.memory // _BYTES_PER_CELL // source.width, 1)
            # Enough parts to keep every worker busy.
            part_rows = min(rows, source.rows // cluster.slots + 1)
        if source.rows <= rows:
            return None
        scratch = folder / Path(self.scratch or "").expanduser()
        return in_parts(source, self, part_rows, self.sample or min(rows, _SAMPLE_ROWS), scratch)

    def _cluster(self) -> AbstractContextManager[Cluster]:
        if address := self.address:
            return kept(self, lambda: connected(address, self.timeout))
        return kept(self, lambda: started(self.workers, self.memory, self.timeout))
