import numpy as np
import pandas as pd

from support import monthly, needs, of, run, seasonal, table

pytestmark = needs("manycast_darts")
LINEAR = "darts.LinearRegressionModel"


def test_a_smooth_irrelevant_covariate_does_not_send_the_regression_wild():
    frame = monthly(3, 66)
    step = frame.groupby("id").cumcount()
    frame["price"] = np.where(step < 60, (10 * 1.003**step).round(4), 12.2)
    frame["y"] = frame["y"].where(step < 60)
    forecast = run(frame, LINEAR, data={"known": "price"}).forecast
    np.testing.assert_allclose(of(forecast, "s0"), seasonal(6, noise=0, start=60), atol=3)


def test_a_series_too_young_for_its_season_to_be_taken_out_falls_back():
    frame = pd.concat([monthly(3), table({"young": seasonal(23, start=37)})])
    assert list(run(frame, LINEAR).series["status"]) == ["ok", "ok", "ok", "fallback"]
