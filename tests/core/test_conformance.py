"""Core's own plugins pass the public suites, and the suites catch what they claim to."""

import pickle

import numpy as np
import pytest

from manycast import Capabilities, Evaluator, Fitted, Forecast, Model, testing
from manycast.registry import Registry
from manycast.testing import models, others
from support import BottomUp, direct, plugin

CONFORMING = [
    "naive",
    "seasonal_naive",
    "mean",
    "drift",
    {"use": "ensemble", "members": ["seasonal_naive"], "calibrate": True},
    "statsforecast.AutoETS",
    "statsforecast.CrostonClassic",
    {"use": "statsforecast.ARIMA", "seasonal_order": [0, 1, 1]},
    {"use": "lightgbm", "trees": 30},
    "linear",
]


def cases(checks, *subjects):
    return [(check, subject) for check in checks for subject in subjects]


@pytest.mark.parametrize(
    ("check", "subject"),
    [
        *cases(testing.MODEL_CHECKS, *CONFORMING),
        *cases(testing.EVALUATOR_CHECKS, *Registry().entries("evaluator")),
        *cases(testing.DATASET_CHECKS, {"source": "competitions", "name": "m1_yearly"}),
        *cases(testing.PRESET_CHECKS, "default"),
        *cases(testing.EXECUTOR_CHECKS, "local", {"workers": 0}),
        *cases(testing.WRITER_CHECKS, ".csv", ".parquet"),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)),
)
def test_bundled_plugins_conform(check, subject):
    check(subject)


@pytest.mark.parametrize("check", testing.DATASET_CHECKS)
def test_the_files_dataset_conforms(check, tmp_path):
    (tmp_path / "t.csv").write_text("date,y\n2024-01-01,1\n2024-01-02,2\n")
    check({"path": str(tmp_path / "t.csv")})


@pytest.mark.parametrize("check", testing.RECONCILER_CHECKS)
def test_a_sound_reconciler_conforms_and_one_that_scales_does_not(check):
    class Inflating(BottomUp):
        def reconcile(self, forecast, history, bounds):
            return forecast.rescaled(np.linspace(1, 2, len(forecast))[:, None], np.zeros(1))

    plugins = [plugin(reconcilers={"sum": BottomUp, "inflating": Inflating})]
    check({"use": "sum", "label": "all"}, plugins)
    with pytest.raises(AssertionError):
        check({"use": "inflating", "label": "all"}, plugins)


def last(history, future, task):
    return history.last(future.horizon).copy()


def by_position(history, future, task):
    return last(history, future, task) + 3 * np.arange(len(history))[:, None]


def first_covariate(history, future, task):
    column = next(iter(history.known.values()), history.values * 0)
    return last(history, future, task) + 5 * history.last(future.horizon, column)


def gaps_as_zeros(history, future, task):
    return np.nan_to_num(history.last(8))[:, :4]


def in_float32(history, future, task):
    return last(history, future, task).astype(np.float32).astype(float)


def overconfident(history, future, task):
    mean = np.repeat(history.last(1), future.horizon, axis=1)
    return Forecast.normal(mean, mean * 0, task.quantiles)


def ambient(history, future, task):
    return last(history, future, task) + np.random.normal()  # noqa: NPY002


def scribbling(history, future, task):
    next(iter(history.known.values()))[:] = 0
    return last(history, future, task)


def littering(history, future, task):
    open("log.txt", "w").close()
    return last(history, future, task)


class Pickling(Model):
    def capabilities(self, task):
        return Capabilities(scope="global")

    def fit(self, history, task):
        return Pickled()

    def load(self, folder, task):
        return pickle.loads((folder / "state").read_bytes()) and Pickled()


class Pickled(Fitted):
    def predict(self, history, future):
        return Forecast(last(history, future, None))

    def save(self, folder):
        (folder / "state").write_bytes(pickle.dumps([1]))


@pytest.mark.parametrize(
    ("check", "faulty", "reason"),
    [
        (models.check_order_does_not_matter, direct(by_position, scope="global"), "position"),
        (models.check_order_does_not_matter, direct(first_covariate, known=True), "position"),
        (models.check_gaps_are_not_values, direct(gaps_as_zeros, missing=True), "gaps misled"),
        (models.check_extreme_levels, direct(in_float32, any_scale=True), "plus 1e"),
        (models.check_short_and_flat_series, direct(overconfident, quantiles=True), "no width"),
        (models.check_the_seed_decides, direct(ambient), "one seed"),
        (models.check_inputs_are_left_alone, direct(scribbling, known=True), "wrote"),
        (models.check_each_series_gets_its_own_forecast, direct(littering), "left files"),
        (models.check_save_and_load, plugin(models={"custom": Pickling}), "unrestricted pickle"),
    ],
)
def test_a_faulty_model_is_caught(check, faulty, reason):
    with pytest.raises(AssertionError, match=reason):
        check("custom", [faulty])


def test_an_evaluator_that_counts_unknown_actuals_is_caught():
    careless = Evaluator(lambda o, f: np.nan_to_num(np.abs(o.actual - f.mean)).mean())
    with pytest.raises(AssertionError, match="no actual"):
        others.check_unknown_actuals_are_skipped("x", [plugin(evaluators={"x": careless})])
