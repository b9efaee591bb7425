"""Writing tables: to the spec's `output`, and to files that the user names."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from manycast.api.stores import store_at
from manycast.contract.atomic import check_writable, replacing_file
from manycast.contract.datasets import Writer
from manycast.contract.errors import InputError
from manycast.contract.paths import is_among
from manycast.data.sources import LoadedSpec, open_source
from manycast.registry.locations import as_path
from manycast.registry.plugins import Registry
from manycast.registry.spec_file import configured


def check_output(loaded: LoadedSpec) -> None:
    """Refuse the spec's `output` if it cannot be written, or would replace the data."""
    spec, folder, registry = loaded
    if spec.output is None:
        return
    data, path = spec.data, spec.output.options.get("path")
    if isinstance(path, str) and is_among(as_path(path, folder), loaded.inputs):
        raise InputError(f"output: writing {path} would replace the data. Choose another name.")
    source = open_source(data, registry) if data.source or data.path else None
    configured(spec.output, registry, "output").check(folder, source)


def write_output(loaded: LoadedSpec, forecast: pd.DataFrame, run: object) -> str | None:
    """Write a `Run`'s forecast if the spec has an `output`, and say where it went."""
    output = loaded.spec.output and configured(loaded.spec.output, loaded.registry, "output")
    return str(output.deliver(forecast, loaded.folder, run)) if output else None


def check_tables(paths: Iterable[Path], registry: Registry, inputs: Iterable[Path] = ()) -> None:
    """As `check_files`, and also refuse a file that no writer takes."""
    check_files(paths := list(paths), registry, inputs)
    for path in paths:
        writer_of(path, registry)


def check_files(paths: Iterable[Path], registry: Registry, inputs: Iterable[Path] = ()) -> None:
    """Refuse files that cannot be written, or that an input, a run or one of the others uses."""
    taken = list(inputs)
    for path in paths:
        check_writable(path)
        folders = path.resolve().parents if "folder" in registry.entries("store") else ()
        runs = [one for folder in folders for one in store_at(folder, registry).files()]
        if is_among(path, [*taken, *runs]):
            raise InputError(f"Writing {path} would replace something in use. Choose another name.")
        taken.append(path)


def writer_of(path: Path, registry: Registry) -> Writer:
    """Return the writer for a file's suffix. Raise `InputError` if it must not write that file."""
    write: Writer = registry.get("writer", path.suffix.lower(), str(path))
    if check := getattr(write, "check", None):
        check(path)
    return write


def write_table(table: pd.DataFrame, path: Path, registry: Registry) -> None:
    """Write a table with the writer for its suffix. The file is replaced whole or not at all."""
    write = writer_of(path, registry)
    with replacing_file(path) as draft:
        write(table, draft)
