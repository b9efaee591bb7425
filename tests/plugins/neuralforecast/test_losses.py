"""Under every loss, `mean` is the expected value and the quantiles are at the spec's levels."""

import numpy as np
import pytest

from support import noted, of, run, table, width

pytest.importorskip("manycast_neuralforecast")

SMALL = {"use": "neuralforecast.MLP", "hidden_size": 16, "learning_rate": 0.01, "max_steps": 80}


def drawn(draw, count=40, length=150):
    rng = np.random.default_rng(0)
    return table({f"s{i}": draw(rng, length) for i in range(count)}, "D")


@pytest.mark.parametrize("loss", ["quantile", "normal", "student_t"])
def test_quantiles_of_normal_noise_are_right_at_any_level(loss):
    frame = drawn(lambda rng, n: rng.normal(500, 10, n))
    levels = [0.025, 0.35, 0.9]
    forecast = run(frame, SMALL | {"loss": loss}, 4, quantiles=levels).forecast
    found = forecast[["mean", "q0.025", "q0.35", "q0.9"]].mean()
    np.testing.assert_allclose(found, [500, 480.4, 496.1, 512.8], atol=2.5)


@pytest.mark.parametrize(
    "loss",
    ["quantile", "negative_binomial", "poisson", {"use": "tweedie", "rho": 1.2}, "mae", "huber"],
    ids=str,
)
def test_the_mean_of_sparse_counts_is_their_rate(loss):
    frame = drawn(lambda rng, n: rng.poisson(0.3, n))
    forecast = run(frame, SMALL | {"loss": loss}, 4).forecast
    assert forecast["mean"].mean() == pytest.approx(0.3, abs=0.05)
    assert (forecast["q0.5"].median(), forecast["q0.9"].median()) == (0, 1)


def test_a_negative_binomial_follows_large_falling_counts():
    """The library's own cannot go below the mean of the window."""
    frame = drawn(lambda rng, n: rng.poisson(np.linspace(90_000, 30_400, n)))
    forecast = run(frame, SMALL | {"loss": "negative_binomial"}, 4).forecast
    np.testing.assert_allclose(of(forecast, "s0"), [30_000, 29_600, 29_200, 28_800], atol=600)
    assert 300 < width(forecast, "s0").mean() < 1500


def test_a_series_that_turns_negative_under_a_count_loss_falls_back():
    frame = drawn(lambda rng, n: rng.poisson(5, n), 2, 40)
    result = run(frame, SMALL | {"loss": "poisson", "max_steps": 2}, 4)
    frame.loc[70, "y"] = -3
    prediction = result.predict_in_full(frame)
    assert list(prediction.series["status"]) == ["ok", "fallback"]
    assert noted(prediction, "negative values")


@pytest.mark.parametrize(
    "entry",
    [
        {"use": "neuralforecast.DeepAR", "lstm_hidden_size": 16},
        {"use": "neuralforecast.DeepAR", "lstm_hidden_size": 16, "loss": "negative_binomial"},
    ],
    ids=["student_t", "negative_binomial"],
)
def test_deepar_widens_on_a_random_walk(entry):
    frame = drawn(lambda rng, n: (2000 + rng.normal(0, 60, n).cumsum()).round().clip(0), 30, 80)
    options = {"max_steps": 100, "learning_rate": 0.02, "input_size": 12}
    widths = width(run(frame, entry | options, 9).forecast, "s0")
    assert 1.5 < widths[-1] / widths[0] < 4.5
