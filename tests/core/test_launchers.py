"""Workers where Python starts behind a launcher, or prints as it starts."""

import os
import subprocess
import sys
import time

import psutil
import pytest

from manycast import Abandoned, Worker
from troubles import is_running, wait_until


@pytest.fixture
def launcher(tmp_path, monkeypatch):
    """It prints more than a pipe holds, with no newline, and starts Python as its child."""
    path = tmp_path / "launcher"
    path.write_text(f'#!/bin/sh\nprintf "%0100000d" 0\n"{sys.executable}" "$@"\nexit $?\n')
    path.chmod(0o755)
    (tmp_path / "sitecustomize.py").write_text("print('a', flush=True); print('b', end='')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    return str(path)


def test_it_answers_and_is_stopped_when_it_hangs(launcher, monkeypatch):
    monkeypatch.setattr(sys, "executable", launcher)
    worker, large = Worker(), bytes(1_000_000)
    try:
        python, size = worker.call(lambda _: (os.getpid(), len(large)), 1, lambda: None)
        assert size == len(large)
        assert psutil.Process(python).ppid() != os.getpid()

        def give_up():
            raise Abandoned("late")

        with pytest.raises(Abandoned):
            worker.call(lambda _: time.sleep(600), 1, give_up)
    finally:
        worker.stop()
    wait_until(lambda: not is_running(python), 5)


def test_it_ends_with_a_parent_that_is_killed_in_the_middle_of_a_call(launcher):
    script = (
        f"import os, sys, time, manycast; sys.executable = {launcher!r}\n"
        "worker = manycast.Worker()\n"
        "python = worker.call(lambda _: os.getpid(), 1, int)\n"
        "worker.call(lambda _: time.sleep(600), 1, lambda: print('\\n', python, flush=True))"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        python = int(next(line for line in parent.stdout if line.strip().isdigit()))
        assert is_running(python)
        parent.kill()
        wait_until(lambda: not is_running(python), 10)
