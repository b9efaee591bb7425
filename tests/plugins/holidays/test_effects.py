"""Holidays at weekends, on estimated dates and in lieu, against forecasts known by construction."""

import holidays
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from manycast import InputError
from manycast_holidays.names import holidays_of
from support import of, run

# The last two weeks hold Sunday 25 December, Monday 26 and Sunday 1 January.
DAYS = pd.date_range("2019-01-01", "2023-01-01")


def is_holiday(times, country="DE", word=""):
    found = holidays.country_holidays(country, years=range(2015, 2031), language="en_US")
    return times.normalize().isin(pd.to_datetime([day for day in found if word in found[day]]))


def forecast(times, truth, model="smoothing", horizon=14, **data):
    noise = np.random.default_rng(0).normal(1, 0.02, len(times))
    frame = pd.DataFrame({"id": "a", "date": times, "y": truth * noise})
    frame["day_off"], frame["open"] = is_holiday(times) * 1, ~is_holiday(times) * 1
    frame.loc[len(frame) - horizon :, "y"] = np.nan
    frame = frame[["id", "date", "y", *data["known"]]] if "known" in data else frame.iloc[:, :3]
    given = frame if "known" in data else frame[:-horizon]
    return of(run(given, model, horizon, data=data).forecast, "a")


OFF, WEEKDAY = is_holiday(DAYS), DAYS.weekday
BUSINESSES = {
    "office": np.where(OFF | (WEEKDAY >= 5), 300, 1000),
    "rests on Friday and Saturday": np.where(OFF | WEEKDAY.isin([4, 5]), 300, 1000),
    "closed on Sunday alone": np.where(OFF | (WEEKDAY == 6), 0, np.where(WEEKDAY == 5, 1300, 1000)),
    "closes fully on holidays": np.where(OFF, 0, np.where(WEEKDAY >= 5, 300, 1000)),
    "always sells more": np.where(WEEKDAY >= 5, 600, 1000) + 500 * OFF,
    "always sells less": np.where(WEEKDAY >= 5, 600, 1000) - 200 * OFF,
    "as busy as at weekends": np.where(OFF | (WEEKDAY >= 5), 1000, 300),
}


@pytest.mark.parametrize("data", [{"holidays": "DE"}, {"known": ["day_off"]}, {"known": ["open"]}])
@pytest.mark.parametrize("model", ["smoothing", "seasonal_naive"])
@pytest.mark.parametrize("business", BUSINESSES)
def test_a_holiday_has_the_effect_that_its_weekday_allows(business, model, data):
    truth = BUSINESSES[business]
    assert_allclose(forecast(DAYS, truth, model, **data), truth[-14:], atol=70)


def test_so_it_has_in_a_model_with_regressors_of_its_own():
    days = pd.date_range("2021-06-01", "2023-01-01")
    truth = np.where((days.weekday >= 5) | is_holiday(days), 300, 1000)
    arima = {"use": "statsforecast.ARIMA", "order": [0, 0, 0], "seasonal_order": [0, 1, 1]}
    np.testing.assert_allclose(forecast(days, truth, arima, holidays="DE"), truth[-14:], atol=60)


@pytest.mark.parametrize("use", ["linear", "glm"])
def test_so_it_has_in_the_native_regressions(use):
    truth, model = BUSINESSES["office"], {"use": use, "rows": 10_000}
    assert_allclose(forecast(DAYS, truth, model, holidays="DE"), truth[-14:], atol=90)


def test_the_first_holiday_on_a_weekend_takes_nothing_off():
    days = pd.date_range("2019-06-01", "2020-10-08")
    truth = np.where(is_holiday(days) | (days.weekday >= 5), 300, 1000)
    assert_allclose(forecast(days, truth, holidays="DE"), truth[-14:], atol=50)


def test_the_rush_on_the_day_before_does_not_open_a_sunday():
    days = pd.date_range("2019-01-01", "2023-05-03")
    eve = is_holiday(days + pd.Timedelta("1D"))
    truth = np.where(is_holiday(days) | (days.weekday == 6), 100, np.where(eve, 1500, 1000))
    assert_allclose(forecast(days, truth, horizon=28, holidays="DE"), truth[-28:], atol=60)


def test_hours_lose_only_their_trade_even_to_a_holiday_seen_only_on_a_sunday():
    hours = pd.date_range("2021-09-01", "2022-12-27 23:00", freq="h")
    closed = is_holiday(hours) | (hours.weekday >= 5) | (hours.hour < 8) | (hours.hour > 17)
    truth = np.where(closed, 300, 1000)
    assert_allclose(forecast(hours, truth, horizon=120, holidays="DE"), truth[-120:], atol=90)


def test_a_festival_whose_date_is_an_estimate_is_the_same_festival():
    days = pd.date_range("2023-01-01", "2029-02-20")
    truth = np.where(is_holiday(days, "AE", "Fitr"), 300, 100)
    assert truth[-14:].max() == 300
    assert_allclose(forecast(days, truth, holidays="AE"), truth[-14:], rtol=0.05)


@pytest.mark.parametrize("closes_in_lieu", [True, False])
def test_a_day_in_lieu_is_like_its_holiday_unless_the_history_says_otherwise(closes_in_lieu):
    # Christmas was observed on another day in 2016, 2021 and 2022.
    days = pd.date_range("2017-01-05" if closes_in_lieu else "2016-01-01", "2021-12-28")
    closed = is_holiday(days, "US", "Christmas") & (closes_in_lieu | (days.day == 25))
    truth = np.where(closed, 200, 1000)
    assert_allclose(forecast(days, truth, holidays="US"), truth[-14:], atol=70)


def test_no_country_has_a_name_that_depends_on_an_estimate_or_a_day_in_lieu():
    for country in holidays.list_supported_countries(include_aliases=False):
        names = " ".join(one.name for one in holidays_of([country], range(2027, 2030)).values())
        assert not [mark for mark in ("estimated", "observed", "; ") if mark in names], country


def test_marks_are_removed_in_any_language(monkeypatch):
    monkeypatch.setattr("manycast_holidays.names._LANGUAGE", "none")
    plain = holidays.SA(years=2040, language="ar", observed=False, islamic_show_estimated=False)
    assert set(plain.values()) != set(holidays.SA(years=2040, language="ar").values())
    assert {one.name for one in holidays_of(["SA"], range(2040, 2041)).values()} == {
        name for day in plain for name in plain.get_list(day)
    }


def test_of_two_holidays_on_one_date_the_longer_festival_is_kept():
    both = holidays.country_holidays("AZ", years=2017, language="en_US").get_list("2017-06-26")
    assert both == ["Armed Forces Day", "Eid al-Fitr"]
    assert holidays_of(["AZ"], range(2017, 2018))[np.datetime64("2017-06-26")].name == "Eid al-Fitr"


def shops(column, codes):
    days = pd.date_range("2022-01-01", "2024-06-30")
    truth = np.where(is_holiday(days, "US"), 20.0, 100.0)
    frames = [pd.DataFrame({"id": code, "date": days, "y": truth}) for code in codes]
    return pd.concat(frames, ignore_index=True).assign(**{column: lambda frame: frame["id"]})


def fourth_of_july(frame, entry, static):
    result = run(frame, "mean", 4, data={"holidays": entry, "static": static})
    return result.forecast["mean"].to_numpy()[3::4]


@pytest.mark.parametrize(
    ("codes", "message"),
    [
        (["CA", "GA", "IL"], "Canada, Gabon, Israel.*`holidays: US-state`.*countries=state"),
        (["CA", "NY"], "'NY' is not a country.*`holidays: US-state`"),
    ],
)
def test_codes_of_regions_are_asked_about_and_the_answer_is_followed(codes, message):
    frame = shops("state", codes).assign(country="US")
    with pytest.raises(InputError, match=f"data.holidays: .*{message}"):
        fourth_of_july(frame, "state", ["state"])
    assert_allclose(fourth_of_july(frame, "US-state", ["state"]), 20, atol=10)
    assert_allclose(fourth_of_july(frame, "country-state", ["state", "country"]), 20, atol=10)


@pytest.mark.parametrize(
    ("column", "codes", "entry"),
    [
        ("state", ["CA", "GA"], "countries=state"),
        ("CountryCode", ["CA", "GA"], "CountryCode"),
        ("market", ["DE", "FR"], "market"),
    ],
)
def test_countries_are_not_asked_about(column, codes, entry):
    assert (fourth_of_july(shops(column, codes), entry, [column]) > 80).all()


def test_predict_does_not_ask_when_its_table_holds_only_germany_which_could_be_delaware():
    frame = shops("market", ["DE", "FR"])
    result = run(frame, "mean", 4, data={"holidays": "market", "static": "market"})
    assert_allclose(of(result.predict(frame[frame["id"] == "DE"]), "DE"), of(result.forecast, "DE"))
