"""What a source of tables implements; and outputs, added covariates and other libraries' frames."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from manycast.contract.forecast import Future
from manycast.contract.options import Options
from manycast.contract.panel import Panel


class Dataset(Options):
    """A source of one long table. Its pydantic fields are its keys under `data`."""

    @abstractmethod
    def read(self, folder: Path, text: Sequence[str] | None) -> pd.DataFrame:
        """The table, with paths taken relative to `folder`.

        A source with no types of its own keeps the columns in `text` exactly as they were typed,
        and every column if `text` is None.
        """

    def read_columns(
        self, folder: Path, text: Sequence[str] | None, needed: Sequence[str]
    ) -> pd.DataFrame:
        """As `read`, but if the table has all the `needed` columns it may leave out the others."""
        return self.read(folder, text)

    def files(self, folder: Path) -> Sequence[Path]:
        """The files that alone decide the table, if any do. While they stay the same, a finished
        run can come from the cache."""
        return ()

    def defaults(self) -> dict[str, Any]:
        """Values for the `data` keys that the spec leaves out."""
        return {}


class Output(Options):
    """Where the forecast is also written. Its pydantic fields are its keys under `output`."""

    def check(self, folder: Path, source: Dataset | None) -> None:
        """Before any fit: raise `InputError` if it cannot be written, or would replace the data."""

    @abstractmethod
    def write(self, forecast: pd.DataFrame, folder: Path) -> str:
        """Write all of it or nothing, with paths relative to `folder`; and say where it went."""

    def deliver(self, forecast: pd.DataFrame, folder: Path, run: Any) -> str:
        """As `write`, which it calls, but also given the `Run` whose fits made the forecast."""
        return self.write(forecast, folder)


Writer = Callable[[pd.DataFrame, Path], None]
"""Writes a table to a file."""

Covariates = Callable[[Any, Panel, Future], tuple[Panel, Future]]
"""Adds known covariates to both, given the value of its key under `data`. It is called once for
all folds, so it must not read the target or past covariates."""


@dataclass(frozen=True)
class Frames:
    """The two functions that convert another library's tables to pandas and back."""

    to_pandas: Callable[[Any], pd.DataFrame]
    like: Callable[[Any], Callable[[pd.DataFrame], Any]]
    """From one of the library's tables, a function that makes others with its columns' types."""
