"""Ordinary series that are awkward: by their ids, length, level or values."""

import numpy as np
import pandas as pd
import pytest

from manycast import InputError
from support import QUANTILES, direct, monthly, noted, of, run, seasonal, table, width


def test_a_repeated_date_is_refused_before_any_fit():
    frame = monthly(120, 24)
    fits = []
    spy = direct(lambda *arguments: fits.append(arguments))
    with pytest.raises(InputError, match=r"id='s119' at 2024-10-01.*duplicates: sum"):
        run(pd.concat([frame, frame.iloc[[-3]]]), "custom", plugins=[spy])
    assert not fits


def test_ids_stay_distinct_and_come_back_as_typed(cli, tmp_path):
    ids = [("007", "NA"), ("7", "NA"), ("a/b", "c"), ("a", "b/c"), ("", "None"), ("1e3", "null")]
    rows = [f"{a},{b},2024-0{m}-01,{10 * i}" for i, (a, b) in enumerate(ids) for m in range(1, 5)]
    (tmp_path / "t.csv").write_text("\n".join(["item,country,date,y", *rows]))
    (tmp_path / "s.yaml").write_text(
        "data: {path: t.csv, id: [item, country]}\nhorizon: 1\nmodels: {m: naive}"
    )
    assert cli("run", "s.yaml", "--out", "run").status == 0
    as_text = pd.read_csv("run/forecast.csv", dtype={"item": str, "country": str}, na_filter=False)
    for forecast in (pd.read_parquet("run/forecast.parquet"), as_text):
        found = dict(zip(zip(forecast["item"], forecast["country"]), forecast["mean"]))  # noqa: B905
        assert found == {key: 10 * i for i, key in enumerate(ids)}


def test_short_series_are_all_forecast_with_wide_intervals(model):
    lengths = {"long": 60, "five": 5, "two": 2, "one": 1}
    result = run(table({k: seasonal(n, n, swing=3) for k, n in lengths.items()}), model, folds=2)
    forecast = result.forecast
    assert forecast.groupby("id").size().to_dict() == dict.fromkeys(lengths, 6)
    np.testing.assert_allclose(forecast["mean"], 100, atol=20)
    for name in ("five", "two", "one"):
        assert (width(forecast, name) > 1.5 * width(forecast, "long")).all()
    series = result.series.set_index("id")
    assert series.loc["long", "status"] == "ok"
    if model != "seasonal_naive":
        assert series.loc["one", "status"] == "fallback"
        assert "fell back to seasonal_naive (too short)" in series.loc["one", "note"]
        assert noted(result, "of 4 series used seasonal_naive", "too short")


def test_flat_series_stay_flat(model):
    frame = table({"zeros": np.zeros(48), "sevens": np.full(48, 7.0), "ordinary": seasonal(48)})
    result = run(frame, model, folds=2)
    for column in ["mean", *QUANTILES]:
        np.testing.assert_array_equal(of(result.forecast, "zeros", column), 0)
        np.testing.assert_array_equal(of(result.forecast, "sevens", column), 7)
    # The delivered model has no interval on its difference from itself.
    scores = result.leaderboard.drop(columns=["difference_low", "difference_high"])
    assert np.isfinite(scores.select_dtypes("number")).all(axis=None)
    assert all(np.isfinite(list(shares.values())).all() for shares in result.weights.values())


def test_impossible_folds_are_left_out_and_counted(model):
    frame = table({"long": 1000 + seasonal(80), "short": seasonal(15, 1)})
    result = run(frame, model, 5, folds=4)
    assert noted(result, "2 of 8 series-folds")
    rows = result.backtest.merge(frame, on=["id", "date"], validate="m:1")
    assert len(rows) == len(result.backtest)
    np.testing.assert_array_equal(rows["actual"], rows["y"])
    assert rows.groupby("id")["fold"].unique().map(list).to_dict() == {
        "long": [1, 2, 3, 4],
        "short": [3, 4],
    }
    assert (rows["mean"] > 600).equals(rows["id"] == "long")


@pytest.mark.parametrize(("factor", "shift"), [(1, 1e9), (1e-6, 0)])
def test_season_and_width_survive_extreme_levels(model, factor, shift):
    values = seasonal(72, noise=2)
    plain = run(table({"a": values}), model, 12).forecast
    moved = run(table({"a": values * factor + shift}), model, 12).forecast
    restored = (of(moved, "a") - shift) / factor
    np.testing.assert_allclose(restored, seasonal(12, noise=0, start=72), atol=6)
    assert np.corrcoef(restored, of(plain, "a"))[0, 1] > 0.97
    assert 0.7 < width(moved, "a").mean() / factor / width(plain, "a").mean() < 1.4


def test_an_infinite_value_is_named_and_harms_nothing(model):
    frame = monthly()
    spoiled, blank = frame.copy(), frame.copy()
    spoiled.loc[100, "y"], blank.loc[100, "y"] = np.inf, np.nan
    result = run(spoiled, model)
    assert noted(result, "infinite", "id='s1' at 2023-05-01")
    pd.testing.assert_frame_equal(result.forecast, run(blank, model).forecast)
    np.testing.assert_allclose(
        of(result.forecast, "s2"), of(run(frame, model).forecast, "s2"), rtol=0.02
    )


def test_sparse_counts_falling_to_zero_are_never_negative_or_crossing(model):
    rng = np.random.default_rng(0)
    frame = table({f"s{i}": rng.poisson(np.linspace(6, -1, 48).clip(0)) for i in range(6)})
    levels = [0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99]
    result = run(frame, model, folds=2, quantiles=levels)
    for rows in (result.forecast, result.backtest):
        bands = rows[[f"q{level}" for level in levels]].to_numpy()
        assert (bands >= 0).all()
        assert (rows["mean"] >= 0).all()
        assert (np.diff(bands) >= 0).all()


def test_poisson_counts_have_a_median_of_zero_and_their_rate_as_mean(count_model):
    rng = np.random.default_rng(29)
    frame = table({f"s{i}": rng.poisson(0.3, 120) for i in range(200)}, freq="D")
    forecast = run(frame, count_model, 7, folds=int("blend" in count_model)).forecast
    assert (forecast["q0.5"] == 0).mean() > 0.99
    assert forecast["mean"].mean() == pytest.approx(0.3, abs=0.04)
    assert forecast["q0.9"].median() == pytest.approx(1, abs=0.25)


def test_arima_forecasts_a_random_walk_that_leaves_it_nothing_to_estimate():
    walk = 100 + np.random.default_rng(1).normal(size=80).cumsum()
    result = run(table({"a": walk}), "statsforecast.AutoARIMA", data={"seasons": 1})
    assert list(result.series["status"]) == ["ok"]
    np.testing.assert_allclose(result.forecast["mean"], walk[-1])


@pytest.mark.parametrize("model", ["lightgbm", "linear"])
@pytest.mark.parametrize("seed", range(3))
def test_a_launch_after_a_long_flat_run_is_not_a_trend(model, seed):
    values = np.append(np.zeros(90), np.random.default_rng(seed).poisson(20, 10))
    forecast = run(table({"a": values}, "D"), model, 7).forecast
    assert forecast["mean"].mean() == pytest.approx(values[-10:].mean(), rel=0.25)
