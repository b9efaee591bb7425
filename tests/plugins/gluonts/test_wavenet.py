"""WaveNet on generated data: beside the library, beside seasonal naive, and on awkward input."""

import logging
import os
import random
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import manycast
from manycast import Future, InputError, Panel, Task
from manycast.testing import MODEL_CHECKS
from support import monthly, needs, run, seasonal, spec, table

pytestmark = needs("manycast_gluonts")
USE = {"use": "gluonts.WaveNet"}
TINY = USE | {"max_steps": 2, "num_parallel_samples": 10}


def fitted(series, task, **options):
    from manycast_gluonts.wavenet import WaveNet

    return WaveNet(**options).fit(Panel.of(series), task)


def forecast(series, task, **options):
    return fitted(series, task, **options).predict(Panel.of(series), Future(task.horizon))


@pytest.mark.filterwarnings("ignore")
def test_it_equals_the_library_but_for_the_librarys_extra_bin(tmp_path):
    import torch
    from gluonts.torch.model.wavenet import WaveNetEstimator
    from gluonts.transform import NumInstanceSampler

    # One series, one step and two batches leave no shuffling, padding or decay to tell them apart.
    values, samples = seasonal(60, level=3, swing=2, noise=0.3), 4000
    options = {"num_bins": 41, "dilation_depth": 3, "lr": 0.05, "batch_size": 16}
    options |= {"use_log_scale_feature": True, "num_parallel_samples": samples}
    dataset = [{"start": pd.Period("2000-01-01", "D"), "target": values}]
    with manycast.contained("lightning"), torch.random.fork_rng(devices=[]):
        np.random.seed(3)  # noqa: NPY002
        torch.manual_seed(3)
        predictor = WaveNetEstimator(
            freq="D",
            prediction_length=1,
            time_features=[],
            negative_data=True,
            train_sampler=NumInstanceSampler(N=1, min_past=4, min_future=1),
            num_batches_per_epoch=2,
            trainer_kwargs={"max_epochs": 1, "accelerator": "cpu", "default_root_dir": tmp_path},
            **options,
        ).train(dataset)
        [theirs] = predictor.predict(dataset)

    ours = fitted([values], Task(1, seed=3), scaler="mean", max_steps=2, device="cpu", **options)
    for name, weights in predictor.network.named_parameters():
        np.testing.assert_allclose(
            ours.network.module.get_parameter(name).detach(), weights.detach().cpu(), atol=1e-5
        )
    paths = ours.predict(Panel.of([values]), Future(1)).paths
    one_bin = 0.5 * np.abs(values[-8:]).mean()
    assert (theirs.samples.mean() - paths.mean()) / one_bin == pytest.approx(1, abs=0.25)
    assert theirs.samples.std() == pytest.approx(paths.std(), rel=0.15)


@pytest.mark.parametrize("scaler", ["standard", "mean"])
def test_a_repeating_pattern_is_continued_without_bias(scaler):
    pattern = np.array([-2.0, 0, 1, 5])
    options = {"max_steps": 60, "batch_size": 8, "dilation_depth": 2, "temperature": 0.01}
    found = forecast([np.tile(pattern, 20)], Task(8), scaler=scaler, num_bins=81, **options)
    # A bin is 0.5 wide with `mean`, and from 0.2 to 0.4 with `standard`.
    np.testing.assert_allclose(found.mean[0], np.tile(pattern, 2), atol=0.2)


def test_a_forecast_depends_neither_on_other_series_nor_on_saving(tmp_path):
    series, task = [seasonal(30 + 9 * i, i) for i in range(3)], Task(4, seasons=(12,))
    fit, history = fitted(series, task, max_steps=2), Panel.of(series)
    fit.save(tmp_path)
    alone = fit.model.load(tmp_path, task).predict(history.take(np.array([2])), Future(4))
    np.testing.assert_allclose(alone.paths[0], fit.predict(history, Future(4)).paths[2])


def test_it_leaves_no_file_output_or_random_state(tmp_path, monkeypatch, capfd, caplog):
    import torch

    def state():
        numpy = np.random.get_state()  # noqa: NPY002
        generators = random.getstate(), numpy[1].tolist(), numpy[2], torch.get_rng_state().tolist()
        return generators, torch.get_num_threads(), dict(os.environ)

    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.INFO)
    before = state()
    forecast([seasonal(30)], Task(3, threads=3), max_steps=2)
    assert state() == before
    assert (os.listdir(), capfd.readouterr(), caplog.records) == ([], ("", ""), [])


@pytest.mark.parametrize(
    "times",
    [
        pytest.param(np.arange(40) * 5, id="integers"),
        pytest.param(pd.date_range("1600", periods=40, freq="YS", unit="s"), id="years"),
        pytest.param(pd.date_range("2024", periods=40, freq="250ms"), id="milliseconds"),
        pytest.param(pd.bdate_range("2024", periods=40, freq="C", weekmask="Mon Thu"), id="days"),
        pytest.param(pd.date_range("2024-03-29", periods=60, freq="h", tz="CET"), id="clocks"),
    ],
)
def test_any_calendar(times):
    result = run(pd.DataFrame({"id": "a", "date": times, "y": seasonal(len(times))}), TINY)
    assert list(result.series["status"]) == ["ok"]
    assert result.paths.filter(like="path").shape == (6, 10)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"num_bins": 2}, "num_bins"),
        ({"temperature": 0}, "temperature"),
        ({"prediction_length": 3}, "the spec's `horizon`"),
        ({"device": "cuda"}, "no CUDA device"),
    ],
)
def test_bad_options_are_refused_before_any_fit(options, words):
    if "device" in options and pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs a machine without CUDA")
    with pytest.raises(InputError, match=words):
        manycast.check(spec(USE | options), monthly())


@pytest.mark.slow
@pytest.mark.parametrize("check", MODEL_CHECKS)
def test_it_keeps_the_contract(check):
    check(USE | {"max_steps": 60, "batch_size": 16, "dilation_depth": 2})


@pytest.mark.slow
def test_it_beats_seasonal_naive_on_a_seasonal_panel():
    series = {f"s{i}": seasonal(132, i, level=1000.0 + i, noise=2, start=5 * i) for i in range(20)}
    models = {
        "naive": "seasonal_naive",
        "untrained": USE | {"max_steps": 1},
        "wavenet": USE,
        "blend": {"use": "ensemble", "members": ["naive", "wavenet"]},
    }
    result = run(table(series), models, horizon=12, folds=1)
    scores = result.leaderboard.set_index("model")
    assert scores["sql"]["wavenet"] < 0.9 * scores["sql"]["naive"] < scores["sql"]["untrained"]
    assert 0.7 < scores["coverage"]["wavenet"] < 0.9
    assert result.paths is not None


@pytest.mark.slow
def test_it_follows_growth_past_the_librarys_last_bin():
    rng, steps = np.random.default_rng(0), np.arange(38)
    series = [rng.uniform(1, 9) * 1.35**steps * rng.normal(1, 0.01, 38) for _ in range(30)]
    past, last = [values[:-6] for values in series], np.array([values[-1] for values in series])
    options = {"max_steps": 150, "dilation_depth": 3}
    ours, theirs = (
        np.median(forecast(past, Task(6), scaler=scaler, **options).mean[:, -1] / last)
        for scaler in ("standard", "mean")
    )
    assert ours == pytest.approx(1, abs=0.15)
    assert theirs < 0.75


@pytest.mark.slow
def test_it_learns_known_and_static_covariates():
    rng = np.random.default_rng(0)
    frame = table({f"s{i}": rng.normal(50, 1, 86) for i in range(12)})
    frame["kind"] = np.where(frame["id"].str[1:].astype(int) % 2, "rises", "falls")
    frame["promo"] = 1.0 * (rng.random(len(frame)) < 0.3)
    effect = 10 * frame["promo"] * np.where(frame["kind"] == "rises", 1, -1)
    ahead = frame["date"] > "2024-06-01"
    frame["y"] = (frame["y"] + effect).mask(ahead)
    result = run(frame, USE, data={"known": ["promo"], "static": ["kind"]})
    found = frame[ahead].merge(result.forecast, on=["id", "date"])
    learned = (found["q0.5"] - 50).groupby([found["promo"], found["kind"]]).mean()
    np.testing.assert_allclose(learned, [0, 0, -10, 10], atol=2)


@pytest.mark.slow
def test_paths_of_a_random_walk_carry_their_shocks_forward():
    walks = np.random.default_rng(0).normal(size=(60, 80)).cumsum(axis=1)
    paths = forecast(walks, Task(9), max_steps=200).paths
    spread = np.median(np.subtract(*np.quantile(paths, [0.841, 0.159], axis=2)), axis=0) / 2
    np.testing.assert_allclose(spread, np.sqrt(np.arange(1, 10)), rtol=0.25)


def test_gaps_are_read_as_imputed_values_and_never_as_zeros():
    values, task = np.tile([100.0, 110, 120, 130], 10), Task(4, seasons=(4,))
    fit, history = fitted([values], task, max_steps=2), Panel.of([values])
    gappy = replace(history, values=np.where(np.arange(40) % 7 == 2, np.nan, values))
    whole, holed = (fit.predict(one, Future(4)).mean for one in (history, gappy))
    np.testing.assert_allclose(holed, whole, atol=3)


@pytest.mark.parametrize("horizon", [1, 30])
def test_ragged_negative_and_count_series_at_any_horizon(horizon):
    series = {"negative": -seasonal(20), "counts": np.arange(12.0) % 3 // 2, "short": [1.0, 2, 4]}
    result = run(table(series), TINY, horizon=horizon)
    assert set(result.series.query("status == 'ok'")["id"]) == {"negative", "counts"}
