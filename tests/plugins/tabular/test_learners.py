"""The linear learners, against other libraries' answers."""

from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import scale

from learner_checks import (
    LEARNER_CHECKS,
    learner_of,
    require_a_saved_run_to_forecast_alike,
    table_of,
)
from manycast import InputError, Panel, Task
from manycast.testing import MODEL_CHECKS
from manycast_tabular import solvers
from manycast_tabular.linear import GLM, Linear, QuantileRegression

X = np.random.default_rng(0).uniform(-1, 1, (2_000, 3)).astype(np.float32).astype(float)
LINE = 0.3 + X @ [1, -0.5, 0]
TABLE = table_of(*X.T)


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.mark.parametrize("check", LEARNER_CHECKS)
@pytest.mark.parametrize("model", [Linear(), QuantileRegression(ridge=0), GLM()], ids=type)
def test_it_does_what_every_learner_must(model, check, tmp_path):
    check(model, tmp_path)


def test_no_penalty_is_least_squares_even_on_collinear_terms(rng):
    label = LINE + rng.standard_t(2, len(X))
    table = table_of(*X.T, X[:, 0] / 3 + X[:, 1], np.full(len(X), 0.1))
    fitted = learner_of(Linear(ridge=0)).fit(table, label, "centre")
    design = sm.add_constant(X)
    assert_allclose(fitted.predict(table), design @ np.linalg.lstsq(design, label)[0], atol=1e-5)
    assert np.abs(fitted.slopes).max() < 2


def test_the_penalty_is_that_of_ridge_on_standardised_terms(rng):
    terms, label = X * [1, 100, 0.01], LINE + rng.normal(size=len(X))
    intercept, slopes = solvers.ridge(terms, label, np.ones(len(X)), 500)
    expected = Ridge(500).fit(scale(terms), label).predict(scale(terms))
    assert_allclose(intercept + terms @ slopes, expected, atol=1e-9)


@pytest.mark.parametrize(("goal", "level"), [("centre", 0.5), (0.02, 0.02), (0.8, 0.8)])
def test_quantiles_match_statsmodels(rng, goal, level):
    label = LINE + (2 + X[:, 0]) * rng.exponential(size=len(X))
    found = learner_of(QuantileRegression(ridge=0)).fit(TABLE, label, goal).predict(TABLE)
    assert_allclose(found, sm.QuantReg(label, sm.add_constant(X)).fit(level).predict(), atol=5e-3)


@pytest.mark.parametrize("family", ["poisson", "negative_binomial", "gamma"])
def test_rates_match_statsmodels_given_their_exposure(rng, family):
    exposure = np.exp(rng.uniform(-1, 4, len(X)))
    count = rng.gamma(2, exposure * np.exp(LINE) / 2)
    count = count if family == "gamma" else rng.poisson(count)
    table = replace(TABLE, exposure=exposure)
    fitted = learner_of(GLM(family=family, ridge=0)).fit(table, count / exposure, "rate")
    found = fitted.predict(TABLE) * exposure
    excess = solvers.dispersion(count, found)
    theirs = {
        "poisson": sm.families.Poisson(),
        "negative_binomial": sm.families.NegativeBinomial(alpha=excess),
        "gamma": sm.families.Gamma(sm.families.links.Log()),
    }
    terms = sm.add_constant(fitted.encoding.terms(TABLE))
    expected = sm.GLM(count, terms, theirs[family], exposure=exposure).fit().predict()
    assert_allclose(found, expected, rtol=1e-3)
    if family == "negative_binomial":
        assert excess == pytest.approx(0.5, rel=0.15)


def test_chances_match_scikit_learn(rng):
    label = 1.0 * (rng.logistic(size=len(X)) < LINE)
    fitted = learner_of(Linear(ridge=0)).fit(TABLE, label, "chance")
    terms = fitted.encoding.terms(TABLE)
    expected = LogisticRegression(C=np.inf, tol=1e-8).fit(terms, label).predict_proba(terms)
    assert_allclose(fitted.predict(TABLE), expected[:, 1], atol=1e-4)


def test_classes_that_a_line_separates_need_no_penalty():
    fitted = learner_of(Linear(ridge=0)).fit(TABLE, 1.0 * (X[:, 0] > 0), "chance")
    assert_allclose(fitted.predict(table_of([-1, 1], [0, 0], [0, 0])), [0, 1], atol=1e-6)


def test_a_rate_does_not_explode_out_of_range(rng):
    fitted = learner_of(GLM()).fit(TABLE, 1.0 * rng.poisson(np.exp(3 * LINE)), "rate")
    wild = fitted.predict(table_of([1e6], [-1e6], [0]))
    assert fitted.predict(TABLE).max() <= wild[0] <= 2.01 * fitted.predict(TABLE).max()


def test_a_rough_fit_still_sees_every_step():
    step = np.arange(18_000) % 3
    fitted = learner_of(Linear()).fit(table_of(step), 2.0 * step, "centre", rough=True)
    assert_allclose(fitted.predict(table_of([0, 1, 2])), [0, 2, 4], atol=0.01)


def test_gamma_refuses_zeros_and_names_the_series():
    history = Panel.of([[1, 2, 3], [4, 0, 5]])
    GLM().check(history, Task(1))
    with pytest.raises(InputError, match=r"series='1' has 1 at 0.*negative_binomial"):
        GLM(family="gamma").check(history, Task(1))


@pytest.mark.parametrize("use", ["quantile_regression", "glm"])
def test_a_saved_run_forecasts_alike(use, tmp_path):
    require_a_saved_run_to_forecast_alike({"use": use}, tmp_path)


@pytest.mark.parametrize("check", MODEL_CHECKS)
@pytest.mark.parametrize(
    "entry",
    [pytest.param({"use": "quantile_regression"}, marks=pytest.mark.slow), {"use": "glm"}],
    ids=lambda entry: entry["use"],
)
def test_it_keeps_the_contract(entry, check):
    check(entry | {"rows": 600})
