"""A history of forecasts in a file: stamps, repeated nights, shared files and those who read it."""

import datetime as dt
import io
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import manycast
from buckets import EITHER, NEEDS_S3, bucket_of, s3_bucket
from manycast import InputError
from manycast_files import history
from manycast_files.remote import transfer
from support import noted, run, spec, table

SUFFIXES = pytest.mark.parametrize("suffix", ["csv", "parquet"])


def days(end, **last):
    """Daily series up to a day of March, each at one value."""
    return table({name: np.full(20, value) for name, value in last.items()}, "D", f"2024-03-{end}")


def night(frame, path, **keys):
    return run(frame, horizon=2, output={"path": str(path), "mode": "history"}, **keys)


def rows(path):
    """Each series' forecast, by its id and the day of its origin."""
    read = pd.read_csv(path, dtype={"id": str}) if path.suffix == ".csv" else pd.read_parquet(path)
    groups = read.groupby(["id", pd.to_datetime(read["origin"]).dt.day])["mean"]
    assert set(groups.size()) == {2}
    return groups.first().to_dict()


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range(end="2024-02-29", periods=20, freq="ME"),
        pd.bdate_range(end="2024-03-01", periods=20),
        pd.date_range(end="2024-10-27 02:00", periods=20, freq="h", tz="UTC").tz_convert("CET"),
        pd.period_range(end="2024Q4", periods=20, freq="Q"),
        pd.Index([dt.date(2024, 1, 1) + dt.timedelta(7 * week) for week in range(20)]),
        pd.Index(range(0, 100, 5)),
    ],
    ids=["month ends", "weekdays", "zoned hours", "periods", "dates", "steps"],
)
def test_the_origin_is_the_last_time_of_the_history_whatever_the_gap(times):
    frame = pd.DataFrame({"id": "a", "date": times, "y": np.arange(20.0)})
    stamped = run(frame, backtest={"gap": 2}).stamped().table
    assert set(stamped["origin"]) == {times[-1]}
    assert stamped["origin"].dtype == stamped["date"].dtype


def test_series_have_their_own_origins_and_a_users_column_keeps_its_name(tmp_path):
    frame = pd.concat([days(10, a=1), days(12, b=2)]).rename(columns={"id": "origin"})
    output = {"path": str(tmp_path / "f.parquet"), "stamp": True}
    run(frame, data={"id": "origin", "origin": "own"}, output=output)
    found = pd.read_parquet(output["path"]).groupby("origin")["_origin"].first()
    assert found.dt.day.to_dict() == {"a": 10, "b": 12}


def test_a_runs_stamp_survives_saving_and_changes_with_the_run(tmp_path):
    def stamp(result):
        return result.stamped().table["run"][0]

    (first := run(days(10, a=1))).save(tmp_path)
    assert stamp(first) == stamp(manycast.load(tmp_path)) == stamp(run(days(10, a=1)))
    others = run(days(10, a=2)), run(days(11, a=1)), run(days(10, a=1), "mean")
    assert len({stamp(one) for one in (first, *others)}) == 4


@SUFFIXES
def test_a_repeat_replaces_only_its_own_origin_and_series(suffix, tmp_path):
    path = tmp_path / f"history.{suffix}"
    night(days(10, **{"007": 1, "7": 2}), path)
    night(days(11, **{"007": 3, "7": 4}), path)
    night(days(11, other=5), path, quantiles=[0.2, 0.8])
    before = path.stat().st_mtime_ns
    night(days(11, **{"007": 3, "7": 4}), path)
    assert path.stat().st_mtime_ns == before
    night(days(11, **{"007": 6}), path)
    assert rows(path) == {
        ("007", 10): 1,
        ("7", 10): 2,
        ("007", 11): 6,
        ("7", 11): 4,
        ("other", 11): 5,
    }


@SUFFIXES
def test_a_file_that_could_lose_rows_is_refused(suffix, tmp_path):
    path = tmp_path / f"history.{suffix}"
    run(days(10, a=1), output=str(path))
    with pytest.raises(InputError, match="is not a history of forecasts"):
        night(days(10, a=1), path)
    path.unlink()
    night(days(10, a=1).assign(item="tea"), path, data={"id": ["id", "item"]})
    before = path.read_bytes()
    with pytest.raises(InputError, match="may tell its series apart by 'item'"):
        night(days(10, a=2), path)
    assert path.read_bytes() == before


def test_a_failure_half_way_leaves_the_history(tmp_path, monkeypatch):
    night(days(10, a=1), path := tmp_path / "history.csv")

    def fills(file, content):
        file.write_text("id,da")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fills)
    with pytest.raises(OSError, match="No space"):
        night(days(11, a=2), path)
    assert (rows(path), list(tmp_path.iterdir())) == ({("a", 10): 1}, [path])


def test_jobs_that_write_at_once_keep_each_others_rows(tmp_path):
    stamped = [run(days(10, **{name: 1}), horizon=2).stamped() for name in "abcdef"]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(history.add_to_history, stamped, [tmp_path / "h.csv"] * 6))
    assert rows(tmp_path / "h.csv") == {(name, 10): 1 for name in "abcdef"}


def interrupted(monkeypatch, owner, name, other_job):
    """Have another job run just before the first call of a function."""
    function = getattr(owner, name)

    def late(*arguments, **options):
        monkeypatch.setattr(owner, name, function)
        other_job()
        return function(*arguments, **options)

    monkeypatch.setattr(owner, name, late)


@EITHER
def test_at_a_url_a_job_starts_again_if_another_wrote_meanwhile(kind, monkeypatch):
    bucket = bucket_of(kind, monkeypatch)
    night(days(10, a=1), url := bucket / "h.csv")
    interrupted(monkeypatch, history, "_merge", lambda: night(days(10, b=2), url))
    night(days(10, c=3), url)
    assert list(pd.read_csv(io.BytesIO(bucket.get("h.csv")))["id"].unique()) == ["a", "b", "c"]


@NEEDS_S3
@pytest.mark.parametrize("earlier", ["", "a"])
def test_s3_itself_refuses_the_later_of_two_writes(earlier, monkeypatch):
    url = manycast.as_path((bucket := s3_bucket(monkeypatch)) / "h.csv")
    stamped = {name: run(days(10, **{name: 1})).stamped() for name in "abc"}
    if earlier:
        history.add_to_history(stamped["a"], url)
    interrupted(monkeypatch, transfer, "upload", lambda: history.add_to_history(stamped["b"], url))
    history.add_to_history(stamped["c"], url)
    assert "".join(pd.read_csv(io.BytesIO(bucket.get("h.csv")))["id"].unique()) == f"{earlier}bc"


def test_hours_are_written_alike_on_a_night_whose_origin_is_midnight(tmp_path):
    for end in ("2024-03-10 00:00", "2024-03-10 05:00"):
        night(table({"a": np.ones(30)}, "h", end), tmp_path / "h.csv")
    origins = pd.read_csv(tmp_path / "h.csv")["origin"].unique()
    assert list(origins) == ["2024-03-10 00:00:00", "2024-03-10 05:00:00"]


@pytest.mark.parametrize(
    "output",
    [
        {"path": "h.csv"},
        {"path": "h.parquet"},
        {"use": "sql", "url": "sqlite:///h.db", "table": "h"},
    ],
    ids=["csv", "parquet", "sql"],
)
def test_predict_adds_to_the_history_and_monitor_and_external_read_it(output, cli):
    """The series rises by one a day, so naive's error tells which origin was scored."""
    frame = table({"a": np.arange(31.0), "b": np.arange(31.0)}, "D", "2024-03-31")
    keys = {"data": {"path": "t.csv"}, "output": output | {"mode": "history"}}
    Path("s.yaml").write_text(json.dumps(spec(horizon=2, folds=1, **keys)))
    for day in (26, 27, 28, 29, 30, 30):
        frame[frame["date"].dt.day <= day].to_csv("t.csv", index=False)
        words = (
            ("run", "s.yaml", "--out", "r") if day == 26 else ("predict", "r", "--data", "s.yaml")
        )
        assert (done := cli(*words)).status == 0, done.err
    run(days(29, other=5), horizon=2, output=keys["output"])

    saved, place = manycast.load("r"), output.get("path", "s.yaml")
    latest, first = (saved.monitor(frame, place, origin=one) for one in (None, "2024-03-26"))
    assert latest.points["mean"].tolist() == [28.0] * 4
    assert noted(latest, "5 origins", "2024-03-29")
    assert (first.points["mean"].tolist(), first.scores["mae"]) == ([25.0] * 4, 1.5)
    done = cli("monitor", "r", "--data", "t.csv", "--forecast", place, "--origin", "2024-01-01")
    assert "no forecast is from 2024-01-01. They are from 2024-03-26 to 2024-03-30" in done.err

    source = {"source" if key == "use" else key: one for key, one in output.items()}
    entry = {"use": "external", "unknown_ids": "ignore", **source}
    again = run(frame[frame["date"].dt.day <= 30], entry, 2, folds=2)
    assert again.forecast["mean"].tolist() == [29.0] * 4
    assert again.leaderboard.set_index("model").loc["m", "mae"] == 1.5
