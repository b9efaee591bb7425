"""The public conformance suite for each family, and a round trip for every model."""

import os

import numpy as np
import pandas as pd
import pytest

import manycast
from manycast import InputError
from manycast.testing import MODEL_CHECKS
from support import needs, of, run, seasonal, table

pytest.importorskip("manycast_darts")

from manycast_darts.catalogue import MODELS
from manycast_darts.factory import model_class


@pytest.mark.parametrize("check", MODEL_CHECKS)
@pytest.mark.parametrize(
    "model",
    [
        "darts.Theta",
        "darts.LinearRegressionModel",
        pytest.param(
            {"use": "darts.TiDEModel", "max_steps": 15, "hidden_size": 16},
            id="darts.TiDEModel",
            marks=needs("torch", "pytorch_lightning"),
        ),
        *(
            pytest.param(f"darts.{name}", marks=pytest.mark.slow)
            for name in ("ExponentialSmoothing", "ARIMA", "VARIMA")
        ),
    ],
)
def test_each_family_keeps_the_contract(model, check):
    check(model)


def briefly_trained(name, steps):
    try:
        options = model_class(name).model_fields
    except InputError as error:
        pytest.skip(str(error))
    little = {key: steps for key in ("max_steps", "n_estimators") if key in options}
    return {"use": f"darts.{name}", **little}


@pytest.mark.slow
@pytest.mark.parametrize("name", [n for n in MODELS if MODELS[n][0] in ("regression", "networks")])
def test_every_global_model_takes_the_least_data_that_it_claims_to(name):
    spare = 10 if MODELS[name][0] == "regression" else 4
    least = [(seasonal(max(8, spare + horizon)), horizon) for horizon in (1, 4)]
    for values, horizon in [*least, (np.full(30, 7.0), 3), (100 + np.arange(30.0), 3)]:
        result = run(table({"a": values}), briefly_trained(name, 3), horizon)
        assert list(result.series["note"]) == [""]
        np.testing.assert_allclose(result.forecast["mean"], values.mean(), rtol=0.3)


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_every_model_fits_saves_and_reloads(name, tmp_path, monkeypatch):
    model = briefly_trained(name, 30)
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    levels = {"a": 100.0, "b": 300.0, "c": 200.0}
    frame = table({key: seasonal(90, i, level=levels[key]) for i, key in enumerate(levels)})
    frame["price"], frame["visits"] = rng.normal(size=(2, len(frame)))
    frame["region"] = frame["id"].str.upper()
    frame["y"] = frame["y"].where(frame["date"] < "2024-07-01")
    roles = {"known": ["price"], "past": ["visits"], "static": ["region"]}
    environment = {key: value for key, value in os.environ.items() if not key.startswith("KMP_")}

    result = run(frame, model, data=roles, quantiles=[0.02, 0.4, 0.9])

    assert not os.listdir()
    assert {k: v for k, v in os.environ.items() if not k.startswith("KMP_")} == environment
    assert set(result.series["status"]) == {"ok"}, list(result.series["note"])
    assert (np.diff(result.forecast[["q0.02", "q0.4", "q0.9"]]).mean(axis=0) > 0).all()
    within = 20 if name in ("NaiveMean", "NaiveDrift", "NaiveMovingAverage") else 5
    for key, level in levels.items():
        truth = seasonal(6, level=level, noise=0, start=84)
        np.testing.assert_allclose(of(result.forecast, key), truth, atol=within)
    result.save("run")
    pd.testing.assert_frame_equal(manycast.load("run").predict(frame), result.forecast, rtol=1e-9)
