import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import manycast
from support import direct, run

HORIZON, LIFT = 7, 30.0
ROLES = {"known": ["promo", "noise"]}
TREES = {"use": "lightgbm", "trees": 20, "rows": 1500}


def shops(count=4, length=140):
    """Generated sales that a promotion lifts by `LIFT`. Ahead, only the third day has one."""
    rng, frames = np.random.default_rng(0), []
    for index in range(count):
        promo = np.append(rng.random(length) < 0.1, np.arange(HORIZON) == 2).astype(float)
        steps = np.arange(len(promo))
        y = 100 + 10 * index + 8 * np.sin(2 * np.pi * steps / 7) + LIFT * promo
        y = np.where(steps < length, y + rng.normal(size=len(y)), np.nan)
        dates = pd.date_range("2024-01-01", periods=len(y))
        columns = {"y": y, "promo": promo, "noise": rng.normal(size=len(y))}
        frames.append(pd.DataFrame({"id": f"s{index}", "date": dates, **columns}))
    return pd.concat(frames, ignore_index=True)


def fitted(frame, model, data=ROLES, **keys):
    return run(frame, model, horizon=HORIZON, data=data, **keys)


def parts(explanation):
    return explanation.drivers.pivot(index="time", columns="driver", values="contribution")


def assert_adds_up(explanation, result, *ids):
    mean = result.forecast[result.forecast["id"].isin(ids)].groupby("date")["mean"].sum()
    for table in (explanation.drivers, explanation.members):
        assert_allclose(table.groupby("time")["contribution"].sum(), mean, rtol=1e-7)


def kinds(explanation):
    return set(explanation.drivers["kind"])


def test_a_regression_gives_the_lift_on_its_day_and_nothing_on_others():
    frame = shops()
    result = fitted(frame, "seasonal_naive")
    explanation = result.explain(frame, series="s2")
    assert_adds_up(explanation, result, "s2")
    assert_allclose(parts(explanation)["promo"], LIFT * (np.arange(HORIZON) == 2), atol=1)
    assert kinds(explanation) == {"history", "covariate"}


@pytest.mark.parametrize("base", ["recent", "log"])
def test_trees_give_the_lift_on_its_day_and_little_on_others(base):
    frame = shops()
    chosen = {"effects": "multiplicative"} if base == "log" else {"base": base}
    result = fitted(frame, TREES | chosen | {"trees": 60, "learning_rate": 0.2})
    explanation = result.explain(frame, series="s1")
    assert_adds_up(explanation, result, "s1")
    # Against the average day, a tenth of which have a promotion.
    assert_allclose(parts(explanation)["promo"], LIFT * ((np.arange(HORIZON) == 2) - 0.1), atol=5)
    assert parts(explanation)["noise"].abs().max() < 1
    assert "unattributed" not in kinds(explanation)


@pytest.mark.parametrize(
    "options",
    [
        {"strategy": "recursive", "base": "season"},
        {"strategy": "direct", "block": 4, "base": "none"},
        {"strategy": "multi_output", "base": "trend"},
        {"objective": "tweedie", "by": "id"},
        {"zero_inflated": True},
        {"use": "forest", "base": "recent"},
    ],
    ids=str,
)
def test_trees_leave_nothing_unattributed(options):
    frame = shops(2, 70)
    frame.loc[3:60:5, "y"] = 0
    result = fitted(frame, TREES | {"trees": 5} | options)
    explanation = result.explain(frame, series={})
    assert_adds_up(explanation, result, "s0", "s1")
    assert "unattributed" not in kinds(explanation)
    assert {"promo", "noise", "recent level and trend"} <= set(parts(explanation))


def test_a_model_with_no_drivers_of_its_own_is_asked_what_each_covariate_changes():
    def forecast(history, future, task):
        return history.static["size"][:, None] + future.known["promo"] * future.known["depth"]

    frame = shops(2).assign(size=50)
    frame["depth"] = np.where(frame["y"].isna(), 20, 10)
    plugins, roles = [direct(forecast, known=True, static=True)], {"known": ["promo", "depth"]}
    result = fitted(frame, "custom", roles | {"static": ["size"]}, plugins=plugins)
    found = parts(result.explain(frame, series="s0", at="2024-05-22")).iloc[0].to_dict()
    # The promotion is worth 10 at the usual depth, and the two share the other 10.
    assert found == pytest.approx({"promo": 15, "depth": 5, "m: the rest, not split": 50})


@pytest.mark.parametrize(
    "model",
    ["smoothing", {"use": "linear"}, {"use": "seasonal_naive", "transforms": ["log"]}],
    ids=str,
)
def test_other_models_give_the_lift_on_its_day(model):
    frame = shops(2)
    result = fitted(frame, model)
    explanation = result.explain(frame, series="s1")
    assert_adds_up(explanation, result, "s1")
    assert_allclose(parts(explanation)["promo"], LIFT * (np.arange(HORIZON) == 2), atol=4)
    assert kinds(explanation) == {"history", "covariate"}


def test_nested_ensembles_medians_and_fallbacks_have_their_shares():
    frame = shops(2)
    frame = frame[(frame["id"] == "s0") | (frame["date"] >= "2024-05-19")]
    models = {
        "last": {"use": "naive"},
        "level": {"use": "mean"},
        "slope": {"use": "drift"},
        "middle": {"use": "ensemble", "members": ["last", "level", "slope"], "weights": "median"},
        "changes": {"use": "naive", "transforms": ["difference"]},
        "all": {"use": "ensemble", "members": ["middle", "changes"], "weights": [3, 1]},
    }
    result = fitted(frame, models, forecast="all")
    explanation = result.explain(frame, series="s0")
    assert_adds_up(explanation, result, "s0")
    first = explanation.members.groupby("time").get_group(explanation.forecast["time"][0])
    inner = first[first["within"] == "all > middle"]
    assert inner["weight"].max() == inner["weight"].sum() == 0.75
    young = result.explain(frame, series="s1")
    assert_adds_up(young, result, "s1")
    assert "changes" in set(young.members["instead_of"])


def test_a_tuned_member_keeps_its_drivers_and_they_name_it():
    frame = shops(2, 70)
    tune = {"trials": 2, "space": {"regression": [True, False]}}
    models = {
        "level": {"use": "mean", "tune": tune},
        "trees": TREES | {"trees": 5, "base": "recent"},
        "blend": {"use": "ensemble", "members": ["level", "trees"], "weights_by": "step"},
    }
    result = fitted(frame, models, folds=1)
    explanation = result.explain(frame, series="s0")
    assert_adds_up(explanation, result, "s0")
    named = {"level, trend and season together (level)", "recent level and trend (trees)", "promo"}
    assert named <= set(parts(explanation))


def test_bounds_and_reconciling_have_rows_of_their_own():
    frame = shops(3)
    result = fitted(frame, "seasonal_naive", ROLES | {"bounds": [0, 125]})
    clipped = result.explain(frame, series="s2", at="2024-05-22")
    assert clipped.forecast["mean"].item() == 125
    assert parts(clipped)["kept within bounds"].item() < -10
    result = fitted(
        frame,
        "naive",
        reconcile={"levels": [[]], "method": "top_down", "proportions": "historical"},
    )
    assert_adds_up(result.explain(frame, series="s1"), result, "s1")
    total = result.forecast[result.forecast["id"].isna()]["mean"]
    summed = result.explain(frame, series={})
    assert_allclose(parts(summed).sum(axis=1), total)
    assert "reconciling with totals" in parts(summed)


def test_one_series_on_integer_time_needs_no_name():
    frame = pd.DataFrame({"t": range(20), "y": np.arange(20.0)})
    spec = {"data": {"time": "t", "target": "y"}, "horizon": 2, "models": {"m": "naive"}}
    result = manycast.run(spec | {"executor": {"workers": 0}}, frame)
    assert result.explain(frame, at=21).drivers["contribution"].tolist() == [19]
    with pytest.raises(manycast.InputError, match="no covariates"):
        result.importance(frame)


def test_importance_finds_the_promotion_and_says_whether_the_fit_saw_the_points():
    frame = shops(6)
    early = frame[frame["date"] < "2024-05-17"].copy()
    early.loc[early["date"] >= "2024-05-10", "y"] = np.nan
    result = fitted(early, "seasonal_naive")
    assert result.importance(early, repeats=1).seen_in_training is True
    ranking = result.importance(frame, sample=5, repeats=4)
    assert ranking.seen_in_training is False
    assert "50 values of 5 series, sampled from 6" in ranking.basis
    table = ranking.table.set_index("covariate")["error_increase"]
    # A shuffle gets about 2 * 0.1 * 0.9 of the days wrong, each by the lift.
    assert 0.08 * LIFT < table["promo"] < 0.3 * LIFT
    assert abs(table["noise"]) < 0.3


def test_importance_covers_past_and_static_covariates():
    def forecast(history, future, task):
        level = history.static["size"][:, None] + history.last(1, history.past["lead"])
        return np.repeat(level, future.horizon, axis=1)

    rng, frames = np.random.default_rng(0), []
    for size in range(10, 90, 10):
        lead = rng.normal(size=30)
        columns = {"y": size + np.roll(lead, 1), "lead": lead, "size": size, "idle": size % 3}
        frames.append(pd.DataFrame({"id": f"s{size}", "date": range(30), **columns}))
    frame, roles = pd.concat(frames), {"past": ["lead"], "static": ["size", "idle"]}
    plugins = [direct(forecast, past=True, static=True)]
    ranking = run(frame, "custom", 1, data=roles, plugins=plugins).importance(frame)
    assert ranking.error == pytest.approx(0, abs=1e-9)
    assert ranking.table["covariate"].tolist() == ["size", "lead", "idle"]
    assert_allclose(ranking.table["error_increase"][1:], [2 / np.sqrt(np.pi), 0], atol=0.4)


def test_the_command_prints_writes_and_refuses(cli):
    frame = shops(2)
    frame.to_csv("sales.csv", index=False)
    fitted(frame, "seasonal_naive", ROLES | {"holidays": "US"}).save("run")
    command = "explain", "run", "--data", "sales.csv"
    done = cli(*command, "--series", "s1", "--at", "2024-05-22", "--out", "why.csv")
    assert "series id='s1' at 2024-05-22" in done.out
    written = pd.read_csv("why.csv").set_index("driver")["contribution"]
    assert written["promo"] == pytest.approx(LIFT, abs=1)
    assert [name for name in written.index if "holiday" in name] == ["holidays"]
    assert "was fitted on them" in cli(*command, "--importance").out
    for flags, words in {
        (): "such as 'id=s0'",
        ("--series", "s9"): "no series has id 's9'",
        ("--total", "--at", "2024-01-05"): "from 2024-05-20 to 2024-05-26",
        ("--total", "--out", "sales.csv"): "would replace",
    }.items():
        refused = cli(*command, *flags)
        assert (refused.status, words in refused.err) == (2, True)


def test_a_covariates_part_is_lightgbms_own_shap_value():
    frame = shops(2)
    only_covariates = {"base": "none", "features": {"standard": False}}
    result = fitted(frame, TREES | only_covariates)
    files = result.trained.models["m"].parts[0].files
    booster = lgb.Booster(model_str=files["state/none.txt"].decode())
    ahead = frame[frame["id"] == "s1"].tail(HORIZON)
    matrix = np.column_stack([np.arange(1, HORIZON + 1), ahead["noise"], ahead["promo"]])
    direct_values = booster.predict(matrix.astype(np.float32), pred_contrib=True)
    ours = parts(result.explain(frame, series="s1"))
    assert_allclose(ours[["noise", "promo"]], direct_values[:, 1:3])


def test_forecast_covariates_group_features_and_new_series_add_up():
    frame = shops(3, 70).assign(region="north")
    frame = frame[(frame["id"] != "s2") | (frame["date"] >= "2024-03-09")]
    frame.loc[frame["y"].isna(), "noise"] = np.nan
    roles = {"known": ["promo"], "past": ["noise"], "static": ["region"]}
    options = {"trees": 5, "features": {"groups": ["region"]}, "as_known": {"noise": "level"}}
    result = fitted(frame, {"level": "mean", "m": TREES | options}, roles, forecast="m")
    explanation = result.explain(frame, series="s0")
    assert_adds_up(explanation, result, "s0")
    assert {"promo", "noise", "region"} <= set(parts(explanation))
    assert "unattributed" not in kinds(explanation)
    assert_adds_up(result.explain(frame, series={"region": "north"}), result, "s0", "s1", "s2")
