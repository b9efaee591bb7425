"""Work on a Dask cluster, and Parquet that no one process can hold."""

from manycast import Deferred, hookimpl


@hookimpl
def manycast_executors() -> dict[str, Deferred]:
    return {"dask": Deferred(f"{__name__}.executor:Dask", "A Dask cluster, local or your own.")}
