"""The log score against SciPy's densities."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from manycast import Forecast, Outcomes
from manycast_scores.density import LOG_SCORE
from support import monthly, run

THREE, DECILES = (0.1, 0.5, 0.9), tuple(np.arange(1, 10) / 10)


def scores(actual, quantiles, levels=THREE):
    """The score of each actual value under one set of quantiles."""
    actual, one = np.asarray(actual, float)[None], np.ones(1)
    outcomes = Outcomes(actual, one, one, np.zeros(1, int), np.ones(1, int), levels)
    forecast = Forecast(np.zeros_like(actual), np.tile(quantiles, (*actual.shape, 1)).astype(float))
    return LOG_SCORE.split(outcomes, forecast)[1]


@pytest.mark.parametrize("levels", [THREE, DECILES, (0.6, 0.95)])
def test_a_normal_forecast_gets_its_closed_form(levels):
    normal, actual = stats.norm(40, 3), np.array([-20.5, 33.3, 40.1, 47.25, 900.5])
    np.testing.assert_allclose(scores(actual, normal.ppf(levels), levels), -normal.logpdf(actual))


def test_a_whole_number_gets_the_probability_of_rounding_to_it():
    normal, actual = stats.norm(4, 1.5), np.array([0, 3, 4, 9, 30])
    expected = -np.log(normal.sf(actual - 0.5) - normal.sf(actual + 0.5))
    np.testing.assert_allclose(scores(actual, normal.ppf(THREE)), expected)


def test_many_levels_give_a_skewed_distributions_entropy():
    gamma, levels = stats.gamma(3, scale=10), tuple(np.arange(1, 100) / 100)
    actual = gamma.ppf((np.arange(2000) + 0.5) / 2000)
    right, narrow = (scores(actual, size * gamma.ppf(levels), levels).mean() for size in (1, 0.8))
    assert right == pytest.approx(gamma.entropy(), abs=0.01)
    assert narrow > right + 0.05


@given(st.lists(st.integers(0, 12), min_size=3, max_size=3))
def test_the_probabilities_of_counts_sum_to_one_even_where_quantiles_tie(quantiles):
    found = scores(np.arange(-80, 100), sorted(quantiles))
    assert np.isfinite(found).all()
    assert np.exp(-found).sum() == pytest.approx(1)


def test_it_is_on_the_leaderboard_unless_there_is_one_quantile():
    board = run(monthly(), "naive", folds=2).leaderboard.set_index("model")["log_score"]
    assert board["seasonal_naive"] < board["m"]
    assert "log_score" not in run(monthly(), "naive", folds=2, quantiles=[0.5]).leaderboard
