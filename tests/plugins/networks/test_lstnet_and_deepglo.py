"""The networks for many related series, on generated data."""

import numpy as np
import pandas as pd
import pytest

import manycast
from leading import follower_error
from manycast import InputError
from manycast.testing import MODEL_CHECKS
from support import monthly, needs, of, run, seasonal, spec, table

pytestmark = needs("manycast_neuralforecast")
BOTH = pytest.mark.parametrize("name", ["lstnet", "deepglo"])


def brief(name, steps=5, **options):
    return {"use": name, "max_steps": steps, "windows_batch_size": 8, **options}


@BOTH
def test_a_saved_fit_forecasts_the_same_and_reads_the_other_series(name):
    frame = monthly()
    result = run(frame, brief(name))
    assert result.predict(frame)["mean"].to_numpy() == pytest.approx(result.forecast["mean"])
    frame.loc[frame.index[-3:], "y"] += 20
    assert np.abs(of(result.predict(frame), "s0") - of(result.forecast, "s0")).max() > 1e-3


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ({"use": "lstnet", "skip": 13, "input_size": 12}, "`skip` is 13"),
        ({"use": "lstnet", "ar_window": 13, "input_size": 12}, "`ar_window` is 13"),
        ({"use": "deepglo", "kernel_size": 1}, "kernel_size"),
    ],
)
def test_bad_options_are_refused_before_any_fit(model, words):
    with pytest.raises(InputError, match=words):
        manycast.check(spec(model), monthly())


def test_deepglos_convolutions_equal_dilated_ones_at_the_last_step():
    import torch
    from torch.nn.functional import conv1d, pad

    from manycast_networks.deepglo import _Convolutions

    torch.manual_seed(0)
    network, values = _Convolutions(2, 5, kernel=3, window=20), torch.randn(4, 20, 2)
    state = values.mT
    for depth, layer in enumerate(network.layers):
        weight = layer.weight.unflatten(1, (3, -1)).mT
        output = conv1d(pad(state, (2 * 3**depth, 0)), weight, layer.bias, dilation=3**depth).relu()
        state = output + state if depth else output
    assert torch.allclose(network(values), state[..., -1], atol=1e-5)


@pytest.mark.slow
@BOTH
@pytest.mark.parametrize("check", MODEL_CHECKS)
def test_it_keeps_the_contract(name, check):
    check(brief(name, 20))


@pytest.mark.slow
@BOTH
def test_it_uses_a_series_that_leads_another(name):
    assert follower_error(name, related=True) < 0.55
    assert 0.85 < follower_error(name, related=False) < 1.25


@pytest.mark.slow
@BOTH
@pytest.mark.parametrize("loss", ["quantile", "student_t", "negative_binomial", "mse"])
def test_each_series_follows_its_own_season_under_any_loss(name, loss):
    values = {
        f"s{i}": seasonal(246, i, level=50.0 * (i + 1), start=4 * i).round() for i in range(3)
    }
    result = run(table({key: y[:240] for key, y in values.items()}), brief(name, 80, loss=loss))
    for key, y in values.items():
        # A flat forecast would be off by about 6.
        assert np.abs(of(result.forecast, key) - y[240:]).mean() < 3


@pytest.mark.slow
@BOTH
def test_intervals_cover_where_there_are_many_series_and_few_steps(name):
    noise = np.random.default_rng(0).normal(100, 5, (60, 66))
    frame = table({f"s{row:02}": values[:60] for row, values in enumerate(noise)})
    forecast = run(frame, name).forecast
    covered = pd.Series(noise[:, 60:].ravel()).between(forecast["q0.1"], forecast["q0.9"])
    assert 0.7 < covered.mean() < 0.92


@pytest.mark.slow
@BOTH
@pytest.mark.parametrize(
    ("series", "horizon"),
    [
        ({"alone": seasonal(10)}, 1),
        ({"a": -seasonal(40), "b": np.arange(30.0), "c": np.zeros(40)}, 6),
        ({key: np.random.default_rng(0).poisson(0.3, 40).astype(float) for key in "ab"}, 6),
    ],
    ids=["one short series", "negative, ragged and flat", "counts"],
)
def test_awkward_tables_need_no_options(name, series, horizon):
    result = run(table(series), name, horizon)
    assert set(result.series["status"]) == {"ok"}
    assert result.forecast["mean"].abs().max() < 150


@pytest.mark.slow
def test_they_blend():
    blend = {"use": "ensemble", "members": ["a", "b"]}
    result = run(monthly(), {"a": brief("lstnet"), "b": brief("deepglo"), "m": blend}, folds=1)
    assert set(result.series["status"]) == {"ok"}
    assert set(result.leaderboard["model"]) >= {"a", "b", "m"}
