import pandas as pd
import pytest

import manycast
from manycast import InputError
from support import monthly, run, spec, table

CLEAN = "id,date,y\na,2024-01-01,1.5\na,2024-02-01,\na,2024-03-01,3\n"


def from_file(path, **data):
    return manycast.run(spec("drift", data={"path": str(path), **data})).forecast


def test_csv_and_parquet_give_the_frames_forecast(tmp_path):
    frame = monthly()
    frame.to_csv(tmp_path / "t.csv", index=False)
    frame.set_index(["id", "date"]).to_parquet(tmp_path / "t.parquet")
    for name in ("t.csv", "t.parquet"):
        pd.testing.assert_frame_equal(
            from_file(tmp_path / name), run(frame, "drift").forecast, check_exact=True
        )


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN + "\n,,\n",
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("01,\n", "01,NA\n"),
        CLEAN.replace("a,2", '"a",2'),
    ],
)
def test_harmless_differences_give_the_clean_files_forecast(tmp_path, text):
    (tmp_path / "clean.csv").write_text(CLEAN)
    (tmp_path / "saved.csv").write_bytes(text.encode())
    pd.testing.assert_frame_equal(
        from_file(tmp_path / "saved.csv"), from_file(tmp_path / "clean.csv")
    )


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", CLEAN.replace(",", ";").encode(), "separated by commas"),
        ("t.csv", b"Sales report,,\n" + CLEAN.encode(), "line 1: 'Sales report' is not a header"),
        ("t.csv", CLEAN.replace("a,", "é,").encode("cp1252"), "not UTF-8"),
        ("t.csv", CLEAN.replace("1.5", "1,5").encode(), "Cannot read"),
        ("t.csv", CLEAN.replace(",3", ",3,5").encode(), "line 4"),
        ("t.csv", CLEAN.replace("y\n", "y,y\n").encode(), "two columns named 'y'"),
        ("t.csv", b"id,date,y\n", "no rows"),
        ("t.csv", b"", "Cannot read"),
        ("t.parquet", CLEAN.encode(), "Cannot read"),
        ("t.pkl", b"", "save it as .csv or .parquet"),
    ],
)
def test_a_file_that_cannot_be_read_gets_its_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        from_file(tmp_path / name)


def test_ids_that_look_like_formulas_stay_text_in_csv_and_as_typed_in_parquet(tmp_path):
    ids = ["+1+1", "-5", "=2*3", "@SUM(A1)", "plain"]
    run(table({name: [1.0, 2.0] for name in ids}), horizon=1).save(tmp_path / "run")
    assert list(pd.read_parquet(tmp_path / "run/forecast.parquet")["id"]) == ids
    for name in ("forecast.csv", "series.csv"):
        written = pd.read_csv(tmp_path / "run" / name)["id"]
        assert list(written) == ["'+1+1", "-5", "'=2*3", "'@SUM(A1)", "plain"]
