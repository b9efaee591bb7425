"""A blend is made of the members that work."""

import numpy as np
import pandas as pd
import pytest

import manycast
from manycast import InputError, ModelError
from manycast_smoothing.model import Smoothing
from support import direct, monthly, noted, run

WORKING = {"d": "drift", "s": {"use": "seasonal_naive", "season": 12}}
FRAME = monthly(4, 40)


def blend(*others, **options):
    members = WORKING | dict.fromkeys(others, "custom")
    return members | {"blend": {"use": "ensemble", "members": list(members), **options}}


def failing(when, error=ArithmeticError):
    """A plugin whose model fails on histories whose length `when` picks."""

    def forecast(history, future, task):
        if when(history.lengths.max()):
            raise error("singular")
        return history.last(12)[:, : future.horizon]

    return [direct(forecast)]


@pytest.mark.parametrize("keys", [{}, {"reconcile": {"levels": [[]]}}], ids=["plain", "reconciled"])
@pytest.mark.parametrize("when", [lambda n: True, lambda n: n == 40], ids=["always", "at the end"])
def test_the_blend_is_that_of_the_others_and_is_saved_so(when, keys, tmp_path):
    result = run(FRAME, blend("x", calibrate=True), folds=2, plugins=failing(when), **keys)
    expected = run(FRAME, blend(calibrate=True), folds=2, **keys)
    pd.testing.assert_frame_equal(result.forecast, expected.forecast)
    assert result.weights == expected.weights
    assert noted(result, "x failed on every series", "singular", "blend is made without it")
    assert noted(result, "Totals: x failed") == bool(keys)
    result.save(tmp_path / "run")
    pd.testing.assert_frame_equal(manycast.load(tmp_path / "run").predict(FRAME), result.forecast)


@pytest.mark.parametrize("mode", ["expanding", "no-refit"])
def test_in_a_fold_the_blend_does_without_it(mode):
    plugins, backtest = failing(lambda n: n == 28), {"mode": mode}
    result = run(FRAME, blend("x"), folds=2, plugins=plugins, backtest=backtest)
    means = result.backtest.query("fold == 1").groupby("model")["mean"].agg(list).map(np.array)
    np.testing.assert_allclose(means["blend"], (means["d"] + means["s"]) / 2)
    assert noted(result, "x failed on every series in 1 fold")
    assert "failed on every series in 1 fold" in result.leaderboard.set_index("model").note["x"]
    assert result.weights["blend"]["x"] > 0.1


def test_a_member_that_no_fold_could_judge_leaves_the_others_their_weights():
    result = run(FRAME, blend("x"), folds=2, plugins=failing(lambda n: n < 40))
    alone = run(FRAME, blend(), folds=2).weights["blend"]
    expected = {name: 2 / 3 * weight for name, weight in alone.items()} | {"x": 1 / 3}
    assert result.weights["blend"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("weights", "others"), [([1, 3, 4], [1, 3]), ([0, 0, 1], [1, 1]), ("median", "median")]
)
def test_at_predict_the_others_share_its_weight(weights, others):
    result = run(FRAME, blend("x", weights=weights), plugins=failing(lambda n: n > 40))
    newer = result.predict_in_full(monthly(4, 41))
    expected = run(monthly(4, 41), blend(weights=others)).forecast
    pd.testing.assert_frame_equal(newer.forecast, expected)
    assert noted(newer, "x failed on every series")
    assert not noted(newer, "used seasonal_naive")


def test_a_failure_is_not_blamed_on_the_time_limit():
    plugins = [direct(lambda *_: 1 / 0, vectorised=True, safe=True)]
    result = run(FRAME, blend("x"), folds=1, plugins=plugins, time_limit=600)
    assert noted(result, "x failed")
    assert not noted(result, "time_limit")
    assert result.leaderboard.set_index("model").note["x"] == "left out: failed"


def test_a_refusal_is_still_an_error_and_so_is_a_failure_outside_a_blend():
    with pytest.raises(InputError, match=r"models\.x failed on every series"):
        run(FRAME, blend("x"), plugins=failing(lambda n: True, InputError))
    models = {"x": "custom", "paths": {"use": "bootstrap", "member": "x"}}
    with pytest.raises(ModelError, match=r"models\.x failed on every series"):
        run(FRAME, models, plugins=failing(lambda n: True))


@pytest.mark.parametrize("series", [1, 6], ids=["no other member", "with trees"])
def test_the_default_delivers_without_smoothing(series, monkeypatch, tmp_path):
    monkeypatch.setattr(Smoothing, "forecast", lambda *_: 1 / 0)
    frame = monthly(series, 40)
    result = manycast.run({"horizon": 6, "executor": {"workers": 0}}, frame)
    naive = run(frame, "seasonal_naive").forecast
    np.testing.assert_allclose(result.forecast["mean"], naive["mean"], atol=8)
    assert noted(result, "ets", "ZeroDivisionError")
    result.save(tmp_path / "run")
    pd.testing.assert_frame_equal(manycast.load(tmp_path / "run").predict(frame), result.forecast)
