"""The 90% interval of the total, on generated data. Run with a first seed for every figure."""

import sys

import numpy as np
import pytest
from scipy.signal import lfilter
from statsmodels.tsa.statespace.structural import UnobservedComponents

from manycast_impact import effects
from manycast_impact.structural import kalman, structural
from manycast_impact.study import Study

BEFORE, AFTER = 100, 20
STEPS = np.arange(BEFORE + AFTER)
WEEK = np.array([-3.0, -2, -1, 0, 1, 3, 2])[STEPS % 7]


def walk(random, size):
    return random.normal(0, size, len(STEPS)).cumsum()


def noise(random, rho=0.0):
    return lfilter([1], [1, -rho], random.normal(size=len(STEPS) + 50))[50:]


def own_model(random):
    controls = [100 + walk(random, 1) for _ in range(2)]
    return controls[0] + 0.5 * controls[1] + WEEK + walk(random, 0.2) + noise(random), controls


def steady_level(random):
    control = 100 + 2 * noise(random, 0.9)
    return 1.2 * control + noise(random), [control]


def no_controls(random):
    return 100 + 0.2 * STEPS + WEEK + walk(random, 0.5) + noise(random, 0.5), []


def shop_counts(random):
    """Not the model: multiplicative counts, whose controls are noisy views of a hidden market."""
    market = np.exp(walk(random, 0.02) + WEEK / 10)
    rates = [size * market * np.exp(0.03 * noise(random, 0.7)) for size in (80, 40, 120, 200)]
    treated, *controls = random.poisson(rates).astype(float)
    return treated, controls


def heavy_tails(random):
    """Not the model: ARMA(2, 1) errors with Student's t shocks, and a season that grows."""
    control = 100 + walk(random, 1)
    errors = lfilter([1, 0.4], [1, -0.5, -0.2], random.standard_t(3, len(STEPS)))
    return control + WEEK * (1 + STEPS / 100) + errors, [control + noise(random)]


def many_controls(random):
    """Not the model: 5 of 100 controls share its market, and the rest are unrelated walks."""
    market = walk(random, 1)
    related = [100 + market + walk(random, 0.1) + noise(random) for _ in range(6)]
    return related[0], related[1:] + [100 + walk(random, 1) for _ in range(95)]


def bending_trend(random):
    """The slope itself wanders, and no control shares it."""
    return 200 + walk(random, 0.02).cumsum() + WEEK + noise(random), []


def slow_mover(random):
    """Not the model: counts that are zero at three steps in four."""
    return random.poisson(0.3, len(STEPS)).astype(float), []


def simulate(process, lift, first_seed=0):
    """Of 200 intervals, the shares that hold the true total effect, and that exclude zero."""
    outcomes = []
    for number in range(first_seed, first_seed + 200):
        untouched, controls = process(np.random.default_rng([number, round(lift * 100)]))
        actual = untouched * np.where(STEPS < BEFORE, 1, 1 + lift)
        named = {str(key): values for key, values in enumerate(controls)}
        study = Study(STEPS, actual, BEFORE, [7], named).thinned()
        found = effects.final(effects.columns(study, structural(study, number), 0.9), "cumulative")
        truth = (actual - untouched).sum()
        outcomes.append((found.lower <= truth <= found.upper, found.excludes_zero))
    return np.mean(outcomes, axis=0)


@pytest.mark.parametrize(
    ("process", "lift"), [(own_model, 0.0), (shop_counts, 0.1), (bending_trend, 0.0)]
)
def test_the_interval_holds_the_true_effect_nine_times_in_ten(process, lift):
    covered, _ = simulate(process, lift)
    assert 0.85 <= covered <= 0.95


@pytest.mark.parametrize(("share", "rho"), [(0.1, 0.0), (0.6, 0.7), (0.001, -0.3)])
def test_the_filter_matches_statsmodels_across_gaps(share, rho):
    random = np.random.default_rng(0)
    values = walk(random, 0.5) + noise(random)
    values[[5, 40, 41, 42]] = np.nan
    seen = np.flatnonzero(~np.isnan(values))
    model = UnobservedComponents(values, "rwalk", autoregressive=1, use_exact_diffuse=True)
    theirs = model.filter([share, (1 - share) * (1 - rho**2), rho]).filter_results
    ours = kalman(values[seen, None], seen, np.array([share]), np.array([rho]))
    assert ours.surprises[0, :, 0] == pytest.approx(theirs.forecasts_error[0, seen[1:]])
    assert ours.variances[0] == pytest.approx(theirs.forecasts_error_cov[0, 0, seen[1:]])
    assert ours.level[0, 0] == pytest.approx(theirs.filtered_state[0, -1])
    assert ours.level_variance[0] == pytest.approx(theirs.filtered_state_cov[0, 0, -1])


def test_on_a_long_history_the_paths_match_statsmodels_fitted_forecast():
    random = np.random.default_rng(0)
    control = random.normal(size=610).cumsum()
    values = 2 * control + random.normal(0, 0.5, 610).cumsum() + random.normal(size=610)
    fit = UnobservedComponents(values[:600], "llevel", exog=control[:600]).fit(disp=False)
    theirs = fit.get_forecast(10, exog=control[600:])
    paths = structural(Study(np.arange(610), values, 600, (), {"x": control}), 0).paths
    assert paths.mean(axis=0) == pytest.approx(theirs.predicted_mean, abs=0.3)
    assert paths.std(axis=0) == pytest.approx(theirs.se_mean, rel=0.1)


if __name__ == "__main__":
    processes = own_model, steady_level, no_controls, shop_counts, heavy_tails, many_controls
    for process in (*processes, bending_trend, slow_mover):
        (without, _), (lifted, found) = (
            simulate(process, lift, int(sys.argv[1])) for lift in (0, 0.1)
        )
        print(f"{process.__name__}: {without:.1%} and {lifted:.1%} covered; {found:.1%} found")
