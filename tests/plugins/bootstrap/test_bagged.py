import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsforecast.ets import etssimulate, switch
from statsforecast.models import AutoETS

from manycast import Future, Panel, Task, testing
from manycast_bootstrap.bagged import BaggedEts
from manycast_bootstrap.replicates import Decomposed, guerrero, moving_blocks
from manycast_bootstrap.simulation import simulate
from support import run, seasonal, table


def forecast(panel, season=1, seed=0, horizon=4, **options):
    task = Task(horizon, seasons=(season,), seed=seed)
    return BaggedEts(**options).forecast(panel, Future(horizon), task)


def test_paths_of_mixed_forms_match_the_librarys_own_recursion():
    rng = np.random.default_rng(0)
    values = seasonal(48, season=4) * (1 + rng.normal(0.01, 0.02, 48).cumsum())
    forms = [("ANN", False), ("AAA", True), ("MAN", False), ("MNA", False), ("MAM", True)]
    fits = [AutoETS(4, form, damped).fit(values).model_ for form, damped in forms]
    for fit in fits:
        # Large enough for a wrong update of any state to show.
        fit["par"][:3] = 0.4, 0.1, 0.3
    shocks = rng.normal(size=(11, len(fits), 1))
    found = simulate(fits, shocks)
    for index, fit in enumerate(fits):
        expected, kinds = np.zeros(11), map(switch, fit["components"][:3])
        errors, phi = (
            shocks[:, index, 0] * fit["sigma2"] ** 0.5,
            np.nan_to_num(fit["par"][3], nan=1),
        )
        etssimulate(fit["states"][-1], 4, *kinds, *fit["par"][:3], phi, 11, expected, errors)
        np.testing.assert_allclose(found[:, index, 0], expected, err_msg=fit["components"])


@pytest.mark.parametrize("power", [0, 0.5, 1])
def test_guerrero_finds_the_power_that_evens_the_spread(power):
    level = np.repeat(np.linspace(50, 900, 20), 4)
    assert guerrero(level + 0.1 * level ** (1 - power) * np.tile([1, -1], 40), 4) == power


@given(st.integers(2, 60), st.integers(1, 12), st.integers(0, 99))
def test_blocks_are_runs_of_neighbours(length, block, seed):
    block = min(block, length)
    drawn = moving_blocks(np.arange(length), block, 5, np.random.default_rng(seed))
    assert drawn.shape == (5, length)
    for row in drawn:
        assert len(set(np.flatnonzero(np.diff(row) != 1) % block)) <= 1


def test_replicates_keep_the_trend_and_season_and_redraw_noise_that_grows_with_them():
    rng = np.random.default_rng(0)
    signal = np.exp(np.linspace(0, 3, 120)) * seasonal(120, noise=0, swing=30)
    copies = Decomposed.of(signal * np.exp(rng.normal(0, 0.05, 120)), 12).replicates(200, rng)
    np.testing.assert_allclose(copies.mean(axis=0), signal, rtol=0.1)
    np.testing.assert_allclose(copies.std(axis=0) / signal, 0.045, rtol=0.4)


def test_a_bag_of_one_is_the_librarys_ets_with_its_intervals():
    values = seasonal(60, season=4, level=0)
    own, found = (
        AutoETS(4).fit(values).predict(4, level=[80]),
        forecast(Panel.of([values]), 4, replicates=1),
    )
    np.testing.assert_allclose(found.mean[0], own["mean"])
    np.testing.assert_allclose(found.bands[0, :, ::2].T, [own["lo-80"], own["hi-80"]], atol=0.15)


def test_intervals_cover_a_drifting_level():
    rng = np.random.default_rng(0)
    series = rng.normal(0, 0.4, (80, 54)).cumsum(axis=1) + rng.normal(size=(80, 54))
    bands, actual = forecast(Panel.of(series[:, :50]), replicates=4).bands, series[:, 50:]
    assert 0.7 < ((bands[..., 0] < actual) & (actual < bands[..., -1])).mean() < 0.88


@pytest.mark.parametrize("length", [7, 8, 11, 12])
def test_a_short_trending_series_is_forecast(length):
    values = seasonal(length, swing=0, noise=0.1) + 5 * np.arange(length)
    found = forecast(Panel.of([values]), replicates=2)
    assert found.mean[0, 0] == pytest.approx(values[-1] + 2.5, abs=4)
    assert (np.diff(found.bands) > 0).all()


def test_a_long_season_is_taken_out_and_put_back():
    found = forecast(Panel.of([seasonal(220, season=52)]), 52, horizon=60, replicates=3)
    np.testing.assert_allclose(found.mean[0], seasonal(60, season=52, noise=0, start=220), atol=2)


@pytest.mark.parametrize("select", ["once", "each"])
def test_the_seed_and_the_id_decide_and_the_other_series_do_not(select):
    panel, options = (
        Panel.of([seasonal(20, seed) for seed in (0, 1, 1)]),
        {"replicates": 3, "select": select},
    )
    whole = forecast(panel, **options).paths
    rows = np.array([2, 0])
    np.testing.assert_array_equal(forecast(panel.take(rows), **options).paths, whole[rows])
    assert not np.allclose(whole[1], whole[2])
    assert not np.allclose(forecast(panel, seed=1, **options).paths, whole)


def assert_paths_have_the_quantiles(result):
    drawn = np.quantile(result.paths.iloc[:, 2:], [0.1, 0.5, 0.9], axis=1).T
    stated = result.forecast[["q0.1", "q0.5", "q0.9"]].to_numpy()
    assert (np.abs(drawn - stated) < np.ptp(stated, axis=1, keepdims=True) / 5).all()


@pytest.mark.parametrize("transform", ["log", "svd", "detrend", "stl", "difference"])
def test_paths_come_back_through_a_transform(transform):
    frame = table({name: seasonal(30, seed) for seed, name in enumerate("ab")})
    model = {"use": "bagged_ets", "replicates": 1, "transforms": transform}
    assert_paths_have_the_quantiles(run(frame, model, data={"seasons": 4}))


def test_paths_of_differences_are_summed_into_a_random_walk():
    walk = 500 + np.random.default_rng(0).normal(size=200).cumsum()
    model = {"use": "bagged_ets", "replicates": 1, "transforms": "difference", "paths": 1000}
    paths = run(table({"a": walk}), model, 4, data={"seasons": 1}).paths.iloc[:, 2:]
    assert np.corrcoef(paths)[0, 3] == pytest.approx(np.sqrt(1 / 4), abs=0.1)


@pytest.mark.parametrize("weights", [[1, 3], "median"])
def test_paths_come_back_through_an_ensemble_in_their_order(weights):
    frame = table({name: seasonal(30, seed) for seed, name in enumerate("ab")})
    models = {"drawn": {"use": "bagged_ets", "replicates": 1}, "plain": "drift"}
    blend = {"use": "ensemble", "members": list(models), "weights": weights}
    result = run(frame, models | {"blend": blend}, data={"seasons": 4})
    assert_paths_have_the_quantiles(result)
    own = run(frame, models["drawn"], data={"seasons": 4}).paths
    np.testing.assert_array_equal(*(one.iloc[:, 2:].rank(axis=1) for one in (result.paths, own)))


@pytest.mark.slow
@pytest.mark.parametrize("check", testing.MODEL_CHECKS)
def test_it_keeps_the_contract(check):
    check({"use": "bagged_ets", "replicates": 4})


def test_replicates_of_a_lumpy_series_keep_its_mean():
    rng = np.random.default_rng(0)
    values = rng.gamma(0.5, 100, 36)
    copies = Decomposed.of(values, 12).replicates(50, rng)
    assert copies.mean() == pytest.approx(values.mean())
