"""The commands that read data: run, predict, backtest and check."""

import sys
import time
from argparse import Namespace
from dataclasses import replace
from functools import partial
from pathlib import Path
from pkgutil import resolve_name

from manycast.api import forecasting as api
from manycast.api.newer import Sources
from manycast.api.output import check_files, check_output, check_tables, write_output, write_table
from manycast.api.parts import checked, parts_of
from manycast.api.results import Run, Workbench
from manycast.api.stores import store_at
from manycast.api.text import describe_data, describe_notes
from manycast.cli import COLUMN_FLAGS
from manycast.contract.errors import InputError, pluralize
from manycast.contract.hooks import Command
from manycast.contract.keeping import IMPORTED_AT
from manycast.data.sources import LoadedSpec
from manycast.engine.middleware import Context
from manycast.registry.plugins import Registry
from manycast.registry.spec_file import parse_spec, read_yaml

_say = partial(print, flush=True)
SPEC_SUFFIXES = (".yaml", ".yml", ".json")
_EXTRA_OUTPUTS = "series", "paths", "temporal"


def spec_from(options: Namespace, needs_horizon: bool = True) -> LoadedSpec:
    """The spec that a command names, or one for its table, with the flags laid over it."""
    path: Path = options.input
    if path.suffix.lower() in SPEC_SUFFIXES:
        content = read_yaml(path)
    elif options.horizon is None and needs_horizon:
        raise InputError(
            f"{path} is taken for a table, since a spec ends in .yaml. Say how many steps to "
            "forecast with --horizon."
        )
    else:
        content = {"data": {"path": path.name}, "horizon": 1}
    if options.horizon is not None:
        content["horizon"] = options.horizon
    keys = *COLUMN_FLAGS, "time", "target", "as_of"
    flags = {key: one for key in keys if (one := vars(options)[key])}
    if flags and isinstance(content.setdefault("data", {}), dict):
        content["data"] |= flags
    registry = Registry()
    return LoadedSpec(parse_spec(content, registry), path.parent, registry)


def run(options: Namespace) -> None:
    """Backtest, fit, forecast and save; then write the spec's `output`."""
    loaded = spec_from(options)
    store = store_at(options.out, loaded.registry)
    if table := parts_of(loaded):
        _say(f"{api.run_parts(loaded, table, store, True)}\n\n{store.describe()}")
        return
    store.check(loaded.inputs, loaded.spec)
    check_output(loaded)
    context = Context.of(loaded, True, _started())
    if printed := store.restore(context.middleware):
        _say(printed)
        forecast = store.load().tables["forecast"] if loaded.spec.output else None
    else:
        problem = api.open_problem(loaded)
        _say(described := f"{describe_data(problem)}\n")
        finished = api.run_problem(problem, loaded, context)
        del problem
        store.keep(finished.saved(), context.middleware, f"{described}\n{finished}")
        summaries = filter(None, (one.summary() for one in context.middleware))
        _say("\n".join([f"{finished}\n", *summaries]))
        forecast = finished.forecast
    _say(store.describe())
    if forecast is not None and (place := write_output(loaded, forecast)):
        _say(f"The forecast is also in {place}")


def predict(options: Namespace) -> None:
    """Forecast from newer history with a saved run, and write the tables that were asked for."""
    registry = Registry()
    stored = store_at(options.run, registry, "Opening a run").fits().load()
    saved = Run.of(stored, registry, was_opened=True)
    sources = Sources.of(options.data, options.future, registry)
    asked = {"forecast": options.out} | {key: getattr(options, key) for key in _EXTRA_OUTPUTS}
    outputs = {key: Path(path) for key, path in [*asked.items(), *(options.table or ())] if path}
    if (own := sources.loaded) and (table := parts_of(own, saved.spec)):
        if [*outputs] != ["forecast"] or options.future:
            raise InputError(
                "A table in parts takes only --out, a folder. The spec names its `future`."
            )
        (store := store_at(options.out, registry)).check_parts(own.inputs, has_sample=False)
        with checked(table, own, saved.spec) as opened:
            notes = store.save_parts(saved, own, opened, None)
        print(store.describe(), *describe_notes(notes), sep="\n")
        return
    check_tables(outputs.values(), registry, sources.files())
    if options.out is None and not (own and own.spec.output):
        raise InputError("Say where the forecast should go, with --out.")
    if own and options.out is None:
        check_output(own)
    prediction = saved.predict_in_full(sources)
    if absent := [key for key in outputs if not hasattr(getattr(prediction, key, None), "columns")]:
        raise InputError(f"{absent[0]}: this run's `predict` makes no such table.")
    for key, file in outputs.items():
        write_table(getattr(prediction, key), file, registry)
    written = options.out or (own and write_output(own, prediction.forecast))
    series = pluralize(len(prediction.forecast) // (own or saved).spec.horizon, "series")
    print(f"The forecast of {series} is in {written}", *describe_notes(prediction.notes), sep="\n")


def of_plugin(options: Namespace) -> None:
    """Read a plugin's command's input, and hand it over."""
    command: Command = options.command
    if command.takes == "run":
        saved = api.load(options.run)
        bench = saved.on(options.data, options.future, needs_future=command.needs_future)
        read = store_at(options.run, saved.registry).files()
    else:
        bench, read = api.workbench(spec_from(options, needs_horizon=False)), [options.input]
    bench = replace(bench, inputs=[*bench.inputs, *read])
    _check_outputs(command, options, bench)
    resolve_name(command.handler)(bench, options)


def _check_outputs(command: Command, options: Namespace, bench: Workbench) -> None:
    """Refuse the files that a plugin's command is to write, before it starts its work."""
    paths = {key: one for key, one in vars(options).items() if isinstance(one, Path)}
    tables = [paths.pop(key) for key in command.tables if key in paths]
    pages = {key: paths.pop(key) for key in command.pages if key in paths}
    for key, page in pages.items():
        if page.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"--{key}: {page} is a web page, so end its name in .html.")
    inputs = [*bench.inputs, *(path for path in paths.values() if path.is_file())]
    check_tables(tables, bench.registry, inputs)
    check_files(pages.values(), bench.registry, inputs)


def backtest(options: Namespace) -> None:
    """Print the leaderboard alone."""
    context = Context.of(loaded := spec_from(options), True, _started())
    _say(f"{describe_data(problem := api.backtest_problem(loaded))}\n")
    print(api.backtest_run(problem, loaded, context))


def check(options: Namespace) -> None:
    """Print what was read, then raise `InputError` if there were problems."""
    description, report = api.examined(spec_from(options, needs_horizon=False))
    if description:
        _say(description, end="\n\n" if report.problems else "\n")
    report.refuse()


def _started() -> float:
    """When the run began: now, or for the command, when its process first imported manycast."""
    program = Path(sys.argv[0] if sys.argv else "")
    is_command = program.stem == "manycast" or program.parts[-2:] == ("manycast", "__main__.py")
    return IMPORTED_AT if is_command else time.monotonic()
