"""Covariates reach the right series at the right step, and nothing later reaches a fold."""

import numpy as np
import pandas as pd
import pytest

import manycast
from manycast import InputError
from support import noted, of, run, seasonal, spec, table

KNOWN = {"known": ["flag"]}


def promoted(length, horizon, flagged_step, names=("a",), freq="D", end="2024-12-30"):
    """Sales that double on flagged dates; then the horizon's rows, with one step flagged."""
    rng = np.random.default_rng(length)
    frame = table({name: np.zeros(length + horizon) for name in names}, freq, end)
    step = frame.groupby("id").cumcount() - length + 1
    frame["flag"] = np.where(step > 0, step == flagged_step, rng.random(len(frame)) < 0.25) * 1
    frame["y"] = (rng.normal(100, 2, len(frame)) * (1 + frame["flag"])).where(step <= 0)
    return frame


def test_a_weekly_flag_is_used_on_the_mondays_that_follow(model):
    frame = promoted(30, 4, flagged_step=3, freq="W-MON")
    future = frame.tail(4).drop(columns="y")
    forecast = run(frame.head(30), model, 4, data=KNOWN, future=future).forecast
    assert list(forecast["date"]) == list(future["date"])
    np.testing.assert_allclose(forecast["mean"], [100, 100, 200, 100], rtol=0.2)


@pytest.mark.parametrize("names", [("a",), ("a", "b", "c")])
def test_only_the_flagged_step_rises(model, slack, names):
    forecast = run(promoted(150, 5, 4, names), model, 5, data=KNOWN).forecast
    for name in names:
        np.testing.assert_allclose(of(forecast, name), [100, 100, 100, 200, 100], rtol=0.1 * slack)


def test_only_the_flagged_step_rises_in_the_default_ensemble():
    content = spec(horizon=5, folds=3, data=KNOWN) | {"models": None}
    forecast = manycast.run(content, promoted(150, 5, 4)).forecast
    np.testing.assert_allclose(forecast["mean"], [100, 100, 100, 200, 100], rtol=0.06)


def test_order_of_rows_and_columns_and_company_do_not_matter(model):
    frame = promoted(80, 5, 2, ("10", "2", "x"))
    frame["price"] = np.random.default_rng(1).uniform(1, 2, len(frame))
    frame["y"] -= 20 * frame["price"]
    result = run(frame, model, 5, data={"known": ["flag", "price"]})
    shuffled = frame.sample(frac=1, random_state=0)[["price", "y", "date", "flag", "id"]]
    again = run(shuffled, model, 5, data={"known": ["price", "flag"]})
    pd.testing.assert_frame_equal(again.forecast, result.forecast, rtol=1e-5)
    pd.testing.assert_frame_equal(result.predict(shuffled), result.forecast, rtol=1e-5)
    # Float32 backends round differently in other company.
    alone = result.predict(frame[frame["id"] == "2"])
    np.testing.assert_allclose(alone["mean"], of(result.forecast, "2"), rtol=1e-5)


def test_nothing_after_an_origin_reaches_its_fold(model):
    frame = table({name: seasonal(60, seed) for seed, name in enumerate("abc")})
    changed = frame.copy()
    changed.loc[changed["date"] > "2024-06-01", "y"] *= -3
    results = [
        run(rows.assign(copy=rows["y"]), model, folds=2, data={"past": ["copy"]}).backtest
        for rows in (frame, changed)
    ]
    assert not results[0]["actual"].equals(results[1]["actual"])
    pd.testing.assert_frame_equal(
        *(rows.drop(columns="actual") for rows in results), check_exact=True
    )


def test_a_static_column_that_varies_is_named():
    frame = table({"a": seasonal(24), "b": seasonal(24)}).assign(region="north")
    frame.loc[30, "region"] = "south"
    with pytest.raises(
        InputError, match=r"'region' varies within series id='b'.*'north' and 'south'"
    ):
        run(frame, data={"static": ["region"]})


def test_a_known_column_with_no_rows_for_the_horizon_is_named():
    frame = promoted(40, 5, 1, ("a", "b"))
    with pytest.raises(InputError, match=r"'flag' for series id='b' at 2024-12-29, 2024-12-30\."):
        run(frame.iloc[:-2], horizon=5, data=KNOWN)
    with pytest.raises(InputError, match=r"'flag' for series id='a'.*and 2 more.*1 more series"):
        run(frame.dropna(), horizon=5, data=KNOWN)


def test_a_store_that_is_never_on_promotion_is_forecast_by_arima_too():
    frame = promoted(80, 4, 2, ("busy", "quiet"))
    quiet = frame["id"] == "quiet"
    frame.loc[quiet, "y"] /= 1 + frame.loc[quiet, "flag"]
    frame.loc[quiet, "flag"] = 0
    result = run(frame, "statsforecast.AutoARIMA", 4, data=KNOWN)
    assert list(result.series["status"]) == ["ok", "ok"]
    np.testing.assert_allclose(of(result.forecast, "busy"), [100, 200, 100, 100], rtol=0.03)
    np.testing.assert_allclose(of(result.forecast, "quiet"), 100, rtol=0.03)


def test_a_category_first_seen_at_predict_time_gives_a_forecast_and_a_note(model):
    frame = promoted(120, 4, 2, ("a", "b")).assign(region=lambda rows: rows["id"].str.upper())
    frame["event"] = frame["flag"].map({0: "none", 1: "sale"})
    result = run(frame, model, 4, data={"known": ["event"], "static": ["region"]})
    assert not noted(result, "not fitted on")
    # These sort before the known labels, so codes that went by order would all shift.
    newer = frame.replace({"region": {"B": "0 east"}})
    newer.loc[newer.index[-1], "event"] = "a strike"
    prediction = result.predict_in_full(newer)
    assert noted(prediction, "'event'", "'a strike'")
    assert noted(prediction, "'region'", "'0 east'")
    np.testing.assert_allclose(of(prediction.forecast, "a"), of(result.forecast, "a"), rtol=1e-5)
    np.testing.assert_allclose(of(prediction.forecast, "b")[:3], [100, 200, 100], rtol=0.1)
    assert 80 < of(prediction.forecast, "b")[3] < 220
