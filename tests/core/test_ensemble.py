import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

import manycast
from manycast import Capabilities, DirectModel, Forecast, InputError, Outcomes
from manycast.models.metrics import SQL
from manycast.models.weights import SEARCHES, Evidence
from support import QUANTILES, monthly, noted, plugin, run, table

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


def constants(*values, **options):
    members = {f"c{v}": {"use": "statsforecast.ConstantModel", "constant": v} for v in values}
    return members | {"blend": {"use": "ensemble", "members": list(members), **options}}


def evidence_of(actual, *forecasts, levels=(0.2, 0.5, 0.9)):
    rows = np.arange(len(actual))
    outcomes = Outcomes(actual, 1.0 + rows % 3, 1.0 + rows % 3, rows, rows % 2, levels)
    return Evidence(outcomes, forecasts, SQL)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("method", ["least_squares", "pinball", "greedy"])
def test_each_search_reaches_the_least_loss_that_scipy_finds(method, seed):
    rng = np.random.default_rng(seed)
    truth = rng.normal(size=(80, 3))
    means = (
        truth
        + rng.normal(size=(4, 80, 3)) * rng.uniform(0.5, 3, (4, 1, 1))
        + rng.normal(size=(4, 1, 1))
    )
    members = [Forecast.normal(mean, np.ones_like(mean), (0.2, 0.5, 0.9)) for mean in means]
    evidence = evidence_of(truth, *members)

    def squares(shares):
        errors = truth - np.average(means, 0, shares)
        return np.mean((errors / evidence.outcomes.scale[:, None]) ** 2)

    loss = squares if method == "least_squares" else evidence.loss
    total = {"type": "eq", "fun": lambda shares: shares.sum() - 1}
    best = minimize(loss, np.full(4, 0.25), bounds=[(0, 1)] * 4, constraints=total).fun
    found = SEARCHES[method](evidence)
    assert (found >= 0).all()
    assert loss(found) == pytest.approx(best, rel=0.01 if method == "greedy" else 1e-3)


def test_weights_start_at_the_prior_and_leave_it_as_folds_grow():
    frame = table({"a": np.random.default_rng(0).normal(100, 20, 400)})
    models = constants(100, 106, prior=[1, 3])
    none, few, many = (
        run(frame, models, folds=n, metric="rmse").weights["blend"] for n in (0, 1, 40)
    )
    assert none == {"c100": 0.25, "c106": 0.75}
    assert 0.1 < few["c100"] < 0.55
    assert many["c100"] > 0.7


def test_inverse_error_weights_follow_the_members_losses():
    result = run(
        table({"a": np.full(30, 100.0)}),
        constants(110, 112, weights="inverse_error"),
        folds=2,
        metric="mae",
    )
    found = result.weights["blend"]
    assert found["c110"] / found["c112"] == pytest.approx(1.2**6)


@pytest.mark.parametrize("by", ["step", "kind"])
def test_weights_vary_by_step_or_group_where_that_pays(by, tmp_path):
    rng = np.random.default_rng(0)
    frame = table({f"s{i}": rng.normal(100, 1, 60) for i in range(12)})
    frame["kind"] = np.where(frame["id"].isin(["s0", "s1", "s2", "s3", "s4"]), "x", "y")

    def part(history, future):
        return (
            np.arange(future.horizon) < 4 if by == "step" else history.static["kind"][:, None] > 0
        )

    class Half(DirectModel):
        first: bool

        def capabilities(self, task):
            return Capabilities(static=True, categories=True)

        def forecast(self, history, future, task):
            wrong = part(history, future) == self.first
            return Forecast(np.zeros((len(history), future.horizon)) + 100 + 10 * wrong)

    models = {"a": {"use": "half", "first": True}, "b": {"use": "half", "first": False}}
    models["blend"] = {"use": "ensemble", "members": ["a", "b"], "weights_by": by}
    plugins = [plugin(models={"half": Half})]
    result = run(frame, models, 8, 4, {"static": "kind"}, plugins=plugins)
    np.testing.assert_allclose(result.forecast["mean"], 100, atol=0.5)
    result.save(tmp_path / "run")
    again = manycast.load(tmp_path / "run", plugins=plugins).predict(frame[::-1])
    np.testing.assert_allclose(again["mean"], result.forecast["mean"])


def test_weights_stay_shared_where_the_steps_are_alike():
    rng = np.random.default_rng(0)
    frame = table({i: rng.normal(100, 5, 60) for i in range(30)})
    result = run(frame, constants(97, 103, weights_by="step"), 8, 4, metric="rmse")
    assert result.details["blend"]["weights_by"] == {}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior": [1, 2]}, "one prior weight for each of the 3"),
        ({"weights": "mean", "prior": [1, 2, 3]}, "for learned weights"),
        ({"weights": "best"}, "least_squares"),
        ({"weights_by": "stpe"}, "not an id or static column"),
    ],
)
def test_options_that_cannot_work_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        run(monthly(), blend(**options))


def test_a_member_that_fails_on_newer_history_is_recorded_and_the_blend_goes_on():
    frame = table({"a": np.random.default_rng(0).poisson(5, 40).astype(float)})
    models = {"rates": "glm", "m": "mean", "blend": {"use": "ensemble", "members": ["rates", "m"]}}
    result = run(frame, models)
    frame.loc[3, "y"] = -1
    assert noted(result.predict_in_full(frame), "rates failed on every series", "negative")
