"""The four models through the engine, on generated data."""

import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

import manycast
from learner_checks import require_a_saved_run_to_forecast_alike
from manycast import InputError
from manycast.testing import MODEL_CHECKS
from support import QUANTILES, monthly, needs, of, run, seasonal, spec, table, width

pytestmark = needs("manycast_sklearn")
slow = pytest.mark.slow
NGBOOST = needs("ngboost")
OWN = [pytest.param("ngboost", marks=NGBOOST), "quantile_forest"]
ALL = [*OWN, "svr", "knn"]
QUICK = {"ngboost": {"trees": 20}, "quantile_forest": {"trees": 10}, "svr": {}, "knn": {}}


def quick(use, **options):
    return {"use": use, "rows": 600, **QUICK[use], **options}


def noisy_when_flagged(count, length, horizon):
    """A table with the horizon's rows, where a known flag takes the deviation from 1 to 4."""
    rng = np.random.default_rng(0)
    flags = rng.integers(2, size=(count, length + horizon))
    values = 100 + (1 + 3 * flags) * rng.normal(size=flags.shape)
    values[:, length:] = np.nan
    frame = table({f"s{row:02}": y for row, y in enumerate(values)}, "D")
    return frame.assign(flag=1.0 * flags.ravel()), flags[:, length:].ravel() == 1


@slow
@pytest.mark.parametrize("use", OWN)
def test_intervals_follow_a_variance_that_depends_on_a_covariate(use):
    frame, flagged = noisy_when_flagged(30, 150, 2)

    def coverage(**data):
        """The true chance of each 80% interval, averaged without the flag and with it."""
        forecast = run(frame, {"use": use, "base": "overall"}, horizon=2, data=data).forecast
        below = norm(100, 1 + 3 * flagged[:, None]).cdf(forecast[["q0.1", "q0.9"]])
        covered, widths = np.diff(below).ravel(), forecast["q0.9"] - forecast["q0.1"]
        ratio = widths[flagged].mean() / widths[~flagged].mean()
        return [covered[~flagged].mean(), covered[flagged].mean()], ratio

    covered, ratio = coverage(known=["flag"])
    assert_allclose(covered, 0.8, atol=0.12)
    # The true ratio is 4. Both methods shrink the two widths towards each other.
    assert 2.3 < ratio < 5
    (calm, wild), ratio = coverage(known=[])
    assert calm > 0.95
    assert wild < 0.7
    assert ratio < 1.2


@pytest.mark.parametrize("use", OWN)
def test_own_intervals_widen_with_the_flag_and_need_no_model_of_errors(use):
    frame, flagged = noisy_when_flagged(8, 100, 2)
    entry = quick(use, base="overall", rows=1_500)
    result = run(frame, entry, horizon=2, data={"known": ["flag"]})
    widths = result.forecast["q0.9"] - result.forecast["q0.1"]
    assert widths[flagged].mean() > 1.5 * widths[~flagged].mean()
    files = result.trained.models["m"].parts[0].files
    assert any(name.endswith("overall.npz") for name in files)
    assert not any("errors" in name for name in files)


@pytest.mark.parametrize("use", ALL)
def test_a_saved_run_forecasts_alike(use, tmp_path):
    require_a_saved_run_to_forecast_alike(quick(use), tmp_path)


def test_own_intervals_widen_for_a_silent_series_and_keep_its_season():
    values = {f"s{index}": seasonal(72, index) for index in range(4)}
    values["silent"] = np.where(np.arange(72) < 60, seasonal(72, 9), np.nan)
    forecast = run(table(values), quick("quantile_forest"), horizon=3).forecast
    assert (width(forecast, "silent") > 1.5 * width(forecast, "s0")).all()
    assert_allclose(of(forecast, "silent"), seasonal(3, start=72, noise=0), atol=4)


def test_the_forest_gives_sparse_counts_their_own_quantiles():
    rng = np.random.default_rng(0)
    frame = table({f"s{index}": 1.0 * rng.poisson(0.5, 200) for index in range(8)}, "D")
    forecast = run(frame, quick("quantile_forest", rows=3_000, trees=30), horizon=2).forecast
    assert forecast["mean"].mean() == pytest.approx(0.5, abs=0.1)
    assert (forecast[QUANTILES] % 1 == 0).all(axis=None)
    assert_allclose(forecast[QUANTILES].mean(), [0, 0, 1.5], atol=0.5)


@pytest.mark.parametrize("option", [{"strategy": "recursive"}, {"zero_inflated": True}])
def test_own_intervals_are_refused_where_there_are_none(option):
    with pytest.raises(InputError, match="Add `intervals: scaled`"):
        manycast.check(spec(quick("quantile_forest", **option)), monthly())


def test_without_the_library_ngboost_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "ngboost", None)
    with pytest.raises(InputError, match=r'pip install "\.\[ngboost\]"'):
        run(monthly(), "ngboost")


@slow
@pytest.mark.parametrize("use", OWN)
@pytest.mark.parametrize(
    "options",
    [
        {"strategy": "direct"},
        {"strategy": "dfml"},
        {"strategy": "recursive", "intervals": "scaled"},
        {"strategy": "multi_output", "intervals": "quantile"},
        {"zero_inflated": True, "intervals": "scaled"},
        {"effects": "multiplicative"},
    ],
    ids=str,
)
def test_other_strategies_forecast_and_are_loaded(use, options):
    frame = monthly(3, 60)
    result = run(frame, quick(use, **options), horizon=2)
    assert_allclose(result.forecast["mean"], frame.groupby("id")["y"].nth([-12, -11]), atol=7)
    assert (width(result.forecast, "s0") > 0).all()
    columns = ["mean", *QUANTILES]
    assert_allclose(result.predict(frame)[columns], result.forecast[columns])


@slow
@pytest.mark.parametrize("use", ALL)
@pytest.mark.parametrize(
    "series",
    [
        {"short": [1.0, 3, 2, 5, 4, 7]},
        {"line": np.arange(40.0), "flat": np.zeros(30)},
        {"cycle": np.tile([1.0, 5, 2, 9], 12)},
        {"negative": -seasonal(40), "spike": np.where(np.arange(50) == 30, 1e9, seasonal(50))},
        {f"s{i}": 1.0 * np.random.default_rng(i).poisson(0.2, 40) for i in range(3)},
    ],
    ids=lambda series: next(iter(series)),
)
def test_awkward_series_need_no_options(use, series):
    result = run(table(series), use, horizon=3)
    assert (result.series["status"] == "ok").all()
    for name, values in series.items():
        reach = np.ptp(values) + 1e-9
        assert_allclose(of(result.forecast, name), np.mean(values), atol=1.5 * reach)


@slow
@NGBOOST
def test_they_blend_and_forecast_a_new_series():
    frame = monthly(3, 48)
    models = {use: quick(use) for use in QUICK}
    result = run(frame, models | {"all": {"use": "ensemble", "members": list(models)}}, 2, folds=1)
    new = pd.concat([frame, table({"new": seasonal(48, 7, level=500)})])
    assert_allclose(of(result.predict(new), "new"), seasonal(2, level=500, noise=0), atol=5)


@slow
@pytest.mark.parametrize("check", MODEL_CHECKS)
@pytest.mark.parametrize("use", ALL)
def test_it_keeps_the_contract(use, check):
    check(quick(use))
