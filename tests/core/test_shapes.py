import numpy as np
import pandas as pd
import pytest

import manycast
from manycast import InputError
from reading import noted, points, points_of, read
from support import monthly, spec

LONG = monthly(3, 14)
BY_SERIES = LONG.pivot(index="date", columns="id", values="y").reset_index()
BY_DATE = LONG.pivot(index="id", columns="date", values="y").reset_index()


@pytest.mark.parametrize(
    ("frame", "data"),
    [
        (BY_SERIES, {}),
        (BY_SERIES.set_index("date"), {"shape": "series_columns", "id": "shop", "target": "y"}),
        (BY_SERIES.assign(other=1.0), {"target": ["s0", "s1", "s2"]}),
        (BY_SERIES.assign(Total=LONG.groupby("date")["y"].sum().to_numpy()), {}),
        (BY_DATE, {}),
        (BY_DATE.assign(Total=1.0, latitude=[1.5, 2.5, 3.5]), {}),
        (BY_DATE.rename(columns=lambda day: day if day == "id" else f"{day:%b-%y}"), {"id": "id"}),
        (pd.concat([BY_DATE, BY_DATE.sum().to_frame().T.assign(id="Grand Total")]), {}),
    ],
)
def test_a_wide_table_is_the_long_one(frame, data):
    assert points(read(frame, **data)) == points_of(LONG)


@pytest.mark.parametrize("frame", [BY_SERIES, BY_DATE])
def test_a_run_of_a_wide_table_predicts_from_another(frame, tmp_path):
    manycast.run(spec() | {"data": {}}, frame).save(tmp_path / "run")
    loaded = manycast.load(tmp_path / "run")
    pd.testing.assert_frame_equal(loaded.predict(frame), loaded.forecast)
    assert len(loaded.forecast) == 3 * 6


def test_a_run_reads_a_file_with_a_single_date_as_its_column(tmp_path):
    (tmp_path / "new.csv").write_text("id,2025-01-01\ns0,5\ns1,6\n")
    result = manycast.run(spec() | {"data": {}}, BY_DATE)
    assert list(result.on(tmp_path / "new.csv").history.values) == [5, 6]


def test_columns_of_unlike_numbers_are_not_taken_for_series():
    frame = BY_SERIES.assign(s1=[0, 1] * 7).rename(columns={"s1": "promo"})
    with pytest.raises(InputError, match="shape: series_columns"):
        read(frame)


def test_a_wide_tables_covariates_serve_every_series():
    frame = BY_SERIES.assign(promo=np.arange(14))
    data = read(frame[:12], frame[["date", "promo"]][12:], shape="series_columns", known="promo")
    np.testing.assert_array_equal(data.future.known["promo"], [[12, 13]] * 3)


def test_years_as_headers_and_a_header_that_is_nearly_a_date():
    frame = pd.DataFrame([["a", 1, 2, 3, 4]], columns=["name", 2020, 2021, 2022, 2023])
    assert points(read(frame, id="name")) == {("a", 2020 + i): 1 + i for i in range(4)}
    with pytest.raises(InputError, match="header '2024-13-01' is not a date"):
        read(BY_DATE.rename(columns={BY_DATE.columns[5]: "2024-13-01"}))
    for last in ("2024*", "2024 (H1)", "Jan-24"):
        with pytest.raises(InputError, match="is not a date like those beside it"):
            read(frame.assign(**{last: 5}))


def test_a_pivot_tables_labels_fill_down_and_only_true_totals_are_left_out():
    rows = [
        ["N", "Shell", 1],
        [None, "Total", 5],
        ["N Total", None, 6],
        ["S", "Esso", 2],
        [None, "BP", 7],
        ["S Total", None, 9],
        ["Grand Total", None, 15],
    ]
    frame = pd.DataFrame(
        [[*row, row[-1], row[-1]] for row in rows], columns=["area", "firm", 2020, 2021, 2022]
    )
    assert read(frame, id=["area", "firm"]).history.keys.to_numpy().tolist() == [
        ["N", "Shell"],
        ["N", "Total"],
        ["S", "BP"],
        ["S", "Esso"],
    ]


@pytest.mark.parametrize(
    ("freq", "rows", "parts"), [("MS", "%Y", "%b"), ("30min", "%d/%m/%Y", "%H:%M")]
)
def test_a_row_per_year_or_day_with_its_parts_as_columns_is_one_series(freq, rows, parts):
    times = pd.date_range("2020-01-13" if freq != "MS" else "2020", periods=96, freq=freq)
    long = pd.DataFrame(
        {"date": times.strftime(rows), "part": times.strftime(parts), "y": np.arange(96.0)}
    )
    frame = long.pivot(index="date", columns="part", values="y").reset_index()
    assert points(read(frame)) == {(time,): value for value, time in enumerate(times)}


def test_a_column_with_words_among_its_numbers_is_never_dropped():
    frame = BY_SERIES.assign(s2=["closed", 5] * 7)
    with pytest.raises(InputError, match="'closed' is not a number"):
        read(frame, shape="series_columns")
    assert read(frame, shape="series_columns", missing="closed").history.observed[2] == 7


def test_a_short_series_is_not_taken_for_repeats_of_a_long_one():
    frame = monthly(2, 60).rename(columns={"id": "item"}).drop(range(60, 115))
    assert len(read(frame).history) == 2
    with pytest.raises(InputError, match="cannot tell whether item"):
        read(frame, duplicates="sum")


@pytest.mark.parametrize(
    "foot",
    [
        [["Total", None, 5.0]],
        [[None, "Sum", 5.0], [None, "Source: tills, 2024", None]],
        [[None, None, LONG["y"].sum()]],
    ],
)
def test_totals_and_remarks_at_the_foot_are_left_out_with_a_note(foot):
    frame = pd.DataFrame([*LONG.astype({"date": str}).to_numpy(), *foot], columns=LONG.columns)
    data = read(frame)
    assert points(data) == points_of(LONG)
    assert noted(data, "Left out as a total: data row 43")


def test_a_last_row_that_only_lacks_its_date_is_no_total():
    frame = LONG.assign(date=LONG["date"].where(LONG.index < 41))
    with pytest.raises(InputError, match="data row 42: the time is empty"):
        read(frame)


def till(seed=0):
    rng = np.random.default_rng(seed)
    days = np.repeat(pd.date_range("2024-01-01", periods=42), 12)
    minutes = np.tile([480, 1_020, *rng.integers(480, 1_020, 10)], 42)
    columns = {
        "item": rng.choice([*"aaaaaab"], len(days)),
        "at": days + pd.to_timedelta(minutes, "min"),
    }
    return pd.DataFrame(columns | {"amount": rng.integers(1, 9, len(days))})


@pytest.mark.parametrize(
    ("frequency", "rule"), [("daily", "D"), ("weekly", "W-SUN"), ("W-SUN", "W-SAT")]
)
@pytest.mark.parametrize("duplicates", ["sum", "count"])
def test_transactions_are_summed_or_counted_to_the_frequency(frequency, rule, duplicates):
    frame = till()
    periods = frame["at"].dt.to_period(rule)
    expected = frame.groupby(["item", periods.dt.start_time])["amount"].agg(duplicates)
    whole = periods.dt.start_time.between("2024-01-01", "2024-02-10" if rule == "W-SAT" else "2025")
    expected = expected[expected.index.get_level_values(1).isin(periods[whole].dt.start_time)]
    data = read(frame, id="item", frequency=frequency, duplicates=duplicates, gaps="zero")
    assert {key: value for key, value in points(data).items() if value} == expected.to_dict()


def test_a_day_with_no_transaction_counts_zero_and_a_day_cut_short_is_left_out():
    frame = till().sort_values("at")[["item", "at"]][:-6]
    data = read(frame, id="item", frequency="daily", duplicates="count")
    assert (data.history.values == 0).any()
    assert data.history.calendar.label(data.history.origins[0]) == "2024-02-10"
    assert noted(data, "covers only part", "2024-02-11")


@pytest.mark.parametrize(("frequency", "first"), [("monthly", "2023-02-01"), ("ME", "2023-02-28")])
def test_days_summed_to_months_leave_out_the_half_months_and_mind_gaps(frequency, first):
    days = pd.date_range("2023-01-20", "2023-12-15")
    frame = pd.DataFrame({"date": days, "y": np.where(days == "2023-03-05", np.nan, 2)})
    frame = frame[~frame["date"].between("2023-06-01", "2023-06-10")]
    data = read(frame, frequency=frequency, duplicates="sum")
    expected = 2.0 * pd.period_range("2023-02", "2023-11", freq="M").days_in_month.to_numpy()
    expected[4] = np.nan
    np.testing.assert_allclose(data.history.values, expected)
    assert min(points(data)) == (pd.Timestamp(first),)
    assert noted(data, "covers only part")
    assert noted(data, "1 sum scaled up", "1 taken as unknown")


def test_a_run_of_transactions_predicts_from_newer_ones():
    data = {
        "id": "item",
        "time": "at",
        "target": "amount",
        "frequency": "daily",
        "duplicates": "sum",
    }
    result = manycast.run(spec(data=data | {"gaps": "zero"}), till())
    newer = till(1)
    last = newer[newer["at"] >= "2024-02-11"].groupby("item")["amount"].sum()
    assert result.predict(newer)["mean"][0] == last["a"]


def test_a_slip_in_an_id_is_mended_unless_both_spellings_share_a_time():
    frame = LONG.copy()
    frame.loc[[3, 20], "id"] = ["S0", " s1"]
    data = read(frame)
    assert points(data) == points_of(LONG)
    assert noted(data, "is taken for")
    data = read(LONG.replace("s1", "S0"))
    assert len(data.history) == 3
    assert noted(data, "so are two series")


def test_headers_match_the_spec_in_any_case_and_spacing():
    frame = LONG.set_axis([" ID", "Sale  Date ", "Y\u00a0"], axis=1)
    data = read(frame, id="id", time="sale_date", target="y")
    assert points(data) == points_of(LONG)
    assert list(data.history.keys) == ["id"]


def test_nixtlas_columns_need_no_spec():
    frame = LONG.set_axis(["unique_id", "ds", "y"], axis=1).assign(price=np.arange(42.0), note="x")
    assert points(read(frame)) == points_of(LONG)
