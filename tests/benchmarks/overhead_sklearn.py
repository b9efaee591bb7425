"""Each learner's time beside its library's, for one regression on M3's quarterly series.

Both fit the same rows and predict as many as a forecast has. The library is handed inputs that
are already standardised. A whole run also builds the features, and makes the quick fits that choose
the base.
"""

import numpy as np
from sklearn.neighbors import KNeighborsRegressor
from timing import compare, competition

from manycast import Panel, Task
from manycast_sklearn.model import Problem, scaling_for
from manycast_sklearn.natural_gradient import NGBoost, held_out
from manycast_sklearn.neighbours import KNN
from manycast_sklearn.quantile_forest import QuantileForest
from manycast_sklearn.support_vectors import SVR
from manycast_tabular.declared import Declared
from manycast_tabular.layout import Layout
from manycast_tabular.rows import sample_rows
from manycast_tabular.training_set import Source

TASK, LEVELS = Task(8, seasons=(4,)), np.array([0.1, 0.5, 0.9])
PANEL = Panel.of(competition("m3_quarterly", 756)[2])
SOURCE = Source(PANEL, Layout.choose(PANEL, TASK, Declared(), False))


def examples(count, seed):
    rows = sample_rows(PANEL, range(1, TASK.horizon + 1), count, np.random.default_rng(seed))
    frame = SOURCE.frames(rows, ["trend"])["trend"]
    return frame.table, frame.label(PANEL.values[rows.target])


def boosting(model, problem, new):
    x, y, held = problem.inputs, problem.label, held_out(len(problem.label))
    # The same noise as ours, so that both stop at the same stage.
    y = y + np.random.default_rng(0).normal(0, 1e-3, len(y))
    fit = model.estimator(problem).fit(
        x[~held], y[~held], x[held], y[held], early_stopping_rounds=20
    )
    fit.pred_dist(new, fit.best_val_loss_itr + 1).dist.ppf(LEVELS[:, None])


def forest(model, problem, new):
    model.estimator(problem).fit(problem.inputs, problem.tamed).predict(new)


def support_vectors(model, problem, new):
    factors = SVR(distance="plain").factors(problem)
    model.estimator(problem).fit(problem.inputs * factors, problem.label).predict(new * factors)


def neighbours(model, problem, new):
    KNeighborsRegressor(model.neighbours).fit(problem.inputs, problem.label).predict(new)


def measure(name, model, library, quantiles=False):
    (table, label), (unseen, _) = examples(model.default_rows, 0), examples(8 * len(PANEL), 1)
    scaling = scaling_for(table, label, "centre")
    standard, weights = (label - scaling.shift) / scaling.unit, np.ones(len(label))
    problem = Problem(scaling, scaling.inputs(table), standard, weights, False, False, 0, 1)
    new = scaling.inputs(unseen)

    def ours():
        fitted = model.learner(PANEL, TASK).fit(table, label, "centre")
        return fitted.quantiles(unseen, LEVELS) if quantiles else fitted.predict(unseen)

    compare(name, ours, lambda: library(model, problem, new))


if __name__ == "__main__":
    import ngboost  # noqa: F401 (its import is no part of either time)

    measure("ngboost", NGBoost(), boosting, quantiles=True)
    measure("quantile_forest, points", QuantileForest(), forest)
    # scikit-learn's forest has no quantiles, and its two methods below have no weighted distance.
    measure("quantile_forest, quantiles", QuantileForest(), forest, quantiles=True)
    for distance in ("plain", "weighted"):
        measure(f"svr, {distance}", SVR(distance=distance), support_vectors)
        measure(f"knn, {distance}", KNN(neighbours=86, distance=distance), neighbours)
