import datetime as dt
import os

import pandas as pd
import pytest
import sqlalchemy as sa

import manycast
from manycast import InputError

pytestmark = pytest.mark.parametrize("db", ["mariadb"], indirect=True)

AUTUMN = pd.date_range("2024-10-26 22:00", periods=10, freq="h", tz="Europe/Berlin")


def store(db, times):
    rows = ", ".join(f"(from_unixtime({t.timestamp()}), {n})" for n, t in enumerate(times))
    db.run(
        "SET time_zone = '+00:00'",
        "CREATE TABLE t (ts TIMESTAMP NULL, y INT)",
        f"INSERT INTO t VALUES {rows}",
    )


def instants(db):
    rows = db.run("SELECT unix_timestamp(ts) FROM ahead ORDER BY 1")
    return [pd.Timestamp(int(seconds), unit="s", tz="UTC") for (seconds,) in rows]


def run(db, url, **keys):
    address = db.address | {"url": url}
    data = {"source": "sql", **address, "table": "t", "time": "ts", "target": "y"}
    output = {"use": "sql", **address, "table": "ahead", "mode": "replace"}
    spec = {"horizon": 2, "models": {"m": "naive"}, "backtest": {"folds": 0}}
    return manycast.run(spec | {"data": data | keys, "output": output})


@pytest.mark.parametrize("zone", ["SYSTEM", "MET", "+05:30"])
def test_hours_cross_a_clock_change_in_and_out(db, zone):
    store(db, AUTUMN[:8])
    read = db.read(url=db.in_zone(zone), table="t")
    assert list(pd.to_datetime(read["ts"], utc=True)) == list(AUTUMN[:8])
    for _ in range(2):
        run(db, db.in_zone(zone))
    assert instants(db) == list(AUTUMN[8:])


@pytest.mark.parametrize("zone", ["SYSTEM", "MET"])
def test_local_midnights_stay_midnights_after_a_coming_clock_change(db, zone):
    days = pd.date_range("2024-10-20", periods=10, tz="Europe/Berlin")
    store(db, days[:8])
    run(db, db.in_zone(zone))
    assert db.run("SELECT ts FROM ahead ORDER BY ts") == [(d,) for d in days[8:].tz_localize(None)]


def test_the_spec_can_name_the_systems_zone(db):
    store(db, AUTUMN[:8])
    ahead = run(db, db.url(), timezone="Europe/Berlin").forecast["ts"]
    assert list(map(str, ahead)) == list(map(str, AUTUMN[8:]))


def test_a_query_keeps_the_sessions_clock_and_its_order(db):
    store(db, AUTUMN)
    query = (
        "SELECT y, ts AS `At 100%`, CAST(ts AS DATETIME) AS shown FROM t "
        "WHERE ts >= :since AND y NOT IN :skipped AND hour(ts) < 4 ORDER BY y DESC -- all"
    )
    since = dt.datetime(2024, 10, 26, 23, tzinfo=dt.UTC)
    read = db.read(query=query, params={"since": since, "skipped": [6, 99]})
    assert list(read["y"]) == [5, 4, 3]
    assert list(read["At 100%"]) == [str(AUTUMN[y]) for y in (5, 4, 3)]
    assert list(read["shown"]) == [AUTUMN[y].tz_localize(None) for y in (5, 4, 3)]


@pytest.mark.parametrize("zone", ["SYSTEM", "+01:00"])
def test_a_zero_timestamp_is_empty(db, zone):
    db.run("CREATE TABLE t (ts TIMESTAMP NULL)", "INSERT INTO t VALUES (0), (NULL), ('2024-01-01')")
    assert list(db.read(url=db.in_zone(zone), table="t")["ts"].isna()) == [True, True, False]


def test_a_zone_is_never_dropped(db):
    forecast = pd.DataFrame({"ts": AUTUMN[4:6], "mean": 1.0})
    db.run("CREATE TABLE plain (ts DATETIME, mean DOUBLE)", "CREATE TABLE t (ts TEXT, mean DOUBLE)")
    with pytest.raises(InputError, match="is DATETIME"):
        db.write(forecast, table="plain")
    db.write(forecast, table="t")
    assert [pd.Timestamp(text) for (text,) in db.run("SELECT ts FROM t")] == list(AUTUMN[4:6])
    db.write(forecast.assign(ts=pd.Timestamp("2040-01-01", tz="Asia/Tokyo")))
    assert db.run("SELECT DISTINCT ts FROM ahead") == [("2040-01-01 00:00:00+09:00",)]


def test_plain_times_stay_as_they_are(db):
    times = pd.to_datetime(["2024-03-31 02:30:00.000", "2024-03-31 02:30:00.250"])  # a skipped hour
    db.write(pd.DataFrame({"ts": times, "mean": 1.0}))
    assert list(db.read(table="ahead")["ts"]) == list(times)


@pytest.mark.parametrize("engine", ["MyISAM", "Aria", "MEMORY"])
@pytest.mark.parametrize("mode", ["replace", "append"])
def test_a_table_with_no_transactions_is_refused(db, engine, mode):
    db.run(
        f"CREATE TABLE ahead (shop INT UNIQUE, mean DOUBLE) ENGINE={engine}",
        "INSERT INTO ahead VALUES (1, 1)",
    )
    with pytest.raises(InputError, match=f"stored by {engine}.*ENGINE=InnoDB"):
        db.output(mode=mode).check(db.folder, None)
    with pytest.raises(InputError, match="stored by"):
        db.write(pd.DataFrame({"shop": [2, 2], "mean": 2.0}), mode=mode)
    assert db.run("SELECT * FROM ahead") == [(1, 1)]


@pytest.mark.parametrize("scheme", ["mysql", "mariadb"])
def test_a_new_table_keeps_ids_apart_whatever_the_servers_defaults(db, scheme):
    ids = ["a", "A", "á", "東京", "🍎", "🍐"]
    url = db.url().replace("mysql", scheme, 1)
    for _ in range(2):
        db.write(pd.DataFrame({"shop": ids, "mean": 1.0}), url=url, mode="replace")
    assert sorted(db.run("SELECT shop FROM ahead GROUP BY shop")) == sorted((one,) for one in ids)


@pytest.mark.parametrize(
    ("kind", "shop"),
    [
        ("VARCHAR(3)", "north"),
        ("TINYINT", 300),
        ("TEXT CHARSET latin1", "東京"),
        ("INT NOT NULL", None),
    ],
)
def test_a_lax_server_does_not_cut_values_to_fit(db, kind, shop):
    db.run(f"CREATE TABLE ahead (shop {kind}, mean DOUBLE)", "INSERT INTO ahead VALUES (1, 1)")
    forecast = pd.DataFrame({"shop": [shop] * 2, "mean": 2.0})
    with pytest.raises(InputError, match="as it was"):
        db.write(forecast, mode="replace")
    assert db.run("SELECT mean FROM ahead") == [(1,)]


def test_the_source_is_recognised_under_another_url(db):
    db.write(pd.DataFrame({"mean": [1.0]}))
    db.run("CREATE VIEW v AS SELECT * FROM ahead")
    url = sa.make_url(db.address["url"])
    spelt = str if db.run("SELECT @@lower_case_table_names") == [(0,)] else str.upper
    elsewhere, output = str(url.set(database="mysql")), db.output(mode="replace")
    for source in [
        {"url": str(url.set(drivername="mariadb+pymysql")), "table": "ahead"},
        {"url": str(url.set(database=spelt(url.database))), "table": spelt("v")},
        {"url": elsewhere, "table": "ahead", "schema": url.database},
        {"url": elsewhere, "query": f"SELECT * FROM `{url.database}`.ahead"},
    ]:
        with pytest.raises(InputError, match="the data is read from"):
            output.check(db.folder, db.source(**source))
    for source in [{"table": "ahead"}, {"query": "SELECT * FROM ahead"}]:
        output.check(db.folder, db.source(url=elsewhere, **source))


def test_the_check_finds_a_missing_right_and_needs_no_others(db):
    url = sa.make_url(db.address["url"])
    user, password = url.database, os.environ[db.address["password_env"]]
    limited = str(url.set(username=user))
    db.run(
        "CREATE VIEW v AS SELECT 1",
        f"GRANT SELECT, INSERT ON {user}.* TO {user}@localhost IDENTIFIED BY '{password}'",
    )
    try:
        with pytest.raises(InputError, match="CREATE command denied"):
            db.output(url=limited).check(db.folder, None)
        db.run("CREATE TABLE ahead (mean DOUBLE)")
        with pytest.raises(InputError, match="DELETE command denied"):
            db.output(url=limited, mode="replace").check(db.folder, None)
        db.output(url=limited).check(db.folder, db.source(table="v"))
        db.write(pd.DataFrame({"mean": [1.0]}), url=limited)
    finally:
        db.run(f"DROP USER {user}@localhost")
    with pytest.raises(InputError, match="Unknown database 'plans'"):
        db.output(schema="plans").check(db.folder, None)
