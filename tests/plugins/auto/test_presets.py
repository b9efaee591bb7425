import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import manycast
from manycast import InputError, Panel, Task
from manycast_auto import presets
from support import EVERY_BACKEND, seasonal, table


def default(frame, horizon=6, **keys):
    return manycast.run({"horizon": horizon, "executor": {"workers": 0}, **keys}, frame)


def chosen(preset, series, length, horizon=6, sparse=False):
    rng = np.random.default_rng(0)
    history = Panel.of(rng.poisson(0.5 if sparse else 50, (series, length)))
    return preset(history, Task(horizon, seasons=(12,)))


def test_the_default_is_a_calibrated_blend_whose_saved_spec_gives_it_again(tmp_path):
    frame = table({i: seasonal(72, i, noise=3) + i * np.arange(72) / 9 for i in range(8)})
    result = default(frame)
    scores = result.leaderboard.set_index("model")["sql"]
    assert scores["blend"] < 0.8 * scores["seasonal_naive"]
    assert result.spec.models["blend"].calibrate
    result.save(tmp_path / "run")
    assert "preset" not in (tmp_path / "run/model/spec.yaml").read_text()
    again = manycast.run(tmp_path / "run/model/spec.yaml", frame)
    pd.testing.assert_frame_equal(again.forecast, result.forecast)


@pytest.mark.parametrize("length", [2, 5, 7, 8, 9, 13, 20])
def test_the_default_forecasts_one_short_series(length):
    forecast = default(table({"a": seasonal(length, swing=0)})).forecast
    assert_allclose(forecast["mean"], 100, atol=8)
    assert (forecast["q0.9"] > forecast["q0.1"]).all()


@pytest.mark.parametrize(
    ("preset", "shape", "members", "backtest"),
    [
        (presets.default, (1, 40), "ets theta pfn", {"folds": 1}),
        (presets.default, (4, 100), "ets theta pfn", {"folds": 3}),
        (presets.default, (1, 5_000), "pfn network", {"folds": 12, "mode": "no-refit"}),
        (presets.default, (500, 100), "ets pfn", {"folds": 2, "mode": "no-refit"}),
        (presets.default, (2_000, 100), "ets pfn network trees", {"folds": 2, "mode": "no-refit"}),
        (
            presets.default,
            (100, 300, 6, True),
            "pfn network trees",
            {"folds": 2, "mode": "no-refit"},
        ),
        (presets.fast, (500, 40), "ets pfn", {"folds": 1}),
        (presets.fast, (500, 40, 6, True), "pfn trees", {"folds": 1}),
    ],
)
def test_members_and_folds_follow_the_shape_of_the_data(preset, shape, members, backtest):
    choice = chosen(preset, *shape)
    assert (choice.models["blend"]["members"], choice.backtest) == (members.split(), backtest)


def test_a_backtest_in_the_spec_overrides_the_presets():
    result = default(table({"a": seasonal(40)}), 3, backtest={"folds": 5})
    assert result.backtest["fold"].nunique() == 5


@EVERY_BACKEND
def test_best_averages_the_defaults_own_blend_with_chronos():
    usual, best = (chosen(preset, 500, 50) for preset in (presets.default, presets.best))
    assert best.models["default"] == usual.models["blend"]
    assert list(best.models)[-1] == "blend"
    assert best.models["blend"]["members"] == ["default", "chronos"]
    large = chosen(presets.best, 20_001, 10)
    assert "chronos" not in large.models
    assert "leaves out `chronos`" in large.notes[0]


def test_best_names_what_to_install(monkeypatch):
    monkeypatch.setattr(presets, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r'needs chronos.*pip install "\.\[chronos'):
        chosen(presets.best, 1, 40)


@pytest.mark.parametrize(("series", "length"), [(1, 150), (21, 145)])
def test_a_promotion_of_a_quarter_survives_the_blend_and_moves_no_earlier_step(series, length):
    rng = np.random.default_rng(0)
    flag = 1.0 * (rng.random((series, length + 4)) < 0.15)
    flag[:, -4:] = 0
    level = np.geomspace(20, 2_000, series)[:, None] * seasonal(length + 4, season=7, noise=0) / 100
    level *= np.linspace(1, 2, length + 4)
    values = level * (1 + 0.25 * flag) * rng.normal(1, 0.04, flag.shape)
    values[:, -4:] = np.nan
    frame = table(dict(enumerate(values)), "D").assign(sale=flag.ravel())
    data = {"id": "id", "time": "date", "target": "y", "known": "sale"}
    result = default(frame, 4, data=data, backtest={"folds": 1})
    planned = frame.assign(sale=frame["sale"].mask(frame["date"] == frame["date"].max(), 1))
    lift = (result.predict(planned)["mean"] / result.forecast["mean"]).to_numpy().reshape(-1, 4)
    assert 1.21 < lift[:, 3].mean() < 1.29
    assert_allclose(lift[:, :3], 1, atol=0.02)


def test_zeros_and_a_return_that_arrive_later_are_taken_as_they_are():
    sale = 1.0 * (np.arange(64) % 5 == 0)
    frame = table({"a": np.append(seasonal(60) * (1 + sale[:60] / 4), [np.nan] * 4)})
    data = {"id": "id", "time": "date", "target": "y", "known": "sale"}
    result = default(frame.assign(sale=sale), 4, data=data)
    frame.loc[48:59, "y"], frame.loc[3, "y"] = 0, -1
    assert result.predict(frame.assign(sale=0.0))["mean"].abs().max() < 20


def test_a_large_table_gets_one_fold_and_no_slow_member_and_is_told_so(monkeypatch):
    monkeypatch.setattr(presets, "_MOST_SMOOTHED", 1_500_000)
    usual, large = (chosen(presets.default, series, 30, horizon=2) for series in (40_000, 50_001))
    assert ("ets" in usual.models, usual.backtest["folds"], usual.notes) == (True, 2, [])
    assert large.backtest == {"folds": 1}
    assert (
        large.models["blend"]["members"] == list(large.models)[:-1] == ["pfn", "network", "trees"]
    )
    assert "leaves out `smoothing`, which is slow on 50,001 series" in large.notes[0]
    assert "one fold" in large.notes[1]


def test_a_new_product_with_one_sale_is_forecast_by_its_peers():
    # The peers differ only by noise, so one high value says nothing of a product's level.
    peers = {i: seasonal(20 + i, i, swing=0, noise=20) for i in range(30)}
    forecast = default(table(peers | {99: [150.0]}), 3, backtest={"folds": 0}).forecast
    assert_allclose(forecast.loc[forecast["id"] == 99, "mean"], 100, rtol=0.2)


def test_the_defaults_intervals_follow_a_series_that_grows_restless_after_the_fit():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(8, 150)) * np.where(np.arange(150) < 120, 1, 4)
    frame = table(dict(enumerate(100 + noise)))
    run = default(frame.groupby("id").head(120), 4, backtest={"folds": 1})
    forecast = run.predict(frame)
    assert_allclose((forecast["q0.9"] - forecast["q0.1"]).mean(), 2 * 1.28 * 4, rtol=0.2)


@pytest.mark.parametrize("hours", [30, 120])
def test_the_default_forecasts_less_than_a_week_of_hours(hours):
    frame = table({"a": seasonal(hours, season=24, swing=2)}, "h")
    assert_allclose(default(frame, 12).forecast["mean"], 100, atol=5)
