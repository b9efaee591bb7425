"""Backends that crash or hang, Ctrl-C, kills and full disks."""

import errno
import os
import signal

import numpy as np
import pandas as pd
import psutil
import pytest

import manycast
from manycast import Abandoned, ModelError, Patience, Work
from support import direct, monthly, noted, run, spec
from troubles import CRASHES, HANGS, calls, is_running, moody, start_run, wait_until, with_value

FRAME = monthly(30, 26)


def others(result):
    return result.forecast[result.forecast["id"] != "s7"]


def fell_back(result):
    return result.series[result.series["status"] != "ok"].set_index("id")["note"].to_dict()


@pytest.mark.parametrize(
    ("value", "scope", "keys", "reason"),
    [
        (CRASHES, "local", {}, "its process crashed: Segmentation fault"),
        (CRASHES, "global", {}, "its process crashed: Segmentation fault"),
        (HANGS, "local", {"timeout": 1}, "it took over 1 s; `executor.timeout` changes that"),
    ],
)
def test_a_crash_or_a_hang_costs_only_its_series(site, tmp_path, value, scope, keys, reason):
    frame = with_value(FRAME if scope == "local" else monthly(8, 26), "s7", value)
    model = moody(tmp_path, scope=scope)
    result, clean = run(frame, model, executor=keys), run(with_value(frame, "s7", 1), model)
    assert fell_back(result) == {"s7": f"m fell back to seasonal_naive ({reason})"}
    assert noted(result, "1 of", "used seasonal_naive", reason)
    pd.testing.assert_frame_equal(others(result), others(clean), check_exact=True)
    naive = run(frame, "seasonal_naive").forecast.query("id == 's7'")
    pd.testing.assert_frame_equal(result.forecast.query("id == 's7'"), naive)
    assert not [one for one, _ in calls(tmp_path) if one != os.getpid() and is_running(one)]


def test_a_worker_that_is_killed_once_costs_nothing(tmp_path):
    def forecast(history, future, task):
        if not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return history.last(future.horizon)

    result = run(monthly(1), "custom", plugins=[direct(forecast)], executor={"workers": 1})
    assert (tmp_path / "killed").exists()
    assert fell_back(result) == {}


def test_a_model_that_only_ever_crashes_is_given_up(site, tmp_path, monkeypatch):
    monkeypatch.setattr("manycast.engine.base_models._MOST_LOSSES", 1)
    with pytest.raises(ModelError, match=r"models\.m failed on all that it tried: .* crashed"):
        run(monthly(12).assign(y=CRASHES), moody(tmp_path), executor={"workers": 1})
    assert len(calls(tmp_path)) < 12


def test_a_blend_goes_on_without_a_member_that_only_ever_crashes(site, tmp_path, monkeypatch):
    monkeypatch.setattr("manycast.engine.base_models._MOST_LOSSES", 1)
    models = {"m": moody(tmp_path), "n": "naive", "b": {"use": "ensemble", "members": ["m", "n"]}}
    result = run(monthly(2).assign(y=CRASHES), models, executor={"workers": 1})
    assert noted(result, "m failed on every series", "crashed")


def test_patience_goes_by_other_work_of_the_same_kind():
    def waits(seconds, series=1, kind="arima", **stated):
        patience = Patience(**stated)
        patience.learn(Work(int, series=100, kind="arima"), 500)
        patience.learn(Work(int, series=100, kind="quick"), 0.1)
        try:
            patience.check(Work(int, series=series, kind=kind), seconds)
        except Abandoned:
            return False
        return True

    assert [waits(160), waits(170)] == [True, False]
    assert [waits(1600, 100), waits(1700, 100)] == [True, False]
    assert [waits(59, kind="quick"), waits(61, kind="quick")] == [True, False]
    assert [waits(3500, kind="other"), waits(3700, kind="other")] == [True, False]
    assert [waits(999, 100, timeout=10), waits(1001, 100, timeout=10)] == [True, False]
    assert [waits(4900, 500, "other"), waits(5100, 500, "other")] == [True, False]
    assert [waits(11, timeout=10), waits(1e9, 0, timeout=10)] == [False, True]


def test_a_full_disk_stops_the_run_rather_than_worsening_its_forecast():
    def forecast(history, future, task):
        if 100 in history.values:
            raise OSError(errno.ENOSPC, "No space left on device")
        return history.last(future.horizon)

    with pytest.raises(OSError, match="No space left"):
        run(with_value(monthly(), "s1", 100), "custom", plugins=[direct(forecast)])


@pytest.mark.parametrize("how", ["ctrl-c", "kill"])
def test_no_process_or_file_is_left_behind(site, tmp_path, how):
    FRAME.to_parquet(tmp_path / "t.parquet")
    (tmp_path / "log.wait").touch()
    (temporary := tmp_path / "temporary").mkdir()
    asked = spec(moody(tmp_path), data={"path": "t.parquet"}, executor="local")
    command = start_run(tmp_path, asked, TMPDIR=str(temporary))
    wait_until(lambda: len(calls(tmp_path)) >= min(manycast.available_cores(), 2))
    workers = [one.pid for one in command.children(recursive=True)]
    assert workers
    if how == "kill":
        command.kill()
    else:
        os.killpg(command.pid, signal.SIGINT)
    _, said = command.communicate(timeout=20)
    if how == "ctrl-c":
        assert (command.returncode, said) == (1, "manycast: interrupted.\n")
    wait_until(lambda: not any(map(is_running, workers)), 10 if how == "kill" else 0)
    assert list(temporary.iterdir()) == []
    assert not (tmp_path / "run").exists()


# Saves a run over another, and is killed before the first thing that it does to the disk; then
# before the second, and so on until it gets through.
KILLED_SAVES = """
import itertools, os, shutil, signal, sys
import manycast, manycast_files.store.atomic, pyarrow

if sys.argv[1] == "two renames":
    manycast_files.store.atomic._exchanged = lambda one, other: False
pyarrow.set_cpu_count(1)
new = manycast.load("new")
new.registry.entries("run_file").clear()
CHANGES = {"os.rename", "os.link", "os.mkdir", "os.rmdir", "ctypes.dlopen", "shutil.rmtree"}
for moment in itertools.count():
    shutil.copytree("old", f"{moment}/run")
    if not (child := os.fork()):
        events = itertools.count()
        def hook(event, arguments):
            if event in CHANGES and next(events) == moment:
                os.kill(os.getpid(), signal.SIGKILL)
        sys.addaudithook(hook)
        new.save(f"{moment}/run")
        os._exit(0)
    if not os.waitpid(child, 0)[1]:
        break
"""


@pytest.mark.parametrize("way", ["one swap", "two renames"])
def test_a_kill_at_any_moment_of_saving_leaves_one_whole_run(python, tmp_path, way):
    old, new = run(monthly(2), "naive"), run(monthly(2), "drift")
    for name, result in {"old": old, "new": new}.items():
        result.registry.entries("run_file").clear()
        result.save(tmp_path / name)
    (tmp_path / "old/mine").mkdir()
    (tmp_path / "old/mine/notes.txt").write_text("kept")
    done = python("-c", KILLED_SAVES, way)
    assert done.returncode == 0, done.stderr
    found = []
    for folder in sorted(tmp_path.glob("[0-9]*"), key=lambda path: int(path.name)):
        assert (folder / "run").exists() or way == "two renames"
        opened = manycast.load(folder / "run")
        found.append(opened.spec.models["m"].use)
        expected = (old if found[-1] == "naive" else new).forecast
        pd.testing.assert_frame_equal(opened.forecast, expected)
        np.testing.assert_allclose(
            pd.read_csv(folder / "run/forecast.csv")["mean"], expected["mean"]
        )
        assert (folder / "run/mine/notes.txt").read_text() == "kept"
    assert found == sorted(found, reverse=True)
    assert min(found.count("naive"), found.count("drift")) > 1
    halfway = tmp_path / str(found.count("naive") // 2)
    assert len(list(halfway.iterdir())) == 2
    new.save(halfway / "run")
    assert [path.name for path in halfway.iterdir()] == ["run"]


def test_a_disk_that_fills_while_saving_leaves_the_previous_run(site, tmp_path):
    FRAME.to_parquet(tmp_path / "t.parquet")
    run(FRAME).save(tmp_path / "run")
    before = {path: path.read_bytes() for path in (tmp_path / "run").rglob("*") if path.is_file()}
    command = start_run(tmp_path, spec("drift", data={"path": "t.parquet"}))
    # A limit on a file's size makes a write fail part of the way through, as a full disk does.
    command.rlimit(psutil.RLIMIT_FSIZE, (1_000_000, 1_000_000))
    _, said = command.communicate(timeout=60)
    assert command.returncode == 1
    assert said.endswith("File too large, so run is left as it was\n")
    assert before == {
        one: one.read_bytes() for one in (tmp_path / "run").rglob("*") if one.is_file()
    }
    assert list(tmp_path.glob(".*")) == []


def test_a_backend_that_turns_ctrl_c_off_has_it_turned_on_again():
    def forecast(history, future, task):
        signal.signal(signal.SIGINT, lambda *_: None)
        raise KeyboardInterrupt

    before = signal.getsignal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        run(monthly(1), "custom", plugins=[direct(forecast)])
    assert signal.getsignal(signal.SIGINT) == before
