"""A table that no one process can hold: fit on a sample of it, and forecast it part by part."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from manycast import storage
from manycast.contracts import Executor, Result
from manycast.data.read import read_again
from manycast.engine.memo import Memo
from manycast.engine.plan import executor_of, make_plan
from manycast.engine.session import Session, Trained, checked
from manycast.errors import InputError, counted
from manycast.panel import Panel
from manycast.registry import Registry
from manycast.spec import DataSpec, ExecutorSpec, Spec

Tables = tuple[pd.DataFrame, pd.DataFrame | None]
"""Some whole series: their rows of the table, and of the future table."""

_NEED_ALL_SERIES = "reconcile", "scenarios", "time_limit", "output"
_MOST_NOTES, _MOST_PEERS = 8, 2_000


class Parts(ABC):
    """A table in parts, each of which holds whole series."""

    @abstractmethod
    def sample(self) -> Tables:
        """Series from all parts, among them one that is observed at the table's last time."""

    @abstractmethod
    def each(self, function: Callable[[int, Tables], Result]) -> Iterator[Result]:
        """Call it with the number and the tables of each part, in processes of their own."""


class Spreading(Executor):
    """An executor whose workers can read a table that is too large for the calling process."""

    @abstractmethod
    def parts(self, data: DataSpec, folder: Path) -> AbstractContextManager[Parts] | None:
        """None if the table is to be read whole. The work of parting it waits for `with`."""


def is_in_parts(spec: Spec, registry: Registry, folder: Path) -> bool:
    executor = executor_of(spec, registry)
    return isinstance(executor, Spreading) and executor.parts(spec.data, folder) is not None


def refuse_parts(spec: Spec | None, registry: Registry, folder: Path) -> None:
    if spec and is_in_parts(spec, registry, folder):
        raise InputError(
            f"data: {spec.data.path} is too large to read into one process. The commands run, "
            "predict, backtest and check take it in parts, as does `manycast.run_in_parts`. For "
            "anything else, give a smaller table."
        )


@contextmanager
def opened(spec: Spec, registry: Registry, folder: Path, fitted: Spec) -> Iterator[Parts]:
    """`spec` says where the data and the workers are; `fitted` has the columns and the models."""
    needs = [f"`{key}`" for key in _NEED_ALL_SERIES if getattr(spec, key)]
    needs += ["`reconcile`"] if fitted.reconcile and not spec.reconcile else []
    if fitted.models:
        nodes = make_plan(fitted, registry, only_delivered=True).nodes.values()
        needs += [f"the model {node.name}" for node in nodes if not node.is_apart]
    if needs:
        raise InputError(
            f"{spec.data.path} is too large for one process, so it is forecast in parts; but "
            f"{needs[0]} needs all series in one. Remove that, or allow the workers more memory."
        )
    executor, files = executor_of(spec, registry), {"path", "future"}
    data = fitted.data.model_copy(update=spec.data.model_dump(include=files))
    parts = executor.parts(data, folder) if isinstance(executor, Spreading) else None
    if parts is None:
        raise InputError(f"{spec.data.path} fits in one process, so use `manycast.run`.")
    with parts as ready:
        yield ready


def sample_note(sample: Panel) -> str:
    return (
        "The table is too large for one process, so scores, weights and global models come from a "
        f"sample of {counted(len(sample), 'series')}."
    )


def sample_of(spec: Spec, folder: Path, registry: Registry) -> Tables | None:
    """Where the spec's table is too large to read whole."""
    if not is_in_parts(spec, registry, folder):
        return None
    with opened(spec, registry, folder, checked(spec, registry, folder)) as table:
        return table.sample()


def peers_of(sample: Panel, spec: Spec) -> Panel:
    recent = replace(sample, known={}, past={}).tail(
        max(spec.horizon, *spec.data.seasons or (1,)) + 1
    )
    rows = np.flatnonzero(recent.observed)
    return recent.take(rows[:: len(rows) // _MOST_PEERS + 1])


@dataclass(frozen=True)
class PartForecaster:
    """What a worker does with one part."""

    trained: Trained
    peers: Panel
    """The end of the sample: its origin, and what a series with no history is forecast from."""
    spec: Spec
    """The user's own, which says where the cache is."""
    folder: Path
    registry: Registry
    out: Path

    def __call__(self, number: int, tables: Tables) -> tuple[int, Counter[str], list[str]]:
        # The sample has answered for the whole table what a part alone could not.
        data = self.trained.spec.data
        answers = {"origin": data.origin or "shared", "gaps": data.gaps or "missing"}
        spec = self.trained.spec.model_copy(update={"data": data.model_copy(update=answers)})
        try:
            calendar, last_tick = self.trained.calendar, int(self.peers.origins[0])
            read = read_again(spec, self.registry, *tables, calendar, True, False, last_tick)
        except InputError as error:
            raise InputError(f"In one part, which numbers its rows anew: {error}") from None
        # A series is not new for having been outside the sample.
        seen = zip(read.history.ids, read.history.observed, strict=True)
        trained = replace(self.trained, series=frozenset(name for name, count in seen if count))
        own = {"workers": 1, "timeout": self.spec.executor.options.get("timeout")}
        read, executor = replace(read, peers=self.peers), ExecutorSpec.model_validate(own)
        session = Session.resume(trained, read, self.registry, executor)
        memo = Memo.of(self.spec, self.registry, self.folder)
        prediction = replace(session, memo=memo).predict(trained, progress=False)
        for key, name in storage.IN_PARTS.items():
            if (table := getattr(prediction, key)) is not None and len(table):
                path = self.out / name / f"part-{number:06}.parquet"
                storage.write_table(table, path, self.registry)
        statuses = Counter(prediction.series.iloc[:, len(data.id or ())])
        return number, statuses, list(prediction.notes)

    def forecast(self, parts: Parts) -> list[str]:
        """Have every part written, and say how it went."""
        results = sorted(parts.each(self), key=lambda result: result[0])
        statuses = sum((own for _, own, _ in results), Counter[str]())
        notes = {number: own for number, _, own in results}
        record = {"manycast_parts": storage.FORMAT, "series": statuses, "notes": notes}
        (self.out / storage.PARTS).write_text(json.dumps(record, indent=1))
        listed = ", ".join(f"{count:,} {status}" for status, count in statuses.most_common())
        first: dict[str, str] = {}
        for number, own in notes.items():
            for note in own:
                first.setdefault("".join(filter(str.isalpha, note))[:20], f"Part {number}: {note}")
        return [
            f"{counted(statuses.total(), 'series')} in {counted(len(results), 'part')}: {listed}. "
            f"{storage.PARTS} has every part's notes.",
            *list(first.values())[:_MOST_NOTES],
        ]
