import os
import uuid
from dataclasses import dataclass
from pathlib import Path

import pytest
import sqlalchemy as sa

import manycast
from manycast_sql.output import SqlOutput
from manycast_sql.source import SqlSource

URL, PASSWORD = "MANYCAST_TEST_POSTGRES_URL", "MANYCAST_TEST_POSTGRES_PASSWORD"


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
        return manycast.configure(SqlOutput, self.address | {"table": "out"} | options, "output")

    def write(self, forecast, **options):
        return self.output(**options).write(forecast, self.folder)

    def in_zone(self, zone):
        option = {"duckdb": {"TimeZone": zone}, "postgresql": {"options": f"-c timezone={zone}"}}
        return str(sa.make_url(self.address["url"]).update_query_dict(option[self.kind]))


@pytest.fixture(scope="session")
def server():
    """A database of this process's own on the test server."""
    if URL not in os.environ:
        pytest.skip(f"no PostgreSQL server: set {URL} and {PASSWORD}, as .ci/run does")
    url, name = sa.make_url(os.environ[URL]), f"test_{uuid.uuid4().hex}"
    engine = sa.create_engine(url.set(password=os.environ[PASSWORD]), isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
        yield url.set(database=name)
        connection.exec_driver_sql(f"DROP DATABASE {name}")
    engine.dispose()


@pytest.fixture(params=["sqlite", "duckdb", "postgresql"])
def db(request, tmp_path):
    kind = request.param
    if kind == "postgresql":
        url = request.getfixturevalue("server")
        address = {"url": str(url), "password_env": PASSWORD}
        url = url.set(password=os.environ[PASSWORD])
        start = ["DROP SCHEMA IF EXISTS public, plans CASCADE", "CREATE SCHEMA public"]
    else:
        address, url = {"url": f"{kind}:///shop.db"}, f"{kind}:///{tmp_path}/shop.db"
        start = ["SELECT 1"]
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
