"""Places where the library, called plainly, goes wrong without saying so."""

import os

import numpy as np
import pandas as pd
import pytest

from manycast import Future, Panel, Task, impute
from support import monthly, of, run, seasonal, table, width

pytest.importorskip("manycast_neuralforecast")

LINEAR = {"use": "neuralforecast.NLinear", "learning_rate": 0.03, "max_steps": 60}
MLP = {"use": "neuralforecast.MLP", "hidden_size": 32, "learning_rate": 0.01, "max_steps": 120}
LSTM = {"use": "neuralforecast.LSTM", "encoder_hidden_size": 8, "input_size": 12, "max_steps": 120}


def noise(count, length):
    return table({f"s{i}": seasonal(length, i, swing=0) for i in range(count)}, "D")


def test_a_fit_leaves_the_process_as_it_was(tmp_path, monkeypatch, capfd):
    import neuralforecast  # noqa: F401
    import ray
    import torch

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PL_GLOBAL_SEED", "123")
    monkeypatch.delenv("PL_SEED_WORKERS", raising=False)
    threads = torch.get_num_threads()
    torch.set_num_threads(3)
    environment, state = dict(os.environ), torch.get_rng_state()
    try:
        run(monthly(), LINEAR | {"max_steps": 3}).predict(monthly())
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(threads)
    assert torch.equal(torch.get_rng_state(), state)
    assert dict(os.environ) == environment
    assert not ray.is_initialized()
    assert not list(tmp_path.iterdir())
    assert capfd.readouterr() == ("", "")


def test_the_library_works_on_the_threads_that_it_is_granted():
    import torch

    from manycast_neuralforecast.factory import model_class

    seen = set()
    with torch.nn.modules.module.register_module_forward_hook(
        lambda *_: seen.add(torch.get_num_threads())
    ):
        model_class("NLinear")(max_steps=1).fit(Panel.of([seasonal(20)]), Task(2, threads=3))
    assert seen == {3}


def test_another_seed_gives_another_forecast():
    one, other = (run(monthly(), MLP | {"max_steps": 2}, seed=s).forecast for s in (1, 2))
    assert not np.allclose(one["mean"], other["mean"])


def test_gaps_are_filled_as_inputs_and_skipped_as_targets():
    frame = noise(20, 120)
    frame.loc[(frame.groupby("id").cumcount() % 40).between(5, 32), "y"] = np.nan
    history = Panel.of(frame["y"].to_numpy().reshape(20, 120))
    filled = frame.assign(y=impute(history, Future(4), np.full(20, 7))[0].values)
    forecast, misled = (run(rows, MLP | {"input_size": 14}, 4).forecast for rows in (frame, filled))
    np.testing.assert_allclose(forecast["mean"], 100, atol=3)
    # Trained on the smooth filling, it is too sure of itself.
    widths = [(rows["q0.9"] - rows["q0.1"]).mean() for rows in (forecast, misled)]
    assert widths[0] > 1.15 * widths[1]


def test_a_series_shorter_than_the_window_is_forecast_by_the_network():
    frame = table({"a": seasonal(90), "b": seasonal(90, 1), "new": seasonal(24, 2, start=66)})
    result = run(frame, LINEAR | {"input_size": 36, "batch_size": 1, "max_steps": 150})
    assert set(result.series["status"]) == {"ok"}
    for name in ("a", "new"):
        np.testing.assert_allclose(
            of(result.forecast, name), seasonal(6, noise=0, start=90), atol=3
        )


def test_a_batch_with_no_window_is_skipped():
    frame = table({"a": seasonal(90), "b": seasonal(90, 1), "new": seasonal(8, 2)})
    entry = LINEAR | {"batch_size": 1, "max_steps": 12, "early_stop_patience_steps": 3}
    assert set(run(frame, entry, 12).series["status"]) == {"ok"}


def test_a_nearly_flat_stretch_does_not_spoil_the_fit():
    frame = table({f"s{i}": seasonal(120, i) for i in range(4)})
    frame.loc[10:45, "y"] = 100 + 1e-4 * np.sin(np.arange(36))
    forecast = run(frame, MLP | {"loss": "mse", "input_size": 24}).forecast
    np.testing.assert_allclose(of(forecast, "s3"), seasonal(6, noise=0, start=120), atol=2.5)


@pytest.mark.parametrize("name", ["sample_weight", "available_mask"])
def test_a_known_covariate_acts_on_its_own_step_whatever_its_name(name):
    frame = noise(6, 125)
    step = frame.groupby("id").cumcount() - 119
    flag = np.where(step > 0, step == 4, np.random.default_rng(0).random(len(frame)) < 0.25)
    frame = frame.assign(y=(frame["y"] + 20 * flag).where(step <= 0), **{name: 5.0 - flag})
    result = run(frame, LSTM, 5, data={"known": [name]})
    np.testing.assert_allclose(of(result.forecast, "s0"), [100, 100, 100, 120, 100], atol=5)


def test_a_covariate_keeps_its_meaning_when_old_rows_are_dropped():
    frame = noise(2, 66).assign(price=np.tile(np.linspace(1, 9, 66), 2))
    step = frame.groupby("id").cumcount()
    frame["y"] = frame["y"].where(step < 60)
    result = run(frame, MLP | {"max_steps": 5, "input_size": 12}, data={"known": ["price"]})
    later = result.predict(frame[(step >= 40) & (frame["id"] == "s1")])
    np.testing.assert_allclose(later["q0.5"], of(result.forecast, "s1", "q0.5"), rtol=1e-5)


def test_a_past_covariate_that_leads_the_target_is_used():
    lead = np.random.default_rng(0).normal(size=(8, 152))
    frame = table({f"s{i}": 50 + 5 * row[:-2] for i, row in enumerate(lead)}, "D")
    frame["orders"] = 1000 + 30 * lead[:, 2:].ravel()
    forecast = run(frame, MLP | {"input_size": 16}, 2, data={"past": ["orders"]}).forecast
    assert np.corrcoef(forecast["mean"], lead[:, -2:].ravel())[0, 1] > 0.9


def test_static_rows_follow_their_series():
    frame = noise(12, 40)
    frame["kind"] = np.where(frame["id"] < "s4", "north", "south")
    result = run(frame, MLP | {"max_steps": 5}, data={"static": ["kind"]})
    alone = frame[frame["id"] == "s9"]
    expected = of(result.forecast, "s9")
    np.testing.assert_allclose(result.predict(alone)["mean"], expected, rtol=1e-6)
    assert not np.allclose(result.predict(alone.assign(kind="north"))["mean"], expected, rtol=1e-5)


def test_deepar_forecasts_a_series_alike_in_any_company():
    result = run(monthly(), {"use": "neuralforecast.DeepAR", "max_steps": 3})
    alone = result.predict(monthly().query("id == 's2'"))
    expected = result.forecast.query("id == 's2'").reset_index(drop=True)
    pd.testing.assert_frame_equal(alone, expected, rtol=1e-5)


def test_a_joint_model_learns_that_one_series_leads_another():
    values = seasonal(402, swing=0, noise=5)
    frame = table({"follows": values[:-2], "leads": values[2:], "other": seasonal(400, 1)}, "D")
    entry = MLP | {"use": "neuralforecast.MLPMultivariate", "input_size": 16, "max_steps": 200}
    forecast = run(frame, entry, 2).forecast
    np.testing.assert_allclose(of(forecast, "follows"), values[-2:], atol=2.5)
    assert width(forecast, "follows").max() < width(forecast, "leads").min() / 2


def test_a_joint_model_gives_each_series_its_own_quantiles():
    periods = {"a": 4, "b": 6, "c": 12}
    frame = table({name: seasonal(240, season=period) for name, period in periods.items()})
    entry = {"use": "neuralforecast.RMoK", "learning_rate": 0.01, "input_size": 12, "dropout": 0}
    forecast = run(frame, entry | {"max_steps": 60}).forecast
    for name, period in periods.items():
        expected = seasonal(6, season=period, noise=0, start=240)
        np.testing.assert_allclose(of(forecast, name), expected, atol=2.5)


def test_an_interrupted_fit_does_not_end_the_process():
    import torch

    def interrupt(module, *_):
        # The check of the options runs the network too, but not for training.
        if module.training:
            raise KeyboardInterrupt

    hook = torch.nn.modules.module.register_module_forward_hook(interrupt)
    with hook, pytest.raises(KeyboardInterrupt):
        run(monthly(), LINEAR)
