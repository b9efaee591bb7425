"""Which steps are delivered: after a gap, and from a saved run that is asked for fewer."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import manycast
from manycast import InputError
from support import direct, monthly, of, run, spec, table

HOURS = pd.date_range(end="2024-11-19 09:00", periods=600, freq="h")
TOMORROW = pd.date_range("2024-11-20", periods=24, freq="h")
DAY_AHEAD = {"gap": 14, "step": 24}


def loads():
    """Two meters whose load is their hour, less ten times a price that is planned for tomorrow."""
    rng, times = np.random.default_rng(0), HOURS.append(TOMORROW)
    frame = pd.concat(pd.DataFrame({"id": name, "date": times}) for name in "ab")
    frame["price"] = rng.uniform(1, 2, len(frame))
    truth = 100 + frame["date"].dt.hour - 10 * frame["price"]
    noisy = truth + rng.normal(0, 0.05, len(frame))
    return frame.assign(y=noisy.where(frame["date"] <= HOURS[-1]), truth=truth)


@pytest.mark.parametrize("model", ["seasonal_naive", "smoothing", "linear"])
def test_a_day_ahead_run_scores_and_delivers_the_same_hours(model, tmp_path):
    frame = loads()
    result = run(frame, model, 24, 3, {"known": "price"}, backtest=DAY_AHEAD)
    expected = frame[frame["date"] > HOURS[-1]]
    assert list(result.forecast["date"]) == list(expected["date"])
    assert_allclose(result.forecast["mean"], expected["truth"], atol=1.5)
    assert set(result.backtest["origin"].dt.hour) == {9}
    assert list(result.backtest["date"].dt.hour[:24]) == list(range(24))
    result.save(tmp_path / "run")
    pd.testing.assert_frame_equal(manycast.load(tmp_path / "run").predict(frame), result.forecast)


def test_origins_keep_the_presents_weekday_where_the_step_is_whole_weeks():
    result = run(table({"a": np.arange(70.0)}, "D"), "naive", 10, 3, backtest={"step": 7})
    assert set(result.backtest["origin"].dt.day_name()) == {pd.Timestamp("2024-12-01").day_name()}


def test_weights_are_learned_from_the_delivered_steps_alone():
    def wrong_early(history, future, task):
        return history.last(1) + np.array([-50, -50, -50, 4])

    models = {"late": "custom", "early": "naive"}
    models["m"] = {"use": "ensemble", "members": list(models)}
    frame, plugins = table({"a": np.arange(100.0, 160)}), [direct(wrong_early)]
    result = run(frame, models, 1, 8, backtest={"gap": 3}, plugins=plugins)
    assert result.weights["m"]["late"] > 0.9


def test_what_is_asked_of_a_run_with_a_gap_is_about_the_delivered_hours():
    frame = loads()
    keys = {"backtest": DAY_AHEAD, "reconcile": {"levels": [[]], "paths": 20}}
    scenarios = {"dear": {"add": {"price": 0.5}, "from": "2024-11-20 12:00"}}
    result = run(frame, "smoothing", 24, 2, {"known": "price"}, scenarios=scenarios, **keys)
    assert list(result.paths["date"]) == list(TOMORROW) * 3
    dear = result.scenarios.query("scenario == 'dear'")
    assert_allclose(of(dear, "a", "change"), np.repeat([0, -5], 12), atol=0.2)
    explained = result.explain(frame, series="a", at="2024-11-20 05:00")
    assert explained.drivers["contribution"].sum() == pytest.approx(of(result.forecast, "a")[5])
    watched = result.monitor(frame.assign(y=frame["truth"]))
    assert list(watched.points["step"][:24]) == list(range(15, 39))
    assert watched.scores["mae"] < 0.5


def test_a_run_saved_before_gaps_were_delivered_predicts_from_the_next_step(tmp_path):
    frame = monthly(2)
    result = run(frame, "linear", 3, 1)
    result.save(tmp_path / "run")
    path = tmp_path / "run/model/manifest.json"
    manifest = json.loads(path.read_text())
    manifest["spec"]["backtest"]["gap"] = 2
    del manifest["gap"], manifest["checksum"]
    path.write_text(json.dumps(manifest))
    pd.testing.assert_frame_equal(manycast.load(tmp_path / "run").predict(frame), result.forecast)


@pytest.fixture
def saved(tmp_path):
    frame = loads()
    result = run(frame, "smoothing", 24, data={"known": "price"}, backtest=DAY_AHEAD)
    result.save(tmp_path / "run")
    frame[frame["date"] < TOMORROW[3]].to_csv(tmp_path / "t.csv", index=False)
    return result


@pytest.mark.parametrize("name", ["s.json", "s.yaml"])
def test_predict_gives_the_shorter_horizon_of_a_spec(saved, cli, tmp_path, name):
    (tmp_path / name).write_text(json.dumps(spec(horizon=3, data={"path": "t.csv"})))
    done = cli("predict", "run", "--data", name, "--out", "f.csv")
    assert "2 series" in done.out, done.err
    expected = saved.forecast[saved.forecast["date"] < TOMORROW[3]]
    assert_allclose(pd.read_csv(tmp_path / "f.csv")["mean"], expected["mean"])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"horizon": 0}, "horizon: must be greater"),
        ({"quantiles": [0.95]}, "quantiles: the run was fitted with"),
        ({"backtest": {"gap": 2}}, "backtest.gap: the run was fitted with 14, not 2"),
        ({"data": {"target": "truth"}}, "data.target: the run was fitted with 'y'"),
        ({"data": {"known": ["price", "truth"]}}, "data.known: the run was fitted with"),
    ],
)
def test_predict_refuses_a_spec_that_needs_another_fit(saved, cli, tmp_path, keys, message):
    data = {"path": "t.csv"} | keys.get("data", {})
    (tmp_path / "s.yaml").write_text(json.dumps({"horizon": 3} | keys | {"data": data}))
    done = cli("predict", "run", "--data", "s.yaml", "--out", "f.csv")
    assert done.status == 2
    assert message in done.err


def test_a_table_in_json_is_still_a_table(tmp_path):
    frame = monthly(2)
    frame.to_json(tmp_path / "t.json", orient="records", date_format="iso")
    result = run(frame)
    assert_allclose(result.predict(tmp_path / "t.json")["mean"], result.forecast["mean"])


def test_a_question_about_a_newer_table_can_be_answered_without_a_new_run(tmp_path):
    frame = table({"a": np.full(60, 4.0), "b": np.full(60, 4.0)}, "D")
    result, sparse = run(frame, "mean", 2), frame[(frame["id"] == "a") | (frame.index % 2 == 0)]
    with pytest.raises(InputError, match=r"`gaps: zero`.*pass it to `predict`"):
        result.predict(sparse)
    assert_allclose(of(result.predict(sparse, gaps="zero"), "b"), 2)
    sparse.to_csv(tmp_path / "t.csv", index=False)
    asked = {"horizon": 2, "data": {"path": "t.csv", "gaps": "missing"}}
    (tmp_path / "s.yaml").write_text(json.dumps(asked))
    assert_allclose(of(result.predict(tmp_path / "s.yaml"), "b"), 4)
    with pytest.raises(InputError, match=r"no key 'gap'\. Did you mean 'gaps'"):
        result.predict(sparse, gap="zero")


def test_a_shorter_horizon_has_only_the_periods_that_it_finishes():
    frame = monthly(2)
    result = run(frame, "smoothing", 6, reconcile={"temporal": "quarter"})
    shorter = result.predict_in_full(frame, horizon=4).temporal
    assert list(shorter["date"].astype(str)) == ["2025-01-01"] * 2
    assert len(result.temporal) == 4


@pytest.mark.parametrize(("freq", "horizon"), [("MS", 12), ("W", 13), ("D", 5)])
def test_a_gap_does_not_cost_the_newest_values_their_test(freq, horizon):
    frame = pd.DataFrame({"date": pd.date_range("2015-01-01", periods=120, freq=freq)})
    spec = {"horizon": horizon, "models": {"last": "naive"}, "backtest": {"gap": 1}}
    scored = manycast.run(spec, frame.assign(y=np.arange(120.0))).backtest
    assert scored["date"].max() == frame["date"].max()
