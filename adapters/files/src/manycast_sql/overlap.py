"""Whether an output table is one that the source reads. In doubt, it is."""

import re
from pathlib import Path

import sqlalchemy as sa

from manycast_sql import catalog
from manycast_sql.address import Address
from manycast_sql.source import SqlSource
from manycast_sql.statement import blanked


def same_database(one: Address, other: Address, folder: Path) -> bool:
    """Say whether two addresses may reach the same tables."""
    first, second = one.file(folder), other.file(folder)
    if first and second:
        return first.exists() and second.exists() and first.samefile(second)
    # On MySQL a database is a schema, which any connection to the server can name.
    if one.backend == other.backend == "mysql":
        return True
    # Hosts are not compared, as one server answers to many names.
    names = {one.parsed().database or None, other.parsed().database or None}
    return one.backend == other.backend and (len(names) == 1 or None in names)


def reads(source: SqlSource, connection: sa.Connection, schema: str | None, table: str) -> bool:
    """Whether it names the table, directly or through views, on a database that they share."""
    default = (connection.dialect.default_schema_name or "").lower()
    is_mysql = source.backend == "mysql"
    home = source.schema_name or (source.parsed().database if is_mysql else None)
    same_schema = (home or default).lower() == (schema or default).lower()
    if source.table and source.table.lower() == table.lower() and same_schema:
        return True
    # MySQL has no search path: a name with no schema is in the source's own.
    qualified = is_mysql and not same_schema
    views = catalog.views(connection, home)
    pending = [sql for name, sql in views.items() if name.lower() == (source.table or "").lower()]
    pending += [source.query] if source.query else []
    while pending:
        sql = blanked(pending.pop(), source.backend, quoted=False)
        if _selects_from(sql, table, schema or default, qualified):
            return True
        within = home or default
        pending += [views.pop(name) for name in list(views) if _selects_from(sql, name, within)]
    return False


def _selects_from(sql: str, table: str, schema: str, qualified: bool = False) -> bool:
    sql = re.sub(r'["`\[\]]', " ", sql)
    prefix = rf"((\w+\s*\.\s*)?{re.escape(schema)}\s*\.\s*){'' if qualified else '?'}"
    name = rf"{prefix}{re.escape(table)}(?!\w)"
    start = r"\b(from|join|straight_join|table|only)\b|\bfrom\b[\s\S]*?,"
    return bool(re.search(rf"({start})[\s(]*{name}", sql, re.I))
