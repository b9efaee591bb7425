"""A spec together with what is needed to act on it."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from manycast.contract.executors import Cache
from manycast.contract.options import configure
from manycast.contract.sections import Section
from manycast.contract.spec import CacheSpec, DataSpec, Spec
from manycast.data.read import open_source
from manycast.registry import Registry
from manycast.registry.spec_file import SpecLike, read_spec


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
        return [self.folder / Path(name).expanduser() for name in names if name]

    def data_files(self) -> list[Path]:
        """List every file that the run reads, or none if its table does not come from files."""
        if files := list(open_source(self.spec.data, self.registry).files(self.folder)):
            for name in filter(None, self._other_inputs()):
                files += open_source(DataSpec(path=str(name)), self.registry).files(self.folder)
        return files

    def cache(self) -> Cache | None:
        """Open the cache that the spec chooses. Return None if it is off, or none is installed."""
        asked, registry = self.spec.cache, self.registry
        choice = asked if isinstance(asked, CacheSpec) else CacheSpec()
        if not asked or (asked is True and choice.use not in registry.entries("cache")):
            return None
        kind: type[Cache] = registry.get("cache", choice.use, "cache")
        registry.entry("middleware", "cache", "cache")  # Names its plugin, if that is absent.
        return configure(kind, choice.options, "cache", CacheSpec.model_fields).opened(self.folder)

    def _other_inputs(self) -> list[str | None]:
        sections = sections_of(self.spec, self.registry).values()
        return [self.spec.data.future, *(name for one in sections for name in one.inputs())]


def sections_of(spec: Spec, registry: Registry) -> dict[str, Section[Any]]:
    """Validate each of the spec's sections with the plugin that announces its key."""
    return {
        key: configure(registry.get("section", key, key), {key: value})
        for key, value in spec.sections.items()
    }
