"""The commands that read data: run, predict, backtest and check."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name

from manycast import api, storage
from manycast.engine.session import Session
from manycast.errors import InputError, counted
from manycast.hooks import Command
from manycast.options import configure
from manycast.output import check_output, write_output
from manycast.registry import Registry
from manycast.results import Run
from manycast.sections import inputs_of
from manycast.sources import Sources
from manycast.spec import Spec
from manycast.spec_file import read_yaml
from manycast.text import describe_data, describe_notes, describe_results

SPEC_SUFFIXES = (".yaml", ".yml", ".json")
_EXTRA_OUTPUTS = {"series": "series", "paths": "sample paths", "temporal": "temporal totals"}


def spec_from(options: Namespace, needs_horizon: bool = True) -> tuple[Spec, Path]:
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
    flags = {key: value for key in ("id", "time", "target") if (value := getattr(options, key))}
    if flags and isinstance(content.setdefault("data", {}), dict):
        content["data"] |= flags
    return configure(Spec, content), path.parent


def run(options: Namespace) -> None:
    registry, (spec, folder) = Registry(), spec_from(options)
    storage.check_destination(options.out, registry, inputs_of(spec, folder))
    session = Session.open(spec, folder, registry)
    print(describe_data(session), end="\n\n", flush=True)
    finished = api.finish(session, registry, folder, progress=True)
    finished.save(options.out)
    print(f"{finished}\n\nThe forecast is in {options.out / 'forecast.csv'}", flush=True)
    if "report.html" in [path.name for path in storage.own_files(options.out)]:
        print(f"The report is in {options.out / 'report.html'}")
    if place := write_output(spec, finished.forecast, registry, folder):
        print(f"The forecast is also in {place}")


def predict(options: Namespace) -> None:
    saved, sources = api.load(options.run), Sources.of(options.data, options.future)
    own, registry = sources.spec, saved.registry
    outputs = _outputs(options, saved, sources.files)
    if options.out is None and not (own and own.output):
        raise InputError("Say where the forecast should go, with --out.")
    if own and options.out is None:
        check_output(own, registry, sources.folder)
    prediction = saved.predict_in_full(options.data, options.future)
    for key, file in outputs.items():
        storage.write_table(getattr(prediction, key), file, registry)
    place = options.out or (
        own and write_output(own, prediction.forecast, registry, sources.folder)
    )
    series = counted(len(prediction.forecast) // saved.spec.horizon, "series")
    print(f"The forecast of {series} is in {place}", *describe_notes(prediction.notes), sep="\n")


def of_plugin(options: Namespace) -> None:
    """Read a plugin's command's input, and hand it over."""
    command: Command = options.command
    if command.takes == "nothing":
        resolve_name(command.handler)(options)
        return
    if command.takes == "run":
        saved = api.load(options.run)
        bench = saved.on(options.data, options.future, needs_future=command.needs_future)
        bench = replace(bench, inputs=[*bench.inputs, *storage.own_files(options.run)])
    else:
        bench = api.workbench(*spec_from(options, needs_horizon=False), Registry())
        bench = replace(bench, inputs=[*bench.inputs, options.input])
    resolve_name(command.handler)(bench, options)


def _outputs(options: Namespace, saved: Run, inputs: list[Path]) -> dict[str, Path]:
    """The files to write, by the table that each gets."""
    asked = {"forecast": options.out} | {key: getattr(options, key) for key in _EXTRA_OUTPUTS}
    outputs = {key: path for key, path in asked.items() if path}
    taken = [path.resolve() for path in (*inputs, *storage.own_files(options.run))]
    for key, path in outputs.items():
        if getattr(saved, key) is None:
            raise InputError(f"--{key}: this run has no {_EXTRA_OUTPUTS[key]}.")
        saved.registry.entry("writer", path.suffix.lower(), str(path))
        if path.resolve() in taken or path.is_dir():
            raise InputError(f"Writing {path} would replace something in use. Choose another name.")
        taken.append(path.resolve())
    return outputs


def backtest(options: Namespace) -> None:
    session = Session.open(*spec_from(options), Registry(), needs_future=False)
    print(describe_data(session), end="\n\n", flush=True)
    leaderboard, notes, levels = session.backtest(progress=True)
    print(describe_results(session.plan.spec, leaderboard, levels, {}, notes))


def check(options: Namespace) -> None:
    description, findings = api.examined(*spec_from(options, needs_horizon=False), Registry())
    if description:
        print(description, end="\n\n" if findings.problems else "\n", flush=True)
    findings.refuse()
