"""Uneven calendars, against the dates that pandas' own offsets give."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.tseries import offsets

import manycast
from manycast import InputError
from manycast_files.parsing.frequency import Frequency
from reading import noted, points, read
from support import run

DAY = pd.Timedelta(days=1)


def fiscal(
    weeks, month=1, weekday=5, variation="nearest", by_end=True, long=-1, years=(2015, 2032)
):
    """Period dates in years that end as pandas says. Period `long` has any 53rd week."""
    year = offsets.FY5253(startingMonth=month, weekday=weekday, variation=variation)
    ends, dates = pd.date_range(str(years[0]), str(years[1]), freq=year), []
    for start, end in pairwise(ends):
        lengths = list(weeks) * (52 // sum(weeks))
        lengths[long] += (end - start).days // 7 - 52
        dates += [start + 7 * DAY * count for count in np.cumsum(lengths)]
    return pd.DatetimeIndex(dates) + DAY * int(not by_end)


def january_weeks(count, by_end=False):
    days = pd.Series(pd.date_range("2019-01-01", "2026-12-31"))
    weeks = days.groupby([days.dt.year, ((days.dt.dayofyear - 1) // 7).clip(upper=count - 1)])
    return pd.DatetimeIndex(weeks.max() if by_end else weeks.min())


def hours(start, end, weekmask="Mon Tue Wed Thu Fri", tz=None):
    step = offsets.CustomBusinessHour(start=start, end=end, weekmask=weekmask)
    return pd.date_range("2024-02-05", "2024-05-20", freq=step).tz_localize(tz)


def month_days(*days):
    every = pd.date_range("2019-01-01", "2026-12-31")
    return every[every.day.isin(days) | (every.is_month_end & (-1 in days))]


FEBRUARY_ENDS = pd.date_range("2019", "2027", freq="YE-FEB")
SATURDAY = hours("09:00", "17:00").union(hours("10:00", "13:00", "Sat"))
QUARTER_HOURS = pd.date_range("2024-02-05", "2024-03-30", freq="15min")
CALENDARS = {
    "pandas' half months": (pd.date_range("2019", "2027", freq="SMS"), "SMS", (24,)),
    "their ends": (pd.date_range("2019", "2027", freq="SME"), "twice a month", (24,)),
    "pay days": (month_days(5, 20), "semi-monthly", (24,)),
    "the 15th and 30th": (month_days(15, 30).union(FEBRUARY_ENDS), "twice a month", (24,)),
    "dekads": (month_days(1, 11, 21), "three times a month", (36,)),
    "dekads' ends": (month_days(10, 20, -1), "dekadal", (36,)),
    "53 weeks": (january_weeks(53), "weeks from 1 January", (53,)),
    "52 weeks, by their ends": (january_weeks(52, True), "weeks from January", (52,)),
    "retail": (fiscal((4, 5, 4)), "4-5-4 nearest Sat Jan", (12,)),
    "retail, by starts": (fiscal((4, 5, 4), by_end=False), "4-5-4", (12,)),
    "4-4-5": (fiscal((4, 4, 5), 12, variation="last"), "4-4-5 last Saturday December", (12,)),
    "5-4-4": (fiscal((5, 4, 4), 9, 4, "last"), "5-4-4 last Fri Sep", (12,)),
    "an early 53rd week": (
        fiscal((4, 5, 4), long=10),
        "4-5-4 nearest Sat Jan, week 53 in period 11",
        (12,),
    ),
    "13 periods": (fiscal((4,), 12, 6, "last"), "13x4 last Sun Dec", (13,)),
    "quarters": (fiscal((13,)), "4x13", (4,)),
    "third Fridays": (pd.date_range("2019", "2027", freq="WOM-3FRI"), "monthly", (12,)),
    "office": (hours("09:00", "17:00"), "bh", (8, 40)),
    "on the half hour": (hours("08:30", "15:30"), "opening hours", (7, 35)),
    "lunch": (
        hours(["08:00", "14:00"], ["12:00", "17:00"]),
        "hourly Mon-Fri 8:00-12:00 14:00-17:00",
        (7, 35),
    ),
    "a short Saturday": (SATURDAY, "hourly Mon-Fri 09:00-17:00, Sat 10:00-13:00", (43,)),
    "nights": (hours("20:00", "03:00", "Thu Fri Sat")[3:], "1h Thu-Sat 20:00-03:00", (21,)),
    "clock change": (hours("09:00", "17:00", tz="Europe/Berlin"), "hourly opening hours", (8, 40)),
    "quarter hours": (
        QUARTER_HOURS[QUARTER_HOURS.hour.isin(range(6, 9))],
        "15min 06:00-09:00",
        (12, 84),
    ),
    "100 ms": (pd.date_range("2024", periods=400, freq="100ms"), "100ms", (10, 600)),
    "250 us": (pd.date_range("2024", periods=400, freq="250us"), "250us", (4_000, 240_000)),
}


def frame_of(times):
    return pd.DataFrame({"id": "a", "date": times, "y": 100.0 + np.arange(len(times))})


@pytest.mark.parametrize("is_stated", [False, True])
@pytest.mark.parametrize("name", CALENDARS)
def test_a_calendar_goes_on_rightly_and_survives_saving(name, is_stated, tmp_path):
    times, stated, seasons = CALENDARS[name]
    horizon, frame = len(times) // 4, frame_of(times)
    data = {"frequency": stated} if is_stated else {}
    result = run(frame[: -horizon - 3], "drift", horizon, data=data)
    assert result.spec.data.seasons == seasons
    assert list(result.forecast["date"]) == list(times[-horizon - 3 : -3])
    result.save(tmp_path / "run")
    newer = manycast.load(tmp_path / "run").predict(frame[-horizon - 5 : -horizon])
    assert list(newer["date"]) == list(times[-horizon:])
    np.testing.assert_allclose(newer["mean"], frame["y"][-horizon:])


@given(st.sampled_from(list(CALENDARS)[:-2]), st.integers(-3_000, 3_000))
def test_ticks_and_times_undo_each_other_at_any_distance(name, first):
    calendar = read(frame_of(CALENDARS[name][0])).history.calendar
    ticks = first + np.arange(60)
    times = calendar.times(ticks)
    assert times.is_monotonic_increasing
    np.testing.assert_array_equal(calendar.ticks(times), ticks)


@pytest.mark.parametrize("name", CALENDARS)
def test_the_words_for_opening_hours_and_fiscal_years_can_be_written_in_a_spec(name):
    calendar = read(frame_of(CALENDARS[name][0])).history.calendar
    if calendar.unit == "hours" or "nearest" in calendar.describe():
        assert Frequency.of(calendar.describe()).schedule.slots == calendar.slots


def test_the_retail_calendars_53rd_week_is_foreseen_before_the_history_has_had_one():
    times = fiscal((4, 5, 4))
    seen = times[(times > "2018-02-04") & (times < "2023-11-01")]
    dates = run(frame_of(seen), "naive", 4).forecast["date"]
    assert list(dates.astype(str)) == ["2023-11-25", "2023-12-30", "2024-02-03", "2024-03-02"]


def test_a_short_fiscal_history_is_asked_about_only_if_the_horizon_depends_on_it():
    times = fiscal((4, 4, 5), 6, variation="last")
    frame = frame_of(times[(times > "2018-07-01") & (times < "2022-07-01")])
    assert noted(run(frame, "naive", 5), "when a 53rd week comes")
    with pytest.raises(InputError, match="`frequency: 4-4-5 last Sat Jun`"):
        run(frame, "naive", 30)


@pytest.mark.parametrize(
    ("frequency", "starts"),
    [
        ("twice a month", month_days(1, 16)),
        ("weeks from 1 January", january_weeks(53)),
        ("4-5-4 nearest Sat Jan", fiscal((4, 5, 4), by_end=False)),
    ],
)
def test_days_are_summed_to_uneven_periods(frequency, starts):
    starts = starts[(starts > "2022") & (starts < "2025")]
    days = frame_of(pd.date_range(starts[0], starts[-1] - DAY))
    sums = days.groupby(starts[starts.searchsorted(days["date"], "right") - 1])["y"].sum()
    data = read(days, frequency=frequency, duplicates="sum")
    assert points(data) == {("a", time): value for time, value in sums.items()}


def test_a_tills_rows_are_counted_within_the_stated_hours():
    rng = np.random.default_rng(0)
    sold = pd.Timestamp("2024-03-04") + pd.to_timedelta(rng.uniform(0, 21, 20_000), "D")
    keys = {"frequency": "hourly Mon-Fri 09:30-16:30", "duplicates": "count", "id": []}
    data = read(pd.DataFrame({"at": sold}), **keys)
    counts = pd.Series(1, sold).resample("h", offset="30min").sum()
    counts = counts[counts.index.isin(hours("09:30", "16:30"))]
    assert points(data) == {(time,): count for time, count in counts.items()}
    assert noted(data, "outside the opening hours")


def test_a_row_after_hours_is_named_with_both_ways_out():
    frame = frame_of(hours("09:00", "17:00").union([pd.Timestamp("2024-03-06 19:00")]))
    with pytest.raises(InputError, match=r"2024-03-06 19:00.*Mon-Fri 09:00-17:00`.*hourly`"):
        read(frame)
    assert len(points(read(frame, frequency="hourly, Mon-Fri 09:00-17:00"))) == len(frame) - 1


def test_with_gaps_as_zeros_the_closed_hours_stay_on_the_grid():
    data = read(frame_of(hours("09:00", "17:00")), gaps="zero")
    assert data.history.calendar.describe() == "hourly"
    assert noted(data, "`frequency: opening hours`")


@pytest.mark.parametrize("share", [0.02, 0.2])
@pytest.mark.parametrize("days", [9, 15, 22, 60])
def test_rows_that_are_absent_by_chance_make_no_opening_hours(days, share):
    times = pd.date_range("2024-01-01", periods=24 * days, freq="h")
    kept = times[np.random.default_rng(days).random(len(times)) > share]
    assert read(frame_of(kept), gaps="missing").history.calendar.describe() == "hourly"


def test_a_plan_for_all_hours_serves_for_the_open_ones():
    frame = frame_of(hours("09:00", "17:00")[:200]).assign(heat=lambda one: one["date"].dt.hour)
    ahead = pd.date_range(frame["date"].max() + DAY / 24, periods=100, freq="h")
    plan = pd.DataFrame({"id": "a", "date": ahead, "heat": ahead.hour})
    known = read(frame, plan, 10, known="heat").future.known["heat"]
    assert known.tolist() == [[*range(9, 17), 9, 10]]


def test_every_open_hour_of_the_day_before_a_holiday_is_flagged():
    history = read(frame_of(hours("09:00", "17:00")), holidays="DE").history
    flagged = history.calendar.times(history.ticks())[history.known["holiday_next"] > 0]
    assert flagged.day.value_counts().to_dict() == dict.fromkeys([28, 30, 8, 17], 8)


def test_week_numbers_that_iso_lacks_count_from_1_january_in_the_plan_and_at_predict(tmp_path):
    starts = january_weeks(53)[:211]
    frame = pd.DataFrame({"Year": starts.year, "Week": (starts.dayofyear + 6) // 7, "y": 1.0})
    data = {"id": [], "time": ["Year", "Week"], "known": "price"}
    frame["price"] = np.arange(len(frame)) % 5
    plan = pd.DataFrame({"Year": [2022, 2023, 2023], "Week": [53, 1, 2], "price": 1})
    result = run(frame, "naive", 2, data=data, future=plan)
    assert list(result.forecast["Year"].astype(str)) == ["2022-12-31", "2023-01-01"]
    result.save(tmp_path / "run")
    plan = pd.DataFrame({"Year": 2022, "Week": [43, 44], "price": 1})
    newer = manycast.load(tmp_path / "run").predict(frame[-20:-10], plan)
    assert list(newer["Year"]) == list(starts[-10:-8])


def test_nanoseconds_are_rounded_away_unless_the_steps_are_that_short():
    times = pd.date_range("2024-01-01 00:00:00.123456789", periods=50, freq="s")
    dates = run(frame_of(times), "naive", 1).forecast["date"]
    assert list(dates) == [pd.Timestamp("2024-01-01 00:00:50.123457")]
    with pytest.raises(InputError, match="less than a microsecond apart"):
        read(frame_of(pd.date_range("2024", periods=50, freq="100ns")))


@pytest.mark.parametrize(
    ("frequency", "words"),
    [
        ("100MS", "contradicts the data, which is daily"),
        ("4-4-5", "contradicts"),
        ("twice a month", "contradicts"),
        ("4-4-5 last Sat Foo", "the weekday and the month"),
        ("Mon-Fri 09:00-17:00", "needs a step"),
        ("hourly 09:00-17:00 or 18:00", "cannot read the hours"),
        ("hourly Mon-Fri 09:00-17:00", "contradicts"),
        ("opening hours", "contradicts"),
    ],
)
def test_a_frequency_that_cannot_be_meant_is_refused(frequency, words):
    with pytest.raises(InputError, match=words):
        read(frame_of(pd.date_range("2024", periods=90)), frequency=frequency)


@pytest.mark.parametrize("name", ["office", "a short Saturday", "their ends", "retail", "53 weeks"])
def test_the_default_preset_finds_the_season(name):
    times, _, seasons = CALENDARS[name]
    rng, season = np.random.default_rng(0), seasons[-1]
    truth = np.resize(rng.uniform(50, 150, season), len(times))
    frame = frame_of(times).assign(y=truth + rng.normal(0, 2, len(times)))
    spec = {"horizon": season, "data": {"holidays": "US"}, "executor": {"workers": 0}}
    forecast = manycast.run(spec, frame[:-season], progress=False).forecast
    assert np.abs(forecast["mean"] - truth[-season:]).mean() < 4


def test_one_outage_is_no_closing_day():
    times = pd.date_range("2024-01-01", "2024-01-13 23:00", freq="h")
    data = read(frame_of(times[times.dayofweek < 6]), gaps="missing")
    assert data.history.calendar.describe() == "hourly"


@pytest.mark.parametrize(
    ("times", "keys", "words"),
    [
        (hours("09:00", "17:00"), {"frequency": "15min Mon-Fri 09:00-17:00"}, "contradicts"),
        (month_days(1), {"frequency": "twice a month"}, "contradicts"),
        (month_days(*range(32)), {"frequency": "4-4-5", "duplicates": "sum"}, "4-4-5 last Sat Dec"),
        (
            pd.Timestamp("2024") + pd.to_timedelta(np.arange(300) ** 2.1, "s").round("s"),
            {"frequency": "opening hours", "duplicates": "sum"},
            "hourly opening hours",
        ),
    ],
)
def test_an_uneven_frequency_that_is_too_fine_or_incomplete_is_refused(times, keys, words):
    with pytest.raises(InputError, match=words):
        read(frame_of(times), gaps="zero", **keys)


def test_monthly_series_on_different_days_are_not_twice_a_month():
    frame = pd.concat([frame_of(month_days(day)).assign(id=f"s{day}") for day in (1, 15)])
    with pytest.raises(InputError, match=r"data\.time"):
        read(frame, gaps="zero")


def test_predict_on_text_times_keeps_the_runs_zone():
    # Text is read in nanoseconds.
    hours = pd.date_range("2024-03-25", periods=200, freq="h", tz="Europe/Berlin", unit="ns")
    result = run(frame := frame_of(hours), "naive", 2)
    pd.testing.assert_frame_equal(result.predict(frame.astype({"date": str})), result.forecast)


def test_periods_that_have_never_had_a_53rd_week_go_on_without_one():
    times = pd.Timestamp("2010-06-02") + pd.to_timedelta(7 * np.cumsum([5, 4, 4] * 48), "D")
    result = run(frame_of(times[:-36]), "naive", 36)
    assert list(result.forecast["date"]) == list(times[-36:])
    assert noted(result, "with no 53rd week")
