"""Fine-tuning, on a Chronos-2 of one small layer with random weights."""

import json
import os

import numpy as np
import pandas as pd
import pytest

import manycast
from manycast import InputError, testing
from support import QUANTILES, monthly, run, seasonal, table

checkpoint = pytest.importorskip("manycast_chronos.checkpoint")

TUNING = {"steps": 4, "learning_rate": 0.01, "batch_size": 6}


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    import torch
    from chronos.chronos2 import Chronos2CoreConfig, Chronos2Model

    config = json.loads(
        (checkpoint.find("amazon/chronos-2", None).folder / "config.json").read_text()
    )
    config |= {"d_model": 32, "d_ff": 64, "d_kv": 8, "num_heads": 2, "num_layers": 1}
    folder = tmp_path_factory.mktemp("small")
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        Chronos2Model(Chronos2CoreConfig(**config)).save_pretrained(folder)
    return {"use": "chronos", "model": str(folder)}


def test_it_equals_the_library_with_covariates_of_each_kind(small, tmp_path):
    from chronos import Chronos2Pipeline

    rng = np.random.default_rng(0)
    frame = table({"a": seasonal(90), "b": seasonal(90, 1)})
    frame = frame.assign(price=rng.uniform(1, 2, 180), event=rng.choice(["none", "sale"], 180))
    frame["visits"] = frame["y"] + rng.normal(size=180)
    frame.loc[frame["date"] > "2024-06-01", "y"] = np.nan
    inputs = [
        {
            "target": rows["y"].to_numpy()[:-6],
            "past_covariates": {c: rows[c].to_numpy()[:-6] for c in ("price", "event", "visits")},
            "future_covariates": {c: rows[c].to_numpy()[-6:] for c in ("price", "event")},
        }
        for _, rows in frame.groupby("id")
    ]
    keys = {"num_steps": 4, "learning_rate": 0.01, "batch_size": 6, "seed": 3}
    with manycast.contained():
        plain = Chronos2Pipeline.from_pretrained(small["model"])
        tuned = plain.fit(inputs, 6, output_dir=tmp_path, **keys)
    tuned.model.eval()
    before, after = (
        # Random weights give quantiles that cross, and manycast sorts them.
        np.sort(np.concatenate(one.predict(inputs, 6)), 1)[:, [2, 10, 18]]
        .swapaxes(1, 2)
        .reshape(-1, 3)
        for one in (plain, tuned)
    )
    assert np.abs(after - before).mean() > 0.1
    roles = {"known": ["price", "event"], "past": "visits"}
    forecast = run(frame, small | {"fine_tune": TUNING}, data=roles, seed=3).forecast
    np.testing.assert_allclose(forecast[QUANTILES], after, atol=0.01)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_saved_run_predicts_the_same_and_nothing_else_is_written(
    small, precision, tmp_path, monkeypatch, capfd
):
    monkeypatch.chdir(tmp_path)
    result = run(monthly(), small | {"fine_tune": TUNING, "precision": precision})
    assert set(result.series["status"]) == {"ok"}
    assert not os.listdir()
    assert not capfd.readouterr().out
    files = {name.rpartition("/")[2] for name in result.trained.models["m"].parts[0].files}
    assert files == {"categories.json", "config.json", "model.safetensors"}
    result.save("run")
    pd.testing.assert_frame_equal(manycast.load("run").predict(monthly()), result.forecast)


@pytest.mark.parametrize(
    "name", ["check_the_seed_decides", "check_save_and_load", "check_inputs_are_left_alone"]
)
def test_it_keeps_the_contract(small, name):
    [check] = [one for one in testing.MODEL_CHECKS if one.__name__ == name]
    check(small | {"fine_tune": TUNING})


def test_the_pretrained_weights_are_left_alone_and_used_if_no_series_is_long_enough(small):
    frame = table({"a": seasonal(20)})
    before = run(frame, small, 12).forecast
    assert run(frame, small | {"fine_tune": TUNING}, 6).details["m"] == {"fine_tuned": True}
    result = run(frame, small | {"fine_tune": 4}, 12)
    assert result.details["m"] == {"fine_tuned": False}
    pd.testing.assert_frame_equal(result.forecast, before)
    pd.testing.assert_frame_equal(result.predict(frame), before)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fine_tune": 0}, "fine_tune.steps: must be greater than 0"),
        ({"fine_tune": {"step": 5}}, "unknown key.*steps"),
        ({"fine_tune": 5, "model": "amazon/chronos-bolt-tiny"}, "`fine_tune` needs Chronos-2"),
    ],
)
def test_mistakes_are_refused(small, options, message):
    with pytest.raises(InputError, match=message):
        run(monthly(), small | options)
