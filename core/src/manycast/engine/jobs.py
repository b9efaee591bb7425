"""Pure pieces of work: one model, at one origin, on some series."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from pydantic import JsonValue

from manycast.adapt.joint import supplied
from manycast.adapt.wrapper import check_shape
from manycast.calendar import Ints
from manycast.contracts import Capabilities, Fitted, Model, Task, Work
from manycast.engine.origins import Origin
from manycast.engine.plan import Node
from manycast.engine.recipe import Recipe
from manycast.errors import InputError, reason_of
from manycast.forecast import TOO_SHORT, Forecast
from manycast.groups import groups_of
from manycast.panel import Future, Panel
from manycast.quiet import quiet

# Enough chunks to keep the cores evenly busy, and few enough that each is worth sending.
_CHUNKS, _LARGEST_CHUNK = 12, 500
_MANY_POINTS = 10_000


@dataclass(frozen=True)
class Part:
    """A fitted model as the files that it saved, so that holding or moving it runs no code."""

    files: Mapping[str, bytes]
    series: Sequence[str] | None = None
    """The ids of the series that it is for. None is any series."""
    group: str | None = None
    """With `by`: the labels of the group that it is for."""


@dataclass(frozen=True)
class Done:
    forecast: Forecast
    seconds: float = 0.0
    parts: list[Part] = field(default_factory=list)
    details: dict[str, JsonValue] = field(default_factory=dict)
    refused: bool = False
    """Whether it failed by refusing the user's input."""


@dataclass(frozen=True, eq=False)
class Job:
    recipe: Recipe
    task: Task
    history: Panel
    future: Future
    source: Panel | Part | None
    """What to fit on, or an earlier fit to load. None fits on these series, for them alone."""
    keep: bool
    """Whether to hand back the fit."""
    group: str | None = None

    def as_work(self, able: Capabilities) -> Work[Done]:
        # A chunk's cost shows only by running it.
        large = isinstance(self.source, Panel) and len(self.source.values) > _MANY_POINTS
        return Work(self, able.scope != "local" and (able.slow or large), able.runtime)

    def __call__(self, threads: int) -> Done:
        task = replace(self.task, threads=threads)
        with quiet(), TemporaryDirectory(prefix="manycast-") as scratch:
            model = self._model(task)
            start, folder = time.perf_counter(), Path(scratch)
            try:
                fitted = self._fitted(model, task, folder)
                forecast = fitted.predict(self.history, self.future)
                check_shape(forecast, len(self.history), task)
            except MemoryError:
                raise
            except Exception as error:
                return self._after_failure(error, threads)
            parts = []
            if self.keep:
                fitted.save(folder)
                series = self.history.ids if self.source is None else None
                parts = [Part(read_files(folder), series, self.group)]
            return Done(forecast, time.perf_counter() - start, parts, fitted.details())

    @contextmanager
    def opened(self, threads: int) -> Iterator[Fitted]:
        """The fit that would forecast, for asking it something else."""
        task = replace(self.task, threads=threads)
        with quiet(), TemporaryDirectory(prefix="manycast-") as scratch:
            yield self._fitted(self._model(task), task, Path(scratch))

    def _model(self, task: Task) -> Model:
        model = self.recipe.build()
        return model if model.member_names() else supplied(model, task)

    def _fitted(self, model: Model, task: Task, folder: Path) -> Fitted:
        if isinstance(self.source, Part):
            write_files(self.source.files, folder)
            return model.load(folder, task)
        return model.fit(self.history if self.source is None else self.source, task)

    def _after_failure(self, error: Exception, threads: int) -> Done:
        """Halve a local model's series until those at fault stand alone."""
        series = len(self.history)
        local = self.source is None or (isinstance(self.source, Part) and self.source.series)
        if series == 1 or not local:
            failed = Forecast.failed(series, self.task.horizon, reason_of(error))
            return Done(failed, refused=isinstance(error, InputError))
        halves = [
            (rows, replace(self, history=self.history.take(rows), future=self.future.take(rows)))
            for rows in np.array_split(np.arange(series), 2)
        ]
        return gathered(series, self.task.horizon, [(rows, job(threads)) for rows, job in halves])


def read_files(folder: Path) -> dict[str, bytes]:
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def write_files(files: Mapping[str, bytes], folder: Path) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def jobs_for(
    node: Node, origin: Origin, earlier: Sequence[Part], keep: bool
) -> list[tuple[Ints, Job]]:
    """One model's work at one origin, each job with the rows that it forecasts.

    With `earlier` fits, nothing is fitted again, except a local model for a series new to it,
    and a model with `by` for a new group.
    """
    # A joint model is cut to its shortest series, so an empty one would leave it nothing.
    shortest = max(node.able.shortest, int(node.able.scope == "joint"))
    rows = np.flatnonzero(origin.history.observed >= shortest)
    if not len(rows):
        return []

    def job(rows: Ints, source: Panel | Part | None, group: str | None = None) -> tuple[Ints, Job]:
        history, future = origin.history.take(rows), origin.future.take(rows)
        return rows, Job(node.recipe, origin.task, history, future, source, keep, group)

    if node.able.scope != "local" or node.able.vectorised:
        return [job(*work) for work in _pooled(node, origin, rows, earlier)]

    owner = {name: index for index, part in enumerate(earlier) for name in part.series or ()}
    owners = np.array([owner.get(origin.history.ids[row], -1) for row in rows])
    fitted = [
        job(rows[owners == index], earlier[index]) for index in np.unique(owners[owners >= 0])
    ]
    fresh = rows[owners < 0]
    count = min(len(fresh), max(_CHUNKS, len(fresh) // _LARGEST_CHUNK + 1))
    return fitted + [job(chunk, None) for chunk in (np.array_split(fresh, count) if count else ())]


def _pooled(
    node: Node, origin: Origin, rows: Ints, earlier: Sequence[Part]
) -> Iterator[tuple[Ints, Panel | Part, str | None]]:
    """For each group, or for all series: the rows to forecast, and what to fit on or load."""
    training, fits = origin.training, {part.group: part for part in earlier}
    groups: dict[str | None, Ints] = {None: np.arange(len(training))}
    if node.by:
        groups = dict(groups_of(training, node.by).items())
    row_of = np.full(len(training), -1)
    row_of[origin.rows[rows]] = rows
    usable = training.observed >= max(node.able.shortest, 1)
    if node.able.scope == "joint":
        usable &= row_of >= 0
    for group, members in groups.items():
        wanted = row_of[members][row_of[members] >= 0]
        if len(wanted) and group in fits:
            yield wanted, fits[group], group
        elif len(wanted) and usable[members].any():
            yield wanted, training.take(members[usable[members]]), group


def gathered(series: int, horizon: int, results: Sequence[tuple[Ints, Done]]) -> Done:
    """Jobs for some of the series, as one result. Series that had no job were too short."""
    forecast = Forecast.assemble(series, horizon, [(rows, done.forecast) for rows, done in results])
    untried = np.ones(series, bool)
    for rows, _ in results:
        untried[rows] = False
    failures = dict.fromkeys(np.flatnonzero(untried).tolist(), TOO_SHORT) | dict(forecast.failures)
    return Done(
        replace(forecast, failures=failures),
        sum(done.seconds for _, done in results),
        [part for _, done in results for part in done.parts],
        _details([done for _, done in results]),
        any(done.refused for _, done in results),
    )


def _details(results: Sequence[Done]) -> dict[str, JsonValue]:
    if len(results) == 1:
        return results[0].details
    groups: dict[str, JsonValue] = {
        ", ".join(json.loads(part.group)): done.details
        for done in results
        for part in done.parts
        if part.group and done.details
    }
    return {"groups": groups} if groups else {}
