"""The Python API: `run`, `run_in_parts`, `backtest`, `check`, `read` and `load`."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any, cast

import pandas as pd

from manycast.api import parts
from manycast.api.keywords import arguments
from manycast.api.output import check_output, write_output
from manycast.api.results import Run, Workbench, log
from manycast.api.stores import Location, SavedRun, Store, store_at
from manycast.api.text import describe_plan, describe_reading
from manycast.contract.console import report
from manycast.contract.errors import ManycastError, ValidationReport
from manycast.contract.keeping import keeping
from manycast.data.read import examine, read_data
from manycast.data.sources import LoadedSpec, sections_of
from manycast.data.table import like
from manycast.engine.fitting import TrainedState
from manycast.engine.middleware import Context
from manycast.engine.predict import PredictResult
from manycast.engine.prediction import backtest_tables, prediction_of
from manycast.engine.problem import Problem, check_spec, prepare
from manycast.engine.train import train
from manycast.registry.plugins import Registry, library_versions
from manycast.registry.spec_file import SpecLike


@keeping()
def run(
    spec: object = None,
    data: object = None,
    future: object = None,
    *,
    plugins: Iterable[object] = (),
    progress: bool = True,
    **keys: Any,
) -> Run:
    """Backtest the spec's models, fit them on all of the history, and forecast.

    `spec` is a dict or the path of a YAML file; or, with no spec, the table itself. `keys` are keys
    of the spec or of its `data`, and take the place of its own. `data` and `future` replace the
    tables that it names. A table is a path, a pandas frame or series, or a Polars or Arrow table,
    and the run's tables are of its kind. `plugins` are modules or objects with hooks, beyond the
    installed ones.

    >>> sales = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=30), "units": range(30)})
    >>> result = manycast.run(sales, horizon=2, models={"line": "drift"})
    >>> result.forecast[["day", "mean"]]
             day  mean
    0 2024-01-31  30.0
    1 2024-02-01  31.0
    """
    loaded, data, future = arguments(spec, data, future, plugins, keys)
    if data is None:
        parts.refuse_parts(loaded)
    context = Context.of(loaded, progress)
    check_output(loaded)

    def work() -> Run:
        return run_problem(open_problem(loaded, data, future), loaded, context)

    for one in reversed(context.middleware):
        work = partial(one.run, (data, future), work)
    finished = work()
    result = finished.converted(like(data, loaded.registry))
    try:
        write_output(loaded, finished.forecast, finished)
    except (ManycastError, OSError) as error:
        error.run = result  # type: ignore[union-attr]
        error.add_note("The finished run is this error's `run`.")
        raise
    return result


def open_problem(
    loaded: LoadedSpec, table: object = None, future: object = None, needs_future: bool = True
) -> Problem:
    """Read and check a spec and its data. Nothing is fitted."""
    # A misspelt option should not wait for a large table to be read.
    return prepare(loaded := check_spec(loaded), read_data(loaded, table, future, needs_future))


def backtest_run(problem: Problem, loaded: LoadedSpec, context: Context) -> Run:
    """Backtest alone. The run has scores, weights and notes, but no forecast and no fits."""
    bench = _checked_sections(problem, loaded, at_predict=True)
    result = train(problem, context, final_fit=False)
    state = TrainedState(result.plan.spec, bench.history.calendar, frozenset(), {}, result.saved)
    saved = SavedRun(backtest_tables(problem, result), result.notes, state, {})
    return _with_backtests(Run.of(saved, loaded.registry), bench)


def backtest_problem(loaded: LoadedSpec, table: object = None) -> Problem:
    """Read a table to backtest, or the sample of one in parts."""
    sample = parts.sample_of(loaded) if table is None else None
    problem = open_problem(loaded, sample[0] if sample else table, None, False)
    problem.data.notes[:0] = [parts.sample_note(problem.data.history)] if sample else []
    return problem


@keeping()
def run_problem(problem: Problem, loaded: LoadedSpec, context: Context) -> Run:
    """Train, make the tables, and add those of the spec's sections."""
    bench = _checked_sections(problem, loaded)
    result = train(problem, context)
    state, forecasts = cast(tuple[TrainedState, PredictResult], result.final)
    prediction = prediction_of(replace(problem, plan=result.plan), state, forecasts, result.notes)
    tables = {key: one for key, one in vars(prediction).items() if isinstance(one, pd.DataFrame)}
    tables |= backtest_tables(problem, result)
    del result, forecasts
    state = replace(state, spec=state.spec.model_copy(update=bench.spec.sections))
    notes, bench = (*loaded.registry.problems, *prediction.notes), replace(bench, spec=state.spec)
    run = Run.of(SavedRun(tables, notes, state, library_versions()), loaded.registry)
    return bench.with_sections(_with_backtests(run, bench), sections_of(bench.spec, run.registry))


def _with_backtests(run: Run, bench: Workbench) -> Run:
    for key, section in sections_of(bench.spec, bench.registry).items():
        if scored := section.backtest(replace(bench, run=run)):
            run = run.with_table(f"{key}_backtest", *scored)
    return run


def _checked_sections(problem: Problem, loaded: LoadedSpec, at_predict: bool = False) -> Workbench:
    """A workbench whose spec has the sections as a saved run keeps them."""
    bench = Workbench(problem.plan.spec, problem.data, loaded.registry, folder=loaded.folder)
    for key, section in sections_of(bench.spec, loaded.registry, at_predict).items():
        if not key.isidentifier() or key in {*dir(Run), *Run.__annotations__}:
            raise ManycastError(f"A plugin announces the section {key!r}, which a run cannot hold.")
        if (kept := section.check(bench)) is not None:
            bench = replace(bench, spec=bench.spec.model_copy(update={key: kept}))
    return bench


@keeping()
def run_in_parts(
    spec: SpecLike, out: Location, *, plugins: Iterable[object] = (), progress: bool = True
) -> Run:
    """Forecast a table that is too large for one process, and save it in the folder `out`.

    The run that is returned is that of the sample on which the models were chosen and fitted.
    """
    loaded = LoadedSpec.of(spec, plugins)
    return run_parts(loaded, parts.parts_of(loaded), store_at(out, loaded.registry), progress)


def run_parts(
    loaded: LoadedSpec, table: parts.Unopened | None, store: Store, progress: bool
) -> Run:
    """Fit on a table's sample, and have the store forecast and save every part."""
    store.check_parts(loaded.inputs, has_sample=True)
    with parts.checked_parts(table, loaded) as opened:
        problem = open_problem(loaded, *opened.sample())
        problem.data.notes.insert(0, size := parts.sample_note(problem.data.history))
        sampled = run_problem(problem, loaded, Context.of(loaded, progress))
        notes = store.save_parts(sampled, loaded, opened, problem.data.history)
    of_sample = (note if note == size else f"In the sample: {note}" for note in sampled.notes)
    return replace(sampled, notes=(*of_sample, *notes))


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
    return workbench(*arguments(spec, data, future, plugins, {}))


def workbench(loaded: LoadedSpec, table: object = None, future: object = None) -> Workbench:
    """Do the work of `read`, for a spec that is already loaded."""
    if table is None:
        parts.refuse_parts(loaded)
    data = read_data(loaded, table, future, needs_future=False)
    spec = loaded.spec.model_copy(update={"data": data.spec})
    return Workbench(spec, data, loaded.registry, None, loaded.folder, loaded.inputs)


@keeping()
def backtest(
    spec: object = None,
    data: object = None,
    *,
    plugins: Iterable[object] = (),
    progress: bool = True,
    **keys: Any,
) -> pd.DataFrame:
    """Cross-validate the spec's models, and return the leaderboard: a row per model, best first.

    It takes what `run` takes. Nothing is forecast, so the known covariates need not cover the
    horizon. Notes are logged.

    >>> sales = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=30), "units": range(30)})
    >>> manycast.backtest({"horizon": 2, "models": {"last": "naive"}}, sales)[["model", "mae"]]
                model  mae
    0            last  1.5
    1  seasonal_naive  7.0
    """
    loaded, data, _ = arguments(spec, data, None, plugins, keys)
    context = Context.of(loaded, progress)
    result = backtest_run(backtest_problem(loaded, data), loaded, context)
    for note in result.notes:
        log.warning(note)
    convert = like(data, loaded.registry)
    return convert(result.leaderboard) if convert else result.leaderboard


def check(
    spec: object = None,
    data: object = None,
    future: object = None,
    *,
    plugins: Iterable[object] = (),
    **keys: Any,
) -> str:
    """Validate a spec and its data with no fitting, and say in words what was read.

    It takes what `run` takes, and raises `InputError` with a list of every problem that it found.

    >>> sales = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=30), "units": range(30)})
    >>> manycast.check({"horizon": 2, "models": {"last": "naive"}}, sales).splitlines()[0]
    '1 series, daily, 2024-01-01 to 2024-01-30; season 7 and 365; horizon 2.'
    """
    description, findings = examined(*arguments(spec, data, future, plugins, keys))
    findings.refuse()
    return description


@keeping()
def examined(
    loaded: LoadedSpec, table: object = None, future: object = None
) -> tuple[str, ValidationReport]:
    """Describe as much as could be read, and collect every problem of the spec and its data."""
    sample = parts.sample_of(loaded) if table is None else None
    found = examine(loaded, *(sample or (table, future)))
    data, findings = found.data, found.report
    if sample and data:
        data.notes.insert(0, parts.sample_note(data.history))
    with findings.collecting():
        loaded = check_spec(loaded)
    with findings.collecting():
        check_output(loaded)
    if data and not findings.problems:
        with findings.collecting():
            problem = prepare(loaded, data)
            _checked_sections(problem, loaded)
            report(notes=problem.data.notes)
            return describe_plan(problem), findings
    report(notes=data.notes if data else ())
    return describe_reading(data, loaded.spec.horizon) if data else "", findings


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
