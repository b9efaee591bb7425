"""What a database holds. DuckDB is asked directly, as its dialect's reflection is unreliable."""

import sqlalchemy as sa

_HERE = "lower(table_schema) = lower(coalesce(:schema, current_schema()))"
_HERE += " AND table_catalog = current_database()"


def tables(connection: sa.Connection, schema: str | None) -> list[str]:
    """The names of the tables and views."""
    if connection.dialect.name == "duckdb":
        query = f"SELECT table_name FROM information_schema.tables WHERE {_HERE}"
        return list(connection.scalars(sa.text(query), {"schema": schema}))
    inspector = sa.inspect(connection)
    return [*inspector.get_table_names(schema), *inspector.get_view_names(schema)]


def find(connection: sa.Connection, schema: str | None, name: str) -> str | None:
    """A table's or view's name as the database spells it, if it exists."""
    spelt = str.lower if connection.dialect.name in ("sqlite", "duckdb") else str
    return next((one for one in tables(connection, schema) if spelt(one) == spelt(name)), None)


def views(connection: sa.Connection, schema: str | None) -> dict[str, str]:
    """Each view's SQL, by name."""
    if connection.dialect.name == "duckdb":
        query = f"SELECT table_name, view_definition FROM information_schema.views WHERE {_HERE}"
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
