"""Making room in a table of many forecasts for one more."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import sqlalchemy as sa

from manycast import label
from manycast_sql.stored import Stored


class Stamped(Protocol):
    """What is needed here of the result of `run.stamped`."""

    ids: list[str]
    origin: str

    def check_joins(self, columns: Sequence[str], place: str) -> None:
        """Refuse to join a table whose rows could not be told from this forecast's."""


def delete_replaced(
    connection: sa.Connection,
    columns: Mapping[str, sa.Column[object]],
    values: Mapping[str, Stored],
    ids: Sequence[str],
    origin: str,
) -> None:
    """Delete the rows that have the series and the origin of some new row.

    `columns` are the table's and `values` the forecast's, both by name.
    """
    by_origin: dict[object, set[tuple[object, ...]]] = {}
    for own, *series in zip(*(values[name].values for name in (origin, *ids)), strict=True):
        by_origin.setdefault(own, set()).add(tuple(series))
    keys, table = [columns[name] for name in ids], columns[origin].table
    for own, forecast in by_origin.items():
        is_of_origin = columns[origin] == _untyped(own)
        rows = connection.execute(sa.select(columns[origin], *keys).where(is_of_origin).distinct())
        present = {_texts(row[1:]) for row in rows}
        if not present:
            continue
        # With no index each statement reads the whole table, so one is far quicker than many.
        if present <= set(map(_texts, forecast)):
            connection.execute(table.delete().where(is_of_origin))
            continue
        for one in forecast:
            # A total has no value where it sums.
            same = [
                key.is_(None) if value is None else key == _untyped(value)
                for key, value in zip(keys, one, strict=True)
            ]
            connection.execute(table.delete().where(is_of_origin, *same))


def _untyped(value: object) -> sa.BindParameter[object]:
    """A value that is sent as an inserted one is, so that the column's own type applies."""
    return sa.bindparam(None, value, sa.types.NullType())


def _texts(series: Sequence[object]) -> tuple[str | None, ...]:
    return tuple(None if one is None else label(one) for one in series)
