"""Undoing a transform gives right quantiles and an unbiased mean, on processes that we know."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal, stats

from manycast import Forecast, Future, Panel, Task
from manycast.models.adapt.transformed import Transformed
from manycast.models.baselines import Mean, Naive, SeasonalNaive
from manycast_transforms.differences import Difference, SeasonalDifference
from manycast_transforms.power import BoxCox, Log
from manycast_transforms.seasonal import Stl
from manycast_transforms.svd import Svd
from manycast_transforms.trend import Detrend
from support import direct, of, run, table

HORIZON = 12
Z80 = 2 * stats.norm.ppf(0.9)


def forecast(series, inner, *transforms, season=1, levels=(0.1, 0.5, 0.9)):
    history, task = Panel.of(series), Task(HORIZON, levels, (season,))
    fitted = Transformed(inner=inner, transforms=transforms).fit(history, task)
    return fitted.predict(history, Future(HORIZON))


def shocks(series=300, length=120, seed=0):
    return np.random.default_rng(seed).normal(size=(series, length + HORIZON))


def coverage(paths, *args, **keys):
    """Of the 80% interval, over the first, middle and last four steps."""
    bands, actual = forecast(paths[:, :-HORIZON], *args, **keys).bands, paths[:, -HORIZON:]
    inside = (bands[..., 0] <= actual) & (actual <= bands[..., 2])
    return inside.reshape(len(paths), 3, -1).mean(axis=(0, 2))


def test_log_gives_the_lognormal_mean_and_quantiles():
    logs = 3 + 0.8 * shocks(1, 400)[0]
    found = forecast([np.exp(logs)], Mean(), Log(), levels=(0.03, 0.6))
    law = stats.lognorm(logs.std(ddof=1) * np.sqrt(1 + 1 / len(logs)), scale=np.exp(logs.mean()))
    assert_allclose(found.mean, law.mean(), rtol=1e-2)
    assert_allclose(found.bands[0, 0], law.ppf([0.03, 0.6]))


def test_a_square_root_gains_the_variance():
    roots = 20 + 3 * shocks(1, 400)[0]
    found = forecast([roots**2], Mean(), BoxCox(**{"lambda": 0.5}))
    expected = roots.mean() ** 2 + roots.var(ddof=1) * (1 + 1 / len(roots))
    assert_allclose(found.mean, expected, rtol=5e-4)


def test_a_model_that_explains_most_of_the_noise_gets_the_mean_of_its_own_spread():
    law = stats.gamma(4, scale=0.12)

    def skewed(history, future, task):
        return Forecast(np.full((1, 6), law.mean()), np.tile(law.ppf(task.quantiles), (1, 6, 1)))

    frame = table({"a": np.exp(shocks(1)[0])})
    model = {"use": "custom", "transforms": "log"}
    result = run(frame, model, plugins=[direct(skewed, quantiles=True)])
    # The centre alone would be 3% too low, and the history's spread 50% too high.
    assert_allclose(result.forecast["mean"], (1 - 0.12) ** -4, rtol=5e-3)


def test_a_model_with_no_quantiles_still_gets_the_mean_and_not_the_median():
    def average(history, future, task):
        return np.tile(history.mean(history.values)[:, None], future.horizon)

    values = np.exp(shocks(1, 2000)[0])
    model = {"use": "custom", "transforms": ["log"]}
    result = run(table({"a": values}, "D"), model, plugins=[direct(average)])
    assert_allclose(of(result.forecast, "a"), np.exp(0.5), rtol=0.05)
    assert_allclose(of(result.forecast, "a", "q0.5"), 1, rtol=0.05)


@pytest.mark.parametrize(
    ("ar", "ma"),
    [([1, -1], [1]), ([1], [1]), ([1, -0.7], [1]), ([1, -1], [1, -0.6]), ([1, -1.6, 0.6], [1])],
    ids=["random walk", "white noise", "autoregression", "wandering level", "momentum"],
)
def test_errors_of_differences_add_up_as_the_process_has_it(ar, ma):
    paths = signal.lfilter(ma, ar, shocks())
    assert_allclose(coverage(paths, Mean(), Difference()), 0.8, atol=0.05)


def test_a_random_walks_interval_grows_as_the_root_of_the_step():
    found = forecast(shocks(1, 3000).cumsum(axis=1), Mean(), Difference())
    widths = found.bands[0, :, 2] - found.bands[0, :, 0]
    assert_allclose(widths / Z80, np.sqrt(np.arange(1, HORIZON + 1)), rtol=0.04)


def test_a_model_that_foresees_the_bounce_keeps_the_noise_s_own_width():
    class Ideal(Mean):
        """The best forecast of differenced white noise: the first change returns to the mean."""

        def moments(self, history, steps, task):
            return np.zeros((len(history), len(steps))), np.sqrt(np.minimum(steps, 2))[None]

    found = forecast(shocks(1, 200), Ideal(), Difference())
    assert_allclose(np.ptp(found.bands, axis=-1) / Z80, 1, rtol=0.15)


@pytest.mark.parametrize("walks", [True, False])
def test_seasonal_differences_cover(walks):
    noise = signal.lfilter([1], [1, 0, 0, 0, -1.0 * walks], shocks())
    paths = noise + 10 * np.resize([0, 1, 3, 1], noise.shape[1])
    assert_allclose(coverage(paths, Mean(), SeasonalDifference(), season=4), 0.8, atol=0.05)


def test_a_season_in_the_differences_is_not_taken_for_error():
    paths = shocks().cumsum(axis=1) + 10 * np.sin(np.arange(120 + HORIZON) * np.pi / 6)
    found = coverage(paths, Mean(), Stl(), Difference(), season=12)
    assert_allclose(found, 0.8, atol=0.06)
    found = coverage(paths, SeasonalNaive(), Difference(), season=12)
    assert_allclose(found, 0.8, atol=0.06)


def test_log_then_difference_is_unbiased_on_a_geometric_walk():
    paths = np.exp(0.15 * shocks(100, 600).cumsum(axis=1))
    found = forecast(paths, Mean(), Log(), Difference())
    growth = (found.mean / found.bands[..., 1]).mean(axis=0)
    assert_allclose(growth, np.exp(0.15**2 * np.arange(1, HORIZON + 1) / 2), rtol=0.01)


def test_two_differences_continue_a_parabola_and_gaps_keep_the_line():
    steps = np.arange(40.0 + HORIZON)
    found = forecast([steps[:40] ** 2], Naive(), Difference(), Difference())
    assert_allclose(found.mean[0], steps[40:] ** 2)
    gappy = np.where(np.isin(steps, [5, 38, 39]), np.nan, 3 * steps)[:40]
    for transform in (Difference(), Difference(lag=4), Detrend()):
        assert_allclose(forecast([gappy], Mean(), transform).mean[0], 3 * steps[40:])


def test_what_smoothing_hides_from_the_model_returns_to_the_interval():
    noise = shocks(100, 36)
    paths = noise + 10 * np.sin(np.arange(36 + HORIZON) * np.pi / 6)
    plain = coverage(noise, Mean())
    assert_allclose(coverage(paths, Mean(), Stl(), season=12), plain, atol=0.03)
    assert_allclose(coverage(noise, Mean(), Svd(rank=2)), plain, atol=0.03)
