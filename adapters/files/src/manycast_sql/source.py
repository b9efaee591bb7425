"""A table or a query, as a dataset."""

import datetime as dt
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self

import pandas as pd
import sqlalchemy as sa
from pydantic import Field, model_validator

from manycast import Dataset, InputError, suggest
from manycast_sql import catalog, mysql
from manycast_sql.address import Address
from manycast_sql.connection import transact
from manycast_sql.fetched import to_column
from manycast_sql.statement import one_select

Value = str | bool | int | float | dt.datetime | dt.date | None


class SqlSource(Address, Dataset):
    """A database's table, or a query."""

    place: ClassVar[str] = "data"

    table: str | None = Field(None, min_length=1)
    """A table or view, read whole."""
    query: str | None = Field(None, min_length=1)
    """One SELECT, in place of `table`."""
    params: dict[str, Value | list[Value]] = Field(default_factory=dict)
    """The value of each `:name` in the query. A list suits `IN :name`."""

    @model_validator(mode="after")
    def _table_or_query(self) -> Self:
        if (self.table is None) == (self.query is None):
            raise ValueError("give either `table` or `query`.")
        if self.query is None:
            if self.params:
                raise ValueError("`params` belong to a `query`. Write one, or remove them.")
            return self
        if self.schema_name:
            raise ValueError("`schema` belongs to a `table`. Name it in the query instead.")
        wanted = set(sa.text(self.query).compile().params)
        if absent := sorted(wanted - set(self.params)):
            raise ValueError(
                f"the query has :{absent[0]}. Give its value under `params`, "
                "or write \\: for a plain colon."
            )
        if unused := sorted(set(self.params) - wanted):
            raise ValueError(
                f"`params` has {unused[0]!r}, but the query has no :{unused[0]} "
                "(to cast one, write CAST(:name AS type), not ::type)."
            )
        return self

    def read(self, folder: Path, text: Sequence[str] | None) -> pd.DataFrame:
        file = self.file(folder)
        if file and not file.is_file():
            raise InputError(
                f"data.url: there is no database at {file}. A relative path follows three "
                f"slashes, as in {self.backend}:///shop.db, and an absolute one four."
            )
        if self.table is None:
            failure = "data.query: the query failed: {cause}. Give one SELECT that runs there."
            run = partial(self._run_query, one_select(str(self.query), self.backend))
            names, rows = transact(self, folder, run, failure)
        else:
            failure = "data.table: cannot read it: {cause}. Check the name and the user's rights."
            names, rows = transact(self, folder, self._read_table, failure)
        exact = None if text is None else {name.strip().lower() for name in text}
        return pd.DataFrame(
            {
                name: to_column(
                    [row[index] for row in rows],
                    None if exact is None else name.strip().lower() in exact,
                )
                for index, name in enumerate(names)
            }
        )

    def _run_query(self, sql: str, connection: sa.Connection) -> tuple[list[str], Sequence[Any]]:
        lists = [name for name, value in self.params.items() if isinstance(value, list)]
        # The line break ends a final comment, should the query become a subquery.
        query = sa.text(f"{sql}\n").bindparams(
            *(sa.bindparam(name, expanding=True) for name in lists)
        )
        values = {name: self._bound(connection, value) for name, value in self.params.items()}
        return self._fetch(connection, query, values)

    def _fetch(
        self,
        connection: sa.Connection,
        select: sa.TextClause | sa.Select[Any],
        params: Mapping[str, object],
    ) -> tuple[list[str], Sequence[Any]]:
        result = connection.execute(select, params)
        names = list(result.keys())
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise InputError(f"data.query: two columns are {repeated[0]!r}. Rename one with AS.")
        if self.backend == "mysql":
            return names, mysql.fetch(connection, result, select, params)
        return names, result.all()

    def _bound(self, connection: sa.Connection, value: Value | list[Value]) -> object:
        if isinstance(value, list):
            return [self._bound(connection, one) for one in value]
        if isinstance(value, dt.datetime) and value.tzinfo and self.backend == "mysql":
            return mysql.on_the_session_clock(connection, value)
        return str(value) if isinstance(value, dt.date) and self.backend == "sqlite" else value

    def _read_table(self, connection: sa.Connection) -> tuple[list[str], Sequence[Any]]:
        name, schema = str(self.table), self.schema_name
        # The catalog comes second: it omits tables that are only on the search path.
        try:
            everything = sa.select(sa.text("*")).select_from(sa.table(name, schema=schema))
            return self._fetch(connection, everything, {})
        except sa.exc.DBAPIError:
            connection.rollback()
            if catalog.find(connection, schema, name):
                raise
        advice = suggest(name, catalog.tables(connection, schema))
        if "." in name:
            advice = "A schema's name goes under `schema`."
        within = f" in schema {schema!r}" if schema else ""
        raise InputError(f"data.table: there is no table {name!r}{within}. {advice}")
