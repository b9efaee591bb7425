"""The Python API. `plugins` are modules or objects with hooks, beyond the installed ones."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from manycast import parts, storage
from manycast.data.findings import Findings
from manycast.data.read import examine, read_data
from manycast.engine.deadline import started
from manycast.engine.memo import Memo
from manycast.engine.session import Session, checked
from manycast.errors import ManycastError
from manycast.fingerprints import library_versions
from manycast.frames import like
from manycast.keeping import keeping
from manycast.output import check_output, write_output
from manycast.registry import Registry
from manycast.results import Run, log
from manycast.sections import Section, inputs_of, sections_of
from manycast.spec import Spec
from manycast.spec_file import SpecLike, read_spec
from manycast.text import describe_plan, describe_reading
from manycast.workbench import Workbench


@keeping()
def run(
    spec: SpecLike,
    data: object = None,
    future: object = None,
    *,
    plugins: Iterable[object] = (),
    progress: bool = True,
) -> Run:
    """Backtest the spec's models, fit on everything and forecast.

    `spec` is a dict or the path of a YAML file. `data` and `future` replace the tables it names:
    pandas, Polars or Arrow. The run's tables are of the same kind as `data`.
    """
    start, registry, (spec, folder) = time.monotonic(), Registry(plugins), read_spec(spec)
    if data is None:
        parts.refuse_parts(spec, registry, folder)
    memo = Memo.of(spec, registry, folder)
    session = Session.open(spec, folder, registry, data, future, start=start, memo=memo)
    finished = finish(session, registry, folder, progress)
    result = finished.converted(like(data, registry))
    try:
        write_output(spec, finished.forecast, registry, folder)
    except (ManycastError, OSError) as error:
        error.run = result  # type: ignore[union-attr]
        error.add_note("The finished run is this error's `run`.")
        raise
    return result


def for_backtest(
    spec: Spec, folder: Path, registry: Registry, table: object = None, start: float | None = None
) -> Session:
    sample = parts.sample_of(spec, folder, registry) if table is None else None
    table, memo = sample[0] if sample else table, Memo.of(spec, registry, folder)
    session = Session.open(spec, folder, registry, table, None, False, start, memo)
    session.data.notes[:0] = [parts.sample_note(session.data.history)] if sample else []
    return session


@keeping()
def finish(session: Session, registry: Registry, folder: Path, progress: bool) -> Run:
    sections, bench = _checked_sections(session, registry, folder)
    prediction, leaderboard, folds, trained = session.train(progress)
    finished = Run(
        prediction.forecast,
        leaderboard,
        folds,
        prediction.series,
        (*registry.problems, *prediction.notes),
        trained,
        library_versions(),
        registry,
        prediction.paths,
        prediction.split_scores,
        prediction.temporal,
        session.recent_history(),
    )
    for key, section in sections.items():
        table, notes = section.results(replace(bench, spec=trained.spec, run=finished))
        added: dict[str, Any] = {key: table, "notes": (*finished.notes, *notes)}
        finished = replace(finished, **added)
    return finished


def _checked_sections(
    session: Session, registry: Registry, folder: Path
) -> tuple[Mapping[str, Section], Workbench]:
    bench = Workbench(session.plan.spec, session.data, registry, folder=folder)
    sections = sections_of(session.plan.spec, registry)
    for section in sections.values():
        section.check(bench)
    return sections, bench


def read(
    spec: SpecLike, data: object = None, future: object = None, *, plugins: Iterable[object] = ()
) -> Workbench:
    """A spec's data as manycast reads it. Nothing is fitted; the horizon needs no covariates."""
    return workbench(*read_spec(spec), Registry(plugins), data, future)


def workbench(
    spec: Spec, folder: Path, registry: Registry, table: object = None, future: object = None
) -> Workbench:
    if table is None:
        parts.refuse_parts(spec, registry, folder)
    data = read_data(spec, registry, folder, table, future, needs_future=False)
    inputs = inputs_of(spec, folder)
    return Workbench(
        spec.model_copy(update={"data": data.spec}), data, registry, None, folder, inputs
    )


@keeping()
def backtest(
    spec: SpecLike,
    data: object = None,
    *,
    plugins: Iterable[object] = (),
    progress: bool = True,
) -> pd.DataFrame:
    """The leaderboard alone, which needs no known covariates for the horizon. Notes are logged."""
    start, registry = time.monotonic(), Registry(plugins)
    session = for_backtest(*read_spec(spec), registry, data, start)
    leaderboard, notes, _ = session.backtest(progress)
    for note in notes:
        log.warning(note)
    convert = like(data, registry)
    return convert(leaderboard) if convert else leaderboard


def check(
    spec: SpecLike, data: object = None, future: object = None, *, plugins: Iterable[object] = ()
) -> str:
    """Validate a spec and its data with no fitting, and say in words what was read."""
    description, findings = examined(*read_spec(spec), Registry(plugins), data, future)
    findings.refuse()
    return description


@keeping()
def examined(
    spec: Spec, folder: Path, registry: Registry, table: object = None, future: object = None
) -> tuple[str, Findings]:
    """As much as could be read, in words; and every problem of the spec and of its data."""
    sample = parts.sample_of(spec, folder, registry) if table is None else None
    data, findings = examine(spec, registry, folder, *(sample or (table, future)), True)
    if sample and data:
        data.notes.insert(0, parts.sample_note(data.history))
    with findings.collecting():
        spec = checked(spec, registry, folder)
    with findings.collecting():
        check_output(spec, registry, folder)
    if data and not findings.problems:
        with findings.collecting():
            session = Session.of(spec, data, folder, registry, started())
            _checked_sections(session, registry, folder)
            return describe_plan(session), findings
    return describe_reading(data, spec.horizon) if data else "", findings


def load(path: str | PathLike[str], *, plugins: Iterable[object] = ()) -> Run:
    """Open a saved run. No code in it is run, and no backend is imported until it predicts."""
    registry = Registry(plugins)
    return Run(**storage.load(Path(path), registry), registry=registry, was_opened=True)
