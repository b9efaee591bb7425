"""Core's own plugins pass the public suites, and the suites catch what they claim to."""

import pickle

import numpy as np
import pytest

from manycast import Capabilities, DirectModel, Evaluator, Fitted, Forecast, Model, testing
from manycast.registry import Registry
from manycast.testing import models, others
from support import BottomUp, direct, monthly, of, plugin, run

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


@pytest.mark.parametrize("value", [None, "price"])
def test_a_plain_reconciler_keeps_the_leaves_covariates_and_holidays(value):
    frame = monthly()
    frame["price"], frame["visits"] = np.random.default_rng(0).uniform(1, 2, (2, len(frame)))
    frame["kind"] = frame["id"].str[-1].map(lambda digit: "ab"[int(digit) % 2])
    frame["y"] = (frame["y"] - 30 * frame["price"]).where(frame["date"] < "2024-07-01")
    data = {"known": ["price"], "past": ["visits"], "static": ["kind"], "holidays": "US"}
    keys = {"data": data | {"value": value}, "plugins": [plugin(reconcilers={"sum": BottomUp})]}
    plain, summed = (
        run(frame, "linear", folds=1, reconcile=how, **keys)
        for how in (None, {"use": "sum", "label": "all"})
    )
    expected = plain.forecast.groupby("date")["mean"].sum()
    for forecast in (summed.forecast, summed.predict(frame)):
        np.testing.assert_allclose(of(forecast, "all"), expected)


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


def priced(misread=lambda price: price, **claims):
    """A regression on `price` in each series, which forecasts from `misread(planned prices)`."""

    def forecast(history, future, task):
        pairs = zip(history.last(40, history.known["price"]), history.last(40), strict=True)
        slope, level = np.array([np.polyfit(x, y, 1) for x, y in pairs]).T[..., None]
        return level + slope * misread(future.known["price"])

    return [direct(forecast, scope="global", known=True, **claims)]


@pytest.mark.parametrize(
    ("bands", "reason"),
    [(None, "gives none"), (np.array([-1.0, 0.0, 1.0]), "do not follow the levels")],
)
def test_a_model_that_does_not_give_the_quantiles_asked_for_is_caught(bands, reason):
    class Careless(DirectModel):
        def capabilities(self, task):
            return Capabilities(quantiles=True)

        def forecast(self, history, future, task):
            mean = history.last(future.horizon)
            return Forecast(mean, None if bands is None else mean[..., None] + bands)

    with pytest.raises(AssertionError, match=reason):
        models.check_claimed_quantiles_are_given("x", [plugin(models={"x": Careless})])


def test_a_model_whose_quantiles_ignore_its_covariate_is_caught():
    class Careless(DirectModel):
        def capabilities(self, task):
            return Capabilities(known=True, quantiles=True)

        def forecast(self, history, future, task):
            level = history.last(future.horizon)
            bands = Forecast.normal(level, np.ones(level.shape), task.quantiles).quantiles
            return Forecast(level + 30 * future.known["price"], bands)

    with pytest.raises(AssertionError, match="quantiles ignore the covariate 'price'"):
        models.check_claimed_covariates_are_used("x", [plugin(models={"x": Careless})])


def test_a_model_that_reads_its_covariate_rightly_passes():
    models.check_claimed_covariates_are_used("custom", priced())


@pytest.mark.parametrize("slow", [False, True])
@pytest.mark.parametrize(
    ("misread", "reason"),
    [
        pytest.param(np.zeros_like, "ignores the covariate 'price'", id="ignored"),
        pytest.param(np.negative, "wrong sign", id="sign reversed"),
        pytest.param(np.fliplr, "wrong step", id="steps reversed"),
        pytest.param(lambda price: np.roll(price, 1, axis=1), "wrong step", id="steps shifted"),
        pytest.param(lambda price: price[[1, 0, 2]], "or series", id="series swapped"),
    ],
)
def test_a_model_that_misreads_a_known_covariate_is_caught(misread, reason, slow):
    with pytest.raises(AssertionError, match=reason):
        models.check_claimed_covariates_are_used("custom", priced(misread, slow=slow))


@pytest.mark.parametrize(("kind", "column"), [("past", "visits"), ("static", "size")])
def test_a_model_that_ignores_another_kind_that_it_claims_is_caught(kind, column):
    with pytest.raises(AssertionError, match=f"ignores the covariate '{column}'"):
        models.check_claimed_covariates_are_used("custom", priced(**{kind: True}))


def test_an_evaluator_that_counts_unknown_actuals_is_caught():
    careless = Evaluator(lambda o, f: np.nan_to_num(np.abs(o.actual - f.mean)).mean())
    with pytest.raises(AssertionError, match="no actual"):
        others.check_unknown_actuals_are_skipped("x", [plugin(evaluators={"x": careless})])
