"""Generated series of which one leads another, for the models of many related series."""

import numpy as np
import pandas as pd

from support import of, run, table

LAG, LENGTH, LATER = 3, 400, 60


def follower_error(model, related):
    """The error in forecasting a series that repeats another's noise `LAG` steps later.

    It is the root mean square over ten later origins, as a share of the error of the series' true
    mean. No model can get much under 1 from the follower's own past; with the leader, 0.1 is the
    best possible. Unless `related`, the follower repeats noise that is not in the table.
    """
    leader, unseen, other, noise = np.random.default_rng(0).normal(size=(4, LAG + LENGTH + LATER))
    follower = 100 + 10 * (leader if related else unseen)[:-LAG] + noise[LAG:]
    series = {"follower": follower, "leader": 50 + 5 * leader[LAG:], "other": 20 + other[LAG:]}

    def until(origin):
        end = pd.Timestamp("2020-01-01") + pd.Timedelta(days=origin)
        return table({name: values[:origin] for name, values in series.items()}, "D", end)

    fitted, origins = run(until(LENGTH), model, LAG), range(LENGTH, LENGTH + LATER, LATER // 10)
    forecast = np.array([of(fitted.predict(until(origin)), "follower") for origin in origins])
    actual = np.array([follower[origin : origin + LAG] for origin in origins])
    return np.linalg.norm(forecast - actual) / np.linalg.norm(100 - actual)
