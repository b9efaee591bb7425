"""The forecast, written to a table in one transaction."""

import os
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Literal

import pandas as pd
import sqlalchemy as sa
from pydantic import Field

from manycast import Dataset, InputError, Output, Run, report
from manycast_sql import catalog, mysql, overlap
from manycast_sql.address import Address
from manycast_sql.connection import transact
from manycast_sql.history import Stamped, delete_replaced
from manycast_sql.source import SqlSource
from manycast_sql.stored import Stored, rounds_unasked

_BATCH = 10_000
_CAN_UNDO_CREATE = ("sqlite", "duckdb", "postgresql")
_FORECAST = re.compile(r"mean|q0\.\d+")


class SqlOutput(Address, Output):
    """A table in a database. It is created if there is none."""

    place: ClassVar[str] = "output"

    table: str = Field(min_length=1)
    """The table's name."""
    mode: Literal["replace", "append", "history"] | None = None
    """Whether the table's rows go or stay. With `history`, the forecast is stamped, and only the
    rows with the same series and origin go. Without a mode, a table that has rows is refused."""
    stamp: bool = False
    """Whether to add the columns `origin`, the last time that the forecast saw, and `run`."""

    def check(self, folder: Path, source: Dataset | None) -> None:
        if self._is_new_file(folder):
            return
        shared = isinstance(source, SqlSource) and overlap.same_database(self, source, folder)
        rehearse = partial(self._rehearse, source if shared else None)
        failure = "output.table: cannot write it: {cause}. Check the names and the user's rights."
        transact(self, folder, rehearse, failure, writes=True)

    def write(self, forecast: pd.DataFrame, folder: Path) -> str:
        if self.mode == "history":
            raise InputError("output.mode: a history needs the forecast's run, so use `deliver`.")
        return self._commit(forecast, folder, None)

    def deliver(self, forecast: pd.DataFrame, folder: Path, run: Run) -> str:
        if self.mode == "history":
            stamped = run.stamped(forecast)
            return self._commit(stamped.table, folder, stamped)
        return self.write(run.stamped(forecast).table if self.stamp else forecast, folder)

    def _commit(self, forecast: pd.DataFrame, folder: Path, history: Stamped | None) -> str:
        self._is_new_file(folder)
        columns = {str(name): Stored.of(column, self.backend) for name, column in forecast.items()}
        failure = (
            "output.table: the write failed, and the table is as it was: {cause}. "
            "Correct that, or name another table."
        )
        transact(self, folder, partial(self._write, columns, history), failure, writes=True)
        name = f"{self.schema_name}.{self.table}" if self.schema_name else self.table
        report(files=[place := f"table {name} in {self.where(folder)}"])
        return place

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
        table = self._table(sa.Column("mean", sa.Double))
        if name is None:
            if self.backend in _CAN_UNDO_CREATE:
                table.create(connection)
            elif self.backend == "mysql":
                mysql.rehearse_creating(connection, table)
            return
        if isinstance(source, SqlSource) and overlap.reads(
            source, connection, self.schema_name, name
        ):
            raise InputError(f"output.table: the data is read from {name!r}. Name another table.")
        found = self._earlier_columns(connection, name)
        if self.mode == "history" and not {"origin", "run"} <= {one.lstrip("_") for one in found}:
            raise InputError(
                f"output.table: {name!r} is not a history of forecasts, which has the columns "
                "`origin` and `run`. Name another table."
            )
        self._claim(connection, table)
        nothing = sa.select(sa.null() if self.backend == "mysql" else sa.null().cast(sa.Double))
        connection.execute(table.insert().from_select(["mean"], nothing.where(sa.false())))
        if self.mode in ("replace", "history"):
            connection.execute(table.delete().where(sa.false()))

    def _write(
        self, columns: Mapping[str, Stored], history: Stamped | None, connection: sa.Connection
    ) -> None:
        if name := catalog.find(connection, self.schema_name, self.table):
            fitted = self._fitted(
                connection, columns, found := self._earlier_columns(connection, name)
            )
            if history:
                spelt = {catalog.column_key(connection, one): one for one in columns}
                history.check_joins(
                    [spelt.get(one, one) for one in found], f"output.table: {name!r}"
                )
            self._fill(connection, fitted, history)
            return
        table = self._table(*(sa.Column(name, one.sql_type) for name, one in columns.items()))
        table.create(connection)
        try:
            self._fill(connection, columns)
        except Exception:
            if self.backend == "mysql":
                mysql.undo_creating(connection, table)
            raise

    def _fill(
        self,
        connection: sa.Connection,
        columns: Mapping[str, Stored],
        history: Stamped | None = None,
    ) -> None:
        # Keys, as names such as q0.1 cannot be parameters; no types, so the table's own apply.
        keys = [f"c{index}" for index in range(len(columns))]
        table = self._table(*(sa.Column(n, key=k) for n, k in zip(columns, keys, strict=True)))
        self._claim(connection, table)
        if self.mode == "replace":
            connection.execute(table.delete())
        if self.backend == "mysql" and any(one.kind == "zoned times" for one in columns.values()):
            # The values are in UTC, and MySQL takes a TIMESTAMP to be on the session's clock.
            connection.exec_driver_sql("SET time_zone = '+00:00'")
        if history:
            named = dict(zip(columns, table.columns, strict=True))
            delete_replaced(connection, named, columns, history.ids, history.origin)
        values = [column.values for column in columns.values()]
        for start in range(0, len(values[0]), _BATCH):
            rows = zip(*(column[start : start + _BATCH] for column in values), strict=True)
            connection.execute(table.insert(), [dict(zip(keys, row, strict=True)) for row in rows])
        connection.commit()

    def _table(self, *columns: sa.schema.SchemaItem) -> sa.Table:
        # The server's default engine may have no transactions.
        engine: dict[str, Any] = {"mysql_engine": "InnoDB", "mariadb_engine": "InnoDB"}
        options = engine if self.backend == "mysql" else {}
        return sa.Table(self.table, sa.MetaData(), *columns, schema=self.schema_name, **options)

    def _claim(self, connection: sa.Connection, table: sa.Table) -> None:
        """Keep other runs out until the commit, and refuse rows that no `mode` speaks for."""
        if self.backend == "postgresql" and self.mode != "append":
            # Two runs at once would each miss the other's rows, and leave both. Readers go on.
            name = connection.dialect.identifier_preparer.format_table(table)
            connection.exec_driver_sql(f"LOCK TABLE {name} IN SHARE ROW EXCLUSIVE MODE")
        if self.mode is None and catalog.has_rows(connection, table):
            raise InputError(
                f"output.mode: table {self.table!r} already has rows. Write `mode: replace` to "
                "delete them or `mode: append` to add to them, or name another table."
            )

    def _earlier_columns(self, connection: sa.Connection, name: str) -> dict[str, str]:
        """The table's types, by `catalog.column_key`. Refuses one unfit for any forecast."""
        if name in catalog.views(connection, self.schema_name):
            raise InputError(f"output.table: {name!r} is a view. Name a table.")
        spelt = catalog.columns(connection, self.schema_name, name)
        found = {catalog.column_key(connection, column): kind for column, kind in spelt.items()}
        if "mean" not in found:
            raise InputError(
                f"output.table: {name!r} exists and is not a forecast: it has no column 'mean'. "
                "Name another table."
            )
        if self.backend == "mysql":
            mysql.require_transactions(connection, self.schema_name, name)
        for column, sql_type in found.items():
            if _FORECAST.fullmatch(column) and rounds_unasked(sql_type, self.backend):
                raise self._rounding(column, sql_type)
        return found

    def _fitted(
        self, connection: sa.Connection, columns: Mapping[str, Stored], found: Mapping[str, str]
    ) -> dict[str, Stored]:
        """The columns as the existing table takes them. Refuses one that would change them."""
        way_out = "Name another table, or drop this one if it is no longer needed."
        keys = {name: catalog.column_key(connection, name) for name in columns}
        if absent := [name for name, key in keys.items() if key not in found]:
            raise InputError(f"output.table: {self.table!r} has no column {absent[0]!r}. {way_out}")
        extra = [key for key in found if key not in keys.values()]
        if extra and self.mode == "replace":
            raise InputError(
                f"output.table: {self.table!r} has a column {extra[0]!r} that the forecast lacks, "
                f"and replacing its rows would lose that. {way_out}"
            )
        if len(set(keys.values())) < len(keys):
            raise InputError(
                "output.table: two of the forecast's columns differ only in case, which this "
                "database ignores. Rename one in the data."
            )
        for name, column in columns.items():
            if not column.fits(found[keys[name]]):
                raise InputError(
                    f"output.table: column {name!r} of {self.table!r} is {found[keys[name]]}, "
                    f"but the forecast's holds {column.kind} that this would change. {way_out}"
                )
        if "mean" in columns and not columns["mean"].survives_rounding(found["mean"]):
            raise self._rounding("mean", found["mean"])
        return {name: column.into(found[keys[name]]) for name, column in columns.items()}

    def _rounding(self, column: str, sql_type: str) -> InputError:
        return InputError(
            f"output.table: column {column!r} of {self.table!r} is {sql_type}, which would round "
            "the forecast. Make it DOUBLE PRECISION, or name another table."
        )
