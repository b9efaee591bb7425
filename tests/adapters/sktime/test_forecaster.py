"""`ManycastForecaster`, used as sktime's users would, against `manycast.run` and known answers."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import manycast
from manycast import InputError
from support import monthly

pytest.importorskip("manycast_sktime")
from sktime.forecasting.base import ForecastingHorizon
from sktime.forecasting.model_evaluation import evaluate
from sktime.forecasting.naive import NaiveForecaster
from sktime.split import ExpandingWindowSplitter
from sktime.transformations.detrend import Deseasonalizer, Detrender
from sktime.transformations.hierarchical.aggregate import Aggregator
from sktime.utils.estimator_checks import check_estimator

from manycast_sktime import ManycastForecaster


def quick(model="drift", **keys):
    spec = {"models": {"m": model}, "backtest": {"folds": 0}, "executor": {"workers": 0}}
    return ManycastForecaster(spec | keys)


def line(index):
    return pd.Series(np.arange(len(index), dtype=float), index, name="sales")


def panel():
    return monthly().set_index(["id", "date"])


def hierarchy():
    months = pd.period_range("2020-01", periods=40, freq="M")
    index = pd.MultiIndex.from_product([["n", "s"], [1, 2], months], names=["region", "shop", "t"])
    noise = np.random.default_rng(0).normal(size=len(index))
    return pd.DataFrame({"sales": np.repeat([10, 20, 30, 40], 40) + noise}, index)


@pytest.mark.slow
def test_it_passes_all_of_sktimes_checks():
    results = check_estimator(ManycastForecaster, verbose=False)
    assert len(results) > 800
    assert {name: result for name, result in results.items() if result != "PASSED"} == {}


def test_it_passes_sktimes_checks_of_hierarchies_and_state():
    names = ["test_hierarchical_with_exogenous", "test_non_state_changing_method_contract"]
    results = check_estimator(quick(), tests_to_run=names, raise_exceptions=True, verbose=False)
    assert set(results.values()) == {"PASSED"}


INDEXES = {
    "range": pd.RangeIndex(5, 45),
    "years as integers": pd.Index(np.arange(1981, 2021)),
    "integers that look like months": pd.Index(np.arange(201901, 201941)),
    "months": pd.period_range("2020-01", periods=40, freq="M", name="month"),
    "fiscal quarters": pd.period_range("2010Q1", periods=40, freq="Q-NOV"),
    "weeks": pd.period_range("2020-01-06", periods=40, freq="W"),
    "years": pd.period_range("1980", periods=40, freq="Y"),
    "month ends": pd.date_range("2020-01-31", periods=40, freq="ME"),
    "working days": pd.date_range("2020-01-01", periods=40, freq="B"),
    "hours over a clock change": pd.date_range(
        "2021-03-26 14:00", periods=40, freq="h", tz="Europe/Berlin"
    ),
}


@pytest.mark.parametrize("name", INDEXES)
def test_a_line_is_continued_at_relative_and_absolute_steps(name):
    y = line(INDEXES[name])
    forecaster, expected = quick().fit(y.iloc[:34]), y.iloc[[35, 39]]
    for fh in ([2, 6], ForecastingHorizon(pd.Index(list(expected.index)), is_relative=False)):
        pd.testing.assert_series_equal(forecaster.predict(fh), expected, check_freq=False)


def test_a_horizon_of_durations_and_one_off_the_grid():
    forecaster = quick().fit(line(pd.date_range("2020-01-01", periods=30, freq="2D")))
    assert forecaster.predict(pd.to_timedelta([2, 6], "D")).tolist() == [30, 32]
    with pytest.raises(InputError, match="every 2 days"):
        forecaster.predict(pd.to_timedelta([3], "D"))


def test_a_panel_is_one_run_that_matches_manycast_at_any_quantiles():
    spec = {"models": {"m": "linear"}, "backtest": {"folds": 1}, "executor": {"workers": 0}}
    forecaster = ManycastForecaster(spec).fit(panel(), fh=[1, 2, 3])
    direct = manycast.run(spec | {"horizon": 3}, monthly()).forecast.set_index(["id", "date"])
    assert len(forecaster.run_.series) == 4
    pd.testing.assert_series_equal(forecaster.predict()["y"], direct["mean"].rename("y"))
    assert_allclose(forecaster.predict_interval(coverage=0.8), direct[["q0.1", "q0.9"]])

    levels = [0.02, 0.1, 0.5, 0.9]
    wider = manycast.run(spec | {"horizon": 3, "quantiles": levels}, monthly()).forecast
    assert_allclose(forecaster.predict_quantiles(alpha=[0.9, 0.02]), wider[["q0.9", "q0.02"]])


def test_series_that_end_apart_are_forecast_as_sktime_forecasts_them():
    y = hierarchy().iloc[:-7]
    theirs = NaiveForecaster().fit(y).predict([1, 3])
    forecaster = quick("naive").fit(y)
    pd.testing.assert_frame_equal(forecaster.predict([1, 3]), theirs)
    later = ForecastingHorizon(pd.PeriodIndex(["2023-06"], freq="M"), is_relative=False)
    assert_allclose(forecaster.predict(later), theirs.iloc[::2])


def test_missing_values_at_the_end_do_not_shift_the_forecast():
    y = line(INDEXES["months"])
    y.iloc[-2:] = np.nan
    assert quick().fit(y, fh=1).predict().to_dict() == {pd.Period("2023-05", "M"): 40}


def test_a_reconciled_hierarchy_gives_its_leaves():
    y, levels = hierarchy(), {"levels": [[], ["region"]], "method": "top_down"}
    forecaster = quick(reconcile=levels).fit(y, fh=[1, 2])
    own = forecaster.run_.forecast
    assert_allclose(forecaster.predict()["sales"], own.loc[own["level"] == "region/shop", "mean"])
    with pytest.raises(InputError, match="count twice"):
        forecaster.fit(Aggregator().fit_transform(y), fh=1)


def test_sktimes_own_totals_are_forecast_like_any_series():
    y = Aggregator().fit_transform(hierarchy())
    pd.testing.assert_frame_equal(
        quick("naive").fit(y).predict([1]), NaiveForecaster().fit(y).predict([1])
    )


def priced():
    y, random = hierarchy(), np.random.default_rng(1)
    X = pd.DataFrame({"price": random.normal(size=len(y))}, y.index)
    X["offer"] = random.choice(["none", "half"], len(y))
    y["sales"] += 20 - 5 * X["price"] + 8 * (X["offer"] == "half")
    is_past = y.index.get_level_values("t") < "2023-01"
    return y[is_past], X[is_past], y[~is_past], X[~is_past]


def test_covariates_given_at_predict_move_the_right_series_and_steps():
    y, X, later, plan = priced()
    forecaster = quick("smoothing").fit(y, X, fh=[1, 2, 3, 4])
    forecast = forecaster.predict(X=plan.iloc[::-1].sort_index())
    assert forecast.index.equals(later.index)
    assert np.abs(forecast - later).to_numpy().mean() < 1.5 < np.abs(later.diff()).mean().item()
    asked = np.tile([False, True, False, True], 4)
    assert_allclose(forecaster.predict([2, 4], plan[asked]), forecast[asked])
    assert "last value" in forecaster.run_.notes[-1]


def test_covariates_that_are_not_given_are_not_made_up():
    y, X, _, plan = priced()
    forecaster = quick().fit(y, X, fh=[1, 4])
    with pytest.raises(InputError, match="price"):
        forecaster.predict()
    with pytest.raises(InputError, match="no row for series region='s' shop='2' at 2023-04-01"):
        forecaster.predict(X=plan.iloc[:-1])


def test_the_spec_can_give_covariates_other_roles():
    y, X, _, _ = priced()
    roles = {"past": ["price", "offer"], "static": ["region"]}
    forecaster = quick("linear", data=roles).fit(y, X, fh=1)
    assert forecaster.run_.spec.data.known == ()
    assert forecaster.predict().notna().all(axis=None)


@pytest.mark.parametrize("refit", [False, True])
def test_update_matches_manycasts_predict_or_a_new_run(refit):
    sales, forecaster = monthly(), quick("linear")
    old = sales["date"] < "2024-01-01"
    spec = forecaster.spec | {"horizon": 2}
    forecaster.fit(panel()[old.to_numpy()], fh=[1, 2])
    forecaster.update(panel()[~old.to_numpy()], update_params=refit)
    kept, fresh = manycast.run(spec, sales[old]).predict(sales), manycast.run(spec, sales).forecast
    assert not np.allclose(kept["mean"], fresh["mean"])
    assert_allclose(forecaster.predict()["y"], (fresh if refit else kept)["mean"])


def test_a_pickled_forecaster_keeps_its_fit(monkeypatch):
    y, X, _, plan = priced()
    forecaster = quick("linear").fit(y, X, fh=[1, 2])
    monkeypatch.setattr(manycast, "run", None)
    again = pickle.loads(pickle.dumps(forecaster))
    pd.testing.assert_frame_equal(again.predict(X=plan), forecaster.predict(X=plan))


def test_a_specs_file_is_used_without_its_table_and_output(tmp_path):
    (tmp_path / "spec.yaml").write_text(
        "data: {path: absent.xlsx, sheet: Sales, time: day, target: units, bounds: [0, 41]}\n"
        "horizon: 1\nmodels: {m: drift}\nbacktest: {folds: 0}\nexecutor: {workers: 0}\n"
        f"output: {tmp_path / 'out.csv'}\n"
    )
    forecaster = ManycastForecaster(tmp_path / "spec.yaml").fit(line(INDEXES["months"]))
    assert forecaster.predict([1, 3]).tolist() == [40, 41]
    assert not (tmp_path / "out.csv").exists()


@pytest.mark.parametrize("keys", [{"horizn": 2}, {"models": {"m": "drft"}}, {"data": {"knwn": []}}])
def test_a_misspelt_spec_is_refused_by_fit(keys):
    with pytest.raises(InputError, match="Did you mean"):
        quick(**keys).fit(line(INDEXES["months"]))


def test_a_pipeline_that_needs_the_frequency_gets_it():
    y = panel().loc["s0", "y"].set_axis(pd.date_range("2020-01-01", periods=60))
    ours, theirs = (Deseasonalizer(sp=12) * one for one in (quick("naive"), NaiveForecaster()))
    pd.testing.assert_series_equal(ours.fit(y).predict([1, 2]), theirs.fit(y).predict([1, 2]))


def test_it_works_in_sktimes_pipelines_and_evaluation():
    y, folds = hierarchy().loc[("n", 1), "sales"], ExpandingWindowSplitter([1, 2], 30, 4)
    ours, theirs = (
        evaluate(Detrender() * one, folds, y) for one in (quick("naive"), NaiveForecaster())
    )
    assert_allclose(ours.filter(like="test_"), theirs.filter(like="test_"))
