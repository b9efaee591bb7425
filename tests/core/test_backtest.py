import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import manycast
from manycast import Capabilities, Fitted, Forecast, Model
from support import monthly, noted, plugin, run, spec, table

COUNTING = table({"a": np.arange(1.0, 41)})


class FirstAndLast(Model):
    """Forecasts the first and last values fitted on, then those that it predicts from."""

    def capabilities(self, task):
        return Capabilities(scope="global")

    def fit(self, history, task):
        return Ends(history.values[[0, -1]])

    def load(self, folder, task):
        return Ends(np.load(folder / "ends.npy"))


class Ends(Fitted):
    def __init__(self, ends):
        self.ends = ends

    def predict(self, history, future):
        return Forecast(np.resize([*self.ends, *history.values[[0, -1]]], (1, future.horizon)))

    def save(self, folder):
        np.save(folder / "ends.npy", self.ends)


def windows(**backtest):
    ends = plugin(models={"ends": FirstAndLast})
    result = run(
        COUNTING, "ends", 4, folds=3, data={"seasons": 1}, backtest=backtest, plugins=[ends]
    )
    folds = result.backtest.query("model == 'm'")["mean"].to_numpy().reshape(3, 4)
    return [*folds.tolist(), result.forecast["mean"].tolist()]


def test_expanding_folds_refit_on_all_that_came_before():
    assert windows() == [[1, 28, 1, 28], [1, 32, 1, 32], [1, 36, 1, 36], [1, 40, 1, 40]]


def test_sliding_folds_and_the_final_fit_see_one_window():
    assert windows(mode="sliding") == [[1, 28] * 2, [5, 32] * 2, [9, 36] * 2, [13, 40] * 2]
    assert windows(mode="sliding", window=10, step=1) == [
        [25, 34] * 2,
        [26, 35] * 2,
        [27, 36] * 2,
        [31, 40] * 2,
    ]


def test_no_refit_folds_predict_from_newer_history_with_the_first_fit():
    assert windows(mode="no-refit") == [
        [1, 28, 1, 28],
        [1, 28, 1, 32],
        [1, 28, 1, 36],
        [1, 40, 1, 40],
    ]


def test_a_gap_is_forecast_through_and_neither_scored_nor_delivered():
    result = run(COUNTING, "naive", 2, folds=2, backtest={"gap": 3, "step": 1})
    rows = result.backtest.query("model == 'm'")
    assert rows[["step", "mean", "actual"]].to_numpy().tolist() == [
        [4, 34, 38],
        [5, 34, 39],
        [4, 35, 39],
        [5, 35, 40],
    ]
    assert result.leaderboard.set_index("model").loc["m", "mae"] == 4.5
    assert list(result.forecast["date"].astype(str)) == ["2025-04-01", "2025-05-01"]


def test_no_folds_means_no_scores():
    result = run(monthly(), folds=0)
    assert result.backtest.empty
    assert set(result.leaderboard["model"]) == {"m", "seasonal_naive"}
    assert result.leaderboard["mase"].isna().all()


def test_folds_with_no_room_are_dropped_and_counted():
    result = run(monthly(2, 18), horizon=6, folds=5)
    assert set(result.backtest["fold"]) == {1, 2}
    assert noted(result, "3 of 5 folds")


def test_own_origins_are_cut_from_each_series_end():
    frame = pd.concat([COUNTING, table({"b": np.arange(101.0, 121)}, end="2001-05-01")])
    rows = run(frame, "naive", 2, folds=1, data={"origin": "own"}).backtest.query("model == 'm'")
    assert rows[["mean", "actual"]].to_numpy().tolist() == [
        [38, 39],
        [38, 40],
        [118, 119],
        [118, 120],
    ]


def test_a_backtest_alone_needs_no_future_rows_and_scores_alike():
    frame = monthly().assign(price=lambda rows: np.cos(rows.index))
    content = spec("mean", folds=2, data={"known": "price"})
    future = table({f"s{i}": np.zeros(6) for i in range(4)}, end="2025-06-01").assign(price=1.0)
    alone, full = (
        manycast.backtest(content, frame),
        manycast.run(content, frame, future).leaderboard,
    )
    pd.testing.assert_frame_equal(alone.drop(columns="seconds"), full.drop(columns="seconds"))


EVERYTHING = {
    "ets": {"use": "statsforecast.AutoETS", "model": "ZNN"},
    "croston": "statsforecast.CrostonClassic",
    "trees": {"use": "lightgbm", "trees": 10, "base": "recent", "calibrate": True},
    "inner": {"use": "ensemble", "members": ["ets", "croston", "seasonal_naive"]},
    "outer": {"use": "ensemble", "members": ["inner", "trees"], "calibrate": True},
}


@settings(max_examples=8)
@given(
    seed=st.integers(0, 10**6),
    mode=st.sampled_from(["expanding", "sliding", "no-refit"]),
    step=st.integers(1, 5),
    gap=st.integers(0, 2),
    fold=st.integers(1, 3),
)
def test_nothing_after_a_folds_origin_changes_its_forecast(seed, mode, step, gap, fold):
    rng = np.random.default_rng(seed)
    frame = table(
        {
            "counts": rng.poisson(0.7, 50),
            "walk": 9 + rng.normal(size=44).cumsum(),
            "young": rng.random(14),
        },
        "D",
    )
    frame = frame.assign(
        past=frame["y"], kind=rng.choice(["m", "n"], len(frame)), known=rng.random(len(frame))
    )
    frame.loc[rng.choice(40, 3), "y"] = np.nan
    future = table(
        dict.fromkeys(["counts", "walk", "young"], np.zeros(6)), "D", "2024-12-07"
    ).assign(known=0.5)

    def forecasts(rows):
        data = {"known": "known", "past": ["past", "kind"]}
        backtest = {"mode": mode, "step": step, "gap": gap}
        result = run(rows, EVERYTHING, 4, 3, data, future=future, backtest=backtest)
        return result.backtest[result.backtest["fold"] == fold].reset_index(drop=True)

    before = forecasts(frame)
    changed, later = frame.copy(), frame["date"] > before["origin"][0]
    changed.loc[later, ["y", "past"]] = rng.normal(0, 1e6, (later.sum(), 2))
    changed.loc[later, "kind"] = "a new label"
    changed.loc[frame["date"] > before["date"].max(), "known"] = -50.0
    after = forecasts(changed)
    assert not before.pop("actual").equals(after.pop("actual"))
    pd.testing.assert_frame_equal(before, after, check_exact=True)


@pytest.mark.parametrize("mode", ["expanding", "no-refit"])
def test_all_models_are_scored_on_the_same_points(mode):
    frame = pd.concat([monthly(3), table({"young": np.arange(16.0)})])
    rows = run(
        frame, {"a": "statsforecast.AutoTheta", "b": "linear"}, folds=3, backtest={"mode": mode}
    ).backtest
    assert rows.groupby(["id", "fold", "date"])["mean"].count().eq(3).all()


def test_a_default_window_holds_three_seasons_and_a_silent_series_keeps_its_own_level():
    result = run(monthly(1, 48), "seasonal_naive", 12, folds=3, backtest={"mode": "sliding"})
    assert noted(result, "last 36 steps")
    frame = table({"a": [100.0] * 20 + [np.nan] * 6, "b": np.full(26, 5000.0)})
    forecast = run(frame, backtest={"mode": "sliding", "window": 5}).forecast
    assert set(forecast["mean"]) == {100, 5000}


def test_a_scale_of_rounding_errors_does_not_swamp_the_scores():
    frame = pd.concat(
        [monthly(), table({"flat": [0.3] * 30 + [0.1 + 0.2] + [0.3] * 25 + [0.4] * 4})]
    )
    scores = run(frame, folds=1).leaderboard["mase"]
    np.testing.assert_allclose(scores, run(monthly(), folds=1).leaderboard["mase"])
