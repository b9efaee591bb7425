"""The regression and torch models: the library's own results, on windows that cannot mislead."""

import os

import numpy as np
import pandas as pd
import pytest

from manycast import Future, Panel, Task, from_quantile_grid
from support import QUANTILES, monthly, needs, of, run, seasonal, table, width

pytest.importorskip("manycast_darts")

from darts import TimeSeries, models

from manycast_darts.factory import model_class

pytestmark = pytest.mark.filterwarnings("ignore")
TORCH = needs("torch", "pytorch_lightning")
ROLES = {"known": ["plan"], "past": ["lead"], "static": ["size"]}
TREES = {"n_estimators": 5, "learning_rate": 0.3, "reg_lambda": 1, "max_depth": 3}


def driven(horizon, count=3, length=80):
    """Each value is set by the day's plan, and by the `lead` of three days before."""
    rng = np.random.default_rng(0)
    frame = table({f"s{i}": np.zeros(length + horizon) for i in range(count)}, "D")
    frame["plan"], frame["lead"], noise = rng.normal(size=(3, len(frame)))
    frame["size"] = frame.groupby("id").ngroup() + 1.0
    earlier = frame.groupby("id")["lead"].shift(3).fillna(0)
    frame["truth"] = 50 + 10 * frame["size"] + 6 * frame["plan"] + 6 * earlier
    ahead = frame.groupby("id").cumcount() >= length
    frame["y"], frame["lead"] = (
        (frame["truth"] + 0.3 * noise).mask(ahead),
        frame["lead"].mask(ahead),
    )
    return frame, frame.loc[ahead, "truth"].to_numpy()


@pytest.mark.parametrize("horizon", [1, 3])
@pytest.mark.parametrize(
    ("name", "options", "fixed"),
    [
        ("LinearRegressionModel", {}, {}),
        ("RandomForestModel", {"n_estimators": 5, "min_samples_leaf": 2, "max_features": 0.5}, {}),
        pytest.param(
            "LightGBMModel",
            TREES,
            {"max_bin": 63, "verbose": -1, "n_jobs": 1},
            marks=needs("lightgbm"),
        ),
        pytest.param(
            "XGBModel",
            TREES | {"min_child_weight": 2},
            {"max_bin": 64, "n_jobs": 1},
            marks=needs("xgboost"),
        ),
        pytest.param(
            "CatBoostModel", TREES, {"border_count": 63, "thread_count": 1}, marks=needs("catboost")
        ),
    ],
)
def test_unscaled_regression_is_the_library_before_and_after_saving(name, options, fixed, horizon):
    frame, _ = driven(horizon)
    groups = [rows for _, rows in frame.groupby("id")]
    data = {
        "series": [
            TimeSeries.from_values(
                rows["y"].dropna().to_numpy(), static_covariates=rows[["size"]][:1]
            )
            for rows in groups
        ],
        "past_covariates": [TimeSeries.from_values(g["lead"].dropna().to_numpy()) for g in groups],
        "future_covariates": [TimeSeries.from_values(g["plan"].to_numpy()) for g in groups],
    }
    lags = {"lags": 4, "lags_past_covariates": 4, "lags_future_covariates": (4, horizon)}
    library = getattr(models, name)(
        **lags, output_chunk_length=horizon, random_state=0, **options, **fixed
    )
    if name in ("RandomForestModel", "CatBoostModel"):
        # These draw features by position, and static ones come before known ones here.
        data["series"] = [series.with_static_covariates(None) for series in data["series"]]
        roles = ROLES | {"static": []}
    else:
        roles = ROLES
    direct = np.ravel([series.values() for series in library.fit(**data).predict(horizon, **data)])
    model = {"use": f"darts.{name}", "lags": 4, "scaling": "none", **options}
    if name == "LinearRegressionModel":
        model["ridge"] = 0
    result = run(frame, model, horizon, data=roles)
    np.testing.assert_allclose(result.forecast["mean"], direct, rtol=1e-6)
    pd.testing.assert_frame_equal(result.predict(frame), result.forecast, rtol=1e-12)


@TORCH
@pytest.mark.parametrize("likelihood", ["quantile", "gaussian", "laplace", "none"])
def test_a_network_gives_its_distribution_and_not_one_random_sample(likelihood):
    from manycast_darts.training import GRID

    values, task = seasonal(60, level=0, swing=1, noise=0.3), Task(4, (0.1, 0.5, 0.8), (12,))
    options = {"likelihood": likelihood, "scaling": "none", "max_steps": 10, "layer_widths": 16}
    history = Panel.of([values])
    fitted = model_class("NHiTSModel")(**options).fit(history, task)
    ours = fitted.predict(history, Future(4))
    library, series = fitted.learned.estimator, TimeSeries.from_values(values.astype(np.float32))
    if likelihood == "none":
        assert ours.quantiles is None
        np.testing.assert_allclose(ours.mean[0], library.predict(4, series).values()[:, 0], 1e-6)
    elif likelihood == "quantile":
        grid = library.predict(4, series, predict_likelihood_parameters=True).values()
        direct = from_quantile_grid(grid[None], GRID, task.quantiles, history)
        np.testing.assert_allclose(ours.mean, direct.mean, atol=1e-6)
        np.testing.assert_allclose(ours.quantiles[0], np.sort(grid)[:, [2, 6, 9]], atol=1e-6)
    else:
        paths = library.predict(4, series, num_samples=20_000, batch_size=20_000, random_state=0)
        np.testing.assert_allclose(ours.mean[0], paths.all_values().mean(axis=2)[:, 0], atol=0.05)
        direct = paths.quantile(list(task.quantiles)).values()
        np.testing.assert_allclose(ours.quantiles[0], direct, atol=0.08)


@pytest.mark.parametrize(
    "model",
    [
        "darts.LinearRegressionModel",
        pytest.param(
            {"use": "darts.DLinearModel", "input_chunk_length": 4, "max_steps": 150},
            marks=TORCH,
            id="DLinear",
        ),
    ],
)
def test_known_and_past_covariates_reach_their_steps_by_name(model):
    frame, truth = driven(3, length=300)
    result = run(frame, model, 3, data=ROLES)
    assert np.abs(result.forecast["mean"] - truth).mean() < 1.5
    # Later values of a past covariate, which the library would read if it were handed them.
    spoiled = frame.fillna({"lead": 99.0})[frame.columns[::-1]]
    pd.testing.assert_frame_equal(result.predict(spoiled), result.forecast)


@TORCH
def test_a_recurrent_network_reads_each_steps_own_covariate():
    frame, _ = driven(3, length=200)
    truth = 50 + 6 * frame["plan"]
    frame["y"] = truth + 0.05 * (frame["y"] - frame["truth"])
    model = {"use": "darts.RNNModel", "input_chunk_length": 8, "max_steps": 150}
    forecast = run(frame, model | {"learning_rate": 0.02}, 3, data={"known": ["plan"]}).forecast
    np.testing.assert_allclose(forecast["mean"], truth[frame["y"].isna()], atol=2)


def test_a_static_covariate_tells_a_young_series_its_way_and_an_id_does_not():
    rng = np.random.default_rng(0)
    slopes = {i: 1.0 if i % 2 else -1.0 for i in range(20)}
    frame = table({i: 99 + (s + rng.normal(0, 2, 60)).cumsum() for i, s in slopes.items()}, "D")
    frame["way"] = frame["id"].map(slopes)
    model = {"use": "darts.LinearRegressionModel", "lags": 2}
    result = run(frame, model, data={"static": ["way"], "bounds": [None, None]})
    young = table({i: 50 + np.arange(8) % 2 * 2.0 for i in (100, 101, 7000)}, "D")
    forecast = result.predict(young.assign(way=np.where(young["id"] == 100, -1.0, 1.0)))
    assert of(forecast, 101)[-1] - of(forecast, 100)[-1] > 8
    np.testing.assert_allclose(of(forecast, 7000), of(forecast, 101))


@pytest.mark.parametrize(
    "model", ["darts.LinearRegressionModel", pytest.param("darts.XGBModel", marks=needs("xgboost"))]
)
def test_a_trend_continues_at_any_size_beside_a_series_shorter_than_the_window(model):
    whole = {
        f"s{i}": 10.0**i * (seasonal(96, i + 1, noise=0.3) + 2 * np.arange(96))
        for i in range(-1, 5)
    }
    series = {name: values[:90] for name, values in whole.items()}
    result = run(table(series | {"young": series["s0"][-24:]}), model)
    assert set(result.series["status"]) == {"ok"}
    for name, values in whole.items():
        np.testing.assert_allclose(of(result.forecast, name), values[90:], rtol=0.01)


def test_the_season_is_taken_out_only_where_the_data_shows_it():
    def season(swing):
        frame = table({str(i): seasonal(80, i, swing=swing) for i in range(5)})
        return run(frame, "darts.LinearRegressionModel").trained.models["m"].details["season"]

    assert (season(0), season(3)) == (1, 12)


@TORCH
def test_filled_in_targets_do_not_narrow_a_networks_interval():
    rng = np.random.default_rng(0)
    values = rng.normal(100, 5, (6, 240))
    for start in range(0, 200, 40):
        values[:, start + 10 : start + 34] = np.nan
    model = {"use": "darts.NLinearModel", "input_chunk_length": 8, "max_steps": 150}
    forecast = run(table(dict(zip("abcdef", values, strict=True)), "D"), model, 3).forecast
    assert np.mean([width(forecast, name) for name in "abcdef"]) > 12


@TORCH
def test_training_stops_early_on_noise_unless_patience_is_zero():
    frame = table({"a": seasonal(70, swing=0)})
    model = {"use": "darts.NHiTSModel", "max_steps": 100, "layer_widths": 64, "dropout": 0}
    steps = [
        run(frame, model | {"patience": n, "learning_rate": 0.01}).trained.models["m"].details
        for n in (2, 0)
    ]
    assert steps[0]["steps"] < steps[1]["steps"] == 100


@TORCH
def test_torch_and_the_environment_are_left_as_found_and_the_seed_matters(tmp_path, monkeypatch):
    import torch

    monkeypatch.chdir(tmp_path)
    model = {"use": "darts.RNNModel", "max_steps": 3, "num_samples": 20}
    threads = torch.get_num_threads()
    history, task = Panel.of([seasonal(40)]), Task(3, threads=threads + 1)
    before = dict(os.environ), torch.get_rng_state().tolist()
    model_class("RNNModel")(max_steps=1).fit(history, task).predict(history, Future(3))
    assert torch.get_num_threads() == threads
    assert (dict(os.environ), torch.get_rng_state().tolist()) == before
    one, same, other = (run(monthly(2), model, seed=seed).forecast for seed in (1, 1, 2))
    pd.testing.assert_frame_equal(one, same, check_exact=True)
    assert not np.allclose(one[QUANTILES], other[QUANTILES])
    assert not os.listdir()
