"""A spec from the arguments of a Python call, where a table and keywords may stand for one."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Any

from manycast.api.newer import is_spec
from manycast.contract.errors import InputError
from manycast.contract.spec import DataSpec, Spec
from manycast.data.sources import LoadedSpec
from manycast.registry.locations import as_path
from manycast.registry.plugins import Registry
from manycast.registry.spec_file import read_spec, read_yaml


def arguments(
    spec: object, data: object, future: object, plugins: Iterable[object], keys: Mapping[str, Any]
) -> tuple[LoadedSpec, object, object]:
    """Return the spec with `keys` laid over it, and the tables that are in memory or else None."""
    registry, folder, top = Registry(plugins), Path(), dict(keys)
    if isinstance(data, Mapping):
        top, data = {**data, **keys}, None
    if isinstance(spec, str | PathLike) and (not keys or is_spec(as_path(spec))):
        spec, folder = read_yaml(path := as_path(spec)), path.parent
    elif not isinstance(spec, Spec | Mapping | None):
        if data is not None:
            raise InputError("There are two tables. Pass the second as `future=`.")
        spec, data = None, spec
    owned = [*Spec.model_fields, *registry.names("section")]
    # What is no key of the spec's own, nor a slip for one, belongs under `data`.
    inner = {key: top.pop(key) for key in list(top) if _is_of_data(key, owned)}
    files: dict[str, Any] = {"path": data, "future": future}
    for key in [key for key, one in files.items() if isinstance(one, str | PathLike)]:
        inner[key] = str(files.pop(key) if folder == Path() else as_path(files.pop(key)).absolute())
    if top or inner or spec is None:
        stated = spec.model_dump(exclude_unset=True) if isinstance(spec, Spec) else dict(spec or {})
        spec = stated | top | {"data": {**stated.get("data", {}), **inner}}
    loaded = LoadedSpec(read_spec(spec, registry)[0], folder, registry)
    return loaded, files.get("path"), files.get("future")


def _is_of_data(key: str, owned: list[str]) -> bool:
    return key in DataSpec.model_fields or not get_close_matches(key, owned, cutoff=0.8)
