"""What is kept in the cache, and under which key. Entries are plain files and arrays."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from weakref import WeakKeyDictionary
from zipfile import BadZipFile, ZipFile

import numpy as np

from manycast.contracts import Cache
from manycast.engine.jobs import Done, Part
from manycast.engine.orders import Order
from manycast.engine.origins import Origin
from manycast.fingerprints import Code, digest, of_panel
from manycast.forecast import Forecast
from manycast.options import configure
from manycast.registry import Registry
from manycast.spec import CacheSpec, Spec

# A backend that catches errors by series gives their names as its reasons.
_PASSING = re.compile(r"MemoryError|OSError|\[Errno ")
_FACTS, _ARRAYS = "facts.json", ("mean", "quantiles", "paths")


@dataclass
class Memo:
    cache: Cache
    code: Code
    asked: int = 0
    reused: int = 0
    repeatable: bool = True
    """Whether all work so far would give the same again, from the spec and the data alone."""
    _origins: WeakKeyDictionary[Origin, str] = field(default_factory=WeakKeyDictionary)

    @classmethod
    def of(cls, spec: Spec, registry: Registry, folder: Path) -> Memo | None:
        """None where there is to be no cache."""
        cache = cache_of(spec, registry, folder)
        code = cache and Code.running()
        return cls(cache, code) if cache and code else None

    def read(self, label: str, *key: object) -> dict[str, bytes] | None:
        content = self.cache.get(label, digest(self.code.fingerprint, key))
        try:
            with ZipFile(io.BytesIO(content or b"")) as archive:
                files = {name: archive.read(name) for name in archive.namelist()}
        except BadZipFile:
            return None
        # They are written out under these names.
        escapes = any(Path(name).anchor or ".." in Path(name).parts for name in files)
        return None if escapes else files

    def write(self, files: Mapping[str, bytes], label: str, *key: object) -> None:
        if not self.code.is_unchanged():
            return
        content = io.BytesIO()
        with ZipFile(content, "w") as archive:
            for name, data in files.items():
                archive.writestr(name, data)
        self.cache.put(label, digest(self.code.fingerprint, key), content.getvalue())

    def recall(self, order: Order) -> Done | None:
        self.asked += 1
        self.repeatable &= order.node.identity is not None and order.node.identity.is_whole
        files = self.read(*self._key(order)) if order.node.identity else None
        if files is None:
            return None
        self.reused += 1
        return _unpacked(files)

    def keep(self, order: Order, done: Done) -> None:
        # What was raised once, such as a full disk, need not be raised again.
        lasts = not (done.error or any(map(_PASSING.search, done.forecast.failures.values())))
        self.repeatable &= lasts
        if order.node.identity and lasts:
            self.write(_packed(done), *self._key(order))

    def _key(self, order: Order) -> tuple[str, object]:
        origin, identity, source = order.origin, order.node.identity, order.source
        if origin not in self._origins:
            task = origin.task.horizon, origin.task.quantiles, origin.task.seasons, origin.task.seed
            data = of_panel(origin.training), origin.rows, origin.future.known
            self._origins[origin] = digest(task, data)
        fit = (source.files, source.series) if isinstance(source, Part) else source
        own = order.rows, fit, order.keep, order.group, order.only_fit
        return identity.use if identity else "", (identity, self._origins[origin], own)


def cache_of(spec: Spec, registry: Registry, folder: Path) -> Cache | None:
    choice = spec.cache if isinstance(spec.cache, CacheSpec) else CacheSpec()
    if not spec.cache or (spec.cache is True and choice.use not in registry.entries("cache")):
        return None
    kind: type[Cache] = registry.get("cache", choice.use, "cache")
    return configure(kind, choice.options, "cache", CacheSpec.model_fields).opened(folder)


def _packed(done: Done) -> dict[str, bytes]:
    facts = {
        "failures": [(int(row), why) for row, why in done.forecast.failures.items()],
        "seconds": done.seconds,
        "details": done.details,
        "parts": [(part.series, part.group) for part in done.parts],
    }
    files = {_FACTS: json.dumps(facts).encode()}
    for name in _ARRAYS:
        if (array := getattr(done.forecast, name)) is not None:
            np.save(content := io.BytesIO(), array, allow_pickle=False)
            files[name] = content.getvalue()
    for index, part in enumerate(done.parts):
        files |= {f"{index}/{name}": content for name, content in part.files.items()}
    return files


def _unpacked(files: Mapping[str, bytes]) -> Done:
    facts = json.loads(files[_FACTS])
    arrays = {name: np.load(io.BytesIO(files[name])) for name in _ARRAYS if name in files}
    paths = [(*name.partition("/"), content) for name, content in files.items()]
    parts = [
        Part({name: content for top, _, name, content in paths if top == str(index)}, *rest)
        for index, rest in enumerate(facts["parts"])
    ]
    forecast = Forecast(failures=dict(facts["failures"]), **arrays)
    return Done(forecast, facts["seconds"], parts, facts["details"])
