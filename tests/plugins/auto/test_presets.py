import numpy as np
import pytest

import manycast
from support import seasonal, table


def default(frame, horizon=6):
    return manycast.run({"horizon": horizon}, frame)


def test_the_default_is_a_calibrated_blend_that_beats_seasonal_naive():
    result = default(table({i: seasonal(72, i, noise=3) + i * np.arange(72) / 9 for i in range(8)}))
    scores = result.leaderboard.set_index("model")["sql"]
    assert scores["blend"] < 0.8 * scores["seasonal_naive"]
    assert result.spec.models["blend"].calibrate


@pytest.mark.parametrize("length", [2, 5, 11, 12, 13, 20])
def test_the_default_forecasts_one_short_series(length):
    forecast = default(table({"a": seasonal(length, swing=0)})).forecast
    np.testing.assert_allclose(forecast["mean"], 100, atol=8)
    assert (forecast["q0.9"] > forecast["q0.1"]).all()
