"""CSV and Parquet files, in and out."""

from manycast import Deferred, hookimpl


@hookimpl
def manycast_datasets() -> dict[str, Deferred]:
    return {"files": Deferred("manycast_files.read:File", "A CSV or Parquet file.")}


@hookimpl
def manycast_writers() -> dict[str, Deferred]:
    return {
        ".csv": Deferred("manycast_files.write:write_csv"),
        ".parquet": Deferred("manycast_files.write:write_parquet"),
    }
