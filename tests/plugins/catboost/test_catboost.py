import numpy as np
import pytest
from numpy.testing import assert_allclose

from learner_checks import (
    LEARNER_CHECKS,
    PANEL,
    learner_of,
    mixed,
    require_a_saved_run_to_forecast_alike,
    require_seed_but_not_threads_to_matter,
    table_of,
)
from manycast import InputError, Task, configure
from manycast.testing import MODEL_CHECKS
from support import needs

pytestmark = needs("manycast_catboost", "catboost")


def model(**options):
    from manycast_catboost.model import CatBoost

    return configure(CatBoost, options)


@pytest.mark.parametrize("check", LEARNER_CHECKS)
def test_it_does_what_every_learner_must(check, tmp_path):
    check(model(trees=90, learning_rate=0.1), tmp_path)


@pytest.mark.parametrize("objective", ["huber", "l1", "l2", "poisson", "tweedie"])
def test_each_objective_reaches_a_large_effect(objective):
    flag = np.arange(1_000) % 10 == 0
    label = 1.0 * np.random.default_rng(0).poisson(np.where(flag, 200, 10))
    chosen = model(objective=objective, trees=100, learning_rate=0.1)
    fitted = learner_of(chosen).fit(table_of(flag), label, "rate" if chosen.rates() else "centre")
    assert_allclose(fitted.predict(table_of([0, 1])), [10, 200], rtol=0.05)


def test_a_category_is_not_taken_for_a_number():
    codes = np.arange(900) % 3
    table = table_of(codes, kinds=("category",))
    stump = model(objective="l2", trees=1, max_depth=1, learning_rate=1, rsm=1, random_strength=0)
    fitted = learner_of(stump).fit(table, 1.0 * (codes == 1), "centre")
    assert_allclose(fitted.predict(table)[:3], [0, 1, 0], atol=0.05)


def test_the_seed_decides_the_result_and_threads_do_not():
    require_seed_but_not_threads_to_matter(model(trees=5))


def test_a_saved_run_forecasts_alike_and_leaves_no_trace(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    require_a_saved_run_to_forecast_alike({"use": "catboost", "trees": 30}, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["run"]
    assert capfd.readouterr() == ("", "")


@pytest.mark.slow
@pytest.mark.parametrize("check", MODEL_CHECKS)
def test_it_keeps_the_contract(check):
    check({"use": "catboost", "trees": 30, "rows": 600})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_dept": 3}, "Did you mean 'max_depth'"),
        ({"random_state": 8}, "spec's own `seed`"),
        ({"train_dir": 1}, "cannot be set"),
        ({"eta": 0.1, "learning_rate": 0.2}, "a second time"),
        ({"trees": 5, "n_estimators": 9}, "a second time"),
        ({"max_depth": -1}, "CatBoost refuses .max_depth: -1"),
        ({"learning_rate": "fast"}, "CatBoost refuses .learning_rate: fast"),
    ],
)
def test_wrong_or_unsafe_options_are_refused_quietly(options, message, capfd):
    with pytest.raises(InputError, match=message):
        model(**options).check(PANEL, Task(1))
    assert capfd.readouterr() == ("", "")


def test_it_matches_the_library_called_directly():
    import catboost

    rng = np.random.default_rng(0)
    table = table_of(*rng.normal(size=(3, 500)))
    label = table.matrix[:, 0] ** 2 + rng.normal(size=500)
    given = {"eta": 0.2, "max_depth": 2, "max_bin": 20, "rsm": 1, "reg_lambda": 7}
    ours = learner_of(model(objective="l2", trees=9, **given)).fit(table, label, "centre")
    quiet = {"silent": True, "allow_writing_files": False, "thread_count": 1}
    theirs = catboost.CatBoostRegressor(9, random_seed=0, **given, **quiet).fit(table.matrix, label)
    assert_allclose(ours.predict(table), theirs.predict(table.matrix), atol=1e-5)


def test_a_few_spikes_do_not_make_a_rate_explode():
    label = np.append([3_000, 500, 800], np.random.default_rng(1).gamma(0.3, 3, 1_997))
    fitted = learner_of(model()).fit(mixed(2_000), label, "rate", rough=True)
    assert fitted.predict(mixed(2_000, seed=3)).max() < 500
