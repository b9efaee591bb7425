"""Polars and Arrow tables, to pandas and back."""

from collections.abc import Callable
from typing import Any

import pandas as pd
import pyarrow as pa

from manycast import Frames, InputError
from manycast_files.columnar import plain_type


def _from_arrow(table: Any) -> pd.DataFrame:
    if not isinstance(table, pa.Table | pa.RecordBatch):
        raise InputError(f"Give a whole table; got {type(table).__name__}.")
    # Arrow cannot hand pandas categories whose codes are unsigned, as Polars' are.
    plain = [one.with_type(plain_type(one.type)) for one in table.schema]
    table = table.cast(pa.schema(plain, table.schema.metadata))
    frame: pd.DataFrame = table.to_pandas(date_as_object=False, integer_object_nulls=True)
    return frame


def _like_arrow(table: Any) -> Callable[[pd.DataFrame], pa.Table]:
    dates = [one.name for one in table.schema if pa.types.is_date(one.type)]

    def convert(frame: pd.DataFrame) -> pa.Table:
        made = pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()
        for name in set(dates) & set(made.column_names):
            made = made.set_column(
                made.column_names.index(name), name, made[name].cast(pa.date32())
            )
        return made

    return convert


def _from_polars(table: Any) -> pd.DataFrame:
    if not hasattr(table, "lazy"):
        raise InputError(f"Give a whole table; got {type(table).__name__}.")
    return _from_arrow(table.lazy().collect().to_arrow())


def _like_polars(table: Any) -> Callable[[pd.DataFrame], Any]:
    import polars

    empty = table.lazy().head(0).collect()
    to_arrow = _like_arrow(empty.to_arrow())
    labels = {
        name: kind
        for name, kind in empty.schema.items()
        if kind in (polars.Categorical, polars.Enum)
    }

    def convert(frame: pd.DataFrame) -> Any:
        # An empty id comes back as empty text, which an Enum would not have.
        kinds = {
            name: kind
            for name, kind in labels.items()
            if name in frame and "" not in frame[name].to_numpy()
        }
        return polars.from_arrow(to_arrow(frame)).cast(kinds)

    return convert


PYARROW = Frames(_from_arrow, _like_arrow)
POLARS = Frames(_from_polars, _like_polars)
