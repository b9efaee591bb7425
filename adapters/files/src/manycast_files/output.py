"""The spec's `output`, as a file."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal

import pandas as pd

from manycast import (
    Dataset,
    InputError,
    Output,
    Registry,
    Run,
    as_path,
    check_writable,
    replacing_file,
    writer_of,
)
from manycast_files import history
from manycast_files.stamps import Stamped


class FileOutput(Output):
    """A CSV, Parquet or Excel file."""

    path: str
    """The file, as a URL or relative to the spec."""
    stamp: bool = False
    """Whether to add the columns `origin`, the last time that the forecast saw, and `run`."""
    mode: Literal["replace", "history"] = "replace"
    """With `history`, the forecast is stamped and added to the file. It replaces only the rows
    that have the same series and origin."""

    def check(self, folder: Path, source: Dataset | None) -> None:
        path, _ = self._checked(folder)
        if self.mode == "history":
            history.check_history(path)

    def write(self, forecast: pd.DataFrame, folder: Path) -> str:
        if self.mode == "history":
            raise InputError("output.mode: a history needs the forecast's run, so use `deliver`.")
        # The user may have saved something there during the fitting.
        path, write = self._checked(folder)
        with replacing_file(path) as draft:
            write(forecast, draft)
        return str(path)

    def deliver(self, forecast: pd.DataFrame, folder: Path, run: Run) -> str:
        if self.mode == "replace":
            return self.write(Stamped.of(forecast, run).table if self.stamp else forecast, folder)
        path, _ = self._checked(folder)
        history.add_to_history(Stamped.of(forecast, run), path)
        return str(path)

    def _checked(self, folder: Path) -> tuple[Path, Callable[[pd.DataFrame, Path], None]]:
        """Return the file and its writer, or refuse a file that cannot be written."""
        path, registry = as_path(self.path, folder), Registry()
        suffixes = history.SUFFIXES if self.mode == "history" else registry.entries("writer")
        if path.suffix.lower() not in suffixes or path.is_dir():
            raise InputError(
                f"output.path: name a file that ends in {', '.join(suffixes)}; got {self.path!r}."
            )
        check_writable(path)
        return path, writer_of(path, registry)
