"""`run.to_nixtla`, judged by utilsforecast's own scores and plots."""

import datetime as dt
from functools import partial

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from utilsforecast import losses
from utilsforecast.evaluation import evaluate
from utilsforecast.plotting import plot_series

import manycast
from manycast import InputError
from support import monthly, run, seasonal, table

matplotlib.use("Agg")
MODELS = {"last": "naive", "line": "drift"}


def shops():
    """Two id columns with the same values, so that only a column's name tells totals apart."""
    frames = [
        table({"": seasonal(48, 2 * store + item, level=50.0 * store + 10 * item)})
        .drop(columns="id")
        .assign(store=store, item=item)
        for store in (1, 2)
        for item in (1, 2)
    ]
    return pd.concat(frames, ignore_index=True)


def averages(frame, metrics, **keys):
    scores = evaluate(frame, metrics, **keys)
    scores = scores if isinstance(scores, pd.DataFrame) else scores.to_pandas()
    return scores.drop(columns=["unique_id", "cutoff"]).groupby("metric").mean()


def assert_scores_agree(result, backtest, sales):
    board = result.leaderboard
    board = (board if isinstance(board, pd.DataFrame) else board.to_pandas()).set_index("model")
    converted = result.to_nixtla(backtest, point="median", totals=False)
    metrics = [losses.mae, losses.coverage, partial(losses.mase, seasonality=12)]
    theirs = averages(converted, metrics, level=[80], train_df=result.to_nixtla(sales))
    assert set(theirs.columns) == set(board.index)
    for ours, name in {"mae": "mae", "mase": "mase", "coverage": "coverage_level80"}.items():
        assert_allclose(theirs.loc[name, board.index], board[ours], rtol=1e-6)


CASES = {
    "one id": (monthly, {}),
    "several ids": (shops, {"data": {"id": ["store", "item"]}}),
    "no id": (lambda: monthly(1).drop(columns="id"), {"data": {"id": []}}),
    "hierarchy": (
        shops,
        {"data": {"id": ["store", "item"]}, "reconcile": {"levels": [[], ["store"], ["item"]]}},
    ),
    "periods": (lambda: monthly().assign(date=lambda t: t["date"].dt.to_period("M")), {}),
    "integers": (
        lambda: monthly().assign(date=lambda t: t.groupby("id").cumcount()),
        {"data": {"seasons": 12}},
    ),
    "polars": (lambda: pl.from_pandas(monthly()).cast({"date": pl.Date}), {}),
    "polars hierarchy": (
        lambda: pl.from_pandas(shops()),
        {"data": {"id": ["store", "item"]}, "reconcile": {"levels": [[], ["store"]]}},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_utilsforecast_gives_the_leaderboards_scores_and_draws_the_forecast(case):
    make, keys = CASES[case]
    sales = make()
    result = run(sales, MODELS, folds=2, **keys)
    assert_scores_agree(result, result.backtest, sales)

    history, forecast = result.to_nixtla(result.history), result.to_nixtla(result.forecast)
    assert type(history) is type(forecast) is type(sales)
    figure = plot_series(history, forecast, level=[80], plot_random=False, max_ids=20)
    drawn = [axes for axes in figure.axes if axes.lines]
    assert len(drawn) == len(result.series)
    assert all(len(axes.collections) == 1 for axes in drawn)
    means = np.concatenate([axes.lines[1].get_ydata().astype(float) for axes in drawn])
    assert_allclose(np.sort(means[~np.isnan(means)]), np.sort(result.forecast["mean"].to_numpy()))


def test_a_prediction_is_scored_against_the_values_that_came():
    sales = monthly()
    result = run(sales[sales["date"] < "2024-01-01"], "drift")
    predicted = result.predict(sales[sales["date"] < "2024-07-01"])
    joined = result.to_nixtla(predicted).merge(result.to_nixtla(sales))
    assert list(joined) == ["unique_id", "ds", "m", "m-lo-80", "m-hi-80", "y"]
    errors = predicted.merge(sales).eval("abs(mean - y)").groupby(predicted["id"]).mean()
    assert_allclose(evaluate(joined, [losses.mae])["m"], errors)


def test_each_pair_of_quantiles_is_an_interval_and_an_unpaired_one_is_left_out():
    result = run(monthly(), quantiles=[0.0025, 0.05, 0.3, 0.95, 0.9975])
    converted = result.to_nixtla()
    names = {"m": "mean", "m-lo-99.5": "q0.0025", "m-lo-90": "q0.05"}
    names |= {"m-hi-90": "q0.95", "m-hi-99.5": "q0.9975"}
    assert list(converted) == ["unique_id", "ds", *names]
    assert_allclose(converted[list(names)], result.forecast[list(names.values())])
    with pytest.raises(InputError, match=r"Add 0\.5"):
        result.to_nixtla(point="median")


def test_totals_are_named_by_what_they_sum():
    result = run(shops(), **CASES["hierarchy"][1])
    first = result.to_nixtla().groupby("unique_id")["m (reconciled)"].first()
    leaves = ["1/1", "1/2", "2/1", "2/2"]
    assert list(first.index) == [*leaves, "item=1", "item=2", "store=1", "store=2", "total"]
    assert first["item=1"] == pytest.approx(first["1/1"] + first["2/1"])
    assert first["total"] == pytest.approx(first[leaves].sum())


def test_ids_that_would_read_the_same_stay_apart():
    sales = monthly(2)
    is_first = sales.pop("id") == "s0"
    sales["a"], sales["b"] = np.where(is_first, "x/y", "x"), np.where(is_first, "z", "y/z")
    assert run(sales, data={"id": ["a", "b"]}).to_nixtla()["unique_id"].nunique() == 2


def test_names_that_either_layout_uses_do_not_collide():
    sales = monthly().rename(columns={"id": "model", "date": "origin", "y": "actual"})
    roles = {"id": "model", "time": "origin", "target": "actual"}
    result = run(sales, {"y": "drift"}, folds=1, data=roles)
    converted = result.to_nixtla(result.backtest)
    assert set(converted["cutoff"]) == {pd.Timestamp("2024-06-01")}
    assert_allclose(converted["y"], sales.loc[sales["origin"] > "2024-06-01", "actual"])
    assert {"_y", "_y-lo-80"} < set(converted)


def test_points_with_no_actual_value_are_not_scored():
    sales = monthly()
    sales.loc[[56, 117], "y"] = np.nan
    result = run(sales, folds=1)
    converted = result.to_nixtla(result.backtest)
    assert len(converted) == 4 * 6 - 2
    covered = converted["y"].between(converted["m-lo-80"], converted["m-hi-80"]).mean()
    assert covered == pytest.approx(result.leaderboard.set_index("model")["coverage"]["m"])


def test_a_saved_run_with_dates_and_a_file_of_history(tmp_path):
    sales = monthly().assign(date=lambda frame: frame["date"].dt.date)
    sales.to_csv(tmp_path / "sales.csv", index=False)
    run(sales, MODELS, folds=2).save(tmp_path / "run")
    result = manycast.load(tmp_path / "run")
    assert result.to_nixtla()["ds"][0] == dt.datetime(2025, 1, 1)
    assert_scores_agree(result, result.backtest, tmp_path / "sales.csv")


def test_what_cannot_be_converted_is_refused():
    result = run(monthly())
    with pytest.raises(InputError, match="folds"):
        result.to_nixtla(result.backtest)
    with pytest.raises(InputError, match="give a table"):
        result.to_nixtla([1, 2])
    with pytest.raises(InputError, match="'mean' or 'median'"):
        result.to_nixtla(point="q0.9")
