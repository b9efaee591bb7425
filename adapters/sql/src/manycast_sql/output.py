"""The forecast, written to a table in one transaction."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import ClassVar, Literal

import pandas as pd
import sqlalchemy as sa
from pydantic import Field

from manycast import Dataset, InputError, Output
from manycast_sql import catalog, overlap
from manycast_sql.address import Address
from manycast_sql.connection import transact
from manycast_sql.source import SqlSource
from manycast_sql.stored import Stored

_BATCH = 10_000
_CAN_UNDO_CREATE = ("sqlite", "duckdb", "postgresql")


class SqlOutput(Address, Output):
    """A table in a database. It is created if there is none."""

    place: ClassVar[str] = "output"

    table: str = Field(min_length=1)
    """The table's name."""
    mode: Literal["replace", "append"] = "replace"
    """Whether the rows of an earlier forecast go or stay. No other table is ever written to."""

    def check(self, folder: Path, source: Dataset | None) -> None:
        if self._is_new_file(folder):
            return
        shared = isinstance(source, SqlSource) and overlap.same_database(self, source, folder)
        rehearse = partial(self._rehearse, source if shared else None)
        failure = "output.table: cannot write it: {cause}. Check the names and the user's rights."
        transact(self, folder, rehearse, failure, writes=True)

    def write(self, forecast: pd.DataFrame, folder: Path) -> str:
        self._is_new_file(folder)
        columns = {str(name): Stored.of(column, self.backend) for name, column in forecast.items()}
        failure = (
            "output.table: the write failed, and the table is as it was: {cause}. "
            "Correct that, or name another table."
        )
        transact(self, folder, partial(self._write, columns), failure, writes=True)
        name = f"{self.schema_name}.{self.table}" if self.schema_name else self.table
        return f"table {name} in {self.where(folder)}"

    def _is_new_file(self, folder: Path) -> bool:
        """Whether writing would create the database. Refuses one that could not be kept."""
        if self.in_memory:
            raise InputError("output.url: a database in memory would be lost. Name a file.")
        file = self.file(folder)
        if file is None or file.exists():
            return False
        if not file.parent.is_dir() or not os.access(file.parent, os.W_OK):
            raise InputError(
                f"output.url: {file.parent} is not a folder that can be written to. "
                "Create it, or correct the path."
            )
        return True

    def _rehearse(self, source: Dataset | None, connection: sa.Connection) -> None:
        """Try what can be tried without the forecast. Nothing is committed."""
        name = catalog.find(connection, self.schema_name, self.table)
        if name is None:
            if self.backend in _CAN_UNDO_CREATE:
                self._table(sa.Column("mean", sa.Double)).create(connection)
            return
        if isinstance(source, SqlSource) and overlap.reads(
            source, connection, self.schema_name, name
        ):
            raise InputError(f"output.table: the data is read from {name!r}. Name another table.")
        self._earlier_columns(connection, name)
        table = self._table(sa.Column("mean", sa.Double))
        nothing = sa.select(sa.null().cast(sa.Double)).where(sa.false())
        connection.execute(table.insert().from_select(["mean"], nothing))
        if self.mode == "replace":
            connection.execute(table.delete().where(sa.false()))

    def _write(self, columns: Mapping[str, Stored], connection: sa.Connection) -> None:
        # Keys, as names such as q0.1 cannot be parameters; no types, so the table's own apply.
        keys = [f"c{index}" for index in range(len(columns))]
        table = self._table(*(sa.Column(n, key=k) for n, k in zip(columns, keys, strict=True)))
        if name := catalog.find(connection, self.schema_name, self.table):
            self._require_alike(columns, self._earlier_columns(connection, name))
            if self.mode == "replace":
                self._empty(connection, table)
        else:
            typed = (sa.Column(name, column.sql_type) for name, column in columns.items())
            self._table(*typed).create(connection)
        values = [column.values for column in columns.values()]
        for start in range(0, len(values[0]), _BATCH):
            rows = zip(*(column[start : start + _BATCH] for column in values), strict=True)
            connection.execute(table.insert(), [dict(zip(keys, row, strict=True)) for row in rows])
        connection.commit()

    def _table(self, *columns: sa.schema.SchemaItem) -> sa.Table:
        return sa.Table(self.table, sa.MetaData(), *columns, schema=self.schema_name)

    def _empty(self, connection: sa.Connection, table: sa.Table) -> None:
        if self.backend == "postgresql":
            # Two runs at once would each miss the other's rows, and leave both. Readers go on.
            name = connection.dialect.identifier_preparer.format_table(table)
            connection.exec_driver_sql(f"LOCK TABLE {name} IN SHARE ROW EXCLUSIVE MODE")
        connection.execute(table.delete())

    def _earlier_columns(self, connection: sa.Connection, name: str) -> dict[str, str]:
        if name in catalog.views(connection, self.schema_name):
            raise InputError(f"output.table: {name!r} is a view. Name a table.")
        found = catalog.columns(connection, self.schema_name, name)
        if "mean" not in found:
            raise InputError(
                f"output.table: {name!r} exists and is not a forecast: it has no column 'mean'. "
                "Name another table."
            )
        return found

    def _require_alike(self, columns: Mapping[str, Stored], found: Mapping[str, str]) -> None:
        way_out = "Name another table, or drop this one if it is no longer needed."
        if absent := [name for name in columns if name not in found]:
            raise InputError(f"output.table: {self.table!r} has no column {absent[0]!r}. {way_out}")
        extra = [name for name in found if name not in columns]
        if extra and self.mode == "replace":
            raise InputError(
                f"output.table: {self.table!r} has a column {extra[0]!r} that the forecast lacks, "
                f"and replacing its rows would lose that. {way_out}"
            )
        for name, column in columns.items():
            if not column.fits(found[name], self.backend):
                raise InputError(
                    f"output.table: column {name!r} of {self.table!r} is {found[name]}, "
                    f"but the forecast's holds {column.kind}. {way_out}"
                )
