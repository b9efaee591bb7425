"""What every learner of the native model must do, checked on tables with a known answer."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import manycast
from manycast import Panel, Task
from manycast_tabular.learner import Table
from support import QUANTILES, monthly, run

GOALS = ("centre", "rate", "spread", "chance", 0.9)
PANEL = Panel.of([np.arange(9.0)])


def table_of(*columns, kinds=None, exposure=None):
    names = tuple(f'known:é "{index}", [x]<' for index in range(len(columns)))
    matrix = np.column_stack(columns).astype(np.float32)
    return Table(matrix, names, kinds or ("number",) * len(columns), exposure)


def learner_of(model, **task):
    return model.learner(PANEL, Task(1, **task))


def mixed(rows, seed=0):
    """Numbers with gaps, an empty and a constant column, a cycle, and few and many categories."""
    rng = np.random.default_rng(seed)
    gappy = np.where(rng.random((3, rows)) < 0.1, np.nan, rng.random((3, rows)))
    columns = (gappy[0], np.full(rows, np.nan), np.ones(rows), gappy[1], np.floor(3 * gappy[2]))
    kinds = ("number", "number", "number", "cycle", "category", "category", "category")
    return table_of(*columns, rng.integers(0, 3_000, rows), np.full(rows, np.nan), kinds=kinds)


def check_each_goal_is_met(model, folder):
    rng = np.random.default_rng(0)
    flag = np.arange(3_000) % 2
    table, learner = table_of(flag), learner_of(model)
    cases = {
        "centre": (5 + 3 * flag + rng.standard_t(1.5, len(flag)), [5, 8]),
        "rate": (rng.poisson(0.5 + 2 * flag), [0.5, 2.5]),
        "chance": (rng.random(len(flag)) < 0.2 + 0.6 * flag, [0.2, 0.8]),
        0.9: (rng.uniform(0, 10 + 10 * flag), [9, 18]),
    }
    for goal, (label, expected) in cases.items():
        found = learner.fit(table, 1.0 * label, goal).predict(table_of([0, 1]))
        assert_allclose(found, expected, rtol=0.15, err_msg=str(goal))
    sizes = learner.fit(table, rng.exponential(1 + 3 * flag), "spread").predict(table_of([0, 1]))
    assert 2.5 < sizes[1] / sizes[0] < 5


def check_a_rare_large_effect_is_reached(model, folder):
    rng = np.random.default_rng(0)
    flag = rng.random(3_000) < 0.1
    label = 40.0 * flag + rng.normal(size=len(flag))
    fitted = learner_of(model).fit(table_of(flag), label, "centre")
    assert_allclose(fitted.predict(table_of([0, 1])), [0, 40], atol=2)


def check_awkward_tables_are_fitted_saved_and_loaded(model, folder):
    learner, unseen = learner_of(model), mixed(50, seed=1)
    for rows in (1, 3, 120):
        for index, goal in enumerate(GOALS):
            label = np.arange(rows) % 2 + (0.0 if goal == "chance" else 0.5)
            fitted = learner.fit(mixed(rows), label, goal, rough=True)
            found, stem = fitted.predict(unseen), folder / f"fit_{rows}_{index}"
            assert np.isfinite(found).all(), (rows, goal)
            if goal in ("rate", "spread", "chance"):
                assert 0 <= found.min() <= found.max() <= (1 if goal == "chance" else 5)
            fitted.save(stem)
            assert_array_equal(model.load_regressor(stem, Task(1)).predict(unseen), found)


def check_a_label_or_table_that_never_varies_gives_a_constant(model, folder):
    learner, table = learner_of(model), mixed(40)
    for goal, value in [("chance", 0), ("chance", 1), ("rate", 0), ("centre", -3), (0.1, 2)]:
        fitted = learner.fit(table, np.full(40, float(value)), goal, rough=True)
        assert_allclose(fitted.predict(table), value, atol=0.01, err_msg=str(goal))
    flat = table_of(np.ones(41))
    for goal in ("centre", "rate"):
        assert_allclose(learner.fit(flat, np.linspace(1, 3, 41), goal).predict(flat), 2, atol=0.1)


LEARNER_CHECKS = (
    check_each_goal_is_met,
    check_a_rare_large_effect_is_reached,
    check_awkward_tables_are_fitted_saved_and_loaded,
    check_a_label_or_table_that_never_varies_gives_a_constant,
)


def require_seed_but_not_threads_to_matter(model):
    table = mixed(600)
    label = np.random.default_rng(1).normal(size=600)
    first, threaded, reseeded = (
        learner_of(model, **task).fit(table, label, "centre").predict(table)
        for task in ({}, {"threads": 2}, {"seed": 1})
    )
    assert_array_equal(first, threaded)
    assert not np.array_equal(first, reseeded)


def require_a_saved_run_to_forecast_alike(entry, folder):
    frame = monthly(3, 48)
    result = run(frame, {"base": "season", **entry} if entry["use"] != "glm" else entry, horizon=2)
    last_year = frame.groupby("id")["y"].nth([-12, -11])
    assert_allclose(result.forecast["mean"], last_year, atol=6)
    result.save(folder / "run")
    again = manycast.load(folder / "run").predict(frame)
    assert_allclose(again[["mean", *QUANTILES]], result.forecast[["mean", *QUANTILES]])
