"""Whatever core does to a model's quantiles, it does to its sample paths."""

import numpy as np
import pytest

from manycast import Forecast
from support import direct, run, table

PATHS = 1_000
LEVELS = [
    [0.1, 0.5, 0.9, 0.95],
    [0.5, 0.6, 0.99],
    [0.02, 0.1, 0.3],
    [0.2, 0.85],
    [0.9],
    [step / 20 for step in range(1, 20)],
]


def drawing(draws):
    """A model whose paths are each series' mean times `draws`, and whose quantiles are theirs."""

    def forecast(history, future, task):
        paths = history.mean(history.values)[:, None, None] * draws
        quantiles = np.moveaxis(np.quantile(paths, task.quantiles, axis=-1), 0, -1)
        return Forecast(paths.mean(axis=-1), quantiles, paths=paths)

    return [direct(forecast, quantiles=True, vectorised=True)]


def drawn(values, draws, levels, calibrate):
    entry = {"use": "custom", "calibrate": calibrate}
    result = run(
        table(dict(enumerate(values))), entry, 4, 4, quantiles=levels, plugins=drawing(draws)
    )
    paths = result.paths.filter(like="path").to_numpy()
    quantiles = result.forecast.filter(regex="^q0").to_numpy()
    for level, quantile in zip(levels, quantiles.T[..., None], strict=True):
        assert (paths < quantile - 1e-9).mean(axis=1).max() <= level + 2 / PATHS
        assert (paths <= quantile + 1e-9).mean(axis=1).min() >= level - 2 / PATHS
    order = np.tile(draws.argsort(kind="stable"), (len(values), 1))
    return np.take_along_axis(paths, order, axis=1)


@pytest.mark.parametrize("levels", LEVELS)
def test_calibrated_paths_have_the_calibrated_quantiles_and_keep_their_order(levels):
    rng = np.random.default_rng(0)
    values, draws = 100 + 5 * rng.standard_t(2, (20, 60)), rng.normal(1, 0.02, (4, PATHS))
    paths = drawn(values, draws, levels, calibrate=True)
    assert (np.diff(paths) >= 0).all()
    assert not np.allclose(paths, drawn(values, draws, levels, calibrate=False), rtol=0.01)


def test_paths_part_where_equal_quantiles_do():
    rng = np.random.default_rng(0)
    draws = rng.choice([0.98, 1, 1.02], (4, PATHS), p=[0.3, 0.4, 0.3])
    drawn(rng.normal(100, 9, (20, 60)), draws, [0.05, 0.2, 0.5, 0.8, 0.95], calibrate=True)


@pytest.mark.parametrize("levels", LEVELS)
def test_paths_of_sparse_counts_become_counts_as_their_quantiles_do(levels):
    rng = np.random.default_rng(0)
    paths = drawn(rng.poisson(0.8, (5, 60)), rng.normal(1, 1.3, (4, PATHS)), levels, False)
    assert (paths % 1 == 0).all()
    assert (np.diff(paths) >= 0).all()


@pytest.mark.parametrize("level", [0.05, 0.9])
def test_paths_made_from_one_quantile_have_it_and_the_mean(level):
    forecast = Forecast.normal(np.full((1, 3), 50.0), np.full((1, 3), 4.0), [level])
    paths = forecast.sampled([level], PATHS)
    np.testing.assert_allclose(paths.mean(axis=-1), 50)
    np.testing.assert_allclose((paths < forecast.bands).mean(axis=-1), level)
