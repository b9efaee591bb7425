"""Forecasts after a break that the history never showed."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from manycast import Forecast, Future, Panel
from manycast_tabular.breaks import without_overshoot
from support import run, seasonal, table


def broken(to, steps=8, length=60):
    values = seasonal(length, level=1000, swing=100, noise=10)
    values[-steps:] = to
    return values


@pytest.mark.parametrize("to", [0, 3000])
@pytest.mark.parametrize("use", ["linear", "glm", "network", "lightgbm"])
def test_a_forecast_after_a_break_stays_near_the_levels_seen(use, to):
    mean = run(table({"a": broken(to)}), use, 12).forecast["mean"]
    assert mean.max() < 1.25 * max(to, 1100)
    assert mean.min() >= 0.4 * min(to, 900)


def checked(history, future, mean_of):
    def predict(_, plan):
        return Forecast.normal(np.atleast_2d(mean_of(plan)), np.ones(1), (0.1, 0.9))

    return without_overshoot(predict, history, future, 12, (0.1, 0.9))


def test_an_overshoot_gives_way_to_the_latest_level_whatever_the_gaps_or_last_outlier():
    values = np.append(broken(3000), [np.nan, 2500, np.nan])
    forecast = checked(Panel.of([values]), Future(2), lambda _: [3000.0, 9000.0])
    assert_array_equal(forecast.mean, [[3000, 3000]])
    assert (np.diff(np.ptp(forecast.bands[0], axis=1)) > 0).all()


def test_a_growing_seasonal_peak_is_no_break():
    values = seasonal(47, swing=0)
    values[11::12] = [500, 1000, 2000]
    assert checked(Panel.of([values]), Future(1), lambda _: [4000.0]).mean == 4000


@pytest.mark.parametrize(("ordinary", "expected"), [(3000.0, [3000, 6000]), (9000.0, [3000, 3000])])
def test_a_plan_may_take_a_series_beyond_its_range(ordinary, expected):
    history = replace(Panel.of([broken(3000)]), known={"deal": 1.0 * (np.arange(60) % 9 == 0)})
    future = Future(2, {"deal": np.array([[0.0, 1.0]])})
    forecast = checked(history, future, lambda plan: ordinary * (1 + plan.known["deal"]))
    assert_array_equal(forecast.mean[0], expected)


def test_a_trend_is_still_followed_past_the_range_and_after_a_break():
    line = 100 + 10 * np.arange(144.0) + np.random.default_rng(0).normal(size=144)
    assert_allclose(run(table({"a": line[:120]}), "linear", 24).forecast["mean"], line[120:], 0.02)
    line[20:] += 150
    assert_array_equal(
        checked(Panel.of([line[:40]]), Future(104), lambda _: line[40:]).mean[0], line[40:]
    )
