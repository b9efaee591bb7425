import datetime as dt
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import manycast
from manycast import InputError

POSTGRES = pytest.mark.parametrize("db", ["postgresql"], indirect=True)


def forecast(mean=1.0, **columns):
    days = pd.date_range("2024-01-07", periods=2)
    return pd.DataFrame({"shop": ["007", "7"], "day": days, "mean": mean, "q0.1": 0.5} | columns)


def means(db):
    return [mean for (mean,) in db.run("SELECT mean FROM ahead ORDER BY mean")]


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
        db.output(table='My "100%" plan', mode="replace").check(db.folder, None)
        where = db.write(forecast(1e9 + 1 / 3, **columns), table='My "100%" plan', mode="replace")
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
        db.write(forecast(day=times.tz_convert("Europe/Berlin")), mode="replace")
    day = "unix_timestamp(day) * 1000000000" if db.kind == "mariadb" else "day"
    stored = [time for (time,) in db.run(f"SELECT {day} FROM ahead")]
    stored = list(map(int, stored)) if db.kind == "mariadb" else stored
    assert sorted(pd.to_datetime(stored, utc=True)) == list(times)


def test_rows_neither_go_nor_double_unless_a_mode_says_so(db):
    db.write(forecast(1.0))
    with pytest.raises(InputError, match=r"output\.mode: .*`mode: replace`.*`mode: append`"):
        db.output().check(db.folder, None)
    with pytest.raises(InputError, match=r"output\.mode"):
        db.write(forecast(2.0))
    assert means(db) == [1, 1]
    db.run("DELETE FROM ahead")
    db.output().check(db.folder, None)
    db.write(forecast(2.0))
    assert means(db) == [2, 2]


@pytest.mark.parametrize("db", ["sqlite"], indirect=True)
def test_a_second_run_is_refused_before_it_fits(sales, monkeypatch):
    monkeypatch.chdir(sales.folder)
    spec = {
        "data": {"source": "sql", **sales.address, "table": "sales", "id": "shop"},
        "output": {"use": "sql", **sales.address, "table": "ahead"},
        "horizon": 1,
        "models": {"m": "naive"},
        "backtest": {"folds": 0},
    }
    manycast.run(spec)
    with pytest.raises(InputError, match=r"output\.mode") as caught:
        manycast.run(spec)
    assert getattr(caught.value, "run", None) is None
    assert means(sales) == [6.5, 6.5]


@pytest.mark.parametrize("db", ["sqlite", "postgresql", "mariadb"], indirect=True)
@pytest.mark.parametrize("mode", [None, "replace"])
def test_runs_at_once_leave_one_forecast(db, mode):
    rows = pd.DataFrame({"step": range(500), "mean": 1.0})
    db.write(rows)
    db.run("DELETE FROM ahead")
    with ThreadPoolExecutor(3) as pool:
        for mean in (1.0, 2.0, 3.0):
            pool.submit(db.write, rows.assign(mean=mean), mode=mode)
    assert db.run("SELECT count(*), count(DISTINCT mean) FROM ahead") == [(500, 1)]


@pytest.mark.parametrize("db", ["postgresql", "mariadb"], indirect=True)
def test_autocommit_in_the_url_does_not_split_the_write(db):
    db.write(forecast(1.0))
    db.run("CREATE UNIQUE INDEX i ON ahead (shop)")
    url = db.url(autocommit="true")
    db.write(forecast(2.0), url=url, mode="replace")
    with pytest.raises(InputError, match="as it was"):
        db.write(forecast(3.0, shop=["a", "a"]), url=url, mode="replace")
    assert means(db) == [2, 2]


@pytest.mark.parametrize("db", ["duckdb", "postgresql", "mariadb"], indirect=True)
def test_a_column_that_would_round_the_forecast_is_refused_by_the_check(db):
    for mean, low in [("DECIMAL(10, 0)", "FLOAT8"), ("FLOAT8", "FLOAT4"), ("FLOAT8", "INT")]:
        db.run(f'CREATE TABLE ahead (shop TEXT, day DATE, mean {mean}, "q0.1" {low})')
        with pytest.raises(InputError, match="would round the forecast"):
            db.output().check(db.folder, None)
        with pytest.raises(InputError, match="would round the forecast"):
            db.write(forecast(0.4))
        db.run("DROP TABLE ahead")


@pytest.mark.parametrize("db", ["duckdb", "postgresql", "mariadb"], indirect=True)
def test_stated_decimals_are_kept_to_unless_the_forecast_is_lost_in_them(db):
    db.run('CREATE TABLE ahead (shop DEC(10, 0), day DATE, mean DEC(9, 2), "q0.1" DEC(9, 2))')
    with pytest.raises(InputError, match="would round the forecast"):
        db.write(forecast(0.004, shop=[7, 8]))
    db.write(forecast(123.456, shop=[7, 8]))
    assert list(map(str, means(db))) == ["123.46"] * 2


@pytest.mark.parametrize("db", ["duckdb", "postgresql", "mariadb"], indirect=True)
def test_ids_and_times_are_not_rounded_to_fit(db):
    db.run('CREATE TABLE ahead (shop FLOAT8, day TIMESTAMP(0) NULL, mean FLOAT8, "q0.1" FLOAT8)')
    with pytest.raises(InputError, match="column 'shop'"):
        db.write(forecast(shop=[2**53, 2**53 + 1]))
    with pytest.raises(InputError, match="column 'day'"):
        db.write(forecast(shop=[7, 8], day=pd.date_range("2024", periods=2, freq="250ms")))
    db.write(forecast(shop=[7, 8]))


@pytest.mark.parametrize("db", ["sqlite", "duckdb", "mariadb"], indirect=True)
def test_names_match_in_any_case_where_the_database_ignores_it(db):
    db.run('CREATE TABLE ahead (SHOP TEXT, Day DATE, MEAN DOUBLE, "Q0.1" DOUBLE)')
    folds = db.kind != "mariadb" or db.run("SELECT @@lower_case_table_names") != [(0,)]
    table = "Ahead" if folds else "ahead"
    for mean in (1.0, 2.0):
        db.output(table=table, mode="replace").check(db.folder, None)
        db.write(forecast(mean), table=table, mode="replace")
    with pytest.raises(InputError, match=r"output\.mode"):
        db.output(table=table).check(db.folder, None)
    with pytest.raises(InputError, match="differ only in case"):
        db.write(forecast(Shop="x"), mode="replace")
    assert means(db) == [2, 2]


def test_replacing_keeps_indexes_and_views_and_appending_keeps_rows(db):
    db.write(forecast(1.0))
    db.run("CREATE UNIQUE INDEX i ON ahead (shop, mean)", "CREATE VIEW v AS SELECT mean FROM ahead")
    db.write(forecast(2.0), mode="replace")
    db.write(forecast(3.0), mode="append")
    assert sorted(db.run("SELECT * FROM v")) == [(2,), (2,), (3,), (3,)]
    with pytest.raises(InputError, match="as it was"):
        db.write(forecast(3.0), mode="append")
    with pytest.raises(InputError, match="is a view"):
        db.output(table="v").check(db.folder, None)


def test_a_failure_midway_leaves_the_earlier_forecast_whole(db):
    db.write(forecast(1.0))
    db.run("CREATE UNIQUE INDEX i ON ahead (shop)")
    with pytest.raises(InputError, match="as it was"):
        db.write(forecast(2.0, shop=["a", "a"]), mode="replace")
    assert means(db) == [1, 1]


def test_neither_a_check_nor_a_failed_first_write_leaves_a_table(db):
    db.output().check(db.folder, None)
    with pytest.raises(InputError, match="as it was"):
        db.write(forecast(shop=pd.Series(["a", "\ud800"], dtype=object)))
    with pytest.raises(InputError, match="no table 'ahead'"):
        db.read(table="ahead")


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
        db.write(earlier, mode="replace")
    with pytest.raises(InputError, match=r"no column 'q0\.9'"):
        db.write(earlier.assign(**{"q0.9": 1.0}), mode="append")
    with pytest.raises(InputError, match=r"is BIGINT.*, but the forecast's holds text"):
        db.write(forecast(), mode="append")
    db.write(earlier, mode="append")
    assert db.run("SELECT count(*), count(note) FROM ahead") == [(4, 2)]


@pytest.mark.parametrize("db", ["duckdb", "postgresql"], indirect=True)
def test_hours_are_not_cut_to_fit_a_date_column(db):
    db.run("CREATE SCHEMA plans")
    db.write(forecast(day=[dt.date(2024, 1, 1)] * 2), schema="plans")
    db.write(forecast(2.0), schema="plans", mode="replace")
    hours = pd.date_range("2024", periods=2, freq="h")
    with pytest.raises(InputError, match="is DATE"):
        db.write(forecast(day=hours), schema="plans", mode="replace")
    assert db.run("SELECT mean FROM plans.ahead") == [(2,), (2,)]


def test_the_table_that_is_read_is_refused_even_if_it_looks_like_a_forecast(sales):
    sales.write(forecast())
    sales.run("CREATE VIEW v AS SELECT * FROM ahead")
    for source in [
        {"table": "ahead"},
        {"table": "v"},
        {"table": "AHEAD"},
        {"query": "SELECT '--' AS dashes, mean FROM Ahead"},
        {"query": 'SELECT * FROM sales s, "ahead" o'},
        {"query": "SELECT * FROM sales JOIN v USING (shop)"},
    ]:
        with pytest.raises(InputError, match="the data is read from 'ahead'"):
            sales.output().check(sales.folder, sales.source(**source))
    other = sales.source(query="SELECT units AS ahead FROM sales")
    sales.output(mode="replace").check(sales.folder, other)
    assert means(sales) == [1, 1]


@pytest.mark.parametrize("db", ["sqlite", "duckdb"], indirect=True)
def test_a_new_file_is_made_only_by_writing_and_only_in_a_folder_that_exists(db):
    url = f"{db.kind}:///new.db"
    db.output(url=url).check(db.folder, None)
    assert not (db.folder / "new.db").exists()
    db.write(forecast(), url=url)
    assert list(db.read(url=url, table="ahead")["shop"]) == ["007", "7"]
    for path, message in {"nowhere/new.db": "not a folder", ":memory:": "would be lost"}.items():
        with pytest.raises(InputError, match=message):
            db.output(url=f"{db.kind}:///{path}").check(db.folder, None)


@POSTGRES
def test_grants_survive(db):
    db.write(forecast())
    db.run("GRANT SELECT ON ahead TO PUBLIC")
    db.write(forecast(), mode="replace")
    assert db.run("SELECT has_table_privilege('public', 'ahead', 'SELECT')") == [(True,)]


@POSTGRES
def test_check_finds_what_would_stop_the_write(db):
    with pytest.raises(InputError, match='schema "plans" does not exist'):
        db.output(schema="plans").check(db.folder, None)
    db.write(forecast())
    url = db.url(options="-c default_transaction_read_only=on")
    with pytest.raises(InputError, match="read-only"):
        db.output(url=url, mode="append").check(db.folder, None)
