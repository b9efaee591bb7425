"""What is particular to LightGBM. Behaviour shared with other learners is tested in tabular."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from manycast import Future, InputError, Panel, Task
from manycast.contract.options import configure
from manycast_lightgbm.model import LightGBM
from support import monthly, spec

WALKS = Panel.of(100 + np.random.default_rng(0).normal(size=(30, 60)).cumsum(axis=1))


def saved_trees(folder, **options):
    configure(LightGBM, {"base": "season", **options}).fit(WALKS, Task(2)).save(folder)
    return (folder / "season.txt").read_text()


def test_announcing_the_models_imports_nothing_heavy():
    script = (
        "import sys, manycast_lightgbm, manycast_tabular;"
        "names = [*manycast_lightgbm.manycast_models(), *manycast_tabular.manycast_models()];"
        "print(*names, *{'lightgbm', 'numpy', 'pandas'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.split() == [
        "lightgbm",
        "forest",
        "linear",
        "quantile_regression",
        "network",
        "glm",
    ]


@pytest.mark.parametrize(
    "options", [{"trees": 7, "num_leaves": 3}, {"n_estimators": 7, "max_leaves": 3}]
)
def test_parameters_reach_lightgbm_under_any_of_their_names(tmp_path, options):
    assert saved_trees(tmp_path, **options).count("\nnum_leaves=3\n") == 7


def test_a_bagging_fraction_alone_turns_bagging_on(tmp_path):
    assert f"internal_count={30 * 115} " in saved_trees(tmp_path, trees=1)
    assert f"internal_count={30 * 115} " not in saved_trees(tmp_path, trees=1, subsample=0.5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_leafs": 63}, "unknown key 'num_leafs'. Did you mean 'num_lea"),
        ({"treees": 63}, "Did you mean 'trees'"),
        ({"forced_splits": "splits.json"}, "'forced_splits' cannot be set"),
        ({"output_model": "model.txt"}, "'output_model' cannot be set"),
        ({"num_machines": 2}, "'num_machines' cannot be set"),
        ({"n_jobs": 8}, "threads come from"),
        ({"random_state": 8}, "spec's own `seed`"),
        ({"boosting": "gbdt output_model=model.txt"}, "one word"),
        ({"num_leaves": [3]}, "must be a number"),
        ({"learning_rate": "nan"}, "must be a number"),
        ({"eta": 0.1, "learning_rate": 0.2}, "a second time"),
        ({"trees": 5, "n_estimators": 9}, "a second time"),
        ({"n_estimators": 0}, "above 0"),
        ({"objective": "binary"}, "'tweedie'"),
        ({"objective": "tweedie", "base": "season"}, "remove `base`"),
    ],
)
def test_wrong_or_unsafe_options_are_refused_without_data(options, message):
    with pytest.raises(InputError, match=message):
        configure(LightGBM, options)


@pytest.mark.parametrize(
    "options",
    [
        {"num_leaves": 1},
        {"learning_rate": "fast"},
        {"boosting": "forest"},
        {"alpha": "wide"},
        {"linear_tree": True, "objective": "l1"},
        {"boosting": "rf"},
    ],
)
def test_check_refuses_values_that_lightgbm_would(options):
    with pytest.raises(InputError, match=f"LightGBM refuses .{next(iter(options))}"):
        configure(LightGBM, options).check(WALKS, Task(2))


def test_the_command_refuses_them_in_one_line(python, tmp_path):
    monthly().to_csv(tmp_path / "t.csv", index=False)
    asked = spec({"use": "lightgbm", "num_leaves": 1}, data={"path": "t.csv"})
    (tmp_path / "spec.yaml").write_text(json.dumps(asked))
    done = python("-m", "manycast", "check", "spec.yaml")
    assert done.stderr.startswith("manycast: models.m: LightGBM refuses")
    assert done.stderr.count("\n") == 1


def test_the_listed_parameters_are_the_librarys():
    from lightgbm.basic import _ConfigAliases

    ours = LightGBM.library
    for name, aliases in _ConfigAliases._get_all_param_aliases().items():
        if name in (*ours.tunable, *ours.set_elsewhere):
            assert {ours.spellings.get(alias, alias) for alias in aliases} == {name}
        else:
            assert all(ours.spellings.get(alias) not in ours.tunable for alias in aliases)


@pytest.mark.parametrize(
    "options",
    [
        {"objective": "l1"},
        {"objective": "l2", "linear_tree": True},
        {"boosting": "dart"},
        {"learning_rate": "1e-1", "max_depth": 3},
    ],
)
def test_other_settings_pass_the_check_and_fit_quietly(options, capfd):
    model = configure(LightGBM, {"trees": 20, **options})
    model.check(WALKS, Task(2))
    assert_allclose(model.fit(WALKS, Task(2)).predict(WALKS, Future(2)).mean, WALKS.last(2), atol=6)
    assert capfd.readouterr() == ("", "")


def test_the_seed_decides_the_result_and_threads_do_not():
    model = LightGBM(trees=6, rows=3_000, subsample=0.7)
    first, threaded, reseeded = (
        model.fit(WALKS, task).predict(WALKS, Future(3)).quantiles
        for task in (Task(3), Task(3, threads=2), Task(3, seed=1))
    )
    assert_array_equal(first, threaded)
    assert not np.array_equal(first, reseeded)


@pytest.mark.parametrize("objective", ["tweedie", "poisson"])
def test_rate_objectives_learn_a_lift_on_series_of_any_size(objective):
    rng = np.random.default_rng(0)
    flag, rate = 1.0 * (rng.random((40, 100)) < 0.2), np.geomspace(0.5, 500, 40)[:, None]
    values = rng.poisson(rate * (1 + flag))
    history = replace(Panel.of([*values, np.zeros(100)]), known={"flag": np.append(flag, flag[0])})
    future = Future(2, {"flag": np.tile([0, 1.0], (41, 1))})
    mean = LightGBM(objective=objective).fit(history, Task(2)).predict(history, future).mean
    assert_allclose((mean[:40] / rate).mean(axis=0), [1, 2], rtol=0.07)
    assert (mean[:40] > 0).all()
    assert (mean[40] == 0).all()


def test_a_rate_objective_copes_with_nothing_but_zeros_to_learn():
    history = Panel.of([[3] + [0] * 20])
    result = LightGBM(objective="poisson").fit(history, Task(2)).predict(history, Future(2))
    assert_allclose(result.mean, 0, atol=1e-3)


def test_a_rate_objective_refuses_negative_values_and_names_the_series():
    history = Panel.of([[1, 2, 3], [4, -2, 5]])
    with pytest.raises(InputError, match=r"not negative, .*series='1' has -2"):
        LightGBM(objective="tweedie").check(history, Task(2))


def test_a_negative_value_after_training_fails_only_its_series():
    fitted = LightGBM(objective="tweedie", trees=5).fit(WALKS, Task(2))
    result = fitted.predict(Panel.of([[1, 2, 3], [4, -20, 5]]), Future(2))
    assert list(result.finite()) == [True, False]
    assert list(result.failures) == [1]


@pytest.mark.parametrize(("level", "as_rates"), [(20, True), (-20, False), (1e9, False)])
def test_sparse_counts_are_learned_as_rates_unless_another_series_forbids_it(level, as_rates):
    rng = np.random.default_rng(0)
    history = Panel.of([*rng.poisson(0.3, (5, 40)), level + rng.normal(size=40)])
    fitted = LightGBM(trees=30).fit(history, Task(1))
    assert ("ratio" in fitted.details()["bases"]) == as_rates
    assert fitted.predict(history, Future(1)).mean[5, 0] == pytest.approx(level, abs=5)
