"""NeuralProphet's components, against those planted in generated data."""

import numpy as np
import pandas as pd
import pytest

import manycast
from manycast import InputError
from manycast.testing import MODEL_CHECKS
from support import monthly, run, spec, table

pytest.importorskip("torch")
pytest.importorskip("manycast_networks")

QUICK = {"use": "neuralprophet", "max_steps": 5}
TIME, HORIZON = np.arange(214), 14
DATES = pd.date_range("2024-01-01", periods=len(TIME))
WEEK = 5 * np.sin(2 * np.pi * TIME / 7)


def daily(values, **columns):
    """One series with noise, and rows for the horizon."""
    y = values + np.random.default_rng(0).normal(0, 0.5, len(TIME))
    return pd.DataFrame({"id": "a", "date": DATES, "y": np.where(TIME < 200, y, np.nan), **columns})


def miss(truth, **options):
    forecast = run(daily(truth), QUICK | options, horizon=HORIZON).forecast
    return np.abs(forecast["mean"] - truth[-HORIZON:]).mean()


def parts_of(explanation):
    return {
        name: rows["contribution"].to_numpy()
        for name, rows in explanation.drivers.groupby("driver")
    }


def test_it_follows_a_break_at_the_stated_date():
    truth = 100 + 0.3 * TIME - np.maximum(TIME - 185, 0) + WEEK
    stated, unstated = miss(truth, changepoints=["2024-07-04"]), miss(truth)
    wrong = miss(truth, changepoints=["2024-04-01"])
    assert stated < 0.5
    assert min(unstated, wrong) > 4


def test_a_fold_before_the_stated_date_ignores_it():
    truth = 100 + 0.3 * TIME - np.maximum(TIME - 190, 0) + WEEK
    entry = QUICK | {"changepoints": [DATES[190].isoformat()]}
    backtest = run(daily(truth), entry, horizon=HORIZON, folds=1).backtest.query("model == 'm'")
    np.testing.assert_allclose(backtest["mean"], (100 + 0.3 * TIME + WEEK)[186:200], atol=1)


def test_a_change_point_is_in_the_datas_time_zone():
    hours = pd.date_range("2024-01-01", periods=100, freq="h", tz="Asia/Tokyo")
    values = 20 * (np.arange(100) >= 90) + np.random.default_rng(0).normal(0, 0.1, 100)
    entry = QUICK | {"changepoints": ["2024-01-04 18:00"], "growth": "discontinuous"}
    forecast = run(pd.DataFrame({"id": "a", "date": hours, "y": values}), entry).forecast
    np.testing.assert_allclose(forecast["mean"], 20, atol=0.5)


def test_a_discontinuous_trend_jumps_on_the_very_day():
    truth = 100 + 0.1 * TIME + 30 * (TIME >= 180) + WEEK
    jump = {"growth": "discontinuous"}
    assert miss(truth, changepoints=[DATES[180].date()], **jump) < 0.6
    assert miss(truth, changepoints=[DATES[179].date()], **jump) > 1.5


def test_a_multiplicative_season_grows_with_the_trend():
    truth = (20 + TIME) * (1 + WEEK / 25)
    assert miss(truth, seasonality_mode="multiplicative") < 1 < 5 < miss(truth)


def test_components_are_the_planted_ones_and_sum_to_the_forecast():
    rng = np.random.default_rng(1)
    price, event = rng.normal(10, 1, len(TIME)), 1.0 * (TIME % 17 == 0)
    sky, visits = rng.choice(["dry", "rain"], len(TIME), p=[0.8, 0.2]), rng.normal(size=len(TIME))
    planted = {
        "trend": 100 + 0.2 * TIME,
        "season of 7 steps": WEEK,
        "price": -3 * (price - np.median(price[:200])),
        "event": 12 * event,
        "sky": -6.0 * (sky == "rain"),
    }
    frame = daily(sum(planted.values()), price=price, event=event, sky=sky, visits=visits)
    roles = {"known": ["price", "event", "sky"], "past": ["visits"]}
    result = run(frame, QUICK, horizon=HORIZON, data=roles)
    parts = parts_of(result.explain(frame, series={"id": "a"}))
    assert set(parts) == {*planted, "autoregression", "visits"}
    np.testing.assert_allclose(sum(parts.values()), result.forecast["mean"], atol=1e-6)
    for name, truth in planted.items():
        np.testing.assert_allclose(parts[name], truth[-HORIZON:], atol=0.5, err_msg=name)


def test_ar_net_learns_the_autoregression_and_a_lagged_regressor():
    rng = np.random.default_rng(0)
    visits, values = rng.normal(size=(2, 3000))
    for t in range(2, len(values)):
        values[t] += -0.7 * values[t - 2] + 2 * visits[t - 1]
    values[-2:], visits[-1] = (5, -5), 2
    frame = table({"a": values}, "D").assign(visits=visits)
    entry = QUICK | {"input_size": 4, "max_steps": 150, "learning_rate": 0.03}
    result = run(frame, entry, horizon=2, data={"past": ["visits"]})
    parts = parts_of(result.explain(frame, series={"id": "a"}))
    np.testing.assert_allclose(parts["autoregression"], [-3.5, 3.5], atol=0.5)
    np.testing.assert_allclose(parts["visits"], [4, 0], atol=0.5)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"changepoints": ["2030-01-01"]}, "2030-01-01 is not within the history"),
        ({"changepoints": [12]}, "must be dates"),
        ({"changepoints": ["soon"]}, "changepoints"),
        ({"changepoints": ["2023-01-01"], "growth": "off"}, "no trend"),
        ({"loss": "quantile"}, "use the loss `huber`"),
    ],
)
def test_unfit_options_are_refused_before_any_fit(options, words):
    with pytest.raises(InputError, match=words):
        manycast.check(spec(QUICK | options), monthly())


@pytest.mark.slow
@pytest.mark.parametrize("check", MODEL_CHECKS)
def test_it_keeps_the_contract(check):
    check({"use": "neuralprophet", "max_steps": 40})
