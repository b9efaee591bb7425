"""What is done differently for a large table gives what a small one gets."""

import gc
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import manycast
from manycast import Capabilities, Fitted, Forecast, Model, Panel, Task
from manycast.contract.panel import batches_of, first_and_last, offsets_of
from manycast.engine.jobs import Job
from manycast.engine.origins import cut_folds
from support import monthly, noted, plugin, run, spec

FRAME = monthly(24, 40).assign(
    price=np.random.default_rng(0).uniform(1, 2, 960), shop=lambda table: table["id"].str[-1] < "5"
)
FRAME = FRAME[(FRAME["id"] != "s3") | (FRAME["date"] < "2023")]
FRAME.loc[FRAME["date"] > "2024-06-01", "y"] = np.nan
DATA = {"known": ["price"], "static": ["shop"]}
MODELS = {
    "local": "smoothing",
    "line": "drift",
    "pooled": {"use": "linear", "base": "recent"},
    "split": {"use": "linear", "base": "recent", "by": "shop"},
    "blend": {"use": "ensemble", "members": ["local", "line", "pooled", "split"]},
}


@pytest.fixture
def jobs(monkeypatch):
    seen, call = [], Job.__call__
    monkeypatch.setattr(
        Job, "__call__", lambda job, threads: seen.append(job) or call(job, threads)
    )
    return seen


@pytest.mark.parametrize("mode", ["expanding", "no-refit"])
def test_chunks_and_folds_that_are_cut_on_demand_change_nothing(monkeypatch, jobs, mode):
    keys = {"folds": 2, "data": DATA, "backtest": {"mode": mode}}
    whole, few = run(FRAME, MODELS, **keys), len(jobs)
    monkeypatch.setattr("manycast.engine.requests._CHUNK_POINTS", 250)
    monkeypatch.setattr("manycast.engine.origins._HELD_POINTS", 0)
    monkeypatch.setattr("manycast.contract.panel._BATCH_POINTS", 20)
    chunked = run(FRAME, MODELS, **keys)
    assert len(jobs) > 2 * few
    assert any(not len(job.history) for job in jobs[few:])
    for table in ("forecast", "backtest", "series"):
        pd.testing.assert_frame_equal(getattr(chunked, table), getattr(whole, table), rtol=1e-9)
    assert {key: chunked.details[key] for key in ("pooled", "split")} == {
        key: whole.details[key] for key in ("pooled", "split")
    }
    pd.testing.assert_frame_equal(chunked.predict(FRAME), whole.forecast, rtol=1e-9)


def test_a_model_that_reads_series_together_is_never_handed_a_chunk(monkeypatch, jobs):
    monkeypatch.setattr("manycast.engine.requests._CHUNK_POINTS", 250)
    model = {"use": "linear", "base": "recent", "features": {"groups": ["shop"]}}
    run(FRAME, model, data=DATA | {"categorical": ["shop"]})
    assert [len(job.history) for job in jobs if "features" in job.factory.options] == [23]


def test_only_one_large_fold_is_held_at_a_time(monkeypatch):
    monkeypatch.setattr("manycast.engine.origins._HELD_POINTS", 0)
    bench = manycast.read(spec(folds=3, data=DATA), FRAME)
    folds = cut_folds(bench.history, bench.spec, Task(6, seasons=(12,)), [])
    lengths = [int(fold.origin.history.lengths.max()) for fold in folds]
    gc.collect()
    panels = [one for one in gc.get_objects() if type(one) is Panel and "shop" in one.static]
    assert lengths == [16, 22, 28]
    assert {int(one.lengths.max()) for one in panels if len(one) > 20} == {28, 34}


def test_a_chunk_travels_without_the_rest_of_the_panel():
    sizes = []

    class Weighing(manycast.Executor):
        def run(self, jobs):
            for index, job in enumerate(jobs):
                sent = pickle.dumps(job.call)
                sizes.extend([len(sent)] if job.kind.startswith("m ") else [])
                yield index, pickle.loads(sent)(1)

    frame = monthly(750, 100)
    run(frame, "smoothing", executor="weighing", plugins=[plugin(executors={"weighing": Weighing})])
    assert len(sizes) == 4
    assert sum(sizes) < 1.2 * frame["y"].to_numpy().nbytes


class Counting(Model):
    """Forecasts how many points it was fitted on."""

    def capabilities(self, task):
        return Capabilities("global", most_points=200, any_scale=True)

    def fit(self, history, task):
        return Counted(len(history.values))

    def load(self, folder, task):
        return Counted(int((folder / "points").read_text()))


class Counted(Fitted):
    def __init__(self, points):
        self.points = points

    def predict(self, history, future):
        return Forecast(np.full((len(history), future.horizon), float(self.points)))

    def save(self, folder):
        (folder / "points").write_text(str(self.points))


def test_a_global_model_gets_a_sample_of_more_than_it_can_use_and_says_so():
    plugins = [plugin(models={"counting": Counting})]
    large, small = (run(monthly(count, 60), "counting", plugins=plugins) for count in (20, 3))
    assert (set(large.forecast["mean"]), large.forecast["id"].nunique()) == ({240}, 20)
    assert noted(large, "m was fitted on a random sample of 4 series")
    assert set(small.forecast["mean"]) == {180}
    assert not noted(small, "sample")


def test_narrow_types_read_as_their_wide_values_do_and_the_frame_is_left_alone():
    narrow = pd.concat([FRAME, FRAME.sample(frac=0.5, random_state=0)]).astype(
        {"y": "f4", "price": "f4", "shop": "i1"}
    )
    wide, before = narrow.astype({"y": "f8", "price": "f8", "shop": "i8"}), narrow.copy()
    for extra in ({"duplicates": "mean"}, {"duplicates": "sum", "frequency": "quarterly"}):
        one, other = (manycast.read(spec(data=DATA | extra), t).history for t in (narrow, wide))
        for panel in (one, other):
            assert {column.dtype for column in (panel.values, *panel.static.values())} == {
                np.dtype("f8")
            }
        np.testing.assert_array_equal(one.values, other.values)
        np.testing.assert_array_equal(one.known["price"], other.known["price"])
    pd.testing.assert_frame_equal(narrow, before)


@given(st.lists(st.lists(st.booleans(), max_size=5), min_size=1, max_size=6))
def test_first_and_last_flags_are_those_that_a_loop_finds(series):
    offsets = offsets_of(np.array([len(one) for one in series]))
    first, last = first_and_last(np.array([flag for one in series for flag in one], bool), offsets)
    found = [
        [start + place for place, flag in enumerate(one) if flag] or [-1]
        for start, one in zip(offsets, series, strict=False)
    ]
    assert (list(first), list(last)) == ([one[0] for one in found], [one[-1] for one in found])


@given(st.lists(st.integers(0, 9), min_size=1, max_size=12), st.integers(1, 12))
def test_batches_hold_everything_once_and_pass_their_size_by_under_one_item(sizes, most):
    batches = batches_of(np.array(sizes), most)
    assert list(np.concatenate(batches)) == list(range(len(sizes)))
    assert all(len(rows) and sum(sizes[row] for row in rows[:-1]) < most for rows in batches)


@pytest.mark.parametrize("kind", [object, "string", "category"])
def test_parquet_gives_only_the_needed_columns_with_their_types(tmp_path, kind):
    from manycast_files.read import File

    frame = FRAME.astype({"id": kind}).rename(columns={"y": "Y "}).set_index("date")
    frame.to_parquet(tmp_path / "t.parquet")
    read = File(path="t.parquet").read_columns
    assert sorted(read(tmp_path, (), ["id", "date", "y"])) == ["Y ", "date", "id"]
    assert "price" in read(tmp_path, (), ["id", "date", "units"])
    from_file = run(None, data=DATA | {"path": str(tmp_path / "t.parquet")})
    pd.testing.assert_frame_equal(from_file.forecast, run(frame, data=DATA).forecast)


def test_a_folder_named_by_nullable_ids_reads(tmp_path):
    frame = monthly(2).replace({"s0": "10", "s1": "11"}).astype({"id": "Int64"})
    frame.to_parquet(tmp_path / "t", partition_cols=["id"])
    assert list(run(None, data={"path": str(tmp_path / "t")}).series["id"]) == ["10", "11"]
