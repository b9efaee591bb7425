import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import manycast
from manycast import InputError
from support import EVERY_BACKEND, BottomUp, monthly, plugin, run

FIXTURES = Path(__file__).parent / "saved_runs"
MODELS = {
    "../up": "linear",
    "a": "drift",
    "b": {"use": "ensemble", "members": ["../up", "a"], "calibrate": True},
}


@pytest.fixture(scope="module")
def result():
    return run(monthly(), MODELS, folds=2)


def contents(folder):
    return {
        path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


def test_a_run_opens_whole_and_saves_again_unchanged(result, tmp_path):
    result.save(tmp_path / "run")
    loaded = manycast.load(tmp_path / "run")
    for name in ("forecast", "leaderboard", "backtest", "series"):
        pd.testing.assert_frame_equal(
            getattr(loaded, name), getattr(result, name), check_exact=True
        )
    assert (loaded.notes, loaded.weights, loaded.spec) == (
        result.notes,
        result.weights,
        result.spec,
    )
    assert loaded.versions["pandas"] == pd.__version__
    loaded.save(tmp_path / "copy")
    assert contents(tmp_path / "copy") == contents(tmp_path / "run")
    assert sorted(os.listdir(tmp_path)) == ["copy", "run"]


def test_the_saved_spec_runs_again_to_the_same_forecast(result, tmp_path):
    result.save(tmp_path / "run")
    again = manycast.run(tmp_path / "run/model/spec.yaml", monthly())
    pd.testing.assert_frame_equal(again.forecast, result.forecast)


@pytest.mark.parametrize("zone", ["Europe/Berlin", "UTC", "+05:30"])
@pytest.mark.parametrize("backend", ["numpy_nullable", "pyarrow"])
def test_newer_data_is_read_in_the_runs_time_zone(zone, backend, tmp_path):
    frame = monthly().assign(date=lambda rows: rows["date"].dt.tz_localize(zone))
    result = run(frame.convert_dtypes(dtype_backend=backend))
    result.save(tmp_path / "run")
    loaded = manycast.load(tmp_path / "run")
    forecast = loaded.predict(frame.assign(date=frame["date"].dt.tz_convert("Asia/Tokyo")))
    assert list(forecast["date"]) == list(result.forecast["date"])
    with pytest.raises(InputError, match="no time zone, but the run's data has times with"):
        loaded.predict(monthly())


@pytest.mark.parametrize("freq", ["D", "ME", "QS"])
def test_newer_data_of_another_frequency_is_refused(result, freq):
    frame = monthly(1, 40).assign(date=pd.date_range("2020-01-01", periods=40, freq=freq))
    with pytest.raises(InputError, match=r"monthly \(month starts\)"):
        result.predict(frame)


@pytest.mark.parametrize("kept", ["out", "out/report.txt", "out/model/manifest.json"])
def test_a_run_never_replaces_what_is_not_a_run(result, tmp_path, kept):
    (tmp_path / kept).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / kept).write_text("{}")
    with pytest.raises(InputError, match="is not a saved run"):
        result.save(tmp_path / "out")
    assert contents(tmp_path) == {Path(kept): b"{}"}


def test_a_run_replaces_an_earlier_one_and_keeps_the_users_files_in_it(result, tmp_path):
    result.save(tmp_path / "run")
    (tmp_path / "run/notes.txt").write_text("mine")
    run(monthly(), "mean").save(tmp_path / "run")
    assert manycast.load(tmp_path / "run").spec.forecast == "m"
    assert (tmp_path / "run/notes.txt").read_text() == "mine"
    assert os.listdir(tmp_path) == ["run"]


def test_a_save_that_fails_part_way_leaves_the_earlier_run_whole(result, tmp_path):
    result.save(tmp_path / "run")
    before = contents(tmp_path)
    unwritable = run(monthly(), "mean", folds=1)
    unwritable.backtest["model"] = object()
    with pytest.raises(ValueError, match="Could not convert"):
        unwritable.save(tmp_path / "run")
    assert contents(tmp_path) == before


def test_a_newer_format_and_a_damaged_model_are_refused(result, tmp_path):
    result.save(tmp_path / "run")
    manifest = tmp_path / "run/model/manifest.json"
    original = manifest.read_text()
    manifest.write_text(json.dumps(json.loads(original) | {"manycast_run": 99}))
    with pytest.raises(InputError, match=r"format 99.*Upgrade"):
        manycast.load(tmp_path / "run")
    manifest.write_text(original)
    next((tmp_path / "run").rglob("weights.json")).write_text("[1, 0]")
    with pytest.raises(InputError, match="the model 'b' are not as they were saved"):
        manycast.load(tmp_path / "run")


@pytest.mark.parametrize(
    "folder",
    [
        pytest.param(path, id=path.name, marks=[EVERY_BACKEND] if "extras" in path.name else [])
        for path in sorted(FIXTURES.glob("format*"))
    ],
)
def test_a_run_of_each_released_format_opens_and_predicts_as_it_did(folder):
    loaded = manycast.load(folder / "run")
    saved = pd.read_csv(folder / "run/leaderboard.csv")
    pd.testing.assert_frame_equal(loaded.leaderboard[["model", "sql"]], saved[["model", "sql"]])
    assert set(loaded.backtest["model"]) == set(saved["model"])
    assert set(loaded.forecast["store"]) < set(loaded.series["store"])
    assert loaded.notes
    assert sum(loaded.weights["blend"].values()) == pytest.approx(1)
    newer, expected = (
        pd.read_parquet(folder / f"{name}.parquet") for name in ("newer", "expected")
    )
    forecast = loaded.predict(newer)
    if (members := folder / "members.json").exists():
        # It blends `smoothing`, which is estimated again and may improve. Its global fits may not.
        pd.testing.assert_series_equal(forecast["mean"], expected["mean"], rtol=0.02, atol=0.1)
        found = loaded.on(newer).forecasts()
        for name, mean in json.loads(members.read_text()).items():
            np.testing.assert_allclose(found[name].mean, mean, rtol=1e-3, atol=1e-4)
    else:
        # Another processor may move a local model a little. The quantiles of totals are sampled.
        rtol = 1e-2 if loaded.spec.reconcile else 1e-3
        pd.testing.assert_frame_equal(forecast, expected, rtol=rtol)
        pd.testing.assert_series_equal(forecast["mean"], expected["mean"], rtol=1e-3)


def test_a_run_whose_totals_were_fitted_with_its_leaves_predicts_as_it_did():
    loaded = manycast.load(
        FIXTURES / "own-reconciler", plugins=[plugin(reconcilers={"sum": BottomUp})]
    )
    prediction = loaded.predict_in_full(monthly().astype({"date": "M8[ns]"}))
    pd.testing.assert_frame_equal(prediction.forecast, loaded.forecast, rtol=2e-2)
    assert list(prediction.series["status"]) == ["ok"] * 5
    assert not prediction.notes


def test_the_current_format_has_a_fixture(result, tmp_path):
    result.save(tmp_path / "run")
    version = json.loads((tmp_path / "run/model/manifest.json").read_text())["manycast_run"]
    assert (FIXTURES / f"format{version}").is_dir()


def test_opening_and_predicting_unpickle_nothing_and_opening_imports_no_backend(python, tmp_path):
    shutil.copytree(FIXTURES / "format1", tmp_path, dirs_exist_ok=True)
    script = """
import sys, traceback, manycast
def report(event, args):
    # Dask, which a backend imports, pickles and unpickles its own functions as it loads.
    if event == "pickle.find_class" and "<frozen importlib" not in str(traceback.extract_stack()):
        print("unpickled", args)
sys.addaudithook(report)
run = manycast.load("run")
print(sorted({"lightgbm", "statsforecast"} & sys.modules.keys()))
print(len(run.predict("here.yaml")) > 0)
"""
    # With no worker, whose replies are pickles, all that a backend loads is seen.
    here = "{data: {path: newer.parquet}, horizon: 1, executor: {workers: 0}}"
    (tmp_path / "here.yaml").write_text(here)
    assert python("-c", script).stdout.split() == ["[]", "True"]
