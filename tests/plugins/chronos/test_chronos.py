"""Against the real checkpoints, which are downloaded on first use."""

import json
import os
import re
import shutil
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pandas as pd
import pytest

import manycast
from manycast import InputError
from manycast.testing import MODEL_CHECKS
from support import QUANTILES, monthly, of, run, seasonal, spec, table

checkpoint = pytest.importorskip("manycast_chronos.checkpoint")
network = pytest.importorskip("manycast_chronos.network")

TINY = "amazon/chronos-bolt-tiny"
BOLT = {"use": "chronos", "model": TINY}
EXACT = {"use": "chronos", "precision": "float32"}
LEVELS = [0.1, 0.5, 0.9]


def library(name):
    from chronos import BaseChronosPipeline

    return BaseChronosPipeline.from_pretrained(name)


@pytest.mark.parametrize("model", [BOLT, pytest.param("chronos", marks=pytest.mark.slow)], ids=str)
@pytest.mark.parametrize("check", MODEL_CHECKS)
def test_it_keeps_the_contract(check, model):
    check(model)


@pytest.mark.parametrize("horizon", [6, 70])
def test_bolt_equals_the_library(horizon):
    import torch

    series = {"a": seasonal(150), "b": seasonal(40, 1, level=500), "c": seasonal(90, 2)}
    series["c"][[30, 80]] = np.nan
    forecast = run(table(series), BOLT | {"context": 128, "batch_size": 2}, horizon).forecast
    inputs = [torch.tensor(values[-128:]) for values in series.values()]
    expected, _ = library(TINY).predict_quantiles(inputs, horizon, LEVELS)
    np.testing.assert_allclose(forecast[QUANTILES], expected.reshape(-1, 3), rtol=2e-3)


def test_chronos_2_equals_the_library_with_covariates_of_each_kind():
    rng = np.random.default_rng(0)
    frame = table({"a": seasonal(90), "b": seasonal(70, 1)})
    frame = frame.assign(price=rng.uniform(1, 2, 160), event=rng.choice(["none", "sale"], 160))
    frame["y"] += 30 * (frame["event"] == "sale") - 10 * frame["price"]
    frame["visits"] = frame["y"] + rng.normal(size=160)
    frame.loc[frame["date"] > "2024-06-01", "y"] = np.nan
    forecast = run(frame, EXACT, data={"known": ["price", "event"], "past": "visits"}).forecast
    inputs = [
        {
            "target": rows["y"].to_numpy()[:-6],
            "past_covariates": {c: rows[c].to_numpy()[:-6] for c in ("price", "event", "visits")},
            "future_covariates": {c: rows[c].to_numpy()[-6:] for c in ("price", "event")},
        }
        for _, rows in frame.groupby("id")
    ]
    expected, _ = library("amazon/chronos-2").predict_quantiles(inputs, 6, LEVELS)
    np.testing.assert_allclose(
        forecast[QUANTILES], np.concatenate(expected).reshape(-1, 3), rtol=1e-3
    )


def test_chronos_2_reads_its_whole_context_but_an_older_run_reads_2048_points_in_float32():
    values = seasonal(2300) + np.repeat([200, 0], [250, 2050])
    frame, pipeline = table({"a": values}, "D"), library("amazon/chronos-2")
    whole, recent = (
        pipeline.predict_quantiles([values[-count:]], 6, LEVELS)[0][0][0] for count in (2300, 2048)
    )
    assert not np.allclose(whole, recent, rtol=1e-3)
    result = run(frame, EXACT)
    np.testing.assert_allclose(result.forecast[QUANTILES], whole, rtol=1e-4)
    np.testing.assert_allclose(result.predict(frame)[QUANTILES], whole, rtol=1e-4)

    # Such a run recorded the revision alone.
    entry = result.spec.models["m"]
    models = {"m": type(entry)(use="chronos", revision=entry.options["revision"])}
    trained = replace(
        result.trained, spec=result.trained.spec.model_copy(update={"models": models})
    )
    older = replace(result, trained=trained).predict(frame)
    np.testing.assert_allclose(older[QUANTILES], recent, rtol=1e-4)


@pytest.mark.parametrize("model", [BOLT, {"use": "chronos"}], ids=str)
def test_bfloat16_is_close_to_float32_even_far_from_the_mean(model):
    # In bfloat16 the output for b would come in steps of about 2.
    frame = table({"a": seasonal(96), "b": seasonal(96, 1) + 10 * np.arange(96)})
    exact, quick, auto = (
        run(frame, model | options).forecast[QUANTILES].to_numpy()
        for options in ({"precision": "float32"}, {"precision": "bfloat16"}, {})
    )
    assert 0 < np.abs(quick - exact).mean() < 0.3
    assert np.array_equal(auto, quick if network.has_bfloat16("cpu") else exact)


def test_levels_beyond_the_grid_cover_what_they_say():
    rng = np.random.default_rng(0)
    frame = table({i: rng.normal(100, 5, 200) for i in range(150)}, "D")
    result = run(frame, BOLT, 12, folds=1, quantiles=[0.025, 0.975])
    assert result.leaderboard.set_index("model").loc["m", "coverage"] == pytest.approx(
        0.95, abs=0.025
    )


def test_the_mean_of_skewed_data_is_not_its_median():
    rng = np.random.default_rng(0)
    forecast = run(table({i: rng.exponential(10, 300) for i in range(40)}, "D"), BOLT).forecast
    assert forecast["q0.5"].mean() < 8
    assert forecast["mean"].mean() == pytest.approx(10, rel=0.1)


def test_a_series_too_large_for_float32_spoils_nothing():
    frame = table({"a": seasonal(48), "huge": seasonal(48) * 1e40})
    forecast = run(frame, BOLT).forecast
    np.testing.assert_allclose(of(forecast, "huge") / 1e40, of(forecast, "a"), rtol=1e-4)


def test_a_series_with_nothing_in_its_context_falls_back():
    frame = table({"a": seasonal(48), "b": np.append(seasonal(38), [np.nan] * 10)})
    assert list(run(frame, BOLT | {"context": 8}).series["status"]) == ["ok", "fallback"]


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(checkpoint.find(TINY, None).folder, tmp_path / "weights")


def test_a_folder_is_relative_to_the_spec_and_a_hub_model_is_pinned(folder, tmp_path):
    (tmp_path / "spec.yaml").write_text(json.dumps(spec(BOLT | {"model": "weights"})))
    local, hub = manycast.run(tmp_path / "spec.yaml", monthly()), run(monthly(), BOLT)
    pd.testing.assert_frame_equal(local.forecast, hub.forecast)
    pd.testing.assert_frame_equal(local.predict(monthly()), hub.forecast)
    assert len(hub.spec.models["m"].options["revision"]) == 40


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"chronos_pipeline_class": "ChronosPipeline"}, "not a Chronos-2 or Chronos-Bolt"),
        ({"configuration_files": ["config.1.0.0.json"]}, "could run code"),
        ({"auto_map": {"AutoConfig": "mine.Config"}}, "could run code"),
        ({"_attn_implementation_internal": "some/kernel"}, "could run code"),
    ],
)
def test_a_checkpoint_of_another_kind_or_that_names_code_is_refused(folder, change, message):
    config = folder / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    with pytest.raises(InputError, match=f"models.m: .*{message}"):
        run(monthly(), BOLT | {"model": str(folder)})


def test_pickled_weights_and_an_absent_folder_are_refused(folder):
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(InputError, match="safetensors"):
        run(monthly(), BOLT | {"model": str(folder)})
    with pytest.raises(InputError, match=r"no readable config\.json"):
        run(monthly(), BOLT | {"model": str(folder / "absent")})


def test_cuda_is_refused_where_there_is_none():
    if pytest.importorskip("torch").cuda.is_available():
        pytest.skip("there is a CUDA device")
    with pytest.raises(InputError, match="no CUDA device"):
        run(monthly(), BOLT | {"device": "cuda"})


def test_a_short_context_keeps_the_effect_of_a_known_covariate():
    flag = np.append(np.random.default_rng(0).random(96) < 0.2, [0, 1, 0])
    frame = table({"a": np.append((seasonal(99, swing=0) + 100 * flag)[:96], [np.nan] * 3)})
    model = {"use": "chronos", "context": 24}
    forecast = run(frame.assign(flag=flag), model, 3, data={"known": "flag"}).forecast
    np.testing.assert_allclose(forecast["mean"], [100, 200, 100], atol=5)


@pytest.fixture
def refusing_proxy():
    """A proxy on this machine that answers every request with 403."""

    class Refuse(BaseHTTPRequestHandler):
        def do_CONNECT(self):
            self.send_error(403)

    with HTTPServer(("127.0.0.1", 0), Refuse) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_behind_a_refusing_proxy_the_cached_copy_is_used(python, refusing_proxy):
    cached = checkpoint.find(TINY, None).folder
    script = (
        f"from manycast_chronos.checkpoint import find; print(find({TINY!r}, None).folder);"
        "find('amazon/not-cached', None)"
    )
    settings = {key: value for key, value in os.environ.items() if "proxy" not in key.lower()}
    done = python("-c", script, env=settings | {"HTTPS_PROXY": refusing_proxy})
    assert done.stdout == f"{cached}\n"
    assert re.search("InputError: .*cached.*ProxyError.*HTTPS_PROXY", done.stderr)
