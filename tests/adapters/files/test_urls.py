"""Tables, specs and outputs at URLs, and the credentials that must stay out of everything."""

import io
import json
import logging
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import manycast
from buckets import EITHER, NEEDS_S3, SECRET, bucket_of, memory_bucket, s3_bucket
from manycast import InputError, ManycastError, as_path
from manycast.cli import main
from manycast_files.remote import transfer
from support import monthly, needs, run, spec

TABLE = monthly(2, 30)
CSV = TABLE.to_csv(index=False)
TOKEN = "t0ps3cret"


def means(content):
    return pd.read_csv(io.BytesIO(content))["mean"].tolist()


@pytest.fixture
def contacts(monkeypatch):
    """The URLs that are contacted."""
    seen, attempt = [], transfer._attempt
    monkeypatch.setattr(
        transfer, "_attempt", lambda url, *rest: seen.append(str(url)) or attempt(url, *rest)
    )
    return seen


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("t.csv", "s3://shop/specs/t.csv"),
        ("../data/t.csv", "s3://shop/data/t.csv"),
        ("../../other/t.csv", "s3://shop/other/t.csv"),
        ("gs://other/t.csv", "gs://other/t.csv"),
        ("/data/t.csv", "/data/t.csv"),
        ("file:///data/a%20b.csv", "/data/a b.csv"),
    ],
)
def test_a_path_is_relative_to_a_spec_at_a_url(name, expected):
    path = as_path(name, as_path("s3://shop/specs/s.yaml").parent)
    assert (str(path), isinstance(path, manycast.Url)) == (expected, "://" in expected)


@EITHER
def test_a_spec_and_all_that_it_names_may_be_at_urls(kind, cli, monkeypatch):
    bucket, table = bucket_of(kind, monkeypatch), TABLE.assign(price=TABLE.index % 3)
    plan = pd.DataFrame({"id": ["s0", "s1"], "date": "2025-01-01", "price": 1})
    files = {
        "data/t.csv": table.to_csv(index=False),
        "data/plan.csv": plan.to_csv(index=False),
        "specs/changes.csv": "id,set,reason\ns0,500,Fair\n",
    }
    data = {"path": "../data/t.csv", "future": "../data/plan.csv", "known": "price"}
    keys = {"overrides": "changes.csv", "output": "../out/f.csv"}
    files["specs/s.yaml"] = json.dumps(spec("drift", 1, 1, data, **keys))
    for name, content in files.items():
        bucket.put(name, content)
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(content)
    assert cli("run", "specs/s.yaml", "--out", "r").status == 0
    done = cli("run", bucket / "specs/s.yaml", "--out", bucket / "r")
    assert f"The forecast is also in {bucket / 'out/f.csv'}" in done.out, done.err
    assert bucket.get("out/f.csv") == bucket.get("r/forecast.csv") == Path("out/f.csv").read_bytes()
    assert means(bucket.get("out/f.csv"))[0] == 500

    use = bucket / "r", "--data", bucket / "data/t.csv", "--future", bucket / "data/plan.csv"
    for words in (
        ("predict", *use, "--out", bucket / "p.csv", "--series", bucket / "s.xlsx"),
        ("compare", bucket / "r", "r", "--out", bucket / "c.csv", "--chart", bucket / "c.html"),
        ("diagnose", bucket / "data/t.csv", "--target", "y", "--out", bucket / "d.parquet"),
    ):
        assert (done := cli(*words)).status == 0, done.err
    assert bucket.get("p.csv") == bucket.get("out/f.csv")
    made = [name for name in bucket.names() if "/" not in name]
    assert made == ["c.csv", "c.html", "d.parquet", "p.csv", "s.xlsx"]
    assert sorted(one.name for one in Path().iterdir()) == ["data", "out", "r", "specs"]


@EITHER
def test_a_folder_of_parquet_files_is_read_unless_it_has_a_log(kind, monkeypatch):
    bucket = bucket_of(kind, monkeypatch)
    for name, rows in TABLE.groupby("id"):
        bucket.put(f"t/all/id={name}/0.parquet", rows.drop(columns="id").to_parquet(index=False))
    bucket.put("t/all/_temporary/0.parquet", "half")
    bucket.put("t/all2/0.parquet", "another table")
    assert_frame_equal(run(bucket / "t/all").forecast, run(TABLE).forecast)
    bucket.put("t/_delta_log/0.json", "{}")
    for name in ("t", "t/all"):
        with pytest.raises(InputError, match=f"{bucket / 't'} is a Delta table"):
            run(bucket / name)


def test_messages_name_the_url_and_never_its_copy():
    (bucket := memory_bucket()).put("t.parquet", "no Parquet")
    with pytest.raises(InputError, match=f"There is no file {bucket / 'no.csv'}"):
        run(bucket / "no.csv")
    with pytest.raises(InputError, match=f"^Cannot read {bucket / 't.parquet'}"):
        run(bucket / "t.parquet")


def test_no_command_writes_over_an_input_a_run_or_a_users_workbook(cli):
    (bucket := memory_bucket()).put("t.csv", CSV)
    bucket.put("mine.xlsx", "the user's")
    run(TABLE).save(bucket / "r")
    before = bucket.contents()
    for name in ("t.csv", "r/forecast.csv", "r", "mine.xlsx"):
        done = cli("predict", bucket / "r", "--data", bucket / "t.csv", "--out", bucket / name)
        assert done.status == 2, name
    assert "exists" in cli("init", bucket / "t.csv", "--out", bucket / "mine.xlsx").err
    with pytest.raises(InputError, match="would replace the data"):
        run(bucket / "t.csv", output=bucket / "a/../t.csv")
    assert bucket.contents() == before


def test_the_cache_follows_a_file_that_changes_but_keeps_its_size(cli, tmp_path):
    bucket, keys = memory_bucket(), {"cache": {"path": str(tmp_path / "cache")}}
    Path("s.yaml").write_text(json.dumps(spec(horizon=1, data={"path": bucket / "t.csv"}, **keys)))
    for last, is_cached in [(111, False), (111, True), (222, False), (111, True)]:
        bucket.put("t.csv", TABLE.assign(y=last).to_csv(index=False))
        said = json.loads(cli("run", "s.yaml", "--out", bucket / "r", "--json").out)
        assert (said["from_cache"], means(bucket.get("r/forecast.csv"))) == (is_cached, [last] * 2)


def test_a_saved_run_contacts_nothing_that_it_names(cli, contacts):
    (bucket := memory_bucket()).put("t.csv", CSV)
    issued = "id,date,origin,mean\ns0,2025-01-01,2024-12-01,{0}\ns1,2025-01-01,2024-12-01,{0}\n"
    bucket.put("erp.csv", issued.format(7))
    erp = {"use": "external", "path": "erp.csv"}
    bucket.put("s.yaml", json.dumps(spec(erp, 1, data={"path": "t.csv"}, output="f.csv")))
    assert (done := cli("run", bucket / "s.yaml", "--out", "r")).status == 0, done.err
    bucket.put("erp.csv", issued.format(8))
    Path("t.csv").write_text(CSV)
    contacts.clear()
    assert manycast.load("r").predict(TABLE)["mean"].tolist() == [7, 7]
    assert cli("predict", "r", "--data", "t.csv", "--out", "p.csv").status == 0
    assert cli("explain", "r", "--data", "t.csv", "--total").status == 0
    assert contacts == []
    assert cli("predict", "r", "--data", bucket / "s.yaml").status == 0
    assert means(bucket.get("f.csv")) == [8, 8]


def test_tables_that_are_given_stand_in_for_the_urls_of_a_spec_or_a_run(tmp_path, contacts):
    data = {"path": "memory://shop/t.csv", "future": "memory://shop/plan.csv", "known": "price"}
    table = TABLE.assign(price=TABLE.index % 3)
    plan = pd.DataFrame({"id": ["s0", "s1"], "date": pd.Timestamp("2025-01-01"), "price": 1})
    cache = {"path": str(tmp_path / "cache")}
    run(table, horizon=1, data=data, future=plan, cache=cache).save(tmp_path / "r")
    assert len(manycast.load(tmp_path / "r").predict(pd.concat([table, plan]))) == 2
    assert contacts == []


@pytest.mark.parametrize("key", ["overrides", "successors"])
def test_a_run_that_was_edited_to_name_a_url_is_refused(key, tmp_path, contacts):
    run(TABLE).save(tmp_path / "r")
    manifest = json.loads((file := tmp_path / "r/model/manifest.json").read_text())
    place = manifest["spec"] if key == "overrides" else manifest["spec"]["data"]
    place[key] = ["memory://elsewhere/list.csv"]
    del manifest["checksum"]
    file.write_text(json.dumps(manifest))
    with pytest.raises(InputError, match="it names a URL"):
        manycast.load(tmp_path / "r").predict(TABLE)
    assert contacts == []


@pytest.fixture
def web(tmp_path):
    """A web server that gives its files only to those who have the token."""

    class Guarded(SimpleHTTPRequestHandler):
        def do_GET(self):
            if not self.path.endswith(f"?sig={TOKEN}%2F/x"):
                return self.send_error(403)
            return super().do_GET()

        def log_message(self, *words):
            pass

    (folder := tmp_path / "web").mkdir()
    (folder / "t.csv").write_text(CSV)
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Guarded, directory=folder))
    threading.Thread(target=partial(server.serve_forever, 0.01), daemon=True).start()
    yield f"127.0.0.1:{server.server_port}"
    server.shutdown()
    server.server_close()


@needs("aiohttp", "requests")
def test_a_signed_url_is_read_and_its_signature_goes_nowhere(web, cli, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    url, cache = f"http://me:{TOKEN}@{web}/t.csv?sig={TOKEN}%2F/x", {"path": "cache"}
    Path("s.yaml").write_text(json.dumps(spec(data={"path": url}, cache=cache)))
    calls = [
        (0, "run", "s.yaml", "--out", "r"),
        (0, "predict", "r", "--data", url, "--out", "p.csv"),
        (0, "init", url, "--out", "new.yaml"),
        (1, "check", f"{url}wrong"),
        (2, "check", url.replace("t.csv", "absent.csv")),
        (2, "predict", "r", "--data", url, "--out", url.replace("t.csv", "p.csv")),
        (2, "check", "s.yaml", url),
        (2, "check", f"s3://key:{TOKEN}/x@bucket/t.csv"),
        (2, "check", "r/model/spec.yaml", "--as-of", url),
    ]
    for status, *words in calls:
        done = cli(*words, "--json", "--verbose")
        assert (done.status, TOKEN in done.out + done.err) == (status, False), done
    run(url).save("from_python")
    run(Path(url)).save("from_path")
    assert (
        "put the credentials in the environment" in cli("check", "s3://a:b@c/t.csv", "--json").out
    )
    manycast.run(manycast.Spec(**spec(data={"path": url}))).save("from_object")
    with pytest.raises(ManycastError, match="answered 403") as raised:
        run(f"{url}wrong")
    assert raised.value.__context__ is None
    assert TOKEN not in caplog.text
    assert list(Path("cache").iterdir())
    kept = [one for one in tmp_path.rglob("*") if one.is_file() and one.name != "s.yaml"]
    assert [one for one in kept if TOKEN.encode() in one.read_bytes()] == []


def test_another_host_cannot_borrow_a_urls_credentials(contacts):
    mark = str(as_path(f"http://127.0.0.1:1/t.csv?sig={TOKEN}")).partition("@")[0]
    with pytest.raises(InputError, match="has had its credentials taken out"):
        run(f"{mark}@127.0.0.1:2/t.csv")


@NEEDS_S3
def test_a_presigned_url_is_read_and_the_environments_secret_is_never_saved(monkeypatch):
    (bucket := s3_bucket(monkeypatch)).put("t.csv", CSV)
    signed = bucket.system.url(bucket / "t.csv")
    result = run(signed, output=bucket / "f.csv")
    result.save(bucket / "r")
    assert result.forecast["mean"].tolist() == pytest.approx(run(TABLE).forecast["mean"].tolist())
    everything = b"".join(bucket.contents().values())
    for secret in (SECRET, "dummy-key", signed.partition("Signature=")[2][:12]):
        assert secret.encode() not in everything
    with pytest.raises(InputError, match=r"Cannot write s3://no-such-bucket/f\.csv"):
        run(TABLE, output="s3://no-such-bucket/f.csv")


def test_a_backends_error_loses_the_environments_secrets(monkeypatch):
    def fail(*arguments, **options):
        raise ValueError(f"bad header {SECRET}")

    monkeypatch.setenv("STORE_SECRET_KEY", SECRET)
    monkeypatch.setattr(type((bucket := memory_bucket()).system), "info", fail)
    with pytest.raises(ManycastError, match=r"bad header \*\*\*\. Check"):
        run(bucket / "t.csv")


def test_a_missing_backend_is_named(python):
    script = "import sys, manycast; sys.modules['s3fs'] = None; manycast.load('s3://shop/run')"
    assert "s3:// is missing. Install it with: pip install s3fs" in python("-c", script).stderr


def test_local_paths_do_not_import_fsspec(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "fsspec", None)
    Path("t.csv").write_text(CSV)
    output = {"path": "f.csv", "mode": "history"}
    Path("s.yaml").write_text(json.dumps(spec(data={"path": "t.csv"}, output=output)))
    assert cli("run", "s.yaml", "--out", "r").status == 0
    assert cli("predict", "r", "--data", "s.yaml").status == 0
    assert "pip install fsspec" in cli("check", "memory://shop/t.csv").err


def test_init_keeps_the_url_of_its_table(tmp_path):
    (bucket := memory_bucket()).put("sales.csv", CSV)
    assert main(["init", bucket / "sales.csv", "--out", str(tmp_path / "spec.yaml")]) == 0
    assert manycast.check(tmp_path / "spec.yaml").startswith("2 series")
