"""What MySQL and MariaDB need beyond other databases."""

import datetime as dt
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

import sqlalchemy as sa
from sqlalchemy.dialects.mysql.base import MySQLDialect

from manycast import InputError
from manycast_sql import catalog

_TIMESTAMP = 7  # the protocol's code for that type, in a cursor's description


def require_transactions(connection: sa.Connection, schema: str | None, table: str) -> None:
    """Refuse a table whose engine, such as MyISAM or Aria, could not undo a failed write."""
    query = (
        "SELECT t.table_name, t.engine FROM information_schema.tables t "
        "LEFT JOIN information_schema.engines e ON e.engine = t.engine "
        "WHERE t.table_schema = coalesce(:schema, database()) AND t.table_name = :table "
        "AND coalesce(e.transactions, 'NO') <> 'YES'"
    )
    for name, engine in connection.execute(sa.text(query), {"schema": schema, "table": table}):
        if name == table:
            quoted = connection.dialect.identifier_preparer.quote(table)
            raise InputError(
                f"output.table: {table!r} is stored by {engine}, which cannot undo a failed "
                f"write. Run ALTER TABLE {quoted} ENGINE=InnoDB, or name another table."
            )


def rehearse_creating(connection: sa.Connection, table: sa.Table) -> None:
    """Have the server check the user's right to create a table. Creating it would commit."""
    # With named parameters, a % in the name is not doubled.
    create = sa.schema.CreateTable(table).compile(dialect=MySQLDialect(paramstyle="named"))
    connection.execute(sa.text("PREPARE rehearsal FROM :sql"), {"sql": str(create)})


def undo_creating(connection: sa.Connection, table: sa.Table) -> None:
    """Drop a new table after a failed write, unless another run has filled it since."""
    with suppress(sa.exc.SQLAlchemyError):  # the write's own error is the one to tell
        connection.rollback()
        if not catalog.has_rows(connection, table):
            table.drop(connection)


def on_the_session_clock(connection: sa.Connection, time: dt.datetime) -> object:
    """A zoned time as the session would write it. The drivers would just drop its zone."""
    return connection.scalar(sa.select(sa.func.from_unixtime(time.timestamp())))


def fetch(
    connection: sa.Connection,
    result: sa.CursorResult[Any],
    select: sa.TextClause | sa.Select[Any],
    params: Mapping[str, object],
) -> Sequence[Any]:
    """The rows of `result`, which `select` gave, with a zone on each TIMESTAMP.

    The server sends them as the session's clock shows them, which repeats an hour each year.
    Setting the session to UTC would change what DATE(ts) and WHERE mean in the user's query.
    """
    columns = enumerate(result.cursor.description)
    stamps = {index: column[0] for index, column in columns if column[1] == _TIMESTAMP}
    rows = result.all()
    if not stamps:
        return rows
    name, system = connection.execute(sa.text("SELECT @@time_zone, @@system_time_zone")).one()
    if name == "SYSTEM" and system == "UTC":
        name = "+00:00"
    zone: dt.tzinfo | None
    if name.startswith(("+", "-")):
        zone = dt.datetime.strptime(name, "%z").tzinfo
        zoned = [list(row) for row in rows]
        for row in zoned:
            for index in stamps:
                time = row[index]
                row[index] = time.replace(tzinfo=zone) if _is_time(time) else None
        return zoned

    key = {key.lower(): key for key in available_timezones()}.get(name.lower())
    zone = ZoneInfo(key) if key else None
    inner = (select.columns() if isinstance(select, sa.TextClause) else select).subquery("q")
    seconds = [sa.func.unix_timestamp(sa.column(one)) for one in stamps.values()]
    again = connection.execute(sa.select(sa.text("q.*"), *seconds).select_from(inner), params)
    # A subquery may lose its ORDER BY.
    width, places = len(again.keys()) - len(stamps), {row[:]: n for n, row in enumerate(rows)}
    zoned = []
    for both in sorted(again, key=lambda both: places.get(both[:width], len(rows))):
        row = list(both[:width])
        for index, since_1970 in zip(stamps, both[width:], strict=True):
            row[index] = _zoned(row[index], since_1970, zone) if _is_time(row[index]) else None
        zoned.append(row)
    return zoned


def _is_time(value: object) -> bool:
    """MySQL's 0000-00-00, which stands for no time, arrives as text."""
    return isinstance(value, dt.datetime)


def _zoned(shown: dt.datetime, since_1970: Any, zone: dt.tzinfo | None) -> dt.datetime | str:
    instant = dt.datetime.fromtimestamp(int(since_1970), dt.UTC)
    instant = instant.replace(microsecond=shown.microsecond)
    if zone:
        return instant.astimezone(zone)
    # The server does not name its system's zone. Core has a rule for offsets in text.
    return str(shown.replace(tzinfo=dt.timezone(shown - instant.replace(tzinfo=None))))
