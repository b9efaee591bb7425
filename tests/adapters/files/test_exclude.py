"""`data.exclude`: marked values are neither learned from nor scored."""

import numpy as np
import pandas as pd
import pytest

import manycast
from manycast import InputError
from support import noted, of, run, seasonal, spec, table


def sales(out=20, length=200):
    """Two daily series. `a` has been out of stock for its last days."""
    frame = table({name: seasonal(length, i, 7, 600, 60, 15) for i, name in enumerate("ab")}, "D")
    frame["out"] = ((frame["id"] == "a") & (frame.groupby("id").cumcount() >= length - out)) * 1
    return frame.assign(y=frame["y"].where(frame["out"] == 0, 5))


@pytest.mark.parametrize("model", ["smoothing", "lightgbm", "pfn", "seasonal_naive", None])
def test_after_twenty_excluded_days_the_forecast_has_the_level_before_them(model):
    asked = spec(model, 14, data={"exclude": "out"})
    result = manycast.run(asked if model else asked | {"models": None}, sales())
    assert of(result.forecast, "a").mean() == pytest.approx(600, rel=0.03)
    assert result.forecast["date"].min() == pd.Timestamp("2024-12-02")


def test_a_column_a_range_and_empty_cells_give_one_forecast():
    frame = sales()
    blanked = frame.assign(y=frame["y"].where(frame["out"] == 0))
    expected = run(blanked, "smoothing", 7, data={"stopped_after": "never"}).forecast
    span = {"where": {"id": "a"}, "from": "2024-11-12", "to": "2024-12"}
    for source in (frame, blanked):
        for exclude in ("out", span, [span, "out"]):
            result = run(source, "smoothing", 7, data={"exclude": exclude})
            pd.testing.assert_frame_equal(result.forecast, expected)
            assert noted(result, "Excluded", "20 values of 1 series")


def test_a_lone_series_keeps_its_origin():
    frame = sales().query("id == 'a'")
    result = run(frame, "mean", 3, data={"exclude": "out"})
    assert result.forecast["date"].iloc[0] == pd.Timestamp("2024-12-02")
    assert result.forecast["mean"].iloc[0] == pytest.approx(frame["y"][frame["out"] == 0].mean())


def test_excluded_values_are_not_scored_in_the_backtest_or_by_monitor():
    frame = sales(out=3)
    result = run(frame, "naive", 7, folds=1, data={"exclude": "out"})
    rows = result.backtest.query("model == 'm'")
    assert rows["actual"].isna().sum() == 3
    mae = result.leaderboard.set_index("model")["mae"]["m"]
    assert mae == pytest.approx((rows["actual"] - rows["q0.5"]).abs().mean())
    earlier = run(frame[frame["date"] < "2024-11-25"], "naive", 7, data={"exclude": "out"})
    assert earlier.monitor(frame).scores["points"] == 14 - 3


@pytest.mark.parametrize(
    "marks",
    [(True, False), ("x", None), ("Yes", "no"), ("stock-out", ""), (0.5, 0), ("TRUE", "FALSE")],
)
def test_marks_as_people_write_them(marks, tmp_path):
    frame = sales()
    expected = run(frame, "mean", data={"exclude": "out"}).forecast["mean"]
    frame["out"] = np.where(frame["out"], *np.array(marks, object))
    frame.to_csv(tmp_path / "sales.csv", index=False)
    asked = {"data": {"path": str(tmp_path / "sales.csv"), "exclude": "out"}, "horizon": 6}
    found = manycast.run(asked | {"models": {"m": "mean"}}).forecast["mean"]
    np.testing.assert_allclose(found, expected)


def test_a_parquet_file_is_read_with_the_marking_column(tmp_path):
    sales().to_parquet(path := tmp_path / "sales.parquet")
    result = manycast.run(spec("naive", data={"path": str(path), "exclude": "out"}))
    assert of(result.forecast, "a").min() > 400


def test_a_mark_in_a_wide_table_holds_for_every_series():
    wide = sales(0).pivot(index="date", columns="id", values="y").reset_index()
    wide["shut"], wide.loc[199, ["a", "b"]] = wide.index == 199, 0
    data = {"time": "date", "shape": "series_columns", "exclude": "shut"}
    result = manycast.run({"data": data, "horizon": 1, "models": {"m": "naive"}}, wide)
    assert result.forecast["mean"].tolist() == wide.loc[198, ["a", "b"]].tolist()


def test_predict_applies_the_runs_exclusions_or_newer_ones():
    frame = sales()
    result = run(frame[frame["date"] < "2024-11"], "naive", data={"exclude": "out"})
    assert of(result.predict(frame), "a").min() > 400
    newer = {"where": {"id": "b"}, "from": "2024-12-01"}
    found = result.predict(frame, exclude=newer)
    assert (of(found, "a")[0], of(found, "b")[0]) == (5, of(frame, "b", "y")[-2])


def test_a_range_may_name_a_series_that_a_newer_table_lacks():
    frame, span = sales(), {"where": {"id": "a"}, "from": "2024-11-12"}
    result = run(frame, "naive", data={"exclude": span})
    assert noted(result.predict_in_full(frame.query("id == 'b'")), "Passed over", "'a'")


def test_a_total_is_forecast_at_its_demand():
    reconcile = {"levels": [[]]}
    result = run(sales(), "smoothing", 7, 2, data={"exclude": "out"}, reconcile=reconcile)
    total = result.forecast.query("level == 'total'")["mean"]
    assert total.mean() == pytest.approx(1200, rel=0.03)


@pytest.mark.parametrize(
    ("exclude", "words"),
    [
        ("outt", "no column 'outt'. Did you mean 'out'"),
        ("in_stock", "marks most rows"),
        ("state", r"'ok' in 'state' \(data row 1\)"),
        (
            {"where": {"id": "c"}, "from": "2024-11-01"},
            "data.exclude.0.where: no series has id 'c'",
        ),
        ({"where": {"id": "a"}}, "give `from`, `to` or both"),
        ({"from": "2024-11-05", "to": "2024-11-01"}, "no step is dated"),
        ({"form": "2024-11-05"}, "data.exclude.0.form: unknown key. Did you mean 'from'"),
        ({"from": "soon"}, "data.exclude.0.from: cannot read 'soon'"),
    ],
)
def test_bad_exclusions_are_refused(exclude, words):
    frame = sales()
    frame = frame.assign(in_stock=1 - frame["out"], state=np.where(frame["out"], "out", "ok"))
    with pytest.raises(InputError, match=words):
        manycast.check(spec(data={"exclude": exclude}), frame)
