"""`data.as_of` and `backtest.origins`: forecasting from stated earlier times."""

import numpy as np
import pandas as pd
import pytest

import manycast
from manycast import InputError
from support import noted, run, seasonal, spec, table


def sales():
    """`late` begins after October, and `ended` soon after it ends."""
    rng = np.random.default_rng(0)
    frame = table({name: seasonal(200, i, 7) for i, name in enumerate(["a", "late", "ended"])}, "D")
    frame["price"], frame["visits"] = rng.uniform(1, 2, (2, len(frame)))
    is_absent = ((frame["id"] == "late") & (frame["date"] < "2024-11-03")) | (
        (frame["id"] == "ended") & (frame["date"] > "2024-11-04")
    )
    return frame[~is_absent].reset_index(drop=True)


@pytest.mark.parametrize("as_of", ["2024-10-31", "2024-10", pd.Timestamp("2024-10-31").date()])
def test_a_run_as_of_a_date_is_the_run_of_that_days_table(as_of):
    frame, data = sales(), {"known": "price", "past": "visits"}
    then = frame[frame["date"] < "2024-11"]
    plan = frame[(frame["date"] >= "2024-11") & (frame["id"] != "late")][["id", "date", "price"]]
    expected = run(then, "linear", 4, 2, data=data, future=plan)
    result = run(frame, "linear", 4, 2, data=data | {"as_of": as_of})
    for name in ("forecast", "backtest", "series"):
        pd.testing.assert_frame_equal(getattr(result, name), getattr(expected, name))
    assert noted(result, "As of 2024-10", "1 series that had not begun")


def test_a_series_that_ended_within_the_horizon_is_forecast_but_a_missing_plan_is_refused():
    data = {"known": "price", "as_of": "2024-10-31"}
    assert set(run(sales(), "naive", 7, data=data).forecast["id"]) == {"a", "ended"}
    with pytest.raises(InputError, match="no rows give 'price'"):
        run(sales(), "naive", 60, data=data)


def test_later_transactions_of_the_same_week_are_not_seen():
    frame = table({"a": np.ones(70)}, "D")
    data = {"frequency": "weekly", "duplicates": "sum", "as_of": "2024-11-20"}
    changed = frame.assign(y=frame["y"].where(frame["date"] <= "2024-11-20", 1e3))
    assert run(changed, "naive", 1, data=data).forecast["mean"].tolist() == [7]


def test_predict_and_monitor_read_all_of_a_newer_table():
    frame = sales().query("id == 'a'")
    result = run(frame, "naive", 7, data={"as_of": "2024-10-31"})
    assert result.predict(frame)["date"].min() == pd.Timestamp("2024-12-02")
    assert result.predict(frame, as_of="2024-11-10")["date"].min() == pd.Timestamp("2024-11-11")
    assert result.monitor(frame).scores["points"] == 7


def test_as_of_on_the_local_clock_and_on_whole_numbers():
    hours = table({"a": np.arange(100.0)}, "h", pd.Timestamp("2024-12-01", tz="Asia/Tokyo"))
    first = run(hours, horizon=1, data={"as_of": "2024-11-29"}).forecast["date"][0]
    assert first == pd.Timestamp("2024-11-30", tz="Asia/Tokyo")
    steps = hours.assign(date=range(100))
    assert run(steps, horizon=1, data={"as_of": 50}).forecast[["date", "mean"]].values.tolist() == [
        [51, 50]
    ]


@pytest.mark.parametrize(
    ("as_of", "words"), [("2001-01-01", "no value by then"), ("x", "cannot read")]
)
def test_a_bad_date_is_refused(as_of, words):
    with pytest.raises(InputError, match=f"data.as_of: .*{words}"):
        manycast.check(spec(data={"as_of": as_of}), sales())


def test_a_fold_from_a_stated_origin_is_the_run_as_of_then():
    frame = sales().query("id == 'a'")
    result = run(frame, "drift", 7, backtest={"folds": 3, "origins": ["2024-10-31", "2024-08-15"]})
    rows = result.backtest.query("model == 'm'")
    assert rows["origin"].astype(str).unique().tolist() == ["2024-08-15", "2024-10-31"]
    then = run(frame, "drift", 7, data={"as_of": "2024-08-15"}).forecast
    np.testing.assert_allclose(rows["mean"][:7], then["mean"])
    assert "The backtest forecast from 2024-08-15, 2024-10-31." in repr(result)


def test_stated_origins_survive_saving_and_predict(tmp_path):
    frame = table({"a": seasonal(60)})
    model = {"use": "drift", "calibrate": "adaptive"}
    result = run(frame[:50], model, 3, backtest={"folds": 3, "origins": "2023-01-15"})
    assert result.backtest["origin"].unique().tolist() == [pd.Timestamp("2023-01-01")]
    result.save(tmp_path / "run")
    assert manycast.load(tmp_path / "run").predict(frame)["date"][0] == pd.Timestamp("2025-01-01")


@pytest.mark.parametrize(
    ("backtest", "words"),
    [
        ({"origins": "2024-11-30"}, "2024-11-30 is too late"),
        ({"origins": "2020-01-01"}, "2020-01-01 is too early"),
        ({"origins": 7}, "7 is not a time"),
        ({"origins": "2024-10-01", "step": 2}, "takes the place of"),
    ],
)
def test_bad_origins_are_refused(backtest, words):
    with pytest.raises(InputError, match=words):
        manycast.check(spec() | {"backtest": backtest}, sales())


def test_the_terminal_shows_the_dates_and_every_ensembles_weights(cli, tmp_path):
    sales().query("id == 'a'")[["date", "y"]].to_csv("sales.csv", index=False)
    (tmp_path / "spec.yaml").write_text(
        "data: {path: sales.csv}\nhorizon: 7\nmodels:\n  a: naive\n  b: mean\n"
        "  spare: {use: ensemble, members: [a, b]}\n"
        "  used: {use: ensemble, members: [a, b], weights: [1, 3]}\n"
    )
    ran = cli("run", "spec.yaml", "--as-of", "2024-10-31", "--out", "run").out
    tested = cli("backtest", "spec.yaml", "--as-of", "2024-10-31").out
    learned = manycast.run(
        spec({"a": "naive", "b": "mean", "e": {"use": "ensemble", "members": ["a", "b"]}}, 7, 3),
        sales().query("id == 'a' and date < '2024-11'"),
    ).weights["e"]
    for out in (ran, tested):
        assert "The backtest forecast from 2024-10-10, 2024-10-17, 2024-10-24." in out
        assert "Weights of used: a 0.25, b 0.75." in out
        assert f"Weights of spare: a {learned['a']:.2f}, b {learned['b']:.2f}." in out
    page = (tmp_path / "run/report.html").read_text("utf-8")
    assert "2024-10-25 to 2024-10-31" in page
    assert "spare: a" in page


def test_which_later_days_have_rows_does_not_reach_the_forecast():
    rng = np.random.default_rng(0)
    frame = table({f"item{n}": rng.poisson(0.6, 150).astype(float) for n in range(12)}, "D")
    frame["promo"] = (frame["date"].dt.day % 5 == 0).astype(float)
    data = {"known": "promo", "as_of": "2024-10-31", "gaps": "zero"}
    is_early = frame["date"] < "2024-11"
    sold = run(frame[frame["y"] > 0], "smoothing", 14, data=data)
    planned = run(frame[(frame["y"] > 0) | ~is_early], "smoothing", 14, data=data)
    pd.testing.assert_frame_equal(sold.forecast, planned.forecast)


def test_a_product_that_the_table_announces_at_its_end_is_no_part_of_an_earlier_run():
    announced = pd.DataFrame({"id": ["soon"], "date": [pd.Timestamp("2025-01-01")]})
    frame = pd.concat([table({"a": seasonal(40)}), announced])
    assert set(run(frame, "naive", 3, data={"as_of": "2024-06"}).forecast["id"]) == {"a"}
    assert set(run(frame, "naive", 3, data={"as_of": "2024-12"}).forecast["id"]) == {"a", "soon"}


def test_a_stated_origin_includes_its_days_row_whatever_its_time_of_day():
    frame = table({"a": seasonal(60, 0, 7)}, "D", "2024-12-01 06:00")
    result = run(frame, "naive", 3, 3, backtest={"origins": ["2024-11-20"]})
    assert set(result.backtest["origin"]) == {pd.Timestamp("2024-11-20 06:00")}
