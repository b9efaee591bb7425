"""Tables and queries in, and forecasts out, through SQLAlchemy."""

from manycast import Deferred, hookimpl


@hookimpl
def manycast_datasets() -> dict[str, Deferred]:
    return {"sql": Deferred("manycast_sql.source:SqlSource", "A database's table, or a query.")}


@hookimpl
def manycast_outputs() -> dict[str, Deferred]:
    return {"sql": Deferred("manycast_sql.output:SqlOutput", "A table in a database.")}
