"""Every strategy, on processes whose right forecast is known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from manycast import Future, InputError, Panel, Task
from manycast_lightgbm.model import LightGBM
from manycast_tabular.linear import Linear
from support import run, table

STRATEGIES = {
    "stepwise": {},
    "recursive": {},
    "direct": {},
    "direct in blocks": {"strategy": "direct", "block": 4},
    "chained": {},
    "blocks": {"block": 4},
    "dad": {},
    "multi_output": {},
    "dfml": {},
}


@pytest.fixture(params=STRATEGIES)
def options(request):
    return {"strategy": request.param} | STRATEGIES[request.param]


def forecast(model, history, horizon, season=1, **known):
    fitted = model.fit(history, Task(horizon, seasons=(season,)))
    return fitted.predict(history, Future(horizon, known))


def test_an_autoregression_decays_with_the_right_spread_and_survives_saving(options, tmp_path):
    values = np.random.default_rng(0).normal(size=(12, 500))
    for t in range(1, 500):
        values[:, t] += 0.7 * values[:, t - 1]
    values[:, -1] = np.linspace(-3, 3, 12)
    history, task = Panel.of(100 + values), Task(6)
    model = Linear(**options, base="overall", features={"standard": False, "lags": [1, 2]})
    fitted = model.fit(history, task)
    result = fitted.predict(history, Future(6))

    steps = np.arange(1, 7)
    assert np.abs(result.mean - 100 - values[:, -1:] * 0.7**steps).mean() < 0.15
    width = 2.563 * np.sqrt(np.cumsum(0.49 ** (steps - 1)))
    assert_allclose(np.ptp(result.quantiles, axis=-1).mean(axis=0), width, rtol=0.12)
    fitted.save(tmp_path)
    again = model.load(tmp_path, task).predict(history, Future(6))
    assert_array_equal(again.quantiles, result.quantiles)


def test_season_and_trend_go_on_for_several_seasons(options):
    steps = np.arange(80)
    truth = np.outer([1, 2, 5], 100 + 2 * steps + 20 * np.sin(np.pi * steps / 2))
    noisy = truth + np.random.default_rng(0).normal(0, 0.5, truth.shape)
    result = forecast(Linear(base="trend", **options), Panel.of(noisy[:, :70]), 10, season=4)
    assert_allclose(result.mean, truth[:, 70:], rtol=0.025)


@pytest.mark.parametrize("use", ["lightgbm", "linear"])
def test_a_flag_on_step_4_lifts_that_step_alone(options, use):
    rng = np.random.default_rng(0)
    flag = 1.0 * (rng.random((3, 146)) < 0.15)
    flag[:, -6:] = [0, 0, 0, 1, 0, 0]
    level = np.array([[100], [300], [900]])
    values = level * (1 + flag) * rng.normal(1, 0.02, flag.shape)
    values[:, -6:] = np.nan
    frame = table(dict(zip("abc", values, strict=True)), "D").assign(flag=flag.ravel())
    quick = {"trees": 60, "learning_rate": 0.15} if use == "lightgbm" else {}
    effects = "auto" if options["strategy"] == "dfml" else "multiplicative"
    model = {"use": use, "base": "recent", "effects": effects, **options, **quick}
    result = run(frame, model, data={"known": "flag"}).forecast
    assert_allclose(result["mean"].to_numpy().reshape(3, 6) / level, 1 + flag[:, -6:], rtol=0.1)


def test_nothing_after_a_folds_origin_changes_its_forecast(options):
    frame = table({name: 50 + np.random.default_rng(0).normal(size=50) for name in "ab"})
    changed = frame.assign(y=frame["y"].where(frame["date"] < "2024-10-01", 999))
    before, after = (
        run(
            each.assign(copy=each["y"]),
            {"use": "linear", "base": "season", **options},
            3,
            1,
            {"past": "copy"},
        )
        for each in (frame, changed)
    )
    assert (after.backtest["actual"] == 999).all()
    pd.testing.assert_frame_equal(*(one.backtest.drop(columns="actual") for one in (before, after)))


def test_gaps_short_series_and_a_horizon_longer_than_the_history_are_forecast(options):
    wave = 50 + 5 * np.sin(np.arange(14.0))
    frame = table({"a": wave, "b": [*wave[:4], np.nan, *wave[5:12], np.nan], "c": [5, 7, 6, 8]})
    result = run(frame, {"use": "linear", "base": "recent", **options}, 16)
    assert (result.series["status"][:2] == "ok").all()
    medians = result.forecast["q0.5"].to_numpy().reshape(3, 16)
    assert np.abs(medians[:2, :8] - 50).max() < 25
    assert np.abs(medians[:2] - 50).max() < 50


@pytest.mark.parametrize("kind", [LightGBM, Linear])
def test_a_promotion_worth_a_quarter_is_a_quarter_at_any_size(kind):
    rng = np.random.default_rng(0)
    flag = 1.0 * (rng.random((30, 100)) < 0.15)
    flag[::10] = 0  # these have never had one
    level, noise = np.geomspace(1, 1e6, 30)[:, None], rng.uniform(0.02, 0.1, (30, 1))
    values = level * (1 + 0.25 * flag) * rng.normal(1, noise, flag.shape)
    history = replace(Panel.of(values), known={"flag": flag.ravel()})
    fitted = kind().fit(history, Task(2))
    off, on = (fitted.predict(history, Future(2, {"flag": np.full((30, 2), x)})) for x in (0, 1))
    assert_allclose(on.mean / off.mean, 1.25, atol=0.07)
    assert_allclose((on.mean / off.mean).reshape(3, -1).mean(axis=1), 1.25, atol=0.03)


def test_two_parts_learn_the_chance_and_the_size_of_demand(tmp_path):
    rng = np.random.default_rng(0)
    flag = 1.0 * (rng.random((40, 150)) < 0.3)
    values = (rng.random(flag.shape) < 0.2 + 0.6 * flag) * (1 + rng.poisson(9, flag.shape))
    history, task = replace(Panel.of(values), known={"flag": flag.ravel()}), Task(2)
    model = LightGBM(zero_inflated=True, trees=60, learning_rate=0.1)
    model.fit(history, task).save(tmp_path)
    plan = Future(2, {"flag": np.tile([0, 1.0], (40, 1))})
    result = model.load(tmp_path, task).predict(history, plan)
    assert_allclose(result.mean.mean(axis=0), [2, 8], rtol=0.15)
    assert_allclose(np.median(result.quantiles, axis=0), [[0, 0, 10], [0, 9, 14]], atol=1)


def test_a_recursion_does_not_take_its_own_steps_for_a_run_without_sales():
    rng = np.random.default_rng(0)
    in_stock = np.repeat(rng.random((30, 10)) < 0.7, 20, axis=1)
    in_stock[:, -20:] = True
    features = {"standard": False, "events": True}
    model = LightGBM(
        strategy="recursive", base="none", features=features, trees=50, learning_rate=0.2
    )
    mean = forecast(model, Panel.of(in_stock * (1.0 + rng.poisson(5, in_stock.shape))), 10).mean
    assert_allclose(mean.mean(axis=0), 6, rtol=0.2)


@pytest.mark.parametrize("strategy", ["stepwise", "recursive", "chained"])
def test_a_series_that_has_gone_silent_keeps_to_its_trend(strategy):
    values = 100 + 10 * np.arange(60) + np.random.default_rng(0).normal(0, 2, (3, 60))
    values[0, -6:] = np.nan
    result = forecast(Linear(strategy=strategy, base="season"), Panel.of(values), 3)
    assert_allclose(result.mean[0], [700, 710, 720], atol=15)


def test_zeros_before_a_first_sale_do_not_upset_a_model_of_logarithms():
    values = np.random.default_rng(0).lognormal(3, 0.1, (6, 40))
    values[0, 0], values[1, :-1] = 0, [np.nan] * 37 + [0, 0]
    assert forecast(Linear(effects="multiplicative"), Panel.of(values), 3).finite().all()


@pytest.mark.parametrize("strategy", ["stepwise", "dfml"])
def test_three_points_give_a_modest_forecast_with_some_width(strategy):
    result = forecast(Linear(strategy=strategy), Panel.of([[1, 3, 2], [4, 4, 5]]), 6)
    assert np.abs(result.mean - 3).max() < 10
    assert (np.ptp(result.quantiles, axis=-1) > 0.5).all()


@pytest.mark.parametrize("sales", [[30, 35], [30, 35, 33]])
def test_a_launch_of_a_few_days_is_forecast_at_its_new_level(sales):
    result = run(table({"a": [0] * 27 + sales, "b": 20 + np.arange(30) % 3}, "D"), "linear", 3)
    assert result.forecast["mean"][:3].between(20, 50).all()


def test_a_backtest_chooses_the_lags_that_matter():
    y = np.random.default_rng(0).normal(size=(4, 400))
    for t in range(11, 400):
        y[:, t] += 0.8 * y[:, t - 11]
    model = Linear(features={"standard": False, "lags": "backtest"}, base="overall")
    assert 11 in model.fit(Panel.of(y), Task(1)).details()["lags"]


def test_a_price_against_its_group_explains_what_its_own_cannot():
    rng = np.random.default_rng(0)
    price = rng.uniform(1, 2, (10, 2, 81))
    values = (100 * price.mean(axis=1, keepdims=True) / price).reshape(20, 81)
    history = replace(
        Panel.of(values[:, :80]),
        known={"price": price[..., :80].ravel()},
        static={"shop": np.repeat(np.arange(10.0), 2)},
        categories={"shop": tuple("abcdefghij")},
    )
    alone, grouped = (
        forecast(
            Linear(features={"groups": groups}), history, 1, price=price.reshape(20, 81)[:, 80:]
        )
        for groups in ([], ["shop"])
    )
    errors = [np.abs(result.mean[:, 0] - values[:, 80]).mean() for result in (alone, grouped)]
    assert errors[1] < 0.2 * errors[0]


@pytest.mark.parametrize("use", ["lightgbm", "linear"])
def test_a_new_product_is_forecast_from_its_columns_and_peers_with_wide_intervals(use):
    rng = np.random.default_rng(0)
    kinds = {f"{kind}{index}": kind for kind in ("big", "small") for index in range(20)}
    kinds |= {"new big": "big", "new small": "small", "young": "small"}
    frame = table({name: np.ones(44) for name in kinds})
    frame["kind"], frame["sale"] = frame["id"].map(kinds), 1.0 * (rng.random(len(frame)) < 0.3)
    ahead = frame["date"] > "2024-08-01"
    frame.loc[ahead, "sale"] = 1.0 * (frame["date"] == "2024-11-01")
    size = frame["id"].map({name: rng.lognormal(0, 0.3) for name in kinds} | {"young": 5})
    frame["y"] = np.where(frame["kind"] == "big", 500, 20) * size * (1 + frame["sale"])
    frame["y"] = (frame["y"] * rng.normal(1, 0.05, len(frame))).mask(ahead)
    absent = frame["id"].str.startswith("new") | (frame["id"] == "young") & (
        frame["date"] < "2024-07"
    )
    result = run(frame[ahead | ~absent], use, 4, data={"known": "sale", "static": "kind"})

    by_id = result.forecast.set_index("id")
    for name, level in {"new big": 500, "new small": 20}.items():
        assert_allclose(by_id.loc[name, "q0.5"], level * np.array([1, 1, 2, 1]), rtol=0.3)
    assert 50 < by_id.loc["young", "q0.5"].iloc[0] < 220
    spread = (by_id["q0.9"] / by_id["q0.1"]).groupby("id").mean()
    assert 1.7 < spread["new big"] < 4
    assert spread["big0"] < 1.3
    assert (result.series["model"] == "m").all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"block": 2}, "`block` needs"),
        ({"components": 2}, "`components` needs"),
        ({"objective": "tweedie", "strategy": "dfml"}, "cannot have `strategy: dfml`"),
        ({"features": {"groups": ["shop"]}}, "'shop' is not a static category"),
        ({"features": {"lag": [1]}}, "features.lag: unknown key"),
        ({"features": {"lags": [0]}}, "features.lags"),
        ({"strategy": "direct"}, "500 regressors"),
        ({"effects": "multiplicative"}, "not negative"),
        ({"zero_inflated": True}, "not negative"),
    ],
)
def test_options_that_cannot_work_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        run(table({"a": np.sin(np.arange(30))}), {"use": "lightgbm", **options}, 500)
