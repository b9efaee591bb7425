"""What an executor or a cache implements."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import pandas as pd

from manycast.contract.errors import ManycastError
from manycast.contract.options import Options
from manycast.contract.spec import DataSpec

Result = TypeVar("Result")


@dataclass(frozen=True)
class Work(Generic[Result]):
    """A pure piece of work, which cloudpickle can send to another process."""

    call: Callable[[int], Result]
    """Takes the number of threads that it may use."""
    slow: bool = False
    """Whether it is sure to take seconds."""
    runtime: str = ""
    """Work that names different runtimes must not share a process."""
    safe: bool = False
    """Whether it may run in the calling process, since it neither crashes nor hangs."""
    series: int = 0
    """How many series it works through one by one. With none, it is never taken to hang."""
    kind: str = ""
    """Work of one kind takes about as long for each series."""
    if_lost: Callable[[str], Result] | None = None
    """Its result if its process died or it hung, given the reason. With none, that is an error."""

    def lost(self, reason: str) -> Result:
        """Return the result to yield for a job whose process was lost, or raise if it has none."""
        if self.if_lost is None:
            raise ManycastError(f"A worker's work was lost: {reason}.")
        return self.if_lost(reason)


class Executor(Options):
    """Runs pure pieces of work. Its pydantic fields are its keys under `executor`."""

    @abstractmethod
    def run(self, jobs: Sequence[Work[Result]]) -> Iterator[tuple[int, Result]]:
        """Yield each job's index and result, in any order."""


class Stoppable(Executor):
    """An executor that can abandon running work, as keeping to a `time_limit` needs."""

    @abstractmethod
    def run_until(
        self, jobs: Sequence[Work[Result]], deadline: float
    ) -> Iterator[tuple[int, Result]]:
        """As `run`, starting jobs in order and stopping all at `deadline` (`time.monotonic`)."""


Tables = tuple[pd.DataFrame, pd.DataFrame | None]
"""Some whole series: their rows of the table, and of the future table."""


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


class Cache(Options):
    """Keeps finished work for later runs. Its pydantic fields are its keys under `cache`."""

    def opened(self, folder: Path) -> Cache | None:
        """Ready for use, with paths taken relative to `folder`; or None if it is turned off."""
        return self

    @abstractmethod
    def get(self, label: str, key: str) -> bytes | None:
        """Exactly what was put, or else None. `key` is 64 hexadecimal digits."""

    @abstractmethod
    def put(self, label: str, key: str, content: bytes) -> None:
        """Keep it if that is possible, and never raise. `label` says what made it."""
