"""What datasets, evaluators, reconcilers and the smaller kinds of plugin must do."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

import manycast
from manycast import Bools, Evaluator, Forecast, Outcomes, Work
from manycast.contract.spec import ExecutorSpec
from manycast.registry.plugins import Registry
from manycast.registry.spec_file import configured
from manycast.testing import common
from manycast.testing.common import HORIZON, LEVELS, Entry, Plugins, require, require_close, run_on

_PLAIN = {"horizon": 1, "models": {"subject": "naive"}, "backtest": {"folds": 0}, "cache": False}


def check_the_table_is_forecast_alike_twice(data: Mapping[str, Any], plugins: Plugins = ()) -> None:
    """Reading twice gives the same forecast. `data` is a spec's `data` section."""
    one, other = (manycast.run(_PLAIN | {"data": data}, plugins=plugins) for _ in range(2))
    require(one.forecast.equals(other.forecast), "two readings gave different forecasts")


def check_a_misspelt_dataset_option_is_refused(
    data: Mapping[str, Any], plugins: Plugins = ()
) -> None:
    """An unknown option must be an error that names it."""
    common.require_refusal(_PLAIN | {"data": common.with_misspelt_option(data)}, None, plugins)


def _scoring(name: str, plugins: Plugins) -> tuple[Evaluator, Outcomes, Forecast]:
    rng, rows, levels = np.random.default_rng(0), np.arange(8), (0.1, 0.5, 0.9)
    actual = rng.uniform(10, 20, (len(rows), HORIZON))
    forecast, baseline = (
        Forecast.normal(actual + rng.normal(0, 2, actual.shape), np.ones_like(actual), levels)
        for _ in range(2)
    )
    paths = forecast.mean[..., None] + rng.normal(size=(*actual.shape, 20))
    forecast = replace(forecast, paths=paths)
    scales, value = (np.linspace(1, 8, 8), np.linspace(2, 90, 8)), rng.uniform(1, 9, actual.shape)
    outcomes = Outcomes(actual, *scales, rows % 4, 1 + rows // 4, levels, value, baseline)
    level = np.array(["total", "part", "part", "part"] * 2, object)
    outcomes = replace(outcomes, level=level, worth=value[:, 0], step_scale=scales[1] / 2)
    return Registry(plugins).get("evaluator", name, "metric"), outcomes, forecast


def check_unknown_actuals_are_skipped(name: str, plugins: Plugins = ()) -> None:
    """Points whose actual value is NaN must not count."""
    evaluator, outcomes, forecast = _scoring(name, plugins)
    actual, rest = outcomes.actual.copy(), np.arange(1, len(forecast))
    actual[0] = np.nan
    found = evaluator.score(replace(outcomes, actual=actual), forecast)
    expected = evaluator.score(outcomes.take(rest), forecast.take(rest))
    require_close(found, expected, 1e-9, "rows with no actual changed the score")


def check_the_order_of_rows_does_not_change_a_score(name: str, plugins: Plugins = ()) -> None:
    """Reordering the series must leave the score as it is."""
    evaluator, outcomes, forecast = _scoring(name, plugins)
    order = np.arange(len(forecast))[::-1]
    found = evaluator.score(outcomes.take(order), forecast.take(order))
    require_close(found, evaluator.score(outcomes, forecast), 1e-9, "the order changed the score")


def check_a_loss_is_zero_only_when_perfect(name: str, plugins: Plugins = ()) -> None:
    """A loss must be zero for a perfect forecast, and above zero for another."""
    evaluator, outcomes, forecast = _scoring(name, plugins)
    if evaluator.is_loss:
        perfect = Forecast.normal(outcomes.actual, np.zeros_like(outcomes.actual), outcomes.levels)
        perfect = replace(perfect, paths=perfect.quantiles)
        require_close(evaluator.score(outcomes, perfect), 0, 1e-9, "a perfect forecast has a loss")
        require(evaluator.score(outcomes, forecast) > 0, "a wrong forecast has no loss")


def check_a_split_agrees_with_the_score(name: str, plugins: Plugins = ()) -> None:
    """A step's or a series' score is the score of its points alone."""
    evaluator, outcomes, forecast = _scoring(name, plugins)
    if evaluator.split is None:
        return
    overall, by_step, by_series = evaluator.split(outcomes, forecast)
    require_close(overall, evaluator.score(outcomes, forecast), 1e-9, "the overall scores differ")

    def alone(points: Bools) -> float:
        actual = np.where(points, outcomes.actual, np.nan)
        return evaluator.score(replace(outcomes, actual=actual), forecast)

    expected = [alone(outcomes.series[:, None] == one) for one in np.unique(outcomes.series)]
    require_close(by_series, expected, 1e-9, "a series' score is not that of its points")
    if not np.isnan(by_step).all():
        expected = [alone(np.arange(HORIZON) == step) for step in range(HORIZON)]
        require_close(by_step, expected, 1e-9, "a step's score is not that of its points")


def check_a_coherent_forecast_is_left_alone(reconcile: Entry, plugins: Plugins = ()) -> None:
    """Sums that agree stay as they are. `reconcile` is a spec's section, for the id `id`."""
    table = common.sample_table()
    plain, reconciled = (
        run_on(table, "naive", plugins, reconcile=how) for how in (None, reconcile)
    )
    leaves = reconciled.forecast[reconciled.forecast["id"].isin(list(LEVELS))]
    require_close(leaves["mean"], plain.forecast["mean"], 1e-6, "sums that agreed were changed")


def check_the_total_is_the_sum_of_bounded_leaves(reconcile: Entry, plugins: Plugins = ()) -> None:
    """Sums hold within bounds, in data with covariates, and again at `predict`.

    The section must ask for the grand total, and no other level.
    """
    table, data = common.sample_table(), common.COVARIATES | {"bounds": [150, None]}
    run = run_on(table, "mean", plugins, reconcile=reconcile, data=data, backtest={"folds": 1})
    is_leaf = run.forecast["id"].isin(list(LEVELS))
    leaves, total = run.forecast[is_leaf], run.forecast[~is_leaf]
    require((leaves["mean"] >= 150).all(), "a leaf is outside its bounds")
    require_close(total["mean"], leaves.groupby("date")["mean"].sum(), 1e-6, "the total is off")
    require_close(run.predict(table)["mean"], run.forecast["mean"], 1e-6, "`predict` differs")


def check_a_preset_suits_long_and_short_data(name: str, plugins: Plugins = ()) -> None:
    """The models that a preset chooses must run, on much history and on little."""
    table = common.sample_table().dropna()
    for rows in (table, table[table["id"] == "2"].tail(3)):
        common.require_near_levels(run_on(rows, "naive", plugins, models=None, preset=name))


def _numbered(number: int, threads: int) -> tuple[int, int]:
    return number, threads


def check_each_job_is_answered_once(executor: Entry, plugins: Plugins = ()) -> None:
    """An executor must yield exactly one result for each job."""
    runner = configured(ExecutorSpec.model_validate(executor), Registry(plugins), "executor")
    require(not list(runner.run([])), "it answered with no jobs")
    results = sorted(runner.run([Work(partial(_numbered, n), slow=n == 3) for n in range(6)]))
    require([(n, n) for n in range(6)] == [(i, n) for i, (n, _) in results], "results are mislaid")
    require(all(threads >= 1 for _, (_, threads) in results), "a job was given no thread")


def check_an_executor_gives_the_local_forecast(executor: Entry, plugins: Plugins = ()) -> None:
    """The forecast must not depend on where the jobs ran."""
    local, other = (
        run_on(common.sample_table(), "drift", plugins, executor=where, backtest={"folds": 2})
        for where in ("local", executor)
    )
    require(local.backtest.equals(other.backtest), "the backtest differs from the local one")


def check_a_writer_writes_one_file(suffix: str, plugins: Plugins = ()) -> None:
    """It leaves the table as it was, and takes any text."""
    table = pd.DataFrame({"id": ["=1+1", 'Crème, "x"\n', ""], "mean": [0.1, np.nan, 1e9]})
    table["date"] = pd.date_range("2024-03-30", periods=3, tz="Europe/Berlin")
    before = table.copy()
    with TemporaryDirectory() as folder:
        path = Path(folder) / f"table{suffix}"
        Registry(plugins).get("writer", suffix, "writer")(table, path)
        require(list(path.parent.iterdir()) == [path], "it did not write exactly the file named")
        require(path.stat().st_size, "the file is empty")
    require(table.equals(before), "it changed the table")


def check_an_ordinary_run_is_unchanged(plugin: object) -> None:
    """A parser or middleware that is not yet installed must leave an ordinary run as it was."""
    table, keys = common.sample_table(), {"data": common.COVARIATES, "backtest": {"folds": 1}}
    plain, other = (run_on(table, "drift", given, **keys) for given in ((), [plugin]))
    require(plain.backtest.equals(other.backtest), "it changed the backtest")
    require(plain.forecast.equals(other.forecast), "it changed the forecast")


def check_a_saved_run_opens_whole(location: str, plugins: Plugins = ()) -> None:
    """A store gives back the latest run that was saved at a location, and that run predicts."""
    for model in ("naive", "drift"):
        (run := run_on(common.sample_table(), model, plugins, backtest={"folds": 1})).save(location)
    opened = manycast.load(location, plugins=plugins)
    require(opened.backtest.equals(run.backtest) and opened.notes == run.notes, "it is not whole")
    require(opened.predict(common.sample_table()).equals(run.forecast), "it predicts otherwise")


PARSER_CHECKS = MIDDLEWARE_CHECKS = (check_an_ordinary_run_is_unchanged,)
STORE_CHECKS = (check_a_saved_run_opens_whole,)
DATASET_CHECKS = (
    check_the_table_is_forecast_alike_twice,
    check_a_misspelt_dataset_option_is_refused,
)
EVALUATOR_CHECKS = (
    check_unknown_actuals_are_skipped,
    check_the_order_of_rows_does_not_change_a_score,
    check_a_loss_is_zero_only_when_perfect,
    check_a_split_agrees_with_the_score,
)
RECONCILER_CHECKS = (
    check_a_coherent_forecast_is_left_alone,
    check_the_total_is_the_sum_of_bounded_leaves,
)
PRESET_CHECKS = (check_a_preset_suits_long_and_short_data,)
EXECUTOR_CHECKS = (check_each_job_is_answered_once, check_an_executor_gives_the_local_forecast)
WRITER_CHECKS = (check_a_writer_writes_one_file,)
