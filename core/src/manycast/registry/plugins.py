"""Which plugins are installed, and what they announce, looked up by kind and name."""

import os
import re
import sys
import tomllib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache, lru_cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pluggy

from manycast.contract.errors import InputError, ManycastError, suggest
from manycast.contract.hooks import Deferred, Hooks
from manycast.registry import builtin

Kind = str
"""What a hook announces, in the singular: `model` for `manycast_models`."""

_USUAL = tomllib.loads(Path(__file__).with_name("usual.toml").read_text())
INSTALL = "Install its plugin from manycast's checkout: pip install"


class Registry:
    """The built-ins, every installed plugin, and any `plugins` given as modules or objects."""

    def __init__(self, plugins: Iterable[object] = ()) -> None:
        self.problems: list[str] = []
        self._announced: dict[Kind, dict[str, Any]] = {}
        self._manager = pluggy.PluginManager("manycast")
        self._manager.add_hookspecs(Hooks)
        self._manager.register(builtin, "core")
        # pluggy's own loader stops at the first failed import and skips repeated names.
        for point in installed_plugins():
            try:
                self._register(point.load(), point.value)
            except Exception as error:
                self._report(point.value, error)
        self._installed = {name for name, _ in self._manager.list_name_plugin()}
        self._owners: dict[Kind, dict[str, str]] = {}
        self.given = tuple(plugins)
        """The plugins beyond the installed ones."""
        for plugin in self.given:
            if not self._manager.is_registered(plugin):
                self._register(plugin, getattr(plugin, "__name__", None) or repr(plugin))

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process finds the installed plugins for itself."""
        return Registry, (self.given,)

    def extended(self, plugin: object) -> "Registry":
        """Return a registry that has one more plugin, given as a module or an object."""
        return Registry([*self.given, plugin])

    def is_installed(self, kind: Kind, name: str) -> bool:
        """Whether it comes from core or an installed plugin, and not from `plugins`."""
        return name in self.entries(kind) and self._owners[kind][name] in self._installed

    def scheme_of(self, location: object) -> str | None:
        """Return a location's scheme, such as `s3`, if a store is announced for it."""
        scheme, found, _ = str(location).partition("://")
        return scheme if found and scheme in self.entries("store") else None

    def entries(self, kind: Kind) -> dict[str, Any]:
        """Everything of one kind by name, not yet imported."""
        if kind not in self._announced:
            self._announced[kind] = self._collect(kind)
        return self._announced[kind]

    def names(self, kind: Kind) -> set[str]:
        """The installed names of one kind, and those that manycast's other plugins would add."""
        return {*self.entries(kind), *self._homes(kind)}

    def entry(self, kind: Kind, name: str, place: str) -> Any:
        """One entry, not yet imported. `place` is where the user named it."""
        entries = self.entries(kind)
        if name in entries:
            return entries[name]
        family, homes = name.partition(".")[0] or name, self._homes(kind)
        installed = any(other.partition(".")[0] == family for other in entries)
        if family in homes and not installed:
            way_out = f"{INSTALL} {homes[family]}"
        elif not entries:
            way_out = f"No installed plugin provides any {kind}."
        else:
            absent = [home for home in homes if "." not in home]
            known = [home for home in absent if not any(e.startswith(home) for e in entries)]
            way_out = suggest(name, [*entries, *known])
        raise InputError("\n".join([f"{place}: no {kind} {name!r}. {way_out}", *self.problems]))

    def get(self, kind: Kind, name: str, place: str) -> Any:
        """One entry, imported."""
        entry = self.entry(kind, name, place)
        try:
            return resolve(entry)
        except InputError as error:
            raise InputError(f"{place}: {error}") from None
        except (ImportError, OSError) as error:
            raise ManycastError(
                f"{place}: {name!r} is installed but cannot be imported: {error}"
            ) from error

    def get_all(self, kind: Kind, place: str) -> dict[str, Any]:
        """Everything of one kind by name, imported."""
        return {name: self.get(kind, name, place) for name in self.entries(kind)}

    def summary(self, kind: Kind, name: str) -> str:
        """Return the first line of an entry's description, without importing it."""
        entry = self.entry(kind, name, kind)
        text = entry.summary if isinstance(entry, Deferred) else entry.__doc__ or ""
        return text.strip().partition("\n")[0]

    def _homes(self, kind: Kind) -> dict[str, str]:
        """What to give `pip install` for each name of one kind."""
        known = _USUAL | self.entries("extra")
        return {name: home for home, kinds in known.items() for name in kinds.get(kind, ())}

    def _register(self, plugin: object, name: str) -> None:
        try:
            self._manager.register(plugin, name)
            self._manager.check_pending()
        except pluggy.PluginValidationError:
            self._manager.unregister(name=name)
            raise

    def _report(self, plugin: str, error: Exception) -> None:
        self.problems.append(
            f"The plugin {plugin} is broken and was skipped: {type(error).__name__}: {error}"
        )

    def _collect(self, kind: Kind) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        owners = self._owners[kind] = {}
        plural = kind if kind == "middleware" else f"{kind}s"
        for hook in getattr(self._manager.hook, f"manycast_{plural}").get_hookimpls():
            try:
                announced = dict(hook.function())
            except Exception as error:
                self._report(hook.plugin_name, error)
                continue
            if clash := sorted(announced.keys() & entries.keys()):
                raise ManycastError(
                    f"The plugins {owners[clash[0]]} and {hook.plugin_name} both announce the "
                    f"{kind} {clash[0]!r}. Uninstall one of them."
                )
            entries |= announced
            owners |= dict.fromkeys(announced, hook.plugin_name)
        return entries


def installed_plugins() -> list[metadata.EntryPoint]:
    """List the `manycast` entry points of the installed distributions."""
    folders = (folder or "." for folder in sys.path)
    return _plugins_in(
        tuple((one, os.stat(one).st_mtime_ns) for one in folders if os.path.exists(one))
    )


@lru_cache(maxsize=1)
def _plugins_in(folders: object) -> list[metadata.EntryPoint]:
    """Searching every package takes longer than a small run, so it waits for a folder to change."""
    return sorted(metadata.entry_points(group="manycast"), key=lambda point: point.value)


def resolve(entry: Any) -> Any:
    """Return what a hook announced, importing it first if it is `Deferred`."""
    return entry.load() if isinstance(entry, Deferred) else entry


@cache
def library_versions() -> Mapping[str, str]:
    """The versions of core, of each plugin, and of what they directly depend on."""
    points = installed_plugins()
    own = [metadata.distribution("manycast-core"), *(point.dist for point in points if point.dist)]
    versions = {package.name: package.version for package in own}
    for requirement in (line for package in own for line in package.requires or ()):
        name = re.split(r"[^\w.-]", requirement)[0]
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return dict(sorted(versions.items()))


def installed_sources() -> dict[str, list[Path]]:
    """List the files of core and of each installed plugin, by its top module."""
    names = {point.module.partition(".")[0] for point in installed_plugins()}
    sources = {}
    for spec in filter(None, map(find_spec, sorted({"manycast", *names}))):
        folders = spec.submodule_search_locations or ()
        found = [path for one in folders for path in Path(one).rglob("*") if path.is_file()]
        files = sorted(path for path in found if ".pyc" not in path.suffixes)
        sources[spec.name] = files or [Path(spec.origin or "")]
    return sources
