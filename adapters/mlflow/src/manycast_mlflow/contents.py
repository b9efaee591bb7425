"""A run as MLflow's parameters, metrics and requirements."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib import metadata
from typing import Any

from manycast import Run

_LONGEST_NAME, _LONGEST_VALUE = 240, 6000


def parameters(run: Run) -> dict[str, str]:
    """Return the resolved spec as MLflow parameters, under dotted keys."""
    spec = run.spec.model_dump(mode="json", exclude_none=True)
    return {
        name: (value if isinstance(value, str) else json.dumps(value))[:_LONGEST_VALUE]
        for name, value in _with_legal_names(dict(_flattened(spec))).items()
    }


def metrics(run: Run) -> dict[str, float]:
    """Return the delivered forecast's scores by name, and every model's as `model/score`."""
    rows = run.leaderboard.set_index("model").select_dtypes("number").to_dict("index")
    scores = {f"{model}/{key}": one for model, row in rows.items() for key, one in row.items()}
    own = rows.get(run.spec.delivered_name) or rows.get(run.spec.forecast, {})
    scores = {str(key): one for key, one in own.items()} | scores
    return _with_legal_names({key: float(one) for key, one in scores.items() if math.isfinite(one)})


def requirements(run: Run) -> list[str]:
    """Return exact version pins. manycast's own end in `+src`, which nothing on PyPI matches."""
    own = _own_packages(run)
    pins = {name: metadata.version(name) for name in own}
    for line in (line for name in own for line in metadata.requires(name) or ()):
        if "extra ==" not in line and not (name := _package(line)).startswith("manycast"):
            with suppress(metadata.PackageNotFoundError):
                # A library's local label, such as torch's `+cpu`, is on no usual index.
                pins.setdefault(name, metadata.version(name).partition("+")[0])
    return [f"{name}=={version}" for name, version in sorted(pins.items())]


def _own_packages(run: Run) -> set[str]:
    """Core and the installed plugins, less those that offer only models that the run lacks."""
    spec = run.spec.model_dump_json()
    points = metadata.entry_points(group="manycast")
    names = {point.dist.name for point in points if point.dist and _is_needed(point, spec)}
    required = (_package(line) for name in names for line in metadata.requires(name) or ())
    return {"manycast-core", *names, *(name for name in required if name.startswith("manycast"))}


def _is_needed(point: metadata.EntryPoint, spec: str) -> bool:
    try:
        plugin = point.load()
    except Exception:
        return False  # the run skipped it too
    hooks = {name for name in dir(plugin) if name.startswith("manycast_")}
    if hooks != {"manycast_models"}:
        return True
    return any(json.dumps(name) in spec for name in plugin.manycast_models())


def _package(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement)[0]


def _flattened(content: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in content.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.")
        elif value != []:
            yield f"{prefix}{key}", value


def _with_legal_names(values: Mapping[str, Any]) -> dict[str, Any]:
    """MLflow takes few characters in a name, and none that reads as a path out of a folder."""
    named: dict[str, Any] = {}
    for key, value in values.items():
        parts = key.replace(" (reconciled)", " reconciled")[:_LONGEST_NAME].split("/")
        name = "/".join(re.sub(r"[^\w. -]|^\.|^$", "_", part) for part in parts)
        while name in named:
            name += "_"
        named[name] = value
    return named
