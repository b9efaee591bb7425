"""Each learner against its library or its paper's formula, and its saved arrays."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from learner_checks import (
    LEARNER_CHECKS,
    learner_of,
    mixed,
    require_seed_but_not_threads_to_matter,
    table_of,
)
from manycast import InputError, Task
from support import needs

pytest.importorskip("manycast_sklearn")

from manycast_sklearn.model import Problem, scaling_for
from manycast_sklearn.natural_gradient import NGBoost, held_out
from manycast_sklearn.neighbours import KNN
from manycast_sklearn.quantile_forest import QuantileForest
from manycast_sklearn.support_vectors import SVR

NGBOOST = needs("ngboost")
X = np.random.default_rng(0).normal(size=(400, 4))
LABEL = 3 * X[:, 0] + np.exp(X[:, 1] / 2) * np.random.default_rng(1).normal(size=400)
TABLE, UNSEEN = table_of(*X.T), table_of(*np.random.default_rng(2).normal(size=(4, 30)))
LEVELS = np.array([0.903, 0.051, 0.502])


def problem_of(label, goal="centre"):
    scaling = scaling_for(TABLE, label, goal)
    standard = (label - scaling.shift) / scaling.unit
    return Problem(
        scaling, scaling.inputs(TABLE), standard, np.ones(400), goal == "rate", False, 0, 1
    )


PROBLEM = problem_of(LABEL)
NEW = PROBLEM.scaling.inputs(UNSEEN)


def restored(values, problem=PROBLEM):
    return problem.scaling.shift + problem.scaling.unit * values


@pytest.mark.parametrize("check", LEARNER_CHECKS)
@pytest.mark.parametrize(
    "model",
    [
        pytest.param(NGBoost(trees=60), marks=[NGBOOST, pytest.mark.slow]),
        QuantileForest(trees=10),
        pytest.param(SVR(), marks=pytest.mark.slow),
        KNN(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_it_does_what_every_learner_must(model, check, tmp_path):
    check(model, tmp_path)


@pytest.mark.parametrize(
    "model",
    [pytest.param(NGBoost(trees=3), marks=NGBOOST), QuantileForest(trees=3), SVR(), KNN()],
    ids=lambda model: type(model).__name__,
)
def test_the_seed_decides_the_result_and_threads_do_not(model):
    require_seed_but_not_threads_to_matter(model)


@pytest.mark.parametrize(
    "model",
    [pytest.param(NGBoost(trees=40), marks=NGBOOST), QuantileForest(trees=20), SVR(), KNN()],
    ids=lambda model: type(model).__name__,
)
def test_a_rate_is_the_total_count_over_the_total_exposure(model):
    exposure = np.tile([0.1, 10], 200)
    table = table_of(np.ones(400), exposure=exposure)
    found = learner_of(model).fit(table, 1 / exposure, "rate").predict(table_of([1]))
    # The plain mean of the labels is 5.
    assert_allclose(found, 2 / 10.1, atol=0.15)


def test_the_forest_gives_the_quantiles_of_meinshausens_weights():
    model = QuantileForest(trees=12)
    ours = model.solve(PROBLEM)
    forest = model.estimator(PROBLEM).fit(PROBLEM.inputs, PROBLEM.tamed, PROBLEM.weights)
    together = forest.apply(NEW)[:, None] == forest.apply(PROBLEM.inputs)
    weights = (together / together.sum(axis=1, keepdims=True)).mean(axis=2)
    expected = [np.quantile(LABEL, LEVELS, weights=row, method="inverted_cdf") for row in weights]
    assert_allclose(ours.quantiles(UNSEEN, LEVELS), expected)
    assert_allclose(ours.predict(UNSEEN), restored(np.sinh(forest.predict(NEW))))


@NGBOOST
@pytest.mark.parametrize("distribution", ["student_t", "laplace", "normal"])
def test_ngboost_gives_the_librarys_distribution(distribution):
    model = NGBoost(distribution=distribution, trees=12, tree_rows=200)
    label, held = PROBLEM.label + np.random.default_rng(0).normal(0, 1e-3, 400), held_out(400)
    theirs = model.estimator(PROBLEM)
    theirs.fit(PROBLEM.inputs[~held], label[~held], PROBLEM.inputs[held], label[held])
    expected = theirs.pred_dist(NEW, theirs.best_val_loss_itr + 1).dist.ppf(LEVELS[:, None]).T
    assert_allclose(model.solve(PROBLEM).quantiles(UNSEEN, LEVELS), restored(expected))


@pytest.mark.parametrize("goal", ["centre", "rate"])
def test_svr_predicts_as_the_library_does(goal):
    model, problem = SVR(cost=3), problem_of(LABEL + 20, goal)
    ours, start = model.solve(problem), problem.label.mean() * (goal == "rate")
    theirs = model.estimator(problem).fit(problem.inputs * ours.factors, problem.label - start)
    expected = restored(start + theirs.predict(NEW * ours.factors), problem)
    assert_allclose(ours.predict(UNSEEN), expected)


def test_svr_with_no_support_vector_is_a_constant():
    assert np.ptp(SVR(epsilon=100).solve(PROBLEM).predict(UNSEEN)) == 0


def test_knn_gives_the_median_of_the_nearest_rows():
    ours = KNN(neighbours=7, distance="plain").solve(PROBLEM)
    nearest = np.linalg.norm(NEW[:, None] - PROBLEM.inputs, axis=2).argsort(axis=1)[:, :7]
    assert_allclose(ours.predict(UNSEEN), np.median(LABEL[nearest], axis=1))


@pytest.mark.parametrize("kind", [SVR, KNN])
def test_a_weighted_distance_finds_the_one_input_that_matters(kind):
    x = np.random.default_rng(0).normal(size=(40, 700))
    label, errors = np.abs(x[0]), {}
    for distance in ("weighted", "plain"):
        learner = learner_of(kind(distance=distance))
        fitted = learner.fit(table_of(*x[:, :500]), label[:500], "centre")
        errors[distance] = np.abs(fitted.predict(table_of(*x[:, 500:])) - label[500:]).mean()
    assert errors["weighted"] < errors["plain"] / 2


FOREST = QuantileForest(trees=2)
DAMAGE = [
    (FOREST, "children", lambda links: links * 0),
    (FOREST, "children", lambda links: links + 10**6),
    (FOREST, "children", lambda links: links[:, :1]),
    (FOREST, "feature", lambda feature: feature + 99),
    (FOREST, "roots", lambda roots: roots - 1),
    (FOREST, "members", lambda members: members * 0),
    (FOREST, "members", lambda members: -members),
    (FOREST, "labels", lambda labels: labels[1:]),
    (FOREST, "threshold", lambda values: values * np.nan),
    (FOREST, "value", lambda values: values.astype(object)),
    pytest.param(NGBoost(trees=2), "distribution", lambda code: code + 9, marks=NGBOOST),
    pytest.param(NGBoost(trees=2), "roots", lambda roots: roots[1:], marks=NGBOOST),
    (SVR(), "coefficients", lambda values: values[1:]),
    (SVR(), "gamma", lambda gamma: -gamma),
    (KNN(), "count", lambda count: count * 10**6),
    (KNN(), "points", lambda points: points[:, 1:]),
]


@pytest.mark.parametrize(("model", "name", "damage"), DAMAGE)
def test_damaged_arrays_are_refused_on_loading(model, name, damage, tmp_path):
    fitted, stem = model.solve(PROBLEM), tmp_path / "fit"
    fitted.save(stem)
    assert_allclose(model.load_regressor(stem, Task(1)).predict(UNSEEN), fitted.predict(UNSEEN))
    replace(fitted, **{name: damage(getattr(fitted, name))}).save(stem)
    with pytest.raises(InputError, match=r"fit\.npz is damaged"):
        model.load_regressor(stem, Task(1))


@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_file_that_is_cut_short_is_refused(kept, tmp_path):
    FOREST.solve(PROBLEM).save(tmp_path / "fit")
    content = (tmp_path / "fit.npz").read_bytes()
    (tmp_path / "fit.npz").write_bytes(content[: int(kept * len(content))])
    with pytest.raises(InputError, match="damaged"):
        FOREST.load_regressor(tmp_path / "fit", Task(1))


def test_trees_of_another_width_than_their_inputs_are_refused():
    fitted = learner_of(FOREST).fit(mixed(40), np.arange(40.0), "centre")
    with pytest.raises(InputError, match="damaged"):
        replace(fitted, input_count=fitted.input_count + 1).predict(mixed(5))
