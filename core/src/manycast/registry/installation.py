"""Which code and libraries are installed."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from manycast.registry.plugins import installed_plugins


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
