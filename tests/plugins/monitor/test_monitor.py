import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import false_discovery_control

import manycast
import support
from manycast import InputError
from manycast_monitor.align import Outcome
from manycast_monitor.drift import discoveries, weigh

DAYS = pd.date_range("2024-01-01", periods=140)
CUT = DAYS[119]


def shops(count=12, seed=0):
    noise = np.random.default_rng(seed).normal(0, 5, (count, len(DAYS)))
    return support.table({f"s{i}": 100 + row for i, row in enumerate(noise)}, "D", DAYS[-1])


def fit(frame, time="date", cut=CUT, **keys):
    return support.run(frame[frame[time] <= cut], "mean", **{"horizon": 10, "folds": 3} | keys)


def shifted(frame, by, ids=None):
    chosen = (frame["date"] > CUT) & (frame["id"].isin(ids) if ids else True)
    return frame.assign(y=frame["y"] + by * chosen)


def statuses(result):
    return {
        name: one
        for name, one in zip(result.series["id"], result.series["status"], strict=True)
        if one != "ok"
    }


@pytest.fixture(scope="module")
def frame():
    return shops()


@pytest.fixture(scope="module")
def run(frame):
    return fit(frame)


def test_a_part_of_the_horizon_is_scored_as_by_hand(run, frame):
    result = run.monitor(frame[frame["date"] <= DAYS[123]])
    both = run.forecast.merge(frame[frame["date"] <= DAYS[123]])
    mae = (both["y"] - both["mean"]).abs().mean()
    folds = run.backtest.query("model == 'm' and step <= 4")
    naive = both.merge(frame.assign(date=frame["date"] + pd.Timedelta(days=7)), on=["id", "date"])
    assert_allclose(
        [result.scores[key] for key in ("points", "mae", "against_backtest", "against_naive")],
        [
            48,
            mae,
            mae / (folds["actual"] - folds["mean"]).abs().mean(),
            mae / (naive["y_x"] - naive["y_y"]).abs().mean(),
        ],
    )
    assert list(result.points["outside"] == "above") == list(both["y"] > both["q0.9"])
    assert list(result.points["outside"] == "below") == list(both["y"] < both["q0.1"])
    assert result.advice == "keep"


def test_a_used_up_horizon_calls_for_predicting_and_a_shift_for_retraining(run, frame):
    assert run.monitor(frame).advice == "predict"
    assert run.monitor(shifted(frame, 10)).advice == "retrain"


def test_drifting_series_are_named_and_a_lone_spike_is_not_one(run, frame):
    changed = shifted(shifted(frame, 20, ["s1"]), -20, ["s2"])
    changed.loc[(changed["id"] == "s3") & (changed["date"] == DAYS[122]), "y"] += 500
    changed = shifted(changed, 20 * (-1) ** np.arange(len(frame)), ["s4"])
    assert statuses(run.monitor(changed)) == {
        "s1": "forecast too low",
        "s2": "forecast too high",
        "s4": "larger errors",
    }


def test_new_rows_alone_score_as_the_whole_table_does(run, frame):
    alone = run.monitor(frame[frame["date"] > CUT])
    pd.testing.assert_frame_equal(alone.series, run.monitor(frame).series)


@pytest.mark.parametrize(("day", "points"), [(120, 12), (119, 0)])
def test_one_date_is_too_early_to_judge(run, frame, day, points):
    result = run.monitor(frame[frame["date"] == DAYS[day]])
    assert (result.advice, result.scores["points"]) == ("wait", points)
    assert set(result.series["status"]) == {"too few actuals"}


def test_new_vanished_and_revised_series_are_noticed(run, frame):
    changed = frame[frame["date"] <= DAYS[124]].replace({"id": {"s0": "fresh"}})
    changed = changed[(changed["id"] != "s1") | (changed["date"] <= CUT)].copy()
    changed.loc[(changed["id"] == "s2") & (changed["date"] == DAYS[100]), "y"] += 1
    result = run.monitor(changed)
    assert statuses(result) == {"s0": "vanished", "s1": "vanished", "fresh": "new"}
    assert list(result.series.query("revised")["id"]) == ["s2"]
    assert result.advice == "predict"


def test_totals_are_summed_from_the_leaves_also_for_a_later_file(frame, tmp_path):
    frame = frame.assign(region=np.where(frame["id"] < "s4", "north", "south"))
    run = fit(frame, data={"static": ["region"]}, reconcile={"levels": [[], ["region"]]})
    run.predict(frame[frame["date"] <= DAYS[129]]).to_csv(tmp_path / "later.csv", index=False)
    for forecast, days in ((None, DAYS[120:130]), (tmp_path / "later.csv", DAYS[130:])):
        result, rows = run.monitor(frame, forecast), frame[frame["date"].isin(days)]
        for level, by in (("total", ["date"]), ("region", ["region", "date"])):
            summed = result.points[result.points["level"] == level]["actual"]
            assert_allclose(summed, rows.groupby(by)["y"].sum())
        assert result.series[["backtest_mae", "naive_mae"]].notna().all(axis=None)
        assert result.scores["points"] == 120


def test_absent_rows_of_sparse_counts_are_zeros():
    counts = np.random.default_rng(0).poisson(0.15, (40, len(DAYS)))
    frame = support.table(dict(enumerate(counts)), "D", DAYS[-1])
    sales = frame[frame["y"] > 0]
    result = fit(sales, data={"gaps": "zero"}).monitor(sales[sales["date"] > CUT])
    assert_allclose(result.points["actual"], counts[:, 120:130].ravel())
    assert statuses(result) == {}


@pytest.mark.parametrize(
    "times",
    [
        np.arange(140) * 5,
        pd.date_range("2024-03-26", periods=140, freq="h", tz="Europe/Oslo"),
        pd.period_range("2010-01", periods=140, freq="M"),
        DAYS.strftime("%Y-%m-%d"),
    ],
)
def test_one_series_with_no_id_backtest_or_interval(times):
    frame = pd.DataFrame({"date": times, "y": support.seasonal(140, swing=0)})
    run = fit(frame, cut=times[119], data={"id": []}, folds=0, quantiles=[0.5])
    result = run.monitor(frame)
    assert_allclose(result.points["actual"], frame["y"][120:130])
    assert result.advice == "predict"
    assert run.monitor(frame[120:].assign(y=120.5)).retrain


def test_ids_named_like_our_columns_are_kept(frame):
    frame = frame.rename(columns={"id": "status"}).assign(step=1, actual="x")
    result = fit(frame, data={"id": ["status", "step", "actual"]}).monitor(frame)
    assert set(result.series["_status"]) == {"ok"}
    assert result.series["backtest_mae"].notna().all()


def test_random_walks_that_move_together_seldom_raise_an_alarm():
    def naive(walks, origin):
        mean = np.repeat(walks[:, origin - 1 : origin], 10, axis=1)
        reach = 1.2816 * np.sqrt(5 * np.arange(1, 11))
        return np.stack([walks[:, origin : origin + 10], mean, mean - reach, mean + reach])

    alarms = []
    for seed in range(400):
        steps = np.random.default_rng(seed).normal(size=(21, 130))
        walks = 100 + (2 * steps[0] + steps[1:]).cumsum(axis=1)
        folds = Outcome(*np.stack([naive(walks, origin) for origin in (90, 100, 110)], axis=1))
        now, leaves = Outcome(*naive(walks, 120)), np.ones(20, bool)
        evidence = weigh(now, folds, walks[:, :120], leaves, 7, (0.1, 0.9))
        alarms.append(discoveries(evidence.either, 0.05).any() or evidence.overall <= 0.025)
    assert np.mean(alarms) <= 0.05


def test_the_choice_of_series_is_benjamini_and_hochbergs():
    p = np.random.default_rng(0).uniform(size=200) ** 3
    assert list(discoveries(np.append(p, np.nan), 0.05)) == [
        *(false_discovery_control(p) <= 0.05),
        False,
    ]


def test_bad_input_is_refused(run, frame):
    with pytest.raises(InputError, match="none of its series"):
        run.monitor(frame.assign(id=frame["id"] + "x"))
    with pytest.raises(InputError, match="no column 'mean'"):
        run.monitor(frame, frame)
    with pytest.raises(InputError, match="10 rows for each series"):
        run.monitor(frame, run.forecast[1:])
    with pytest.raises(InputError, match="got 5"):
        run.monitor(frame, false_alarms=5)


def test_the_command_writes_tables_and_tells_a_scheduler(run, frame, cli, capsys):
    run.save("run")
    frame.to_csv("fine.csv", index=False)
    shifted(frame, 20).to_csv("shifted.csv", index=False)
    done = cli("monitor", "run", "--data", "fine.csv", "--out", "s.csv", "--fail-on-retrain")
    assert (done.status, done.out[:13]) == (0, "Predict again")
    assert_allclose(pd.read_csv("s.csv")["mae"], manycast.load("run").monitor(frame).series["mae"])
    assert cli("monitor", "run", "--data", "shifted.csv").status == 0
    assert cli("monitor", "run", "--data", "fine.csv", "--points", "fine.csv").status == 2
    with pytest.raises(SystemExit, match="3"):
        cli("monitor", "run", "--data", "shifted.csv", "--fail-on-retrain")
    assert capsys.readouterr().out.startswith("Retrain.")
