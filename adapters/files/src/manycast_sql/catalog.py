"""What a database holds. DuckDB is asked directly, as its dialect's reflection is unreliable."""

import sqlalchemy as sa

_HERE = "lower(table_schema) = lower(coalesce(:schema, current_schema()))"
_HERE += " AND table_catalog = current_database()"
_HERE_IN_MYSQL = "table_schema = coalesce(:schema, database())"
_MYSQL = ("mysql", "mariadb")


def tables(connection: sa.Connection, schema: str | None) -> list[str]:
    """The names of the tables and views."""
    if connection.dialect.name == "duckdb":
        query = f"SELECT table_name FROM information_schema.tables WHERE {_HERE}"
        return list(connection.scalars(sa.text(query), {"schema": schema}))
    inspector = sa.inspect(connection)
    return [*inspector.get_table_names(schema), *inspector.get_view_names(schema)]


def find(connection: sa.Connection, schema: str | None, name: str) -> str | None:
    """A table's or view's name as the database spells it, if it exists."""
    folds = connection.dialect.name in ("sqlite", "duckdb")
    if connection.dialect.name in _MYSQL:
        folds = bool(connection.scalar(sa.text("SELECT @@lower_case_table_names")))
    spelt = str.lower if folds else str
    return next((one for one in tables(connection, schema) if spelt(one) == spelt(name)), None)


def column_key(connection: sa.Connection, name: str) -> str:
    """A column's name as the database compares it."""
    return name.lower() if connection.dialect.name in ("sqlite", "duckdb", *_MYSQL) else name


def views(connection: sa.Connection, schema: str | None) -> dict[str, str]:
    """Each view's SQL, by name."""
    if connection.dialect.name in ("duckdb", *_MYSQL):
        # MySQL's reflection fails on a view that the user may read but not show.
        here = _HERE if connection.dialect.name == "duckdb" else _HERE_IN_MYSQL
        query = f"SELECT table_name, view_definition FROM information_schema.views WHERE {here}"
        return {row[0]: row[1] for row in connection.execute(sa.text(query), {"schema": schema})}
    inspector = sa.inspect(connection)
    names = inspector.get_view_names(schema)
    return {name: inspector.get_view_definition(name, schema) or "" for name in names}


def columns(connection: sa.Connection, schema: str | None, table: str) -> dict[str, str]:
    """Each column's type as SQL, by name. It is empty where the type is unknown."""
    if connection.dialect.name == "duckdb":
        query = (
            "SELECT column_name, data_type FROM information_schema.columns "
            f"WHERE {_HERE} AND table_name = :table ORDER BY ordinal_position"
        )
        rows = connection.execute(sa.text(query), {"schema": schema, "table": table})
        return {row[0]: row[1] for row in rows}
    return {
        column["name"]: ""
        if isinstance(column["type"], sa.types.NullType)
        else column["type"].compile(connection.dialect)
        for column in sa.inspect(connection).get_columns(table, schema)
    }


def has_rows(connection: sa.Connection, table: sa.Table) -> bool:
    """Say whether a table has any row."""
    first = sa.select(sa.literal_column("1", sa.Integer)).select_from(table).limit(1)
    return connection.scalar(first) is not None
