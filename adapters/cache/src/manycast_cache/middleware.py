"""What is kept in the cache, and under which key. Entries are plain files and arrays."""

from __future__ import annotations

import io
import json
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from weakref import WeakKeyDictionary
from zipfile import BadZipFile, ZipFile

import numpy as np

from manycast import (
    Forecast,
    InputError,
    JobRequest,
    JobResult,
    LoadedSpec,
    Middleware,
    Run,
    SerializedFit,
    read_files,
    write_files,
)
from manycast_cache import whole_runs
from manycast_cache.fingerprints import Code, digest, of_panel, stamps
from manycast_cache.identity import Identity, identity_of
from manycast_cache.whole_runs import Inputs

# A backend that catches errors by series gives their names as its reasons.
_PASSING = re.compile(r"MemoryError|OSError|\[Errno ")
_FACTS, _ARRAYS = "facts.json", ("mean", "quantiles", "paths")
_RUNS, _PRINTED = "runs", ".printed"
SHORTEST_RUN = 1.0
"""In seconds. From Python, a quicker run would be much slowed by saving it."""

Results = Iterator[tuple[JobRequest, JobResult]]


class Caching(Middleware):
    """Answers jobs, and whole runs, from the spec's `Cache`, and keeps new ones there."""

    def __init__(self, loaded: LoadedSpec) -> None:
        super().__init__(loaded)
        self.cache = loaded.cache()
        self.code = Code.running() if self.cache else None
        self.asked = self.reused = 0
        self.repeatable = True
        """Whether all work so far would give the same again, from the spec and the data alone."""
        self._origins = WeakKeyDictionary[object, str]()
        self._identities: dict[int, tuple[object, Identity | None]] = {}
        self._inputs: Inputs | None = None

    def jobs(
        self, requests: Sequence[JobRequest], run: Callable[[Sequence[JobRequest]], Results]
    ) -> Results:
        keys = {}
        for request in requests:
            key = self.code and self._key(request)
            self.asked += 1
            if key and (files := self.read(*key)):
                self.reused += 1
                yield request, _unpacked(files)
            else:
                keys[request] = key
        for request, done in run(list(keys)):
            # What was raised once, such as a full disk, need not be raised again.
            lasts = not (done.error or any(map(_PASSING.search, done.forecast.failures.values())))
            self.repeatable &= lasts
            if lasts and (key := keys[request]):
                self.write(_packed(done), *key)
            yield request, done

    def run(self, tables: Sequence[object], run: Callable[[], Run]) -> Run:
        inputs = None
        # What cannot be hashed or opened gets its message from the run.
        with suppress(InputError, TypeError):
            inputs = Inputs.of(self.loaded, tables) if self.code else None
        if inputs and (files := self.read(_RUNS, inputs.key)):
            return whole_runs.unpacked(files, self.loaded.registry)
        start, finished = time.monotonic(), run()
        is_worth_it = self.repeatable and time.monotonic() - start >= SHORTEST_RUN
        if (
            is_worth_it
            and inputs
            and inputs.are_unchanged()
            and (files := whole_runs.packed(finished))
        ):
            self.write(files, _RUNS, inputs.key)
        return finished

    def restore(self, replacing: Callable[[], AbstractContextManager[Path]]) -> str | None:
        self._inputs = Inputs.of(self.loaded) if self.code else None
        if not self._inputs or (files := self.read(_RUNS, self._inputs.key)) is None:
            return None
        printed = files.pop(_PRINTED).decode()
        with replacing() as draft:
            write_files(files, draft)
        return f"{printed}\n\nNothing has changed, so the whole run came from the cache."

    def keep(self, saved: Path, printed: str) -> None:
        complete = all((saved / name).exists() for name in self.loaded.registry.entries("run_file"))
        small = sum(size for _, size, _ in stamps(saved.rglob("*"))) <= whole_runs.LARGEST
        if complete and small and self.repeatable and self._inputs and self._inputs.are_unchanged():
            self.write(read_files(saved) | {_PRINTED: printed.encode()}, _RUNS, self._inputs.key)

    def summary(self) -> str | None:
        text = f"From the cache: {self.reused:,} of {self.asked:,} pieces of work."
        return text if self.reused else None

    def read(self, label: str, key: object) -> dict[str, bytes] | None:
        """Return the files that were kept under a key, if there are any."""
        if not (self.cache and self.code):
            return None
        content = self.cache.get(label, digest(self.code.fingerprint, key))
        try:
            with ZipFile(io.BytesIO(content or b"")) as archive:
                files = {name: archive.read(name) for name in archive.namelist()}
        except BadZipFile:
            return None
        # They are written out under these names.
        escapes = any(Path(name).anchor or ".." in Path(name).parts for name in files)
        return None if escapes else files

    def write(self, files: Mapping[str, bytes], label: str, key: object) -> None:
        """Keep files under a key, unless the code has been edited since the run began."""
        if not (self.cache and self.code and self.code.is_unchanged()):
            return
        content = io.BytesIO()
        with ZipFile(content, "w") as archive:
            for name, data in files.items():
                archive.writestr(name, data)
        self.cache.put(label, digest(self.code.fingerprint, key), content.getvalue())

    def _key(self, request: JobRequest) -> tuple[str, object] | None:
        """Return a job's label and all that decides its result, or None if it cannot be kept."""
        node, origin, source = request.node, request.origin, request.source
        if id(node) not in self._identities:
            # The node is held too, so that no other takes its id.
            found = identity_of(node.name, node.spec, self.loaded.registry)
            self._identities[id(node)] = node, found
        identity = self._identities[id(node)][1]
        self.repeatable &= identity is not None and identity.is_whole
        if identity is None:
            return None
        if origin not in self._origins:
            own = origin.task
            task = own.horizon, own.gap, own.quantiles, own.seasons, own.seed
            data = of_panel(origin.training), origin.rows, origin.future.known
            self._origins[origin] = digest(task, data)
        fit = (source.files, source.series) if isinstance(source, SerializedFit) else source
        work = request.rows, fit, request.keep, request.group, request.only_fit
        return identity.use, (identity, self._origins[origin], work)


def _packed(done: JobResult) -> dict[str, bytes]:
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


def _unpacked(files: Mapping[str, bytes]) -> JobResult:
    facts = json.loads(files[_FACTS])
    arrays = {name: np.load(io.BytesIO(files[name])) for name in _ARRAYS if name in files}
    paths = [(*name.partition("/"), content) for name, content in files.items()]
    parts = [
        SerializedFit(
            {name: content for top, _, name, content in paths if top == str(index)}, *rest
        )
        for index, rest in enumerate(facts["parts"])
    ]
    forecast = Forecast(failures=dict(facts["failures"]), **arrays)
    return JobResult(forecast, facts["seconds"], parts, facts["details"])
