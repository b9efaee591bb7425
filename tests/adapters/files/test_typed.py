"""Formats with types of their own: workbooks, Parquet, Arrow, JSON, and other libraries' tables."""

import datetime as dt
import json
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlwt
from hypothesis import given, settings
from hypothesis import strategies as st

import manycast
from manycast import InputError
from manycast_files import workbook
from reading import noted, points, points_of, read
from support import monthly, run, spec, table

LONG = monthly(2, 14).replace({"s0": "007", "s1": "7"})
ROWS = [list(LONG), *LONG.astype(object).to_numpy().tolist()]


def write_xls(frame, path):
    book, dated = xlwt.Workbook(), xlwt.easyxf(num_format_str="yyyy-mm-dd hh:mm")
    sheet = book.add_sheet("a")
    for number, row in enumerate([list(frame), *frame.itertuples(index=False)]):
        for place, cell in enumerate(row):
            sheet.write(number, place, cell, *[dated][: isinstance(cell, dt.datetime)])
    book.save(path)


def write_jsonl(frame, path):
    rows = frame.astype({"date": str}).to_dict("records")
    path.write_text("\n".join(map(json.dumps, rows)))


WRITERS = {
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "ods": lambda frame, path: frame.to_excel(path, index=False),
    "xls": write_xls,
    "parquet": lambda frame, path: frame.set_index(["id", "date"]).to_parquet(path),
    "arrow": pd.DataFrame.to_feather,
    "jsonl": write_jsonl,
}


@pytest.mark.parametrize("suffix", WRITERS)
@settings(max_examples=4)
@given(st.integers(0, 10**6), st.sampled_from(["h", "D", "ME", "QS"]))
def test_a_random_panel_reads_back(tmp_path_factory, suffix, seed, freq):
    rng = np.random.default_rng(seed)
    frame = table(
        {name: rng.normal(0, 1e4, rng.integers(3, 30)).round(3) for name in ("007", "7", "NA")},
        freq,
    )
    path = tmp_path_factory.getbasetemp() / f"random.{suffix}"
    WRITERS[suffix](frame, path)
    assert points(read(path, id="id", time="date", target="y")) == points_of(frame)
    assert points(read(path)) == points_of(frame)


def test_a_folder_of_parquet_files_keeps_its_partitions_as_typed(tmp_path):
    LONG.to_parquet(tmp_path / "sales", partition_cols=["id"], index=False)
    (tmp_path / "sales/_SUCCESS").touch()
    assert points(read(tmp_path / "sales")) == points_of(LONG)


def book(path, **sheets):
    made = openpyxl.Workbook()
    made.remove(made.active)
    for name, rows in sheets.items():
        sheet = made.create_sheet(name)
        for row in rows:
            sheet.append(row)
    made.save(path)
    return made


def test_a_report_with_a_cover_titles_merged_ids_and_a_total(tmp_path):
    rows = [["Sales 2024"], [], *([None, *row] for row in ROWS), [None, "Total", None, 9.0]]
    made = book(
        tmp_path / "t.xlsx", Cover=[["Prepared for the board"], ["Issued", 2024]], Data=rows
    )
    made["Data"].merge_cells("B4:B17")
    made["Data"]["D5"] = str(ROWS[2][2])
    made.save(tmp_path / "t.xlsx")
    data = read(tmp_path / "t.xlsx")
    assert points(data) == pytest.approx(points_of(LONG))
    assert noted(data, "the sheet 'Data'")
    assert noted(data, "total: row 32")


def test_several_sheets_are_a_question_and_can_be_named_or_stacked(tmp_path):
    path = tmp_path / "t.xlsx"
    plan = [["id", "date", "x"], *([name, dt.date(2025, 1, 1), 9] for name in ("007", "7"))]
    rows = [[*row, "x" if row is ROWS[0] else 1] for row in ROWS]
    book(path, North=rows[:15], South=rows[:1] + rows[15:], Plan=plan)
    with pytest.raises(InputError, match=r"'North', 'South', 'Plan'.*`sheet: NAME`"):
        read(path, target="y")
    with pytest.raises(InputError, match="Did you mean 'South'"):
        read(path, sheet="Suth")
    assert points(read(path, sheet="north", id="id", target="y")) == pytest.approx(
        points_of(LONG[:14])
    )
    data = {"sheet": ["North", "South"], "known": "x", "static": "sheet", "future_sheet": "Plan"}
    result = manycast.run(spec(horizon=1, data=data | {"path": str(path), "future": str(path)}))
    np.testing.assert_allclose(result.forecast["mean"], LONG["y"][13::14])


def test_stacked_sheets_must_agree_in_all_but_their_dates(tmp_path):
    path, stack = tmp_path / "t.xlsx", {"sheet": ["A", "B"], "id": "id"}
    book(path, A=ROWS[:15], B=[["ID", "Date", "Y"], *ROWS[15:]])
    assert points(read(path, **stack)) == pytest.approx(points_of(LONG))
    book(path, A=ROWS[:15], B=[["id", "date", "qty"], *ROWS[15:]])
    with pytest.raises(InputError, match="the sheet 'A' has no column 'qty'"):
        read(path, **stack)
    book(
        path,
        A=[["id", 2010, 2011, 2012], ["a", 1, 2, 3]],
        B=[["id", 2013, 2014, 2015], ["a", 4, 5, 6]],
    )
    assert list(read(path, **stack).history.values) == [1, 2, 3, 4, 5, 6]


def test_a_workbook_past_a_limit_is_refused(tmp_path, monkeypatch):
    made = book(tmp_path / "t.xlsx", Data=ROWS)
    made["Data"]["XFD1048576"] = "oops"
    made.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match=r"stray cells.*XFD1048576"):
        read(tmp_path / "t.xlsx")
    with zipfile.ZipFile(tmp_path / "t.xlsx", "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/media/padding", bytes(2**21))
    monkeypatch.setattr(workbook, "LARGEST_UNPACKED", 2**20)
    with pytest.raises(InputError, match="the limit for a workbook"):
        read(tmp_path / "t.xlsx")


@pytest.mark.parametrize("kind", ["polars", "lazy", "arrow"])
def test_tables_come_back_as_the_kind_that_went_in(kind, tmp_path):
    frame = pl.from_pandas(LONG).cast({"id": pl.Categorical, "date": pl.Date})
    given = {"polars": frame, "lazy": frame.lazy(), "arrow": frame.to_arrow()}[kind]
    result = run(given, "drift", folds=1, reconcile={"levels": [[]]})
    expected = run(LONG, "drift", folds=1, reconcile={"levels": [[]]})
    tables = result.forecast, result.predict(given), result.leaderboard, result.scores("level")
    assert {type(one) for one in tables} == {pa.Table if kind == "arrow" else pl.DataFrame}
    forecast = pl.DataFrame(result.forecast)
    assert forecast.schema["date"] == pl.Date
    assert kind == "arrow" or forecast.schema["id"] == pl.Categorical
    assert forecast["id"].to_list() == pl.from_pandas(expected.forecast["id"]).to_list()
    np.testing.assert_array_equal(forecast["mean"], expected.forecast["mean"])
    result.save(tmp_path / "run")
    assert isinstance(manycast.load(tmp_path / "run").predict(given), type(result.forecast))
    assert "m (reconciled)" in repr(result)
    with pytest.raises(InputError, match="pandas, Polars or Arrow table; got list"):
        run([1, 2])
