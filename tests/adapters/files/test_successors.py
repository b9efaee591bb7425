"""`data.successors`: the new product inherits the history, and nothing is counted twice."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import manycast
from manycast import InputError
from support import noted, of, run, seasonal, spec, table

OLD_TO_NEW = {"old": "old", "new": "new"}


def history_of(frame, successors, **data):
    bench = manycast.read(spec(data={"successors": successors, "gaps": "missing", **data}), frame)
    history = bench.history
    return {name: history.series(row) for row, name in enumerate(history.keys["id"])}


def replaced(at=50, length=60):
    """One line of sales, under two names, beside another product."""
    whole = table({"new": seasonal(length).round(), "other": seasonal(length, 1).round()})
    return whole, whole.assign(id=whole["id"].mask(whole.index < at, "old"))


def test_the_forecast_is_that_of_a_product_that_never_changed_its_name():
    whole, split = replaced()
    result = run(split, "smoothing", 6, 2, data={"successors": OLD_TO_NEW})
    pd.testing.assert_frame_equal(result.forecast, run(whole, "smoothing", 6, 2).forecast)
    old = result.series.set_index("id").loc["old"]
    assert (old["status"], old["note"]) == ("stopped", "replaced by id='new'")
    assert noted(result, "Replaced")
    assert not noted(result, "stopped_after")


def test_sales_of_both_are_added_while_they_overlap():
    frame = pd.concat(
        [table({"old": [10, 10, 6, 2]}, end="2024-11-01"), table({"new": [4, 8, 10]})]
    )
    found = history_of(frame, OLD_TO_NEW)
    assert (found["new"].tolist(), len(found["old"])) == ([10, 10, 10, 10, 10], 0)


def test_zeros_while_neither_was_on_sale_are_not_demand():
    frame = table({"old": [9, 8, 9, 0, 0, 0], "new": [0, 0, 0, 0, 0, 7]})
    np.testing.assert_array_equal(
        history_of(frame, OLD_TO_NEW)["new"], [9, 8, 9, np.nan, np.nan, 7]
    )


def test_a_chain_passes_its_history_on_in_any_order():
    frame = table({"c": np.arange(1.0, 10)}).assign(id=np.repeat(["a", "b", "c"], 3))
    links = [{"old": "b", "new": "c"}, {"old": "a", "new": "b"}]
    assert history_of(frame, links, origin="shared")["c"].tolist() == list(range(1, 10))


@given(
    st.lists(st.integers(1, 9), min_size=4, max_size=30),
    st.floats(0.05, 0.5),
    st.floats(0.05, 0.5),
)
def test_shares_keep_counts_whole_and_every_total_as_it_was(counts, first, second):
    frame = pd.concat(
        [table({"old": counts}, end="2024-11-01"), table({"x": [3], "y": [4]})], ignore_index=True
    )
    links = [
        {"old": "old", "new": "x", "share": first},
        {"old": "old", "new": "y", "share": second},
    ]
    bench = manycast.read(spec(data={"successors": links, "gaps": "missing"}), frame)
    parts = np.nan_to_num(bench.history.last(len(counts) + 1, bench.recorded))
    found = history_of(frame, links)
    assert parts.sum(axis=0).tolist() == [*counts, 7]
    assert (parts % 1 == 0).all()
    assert (parts >= 0).all()
    assert abs(np.nansum(found["x"]) - 3 - first * sum(counts)) <= 0.5 + 1e-9


def test_a_product_that_has_not_sold_takes_over_and_the_old_one_needs_no_plan():
    frame = table({"old": np.full(30, 50.0), "other": np.full(30, 20.0)}).assign(price=2.0)
    plan = table({"new": [np.nan] * 3, "other": [np.nan] * 3}, end="2025-03-01").assign(price=2.0)
    data = {"known": "price", "successors": OLD_TO_NEW | {"share": 0.8}}
    reconcile = {"levels": [[]]}
    result = run(frame, "mean", 3, data=data, future=plan.drop(columns="y"), reconcile=reconcile)
    means = result.forecast.groupby("id", dropna=False)["mean"].mean()
    np.testing.assert_allclose(means, [40, 20, 60])


def stores():
    frames = [
        replaced()[1].assign(store=store, y=lambda f, s=store: f["y"] * s) for store in (1, 2)
    ]
    return pd.concat(frames, ignore_index=True)


@pytest.mark.parametrize(
    "text",
    [
        "old,new\nold,new\n",
        "Old ID;New ID;Share\nold;new;100%\n",
        "store,old,new,share\n1,old,new,1\n2,old,new,\n",
    ],
)
def test_a_file_of_successors_applies_in_each_store(text, tmp_path):
    (path := tmp_path / "successors.csv").write_text(text)
    data = {"id": ["store", "id"], "successors": str(path)}
    result = run(frame := stores(), "mean", 1, data=data)
    line = frame[frame["id"] != "other"].groupby("store")["y"].mean()
    np.testing.assert_allclose(of(result.forecast, "new"), line)
    # The run keeps the entries, so it does without the file.
    result.save(tmp_path / "run")
    path.unlink()
    pd.testing.assert_frame_equal(manycast.load(tmp_path / "run").predict(frame), result.forecast)


def test_an_edited_file_is_not_answered_from_the_cache(cli, tmp_path, monkeypatch):
    monkeypatch.delenv("MANYCAST_CACHE")
    replaced()[1].to_csv("sales.csv", index=False)
    (tmp_path / "spec.yaml").write_text(
        "data: {path: sales.csv, successors: next.csv}\nhorizon: 1\nmodels: {m: mean}\n"
        "cache: {path: cache}\n"
    )
    means = []
    for share in (1, 0.5):
        (tmp_path / "next.csv").write_text(f"old,new,share\nold,new,{share}\n")
        assert cli("run", "spec.yaml", "--out", "run").status == 0
        means.append(of(pd.read_csv("run/forecast.csv"), "new")[0])
    assert means[1] < 0.7 * means[0]


def test_the_old_products_stock_outs_stay_excluded():
    _, split = replaced()
    data = {"exclude": {"where": {"id": "old"}, "from": "2020-03", "to": "2020-04"}}
    assert np.flatnonzero(np.isnan(history_of(split, OLD_TO_NEW, **data)["new"])).tolist() == [2, 3]


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("olde,new,1", r"next.csv, row 2: no series has the id 'olde'. Did you mean 'old'"),
        ("old,newer,1", r"row 2: no series has id 'newer'.*a row with an empty target"),
        ("old,new,1\nnew,other,1\nother,old,1", r"row \d: the successors form a cycle"),
        ("old,old,1", "row 2: the successors form a cycle"),
        ("old,new,0.7\nold,other,0.4", "row 3: the shares of series id='old' come to 1.1"),
        ("old,new,0.3\nold,new,0.3", "row 3: it repeats .*row 2"),
        ("old,new,80", "row 2: share: must be less than or equal to 1"),
        ("old,,1", "row 2: new: this key is required"),
    ],
)
def test_bad_successors_are_refused_by_their_row(rows, words, tmp_path):
    (path := tmp_path / "next.csv").write_text(f"old,new,share\n{rows}\n")
    with pytest.raises(InputError, match=words):
        manycast.check(spec(data={"successors": str(path)}), replaced()[1])


@pytest.mark.parametrize("marked", [["old"], ["new"], ["old", "new"]])
def test_a_stock_flag_on_a_product_that_is_off_sale_costs_the_other_nothing(marked):
    frame = table({"old": [9.0] * 20 + [0] * 10, "new": [0.0] * 20 + [11] * 8 + [1, 0]})
    is_out = (frame["y"] < 5) & frame["id"].isin(marked)
    found = history_of(frame.assign(out=is_out), OLD_TO_NEW, exclude="out")["new"]
    np.testing.assert_array_equal(found[:28], [9] * 20 + [11] * 8)
    np.testing.assert_array_equal(found[28:], [np.nan] * 2 if "new" in marked else [1, 0])


@pytest.mark.parametrize("method", ["top_down", "mint_shrink", "auto"])
def test_the_share_that_is_left_over_reaches_no_other_product(method):
    frame = table({"old": [100.0] * 30, "other": [100.0] * 30, "new": [np.nan] * 29 + [0]})
    data = {"successors": OLD_TO_NEW | {"share": 0.5}}
    result = run(frame, "mean", 2, 2, data=data, reconcile={"levels": [[]], "method": method})
    assert of(result.forecast, "other").tolist() == pytest.approx([100, 100])
    assert of(result.forecast, "new").tolist() == pytest.approx([50, 50])


def test_a_succession_after_an_earlier_run_does_not_hide_its_series_from_monitor():
    _, split = replaced()
    result = run(split, "naive", 3, data={"successors": OLD_TO_NEW, "as_of": "2023-06-01"})
    assert set(result.forecast["id"]) == {"old", "other"}
    assert result.monitor(split).series.set_index("id")["points"]["old"] == 3


def test_an_empty_list_in_a_newer_spec_ends_the_runs_successions(tmp_path):
    frame = table({"old": [10.0] * 20, "new": [1.0] * 20})
    frame.to_csv(tmp_path / "new.csv", index=False)
    (tmp_path / "spec.yaml").write_text("{horizon: 1, data: {path: new.csv, successors: []}}")
    result = run(frame, "naive", 1, data={"successors": OLD_TO_NEW})
    assert result.predict(tmp_path / "spec.yaml")["mean"].tolist() == [1, 10]
