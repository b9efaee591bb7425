"""`method: sum_paths` adds up the paths that the model drew."""

import numpy as np
import pytest

from manycast import Forecast, InputError
from support import direct, run, table

SCORES = np.arange(-50.0, 50.0) + 0.5


def opposed(history, future, task):
    """Series `b` moves against the others, at half their size."""
    sizes = np.where(history.keys["id"] == "b", -0.5, 1.0)
    paths = 100 + sizes[:, None, None] * np.tile(SCORES, (future.horizon, 1))
    quantiles = np.moveaxis(np.quantile(paths, task.quantiles, axis=-1), 0, -1)
    return Forecast(paths.mean(axis=-1), quantiles, paths=paths)


def summed(model="custom", folds=0, **keys):
    frame = table({name: 90.0 + np.arange(70) % 30 for name in "abc"}, "D", "2024-12-04")
    frame = frame[(frame["id"] != "c") | (frame["date"] < "2024-10-10")]
    reconcile = {"levels": [[]], "method": "sum_paths"} | keys
    plugins = [direct(opposed, quantiles=True)]
    return run(frame, model, 6, folds, reconcile=reconcile, plugins=plugins), frame


def test_totals_over_series_and_time_keep_the_models_dependence():
    result, frame = summed(folds=1, temporal="week")
    total = result.forecast[result.forecast["level"] == "total"]
    # The stopped series is in no total, and the other two half cancel.
    assert set(zip(total["mean"], total["q0.9"], strict=True)) == {(200, 200 + 39.5 / 2)}
    assert "m (reconciled)" in set(result.leaderboard["model"])

    [week] = result.temporal[result.temporal["level"] == "total"].to_dict("records")
    observed = frame.loc[frame["date"] >= "2024-12-02", "y"].sum()
    assert week["q0.9"] == pytest.approx(observed + 4 * (200 + 39.5 / 2))


def test_where_every_leaf_falls_back_they_are_added_as_independent():
    rng = np.random.default_rng(0)
    frame = table({name: rng.normal(100, 5, 40) for name in "abcd"}, "D")
    plugins = [direct(opposed, quantiles=True, shortest=30)]
    reconcile = {"levels": [[]], "method": "sum_paths"}
    result = run(frame, "custom", 6, 3, reconcile=reconcile, plugins=plugins)
    assert result.paths is not None
    early = result.predict(frame[frame["date"] < "2024-11-15"])
    variances = (early["q0.9"] - early["q0.1"]) ** 2
    total = early["level"] == "total"
    assert variances[total].sum() == pytest.approx(variances[~total].sum(), rel=0.3)


def test_a_model_with_no_paths_or_a_number_of_paths_is_refused():
    with pytest.raises(InputError, match="drew none"):
        summed("naive")
    with pytest.raises(InputError, match="Set `paths` on the model"):
        summed(paths=50)
