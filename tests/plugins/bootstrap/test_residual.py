import numpy as np
import pandas as pd
import pytest

import manycast
from manycast import Forecast, testing
from support import QUANTILES, direct, monthly, run, seasonal, table, width

REPLAY = {"use": "bootstrap", "member": "base"}
MODELS = {"base": "naive", "m": REPLAY}


def paths(result):
    """As (series, step, path)."""
    drawn = result.paths.filter(regex=r"^path\d").to_numpy()
    return drawn.reshape(-1, result.spec.horizon, drawn.shape[1])


def walks(count=600, length=60):
    steps = np.random.default_rng(0).normal(size=(count, length))
    return {f"s{i:03}": 10.0 ** (i % 3) * (100 + row.cumsum()) for i, row in enumerate(steps)}


@pytest.fixture(scope="module")
def overconfident():
    """Random walks of three sizes, and a member whose intervals are far too narrow."""

    def last(history, future, task):
        mean = np.repeat(history.last(1), future.horizon, axis=1)
        return Forecast.normal(mean, mean / 1000, task.quantiles)

    models, plugins = (
        {"base": "custom", "m": REPLAY},
        [direct(last, quantiles=True, vectorised=True)],
    )
    return run(table(walks()), models, folds=4, data={"seasons": 1}, plugins=plugins)


def test_paths_have_a_random_walks_spread_and_dependence_at_every_size(overconfident):
    moves = paths(overconfident) - overconfident.forecast["mean"].to_numpy().reshape(-1, 6, 1)
    for size in range(3):
        steps = (moves[size::3] / 10**size).swapaxes(0, 1).reshape(6, -1)
        expected = np.minimum.outer(np.arange(1, 7), np.arange(1, 7))
        np.testing.assert_allclose(np.cov(steps), expected, rtol=0.2)
    across = np.corrcoef(moves[:, -1])[np.triu_indices(len(moves), 1)]
    assert abs(across.mean()) < 0.02


def test_intervals_cover_once_there_is_a_record(overconfident):
    rows = overconfident.backtest.query("model == 'm'")
    inside = rows["actual"].between(rows["q0.1"], rows["q0.9"]).groupby(rows["fold"]).mean()
    assert inside[1] < 0.2
    assert inside.loc[2:].mean() == pytest.approx(0.8, abs=0.04)
    board = overconfident.leaderboard.set_index("model")
    assert list(board["energy"].dropna().index) == ["m"]


def test_a_series_leans_on_its_own_errors():
    rng = np.random.default_rng(0)
    # The same changes in another order give one scale, and errors of different sizes.
    calm, wild = rng.normal(size=(2, 48)) * [[1], [6]]
    series = {"calmed": np.r_[wild, calm], "roused": np.r_[calm, wild]}
    result = run(table(series).assign(y=lambda rows: rows["y"] + 99), MODELS, 2, folds=16)
    assert (width(result.forecast, "roused") > 1.5 * width(result.forecast, "calmed")).all()


@pytest.mark.parametrize("levels", [[0.1, 0.5, 0.9], [0.5]])
def test_with_no_record_paths_follow_the_members_quantiles_or_the_series_scale(levels):
    frame, keys = table(walks(3, 200)), {"data": {"seasons": 1}}
    result, plain = run(frame, MODELS, quantiles=levels, **keys), run(frame, "naive", **keys)
    steps = slice(None) if len(levels) > 1 else slice(1)
    expected = plain.forecast[QUANTILES].to_numpy().reshape(3, 6, 3)[:, steps]
    found = np.moveaxis(np.quantile(paths(result), [0.1, 0.5, 0.9], axis=-1), 0, -1)[:, steps]
    np.testing.assert_allclose(found, expected, rtol=1e-3)


def test_sparse_counts_get_whole_paths_with_the_members_mean():
    counts = np.random.default_rng(0).poisson(0.4, (30, 80))
    result = run(table(dict(enumerate(counts))), {"base": "mean", "m": REPLAY}, folds=3)
    drawn = paths(result)
    assert (drawn % 1 == 0).all()
    np.testing.assert_allclose(drawn.mean(axis=-1).ravel(), result.forecast["mean"], atol=0.03)
    assert (drawn == 0).mean() == pytest.approx(np.exp(-0.4), abs=0.04)


@pytest.mark.parametrize("backtest", [{"gap": 2}, {"step": 1}])
def test_a_saved_run_draws_the_same_paths_for_any_subset(backtest, tmp_path):
    frame = monthly(8)
    frame.loc[[50, 117], "y"] = np.nan
    result = run(frame, MODELS, folds=3, backtest=backtest)
    assert result.details["m"] == {"error_paths": 24, "folds": 3}
    result.save(tmp_path / "run")
    loaded = manycast.load(tmp_path / "run")
    pd.testing.assert_frame_equal(loaded.paths, result.paths)
    again = loaded.predict_in_full(frame[frame["id"] > "s4"])
    np.testing.assert_array_equal(paths(result)[5:].reshape(18, -1), again.paths.iloc[:, 2:])


def test_paths_are_bounded_and_cover_series_that_fell_back():
    def some(history, future, task):
        mean = np.where(history.lengths > 30, 100.0, np.nan)[:, None] * np.ones(future.horizon)
        return Forecast(mean, paths=mean[..., None] + np.linspace(-200, 200, 400))

    frame = table({"a": seasonal(40), "b": seasonal(26)})
    result = run(
        frame, "custom", plugins=[direct(some, vectorised=True)], data={"bounds": [0, 250]}
    )
    assert list(result.series["status"]) == ["ok", "fallback"]
    own, stand_in = paths(result)
    assert (own.min(), own.max()) == (0, 250)
    expected = result.forecast.query("id == 'b'")[QUANTILES]
    np.testing.assert_allclose(
        np.quantile(stand_in, [0.1, 0.5, 0.9], axis=1).T, expected, atol=0.02
    )


def test_a_later_run_removes_an_earlier_ones_paths_but_never_a_users_file(tmp_path):
    plain, file = run(monthly()), tmp_path / "run/paths.parquet"
    run(monthly(), MODELS).save(tmp_path / "run")
    assert file.exists()
    plain.save(tmp_path / "run")
    assert not file.exists()
    file.write_text("mine")
    plain.save(tmp_path / "run")
    assert file.read_text() == "mine"
    assert manycast.load(tmp_path / "run").paths is None


@pytest.mark.slow
@pytest.mark.parametrize("check", testing.MODEL_CHECKS)
def test_it_keeps_the_contract(check):
    check({"use": "bootstrap", "member": "seasonal_naive"})
