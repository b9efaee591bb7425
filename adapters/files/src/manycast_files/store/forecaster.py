"""Forecasting each part of a large table with a run's fits, in the process that holds the part."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from manycast import (
    Context,
    DataSpec,
    Grid,
    InputError,
    LoadedSpec,
    Panel,
    Parts,
    Prediction,
    Reader,
    ReadRequest,
    Run,
    SavedRun,
    Sources,
    Spec,
    Tables,
    Workbench,
    hookimpl,
)
from manycast_files.parser import FilesParser
from manycast_files.reading.absent import ByDate, merged_by_date, values_by_date
from manycast_files.reading.covariates import with_fills
from manycast_files.reading.grid import WholeTable, read_grid
from manycast_files.reading.rows import read_rows

Result = TypeVar("Result")
Write = Callable[[int, Prediction], Result]

_MOST_PEERS = 2_000


@dataclass(frozen=True)
class PartForecaster:
    """What a worker does with one part."""

    run: Run
    """Without its tables, so that it is quick to send."""
    loaded: LoadedSpec
    """The user's own spec, which says how to read the table and where the cache is."""
    whole: WholeTable

    @classmethod
    def of(cls, run: Run, loaded: LoadedSpec, parts: Parts, sample: Panel | None) -> PartForecaster:
        """Prepare to forecast `parts`. `sample` is the history of their sample, if it was read."""
        own = {"workers": 1, "timeout": loaded.spec.executor.options.get("timeout")}
        executor = type(loaded.spec.executor).model_validate(own)
        spec = loaded.spec.model_copy(update={"executor": executor})
        loaded = LoadedSpec(spec, loaded.folder.resolve(), loaded.registry)
        run = Run.of(SavedRun({"forecast": run.forecast[:0]}, (), run.trained, {}), loaded.registry)
        sample = sample or run.on(Sources(*parts.sample(), loaded)).history
        worker = cls(run, loaded, WholeTable(_peers_of(sample, run.spec), {}))
        if (spec.data.gaps or run.spec.data.gaps) == "zero" and run.spec.data.known:
            by_date = merged_by_date(list(parts.each(worker._by_date)))
            worker = replace(worker, whole=replace(worker.whole, by_date=by_date))
        return worker

    def __call__(self, write: Write[Result], number: int, tables: Tables) -> Result:
        try:
            bench = self._read(tables, partial(read_grid, whole=self.whole))
        except InputError as error:
            raise InputError(f"In one part, which numbers its rows anew: {error}") from None
        # A series is not new for having been outside the sample.
        seen = frozenset(compress(bench.history.ids, bench.history.observed))
        run = replace(self.run, trained=replace(self.run.trained, series=seen))
        return write(number, replace(bench, run=run).predict(Context.of(self.loaded)))

    def _by_date(self, number: int, tables: Tables) -> ByDate:
        """One part's `values_by_date`. Its problems are left for when it is forecast."""
        found: dict[str, pd.Series[Any]] = {}

        def grid(
            tables: list[pd.DataFrame], data: DataSpec, request: ReadRequest, reader: Reader
        ) -> Grid:
            rows = read_rows(tables, data, request, reader, is_part=True)
            found.update(values_by_date(with_fills(rows, data, True, reader)[0], data.known))
            raise InputError("The rest of the reading is not needed.")

        with suppress(InputError):
            self._read(tables, grid)
        return found

    def _read(self, tables: Tables, lay_out: Callable[..., Grid]) -> Workbench:
        class PartParser(FilesParser):
            priority = FilesParser.priority + 1
            grid = staticmethod(lay_out)

        class Plugin:
            @hookimpl
            def manycast_parsers(self) -> dict[str, type]:
                return {"part": PartParser}

        run = replace(self.run, registry=self.loaded.registry.extended(Plugin()))
        # The sample has answered for the whole table what a part alone could not.
        origin = self.loaded.spec.data.origin or run.spec.data.origin or "shared"
        bench = run.on(Sources(*tables, self.loaded), origin=origin)
        return replace(bench, registry=self.loaded.registry)


def _peers_of(sample: Panel, spec: Spec) -> Panel:
    """The last steps of some sampled series, from which new series are forecast."""
    steps = max(spec.horizon, *spec.data.seasons or (1,)) + 1
    recent = replace(sample, known={}, past={}).tail(steps)
    rows = np.flatnonzero(recent.observed)
    return recent.take(rows[:: len(rows) // _MOST_PEERS + 1])
