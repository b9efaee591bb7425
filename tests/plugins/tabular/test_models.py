"""Processes whose right forecast is known, for every learner built on tabular."""

import json
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from manycast import Calendar, Future, InputError, Panel, Task
from manycast_lightgbm.model import LightGBM
from manycast_tabular import rows
from manycast_tabular.linear import Linear

WAVE = 10 * np.sin(2 * np.pi * np.arange(1000) / 12)


@pytest.fixture(params=[LightGBM(), Linear()], ids=["lightgbm", "linear"])
def model(request):
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def forecast(model, history, horizon, season=1, **known):
    task = Task(horizon, seasons=(season,))
    return model.fit(history, task).predict(history, Future(horizon, known))


def width(result):
    return result.quantiles[..., -1] - result.quantiles[..., 0]


def seasonal(rng, count, length):
    return 100 + WAVE[:length] + rng.normal(size=(count, length))


def shops(rng):
    """Series with every kind of covariate, and a future for them."""
    flag, price = 1.0 * (rng.random((6, 54)) < 0.2), 2 + rng.random((6, 54))
    values = seasonal(rng, 6, 54) + 20 * flag - 5 * price
    history = replace(
        Panel.of(values[:, :50]),
        calendar=Calendar("month"),
        known={"flag: on, off": flag[:, :50].ravel(), "price": price[:, :50].ravel()},
        past={"visits": rng.random(300), "sky": rng.integers(0, 2, 300).astype(float)},
        static={"region": np.arange(6.0) % 3, "area": rng.random(6)},
        categories={"region": ("a", "b", "c"), "sky": ("clear", "grey")},
    )
    return history, Future(4, {"flag: on, off": flag[:, 50:], "price": price[:, 50:]})


@pytest.mark.parametrize("count", [1, 12])
def test_a_flag_lifts_its_own_step_and_no_other(model, rng, count):
    flag = 1.0 * (rng.random((count, 140)) < 0.15)
    level = 100 * np.geomspace(1, 50, count)[:, None]
    values = level * (1 + flag) * rng.normal(1, 0.02, flag.shape)
    history = replace(Panel.of(values), known={"flag": flag.ravel()})
    plan = np.tile([0, 0, 0, 1.0, 0, 0], (count, 1))
    result = forecast(model, history, 6, season=7, flag=plan)
    assert_allclose(result.mean / level, 1 + plan, rtol=0.15)
    assert_allclose((result.mean / level).mean(axis=0), 1 + plan[0], rtol=0.04)


def test_thirty_weeks_are_enough_to_learn_a_flag(model, rng):
    flag = np.isin(np.arange(30), [3, 8, 10, 17, 21, 26]).astype(float)
    history = Panel.of([50 + 30 * flag + rng.normal(size=30)])
    history = replace(history, calendar=Calendar("day", 7), known={"flag": flag})
    result = forecast(model, history, 4, season=52, flag=np.array([[0, 1.0, 0, 0]]))
    assert_allclose(result.mean[0], [50, 80, 50, 50], atol=5)


def test_a_known_category_acts_and_an_unseen_one_is_forecast(model, rng):
    event = rng.integers(0, 3, 200).astype(float)
    history = Panel.of([50 + 20 * (event == 1) + rng.normal(size=200)])
    history = replace(history, known={"event": event}, categories={"event": ("a", "b", "c")})
    mean = forecast(model, history, 4, event=np.array([[0, 1, 2, np.nan]])).mean[0]
    assert_allclose(mean[:3], [50, 70, 50], atol=3)
    assert 47 < mean[3] < 73


def test_a_past_covariate_that_leads_the_target_is_used(model, rng):
    lead = rng.normal(size=(10, 151))
    history = replace(Panel.of(50 + 5 * lead[:, :-1]), past={"lead": lead[:, 1:].ravel()})
    error = forecast(model, history, 1).mean[:, 0] - (50 + 5 * lead[:, -1])
    assert np.abs(error).mean() < 0.4 * np.abs(5 * lead[:, -1]).mean()


@pytest.mark.parametrize("categories", [{}, {"kind": ("falls", "rises")}])
def test_a_static_column_tells_a_young_series_what_its_peers_did(model, rng, categories):
    kind = np.arange(200.0) % 2
    values = 50 + rng.normal(size=(200, 14)) + 10 * (2 * kind[:, None] - 1) * (np.arange(14) >= 8)
    history = replace(Panel.of(values), static={"kind": kind}, categories=categories)
    fitted = model.fit(history, Task(3))
    young = history.take(np.array([0, 0])).cut(6)
    mean = fitted.predict(replace(young, static={"kind": np.array([0, 1.0])}), Future(3)).mean
    assert mean[1].mean() > mean[0].mean() + 2


def test_a_steep_trend_goes_on_past_the_training_range(model, rng):
    line = 10.0 * np.arange(160)
    result = forecast(model, Panel.of([line[:120] + rng.normal(size=120)]), 40)
    assert_allclose(result.mean[0], line[120:], atol=15)


def test_one_short_series_keeps_its_trend(model):
    result = forecast(model, Panel.of([[10, 12.2, 13.9, 16, 18.1, 19.8, 22, 24.1]]), 3)
    assert_allclose(result.mean[0], [26, 28, 30], atol=1.5)


def test_flat_series_stay_exactly_flat(model, rng):
    for others in ([], [seasonal(rng, 1, 48)[0]]):
        result = forecast(model, Panel.of([np.zeros(48), np.full(48, 7), *others]), 3, season=12)
        for values in (result.mean, result.quantiles):
            assert (values[0] == 0).all()
            assert (values[1] == 7).all()


def test_an_exact_pattern_repeats(model):
    result = forecast(model, Panel.of([np.tile([3, 9, 4, 1], 8)]), 6, season=4)
    assert_allclose(result.mean[0], [3, 9, 4, 1, 3, 9], atol=0.05)


@pytest.mark.parametrize(("factor", "shift"), [(1, 1e9), (1e-6, 0), (1, -500)])
def test_season_and_width_survive_any_level_and_size(model, rng, factor, shift):
    values = seasonal(rng, 2, 96)
    values[1] = values[1] * factor + shift
    result = forecast(model, Panel.of(values), 12, season=12)
    assert_allclose((result.mean[1] - shift) / factor, 100 + WAVE[96:108], atol=2.5)
    assert 2 < width(result)[1].mean() / factor < 5


def test_gaps_and_a_silent_end_keep_the_phase(model, rng):
    values = seasonal(rng, 3, 84)
    values[0, [0, 1, 30, 66, 76]] = np.nan
    values[1, 20:50] = np.nan
    values[2, -3:] = np.nan
    result = forecast(model, Panel.of(values), 12, season=12)
    assert_allclose(result.mean, np.tile(100 + WAVE[84:96], (3, 1)), atol=3.5)


def test_a_long_hourly_series_keeps_both_seasons_over_a_long_horizon(model, rng):
    hours = np.arange(24 * 200)
    truth = 50 + 10 * np.sin(2 * np.pi * hours / 24) - 15 * (hours % 168 >= 120)
    history = Panel.of([(truth + rng.normal(size=len(hours)))[:-240]])
    fitted = model.model_copy(update={"rows": 6_000}).fit(history, Task(240, seasons=(24, 168)))
    assert np.abs(fitted.predict(history, Future(240)).mean[0] - truth[-240:]).mean() < 1


def test_short_series_get_wider_intervals(model, rng):
    values = 100 + 5 * rng.normal(size=(60, 60))
    history = Panel.of([series[: 60 if index < 20 else 5] for index, series in enumerate(values)])
    widths = width(forecast(model, history, 3))
    assert widths[20:].mean() > 1.1 * widths[:20].mean()


def test_a_history_too_short_to_train_on_repeats_its_last_value_with_growing_doubt(model):
    history = Panel.of([[5, 5, 8]])
    fitted = model.fit(history, Task(4))
    result = fitted.predict(history, Future(4))
    assert fitted.details()["rows"] == 0
    assert_array_equal(result.mean, 8)
    assert (np.diff(width(result), prepend=6) > 0).all()


@pytest.mark.parametrize("walk", [False, True], ids=["noise", "random walk"])
def test_intervals_cover_new_values_after_training_on_a_small_panel(model, rng, walk):
    values = rng.normal(size=(600, 66))
    values = 100 + (values.cumsum(axis=1) if walk else values)
    fitted = model.fit(Panel.of(values[:8, :60]), Task(6))
    low, _, high = fitted.predict(Panel.of(values[:, :60]), Future(6)).quantiles.transpose(2, 0, 1)
    covered = (low <= values[:, 60:]) & (values[:, 60:] <= high)
    assert_allclose(covered.mean(axis=0), 0.8, atol=0.09)


def test_the_mean_of_skewed_values_is_not_their_median(model, rng):
    result = forecast(model, Panel.of(rng.lognormal(0, 1, (60, 100))), 1)
    assert result.mean.mean() == pytest.approx(np.exp(0.5), rel=0.08)
    assert result.quantiles[..., 1].mean() == pytest.approx(1, rel=0.1)


def test_sparse_counts_have_a_median_of_zero_and_their_rate_as_mean(model, rng):
    result = forecast(model, Panel.of(rng.poisson(0.3, (200, 60))), 1)
    assert result.mean.mean() == pytest.approx(0.3, rel=0.1)
    assert (result.quantiles[..., :2] == 0).all()
    assert np.isin(result.quantiles[..., 2], [1, 2]).mean() > 0.95


def test_the_order_of_series_and_covariates_does_not_matter(model, rng, monkeypatch):
    history, future = shops(rng)
    model, task = model.model_copy(update={"rows": 500}), Task(4, seasons=(12,))
    expected = model.fit(history, task).predict(history, future)

    order = np.array([4, 2, 0, 5, 1, 3])
    shuffled = history.take(order)
    shuffled = replace(shuffled, known=dict(reversed(shuffled.known.items())))
    monkeypatch.setattr(rows, "BATCH_POINTS", 60)
    fitted = model.fit(shuffled, task)
    for chosen in (order, np.array([3])):
        result = fitted.predict(history.take(chosen), future.take(chosen))
        assert_allclose(result.quantiles, expected.quantiles[chosen], rtol=1e-12)


def test_a_saved_model_forecasts_newer_history_alike(model, rng, tmp_path):
    history, future = shops(rng)
    task = Task(4, seasons=(12,))
    fitted = model.fit(history.cut(3).take(np.arange(4)), task)
    fitted.save(tmp_path)
    expected = fitted.predict(history, future)
    result = model.load(tmp_path, task).predict(history, future)
    assert {path.suffix for path in tmp_path.iterdir()} <= {".json", ".txt"}
    assert result.finite().all()
    assert_array_equal(result.mean, expected.mean)
    assert_array_equal(result.quantiles, expected.quantiles)


def test_a_model_saved_by_a_later_version_is_refused(rng, tmp_path):
    Linear().fit(Panel.of(seasonal(rng, 1, 30)), Task(2)).save(tmp_path)
    state = tmp_path / "tabular.json"
    state.write_text(json.dumps(json.loads(state.read_text()) | {"version": 99}))
    with pytest.raises(InputError, match="newer version"):
        Linear().load(tmp_path, Task(2))
