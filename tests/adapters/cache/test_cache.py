"""What is reused, what is not, and what a killed run goes on from."""

import json
import os
import shutil
import signal
import stat
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import manycast
from manycast.api import forecasting
from manycast.engine.jobs import Job
from manycast_cache import middleware
from manycast_cache.disk import Disk
from manycast_cache.middleware import Caching
from support import direct, monthly, plugin, run, spec
from troubles import SOURCE, calls, install, moody, start_run

FRAME = monthly(3, 40).assign(price=np.arange(120.0) % 5, shop=lambda table: table["id"] + "x")
FRAME.loc[FRAME["date"] > "2024-06-01", "y"] = np.nan
DATA = {"known": ["price"], "static": ["shop"]}
MODELS = {"line": "drift", "pooled": {"use": "linear", "base": "recent"}}
KEY = "0" * 64


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MANYCAST_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def worked(monkeypatch):
    """Runs a spec, and counts the work that each kind of member then really did."""
    call, done = Job.__call__, Counter()

    def counting(job, threads):
        done[type(job.factory.build()).__name__] += 1
        return call(job, threads)

    def counted(frame=FRAME, models=MODELS, **keys):
        done.clear()
        counted.result = run(frame, models, **{"folds": 2, "data": DATA} | keys)
        return {name: count for name, count in done.items() if name != "Ensemble"}

    monkeypatch.setattr(Job, "__call__", counting)
    return counted


def assert_same(one, other):
    for table in ("forecast", "backtest", "series"):
        pd.testing.assert_frame_equal(getattr(one, table), getattr(other, table), check_exact=True)
    boards = (result.leaderboard.drop(columns="seconds") for result in (one, other))
    pd.testing.assert_frame_equal(*boards, check_exact=True)
    assert (one.notes, one.details) == (other.notes, other.details)


ALL = {"Drift": 2, "Linear": 3, "SeasonalNaive": 3}


def test_a_rerun_does_no_work_and_gives_the_same_run_and_fits(worked):
    assert worked() == ALL
    first = worked.result
    assert worked() == {}
    assert_same(worked.result, first)
    pd.testing.assert_frame_equal(worked.result.predict(FRAME), first.predict(FRAME))


@pytest.fixture
def reads(monkeypatch):
    """Keeps even the quickest run whole, and lists the times that a table is then really read."""
    original, found = forecasting.read_data, []
    monkeypatch.setattr(middleware, "SHORTEST_RUN", 0)
    monkeypatch.setattr(
        forecasting, "read_data", lambda *given: found.append(1) or original(*given)
    )
    return found


@pytest.mark.parametrize("ids", [object, "category", "string"])
def test_an_unchanged_run_from_python_comes_whole_from_the_cache(worked, reads, ids):
    frame = FRAME.astype({"id": ids})
    worked(frame)
    first = worked.result
    worked(frame.copy())
    assert len(reads) == 1
    assert_same(worked.result, first)
    assert worked.result.spec == first.spec
    assert not worked.result.was_opened
    pd.testing.assert_frame_equal(worked.result.predict(frame), first.predict(frame))


@pytest.mark.parametrize(
    "change",
    [
        lambda frame: frame.assign(y=frame["y"].mask(frame.index == 5, 0)),
        lambda frame: frame.replace({"id": {"s0": "t0"}}),
        lambda frame: frame.astype({"id": "category"}),
        lambda frame: frame.assign(date=frame["date"].dt.tz_localize("UTC")),
    ],
)
def test_a_changed_table_is_run_again(worked, reads, change):
    worked()
    worked(change(FRAME))
    assert len(reads) == 2
    assert_same(worked.result, run(change(FRAME), MODELS, folds=2, data=DATA, cache=False))


def test_sample_paths_and_fallbacks_come_back_too(worked):
    frame = pd.concat([FRAME, FRAME.tail(7).assign(id="young")])
    worked(frame, "bagged_ets", folds=0)
    first = worked.result
    assert worked(frame, "bagged_ets", folds=0) == {}
    assert "fallback" in set(first.series["status"])
    assert_same(worked.result, first)
    pd.testing.assert_frame_equal(worked.result.paths, first.paths)


def test_a_new_member_other_weights_or_names_cost_only_what_is_new(worked):
    def blend(*members, **keys):
        return {"blend": {"use": "ensemble", "members": list(members), **keys}}

    worked(models=MODELS | blend("line", "pooled"))
    assert worked(models=MODELS | blend("line", "pooled", weights=[1, 3])) == {}
    renamed = {"other": {"use": "drift", "calibrate": True}, "pooled": MODELS["pooled"]}
    models = renamed | {"flat": "mean"} | blend("other", "pooled", "flat")
    assert worked(models=models) == {"Mean": 3}
    assert_same(worked.result, run(FRAME, models, folds=2, data=DATA, cache=False))


def changed(row, column, value):
    frame = FRAME.copy()
    frame.loc[row, column] = value
    return {"frame": frame}


@pytest.mark.parametrize(
    ("change", "redone"),
    [
        (changed(0, "y", FRAME["y"][0] + 1e-9), ALL),
        (changed(33, "y", 1.0), {"Linear": 1, "SeasonalNaive": 1}),
        (changed(39, "price", 9.0), {"Linear": 1, "SeasonalNaive": 1}),
        (changed(0, "price", 9.0), ALL),
        (changed(FRAME["id"] == "s2", "shop", "s2y"), ALL),
        (changed(FRAME["id"] == "s2", "id", "s9"), ALL),
        ({"frame": FRAME.assign(date=FRAME["date"] + pd.DateOffset(months=1))}, ALL),
        ({"models": MODELS | {"pooled": {"use": "linear", "base": "season"}}}, {"Linear": 3}),
        ({"models": MODELS | {"pooled": MODELS["pooled"] | {"by": "shop"}}}, {"Linear": 9}),
        ({"models": MODELS | {"line": {"use": "drift", "transforms": "log"}}}, {"Transformed": 2}),
        ({"seed": 1}, ALL),
        ({"quantiles": [0.2, 0.8]}, ALL),
        ({"data": DATA | {"seasons": 6}}, ALL),
        ({"cache": False}, ALL),
        ({"frame": FRAME.sample(frac=1, random_state=0).assign(unused=1), "metric": "mae"}, {}),
    ],
)
def test_a_change_misses_exactly_what_it_could_affect(worked, change, redone):
    worked()
    assert worked(**change) == redone


def test_a_tuned_model_is_redone_for_another_metric(worked):
    tuned = {"use": "drift", "tune": {"space": {"regression": [True, False]}, "trials": 2}}
    worked(models=tuned, folds=0)
    assert worked(models=tuned, folds=0) == {}
    assert worked(models=tuned, folds=0, metric="mae") == {"Tuned": 1}


def test_a_tuned_model_is_redone_when_its_folds_keep_other_series(worked):
    tuned = {"use": "drift", "tune": {"space": {"regression": [True, False]}, "trials": 2}}
    worked(models=tuned, folds=0)
    assert worked(models=tuned, folds=0, data=DATA | {"stopped_after": "never"}) == {"Tuned": 1}


def test_another_version_of_a_library_or_other_code_misses(worked, site, tmp_path):
    install(site, "library", "1.0", None)
    model, everything = moody(tmp_path), {"Moody": 3, "SeasonalNaive": 1}
    assert [worked(models=model, folds=0) for _ in range(2)] == [everything, {}]
    (site / "library-1.0.dist-info").rename(site / "library-1.1.dist-info")
    assert [worked(models=model, folds=0) for _ in range(2)] == [everything, {}]
    (site / "moody_plugin.py").write_text(SOURCE + "# edited\n")
    # This process still runs the code as it was, so nothing may be kept under the new.
    assert [worked(models=model, folds=0) for _ in range(2)] == [everything, everything]
    os.utime(site / "moody_plugin.py", (1e9, 1e9))
    assert [worked(models=model, folds=0) for _ in range(2)] == [everything, {}]


def test_a_file_that_an_option_names_counts(worked, site, tmp_path):
    for weights, expected in (("first", 3), (None, 0), ("other ones", 3)):
        if weights:
            (tmp_path / "log").write_text(weights)
        assert worked(models=moody(tmp_path), folds=0).get("Moody", 0) == expected


def test_code_that_is_not_installed_is_never_cached():
    for value in (1.0, 2.0):
        own = direct(lambda history, future, task, value=value: np.full((len(history), 6), value))
        assert set(run(monthly(), "custom", plugins=[own]).forecast["mean"]) == {value}


def test_an_error_is_not_kept(monkeypatch):
    from manycast.models.baselines import Drift

    moments = Drift.moments
    with monkeypatch.context() as patch:
        patch.setattr(
            Drift,
            "moments",
            lambda own, h, *rest: 1 / 0 if '["s1"]' in h.ids else moments(own, h, *rest),
        )
        assert list(run(monthly(2), "drift").series["status"]) == ["ok", "fallback"]
    assert list(run(monthly(2), "drift").series["status"]) == ["ok", "ok"]


@pytest.mark.parametrize("damage", ["flipped", "cut", "emptied", "swapped"])
def test_a_damaged_entry_is_redone_and_replaced(worked, folder, damage):
    worked()
    first, paths = worked.result, sorted(folder.glob("linear-*"))
    content = paths[0].read_bytes()
    middle = len(content) // 2
    damaged = {
        "flipped": content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :],
        "cut": content[:-1],
        "emptied": b"",
        "swapped": paths[1].read_bytes(),
    }
    paths[0].write_bytes(damaged[damage])
    assert worked() == {"Linear": 1}
    assert_same(worked.result, first)
    assert worked() == {}


def test_reading_unpickles_nothing_and_the_folder_is_private(worked, folder, monkeypatch):
    worked()
    for name in ("load", "loads", "Unpickler"):
        monkeypatch.setattr(f"pickle.{name}", None)
    assert worked() == {}
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700


def test_an_entry_cannot_write_outside_its_folder():
    memo = Caching(manycast.LoadedSpec.of({"horizon": 1}))
    for name, expected in {"a/b": {"a/b": b""}, "a/../../b": None, "/b": None}.items():
        memo.write({name: b""}, "label", name)
        assert memo.read("label", name) == expected


def test_a_cache_that_cannot_be_written_costs_one_warning(worked, tmp_path, caplog):
    (tmp_path / "file").touch()
    assert worked(cache={"path": str(tmp_path / "file/cache")}) == ALL
    assert caplog.text.count("Cannot write to the cache") == 1


@given(st.lists(st.integers(0, 70_000), max_size=25))
def test_the_limit_holds_and_other_files_stay(tmp_path_factory, sizes):
    folder = tmp_path_factory.mktemp("limited")
    (folder / "mine.entry").write_bytes(bytes(200_000))
    cache = Disk(path=str(folder), limit="100kB")
    for number, size in enumerate(sizes):
        cache.put("m", f"{number:064}", bytes(size))
        assert sum(path.stat().st_size for path in folder.glob("m-*")) <= 100_000
        assert cache.get("m", f"{number:064}") == (bytes(size) if size + 32 <= 50_000 else None)
    assert (folder / "mine.entry").exists()


def test_what_has_gone_longest_unused_goes_first(folder):
    cache = Disk(path=str(folder), limit="100kB")
    for age, label in enumerate("abc"):
        cache.put(label, KEY, bytes(30_000))
        os.utime(folder / f"{label}-{KEY}.entry", (age, age))
    cache.get("a", KEY)
    cache.put("d", KEY, bytes(30_000))
    assert sorted(entry.label for entry in cache.entries()) == ["a", "c", "d"]


def test_runs_that_write_and_evict_at_once_only_ever_read_whole_entries(folder, caplog):
    def use(seed):
        cache, hits = Disk(path=str(folder), limit="100kB"), 0
        for number in np.random.default_rng(seed).integers(8, size=150):
            key, content = f"{number:064}", bytes([number]) * 20_000
            found = cache.get("m", key)
            assert found in (None, content)
            hits += found is not None
            cache.put("m", key, content)
        return hits

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(use, range(4)))
    assert not caplog.text


def test_the_command_lists_and_clears(worked, cli, folder):
    worked()
    (folder / "mine.txt").touch()
    listed = cli("cache").out
    assert listed.startswith(f"{folder}: 8 entries, ")
    assert "  linear          3 entries" in listed
    assert "Did you mean 'linear'?" in cli("cache", "--clear", "linaer").err
    assert cli("cache", "--clear", "linear").out.startswith("Removed 3 entries")
    assert worked() == {"Linear": 3}
    cli("cache", "--clear")
    assert [path.name for path in folder.iterdir()] == ["mine.txt"]


def test_a_plugin_can_be_the_cache(worked):
    held = {}

    class InMemory(manycast.Cache):
        def get(self, label, key):
            return held.get(key)

        def put(self, label, key, content):
            held[key] = content

    keys = {"cache": "memory", "plugins": [plugin(caches={"memory": InMemory})]}
    assert [worked(**keys), worked(**keys), len(held)] == [ALL, {}, 8]


def files_of(folder):
    return {one.relative_to(folder): one.read_bytes() for one in folder.rglob("*") if one.is_file()}


def test_an_unchanged_command_is_answered_whole_and_a_changed_file_is_not(cli, tmp_path):
    def is_whole(out="again"):
        done = cli("run", "spec.yaml", "--out", out)
        assert done.status == 0, done.err
        assert "seasonal_naive" in done.out
        return "the whole run came from the cache" in done.out

    FRAME.dropna().to_csv("t.csv", index=False)
    FRAME[FRAME["y"].isna()].to_csv("plan.csv", index=False)
    asked = spec("drift", folds=1, data=DATA | {"path": "t.csv", "future": "plan.csv"})
    (tmp_path / "spec.yaml").write_text(json.dumps(asked | {"output": "copy.csv"}))
    assert not is_whole("first")
    shutil.move("copy.csv", "first.csv")
    assert is_whole()
    assert files_of(tmp_path / "again") == files_of(tmp_path / "first")
    assert (tmp_path / "copy.csv").read_text() == (tmp_path / "first.csv").read_text()
    for path in (tmp_path / "t.csv", tmp_path / "plan.csv"):
        # Neither its size nor its time tells.
        before = path.stat()
        path.write_text(path.read_text().replace(",4.0,", ",3.0,", 1))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert not is_whole()


def test_a_run_killed_again_and_again_goes_on_and_equals_an_unbroken_one(site, tmp_path, folder):
    monthly(6, 40).to_parquet(tmp_path / "t.parquet")
    blend = {"use": "ensemble", "members": ["own", "pooled"], "calibrate": True}
    models = {"pooled": MODELS["pooled"], "own": moody(tmp_path), "blend": blend}
    asked = spec(models, folds=2, data={"path": "t.parquet"})
    # In the first fold, in the second, and at the last call of the final fit.
    for call in (2, 10, 20):
        command = start_run(tmp_path, asked, KILL_AT_CALL=str(call))
        command.communicate(timeout=60)
        assert command.returncode == -signal.SIGKILL
    said, _ = start_run(tmp_path, asked).communicate(timeout=60)
    assert "From the cache: 23 of 24 pieces of work." in said
    assert len(calls(tmp_path)) == 18 + 3
    unbroken = run(monthly(6, 40), models, folds=2, cache=False)
    unbroken.save(tmp_path / "unbroken")
    assert_same(*(manycast.load(tmp_path / name) for name in ("run", "unbroken")))


def test_a_linked_or_renamed_folder_of_parquet_is_a_change(cli, tmp_path):
    def forecast():
        assert cli("run", deep / "spec.yaml", "--out", "run").status == 0
        return pd.read_parquet("run/forecast.parquet").groupby("id")["mean"].first().to_dict()

    (deep := tmp_path / "a/b/c").mkdir(parents=True)
    (deep / "spec.yaml").write_text(json.dumps(spec(data={"path": str(tmp_path / "t")})))
    monthly(2).assign(y=1.0).to_parquet("t", partition_cols=["id"])
    shutil.move("t/id=s1", "elsewhere")
    os.symlink(tmp_path / "elsewhere", "t/id=s1")
    assert forecast() == {"s0": 1, "s1": 1}
    [file] = (tmp_path / "elsewhere").iterdir()
    pd.read_parquet(file).assign(y=2.0).to_parquet(file)
    assert forecast() == {"s0": 1, "s1": 2}
    os.rename("t/id=s0", "t/id=r0")
    assert forecast() == {"r0": 1, "s1": 2}
