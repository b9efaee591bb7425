"""`tune`: what it finds, what it may see, and what it keeps."""

from statistics import NormalDist

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import manycast
from manycast import Capabilities, DirectModel, Forecast, InputError, Options
from support import of, plugin, run, seasonal, spec, table

CALLS = []


class Shape(Options):
    tilt: float = 0


class Level(DirectModel):
    """A local model whose forecast is in plain sight."""

    level: float = 1
    window: int = 0
    shape: Shape = Shape()

    def capabilities(self, task):
        return Capabilities(any_scale=True)

    def check(self, history, task):
        if self.window > history.lengths.max():
            raise InputError("the window is longer than the history.")

    def forecast(self, history, future, task):
        CALLS.append(self)
        if self.level == 13:
            raise RuntimeError("unlucky")
        recent = history.last(self.window).mean(axis=1) if self.window else np.zeros(len(history))
        mean = recent + self.level + self.shape.tilt
        return Forecast(np.repeat(mean[:, None], future.horizon, axis=1))


PLUGINS = [plugin(models={"level": Level})]


def around(*levels, length=40):
    return table({f"s{i}": seasonal(length, i, level=x, swing=0) for i, x in enumerate(levels)})


def tuned(frame, space, trials=20, entry=None, **keys):
    model = {"use": "level", "tune": {"space": space, "trials": trials}} | (entry or {})
    return run(frame, model, plugins=PLUGINS, **{"metric": "rmse"} | keys)


def chosen(result):
    return result.details["m"]["tuning"]["options"]


@pytest.mark.parametrize("log", [False, True])
def test_it_finds_a_planted_optimum_in_a_range(log):
    result = tuned(around(40, 40), {"level": {"low": 1, "high": 100, "log": log}}, 30)
    assert chosen(result)["level"] == pytest.approx(40, abs=3)
    # The ends were whole, but the option is a float.
    assert chosen(result)["level"] % 1
    assert_allclose(result.forecast["mean"], chosen(result)["level"])


def test_it_finds_the_season_among_whole_numbers():
    frame = table({name: seasonal(60, seed, season=7) for seed, name in enumerate("ab")})
    entry = {"use": "seasonal_naive", "tune": {"space": {"season": {"low": 2, "high": 12}}}}
    result = run(frame, entry)
    assert chosen(result) == {"season": 7}
    assert_allclose(of(result.forecast, "a"), of(frame, "a", "y")[-7:-1])


def test_the_metric_decides_and_one_choice_serves_every_series_of_a_local_model():
    frame, space = around(*[10] * 15, *[50] * 5), {"level": [10, 20, 50]}
    assert_allclose(tuned(frame, space, metric="mae").forecast["mean"], 10)
    assert_allclose(tuned(frame, space, metric="rmse").forecast["mean"], 20)


def test_the_written_options_come_first_and_stay_unless_beaten():
    CALLS.clear()
    result = tuned(around(40), {"level": {"low": 60, "high": 90}}, 5, {"level": 40})
    facts = result.details["m"]["tuning"]
    assert (CALLS[0].level, facts["options"], facts["trials"]) == (40, {}, 5)
    assert facts["loss"] == facts["untuned_loss"]


def test_a_failing_trial_is_counted_and_passed_over():
    result = tuned(around(13), {"level": [13, 14, 30]})
    assert (chosen(result), result.details["m"]["tuning"]["failed"]) == ({"level": 14}, 1)


def test_a_history_too_short_for_inner_folds_keeps_the_written_options():
    result = tuned(around(40, length=6), {"level": [40]})
    assert (chosen(result), result.details["m"]["tuning"]["trials"]) == ({}, 0)


def test_the_seed_settles_the_search():
    space = {"level": {"low": 0, "high": 99}, "window": {"low": 0, "high": 1}}
    first, again, other = (chosen(tuned(around(40), space, 8, seed=seed)) for seed in (1, 1, 2))
    assert first == again != other


def test_it_composes_with_transforms_groups_and_nested_options():
    entry = {"level": 0, "transforms": "log", "by": "id"}
    result = tuned(around(20, 150), {"shape.tilt": [2, 3, 4, 5]}, entry=entry)
    groups = result.details["m"]["groups"]
    tilts = {name: facts["tuning"]["options"]["shape.tilt"] for name, facts in groups.items()}
    assert tilts == {"s0": round(np.log(20)), "s1": round(np.log(150))}


def test_a_saved_run_keeps_its_choice_and_predict_does_not_tune(tmp_path):
    tuned(around(20, 20), {"level": [20, 70]}).save(tmp_path / "run")
    saved = manycast.load(tmp_path / "run", plugins=PLUGINS)
    CALLS.clear()
    assert_allclose(saved.predict(around(70, 70, 70))["mean"], 20)
    assert (chosen(saved), len(CALLS)) == ({"level": 20}, 1)


def test_nothing_after_a_folds_origin_changes_that_fold():
    frame, space = around(20, 20), {"level": [20, 70]}
    later = frame.assign(y=frame["y"].mask(frame["date"] > "2023-12-01", 70.0))
    plain, moved = (tuned(one, space, folds=2) for one in (frame, later))
    first = [one.backtest.query("fold == 1").drop(columns="actual") for one in (plain, moved)]
    assert_frame_equal(*first)
    assert (chosen(plain), chosen(moved)) == ({"level": 20}, {"level": 70})


def test_on_pure_noise_no_row_beats_the_theoretical_limit():
    # One short series a group lets a search fit the noise, if it can see what it is scored on.
    frame, levels = around(*[100] * 12, length=24), (0.1, 0.5, 0.9)
    space = {"level": np.linspace(98.5, 101.5, 7).tolist()}
    models = {
        "mean": "mean",
        "lag": {"use": "seasonal_naive", "tune": {"space": {"season": {"low": 1, "high": 6}}}},
        "level": {"use": "level", "level": 100, "by": "id", "tune": {"space": space, "folds": 1}},
        "blend": {"use": "ensemble", "members": ["mean", "lag", "level"], "calibrate": True},
    }
    result = run(frame, models, horizon=1, folds=6, metric="mae", plugins=PLUGINS)

    def pinball(miss):
        return 2 * np.maximum(miss * levels, miss * (np.array(levels) - 1)).mean(axis=1)

    truth = 100 + np.array([NormalDist().inv_cdf(level) for level in levels])
    for name, rows in result.backtest.groupby("model"):
        actual, bands = rows[["actual"]].to_numpy(), rows[["q0.1", "q0.5", "q0.9"]].to_numpy()
        for own, limit in (
            (pinball(actual - bands), pinball(actual - truth)),
            (np.abs(actual[:, 0] - bands[:, 1]), np.abs(actual[:, 0] - 100)),
        ):
            gain = limit - own
            assert gain.mean() < 2 * gain.std() / np.sqrt(len(gain)), name
        assert result.leaderboard.set_index("model")["mae"][name] == pytest.approx(own.mean())


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"levle": [1]}, r"models.m.tune.space.levle: unknown key. Did you mean 'level'"),
        ({"shape.tlit": [1]}, r"tune.space.shape.tlit: unknown key. Did you mean 'tilt'"),
        ({"level": [1, "high"]}, r"tune.space.level: .*got 'high'"),
        ({"window": {"low": 1.0, "high": 3.0}}, r"tune.space.window: .*integer"),
        ({"level": {"low": 2, "high": 1}}, r"tune.space.level: `low` must be below"),
        ({"level": {"low": 0, "high": 1, "log": True}}, r"tune.space.level: with `log`"),
        ({"level": {"low": 0, "hihg": 1}}, r"tune.space.level: hihg: unknown key"),
        ({"window": [1, 99]}, r'models.m: with {"window": 99} from `tune.space`, the window'),
        ({"level": 3}, r"tune.space.level: give a range"),
        ({"level": []}, r"tune.space.level: give a range"),
        ({}, r"tune.space"),
    ],
)
def test_a_bad_space_is_refused_before_any_fit(space, message):
    with pytest.raises(InputError, match=message):
        manycast.check(spec({"use": "level", "tune": {"space": space}}), around(1), plugins=PLUGINS)


def test_optuna_is_not_imported_to_list_models_or_to_run_without_tune(python):
    code = """
import sys, manycast, pandas
from manycast.cli import main
main(["models"])
frame = pandas.DataFrame({"t": range(30), "y": 0.5})
manycast.run({"horizon": 2, "data": {"time": "t", "target": "y"}, "models": {"m": "naive"}}, frame)
assert "optuna" not in sys.modules
"""
    done = python("-c", code)
    assert done.returncode == 0, done.stderr
