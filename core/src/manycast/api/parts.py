"""A table that no one process can hold: fit on a sample of it, and forecast it part by part."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

import numpy as np

from manycast.api.sources import spec_for_newer
from manycast.contract.errors import InputError, pluralize
from manycast.contract.executors import Parts, Spreading, Tables
from manycast.contract.panel import Panel
from manycast.contract.parsers import ByDate, merged_by_date
from manycast.contract.spec import ExecutorSpec, Spec
from manycast.data.read import read_again, read_by_date
from manycast.engine.base_models import Context
from manycast.engine.loaded import LoadedSpec
from manycast.engine.plan import executor_of, make_plan
from manycast.engine.prediction import Prediction, newer_prediction
from manycast.engine.problem import check_spec, resume
from manycast.engine.state import TrainedState

Result = TypeVar("Result")
Unopened = AbstractContextManager[Parts]
_NEED_ALL_SERIES = "reconcile", "time_limit", "output"
_MOST_PEERS = 2_000


def parts_of(loaded: LoadedSpec, fitted: Spec | None = None) -> Unopened | None:
    """Return the table's parts, or None if it is read whole. `fitted` names a run's columns."""
    spec, folder, registry = loaded
    where = spec.data.model_dump(include={"source", "path", "future"})
    executor, data = executor_of(spec, registry), (fitted or spec).data.model_copy(update=where)
    return executor.parts(data, folder) if isinstance(executor, Spreading) else None


def refuse_parts(loaded: LoadedSpec | None) -> None:
    """Raise `InputError` if the spec's table is too large to read into one process."""
    if loaded and parts_of(loaded):
        raise InputError(
            f"data: {loaded.spec.data.path} is too large to read into one process. The commands "
            "run, predict, backtest and check take it in parts, as does `manycast.run_in_parts`. "
            "For anything else, give a smaller table."
        )


def checked(parts: Unopened | None, loaded: LoadedSpec, fitted: Spec | None = None) -> Unopened:
    """Return `parts`, after refusing anything in the spec or a run's that needs all series."""
    spec, folder, registry = loaded
    fitted = fitted or check_spec(spec, registry, folder)
    needs = [f"`{key}`" for key in _NEED_ALL_SERIES if getattr(spec, key)]
    needs += [f"`{key}`" for key in spec.sections]
    needs += ["`reconcile`"] if fitted.reconcile and not spec.reconcile else []
    if fitted.models:
        nodes = make_plan(fitted, registry, only_delivered=True).nodes.values()
        needs += [f"the model {node.name}" for node in nodes if not node.is_apart]
    if needs:
        raise InputError(
            f"{spec.data.path} is too large for one process, so it is forecast in parts; but "
            f"{needs[0]} needs all series in one. Remove that, or allow the workers more memory."
        )
    if parts is None:
        raise InputError(f"{spec.data.path} fits in one process, so use `manycast.run`.")
    return parts


def sample_note(sample: Panel) -> str:
    """Tell the user that scores and fits come from a sample."""
    return (
        "The table is too large for one process, so scores, weights and global models come from a "
        f"sample of {pluralize(len(sample), 'series')}."
    )


def sample_of(loaded: LoadedSpec) -> Tables | None:
    """Return a sample of the spec's table if that is too large to read whole."""
    if (parts := parts_of(loaded)) is None:
        return None
    with checked(parts, loaded) as table:
        return table.sample()


def peers_of(sample: Panel, spec: Spec) -> Panel:
    """Return the last steps of some sampled series, from which new series are forecast."""
    recent = replace(sample, known={}, past={}).tail(
        max(spec.horizon, *spec.data.seasons or (1,)) + 1
    )
    rows = np.flatnonzero(recent.observed)
    return recent.take(rows[:: len(rows) // _MOST_PEERS + 1])


@dataclass(frozen=True)
class PartForecaster:
    """What a worker does with one part."""

    trained: TrainedState
    peers: Panel
    """The end of the sample: its origin, and what a series with no history is forecast from."""
    loaded: LoadedSpec
    """The user's own spec, which says where the cache is."""
    by_date: ByDate = field(default_factory=dict)
    """With `gaps: zero`: what the whole table says of each date's known covariates."""

    def __call__(
        self, write: Callable[[int, Prediction], Result], number: int, tables: Tables
    ) -> Result:
        given, _, registry = self.loaded
        # The sample has answered for the whole table what a part alone could not.
        spec = spec_for_newer(self.trained, given, {})
        data = spec.data.model_copy(update={"origin": spec.data.origin or "shared"})
        spec, steps = spec.model_copy(update={"data": data}), self.trained.fitted_spec.steps.stop
        try:
            calendar = self.trained.calendar
            whole = {"last_tick": int(self.peers.origins[0]), "by_date": self.by_date}
            read = read_again(spec, registry, *tables, calendar, True, False, steps, **whole)
        except InputError as error:
            raise InputError(f"In one part, which numbers its rows anew: {error}") from None
        # A series is not new for having been outside the sample.
        seen = zip(read.history.ids, read.history.observed, strict=True)
        trained = replace(self.trained, series=frozenset(name for name, count in seen if count))
        own = {"workers": 1, "timeout": given.executor.options.get("timeout")}
        read, executor = replace(read, peers=self.peers), ExecutorSpec.model_validate(own)
        problem = resume(trained, read, registry, executor)
        return write(number, newer_prediction(problem, trained, Context.of(self.loaded)))

    def _by_date(self, number: int, tables: Tables) -> ByDate:
        data = spec_for_newer(self.trained, self.loaded.spec, {}).data
        return read_by_date(data, self.loaded.registry, *tables, self.trained.calendar)

    def each(self, parts: Parts, write: Callable[[int, Prediction], Result]) -> Iterator[Result]:
        """Have the workers forecast every part and pass it to `write`, and yield what it gives."""
        data = spec_for_newer(self.trained, self.loaded.spec, {}).data
        worker = replace(self, loaded=self.loaded._replace(folder=self.loaded.folder.resolve()))
        if data.gaps == "zero" and data.known:
            worker = replace(worker, by_date=merged_by_date(list(parts.each(self._by_date))))
        return parts.each(partial(worker, write))
