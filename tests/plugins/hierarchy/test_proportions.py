"""Sharing out a total whose parts cancel, or that is sometimes next to nothing."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from hierarchies import KEYS, NESTED, assert_coherent, at, long_table
from support import direct, run

RULES = ["forecast", "historical", "average"]
SPLITS = [{"method": "top_down"}, {"method": "middle_out", "middle": "state"}]
LEAF = "/".join(KEYS)


def leaves_of(values, model="mean", plugins=(), levels=NESTED, **how):
    how = {"levels": levels, **how}
    result = run(long_table(values), model, 1, 0, {"id": KEYS}, plugins=plugins, reconcile=how)
    assert_coherent(result.forecast)
    return at(result.forecast, LEAF)


def off_by(amount):
    """A model that gives each series its mean, and the grand total that much more."""

    def forecast(history, future, task):
        more = amount * (history.keys["level"] == "total") if "level" in history.keys else 0
        return np.asarray(history.mean(history.values) + more)[:, None]

    return [direct(forecast, vectorised=True)]


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("split", SPLITS)
@pytest.mark.parametrize(
    "sizes",
    [
        [1000, -700, -295, 10, 400, -200, -200],
        [1000, -200, 50, 300, 80, -60, 100],
        [-1000, -200, -50, -300, -80, -60, -100],
        [-1000, 200, 50, -300, 80, -60, -100],
    ],
)
def test_steady_parts_of_any_sign_keep_their_sizes(rule, split, sizes):
    values = np.array(sizes)[:, None] * np.random.default_rng(0).normal(1, 0.03, (7, 48))
    assert_allclose(leaves_of(values, "naive", proportions=rule, **split), sizes, rtol=0.15)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("sizes", [[100, -5, 20, -2], [100, -70, 20, -49], [100, -100, 20, -20]])
def test_parts_of_both_signs_grow_together(rule, sizes):
    values = np.outer(sizes, np.linspace(1, 9, 48))
    found = leaves_of(values, "naive", method="top_down", proportions=rule)
    assert_allclose(found, values[:, -1])


@pytest.mark.parametrize("rule", ["historical", "average"])
def test_returns_keep_their_share_of_a_total_that_is_forecast_to_double(rule):
    values = np.outer([100, -5], [0.9, 1.1] * 24)
    found = leaves_of(values, "custom", off_by(95), [[]], method="top_down", proportions=rule)
    assert_allclose(found, [200, -10])


@pytest.mark.parametrize("trace", [0, 0.01, 5])
def test_periods_with_next_to_nothing_do_not_decide_average_shares(trace):
    values = np.outer([990.0, 10], np.ones(48))
    values[:, np.arange(48) % 3 < 2] = [[0], [trace]]
    assert_allclose(leaves_of(values, "naive", method="top_down", proportions="average"), [990, 10])


def test_one_huge_period_counts_once_in_average_shares():
    values = np.full((2, 50), 50.0)
    values[:, 7] = 1e6, 0
    assert_allclose(leaves_of(values, "naive", method="top_down", proportions="average"), [51, 49])


@pytest.mark.parametrize("how", [{}, *({"method": "top_down", "proportions": r} for r in RULES)])
@pytest.mark.parametrize("swing", [np.ones(48), (-1.0) ** np.arange(48)])
def test_a_small_steady_part_does_not_take_the_error_of_large_ones_that_cancel(how, swing):
    rng = np.random.default_rng(0)
    large = np.outer([1000, -600, -400, 0], swing) + rng.normal(0, 30, (4, 48))
    values = np.vstack([large, rng.normal(5, 0.1, (1, 48))])
    assert leaves_of(values, "custom", off_by(20), **how)[-1] == pytest.approx(5, abs=0.5)
