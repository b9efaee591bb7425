import json
import sqlite3
from contextlib import closing

import openpyxl
import pandas as pd
import pytest

import manycast
from manycast import InputError
from manycast_files import write
from support import monthly, run, spec, table

IDS = ["+1+1", "-5", "007", "=2*3", "@SUM(A1)", "http://x.invalid", "plain", "{=1}"]


def cells(path):
    return [list(sheet.iter_rows()) for sheet in openpyxl.load_workbook(path)]


def test_ids_that_look_like_formulas_stay_text(tmp_path):
    frame = table({name: [1.0, 2.5] for name in IDS})
    run(frame, horizon=1, output=str(tmp_path / "f.xlsx")).save(tmp_path / "run")
    assert list(pd.read_parquet(tmp_path / "run/forecast.parquet")["id"]) == IDS
    for name in ("forecast.csv", "series.csv"):
        written = pd.read_csv(tmp_path / "run" / name)["id"]
        assert list(written[:5]) == ["'+1+1", "-5", "007", "'=2*3", "'@SUM(A1)"]
    [[header, *rows]] = cells(tmp_path / "f.xlsx")
    assert [cell.value for cell in header] == ["id", "date", "mean", "q0.1", "q0.5", "q0.9"]
    assert [(row[0].value, row[0].data_type, row[0].hyperlink) for row in rows] == [
        (name, "s", None) for name in IDS
    ]
    assert (rows[0][1].value, rows[0][2].value) == (pd.Timestamp("2025-01-01"), 2.5)


def test_excel_gets_as_text_what_it_cannot_hold_and_more_sheets_for_more_rows(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(write, "_SHEET_ROWS", 2)
    times = pd.date_range("2024-10-27 01:00", periods=3, freq="h", tz="Europe/Berlin")
    frame = pd.DataFrame(
        {"id": pd.array([2**60 + 1, None, 7]), "at": times, "day": times[0].normalize()}
    )
    write.write_xlsx(frame, tmp_path / "f.xlsx")
    rows = [
        [cell.value for cell in row] for sheet in cells(tmp_path / "f.xlsx") for row in sheet[1:]
    ]
    assert [row[0] for row in rows] == [str(2**60 + 1), None, "7"]
    assert [row[1][-14:] for row in rows[1:]] == ["02:00:00+02:00", "02:00:00+01:00"]
    assert rows[0][2] == pd.Timestamp("2024-10-27")


@pytest.mark.parametrize(
    ("output", "message"), [("./t.csv", "would replace the data"), ("f.doc", "ends in .csv")]
)
def test_an_output_that_cannot_be_written_is_refused_before_any_fit(cli, tmp_path, output, message):
    monthly().to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "s.yaml").write_text(json.dumps(spec(data={"path": "t.csv"}, output=output)))
    assert message in cli("run", "s.yaml", "--out", "run").err
    assert not (tmp_path / "run").exists()


def test_a_database_is_read_and_written_by_run_and_by_predict_with_the_spec(cli, tmp_path):
    def execute(statement):
        with closing(sqlite3.connect(tmp_path / "shop.db")) as connection, connection:
            return statement(connection)

    def written():
        return execute(lambda connection: pd.read_sql("SELECT * FROM ahead", connection))

    frame, url = monthly(1), "sqlite:///shop.db"
    execute(lambda connection: frame[:-1].to_sql("sales", connection, index=False))
    data, output = (
        {"source": "sql", "url": url, "table": "sales"},
        {"use": "sql", "url": url, "table": "ahead", "mode": "replace"},
    )
    (tmp_path / "s.yaml").write_text(json.dumps(spec(data=data, output=output)))
    assert cli("run", "s.yaml", "--out", "run").status == 0
    assert list(written()["mean"]) == [frame["y"].iloc[-2]] * 6
    execute(
        lambda connection: frame[-1:].to_sql("sales", connection, index=False, if_exists="append")
    )
    assert cli("predict", "run", "--data", "s.yaml").status == 0
    assert list(written()["mean"]) == [frame["y"].iloc[-1]] * 6

    # The saved run names the database too, but never reaches it by itself.
    frame[:9].to_csv(tmp_path / "t.csv", index=False)
    assert "--out" in cli("predict", "run", "--data", "t.csv").err
    assert cli("predict", "run", "--data", "t.csv", "--out", "f.xlsx").status == 0
    assert list(written()["mean"]) == [frame["y"].iloc[-1]] * 6

    with pytest.raises(InputError) as caught:
        manycast.run(spec(data=data, output=output, quantiles=[0.5]))
    assert len(caught.value.run.forecast) == 6
