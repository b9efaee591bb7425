"""What a store implements. A store keeps a run at some location, and opens it again."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from manycast.contract.errors import InputError
from manycast.contract.executors import Parts
from manycast.contract.panel import Panel
from manycast.contract.paths import Url
from manycast.contract.spec import Spec
from manycast.data.sources import LoadedSpec
from manycast.engine.fitting import TrainedState
from manycast.engine.middleware import Middleware
from manycast.registry.locations import as_path
from manycast.registry.plugins import Registry

Location = str | PathLike[str]


@dataclass(frozen=True, eq=False)
class SavedRun:
    """All that a store keeps of a run, as plain data."""

    tables: Mapping[str, pd.DataFrame]
    notes: Sequence[str]
    state: TrainedState
    versions: Mapping[str, str]
    files: Mapping[str, bytes] = field(default_factory=dict)
    """What plugins add, such as the report. They are written, and not read back."""


@dataclass(frozen=True)
class Store(ABC):
    """Keeps one run. The store announced as `s3` gets the locations that start with `s3://`."""

    location: Location
    registry: Registry

    @abstractmethod
    def check(self, inputs: Collection[Path] = (), spec: Spec | None = None) -> None:
        """Raise `InputError` if a run cannot be saved here. A command asks before it fits.

        `inputs` are files that must not be replaced, and `spec` is what is about to be run.
        """

    @abstractmethod
    def save(self, run: SavedRun) -> None:
        """Save the run, in place of any earlier one."""

    @abstractmethod
    def load(self) -> SavedRun:
        """Open the run, or raise `InputError` if it is absent or damaged."""

    def describe(self) -> str:
        """Tell the user where to find what was saved."""
        return f"The run is in {self.location}"

    def files(self) -> list[Path]:
        """List the run's files, so that no command writes over one."""
        return []

    def fits(self) -> Store:
        """Return the store to predict with. For a run in parts, that is its sample's."""
        return self

    def restore(self, middleware: Sequence[Middleware]) -> str | None:
        """Let the middleware supply a whole run. If one does, return the text to print."""
        return None

    def keep(self, run: SavedRun, middleware: Sequence[Middleware], printed: str) -> None:
        """Save a command's run, and let the middleware keep it for `restore`."""
        self.save(run)

    def check_parts(self, inputs: Collection[Path], has_sample: bool) -> None:
        """Check as `check` does, for `save_parts` with or without a sample."""
        raise InputError(f"{self.location} cannot hold a forecast in parts. Choose a folder.")

    def save_parts(
        self, run: Any, loaded: LoadedSpec, parts: Parts, sample: Panel | None
    ) -> list[str]:
        """Forecast every part with the fits of a `Run`, save the forecasts, and return notes.

        `sample` is the history that the run has just been fitted on, and then the run is saved too.
        """
        raise NotImplementedError


def store_at(location: Location, registry: Registry, doing: str = "Saving a run") -> Store:
    """Choose the store that is named by a location's scheme, or else `url` or `folder`."""
    if not (name := registry.scheme_of(location)):
        name = "url" if isinstance(location := as_path(location), Url) else "folder"
    kind: type[Store] = registry.get("store", name, doing)
    return kind(location, registry)
