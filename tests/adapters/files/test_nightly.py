"""The manual's nightly job runs as it is written."""

import json
import re
from pathlib import Path

import pandas as pd

from buckets import EITHER, Bucket, s3_environment
from manycast_files.remote import transfer

PAGE = Path(__file__).parents[3] / "docs/how-to/nightly.md"


@EITHER
def test_the_second_run_changes_nothing(kind, cli, monkeypatch):
    if kind == "s3":
        # In place of the page's first block, whose port may be taken.
        s3_environment(monkeypatch)
    page, bucket = PAGE.read_text().replace("s3://", f"{kind}://"), Bucket(f"{kind}://shop")
    uploads, upload = [], transfer.upload
    monkeypatch.setattr(
        transfer, "upload", lambda *two, **keys: uploads.append(two[1].name) or upload(*two, **keys)
    )
    names, steps = {}, []
    for language, block in re.findall(r"```(\w+)\n(.*?)```", page, re.S):
        if language == "python":
            exec(block, names)
        elif language == "yaml":
            Path("nightly.yaml").write_text(block)
        for command in re.findall(r"^manycast (.*)", block, re.M):
            uploads.clear()
            done = cli(*command.split())
            assert done.status == 0, done.err
            steps.append((json.loads(done.out or "{}"), bucket.contents(), set(uploads)))

    (first, saved, _), (second, again, sent), _, (monitored, _, _) = steps
    assert (second["from_cache"], again, sent) == (False, saved, {transfer.DRAFT})
    assert first["series"]["ok"] == 2
    assert set(first["files"]) == {bucket / name for name in saved if name != "sales.csv"}
    history = pd.read_parquet(bucket / "forecasts.parquet")
    assert history["origin"].astype(str).value_counts().to_dict() == {
        "2025-03-31": 14,
        "2025-04-01": 14,
    }
    assert set(history["run"]) == {first["run"]}
    assert monitored["scores"]["points"] == 2
