"""Saved structures, and forecasts from newer history."""

import cProfile
import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from statsforecast import ets, models

from manycast import Future, Panel

pytestmark = pytest.mark.filterwarnings("ignore")

AHEAD = Future(6)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("AutoETS", {}),
        ("AutoARIMA", {"approximation": True}),
        ("AutoTheta", {}),
        ("AutoCES", {}),
        ("AutoTBATS", {"use_arma_errors": False}),
        ("MSTL", {"trend_forecaster": "AutoARIMA"}),
        ("HoltWinters", {}),
    ],
)
def test_a_loaded_model_forecasts_the_same(name, options, model, monthly, task, tmp_path):
    history = Panel.of([monthly(), np.full(30, 7)])
    fitted = model(name, **options).fit(history, task)
    fitted.save(tmp_path)
    (file,) = tmp_path.iterdir()
    assert len(json.loads(file.read_text())) == (name != "HoltWinters")

    before = fitted.predict(history, AHEAD)
    after = model(name, **options).load(tmp_path, task).predict(history, AHEAD)
    assert not after.failures
    assert_array_equal(after.mean, before.mean)
    assert_array_equal(after.quantiles, before.quantiles)


def test_fit_and_predict_estimate_no_more_than_the_library(model, monthly, task):
    def estimations(work):
        with cProfile.Profile() as profile:
            work()
        return sum(row.callcount for row in profile.getstats() if row.code is ets.etsmodel.__code__)

    history = Panel.of([monthly()])
    ours = estimations(lambda: model("AutoETS").fit(history, task).predict(history, AHEAD))
    assert ours == estimations(lambda: models.AutoETS(12).forecast(monthly(), 6)) > 1


def test_newer_history_keeps_the_structure_and_a_new_series_gets_its_own(model, monthly, task):
    noise = 100 + np.random.default_rng(0).normal(size=60)
    fitted = model("AutoETS", model="AZZ").fit(Panel.of([noise]), task)
    seasonal = monthly()
    result = fitted.predict(Panel.of([seasonal, seasonal]), AHEAD)
    assert_allclose(result.mean[0], models.AutoETS(12, "ANN").forecast(seasonal, 6)["mean"])
    assert_allclose(result.mean[1], models.AutoETS(12, "AZZ").forecast(seasonal, 6)["mean"])


def test_structures_follow_ids_and_not_positions(model, monthly, task, tmp_path):
    history = Panel.of([100 + np.random.default_rng(0).normal(size=60), monthly()])
    fitted = model("AutoETS").fit(history, task)
    fitted.save(tmp_path)
    swapped = model("AutoETS").load(tmp_path, task).predict(history.take(np.array([1, 0])), AHEAD)
    assert_array_equal(swapped.mean[::-1], fitted.predict(history, AHEAD).mean)


def test_a_structure_that_no_longer_fits_is_chosen_again(model, monthly, task):
    growth = monthly() * np.exp(np.arange(60) / 15)
    assert models.AutoETS(12).fit(growth).model_["components"][0] == "M"
    fitted = model("AutoETS").fit(Panel.of([growth]), task)
    with_zero = np.r_[growth, 0]
    expected = models.AutoETS(12).forecast(with_zero, 6)["mean"]
    assert_allclose(fitted.predict(Panel.of([with_zero]), AHEAD).mean[0], expected)


def test_a_series_that_grows_to_two_seasons_gains_its_season(model, monthly, task):
    fitted = model("AutoETS").fit(Panel.of([monthly(20)]), task)
    expected = models.AutoETS(12).forecast(monthly(), 6)["mean"]
    assert_allclose(fitted.predict(Panel.of([monthly()]), AHEAD).mean[0], expected)


def test_dropping_old_history_keeps_the_phase(model, monthly, task):
    values = monthly(69)
    fitted = model("AutoETS").fit(Panel.of([values[:60]]), task)
    assert_allclose(fitted.predict(Panel.of([values[6:63]]), AHEAD).mean[0], values[63:], atol=7)
