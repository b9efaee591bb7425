import os
import uuid
from dataclasses import dataclass
from pathlib import Path

import pytest
import sqlalchemy as sa

import manycast
from manycast_sql.output import SqlOutput
from manycast_sql.source import SqlSource

PASSWORD = "MANYCAST_TEST_PASSWORD"


@dataclass
class Database:
    kind: str
    address: dict
    folder: Path
    engine: sa.Engine

    def run(self, *statements):
        """Commit statements past the adapter, and give the last one's rows."""
        with self.engine.begin() as connection:
            for statement in statements:
                result = connection.execute(sa.text(statement))
            return [tuple(row) for row in result] if result.returns_rows else None

    def source(self, **options):
        return manycast.configure(SqlSource, self.address | options, "data")

    def read(self, text=None, **options):
        return self.source(**options).read(self.folder, text)

    def output(self, **options):
        return manycast.configure(SqlOutput, self.address | {"table": "ahead"} | options, "output")

    def write(self, forecast, **options):
        return self.output(**options).write(forecast, self.folder)

    def in_zone(self, zone):
        option = {
            "duckdb": {"TimeZone": zone},
            "postgresql": {"options": f"-c timezone={zone}"},
            "mariadb": {"init_command": f"SET time_zone = '{zone}'"},
        }
        return self.url(**option[self.kind])

    def url(self, **query):
        return str(sa.make_url(self.address["url"]).update_query_dict(query))


def own_database(variable):
    """A database of this process's own on a test server."""
    if variable not in os.environ:
        pytest.skip(f"no server: set {variable} and {PASSWORD}, as .ci/run does")
    url, name = sa.make_url(os.environ[variable]), f"test_{uuid.uuid4().hex}"
    engine = sa.create_engine(url.set(password=os.environ[PASSWORD]), isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
        yield url.set(database=name)
        connection.exec_driver_sql(f"DROP DATABASE {name}")
    engine.dispose()


@pytest.fixture(scope="session")
def postgresql():
    yield from own_database("MANYCAST_TEST_POSTGRES_URL")


@pytest.fixture(scope="session")
def mariadb():
    """The tests expect the server's zones as .ci/run sets them: Central European, and MET."""
    yield from own_database("MANYCAST_TEST_MARIADB_URL")


@pytest.fixture(params=["sqlite", "duckdb", "postgresql", "mariadb"])
def db(request, tmp_path):
    kind = request.param
    if kind in ("sqlite", "duckdb"):
        address, url = {"url": f"{kind}:///shop.db"}, f"{kind}:///{tmp_path}/shop.db"
        start = ["SELECT 1"]
    else:
        url = request.getfixturevalue(kind)
        address = {"url": str(url), "password_env": PASSWORD}
        url = url.set(password=os.environ[PASSWORD])
        start = ["DROP SCHEMA IF EXISTS public, plans CASCADE", "CREATE SCHEMA public"]
    if kind == "mariadb":
        # Only for the tests' own statements, so that they can be the same on each database.
        standard = "SET sql_mode = 'ANSI_QUOTES', default_storage_engine = InnoDB"
        url = url.update_query_dict({"init_command": standard})
        start = [f"CREATE OR REPLACE DATABASE {url.database}"]
    database = Database(kind, address, tmp_path, sa.create_engine(url, poolclass=sa.NullPool))
    database.run(*start)
    return database


@pytest.fixture
def sales(db):
    rows = ", ".join(f"('{s}', '2024-01-0{d}', {d}.5)" for s in ("007", "7") for d in range(1, 7))
    db.run(
        "CREATE TABLE sales (shop TEXT, day DATE, units NUMERIC(8, 2))",
        f"INSERT INTO sales VALUES {rows}",
    )
    return db
