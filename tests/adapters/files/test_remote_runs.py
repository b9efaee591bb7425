"""A run at a URL is replaced whole or not at all, and the user's files beside it stay."""

import itertools
import json
from dataclasses import replace
from pathlib import Path

import pytest

import manycast
from buckets import EITHER, NEEDS_S3, bucket_of, memory_bucket
from manycast import InputError, testing
from manycast_files.remote import transfer
from manycast_files.store.remote import ARCHIVE
from support import monthly, run, spec

TABLE = monthly(2, 30)


class Killed(BaseException):
    pass


@pytest.fixture(scope="module")
def runs():
    """Each has a file that the other lacks. They are small, so that they can be saved often."""
    old, new = (run(TABLE, model).saved(with_files=False) for model in ("naive", "drift"))
    return replace(old, files={"old.txt": b"old"}), replace(new, files={"new.txt": b"new"})


def store(location):
    return manycast.store_at(location, manycast.Registry())


def model_in(location):
    """The model of the run there, whose tables and fits must agree."""
    opened = manycast.load(location)
    use = opened.spec.models[opened.spec.forecast].use
    assert (opened.forecast["mean"].diff() == 0).any() == (use == "naive")
    return use


@EITHER
def test_the_store_keeps_the_contract_and_a_download_is_a_run(kind, monkeypatch, tmp_path):
    bucket = bucket_of(kind, monkeypatch)
    for check in testing.STORE_CHECKS:
        check(bucket / "r")
    manycast.write_files(bucket.contents(), tmp_path)
    assert model_in(tmp_path / "r") == model_in(f"file://{tmp_path}/r") == "drift"


@pytest.mark.parametrize(
    ("kind", "start"),
    [
        ("memory", "saved"),
        pytest.param("memory", "uploaded", marks=pytest.mark.slow),
        pytest.param("s3", "saved", marks=[NEEDS_S3, pytest.mark.slow]),
    ],
)
def test_a_kill_at_any_write_leaves_the_old_run_or_the_new(
    kind, start, runs, monkeypatch, tmp_path
):
    old, new = runs
    for name, saved in {"old": old, "new": new}.items():
        store(tmp_path / name).save(saved)
    mine, attempt, seen = {"notes.txt": b"mine", "model/mine.txt": b"too"}, transfer._attempt, []
    for allowed in itertools.count():
        bucket, writes = bucket_of(kind, monkeypatch), itertools.count()
        if start == "saved":
            store(bucket.url).save(old)
        uploaded = manycast.read_files(tmp_path / "old") if start == "uploaded" else {}
        for name, content in (uploaded | mine).items():
            bucket.put(name, content)

        def dying(url, verb, work, writes=writes, allowed=allowed):
            if verb != "read" and next(writes) >= allowed:
                raise Killed
            return attempt(url, verb, work)

        with monkeypatch.context() as patch:
            patch.setattr(transfer, "_attempt", dying)
            try:
                store(bucket.url).save(new)
                break
            except Killed:
                seen.append(model_in(bucket.url))
        # Saving either again finishes the work.
        name, saved = [("old", old), ("new", new)][allowed % 2]
        store(bucket.url).save(saved)
        found = bucket.contents()
        assert found.pop(ARCHIVE)
        assert found == manycast.read_files(tmp_path / name) | mine
    assert seen == ["naive", *["drift"] * (allowed - 1)]
    assert allowed > 10


@EITHER
def test_a_users_files_are_never_replaced_or_removed(kind, runs, monkeypatch):
    bucket, (old, new) = bucket_of(kind, monkeypatch), runs
    bucket.put("taken/notes.txt", "mine")
    for name in ("taken", "taken/notes.txt"):
        with pytest.raises(InputError, match=f"{bucket / name} exists and is not a saved run"):
            store(bucket / name).check()
    store(bucket / "r").save(old)
    bucket.put("r/new.txt", "mine")
    before = bucket.contents()
    with pytest.raises(InputError, match=f"would replace {bucket / 'r/new.txt'}"):
        store(bucket / "r").save(new)
    assert bucket.contents() == before

    bucket.system.rm_file(bucket / "r/new.txt")
    store(bucket / "r").save(new)
    assert "r/old.txt" not in bucket.names()
    bucket.put("r/old.txt", "now mine")
    store(bucket / "r").save(replace(new, notes=["Another run."]))
    assert bucket.get("r/old.txt") == b"now mine"


def test_a_run_is_not_saved_over_its_own_data(cli):
    bucket = memory_bucket()
    run(TABLE).save(bucket / "r")
    data = {"path": bucket / "r/forecast.csv", "target": "mean"}
    Path("s.yaml").write_text(json.dumps(spec(data=data)))
    done = cli("run", "s.yaml", "--out", bucket / "r")
    assert f"Saving the run would replace {bucket / 'r/forecast.csv'}" in done.err


def test_an_absent_or_damaged_run_is_named_by_its_url(runs):
    bucket = memory_bucket()
    with pytest.raises(InputError, match=f"^{bucket / 'r'} is not a saved run"):
        manycast.load(bucket / "r")
    store(bucket / "r").save(runs[0])
    bucket.put(f"r/{ARCHIVE}", bucket.get(f"r/{ARCHIVE}")[:-100])
    with pytest.raises(InputError, match=f"^{bucket / 'r'}/{ARCHIVE} is damaged"):
        manycast.load(bucket / "r")
