"""The scores against closed forms, SciPy and plain loops. tests/core runs core's suite."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import manycast
from manycast import Forecast, InputError, Outcomes
from manycast_scores.paths import ENERGY, VARIOGRAM
from manycast_scores.pit import PIT_KS, randomised_pit
from manycast_scores.quantiles import CRPS, MSIS, crps_weights
from support import monthly, run, spec

THREE, DECILES = (0.1, 0.5, 0.9), tuple(np.arange(1, 10) / 10)


def outcomes(actual, levels=THREE, scale=1.0):
    rows = np.arange(len(actual))
    scales = np.full(len(rows), scale)
    return Outcomes(np.asarray(actual, float), scales, scales**2, rows, rows * 0 + 1, levels)


def standard(shape, levels=THREE, deviation=1.0):
    return Forecast.normal(np.zeros(shape), np.full(shape, deviation), levels)


def of_paths(paths):
    return Forecast(paths.mean(axis=-1), paths=paths)


@pytest.mark.parametrize("levels", [THREE, DECILES, (0.025, 0.5, 0.975), (0.05, 0.4, 0.8)])
def test_a_right_normal_forecast_gets_its_true_crps_from_few_levels(levels):
    actual = stats.norm.ppf((np.arange(4000) + 0.5) / 4000)[:, None]
    right, narrow, wide = (
        CRPS.score(outcomes(actual, levels), standard(actual.shape, levels, deviation))
        for deviation in (1, 0.8, 1.2)
    )
    assert right == pytest.approx(1 / np.sqrt(np.pi), rel=1e-3)
    assert right < min(narrow, wide)


@given(st.sets(st.integers(1, 99), min_size=1, max_size=12))
def test_the_crps_has_positive_weights_or_none(percents):
    weights = crps_weights(tuple(sorted(percent / 100 for percent in percents)))
    if len(percents) < 3:
        assert weights is None
    elif weights is not None:
        assert weights.min() > 0
        assert weights.sum() == pytest.approx(1)


def test_the_crps_of_paths_matches_the_normal_closed_form():
    paths = stats.norm.ppf((np.arange(5000) + 0.5) / 5000)[None, None]
    expected = 1.3 * (2 * stats.norm.cdf(1.3) - 1) + 2 * stats.norm.pdf(1.3) - 1 / np.sqrt(np.pi)
    assert CRPS.score(outcomes([[1.3]]), of_paths(paths)) == pytest.approx(expected, rel=1e-3)


@given(st.integers(0, 1000))
def test_scores_of_paths_match_plain_loops(seed):
    rng = np.random.default_rng(seed)
    actual, paths = rng.normal(size=(1, 6)), rng.normal(size=(1, 6, 5))
    actual[0, rng.integers(6)] = np.nan
    seen = np.flatnonzero(~np.isnan(actual[0]))
    y, draws = actual[0], paths[0].T

    def kernel(distance):
        apart = np.mean([distance((a - b)[seen]) for a, b in permutations(draws, 2)])
        return np.mean([distance((one - y)[seen]) for one in draws]) - apart / 2

    gaps = [
        abs(y[i] - y[j]) ** 0.5 - np.mean([abs(one[i] - one[j]) ** 0.5 for one in draws])
        for i in seen
        for j in seen
        if j - i in (1, 2, 4)
    ]
    found = [one.score(outcomes(actual), of_paths(paths)) for one in (CRPS, ENERGY, VARIOGRAM)]
    expected = [kernel(lambda v: np.abs(v).mean()), kernel(np.linalg.norm), np.square(gaps).mean()]
    assert found == pytest.approx(expected)


def test_scores_of_paths_see_lost_dependence_and_the_crps_does_not():
    rng = np.random.default_rng(0)
    walks = rng.normal(size=(600, 8, 41)).cumsum(axis=1)
    seen, right = outcomes(walks[..., 0]), of_paths(walks[..., 1:])
    scrambled = of_paths(rng.permuted(right.paths, axis=-1))
    assert CRPS.score(seen, scrambled) == pytest.approx(CRPS.score(seen, right))
    assert ENERGY.score(seen, scrambled) > 1.01 * ENERGY.score(seen, right)
    assert VARIOGRAM.score(seen, scrambled) > 1.5 * VARIOGRAM.score(seen, right)


def test_msis_takes_the_outermost_pair_that_mirrors():
    levels = (0.01, 0.025, 0.1, 0.9, 0.975)
    forecast = Forecast(np.zeros((1, 3)), np.tile([-9.0, 2, 3, 4, 6], (1, 3, 1)))
    expected = np.mean([4, 4 + 2 / 0.05 * 1, 4 + 2 / 0.05 * 3]) / 2
    assert MSIS.score(outcomes([[5, 1, 9]], levels, 2), forecast) == pytest.approx(expected)


def test_the_pit_of_paths_is_uniform_for_right_counts_and_its_statistic_is_scipys():
    rng = np.random.default_rng(0)
    seen = outcomes(rng.poisson(0.3, (1000, 10)))
    right, high = (rng.poisson(rate, (1000, 10, 20)).astype(float) for rate in (0.3, 0.6))
    reference = stats.kstest(randomised_pit(seen, right).ravel(), "uniform")
    assert reference.pvalue > 0.05
    assert PIT_KS.score(seen, of_paths(right)) == pytest.approx(reference.statistic)
    # Endless paths would give the gap between the chances of a zero.
    assert 0.75 < PIT_KS.score(seen, of_paths(high)) / (np.exp(-0.3) - np.exp(-0.6)) < 1


@pytest.mark.parametrize(("rate", "expected"), [(0.3, 0), (1.0, np.exp(-0.3) - 0.5)])
def test_tied_quantiles_are_faulted_only_for_what_they_claim(rate, expected):
    seen = outcomes(np.random.default_rng(0).poisson(0.3, (1000, 10)))
    bands = np.tile(stats.poisson.ppf(THREE, rate), (1000, 10, 1))
    found = PIT_KS.score(seen, Forecast(bands[..., 1], bands))
    assert found == pytest.approx(expected, abs=0.01)


def test_with_quantiles_the_statistic_is_read_at_their_levels_whatever_the_shape():
    actual = stats.expon.ppf((np.arange(1000) + 0.5) / 1000)[:, None]
    right = Forecast(actual * 0, np.tile(stats.expon.ppf(THREE), (1000, 1, 1)))
    assert PIT_KS.score(outcomes(actual), right) == pytest.approx(0, abs=1e-3)
    doubled = replace(right, quantiles=2 * right.bands)
    assert PIT_KS.score(outcomes(actual), doubled) == pytest.approx(0.25, abs=1e-3)


def priced():
    frame = monthly(3, 40)
    frame["price"] = np.random.default_rng(0).uniform(1, 9, len(frame))
    frame.loc[[33, 36], "price"] = np.nan
    return frame.assign(size=frame["id"].map({"s0": 1.0, "s1": 0.0, "s2": 7.0}), label="x")


@pytest.mark.parametrize(
    ("role", "name"), [("known", "price"), ("past", "price"), ("static", "size")]
)
def test_a_value_is_the_scored_points_if_known_and_else_the_last_before_the_origin(role, name):
    frame = priced()
    plan = spec("drift", folds=1, data={role: [name], "value": name}, metric="value_wape")
    plan["models"]["m"] = {"use": "drift", "regression": False}
    board = manycast.backtest(plan, frame).set_index("model")
    rows = run(frame, "drift", folds=1).backtest.query("model == 'm'").merge(frame)
    last = rows["id"].map(frame[frame["date"] <= rows["origin"][0]].groupby("id")[name].last())
    value = rows[name].fillna(last) if role == "known" else last
    expected = (value * (rows["y"] - rows["q0.5"]).abs()).sum() / (value * rows["y"]).sum()
    assert board.loc["m", "value_wape"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"data": {"value": "price"}}, "data.value: 'price' is not a covariate. List it under"),
        ({"data": {"value": "label", "static": "label"}}, "data.value: 'label' holds labels"),
        ({"data": {"value": "debt", "past": "debt"}}, "'debt' is -1 for series id='s1'"),
        ({"data": {"value": "none", "static": "none"}}, "'none' is never above zero"),
        ({"metric": "value_wql"}, "metric: 'value_wql' needs `data.value`"),
        ({"metric": "energy"}, "metric: 'energy' needs sample paths"),
        ({"metric": "crps", "quantiles": [0.5, 0.9]}, r"both tails.*got \[0.5, 0.9\]"),
        ({"metric": "msis", "quantiles": [0.2, 0.9]}, "two quantiles that mirror"),
        ({"metric": "skill"}, "'skill' is not a loss"),
    ],
)
def test_what_leaves_a_score_undefined_is_refused_before_any_fit(keys, message):
    frame = priced()
    with pytest.raises(InputError, match=message):
        manycast.check(spec(**keys), frame.assign(debt=frame["size"] - 1, none=0.0))


@pytest.mark.parametrize("metric", ["crps", "msis", "value_wql"])
def test_an_ensemble_learns_from_a_new_loss_and_undefined_columns_are_left_out(metric):
    models = {"a": "naive", "b": {"use": "ensemble", "members": ["a", "seasonal_naive"]}}
    result = run(priced(), models, folds=2, metric=metric, data={"past": "price", "value": "price"})
    assert result.weights["b"]["seasonal_naive"] > 0.7
    board = result.leaderboard.set_index("model")
    assert list(board["skill"]) == pytest.approx(
        list(1 - board["sql"] / board["sql"]["seasonal_naive"])
    )
    assert not {"energy", "variogram"} & set(board)
    assert "value_wape" in repr(result)
