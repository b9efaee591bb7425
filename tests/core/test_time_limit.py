"""`time_limit`. The slow model sleeps for a minute, so that no bound here is tight."""

import os
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import manycast
from manycast import Capabilities, DirectModel, Executor, Forecast, InputError, Spec, Work
from manycast.execution.executor import LocalExecutor
from support import BottomUp, monthly, noted, of, plugin, run, spec

FRAME = monthly(3)


def slow_models():
    """Made in a function, so that they reach a worker by value."""

    class Sleeper(DirectModel):
        seconds: float = 60
        wakes_from: int = 10**6
        """It does not sleep on a history at least this long."""

        def capabilities(self, task):
            return Capabilities(scope="global")

        def forecast(self, history, future, task):
            if history.lengths.max() < self.wakes_from:
                time.sleep(self.seconds)
            return Forecast(np.full((len(history), future.horizon), 500.0))

    class InTurn(Executor):
        """As the plugin guide has it: it knows nothing of deadlines."""

        def run(self, jobs):
            for index, job in enumerate(jobs):
                yield index, job.call(1)

    return plugin(
        models={"sleeper": Sleeper},
        executors={"in_turn": InTurn},
        reconcilers={"bottom_up": BottomUp},
    )


def limited(models, limit=2, folds=2, **keys):
    start = time.monotonic()
    result = run(FRAME, models, folds=folds, time_limit=limit, plugins=[slow_models()], **keys)
    assert time.monotonic() - start < 30
    return result


def remarks(result):
    return dict(zip(result.leaderboard["model"], result.leaderboard["note"], strict=True))


@pytest.mark.parametrize(
    ("text", "seconds"), [(90, 90), ("90", 90), ("1.5 min", 90), ("10m", 600), ("1h30m", 5400)]
)
def test_a_limit_is_seconds_or_text(text, seconds):
    assert Spec(horizon=1, time_limit=text).time_limit == seconds


@pytest.mark.parametrize("bad", [0, -1, "soon", "10ms", "", True])
def test_a_bad_limit_is_refused(bad):
    with pytest.raises(InputError, match="time_limit"):
        run(FRAME, time_limit=bad)


@pytest.mark.parametrize("mode", ["expanding", "no-refit"])
def test_an_ample_limit_changes_nothing(mode):
    blend = {"use": "ensemble", "members": ["a", "b"], "calibrate": True}
    models, backtest = {"a": "naive", "b": "mean", "c": "drift", "blend": blend}, {"mode": mode}
    free, timed = (
        run(FRAME, models, folds=2, backtest=backtest),
        limited(models, 600, backtest=backtest),
    )
    assert_frame_equal(timed.forecast, free.forecast)
    assert_frame_equal(timed.backtest, free.backtest)
    assert (timed.notes, timed.details) == (free.notes, free.details)


def test_a_blend_goes_on_without_a_slow_member_and_its_weight(tmp_path):
    blend = {"use": "ensemble", "members": ["slow", "a", "b"], "weights": [6, 1, 3]}
    a = {"use": "naive", "fallback": "slow"}
    result = limited({"slow": "sleeper", "a": a, "b": "mean", "blend": blend})
    y = of(FRAME, "s1", "y")
    assert_allclose(of(result.forecast, "s1"), 0.25 * y[-1] + 0.75 * y.mean())
    assert noted(result, "Left out", "time_limit", "slow")
    assert remarks(result)["slow"] == "left out: out of time"
    assert "without slow" in remarks(result)["blend"]
    assert "slow" in repr(result)

    result.save(tmp_path / "run")
    saved = manycast.load(tmp_path / "run")
    assert list(saved.spec.models) == ["a", "b", "blend"]
    assert_frame_equal(saved.predict(FRAME), result.forecast)


def test_the_best_finished_model_stands_in_for_the_delivered_one():
    models = {"poor": "drift", "good": {"use": "seasonal_naive", "season": 24}, "slow": "sleeper"}
    reconcile = {"use": "bottom_up", "label": "all"}
    result = limited(models, reconcile=reconcile)
    alone = run(FRAME, {"poor": "drift", "good": models["good"]}, folds=2).leaderboard
    assert result.spec.forecast == alone["model"][0] != "poor"
    assert noted(result, "slow did not finish", result.spec.forecast)
    assert f"{result.spec.forecast} (reconciled)" in remarks(result)


def test_with_no_time_at_all_seasonal_naive_is_delivered_and_saved(tmp_path):
    result = limited({"slow": "sleeper"}, limit=0.001)
    assert_allclose(of(result.forecast, "s0"), of(FRAME, "s0", "y")[-12:-6])
    assert noted(result, "slow did not finish", "seasonal_naive")
    result.save(tmp_path / "run")
    assert_frame_equal(manycast.load(tmp_path / "run").predict(FRAME), result.forecast)


def test_a_member_with_a_final_fit_and_no_backtest_is_blended_unscored():
    blend = {"use": "ensemble", "members": ["a", "late"], "calibrate": True}
    # This executor lets the final fit outlast the limit, and so no fold of it ever starts.
    late = {"use": "sleeper", "seconds": 1.5}
    result = limited({"a": "naive", "late": late, "blend": blend}, executor="in_turn")
    assert_allclose(of(result.forecast, "s0"), (of(FRAME, "s0", "y")[-1] + 500) / 2)
    scores = result.leaderboard.set_index("model")["sql"]
    assert scores.isna().to_dict() == {
        "a": False,
        "seasonal_naive": False,
        "late": True,
        "blend": True,
    }
    assert noted(result, "Not backtested", "late, blend")


def test_a_plain_executor_starts_no_job_after_the_deadline_and_rows_share_their_folds():
    # The final fit is instant, the newest fold outlasts the limit, and the older never starts.
    late = {"use": "sleeper", "wakes_from": 60, "seconds": 2}
    blend = {"use": "ensemble", "members": ["a", "late"]}
    models = {"a": "naive", "late": late, "never": "sleeper", "blend": blend}
    result = limited(models, limit=2.5, executor="in_turn")
    assert noted(result, "Scored on 1 of 2 folds")
    assert remarks(result)["never"] == "left out: out of time"
    newest = run(FRAME, {"a": "naive"}, folds=1).leaderboard.set_index("model")["sql"]
    assert_allclose(result.leaderboard.set_index("model")["sql"][newest.index], newest)
    assert result.weights["blend"]["a"] > 0.5


def test_a_backtest_alone_keeps_to_the_limit():
    asked = spec({"a": "naive", "slow": "sleeper"}, folds=2, time_limit=1.2)
    board = manycast.backtest(asked, FRAME, plugins=[slow_models()]).set_index("model")
    assert board["note"]["slow"] == "left out: out of time"


def test_no_worker_outlives_the_deadline():
    jobs = [Work(lambda threads: os.getpid()), Work(lambda threads: time.sleep(60))]
    start = time.monotonic()
    [(index, worker)] = LocalExecutor(workers=1).run_until(jobs, start + 3)
    assert index == 0
    assert time.monotonic() - start < 30
    with pytest.raises(ProcessLookupError):
        os.kill(worker, 0)
