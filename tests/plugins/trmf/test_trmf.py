"""`trmf` through the engine, and `fill`, on generated data."""

import numpy as np
import pandas as pd
import pytest

import manycast
from leading import follower_error
from manycast import InputError
from manycast.testing import MODEL_CHECKS
from support import monthly, of, run, seasonal, spec, table

plugin = pytest.importorskip("manycast_trmf")
FIXED = {"use": "trmf", "rank": 2, "penalty": 0.03, "lag_penalty": 0.3, "cross_lags": False}


def mixtures(related=True, count=20, length=150):
    """Series that mix two rough factors, or that each have their own; as (series, step)."""
    random = np.random.default_rng(1)
    factors = random.normal(size=(count, 2, length))
    for step in range(1, length):
        factors[..., step] += 0.6 * factors[..., step - 1]
    factors = factors[[0] * count] if related else factors
    mixed = np.sum(random.normal(size=(count, 2, 1)) * factors, axis=1)
    return 50 + mixed + random.normal(0, 0.1, mixed.shape)


def daily(values):
    return table({f"s{row:02}": one for row, one in enumerate(values)}, "D")


@pytest.mark.parametrize("check", MODEL_CHECKS)
@pytest.mark.parametrize(
    "model", [FIXED, pytest.param("trmf", marks=pytest.mark.slow)], ids=["fixed", "chosen"]
)
def test_it_keeps_the_contract(check, model):
    check(model)


def test_listing_the_model_imports_nothing_heavy(python):
    code = "import sys, manycast_trmf as p; p.manycast_models(); print('scipy' in sys.modules)"
    assert python("-c", code).stdout == "False\n"


def test_it_uses_a_series_that_leads_another():
    assert follower_error("trmf", related=True) < 0.25
    assert 0.9 < follower_error("trmf", related=False) < 1.15


def test_the_papers_diagonal_weights_cannot_use_a_leader():
    assert follower_error({"use": "trmf", "cross_lags": False}, related=True) > 0.6


@pytest.mark.parametrize(("related", "low", "high"), [(True, 0, 0.15), (False, 0.6, 1.2)])
def test_gaps_are_filled_from_the_factors_better_than_by_interpolation(related, low, high):
    truth = mixtures(related)
    gaps = np.zeros(truth.shape, bool)
    for row, start in enumerate(np.random.default_rng(2).integers(1, 120, len(truth))):
        gaps[row, start : start + 20] = True
    values = np.where(gaps, np.nan, truth)
    result = plugin.fill(manycast.read(spec(), daily(values)))
    filled = result["filled"].to_numpy().reshape(truth.shape)
    lines = pd.DataFrame(values).interpolate(axis=1).to_numpy()
    assert low < np.linalg.norm(filled - truth) / np.linalg.norm(lines - truth) < high
    assert np.array_equal(filled[~gaps], truth[~gaps])
    assert np.array_equal(result["actual"].isna(), gaps.ravel())


def test_a_step_that_every_series_lacks_is_filled_by_the_autoregression():
    truth = np.array([seasonal(140, row, season=7, noise=0.1, start=row) for row in range(5)])
    values = truth.copy()
    values[:, 90:97] = np.nan
    filled = plugin.fill(manycast.read(spec(), daily(values)))["filled"]
    assert filled.to_numpy() == pytest.approx(truth.ravel(), abs=1)


def test_filling_keeps_each_series_own_dates():
    frame = table({"old": seasonal(60), "young": seasonal(20, start=40)})
    result = plugin.fill(manycast.read(spec(), frame.drop(index=70)), rank=1)
    assert result[["id", "date"]].to_numpy().tolist() == frame[["id", "date"]].to_numpy().tolist()
    assert result["filled"].to_numpy() == pytest.approx(frame["y"].to_numpy(), abs=4)


def test_the_model_gets_gaps_unfilled_so_a_late_series_follows_the_others():
    walk = np.random.default_rng(3).normal(size=120).cumsum()
    walk[-5:] += 15
    values = 100 + np.arange(1, 9)[:, None] * walk
    values[0, -5:] = np.nan
    frame, model = daily(values), FIXED | {"rank": 1, "lags": [1]}
    forecast = of(run(frame, model, 1, data={"stopped_after": "never"}).forecast, "s00")
    # Its own last value, which is all that interpolation has, is about 15 lower.
    assert forecast == pytest.approx(100 + walk[-1], abs=3)


def test_a_young_series_keeps_as_much_of_its_season_as_its_older_twins():
    values = 50 + np.tile([0, 1, 2, 3, 4, 10, 20.0], (12, 100))
    values += np.random.default_rng(0).normal(0, 0.5, values.shape)
    values[0, :-21] = np.nan
    forecast = run(daily(values), FIXED | {"penalty": 0.3}, 7).forecast
    assert of(forecast, "s00") == pytest.approx(of(forecast, "s01"), abs=1)


def test_young_and_new_series_are_forecast_and_short_ones_fall_back():
    frame = monthly(length=96)
    added = table({"young": seasonal(18, 9, start=78, level=30), "short": [1.0, 2.0, 3.0]})
    wider, truth = pd.concat([frame, added]), seasonal(6, start=96, level=30, noise=0)
    result = run(wider, "trmf")
    assert set(result.series.query("status != 'ok'")["id"]) == {"short"}
    assert of(result.forecast, "young") == pytest.approx(truth, abs=3)
    assert of(run(frame, "trmf").predict(wider), "young") == pytest.approx(truth, abs=3)


@pytest.mark.parametrize(
    "series",
    [
        {"alone": seasonal(8)},
        {"a": np.zeros(30), "b": np.full(30, 5.0)},
        {"a": -seasonal(30), "b": np.arange(9.0)},
        {name: np.random.default_rng(0).poisson(0.3, 40).astype(float) for name in "ab"},
    ],
    ids=["one short series", "flat", "negative and ragged", "counts"],
)
def test_awkward_tables_need_no_options(series):
    result = run(table(series), "trmf", 12)
    assert set(result.series["status"]) == {"ok"}
    assert result.forecast["mean"].abs().max() < 150


def test_it_blends():
    models = {"a": FIXED, "b": "naive", "m": {"use": "ensemble", "members": ["a", "b"]}}
    weights = run(monthly(), models, folds=2).weights["m"]
    assert weights["a"] > weights["b"]


@pytest.mark.parametrize(
    ("options", "data", "words"),
    [
        ({"lags": [1, 31]}, {}, "`lags` reaches 31 steps back"),
        ({"lags": []}, {}, "lags"),
        ({"rank": 0}, {}, "rank"),
        ({}, {"origin": "own"}, "must share one calendar"),
    ],
)
def test_bad_options_are_refused_before_any_fit(options, data, words):
    with pytest.raises(InputError, match=words):
        manycast.check(spec({"use": "trmf", **options}, data=data), monthly())


def test_filling_refuses_an_unknown_option():
    with pytest.raises(InputError, match=r"trmf\.rnak: unknown key"):
        plugin.fill(manycast.read(spec(), monthly()), rnak=2)
