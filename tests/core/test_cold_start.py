"""Series with no observed value, given to a model whose `shortest` is 0."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from manycast import Forecast
from support import direct, monthly, of, run, width

DATA = {"static": "size", "known": "price"}


def with_a_launch():
    dates = pd.date_range("2025-01-01", periods=6, freq="MS")
    ahead = [pd.DataFrame({"id": name, "date": dates}) for name in ("s0", "s1", "new")]
    frame = pd.concat([monthly(2), *ahead], ignore_index=True)
    size = frame["id"].map({"s0": 100.0, "s1": 120.0, "new": 500.0})
    return frame.assign(size=size, price=np.arange(len(frame)) % 5)


def by_size(history, future, task):
    return np.repeat(history.static["size"][:, None], future.horizon, axis=1)


def account(result):
    return result.series.set_index("id").loc["new"].tolist()


@pytest.mark.parametrize("scope", ["local", "global"])
def test_the_model_forecasts_a_series_with_no_history(scope):
    plugins = [direct(by_size, scope=scope, static=True, shortest=0)]
    result = run(with_a_launch(), "custom", data=DATA, plugins=plugins, folds=1)
    assert_allclose(of(result.forecast, "new"), 500)
    assert (width(result.forecast, "new") > 0).all()
    assert account(result) == ["new", "m", "no history: forecast by m"]


def test_a_blend_leaves_out_the_members_that_know_nothing_of_it():
    models = {"a": "naive", "b": "custom", "both": {"use": "ensemble", "members": ["a", "b"]}}
    plugins = [direct(by_size, static=True, shortest=0)]
    result = run(with_a_launch(), models, data=DATA, plugins=plugins)
    assert_allclose(of(result.forecast, "new"), 500)
    assert account(result) == ["new", "both", "no history: forecast by b"]


def test_declining_is_the_same_as_being_too_short():
    def declining(history, future, task):
        return Forecast.failed(len(history), future.horizon, "too short")

    declined = run(with_a_launch(), "custom", data=DATA, plugins=[direct(declining, shortest=0)])
    plain = run(with_a_launch(), "seasonal_naive", data=DATA)
    assert_allclose(of(declined.forecast, "new"), of(plain.forecast, "new"))
    assert account(declined) == account(plain)


@pytest.mark.parametrize("model", ["smoothing", "lightgbm"])
def test_a_new_series_takes_the_scale_of_those_that_share_its_label(model):
    rng, years = np.random.default_rng(0), np.arange(2000, 2021)
    frame = pd.concat(
        pd.DataFrame({"place": place, "id": what, "date": years, "y": size * rng.uniform(1, 2, 21)})
        for place in "ABCDEFGH"
        for what, size in {"gdp": 1e11, "inflation": 2}.items()
    )
    launch = pd.DataFrame({"place": "Z", "id": ["gdp", "inflation"], "date": 2021})
    forecast = run(pd.concat([frame, launch]), model, 1, data={"id": ["place", "id"]}).forecast
    assert_allclose(forecast.query("place == 'Z'")["mean"], [1.5e11, 3], rtol=0.5)
