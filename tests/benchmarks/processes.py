"""Measuring a command with all the processes that it starts, for the scale_*.py scripts."""

import json
import os
import resource
import subprocess
import sys
import time
from contextlib import suppress
from typing import NamedTuple

import psutil


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    gib: float
    """The peak of their resident memory added up, which counts shared libraries in each."""

    def __str__(self):
        return f"{self.seconds:6.1f} s  {self.cpu_seconds:6.1f} CPU s  {self.gib:5.2f} GiB"


def cost_of(*arguments, cache="off"):
    """Of Python with these arguments."""
    before, start, peak = _cpu_seconds(), time.perf_counter(), 0
    command, settings = [sys.executable, *map(str, arguments)], {"MANYCAST_CACHE": str(cache)}
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | settings)
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(one.memory_info().rss for one in family))
        time.sleep(0.05)
    if process.returncode:
        sys.exit(f"{command} failed")
    return Cost(time.perf_counter() - start, _cpu_seconds() - before, peak / 2**30)


def cost_of_run(spec, folder, cache="off"):
    """Of the whole command, from its imports to the saved run `folder/run`."""
    (folder / "spec.json").write_text(json.dumps(spec))
    return cost_of(
        "-m", "manycast", "run", folder / "spec.json", "--out", folder / "run", cache=cache
    )


def _cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
