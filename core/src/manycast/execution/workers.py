"""Running work in worker processes, so that a crash or a hang costs one piece of it."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field

from manycast.contract.errors import ManycastError
from manycast.contract.executors import Result, Work
from manycast.execution.worker import POLL_SECONDS, Crashed, Worker

LATE = "it took over"
# Seconds, for one series and for several. Several are only split up, so they get less grace.
_LEAST, _WITH_NO_PRECEDENT = (60.0, 20.0), (3_600.0, 600.0)
_SLOW_PACE = 10.0
_SLOWER_BATCH, _SLOWER_SERIES = 3, 30


class Abandoned(ManycastError):
    """Raised by a watcher, with the reason, to stop a piece of work and count it as lost."""


@dataclass
class Patience:
    """How long work may take before it is taken to hang."""

    timeout: float | None = None
    """The user's own limit for one series."""
    slowest: dict[str, float] = field(default_factory=dict)
    """For each kind of work, the most seconds per series that any has taken."""

    def learn(self, work: Work[Result], seconds: float) -> None:
        """Record how long a job took for each of its series."""
        if work.series and seconds:
            self.slowest[work.kind] = max(self.slowest.get(work.kind, 0), seconds / work.series)

    def check(self, work: Work[Result], seconds: float) -> None:
        """Raise `Abandoned` if a job that has run for this long is taken to have hung."""
        if work.series and seconds > (limit := self._limit(work)):
            raise Abandoned(f"{LATE} {limit:.0f} s; `executor.timeout` changes that")

    def _limit(self, work: Work[Result]) -> float:
        several = work.series > 1
        limit = max(_WITH_NO_PRECEDENT[several], _SLOW_PACE * work.series)
        if work.kind in self.slowest:
            allowed = self.slowest[work.kind] * (_SLOWER_BATCH * work.series + _SLOWER_SERIES)
            limit = max(allowed, _LEAST[several])
        if self.timeout is None:
            return limit
        return min(max(limit, self.timeout), self.timeout * work.series)


Watch = Callable[[float, Worker], None]
"""Called again and again during a piece of work, with its seconds so far. It may raise."""


class Workers(AbstractContextManager["Workers"]):
    """As many processes as there are threads calling at once. Each keeps to one runtime."""

    def __init__(self) -> None:
        self._idle: list[Worker] = []
        self._lock = threading.Lock()

    def call(self, work: Work[Result], threads: int, watch: Watch) -> tuple[Result, float]:
        """The result, and the seconds that it took; or what `if_lost` gives, and none."""
        try:
            # The first death may be none of its doing.
            with suppress(Crashed):
                return self._attempt(work, threads, watch)
            return self._attempt(work, threads, watch)
        except (Crashed, Abandoned) as error:
            return work.lost(str(error)), 0.0

    def __exit__(self, *error: object) -> None:
        """Stop those that are idle. Any other is stopped by its own watcher."""
        with self._lock:
            while self._idle:
                self._idle.pop().stop()

    def _attempt(self, work: Work[Result], threads: int, watch: Watch) -> tuple[Result, float]:
        worker = self._taken(work.runtime)
        seconds = POLL_SECONDS

        def poll() -> None:
            # Counted, not read from a clock, which would run on while the machine is suspended.
            nonlocal seconds
            seconds += POLL_SECONDS * worker.has_started
            watch(seconds, worker)

        try:
            result = worker.call(work.call, threads, poll)
        except BaseException:
            worker.stop()
            raise
        with self._lock:
            self._idle.append(worker)
        return result, seconds

    def _taken(self, runtime: str) -> Worker:
        with self._lock:
            self._idle.sort(key=lambda one: (one.runtime == runtime, not one.runtime))
            worker = self._idle.pop() if self._idle else Worker()
        # Each runtime brings its own OpenMP library, and two of those in a process can crash it.
        if runtime and worker.runtime not in ("", runtime):
            worker.stop()
            worker = Worker()
        worker.runtime = runtime or worker.runtime
        return worker
