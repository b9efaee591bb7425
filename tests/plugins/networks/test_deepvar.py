"""DeepVAR's paths carry the correlation between series, on generated data."""

import numpy as np
import pytest

from support import needs, run, table

pytestmark = needs("manycast_neuralforecast")
LOADINGS = np.array([0.9, 0.9, 0.7, -0.9, -0.7, 0.0])


def planted(loadings):
    """Autoregressions whose unit shocks load on one common shock, and those shocks' correlation."""
    rng = np.random.default_rng(0)
    shocks = np.outer(loadings, rng.normal(size=500))
    shocks += np.sqrt(1 - loadings[:, None] ** 2) * rng.normal(size=shocks.shape)
    for step in range(1, 500):
        shocks[:, step] += 0.5 * shocks[:, step - 1]
    frame = table({f"s{i}": 50 + (i + 1) * one for i, one in enumerate(shocks)}, "D")
    return frame, np.outer(loadings, loadings) + np.diag(1 - loadings**2)


def correlation(frame, data=None, **options):
    """Between the series' paths at each step, as (step, series, series)."""
    entry = {"use": "deepvar", "max_steps": 120, "hidden_size": 8, "paths": 2000, **options}
    entry |= {"input_size": 12, "learning_rate": 0.02}
    result = run(frame, entry, 4, data={"seasons": [1]} | (data or {}))
    paths = result.paths.filter(like="path").to_numpy().reshape(6, 4, -1)
    return np.stack([np.corrcoef(paths[:, step]) for step in range(4)])


@pytest.mark.parametrize("loadings", [LOADINGS, 0 * LOADINGS], ids=["related", "independent"])
def test_paths_have_the_planted_correlation(loadings):
    frame, expected = planted(loadings)
    assert np.abs(correlation(frame) - expected).max() < 0.2


@pytest.mark.parametrize(("data", "options"), [({}, {"rank": 0}), ({"origin": "own"}, {})])
def test_paths_are_independent_with_no_rank_or_no_shared_calendar(data, options):
    found = correlation(planted(LOADINGS)[0], data, max_steps=20, **options)
    assert np.abs(found - np.eye(6)).max() < 0.12


def test_the_loss_is_the_normal_density_of_the_values_that_were_seen():
    import torch
    from scipy.stats import multivariate_normal

    from manycast_networks.deepvar import low_rank_loss

    rng = np.random.default_rng(0)
    errors, noise, loadings = rng.normal(size=5), rng.uniform(0.5, 2, 5), rng.normal(size=(5, 2))
    seen = np.array([True, False, True, True, True])
    matrix = (np.diag(noise**2) + loadings @ loadings.T)[seen][:, seen]
    expected = -multivariate_normal(cov=matrix).logpdf(errors[seen]) - 2 * np.log(2 * np.pi)
    found = low_rank_loss(*map(torch.tensor, (errors, noise, loadings, 1.0 * seen)))
    assert found.item() == pytest.approx(expected)
