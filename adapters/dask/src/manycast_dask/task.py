"""The worker's side. Each piece of work runs in a process that the Dask worker starts.

A backend's crash or hang then costs the cluster no worker, two runtimes never meet, and a worker's
threads do not share the global state that backends change.
"""

from __future__ import annotations

import hashlib
import pickle
import re
import threading
from collections.abc import Mapping
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, TypeVar, cast

import cloudpickle
from distributed import Variable, get_worker

from manycast import (
    Abandoned,
    InputError,
    Patience,
    Work,
    Worker,
    Workers,
    installed_sources,
    library_versions,
)

Result = TypeVar("Result")

_IDLE_SECONDS, _SECONDS_BETWEEN_ASKS = 20.0, 5.0
# As setuptools-scm, versioneer and torch write one in the label of a build from source.
_COMMIT = re.compile(r"g(it)?[0-9a-f]{7}")
_workers = Workers()
_idle_timers: list[threading.Timer] = []


@dataclass(frozen=True)
class _Unsealing:
    """Becomes the call that it holds in the process that it is sent to."""

    call: bytes

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (self.call,)


def sealed(work: Work[Any]) -> tuple[Work[Any], bytes]:
    """Its call apart, so that neither the scheduler nor the worker imports a backend."""
    return replace(work, call=int), cloudpickle.dumps(work.call)


def perform(
    work: Work[Result], call: bytes, timeout: float | None, slowest: str, wanted: Mapping[str, str]
) -> tuple[Result, float]:
    """`slowest` names the variable that holds the pace of the other work."""
    host = get_worker()
    _refuse_other_code(wanted, host.address)
    state, limit = host.state.tasks[host.get_current_task()], memory_limit(host)
    patience, asked = Patience(timeout), 0.0

    def watch(seconds: float, process: Worker) -> None:
        nonlocal asked
        if state.state == "cancelled":
            raise CancelledError
        if limit and process.memory() > limit:
            raise Abandoned(f"it needed over a worker's {limit / 1e9:.1f} GB of memory")
        if work.series and abs(seconds - asked) >= _SECONDS_BETWEEN_ASKS:
            patience.slowest, asked = Variable(slowest).get(_SECONDS_BETWEEN_ASKS * 6), seconds
        patience.check(work, seconds)

    try:
        return _workers.call(replace(work, call=cast(Any, _Unsealing(call))), 1, watch)
    finally:
        _stop_when_idle()


def memory_limit(dask_worker: Any) -> int:
    """A thread's share of the worker's limit, or 0 if it has none."""
    return int((dask_worker.memory_manager.memory_limit or 0) // dask_worker.state.nthreads)


def stop_idle() -> None:
    """Stop this Dask worker's idle processes."""
    _workers.__exit__()


def _stop_when_idle() -> None:
    """For a client that is killed before it can say so."""
    timer = threading.Timer(_IDLE_SECONDS, stop_idle)
    timer.daemon = True
    timer.start()
    earlier, _idle_timers[:] = _idle_timers[:], [timer]
    for one in earlier:
        one.cancel()


def _refuse_other_code(wanted: Mapping[str, str], address: str) -> None:
    """Its results would be cached and saved as the work of the client's code."""
    for name, own in installation().items():
        if _without_build(name, wanted.get(name, own)) != _without_build(name, own):
            raise InputError(
                f"executor: {name} differs between the worker {address} ({own}) and this "
                f"machine ({wanted[name]}). Install the same on both."
            )


def _without_build(name: str, version: str) -> str:
    """Drop a library's local label, such as torch's `+cpu`, unless it names a commit.

    manycast's own `+src` stays, since it tells its packages from a stranger's of the same name.
    """
    public, _, local = version.partition("+")
    return version if name.startswith("manycast") or _COMMIT.search(local) else public


@cache
def installation() -> Mapping[str, str]:
    """What two machines must share to give one result: versions, and each package's source."""
    found = dict(library_versions())
    for name, files in installed_sources().items():
        content = b"\0".join(path.name.encode() + path.read_bytes() for path in files)
        found[f"the code of {name}"] = hashlib.sha256(content).hexdigest()[:16]
    return found
