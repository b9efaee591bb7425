"""What XGBoost and CatBoost must both do as learners."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from learner_checks import (
    LEARNER_CHECKS,
    PANEL,
    learner_of,
    require_a_saved_run_to_forecast_alike,
    require_seed_but_not_threads_to_matter,
    table_of,
)
from manycast import InputError, Task, configure
from manycast.registry import Registry
from manycast.testing import MODEL_CHECKS
from support import needs


@pytest.fixture(
    params=[pytest.param(n, marks=needs(f"manycast_{n}", n)) for n in ("xgboost", "catboost")]
)
def use(request):
    return request.param


@pytest.fixture
def model(use):
    return lambda **options: configure(Registry().get("model", use, "models"), options)


@pytest.mark.parametrize("check", LEARNER_CHECKS)
def test_it_does_what_every_learner_must(model, check, tmp_path):
    check(model(trees=90, learning_rate=0.1), tmp_path)


@pytest.mark.parametrize("objective", ["huber", "l1", "l2", "poisson", "tweedie"])
def test_each_objective_reaches_a_large_effect(model, objective):
    flag = np.arange(1_000) % 10 == 0
    label = 1.0 * np.random.default_rng(0).poisson(np.where(flag, 200, 10))
    chosen = model(objective=objective, trees=100, learning_rate=0.1)
    fitted = learner_of(chosen).fit(table_of(flag), label, "rate" if chosen.rates() else "centre")
    assert_allclose(fitted.predict(table_of([0, 1])), [10, 200], rtol=0.05)


def test_a_category_is_not_taken_for_a_number(model, use):
    codes = np.arange(900) % 3
    table = table_of(codes, kinds=("category",))
    plain = {"rsm": 1, "random_strength": 0} if use == "catboost" else {}
    stump = model(objective="l2", trees=1, max_depth=1, learning_rate=1, **plain)
    fitted = learner_of(stump).fit(table, 1.0 * (codes == 1), "centre")
    assert_allclose(fitted.predict(table)[:3], [0, 1, 0], atol=0.05)


def test_the_seed_decides_the_result_and_threads_do_not(model):
    require_seed_but_not_threads_to_matter(model(trees=5))


def test_a_saved_run_forecasts_alike_and_leaves_no_trace(use, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    require_a_saved_run_to_forecast_alike({"use": use, "trees": 30}, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["run"]
    assert capfd.readouterr() == ("", "")


@pytest.mark.slow
@pytest.mark.parametrize("check", MODEL_CHECKS)
def test_it_keeps_the_contract(use, check):
    check({"use": use, "trees": 30, "rows": 600})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_dept": 3}, "Did you mean 'max_depth'"),
        ({"random_state": 8}, "spec's own `seed`"),
        ({"eta": 0.1, "learning_rate": 0.2}, "a second time"),
        ({"trees": 5, "n_estimators": 9}, "a second time"),
        ({"max_depth": -1}, "Boost refuses .max_depth: -1"),
        ({"learning_rate": "fast"}, "Boost refuses .learning_rate: fast"),
    ],
)
def test_wrong_or_unsafe_options_are_refused_quietly(model, options, message, capfd):
    with pytest.raises(InputError, match=message):
        model(**options).check(PANEL, Task(1))
    assert capfd.readouterr() == ("", "")
