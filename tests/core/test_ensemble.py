import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import QUANTILES, monthly, noted, run, table

VALUES = ["mean", *QUANTILES]
MEMBERS = {"n": "naive", "d": "drift", "s": "seasonal_naive"}


def blend(**options):
    return MEMBERS | {"blend": {"use": "ensemble", "members": list(MEMBERS), **options}}


@pytest.fixture(scope="module")
def alone():
    return np.array([run(monthly(), name).forecast[VALUES] for name in MEMBERS.values()])


@given(st.lists(st.floats(0, 100), min_size=3, max_size=3).filter(lambda w: sum(w) > 1e-3))
def test_fixed_weights_give_the_weighted_sum_of_the_members_run_alone(alone, weights):
    forecast = run(monthly(), blend(weights=weights)).forecast
    np.testing.assert_allclose(forecast[VALUES], np.average(alone, 0, weights))


@pytest.mark.parametrize("rule", ["mean", "median"])
def test_mean_and_median_go_level_by_level(alone, rule):
    forecast = run(monthly(), blend(weights=rule), folds=1).forecast
    np.testing.assert_allclose(forecast[VALUES], getattr(np, rule)(alone, axis=0))


def test_ensembles_nest_in_any_order_of_declaration(alone):
    outer = {"use": "ensemble", "members": ["inner", "s"], "weights": [1, 3]}
    inner = {"use": "ensemble", "members": ["n", "d"], "weights": "mean"}
    forecast = run(
        monthly(), {"outer": outer, "inner": inner, **MEMBERS}, forecast="outer"
    ).forecast
    np.testing.assert_allclose(forecast[VALUES], np.average(alone, 0, [1, 1, 6]))


def test_learned_weights_find_the_right_member_and_are_the_ones_applied(alone):
    result = run(monthly(), blend(), folds=3)
    weights = result.weights["blend"]
    assert weights["s"] > 0.9
    assert min(weights.values()) >= 0
    assert sum(weights.values()) == pytest.approx(1)
    np.testing.assert_allclose(
        result.forecast[VALUES], np.average(alone, 0, list(weights.values()))
    )


def test_learned_weights_blend_members_whose_errors_offset():
    models = {
        "low": {"use": "statsforecast.ConstantModel", "constant": 90},
        "high": {"use": "statsforecast.ConstantModel", "constant": 130},
        "blend": {"use": "ensemble", "members": ["low", "high"]},
    }
    frame = table({"a": np.random.default_rng(0).normal(100, 1, 100)})
    result = run(frame, models, folds=10, metric="rmse")
    assert result.weights["blend"]["low"] == pytest.approx(0.75, abs=0.04)


def test_the_first_fold_has_equal_weights_and_each_later_one_the_weights_known_then():
    frame = monthly()
    rows = run(frame, blend(), folds=3).backtest.set_index(["fold", "model"]).sort_index()
    members = np.mean([rows.loc[1, name][VALUES] for name in MEMBERS], axis=0)
    np.testing.assert_allclose(rows.loc[1, "blend"][VALUES], members)
    then = run(frame[frame["date"] <= "2024-06-01"], blend(), folds=2).forecast
    np.testing.assert_allclose(rows.loc[3, "blend"][VALUES], then[VALUES])


def test_an_ensemble_that_loses_says_to_whom():
    losing = {"use": "ensemble", "members": ["n", "m"], "weights": [9, 1]}
    result = run(monthly(), {"n": "naive", "m": "mean", "blend": losing}, folds=3)
    assert noted(result, "blend does not beat its best member, m")
    assert noted(result, "blend does not beat seasonal_naive")
    assert "its best member, m" in result.leaderboard.set_index("model").loc["blend", "note"]


def test_an_ensemble_that_wins_has_no_such_note():
    winning = {"use": "ensemble", "members": ["n", "m"], "weights": "mean"}
    rng = np.random.default_rng(0)
    frame = table({i: rng.normal(0, 1, 30) + rng.normal(0, 0.4, 30).cumsum() for i in range(300)})
    result = run(frame, {"n": "naive", "m": "mean", "blend": winning}, folds=1, metric="rmse")
    assert result.leaderboard["model"][0] == "blend"
    assert not noted(result, "does not beat")
