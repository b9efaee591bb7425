"""`as_known`: a past covariate, forecast inside each fold and then used as known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import manycast
from manycast import InputError
from support import direct, of, run, spec, table

DATA = {"past": ["visits"]}
MODELS = {
    "cycle": {"use": "seasonal_naive", "season": 7},
    "plain": "mean",
    "informed": {"use": "mean", "as_known": {"visits": "cycle"}},
}


def shops(seed=0):
    """Sales follow visits, which repeat every 7 steps."""
    random = np.random.default_rng(seed)
    visits = {name: np.resize(random.uniform(10, 50, 7), 70) for name in "ab"}
    visits = {name: cycle + random.normal(0, 0.3, 70) for name, cycle in visits.items()}
    frame = table({name: 5 + 3 * x + random.normal(0, 0.3, 70) for name, x in visits.items()})
    return frame.assign(visits=np.concatenate(list(visits.values())))


def test_it_carries_a_forecastable_driver_into_the_forecast():
    frame = shops()
    result = run(frame, MODELS, folds=2, data=DATA)
    board = result.leaderboard.set_index("model")
    assert board["mae"]["informed"] < board["mae"]["plain"] / 5
    assert_allclose(of(result.forecast, "b"), 5 + 3 * of(frame, "b", "visits")[-7:-1], atol=0.5)
    assert "ignores past" in board["note"]["plain"]
    assert "ignores past" not in board["note"]["informed"]


def test_values_after_a_folds_origin_cannot_change_that_fold():
    frame = shops()
    later = frame.assign(visits=frame["visits"].mask(frame["date"] > "2023-12-01", 999.0))
    plain, moved = (run(one, MODELS, folds=2, data=DATA).backtest for one in (frame, later))
    assert_frame_equal(plain.query("fold == 1"), moved.query("fold == 1"))
    assert not plain.query("fold == 2").equals(moved.query("fold == 2"))


def test_a_saved_run_forecasts_the_covariate_from_the_new_history(tmp_path):
    run(shops(), MODELS, data=DATA).save(tmp_path / "run")
    newer = shops(seed=1)
    forecast = manycast.load(tmp_path / "run").predict(newer)
    assert_allclose(of(forecast, "a"), 5 + 3 * of(newer, "a", "visits")[-7:-1], atol=0.5)


@pytest.mark.parametrize("scope", ["local", "global", "joint"])
def test_a_model_that_takes_known_covariates_gets_it_among_them(scope):
    def echo(history, future, task):
        assert (list(history.known), list(history.past)) == (["visits"], [])
        return future.known["visits"]

    frame, custom = shops(), direct(echo, scope=scope, known=True, past=True)
    models = {"last": "naive", "m": {"use": "custom", "as_known": {"visits": "last"}}}
    result = run(frame, models, data=DATA, plugins=[custom])
    assert_allclose(of(result.forecast, "b"), of(frame, "b", "visits")[-1])


def test_a_series_that_lacks_the_covariate_is_forecast_without_it():
    frame = shops()
    frame.loc[frame["id"] == "a", "visits"] = np.nan
    result = run(frame, MODELS, data=DATA)
    assert_allclose(of(result.forecast, "a"), of(frame, "a", "y").mean())


@pytest.mark.parametrize(
    ("as_known", "message"),
    [
        ({"visit": "cycle"}, "not a past covariate.*Did you mean 'visits'"),
        ({"visits": "cycel"}, "models.m.as_known.visits: no model is declared.*'cycle'"),
        ({"visits": "m"}, "'m' cannot forecast a covariate"),
        ({"visits": "blend"}, "'blend' cannot forecast a covariate"),
        ({"sky": "cycle"}, "'sky', which holds labels"),
    ],
)
def test_what_cannot_work_is_refused_before_any_fit(as_known, message):
    blend = {"use": "ensemble", "members": ["cycle"]}
    models = {"cycle": "naive", "blend": blend, "m": {"use": "mean", "as_known": as_known}}
    with pytest.raises(InputError, match=message):
        manycast.check(spec(models, data={"past": ["visits", "sky"]}), shops().assign(sky="grey"))
