"""The local executor: this process for quick work, a process per core for the rest."""

import time
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, as_completed
from contextlib import suppress
from tempfile import TemporaryDirectory

import loky
from pydantic import PositiveInt
from threadpoolctl import ThreadpoolController

from manycast.contracts import Executor, Result, Work
from manycast.errors import ManycastError

# About what it costs to start workers and import a backend in them.
_SECONDS_TO_START = 3.0
_THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


class Stoppable(Executor):
    """An executor that can abandon running work, as keeping to a `time_limit` needs."""

    @abstractmethod
    def run_until(
        self, jobs: Sequence[Work[Result]], deadline: float
    ) -> Iterator[tuple[int, Result]]:
        """As `run`, starting jobs in order and stopping all at `deadline` (`time.monotonic`)."""


class LocalExecutor(Stoppable):
    """This machine's cores."""

    workers: PositiveInt | None = None
    """How many cores to use. The default is all that this process is granted."""

    @property
    def _cores(self) -> int:
        granted: int = loky.cpu_count()
        return min(self.workers or granted, granted)

    def run_until(
        self, jobs: Sequence[Work[Result]], deadline: float
    ) -> Iterator[tuple[int, Result]]:
        # The order is a priority, so a change of runtime takes new workers and reorders nothing.
        batches, runtime = [dict[int, Work[Result]]()], ""
        for index, job in enumerate(jobs):
            if runtime and job.runtime not in ("", runtime):
                batches.append({})
            runtime = job.runtime or runtime
            batches[-1][index] = job
        for batch in batches:
            if batch and time.monotonic() < deadline:
                yield from _in_workers(batch, self._cores, deadline)

    def run(self, jobs: Sequence[Work[Result]]) -> Iterator[tuple[int, Result]]:
        cores = self._cores
        runtimes = sorted({job.runtime for job in jobs} - {""})
        if len(runtimes) > 1:
            # Each brings its own OpenMP library, and two of those in a process can crash it.
            for runtime in runtimes:
                own = {
                    i: job for i, job in enumerate(jobs) if (job.runtime or runtimes[0]) == runtime
                }
                yield from _in_workers(own, cores)
            return
        pools = ThreadpoolController()
        seconds: list[float] = []
        for index, job in enumerate(jobs):
            left = len(jobs) - index
            if cores > 1 and left > 1 and (job.slow or _worth_workers(seconds, left)):
                yield from _in_workers(dict(enumerate(jobs[index:], index)), cores)
                return
            # On small work threads gain nothing, and stall for minutes if a core is taken.
            threads, start = cores if job.slow else 1, time.perf_counter()
            with pools.limit(limits=threads):
                result = job.call(threads)
            seconds.append(time.perf_counter() - start)
            yield index, result


def _worth_workers(seconds: list[float], jobs_left: int) -> bool:
    """Whether the work has proved long, and what is left of it would repay their start."""
    recent = seconds[-3:]
    expected = jobs_left * sum(recent) / max(len(recent), 1)
    return sum(seconds) >= _SECONDS_TO_START / 2 and expected >= 2 * _SECONDS_TO_START


def _in_workers(
    jobs: dict[int, Work[Result]], cores: int, deadline: float | None = None
) -> Iterator[tuple[int, Result]]:
    threads = cores if len(jobs) == 1 else 1
    limits = dict.fromkeys(_THREAD_LIMITS, str(threads)) | {"OMP_WAIT_POLICY": "PASSIVE"}
    # loky would take a backend's import for a leak, and restart the worker after each job.
    limits["LOKY_MAX_MEMORY_LEAK_SIZE"] = "1e15"
    # A killed worker cannot remove its own temporary files.
    scratch = TemporaryDirectory(prefix="manycast-", ignore_cleanup_errors=True)
    limits["TMPDIR"] = scratch.name
    # loky starts fresh interpreters, as OpenMP needs, without re-running the user's script.
    pool = loky.ProcessPoolExecutor(min(cores, len(jobs)), env=limits)
    try:
        pending = {pool.submit(job.call, threads): index for index, job in jobs.items()}
        left = None if deadline is None else max(deadline - time.monotonic(), 0)
        for future in _completed(pending, left):
            yield pending.pop(future), future.result()
        if deadline is None:
            pool.shutdown()
    except BrokenExecutor as error:
        raise ManycastError(
            "A worker process died: a backend crashed or memory ran out. "
            "`executor: {workers: 1}` needs less memory."
        ) from error
    finally:
        # After an error, Ctrl-C or the deadline, running jobs are not waited for.
        pool.shutdown(kill_workers=True)
        scratch.cleanup()


def _completed(
    futures: Iterable[Future[Result]], seconds: float | None
) -> Iterator[Future[Result]]:
    with suppress(TimeoutError):
        yield from as_completed(futures, seconds)
