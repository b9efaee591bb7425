"""MQ-RNN, ES-RNN and S4: their parts against independent answers, and what they can learn."""

import numpy as np
import pytest
from scipy import linalg, signal

import manycast
from manycast import Future, InputError, Panel, Task
from manycast.testing import MODEL_CHECKS
from support import monthly, of, run, seasonal, spec, table

torch = pytest.importorskip("torch")
pytest.importorskip("manycast_networks")

NAMES = ["mqrnn", "esrnn", "s4"]
TINY = {"hidden_size": 8, "max_steps": 5, "windows_batch_size": 16}


def test_smoothing_in_blocks_equals_the_recursion():
    from manycast_networks.holt_winters import smooth

    rng = np.random.default_rng(0)
    values, (alpha, *gammas) = rng.normal(size=29), (0.3, 0.2, 0.6)
    seasons = [list(rng.normal(size=period)) for period in (3, 7)]
    logits = torch.tensor([[alpha, *gammas]], dtype=torch.float64).logit()
    levels, terms = smooth(torch.tensor(values)[None], logits, [torch.tensor([s]) for s in seasons])

    expected = [values[0] - seasons[0][0] - seasons[1][0]]
    for t, value in enumerate(values):
        expected.append(
            alpha * (value - seasons[0][t] - seasons[1][t]) + (1 - alpha) * expected[-1]
        )
        for own, other, gamma in zip(seasons, seasons[::-1], gammas, strict=True):
            own.append(gamma * (value - expected[-1] - other[t]) + (1 - gamma) * own[t])
    np.testing.assert_allclose(levels[0], expected[1:])
    for found, season in zip(terms, seasons, strict=True):
        np.testing.assert_allclose(found[0], season)


def test_the_convolution_equals_the_state_space_model_stepped_through_time():
    from manycast_networks.s4 import StateSpace

    with torch.random.fork_rng():
        torch.manual_seed(0)
        layer, inputs = StateSpace(2, 6, 50).requires_grad_(False), torch.randn(1, 50, 2)
    for channel in range(2):
        # A conjugate pair is a real rotation of two states.
        pairs = zip(layer.log_decay[channel].exp(), layer.frequency[channel], strict=True)
        a = linalg.block_diag(*([[-decay, -turn], [turn, -decay]] for decay, turn in pairs))
        b = np.tile([1.0, 0.0], 3)[:, None]
        c = (layer.readout[channel].numpy() * [2, -2]).reshape(1, -1)
        a, b, *_ = signal.cont2discrete((a, b, c, 0), layer.log_step[channel].exp().item())
        state, expected = np.zeros((6, 1)), []
        for value in inputs[0, :, channel].tolist():
            state = a @ state + b * value
            expected.append((c @ state).item() + layer.skip[channel].item() * value)
        np.testing.assert_allclose(layer(inputs)[0, :, channel], expected, atol=1e-4)


@pytest.mark.parametrize("name", ["mqrnn.MQRNN", "esrnn.ESRNN"])
def test_a_fork_sees_nothing_after_its_origin(name):
    module, kind = name.split(".")
    model = getattr(pytest.importorskip(f"manycast_networks.{module}"), kind)
    history = Panel.of([seasonal(400, seed, season=4) for seed in range(3)])
    fitted = model(input_size=12, **TINY).fit(history, Task(5, seasons=(4,)))
    network = getattr(fitted, "inner", fitted).network.cpu()
    network.variation = None
    target = torch.linspace(-1, 1, 15).sin()[None, :, None]
    static = torch.zeros(1, network.stat_exog_size)

    def forks(values):
        with torch.no_grad():
            return network({"insample_y": values, "stat_exog": static}).reshape(-1, 5 * 13)

    changed = target.clone()
    changed[0, 14] += 1
    moved = (forks(changed) - forks(target)).abs().amax(dim=1)
    assert (moved > 1e-6).tolist() == [False, False, False, True]
    np.testing.assert_allclose(forks(target[:, :12])[0], forks(target)[0], atol=1e-5)


@pytest.mark.parametrize("name", NAMES)
def test_a_saved_run_forecasts_the_same_and_takes_new_series(name, tmp_path):
    frame = monthly(3, 48)
    result = run(frame, {"use": name, **TINY})
    result.save(tmp_path / "run")
    # This name sorts first, so that every other series moves down a row.
    new = table({"a": seasonal(40, 9, level=-50.0)})
    again = manycast.load(tmp_path / "run").predict_in_full(frame.merge(new, how="outer"))
    assert sorted(again.series["status"]) == ["new", "ok", "ok", "ok"]
    np.testing.assert_allclose(of(again.forecast, "s1"), of(result.forecast, "s1"), rtol=1e-5)
    assert abs(of(again.forecast, "a").mean() + 50) < 20


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"use": "mqrnn", "loss": "normal"}, "fits no distribution"),
        ({"use": "esrnn", "periods": [30], "input_size": 12}, "`periods` must fit"),
        ({"use": "esrnn", "dilations": [[]]}, "dilations"),
        ({"use": "s4", "state_size": 5}, "multiple of 2"),
    ],
)
def test_unfit_options_are_refused_before_any_fit(entry, words):
    with pytest.raises(InputError, match=words):
        manycast.check(spec(entry), monthly())


@pytest.mark.slow
@pytest.mark.parametrize("check", MODEL_CHECKS)
@pytest.mark.parametrize("name", NAMES)
def test_it_keeps_the_contract(name, check):
    check({"use": name, "max_steps": 40, "windows_batch_size": 64})


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_it_beats_seasonal_naive_on_a_seasonal_panel(name):
    rng, time = np.random.default_rng(0), np.arange(132)
    patterns = rng.normal(0, 0.15, (40, 12))[:, time % 12]
    levels = rng.uniform(50, 500, (40, 1)) * (1 + rng.normal(0, 0.002, (40, 1)) * time)
    values = levels * (1 + patterns + rng.normal(0, 0.05, (40, 132)))
    history, actual = values[:, :120], values[:, 120:]
    frame = table({f"s{row:02}": series for row, series in enumerate(history)})

    def scores(entry):
        forecast = run(frame, entry, horizon=12).forecast
        mean, low, high = (forecast[c].to_numpy().reshape(40, 12) for c in ("mean", "q0.1", "q0.9"))
        return error(mean), ((low < actual) & (actual < high)).mean()

    def error(mean):
        return np.abs((mean - actual) / levels[:, 120:]).mean()

    naive, (trained, coverage) = error(history[:, -12:]), scores(name)
    untrained, _ = scores({"use": name, "max_steps": 1})
    assert trained < 0.85 * naive < untrained
    assert 0.68 < coverage < 0.9


@pytest.mark.slow
def test_esrnn_learns_a_smoothing_rate_for_each_series():
    from manycast_networks.esrnn import ESRNN

    noise = np.random.default_rng(0).normal(size=(8, 400))
    history = Panel.of([*(100 + noise[:4]), *(100 + noise[4:].cumsum(axis=1))])
    fitted = ESRNN(max_steps=200, early_stop_patience_steps=-1).fit(history, Task(3))
    logits = fitted.inner.network.stat_cat_embeddings[0].weight[1:, 0]
    assert logits[:4].max() < logits[4:].min(), "a random walk's level should move faster"


@pytest.mark.slow
def test_s4_uses_a_dependence_300_steps_back():
    from manycast_networks.s4 import S4

    # Each value is mostly the opposite of the one 300 steps earlier, plus smooth noise.
    noise = np.random.default_rng(0).normal(size=(24, 3000))
    values = signal.lfilter(signal.windows.gaussian(31, 5), [1, *[0] * 299, 0.9], noise)[:, -1500:]
    panel, horizon = Panel.of(values + 0.1 * noise[:, :1500]), 40

    def error(window):
        fitted = S4(input_size=window, max_steps=500).fit(panel.cut(4 * horizon), Task(horizon))
        misses = [
            fitted.predict(panel.cut(back), Future(horizon)).mean
            - panel.cut(back - horizon).last(horizon)
            for back in horizon * np.arange(1, 5)
        ]
        return np.square(misses).mean() / panel.values.var()

    long, short = error(350), error(60)
    assert long < 0.4
    assert short > 0.6
