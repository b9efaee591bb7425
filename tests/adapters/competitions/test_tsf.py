import numpy as np
import pytest

import manycast
from manycast_competitions.tsf import Tsf

NAME, START = "@attribute series_name string", "@attribute start_timestamp date"


@pytest.fixture
def read(tmp_path):
    def call(*lines, encoding="utf-8", end="\n"):
        (tmp_path / "x.tsf").write_bytes(end.join(lines).encode(encoding))
        return Tsf(path="x.tsf").read(tmp_path, None)

    return call


def forecast(table, folder):
    data = {"source": "tsf", "path": str(folder / "x.tsf"), **table.attrs["defaults"]}
    spec = {"data": data, "horizon": 1, "models": {"m": "naive"}, "backtest": {"folds": 0}}
    return manycast.run(spec).forecast


@pytest.mark.parametrize(
    ("frequency", "start", "following"),
    [
        ("4_seconds", "2019-08-01 00-00-03", "2019-08-01 00:00:15"),
        ("minutely", "2019-08-01 00-00-00", "2019-08-01 00:03:00"),
        ("10_minutes", "2006-01-01 00-00-01", "2006-01-01 00:30:01"),
        ("half_hourly", "2002-01-01 00-00-00", "2002-01-01 01:30:00"),
        ("hourly", "2015-07-01 23-00-00", "2015-07-02 02:00:00"),
        ("daily", "1996-02-27 00-00-00", "1996-03-01 00:00:00"),
        ("weekly", "1996-03-18 12-00-00", "1996-04-08 12:00:00"),
        ("monthly", "2020-02-29 00-00-00", "2020-05-31 00:00:00"),
        ("quarterly", "1990-04-01 00-00-00", "1991-01-01 00:00:00"),
        ("yearly", "1500-01-01 00-00-00", "1503-01-01 00:00:00"),
        ("yearly", "2261-01-01 00-00-00", "2264-01-01 00:00:00"),
    ],
)
def test_each_frequency_is_continued(read, tmp_path, frequency, start, following):
    table = read(NAME, START, f"@frequency {frequency}", "@data", f"T1:{start}:1,2,3")
    rows = forecast(table, tmp_path)
    assert (str(rows["time"][0]), rows["mean"][0]) == (following, 3)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig"])
def test_text_attributes_and_missing_values(read, encoding):
    table = read(
        *("# “Café” data", "@relation Cafés", NAME, "@attribute city string", START),
        *("@frequency daily", "@horizon 06", "@missing true", "@equallength false", "@data"),
        "007:Zürich €:2020-01-01 00-00-00:1,?,3e2",
        "7:NA:2020-01-02 00-00-00:4,-5.5",
        "",
        encoding=encoding,
        end="\r\n",
    )
    assert list(table["series_name"]) == ["007"] * 3 + ["7"] * 2
    assert list(table["city"].unique()) == ["Zürich €", "NA"]
    np.testing.assert_array_equal(table["value"], [1, np.nan, 300, 4, -5.5])
    roles = {"id": "series_name", "time": "time", "target": "value", "static": ["city"]}
    assert table.attrs["defaults"] == roles | {"origin": "shared"}


def test_series_on_unrelated_calendars_each_go_on_from_their_own_end(read, tmp_path):
    series = ["a:1990-01-31 12-00-00:1,2,3", "b:2005-06-01 00-00-00:4,5"]
    rows = forecast(read(NAME, START, "@frequency monthly", "@data", *series), tmp_path)
    assert list(rows["time"].astype(str)) == ["1990-04-01", "2005-08-01"]


@pytest.mark.parametrize(("frequency", "season"), [("monthly", 12), ("hourly", 24), ("weekly", 52)])
def test_without_timestamps_time_is_a_count(read, tmp_path, frequency, season):
    header = [NAME, "@attribute horizon numeric", f"@frequency {frequency}", "@data"]
    table = read(*header, "a:6:1,2,3", "b:12:4,5")
    assert (table.attrs["defaults"]["seasons"], table.attrs["defaults"]["static"]) == (season, [])
    assert list(forecast(table, tmp_path)["step"]) == [4, 3]


def test_series_without_names_are_numbered(read):
    assert list(read("@data", "1,2", "3")["series_name"]) == ["T1", "T1", "T2"]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["@frequency often"], "line 3: unknown frequency 'often'"),
        (["@attribute size big"], "line 3: write @attribute"),
        (["a:2020-01-01 00-00-00:1"], "line 3: expected a header or @data"),
        (["@data", "", "a:1,2"], "line 5: expected series_name:start_timestamp:values"),
        (["@data", "a:2020-13-01 00-00-00:1"], "line 4: start_timestamp is '2020-13-01"),
        (["@data", "a:2020-01-01 00-00-00:1,,3"], "line 4: value 2 is ''"),
        (["@data", "a:2020-01-01:1", "a:2020-01-01:2"], "line 5: line 4 already has a series 'a'"),
        (["@data"], "has no series"),
    ],
)
def test_errors_name_the_line(read, lines, message):
    with pytest.raises(manycast.InputError, match=message):
        read(NAME, START, *lines)


def test_an_absent_file_is_named(tmp_path):
    with pytest.raises(manycast.InputError, match=r"cannot read .*y\.tsf"):
        Tsf(path="y.tsf").read(tmp_path, None)
