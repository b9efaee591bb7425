"""A spec with its folder and plugins, and fetching the tables that it names."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from manycast.contract.datasets import Dataset
from manycast.contract.errors import InputError
from manycast.contract.executors import Cache
from manycast.contract.options import configure
from manycast.contract.sections import Sections
from manycast.contract.spec import CacheSpec, DataSpec, Spec
from manycast.registry.locations import as_path
from manycast.registry.plugins import Registry
from manycast.registry.spec_file import SpecLike, configured, read_spec

_FUTURE_OPTIONS = {"encoding": "encoding", "sheet": "future_sheet"}


class LoadedSpec(NamedTuple):
    """A spec, the folder that its paths are relative to, and the plugins that it may name."""

    spec: Spec
    folder: Path
    registry: Registry

    @classmethod
    def of(cls, spec: SpecLike, plugins: Iterable[object] = ()) -> LoadedSpec:
        """Read a spec from a dict or a file, and load the installed plugins and those given."""
        registry = Registry(plugins)
        return cls(*read_spec(spec, registry), registry)

    @property
    def inputs(self) -> list[Path]:
        """The files and folders that the spec names as input, which nothing may replace."""
        names = self.spec.data.path, *self._other_inputs()
        return [as_path(name, self.folder) for name in names if name]

    def data_files(self) -> list[Path]:
        """List every file that the run reads, or none if its table does not come from files."""
        if files := list(open_source(self.spec.data, self.registry).files(self.folder)):
            for name in self._other_inputs():
                files += open_source(DataSpec(path=name), self.registry).files(self.folder)
        return files

    def cache(self) -> Cache | None:
        """Open the cache that the spec chooses. Return None if it is off, or none is installed."""
        asked, registry = self.spec.cache, self.registry
        choice = asked if isinstance(asked, CacheSpec) else CacheSpec()
        if not asked or (asked is True and choice.use not in registry.entries("cache")):
            return None
        cache: Cache = configured(choice, registry, "cache")
        registry.entry("middleware", "cache", "cache")  # Names its plugin, if that is absent.
        return cache.opened(self.folder)

    def _other_inputs(self) -> list[str]:
        sections, data = sections_of(self.spec, self.registry).values(), self.spec.data
        named = data.future, *data.successors, *(name for one in sections for name in one.inputs())
        return [name for name in named if isinstance(name, str)]


def sections_of(spec: Spec, registry: Registry, at_predict: bool = False) -> Sections:
    """Validate each of the spec's sections, or with `at_predict`, those that `predict` applies."""
    keys = [key for key in spec.sections if not at_predict or key in registry.entries("section")]
    kinds = {key: registry.get("section", key, key) for key in keys}
    wanted = {key: kind for key, kind in kinds.items() if kind.at_predict or not at_predict}
    return {key: configure(kind, {key: spec.sections[key]}) for key, kind in wanted.items()}


def open_source(data: DataSpec, registry: Registry) -> Dataset:
    """Return the dataset that `data.source` or `data.path` names, with its options validated."""
    if data.source is None and data.path is None:
        raise InputError("data: give `path` or `source`; or, from Python, pass `data=frame`.")
    options = source_options(data, registry) | ({"path": data.path} if data.path else {})
    kind = registry.get("dataset", data.source or _source_for(data.path), "data")
    source: Dataset = configure(kind, options, "data", DataSpec.model_fields)
    return source


def _source_for(path: object) -> str:
    return "tsf" if str(path).lower().endswith(".tsf") else "files"


def read_file(
    path: Path | str, data: DataSpec, registry: Registry, folder: Path, is_future: bool = False
) -> pd.DataFrame:
    """Read another file with the options of the spec's own. A plan shares only its encoding."""
    is_alike = _source_for(path) == (data.source or _source_for(data.path))
    own = source_options(data, registry) if is_alike else {}
    if is_future:
        own = {key: own[name] for key, name in _FUTURE_OPTIONS.items() if name in own}
    source = open_source(DataSpec(path=str(path), **own), registry)
    return source.read(folder, _text_columns(data)) if is_future else table_of(source, data, folder)


def table_of(source: Dataset, data: DataSpec, folder: Path) -> pd.DataFrame:
    """Read a dataset's table, taking only the spec's columns where the others cannot matter."""
    if data.has_roles and data.shape in (None, "long"):
        needed = {*data.columns_named, *data.where}
        table = source.read_columns(folder, _text_columns(data), sorted(needed))
        # The other columns matter only if they could hold a plan that the spec does not name.
        is_whole = len(table.columns) != len(needed)
        has_plan = data.future or table.isna().any(axis=None)
        if is_whole or "known" in data.model_fields_set or not has_plan:
            return table
    return source.read(folder, _text_columns(data))


def _text_columns(data: DataSpec) -> list[str] | None:
    """Name the columns that a reader must leave as text. None stands for all of them."""
    if not data.has_roles or data.decimal == ",":
        return None
    times = () if data.shape == "date_columns" else data.time_columns
    return [*(data.id or ()), *times, *data.categorical, *data.where]


def read_source(data: DataSpec, registry: Registry, folder: Path) -> tuple[pd.DataFrame, DataSpec]:
    """Read the spec's own table. Also return `data`, with the source's defaults filled in."""
    source, stated = open_source(data, registry), data.model_dump(exclude_unset=True)
    defaults = source.defaults()
    table = table_of(source, configure(DataSpec, defaults | stated, "data"), folder)
    defaults |= getattr(table, "attrs", {}).get("defaults", {})
    return table, configure(DataSpec, defaults | stated, "data")


def source_options(data: DataSpec, registry: Registry) -> dict[str, Any]:
    """The keys under `data` that neither core nor a plugin of covariates owns."""
    taken = registry.entries("covariate")
    return {key: value for key, value in (data.model_extra or {}).items() if key not in taken}
