"""The NumPy network, as a learner."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime

from learner_checks import (
    LEARNER_CHECKS,
    learner_of,
    require_a_saved_run_to_forecast_alike,
    require_seed_but_not_threads_to_matter,
    table_of,
)
from manycast_tabular import network, perceptron
from manycast_tabular.network import Network


@pytest.mark.parametrize("check", LEARNER_CHECKS)
def test_it_does_what_every_learner_must(check, tmp_path):
    check(Network(epochs=80), tmp_path)


def test_its_gradient_is_that_of_finite_differences():
    rng = np.random.default_rng(0)
    shapes = [(3, 4), (4,), (4, 2), (2,), (2, 1), (1,)]
    inputs, target, values = rng.normal(size=(9, 3)), rng.poisson(2, (9, 1)), rng.normal(0, 0.5, 29)

    def poisson_loss(values):
        output = perceptron.activations(inputs, perceptron.views(values, shapes))[-1]
        return (np.exp(output) - target * output).sum()

    arrays, gradient = perceptron.views(values, shapes), np.zeros(29)
    layers = perceptron.activations(inputs, arrays)
    slope = network._slope(layers[-1], target, "rate")
    perceptron.backwards(layers, slope, arrays, perceptron.views(gradient, shapes))
    assert_allclose(gradient, approx_fprime(values, poisson_loss), atol=1e-4)


def test_it_learns_an_interaction_that_no_line_can():
    one, other = np.random.default_rng(0).uniform(-1, 1, (2, 8_000))
    fitted = learner_of(Network(epochs=15)).fit(table_of(one, other), one * other, "centre")
    found = fitted.predict(table_of([0.7, 0.7, -0.7], [0.7, -0.7, -0.7]))
    assert_allclose(found, [0.49, -0.49, 0.49], atol=0.05)


def test_the_seed_matters_and_threads_do_not():
    require_seed_but_not_threads_to_matter(Network())


def test_a_saved_run_forecasts_alike(tmp_path):
    require_a_saved_run_to_forecast_alike({"use": "network"}, tmp_path)
