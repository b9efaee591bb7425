"""The commands that read data: run, backtest and check, and those of plugins."""

import sys
import time
from argparse import Namespace
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from pkgutil import resolve_name

from manycast.api import forecasting as api
from manycast.api.output import check_files, check_output, check_tables, write_output
from manycast.api.parts import parts_of
from manycast.api.results import Run, Workbench
from manycast.api.stores import store_at
from manycast.api.text import describe_data
from manycast.cli import COLUMN_FLAGS
from manycast.contract.console import report
from manycast.contract.errors import InputError
from manycast.contract.hooks import Command
from manycast.contract.keeping import IMPORTED_AT
from manycast.data.sources import LoadedSpec
from manycast.engine.middleware import Context
from manycast.registry.plugins import Registry
from manycast.registry.spec_file import parse_spec, read_yaml

_say = partial(print, flush=True)
SPEC_SUFFIXES = (".yaml", ".yml", ".json")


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
        report(result=(finished := api.run_parts(loaded, table, store, True)), store=store)
        _say(f"{finished}\n\n{store.describe()}")
        return
    store.check(loaded.inputs, loaded.spec)
    check_output(loaded)
    context = Context.of(loaded, True, _started())
    if printed := store.restore(context.middleware):
        _say(printed)
        # Opening it takes time, so it waits until something needs it.
        opened = cache(lambda: Run.of(store.load(), loaded.registry))
        report(result=opened, from_cache=True)
    else:
        report(stage="reading", from_cache=False)
        problem = api.open_problem(loaded)
        _say(described := f"{describe_data(problem)}\n")
        report(stage="fitting")
        finished = api.run_problem(problem, loaded, context)
        del problem
        report(result=finished, stage="saving")
        store.keep(finished.saved(), context.middleware, f"{described}\n{finished}")
        summaries = filter(None, (one.summary() for one in context.middleware))
        _say("\n".join([f"{finished}\n", *summaries]))
    report(store=store, stage="output")
    _say(store.describe())
    if loaded.spec.output:
        finished = opened() if printed else finished
        _say(f"The forecast is also in {write_output(loaded, finished.forecast, finished)}")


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
    report(notes=bench.notes)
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
    report(result=(scored := api.backtest_run(problem, loaded, context)))
    print(scored)


def check(options: Namespace) -> None:
    """Print what was read, then raise `InputError` if there were problems."""
    description, findings = api.examined(spec_from(options, needs_horizon=False))
    if description:
        _say(description, end="\n\n" if findings.problems else "\n")
    findings.refuse()


def _started() -> float:
    """When the run began: now, or for the command, when its process first imported manycast."""
    program = Path(sys.argv[0] if sys.argv else "")
    is_command = program.stem == "manycast" or program.parts[-2:] == ("manycast", "__main__.py")
    return IMPORTED_AT if is_command else time.monotonic()
