"""All that a model's entry contributes to its forecasts, for the cache's keys."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from manycast.contracts import Model
from manycast.fingerprints import stamps
from manycast.registry import Kind, Registry
from manycast.spec import ModelSpec, Spec


@dataclass(frozen=True)
class Identity:
    use: str
    text: str
    is_whole: bool
    """Whether the spec as written says it all. It does not if the model reads or pins anything."""


def identity_of(
    name: str, declared: Mapping[str, ModelSpec], registry: Registry, spec: Spec
) -> Identity | None:
    """None if it uses code that is not installed, and so has no version to go by."""
    entry = declared[name]
    used: list[tuple[Kind, str]] = [("model", entry.use)]
    used += [("transform", one.use) for one in entry.transforms]
    used += [("tuner", entry.tune.use), ("evaluator", spec.metric)] if entry.tune else []
    sources = [identity_of(source, declared, registry, spec) for source in entry.as_known.values()]
    if not all(sources) or not all(registry.is_installed(*one) for one in used):
        return None
    own = entry.model_dump(exclude={"calibrate", "fallback"})
    judged = entry.tune and (spec.metric, spec.data.bounds, spec.data.value, bool(spec.reconcile))
    files = stamps(_files_named(entry.options))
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
