"""Each hook, through a small plugin; and what happens when plugins misbehave."""

import os
import time
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info

import manycast
from manycast import (
    Dataset,
    Evaluator,
    Executor,
    InputError,
    ManycastError,
    Work,
)
from manycast.execution.executor import LocalExecutor
from support import BottomUp, direct, monthly, of, plugin, run, spec, table


def test_a_dataset_supplies_the_table_its_options_and_defaults():
    class Squares(Dataset):
        count: int

        def read(self, folder, text):
            return pd.DataFrame({"n": range(self.count), "square": np.arange(self.count) ** 2})

        def defaults(self):
            return {"time": "n", "target": "square", "seasons": 2}

    squares = [plugin(datasets={"squares": Squares})]
    content = spec(horizon=1) | {"data": {"source": "squares", "count": 10, "seasons": 3}}
    result = manycast.run(content, plugins=squares)
    assert result.forecast[["n", "mean"]].to_numpy().tolist() == [[10, 81]]
    assert result.spec.data.seasons == (3,)
    with pytest.raises(InputError, match=r"data.cuont: unknown key. Did you mean 'count'"):
        manycast.run(content | {"data": {"source": "squares", "cuont": 1}}, plugins=squares)


def test_an_evaluator_becomes_a_column_and_can_rank():
    worst = Evaluator(lambda outcomes, forecast: np.nanmax(np.abs(outcomes.actual - forecast.mean)))
    result = run(monthly(), folds=2, metric="worst", plugins=[plugin(evaluators={"worst": worst})])
    errors = (result.backtest["actual"] - result.backtest["mean"]).abs()
    expected = errors.groupby(result.backtest["model"]).max().sort_values()
    assert result.leaderboard.set_index("model")["worst"].to_dict() == expected.to_dict()
    assert list(result.leaderboard["model"]) == list(expected.index)


def test_a_reconciler_adds_totals_and_is_scored_beside_the_unreconciled_model():
    peak = direct(
        lambda history, future, task: (
            history.last(24).max(axis=1, keepdims=True) * np.ones(future.horizon)
        )
    )
    plugins = [peak, plugin(reconcilers={"sum": BottomUp})]
    result = run(
        monthly(), "custom", folds=1, reconcile={"use": "sum", "label": "all"}, plugins=plugins
    )
    for forecast in (result.forecast, result.predict(monthly())):
        np.testing.assert_allclose(
            of(forecast, "all"), sum(of(forecast, f"s{i}") for i in range(4))
        )
    scores = result.scores("level").query("level == 'total'").set_index("model")["bias"]
    assert scores["m (reconciled)"] > scores["m"]


def test_a_preset_expands_to_ordinary_models():
    preset = plugin(presets={"mine": lambda history, task: {f"of{len(history)}": {"use": "drift"}}})
    result = manycast.run(spec(preset="mine") | {"models": None}, monthly(), plugins=[preset])
    assert (result.spec.forecast, result.spec.models["of4"].use) == ("of4", "drift")


def test_an_executor_may_finish_jobs_in_any_order():
    class Backwards(Executor):
        def run(self, jobs):
            return reversed([(index, job.call(1)) for index, job in enumerate(jobs)])

    plugins = [plugin(executors={"backwards": Backwards})]
    frame, model = monthly(30, 30), "statsforecast.Naive"
    result = run(frame, model, folds=2, executor="backwards", plugins=plugins)
    pd.testing.assert_frame_equal(result.backtest, run(frame, model, folds=2).backtest)


def test_two_plugins_claiming_one_name_is_an_error():
    with pytest.raises(ManycastError, match="both announce the model 'naive'"):
        run(monthly(), plugins=[plugin(models={"naive": object})])


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import not_installed", "ModuleNotFoundError"),
        ("from manycast import hookimpl\n@hookimpl\ndef manycast_modles(): ...", "manycast_modles"),
        ("from manycast import hookimpl\n@hookimpl\ndef manycast_models(): 1 / 0", "ZeroDivision"),
    ],
)
def test_a_broken_plugin_is_reported_and_the_others_work(cli, tmp_path, monkeypatch, source, cause):
    name = f"broken_{cause}"
    info = tmp_path / f"{name}-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[manycast]\nbroken = {name}\n")
    (tmp_path / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    done = cli("models")
    assert done.status == 0
    assert "lightgbm" in done.out
    assert f"The plugin {name} is broken" in done.err
    assert cause in done.err
    assert any(cause in note for note in run(monthly()).notes)


several_cores = pytest.mark.skipif(os.cpu_count() < 2, reason="needs two cores")


@pytest.fixture
def workers_at_once(monkeypatch):
    monkeypatch.setattr("manycast.execution.executor._SECONDS_TO_START", 0)


@several_cores
@pytest.mark.usefixtures("workers_at_once")
@pytest.mark.parametrize("safe", [False, True])
def test_slow_work_is_spread_over_processes_with_one_thread_each(safe):
    def job(threads):
        time.sleep(0.3)
        import_module("numpy")
        return os.getpid(), threads, max(pool["num_threads"] for pool in threadpool_info())

    results = list(LocalExecutor(workers=2).run([Work(job, safe=safe)] * 10))
    assert sorted(index for index, _ in results) == list(range(10))
    assert {result[1:] for _, result in results} == {(1, 1)}
    processes = {result[0] for _, result in results}
    assert (len(processes), os.getpid() in processes) == (2, safe)


@several_cores
def test_only_a_lone_slow_job_gets_several_threads():
    def placed(*slow):
        jobs = [Work(lambda threads: (os.getpid(), threads), flag, safe=True) for flag in slow]
        results = dict(LocalExecutor(workers=2).run(jobs))
        return [(results[i][0] == os.getpid(), results[i][1]) for i in range(len(slow))]

    assert placed(False, False, True) == [(True, 1), (True, 1), (True, 2)]
    assert [threads for _, threads in placed(False, True, False)] == [1, 1, 1]


@several_cores
@pytest.mark.usefixtures("workers_at_once")
def test_workers_give_the_forecast_of_one_process():
    models = {
        "a": "statsforecast.AutoETS",
        "b": "lightgbm",
        "c": {"use": "ensemble", "members": ["a", "b"]},
    }
    one, two = (
        run(monthly(), models, folds=2, executor={"use": "local", "workers": n}) for n in (0, 2)
    )
    pd.testing.assert_frame_equal(one.forecast, two.forecast, check_exact=True)
    pd.testing.assert_frame_equal(two.predict(monthly()), two.forecast)


def test_a_worker_that_dies_is_an_error_and_not_a_hang():
    with pytest.raises(ManycastError, match="its process exited with status 1"):
        list(LocalExecutor().run([Work(lambda threads: os._exit(1))] * 2))


def test_two_runtimes_never_share_a_process():
    runtimes = ["torch", "", "lightgbm", "torch"]
    jobs = [Work(lambda threads: os.getpid(), runtime=runtime) for runtime in runtimes]
    process = dict(LocalExecutor(workers=1).run(jobs))
    assert len(process) == 4
    assert process[0] == process[3] != process[2]
    assert os.getpid() not in process.values()


class Budget(manycast.Section):
    budget: float

    def inputs(self):
        return ["limits.csv"]

    def results(self, bench):
        total = bench.run.forecast["mean"].sum()
        return pd.DataFrame({"over": [total - self.budget]}), ["Checked against the budget."]


def test_a_plugin_can_own_a_key_of_the_spec(tmp_path):
    frame, plugins = table({"a": [5.0] * 9}), [plugin(sections={"budget": Budget})]
    result = run(frame, budget=20, plugins=plugins)
    assert result.budget["over"].tolist() == [10]
    assert "Checked against the budget." in result.notes
    assert run(frame, plugins=plugins).budget is None
    result.save(tmp_path / "run")
    assert pd.read_csv(tmp_path / "run/budget.csv")["over"].tolist() == [10]
    # Without the plugin, the run still opens whole and predicts.
    opened = manycast.load(tmp_path / "run")
    pd.testing.assert_frame_equal(opened.budget, result.budget)
    pd.testing.assert_frame_equal(opened.predict(frame), result.forecast)
    with pytest.raises(InputError, match=r"budgte: unknown key\. Did you mean 'budget'"):
        run(frame, budgte=20, plugins=plugins)
    with pytest.raises(InputError, match="would replace"):
        run(frame, budget=20, output="limits.csv", plugins=plugins)
