"""A saved run forecasts later, elsewhere, from other history."""

import numpy as np
import pandas as pd

import manycast
from support import monthly, noted, of, run, seasonal, table


def test_newer_history_with_a_new_a_stopped_and_shortened_series(model, tmp_path):
    whole = {name: seasonal(72, seed, noise=0.5) for seed, name in enumerate(["a", "b", "gone"])}
    frame = table(whole, end="2025-03-01")
    frame = frame[(frame["id"] != "gone") | (frame["date"] <= "2024-01-01")]
    first = run(frame[frame["date"] <= "2024-12-01"], model, folds=1)
    assert "gone" in set(first.forecast["id"])
    first.save(tmp_path / "run")

    new = table({"new": seasonal(3, start=69)}, end="2025-03-01")
    newer = pd.concat([frame[frame["date"] >= "2019-10-01"], new])
    prediction = manycast.load(tmp_path / "run").predict_in_full(newer)

    forecast = prediction.forecast
    assert list(forecast["id"].unique()) == ["a", "b", "new"]
    assert set(forecast["date"]) == set(pd.date_range("2025-04-01", periods=6, freq="MS"))
    np.testing.assert_allclose(of(forecast, "a"), seasonal(6, noise=0, start=72), atol=2.5)
    status = prediction.series.set_index("id")["status"].to_dict()
    assert status == {"a": "ok", "b": "ok", "gone": "stopped", "new": "new"}
    assert noted(prediction, "New", "id='new'")
    assert noted(prediction, "Stopped", "id='gone'")


def test_a_new_process_loads_the_run_to_the_same_forecast(model, python, tmp_path):
    frame = monthly()
    result = run(frame, model, folds=2)
    result.save(tmp_path / "run")
    frame.to_parquet(tmp_path / "t.parquet")
    done = python("-m", "manycast", "predict", "run", "--data", "t.parquet", "--out", "f.parquet")
    assert (done.returncode, done.stderr) == (0, "")
    again = pd.read_parquet(tmp_path / "f.parquet")
    pd.testing.assert_frame_equal(again, result.forecast, rtol=1e-12)
