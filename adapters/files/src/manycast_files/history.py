"""Adding a forecast to a file of earlier ones, in place of those from the same origin."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from manycast import Bools, InputError, Url, label, replacing_file, report
from manycast_files.columnar import plain_type
from manycast_files.remote import transfer
from manycast_files.remote.url import scratch
from manycast_files.stamps import Stamped
from manycast_files.write import write_csv, write_parquet

SUFFIXES = ".csv", ".parquet"
_ATTEMPTS = 5
_UNREADABLE = ValueError, pa.ArrowException


def add_to_history(new: Stamped, path: Path) -> None:
    """Rewrite the file, whole or not at all. If it already has these rows, leave it alone."""
    if isinstance(path, Url):
        _add_at_url(new, path)
        report(files=[path])
        return
    with _taking_turns(path.resolve().parent), scratch() as local:
        if _merge(new, path, merged := local / path.name, path):
            with replacing_file(path, is_result=False) as draft:
                draft.write_bytes(merged.read_bytes())
    report(files=[path])


def check_history(path: Path) -> None:
    """Refuse a file that is there and is no history, before any fit."""
    with scratch() as local:
        file = local / path.name if isinstance(path, Url) else path
        if isinstance(path, Url):
            transfer.download(path, file)
        if not _has_content(file):
            return
        with _reading(path):
            is_csv = path.suffix.lower() == ".csv"
            names = (
                pd.read_csv(file, nrows=0).columns if is_csv else parquet.read_schema(file).names
            )
    if not {"mean", "origin", "run"} <= {name.lstrip("_") for name in names}:
        raise InputError(
            f"output.path: {path} is not a history of forecasts, which has the columns `mean`, "
            "`origin` and `run`. Name another file."
        )


def _add_at_url(new: Stamped, url: Path) -> None:
    """A store has no locks, so start again if another job writes the file meanwhile."""
    for _ in range(_ATTEMPTS):
        with scratch() as local:
            version = transfer.version_of(url)
            transfer.download(url, earlier := local / "earlier" / url.name)
            if not _merge(new, earlier, local / url.name, url):
                return
            try:
                if transfer.version_of(url) == version:
                    transfer.upload(local / url.name, url, over=version)
                    return
            except transfer.StorageError:
                if transfer.version_of(url) == version:
                    raise
    raise transfer.StorageError(f"Cannot write {url}: other jobs kept changing it. Try again.")


@contextmanager
def _taking_turns(folder: Path) -> Iterator[None]:
    """Keep other jobs out. The folder is locked, since the file itself is about to be replaced."""
    folder.mkdir(parents=True, exist_ok=True)
    if sys.platform == "win32":
        yield
        return
    import fcntl

    handle = os.open(folder, os.O_RDONLY)
    try:
        # Some network disks have no locks.
        with suppress(OSError):
            fcntl.flock(handle, fcntl.LOCK_EX)
        yield
    finally:
        os.close(handle)


def _has_content(file: Path) -> bool:
    return file.exists() and file.stat().st_size > 0


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except _UNREADABLE as error:
        raise InputError(
            f"output.path: the forecast cannot be added to {path}, which is as it was: "
            f"{str(error).strip()[:300].rstrip('.')}. Name another file."
        ) from None


def _merge(new: Stamped, earlier: Path, merged: Path, path: Path) -> bool:
    """Write the history with the new rows to `merged`. Return False if nothing would change."""
    is_csv, table = path.suffix.lower() == ".csv", new.table
    if is_csv and new.has_times_of_day:
        # Left alone, a night whose times all fell at midnight would be written as bare dates.
        table = table.assign(**{name: table[name].map(str) for name in (new.time, new.origin)})
    (write_csv if is_csv else write_parquet)(table, merged)
    if not _has_content(earlier):
        return True
    with _reading(path):
        return (_merge_csv if is_csv else _merge_parquet)(new, earlier, merged, path)


def _merge_csv(new: Stamped, earlier: Path, merged: Path, path: Path) -> bool:
    """Cells stay text, so that the earlier rows keep every character."""
    old, own = (
        pd.read_csv(one, dtype=str, na_filter=False, header=None) for one in (earlier, merged)
    )
    old, own = (one[1:].set_axis(list(one.iloc[0]), axis=1) for one in (old, own))
    new.check_joins(list(old.columns), f"output.path: {path}")
    is_replaced = _is_replaced(old, own, [*new.ids, new.origin])
    joined = pd.concat([old, own]).fillna("")
    before, after = joined[: len(old)], joined[len(old) :]
    if np.array_equal(before[is_replaced], after):
        return False
    pd.concat([before[~is_replaced], after]).to_csv(merged, index=False, lineterminator="\n")
    return True


def _merge_parquet(new: Stamped, earlier: Path, merged: Path, path: Path) -> bool:
    """In Arrow, where a whole number beside a null keeps its digits."""
    old, own = (_plain(parquet.read_table(one, partitioning=None)) for one in (earlier, merged))
    new.check_joins(old.column_names, f"output.path: {path}")
    joined = pa.concat_tables([old, own], promote_options="permissive")
    before, after, keys = joined[: len(old)], joined[len(old) :], [*new.ids, new.origin]
    frames = (
        one.select(keys).to_pandas(integer_object_nulls=True, ignore_metadata=True)
        for one in (before, after)
    )
    is_replaced = _is_replaced(next(frames), next(frames), keys)
    if before.filter(is_replaced).equals(after):
        return False
    parquet.write_table(pa.concat_tables([before.filter(~is_replaced), after]), merged)
    return True


def _plain(table: pa.Table) -> pa.Table:
    """Without categories, which differ from one night to the next."""
    return table.cast(pa.schema([(one.name, plain_type(one.type)) for one in table.schema]))


def _is_replaced(old: pd.DataFrame, own: pd.DataFrame, keys: list[str]) -> Bools:
    """Flag the old rows whose series and origin are among the new ones."""

    def identities(table: pd.DataFrame) -> pd.MultiIndex:
        coded = (pd.factorize(table[name]) for name in keys)
        texts = [np.array([*map(label, values), ""], object)[codes] for codes, values in coded]
        return pd.MultiIndex.from_arrays(texts)

    return np.asarray(identities(old).isin(identities(own).unique()))
