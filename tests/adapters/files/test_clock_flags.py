"""The flags for daylight saving and business hours, against published dates of clock changes."""

import numpy as np
import pandas as pd
import pytest

import manycast
from manycast import InputError
from support import run, spec


def table(times):
    return pd.DataFrame({"id": "a", "date": times, "y": np.arange(len(times)) % 5 + 10.0})


def flags(times, horizon=12, **data):
    """One flag at every time. The last `horizon` of them are the horizon's."""
    bench = manycast.read(spec(horizon=horizon, data=data), table(times[:-horizon]))
    [name] = bench.history.known
    return np.append(bench.history.known[name], bench.future.known[name][0])


def hours(start, zone="UTC", count=96):
    return pd.date_range(start, periods=count, freq="h", tz="UTC").tz_convert(zone)


@pytest.mark.parametrize("horizon", [12, 60])
@pytest.mark.parametrize(
    ("zone", "change", "afterwards"),
    [
        ("Europe/Berlin", "2024-03-31 01:00Z", 1),
        ("Europe/Berlin", "2024-10-27 01:00Z", 0),
        ("Europe/Dublin", "2024-10-27 01:00Z", 0),
        ("America/New_York", "2024-11-03 06:00Z", 0),
        ("Australia/Sydney", "2024-10-05 16:00Z", 1),
    ],
)
def test_daylight_saving_turns_at_the_instant_of_the_change(zone, change, afterwards, horizon):
    times = hours(pd.Timestamp(change) - pd.Timedelta(hours=50))
    expected = np.where(times >= change, afterwards, 1 - afterwards)
    np.testing.assert_array_equal(flags(times, horizon, daylight_saving=zone), expected)
    local = times.tz_convert(zone)
    np.testing.assert_array_equal(flags(local, horizon, daylight_saving=True), expected)


@pytest.mark.parametrize(
    ("frequency", "first"), [("h", "2024-03-31 02:00"), ("D", "2024-03-31 00:00")]
)
def test_times_with_no_zone_are_on_the_named_clock(frequency, first):
    times = pd.date_range(end="2024-04-05", periods=150, freq=frequency)
    np.testing.assert_array_equal(flags(times, daylight_saving="Europe/Berlin"), times >= first)


def test_a_zone_that_moves_for_good_has_no_daylight_saving():
    assert not flags(hours("2011-03-25"), daylight_saving="Europe/Moscow").any()


def test_business_hours_stay_on_the_local_clock_across_a_change():
    times = hours("2024-03-29")  # Friday to Monday
    expected = np.isin(np.arange(96), [*range(8, 16), *range(72 + 7, 72 + 15)])
    stated = flags(times, 30, business_hours="Mon-Fri 09:00-17:00 Europe/Berlin")
    np.testing.assert_array_equal(stated, expected)
    local = flags(times.tz_convert("Europe/Berlin"), 30, business_hours=True)
    np.testing.assert_array_equal(local, expected)


def test_business_hours_may_pass_midnight_and_the_end_of_the_week():
    times = pd.date_range("2024-06-01", periods=144, freq="30min")  # Saturday to Monday
    found = flags(times, business_hours="Sat 09:30-10:30, Sun 23:00-01:00")
    expected = "Sat 09:30, Sat 10:00, Sun 23:00, Sun 23:30, Mon 00:00, Mon 00:30"
    assert ", ".join(times[found == 1].strftime("%a %H:%M")) == expected


def test_a_day_counts_if_it_has_any_business_hours():
    times = pd.date_range("2024-06-01", periods=40)
    found = flags(times, business_hours="Sun-Thu 08:00-16:00")
    np.testing.assert_array_equal(found, ~times.day_name().isin(["Friday", "Saturday"]))


@pytest.mark.parametrize(("stored", "zone"), [("Asia/Tokyo",) * 2, ("UTC", "America/New_York")])
def test_days_that_are_stored_in_utc_keep_their_weekday(stored, zone):
    days = pd.date_range("2024-06-01", periods=40, tz=stored)
    found = flags(days.tz_convert("UTC"), business_hours=zone)
    np.testing.assert_array_equal(found, days.weekday < 5)


def test_a_saved_run_carries_office_load_across_a_clock_change(tmp_path):
    times = hours("2024-03-04", count=24 * 29)  # to Monday 1 April
    local = times.tz_convert("Europe/Berlin")
    load = 50 + 30 * ((local.weekday < 5) & (local.hour >= 9) & (local.hour < 17))
    frame = table(times).assign(y=load + np.random.default_rng(0).normal(0, 1, len(times)))
    data = {"business_hours": "Europe/Berlin"}
    run(frame[:-96], "seasonal_naive", 48, data=data).save(tmp_path / "run")
    saved = manycast.load(tmp_path / "run")
    np.testing.assert_allclose(saved.predict(frame[:-48])["mean"], load[-48:], atol=5)

    frame.to_parquet(tmp_path / "load.parquet")
    other = "data: {path: load.parquet, business_hours: Europe/London}\nhorizon: 48"
    (tmp_path / "spec.yaml").write_text(other)
    with pytest.raises(InputError, match="business_hours: the run was fitted with 'Europe/Berlin'"):
        saved.predict(tmp_path / "spec.yaml")


@pytest.mark.parametrize(
    ("times", "data", "words"),
    [
        (hours("2024-01-01"), {"daylight_saving": True}, "name no zone"),
        (hours("2024-01-01"), {"daylight_saving": "Europe/Berlim"}, "Europe/Berlin"),
        (hours("2024-01-01"), {"daylight_saving": "../etc"}, "no time zone"),
        (hours("2024-01-01"), {"business_hours": True}, "times are in UTC"),
        (hours("2024-01-01"), {"business_hours": "9 to 5"}, "cannot read the hours"),
        (hours("2024-01-01"), {"business_hours": ["Mon"]}, "cannot read the hours"),
        (pd.date_range("2020", periods=40, freq="MS"), {"business_hours": True}, "daily or finer"),
        (np.arange(40), {"daylight_saving": "Europe/Berlin"}, "daily or finer"),
    ],
)
def test_a_flag_that_cannot_be_right_is_refused(times, data, words):
    with pytest.raises(InputError, match=f"data.{next(iter(data))}: .*{words}"):
        flags(times, **data)


def test_the_leaderboard_says_which_models_get_a_flag_by_regression():
    frame, data = table(hours("2024-03-04")), {"business_hours": "Europe/Berlin"}
    notes = run(frame, "naive", data=data).leaderboard.set_index("model")["note"]
    assert notes["m"] == "known covariates by regression"
