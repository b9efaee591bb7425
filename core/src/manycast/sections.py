"""Parts of a spec that plugins own, and that add tables to a finished run."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from manycast.options import Options, configure
from manycast.registry import Registry
from manycast.spec import Spec

if TYPE_CHECKING:
    from manycast.workbench import Workbench

KEYS = ("scenarios",)


class Section(Options):
    """Its one pydantic field is its key in the spec."""

    def check(self, bench: Workbench) -> None:
        """Raise `InputError` if it cannot work on this data. Runs before any fit."""

    @abstractmethod
    def results(self, bench: Workbench) -> tuple[pd.DataFrame, Sequence[str]]:
        """A table, which the run keeps under the same key; and notes."""


def inputs_of(spec: Spec, folder: Path) -> list[Path]:
    """The files that a spec reads, which nothing may replace."""
    entries = [one for key in KEYS for one in (getattr(spec, key) or {}).values()]
    plans = [one.get("future") for one in entries if isinstance(one, Mapping)]
    names = spec.data.path, spec.data.future, *plans
    return [folder / Path(name).expanduser() for name in names if isinstance(name, str)]


def sections_of(spec: Spec, registry: Registry) -> Mapping[str, Section]:
    return {
        key: configure(registry.get("section", key, key), {key: getattr(spec, key)})
        for key in KEYS
        if getattr(spec, key)
    }
