"""The Python API. `plugins` are modules or objects with hooks, beyond the installed ones."""

import time
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

import pandas as pd

from manycast import storage
from manycast.engine.session import Session
from manycast.registry import Registry
from manycast.results import Run, log
from manycast.spec_file import SpecLike, read_spec
from manycast.text import describe_plan


def run(
    spec: SpecLike,
    data: pd.DataFrame | None = None,
    future: pd.DataFrame | None = None,
    *,
    plugins: Iterable[object] = (),
    progress: bool = True,
) -> Run:
    """Backtest the spec's models, fit on everything and forecast.

    `spec` is a dict or the path of a YAML file. `data` and `future` replace the tables it names.
    """
    start, registry = time.monotonic(), Registry(plugins)
    session = Session.open(*read_spec(spec), registry, data, future, start=start)
    return finish(session, registry, progress)


def finish(session: Session, registry: Registry, progress: bool) -> Run:
    prediction, leaderboard, folds, trained = session.train(progress)
    notes = (*registry.problems, *prediction.notes)
    versions = storage.library_versions()
    return Run(
        prediction.forecast,
        leaderboard,
        folds,
        prediction.series,
        notes,
        trained,
        versions,
        registry,
        prediction.paths,
        prediction.split_scores,
        prediction.temporal,
    )


def backtest(
    spec: SpecLike,
    data: pd.DataFrame | None = None,
    *,
    plugins: Iterable[object] = (),
    progress: bool = True,
) -> pd.DataFrame:
    """The leaderboard alone, which needs no known covariates for the horizon. Notes are logged."""
    start, registry = time.monotonic(), Registry(plugins)
    session = Session.open(*read_spec(spec), registry, data, needs_future=False, start=start)
    leaderboard, notes, _ = session.backtest(progress)
    for note in notes:
        log.warning(note)
    return leaderboard


def check(
    spec: SpecLike,
    data: pd.DataFrame | None = None,
    future: pd.DataFrame | None = None,
    *,
    plugins: Iterable[object] = (),
) -> str:
    """Validate a spec and its data with no fitting, and say in words what was read."""
    return describe_plan(Session.open(*read_spec(spec), Registry(plugins), data, future))


def load(path: str | PathLike[str], *, plugins: Iterable[object] = ()) -> Run:
    """Open a saved run. No code in it is run, and no backend is imported until it predicts."""
    registry = Registry(plugins)
    return Run(**storage.load(Path(path), registry), registry=registry)
