import datetime as dt

import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sa

from manycast import InputError

POSTGRES = pytest.mark.parametrize("db", ["postgresql"], indirect=True)


def forecast(mean=1.0, **columns):
    days = pd.date_range("2024-01-07", periods=2)
    return pd.DataFrame({"shop": ["007", "7"], "day": days, "mean": mean, "q0.1": 0.5} | columns)


def means(db):
    return [mean for (mean,) in db.run("SELECT mean FROM out ORDER BY mean")]


def test_awkward_names_and_values_arrive_whole(db):
    columns = {
        "shop": ["O'Hare\"; DROP TABLE x; --", None],
        "Item (%)": pd.array([2**53 + 1, None], "Int64"),
        "group": pd.Categorical([None, 7]),
        "day": pd.period_range("2024-03", periods=2, freq="M"),
        "on": [dt.date(1600, 1, 1)] * 2,
        "q0.1": [np.nan, 2.0],
    }
    for _ in range(2):
        db.output(table='My "100%" plan').check(db.folder, None)
        where = db.write(forecast(1e9 + 1 / 3, **columns), table='My "100%" plan')
    rows = db.run('SELECT * FROM "My ""100%"" plan" ORDER BY day')
    day = str if db.kind == "sqlite" else dt.date.fromisoformat
    mean, old = 1e9 + 1 / 3, day("1600-01-01")
    assert rows == [
        (columns["shop"][0], day("2024-03-01"), mean, None, 2**53 + 1, None, old),
        (None, day("2024-04-01"), mean, 2.0, None, 7, old),
    ]
    assert where.startswith('table My "100%" plan in ')


def test_both_half_past_twos_of_a_clock_change_are_kept(db):
    times = pd.date_range("2024-10-27 00:30", periods=2, freq="h", tz="UTC")
    for _ in range(2):
        db.write(forecast(day=times.tz_convert("Europe/Berlin")))
    assert sorted(pd.Timestamp(time) for (time,) in db.run("SELECT day FROM out")) == list(times)


def test_replacing_keeps_indexes_and_views_and_appending_keeps_rows(db):
    db.write(forecast(1.0))
    db.run("CREATE UNIQUE INDEX i ON out (shop, mean)", "CREATE VIEW v AS SELECT mean FROM out")
    db.write(forecast(2.0))
    db.write(forecast(3.0), mode="append")
    assert sorted(db.run("SELECT * FROM v")) == [(2,), (2,), (3,), (3,)]
    with pytest.raises(InputError, match="as it was"):
        db.write(forecast(3.0), mode="append")
    with pytest.raises(InputError, match="is a view"):
        db.output(table="v").check(db.folder, None)


def test_a_failure_midway_leaves_the_earlier_forecast_whole(db):
    db.write(forecast(1.0))
    db.run("CREATE UNIQUE INDEX i ON out (shop)")
    with pytest.raises(InputError, match="as it was"):
        db.write(forecast(2.0, shop=["a", "a"]))
    assert means(db) == [1, 1]


def test_neither_a_check_nor_a_failed_first_write_leaves_a_table(db):
    db.output().check(db.folder, None)
    with pytest.raises(InputError, match="as it was"):
        db.write(forecast(shop=["a", "\ud800"]))
    with pytest.raises(InputError, match="no table 'out'"):
        db.read(table="out")


@pytest.mark.parametrize("mode", ["replace", "append"])
def test_a_table_that_is_no_forecast_is_refused(sales, mode):
    with pytest.raises(InputError, match="not a forecast"):
        sales.output(table="sales", mode=mode).check(sales.folder, None)
    with pytest.raises(InputError, match="not a forecast"):
        sales.write(forecast(), table="sales", mode=mode)
    assert sales.run("SELECT count(*) FROM sales") == [(12,)]


def test_other_columns_or_types_are_refused_but_append_allows_extra_ones(db):
    earlier = forecast(shop=[7, 8])
    db.write(earlier.assign(note="checked"))
    with pytest.raises(InputError, match="a column 'note'"):
        db.write(earlier)
    with pytest.raises(InputError, match=r"no column 'q0\.9'"):
        db.write(earlier.assign(**{"q0.9": 1.0}), mode="append")
    with pytest.raises(InputError, match="is BIGINT, but the forecast's holds text"):
        db.write(forecast(), mode="append")
    db.write(earlier, mode="append")
    assert db.run("SELECT count(*), count(note) FROM out") == [(4, 2)]


@pytest.mark.parametrize("db", ["duckdb", "postgresql"], indirect=True)
def test_hours_are_not_cut_to_fit_a_date_column(db):
    db.run("CREATE SCHEMA plans")
    db.write(forecast(day=[dt.date(2024, 1, 1)] * 2), schema="plans")
    db.write(forecast(2.0), schema="plans")
    with pytest.raises(InputError, match="is DATE"):
        db.write(forecast(day=pd.date_range("2024", periods=2, freq="h")), schema="plans")
    assert db.run("SELECT mean FROM plans.out") == [(2,), (2,)]


def test_the_table_that_is_read_is_refused_even_if_it_looks_like_a_forecast(sales):
    sales.write(forecast())
    sales.run("CREATE VIEW v AS SELECT * FROM out")
    for source in [
        {"table": "out"},
        {"table": "v"},
        {"query": 'SELECT * FROM sales s, "out" o'},
        {"query": "SELECT * FROM sales JOIN v USING (shop)"},
    ]:
        with pytest.raises(InputError, match="the data is read from 'out'"):
            sales.output().check(sales.folder, sales.source(**source))
    sales.output().check(sales.folder, sales.source(query="SELECT units AS out FROM sales"))
    assert means(sales) == [1, 1]


@pytest.mark.parametrize("db", ["sqlite", "duckdb"], indirect=True)
def test_a_new_file_is_made_only_by_writing_and_only_in_a_folder_that_exists(db):
    url = f"{db.kind}:///new.db"
    db.output(url=url).check(db.folder, None)
    assert not (db.folder / "new.db").exists()
    db.write(forecast(), url=url)
    assert list(db.read(url=url, table="out")["shop"]) == ["007", "7"]
    for path, message in {"nowhere/new.db": "not a folder", ":memory:": "would be lost"}.items():
        with pytest.raises(InputError, match=message):
            db.output(url=f"{db.kind}:///{path}").check(db.folder, None)


@POSTGRES
def test_grants_survive(db):
    db.write(forecast())
    db.run("GRANT SELECT ON out TO PUBLIC")
    db.write(forecast())
    assert db.run("SELECT has_table_privilege('public', 'out', 'SELECT')") == [(True,)]


@POSTGRES
def test_check_finds_what_would_stop_the_write(db):
    with pytest.raises(InputError, match='schema "plans" does not exist'):
        db.output(schema="plans").check(db.folder, None)
    db.write(forecast())
    option = {"options": "-c default_transaction_read_only=on"}
    url = str(sa.make_url(db.address["url"]).update_query_dict(option))
    with pytest.raises(InputError, match="read-only"):
        db.output(url=url).check(db.folder, None)
