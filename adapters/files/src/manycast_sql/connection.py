"""One transaction on a database, and its failures in the user's terms."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote, quote_plus

import sqlalchemy as sa

from manycast import InputError
from manycast_sql.address import Address

Result = TypeVar("Result")

_DRIVERS = {
    "duckdb": "duckdb-engine",
    "postgresql": "'psycopg[binary]', and begin the URL with postgresql+psycopg://",
    "mysql": "pymysql, and begin the URL with mysql+pymysql://",
    "mssql": "pyodbc, and begin the URL with mssql+pyodbc://",
    "oracle": "oracledb, and begin the URL with oracle+oracledb://",
}
_READ_ONLY = {
    "sqlite": ["PRAGMA query_only = ON"],
    # The second still holds if the query itself ends the transaction.
    "postgresql": ["SET TRANSACTION READ ONLY", "SET default_transaction_read_only = on"],
    # For the session, as TRUNCATE and DROP end a transaction before they run.
    "mysql": ["SET SESSION TRANSACTION READ ONLY"],
}
_WRITING = {
    # Left alone, Python's sqlite3 would commit CREATE TABLE at once.
    "sqlite": ["BEGIN IMMEDIATE"],
    "mysql": [
        # So that two runs at once cannot both find the table empty.
        "SET SESSION TRANSACTION ISOLATION LEVEL SERIALIZABLE",
        # A lax server cuts a value to fit its column, and puts MyISAM for an engine that it lacks.
        "SET SESSION sql_mode = concat(@@sql_mode, ',STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION')",
    ],
}
_CONNECT_SECONDS = 10


def transact(
    address: Address,
    folder: Path,
    work: Callable[[sa.Connection], Result],
    failure: str,
    *,
    writes: bool = False,
) -> Result:
    """Do `work`, and roll back what it does not commit. `failure` words its errors' `{cause}`."""
    password, backend, key = address.password(), address.backend, f"{address.place}.url"
    url = address.located(folder).set(password=password)
    # DuckDB knows zones only once it is open, so it cannot take one from the URL.
    zone = url.query.get("TimeZone") if backend == "duckdb" else None
    url = url.difference_update_query(["TimeZone"] if zone else [])
    # With this option, a driver would commit each statement.
    url = url.difference_update_query(["autocommit"])
    message = f"{key}: cannot use it: {{cause}}. Check its options."
    try:
        engine = sa.create_engine(
            url,
            poolclass=sa.NullPool,
            hide_parameters=True,
            connect_args=_arguments(address, writes),
        )
        advice = "that the server is running, the URL and `password_env`"
        if address.file(folder):
            advice = "that it is such a database, and that no other program has it open"
        message = f"{key}: cannot connect to {address.where(folder)}: {{cause}}. Check {advice}."
        with engine.connect() as connection:
            for statement in (_WRITING if writes else _READ_ONLY).get(backend, ()):
                connection.exec_driver_sql(statement)
            if zone:
                value = sa.bindparam("zone", str(zone), sa.String(), literal_execute=True)
                connection.execute(sa.text("SET TimeZone = :zone").bindparams(value))
            message = failure
            return work(connection)
    except InputError:
        raise
    except (ImportError, sa.exc.NoSuchModuleError) as error:
        package = _DRIVERS.get(backend, "its SQLAlchemy driver, or correct the URL's beginning")
        message = f"{key}: no driver for {url.drivername!r} ({{cause}}). Install {package}."
        cause = _cause(error, password)
    except Exception as error:  # drivers share no base class, and any may repeat the password
        cause = _cause(error, password)
    # Raised out here, so that not even `__context__` holds the driver's error.
    raise InputError(message.replace("{cause}", cause))


def _arguments(address: Address, writes: bool) -> dict[str, Any]:
    url = address.parsed()
    if address.backend == "duckdb":
        return {"read_only": not writes and not address.in_memory}
    if url.get_driver_name().startswith("psycopg") and "connect_timeout" not in url.query:
        return {"connect_timeout": _CONNECT_SECONDS}
    return {}


def _cause(error: Exception, password: str | None) -> str:
    """The first line of the driver's own message, without the password."""
    original = getattr(error, "orig", None) or error
    ours = isinstance(original, sa.exc.SQLAlchemyError) and original.args
    text = str(original.args[0] if ours else original)
    match original.args:
        case (int(), str(words)):  # MySQL's number and message
            text = words
    if password:
        for form in (
            quote(password, safe=""),
            quote_plus(password),
            repr(password)[1:-1],
            password,
        ):
            text = text.replace(form, "***")
    lines = text.strip().splitlines() or [type(original).__name__]
    return " ".join(lines[0].split())[:300].rstrip(".!")
