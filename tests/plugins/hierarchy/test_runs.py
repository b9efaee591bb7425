"""A reconciled run: its backtest, its files, and forecasts from newer history."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import manycast
from hierarchies import (
    CROSSED,
    KEYS,
    LEAVES,
    NESTED,
    PEAK,
    assert_coherent,
    at,
    long_table,
    reconciled,
    sales,
)
from manycast import InputError, testing
from support import QUANTILES, direct, noted, plugin, run, spec

FRAME = long_table(sales())


@pytest.mark.parametrize("check", testing.RECONCILER_CHECKS)
def test_it_conforms(check):
    check({"levels": [[]]})


@pytest.mark.parametrize("method", ["auto", "mint_shrink"])
def test_a_fold_does_not_depend_on_anything_after_its_origin(method):
    values = sales(130)
    values[0, -9:-5] = np.nan
    changed = values.copy()
    changed[:, -5:] *= 3
    # Whether the first leaf's silence is a gap or its end shows only later.
    changed[0, -5:] = np.nan
    how = {"method": method, "temporal": "quarter", "spec": {"backtest": {"step": 1}}}
    first, second = (reconciled(long_table(v), folds=4, **how).backtest for v in (values, changed))
    early = first["fold"] < 4
    columns = ["mean", *QUANTILES]
    pd.testing.assert_frame_equal(first.loc[early, columns], second.loc[early, columns])
    assert not np.allclose(first.loc[~early, "mean"], second.loc[~early, "mean"])


def test_each_level_is_scored_before_and_after_on_the_same_points():
    result = reconciled(FRAME, folds=3)
    rows = result.backtest
    assert_coherent(rows[rows["model"] == "m (reconciled)"], ["mean", "actual"], also=["fold"])
    rows = rows.assign(
        mae=(rows["actual"] - rows["q0.5"]).abs(),
        coverage=rows["actual"].between(rows["q0.1"], rows["q0.9"]),
    )
    expected = rows.groupby(["level", "model"])[["mae", "coverage"]].mean()
    found = result.scores("level").set_index(["level", "model"])[["mae", "coverage"]]
    pd.testing.assert_frame_equal(found.sort_index(), expected)
    assert "* m (reconciled)" in repr(result)
    assert "state/shop/item" in repr(result)


def test_wrmsse_is_as_the_m5_guide_defines_it():
    values = sales()
    values[0, :10] = 0
    frame = long_table(values)
    frame["price"] = np.random.default_rng(0).uniform(1, 9, len(frame))
    data = {"past": "price", "value": "price"}
    result = reconciled(frame, folds=1, data=data, levels=CROSSED, spec={"metric": "wrmsse"})
    past = frame[frame["date"] < "2024-09"].assign(all=0, sold=lambda t: t["y"] * t["price"])
    folds, scores = result.backtest.query("model == 'm (reconciled)'").assign(all=0), []
    for level in [*CROSSED, KEYS]:
        by, score = ["all", *level], 0
        own = folds[folds["level"] == ("/".join(level) or "total")].groupby(by)
        for key, rows in past.groupby(by):
            node, ahead = rows.groupby("date")[["y", "sold"]].sum(), own.get_group(key)
            scale = np.mean(np.diff(np.trim_zeros(node["y"].to_numpy(), "f")) ** 2)
            weight = node["sold"][-4:].sum() / past.groupby("date")["sold"].sum()[-4:].sum()
            score += weight * np.sqrt(((ahead["actual"] - ahead["mean"]) ** 2).mean() / scale)
        scores.append(score)
    board = result.leaderboard.set_index("model")
    assert board.loc["m (reconciled)", "wrmsse"] == pytest.approx(np.mean(scores))
    with pytest.raises(InputError, match="Add `reconcile`"):
        run(frame, data={"id": KEYS}, metric="wrmsse")


def test_a_leaf_too_short_to_score_still_counts_in_a_folds_totals():
    values = np.full((7, 30), 10.0)
    values[0, :-5] = np.nan
    folds = reconciled(long_table(values), "naive", folds=1).backtest
    np.testing.assert_allclose(at(folds.query("model == 'm (reconciled)'"), "total"), 70)


def test_totals_may_have_a_model_of_their_own_which_never_runs_on_the_leaves():
    def forecast(history, future, task):
        sizes.append(len(history))
        return np.full((len(history), future.horizon), 1_000.0)

    sizes, models = [], {"low": "naive", "high": "custom"}
    how = {"levels": [[]], "totals": "high", "method": "top_down"}
    plugins = [direct(forecast, vectorised=True)]
    result = run(FRAME, models, 4, 1, {"id": KEYS}, plugins=plugins, reconcile=how)
    assert set(sizes) == {1}
    for forecast in (result.forecast, result.predict(FRAME)):
        np.testing.assert_allclose(at(forecast, "total"), 1_000)
    assert list(result.series["model"]) == ["low"] * 7 + ["high"]
    assert "totals by high" in result.leaderboard.set_index("model").loc["low", "note"]


def test_a_preset_chooses_for_leaves_and_totals_apart():
    def preset(history, task):
        return {"m": {"use": "naive" if len(history) == len(LEAVES) else "mean"}}

    entry = spec(data={"id": KEYS}, preset="mine", reconcile={"levels": [[]], "method": "top_down"})
    result = manycast.run(
        entry | {"models": None}, FRAME, plugins=[plugin(presets={"mine": preset})]
    )
    np.testing.assert_allclose(at(result.forecast, "total"), sales().sum(axis=0).mean())


@pytest.mark.parametrize("method", ["auto", "mint_shrink", "top_down"])
def test_a_saved_run_stays_coherent_when_leaves_appear_and_stop(method, tmp_path):
    values = sales(62, leaves=8)
    then = long_table(values[:7, :48], end="2023-10-01")
    result = reconciled(then, levels=CROSSED, method=method, temporal="quarter", paths=2)
    result.save(tmp_path / "run")
    loaded = manycast.load(tmp_path / "run", plugins=[PEAK])
    for name in ("forecast", "temporal", "paths", "series", "backtest"):
        pd.testing.assert_frame_equal(getattr(loaded, name), getattr(result, name))
    pd.testing.assert_frame_equal(loaded.scores("level"), result.scores("level"))
    pd.testing.assert_frame_equal(loaded.predict(then), result.forecast)

    values[6, 48:], values[7, :-3] = np.nan, np.nan
    planned = pd.DataFrame([("a", "z", "1", pd.Timestamp("2025-01-01"))], columns=[*KEYS, "date"])
    now = pd.concat([long_table(values, [*LEAVES, ("c", "x", "1")]), planned])
    prediction = loaded.predict_in_full(now)
    assert_coherent(prediction.forecast)
    assert_coherent(prediction.paths, ["path1"])
    assert_coherent(prediction.temporal)
    status = prediction.series.set_index(KEYS)["status"]
    assert list(status[[("b", "y", "1"), ("c", "x", "1"), ("a", "z", "1")]]) == [
        "stopped",
        "new",
        "new",
    ]
    assert at(prediction.series, "state/shop", "status", state="b", shop="y") == "stopped"
    assert not len(at(prediction.forecast, "state/shop", state="b", shop="y"))
    expected = np.delete(values, 6, axis=0)[:, -3:].mean(axis=1).sum() + values[:6].mean()
    np.testing.assert_allclose(at(prediction.forecast, "total"), expected, rtol=0.12)


def test_paths_agree_with_the_quantiles_and_the_mean():
    result = reconciled(FRAME, "mean", paths=2_000)
    paths, forecast = result.paths.filter(like="path").to_numpy(), result.forecast
    width = (forecast["q0.9"] - forecast["q0.1"]).to_numpy()
    found = np.vstack([paths.mean(axis=1), np.quantile(paths, [0.1, 0.5, 0.9], axis=1)])
    assert (np.abs(found - forecast[["mean", *QUANTILES]].to_numpy().T) < 0.07 * width).all()
    with pytest.raises(InputError, match="Ask for at most"):
        reconciled(FRAME, horizon=2_000, paths=10_000)


@pytest.mark.parametrize("levels", [[0.5], [0.9], [0.9, 0.99]])
def test_any_quantile_levels_will_do(levels):
    values = 100 + np.random.default_rng(0).normal(0, 5, (7, 300))
    forecast = reconciled(long_table(values), "mean", spec={"quantiles": levels}).forecast
    expected = 700 + (levels[0] == 0.9) * 1.28 * 5 * np.sqrt(7)
    np.testing.assert_allclose(at(forecast, "total", f"q{levels[0]}"), expected, atol=4)


@pytest.mark.parametrize(
    "backtest", [{"gap": 2}, {"mode": "sliding", "window": 30}, {"mode": "no-refit"}]
)
def test_every_kind_of_backtest_scores_the_true_totals(backtest):
    values = sales(130)
    result = reconciled(
        long_table(values), folds=9, temporal="quarter", spec={"backtest": backtest}
    )
    folds = result.backtest.query("model == 'm (reconciled)'")
    np.testing.assert_allclose(at(folds, "total", "actual"), values.sum(axis=0)[-36:])
    assert_coherent(result.forecast)


def test_out_of_time_the_forecast_still_adds_up():
    result = reconciled(FRAME, "statsforecast.AutoARIMA", spec={"time_limit": 0.01})
    assert_coherent(result.forecast)
    assert noted(result, "Totals: m did not finish in time")


def test_the_commands_write_every_table(cli, tmp_path):
    frame = FRAME.assign(item=FRAME["item"].astype(int))
    frame.to_parquet(tmp_path / "sales.parquet")
    frame.to_csv(tmp_path / "sales.csv", index=False)
    how = {"levels": NESTED, "temporal": "quarter", "paths": 2}
    entry = spec("drift", folds=1, data={"id": KEYS, "path": "sales.parquet"}, reconcile=how)
    (tmp_path / "spec.yaml").write_text(json.dumps(entry))
    assert "7 series and 7 totals" in cli("check", "spec.yaml").out
    assert "state/shop by quarter" in cli("backtest", "spec.yaml").out
    assert cli("run", "spec.yaml", "--out", "run").status == 0
    outputs = ["--out", "f.csv", "--temporal", "t.csv", "--paths", "p.parquet"]
    assert cli("predict", "run", "--data", "sales.csv", *outputs).status == 0
    assert (tmp_path / "f.csv").read_text() == (tmp_path / "run/forecast.csv").read_text()
    assert (tmp_path / "t.csv").read_text() == (tmp_path / "run/temporal.csv").read_text()
    assert_coherent(pd.read_parquet(tmp_path / "p.parquet"), ["path1"])
    (tmp_path / "run/model/reconciler/learned.npz").write_bytes(b"")
    assert "the reconciler are not as" in cli("predict", "run", "--data", "sales.csv", *outputs).err


def test_the_note_on_the_backtest_judges_the_forecast_that_is_delivered():
    # Only the total's forecast is bad, and sharing it out spoils the leaves'.
    def forecast(history, future, task):
        level = history.mean(history.values) * (3 if "level" in history.keys else 1)
        return np.repeat(level[:, None], future.horizon, axis=1)

    keys = {"reconcile": {"levels": [[]], "method": "top_down"}, "metric": "mae"}
    result = run(FRAME, "custom", 4, 3, {"id": KEYS}, plugins=[direct(forecast)], **keys)
    assert result.leaderboard["model"][0] == "m"
    assert noted(result, "m (reconciled) does not beat seasonal_naive")


def test_a_run_says_truly_whether_its_scores_hold_the_totals():
    assert "Totals are not in these scores" in str(reconciled(FRAME))
    released = Path(__file__).parents[2] / "core/saved_runs/format1-hierarchy/run"
    assert "These scores pool the totals" in str(manycast.load(released))
