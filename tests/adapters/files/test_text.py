import bz2
import gzip
import lzma
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from manycast import InputError
from manycast_files import text as unpacking
from reading import noted, points, points_of, read

CLEAN = "id,date,y\nCrème,2024-01-01,1.5\nCrème,2024-02-01,\nCrème,2024-03-01,3\n"
POINTS = {("Crème", pd.Timestamp("2024-01-01")): 1.5, ("Crème", pd.Timestamp("2024-03-01")): 3}
ROLES = {"id": "id", "time": "date", "target": "y"}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="t.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "content",
    [
        *(CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "cp1252")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", ",\n", ",,\n", "\n\n")),
        *(CLEAN.replace(",", separator) for separator in (";", "\t", "|", " ", ", ")),
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
        CLEAN + "\n,,\n   \n# exported by hand\n",
        CLEAN.replace("y\n", "y,\n"),
        CLEAN.replace("1.5\n", "1.5,\n").replace(",\nCrème,2024-03", "\nCrème,2024-03"),
        CLEAN.replace("Crème", '"Crème"'),
        CLEAN.replace("y\n", "y\n,ISO,kg\n"),
        CLEAN + "Total,,4.5\nSource: tills\n",
        "Sales report, March\n\n# by item\nPrinted,2024-04-02\n\n" + CLEAN,
        "".join(f",{line}\n" for line in ["", *CLEAN.splitlines()]),
    ],
)
def test_harmless_differences_give_the_clean_files_values(saved, content):
    assert points(read(saved(content), **ROLES)) == POINTS
    assert list(points(read(saved(content))).values()) == [1.5, 3]


def test_rows_of_data_that_look_like_a_comment_or_a_header_are_kept(saved):
    rows = "".join(f"#1,2024-01-0{day},{day}{',x' * (day < 6)}\n" for day in range(1, 9))
    assert len(points(read(saved("id,date,y,note\n" + rows), **ROLES))) == 8
    wide = "date,a,b,c\n2024-01-01,2010,2020,2030\n2024-01-02,1990,2031,2007\n"
    assert len(points(read(saved(wide)))) == 6


def test_compressed_files(saved, tmp_path):
    content = CLEAN.encode()
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("export/t.csv", content)
    paths = [
        saved(one.compress(content), f"t.csv.{end}")
        for one, end in ((gzip, "gz"), (bz2, "bz2"), (lzma, "xz"))
    ]
    paths += [saved(pa.compress(content, "zstd", asbytes=True), "t.tsv.zst"), tmp_path / "t.zip"]
    assert [points(read(path, **ROLES)) for path in paths] == [POINTS] * 5


def test_a_file_that_unpacks_past_the_limit_is_refused(saved, monkeypatch):
    monkeypatch.setattr(unpacking, "LARGEST_FREE", 2**20)
    with pytest.raises(InputError, match="unpacks to over"):
        read(saved(gzip.compress(b"0" * 40_000_000, 6), "t.csv.gz"))


def test_a_file_with_no_header(saved):
    path = saved(CLEAN.partition("\n")[2])
    assert points(read(path, columns=["id", "date", "y"], **ROLES)) == POINTS
    assert list(points(read(path)).values()) == [1.5, 3]
    assert noted(read(path), "no header")
    assert points(read(saved(CLEAN), columns=["a", "b", "c"], id="a")) == POINTS


def test_the_spec_settles_the_header_the_separator_and_the_encoding(saved):
    content = ("id,date,y\n" + CLEAN.replace(",", ":").replace("Crème", "Łódź źle")).encode(
        "cp1250"
    )
    data = read(saved(content), header=2, separator=":", encoding="cp1250", **ROLES)
    assert [key[0] for key in points(data)] == ["Łódź źle"] * 2


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('t,y\n1,"2,130"\n2,"4,070"\n', 2130),
        ("t,y\n1,2.130\n2,4.070\n", 2.13),
        ("t,y\n1,1.253\n2,120\n", 1.253),
        ('t,y\n1,"1,250"\n2,1200\n', 1250),
        ("t\ty\tprice\n1\t1.250\t2,50\n2\t1.370\t2,50\n", 1250),
    ],
)
def test_the_separator_hints_at_the_decimal_mark(saved, content, expected):
    assert read(saved(content), id=[], time="t", target="y").history.values[0] == expected


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "t;y\n1;2.130\n2;4.070\n", "`decimal: "),
        ("t.csv", "t;y\n1;2.130\n2;980\n", "`decimal: "),
        ("t.csv", "t,y\n1,1.250\n2,2\n", "`decimal: "),
        ("t.csv", CLEAN.replace("Crème", "売上げ商品").encode("shift_jis"), "`encoding: cp1250`"),
        ("t.csv", CLEAN.replace("1.5", "1,5"), "row 2 has more cells than the header"),
        ("t.csv", CLEAN.replace("1.5", "1,5").replace(",3", ",3,5"), "row 2 has more cells"),
        ("t.csv", CLEAN.replace("y\n", "y,y\n"), "two columns named 'y'"),
        (
            "t.csv",
            "t,y,note\n" + "".join(f"{t},1,{'a' if t != 6 else chr(34)}\n" for t in range(12)),
            "row 8 opens a quote",
        ),
        ("t.csv", "id,date,y\n", "no rows"),
        ("t.csv", "", "the file is empty"),
        ("t.csv", b"PK\x03\x04", "this is not text"),
        ("t.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)[:-9], "Cannot read"),
        ("t.parquet", CLEAN, "Cannot read"),
        ("t.xlsx", CLEAN, "not a workbook"),
        ("t.jsonl", '{"y": 1}\n\n{"y": }', "line 3 is not JSON"),
        ("t.pkl", "", "save it as .csv"),
    ],
)
def test_a_file_that_cannot_be_read_gets_its_cause(saved, name, content, message):
    with pytest.raises(InputError, match=message):
        read(saved(content, name))


IDS = ["007", "7", "NA", "1.10", "1e3", "a/b", "Crème", "x, y", 'say "hi"', "=1+1", "#4", "a;b"]
FORMS = {
    "D": ["%Y-%m-%d", "%d/%m/%Y", "%-m/%-d/%y", "%d.%m.%y", "%d-%b-%Y", "%Y%m%d"],
    "MS": ["%d/%m/%Y", "%m/%d/%Y", "%Y-%m", "%b %Y", "%b-%y"],
    "W-MON": ["%G-W%V", "%d/%m/%Y", "%m/%d/%y"],
}
STYLES = [
    repr,
    "{:,.2f}".format,
    lambda value: f"{value:,.2f}".translate(str.maketrans(",.", ".,")),
    lambda value: f"{value:,.2f} €".translate(str.maketrans(",.", " ,")),
    lambda value: f"(${-value:,.2f})" if value < 0 else f"${value:,.2f}",
]


@settings(max_examples=120)
@given(st.integers(0, 10**6))
def test_a_random_panel_in_a_random_form_reads_back(tmp_path_factory, seed):
    rng = np.random.default_rng(seed)

    def pick(choices):
        return choices[rng.integers(len(choices))]

    freq, ids = (
        pick(list(FORMS)),
        sorted(rng.choice(IDS, rng.integers(2, 5), replace=False).tolist()),
    )
    dates = pd.date_range(
        pd.Timestamp("1995") + pd.Timedelta(days=rng.integers(10_000)),
        periods=rng.integers(14, 40),
        freq=freq,
    )
    long = pd.MultiIndex.from_product([ids, dates], names=["id", "date"]).to_frame(index=False)
    long["y"] = np.where(
        rng.random(len(long)) < 0.03, np.nan, rng.normal(900, 2_000, len(long)).round(2)
    )
    form, style, marker = pick(FORMS[freq]), pick(STYLES), pick(["", "NA", "#N/A", "-"])
    cells = long.assign(y=[marker if np.isnan(y) else style(y) for y in long["y"]])
    shape, data = pick(["long", "series_columns", "date_columns"]), pick([ROLES, {"id": "id"}])
    if shape == "date_columns":
        cells = (
            cells.pivot(index="id", columns="date", values="y")
            .rename(columns=lambda day: day.strftime(form))
            .reset_index()
        )
    else:
        if shape == "series_columns":
            cells, data = (
                cells.pivot(index="date", columns="id", values="y").reset_index(),
                {"shape": shape},
            )
        cells = cells.assign(date=cells["date"].dt.strftime(form)).sample(frac=1, random_state=seed)
    cells = cells.rename(columns=pick([{}, {"id": " ID", "date": "Date "}]))
    content = cells.to_csv(sep=pick(",;\t|"), index=False, lineterminator=pick(["\n", "\r\n"]))
    content = pick(["", "Monthly report\n\n", "# one\n# two\n"]) + content + pick(["", "\n\n"])
    path = tmp_path_factory.getbasetemp() / "random.csv"
    path.write_bytes(content.encode(pick(["utf-8", "utf-8-sig", "utf-16", "cp1252"])))
    assert points(read(path, origin="shared", **data)) == points_of(long)
