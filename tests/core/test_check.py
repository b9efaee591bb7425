"""`check` and `init`, and the limits on input."""

import json

import numpy as np
import pytest

import manycast
from manycast import InputError
from support import monthly, spec, table

FAULTY = """Sales
id,date,y
a,2024-01-01,1
a,2024-02-01,two
a,2024-02-01,2

a,2024-03-01,3
a,2024-04-17,4
a,soon,5
a,2024-05-01,many
""" + "".join(f"a,2024-{month:02}-01,1\n" for month in (4, *range(6, 13)))


def test_check_says_what_was_read():
    series = {"full": np.arange(30.0), "short": [1.0, 2], "rare": [0.0, 0, 1] * 10}
    series |= {"gappy": [1, np.nan, np.nan, *range(27)], "gone": [*range(9, 24), *[np.nan] * 15]}
    frame = table(series)
    text = manycast.check(spec(data={"duplicates": "sum"}), frame.iloc[[0, *range(len(frame))]])
    assert text.splitlines()[:8] == [
        "5 series, monthly (month starts), 2022-07-01 to 2024-12-01; season 12; horizon 6.",
        "Values: 105, from 0 to 29.",
        "Gaps: 2 values in 1 series, such as id='gappy'.",
        "Duplicates: 1 extra row.",
        "Short (under 24 values): 1 series, such as id='short'.",
        "Stopped, so not forecast: 1 series, such as id='gone'.",
        "New, with no history: none.",
        "Sparse (counts, often zero): 1 series, such as id='rare'.",
    ]


def test_check_lists_every_problem_with_its_rows_as_a_spreadsheet_numbers_them(cli, tmp_path):
    (tmp_path / "t.csv").write_text(FAULTY)
    (tmp_path / "s.yaml").write_text(json.dumps(spec("naiv", data={"path": "t.csv"})))
    done = cli("check", "s.yaml")
    assert done.status == 2
    assert done.out.startswith("Problems aside: 1 series, monthly")
    assert "There are 5 problems" in done.err
    for found in ("rows 4, 10: 'two'", "row 9: 'soon'", "(row 8)", "rows 4, 5)", "no model 'naiv'"):
        assert found in done.err
    with pytest.raises(InputError, match=r"(?s)no column 'a'.*no column 'b'"):
        manycast.check(spec(data={"known": ["a", "b"]}), monthly())


def test_init_writes_what_it_found_and_the_spec_runs(cli, tmp_path):
    wide = monthly(3).pivot(index="date", columns="id", values="y").round(1)
    wide.to_csv(tmp_path / "t.csv", sep=";", decimal=",", date_format="%d.%m.%Y")
    assert cli("init", "t.csv", "--out", "s.yaml").status == 0
    text = (tmp_path / "s.yaml").read_text()
    for line in ("# 3 series, monthly", 'shape: "series_columns"', 'dates: "day_first"'):
        assert line in text
    (tmp_path / "s.yaml").write_text(f"{text}models: {{m: naive}}")
    forecast = manycast.run(tmp_path / "s.yaml").forecast
    np.testing.assert_array_equal(forecast["mean"][::12], wide.iloc[-1])


LAUGHS = "a0: &a0 {x: 1}\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("horizon: 3\n" + "#" * 300_000, "over 256 KiB"),
        ("horizon: " + "[" * 5_000, "nested over 24 deep"),
        (LAUGHS, "over 100,000 values"),
        ("horizon: &a [*a]", "nested over 24 deep"),
        ("horizon: 100001", "100000"),
    ],
    ids=["size", "nesting", "aliases", "circle", "horizon"],
)
def test_a_spec_past_a_limit_is_refused(text, message, tmp_path):
    (tmp_path / "s.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        manycast.check(tmp_path / "s.yaml", monthly())


def test_a_forecast_too_large_to_hold_is_refused():
    frame = monthly(1, 2).merge(table({"x": np.ones(5_001)}, "D").reset_index()["index"], "cross")
    with pytest.raises(InputError, match="over the limit of 500,000,000 points"):
        manycast.check(spec(horizon=100_000, data={"id": "index"}), frame)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_spec_may_be_saved_as_windows_saves_it(encoding, tmp_path):
    text = "# Ventes du café\r\ndata: {target: quantité}\r\nhorizon: 3\r\nmodels: {m: naive}\r\n"
    (tmp_path / "s.yaml").write_bytes(text.encode(encoding))
    assert "'quantité'" in manycast.check(
        tmp_path / "s.yaml", monthly().rename(columns={"y": "quantité"})
    )


def test_a_password_under_the_wrong_key_is_not_quoted():
    for keys in (
        {"output": "postgresql://ana:s3cret@db/x"},
        {"data": {"path": "mysql://ana:s3cret@db/x"}},
    ):
        with pytest.raises(InputError, match=r"\*\*\*@") as caught:
            manycast.check({"horizon": 1} | keys)
        assert "s3cret" not in str(caught.value)
