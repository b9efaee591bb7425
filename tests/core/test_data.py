"""The rules by which a table becomes a panel."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import manycast
from manycast import InputError
from support import direct, monthly, noted, of, run, seasonal, spec, table


def seen_by_model(frame, horizon=2, **keys):
    calls = []

    def remember(history, future, task):
        calls.append((history, future))
        return np.zeros((len(history), future.horizon))

    able = dict.fromkeys(["known", "past", "static", "categories", "missing", "any_scale"], True)
    run(frame, "custom", horizon, plugins=[direct(remember, scope="global", **able)], **keys)
    return calls[-1]


@given(
    st.integers(0, 10**6),
    st.sampled_from(["MS", "QE", "W-WED", "D", "B", "h", "15min"]),
    st.sampled_from([None, "America/New_York"]),
)
def test_every_row_lands_on_its_series_and_time(seed, freq, zone):
    rng = np.random.default_rng(seed)
    times = pd.date_range("2024-03-01", periods=40, freq=freq, tz=zone)
    index = pd.MultiIndex.from_product([["b", "a", "10", "9"], times], names=["id", "date"])
    frame = pd.DataFrame(
        {"y": rng.normal(size=160), "x": rng.normal(size=160)}, index
    ).reset_index()
    kept = frame[(rng.random(160) < 0.85) | (frame["date"] == times[-1])]
    history, _ = seen_by_model(
        kept.sample(frac=1, random_state=seed), data={"gaps": "missing", "past": "x"}
    )
    for row, name in enumerate(history.keys["id"]):
        own = kept[kept["id"] == name].set_index("date")
        expected = own.reindex(times[times >= own.index[0]])
        np.testing.assert_array_equal(history.series(row), expected["y"])
        np.testing.assert_array_equal(history.past["x"][history.span(row)], expected["x"])
        assert list(history.calendar.times(history.ticks()[history.span(row)])) == list(
            expected.index
        )


@pytest.mark.parametrize(
    "convert",
    [
        lambda dates: dates.dt.date,
        lambda dates: dates.dt.to_period("M"),
        lambda dates: dates.astype("datetime64[s]"),
        lambda dates: dates.dt.tz_localize("Asia/Kolkata"),
    ],
)
def test_times_come_back_in_the_users_type(convert):
    frame = monthly(1, 30).assign(date=lambda rows: convert(rows["date"]))
    forecast = run(frame.head(24)).forecast
    pd.testing.assert_series_equal(forecast["date"], frame["date"].tail(6).reset_index(drop=True))


@pytest.mark.parametrize("dtype", ["int16", "Int64", "category", "string", "float64"])
def test_ids_come_back_in_the_users_type(dtype):
    frame = table({10: [1.0] * 4, 9: [2.0] * 4}).astype({"id": dtype})
    forecast = run(frame, horizon=1).forecast
    assert forecast["id"].dtype == frame["id"].dtype
    assert dict(zip(forecast["id"].astype(int), forecast["mean"], strict=True)) == {9: 2, 10: 1}


def test_an_empty_id_is_an_empty_string():
    frame = table({7: [1.0] * 4, 8: [2.0] * 4}).replace({"id": {8: np.nan}})
    assert list(run(frame, horizon=1).forecast["id"]) == ["", "7"]


def test_written_offsets_that_change_keep_days_local_and_hours_elapsed():
    for freq, expected in (("D", "2024-04-20 00:00:00"), ("h", "2024-03-31 05:00:00+00:00")):
        times = pd.date_range(
            "2024-03-30" if freq == "h" else "2024-03-21", periods=30, freq=freq, tz="Europe/Berlin"
        )
        frame = pd.DataFrame({"id": "a", "date": times.astype(str), "y": 1.0})
        assert str(run(frame, horizon=1).forecast["date"][0]) == expected


def sales():
    return table({"a": [5, np.nan, 3, 4, 2, 6, 1, 2], "b": [1.0] * 8}, "D").drop(index=[3, 4, 15])


def test_many_absent_rows_and_no_zeros_is_a_question():
    with pytest.raises(InputError, match=r"data.gaps: .*13% .*`gaps: zero`.*`gaps: missing`"):
        run(sales())


def test_zero_fills_absent_rows_to_the_origin_but_not_empty_cells():
    history, _ = seen_by_model(sales(), data={"gaps": "zero"})
    np.testing.assert_array_equal(history.series(0), [5, np.nan, 3, 0, 0, 6, 1, 2])
    np.testing.assert_array_equal(history.series(1), [1] * 7 + [0])


def test_absent_rows_are_missing_where_the_data_records_its_zeros():
    history, _ = seen_by_model(sales().replace({"y": {6: 0}}))
    np.testing.assert_array_equal(history.series(0), [5, np.nan, 3, np.nan, np.nan, 0, 1, 2])


def test_known_columns_do_not_give_away_the_days_without_sales():
    frame = table({"a": np.arange(1.0, 11), "b": np.ones(10)}, "D")
    frame["holiday"] = (frame["date"].dt.day == 25) * 1.0
    frame["price"] = np.where(frame["id"] == "a", 3.0, 4.0)
    frame.loc[frame["date"] > "2024-11-29", "y"] = np.nan
    data = {"gaps": "zero", "known": ["holiday", "price"]}
    history, _ = seen_by_model(frame.drop(index=[3, 4]), data=data)
    np.testing.assert_array_equal(history.known["price"][:8], 3)
    np.testing.assert_array_equal(history.known["holiday"][:8], frame["holiday"][:8])


def ragged():
    ends = {"a": "2024-12-01", "b": "2024-10-01", "c": "2020-03-01"}
    return pd.concat([table({name: seasonal(30)}, end=end) for name, end in ends.items()])


def test_series_that_mostly_end_apart_is_a_question():
    with pytest.raises(InputError, match=r"data.origin: only 1 of 3 series reach .*2024-12-01"):
        run(ragged())


def test_a_shared_origin_forecasts_the_silent_and_lists_the_stopped():
    result = run(ragged(), horizon=1, data={"origin": "shared"})
    assert result.forecast[["id", "date"]].astype(str).to_numpy().tolist() == [
        ["a", "2025-01-01"],
        ["b", "2025-01-01"],
    ]
    assert result.series.iloc[2].tolist() == ["c", "stopped", "", "last observed at 2020-03-01"]


@pytest.mark.parametrize(
    ("silence", "horizon", "stopped"), [(12, 3, False), (13, 3, True), (13, 13, False)]
)
def test_a_series_stops_after_longer_than_both_horizon_and_season(silence, horizon, stopped):
    frame = monthly(3)
    result = run(frame.iloc[:-silence], horizon=horizon)
    assert ("s2" not in set(result.forecast["id"])) == stopped


def test_own_origins_forecast_each_series_from_its_end_on_its_own_weekday():
    frame = pd.concat(
        [
            table({"a": np.ones(9)}, "W-MON", "2024-01-01"),
            table({"b": np.ones(9)}, "W-THU", "2020-01-02"),
        ]
    )
    forecast = run(frame, horizon=1, data={"origin": "own"}).forecast
    assert list(forecast["date"].dt.date) == [dt.date(2024, 1, 8), dt.date(2020, 1, 9)]
    with pytest.raises(InputError, match="origin: own"):
        run(frame)


@pytest.mark.parametrize(
    ("rule", "expected"), [("sum", [4, 2, np.nan, 3]), ("mean", [2, 2, np.nan, 3])]
)
def test_duplicates_are_summed_or_averaged_on_request(rule, expected):
    frame = pd.concat([table({"a": [1, 2, np.nan, 3]}), table({"a": [3, np.nan, np.nan, np.nan]})])
    history, _ = seen_by_model(frame, data={"duplicates": rule})
    np.testing.assert_array_equal(history.values, expected)


@pytest.mark.parametrize(
    ("freq", "shift"), [("MS", "3D"), ("W-MON", "1D"), ("h", "30min"), ("h", "7min"), ("D", "5h")]
)
def test_a_stray_time_is_named(freq, shift):
    frame = table({"a": np.ones(30)}, freq)
    frame.loc[12, "date"] += pd.Timedelta(shift)
    with pytest.raises(InputError, match=f"id='a' has a row at {frame['date'][12].date()}"):
        run(frame, data={"gaps": "missing"})


def test_a_mistyped_year_in_minute_data_does_not_fill_memory():
    frame = table({"a": np.zeros(100)}, "min")
    frame.loc[0, "date"] = pd.Timestamp("1824-12-01")
    with pytest.raises(InputError, match=r"1824-12-01.*mistyped date"):
        run(frame)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("y", "12,5", r"'y', data row 4: '12,5' is not a number"),
        ("date", "03/04/2024", r"'date', data row 4: '03/04/2024' is not a time"),
        ("date", None, r"'date', data row 4: the time is empty"),
        ("price", "free", r"'price', data row 4: 'free'.*categorical: \[price\]"),
    ],
)
def test_a_bad_cell_is_named(column, value, message):
    frame = monthly(1, 12).assign(price=np.arange(12)).astype(str)
    frame.loc[3, column] = value
    with pytest.raises(InputError, match=message):
        run(frame, data={"past": "price"})


def test_numbers_can_be_declared_labels_and_na_is_a_label_among_labels():
    frame = monthly(2, 4).assign(code=[1] * 4 + [20] * 4, country=["NA"] * 4 + ["DE"] * 4)
    history, _ = seen_by_model(frame, data={"static": ["code", "country"], "categorical": "code"})
    assert history.categories == {"code": ("1", "20"), "country": ("DE", "NA")}
    np.testing.assert_array_equal(history.static["country"], [1, 0])


def test_a_future_table_is_matched_by_id_and_time_and_replaces_trailing_rows():
    frame = table({1: [1, 2, 3, np.nan, np.nan], 2: [4, 5, 6, np.nan, np.nan]}).assign(price=1.0)
    plan = pd.DataFrame(
        {
            "price": [7, 8, 9],
            "id": ["2", "1", "1"],
            "date": ["2024-12-01", "2024-11-01", "2024-10-01"],
        }
    )
    history, future = seen_by_model(frame, data={"known": "price"}, future=plan)
    np.testing.assert_array_equal(future.known["price"], [[8, 1], [1, 7]])
    np.testing.assert_array_equal(history.known["price"], 1)


def test_a_new_product_is_forecast_from_its_peers():
    frame = pd.concat([monthly(), table({"new": [np.nan] * 6}, end="2025-06-01")])
    result = run(frame)
    assert 100 < of(result.forecast, "new")[0] < 160
    assert of(result.forecast, "new", "q0.9")[0] - of(result.forecast, "new", "q0.1")[0] > 50
    assert result.series.set_index("id").loc["new", "status"] == "new"


@pytest.mark.parametrize("name", ["mean", "q0.5"])
def test_a_column_with_an_output_name_is_refused(name):
    with pytest.raises(InputError, match=f"its own column '{name}'"):
        run(monthly().rename(columns={"id": name}), data={"id": name})


def test_an_id_named_like_a_backtest_column_keeps_its_name():
    result = run(monthly().rename(columns={"id": "model"}), folds=1, data={"id": "model"})
    assert set(result.backtest["model"]) == {"s0", "s1", "s2", "s3"}
    assert set(result.backtest["_model"]) == {"m", "seasonal_naive"}


def plain(frame, **data):
    return manycast.run(spec() | {"data": data}, frame)


def test_plain_columns_need_no_naming():
    frame = monthly().rename(columns={"id": "shop", "y": "units", "date": "month"})
    result = plain(frame.assign(comment="x", blank=np.nan))
    assert (result.spec.data.id, result.spec.data.time, result.spec.data.target) == (
        ("shop",),
        "month",
        "units",
    )
    assert noted(result, "Not used: 'comment'")
    one = plain(monthly(1).set_index("date").rename_axis(None)[["y"]])
    assert list(one.forecast) == ["time", "mean", "q0.1", "q0.5", "q0.9"]


def test_unclear_columns_are_a_question():
    frame = monthly().rename(columns={"y": "units"})
    with pytest.raises(InputError, match=r"data.target: .*units, price.*--target"):
        plain(frame.assign(price=1.0))
    with pytest.raises(InputError, match=r"data.id: .*shop.*--id"):
        plain(frame.assign(shop=frame.pop("id").str[1].astype(int)), target="units")
    with pytest.raises(InputError, match=r"data.target: the table has no column 'unit'.*'units'"):
        plain(frame, target="unit")


def test_the_users_frame_is_left_as_it_was():
    frame = sales().assign(x=np.inf)
    before = frame.copy()
    run(frame, data={"gaps": "zero", "past": "x"})
    pd.testing.assert_frame_equal(frame, before)


def sparse_sales():
    """Counts with a price, and the same with the days without sales left out."""
    rng = np.random.default_rng(0)
    full = table({name: np.append(1, rng.poisson(0.5, 102)) for name in "ab"}, "D")
    full["price"] = rng.uniform(1, 2, len(full))
    full["y"] = full["y"].where(full["date"] < "2024-11-29")
    full.loc[full["date"] == "2024-11-28", "y"] = 2
    return full, full[full["y"] != 0]


def test_a_plan_that_covers_the_past_supplies_covariates_and_absent_rows_stay_zero():
    full, sold = sparse_sales()
    plan = full.drop(columns="y")
    history, _ = seen_by_model(
        sold.dropna(), 3, data={"gaps": "zero", "known": "price"}, future=plan
    )
    np.testing.assert_array_equal(history.values, full.dropna()["y"])
    np.testing.assert_array_equal(history.known["price"], full.dropna()["price"])
    with pytest.raises(InputError, match=r"data\.gaps"):
        run(sold.dropna(), horizon=3, data={"known": "price"}, future=plan)


def test_a_known_column_whose_changes_would_mark_the_sales_is_refused():
    with pytest.raises(InputError, match=r"'price' is unknown for the rows.*future table"):
        run(sparse_sales()[1], horizon=3, data={"gaps": "zero", "known": "price"})


def test_twelve_numbers_such_as_202401_are_a_question():
    frame = table({"a": np.ones(12)})
    frame["date"] = frame["date"].dt.strftime("%Y%m")
    with pytest.raises(InputError, match="a month, a week or a plain step"):
        run(frame)
    assert run(frame, data={"frequency": 1}).forecast["date"][0] == 202413
    assert run(frame, data={"frequency": "monthly"}).forecast["date"][0] == pd.Timestamp("2025")


@pytest.mark.parametrize("form", ["{:,}", "${}", "{},5", "{}%"])
def test_formatted_numbers_are_not_mistaken_for_labels(form):
    frame = monthly(1, 12).rename(columns={"y": "store"})
    frame["sales"] = [form.format(1200 + row) for row in range(12)]
    with pytest.raises(InputError, match="cannot tell which column is the target"):
        plain(frame)
    assert not plain(frame, target="store", past="sales", decimal=".").spec.data.categorical


@pytest.mark.parametrize("gaps", [None, "zero"])
def test_a_mistyped_year_does_not_become_the_origin(gaps):
    frame = table({"a": np.arange(60) % 3, "b": np.arange(60) % 3}, "D")
    frame.loc[58, "date"] += pd.DateOffset(years=1)
    with pytest.raises(InputError, match=r"stops at 2024-12-01, except for .*'a' at 2025-11-30"):
        run(frame, data={"gaps": gaps})


def test_weekly_rows_are_not_sparse_daily_ones():
    weekly = table({"a": np.arange(30) % 3}, "W")
    with pytest.raises(InputError, match="contradicts the data, which is weekly"):
        run(weekly, data={"frequency": "daily", "gaps": "zero"})
    with pytest.raises(InputError, match="is weekly, but the run's data was daily"):
        run(table({"a": np.ones(30)}, "D")).predict(weekly)


def test_closed_days_and_hours_are_not_forecast_as_open():
    days = table({"a": np.arange(100) % 3}, "B")
    saturday = table({"a": [1]}, "D", "2024-10-05")
    with pytest.raises(InputError, match=r"a row at 2024-10-05.*frequency: daily"):
        run(pd.concat([days, saturday]))
    hours = table({"a": np.arange(240) % 5}, "h")
    with pytest.raises(InputError, match="15 of the 24 steps of the season never have a row"):
        run(hours[hours["date"].dt.hour.between(9, 17)])


def test_a_corrected_row_is_a_duplicate_and_not_a_second_series():
    frame = monthly(1).drop(columns="id").assign(remark="x")
    with pytest.raises(InputError, match=r"data\.duplicates"):
        plain(pd.concat([frame, frame.tail(1).assign(remark="corrected")]))


def test_dates_with_offsets_can_be_predicted_after_a_clock_change():
    times = pd.date_range("2024-02-01", "2024-04-20", tz="Europe/Berlin")
    frame = pd.DataFrame({"id": "a", "date": times.astype(str), "y": 1.0})
    assert run(frame.head(40)).predict(frame)["date"][0] == pd.Timestamp("2024-04-21")


def test_ids_of_mixed_types_become_text_and_whole_numbers_survive_a_text_plan(tmp_path):
    mixed = run(table({1: [1.0, 2], "a": [3.0, 4]}), horizon=1)
    mixed.save(tmp_path / "run")
    assert list(mixed.forecast["id"]) == ["1", "a"]
    plan = table({"2": [np.nan]}, end="2025-01-01")
    forecast = run(table({1: [1.0, 2]}).astype({"id": "int32"}), horizon=1, future=plan).forecast
    pd.testing.assert_series_equal(forecast["id"], pd.Series([1, 2], dtype="int32", name="id"))


def test_a_series_of_the_run_that_only_the_plan_mentions_is_not_a_new_product():
    frame = monthly(2)
    plan = table({"s0": np.zeros(6), "s1": np.zeros(6)}, end="2025-06-01")
    prediction = run(frame).predict_in_full(frame[frame["id"] == "s0"], plan)
    assert set(prediction.forecast["id"]) == {"s0"}
    assert prediction.series["note"][1] == "no value in this table"


@pytest.mark.parametrize("columns", [["store", "region"], ["region", "store"]])
def test_an_id_is_preferred_to_an_attribute_that_tells_the_same_series_apart(columns):
    dates = pd.date_range("2024-01-01", periods=20)
    shops = pd.DataFrame({"store": ["hill", "harbour"], "region": ["north", "south"]})[columns]
    frame = shops.merge(pd.DataFrame({"date": dates, "y": np.arange(20.0)}), how="cross")
    assert manycast.read({"horizon": 2}, frame).spec.data.id == ("store",)
