"""The wrapper gives what the library gives, for every model that it lists."""

import numpy as np
import pandas as pd
import pytest

import manycast
from manycast.testing import MODEL_CHECKS
from support import QUANTILES, monthly, of, run, seasonal, table

MODELS = pytest.importorskip("manycast_neuralforecast.catalogue").MODELS
LEFT_OUT = pytest.importorskip("manycast_neuralforecast.catalogue").LEFT_OUT
REWRITTEN = pytest.importorskip("manycast_neuralforecast.catalogue").REWRITTEN
SHARED = {
    "input_size": 12,
    "max_steps": 10,
    "learning_rate": 0.003,
    "num_lr_decays": 2,
    "batch_size": 3,
    "windows_batch_size": 32,
    "scaler_type": "standard",
    "gradient_clip_val": 1.0,
}
SMALL_LSTM = {"encoder_n_layers": 1, "encoder_hidden_size": 8, "decoder_hidden_size": 8}


def directly(name, frame, loss, static=None, **options):
    from neuralforecast import NeuralForecast, models

    quiet = {"logger": False, "enable_progress_bar": False, "accelerator": "cpu"}
    network = getattr(models, name)(h=6, loss=loss, random_seed=5, **SHARED, **options, **quiet)
    library = NeuralForecast([network], freq="MS")
    library.fit(frame, static, id_col="id", time_col="date")
    return library.predict()


def wrapped(name, frame, loss, data=None, **options):
    entry = {"use": f"neuralforecast.{name}", "loss": loss, "early_stop_patience_steps": -1}
    return run(frame, entry | SHARED | options, seed=5, data=data).forecast


def test_every_class_of_the_library_is_listed_or_left_out():
    from neuralforecast import models

    assert sorted([*MODELS, *REWRITTEN, *LEFT_OUT]) == sorted(models.__all__)


@pytest.mark.parametrize(
    ("name", "options", "ours"),
    [
        ("NHITS", {"mlp_units": [[16, 16]]}, {}),
        ("LSTM", SMALL_LSTM | {"decoder_layers": 2}, {"seasonal_inputs": False}),
    ],
)
def test_quantiles_equal_the_librarys(name, options, ours):
    from neuralforecast.losses.pytorch import MQLoss

    levels = [0.1, 0.5, 0.9]
    expected = directly(name, monthly(), MQLoss(quantiles=levels), **options)
    found = wrapped(name, monthly(), {"use": "quantile", "quantiles": levels}, **options, **ours)
    np.testing.assert_allclose(found[QUANTILES], np.sort(expected.iloc[:, 2:]), atol=0.01)


def test_points_with_a_static_covariate_equal_the_librarys():
    from neuralforecast.losses.pytorch import MSE

    static = pd.DataFrame({"id": ["s0", "s1", "s2", "s3"], "big": [0.0, 1.0, 1.0, 0.0]})
    expected = directly("MLP", monthly(), MSE(), static, hidden_size=16, stat_exog_list=["big"])
    found = wrapped("MLP", monthly().merge(static), "mse", {"static": ["big"]}, hidden_size=16)
    np.testing.assert_allclose(found["mean"], expected["MLP"], atol=0.01)


@pytest.mark.parametrize("check", MODEL_CHECKS)
def test_it_keeps_the_contract(check):
    check({"use": "neuralforecast.NHITS", "mlp_units": [[32, 32]], "max_steps": 25})


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_every_model_fits_saves_and_reloads(name, tmp_path):
    rng = np.random.default_rng(0)
    levels = {"a": 100.0, "b": 300.0, "c": 200.0}
    frame = table({key: seasonal(66, i, level=v) for i, (key, v) in enumerate(levels.items())})
    frame = frame.assign(
        price=rng.uniform(1, 2, len(frame)),
        event=rng.choice(["none", "sale"], len(frame)),
        visits=rng.normal(size=len(frame)),
        size=frame["id"].map(levels),
        region=frame["id"].str.upper(),
    )
    frame.loc[frame["date"] > "2024-06-01", "y"] = np.nan
    frame.loc[20, "y"] = np.nan
    data = {"known": ["price", "event"], "past": ["visits"], "static": ["size", "region"]}
    entry = {"use": f"neuralforecast.{name}", "max_steps": 4}
    result = run(frame, entry | {"early_stop_patience_steps": 1}, data=data)
    assert set(result.series["status"]) == {"ok"}
    np.testing.assert_allclose(result.forecast["mean"], result.forecast["id"].map(levels), atol=45)
    assert (result.forecast["q0.9"] > result.forecast["q0.1"]).all()

    result.save(tmp_path / "run")
    loaded = manycast.load(tmp_path / "run")
    pd.testing.assert_frame_equal(loaded.predict(frame), result.forecast, rtol=1e-9)
    if not is_joint(name):
        alone = loaded.predict(frame[frame["id"] == "b"])
        np.testing.assert_allclose(alone["mean"], of(result.forecast, "b"), rtol=1e-5)

    # The smallest task: one series, of the fewest points, one step ahead.
    assert list(run(table({"a": seasonal(8)}), entry, 1).series["status"]) == ["ok"]


def is_joint(name):
    from neuralforecast import models

    return getattr(models, name).MULTIVARIATE


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("GRU", {"recurrent": True}),
        ("LSTM", {"recurrent": True, "loss": "normal", "h_train": 2}),
        ("DeepAR", {"loss": "mae"}),
        ("DeepAR", {"loss": "tweedie"}),
        ("TSMixerx", {"loss": "poisson"}),
        ("MLP", {"scaler_type": "identity"}),
        ("MLP", {"scaler_type": "robust", "loss": "student_t"}),
        ("MLP", {"scaler_type": "minmax"}),
    ],
    ids=str,
)
def test_other_ways_to_train_work_with_covariates_and_reload(name, options):
    frame = monthly(2, 66).assign(price=np.arange(132) % 5, visits=np.arange(132) % 7)
    frame["region"] = frame["id"]
    frame.loc[frame["date"] > "2024-06-01", "y"] = np.nan
    data = {"known": ["price"], "past": ["visits"], "static": ["region"]}
    entry = {"use": f"neuralforecast.{name}", "max_steps": 4, "early_stop_patience_steps": 1}
    result = run(frame, entry | options, data=data)
    assert set(result.series["status"]) == {"ok"}
    np.testing.assert_allclose(of(result.forecast, "s1"), 120, atol=25)
    pd.testing.assert_frame_equal(result.predict(frame), result.forecast, rtol=1e-9)
