"""What core supplies to a model that lacks it, and the exit guard."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import manycast
from manycast import Forecast, InputError, ModelError, Panel
from support import QUANTILES, direct, monthly, noted, of, run, seasonal, table, width


def last_value(history, future, task):
    return np.repeat(history.last(1), future.horizon, axis=1)


def noise(count=150):
    rng = np.random.default_rng(0)
    return table({i: 500 + rng.normal(0, 1 + i % 7, 60) for i in range(count)})


def spreads(result):
    """Each interval's width over that of the noise's true 80% interval."""
    true = 2 * stats.norm.ppf(0.9) * (1 + result.forecast["id"] % 7)
    return (result.forecast["q0.9"] - result.forecast["q0.1"]) / true


def test_a_point_model_gets_quantiles_from_its_backtest_errors():
    model = direct(last_value)
    learned = run(noise(), "custom", folds=3, plugins=[model])
    # The last value errs by the difference of two noises, which the prior does not know.
    assert spreads(learned).mean() == pytest.approx(2**0.5, rel=0.07)
    assert spreads(run(noise(), "custom", plugins=[model])).mean() == pytest.approx(1, rel=0.07)


@pytest.mark.parametrize("error", [0.3, 3])
def test_a_model_keeps_its_quantiles_unless_calibrated(error):
    def misjudged(history, future, task):
        deviation = error * history.last(30).std(axis=1, keepdims=True) * np.ones(future.horizon)
        return Forecast.normal(np.full(deviation.shape, 500.0), deviation, task.quantiles)

    model = direct(misjudged, quantiles=True)
    own = run(noise(), "custom", folds=3, plugins=[model])
    calibrated = run(noise(), {"use": "custom", "calibrate": True}, folds=3, plugins=[model])
    assert spreads(own).mean() == pytest.approx(error, rel=0.07)
    assert spreads(calibrated).mean() == pytest.approx(1, rel=0.07)
    pd.testing.assert_frame_equal(calibrated.predict(noise()), calibrated.forecast)


def test_the_regression_finds_an_effect_beside_a_trend_that_it_moves_with():
    rng = np.random.default_rng(0)
    price = np.linspace(5, 15, 126) + rng.normal(0, 1, 126)
    truth = seasonal(126, noise=0) + 2 * np.arange(126) - 4 * price
    frame = table({"a": truth + rng.normal(0, 0.3, 126)}).assign(price=price)
    frame.loc[120:, "y"] = np.nan
    result = run(frame, "statsforecast.AutoETS", folds=1, data={"known": "price"})
    np.testing.assert_allclose(result.forecast["mean"], truth[120:], atol=1.5)
    notes = result.leaderboard.set_index("model")["note"]
    assert (notes["m"], notes["seasonal_naive"]) == ("known covariates by regression", "")


def test_the_regression_does_not_chase_covariates_that_are_noise():
    rng = np.random.default_rng(0)
    frame = table({i: rng.normal(100, 1, 46) for i in range(40)})
    names = [f"x{i}" for i in range(10)]
    frame[names] = rng.normal(size=(len(frame), 10))
    frame.loc[frame["date"] > "2024-06-01", "y"] = np.nan
    forecast = run(frame, "mean", data={"known": names}).forecast
    assert (forecast["mean"] - 100).std() < 0.3  # least squares gives about 0.6


def test_a_model_that_cannot_take_past_or_static_covariates_says_so():
    frame = monthly().assign(visits=1.0, region="north")
    board = run(frame, folds=1, data={"past": "visits", "static": "region"}).leaderboard
    assert "ignores past and static covariates" in board.set_index("model").loc["m", "note"]


def test_gaps_are_filled_along_the_season_for_a_model_that_cannot_take_them():
    truth = seasonal(60, noise=0) + 0.5 * np.arange(60)
    values = truth.copy()
    values[[50, 51, 52, 53, 57]] = np.nan
    echo = direct(lambda history, future, task: history.last(future.horizon))
    forecast = run(table({"a": values}), "custom", 12, plugins=[echo]).forecast
    np.testing.assert_allclose(forecast["mean"], truth[48:], atol=1)


def test_only_extreme_levels_are_centred_for_a_float32_backend():
    levels = []

    def rounded(history, future, task):
        levels.extend(history.mean(history.values))
        return history.last(future.horizon).astype(np.float32).astype(float)

    frame = table({"a": seasonal(24), "b": 1e9 + seasonal(24), "c": np.full(24, 1e9 + 3)})
    forecast = run(frame, "custom", plugins=[direct(rounded)]).forecast
    np.testing.assert_allclose(levels, [100, 0, 0], atol=1)
    np.testing.assert_allclose(
        forecast["mean"], frame.groupby("id").tail(6)["y"], rtol=0, atol=1e-4
    )


def picky(history, future, task):
    if history.keys["id"][0] == "s1":
        raise ArithmeticError("singular")
    return last_value(history, future, task) * (np.inf if history.keys["id"][0] == "s2" else 1)


def test_a_series_that_fails_falls_back_alone_and_is_recorded():
    models = {"avg": "mean", "m": {"use": "custom", "fallback": "avg"}}
    frame = monthly()
    result = run(frame, models, folds=2, plugins=[direct(picky)])
    expected = run(frame, "mean").forecast
    for name in ("s1", "s2"):
        np.testing.assert_array_equal(width(result.forecast, name), width(expected, name))
    assert of(result.forecast, "s3")[0] == frame["y"].iloc[-1]
    assert result.series["model"].tolist() == ["m", "avg", "avg", "m"]
    assert result.series["note"][1] == "m fell back to avg (ArithmeticError: singular)"
    assert noted(result, "2 of 4 series used avg", "1 ArithmeticError: singular, 1 not finite")
    assert result.leaderboard.set_index("model").loc["m", "fallbacks"] == 4


def test_an_exception_costs_one_series_however_many_share_its_chunk():
    def fussy(history, future, task):
        if "s7" in set(history.keys["id"]):
            raise ArithmeticError("singular")
        return last_value(history, future, task)

    series = run(monthly(100, 12), "custom", plugins=[direct(fussy)]).series
    assert series.loc[series["status"] == "fallback", "id"].tolist() == ["s7"]


@pytest.mark.parametrize("delivered", ["m", "other"])
def test_a_model_that_fails_on_every_series_is_an_error(delivered):
    broken = direct(lambda *_: 1 / 0)
    with pytest.raises(ModelError, match=r"models.m failed on every series: ZeroDivisionError"):
        run(
            monthly(),
            {"m": "custom", "other": "naive"},
            folds=1,
            forecast=delivered,
            plugins=[broken],
        )


def test_a_forecast_of_the_wrong_shape_is_not_broadcast():
    with pytest.raises(ModelError, match=r"shape \(1, 1\), not \(1, 6\)"):
        run(monthly(), "custom", plugins=[direct(lambda history, *_: history.last(1))])


def test_a_model_that_needs_more_than_any_series_has_is_refused():
    with pytest.raises(InputError, match="needs 99 observed values and the longest series has 60"):
        run(monthly(), "custom", plugins=[direct(last_value, shortest=99)])


@given(st.integers(0, 10**6), st.sampled_from([None, [95, None], [None, 0], [-5, 120]]))
def test_whatever_a_model_returns_leaves_finite_ordered_and_within_bounds(seed, bounds):
    def wild(history, future, task):
        rng = np.random.default_rng(seed)
        values = rng.normal(0, 200, (len(history), future.horizon, 4))
        values[1:][rng.random(values[1:].shape) < 0.02] = rng.choice([np.nan, np.inf])
        return Forecast(values[..., 0], values[..., 1:])

    model = direct(wild, quantiles=True, scope="global")
    result = run(monthly(6, 30), "custom", folds=1, data={"bounds": bounds}, plugins=[model])
    low, high = bounds or (0, None)
    for rows in (result.forecast, result.backtest):
        values = rows[["mean", *QUANTILES]].to_numpy()
        assert np.isfinite(values).all()
        assert (np.diff(values[:, 1:]) >= 0).all()
        np.testing.assert_array_equal(values, values.clip(low, high))


def test_only_a_series_that_was_never_negative_is_held_at_zero():
    frame = table({"stock": np.arange(20.0)[::-1] + 0.5, "profit": np.arange(20.0)[::-1] - 0.5})
    result = run(frame, "drift", 2)
    assert list(result.forecast["mean"]) == [-1.5, -2.5, 0, 0]
    assert noted(result, "Held at zero", "1 series")
    assert run(frame, "drift", 2, data={"bounds": [None, None]}).forecast["mean"].iloc[-1] == -1.5


@given(st.floats(0.01, 25), st.floats(1, 8))
def test_count_quantiles_equal_scipys(mean, dispersion):
    levels = [0.02, 0.3, 0.5, 0.9, 0.995]
    found = manycast.count_quantiles(np.array([mean]), np.array([mean * dispersion]), levels)[0]
    p = 1 / dispersion
    exact = stats.poisson(mean) if dispersion < 1.000001 else stats.nbinom(mean * p / (1 - p), p)
    np.testing.assert_array_equal(found, exact.ppf(levels))


@pytest.mark.parametrize(
    ("mean", "variance"), [(5000, 4e6), (5000, 5e7), (30_000, 30_001), (150, 400)]
)
def test_large_count_quantiles_are_close_to_scipys(mean, variance):
    found = manycast.count_quantiles(
        np.array([mean * 1.0]), np.array([variance * 1.0]), [0.1, 0.9]
    )[0]
    p = mean / variance
    expected = stats.nbinom(mean * p / (1 - p), p).ppf([0.1, 0.9])
    np.testing.assert_allclose(found, expected, atol=0.03 * np.ptp(expected))


def test_sparse_counts_are_whole_non_negative_and_often_zero():
    panel = Panel.of([[0, 1, 0, np.nan], [0, 0.5, 0, 1], [0, -1, 0, 1], [3, 1, 2, 4, 5, 0], []])
    assert manycast.sparse_counts(panel).tolist() == [True, False, False, False, False]


def test_a_joint_model_gets_the_same_series_of_one_length_at_every_call():
    calls = []

    def joint(history, future, task):
        calls.append((list(history.keys["id"]), set(history.lengths)))
        return last_value(history, future, task)

    frame = table({"b": seasonal(60), "c": seasonal(40), "young": seasonal(9)})
    result = run(frame, "custom", plugins=[direct(joint, scope="joint")])
    newer = result.predict_in_full(pd.concat([frame, table({"a": seasonal(50)})]))
    assert calls == [(["b", "c"], {40})] * 2
    assert list(result.series["status"]) == ["ok", "ok", "fallback"]
    assert list(newer.series["model"]) == ["seasonal_naive", "m", "m", "seasonal_naive"]
    np.testing.assert_array_equal(of(newer.forecast, "c"), of(result.forecast, "c"))
    with pytest.raises(InputError, match=r'absent, stopped or too short: \["c"\]'):
        result.predict(frame[frame["id"] != "c"])
    with pytest.raises(InputError, match="must share one calendar"):
        run(frame, "custom", data={"origin": "own"}, plugins=[direct(joint, scope="joint")])


DECILES = np.arange(1, 10) / 10


@pytest.mark.parametrize("truth", [stats.norm(50, 4), stats.gamma(2, scale=5), stats.poisson(0.3)])
def test_nine_deciles_give_the_mean_and_the_tails(truth):
    crossed = truth.ppf(DECILES)[::-1].reshape(1, 1, 9)
    found = manycast.from_quantile_grid(
        crossed, DECILES, [0.025, 0.3, 0.975], Panel.of([truth.rvs(100, random_state=0)])
    )
    assert found.mean[0, 0] == pytest.approx(truth.mean(), abs=0.1 * truth.std())
    assert found.quantiles[0, 0, 1] == pytest.approx(truth.ppf(0.3))
    low, _, high = found.quantiles[0, 0].clip(0)
    assert 0.94 < truth.cdf(high) - truth.cdf(low - 1e-9) < 0.997


def test_a_wild_outer_quantile_does_not_decide_the_mean():
    values = np.array([[[0, 0, 0, 1, 500.0]]])
    found = manycast.from_quantile_grid(
        values, [0.01, 0.5, 0.7, 0.9, 0.99], [0.99], Panel.of([[0, 2]])
    )
    assert found.mean[0, 0] == pytest.approx(0.3, abs=0.01)
    assert found.quantiles[0, 0, 0] == 500


def test_a_point_models_spread_leaves_out_what_known_covariates_explain():
    rng = np.random.default_rng(0)
    frame = table({"a": rng.normal(100, 1, 106)}).assign(promo=rng.random(106) < 0.3)
    frame["y"] = (frame["y"] + 50 * frame["promo"])[:100]
    forecast = run(frame, "custom", data={"known": "promo"}, plugins=[direct(last_value)]).forecast
    np.testing.assert_allclose(width(forecast, "a"), 2 * stats.norm.ppf(0.9), rtol=0.15)
