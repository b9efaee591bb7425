"""Ordinary calendars continue as their owners would continue them."""

import numpy as np
import pandas as pd
import pytest

from manycast import InputError
from support import noted, of, run, seasonal, table


def dated(times, values=None):
    y = seasonal(len(times)) if values is None else values
    return pd.DataFrame({"id": "a", "date": times, "y": y})


def assert_continues(times, horizon=4, model="naive", **data):
    result = run(dated(times[:-horizon]), model, horizon, data=data)
    pd.testing.assert_series_equal(
        result.forecast["date"], pd.Series(times[-horizon:], name="date")
    )
    return result


@pytest.mark.parametrize(
    ("start", "freq", "seasons"),
    [
        ("2021-01-01", "MS", (12,)),
        ("2021-01-31", "ME", (12,)),
        ("2018-10-01", "QS-OCT", (4,)),
        ("2018-11-30", "QE-NOV", (4,)),
        ("2021-01-29", "BME", (12,)),
        ("2021-01-01", "BMS", (12,)),
        ("1990-06-30", "YE-JUN", (1,)),
        ("2024-01-01", "W-MON", (52,)),
        ("2024-01-04", "2W-THU", (26,)),
        ("2024-02-20", "D", (7, 365)),
        ("2024-02-20 18:00", "D", (7, 365)),
        ("2024-02-20 00:15", "h", (24, 168)),
        ("2024-02-20", "30min", (48, 336)),
        ("2024-02-19", "B", (5, 261)),
    ],
)
@pytest.mark.parametrize("stated", [False, True])
def test_the_anchor_and_step_continue(start, freq, seasons, stated):
    times = pd.date_range(start, periods=28, freq=freq)
    result = assert_continues(times, **({"frequency": freq} if stated else {}))
    assert result.spec.data.seasons == seasons


@pytest.mark.parametrize("day", [15, 30])
def test_a_day_of_the_month_continues_through_february(day):
    first = pd.Timestamp(2021, 1, day)
    assert_continues(pd.DatetimeIndex([first + pd.DateOffset(months=n) for n in range(28)]))


@pytest.mark.parametrize("times", [range(30), range(-20, 130, 5), range(1995, 2025)])
def test_integer_steps_and_bare_years_continue(times):
    assert_continues(np.array(times))


def test_every_model_continues_month_ends(model):
    assert_continues(pd.date_range("2021-01-31", periods=28, freq="ME"), model=model)


@pytest.mark.parametrize(
    ("actual", "stated"),
    [
        ("MS", "ME"),
        ("ME", "MS"),
        ("MS", "D"),
        ("MS", "weekly"),
        ("MS", "quarterly"),
        ("D", "monthly"),
        ("D", "W"),
        ("h", "D"),
        ("W-MON", "W-SUN"),
        ("W-MON", "daily"),
        ("QS-OCT", "QS-NOV"),
    ],
)
def test_a_stated_frequency_that_contradicts_the_data_is_refused(actual, stated):
    frame = dated(pd.date_range("2021-01-01", periods=24, freq=actual))
    with pytest.raises(InputError, match=f"data.frequency: '{stated}' contradicts"):
        run(frame, data={"frequency": stated})


@pytest.mark.parametrize("end", ["2024-03-31 04:00", "2024-10-27 04:00", "2024-11-02"])
def test_hours_are_elapsed_hours_across_clock_changes(end):
    times = pd.date_range("2024-03-25", end, freq="h", tz="Europe/Berlin")
    assert_continues(times, horizon=8)


@pytest.mark.parametrize("end", ["2024-04-02", "2024-10-29", "2024-11-20"])
def test_days_stay_on_local_midnight_across_clock_changes(end):
    assert_continues(pd.date_range("2024-03-01", end, freq="D", tz="Europe/Berlin"))


def test_six_hour_shifts_stay_on_the_local_clock():
    local = pd.date_range("2024-10-20", "2024-11-03", freq="6h")
    assert_continues(local.tz_localize("Europe/Berlin"))


def test_every_model_returns_the_time_zone(model):
    times = pd.date_range("2024-10-23", "2024-10-27 06:00", freq="h", tz="Europe/Berlin")
    assert_continues(times, horizon=8, model=model)


def test_weekdays_with_a_holiday_keep_their_week(model, slack):
    days = pd.bdate_range("2024-04-01", periods=45)
    values = 50.0 + 10 * days.dayofweek + np.random.default_rng(0).normal(0, 0.3, 45)
    result = run(dated(days[:40], values[:40]).drop(index=22), model, 5)
    assert list(result.forecast["date"]) == list(days[40:])
    assert result.spec.data.seasons[0] == 5
    assert noted(result, "1 absent row", "2024-04-30")
    np.testing.assert_allclose(result.forecast["mean"], [50, 60, 70, 80, 90], atol=3 * slack)


@pytest.mark.parametrize("absent", [20, 55])
def test_the_season_keeps_its_phase_over_an_absent_row(model, absent):
    frame = table({"a": seasonal(60, noise=0.3)}).drop(index=absent)
    forecast = run(frame, model, 12).forecast
    np.testing.assert_allclose(of(forecast, "a"), seasonal(12, noise=0, start=60), atol=2.5)
