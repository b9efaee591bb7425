"""The wrapper gives what StatsForecast gives when it is called directly."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from statsforecast import models

from manycast_statsforecast.catalogue import LEFT_OUT, MODELS

pytestmark = pytest.mark.filterwarnings("ignore")

SEASON = {"season_length": 12}
# By class: the options stated in a spec, and the arguments that the wrapper should add to them.
CALLS = {
    "AutoARIMA": ({"approximation": True}, SEASON),
    "ARIMA": ({"order": (0, 1, 1), "seasonal_order": (0, 1, 1)}, SEASON),
    "AutoRegressive": ({}, {"lags": 12, "method": "ML"}),
    "AutoTBATS": ({"use_boxcox": False, "use_arma_errors": False}, SEASON),
    "TBATS": ({"use_boxcox": False}, SEASON),
    "AutoMFLES": (
        {"config": {"multiplicative": [False], "smoother": [True, False]}},
        SEASON | {"test_size": 6},
    ),
    "MFLES": ({"multiplicative": False}, SEASON),
    "UCM": ({"level": "local linear trend"}, {"seasonal": 12}),
    "SimpleExponentialSmoothing": ({"alpha": 0.4}, {}),
    "SeasonalExponentialSmoothing": ({}, SEASON | {"alpha": 0.2}),
    "WindowAverage": ({}, {"window_size": 12}),
    "SeasonalWindowAverage": ({}, SEASON | {"window_size": 3}),
    "TSB": ({"alpha_d": 0.3}, {"alpha_p": 0.1}),
    "ConstantModel": ({"constant": 3.5}, {}),
}
# Its other seasonal forms have intervals of their own: see test_ets_intervals.py.
CALLS["AutoETS"] = ({"model": "AZZ"}, SEASON)
for name in [
    "Holt",
    "HoltWinters",
    "AutoCES",
    "AutoTheta",
    "Theta",
    "OptimizedTheta",
    "DynamicTheta",
    "DynamicOptimizedTheta",
    "MSTL",
    "SeasonalExponentialSmoothingOptimized",
    "SeasonalNaive",
]:
    CALLS[name] = ({}, SEASON)
# The library's forecasts from these are random draws: see test_traps.py.
RANDOM = {"GARCH", "ARCH", "ConformalSeasonalPool"}


def test_every_class_of_the_library_is_wrapped_or_left_out_with_a_reason():
    assert sorted([*MODELS, *LEFT_OUT]) == sorted(models.__all__)
    assert all(LEFT_OUT.values())


def test_listing_the_models_imports_no_backend():
    code = (
        "import sys, manycast_statsforecast as plugin; assert plugin.manycast_models();"
        "assert not {'statsforecast', 'pandas', 'numpy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("name", sorted(MODELS.keys() - RANDOM))
def test_a_model_equals_the_library(name, model, forecast, monthly, task):
    stated, added = CALLS.get(name, ({}, {}))
    task = replace(task, quantiles=(0.025, 0.35, 0.5, 0.9))
    values = monthly()
    wrapped = model(name, **stated)
    ours = forecast(wrapped, [values], task)

    direct = getattr(models, name)(**stated, **added)
    if wrapped.capabilities(task).quantiles:
        theirs = direct.forecast(values, 6, level=[0, 30, 80, 95])
        expected = [theirs[key] for key in ("lo-95", "lo-30", "hi-0", "hi-80")]
        assert_allclose(ours.quantiles[0].T, expected, rtol=1e-9)
    else:
        with pytest.raises(Exception, match="prediction_intervals"):
            direct.forecast(values, 6, level=[80])
        theirs = direct.forecast(values, 6)
        assert ours.quantiles is None
    assert_allclose(ours.mean[0], theirs["mean"], rtol=1e-9)


@pytest.mark.parametrize("name", ["ADIDA", "IMAPA", "CrostonClassic", "CrostonSBA"])
def test_intermittent_demand_equals_the_library(name, model, forecast):
    values = np.random.default_rng(0).poisson(0.3, 80).astype(float)
    expected = getattr(models, name)().forecast(values, 6)["mean"]
    assert_allclose(forecast(model(name), [values]).mean[0], expected)


def test_regressors_equal_the_library(model, forecast, monthly):
    known = np.random.default_rng(1).normal(size=(66, 2))
    values = monthly() + known[:60] @ [5, -3]
    ours = forecast(
        model("ARIMA", order=(1, 1, 0)), [values], known={"b": known[:, 1], "a": known[:, 0]}
    )
    theirs = models.ARIMA((1, 1, 0), 12).forecast(values, 6, known[:60], known[60:], level=[80])
    assert_allclose(ours.mean[0], theirs["mean"])
    assert_allclose(ours.quantiles[0, :, 2], theirs["hi-80"])


def test_mstl_takes_the_seasons_that_fit_and_a_nested_model(model, forecast, monthly, task):
    values = monthly(80)
    wrapped = model("MSTL", trend_forecaster={"use": "ARIMA", "order": [1, 1, 0]})
    ours = forecast(wrapped, [values], replace(task, seasons=(4, 12, 52)))
    theirs = models.MSTL([4, 12], models.ARIMA((1, 1, 0))).forecast(values, 6, level=[80])
    assert_allclose(ours.mean[0], theirs["mean"])
    assert_allclose(ours.quantiles[0, :, 0], theirs["lo-80"])


def test_the_season_is_chosen_per_series_unless_stated(model, forecast, monthly):
    long, short = monthly(24), monthly(23)
    chosen = forecast(model("SeasonalNaive"), [long, short]).mean
    assert_allclose(chosen, [long[12:18], np.full(6, short[-1])])
    stated = forecast(model("SeasonalNaive", season_length=6), [short]).mean
    assert_allclose(stated[0], short[-6:])


def test_history_keeps_the_last_points_of_series_and_covariates(model, forecast, monthly):
    flag = np.random.default_rng(1).integers(0, 2, 66)
    values = monthly() + 20 * flag[:60]
    cut = forecast(model("ARIMA", history=30), [values], known={"flag": flag})
    alone = forecast(model("ARIMA"), [values[30:]], known={"flag": flag[30:]})
    assert_allclose(cut.quantiles, alone.quantiles, equal_nan=False)
