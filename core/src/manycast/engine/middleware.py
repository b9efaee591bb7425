"""What middleware implements. It wraps the work of a run, as a cache or a tracer does."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from manycast.data.sources import LoadedSpec
from manycast.engine.jobs import JobResult
from manycast.engine.requests import JobRequest

Results = Iterator[tuple[JobRequest, JobResult]]


class Middleware:
    """Wraps the jobs of a run. Each run, or each part of one, makes its own instance.

    Only `manycast run` calls the methods after `run`.
    """

    def __init__(self, loaded: LoadedSpec) -> None:
        self.loaded = loaded

    def jobs(
        self, requests: Sequence[JobRequest], run: Callable[[Sequence[JobRequest]], Results]
    ) -> Results:
        """Yield each request with its result, in any order. `run` does the work of some or all."""
        return run(requests)

    def run(self, tables: Sequence[object], run: Callable[[], Any]) -> Any:
        """Return the `Run` for `manycast.run`, given its `data` and `future`. `run` makes it."""
        return run()

    def restore(self, replacing: Callable[[], AbstractContextManager[Path]]) -> str | None:
        """Return None to let the run go ahead, or else supply it and return the text to print.

        To supply it, write its files into the empty folder that `with replacing()` gives.
        """

    def keep(self, saved: Path, printed: str) -> None:
        """Take note of a finished run. The folder `saved` holds its files and nothing else."""

    def summary(self) -> str | None:
        """Return a line to print after the results, if there is anything to say."""


@dataclass(frozen=True)
class Context:
    """How work is run, apart from its executor. Times are those of `time.monotonic`."""

    progress: bool = False
    """Whether to show progress: as a bar, or in the log where there is no screen."""
    start: float = field(default_factory=time.monotonic)
    """When `time_limit` began to count."""
    middleware: Sequence[Middleware] = ()
    deadline: float | None = None
    """When fitting must stop. `train` sets it."""

    @classmethod
    def of(
        cls, loaded: LoadedSpec, progress: bool = False, start: float | None = None
    ) -> "Context":
        """Start all of the installed middleware for one run."""
        start, kinds = start or time.monotonic(), loaded.registry.get_all("middleware", "run")
        return cls(progress, start, [kinds[name](loaded) for name in sorted(kinds)])
