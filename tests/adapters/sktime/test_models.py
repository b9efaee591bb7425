"""sktime's forecasters as models in a spec, against sktime called directly."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import manycast
from manycast import InputError, Registry, Task
from manycast.testing import MODEL_CHECKS
from support import QUANTILES, monthly, needs, of, run, seasonal, spec, table

pytest.importorskip("manycast_sktime")
from sklearn.linear_model import Ridge
from sktime.forecasting.compose import make_reduction
from sktime.forecasting.ets import AutoETS
from sktime.forecasting.naive import NaiveForecaster
from sktime.forecasting.sarimax import SARIMAX
from sktime.forecasting.theta import ThetaForecaster
from sktime.forecasting.trend import TrendForecaster
from sktime.forecasting.var import VAR
from sktime.registry import all_estimators
from sktime.transformations.detrend import Deseasonalizer

from manycast_sktime.catalogue import LEFT_OUT, MODELS

STEPS, LEVELS = [1, 2, 3, 4, 5, 6], [0.1, 0.5, 0.9]
LAGS = {"use": "sktime.RecursiveTabularRegressionForecaster", "estimator": "sklearn.Ridge"}
POOLED = LAGS | {"pooling": "global"}
PIPELINE = {
    "use": "sktime.TransformedTargetForecaster",
    "steps": ["sktime.Deseasonalizer", ["trend", {"use": "sktime.TrendForecaster"}]],
}
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning")


def wide(sales):
    return sales.pivot(index="date", columns="id", values="y").to_period("M")


def slow(*values):
    return [pytest.param(value, marks=pytest.mark.slow) for value in values]


@pytest.mark.parametrize("check", MODEL_CHECKS)
@pytest.mark.parametrize(
    "model",
    [
        "sktime.SARIMAX",
        *slow("sktime.NaiveForecaster", "sktime.ThetaForecaster", "sktime.STLForecaster"),
        *slow({"use": "sktime.AutoETS", "seasonal": "add"}, "sktime.VAR", LAGS, POOLED, PIPELINE),
        *slow({"use": "sktime.ARDL", "lags": 4}, {"use": "sktime.ARDL", "lags": 4, "order": 1}),
    ],
    ids=str,
)
def test_models_keep_the_contract(model, check):
    check(model)


@pytest.mark.parametrize(
    ("entry", "direct"),
    [
        ("sktime.ThetaForecaster", ThetaForecaster(sp=12)),
        ({"use": "sktime.NaiveForecaster", "sp": 1}, NaiveForecaster()),
        ({"use": "sktime.SARIMAX", "order": [1, 1, 0]}, SARIMAX(order=(1, 1, 0))),
        ({"use": "sktime.AutoETS", "seasonal": "add"}, AutoETS(seasonal="add", sp=12)),
        (PIPELINE, Deseasonalizer(sp=12) * TrendForecaster()),
        (
            LAGS | {"estimator": {"use": "sklearn.Ridge", "alpha": 50}, "window_length": 12},
            make_reduction(Ridge(alpha=50), window_length=12),
        ),
    ],
)
def test_a_local_model_matches_sktime(entry, direct):
    sales = monthly(2)
    forecast = run(sales, entry).forecast
    for name, y in wide(sales).items():
        direct.fit(y, fh=STEPS)
        assert_allclose(of(forecast, name), direct.predict(), rtol=1e-6)
        if direct.get_tag("capability:pred_int"):
            theirs = direct.predict_quantiles(alpha=LEVELS)
            assert_allclose(of(forecast, name, QUANTILES), theirs, rtol=1e-6)


def test_covariates_reach_sktime():
    sales = monthly(1, 66).assign(price=np.random.default_rng(3).normal(size=66), open=1.0)
    sales["y"] = (sales["y"] - 9 * sales["price"]).mask(sales.index >= 60)
    forecast = run(sales, "sktime.SARIMAX", data={"known": ["price", "open"]}).forecast
    direct = SARIMAX().fit(sales["y"][:60], sales[["price"]][:60])
    assert_allclose(forecast["mean"], direct.predict(STEPS, sales[["price"]][60:]), rtol=1e-6)


def test_a_pooled_model_is_fitted_on_all_series():
    sales = table({f"s{i:02}": seasonal(40 + i, i, level=100.0 + 9 * i) for i in range(12)})
    y = sales.assign(date=sales["date"].dt.to_period("M")).set_index(["id", "date"])
    direct = make_reduction(Ridge(), pooling="global").fit(y, fh=STEPS).predict()
    assert_allclose(run(sales, POOLED).forecast["mean"], direct["y"], rtol=1e-6)


def test_a_multivariate_model_forecasts_the_series_together():
    forecast, direct = run(monthly(3), "sktime.VAR").forecast, VAR().fit(wide(monthly(3)), fh=STEPS)
    for name, mean in direct.predict().items():
        assert_allclose(of(forecast, name), mean)
        theirs = direct.predict_quantiles(alpha=LEVELS)[name]
        assert_allclose(of(forecast, name, QUANTILES), theirs)


@pytest.mark.parametrize("frequency", ["W-WED", "B", "15min", "QE"])
def test_other_frequencies(frequency):
    sales = table({"a": seasonal(120, season=4)}, frequency)
    result = run(sales, "sktime.ThetaForecaster", data={"seasons": 4})
    direct = ThetaForecaster(sp=4).fit(sales["y"]).predict(STEPS)
    assert_allclose(result.forecast["mean"], direct, rtol=1e-6)


@needs("prophet")
@pytest.mark.slow
def test_a_model_that_reads_dates_gets_the_real_ones():
    from sktime.forecasting.fbprophet import Prophet

    sales = table({"a": seasonal(400, season=7)}, "D")
    sales.loc[sales["date"] == "2023-12-25", "y"] += 60
    options = {"add_country_holidays": {"country_name": "US"}}
    forecast = run(sales, {"use": "sktime.Prophet", **options}, horizon=30).forecast
    direct = Prophet(**options).fit(sales.set_index("date")["y"].asfreq("D"))
    assert_allclose(forecast["mean"], direct.predict(range(1, 31)), rtol=1e-6)
    assert forecast["date"][forecast["mean"].idxmax()] == pd.Timestamp("2024-12-25")


@needs("neuralforecast")
@pytest.mark.slow
def test_a_network_learns_from_all_series_and_leaves_nothing_behind(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    entry = {"use": "sktime.NeuralForecastRNN", "max_steps": 40, "local_scaler_type": "standard"}
    means = run(monthly(3), entry | {"input_size": 12}).forecast.groupby("id")["mean"].mean()
    assert_allclose(means, [100, 120, 140], atol=9)
    assert not list(tmp_path.iterdir())
    assert capfd.readouterr().out == ""


def test_it_blends_and_a_saved_run_refits_with_no_pickle(tmp_path):
    models = {"theta": "sktime.ThetaForecaster", "line": "drift"}
    models["both"] = {"use": "ensemble", "members": ["theta", "line"]}
    sales = monthly(2)
    result = run(sales[sales["date"] < "2024-07-01"], models, folds=2)
    assert result.weights["both"]["theta"] > 0.7
    result.save(tmp_path / "run")
    saved = [path.read_bytes() for path in (tmp_path / "run/model").rglob("*") if path.is_file()]
    assert not [content for content in saved if content.startswith(b"\x80")]
    forecasts = manycast.load(tmp_path / "run").on(sales).forecasts()
    direct = ThetaForecaster(sp=12).fit(wide(sales)["s1"]).predict(STEPS)
    assert_allclose(forecasts["theta"].mean[1], direct, rtol=1e-6)


def test_a_series_that_sktime_refuses_falls_back_alone():
    sales = table({"good": seasonal(48), "signed": seasonal(48, level=0)})
    series = run(sales, "sktime.ThetaForecaster").series.set_index("id")
    assert series["status"].to_dict() == {"good": "ok", "signed": "fallback"}
    assert "Multiplicative" in series["note"]["signed"]


@pytest.mark.parametrize(
    ("members", "known"),
    [(["sktime.SARIMAX"] * 2, True), (["sktime.SARIMAX", "sktime.TSB"], False)],
)
def test_covariates_are_claimed_only_if_every_part_reads_them(members, known):
    kind = Registry().get("model", "sktime.EnsembleForecaster", "")
    assert kind(forecasters=members).capabilities(Task(horizon=2)).known is known


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("sktime.ThetaForcaster", "ThetaForecaster"),
        (LAGS | {"estimator": {"use": "sklearn.Ridge", "alfa": 1}}, "no option 'alfa'.*alpha"),
        (LAGS | {"estimator": "sklearn.linear_model.Ridge"}, "library and class alone"),
        (LAGS | {"estimator": {"use": "subprocess.Popen"}}, "library and class alone"),
        (LAGS | {"estimator": "sklearn.print"}, "library and class alone"),
        (PIPELINE | {"steps": ["sktime.Detrendr"]}, "Detrender"),
        (PIPELINE | {"steps": ["sktime.PandasTransformAdaptor"]}, "cannot be used"),
        ({"use": "sktime.Chronos2Forecaster", "model_path": "stranger/model"}, "of amazon"),
        ({"use": "sktime.LagLlamaForecaster", "ckpt_path": "./weights.ckpt"}, "no file"),
        ({"use": "sktime.TimerS1Forecaster", "config": {"trust_remote_code": True}}, "no file"),
        ("sktime.PyKANForecaster", "needs pykan"),
    ],
)
def test_a_wrong_entry_is_refused_before_any_fit(entry, words):
    with pytest.raises(InputError, match=words):
        manycast.check(spec(entry), monthly())


def test_every_forecaster_in_sktimes_registry_is_offered_or_left_out_for_a_reason():
    theirs, registry = dict(all_estimators("forecaster")), Registry()
    assert set(MODELS) == theirs.keys() - LEFT_OUT.keys()
    taken = {*manycast.Spec(horizon=1, models={"m": "naive"}).models["m"].model_dump()}
    for name in MODELS:
        kind = registry.get("model", f"sktime.{name}", "")
        assert not kind.model_fields.keys() & (taken | registry.names("wrapper")), name
        if not any(field.is_required() for field in kind.model_fields.values()):
            kind().capabilities(Task(horizon=2, seasons=(12,)))


def test_sktime_is_imported_only_for_a_spec_that_uses_it(python):
    script = """
import sys, manycast, pandas
from manycast.cli import main
main(["models"])
sales = pandas.DataFrame({"t": range(30), "y": range(30)})
manycast.run({"horizon": 2, "models": {"m": "drift"}}, sales)
print("sktime" in sys.modules)
"""
    printed = python("-c", script).stdout
    assert "sktime.ThetaForecaster" in printed
    assert printed.endswith("False\n")
