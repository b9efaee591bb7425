"""A run in parts tells a scheduled job about all of its series, and not only its sample's."""

import json
import logging
from pathlib import Path

import pytest

from support import monthly, spec

distributed = pytest.importorskip("distributed")
pytest.importorskip("manycast_dask")


@pytest.fixture
def address():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    options |= {"scheduler_kwargs": {"dashboard": False}, "silence_logs": logging.CRITICAL}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster:
        yield cluster.scheduler_address


def test_json_counts_every_part(address, cli):
    monthly(30, 40).to_parquet("t.parquet")
    executor = {"use": "dask", "address": address, "rows": 400, "sample": 400}
    Path("s.yaml").write_text(json.dumps(spec(data={"path": "t.parquet"}, executor=executor)))
    for *words, out in [("run", "s.yaml", "r"), ("predict", "r", "--data", "s.yaml", "p")]:
        said = json.loads(cli(*words, "--out", out, "--json").out)
        assert said["series"] == {"ok": 30, "fallback": 0, "new": 0, "stopped": 0}
        assert set(said["files"]) == {str(one) for one in Path(out).rglob("*") if one.is_file()}
        codes = {note["code"] for note in said["notes"]}
        assert ("in_parts" in codes, "other" in codes) == (True, False)
        assert ("leaderboard" in said) == (out == "r")
    assert "cannot hold a forecast in parts" in cli("run", "s.yaml", "--out", "memory://b/r").err
