"""Quantiles, means and sample paths of a reconciled forecast describe one distribution."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from hierarchies import KEYS, LEAVES, NESTED, long_table
from manycast import Forecast
from support import direct, run

LEVELS = [
    [0.1, 0.5, 0.9, 0.95],
    [0.5, 0.8, 0.99],
    [0.02, 0.1, 0.3],
    [0.2, 0.85],
    [0.5],
    [0.9],
    [0.05],
    [step / 20 for step in range(1, 20)],
]
PATHS = 2_000


def skewed(history, future, task):
    """Lognormal forecasts, too narrow above, so that calibration changes their shape."""
    size = np.nanmean(history.last(12), axis=1)[:, None] * np.ones(future.horizon)
    quantiles = stats.lognorm.ppf(task.quantiles, 0.7) / stats.lognorm.mean(0.7)
    return Forecast(size, size[..., None] * quantiles)


def lopsided(history, future, task):
    """Whole quantiles that no negative binomial has: none sold, or a pack of six."""
    chance = np.nanmean(history.last(60) > 0, axis=1)[:, None] * np.ones(future.horizon)
    return Forecast(6 * chance, 6.0 * (chance[..., None] > 1 - np.array(task.quantiles)))


def reconciled(values, model, levels, calibrate=False, reconcile=True, **keys):
    how = {"levels": NESTED, "temporal": "quarter", "paths": PATHS} | keys
    plugin = direct(model, quantiles=True, counts=model is lopsided, vectorised=True)
    entry = {"use": "custom", "calibrate": calibrate}
    spec = {"quantiles": levels, "reconcile": how if reconcile else None, "plugins": [plugin]}
    frame = long_table(values, end="2024-11-01")
    return run(frame, entry, 4, 2 * calibrate, {"id": KEYS}, **spec)


def uneven(seed):
    """In each total, one leaf is nearly all."""
    rng = np.random.default_rng(seed)
    return 10 ** rng.uniform(-2, 3, (len(LEAVES), 1)) * rng.lognormal(0, 1.2, (len(LEAVES), 60))


def quantiles_of(table):
    return table.filter(regex=r"^q0").to_numpy()


def assert_drawn_from(paths, quantiles, levels):
    """Each level lies between the shares of paths below and up to its quantile, but for chance."""
    paths, quantiles, levels = paths[..., None], quantiles[:, None], np.array(levels)
    chance, rounding = 4.5 * np.sqrt(levels * (1 - levels) / PATHS), 1e-6 * np.abs(paths)
    assert ((paths + rounding < quantiles).mean(axis=1) <= levels + chance).all()
    assert ((paths - rounding <= quantiles).mean(axis=1) >= levels - chance).all()


def assert_one_distribution(result, levels):
    forecast, temporal, keys = result.forecast, result.temporal, ["level", *KEYS]
    paths = result.paths.filter(like="path")
    assert_drawn_from(paths.to_numpy(), quantiles_of(forecast), levels)
    forecast = forecast.assign(date=forecast["date"].dt.to_period("Q").dt.start_time)
    sums = paths.join(forecast[[*keys, "date"]]).groupby([*keys, "date"], dropna=False).sum()
    sums = temporal[[*keys, "date"]].merge(sums.reset_index()).filter(like="path").to_numpy()
    assert_drawn_from(sums + temporal[["observed"]].to_numpy(), quantiles_of(temporal), levels)

    columns = list(forecast.filter(regex=r"^q0"))
    for totals, parts in ((result.forecast,) * 2, (temporal,) * 2, (temporal, forecast)):
        for level, rows in totals.groupby("level"):
            by = ["date", *([] if level == "total" else level.split("/"))]
            largest = parts.dropna(subset=by).groupby(by)[columns].max()
            own = rows.set_index(by)[columns].sort_index()
            assert (own.to_numpy() >= largest.to_numpy() * (1 - 1e-6)).all()


@pytest.mark.parametrize(("seed", "levels"), list(enumerate(LEVELS)))
def test_calibrated_quantiles_at_any_levels_are_those_of_the_paths(seed, levels):
    method = ["auto", "bottom_up", "top_down"][seed % 3]
    result = reconciled(uneven(seed), skewed, levels, calibrate=True, method=method)
    assert_one_distribution(result, levels)


@pytest.mark.parametrize("levels", LEVELS[::2])
def test_paths_have_the_mean_of_a_skewed_forecast_whose_quantiles_stand(levels):
    result = reconciled(uneven(0), skewed, levels, method="bottom_up")
    plain = reconciled(uneven(0), skewed, levels, reconcile=False).forecast
    pd.testing.assert_frame_equal(result.forecast[: len(plain)].drop(columns="level"), plain)
    paths = result.paths.filter(like="path")
    np.testing.assert_allclose(paths.mean(axis=1), result.forecast["mean"], rtol=0.05)


@pytest.mark.parametrize("levels", [[0.1, 0.5, 0.9, 0.95], [0.7], LEVELS[-1]])
def test_paths_of_counts_follow_the_models_own_quantiles(levels):
    values = 6.0 * (np.random.default_rng(0).random((len(LEAVES), 60)) < 0.4)
    result = reconciled(values, lopsided, levels, method="bottom_up")
    assert_one_distribution(result, levels)
    paths = result.paths.filter(like="path")
    assert (paths % 1 == 0).all(axis=None)
    np.testing.assert_allclose(paths.mean(axis=1), result.forecast["mean"], rtol=0.1)
