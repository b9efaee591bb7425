"""An installed plugin whose model misbehaves on request, and ways to watch whole processes."""

import json
import os
import signal
import subprocess
import sys
import time

import psutil

# Each call logs its process and its series. What it does besides depends on the last values.
SOURCE = """
import ctypes, os, signal, time
import numpy as np
from manycast import Capabilities, DirectModel, Forecast, hookimpl

CRASHES, HANGS = 666, 777

class Moody(DirectModel):
    log: str
    scope: str = "local"

    def capabilities(self, task):
        return Capabilities(self.scope, any_scale=True)

    def forecast(self, history, future, task):
        with open(self.log + ".calls", "a") as log:
            log.write(f"{os.getpid()} {len(history)}\\n")
        with open(self.log + ".calls") as log:
            if str(len(log.readlines())) == os.environ.get("KILL_AT_CALL"):
                os.killpg(0, signal.SIGKILL)
        if CRASHES in history.values:
            ctypes.string_at(0)
        if HANGS in history.values or os.path.exists(self.log + ".wait"):
            time.sleep(120)
        return Forecast(np.repeat(history.last(3).mean(axis=1)[:, None], future.horizon, axis=1))

@hookimpl
def manycast_models():
    return {"moody": Moody}
"""
CRASHES, HANGS = 666, 777


def install(folder, name="moody_plugin", version="1", source=SOURCE):
    """Into `folder`, as pip would have done a while ago."""
    info = folder / f"{name}-{version}.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
    if source:
        (info / "entry_points.txt").write_text(f"[manycast]\n{name} = {name}\n")
        (folder / f"{name}.py").write_text(source)
    for path in folder.iterdir():
        os.utime(path, (1e9, 1e9))
    return folder


def moody(folder, **options):
    return {"use": "moody", "log": str(folder / "log"), **options}


def calls(folder):
    """The process and the number of series of each call so far."""
    path = folder / "log.calls"
    lines = path.read_text().splitlines() if path.exists() else []
    return [tuple(map(int, line.split())) for line in lines]


def with_value(frame, name, value):
    """That series starts with that value, so that every fold has it."""
    frame = frame.copy()
    frame.loc[(frame["id"] == name).idxmax(), "y"] = value
    return frame


def start_run(folder, spec, out="run", **settings):
    """The command, in a process group of its own, with the plugin of `folder/site`."""
    (folder / "spec.yaml").write_text(json.dumps(spec))
    return psutil.Popen(
        [sys.executable, "-m", "manycast", "run", "spec.yaml", "--out", out],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(folder / "site"), **settings},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # A shell's background job ignores Ctrl-C, and would pass that on.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def wait_until(condition, seconds=60):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end, "it never happened"
        time.sleep(0.02)


def is_running(process):
    try:
        return psutil.Process(process).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
