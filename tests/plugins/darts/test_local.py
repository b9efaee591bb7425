"""The local models equal the library called directly, except where the library goes wrong."""

import numpy as np
import pandas as pd
import pytest

from support import QUANTILES, needs, of, run, seasonal, table, width

pytest.importorskip("manycast_darts")

from darts import TimeSeries, models
from darts.utils.utils import ModelMode, SeasonalityMode

pytestmark = pytest.mark.filterwarnings("ignore")
VALUES = seasonal(72, noise=2) + 0.3 * np.arange(72)
ADDITIVE = SeasonalityMode.ADDITIVE


def forecast(name, series, horizon=6, **options):
    result = run(table(series), {"use": f"darts.{name}", **options}, horizon)
    assert set(result.series["status"]) == {"ok"}, list(result.series["note"])
    return result.forecast


@pytest.mark.parametrize(
    ("name", "options", "arguments"),
    [
        ("ExponentialSmoothing", {}, {"damped": True, "seasonal_periods": 12}),
        (
            "ExponentialSmoothing",
            {"trend": "none", "seasonal": "multiplicative", "smoothing_level": 0.4},
            {
                "trend": ModelMode.NONE,
                "seasonal": SeasonalityMode.MULTIPLICATIVE,
                "seasonal_periods": 12,
                "smoothing_level": 0.4,
            },
        ),
        ("Theta", {"theta": 3}, {"theta": 3, "seasonality_period": 12, "season_mode": ADDITIVE}),
        ("FourTheta", {}, {"seasonality_period": 12, "season_mode": ADDITIVE}),
        ("ARIMA", {"p": 0}, {"p": 0, "d": 1, "q": 1, "seasonal_order": (0, 1, 1, 12)}),
        ("FFT", {"trend": "poly"}, {"trend": "poly", "trend_poly_degree": 1}),
        ("NaiveMean", {}, {}),
        ("NaiveDrift", {}, {}),
        ("NaiveSeasonal", {}, {"K": 12}),
        ("NaiveMovingAverage", {}, {"input_chunk_length": 12}),
    ],
)
def test_the_mean_is_that_of_the_library(name, options, arguments):
    direct = getattr(models, name)(**arguments).fit(TimeSeries.from_values(VALUES)).predict(6)
    ours = forecast(name, {"a": VALUES}, **options)
    np.testing.assert_allclose(ours["mean"], direct.values()[:, 0], rtol=1e-7)


def test_smoothing_quantiles_are_those_of_the_librarys_paths():
    direct = models.ExponentialSmoothing(damped=True).fit(TimeSeries.from_values(VALUES))
    paths = direct.predict(6, num_samples=20_000, random_state=1)
    ours = forecast("ExponentialSmoothing", {"a": VALUES})
    np.testing.assert_allclose(ours[QUANTILES], paths.quantile([0.1, 0.5, 0.9]).values(), atol=0.4)


def test_kalman_is_the_library_on_standardised_values():
    standard = TimeSeries.from_values((VALUES - VALUES.mean()) / VALUES.std())
    direct = models.KalmanForecaster(dim_x=3).fit(standard).predict(6).values()[:, 0]
    ours = forecast("KalmanForecaster", {"a": VALUES}, dim_x=3, deseasonalise=False)
    np.testing.assert_allclose(ours["mean"], direct * VALUES.std() + VALUES.mean())


@needs("prophet")
def test_prophet_is_the_library_on_daily_data():
    frame = table({"a": seasonal(70, season=7)}, "D")
    direct = (
        models.Prophet(n_changepoints=7)
        .fit(TimeSeries.from_dataframe(frame, "date", "y"))
        .predict(6)
    )
    ours = run(frame, "darts.Prophet").forecast
    np.testing.assert_allclose(ours["mean"], direct.values()[:, 0], atol=0.1)
    np.testing.assert_allclose(width(ours, "a"), 2.56, rtol=0.3)


@pytest.mark.parametrize("name", ["ARIMA", "VARIMA"])
def test_a_random_walks_interval_widens_from_the_first_step(name):
    walks = 500 + np.random.default_rng(0).normal(size=(2, 300)).cumsum(axis=1) * [[1], [4]]
    ours = forecast(name, dict(zip("ab", walks, strict=True)), q=0)
    for key, noise in (("a", 1), ("b", 4)):
        np.testing.assert_allclose(
            width(ours, key), 2.56 * noise * np.arange(1, 7) ** 0.5, rtol=0.15
        )


def test_varima_finds_that_one_series_leads_another_and_spares_a_flat_one():
    rng = np.random.default_rng(0)
    leader = np.append(rng.normal(50, 5, 120), 62)
    series = {"leads": leader[1:], "follows": 2 * leader[:-1] + rng.normal(0, 1, 120)}
    ours = forecast("VARIMA", series | {"flat": np.full(120, 3.0)}, deseasonalise=False)
    np.testing.assert_allclose(of(ours, "follows")[:2], [124, 100], atol=5)
    assert width(ours, "follows")[0] < 0.2 * width(ours, "follows")[1]
    np.testing.assert_array_equal(of(ours, "flat"), 3)


@pytest.mark.parametrize("name", ["Theta", "FourTheta", "ExponentialSmoothing"])
def test_a_season_around_zero_and_a_gap_are_no_obstacle(name):
    values = seasonal(60, level=0)
    values -= values.mean()
    series = {"whole": values, "gappy": np.where(np.arange(60) == 30, np.nan, values)}
    ours = forecast(name, series)
    for key in series:
        np.testing.assert_allclose(of(ours, key), seasonal(6, level=0, noise=0), atol=2)


@pytest.mark.parametrize("name", ["Theta", "ExponentialSmoothing"])
def test_a_season_that_grows_with_the_level_keeps_growing(name):
    whole = seasonal(84, swing=30, noise=0.5) * np.linspace(1, 6, 84)
    ours = forecast(name, {"a": whole[:72]}, 12)
    assert np.ptp(ours["mean"]) == pytest.approx(np.ptp(whole[72:]), rel=0.15)


def test_a_stated_multiplicative_season_fails_only_where_it_must():
    frame = table({"positive": seasonal(60), "negative": seasonal(60, level=0)})
    series = run(frame, {"use": "darts.Theta", "season_mode": "multiplicative"}).series
    notes = series.set_index("id")["note"]
    assert notes["positive"] == ""
    assert "a multiplicative season needs positive values" in notes["negative"]


@pytest.mark.parametrize("name", ["FFT", "KalmanForecaster", "VARIMA", "ARIMA"])
def test_the_season_keeps_its_phase_in_a_history_of_broken_seasons(name):
    ours = forecast(name, {key: seasonal(67, seed, noise=0.5) for seed, key in enumerate("ab")})
    np.testing.assert_allclose(of(ours, "a"), seasonal(6, noise=0, start=67), atol=2)


def test_arima_follows_a_long_season_with_fourier_terms():
    frame = table({"a": seasonal(130, season=52, noise=0.5)}, "W-MON")
    ours = run(frame, "darts.ARIMA", 26).forecast
    np.testing.assert_allclose(ours["mean"], seasonal(26, season=52, noise=0, start=130), atol=1.5)


@pytest.mark.parametrize("name", ["ARIMA", "ExponentialSmoothing"])
def test_large_values_change_only_the_units(name):
    ours = forecast(name, {"small": VALUES, "large": VALUES * 1e7})
    np.testing.assert_allclose(of(ours, "large") / 1e7, of(ours, "small"), rtol=0.01)
    np.testing.assert_allclose(width(ours, "large") / 1e7, width(ours, "small"), rtol=0.1)


@pytest.mark.parametrize(
    "name", ["ARIMA", "KalmanForecaster", pytest.param("Prophet", marks=needs("prophet"))]
)
def test_regressors_go_by_name_and_constant_or_repeated_ones_do_no_harm(name):
    rng = np.random.default_rng(0)
    frame = table({"a": np.zeros(84)}).assign(price=rng.normal(size=84), ads=rng.normal(size=84))
    frame = frame.assign(twice=2 * frame["price"], open=1.0)
    truth = 100 - 8 * frame["price"] + 3 * frame["ads"]
    frame["y"] = (truth + rng.normal(0, 0.3, 84)).where(frame.index < 80)
    one, other = (
        run(frame, f"darts.{name}", 4, data={"known": known}).forecast
        for known in (["price", "ads", "twice", "open"], ["open", "twice", "ads", "price"])
    )
    np.testing.assert_allclose(one["mean"], truth[80:], atol=1)
    pd.testing.assert_frame_equal(one, other)
