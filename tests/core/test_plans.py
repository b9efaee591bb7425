"""The known covariates over the horizon: undeclared, mistyped or empty."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import manycast
from manycast import InputError
from reading import read
from support import direct, run, table, width

PAST, AHEAD = 200, 14
STEP = np.arange(PAST + AHEAD)
ON = STEP % 5 == 0
RNG = np.random.default_rng(0)
NOISE = RNG.normal(0, 1, len(STEP))
PRICE = RNG.uniform(9, 11, len(STEP))
TEMPERATURE = RNG.normal(18, 3, len(STEP))


def planned(y=100, **columns):
    return table({"a": np.where(STEP < PAST, y + NOISE, np.nan)}, "D").assign(**columns)


def then(past, plan):
    return np.where(STEP < PAST, past, plan)


def means(frame, model="smoothing", **data):
    return run(frame, model, AHEAD, data={"known": frame.columns[-1]} | data).forecast["mean"]


@pytest.mark.parametrize(
    "column", [ON * 1, PRICE, np.where(ON, 1, np.nan), np.where(ON, "sale", None)]
)
@pytest.mark.parametrize("apart", [False, True])
def test_a_column_that_is_filled_over_the_horizon_is_a_question(column, apart, tmp_path):
    frame, keys = planned(x=column), {"id": "id", "time": "date", "target": "y"}
    frame[: PAST if apart else None].to_parquet(path := tmp_path / "t.parquet")
    if apart:
        frame[PAST:].drop(columns="y").to_csv(tmp_path / "plan.csv", index=False)
        keys["future"] = str(tmp_path / "plan.csv")
    spec = {"horizon": AHEAD, "models": {"m": "naive"}, "data": keys | {"path": str(path)}}
    with pytest.raises(InputError, match=r"data.known: 'x'.*`known: \[x\]`.*`known: \[\]`"):
        manycast.check(spec)
    assert "horizon 14" in manycast.check(spec | {"data": spec["data"] | {"known": []}})


def test_columns_that_hold_no_plan_are_not_asked_about():
    dates = planned()["date"].dt
    frame = planned(
        region="north",
        visits=then(PRICE, np.nan),
        row=STEP,
        Wochentag=dates.day_name(),
        month=dates.month,
        week_of_year=dates.isocalendar().week,
        loaded=dates.strftime("%Y-%m-%d"),
    )
    assert read(frame, target="y").history.observed == PAST


ABSURD = {
    "in cents": ("price", PRICE, 100 * PRICE),
    "in cents, under any name": ("p", PRICE, 100 * PRICE),
    "with the point moved": ("Unit Price", PRICE, np.where(ON, 10 * PRICE, PRICE)),
    "no longer in cents": ("p", 100 * PRICE, PRICE),
    "typed as zero": ("p", PRICE, np.where(STEP == PAST + 3, 0, PRICE)),
    "zero after deep discounts": ("price", np.where(ON, 5, 10), 0),
    "negative": ("price", 9.99, -9.99),
    "a percentage for a fraction": ("discount", 0.2 * ON, 20 * ON),
    "a marker": ("temperature", TEMPERATURE - 18, -999),
}
ORDINARY = {
    "80% dearer": ("price", PRICE, 19.8),
    "a clearance": ("price", PRICE, 2.5),
    "a record cold day": ("temperature", TEMPERATURE, np.where(ON, -5, 0)),
    "a first promotion": ("promo", 0, ON),
    "a first closure": ("open", 1, ~ON),
    "a first campaign": ("spend", 0, 5_000),
    "a record storm": ("rain", 3 * ON, 40),
    "a counter": ("age", STEP + 1, STEP + 1),
}


@pytest.mark.parametrize("case", ABSURD)
def test_a_plan_that_no_one_could_mean_is_refused_unless_it_is_said_to_be_meant(case):
    name, past, plan = ABSURD[case]
    frame = planned(**{name: then(past, plan)})
    with pytest.raises(InputError, match=rf"'{name}' is planned at .*`extrapolate: \[{name}\]`"):
        read(frame, horizon=AHEAD, known=name)
    meant = read(frame, horizon=AHEAD, known=name, extrapolate=name)
    assert_array_equal(meant.future.known[name][0], frame[name][PAST:])


@pytest.mark.parametrize("case", ORDINARY)
def test_an_unusual_plan_is_an_ordinary_one(case):
    name, past, plan = ORDINARY[case]
    frame = planned(**{name: then(past, plan)})
    assert_array_equal(
        read(frame, horizon=AHEAD, known=name).future.known[name][0], frame[name][PAST:]
    )


def test_a_cheap_items_price_is_judged_by_its_own_history():
    cheap = planned(price=then(PRICE / 10, PRICE * 10))
    with pytest.raises(InputError, match="for series id='a'"):
        read(pd.concat([cheap, planned(id="b", price=100 * PRICE)]), known="price")


FLAGS = {
    "empty in the plan": np.where(ON, 1, then(0, np.nan)),
    "1 or empty": np.where(ON, 1, np.nan),
    "true or empty": np.where(ON, True, None),
    "x or empty": np.where(ON, "x", None),
    "yes, no or empty": np.where(ON, "yes", then("no", None)),
    "a discount, empty in the plan": np.where(ON, 0.25, then(0, np.nan)),
}


@pytest.mark.parametrize("model", ["smoothing", "lightgbm"])
@pytest.mark.parametrize("case", FLAGS)
def test_an_empty_flag_is_no_promotion(case, model):
    frame = planned(100 + 100 * ON, promo=FLAGS[case])
    assert_allclose(means(frame, model), (100 + 100 * ON)[PAST:], rtol=0.1)


def test_a_run_remembers_what_an_empty_flag_means(tmp_path):
    frame = planned(100 + 100 * ON, promo=FLAGS["1 or empty"])
    run(frame, "smoothing", AHEAD, data={"known": "promo"}).save(tmp_path / "run")
    quiet = frame.assign(promo=then(frame["promo"], np.nan))
    assert_allclose(manycast.load(tmp_path / "run").predict(quiet)["mean"], 100, rtol=0.05)


def test_a_column_that_is_mostly_empty_is_a_question_that_fill_answers():
    frame = planned(x=np.where(ON, PRICE, np.nan))
    with pytest.raises(InputError, match=r"data.fill: 'x'.*\{x: 0\}.*\{x: last\}.*\{x: missing\}"):
        read(frame, known="x")
    answers = {0: frame["x"].fillna(0), "last": frame["x"].ffill(), "missing": frame["x"]}
    for fill, expected in answers.items():
        assert_array_equal(
            read(frame, known="x", fill={"x": fill}).history.known["x"], expected[:PAST]
        )
    with pytest.raises(InputError, match="give a number, `last` or `missing`"):
        read(frame, known="x", fill={"x": "lsat"})
    with pytest.raises(InputError, match="'z' is under `fill`"):
        run(frame, data={"known": "x", "fill": {"z": 0}})


@pytest.mark.parametrize("model", ["smoothing", "linear", "custom"])
def test_the_interval_widens_where_the_weather_forecast_ends(model):
    weather = np.where(STEP < PAST + 3, TEMPERATURE, np.where(STEP == PAST + 3, 8, np.nan))
    frame = planned(1000 - 30 * TEMPERATURE, temperature=weather)
    point = direct(lambda history, future, task: np.tile(history.values.mean(), (1, AHEAD)))
    forecast = run(frame, model, AHEAD, data={"known": "temperature"}, plugins=[point]).forecast
    assert_allclose(forecast["mean"][4:], 1000 - 30 * 18, rtol=0.1)
    # An 80% interval is 2.56 standard deviations wide.
    assert_allclose(width(forecast, "a")[4:], 2.56 * 30 * 3, rtol=0.3)
    assert (width(forecast, "a")[:4] < 60).all()


@pytest.mark.parametrize(
    ("past", "expected"),
    [
        (np.where(STEP < 120, 10, 12), 12),
        (np.where(STEP < 195, 10, 12), 12),
        (np.where((NOISE > 1.3) | (STEP == PAST - 1), 7, 10), 10),
        (np.where(STEP % 7 < 2, 7, 10), np.where(STEP % 7 < 2, 7, 10)[PAST:]),
    ],
    ids=["a rise", "a recent rise", "an offer on the last day", "a weekly pattern"],
)
def test_an_empty_price_is_expected_from_its_history(past, expected):
    echo = direct(lambda history, future, task: future.known["price"], known=True)
    frame = planned(price=then(past, np.nan))
    forecast = run(frame, "custom", AHEAD, data={"known": "price"}, plugins=[echo]).forecast
    assert_allclose(forecast["mean"], expected, atol=0.4)
