"""Nothing of the user's is lost by writing, and a place that will not do is refused at once."""

import errno
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

import manycast
from manycast import InputError
from manycast_files.store import atomic
from support import monthly, run, spec

RELEASED = Path(__file__).parent / "saved_runs/format1-counts/run"
TABLE = monthly(2, 30)
BLEND = {
    "a": "drift",
    "n": "naive",
    "b": {"use": "ensemble", "members": ["a", "n"], "calibrate": True},
}
USE = "r", "--data", "t.csv"


def contents(folder):
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def put(path, text="mine"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def write_spec(*args, data=None, **keys):
    put("s.yaml", json.dumps(spec(*args, data={"path": "t.csv"} | (data or {}), **keys)))


@pytest.fixture(scope="module")
def results():
    made = run(TABLE, BLEND, folds=2), run(TABLE, "naive")
    for result in made:
        result.registry.entries("run_file").clear()
    return made


@pytest.fixture
def project(cli, results):
    """The table t.csv, its spec s.yaml and a run r, in the current folder."""
    TABLE.to_csv("t.csv", index=False)
    write_spec()
    results[0].save("r")


@pytest.fixture
def no_work(monkeypatch):
    started = "manycast.engine.base_models.requests_for"
    monkeypatch.setattr(started, lambda *_, **__: pytest.fail("the work was started"))


@pytest.fixture(params=["swapped", "in place"])
def either_way(request, monkeypatch):
    if request.param == "in place":
        monkeypatch.setattr(atomic, "_can_be_swapped", lambda path: False)


def test_the_users_files_stay_at_any_depth_and_the_earlier_runs_go(project, results, either_way):
    mine = (
        "a.txt",
        "model/a.txt",
        "model/0/0/a.txt",
        "model/3/0/b/a.txt",
        "paths.parquet",
        ".draft-a",
    )
    for name in mine:
        put(f"r/{name}")
    put("elsewhere/a.txt")
    Path("r/model/link").symlink_to("../../elsewhere")
    Path("r/model/empty").mkdir()
    assert len(manycast.load("r").predict(TABLE)) == 12
    results[1].save("r")
    results[1].save("fresh")
    assert contents("r") == contents("fresh") | dict.fromkeys(mine, b"mine")
    assert Path("r/model/link").is_symlink()
    assert Path("r/model/link/a.txt").read_text() == "mine"
    assert Path("r/model/empty").is_dir()
    assert not Path("r/model/2").exists()
    pd.testing.assert_frame_equal(manycast.load("r").predict(TABLE), results[1].forecast)


def test_a_run_of_the_first_release_is_replaced_likewise(cli, results):
    shutil.copytree(RELEASED, "r")
    put("r/model/0/0/a.txt")
    before = contents("r")
    with pytest.raises(InputError, match="some may be yours"):
        results[1].save("r")
    assert contents("r") == before
    Path("r/model/0/0/a.txt").rename("r/model/a.txt")
    results[1].save("r")
    results[1].save("fresh")
    assert contents("r") == contents("fresh") | {"model/a.txt": b"mine"}


@pytest.mark.parametrize("name", ["model/3", "model/3/0/weights.json", "model/3/0/weights.json/a"])
def test_a_file_where_only_the_new_run_has_one_stops_the_save(cli, results, either_way, name):
    results[1].save("r")
    put(f"r/{name}")
    before = contents(".")
    with pytest.raises(InputError, match=f"would replace r/{name},"):
        results[0].save("r")
    assert contents(".") == before


@pytest.mark.parametrize("name", ["report.html", "scenarios.csv", "scenarios.parquet/a"])
def test_such_a_name_is_refused_before_any_fit(cli, project, no_work, name):
    write_spec(scenarios={"up": {"add": {"price": 1}}})
    put(f"r/{name}")
    assert f"would replace r/{name}," in cli("run", "s.yaml", "--out", "r").err


def test_a_run_from_the_cache_keeps_the_users_files_and_so_does_clearing_it(cli, project):
    write_spec(cache={"path": "new/cache"})
    assert cli("run", "s.yaml", "--out", "new").status == 0
    mine = "new/model/0/0/a.txt", "new/cache/a.entry", "new/cache/runs/a.txt"
    for name in mine:
        put(name)
    assert "whole run came from the cache" in cli("run", "s.yaml", "--out", "new").out
    assert cli("cache", "--path", "new/cache", "--clear").status == 0
    assert [Path(name).read_text() for name in mine] == ["mine"] * 3


def test_the_users_files_stay_in_a_run_in_parts(cli, results):
    results[0].save("r/sample")
    put("r/parts.json", '{"manycast_parts": 1}')
    put("r/series.parquet/part-000001.parquet", "the run's")
    for name in (mine := ("series.parquet/a.txt", "paths.parquet", "sample/model/a.txt")):
        put(f"r/{name}")
    with pytest.raises(InputError, match=r"would remove r/sample/model/a\.txt"):
        results[1].save("r")
    Path("r", mine[2]).unlink()
    results[1].save("r")
    results[1].save("fresh")
    assert contents("r") == contents("fresh") | dict.fromkeys(mine[:2], b"mine")


def test_a_save_in_place_that_is_cut_off_at_any_rename_leaves_one_whole_run(
    cli, results, monkeypatch
):
    monkeypatch.setattr(atomic, "_can_be_swapped", lambda path: False)
    for name, result in zip(("old", "new"), results, strict=True):
        result.save(name)
        put(f"{name}/model/a.txt")
    shutil.copytree("old", "r")
    replace, moments = Path.replace, []

    def watched(source, target):
        if ".draft-outgoing" in target.parts or ".draft-incoming" in source.parts:
            moments.append(shutil.copytree("r", f"killed/{len(moments)}"))
        return replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", watched)
        results[1].save("r")
    found = []
    for folder in map(Path, moments):
        atomic.recover(folder)
        left = {name: one for name, one in contents(folder).items() if name[0] != "."}
        found.append([contents("old"), contents("new")].index(left))
    assert found == sorted(found)
    assert set(found) == {0, 1}


@pytest.mark.parametrize(
    "words",
    [
        ("run", "s.yaml", "--out"),
        ("run", "--horizon", "1", "--out", "new"),
        ("init", "t.csv", "--out"),
        ("predict", *USE, "--out"),
        ("predict", *USE, "--out", "f.csv", "--series"),
        ("predict", "r", "--out", "f.csv", "--data"),
        ("explain", *USE, "--total", "--members"),
        ("diagnose", "s.yaml", "--chart"),
        ("cache", "--path"),
    ],
)
def test_a_command_refuses_a_url_that_nothing_can_open(cli, project, no_work, words):
    done = cli(*words, f"nosuch://bucket/f.{'html' if '--chart' in words else 'csv'}")
    assert done.status == 2
    assert re.search("nosuch://bucket.*(fsspec knows no URLs|must be on this machine)", done.err)
    assert sorted(os.listdir()) == ["r", "s.yaml", "t.csv"]


def test_specs_and_python_refuse_such_a_url(cli, project, results, no_work, monkeypatch):
    url, refusal = "nosuch://bucket/f.csv", "fsspec knows no URLs|must be on this machine|in parts"
    for keys in (
        {"output": url},
        {"cache": {"path": url}},
        {"data": {"path": url}},
        {"data": {"future": url}},
    ):
        write_spec(**keys)
        assert re.search(refusal, cli("run", Path("s.yaml").absolute(), "--out", "new").err)
    for call in (
        results[0].save,
        results[0].predict,
        manycast.load,
        manycast.run,
        lambda out: manycast.run_in_parts(spec(), out),
        lambda path: run(TABLE, output=path),
    ):
        with pytest.raises(InputError, match=refusal):
            call(url)
    assert sorted(os.listdir()) == ["r", "s.yaml", "t.csv"]


def test_a_colon_alone_does_not_make_a_url(cli, results, tmp_path):
    (tmp_path / "notes:").mkdir()
    for name in ("at 10:30", "run:1", tmp_path / "notes:/r"):
        results[1].save(name)
        assert len(manycast.load(name).forecast) == 12


@pytest.mark.parametrize(
    "words",
    [
        ("predict", *USE),
        ("explain", *USE, "--total"),
        ("monitor", *USE),
        ("scenarios", *USE),
        ("diagnose", "s.yaml"),
        ("impact", "s.yaml", "--start", "2024-10-01"),
    ],
    ids=lambda words: words[0],
)
def test_every_command_checks_its_table_before_its_work(cli, project, no_work, words):
    put("budget.xlsx")
    before = contents(".")
    for out, message in {
        "f.doc": "'.doc'",
        "t.csv": "in use",
        "t.csv/f.csv": "is a file",
        "r/model/series.parquet": "in use",
        "budget.xlsx": "would destroy its sheets",
        f"{'long' * 70}.csv": "too long",
    }.items():
        done = cli(*words, "--out", out)
        assert (done.status, done.out) == (2, "")
        assert message in done.err
    assert contents(".") == before


def test_a_table_is_never_written_among_the_files_of_the_data(cli, project, no_work):
    Path("t").mkdir()
    TABLE.to_parquet("t/a.parquet")
    write_spec(data={"path": "t"}, output="t/a.parquet")
    assert "would replace the data" in cli("run", "s.yaml", "--out", "new").err
    assert "in use" in cli("predict", "r", "--data", "t", "--out", "t/a.parquet").err


def test_a_replaced_file_keeps_its_permissions(cli, project):
    Path("f.csv").touch(0o600)
    assert cli("predict", *USE, "--out", "f.csv").status == 0
    assert Path("f.csv").stat().st_mode & 0o777 == 0o600


ON_VOLUMES = """
import gc, os, subprocess, tempfile
from manycast.cli import main

def mount(*words):
    os.makedirs(words[-1], exist_ok=True)
    subprocess.run(["mount", *words], check=True)

mount("-t", "tmpfs", "-o", "ro", "none", "locked")
mount("-t", "tmpfs", "-o", "size=64k", "none", "small")
os.makedirs("host/lost+found")
mount("--bind", "host", "volume")
mount("--bind", "kept", "r/mine")
predict = ["predict", "r", "--data", "t.csv", "--out"]
statuses = [main(["run", "s.yaml", "--out", out]) for out in ("volume", "volume", "r", "locked")]
statuses += [main([*predict, out]) for out in ("locked/f.csv", "small/f.xlsx")]
before = open("small/f.xlsx", "rb").read()
subprocess.run("cat /dev/zero > small/filler", shell=True, capture_output=True)
statuses.append(main([*predict, "small/f.xlsx"]))
mount("-t", "tmpfs", "-o", "size=12k", "none", "scratch")
tempfile.tempdir = "scratch"
statuses.append(main([*predict, "f.xlsx"]))
gc.collect()
assert open("small/f.xlsx", "rb").read() == before
assert sorted(os.listdir("small")) == ["f.xlsx", "filler"]
print(statuses)
"""


def test_mounted_read_only_and_full_volumes(project):
    private = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*private, "true"]).returncode:
        pytest.skip("needs a mount namespace")
    put("kept/a.txt")
    done = subprocess.run(
        [*private, sys.executable, "-c", ON_VOLUMES], capture_output=True, text=True
    )
    assert done.stdout.endswith("[0, 0, 0, 2, 2, 0, 1, 1]\n"), done.stderr
    assert done.stderr.splitlines() == [
        "manycast: Cannot write locked: Read-only file system. Choose another place.",
        "manycast: Cannot write locked/f.csv: Read-only file system. Choose another place.",
        f"manycast: [Errno {errno.ENOSPC}] No space left on device: 'small/f.xlsx'",
        f"manycast: [Errno {errno.ENOSPC}] No space left on device: 'f.xlsx'",
    ]
    assert len(manycast.load("host").forecast) == 12
    assert [path.name for path in Path("host").glob(".*")] == []
    assert contents("kept") == {"a.txt": b"mine"}


def test_running_out_of_memory_gives_one_message(cli, project, monkeypatch):
    before = contents("r")
    monkeypatch.setattr("manycast_files.read.read_text", lambda *_: pa.allocate_buffer(2**60))
    done = cli("run", "s.yaml", "--out", "r")
    assert (done.status, done.err.count("\n")) == (1, 1)
    assert "ran out of memory" in done.err
    assert contents("r") == before


EDITS = {
    "no models": lambda content: content.pop("models"),
    "no delivered model": lambda content: content["models"].pop(),
    "no fit": lambda content: content["models"][-1].update(parts=[]),
    "a renamed model": lambda content: content["models"][1].update(name="x"),
    "a ragged table": lambda content: content["models"][-1]["stretch"][0].pop(),
    "format as text": lambda content: content.update(manycast_run="1"),
    "a step of 0": lambda content: content["calendar"].update(step=0),
    "an unknown unit": lambda content: content["calendar"].update(unit="moon"),
    "a longer horizon": lambda content: content["spec"].update(horizon=99),
    "other quantiles": lambda content: content["spec"].update(quantiles=[0.2, 0.5, 0.8]),
    "another time": lambda content: content["spec"]["data"].update(time="x"),
    "no target": lambda content: content["spec"]["data"].pop("target"),
}


@pytest.mark.parametrize("has_checksum", [True, False])
def test_an_edited_manifest_gives_one_message(cli, project, has_checksum):
    original = Path("r/model/manifest.json").read_text()
    for name, edit in EDITS.items():
        edit(content := json.loads(original))
        if not has_checksum:
            del content["checksum"]
        put("r/model/manifest.json", json.dumps(content))
        done = cli("predict", *USE, "--out", "f.csv")
        assert (done.status, done.err.count("\n")) == (2, 1), name
        assert "is damaged" in done.err, name


def test_a_run_with_a_cut_off_or_missing_table_is_refused_and_can_be_replaced(cli, project):
    table = Path("r/forecast.parquet")
    for damage in (
        lambda: table.write_bytes(table.read_bytes()[:500]),
        lambda: pd.DataFrame({"a": [1]}).to_parquet(table),
        table.unlink,
    ):
        damage()
        with pytest.raises(InputError, match=r"r is damaged: .*Restore the run"):
            manycast.load("r")
    assert cli("run", "s.yaml", "--out", "r").status == 0
