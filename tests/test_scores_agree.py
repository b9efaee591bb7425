"""A score has one definition, wherever it is shown."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from manycast_report.page import report
from support import BottomUp, needs, plugin, run, table

DAYS = pd.date_range("2024-01-01", periods=100)
SEEN = DAYS[-6]
RECONCILERS = {
    "none": None,
    "hierarchy": {"levels": [[], ["region"]]},
    "plugin": {"use": "sum", "label": "all"},
}


@pytest.fixture(scope="module")
def frame():
    """Skewed, so that means and medians differ, and of very different sizes."""
    rng = np.random.default_rng(0)
    series = {f"s{i}": 3**i * rng.lognormal(0, 0.6, len(DAYS)) for i in range(6)}
    frame = table(series, "D", DAYS[-1])
    return frame.assign(region=np.where(frame["id"] < "s3", "north", "south"))


def fit(frame, reconcile, **keys):
    return run(
        frame[frame["date"] <= SEEN],
        {"use": "mean", "transforms": ["log"]},
        5,
        3,
        {"static": ["region"] if reconcile is RECONCILERS["hierarchy"] else []},
        plugins=[plugin(reconcilers={"sum": BottomUp})],
        reconcile=reconcile,
        **keys,
    )


@pytest.fixture(scope="module", params=RECONCILERS)
def result(request, frame):
    return fit(frame, RECONCILERS[request.param])


def delivered(result, table):
    return table[table["model"] == ("m (reconciled)" if result.spec.reconcile else "m")]


def by_hand(rows, frame=None):
    """With the whole `frame`, also the scores that need each series' history."""
    actual, miss = rows["actual"], (rows["actual"] - rows["q0.5"]).abs()
    over = {level: actual - rows[f"q{level}"] for level in (0.1, 0.5, 0.9)}
    pinball = sum(2 * gap * (level - (gap < 0)) for level, gap in over.items()) / 3
    scores = {
        "mae": miss.mean(),
        "wape": miss.sum() / actual.sum(),
        "wql": pinball.sum() / actual.sum(),
        "mape": (miss / actual).mean(),
        "smape": (2 * miss / (actual + rows["q0.5"])).mean(),
        "rmse": np.sqrt(((actual - rows["mean"]) ** 2).mean()),
        "bias": rows["mean"].sum() / actual.sum() - 1,
        "coverage": actual.between(rows["q0.1"], rows["q0.9"]).mean(),
    }
    if frame is not None:
        changes = frame.pivot(index="date", columns="id", values="y").diff(7).abs()
        scales = changes.expanding().mean().stack()
        scale = scales[list(zip(rows["origin"], rows["id"], strict=True))].to_numpy()
        scores |= {"mase": (miss / scale).mean(), "sql": (pinball / scale).mean()}
    return pd.Series(scores)


def folds_of(result, frame):
    rows = delivered(result, result.backtest)
    return rows[rows["id"].isin(frame["id"])]


def test_the_tables_and_the_terminal_score_the_leaves(result, frame, tmp_path):
    rows = folds_of(result, frame)
    expected = by_hand(rows, frame)
    names = list(expected.index)
    result.save(tmp_path / "run")
    boards = [result.leaderboard, pd.read_csv(tmp_path / "run/leaderboard.csv")]
    if result.spec.reconcile:
        boards.append(result.scores("level").query("series == 6"))
    for board in boards:
        assert_allclose(delivered(result, board)[names], [expected])
    by_step = [by_hand(own, frame) for _, own in rows.groupby("step")]
    assert_allclose(delivered(result, result.scores("step"))[names], by_step)
    [line] = re.findall(r"(?m)^\* m.*", repr(result))
    shown = "{sql:.3f} +{mase:.3f} +{wape:.1%} .*{bias:.1%} +{coverage:.1%}".format(**expected)
    assert re.search(shown, line)


def test_each_series_and_total_is_scored_on_its_own_points(result):
    rows = delivered(result, result.backtest)
    keys = list(rows.columns[: list(rows).index("date")])
    expected = [by_hand(own) for _, own in rows.groupby(keys, dropna=False, sort=False)]
    found = delivered(result, result.scores("series"))[expected[0].index]
    assert_allclose(found.sort_values("mae"), pd.DataFrame(expected).sort_values("mae"))


def test_reconciling_leaves_the_other_rows_of_the_leaderboard_alone(frame):
    plain, other = (fit(frame, RECONCILERS[key]).leaderboard for key in ("none", "hierarchy"))
    plain = plain.set_index("model").drop(columns=["seconds", "note"])
    # Differences are from the delivered model, which is now the reconciled one.
    plain = plain.drop(columns=["difference", "difference_low", "difference_high"])
    pd.testing.assert_frame_equal(other.set_index("model").loc[plain.index, plain.columns], plain)


def test_the_report_gives_the_same_figures(result, frame):
    rows = folds_of(result, frame)
    expected = by_hand(rows)
    body = report(result).decode().partition("<main>")[2].partition("</main>")[0]
    text = " ".join(html.unescape(re.sub("<[^>]+>", " ", body)).split())
    assert f"Typically by {expected.wape:.1%} It missed by {expected.mae:.3g}" in text
    assert f"{expected.coverage:.0%} of actual values fell inside" in text
    shown = rf"\(used\) \S+ {expected.wape:.1%} {abs(expected.bias):.1%} too \w+ "
    assert re.search(f"{shown}{expected.coverage:.1%}", text)
    [drawn] = result.plot(chart="steps").select_traces({"name": "This forecast"})
    assert_allclose(drawn.y, [by_hand(own).wape for _, own in rows.groupby("step")])


@needs("manycast_mlflow")
def test_mlflow_gets_the_same_figures(result, frame):
    from manycast_mlflow.contents import metrics

    expected = by_hand(folds_of(result, frame), frame)
    assert_allclose(pd.Series(metrics(result))[expected.index], expected)


def test_monitor_scores_new_actuals_as_the_backtest_would(result, frame):
    rows = result.forecast.merge(frame[["id", "date", "y"]]).rename(columns={"y": "actual"})
    expected, found = by_hand(rows), result.monitor(frame)
    names = ["mae", "wape", "bias"]
    assert_allclose(pd.Series(found.scores)[names], expected[names])
    assert found.scores["outside"] == pytest.approx(1 - expected.coverage)
    assert f"({expected.wape:.1%} of the actual values)" in repr(found)
    assert "vanished" not in set(found.series["status"])
    each = pd.DataFrame([by_hand(own) for _, own in rows.groupby("id")])
    assert_allclose(found.series[["mae", "bias"]][:6], each[["mae", "bias"]])

    board = delivered(result, result.leaderboard)
    assert_allclose(found.scores["against_backtest"], expected.mae / board["mae"])
    before = delivered(result, result.scores("series"))["mae"].to_numpy()[:6]
    assert_allclose(found.series["backtest_mae"][:6], before)
    assert_allclose(found.scores["median_against_backtest"], np.median(each["mae"] / before))


def test_without_a_median_the_mean_stands_in_everywhere(frame):
    result = fit(frame, None, quantiles=[0.1, 0.9])
    rows = folds_of(result, frame)
    expected = by_hand(rows.assign(**{"q0.5": rows["mean"]})).wape
    assert_allclose(delivered(result, result.leaderboard)["wape"], expected)
    assert f"Typically by {expected:.1%}".encode() in report(result)
    rows = result.forecast.merge(frame)
    assert_allclose(result.monitor(frame).scores["mae"], (rows["y"] - rows["mean"]).abs().mean())
