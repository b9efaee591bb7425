"""Parquet files and folders, of which only the columns that are needed are read."""

import json
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import dataset, parquet

from manycast import InputError, header_key
from manycast_files.remote import transfer

_TABLE_FORMATS = {
    "_delta_log": "a Delta",
    "metadata/[v0-9]*.metadata.json*": "an Iceberg",
    ".hoodie": "a Hudi",
}


def read_parquet(path: Path, needed: Sequence[str]) -> pd.DataFrame:
    """Read the `needed` columns of a Parquet table, or all columns if any of those is absent."""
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
    # Arrow would take a relative path such as run-10:30/forecast.parquet for a URL.
    path = path.absolute()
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
    files = list(map(Path, dataset.dataset(folder.absolute(), pa.schema([]), "parquet").files))
    _refuse_table_formats({folder, *(file.parent for file in files)})
    return files


def _refuse_table_formats(folders: Collection[Path]) -> None:
    """Refuse folders within a table whose log says which of its files' rows still count."""
    around = {one for path in map(Path.resolve, folders) for one in (path, *path.parents)}
    for folder in sorted(around):
        for marker, kind in _TABLE_FORMATS.items():
            if any(folder.glob(marker)):
                raise _has_a_log(folder, kind)


def refuse_tables_above(url: Path) -> None:
    """Likewise refuse a folder at a URL, whose local copy does not show what lies around it."""
    for folder in url.parents:
        for marker, kind in _TABLE_FORMATS.items():
            # A job may have no right to list the folders above its own.
            with suppress(transfer.StorageError):
                if transfer.matches(folder, marker):
                    raise _has_a_log(folder, kind)


def _has_a_log(folder: Path, kind: str) -> InputError:
    return InputError(
        f"{folder} is {kind} table, whose Parquet files also hold rows that were deleted or "
        "replaced. Export its current rows to a plain Parquet file, or read it with its own "
        "library and pass the frame to `manycast.run`."
    )


def columns_among(schema: pa.Schema, needed: Sequence[str]) -> list[str] | None:
    """The columns that the `needed` names could mean, provided that each means one."""
    found, keys = headers_of(schema, needed), set(map(header_key, needed))
    names = [name for name in schema.names if header_key(name) in keys]
    plain = found and found.keys() == set(needed) and len(set(names)) == len(names)
    return names if plain else None


def headers_of(schema: pa.Schema, names: Sequence[str]) -> dict[str, str]:
    """Map each name that the table has to its header, which may differ in case and spaces."""
    alike = {header_key(name): name for name in schema.names}
    found = (name for name in names if header_key(name) in alike)
    return {name: name if name in schema.names else alike[header_key(name)] for name in found}


def plain_type(kind: pa.DataType) -> pa.DataType:
    """Return the type of a column's values, even if they are stored as categories."""
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def as_frame(table: pa.Table, packed: bool = False) -> pd.DataFrame:
    """With `packed`, text comes as categories."""
    # Beside a null, a whole number of 17 digits would not survive as a float.
    frame: pd.DataFrame = table.to_pandas(
        pa.system_memory_pool(), integer_object_nulls=True, strings_to_categorical=packed
    )
    frame.attrs = {"packed": True} if packed else {}
    return frame
