"""Prophet's stated change points and its components, on generated series with known parts."""

import numpy as np
import pandas as pd
import pytest

import manycast
from manycast import InputError
from support import needs, run, spec

pytestmark = needs("manycast_darts", "prophet")

LENGTH, HORIZON, BREAK = 200, 14, 184
STEPS = np.arange(LENGTH + HORIZON)
TREND = 100 + 0.1 * STEPS + 2 * np.maximum(STEPS - BREAK, 0)
SEASON = 8 * np.sin(2 * np.pi * STEPS / 7)
PROMO = (STEPS % 11 == 0).astype(float)
TIMES = {
    "days": pd.date_range("2024-01-01", periods=len(STEPS)),
    "zoned hours": pd.date_range("2024-03-25", periods=len(STEPS), freq="h", tz="Asia/Tokyo"),
    "numbers": 5 * STEPS + 10,
}


def sales(times="days", mean=TREND + SEASON):
    noise = np.random.default_rng(0).normal(0, 0.5, len(STEPS))
    values = np.where(STEPS < LENGTH, mean + noise, np.nan)
    return pd.DataFrame({"id": "a", "date": TIMES[times], "y": values, "promo": PROMO})


def prophet(**options):
    return {"use": "darts.Prophet", **options}


@pytest.mark.parametrize(
    ("times", "stated"),
    [("days", "2024-07-03"), ("zoned hours", "2024-04-01 16:00"), ("numbers", 930)],
)
def test_it_follows_a_late_break_only_when_told_of_it(times, stated):
    def error(**options):
        found = run(sales(times)[:LENGTH], prophet(**options), HORIZON, data={"seasons": [7]})
        return np.abs(found.forecast["mean"] - (TREND + SEASON)[LENGTH:]).max()

    assert error(changepoints=[stated]) < 2
    assert error() > 15


def test_a_fold_that_ends_before_the_date_has_no_break():
    found = run(sales()[:LENGTH], prophet(changepoints=["2024-07-03"]), 30, folds=1)
    assert found.leaderboard["fallbacks"].eq(0).all()
    rows = found.backtest.query("model == 'm'")
    np.testing.assert_allclose(rows["mean"], (100 + 0.1 * STEPS + SEASON)[170:LENGTH], atol=1.5)


@pytest.mark.parametrize("mode", ["additive", "multiplicative"])
def test_the_components_are_the_planted_ones_and_sum_to_the_forecast(mode, tmp_path):
    unit = TREND / 100 if mode == "multiplicative" else np.ones(len(STEPS))
    planted = {"trend": TREND, "season of 7 steps": SEASON * unit, "promo": 20 * PROMO * unit}
    frame = sales(mean=sum(planted.values()))
    model = prophet(changepoints=["2024-07-03"], seasonality_mode=mode)
    run(frame, model, HORIZON, data={"known": ["promo"]}).save(tmp_path / "run")
    found = manycast.load(tmp_path / "run")
    parts = found.explain(frame).drivers.pivot(index="time", columns="driver")["contribution"]
    assert set(parts) == set(planted)
    np.testing.assert_allclose(parts.sum(axis=1), found.forecast["mean"])
    for name, part in planted.items():
        np.testing.assert_allclose(parts[name], part[LENGTH:], atol=2)


def test_a_categorical_covariate_is_one_component():
    label = np.select([STEPS % 11 == 0, STEPS % 11 == 5], ["tv", "radio"], "none")
    effect = np.select([label == "tv", label == "radio"], [20, 8], 0)
    frame = sales(mean=100 + effect).assign(promo=label)
    parts = run(frame, prophet(), HORIZON, data={"known": ["promo"]}).explain(frame).drivers
    found = parts.query("kind == 'covariate'")
    assert set(found["driver"]) == {"promo"}
    np.testing.assert_allclose(found["contribution"], effect[LENGTH:], atol=1)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"changepoints": ["2042-07-03"]}, "2042-07-03, which is not within the history"),
        ({"changepoints": ["9999-01-01"]}, "9999-01-01, which is not within the history"),
        ({"changepoints": [2024]}, "times are dates"),
        ({"changepoints": ["soon"]}, "changepoints"),
        ({"changepoints": [], "n_changepoints": 3}, "not both"),
    ],
)
def test_unusable_change_points_are_refused(options, words):
    with pytest.raises(InputError, match=words):
        manycast.check(spec(prophet(**options)), sales()[:LENGTH])
