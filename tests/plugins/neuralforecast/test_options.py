"""Options are checked before any fit, and defaults follow the data."""

import re

import numpy as np
import pytest

import manycast
from manycast import InputError, Panel, Task
from support import monthly, run, seasonal, spec, table

MODELS = pytest.importorskip("manycast_neuralforecast.catalogue").MODELS


def check(name, frame=None, data=None, **options):
    content = spec({"use": f"neuralforecast.{name}", **options}, data=data)
    manycast.check(content, monthly() if frame is None else frame)


def settled(frame, name="NLinear", horizon=6, **options):
    result = run(frame, {"use": f"neuralforecast.{name}", **options}, horizon)
    return result.trained.models["m"].details


def test_listing_the_models_imports_nothing_heavy(python):
    code = (
        "import sys, manycast_neuralforecast as plugin; assert plugin.manycast_models();"
        "print({'neuralforecast', 'torch', 'numpy', 'pandas'} & set(sys.modules))"
    )
    assert python("-c", code).stdout == "set()\n"


@pytest.mark.parametrize("name", MODELS)
def test_each_argument_is_a_closed_option_or_is_withheld(name):
    import inspect

    from neuralforecast import models

    from manycast_neuralforecast.factory import model_class

    kind = model_class(name)
    arguments = inspect.signature(getattr(models, name)).parameters
    assert not arguments.keys() - kind.model_fields.keys() - kind.withheld.keys()
    # Free text could name code or a file.
    assert not [k for k, f in kind.model_fields.items() if re.search(r"\bstr\b", str(f.annotation))]
    kind.model_validate(kind().model_dump(mode="json"))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("NHITS", {"max_step": 5}, "max_step: unknown key. Did you mean 'max_steps'"),
        ("NHITS", {"default_root_dir": "out"}, "remove `default_root_dir`"),
        ("NHITS", {"optimizer": "torch.optim.SGD"}, "remove `optimizer`"),
        ("NHITS", {"h": 3}, "remove `h`: the spec sets it"),
        ("TCN", {"encoder_activation": "Module"}, "encoder_activation: must be 'ReLU'"),
        ("NHITS", {"loss": "studentt"}, "Did you mean 'student_t'"),
        ("NHITS", {"loss": {"use": "tweedie", "roh": 1.2}}, "loss.roh: unknown key"),
        ("NHITS", {"loss": {"use": "tweedie", "rho": 2}}, "loss.rho: must be less than 2"),
        ("NHITS", {"loss": {"use": "normal", "rho": 1.2}}, "belongs to `tweedie`"),
        ("NHITS", {"loss": {"use": "quantile", "quantiles": [0.9]}}, "both sides of 0.5"),
        ("DeepAR", {"loss": "quantile"}, "Use a distribution"),
        ("GRU", {"loss": "quantile", "recurrent": True}, "Use a distribution"),
        ("DeepNPTS", {"loss": "normal"}, "points alone"),
        ("NHITS", {"input_size": 60}, "the longest series has 60 points"),
        ("DLinear", {"moving_avg_window": 4}, "cannot work with these options.*uneven"),
        ("TimeXer", {"patch_len": 5}, "`patch_len` must divide `input_size`, which is 27"),
        ("NHITS", {"interpolation_mode": "cubic"}, "cannot work with these options: Cubic"),
    ],
)
def test_a_wrong_option_is_refused_before_any_fit(name, options, message):
    with pytest.raises(InputError, match=f"models.m.*{message}"):
        check(name, **options)


def test_a_loss_that_the_data_rules_out_is_refused():
    frame = table({"a": seasonal(40), "b": seasonal(40, level=0)})
    with pytest.raises(InputError, match="negative values, and series id='b'"):
        check("NHITS", frame, loss="tweedie")
    frame = monthly().assign(price=1.0)
    frame.loc[frame["date"] > "2024-06-01", "y"] = np.nan
    with pytest.raises(InputError, match="what a regression on the known covariates leaves"):
        check("NBEATS", frame, {"known": ["price"]}, loss="poisson")


def test_cuda_is_refused_where_there_is_none():
    import torch

    if torch.cuda.is_available():
        pytest.skip("there is a CUDA device")
    with pytest.raises(InputError, match="finds no CUDA device"):
        check("NHITS", device="cuda")


def test_the_models_command_shows_options_and_capabilities(cli):
    shown = cli("models", "neuralforecast.LSTM").out
    assert "encoder_hidden_size: 48" in shown
    assert "past covariates: yes" in shown


def test_the_loss_follows_the_model_and_the_data():
    counts = table({f"s{i}": np.random.default_rng(i).poisson(0.5, 40) for i in range(3)})
    assert settled(counts, max_steps=1)["loss"] == "negative_binomial"
    assert settled(monthly(), max_steps=1)["loss"] == "quantile"
    assert settled(monthly(), "DeepAR", max_steps=1)["loss"] == "student_t"


@pytest.mark.parametrize(
    ("length", "horizon", "seasons", "window"),
    [
        (300, 6, (12,), 48),
        (300, 24, (12,), 72),
        (60, 6, (12,), 27),
        (24, 6, (12,), 12),
        (20, 6, (12,), 7),
        (900, 24, (24, 168), 192),
        (2000, 7, (7, 365), 28),
    ],
)
def test_the_window_follows_horizon_season_and_history(length, horizon, seasons, window):
    from manycast_neuralforecast.sizing import input_size

    history, task = Panel.of([np.zeros(length)]), Task(horizon, seasons=seasons)
    assert input_size(history, task, counts=False) == window


def test_training_stops_early_on_noise():
    noise = table({f"s{i}": seasonal(60, i, swing=0) for i in range(40)})
    options = {"max_steps": 2000, "val_check_steps": 5, "learning_rate": 0.05}
    assert settled(noise, **options)["steps"] < 300


def test_the_points_held_out_for_early_stopping_are_trained_on_too():
    """Only they show that a flag lifts sales."""
    frame = table({f"s{i}": seasonal(52, i, swing=0) for i in range(60)}, "D")
    step = frame.groupby("id").cumcount()
    frame["flag"] = 1 * ((step >= 44) & (np.random.default_rng(0).random(len(frame)) < 0.3))
    frame["y"] = (frame["y"] + 4 * frame["flag"]).where(step < 48)
    entry = {"use": "neuralforecast.TCN", "dilations": [1], "input_size": 8, "max_steps": 150}
    entry |= {"early_stop_patience_steps": 99, "learning_rate": 0.01}
    forecast = run(frame, entry, 4, data={"known": ["flag"]}).forecast.merge(frame)
    assert np.diff(forecast.groupby("flag")["mean"].mean()) > 1
