"""A daily pattern that follows the local clock, forecast across the start of summer time."""

import numpy as np
import pandas as pd
import pytest

from support import needs, run

pytestmark = needs("manycast_networks")


@pytest.mark.parametrize(
    "name",
    [
        "neuralprophet",
        *(pytest.param(one, marks=pytest.mark.slow) for one in ("deepfactor", "deepvar")),
    ],
)
def test_the_season_keeps_to_the_clock(name):
    times = pd.date_range("2024-03-01", "2024-04-05", freq="h", tz="Europe/Berlin")
    truth = 100 + 30 * np.sin(2 * np.pi * times.hour.to_numpy() / 24)
    noisy = truth + np.random.default_rng(0).normal(0, 0.5, len(times))
    frame = pd.DataFrame({"id": "a", "date": times, "y": noisy})
    forecast = run(frame[:-24], name, 24, data={"seasons": [24]}).forecast
    # An hour's shift would be an error of up to 7.8.
    np.testing.assert_allclose(forecast["mean"], truth[-24:], atol=1.5)
