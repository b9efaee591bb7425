"""`pfn` and `quantile_network`, on processes whose right forecast is known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from manycast import Future, Panel, Task, normal_scores
from manycast.testing import MODEL_CHECKS
from manycast_lightgbm.model import LightGBM
from manycast_neural.encoding import Encoding
from manycast_neural.fitted import Reader, State
from manycast_neural.inputs import LagInputs, PriorInputs
from manycast_neural.model import PriorFitted, QuantileNetwork
from manycast_neural.network import LEVELS, Network
from manycast_neural.pretraining import pretrain
from manycast_neural.prior import draw
from manycast_neural.tracks import Rows, Tracks, periods_of
from manycast_neural.windows import filled, rolling

DECILES = tuple(np.arange(1, 10) / 10)
MODELS = [PriorFitted, QuantileNetwork]


def forecast(model, series, horizon, *seasons):
    history, task = Panel.of(series), Task(horizon, DECILES, seasons or (1,))
    return model.fit(history, task).predict(history, Future(horizon))


def pinball(actual, quantiles, levels=DECILES):
    miss = actual[..., None] - quantiles
    return np.nanmean(miss * (np.array(levels) - (miss < 0)))


def seasonal_noise(rng, series, length, season=12):
    centre = 50 + 10 * np.sin(2 * np.pi * np.arange(length) / season + rng.random((series, 1)) * 6)
    return centre + rng.normal(size=centre.shape), centre


@pytest.mark.parametrize("name", ["pfn", "quantile_network"])
@pytest.mark.parametrize("check", MODEL_CHECKS)
def test_it_keeps_the_contract(check, name):
    check(name)


@pytest.mark.parametrize(("count", "period"), [(3, 1), (50, 1), (2, 4), (9, 7)])
def test_rolling_means_are_those_of_pandas(count, period):
    rng = np.random.default_rng(0)
    values = np.where(rng.random(45) < 0.3, np.nan, rng.normal(size=45)).astype(np.float32)
    groups = pd.Series(values).groupby(np.arange(45) % period)
    theirs = groups.transform(lambda one: one.rolling(count, min_periods=1).mean())
    assert_allclose(rolling(values[None], count, period)[0], theirs, atol=1e-6)


def test_a_gap_takes_the_last_season_or_else_the_last_value():
    values = np.array([[np.nan, 1, np.nan, 3, np.nan, 5, np.nan, np.nan]], np.float32)
    assert_array_equal(filled(values, 3), [[np.nan, 1, 1, 3, 1, 5, 3, 1]])


@pytest.mark.parametrize("kind", [PriorInputs, LagInputs])
@pytest.mark.parametrize("seed", range(6))
def test_no_input_reads_past_its_origin(kind, seed):
    rng = np.random.default_rng(seed)
    values, seasons, horizon = draw(rng, 2_000)
    end = int(rng.integers(values.shape[1] // 2, values.shape[1] - 1))
    # Shuffled, the later values leave each series' mean and deviation as they were.
    other = np.column_stack([values[:, : end + 1], rng.permuted(values[:, end + 1 :], axis=1)])
    steps = np.tile(np.arange(1, horizon + 1), (len(values), 1))
    rows = Rows(np.arange(len(values)), np.full(len(values), end), steps)
    with np.errstate(all="ignore"):
        one, two = (kind(Tracks(each, seasons, horizon))(rows) for each in (values, other))
    for first, second in zip(one[:-1], two[:-1], strict=True):
        assert_allclose(first, second, atol=1e-4)
    assert not np.allclose(one.labels, two.labels, equal_nan=True)


def test_no_covariate_input_tells_of_a_launch_that_is_yet_to_come():
    rng = np.random.default_rng(0)
    sales, task = rng.poisson(3, 60).astype(float), Task(3)
    # It never changes after the origin, so the later sales cannot move its slope.
    price, inputs = np.append(rng.uniform(4, 5, 20), np.full(40, 5.0)), []
    for later in (1, 30):
        history = Panel.of([sales * np.where(np.arange(60) < 40, 1, later)])
        history = replace(history, known={"price": price})
        state = State(pretrained=False, length=60, encoding=Encoding.of(history, task))
        with np.errstate(all="ignore"):
            reader = Reader(state, history, Future.none(history), task)
            inputs.append(reader(Rows(np.array([0]), np.array([30]), np.array([[1, 2, 3]]))))
    for first, second in zip(inputs[0][:4], inputs[1][:4], strict=True):
        assert_allclose(first, second, atol=1e-3)


def test_the_gradient_points_where_the_loss_rises():
    rng = np.random.default_rng(0)
    tracks = Tracks(seasonal_noise(rng, 1, 80)[0], (12,), 6)
    inputs = PriorInputs(tracks)(Rows(np.array([0]), np.array([60]), np.array([[3]])))
    network = Network.new(inputs, (8, 8), (8, 8), rng)
    network.arrays[-2][:] = rng.normal(0, 0.05, network.arrays[-2].shape)
    gradient = Network(network.shapes)
    network.gradient(inputs, 1, gradient)
    chosen, slopes = rng.choice(np.flatnonzero(gradient.values), 200, replace=False), []
    for index in chosen:
        losses = []
        for change in (1e-4, -2e-4, 1e-4):
            network.values[index] += change
            losses.append(pinball(inputs.labels, network.quantiles(inputs), LEVELS))
        slopes.append((losses[0] - losses[1]) / 2e-4)
    # A single row's weight scales its whole gradient.
    slopes, own = np.array(slopes), gradient.values[chosen]
    assert_allclose(own / np.linalg.norm(own), slopes / np.linalg.norm(slopes), atol=2e-3)


def test_with_no_training_pfn_is_near_the_best_forecast_of_a_season_in_noise():
    values, centre = seasonal_noise(np.random.default_rng(0), 200, 132)
    made = forecast(PriorFitted(steps=0), values[:, :120], 12, 12)
    ideal = centre[:, 120:, None] + normal_scores(DECILES)
    assert pinball(values[:, 120:], made.bands) < 1.15 * pinball(values[:, 120:], ideal)
    inside = (values[:, 120:] > made.bands[..., 0]) & (values[:, 120:] < made.bands[..., -1])
    assert 0.74 < inside.mean() < 0.88


def test_with_no_training_pfn_widens_as_a_random_walk_does():
    walks = 100 + np.random.default_rng(0).normal(size=(200, 150)).cumsum(axis=1)
    made = forecast(PriorFitted(steps=0), walks, 9)
    widths = np.median(made.bands[..., -1] - made.bands[..., 0], axis=0)
    assert_allclose(widths, 2 * 1.2816 * np.sqrt(np.arange(1, 10)), rtol=0.2)
    assert np.abs(made.mean[:, 0] - walks[:, -1]).mean() < 0.3


@pytest.mark.parametrize("model", MODELS)
def test_training_learns_what_the_prior_does_not_hold(model):
    # Each value undoes most of the one before, which no series of the prior does.
    rng, values = np.random.default_rng(0), np.zeros((60, 301))
    for time in range(1, 301):
        values[:, time] = -0.85 * values[:, time - 1] + rng.normal(size=60)
    made = forecast(model(), values[:, :300], 1)
    assert np.abs(made.mean[:, 0] + 0.85 * values[:, 299]).mean() < 0.3


@pytest.mark.parametrize("model", MODELS)
def test_a_series_is_forecast_alike_alone_and_among_others(model):
    values = seasonal_noise(np.random.default_rng(0), 4, 200)[0]
    history = Panel.of(
        [one[-length:] for one, length in zip(values, (200, 70, 11, 5), strict=True)]
    )
    fitted = model(steps=20).fit(history, Task(5, seasons=(12, 60)))
    together = fitted.predict(history, Future(5)).bands
    for row in range(4):
        alone = fitted.predict(history.take(np.array([row])), Future(5)).bands
        assert_allclose(alone[0], together[row], rtol=1e-6)


def test_a_silent_series_is_forecast_from_its_last_value_in_season():
    values, centre = seasonal_noise(np.random.default_rng(0), 20, 132)
    silent = np.where(np.arange(126) < 121, values[:, :126], np.nan)
    assert np.abs(forecast(PriorFitted(), silent, 6, 12).mean - centre[:, 126:]).mean() < 0.8


def test_pretraining_lowers_the_loss_on_tables_that_it_has_not_seen():
    values = seasonal_noise(np.random.default_rng(0), 50, 72)[0]
    rows = Rows(np.arange(50), np.full(50, 59), np.tile(np.arange(1, 13), (50, 1)))
    inputs = PriorInputs(Tracks(values, (12,), 12))(rows)
    before, after = (
        pinball(inputs.labels, pretrain(steps, tables=6).quantiles(inputs), LEVELS)
        for steps in (0, 100)
    )
    assert after < 0.7 * before


@pytest.mark.parametrize("model", [*MODELS, lambda: LightGBM(rows=3_000, trees=50)])
def test_the_mean_of_rare_sales_is_their_rate(model):
    counts = np.random.default_rng(0).poisson(0.01, (20, 400))
    assert_allclose(forecast(model(), counts, 7, 7).mean.mean(), counts.mean(), rtol=0.3)


@pytest.mark.parametrize("model", [*MODELS, lambda: LightGBM(rows=3_000, trees=50)])
@pytest.mark.parametrize("launches", [1, 300])
def test_an_unsold_item_has_a_mean_only_if_many_like_it_began_to_sell(model, launches):
    rng = np.random.default_rng(0)
    starts = np.concatenate([np.zeros(100), [1_000], rng.integers(24, 48, launches)])
    counts = rng.poisson(0.6, (len(starts), 42)) * (np.arange(42) >= starts[:, None])
    unsold = ~counts[:, :36].any(axis=1)
    made = forecast(model(), counts[:, :36], 6, 12)
    later = counts[unsold, 36:].mean() if launches > 1 else 0
    assert_allclose(made.mean[unsold], later, rtol=0.6)
    assert not made.bands[unsold].any()


@pytest.mark.parametrize("model", MODELS)
def test_a_covariates_value_means_the_same_when_predict_gets_less_history(model):
    rng = np.random.default_rng(0)
    heat = 15 + 12 * np.sin(np.arange(4_000) / 58) + 3 * rng.normal(size=4_000)
    history = Panel.of([100 + 4 * np.abs(heat - 15) + rng.normal(size=4_000)])
    history = replace(history, known={"heat": heat})
    fitted = model(steps=300).fit(history.cut(300), Task(3))
    for length in (None, 80):
        errors = [
            fitted.predict(
                history.cut(back).tail(length), Future(3, {"heat": heat[None, -back:][:, :3]})
            ).mean
            - history.values[-back:][:3]
            for back in range(10, 300, 10)
        ]
        # The noise alone gives 0.8, and the covariate moves the target by 17.
        assert np.abs(errors).mean() < 2.5


def test_a_dip_on_the_day_before_an_event_is_learned():
    rng = np.random.default_rng(0)
    event = 1.0 * (rng.random(2_000) < 0.1)
    history = Panel.of([100 - 20 * np.append(event[1:], 0) + rng.normal(size=2_000)])
    history = replace(history, known={"event": event})
    plan = Future(6, {"event": np.array([[0, 0, 0, 1, 0, 0.0]])})
    made = QuantileNetwork(steps=400).fit(history, Task(6)).predict(history, plan)
    assert_allclose(made.mean[0, :5], [100, 100, 80, 100, 100], atol=4)


@pytest.mark.parametrize("model", MODELS)
def test_a_flag_is_learned_from_little_data_and_one_that_never_varied_does_nothing(model):
    rng = np.random.default_rng(0)
    sale = 1.0 * (rng.random(150) < 0.2)
    history = Panel.of([100 + 10 * sale + rng.normal(size=150)])
    history = replace(history, known={"sale": sale, "spend": np.zeros(150)})
    fitted = model().fit(history, Task(2))
    plain, on_sale, spending = (
        fitted.predict(
            history, Future(2, {"sale": np.array([[0, one]]), "spend": np.full((1, 2), other)})
        ).mean
        for one, other in ((0, 0), (1, 0), (0, 500))
    )
    assert_allclose(on_sale - plain, [[0, 10]], atol=2)
    assert_array_equal(spending, plain)


@pytest.mark.parametrize(
    ("seasons", "read"),
    [((1,), (1, 1)), ((7, 365), (7, 364)), ((7, 30), (7, 30)), ((168, 24), (24, 168))],
)
def test_the_two_shortest_seasons_are_read(seasons, read):
    assert periods_of(seasons) == read
