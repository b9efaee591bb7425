"""On a real cluster on loopback: a scheduler, and two workers that are processes of their own."""

import json
import logging
import os
import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pytest
from pyarrow import parquet

import manycast
from manycast import InputError
from manycast.testing import EXECUTOR_CHECKS
from support import direct, monthly, needs, noted, run, spec
from troubles import calls, is_running, moody, start_run, wait_until

distributed = pytest.importorskip("distributed")
pytest.importorskip("manycast_dask")

MEMORY = 450_000_000
FRAME = monthly(12, 40).assign(shop=lambda table: np.where(table["id"] < "s4", "north", "south"))


@pytest.fixture(scope="module")
def cluster():
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        memory_limit=MEMORY,
        silence_logs=logging.CRITICAL,
    ) as running:
        yield running


@pytest.fixture
def dask(cluster):
    cluster.wait_for_workers(2, 60)
    return {"use": "dask", "address": cluster.scheduler_address}


def worker_processes(cluster):
    return [psutil.Process(nanny.pid) for nanny in cluster.workers.values()]


def assert_same(one, other):
    for table in ("forecast", "backtest", "series"):
        pd.testing.assert_frame_equal(getattr(one, table), getattr(other, table), check_exact=True)


@pytest.mark.parametrize("check", EXECUTOR_CHECKS)
def test_the_cluster_that_it_starts_keeps_the_contract(check):
    before = set(psutil.Process().children())
    check("dask")
    assert set(psutil.Process().children()) <= before


def test_it_gives_the_local_forecast_and_a_saved_run_does_not_connect(dask, cluster, tmp_path):
    models = {
        "local": "smoothing",
        "trees": {"use": "lightgbm", "by": "shop", "base": "recent", "trees": 20},
        "blend": {"use": "ensemble", "members": ["local", "trees"], "calibrate": True},
    }
    keys = {"folds": 2, "data": {"static": ["shop"]}}
    spread, local = run(FRAME, models, executor=dask, **keys), run(FRAME, models, **keys)
    assert_same(spread, local)
    assert not any(one.children() for one in worker_processes(cluster))
    spread.save(tmp_path / "run")
    tasks = cluster.scheduler.n_tasks
    pd.testing.assert_frame_equal(manycast.load(tmp_path / "run").predict(FRAME), local.forecast)
    assert cluster.scheduler.n_tasks == tasks > 0


def test_a_worker_killed_in_the_middle_changes_nothing(dask, cluster, tmp_path):
    def forecast(history, future, task):
        (tmp_path / f"{os.getppid()}.worked").touch()
        if '["s5"]' in history.ids and not (tmp_path / "killed").exists():
            (tmp_path / "killed").write_text(f"{os.getppid()} {os.getpid()}")
            os.kill(os.getppid(), signal.SIGKILL)
            threading.Event().wait()
        return history.last(future.horizon)

    before, plugins = {one.pid for one in worker_processes(cluster)}, [direct(forecast)]
    spread = run(FRAME, "custom", folds=2, executor=dask, plugins=plugins)
    worker, child = map(int, (tmp_path / "killed").read_text().split())
    assert worker in before
    assert len(list(tmp_path.glob("*.worked"))) >= 2
    wait_until(lambda: not is_running(child), 10)
    assert_same(spread, run(FRAME, "custom", folds=2, plugins=plugins))


def test_a_crash_a_hang_or_a_glutton_costs_its_series_and_no_worker(dask, cluster):
    def forecast(history, future, task):
        if '["s1"]' in history.ids:
            os._exit(3)
        held = np.ones(MEMORY // 8) if '["s2"]' in history.ids else None
        if '["s3"]' in history.ids or held is not None:
            threading.Event().wait()
        return history.last(future.horizon)

    before = worker_processes(cluster)
    result = run(monthly(5), "custom", executor=dask | {"timeout": 3}, plugins=[direct(forecast)])
    assert [note.partition("(")[2][:26] for note in result.series["note"]] == [
        "",
        "its process exited with st",
        "it needed over a worker's ",
        "it took over 3 s; `executo",
        "",
    ]
    assert worker_processes(cluster) == before


def test_a_time_limit_stops_work_on_the_cluster(dask, cluster):
    plugins = [direct(lambda *_: threading.Event().wait())]
    result = run(FRAME, {"a": "naive", "b": "custom"}, executor=dask, plugins=plugins, time_limit=2)
    assert noted(result, "Left out", ": b")
    wait_until(lambda: not any(one.children() for one in worker_processes(cluster)), 10)


def client_has(monkeypatch, name, version):
    """Give the client another version. `{}` in it stands for the workers', without its label."""
    own = pytest.importorskip("manycast_dask.task").installation()
    version = version.format(own[name].partition("+")[0])
    monkeypatch.setattr("manycast_dask.cluster.installation", lambda: {**own, name: version})
    return version


WITH_TORCH = needs("torch", "manycast_darts")


@pytest.mark.parametrize(
    ("name", "version"),
    [
        pytest.param("torch", "{}", marks=WITH_TORCH),
        pytest.param("torch", "{}+cpu", marks=WITH_TORCH),
        pytest.param("torch", "{}+cu130", marks=WITH_TORCH),
        ("numpy", "{}+mkl"),
    ],
)
def test_a_worker_with_another_build_of_a_version_is_accepted(dask, monkeypatch, name, version):
    client_has(monkeypatch, name, version)
    assert_same(run(FRAME, executor=dask), run(FRAME))


@pytest.mark.parametrize(
    ("name", "version"),
    [
        ("pandas", "0.1"),
        pytest.param("torch", "2.0.1+cpu", marks=WITH_TORCH),
        ("pandas", "{}.post1+cpu"),
        ("pandas", "{}+12.g1a2b3c4"),
        ("manycast-core", "{}"),
        ("the code of manycast", "0123456789abcdef"),
    ],
)
def test_a_worker_with_another_version_is_refused(dask, monkeypatch, name, version):
    shown = re.escape(client_has(monkeypatch, name, version))
    with pytest.raises(InputError, match=rf"{name} differs between the worker .* \({shown}\)"):
        run(FRAME, executor=dask)


def test_ctrl_c_stops_the_cluster_that_it_started(site, tmp_path):
    FRAME.to_parquet(tmp_path / "t.parquet")
    (tmp_path / "log.wait").touch()
    asked = spec(moody(tmp_path), data={"path": "t.parquet"}, executor="dask")
    command = start_run(tmp_path, asked)
    wait_until(lambda: calls(tmp_path))
    assert {one.laddr.ip for one in command.net_connections()} <= {"127.0.0.1"}
    family = [one.pid for one in command.children(recursive=True)]
    os.killpg(command.pid, signal.SIGINT)
    assert command.communicate(timeout=20)[1] == "manycast: interrupted.\n"
    assert family
    assert not any(map(is_running, family))


def untidy():
    """Shops of sales with a price plan: one shop has closed, one series is new, some are young."""
    rng, dates = np.random.default_rng(0), pd.date_range("2024-01-01", periods=63)
    index = pd.MultiIndex.from_product([["007", "7", "b", "shut"], range(8), dates])
    table = index.to_frame(index=False, name=["shop", "id", "date"])
    table["price"] = rng.uniform(1, 2, len(table))
    table["y"] = 50 + table["id"] - 9 * table["price"] + rng.normal(size=len(table))
    table = table[(table["shop"] != "shut") | (table["date"] < dates[20])]
    table = table[table["date"] >= dates[0] + pd.to_timedelta(5 * (table["id"] % 3), "D")]
    # Only one shop has its last day yet.
    table.loc[(table["date"] == dates[59]) & (table["shop"] != "b"), "y"] = np.nan
    plan = table[table["date"] > dates[59]].drop(columns="y")
    return table[table["date"] <= dates[59]], pd.concat([plan, plan.tail(3).assign(id=99)])


def in_parts(tmp_path, dask, models, layout="shop", **keys):
    table, plan = untidy()
    table.assign(month=table["date"].dt.month).to_parquet(tmp_path / "t", partition_cols=[layout])
    plan.to_parquet(tmp_path / "plan.parquet")
    data = {"path": "t", "future": "plan.parquet", "id": ["shop", "id"], "known": ["price"]}
    data |= {"origin": "shared"} | keys.pop("data", {})
    asked = spec(models, 3, data=data, executor=dask | {"rows": 500, "sample": 500}, **keys)
    (tmp_path / "spec.yaml").write_text(json.dumps(asked))
    return asked


def read(path):
    table = pd.read_parquet(path)
    return table.sort_values(
        [name for name in ("shop", "id", "date") if name in table], ignore_index=True
    )


@pytest.mark.parametrize("layout", ["shop", "month"])
def test_a_local_model_in_parts_gives_the_forecast_of_one_process(dask, cli, tmp_path, layout):
    asked = in_parts(tmp_path, dask, "smoothing", layout, folds=1)
    done = cli("run", "spec.yaml", "--out", "run")
    assert done.status == 0, done.err
    whole = manycast.run(asked | {"executor": {"workers": 0}})
    assert len(list((tmp_path / "run/forecast.parquet").iterdir())) > 2
    found, expected = read("run/forecast.parquet"), whole.forecast
    pd.testing.assert_frame_equal(found.iloc[:, :3], expected.iloc[:, :3])
    # The new series is forecast from the sample's.
    pd.testing.assert_frame_equal(found[found["id"] < 99], expected[expected["id"] < 99], rtol=1e-9)
    pd.testing.assert_frame_equal(read("run/series.parquet"), whole.series)
    assert "24 ok, 8 stopped, 1 new" in done.out
    assert list(tmp_path.glob(".*")) == []


def test_every_part_keeps_the_series_that_stopped_after_keeps(dask, cli, tmp_path):
    data = {"stopped_after": "never", "known": [], "future": None}
    in_parts(tmp_path, dask, "naive", data=data)
    done = cli("run", "spec.yaml", "--out", "run")
    assert done.status == 0, done.err
    assert read("run/series.parquet")["status"].value_counts().to_dict() == {"ok": 32}


def test_a_global_model_learns_from_a_sample_of_all_parts_and_predicts_later(dask, cli, tmp_path):
    in_parts(tmp_path, dask, {"use": "linear", "base": "recent"})
    sampled = manycast.run_in_parts("spec.yaml", "run")
    assert 3 < len(sampled.series) < 20
    assert sampled.series["shop"].nunique() > 2
    assert noted(sampled, f"a sample of {len(sampled.series)} series")
    expected = manycast.load("run/sample").predict(*untidy())
    pd.testing.assert_frame_equal(
        read("run/forecast.parquet").query("id < 99"), expected.query("id < 99")
    )
    assert cli("predict", "run", "--data", "spec.yaml", "--out", "next").status == 0
    pd.testing.assert_frame_equal(read("next/forecast.parquet"), read("run/forecast.parquet"))
    assert "holds a run" in cli("predict", "run", "--data", "spec.yaml", "--out", "run").err
    assert "come from a sample" in " ".join(cli("check", "spec.yaml").out.split())
    with pytest.raises(InputError, match="was forecast in parts"):
        manycast.load("run")
    with pytest.raises(InputError, match="too large to read into one process"):
        manycast.run("spec.yaml")
    (mine := tmp_path / "run/sample/mine.txt").touch()
    with pytest.raises(InputError, match=r"would remove run/sample/mine\.txt"):
        run(FRAME).save("run")
    mine.unlink()
    run(FRAME).save("run")
    assert not (tmp_path / "run/sample").exists()
    (tmp_path / "run/series.parquet").touch()
    assert "would replace run/series.parquet" in cli("run", "spec.yaml", "--out", "run").err


def test_a_part_may_be_all_new_or_far_sparser_than_the_rest(dask, tmp_path):
    days = pd.date_range("2024-01-01", periods=71)
    shops = {
        "daily": (days, 5.0),
        "mondays": (days[::7], 7.0),
        "new": (days + days.freq * 71, np.nan),
    }
    table = pd.concat(
        pd.DataFrame({"shop": shop, "id": item, "date": dates, "y": y})
        for shop, (dates, y) in shops.items()
        for item in range(700 // len(dates))
    )
    table.to_parquet(tmp_path / "t", partition_cols=["shop"], index=False)
    data = {"path": str(tmp_path / "t"), "id": ["shop", "id"], "gaps": "zero", "frequency": "daily"}
    executor = dask | {"rows": 900, "sample": 900, "scratch": str(tmp_path)}
    manycast.run_in_parts(spec("naive", 1, data=data, executor=executor), tmp_path / "run")
    means = read(tmp_path / "run/forecast.parquet").groupby("shop")["mean"].agg(["min", "max"])
    assert means.loc[["daily", "mondays"]].to_numpy().tolist() == [[5, 5], [7, 7]]
    assert 0 < means.loc["new", "min"] == means.loc["new", "max"] < 7


def sales_by_shop(tmp_path, dask, **data):
    """A shop with a row every day, and one whose items sell nothing on holidays."""
    days, rng = pd.date_range("2024-01-01", periods=73), np.random.default_rng(0)
    index = pd.MultiIndex.from_product([["busy", "quiet"], range(8), days])
    table = index.to_frame(index=False, name=["shop", "id", "date"])
    table["day"] = np.where(table["date"].dt.day.isin([3, 12, 25]), "holiday", "usual")
    table["y"] = (rng.poisson(20, len(table)) + 1.0) * np.where(table["date"] > days[69], np.nan, 1)
    closed = (table["shop"] == "quiet") & (table["day"] == "holiday") & table["y"].notna()
    table[~closed].to_parquet(tmp_path / "t", partition_cols=["shop"], index=False)
    data |= {"path": str(tmp_path / "t"), "id": ["shop", "id"], "known": "day"}
    return spec("mean", 3, data=data, executor=dask | {"rows": 600, "scratch": str(tmp_path)})


def test_absent_rows_get_their_dates_covariates_from_other_parts(dask, tmp_path):
    asked = sales_by_shop(tmp_path, dask, gaps="zero")
    manycast.run_in_parts(asked, tmp_path / "run")
    found = read(tmp_path / "run/forecast.parquet")
    pd.testing.assert_frame_equal(
        found, manycast.run(asked | {"executor": {"workers": 0}}).forecast
    )
    assert found.query("shop == 'quiet' and date.dt.day == 12")["mean"].max() < 3


def test_a_slow_seller_outside_the_sample_is_asked_about(dask, tmp_path):
    days = pd.date_range("2024-01-01", periods=60)
    table = pd.concat(pd.DataFrame({"id": n, "date": days, "y": 1.0}) for n in range(60))
    table[(table["id"] != 17) | (table.index % 9 == 0)].to_parquet(tmp_path / "t.parquet")
    executor = dask | {"rows": 1500, "sample": 200, "scratch": str(tmp_path)}
    asked = spec("naive", 1, data={"path": str(tmp_path / "t.parquet")}, executor=executor)
    with pytest.raises(InputError, match=r"In one part.*data\.gaps.*id='17'"):
        manycast.run_in_parts(asked, tmp_path / "run")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"reconcile": {"levels": [[]]}}, "`reconcile` needs all series in one"),
        ({"models": {"use": "linear", "strategy": "dfml"}}, "the model m needs all series in one"),
        ({"data": {"id": None}}, "state `id`"),
        ({"data": {"known": ["prise"]}}, "no column 'prise'. Did you mean 'price'?"),
        ({"data": {"future": "plan.csv"}}, "must be Parquet"),
        ({"data": {"successors": {"old": 1, "new": 2}}}, "remove `successors`"),
        ({"data": {"where": {"price": 1}}}, "remove `where`"),
    ],
)
def test_what_cannot_run_in_parts_is_refused_before_any_work(
    dask, cluster, cli, tmp_path, keys, message
):
    in_parts(tmp_path, dask, **{"models": "naive"} | keys)
    tasks, done = cluster.scheduler.n_tasks, cli("run", "spec.yaml", "--out", "run")
    assert (done.status, cluster.scheduler.n_tasks) == (2, tasks)
    assert message in done.err


def test_a_table_larger_than_a_workers_memory_is_finished_within_it(dask, cluster, tmp_path):
    files, series, days = 20, 500, 2_000
    dates, size = np.arange(days).astype("M8[D]").astype("M8[ms]"), 0
    (tmp_path / "t").mkdir()
    for number in range(files):
        ids = np.repeat(np.arange(series) + number * series, days)
        table = pa.table({"id": ids, "date": np.tile(dates, series), "y": ids * 1.0})
        parquet.write_table(table, tmp_path / f"t/{number}.parquet")
        size += table.nbytes
    assert size > MEMORY
    before, peak = worker_processes(cluster), 0
    asked = spec("naive", 2, data={"path": str(tmp_path / "t"), "seasons": 1})
    asked["executor"] = dask | {"scratch": str(tmp_path)}
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(manycast.run_in_parts, asked, tmp_path / "run")
        while not threading.Event().wait(0.05) and not running.done():
            with suppress(psutil.Error):
                family = [*before, *(child for one in before for child in one.children())]
                peak = max(peak, *(one.memory_info().rss for one in family))
        assert len(running.result().series) < files * series / 4
    forecast = pd.read_parquet(tmp_path / "run/forecast.parquet")
    assert sorted(forecast["id"]) == sorted(2 * list(range(files * series)))
    assert (forecast["mean"] == forecast["id"]).all()
    assert 0 < peak < MEMORY
    assert worker_processes(cluster) == before
