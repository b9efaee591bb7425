"""Pure pieces of work: one model, at one origin, on some series."""

import errno
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from pydantic import JsonValue

from manycast.contract.errors import InputError, ManycastError, reason_of
from manycast.contract.forecast import TOO_SHORT, Forecast, Future
from manycast.contract.host import quiet
from manycast.contract.models import Fitted, Model, Task
from manycast.contract.panel import Ints, Panel
from manycast.engine.factory import ModelFactory
from manycast.models.adapt.wrapper import adapt_model, check_shape

_NO_ROOM = errno.ENOSPC, errno.EDQUOT
_scratch = partial(TemporaryDirectory, prefix="manycast-")
Answer = TypeVar("Answer")
Question = Callable[[Fitted, Panel, Future, Ints], Answer]


@dataclass(frozen=True, eq=False)
class SerializedFit:
    """A fitted model as the files that it saved, so that holding or moving it runs no code."""

    files: Mapping[str, bytes]
    series: Sequence[str] | None = None
    """The ids of the series that it is for. None is any series."""
    group: str | None = None
    """With `by`: the labels of the group that it is for."""


# Loading a fit takes longer than a small forecast, so each stays loaded while its run lives.
_REUSED = WeakKeyDictionary[SerializedFit, dict[object, Fitted]]()


@dataclass(frozen=True)
class JobResult:
    """What a job returns: its forecast and its fit, or why it failed."""

    forecast: Forecast
    seconds: float = 0.0
    parts: list[SerializedFit] = field(default_factory=list)
    details: dict[str, JsonValue] = field(default_factory=dict)
    refused: bool = False
    """Whether it failed by refusing the user's input."""
    error: str = ""
    """What it raised, or how its process was lost."""
    lost: bool = False


@dataclass(frozen=True, eq=False)
class Job:
    """One model to fit or load, and the series to forecast with it. It holds its own data."""

    factory: ModelFactory
    task: Task
    history: Panel
    """The series to forecast. With none, it only fits."""
    future: Future
    source: Panel | SerializedFit | None
    """What to fit on, or an earlier fit to load. None fits on these series, for them alone."""
    keep: bool
    """Whether to hand back the fit."""
    group: str | None = None

    def __call__(self, threads: int) -> JobResult:
        task = replace(self.task, threads=threads)
        with quiet(), ExitStack() as stack:
            model, start = self.factory.build(), time.perf_counter()
            try:
                fitted = self._fitted(model, task, stack)
                forecast = Forecast(np.empty((0, task.horizon)))
                if len(self.history):
                    forecast = fitted.predict(self.history, self.future)
                    check_shape(forecast, len(self.history), task)
            except Exception as error:
                # The machine's trouble is no reason to deliver a worse forecast.
                if _is_the_machines(error):
                    raise
                if "bad_alloc" in str(error):  # how a library in C++ says so
                    raise MemoryError from error
                return self._after_failure(error, threads)
            parts = []
            if self.keep:
                fitted.save(folder := Path(stack.enter_context(_scratch())))
                series = self.history.ids if self.source is None else None
                parts = [SerializedFit(read_files(folder), series, self.group)]
            return JobResult(forecast, time.perf_counter() - start, parts, fitted.details())

    def answer(self, question: Question[Answer], rows: Ints, threads: int) -> Answer:
        """Put a question about the series at `rows` to the fit that would forecast them."""
        with quiet(), ExitStack() as stack:
            fitted = self._fitted(self.factory.build(), replace(self.task, threads=threads), stack)
            return question(fitted, self.history, self.future, rows)

    def _fitted(self, own: Model, task: Task, stack: ExitStack) -> Fitted:
        """Fit the model, or load its earlier fit from a folder that `stack` removes."""
        model = own if own.member_names() else adapt_model(own, task)
        if not isinstance(source := self.source, SerializedFit):
            return model.fit(self.history if source is None else source, task)
        if not ((capabilities := own.capabilities(task)).safe and capabilities.reusable):
            write_files(source.files, folder := Path(stack.enter_context(_scratch())))
            return model.load(folder, task)
        copies, key = _REUSED.setdefault(source, {}), (task.horizon, task.threads)
        if key not in copies:
            with _scratch() as scratch:
                write_files(source.files, Path(scratch))
                copies[key] = model.load(Path(scratch), task)
        return copies[key]

    def _after_failure(self, error: Exception, threads: int) -> JobResult:
        """Halve a local model's series until those at fault stand alone."""
        series = len(self.history)
        local = not isinstance(self.source, Panel) and (self.source is None or self.source.series)
        if series == 1 or not local:
            failed = Forecast.failed(series, self.task.horizon, reason_of(error))
            return JobResult(failed, refused=isinstance(error, InputError), error=reason_of(error))
        halves = [
            (rows, replace(self, history=self.history.take(rows), future=self.future.take(rows)))
            for rows in np.array_split(np.arange(series), 2)
        ]
        results = [(rows, job(threads)) for rows, job in halves]
        return replace(gather_results(series, self.task.horizon, results), error=reason_of(error))


def _is_the_machines(error: Exception) -> bool:
    """Lack of memory or disk, or a library that a plugin says cannot be loaded."""
    is_explained = isinstance(error, ImportError) and isinstance(error, ManycastError)
    return is_explained or isinstance(error, MemoryError) or getattr(error, "errno", 0) in _NO_ROOM


def read_files(folder: Path) -> dict[str, bytes]:
    """Read every file under a folder, by its relative path."""
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def write_files(files: Mapping[str, bytes], folder: Path) -> None:
    """Write files under a folder, each at its relative path."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def gather_results(
    series: int, horizon: int, results: Sequence[tuple[Ints, JobResult]]
) -> JobResult:
    """Join the results for some of the series into one. Series with no job were too short."""
    forecasts = [(rows, result.forecast) for rows, result in results if len(rows)]
    forecast, untried = Forecast.assemble(series, horizon, forecasts), np.ones(series, bool)
    for rows, _ in results:
        untried[rows] = False
    failures = dict.fromkeys(np.flatnonzero(untried).tolist(), TOO_SHORT) | dict(forecast.failures)
    seconds = sum(result.seconds for _, result in results)
    parts = [part for _, result in results for part in result.parts]
    refused = any(result.refused for _, result in results)
    return JobResult(replace(forecast, failures=failures), seconds, parts, refused=refused)
