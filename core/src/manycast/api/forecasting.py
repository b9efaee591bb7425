"""The functions of the Python API: `run`, `backtest`, `check`, `read` and `load`."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import pandas as pd

from manycast.api import parts
from manycast.api.output import check_output, write_output
from manycast.api.results import Run, Workbench, log
from manycast.api.stores import Location, SavedRun, store_at
from manycast.api.text import describe_data, describe_plan, describe_reading
from manycast.contract.errors import ManycastError, ValidationReport
from manycast.contract.keeping import keeping
from manycast.contract.sections import Section
from manycast.contract.spec import Spec
from manycast.data.read import examine, read_data
from manycast.engine.base_models import Context
from manycast.engine.installation import library_versions
from manycast.engine.loaded import LoadedSpec, sections_of
from manycast.engine.predict import PredictResult
from manycast.engine.prediction import backtest_tables, prediction_of
from manycast.engine.problem import Problem, check_spec, prepare
from manycast.engine.state import TrainedState
from manycast.engine.train import TrainResult, train
from manycast.registry import Registry
from manycast.registry.frames import like
from manycast.registry.spec_file import SpecLike


@keeping()
def run(
    spec: SpecLike,
    data: object = None,
    future: object = None,
    *,
    plugins: Iterable[object] = (),
    progress: bool = True,
) -> Run:
    """Backtest the spec's models, fit them on all of the history, and forecast.

    `spec` is a dict or the path of a YAML file. `data` and `future` replace the tables that it
    names, and may be pandas, Polars or Arrow tables. The run's tables are of the same kind as
    `data`. `plugins` are modules or objects with hooks, beyond the installed ones.

    >>> sales = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=30), "units": range(30)})
    >>> result = manycast.run({"horizon": 2, "models": {"line": "drift"}}, sales)
    >>> result.forecast[["day", "mean"]]
             day  mean
    0 2024-01-31  30.0
    1 2024-02-01  31.0
    """
    start, loaded = time.monotonic(), LoadedSpec.of(spec, plugins)
    if data is None:
        parts.refuse_parts(loaded)
    context = Context.of(loaded, progress)
    finished = run_problem(open_problem(*loaded, data, future), loaded, context, start)
    result = finished.converted(like(data, loaded.registry))
    try:
        write_output(loaded, finished.forecast)
    except (ManycastError, OSError) as error:
        error.run = result  # type: ignore[union-attr]
        error.add_note("The finished run is this error's `run`.")
        raise
    return result


def open_problem(
    spec: Spec,
    folder: Path,
    registry: Registry,
    table: object = None,
    future: object = None,
    needs_future: bool = True,
) -> Problem:
    """Read and check a spec and its data. Nothing is fitted."""
    # A misspelt option should not wait for a large table to be read.
    spec = check_spec(spec, registry, folder)
    if needs_future:
        check_output(LoadedSpec(spec, folder, registry))
    data = read_data(spec, registry, folder, table, future, needs_future)
    return prepare(spec, data, registry, folder)


def backtested(
    loaded: LoadedSpec,
    start: float,
    table: object = None,
    progress: bool = True,
    say: Callable[[str], object] | None = None,
) -> TrainResult:
    """Backtest a table, or the sample of one in parts. `say` is first told what was read."""
    context = Context.of(loaded, progress)
    sample = parts.sample_of(loaded) if table is None else None
    problem = open_problem(*loaded, sample[0] if sample else table, None, False)
    problem.data.notes[:0] = [parts.sample_note(problem.data.history)] if sample else []
    del sample
    if say:
        say(f"{describe_data(problem)}\n")
    return train(problem, context, start, final_fit=False)


@keeping()
def run_problem(problem: Problem, loaded: LoadedSpec, context: Context, start: float) -> Run:
    """Train, make the tables, and add those of the spec's sections."""
    sections, bench = _checked_sections(problem, loaded)
    result = train(problem, context, start)
    state, forecasts = cast(tuple[TrainedState, PredictResult], result.final)
    prediction = prediction_of(replace(problem, plan=result.plan), state, forecasts, result.notes)
    tables = {key: one for key, one in vars(prediction).items() if isinstance(one, pd.DataFrame)}
    tables |= backtest_tables(problem, result)
    del result, forecasts
    notes = (*loaded.registry.problems, *prediction.notes)
    finished = Run.of(SavedRun(tables, notes, state, library_versions()), loaded.registry)
    for key, section in sections.items():
        table, more = section.results(replace(bench, spec=state.spec, run=finished))
        added = {**finished.sections, key: table}
        finished = replace(finished, sections=added, notes=(*finished.notes, *more))
    return finished


def _checked_sections(
    problem: Problem, loaded: LoadedSpec
) -> tuple[Mapping[str, Section[Any]], Workbench]:
    bench = Workbench(problem.plan.spec, problem.data, loaded.registry, folder=loaded.folder)
    sections = sections_of(problem.plan.spec, loaded.registry)
    for key, section in sections.items():
        if not key.isidentifier() or key in {*dir(Run), *Run.__annotations__}:
            raise ManycastError(f"A plugin announces the section {key!r}, which a run cannot hold.")
        section.check(bench)
    return sections, bench


def read(
    spec: SpecLike, data: object = None, future: object = None, *, plugins: Iterable[object] = ()
) -> Workbench:
    """Read a spec's data as a run would, and fit nothing.

    The known covariates need not cover the horizon.

    >>> sales = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=30), "units": range(30)})
    >>> history = manycast.read({"horizon": 2}, sales).history
    >>> history.calendar.describe(), history.last(3).tolist()
    ('daily', [[27.0, 28.0, 29.0]])
    """
    return workbench(LoadedSpec.of(spec, plugins), data, future)


def workbench(loaded: LoadedSpec, table: object = None, future: object = None) -> Workbench:
    """Do the work of `read`, for a spec that is already loaded."""
    spec, folder, registry = loaded
    if table is None:
        parts.refuse_parts(loaded)
    data = read_data(spec, registry, folder, table, future, needs_future=False)
    spec = spec.model_copy(update={"data": data.spec})
    return Workbench(spec, data, registry, None, folder, loaded.inputs)


@keeping()
def backtest(
    spec: SpecLike, data: object = None, *, plugins: Iterable[object] = (), progress: bool = True
) -> pd.DataFrame:
    """Cross-validate the spec's models, and return the leaderboard: a row per model, best first.

    Nothing is forecast, so the known covariates need not cover the horizon. Notes are logged.

    >>> sales = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=30), "units": range(30)})
    >>> manycast.backtest({"horizon": 2, "models": {"last": "naive"}}, sales)[["model", "mae"]]
                model  mae
    0            last  1.5
    1  seasonal_naive  7.0
    """
    start, loaded = time.monotonic(), LoadedSpec.of(spec, plugins)
    result = backtested(loaded, start, data, progress)
    for note in result.notes:
        log.warning(note)
    convert = like(data, loaded.registry)
    return convert(result.leaderboard) if convert else result.leaderboard


def check(
    spec: SpecLike, data: object = None, future: object = None, *, plugins: Iterable[object] = ()
) -> str:
    """Validate a spec and its data with no fitting, and say in words what was read.

    It raises `InputError` with a list of every problem that it found.

    >>> sales = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=30), "units": range(30)})
    >>> manycast.check({"horizon": 2, "models": {"last": "naive"}}, sales).splitlines()[0]
    '1 series, daily, 2024-01-01 to 2024-01-30; season 7 and 365; horizon 2.'
    """
    description, report = examined(LoadedSpec.of(spec, plugins), data, future)
    report.refuse()
    return description


@keeping()
def examined(
    loaded: LoadedSpec, table: object = None, future: object = None
) -> tuple[str, ValidationReport]:
    """Describe as much as could be read, and collect every problem of the spec and its data."""
    spec, folder, registry = loaded
    sample = parts.sample_of(loaded) if table is None else None
    found = examine(spec, registry, folder, *(sample or (table, future)))
    data, report = found.data, found.report
    if sample and data:
        data.notes.insert(0, parts.sample_note(data.history))
    with report.collecting():
        spec = check_spec(spec, registry, folder)
    with report.collecting():
        check_output(LoadedSpec(spec, folder, registry))
    if data and not report.problems:
        with report.collecting():
            problem = prepare(spec, data, registry, folder)
            _checked_sections(problem, loaded)
            return describe_plan(problem), report
    return describe_reading(data, spec.horizon) if data else "", report


def load(path: Location, *, plugins: Iterable[object] = ()) -> Run:
    """Open a saved run. No code in it is run, and no backend is imported until it predicts.

    >>> import tempfile
    >>> sales = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=30), "units": range(30)})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     manycast.run({"horizon": 2, "models": {"line": "drift"}}, sales).save(folder)
    ...     manycast.load(folder).forecast["mean"].tolist()
    [30.0, 31.0]
    """
    registry = Registry(plugins)
    return Run.of(store_at(path, registry, "Opening a run").load(), registry, was_opened=True)
