import datetime as dt

import numpy as np
import pandas as pd
import pytest

from manycast import InputError
from reading import noted, points, read
from support import run

DAYS = pd.date_range("2023-12-20", periods=30)
MONTHS = pd.date_range("2022-01-01", periods=26, freq="MS")
QUARTERS = pd.date_range("2019-01-01", periods=14, freq="QS")
WEEKS = pd.date_range("2020-11-02", periods=20, freq="W-MON")
HOURS = pd.date_range("2024-01-12 20:00", periods=40, freq="h")


def times_of(values, name="when", **data):
    frame = pd.DataFrame({name: values, "y": 1.0})
    return [time for (time,) in points(read(frame, time=name, **data))]


@pytest.mark.parametrize(
    ("times", "form"),
    [
        *((DAYS, form) for form in ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%-m/%-d/%y", "%y-%m-%d")),
        *(
            (DAYS, form)
            for form in ("%Y/%m/%d", "%Y%m%d", "%d-%b-%y", "%A, %B %-d, %Y", "%G-W%V-%u")
        ),
        (DAYS, "%y%m%d"),
        *((HOURS, form) for form in ("%Y%m%d%H", "%Y%m%d%H%M")),
        (DAYS, "%Y年%-m月%-d日"),
        *(
            (MONTHS, form)
            for form in ("%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%Y-%m", "%Y%m", "%Y.%m")
        ),
        *((MONTHS, form) for form in ("%b %Y", "%b-%y", "%m/%Y", "%YM%m", "%B %Y", "%m/%y")),
        *((WEEKS, form) for form in ("%G-W%V", "%GW%V", "%G%V", "Week %-V %G", "%d/%m/%Y")),
        *(
            (HOURS, form)
            for form in ("%d/%m/%Y %H:%M", "%-m/%-d/%y %-I:%M %p", "%d.%m.%Y %H.%M.%S")
        ),
    ],
)
def test_each_written_form_gives_its_dates(times, form):
    assert times_of(times.strftime(form), "date") == list(times)
    assert times_of(times.strftime(form)[::-1], "date") == list(times)


@pytest.mark.parametrize(
    "form", ["{y} Q{q}", "{y}Q{q}", "Q{q} {y}", "{y}-Q{q}", "{q}Q{s}", "Q{q}-{s}"]
)
def test_quarters(form):
    texts = [form.format(y=day.year, s=day.year % 100, q=day.quarter) for day in QUARTERS]
    assert times_of(texts) == list(QUARTERS)


def test_month_names_in_other_languages_and_two_digit_years_across_a_century():
    assert times_of(["Okt 2023", "nov. 2023", "Dezember 2023", "janv. 2024", "févr. 2024"]) == list(
        pd.date_range("2023-10-01", periods=5, freq="MS")
    )
    assert times_of(["Nov-99", "Dec-99", "Jan-00"])[-1] == pd.Timestamp("2000-01-01")


@pytest.mark.parametrize(
    ("times", "numbers"),
    [
        (MONTHS, lambda times: (times - pd.Timestamp("1899-12-30")).days),
        (HOURS, lambda times: (times - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)),
        (HOURS, lambda times: times.as_unit("s").astype("int64")),
        (DAYS, lambda times: times.as_unit("ms").astype("int64")),
    ],
)
def test_excels_and_unixs_numbers(times, numbers):
    assert times_of(numbers(times)) == list(times)


def test_numbers_that_could_be_days_stay_steps_unless_the_spec_or_the_header_says():
    steps = list(range(45_000, 45_010))
    assert times_of(steps) == times_of(steps, "date", frequency="1") == steps
    assert times_of(steps, "date") == times_of(steps, dates="excel")
    assert times_of(steps, "date")[0] == pd.Timestamp("2023-03-15")
    assert times_of(["2019", "2020", "2021"]) == [2019, 2020, 2021]


@pytest.mark.parametrize(
    ("settled", "last"),
    [
        ({"dates": "day_first"}, "2024-12-01"),
        ({"dates": "month_first"}, "2024-01-12"),
        ({"frequency": "monthly"}, "2024-12-01"),
        ({"frequency": "daily"}, "2024-01-12"),
    ],
)
def test_twelve_firsts_or_twelve_days_of_january_is_a_question(settled, last):
    texts = [f"01/{number:02}/2024" for number in range(1, 13)]
    with pytest.raises(InputError, match="`dates: day_first` or `dates: month_first`"):
        times_of(texts)
    assert times_of(texts, **settled)[-1] == pd.Timestamp(last)


def test_a_plan_and_newer_history_are_read_in_the_order_of_the_table():
    dates = pd.date_range("2024-02-01", "2024-03-02")
    frame = pd.DataFrame({"id": "a", "date": dates.strftime("%d/%m/%Y"), "y": 1.0, "x": 0})
    result = run(frame[:-2], horizon=2, data={"known": "x"}, future=frame[-2:])
    assert list(result.forecast["date"]) == list(dates[-2:])
    assert result.predict(frame[:5], frame[5:7])["date"][0] == dates[5]


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["13/01/2024", "14/01/2024", "01/15/2024", "16/01/2024"], "data row 3: '01/15/2024'"),
        ([dt.date(2024, 12, 1), "13/01/2024", "14/01/2024", "15/01/2024"], "data row 1: "),
        (["2024-02-27", "2024-02-28", "2024-02-30", "2024-03-01"], "data row 3: '2024-02-30'"),
        (["Mar 14", "Mar 15", "Mar 16", "Mar 17"], "'Mar 14' is not a time"),
    ],
)
def test_a_date_unlike_the_others_is_named_and_never_read_by_itself(texts, message):
    with pytest.raises(InputError, match=message):
        times_of(texts)


@pytest.mark.parametrize(("times", "form"), [(DAYS, "%Y%m%d"), (DAYS, "%y%m%d"), (MONTHS, "%Y%m")])
def test_a_word_among_dates_with_no_separators_is_named(times, form):
    with pytest.raises(InputError, match="'soon' is not a time like the others"):
        times_of([*times.strftime(form), "soon"], "date")


@pytest.mark.parametrize(
    ("times", "columns"),
    [
        (HOURS, {"Date": HOURS.strftime("%d/%m/%Y"), "Time": HOURS.strftime("%H.%M.%S")}),
        (HOURS, {"Date": HOURS.date, "Time": HOURS.time}),
        (HOURS, {"Date": HOURS.normalize(), "Hour": HOURS.hour}),
        (MONTHS, {"Year": MONTHS.year, "Month": MONTHS.month}),
        (MONTHS, {"Year": MONTHS.year, "Month": MONTHS.strftime("%B")}),
        (DAYS, {"Year": DAYS.year, "Month": DAYS.month, "Day": DAYS.day}),
        (QUARTERS, {"Year": QUARTERS.year, "Quarter": QUARTERS.quarter}),
        (WEEKS, {"Year": WEEKS.strftime("%G"), "Week": WEEKS.strftime("%V")}),
    ],
)
def test_a_time_in_several_columns(times, columns):
    frame = pd.DataFrame(columns | {"y": 1.0})
    for data in ({}, {"time": list(columns)}):
        assert [time for (time,) in points(read(frame, **data))] == list(times)


def test_a_bare_number_after_a_year_is_never_assumed_to_be_a_month():
    weeks = pd.date_range("2024-01-01", periods=12, freq="W-MON")
    frame = pd.DataFrame({"Jahr": 2024, "n": range(1, 13), "KW": range(1, 13), "y": 1.0})
    with pytest.raises(InputError, match="'n' may number months, quarters or weeks"):
        read(frame, time=["Jahr", "n"], target="y")
    for data in ({"time": ["Jahr", "KW"]}, {"time": ["Jahr", "n"], "frequency": "weekly"}):
        assert [time for (time,) in points(read(frame, target="y", **data))] == list(weeks)
    assert times_of(weeks.strftime("%G-%V"), "week") == list(weeks)
    assert times_of(["2009/10", "2010/11", "2011/12"]) == [2009, 2010, 2011]


def test_offsets_give_local_days():
    days = pd.date_range("2024-01-01", periods=5, tz="Europe/Berlin")
    stamps = days.tz_convert("UTC").strftime("%Y-%m-%dT%H:%MZ")
    assert times_of(stamps, timezone="Europe/Berlin") == list(days)
    hours = pd.date_range("2024-03-07", "2024-03-13 23:00", freq="h", tz="America/Los_Angeles")
    frame = pd.DataFrame({"at": hours.astype(str), "y": hours.day})
    assert list(read(frame, frequency="daily", duplicates="mean").history.values) == [*range(7, 14)]


def test_a_run_knows_what_its_short_numbers_and_thousands_were():
    weeks = pd.date_range("2023-11-06", periods=16, freq="W-MON").strftime("%G%V")
    frame = pd.DataFrame({"id": "a", "date": weeks, "y": ["980,5", "1.200"] * 4 + ["1.300"] * 8})
    forecast = run(frame[:8]).predict(frame[8:])
    assert (forecast["date"][0], forecast["mean"][0]) == (pd.Timestamp("2024-02-26"), 1_300)


def test_times_of_day_are_never_taken_for_ids():
    frame = pd.DataFrame({"date": HOURS.date, "at": HOURS.strftime("%H:%M"), "y": 1.0})
    with pytest.raises(InputError, match=r"time: \[date, at\]"):
        read(frame, time="date")


@pytest.mark.parametrize("order", [1, -1])
def test_local_times_across_a_clock_change_need_their_zone(order):
    times = pd.date_range("2024-10-26 20:00", periods=12, freq="h", tz="Europe/Berlin")
    frame = pd.DataFrame({"at": times.strftime("%Y-%m-%d %H:%M"), "y": np.arange(12.0)})[::order]
    with pytest.raises(InputError, match="name their `timezone`"):
        read(frame)
    assert points(read(frame, timezone="Europe/Berlin")) == {(t,): i for i, t in enumerate(times)}
    for form in ("%d.%m.%Y %H:%M %Z", "%Y-%m-%dT%H:%M%z[Europe/Berlin]", "%d %b %Y %H:%M GMT%z"):
        assert times_of(times.strftime(form)) == list(times)
    assert str(times_of(times.tz_convert("UTC"), timezone="Asia/Tokyo")[0].tz) == "Asia/Tokyo"


def test_a_skipped_hour_and_an_unknown_zone_are_named():
    times = pd.date_range("2024-03-31", periods=6, freq="h")
    with pytest.raises(InputError, match=r"data row 3: the clocks of Europe/Berlin skip"):
        times_of(times, timezone="Europe/Berlin")
    with pytest.raises(InputError, match="no time zone 'Berlin'"):
        times_of(times, timezone="Berlin")


def test_a_year_mistyped_into_the_past_is_noted_or_refused_before_it_fills_memory():
    times = pd.Series(pd.date_range("2024-01-01", periods=50, freq="min"))
    frame = pd.DataFrame({"at": times.mask(times.index == 7, times[7].replace(year=2023)), "y": 1})
    assert noted(read(frame, gaps="missing"), "perhaps mistyped", "2023-01-01 00:07")
    frame.loc[7, "at"] = times[7].replace(year=1824)
    with pytest.raises(InputError, match="Look for a mistyped date"):
        read(frame, gaps="missing")
