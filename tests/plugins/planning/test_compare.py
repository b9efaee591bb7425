"""What changed between two runs."""

import numpy as np
import pandas as pd
import pytest

from manycast import InputError
from support import run, table


def runs(**keys):
    """From November to December `a` rises by 5 and `b` falls by 30; `c` goes, and `<d>` comes."""
    old = table({"a": [10.0] * 30, "b": [50.0] * 30, "c": [7.0] * 30}, end="2024-11-01")
    new = table({"a": [15.0] * 31, "b": [20.0] * 31, "<d>": [4.0] * 31})
    return run(old, "naive", 3, 1, **keys), run(new, "mean", 3, 1, **keys)


def test_the_change_is_over_the_dates_that_both_forecast_and_ranked_by_size():
    old, new = runs(reconcile={"levels": [[]]})
    found = new.compare(old)
    rows = found.series.fillna({"id": ""})[["id", "status", "before", "after", "change"]]
    assert rows.round(9).values.tolist() == [
        ["", "kept", 134, 78, -56],
        ["b", "kept", 100, 40, -60],
        ["c", "lost", 14, 0, -14],
        ["a", "kept", 20, 30, 10],
        ["<d>", "new", 0, 8, 8],
    ]
    levels = found.levels[["level", "series", "new", "lost", "change", "gross_change"]]
    assert levels.round(9).values.tolist() == [
        ["total", 1, 0, 0, -56, 56],
        ["series", 4, 1, 1, -56, 92],
    ]
    assert "from 134 to 78 (-56, -41.8%), from 2025-01-01 to 2025-02-01" in repr(found)


def test_the_specs_and_scores_differ_where_they_do():
    frame = table({"a": np.arange(40.0)})
    old, new = (
        run(frame, "naive", 3, 2),
        run(frame, "drift", 3, 2, overrides={"add": 1, "reason": "x"}),
    )
    found = new.compare(old)
    assert found.spec["key"].tolist() == ["models.m.use", "overrides"]
    mase = found.scores.set_index(["model", "score"]).loc["m", "mase"]
    np.testing.assert_allclose(mase, [2 / 12, 0, -2 / 12], atol=1e-9)
    assert "The two specs are the same." in repr(old.compare(old))


def test_runs_that_share_no_date_or_no_hierarchy_are_still_compared():
    frame = table({"a": np.arange(40.0), "b": np.ones(40)}).assign(region="n")
    old = run(frame[frame["date"] < "2024-07"], "naive", 2)
    new = run(frame, "naive", 3, data={"static": "region"}, reconcile={"levels": [["region"]]})
    found = new.compare(old)
    leaves = found.series.query("level == 'series'")
    assert leaves[["id", "status", "change"]].round(9).values.tolist() == [
        ["a", "kept", 12],
        ["b", "kept", 0],
    ]
    assert "first 2 steps of each" in found.span


def test_the_command_writes_a_table_and_a_page_and_spares_the_runs(cli, tmp_path):
    for name, one in zip(("old", "new"), runs(), strict=True):
        one.save(tmp_path / name)
    done = cli("compare", "old", "new", "--out", "change.csv", "--chart", "change.html")
    assert done.status == 0, done.err
    assert "Lost series" in done.out
    assert pd.read_csv("change.csv")["id"].tolist() == ["b", "c", "a", "<d>"]
    page = (tmp_path / "change.html").read_text("utf-8")
    assert "id &lt;d&gt;" in page
    assert "id <d>" not in page
    assert cli("compare", "old", "new", "--out", "old/forecast.csv").status == 2
    assert cli("compare", "old", "nowhere").status == 2


def test_runs_of_other_series_or_steps_are_refused():
    monthly, daily = table({"a": np.ones(30)}), table({"a": np.ones(30)}, "D")
    with pytest.raises(InputError, match=r"monthly .* and the other daily"):
        run(daily).compare(run(monthly))
    with pytest.raises(InputError, match="different id columns"):
        run(monthly, data={"id": []}).compare(run(monthly))


def test_series_are_told_apart_by_which_column_holds_a_label():
    frame = table({"x": [1.0] * 20, "y": [10.0] * 20})
    frame["series"] = frame["id"].map({"x": "a", "y": ""})
    frame["id"] = frame["id"].map({"x": "", "y": "a"})
    result = run(frame, "naive", 1, data={"id": ["id", "series"]})
    assert sorted(result.compare(result).series["after"]) == [1, 10]


def test_a_level_that_is_called_series_is_not_added_to_the_series():
    frame = table({"a": [1.0] * 20, "b": [10.0] * 20}).assign(series="all")
    result = run(frame, "naive", 1, data={"static": "series"}, reconcile={"levels": [["series"]]})
    assert result.compare(result).levels["after"].tolist() == [11, 11]
