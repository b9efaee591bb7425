"""Each step of the factorisation, against least squares written out in full."""

import numpy as np
import pytest

pytest.importorskip("manycast_trmf")

from manycast_trmf.autoregression import Autoregression
from manycast_trmf.factorisation import FACTOR_RIDGE, Factorisation

LAGS = np.array([1, 3])


@pytest.mark.parametrize("cross", [False, True])
def test_the_weights_are_those_of_a_ridge_regression(cross):
    factors = np.random.default_rng(0).normal(size=(40, 3))
    weights = Autoregression.fit(factors, LAGS, 2.0, cross).weights
    design = np.hstack([factors[2:-1], factors[:-3]])
    for factor in range(3):
        penalties = np.where(np.arange(6) % 3 == factor, 2.0, 10.0 if cross else 1e12)
        gram = design.T @ design + np.diag(penalties)
        expected = np.linalg.solve(gram, design.T @ factors[3:, factor])
        assert weights[..., factor].ravel() == pytest.approx(expected, abs=1e-9)


def test_the_factors_minimise_the_objective_over_observed_cells():
    random, steps, penalty = np.random.default_rng(0), 12, 0.7
    loadings, weights = random.normal(size=(4, 2)), random.normal(0, 0.4, (2, 2, 2))
    values = np.where(random.random((4, steps)) < 0.3, np.nan, random.normal(size=(4, steps)))
    values[:, 5] = np.nan
    zeros, dynamics = np.zeros((4, 1)), Autoregression(LAGS, weights)
    found = Factorisation(zeros, zeros + 1, loadings, np.empty(0), dynamics, penalty).on(values)

    seen, identity = ~np.isnan(values.T.ravel()), np.eye(2 * steps)
    lagged = sum(np.kron(np.eye(steps, k=-lag), w.T) for lag, w in zip(LAGS, weights, strict=True))
    priors = np.vstack([(identity - lagged)[6:], FACTOR_RIDGE**0.5 * identity]) * penalty**0.5
    design = np.vstack([np.kron(np.eye(steps), loadings)[seen], priors])
    target = np.append(values.T.ravel()[seen], np.zeros(len(priors)))
    expected = np.linalg.lstsq(design, target, rcond=None)[0]
    assert found.factors.ravel() == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(("weight", "expected"), [(1.2, 1.0), (0.9, 0.9), (0.0, 0.0)])
def test_only_explosive_weights_are_damped(weight, expected):
    dynamics = Autoregression(np.array([1]), np.full((1, 1, 1), weight))
    assert dynamics.stable().weights.item() == pytest.approx(expected)
