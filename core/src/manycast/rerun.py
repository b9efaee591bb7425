"""A whole run's folder in the cache, so that an unchanged rerun need not even read its data."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from manycast import storage
from manycast.data.read import open_source
from manycast.engine.jobs import read_files, write_files
from manycast.engine.memo import Memo
from manycast.fingerprints import of_file, stamps
from manycast.registry import Registry
from manycast.sections import inputs_of
from manycast.spec import DataSpec, Spec

_LABEL, _PRINTED = "runs", ".printed"
_LARGEST = 2**29


@dataclass(frozen=True)
class Rerun:
    memo: Memo
    key: object
    inputs: list[Path]
    stamps: object

    @classmethod
    def of(cls, spec: Spec, folder: Path, registry: Registry, memo: Memo | None) -> Rerun | None:
        """None unless the spec and its files alone decide the run."""
        if memo is None or spec.time_limit:
            return None
        if not (inputs := list(open_source(spec.data, registry).files(folder))):
            return None
        for plan in inputs_of(
            spec.model_copy(update={"data": DataSpec(future=spec.data.future)}), Path()
        ):
            inputs += open_source(DataSpec(path=str(plan)), registry).files(folder)
        before = stamps(inputs)
        # A folder's name can be a column's value, as in store=7.
        contents = [(os.path.relpath(file, folder), of_file(file)) for file in inputs]
        # Left out, `backtest` is the preset's to choose; stated, even its default is the user's.
        return cls(memo, (spec.model_dump(exclude_unset=True), contents), inputs, before)

    def restore(self, out: Path) -> str | None:
        """Write the run that was kept, if there is one; and give what it printed."""
        if (files := self.memo.read(_LABEL, self.key)) is None:
            return None
        printed = files.pop(_PRINTED).decode()
        with storage.replacing_run(out) as draft:
            write_files(files, draft)
        return printed

    def keep(self, saved: Path, printed: str, registry: Registry) -> None:
        """`saved` holds nothing but the run."""
        complete = all((saved / name).exists() for name in registry.entries("run_file"))
        small = sum(size for _, size, _ in stamps(saved.rglob("*"))) <= _LARGEST
        if complete and small and self.memo.repeatable and stamps(self.inputs) == self.stamps:
            self.memo.write(read_files(saved) | {_PRINTED: printed.encode()}, _LABEL, self.key)
