"""A planner's overrides: they hold, everything still adds up, and `monitor` scores them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import manycast
from manycast import InputError
from support import QUANTILES, direct, noted, run, seasonal, spec, table

LEVELS = {"levels": [[], ["store"], ["id"]]}
DATA = {"id": ["store", "id"]}
SIZES = {("n", "tea"): 10, ("n", "jam"): 30, ("s", "tea"): 20, ("s", "jam"): 40}


def sales(noise=0.0, end="2024-12-01", freq="MS"):
    frames = [
        table({item: seasonal(40, size, level=size, swing=0, noise=noise)}, freq, end).assign(
            store=store
        )
        for (store, item), size in SIZES.items()
    ]
    return pd.concat(frames, ignore_index=True)


def overridden(*entries, frame=None, **keys):
    entries = [{"reason": f"r{index}", **one} for index, one in enumerate(entries)]
    frame, keys = sales() if frame is None else frame, {"reconcile": LEVELS} | keys
    return run(frame, "naive", 3, data=DATA, overrides=entries, **keys)


def means(result, step=0, column="mean"):
    leaves = result.forecast.dropna(subset=["store", "id"]).groupby(["store", "id"]).nth(step)
    return leaves.set_index(["store", "id"])[column][list(SIZES)].round(9).tolist()


def assert_adds_up(frame, columns):
    leaves = frame[frame["level"] == "store/id"]
    for level, by in {"total": [], "store": ["store"], "id": ["id"]}.items():
        own = frame[frame["level"] == level].groupby([*by, "date"])[columns].sum()
        np.testing.assert_allclose(own, leaves.groupby([*by, "date"])[columns].sum(), atol=1e-9)


@pytest.mark.parametrize("reconcile", [LEVELS, None])
@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ([{"where": {"store": "n", "id": "tea"}, "set": 7}], [7, 30, 20, 40]),
        ([{"where": {"store": "n"}, "set": 80}], [20, 60, 20, 40]),
        ([{"add": 10}], [11, 33, 22, 44]),
        ([{"add": -500}], [0, 0, 0, 0]),
        ([{"where": {"id": "tea"}, "total": 180}], [20, 30, 40, 40]),
        (
            [{"where": {"id": "tea"}, "multiply": 2}, {"where": {"store": "s"}, "multiply": 0.5}],
            [20, 30, 20, 20],
        ),
        ([{"set": 230}, {"where": {"store": "n", "id": "tea"}, "set": 50}], [50, 60, 40, 80]),
        (
            [{"where": {"store": "s"}, "set": 0}, {"where": {"id": "jam"}, "multiply": 2}],
            [10, 60, 0, 0],
        ),
        ([{"where": {"store": "n"}, "multiply": 0}, {"set": 120}], [0, 0, 40, 80]),
    ],
)
def test_changes_are_spread_in_proportion(entries, expected, reconcile):
    result = overridden(*entries, reconcile=reconcile)
    assert means(result) == expected
    assert means(result, column="model_mean") == list(SIZES.values())


def test_only_the_named_dates_change_and_the_reason_stays_beside_them():
    result = overridden(
        {"where": {"store": "n"}, "from": "2025-02", "to": "2025-02", "multiply": 1.5}
    )
    assert [means(result, step) for step in range(3)] == [
        [10, 30, 20, 40],
        [15, 45, 20, 40],
        [10, 30, 20, 40],
    ]
    changed = result.forecast[result.forecast["mean"] != result.forecast["model_mean"]]
    assert changed["override"].tolist() == ["r0"] * 2 + ["through its parts"] * 4
    assert (result.forecast["override"] != "").sum() == 6
    assert result.overrides[["model_mean", "mean", "status"]].values.tolist() == [
        [40, 60, "applied"]
    ]
    assert noted(result, "1 override changed the forecast by +20 (+6.7%)")


@given(st.floats(0, 3), st.floats(0, 30), st.floats(30, 300), st.permutations(range(3)))
def test_whatever_their_order_the_sums_hold_and_all_adds_up(factor, leaf, store, order):
    entries = [
        {"where": {"id": "jam"}, "multiply": factor},
        {"where": {"store": "n", "id": "tea"}, "set": leaf},
        {"where": {"store": "n"}, "set": store},
    ]
    result = overridden(*(entries[index] for index in order), frame=sales(2))
    own = means(result)
    assert (own[0], own[0] + own[1]) == pytest.approx((leaf, store), abs=1e-6)
    assert_adds_up(result.forecast, ["mean"])
    assert (np.diff(result.forecast[QUANTILES], prepend=0) >= 0).all()


def test_quantiles_paths_periods_and_lead_times_follow():
    frame, entry = sales(2, "2024-12-29", "D"), {"where": {"store": "n"}, "multiply": 1.5}
    keys = {
        "reconcile": LEVELS | {"paths": 20, "temporal": "week", "week_starts": "Thu"},
        "lead_time": 2,
    }
    plain, result = (
        run(frame, "naive", 3, data=DATA, **keys),
        overridden(entry, frame=frame, **keys),
    )
    rows = result.forecast["store"] == "n"
    np.testing.assert_allclose(
        result.forecast[QUANTILES][rows], 1.5 * plain.forecast[QUANTILES][rows]
    )
    assert_adds_up(result.paths, [f"path{number}" for number in range(1, 21)])
    np.testing.assert_allclose(result.paths["path1"][rows], 1.5 * plain.paths["path1"][rows])
    ahead = result.forecast["mean"].to_numpy().reshape(-1, 3)
    np.testing.assert_allclose(
        result.temporal["mean"], result.temporal["observed"] + ahead.sum(axis=1)
    )
    np.testing.assert_allclose(result.lead_time["mean"], ahead[:, :2].sum(axis=1))


def test_a_total_counts_what_has_been_sold():
    entry = {"where": {"id": "tea"}, "from": "2024-11", "to": "2025-02", "total": 180}
    assert means(overridden(entry)) == [20, 30, 40, 40]


def test_overrides_outside_the_horizon_are_kept_but_not_applied():
    ended = {"where": {"id": "gone"}, "to": "2024-06", "set": 1}
    result = overridden(ended, {"from": "2025-04", "to": "2025-04", "set": 200})
    assert result.overrides["status"].tolist() == ["ended", "not begun"]
    assert means(result) == list(SIZES.values())
    later = result.predict_in_full(sales(end="2025-01-01"))
    assert means(later, 2) == [20, 60, 40, 80]


SHEET = pd.DataFrame(
    {
        "Store": ["n", None],
        "id": [None, "jam"],
        "From": pd.to_datetime(["2025-01-01", "2025-02-01"]),
        "To": pd.to_datetime(["2025-01-31", "2025-03-01"]),
        "Multiply": [1.5, None],
        "set": [None, 1400.5],
        "reason": ["=SUM(A1)", "Fête <b>"],
    }
)


@pytest.mark.parametrize("form", ["csv", "german", "xlsx", "parquet"])
def test_a_spreadsheet_gives_what_the_spec_does_and_a_saved_run_keeps_it(form, tmp_path):
    path = tmp_path / f"sheet.{'csv' if form == 'german' else form}"
    if form == "german":
        SHEET.to_csv(
            path, sep=";", decimal=",", date_format="%d.%m.%Y", index=False, encoding="cp1252"
        )
    else:
        getattr(SHEET, f"to_{'excel' if form == 'xlsx' else form}")(path, index=False)
    result = run(sales(), "naive", 3, data=DATA, overrides=str(path), reconcile=LEVELS)
    assert means(result) == [15, 45, 20, 40]
    assert means(result, 2) == pytest.approx([10, 1400.5 * 3 / 7, 20, 1400.5 * 4 / 7])
    result.save(tmp_path / "run")
    path.unlink()
    pd.testing.assert_frame_equal(manycast.load(tmp_path / "run").predict(sales()), result.forecast)
    page = (tmp_path / "run/report.html").read_text("utf-8")
    assert "Fête &lt;b&gt;" in page
    assert ",=SUM" not in (tmp_path / "run/forecast.csv").read_text("utf-8").replace('"', "")


def test_predict_takes_the_overrides_of_the_users_own_spec(cli, tmp_path):
    overridden({"multiply": 2}).save(tmp_path / "run")
    sales().to_csv("sales.csv", index=False)
    for line, factor in {
        "": 2,
        "overrides: []": 1,
        "overrides: {multiply: 3, reason: x}": 3,
    }.items():
        (tmp_path / "spec.yaml").write_text(f"data: {{path: sales.csv}}\nhorizon: 3\n{line}\n")
        assert cli("predict", "run", "--data", "spec.yaml", "--out", "f.csv").status == 0
        assert pd.read_csv("f.csv")["mean"][0] == pytest.approx(30 * factor)


@pytest.mark.parametrize("form", ["csv", "xlsx"])
def test_a_sheet_with_no_rows_changes_nothing(form, tmp_path):
    path = tmp_path / f"sheet.{form}"
    getattr(SHEET[:0], "to_csv" if form == "csv" else "to_excel")(path, index=False)
    assert means(run(sales(), "naive", 3, data=DATA, overrides=str(path))) == list(SIZES.values())


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("w,,,,5,,x", "sheet.csv, row 2: no series has store 'w'"),
        (
            "n,,,,5,,x\nn,,2025-02,,,2,y",
            "row 3: it conflicts with sheet.csv, row 2: they change the same",
        ),
        ("n,,,,5,,x\n,tea,,,5,,y", "row 3: it conflicts with .*row 2: each fixes part"),
        (
            "n,,,,5,,x\nn,tea,,,6,,y",
            "row 2: it conflicts with .*row 3: the parts that are fixed come to 6",
        ),
        ("n,,,,9,,x\nn,tea,,,1,,y\nn,jam,,,1,,z", "row 2: it conflicts .* come to 2"),
        ("n,,,,-5,,x", "row 2: .*never negative"),
        ("n,,,,5,2,x", "row 2: give one of"),
        ("n,,,,5,,", "row 2: reason: this key is required"),
        ("n,,,,lots,,x", "'set', row 2: 'lots'"),
        ("n,,,,,10%,x", "row 2: for 10% more, write 1.1"),
        ("n,,soon,,5,,x", "row 2.from: cannot read 'soon'"),
        ("n,,2025-03,2025-01,5,,x", "row 2: no step is dated"),
    ],
)
def test_bad_overrides_are_refused_by_their_row_before_any_fit(rows, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sheet.csv").write_text(f"store,id,from,to,set,multiply,reason\n{rows}\n")
    calls = []
    with pytest.raises(InputError, match=words):
        manycast.run(
            spec("custom", 3, data=DATA, overrides="sheet.csv"),
            sales(),
            plugins=[direct(lambda *given: calls.append(given))],
        )
    assert not calls


def test_a_misspelt_column_does_not_widen_an_override(tmp_path):
    (path := tmp_path / "sheet.csv").write_text("stor,set,reason\nn,5,x\n")
    with pytest.raises(InputError, match=r"'stor' has no meaning here. Did you mean 'store'"):
        run(sales(), data=DATA, overrides=str(path))


@pytest.mark.parametrize("later", [False, True])
def test_monitor_gives_the_value_that_each_stage_added(later, tmp_path):
    frame = sales(1)
    entries = [
        {"where": {"store": "n"}, "multiply": 2, "reason": "good"},
        {"where": {"store": "s", "id": "tea"}, "multiply": 9, "reason": "bad"},
    ]
    before = frame[frame["date"] < "2024-10"]
    result = run(before, "mean", 3, 3, data=DATA, overrides=entries, reconcile=LEVELS)
    frame.loc[(frame["store"] == "n") & (frame["date"] >= "2024-10"), "y"] *= 2
    result.forecast.to_csv(tmp_path / "f.csv", index=False)
    found = result.monitor(frame, tmp_path / "f.csv" if later else None)

    points = result.forecast.merge(frame, on=["store", "id", "date"])
    naive = frame.assign(date=frame["date"] + pd.DateOffset(years=1)).rename(columns={"y": "naive"})
    points = points.merge(naive, on=["store", "id", "date"])
    for scope, own in {"all points": points, **dict(list(points.groupby("override"))[1:])}.items():
        wape = [
            (own[one] - own["y"]).abs().sum() / own["y"].sum()
            for one in ("naive", "model_mean", "mean")
        ]
        stages = found.stages[found.stages["scope"] == scope]
        assert stages["stage"].tolist() == ["naive", "model", "override"]
        np.testing.assert_allclose(stages["wape"], wape)
        np.testing.assert_allclose(stages["value_added"][1:], -np.diff(wape))
    assert "'good' helped" in found.text
    assert "'bad' hurt" in found.text
    assert not found.retrain


def test_remarks_stray_spaces_and_a_spreadsheets_day_numbers_are_read(tmp_path):
    (path := tmp_path / "sheet.csv").write_text(
        "store,from,to,multiply,reason,Agreed by\n n ,45628,45629,2,x,the sales team\n"
    )
    result = run(sales(freq="D"), "naive", 3, data=DATA, overrides=str(path))
    assert [means(result, step)[0] for step in range(3)] == [20, 20, 10]


def test_an_override_with_no_end_still_holds_in_a_saved_run():
    result = overridden({"from": "2025-04", "multiply": 2}, reconcile=None)
    newer = result.predict(sales(end="2025-02-01"))
    assert newer.groupby("date")["mean"].sum().tolist() == [100, 200, 200]


@pytest.mark.parametrize(
    ("end", "horizon", "status"),
    [("2025-02-01", 3, "already exceeded"), ("2024-12-01", 2, "steps lacking")],
)
def test_a_total_that_can_no_longer_apply_does_not_stop_predict(end, horizon, status):
    result = overridden({"from": "2025-01", "to": "2025-03", "total": 150}, reconcile=None)
    newer = result.predict_in_full(sales(end=end), horizon=horizon)
    assert noted(newer, status)
    assert newer.forecast.groupby("date")["mean"].sum().tolist() == [100] * horizon


def test_a_months_total_is_refused_for_weeks_that_straddle_it():
    entry = {"from": "2024-12", "to": "2024-12", "total": 900}
    with pytest.raises(InputError, match="such as 2024-12-02 and 2024-12-30"):
        overridden(entry, frame=sales(end="2024-11-25", freq="W-MON"))


def test_a_column_of_a_sheet_that_picks_no_series_is_refused_unless_it_holds_remarks(tmp_path):
    def with_column(name):
        (tmp_path / "o.csv").write_text(f"{name},multiply,reason\nnorth,2,fair\n")
        return run(sales(), "naive", 1, data=DATA, overrides=str(tmp_path / "o.csv"))

    with pytest.raises(InputError, match="'region' has no meaning here"):
        with_column("region")
    for name in ("# region", "Entered by", "notes"):
        assert with_column(name).forecast["mean"].sum() == 200


def test_an_override_above_the_upper_bound_carries_the_order_with_it():
    keys = {"overrides": [{"multiply": 2, "reason": "fair"}], "lead_time": 3}
    result = run(sales(noise=1), "mean", 3, 2, data=DATA | {"bounds": [0, 45]}, **keys)
    assert (result.lead_time["q0.9"] > result.lead_time["mean"]).all()


def test_monitor_scores_an_override_of_a_new_product():
    launch = table({"new": [np.nan]}, end="2025-01-01").assign(store="n")
    entry = {"where": {"id": "new"}, "set": 500}
    result = overridden(entry, frame=pd.concat([sales(), launch]), reconcile=None)
    sold = table({"new": [500.0] * 3}, end="2025-03-01").assign(store="n")
    stages = result.monitor(pd.concat([sales(end="2025-03-01"), sold])).stages
    own = stages[stages["scope"] == "r0"].set_index("stage")
    assert own["mae"]["override"] == 0
    assert own["value_added"]["override"] > 0.9
