"""Series that have moved only by rounding errors."""

import numpy as np
from numpy.testing import assert_allclose

from manycast import Future, Panel, Task
from manycast_lightgbm.model import LightGBM


def test_a_launch_after_rounding_errors_leaves_the_other_intervals_alone():
    rng = np.random.default_rng(0)
    steady = rng.normal(100, 5, (30, 60))
    late = np.append(1e-15 * rng.random(20), rng.normal(100, 5, 40))
    model = LightGBM(rows=4_000, trees=40, base="recent")
    fitted = model.fit(Panel.of([*steady, late]), Task(3))
    forecast = fitted.predict(Panel.of(steady), Future(3))
    assert_allclose(forecast.mean, 100, atol=8)
    assert_allclose(np.ptp(forecast.bands, axis=-1), 2 * 1.28 * 5, rtol=0.6)
