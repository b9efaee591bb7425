"""The store that keeps a run in a folder on this machine."""

from collections.abc import Callable, Collection, Iterable
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

from manycast import InputError, LocalStore, SavedRun, Spec, Store
from manycast_files.store import layout, run_files
from manycast_files.store.parts import write_parts


class FolderStore(LocalStore):
    """Saves a run whole or not at all, and leaves the user's own files in its folder alone."""

    def check(self, inputs: Collection[Path] = (), spec: Spec | None = None) -> None:
        layout.check_destination(self.path, self.registry, inputs, spec)

    def load(self) -> SavedRun:
        return run_files.load(self.path)

    def replacing(self) -> AbstractContextManager[Path]:
        return layout.replacing_run(self.path)

    def write(self, run: SavedRun, draft: Path) -> None:
        run_files.write(run, draft)

    def files(self) -> list[Path]:
        return layout.own_files(self.path)

    def fits(self) -> Store:
        return replace(self, location=layout.fits_in(self.path))

    def describe(self) -> str:
        sample = layout.fits_in(self.path)
        if sample != self.path:
            lines = [f"The forecast is in the folder {self.path / layout.IN_PARTS['forecast']}"]
            lines += [f"The sample's backtest and report are in {sample}"] * sample.exists()
        else:
            report = self.path / "report.html"
            lines = [f"The forecast is in {self.path / 'forecast.csv'}"]
            lines += [f"The report is in {report}"] * (report in self.files())
        return "\n".join(lines)

    def check_parts(self, inputs: Collection[Path], has_sample: bool) -> None:
        if not has_sample and self.files() and layout.fits_in(self.path).exists():
            raise InputError(
                f"{self.path} holds a run, which the forecast would replace. Choose another."
            )
        self.check(inputs)
        layout.check_room_for_parts(self.path)

    def save_parts(
        self, spec: Spec, sample: SavedRun | None, each: Callable[..., Iterable[Any]]
    ) -> list[str]:
        with self.replacing() as draft:
            if sample:
                self.write(sample, draft / layout.SAMPLE)
            return write_parts(draft, spec, each)
