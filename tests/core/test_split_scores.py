"""Scores by step and by series, against the backtest table, and in a saved run."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import manycast
from manycast import Evaluator, InputError
from support import monthly, plugin, run, seasonal, table


@pytest.fixture(scope="module")
def result():
    series = {"a": seasonal(50), "b": [1.0, 2.0], "c": seasonal(45, 1), "d": seasonal(12, 2)}
    series["a"][-3] = np.nan
    whole = plugin(evaluators={"whole": Evaluator(lambda outcomes, forecast: 1.0)})
    return run(table(series), "drift", 4, folds=3, backtest={"gap": 1}, plugins=[whole])


@pytest.mark.parametrize(("by", "column"), [("step", "step"), ("series", "id")])
def test_a_split_score_is_that_of_its_own_points(result, by, column):
    rows = result.backtest.dropna().eval("miss = abs(actual - `q0.5`)")
    groups = rows.groupby(["model", column])
    expected = pd.DataFrame({"mae": groups["miss"].mean()})
    expected["rmse"] = groups["miss"].agg(lambda miss: np.sqrt((miss**2).mean()))
    expected["wape"] = groups["miss"].sum() / groups["actual"].sum()
    found = result.scores(by).set_index(["model", column]).sort_index()
    pd.testing.assert_frame_equal(found[list(expected)], expected)
    assert ("rmsse" in found) == (by == "series")
    assert "whole" in result.leaderboard
    assert "whole" not in found


@pytest.mark.parametrize("folds", [0, 2])
def test_they_are_saved_with_the_run(folds, tmp_path):
    result = run(monthly(), folds=folds)
    result.save(tmp_path / "run")
    for by, count in {"step": 6, "series": 4}.items():
        loaded = manycast.load(tmp_path / "run").scores(by)
        pd.testing.assert_frame_equal(loaded, result.scores(by))
        assert len(pd.read_csv(tmp_path / f"run/scores_by_{by}.csv")) == (2 * count if folds else 0)


def test_a_wrong_split_and_a_run_saved_without_them_say_so(result):
    with pytest.raises(InputError, match="'series' or 'level'; got 'fold'"):
        result.scores("fold")
    old = manycast.load(Path(__file__).parent / "saved_runs/format1/run")
    assert old.paths is None
    with pytest.raises(InputError, match="saved without scores by step"):
        old.scores("step")


def test_a_metric_that_the_data_leaves_undefined_is_named_on_the_leaderboard():
    board = run(table({"a": np.zeros(30)}), folds=1, metric="wape").leaderboard
    assert board["note"].str.contains("wape is undefined on these folds").all()
