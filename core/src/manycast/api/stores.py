"""What a store implements. A store keeps a run at some location, and opens it again."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from manycast.contract.spec import Spec
from manycast.engine.state import TrainedState
from manycast.registry import Registry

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
        """List the run's files on this machine, so that no command writes over one."""
        return []

    def fits(self) -> Store:
        """Return the store to predict with. For a run in parts, that is its sample's."""
        return self


class LocalStore(Store):
    """A store whose runs are local folders, as runs in parts and cached runs must be."""

    @property
    def path(self) -> Path:
        """The run's folder."""
        return Path(self.location)

    def save(self, run: SavedRun) -> None:
        """Write the run beside its folder, and then swap the two."""
        with self.replacing() as draft:
            self.write(run, draft)

    @abstractmethod
    def replacing(self) -> AbstractContextManager[Path]:
        """Yield an empty folder, whose files then take the place of the run."""

    @abstractmethod
    def write(self, run: SavedRun, draft: Path) -> None:
        """Write a run's files into an empty folder."""

    @abstractmethod
    def check_parts(self, inputs: Collection[Path], has_sample: bool) -> None:
        """Check as `check` does, for `save_parts` with or without a sample."""

    @abstractmethod
    def save_parts(
        self, spec: Spec, sample: SavedRun | None, each: Callable[..., Iterable[Any]]
    ) -> list[str]:
        """Save a forecast in parts, with the run of its sample if given, and return notes.

        `each(write)` has a worker call `write(number, prediction)` for each part, and yields
        what those calls return.
        """


def store_at(location: Location, registry: Registry, doing: str = "Saving a run") -> Store:
    """Choose the store that is named by a location's scheme, or else the one for folders."""
    name = registry.scheme_of(location) or "folder"
    store: Store = registry.get("store", name, doing)(location, registry)
    return store
