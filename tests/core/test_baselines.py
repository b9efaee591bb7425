import numpy as np
import pytest
from statsforecast import models

from support import of, run, seasonal, table, width


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("naive", models.Naive()),
        ("seasonal_naive", models.SeasonalNaive(12)),
        ("mean", models.HistoricAverage()),
        ("drift", models.RandomWalkWithDrift()),
    ],
)
def test_baselines_equal_statsforecasts(name, reference):
    series = {"a": seasonal(200) + np.arange(200), "b": seasonal(131, 1)}
    forecast = run(table(series), name, 30, data={"bounds": [None, None]}).forecast
    for key, values in series.items():
        expected = reference.forecast(y=values, h=30, level=[80])
        np.testing.assert_allclose(of(forecast, key), expected["mean"])
        # The two differ by a degree of freedom in the variance.
        np.testing.assert_allclose(
            width(forecast, key), expected["hi-80"] - expected["lo-80"], rtol=0.01
        )


def test_seasonal_naive_goes_back_a_season_over_a_gap_and_is_less_sure_there():
    values = seasonal(48)
    values[[37, 47]] = np.nan
    forecast = run(table({"a": values, "b": seasonal(48)}), "seasonal_naive", 12).forecast
    np.testing.assert_array_equal(of(forecast, "a"), values[[36, 25, *range(38, 47), 35]])
    assert width(forecast, "a")[1] == pytest.approx(2**0.5 * width(forecast, "a")[0])


def test_drift_counts_the_steps_that_a_series_was_silent():
    frame = table({"a": [0, 2, np.nan, 6, np.nan, np.nan], "b": np.ones(6)})
    np.testing.assert_allclose(of(run(frame, "drift", 2).forecast, "a"), [12, 14])


def test_seasonal_naive_needs_two_seasons_unless_told():
    frame = table({"a": np.arange(20.0)})
    assert list(run(frame, "seasonal_naive", 2).forecast["mean"]) == [19, 19]
    assert list(run(frame, {"use": "seasonal_naive", "season": 12}, 2).forecast["mean"]) == [8, 9]
