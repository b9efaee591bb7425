"""Where StatsForecast goes silently wrong, the wrapper does not."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from statsforecast import models

from manycast import Task
from manycast_statsforecast.catalogue import MODELS

pytestmark = pytest.mark.filterwarnings("ignore")

FORECASTERS = sorted(MODELS.keys() - {"ConstantModel", "ZeroModel"})
AIRLINE = {"order": (0, 1, 1), "seasonal_order": (0, 1, 1)}
QUICK = {"AutoTBATS": {"use_arma_errors": False, "use_trend": False}}


def width(forecast):
    return forecast.quantiles[..., -1] - forecast.quantiles[..., 0]


@pytest.mark.parametrize("name", FORECASTERS)
def test_flat_series_are_forecast_exactly(name, model, forecast):
    flat = forecast(model(name), [np.zeros(40), np.full(40, 7)])
    assert_array_equal(flat.mean, [[0] * 6, [7] * 6])
    if flat.quantiles is not None:
        assert_array_equal(flat.quantiles, np.repeat(flat.mean[..., None], 3, axis=2))


@pytest.mark.parametrize("name", FORECASTERS)
def test_the_shortest_series_gets_an_interval_and_a_shorter_one_a_reason(
    name, model, forecast, monthly, task
):
    wrapped = model(name, **QUICK.get(name, {}))
    shortest = wrapped.capabilities(task).shortest
    result = forecast(wrapped, [monthly(shortest), monthly(shortest - 1)])
    assert result.failures == {1: "too short"}
    assert result.finite().tolist() == [True, False]
    if result.quantiles is not None:
        assert width(result)[0].min() > 1


@pytest.mark.parametrize(
    ("name", "options"),
    [("AutoARIMA", {"max_p": 1, "max_P": 0}), ("ARIMA", AIRLINE), ("UCM", {})],
)
def test_a_high_level_leaves_intervals_as_they_were(name, options, model, forecast, monthly):
    result = forecast(model(name, **options), [monthly(), monthly() + 1e4, monthly() + 9e4])
    assert_allclose(width(result)[1:], width(result)[[0, 0]], rtol=0.05)
    assert_allclose(result.mean[1:] - [[1e4], [9e4]], result.mean[[0, 0]], atol=0.3)


def test_ucm_does_not_depend_on_units(model, forecast, monthly):
    result = forecast(model("UCM"), [monthly(), monthly() * 1e6])
    assert_allclose(result.quantiles[1] / 1e6, result.quantiles[0], atol=0.3)


def test_large_integers_keep_every_digit(model, forecast):
    values = 1_000_000_000 + np.array([1, 2, 5, 3])
    assert forecast(model("Naive"), [values]).mean[0, 0] == 1_000_000_003


def test_theta_intervals_do_not_span_an_additive_season(model, forecast, monthly):
    values = monthly(62)
    result = forecast(model("Theta"), [values, values - 110])
    assert_allclose(width(result)[1], width(result)[0], rtol=0.25)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("AutoARIMA", {"seasonal": False, "max_p": 1, "max_q": 1}),
        ("ARIMA", {}),
        ("AutoRegressive", {"lags": 1}),
        ("UCM", {}),
        ("MFLES", {}),
        ("AutoMFLES", {}),
    ],
)
def test_a_flag_lifts_only_its_own_step(name, options, model, forecast, task):
    random = np.random.default_rng(0)
    promo = np.r_[random.random(96) < 0.25, 0, 0, 0, 1, 0, 0]
    sales = 50 + 50 * promo[:96] + random.normal(size=96)
    wrapped = model(name, **options)
    result = forecast(wrapped, [sales], replace(task, seasons=(4,)), {"promo": promo})
    assert wrapped.capabilities(task).known
    assert_allclose(result.mean[0], 50 + 50 * promo[96:], rtol=0.2)


def test_models_that_ignore_covariates_say_so(model, task):
    for name in ("AutoETS", "MSTL", "AutoTheta", "TBATS"):
        assert not model(name).capabilities(task).known
    assert not model("MSTL", trend_forecaster="ARIMA").capabilities(task).known
    assert not model("MSTL", trend_forecaster="ADIDA").capabilities(task).quantiles


def test_useless_regressors_are_dropped_per_series(model, forecast):
    random = np.random.default_rng(0)
    promo = np.stack([np.r_[random.random(60) < 0.3, 0, 1, 0, 0, 0, 0], np.zeros(66)])
    sales = 50 + 20 * promo[:, :60] + random.normal(size=(2, 60))
    known = {"promo": promo, "regular": 1 - promo, "size": np.full((2, 66), 3)}
    result = forecast(model("AutoARIMA", seasonal=False), sales, known=known)
    assert_allclose(result.mean, 50 + 20 * promo[:, 60:], atol=1.5)


def test_a_regressor_in_huge_units_gives_the_same_forecast(model, forecast, monthly):
    price = np.random.default_rng(1).normal(size=66)
    values = monthly() + 5 * price[:60]
    known = {"price": [price, 1e9 * price, 1e7 + price]}
    result = forecast(model("ARIMA", **AIRLINE), [values] * 3, known=known)
    assert_allclose(result.quantiles[1:], result.quantiles[[0, 0]], atol=0.05, equal_nan=False)


def test_more_regressors_than_a_series_can_bear_is_a_failure(model, forecast, monthly):
    columns = np.random.default_rng(0).normal(size=(7, 16))
    result = forecast(
        model("ARIMA"), [monthly(10)], known=dict(zip("abcdefg", columns, strict=True))
    )
    assert result.failures == {0: "too short for its covariates"}


def test_seasonal_orders_are_unused_without_a_season(model, forecast, monthly):
    yearly = Task(6)
    plain = forecast(model("ARIMA", order=(0, 1, 1)), [monthly()], yearly)
    assert_allclose(forecast(model("ARIMA", **AIRLINE), [monthly()], yearly).mean, plain.mean)


def test_a_diverged_autoregression_is_a_failure(model, forecast, monthly):
    result = forecast(model("AutoRegressive", lags=[1, 12, 13]), [monthly()])
    assert result.failures == {0: "the estimate diverged"}


def test_an_exception_costs_only_its_own_series(model, forecast, monthly):
    result = forecast(model("AutoETS", model="MNN"), [-monthly(), monthly(), -monthly(50)])
    assert result.finite().tolist() == [False, True, False]
    assert result.failures[0] == result.failures[2]
    assert "negative" in result.failures[0]


@pytest.mark.parametrize(
    ("name", "options"),
    [("TBATS", {"use_trend": False}), ("MFLES", {"changepoints": False, "max_rounds": 4})],
)
def test_a_model_of_logarithms_gives_the_mean(name, options, model, forecast, task):
    series = np.random.default_rng(0).lognormal(3, 1, (4, 400))
    result = forecast(model(name, **options), series, replace(task, seasons=(4,)))
    assert result.mean.mean() == pytest.approx(np.exp(3.5), rel=0.15)  # the median is 40% lower


def test_box_cox_quantiles_equal_the_library(model, forecast, monthly):
    theirs = models.TBATS(12).forecast(monthly(), 6, level=[80])
    ours = forecast(model("TBATS"), [monthly()]).quantiles[0].T
    assert_allclose(ours, [theirs["lo-80"], theirs["mean"], theirs["hi-80"]])


def test_mstl_without_a_season_is_its_trend_model(model, forecast, monthly):
    short = [monthly(20)]
    expected = forecast(model("AutoETS"), short).quantiles
    assert_allclose(forecast(model("MSTL"), short).quantiles, expected, equal_nan=False)


def test_croston_does_not_drop_negative_values(model, forecast):
    values = np.tile([3.0, -3.0], 40)
    assert abs(forecast(model("TSB"), [values]).mean[0, 0]) < 0.5


@pytest.mark.parametrize("name", ["GARCH", "ARCH"])
def test_garch_gives_the_mean_and_a_deviation(name, model, forecast):
    values = np.random.default_rng(0).normal(50, 5, 500)
    result = forecast(model(name), [values])
    assert_allclose(result.mean, values.mean())
    assert_allclose(width(result), 2 * 1.2816 * 5, rtol=0.15)


def test_garch_starts_from_the_variance_that_the_library_forecasts(model, forecast):
    values = np.random.default_rng(0).normal(size=300) * np.repeat([1, 3, 1, 4, 1, 5], 50)
    standard = (values - values.mean()) / values.std()
    variance = models.GARCH(2, 1).forecast(standard, 1)["sigma2"][0] * values.var()
    result = forecast(model("GARCH", p=2), [values])
    assert width(result)[0, 0] == pytest.approx(2 * 1.2816 * variance**0.5, rel=1e-3)


def test_the_global_random_state_is_left_alone(model, forecast, monthly):
    np.random.seed(5)  # noqa: NPY002
    forecast(model("GARCH"), [monthly()])
    assert np.random.random() == np.random.RandomState(5).random()  # noqa: NPY002


def test_the_seasonal_pool_follows_the_seed(model, forecast, monthly, task):
    pool, values = model("ConformalSeasonalPool", n_samples=20_000), monthly()
    ours = forecast(pool, [values, values])
    assert_array_equal(ours.quantiles[0], ours.quantiles[1])
    theirs = models.ConformalSeasonalPool(12, 20_000).forecast(values, 6, level=[80])
    assert_allclose(ours.mean[0], theirs["mean"])
    assert_allclose(ours.quantiles[0, :, 2], theirs["hi-80"], atol=1.5)

    few = model("ConformalSeasonalPool", n_samples=10)
    first, second = (forecast(few, [values], replace(task, seed=seed)) for seed in (1, 2))
    assert not np.array_equal(first.quantiles, second.quantiles)
