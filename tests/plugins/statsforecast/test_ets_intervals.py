"""Seasonal ETS intervals, against paths simulated from the fitted model's own equations."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm
from statsforecast import models

from support import run, table

pytestmark = pytest.mark.filterwarnings("ignore")

PERIOD, HORIZON = 4, 14


def simulate(form, state, parameters, errors):
    """Paths as (step, path), from a level, a slope and the seasons in the order they come."""
    (level, slope, *seasons), (alpha, beta, gamma, phi) = state, parameters
    paths = []
    for shock in errors:
        slope, season = slope**phi if form[1] == "M" else slope * phi, seasons.pop(0)
        base = level * slope if form[1] == "M" else level + slope
        expected = base * season if form[2] == "M" else base + season
        miss = shock * expected if form[0] == "M" else shock
        paths.append(expected + miss)
        seasons.append(season + gamma * (miss / base if form[2] == "M" else miss))
        miss = miss / season if form[2] == "M" else miss
        slope = slope + beta * (miss / level if form[1] == "M" else miss)
        level = base + alpha * miss
    return np.array(paths)


def history(form):
    seasons = [0.5, 1.0, 1.7, 0.8] if form[2] == "M" else [-50, 0, 70, -20]
    errors = np.random.default_rng(3).normal(0, 0.04 if form[0] == "M" else 4, 122)
    slope = {"N": 0, "A": 1, "M": 1.005}[form[1]]
    return simulate(form, [200, slope, *seasons], (0.4, 0.02 * (form[1] != "N"), 0.3, 1), errors)


@pytest.mark.parametrize(
    "form", ["ANA", "AAA", "AAAd", "MNA", "MAA", "MAAd", "MNM", "MAM", "MAMd", "MMM"]
)
def test_each_steps_interval_has_the_spread_of_simulated_paths(form, model, forecast, task):
    options = {"model": form[:3], "damped": form.endswith("d"), "season_length": PERIOD}
    values = history(form)
    ours = forecast(model("AutoETS", **options), [values], replace(task, horizon=HORIZON))

    fit = models.AutoETS(**options).fit(values).model_
    last = fit["states"][-1]
    state = [last[0], 0 if form[1] == "N" else last[1], *last[-PERIOD:][::-1]]
    parameters = [*np.nan_to_num(fit["par"][:3]), fit["par"][3] if options["damped"] else 1]
    errors = np.random.default_rng(0).normal(0, fit["sigma2"] ** 0.5, (HORIZON, 50_000))
    paths = simulate(form, state, parameters, errors)
    assert_allclose(ours.mean[0], paths.mean(axis=1), rtol=0.005)
    assert_allclose(np.ptp(ours.quantiles[0], axis=1), 2 * norm.ppf(0.9) * paths.std(axis=1), 0.02)


@pytest.mark.parametrize("distribution", ["normal", "laplace", "t", "ged"])
def test_the_error_distribution_is_the_librarys(distribution, model, forecast, task):
    options = {"model": "ANA", "season_length": PERIOD, "distribution": distribution}
    ours = forecast(model("AutoETS", **options), [history("ANA")], replace(task, horizon=PERIOD))
    theirs = models.AutoETS(**options).forecast(history("ANA"), PERIOD, level=[80])
    assert_allclose(ours.quantiles[0, :, ::2].T, [theirs["lo-80"], theirs["hi-80"]])


@pytest.mark.parametrize("seed", range(6))
def test_spikes_do_not_make_the_interval_explode_at_a_fit_or_after_it(seed):
    rng = np.random.default_rng(seed)
    values = rng.gamma(6, 2, 130)
    values[[45, 46, 100, 125, 126]] = 340, 290, 70, 60, 290
    frame, data = table({"a": values}, "W-SUN"), {"seasons": [1]}
    fitted = run(frame[:-6], "statsforecast.AutoETS", 26, data=data)
    for forecast in (fitted.forecast, fitted.predict(frame)):
        assert forecast["q0.9"].max() < 3 * values.max()
