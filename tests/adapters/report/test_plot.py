"""`run.plot` draws the run's own numbers."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import manycast
from manycast import InputError
from support import monthly, of, run, seasonal, spec, table

BLEND = {"a": "naive", "b": "mean", "both": {"use": "ensemble", "members": ["a", "b"]}}


def traces(figure, name):
    return list(figure.select_traces({"name": name}))


@pytest.fixture(scope="module")
def blended():
    return run(monthly(), BLEND, folds=2, forecast="both")


@pytest.fixture(scope="module")
def shops():
    frame = monthly().assign(
        store=lambda rows: rows["id"].map({"s0": 7, "s1": 7, "s2": 8, "s3": 8}),
        item=lambda rows: rows["id"].map({"s0": "tea", "s1": "jam", "s2": "tea", "s3": "jam"}),
    )
    levels = {"levels": [[], ["store"]]}
    return run(frame.drop(columns="id"), folds=1, data={"id": ["store", "item"]}, reconcile=levels)


def test_the_fan_has_the_history_the_tests_and_the_forecast(blended):
    figure = blended.plot("s1")
    assert_allclose(traces(figure, "Actual")[0].y, of(monthly(), "s1", "y"))
    assert_allclose(traces(figure, "Forecast")[0].y, of(blended.forecast, "s1"))
    for edge, column in zip(traces(figure, "80% range"), ["q0.1", "q0.9"], strict=True):
        assert_allclose(edge.y, of(blended.forecast, "s1", column))
    tests = np.concatenate([fold.y for fold in traces(figure, "Past tests")])
    assert_allclose(tests, of(blended.backtest.query("model == 'both'"), "s1"))


def test_hovering_gives_the_values_of_one_date(blended):
    figure = blended.plot("s1")
    [readout] = [trace for trace in figure.data if trace.hoverinfo != "skip"]
    labels = dict(zip(readout.x, readout.text, strict=True))
    last, low = of(monthly(), "s1", "y")[-1], of(blended.forecast, "s1", "q0.1")[0]
    assert f"Actual: {last:.4g}" in labels["2024-12-01"]
    assert "Forecast" not in labels["2024-12-01"]
    assert f"Low (80% range): {low:.4g}" in labels["2025-01-01"]
    assert "Actual" not in labels["2025-01-01"]


def test_the_other_charts_match_the_runs_tables(blended):
    by_step = blended.scores(by="step").query("model == 'both'")
    assert_allclose(traces(blended.plot(chart="steps"), "This forecast")[0].y, by_step["wape"])
    assert_allclose(blended.plot(chart="leaderboard").data[0].x, blended.leaderboard["sql"])
    [bars] = blended.plot(chart="weights").data
    assert dict(zip(bars.y, bars.x, strict=True)) == blended.weights["both"]
    own = blended.backtest.query("model == 'both'")
    below = [(own["actual"] < own[column]).mean() for column in ("q0.1", "q0.5", "q0.9")]
    assert_allclose(traces(blended.plot(chart="calibration"), "Happened")[0].x, below)


def test_values_equal_to_a_quantile_are_shown_apart():
    result = run(table({"a": np.random.default_rng(0).poisson(0.5, 60)}), folds=3)
    own = result.backtest.query("model == 'm'")
    [ties] = traces(result.plot(chart="calibration"), "Exactly on the line")
    assert ties.x[0] == pytest.approx((own["actual"] == own["q0.1"]).mean())


@pytest.mark.parametrize(
    ("series", "query"),
    [
        (None, "level == 'total'"),
        ({"store": 7}, "level == 'store' and store == 7"),
        ("store=8,item=tea", "store == 8 and item == 'tea'"),
        ("store 7, item jam", "store == 7 and item == 'jam'"),
    ],
)
def test_a_series_or_total_is_named_in_several_ways(shops, series, query):
    rows = shops.forecast.assign(store=shops.forecast["store"].astype(float)).query(query)
    assert_allclose(traces(shops.plot(series), "Forecast")[0].y, rows["mean"])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"series": "store 7, item jab"}, "Did you mean 'store 7, item jam'"),
        ({"series": {"item": "tea"}}, "fits 2 series. Name one, by store, item"),
        ({"series": "stor=7"}, "'stor' is not an id column. Did you mean 'store'"),
        ({"series": "store=9"}, "none has store '9'"),
        ({"chart": "step"}, "Did you mean 'steps'"),
        ({"chart": "weights"}, "It needs an ensemble"),
        ({"chart": "steps", "series": "Total"}, "Leave `series` out"),
    ],
)
def test_what_cannot_be_drawn_is_refused_with_a_way_out(shops, keys, message):
    with pytest.raises(InputError, match=message):
        shops.plot(**keys)


@pytest.mark.parametrize(
    ("times", "first"),
    [
        (np.arange(30), 30),
        (pd.date_range("2024-03-30", periods=30, freq="h", tz="Europe/Berlin"), "2024-03-31 07:00"),
        (pd.period_range("2020-01", periods=30, freq="M"), "2022-07-01"),
        (pd.date_range("2024-01-01", periods=30).date, "2024-01-31"),
    ],
)
def test_times_are_drawn_as_the_user_reads_them(times, first):
    frame = pd.DataFrame({"step": times, "y": seasonal(30)})
    result = manycast.run(spec(folds=1, data={"id": [], "time": "step"}), frame)
    assert traces(result.plot(), "Forecast")[0].x[0] == first


@pytest.mark.parametrize("name", ["model", "fold", "actual", "status", "level"])
def test_an_id_column_may_have_one_of_our_names(name):
    result = run(monthly(2).rename(columns={"id": name}), folds=1, data={"id": name})
    last = of(monthly(2), "s0", "y")[-1]
    assert_allclose(traces(result.plot("s0"), "Forecast")[0].y, last)
    assert len(traces(result.plot(chart="steps"), "This forecast")[0].y) == 6


def test_tests_older_than_the_kept_history_are_left_out(blended):
    short = replace(blended, history=blended.history.groupby("id").tail(4))
    figure = short.plot("s0")
    assert [fold.x for fold in traces(figure, "Past tests")] == [traces(figure, "Actual")[0].x]
