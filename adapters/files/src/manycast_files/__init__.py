"""Files and other libraries' tables, in and out."""

from manycast import Deferred, hookimpl


@hookimpl
def manycast_datasets() -> dict[str, Deferred]:
    return {"files": Deferred(f"{__name__}.read:File", "A text, Excel, Parquet or Arrow file.")}


@hookimpl
def manycast_writers() -> dict[str, Deferred]:
    kinds = "csv", "parquet", "xlsx"
    return {f".{kind}": Deferred(f"{__name__}.write:write_{kind}") for kind in kinds}


@hookimpl
def manycast_outputs() -> dict[str, Deferred]:
    return {"file": Deferred(f"{__name__}.write:FileOutput", "A CSV, Parquet or Excel file.")}


@hookimpl
def manycast_frames() -> dict[str, Deferred]:
    return {name: Deferred(f"{__name__}.frames:{name.upper()}") for name in ("polars", "pyarrow")}
