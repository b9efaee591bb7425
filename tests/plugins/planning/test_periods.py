"""Sums by calendar month and by 4-4-5 period, against sums made day by day."""

import numpy as np
import pandas as pd
import pytest

import manycast
from manycast import InputError
from manycast_planning.fiscal import period_starts
from support import QUANTILES, noted, run, seasonal, spec, table


def weekly(freq="W-MON", end="2025-01-13"):
    return table({name: seasonal(120, i, 52) for i, name in enumerate("ab")}, freq, end)


def by_day(frame, result, shift=0):
    """Actuals and then means, with each week spread over its seven days."""
    both = pd.concat([frame, result.forecast.rename(columns={"mean": "y"})])[["id", "date", "y"]]
    days = [both.assign(date=both["date"] + pd.Timedelta(days=day + shift)) for day in range(7)]
    return pd.concat(days).assign(y=lambda one: one["y"] / 7)


def assert_sums(found, days):
    assert len(found)
    for row in found.itertuples():
        own = days[(days["id"] == row.id) & days["date"].between(row.start, row.end)]
        assert row.mean == pytest.approx(own["y"].sum())


@pytest.mark.parametrize(
    ("freq", "end", "keys", "shift"),
    [
        ("W-MON", "2025-01-13", {}, 0),
        ("W-SUN", "2025-01-12", {"dated_by": "first_day"}, 0),
        ("W-SAT", "2025-01-18", {"dated_by": "last_day"}, -6),
    ],
)
def test_weeks_are_split_between_months_and_the_first_has_its_actuals(freq, end, keys, shift):
    frame = weekly(freq, end)
    result = run(frame, "drift", 12, 2, periods={"by": ["month", "quarter", "4-4-5"], **keys})
    found = result.periods
    assert_sums(found, by_day(frame, result, shift))
    months = found[(found["by"] == "month") & (found["id"] == "a")]
    assert months["period"].tolist() == ["2025-01", "2025-02", "2025-03"]
    past = by_day(frame, result, shift).query("id == 'a' and date >= '2025-01-01'")
    last = pd.Timestamp(end) + pd.Timedelta(days=6 + shift)
    np.testing.assert_allclose(months["actual"], [past["y"][past["date"] <= last].sum(), 0, 0])
    assert (np.diff(found[QUANTILES]) > 0).all()
    assert noted(result, "2025-04 ends after the horizon")


def test_a_months_interval_holds_the_true_sum_as_often_as_it_says():
    values = 100 + 10 * np.random.default_rng(0).normal(size=(600, 128))
    frame = table(dict(enumerate(values)), "W-MON", "2025-03-10")
    result = run(frame, "mean", 8, 3, data={"as_of": "2025-01-13"}, periods="month")
    found = result.periods.query("period == '2025-02'")
    truth = values[:, -7:-2] @ np.array([2, 7, 7, 7, 5]) / 7
    assert np.mean((found["q0.1"] <= truth) & (truth <= found["q0.9"])) == pytest.approx(
        0.8, abs=0.05
    )


@pytest.mark.parametrize("variation", ["nearest", "last"])
@pytest.mark.parametrize(("month", "weekday"), [(1, 0), (2, 6), (7, 3)])
def test_fiscal_years_end_where_pandas_says(variation, month, weekday):
    span = pd.Timestamp("2010-01-01"), pd.Timestamp("2030-01-01")
    starts = period_starts("fiscal_year", *span, month, weekday, variation)
    offset = pd.offsets.FY5253(
        weekday=(weekday - 1) % 7, startingMonth=(month - 2) % 12 + 1, variation=variation
    )
    ends = pd.DatetimeIndex(starts) - pd.Timedelta(days=1)
    assert ends.tolist() == pd.date_range(ends[0], ends[-1], freq=offset).tolist()


def test_the_retail_calendar_has_its_53rd_week_in_the_last_period():
    day = pd.Timestamp("2023-06-01")
    starts = period_starts("4-5-4", day, day, 2, 6, "nearest")["FY2024-P01":"FY2025-P01"]
    assert (starts.iloc[0], starts.iloc[-1]) == (
        pd.Timestamp("2023-01-29"),
        pd.Timestamp("2024-02-04"),
    )
    assert (starts.diff().dt.days[1:] // 7).tolist() == [4, 5, 4] * 3 + [4, 5, 5]


def test_actuals_keep_excluded_sales_and_stopped_series_so_that_totals_add_up():
    frame = table({name: np.full(80, 10.0) for name in "abc"}, "D", "2025-01-20")
    frame = frame[(frame["id"] != "c") | (frame["date"] <= "2025-01-03")]
    frame = frame.assign(out=(frame["id"] == "a") & (frame["date"] == "2025-01-10"))
    frame.loc[frame["out"], "y"] = 1
    result = run(
        frame, "naive", 14, data={"exclude": "out"}, periods="month", reconcile={"levels": [[]]}
    )
    assert result.periods["actual"].tolist() == [191, 200, 30, 421]
    np.testing.assert_allclose(result.periods["mean"], [301, 310, 30, 641])


def test_a_gap_in_the_month_so_far_is_estimated_and_noted():
    frame = table({"a": np.full(80, 10.0)}, "D", "2025-01-20").drop(index=75)
    result = run(frame, "naive", 14, periods="month")
    assert result.periods[["actual", "mean"]].values.tolist() == [[190, 310]]
    assert noted(result, "2025-01 lacks 1 value")


def test_months_sum_to_a_financial_year_and_predict_moves_on():
    frame = table({"a": np.arange(1.0, 49)}, "ME", "2024-12-31")
    result = run(frame[:-1], "naive", 6, periods={"by": "year", "year_starts": 4})
    assert result.periods[["period", "actual", "mean"]].values.tolist() == [
        ["FY2025", 348, 348 + 4 * 47]
    ]
    assert result.predict_in_full(frame).periods["mean"].tolist() == [396 + 3 * 48]
    assert result.predict_in_full(frame, horizon=1).periods.empty


@pytest.mark.parametrize(
    ("frame", "periods", "words"),
    [
        (weekly("W-SUN", "2025-01-12"), "month", "dated on Sundays"),
        (weekly(), "year", "none ends within the horizon"),
        (weekly(), "4-4-4", "periods.by.0: must be"),
        (weekly("MS", "2025-01-01"), "4-4-5", "made of weeks"),
        (weekly("QS", "2025-01-01"), "year", "too coarse"),
        (weekly().assign(date=[*range(120)] * 2), "month", "need dates"),
    ],
)
def test_bad_periods_are_refused(frame, periods, words):
    with pytest.raises(InputError, match=words):
        manycast.check(spec(periods=periods), frame)


@pytest.mark.parametrize("name", ["period", "start", "mean_"])
def test_the_report_has_the_periods_whatever_the_time_column_is_called(name, tmp_path):
    frame = weekly().rename(columns={"date": name})
    run(frame, "naive", 8, data={"time": name}, periods="month").save(tmp_path / "run")
    assert "2025-02 (month)" in (tmp_path / "run/report.html").read_text()


@pytest.mark.parametrize(("freq", "horizon"), [("SME", 5), ("bh", 400)])
def test_uneven_steps_are_summed_by_month(freq, horizon):
    dates = pd.date_range("2024-01-01", "2024-11-15 12:00", freq=freq)
    frame = pd.DataFrame({"id": "a", "date": dates, "y": seasonal(len(dates), season=8)})
    result = run(frame, "seasonal_naive", horizon, periods="month")
    both = pd.concat([frame.set_index("date")["y"], result.forecast.set_index("date")["mean"]])
    sums = result.periods.set_index("period")["mean"]
    for month in ("2024-11", "2024-12"):
        assert sums[month] == pytest.approx(both[month].sum())
