"""Whether an output table is one that the source reads. In doubt, it is."""

import re
from pathlib import Path

import sqlalchemy as sa

from manycast_sql import catalog
from manycast_sql.address import Address
from manycast_sql.source import SqlSource


def same_database(one: Address, other: Address, folder: Path) -> bool:
    first, second = one.file(folder), other.file(folder)
    if first and second:
        return first.exists() and second.exists() and first.samefile(second)
    # Hosts are not compared, as one server answers to many names.
    names = {one.parsed().database or None, other.parsed().database or None}
    return one.backend == other.backend and (len(names) == 1 or None in names)


def reads(source: SqlSource, connection: sa.Connection, schema: str | None, table: str) -> bool:
    """Whether it names the table, directly or through views, on a database that they share."""
    default = (connection.dialect.default_schema_name or "").lower()
    same_schema = (source.schema_name or default).lower() == (schema or default).lower()
    if source.table and source.table.lower() == table.lower() and same_schema:
        return True
    views = catalog.views(connection, source.schema_name)
    pending = [sql for name, sql in views.items() if name.lower() == (source.table or "").lower()]
    pending += [source.query] if source.query else []
    while pending:
        sql = pending.pop()
        if _selects_from(sql, table, schema or default):
            return True
        within = source.schema_name or default
        pending += [views.pop(name) for name in list(views) if _selects_from(sql, name, within)]
    return False


def _selects_from(sql: str, table: str, schema: str) -> bool:
    sql = re.sub(r"--.*|/\*[\s\S]*?\*/", " ", re.sub(r'["`\[\]]', " ", sql))
    name = rf"((\w+\s*\.\s*)?{re.escape(schema)}\s*\.\s*)?{re.escape(table)}(?!\w)"
    start = r"\b(from|join|table|only)\b|\bfrom\b[\s\S]*?,"
    return bool(re.search(rf"({start})[\s(]*{name}", sql, re.I))
