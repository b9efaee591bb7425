"""Models of logarithms or powers, on errors that are far from lognormal."""

from dataclasses import replace

import numpy as np
import pytest


@pytest.mark.parametrize(
    ("name", "options"),
    [("TBATS", {"use_trend": False, "use_arma_errors": False}), ("MFLES", {"max_rounds": 10})],
)
def test_the_mean_is_the_series_own(name, options, model, forecast, task):
    series = np.random.default_rng(0).gamma(0.5, 100, (6, 200))
    result = forecast(model(name, **options), series, replace(task, seasons=(4,)))
    assert result.mean.mean() == pytest.approx(series.mean(), rel=0.25)
