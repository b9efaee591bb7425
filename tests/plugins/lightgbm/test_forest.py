import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor

from learner_checks import (
    LEARNER_CHECKS,
    learner_of,
    require_a_saved_run_to_forecast_alike,
    require_seed_but_not_threads_to_matter,
    table_of,
)
from manycast.testing import MODEL_CHECKS
from manycast_lightgbm.forest import Forest


@pytest.mark.parametrize("check", LEARNER_CHECKS)
def test_it_does_what_every_learner_must(check, tmp_path):
    check(Forest(trees=20), tmp_path)


def test_it_is_as_accurate_as_scikit_learns_forest():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (2_000, 6))
    truth = np.sin(3 * x[:, 0]) + 2 * x[:, 1] * (x[:, 2] > 0)
    label = truth[:1_500] + rng.normal(0, 0.3, 1_500)
    ours = learner_of(Forest(trees=30)).fit(table_of(*x[:1_500].T), label, "centre")
    theirs = RandomForestRegressor(30, min_samples_leaf=10, max_features=0.5, random_state=0)
    found = [ours.predict(table_of(*x[1_500:].T)), theirs.fit(x[:1_500], label).predict(x[1_500:])]
    errors = np.abs(found - truth[1_500:]).mean(axis=1)
    assert errors[0] < 1.25 * errors[1]


def test_the_seed_decides_the_result_and_threads_do_not():
    require_seed_but_not_threads_to_matter(Forest(trees=3, leaves=7))


def test_a_saved_run_forecasts_alike(tmp_path):
    require_a_saved_run_to_forecast_alike({"use": "forest", "trees": 10}, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("check", MODEL_CHECKS)
def test_it_keeps_the_contract(check):
    check({"use": "forest", "trees": 10, "rows": 600})
