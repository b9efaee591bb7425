"""The vectorised recursion against statsmodels, and forecasts of processes that are known."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from statsmodels.tsa.exponential_smoothing.ets import ETSModel

from manycast import Future, Panel, Task
from manycast.testing import MODEL_CHECKS
from manycast_smoothing.family import Grid, Trend, smooth
from manycast_smoothing.model import Smoothing
from manycast_smoothing.start import Start


def forecast(series, horizon, *seasons, **options):
    task = Task(horizon, seasons=seasons or (1,))
    return Smoothing(**options).forecast(Panel.of(series), Future(horizon), task)


@pytest.mark.parametrize("check", MODEL_CHECKS)
def test_it_keeps_the_contract(check):
    check("smoothing")


@pytest.mark.parametrize("multiplicative", [False, True])
def test_the_recursion_is_that_of_statsmodels(multiplicative):
    rng = np.random.default_rng(0)
    steps, lengths = np.arange(40), np.array([40, 29])
    values = (5 + steps / 9) * (1 + 0.2 * np.sin(steps * np.pi / 2)) + rng.normal(0, 0.2, (2, 40))
    values[1, 29:] = np.nan
    grid, start = Grid.of([Trend(1, 0.2, 0.9, 2)], 4), Start.of(values, 4, multiplicative)
    states = smooth(values, lengths, start, grid, multiplicative)
    levels = start.levels(start.slope[:, None] * grid.share, grid.alpha)
    kind = "mul" if multiplicative else "add"
    for row, model in [(0, 4), (1, 11), (1, 19)]:
        theirs = ETSModel(
            values[row, : lengths[row]],
            error=kind,
            trend="add",
            damped_trend=True,
            seasonal=kind,
            seasonal_periods=4,
            initialization_method="known",
            initial_level=levels[row, model],
            initial_trend=start.slope[row],
            initial_seasonal=start.season[row],
        ).smooth([grid.alpha[model], grid.beta[model], grid.gamma[model], 0.9])
        # statsmodels updates a multiplicative season by the new level, and Hyndman by the old.
        close = 2e-2 if multiplicative else 1e-4
        assert_allclose(states.level[row, model], theirs.level[-1], rtol=close)
        assert_allclose(states.slope[row, model], theirs.slope[-1], atol=close)
        last = states.season[(lengths[row] - 1) % 4, row, model]
        assert_allclose(last, theirs.season[-1], atol=close)


def test_each_series_gets_its_own_kind_of_trend_and_season():
    steps = np.arange(84.0)
    wave = np.sin(steps * np.pi / 6)
    truth = np.array([0 * steps + 50, 2 * steps - 60, 40 + 9 * wave, (20 + steps) * (1 + wave / 3)])
    noisy = truth + np.random.default_rng(0).normal(0, 0.5, truth.shape)
    result = forecast(
        [row[start:72] for row, start in zip(noisy, (0, 50, 5, 0), strict=True)], 12, 12
    )
    assert_allclose(result.mean, truth[:, 72:], atol=2.5)


def test_the_longer_season_is_taken_where_it_holds_the_shorter():
    hours = np.arange(24 * 30)
    truth = 50 + 10 * np.sin(hours * np.pi / 12) - 20 * (hours % 168 >= 120)
    noisy = truth + np.random.default_rng(0).normal(size=len(hours))
    assert np.abs(forecast([noisy[:-168]], 168, 24, 168).mean - truth[-168:]).mean() < 1.5


def test_theta_goes_on_at_half_the_slope():
    result = forecast([100 + 2 * np.arange(30.0)], 5, trend="theta")
    assert_allclose(np.diff(result.mean), 1, rtol=0.02)


@pytest.mark.parametrize("walk", [False, True], ids=["noise", "random walk"])
def test_intervals_cover_at_every_step(walk):
    values = np.random.default_rng(0).normal(size=(1_500, 66))
    values = 100 + (values.cumsum(axis=1) if walk else values)
    low, _, high = np.moveaxis(forecast(values[:, :60], 6).quantiles, -1, 0)
    covered = (low <= values[:, 60:]) & (values[:, 60:] <= high)
    assert_allclose(covered.mean(axis=0), 0.8, atol=0.06)


def test_growth_by_a_percentage_goes_on():
    truth = 100 * 1.04 ** np.arange(72)
    noisy = truth * np.random.default_rng(0).normal(1, 0.02, (10, 72))
    assert_allclose(forecast(noisy[:, :60], 12, 12).mean.mean(axis=0), truth[60:], rtol=0.05)


def test_gaps_are_not_taken_for_calm():
    rng = np.random.default_rng(0)
    values = rng.normal(100, 10, (400, 42))
    history = np.where(rng.random((400, 36)) < 0.5, np.nan, values[:, :36])
    low, _, high = np.moveaxis(forecast(history, 6, 12).quantiles, -1, 0)
    assert 0.75 < ((low <= values[:, 36:]) & (values[:, 36:] <= high)).mean() < 0.9


def test_each_series_decides_whether_a_covariate_adds_or_multiplies():
    rng = np.random.default_rng(0)
    visitors, sale = rng.lognormal(3, 0.8, 60), 1.0 * (rng.random(60) < 0.3)
    series = [10 * visitors, np.linspace(100, 400, 60) * (1 + 0.25 * sale)]
    history = Panel.of(series * rng.normal(1, 0.02, (2, 60)))
    history = replace(history, known={"x": np.append(visitors, sale)})
    plan = Future(2, {"x": np.array([[2, 3 * visitors.max()], [0, 1]])})
    mean = Smoothing().forecast(history, plan, Task(2)).mean
    assert_allclose(mean[0], 10 * plan.known["x"][0], rtol=0.05, atol=5)
    assert_allclose(mean[1], [405, 410 * 1.25], rtol=0.04)


@pytest.mark.parametrize("season", [4, 7, 12, 24, 52])
@pytest.mark.parametrize("shape", [0.5, 1.2])
def test_barely_two_lumpy_seasons_give_sane_forecasts(shape, season):
    rng = np.random.default_rng(season)
    values = rng.gamma(shape, 80 / shape, (120, 2 * season + 7)) + 0.01
    history = values[:, :-6].copy()
    history[::3, 2:][rng.random(history[::3, 2:].shape) < 0.15] = np.nan
    history[::10, 1] = 0
    result = forecast([row[index % 2 :] for index, row in enumerate(history)], 6, season)
    assert result.finite().all()
    assert result.mean.mean() == pytest.approx(80, rel=0.2)
    low, _, high = np.moveaxis(result.quantiles, -1, 0)
    assert 0.7 < ((low <= values[:, -6:]) & (values[:, -6:] <= high)).mean() < 0.93
    assert (high.max(axis=1) < 10 * np.nanmax(history, axis=1)).all()
