"""The store that keeps a run in a folder on this machine."""

from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from manycast import (
    InputError,
    LoadedSpec,
    Middleware,
    Panel,
    Parts,
    Run,
    SavedRun,
    Spec,
    Store,
    as_path,
)
from manycast_files.store import layout, run_files
from manycast_files.store.forecaster import PartForecaster
from manycast_files.store.parts import write_parts


class FolderStore(Store):
    """Saves a run whole or not at all, and leaves the user's own files in its folder alone."""

    @property
    def path(self) -> Path:
        return as_path(self.location)

    def check(self, inputs: Collection[Path] = (), spec: Spec | None = None) -> None:
        layout.check_destination(self.path, self.registry, inputs, spec)

    def load(self) -> SavedRun:
        return run_files.load(self.path)

    def save(self, run: SavedRun) -> None:
        self.keep(run, (), "")

    def keep(self, run: SavedRun, middleware: Sequence[Middleware], printed: str) -> None:
        with self.replacing() as draft:
            run_files.write(run, draft)
            for one in middleware:
                one.keep(draft, printed)

    def restore(self, middleware: Sequence[Middleware]) -> str | None:
        return next(filter(None, (one.restore(self.replacing) for one in middleware)), None)

    def replacing(self) -> AbstractContextManager[Path]:
        """Yield an empty local folder, whose files then take the place of the run's."""
        return layout.replacing_run(self.path)

    def files(self) -> list[Path]:
        return layout.own_files(self.path)

    def fits(self) -> Store:
        return replace(self, location=layout.fits_in(self.path))

    def describe(self) -> str:
        sample = layout.fits_in(self.path)
        if sample == self.path:
            return self._describe_whole()
        lines = [f"The forecast is in the folder {self.path / layout.IN_PARTS['forecast']}"]
        lines += [f"The sample's backtest and report are in {sample}"] * sample.exists()
        return "\n".join(lines)

    def _describe_whole(self) -> str:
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
        self, run: Run, loaded: LoadedSpec, parts: Parts, sample: Panel | None
    ) -> list[str]:
        with layout.replacing_run(self.path) as draft:
            if sample:
                run_files.write(run.saved(), draft / layout.SAMPLE)
            return write_parts(draft, parts, PartForecaster.of(run, loaded, parts, sample))
