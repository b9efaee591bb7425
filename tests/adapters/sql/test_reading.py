import datetime as dt

import pandas as pd
import pytest

import manycast
from manycast import InputError
from manycast.contract.spec import DataSpec
from manycast_sql.source import SqlSource

ZONED = pytest.mark.parametrize("db", ["duckdb", "postgresql"], indirect=True)
ONE = pytest.mark.parametrize("db", ["sqlite"], indirect=True)


def forecast(db, **data):
    spec = {"horizon": 2, "models": {"m": "naive"}, "backtest": {"folds": 0}}
    return manycast.run(spec | {"data": {"source": "sql", **db.address, **data}}).forecast


def test_a_table_is_forecast_with_its_ids_as_stored(sales, monkeypatch):
    monkeypatch.chdir(sales.folder)
    rows = forecast(sales, table="sales", id="shop", time="day", target="units")
    assert list(rows["shop"]) == ["007", "007", "7", "7"]
    assert list(pd.to_datetime(rows["day"]).dt.day) == [7, 8, 7, 8]
    assert list(rows["mean"]) == [6.5] * 4


def test_values_are_bound(sales):
    query = "SELECT * FROM sales WHERE shop IN :shops AND day >= :since AND shop NOT LIKE 'x%'"
    for since in (dt.date(2024, 1, 5), "2024-01-05"):
        table = sales.read(query=query, params={"shops": ["007", "7' OR '1'='1"], "since": since})
        assert (list(table["shop"]), list(table["units"])) == (["007"] * 2, [5.5, 6.5])
        assert table["units"].dtype == float


def test_names_are_quoted(db):
    db.run('CREATE TABLE "Our ""100%"" sales; --" AS SELECT 1 AS "order"')
    assert db.read(table='Our "100%" sales; --').to_dict("list") == {"order": [1]}


def test_big_integers_beside_nulls_stay_exact(db):
    db.run("CREATE TABLE t (id BIGINT)", f"INSERT INTO t VALUES ({2**53 + 1}), (NULL)")
    assert db.read(table="t")["id"].tolist() == [2**53 + 1, pd.NA]


@ZONED
def test_numeric_and_uuid_ids_stay_exact_in_another_schema(db):
    key = "00000000-0000-0000-0000-000000000007"
    db.run(
        "CREATE SCHEMA plans",
        "CREATE TABLE plans.t (a DEC(18), b DEC(30), c DEC(4, 2), d UUID, y NUMERIC(9))",
        f"INSERT INTO plans.t VALUES ({2**53 + 1}, {10**25 + 1}, 1.10, '{key}', 3)",
    )
    table = db.read(list("abcd"), table="t", schema="plans")
    assert [table[name][0] for name in "abcd"] == [2**53 + 1, str(10**25 + 1), "1.10", key]
    assert table["y"].dtype == float


@ZONED
@pytest.mark.parametrize(("start", "step"), [("2024-03-27", "D"), ("2024-10-26 23:00", "h")])
def test_zoned_times_cross_a_clock_change(db, monkeypatch, start, step):
    monkeypatch.chdir(db.folder)
    times = pd.date_range(start, periods=10, freq=step, tz="Europe/Berlin")
    rows = ", ".join(f"('{time}', 1)" for time in times[:8])
    db.run("CREATE TABLE t (ts TIMESTAMPTZ, y INT)", f"INSERT INTO t VALUES {rows}")
    url = db.in_zone("Europe/Berlin")
    assert list(map(str, db.read(url=url, table="t")["ts"])) == list(map(str, times[:8]))
    ahead = forecast(db, url=url, table="t", time="ts", target="y")["ts"]
    assert list(map(str, ahead)) == list(map(str, times[8:]))


def test_mistakes_name_the_cause(sales):
    for options, message in [
        ({"table": "sale"}, "no table 'sale'. Did you mean 'sales'"),
        ({"table": "public.sale"}, "goes under `schema`"),
        ({"query": "SELECT unit FROM sales"}, "data.query: the query failed: .*unit"),
        ({"query": "SELECT shop, day AS shop FROM sales"}, "two columns are 'shop'"),
    ]:
        with pytest.raises(InputError, match=message) as caught:
            sales.read(**options)
        assert "\n" not in str(caught.value)


@ONE
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either `table` or `query`"),
        ({"table": "t", "params": {"a": 1}}, "belong to a `query`"),
        ({"query": "SELECT :a"}, "the query has :a"),
        ({"query": "SELECT 1", "params": {"a": 1}}, "the query has no :a"),
        ({"table": "t", "url": "shop.db"}, "sqlite:///file.db"),
        ({"table": "t", "url": "sqlit:///shop.db"}, "no driver for 'sqlit'"),
        ({"table": "t", "url": "sqlite:///shopp.db"}, "no database at .*shopp.db"),
        ({"table": "t", "url": "duckdb:///shopp.db"}, "no database at .*shopp.db"),
    ],
)
def test_wrong_options_are_refused_and_create_nothing(db, options, message):
    with pytest.raises(InputError, match=message):
        db.read(**options)
    assert [path.name for path in db.folder.iterdir()] == ["shop.db"]


def test_no_option_is_one_of_cores_keys():
    options = {field.alias or name for name, field in SqlSource.model_fields.items()}
    assert not options & set(DataSpec.model_fields)


def test_announcing_imports_no_sqlalchemy(python):
    code = "import sys, manycast_sql as m; m.manycast_outputs(); print('sqlalchemy' in sys.modules)"
    assert python("-c", code).stdout.strip() == "False"
