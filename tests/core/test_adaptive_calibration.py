"""`calibrate: adaptive`, on random walks whose steps change their size after the fit."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import manycast
from support import seasonal, table

HORIZON, FITTED, SERIES = 4, 60, 40


def walks(later_size, steps):
    rng = np.random.default_rng(0)
    sizes = np.where(np.arange(FITTED + steps) < FITTED, 1, np.array(later_size)[:, None])
    return table(dict(enumerate(1_000 + (sizes * rng.normal(size=sizes.shape)).cumsum(axis=1))))


def fit(frame, calibrate="adaptive", **keys):
    models = {"walk": {"use": "naive", "calibrate": calibrate}}
    spec = {"horizon": HORIZON, "models": models, "executor": {"workers": 0}, **keys}
    return manycast.run(spec, frame.groupby("id").head(FITTED))


def widths(forecast):
    return (forecast["q0.9"] - forecast["q0.1"]).groupby(forecast["id"]).mean()


@pytest.fixture(scope="module")
def frame():
    return walks([3, 1 / 3] * (SERIES // 2), 8 * HORIZON)


def test_each_series_interval_follows_its_own_errors_since_the_fit(frame):
    fixed, adaptive = (fit(frame, how).predict(frame) for how in (True, "adaptive"))
    factors = widths(adaptive) / widths(fixed)
    assert factors[factors.index % 2 == 0].median() > 1.15
    assert factors[factors.index % 2 == 1].median() < 0.8
    assert_allclose(adaptive[["mean", "q0.5"]], fixed[["mean", "q0.5"]])


def test_nothing_changes_until_a_whole_horizon_has_passed(frame):
    fixed, adaptive = (fit(frame, how) for how in (True, "adaptive"))
    for steps in (-9, 0, HORIZON - 1, HORIZON):
        newer = frame.groupby("id").head(FITTED + steps)
        same = adaptive.predict(newer).equals(fixed.predict(newer))
        assert same == (steps < HORIZON)


def test_a_saved_run_adapts_one_series_alone_as_among_the_others(frame, tmp_path):
    run = fit(frame)
    run.save(tmp_path / "run")
    whole = run.predict(frame)
    alone = manycast.load(tmp_path / "run").predict(frame[frame["id"] == 7])
    pd.testing.assert_frame_equal(alone, whole[whole["id"] == 7].reset_index(drop=True))


@pytest.mark.parametrize("quantiles", [[0.5], [0.5, 0.9], [0.25, 0.6]])
def test_any_quantiles_can_be_asked_for(frame, quantiles):
    made = fit(frame, quantiles=quantiles).predict(frame).filter(like="q0.")
    assert np.isfinite(made.to_numpy()).all()
    assert (np.diff(made) > 0).all()


def test_a_horizon_with_no_values_counts_for_nothing_whoever_else_has_some(frame):
    run, one = fit(frame), frame[frame["id"] == 1].copy()
    one.loc[one.index[-12:-4], "y"] = np.nan
    beside = run.predict(pd.concat([frame[frame["id"] == 0], one]))
    assert_allclose(widths(run.predict(one))[1], widths(beside)[1])


def test_past_horizons_get_the_whole_of_a_sliding_window():
    # Cut from one window, they would have too little history, and seem to err far more.
    frame = table({index: seasonal(96, index) for index in range(20)})
    made = []
    for how in (True, "adaptive"):
        spec = {"horizon": 6, "models": {"m": {"use": "seasonal_naive", "calibrate": how}}}
        spec["backtest"] = {"mode": "sliding", "window": 36}
        run = manycast.run(spec, frame.groupby("id").head(FITTED))
        made.append(widths(run.predict(frame)).mean())
    assert_allclose(*made, rtol=0.06)


def test_a_blend_takes_its_members_adapted_intervals(frame):
    models = {"walk": {"use": "naive", "calibrate": "adaptive"}, "mean": "seasonal_naive"}
    models["blend"] = {"use": "ensemble", "members": ["walk", "mean"], "weights": [1, 0]}
    blended = fit(frame, models=models).predict(frame)
    assert_allclose(widths(blended), widths(fit(frame).predict(frame)))
