"""Workbooks that hold the user's work, and folders that hold rows which no longer count."""

import openpyxl
import pandas as pd
import pytest
import xlsxwriter

import manycast
from manycast import InputError
from manycast_files import write
from support import monthly, needs, run, spec

TABLE = monthly(2, 30)


def with_a_formula(path):
    with xlsxwriter.Workbook(path, {"constant_memory": True}) as book:
        book.add_worksheet("Sheet1").write_row(0, 0, ["id", "date", "mean", "=1+1"])


def edited(change):
    def make(path):
        run(TABLE, output=str(path))
        change(book := openpyxl.load_workbook(path))
        book.save(path)

    return make


@pytest.mark.parametrize(
    "make",
    [
        with_a_formula,
        lambda path: run(TABLE).forecast.to_excel(path, index=False),
        lambda path: path.write_bytes(b"\xd0\xcf\x11\xe0 has a password"),
        edited(lambda book: book.create_sheet("Sheet2")),
        edited(lambda book: book.active.cell(2, 3, 99)),
    ],
)
def test_a_workbook_that_anything_else_saved_is_never_replaced(tmp_path, make):
    make(path := tmp_path / "f.xlsx")
    before = path.read_bytes()
    with pytest.raises(InputError, match="would destroy its sheets") as caught:
        run(TABLE, output=str(path))
    assert not hasattr(caught.value, "run")
    with pytest.raises(InputError, match="would destroy its sheets"):
        manycast.read(spec(), TABLE).write(TABLE, path)
    assert path.read_bytes() == before


def test_an_empty_file_or_an_earlier_forecast_is_replaced(tmp_path, monkeypatch):
    monkeypatch.setattr(write, "_SHEET_ROWS", 5)
    (path := tmp_path / "f.xlsx").touch()
    for horizon in (6, 2, 3):
        run(TABLE, horizon=horizon, output=str(path))
        assert sum(map(len, pd.read_excel(path, sheet_name=None).values())) == 2 * horizon


def partitioned(folder, marker):
    for name, rows in TABLE.groupby("id"):
        (folder / f"data/key={name}").mkdir(parents=True)
        rows.to_parquet(folder / f"data/key={name}/0.parquet")
    (folder / marker).parent.mkdir(parents=True, exist_ok=True)
    TABLE.assign(id="deleted").to_parquet(folder / marker)


@pytest.mark.parametrize("given", ["lake", "lake/t", "lake/t/data/key=s0", "link"])
@pytest.mark.parametrize(
    ("marker", "kind"),
    [
        ("_delta_log/00000000000000000000.json", "a Delta"),
        ("metadata/v2.metadata.json", "an Iceberg"),
        ("metadata/00001-9c12d441.gz.metadata.json", "an Iceberg"),
        (".hoodie/hoodie.properties", "a Hudi"),
    ],
)
def test_a_table_with_a_log_is_refused_by_name(tmp_path, marker, kind, given):
    partitioned(tmp_path / "lake/t", marker)
    (tmp_path / "link").symlink_to("lake/t/data")
    with pytest.raises(InputError, match=f"lake/t is {kind} table"):
        run(None, data={"path": str(tmp_path / given)})


@needs("manycast_dask")
def test_a_delta_table_is_not_read_in_parts_either(tmp_path):
    partitioned(tmp_path / "t", "_delta_log/0.json")
    asked = spec(data={"path": str(tmp_path / "t")}, executor={"use": "dask", "rows": 10})
    with pytest.raises(InputError, match="is a Delta table"):
        manycast.run_in_parts(asked, tmp_path / "run")


def test_what_spark_has_not_committed_is_not_read(tmp_path):
    partitioned(tmp_path, "_temporary/0/task_1/0.parquet")
    assert set(run(None, data={"path": str(tmp_path)}).forecast["id"]) == {"s0", "s1"}
