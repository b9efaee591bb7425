"""DeepState and DeepFactor, on generated data."""

import numpy as np
import pytest

from support import needs, of, run, seasonal, table

pytestmark = needs("manycast_neuralforecast")


def kalman_filter(values, innovations, initial, noise, damping, period, passing, coefficient):
    """The textbook filter's one-step means and variances.

    The state is the level, the slope, the AR(1) part and then the seasons.
    """
    size = 3 + period
    state = np.zeros(size)
    spread = np.diag([30.0, initial[0], passing, *[initial[1]] * period]) ** 2
    transition = np.eye(size)
    transition[0, 1], transition[1, 1], transition[2, 2] = 1, damping, coefficient
    means, variances = [], []
    for step, value in enumerate(values):
        season = np.eye(period)[step % period]
        reads = np.r_[1, 1, 1, season]
        means.append(reads @ state)
        variances.append(reads @ spread @ reads + noise[step] ** 2)
        if not np.isnan(value):
            gain = spread @ reads / variances[-1]
            state = state + gain * (value - means[-1])
            spread = spread - np.outer(gain, reads @ spread)
        shock = np.r_[innovations[step, :2], 0, innovations[step, 2] * season]
        state, spread = transition @ state, transition @ spread @ transition.T
        spread += np.outer(shock, shock)
        spread[2, 2] += passing**2 * (1 - coefficient**2)
    return np.array(means), np.array(variances)


def test_the_covariance_matrix_gives_a_kalman_filters_errors_across_gaps():
    import torch

    from manycast_networks.state_space import autoregression, covariance, one_step_errors

    rng = np.random.default_rng(0)
    values, innovations = rng.normal(size=20).cumsum(), rng.uniform(0.1, 1, (20, 3))
    initial, noise = np.array([0.4, 2.0]), rng.uniform(0.5, 1, 20)
    values[[0, 7, 8]] = np.nan
    seen = ~np.isnan(values)
    means, variances = kalman_filter(values, innovations, initial, noise, 0.9, 4, 1.5, 0.6)

    def one(array):
        return torch.tensor(np.array([array], float))

    matrix = covariance(one(innovations), one(initial), one(noise), one(0.9)[0], [4])
    matrix += autoregression(one([1.5]), one([0.6]), 20)
    factor, errors = one_step_errors(matrix, one(np.nan_to_num(values)), one(seen))
    np.testing.assert_allclose(factor[0].diagonal()[seen] ** 2, variances[seen], rtol=1e-8)
    expected = (values - means) / np.sqrt(variances)
    np.testing.assert_allclose(errors[0, seen, 0], expected[seen], atol=1e-8)


def test_deepstate_follows_the_season_of_a_series_that_it_was_not_fitted_on():
    entry = {"use": "deepstate", "max_steps": 20, "windows_batch_size": 8}
    result = run(table({f"s{i}": seasonal(72, i, start=5 * i) for i in range(5)}), entry)
    forecast = result.predict(table({"new": seasonal(72, 9, level=500, swing=-30)}))
    expected = seasonal(6, level=500, swing=-30, noise=0, start=72)
    np.testing.assert_allclose(of(forecast, "new"), expected, atol=10)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["deepstate", "deepfactor"])
def test_paths_wander_for_random_walks_and_not_for_noise(name):
    """With unit shocks, a walk's deviation at step 9 is 3, and steps 8 and 9 correlate by 0.94."""
    shocks = np.random.default_rng(0).normal(size=(2, 10, 200))
    series = {f"walk{i}": one.cumsum() for i, one in enumerate(shocks[0])}
    series |= {f"noise{i}": one for i, one in enumerate(shocks[1])}
    result = run(table(series), {"use": name, "max_steps": 250}, 9, data={"seasons": [1]})
    for kind, deviation, correlation in [("walk", 3, 0.94), ("noise", 1, 0)]:
        rows = result.paths[result.paths["id"].str.startswith(kind)]
        paths = rows.filter(like="path").to_numpy().reshape(10, 9, -1)
        assert paths[:, -1].std(axis=1).mean() == pytest.approx(deviation, rel=0.2)
        found = np.mean([np.corrcoef(one[-2:])[0, 1] for one in paths])
        assert found == pytest.approx(correlation, abs=0.15)


@pytest.mark.slow
@pytest.mark.parametrize("random_effect", ["state_space", "gaussian_process"])
def test_deepfactor_finds_each_series_mix_of_two_planted_patterns(random_effect):
    rng = np.random.default_rng(0)
    patterns = np.tile(rng.normal(size=(2, 12)), 7)
    truth = 100 + rng.normal(0, 4, (30, 2)) @ patterns
    noisy = truth[:, :72] + rng.normal(size=(30, 72))
    frame = table({f"s{i:02}": one for i, one in enumerate(noisy)})

    def error(**options):
        entry = {"use": "deepfactor", "random_effect": random_effect, "max_steps": 200, **options}
        mean = run(frame, entry, 12).forecast["mean"].to_numpy().reshape(30, 12)
        return np.sqrt(np.mean((mean - truth[:, 72:]) ** 2))

    # The noise has a deviation of 1, and one factor cannot hold two patterns.
    assert error() < 0.6
    assert error(factors=1) > 1
