"""TimesFM, on one small layer with random weights. The slow tests download the real 0.9 GB."""

import numpy as np
import pytest

from manycast import InputError
from manycast.testing import MODEL_CHECKS
from support import QUANTILES, monthly, run, seasonal, table

pytest.importorskip("manycast_chronos")

REAL = "google/timesfm-2.5-200m-transformers"
SERIES = {"a": seasonal(150), "b": seasonal(40, 1, level=500)}


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    import torch
    from transformers import TimesFm2_5Config, TimesFm2_5ModelForPrediction

    sizes = {"hidden_size": 16, "intermediate_size": 16, "head_dim": 8, "num_hidden_layers": 1}
    config = TimesFm2_5Config(
        num_attention_heads=2, num_key_value_heads=2, initializer_range=0.1, **sizes
    )
    folder = tmp_path_factory.mktemp("small")
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        TimesFm2_5ModelForPrediction(config).save_pretrained(folder)
    return str(folder)


@pytest.mark.parametrize("name", [None, pytest.param(REAL, marks=pytest.mark.slow)])
def test_it_equals_the_library_as_far_as_that_goes(small, name):
    import torch
    from transformers import TimesFm2_5ModelForPrediction

    network = TimesFm2_5ModelForPrediction.from_pretrained(name or small)
    inputs = [torch.tensor(values).float() for values in SERIES.values()]
    with torch.no_grad():
        grid = network(inputs, forecast_context_len=256).full_predictions[..., 1:]
    forecast = run(table(SERIES), {"use": "timesfm", "model": name or small}, 140).forecast
    ours = forecast[QUANTILES].to_numpy().reshape(2, 140, 3)
    np.testing.assert_allclose(ours[:, :128], np.sort(grid)[..., ::4], rtol=1e-3)


def test_it_goes_past_the_reach_of_its_quantile_head(small):
    result = run(table(SERIES, "D"), {"use": "timesfm", "model": small, "precision": "auto"}, 1030)
    assert set(result.series["status"]) == {"ok"}


@pytest.mark.slow
def test_a_season_goes_on_past_128_steps():
    truth = 100 + 20 * np.sin(np.arange(900) * 2 * np.pi / 24)
    noisy = truth[:600] + np.random.default_rng(0).normal(size=600)
    forecast = run(table({"a": noisy}, "h"), "timesfm", 300).forecast
    np.testing.assert_allclose(forecast["q0.5"], truth[600:], atol=2)


@pytest.mark.slow
@pytest.mark.parametrize("check", MODEL_CHECKS)
def test_it_keeps_the_contract(check):
    check("timesfm")


def test_each_entry_refuses_the_checkpoints_of_the_other(small):
    with pytest.raises(InputError, match="use: timesfm"):
        run(monthly(), {"use": "chronos", "model": small})
    with pytest.raises(InputError, match="use: chronos"):
        run(monthly(), {"use": "timesfm", "model": "amazon/chronos-bolt-tiny"})
