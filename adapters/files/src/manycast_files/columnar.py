"""Parquet files and folders, of which only the columns that are needed are read."""

import json
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import dataset, parquet

from manycast import InputError, header_key


def read_parquet(path: Path, needed: Sequence[str]) -> pd.DataFrame:
    source = open_parquet(path)
    names = columns_among(source.schema, needed)
    if names is None:
        return as_frame(source.to_table())
    # Text comes packed as categories, unless the user has given some of it a type of its own.
    described = (source.schema.pandas_metadata or {}).get("columns", [])
    typed = {one["name"] for one in described if one["numpy_type"] == "string"}
    typed |= {one.name for one in source.schema if pa.types.is_dictionary(one.type)}
    packed = typed.isdisjoint(names)
    columns = {}
    # A column at a time, so that the table is never in memory twice.
    for name in names:
        table = source.to_table(columns=[name]).replace_schema_metadata(source.schema.metadata)
        column = as_frame(table, packed)
        # pandas may have saved it as an index.
        columns[name] = column[name].array if name in column else column.index.array
        del table
        pa.default_memory_pool().release_unused()
    frame = pd.DataFrame(columns, copy=False)
    frame.attrs = {"packed": packed}
    return frame


def open_parquet(path: Path) -> dataset.Dataset:
    """A file, or a folder whose subfolders may be named `column=value`."""
    if not path.is_dir():
        return dataset.dataset(path, parquet.read_schema(path), "parquet")
    if not (files := parquet_files(path)):
        raise InputError("the folder holds no Parquet files.")
    # Left to itself, Arrow would read the folders store=007 and store=7 as one number.
    names = [part.partition("=")[0] for part in files[0].relative_to(path).parts if "=" in part]
    schema = pa.unify_schemas(list(map(parquet.read_schema, files)), promote_options="permissive")
    keys = pa.schema([(name, pa.string()) for name in names if name not in schema.names])
    if described := schema.pandas_metadata:
        # Their types before they became the names of folders no longer hold.
        described["columns"] = [
            one for one in described["columns"] if one["name"] not in keys.names
        ]
        schema = schema.with_metadata({"pandas": json.dumps(described)})
    partitioning = dataset.partitioning(keys, flavor="hive")
    return dataset.dataset(
        path, pa.unify_schemas([schema, keys]), "parquet", partitioning=partitioning
    )


def parquet_files(folder: Path) -> list[Path]:
    """Those that Arrow reads, which it also finds through links."""
    return list(map(Path, dataset.dataset(folder, pa.schema([]), "parquet").files))


def columns_among(schema: pa.Schema, needed: Sequence[str]) -> list[str] | None:
    """The columns that the `needed` names could mean, provided that each means one."""
    keys = set(map(header_key, needed))
    names = [name for name in schema.names if header_key(name) in keys]
    plain = keys and keys == set(map(header_key, names)) and len(set(names)) == len(names)
    return names if plain else None


def as_frame(table: pa.Table, packed: bool = False) -> pd.DataFrame:
    """With `packed`, text comes as categories."""
    # Beside a null, a whole number of 17 digits would not survive as a float.
    frame: pd.DataFrame = table.to_pandas(
        pa.system_memory_pool(), integer_object_nulls=True, strings_to_categorical=packed
    )
    frame.attrs = {"packed": True} if packed else {}
    return frame
