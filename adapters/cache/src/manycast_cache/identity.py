"""All that a model's entry contributes to its forecasts, for the cache's keys."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from manycast import DeclaredModel, Model, Registry, Spec
from manycast_cache.fingerprints import stamps


@dataclass(frozen=True)
class Identity:
    """All that decides a model's forecast, apart from its data, as text for a cache key."""

    use: str
    text: str
    is_whole: bool
    """Whether the spec as written says it all. It does not if the model reads or pins anything."""


def identity_of(name: str, spec: Spec, registry: Registry) -> Identity | None:
    """Describe a declared model. Return None if its code is not installed, so has no version."""
    declared = DeclaredModel(name, spec, registry)
    entry, wrappers = declared.entry, declared.wrappers()
    used: list[tuple[Any, str]] = [("model", entry.use)]
    used += [("transform", one.use) for one in entry.transforms]
    sources: list[Identity | None] = []
    for key, wrapper in wrappers.items():
        used += [("wrapper", key), *wrapper.plugins_used(spec)]
        sources += [identity_of(source, spec, registry) for source in wrapper.model_names()]
    if not all(sources) or not all(registry.is_installed(*one) for one in used):
        return None
    own = entry.model_dump(exclude={"calibrate", "fallback"})
    is_scored = any(kind == "evaluator" for kind, _ in used)
    # A model that backtests inside its fit also depends on how its folds are cut and scored.
    data_keys = spec.data.bounds, spec.data.value, spec.data.stopped_after
    judged = is_scored and (spec.metric, *data_keys, bool(spec.reconcile))
    files = stamps(_files_named(declared.options))
    try:
        text = json.dumps([own, judged, files, [one and one.text for one in sources]])
    except TypeError:
        return None
    pins = registry.get("model", entry.use, name).pinned is not Model.pinned
    return Identity(
        entry.use, text, not (files or pins) and all(one and one.is_whole for one in sources)
    )


def _files_named(option: object) -> Iterator[Path]:
    if isinstance(option, dict | list):
        for inner in option.values() if isinstance(option, dict) else option:
            yield from _files_named(inner)
    elif isinstance(option, str) and os.path.isfile(option):
        yield Path(option)
    elif isinstance(option, str) and os.path.isabs(option) and os.path.isdir(option):
        yield from sorted(Path(option).rglob("*"))
