"""LightGBM's learner, on tables."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from learner_checks import LEARNER_CHECKS, learner_of, table_of
from manycast_lightgbm.model import LightGBM


@pytest.mark.parametrize("check", LEARNER_CHECKS)
@pytest.mark.parametrize("linear", [False, True])
def test_it_does_what_every_learner_must(check, linear, tmp_path):
    # LightGBM counts a leaf's rows by their weight, which is slight for those of a large effect.
    options = {"learning_rate": 0.1, "min_data_in_leaf": 1, "linear_tree": linear}
    check(LightGBM(trees=90, **options), tmp_path)


@pytest.mark.parametrize("unit", [1e-4, 1e4])
def test_linear_leaves_follow_a_line_a_little_past_the_range_and_no_further(unit):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 3_000)
    gappy = np.where(rng.random(len(x)) < 0.1, np.nan, x)
    label = 10 * x + rng.normal(0, 0.3, len(x))
    learner = learner_of(LightGBM(trees=100, learning_rate=0.1, linear_tree=True))
    fitted = learner.fit(table_of(unit * gappy), label, "centre")
    inside, past, wild, unknown = fitted.predict(table_of(unit * np.array([0.5, 1.3, 1e6, np.nan])))
    assert_allclose([inside, past, unknown], [5, 13, 0], atol=1.5)
    assert past < wild < 22
