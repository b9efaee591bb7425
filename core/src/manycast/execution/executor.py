"""The local executor: this process for quick and safe work, a process per core for the rest."""

import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import nullcontext, suppress
from typing import Annotated

import loky
from pydantic import Field

from manycast.contract.executors import Result, Stoppable, Work
from manycast.contract.host import thread_limit
from manycast.contract.keeping import kept
from manycast.contract.spec import Seconds, Whole
from manycast.execution.worker import Worker
from manycast.execution.workers import Patience, Workers

# About what it costs to start workers and import a backend in them.
_SECONDS_TO_START = 3.0
# Each of these runtimes is a module that may bring an OpenMP library of its own.
_WITH_OPENMP = frozenset({"lightgbm", "torch", "xgboost"})


def available_cores() -> int:
    """Those that this process may use, within any container's quota."""
    return int(loky.cpu_count())


def clashes(runtime: str) -> bool:
    """Whether this process has loaded another OpenMP runtime. On macOS, two can crash it."""
    return runtime in _WITH_OPENMP and any(name in sys.modules for name in _WITH_OPENMP - {runtime})


class LocalExecutor(Stoppable):
    """This machine's cores."""

    workers: Annotated[int, Field(ge=0), Whole] | None = None
    """How many cores to use. The default is all that this process is granted. 0 is one core with
    no worker process, as a debugger needs; a backend's crash then ends the run."""
    timeout: Seconds | None = None
    """How long one series may take before it falls back. The default goes by the other series."""

    @property
    def _cores(self) -> int:
        granted = available_cores()
        return granted if self.workers is None else min(max(self.workers, 1), granted)

    def run_until(
        self, jobs: Sequence[Work[Result]], deadline: float
    ) -> Iterator[tuple[int, Result]]:
        return self._in_workers(dict(enumerate(jobs)), deadline)

    def run(self, jobs: Sequence[Work[Result]]) -> Iterator[tuple[int, Result]]:
        left = dict(sorted(enumerate(jobs), key=lambda pair: pair[1].runtime))
        if len({job.runtime for job in jobs} - {""}) > 1:
            yield from self._in_workers(left, None)
            return
        # Held throughout, since setting and lifting the limit takes longer than a small job.
        with thread_limit(1):
            yield from self._here(left := dict(enumerate(jobs)))
            yield from self._in_workers(left, None, all(map(_is_safe_here, left.values())))

    def _here(self, jobs: dict[int, Work[Result]]) -> Iterator[tuple[int, Result]]:
        """Take out and do the work that workers would neither guard nor hasten."""
        cores, seconds = self._cores, list[float]()
        for index, job in list(jobs.items()):
            long = job.slow or _worth_workers(seconds, len(jobs))
            risky = not _is_safe_here(job)
            if self.workers != 0 and (risky or (cores > 1 and len(jobs) > 1 and long)):
                return
            # On small work threads gain nothing, and stall for minutes if a core is taken.
            threads, start = cores if job.slow else 1, time.perf_counter()
            with thread_limit(threads):
                result = jobs.pop(index).call(threads)
            seconds.append(time.perf_counter() - start)
            yield index, result

    def _in_workers(
        self, jobs: Mapping[int, Work[Result]], deadline: float | None, also_here: bool = False
    ) -> Iterator[tuple[int, Result]]:
        """With `also_here`, this process stands in for one worker, and saves its start."""
        if not jobs:
            return
        cores, stopping = self._cores, threading.Event()

        def threads(job: Work[Result]) -> int:
            return max(job.slow * cores // len(jobs), 1)

        def do(job: Work[Result]) -> Result:
            def watch(seconds: float, worker: Worker) -> None:
                if stopping.is_set():
                    raise CancelledError
                patience.check(job, seconds)

            result, seconds = workers.call(job, threads(job), watch)
            patience.learn(job, seconds)
            return result

        with (
            kept(Workers, Workers) as workers,
            kept((Patience, self), lambda: nullcontext(Patience(self.timeout))) as patience,
            ThreadPoolExecutor(cores - also_here) as callers,
        ):
            try:
                pending = {callers.submit(do, job): index for index, job in jobs.items()}
                for future in list(pending) if also_here else ():
                    if future.cancel():
                        job = jobs[index := pending.pop(future)]
                        with thread_limit(threads(job)):
                            result = job.call(threads(job))
                        yield index, result
                        for done in [one for one in pending if one.done()]:
                            yield pending.pop(done), done.result()
                left = None if deadline is None else max(deadline - time.monotonic(), 0)
                with suppress(*([] if deadline is None else [TimeoutError])):
                    for future in as_completed(pending, left):
                        yield pending.pop(future), future.result()
            finally:
                # After an error, Ctrl-C or the deadline, running jobs are not waited for.
                callers.shutdown(wait=False, cancel_futures=True)
                stopping.set()


def _is_safe_here(job: Work[Result]) -> bool:
    return job.safe and not clashes(job.runtime)


def _worth_workers(seconds: list[float], jobs_left: int) -> bool:
    """Whether the work has proved long, and what is left of it would repay their start."""
    recent = seconds[-3:]
    expected = jobs_left * sum(recent) / max(len(recent), 1)
    return sum(seconds) >= _SECONDS_TO_START / 2 and expected >= 2 * _SECONDS_TO_START
