"""What is offered, what is refused, and what is imported."""

import inspect
import sys

import pytest

import manycast
from manycast import InputError
from support import monthly, needs, spec

pytest.importorskip("manycast_darts")

from darts import models

from manycast_darts import networks
from manycast_darts.catalogue import LEFT_OUT, MODELS
from manycast_darts.neural import Neural

TORCH = needs("torch", "pytorch_lightning")


def test_every_model_of_the_library_is_offered_or_has_a_reason():
    assert sorted([*MODELS, *LEFT_OUT]) == sorted(models.__all__)


@TORCH
@pytest.mark.parametrize("name", [name for name in MODELS if MODELS[name][0] == "networks"])
def test_a_network_has_the_options_and_covariates_of_the_library(name):
    kind, library = getattr(networks, name), getattr(models, name)
    own = kind.model_fields.keys() - Neural.model_fields.keys() - {"num_samples"}
    assert own <= inspect.signature(library.__init__).parameters.keys()
    built = library(12) if name == "RNNModel" else library(12, 6)
    supported = {
        "known": built.supports_future_covariates,
        "past": built.supports_past_covariates,
        "static": built.supports_static_covariates,
    }
    assert set(kind.covariates) == {key for key, holds in supported.items() if holds}


def entry(name, message, marks=(), **options):
    return pytest.param({"use": f"darts.{name}", **options}, message, marks=marks, id=name)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        entry("ExponentialSmoothing", "Did you mean 'smoothing_level'", smothing_level=0.1),
        entry("LightGBMModel", "Did you mean 'num_leaves'", needs("lightgbm"), num_leafs=4),
        entry("NHiTSModel", "Did you mean 'layer_widths'", TORCH, layer_width=4),
        entry("NHiTSModel", "work_dir: unknown key", TORCH, work_dir="logs"),
        entry("NHiTSModel", "`max_steps` sets", TORCH, n_epochs=3),
        entry("NHiTSModel", "likelihood: must be", TORCH, likelihood="os.system"),
        entry("NHiTSModel", "106 points or more", TORCH, input_chunk_length=100),
        entry("TCNModel", "Raise it to 7", TORCH, input_chunk_length=6),
        entry("TransformerModel", "likelihood: must be 'none'", TORCH, likelihood="gaussian"),
        entry("TransformerModel", "multiple of `nhead`", TORCH, nhead=5),
        entry("LinearRegressionModel", "it is the spec's `horizon`", output_chunk_length=1),
        entry("LinearRegressionModel", "62 points or more", lags=50),
        entry("Theta", "theta: must be greater than 0", theta=0),
        entry("Theta", "needs 24 points", seasonality_period=12, history=20),
        entry("ARIMA", "differencing removes", trend="c"),
        entry("ARIMA", "must be 2 or more", seasonal_order=[1, 0, 0, 1]),
        entry("VARIMA", "cannot both be 0", p=0),
        entry("Prophet", "needs a `cap`", needs("prophet"), growth="logistic"),
        entry("Prophet", "need `growth: logistic`", needs("prophet"), cap=5),
    ],
)
def test_wrong_options_are_refused_before_any_fit(model, message):
    with pytest.raises(InputError, match=message):
        manycast.check(spec(model), monthly())


@pytest.mark.parametrize(("count", "message"), [(1, "two or more series"), (13, "at most 12")])
def test_varima_refuses_one_series_or_many(count, message):
    with pytest.raises(InputError, match=message):
        manycast.check(spec("darts.VARIMA"), monthly(count))


@TORCH
def test_absent_cuda_is_refused_before_any_fit():
    if pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs a machine with no CUDA device")
    with pytest.raises(InputError, match=r"models\.m: `device` is cuda, but torch finds no"):
        manycast.check(spec({"use": "darts.TiDEModel", "device": "cuda"}), monthly())


@pytest.mark.parametrize(
    ("name", "package", "extra"),
    [
        ("NHiTSModel", "pytorch_lightning", "torch"),
        ("Prophet", "prophet", "prophet"),
        ("XGBModel", "xgboost", "boosting"),
    ],
)
def test_an_absent_extra_names_the_install_command(monkeypatch, name, package, extra):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(InputError, match=rf'pip install "\./plugins/darts\[{extra}\]"'):
        manycast.check(spec(f"darts.{name}"), monthly())


def test_listing_imports_nothing_heavy_and_statistical_models_no_torch(python, tmp_path):
    monthly(2).to_parquet(tmp_path / "t.parquet")
    names = [name for name, (home, _) in MODELS.items() if home in ("smoothing", "statespace")]
    models = {name: f"darts.{name}" for name in [*names, "FFT", "LinearRegressionModel"]}
    script = f"""
import sys, manycast_darts
manycast_darts.manycast_models()
print(sorted({{"darts", "numpy", "pandas"}} & sys.modules.keys()))
import manycast, pandas
manycast.run({spec(models)}, pandas.read_parquet("t.parquet"), progress=False)
print(sorted({{"darts", "torch", "pytorch_lightning"}} & sys.modules.keys()))
"""
    done = python("-c", script)
    assert (done.stdout.splitlines(), done.stderr) == (["[]", "['darts']"], "")
