"""One worker process: starting it, handing it a call, and stopping it.

A process pool would not do. It cannot say which call killed it, nor stop one call alone, and it
copies each array three times on the way.
"""

import os
import pickle
import shutil
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from subprocess import PIPE, Popen
from tempfile import mkdtemp
from typing import IO, Any, cast

import cloudpickle
import psutil
from threadpoolctl import threadpool_limits

from manycast.contract.errors import ManycastError, reason_of
from manycast.contract.keeping import owns_process

POLL_SECONDS = 0.1
_POOLS = "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"
_ONE_THREAD = dict.fromkeys(_POOLS, "1") | {"OMP_WAIT_POLICY": "PASSIVE"}
# A fresh interpreter, as OpenMP needs, that does not re-run the user's script. Ctrl-C is for the
# parent to act on.
_START = (
    "import sys; sys.path[:] = sys.argv[3:]; import signal;"
    "signal.signal(signal.SIGINT, lambda *_: None);"
    "from manycast.execution.worker import serve; serve(int(sys.argv[1]), sys.argv[2])"
)
_IN_PROCESS = "`executor: {workers: 0}` runs everything in this process."
# A launcher or a site's start-up file may print first, so the replies begin after this.
_READY = b"manycast's worker is ready"

_Message = tuple[bytes, list[Any]]


class Crashed(ManycastError):
    """The worker's process ended in the middle of a call."""


class Worker:
    """One worker process, which runs a call at a time and can be killed."""

    def __init__(self) -> None:
        self.runtime = ""
        self.has_started = False
        """Whether it has loaded its latest call, with all that this imports."""
        # A killed process cannot remove its own temporary files.
        self._scratch = mkdtemp(prefix="manycast-")
        command = [sys.executable, "-c", _START, str(os.getpid()), self._scratch, *sys.path]
        settings = os.environ | _ONE_THREAD | {"TMPDIR": self._scratch}
        self._process = Popen(command, stdin=PIPE, stdout=PIPE, env=settings)
        self._calls = cast(IO[bytes], self._process.stdin)
        self._replies = cast(IO[bytes], self._process.stdout)
        self._courier = ThreadPoolExecutor(1)
        # Behind a launcher, as in a virtual environment on Windows, this is not `_process`.
        self._python: psutil.Process | None = None
        self._is_stopped = False

    def call(self, function: Callable[[int], Any], threads: int, watch: Callable[[], None]) -> Any:
        """`function(threads)`. Meanwhile `watch` is called every `POLL_SECONDS`, and may raise."""
        try:
            message = _packed((function, threads))
        except (pickle.PicklingError, TypeError) as error:
            raise ManycastError(f"Cannot send work to a worker: {error}. {_IN_PROCESS}") from error
        self.has_started = False
        reply = self._courier.submit(self._exchange, message)
        del message
        while not wait([reply], POLL_SECONDS).done:
            watch()
        try:
            answer = reply.result()
        except (EOFError, OSError, pickle.UnpicklingError, psutil.NoSuchProcess):
            raise Crashed(f"its process {_ending(self._process.wait())}") from None
        result, failure = _unpacked(answer)
        if failure:
            raise failure
        return result

    def memory(self) -> int:
        """The bytes that it holds, with the processes that it has started."""
        total = 0
        for process in self._family():
            with suppress(psutil.Error):
                total += process.memory_info().rss
        return total

    def stop(self) -> None:
        """Kill the process and its children, and remove its temporary files."""
        self._is_stopped = True
        for process in self._family():
            with suppress(psutil.Error):
                process.kill()
        self._process.wait()
        self._courier.shutdown()
        for pipe in (self._calls, self._replies):
            with suppress(OSError):
                pipe.close()
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _family(self) -> list[psutil.Process]:
        family: list[psutil.Process] = []
        with suppress(psutil.Error):
            if self._process.poll() is None:
                family.append(psutil.Process(self._process.pid))
        for root in [*family, *filter(None, [self._python])]:
            with suppress(psutil.Error):
                family += [*root.children(recursive=True), root]
        return list(dict.fromkeys(family))

    def _exchange(self, message: _Message) -> Any:
        if self._python is None:
            while (line := self._replies.readline()) and not line.endswith(_READY + b"\n"):
                pass
            self._python = psutil.Process(pickle.load(self._replies))
        # It may have been stopped before its launcher had started it. Closing its pipes ends it.
        if self._is_stopped:
            raise EOFError
        _send(message, self._calls)
        message[1].clear()
        self.has_started = pickle.load(self._replies)
        return pickle.load(self._replies)


def serve(parent: int, scratch: str) -> None:
    """The worker's side: answer calls until the parent has gone."""
    calls, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # What a backend reads or prints must not touch the pipes.
    for stream in (0, 1):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    owns_process.set(True)
    threading.Thread(target=_leave_with, args=(parent, scratch), daemon=True).start()
    with suppress(EOFError, OSError, pickle.UnpicklingError):
        replies.write(_READY + b"\n")
        _send(os.getpid(), replies)
        while True:
            _send(_answer(pickle.load(calls), replies), replies)
    _leave(scratch)


def _answer(message: _Message, replies: IO[bytes]) -> _Message:
    try:
        function, threads = _unpacked(message)
    except Exception as error:
        problem = f"A worker cannot load its work: {reason_of(error)}. {_IN_PROCESS}"
        return _packed((None, ManycastError(problem)))
    finally:
        _send(True, replies)
    try:
        if threads == 1:
            return _packed((function(1), None))
        with threadpool_limits(threads):
            return _packed((function(threads), None))
    except Exception as error:
        error.add_note(f"In a worker:\n{traceback.format_exc()}")
        return _packed((None, error))


def _leave_with(parent: int, scratch: str) -> None:
    """It is watched by its id, since behind a launcher it is not this process's own parent."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(2 * POLL_SECONDS)
    _leave(scratch)


def _leave(scratch: str) -> None:
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)


def _packed(content: object) -> _Message:
    """Arrays stay outside the pickle, and so are not copied."""
    buffers: list[Any] = []
    return cloudpickle.dumps(content, 5, buffers.append), buffers


def _unpacked(message: _Message) -> Any:
    return pickle.loads(message[0], buffers=message[1])


def _send(message: object, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe, 5)
    pipe.flush()


def _ending(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    if -status == signal.SIGKILL:
        return "was killed, perhaps for lack of memory"
    return f"crashed: {signal.strsignal(-status)}"
