"""The client's side: a cluster to start or to join, and work fed to it a little at a time."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, partial
from importlib import metadata
from queue import Empty, SimpleQueue
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import dask
from distributed import CancelledError, Client, KilledWorker, LocalCluster, Variable
from distributed.system import MEMORY_LIMIT

from manycast import InputError, ManycastError, Patience, Work, available_cores, quiet
from manycast_dask import task
from manycast_dask.task import installation

Result = TypeVar("Result")

_SECONDS_TO_CONNECT, _SECONDS_FOR_A_WORKER, _SECONDS_BETWEEN_LOOKS = 15, 300, 1.0
# A local cluster's workers share this process, whose size says nothing of theirs.
_LOCAL_SETTINGS = {
    **{f"distributed.worker.memory.{key}": False for key in ("target", "spill", "pause")},
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
}
# Each takes all the cores, and `silence_logs` is undone rightly only by one cluster at a time.
_local_turn = threading.RLock()


@contextmanager
def started(workers: int | None, memory: int | None, timeout: float | None) -> Iterator[Cluster]:
    """Work runs in processes that the workers start, so they themselves can be threads.

    Such a cluster takes no work through any port, and does not run the user's script again.
    """
    count = min(workers or available_cores(), available_cores())
    with _local_turn, TemporaryDirectory(prefix="manycast-") as scratch, ExitStack() as stack:
        # Dask's settings are the whole program's, so they hold only while the cluster starts.
        with dask.config.set(_LOCAL_SETTINGS | {"temporary-directory": scratch}):
            local = LocalCluster(
                n_workers=count,
                threads_per_worker=1,
                processes=False,
                memory_limit=memory or MEMORY_LIMIT // count,
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                # Left out, their status pages would listen on every interface.
                worker_dashboard_address="127.0.0.1:0",
                silence_logs=logging.CRITICAL,
            )
        client = stack.enter_context(Client(stack.enter_context(local), set_as_default=False))
        yield stack.enter_context(_in_use(client, timeout))


@contextmanager
def connected(address: str, timeout: float | None) -> Iterator[Cluster]:
    """Connect to the scheduler at an address, or raise `InputError` if none answers."""
    try:
        client = Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"executor.address: no Dask scheduler answers at {address} ({error}). Correct it, or "
            "leave it out for a local cluster."
        ) from None
    with client, _in_use(client, timeout) as cluster:
        try:
            client.run_on_scheduler(metadata.version, "manycast-dask")
            client.run(metadata.version, "manycast-dask")
        except metadata.PackageNotFoundError:
            raise InputError(
                f"executor: install manycast, with its `dask` extra, on the scheduler and every "
                f"worker of {address}."
            ) from None
        yield cluster


@contextmanager
def _in_use(client: Client, timeout: float | None) -> Iterator[Cluster]:
    cluster = Cluster(client, Patience(timeout))
    try:
        yield cluster
    finally:
        if client.status == "running":
            # The cluster may be gone, or lack manycast; its idle processes also end by themselves.
            with suppress(Exception):
                cluster.slowest.delete()
                client.run(task.stop_idle)


class Cluster:
    """A Dask client, with the pace of work so far, from which hangs are detected."""

    def __init__(self, client: Client, patience: Patience) -> None:
        self.client, self.patience = client, patience
        self.slowest = Variable(client=client)
        """What `patience` has learned, for work that is already running."""
        self.slowest.set({})

    @property
    def slots(self) -> int:
        """How many pieces of work it can do at once. It waits for a first worker."""
        try:
            if not (threads := self.client.nthreads()):
                self.client.wait_for_workers(1, _SECONDS_FOR_A_WORKER)
        except TimeoutError:
            raise ManycastError(
                f"The cluster has had no worker for {_SECONDS_FOR_A_WORKER} s. Start some, and run "
                "again: finished work is in the cache."
            ) from None
        return int(sum(threads.values())) or 1

    @cached_property
    def memory(self) -> int:
        """The bytes that any one piece of work may use, here or on any worker."""
        limits = self.client.run(task.memory_limit) if self.slots else {}
        return int(min([MEMORY_LIMIT, *filter(None, limits.values())]))

    def run(self, jobs: Sequence[Work[Result]], deadline: float) -> Iterator[tuple[int, Result]]:
        waiting, running = list(enumerate(jobs))[::-1], dict[Any, int]()
        finished: SimpleQueue[Any] = SimpleQueue()
        try:
            while (waiting or running) and (left := deadline - time.monotonic()) > 0:
                # Work is copied out of the data as it is sent, so only a little is sent ahead.
                for _ in range(min(2 * self.slots - len(running), len(waiting))):
                    index, job = waiting.pop()
                    running[future := self._submit(job, -index)] = index
                    future.add_done_callback(finished.put)
                with suppress(Empty):
                    future = finished.get(timeout=min(left, _SECONDS_BETWEEN_LOOKS))
                    index = running.pop(future)
                    yield index, self._result(jobs[index], future)
        finally:
            if running and self.client.status == "running":
                self.client.cancel(list(running))

    def _submit(self, job: Work[Result], priority: int) -> Any:
        own = *task.sealed(job), self.patience.timeout, self.slowest.name, installation()
        # Dask warns that it is large. It carries its data so as to be redone if a worker is lost.
        with quiet():
            return self.client.submit(partial(task.perform, *own), pure=False, priority=priority)

    def _result(self, job: Work[Result], future: Any) -> Result:
        try:
            result: Result
            result, seconds = future.result()
        except KilledWorker:
            return job.lost("the Dask workers that took it died")
        except CancelledError:
            raise ManycastError(
                "The Dask scheduler was lost. Run again: finished work is in the cache."
            ) from None
        before = dict(self.patience.slowest)
        self.patience.learn(job, seconds)
        if self.patience.slowest != before:
            self.slowest.set(dict(self.patience.slowest))
        return result
