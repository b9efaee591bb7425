"""The commands that read data: run, predict, backtest and check."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name

import pandas as pd

from manycast import api, storage
from manycast.engine.memo import Memo
from manycast.engine.session import Session
from manycast.errors import InputError, counted
from manycast.hooks import Command
from manycast.in_parts import finish_in_parts, predict_in_parts
from manycast.options import configure
from manycast.output import check_output, write_output
from manycast.parts import is_in_parts
from manycast.registry import Registry
from manycast.rerun import Rerun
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
    registry, (spec, folder), out = Registry(), spec_from(options), options.out
    if is_in_parts(spec, registry, folder):
        sampled = finish_in_parts(spec, folder, registry, out, progress=True)
        print(f"{sampled}\n\nThe forecast is in the folder {out / 'forecast.parquet'}")
        print(f"The sample's backtest and report are in {out / storage.SAMPLE}")
        return
    storage.check_destination(out, registry, inputs_of(spec, folder))
    check_output(spec, registry, folder)
    memo = Memo.of(spec, registry, folder)
    rerun = Rerun.of(spec, folder, registry, memo)
    if printed := rerun and rerun.restore(out):
        print(f"{printed}\n\nNothing has changed, so the whole run came from the cache.")
        forecast = api.load(out).forecast if spec.output else None
    else:
        forecast = _run_afresh(
            Session.open(spec, folder, registry, memo=memo), registry, folder, out, rerun
        )
    print(f"The forecast is in {out / 'forecast.csv'}", flush=True)
    if "report.html" in [path.name for path in storage.own_files(out)]:
        print(f"The report is in {out / 'report.html'}")
    if forecast is not None and (place := write_output(spec, forecast, registry, folder)):
        print(f"The forecast is also in {place}")


def _run_afresh(
    session: Session, registry: Registry, folder: Path, out: Path, rerun: Rerun | None
) -> pd.DataFrame:
    print(described := describe_data(session), end="\n\n", flush=True)
    finished, memo = api.finish(session, registry, folder, progress=True), session.memo
    del session
    storage.check_destination(out, registry)
    with storage.replacing_run(out) as draft:
        storage.write(finished, draft)
        if rerun:
            rerun.keep(draft, f"{described}\n\n{finished}", registry)
    print(finished, end="\n\n")
    if memo and memo.reused:
        print(f"From the cache: {memo.reused:,} of {memo.asked:,} pieces of work.")
    return finished.forecast


def predict(options: Namespace) -> None:
    options.run = storage.fits_in(options.run)
    saved, sources = api.load(options.run), Sources.of(options.data, options.future)
    own, registry = sources.spec, saved.registry
    if own and is_in_parts(own, registry, sources.folder):
        if not options.out or any(getattr(options, key) for key in ("future", *_EXTRA_OUTPUTS)):
            raise InputError(
                "A table in parts takes only --out, a folder. The spec names its `future`."
            )
        notes = predict_in_parts(saved, own, sources.folder, options.out)
        place = options.out / "forecast.parquet"
        print(f"The forecast is in the folder {place}", *describe_notes(notes), sep="\n")
        return
    outputs = _outputs(options, saved, sources.files)
    if options.out is None and not (own and own.output):
        raise InputError("Say where the forecast should go, with --out.")
    if own and options.out is None:
        check_output(own, registry, sources.folder)
    prediction = saved.predict_in_full(options.data, options.future)
    for key, file in outputs.items():
        storage.write_table(getattr(prediction, key), file, registry)
    written = options.out or (
        own and write_output(own, prediction.forecast, registry, sources.folder)
    )
    series = counted(len(prediction.forecast) // saved.spec.horizon, "series")
    print(f"The forecast of {series} is in {written}", *describe_notes(prediction.notes), sep="\n")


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
    session = api.for_backtest(*spec_from(options), Registry())
    print(describe_data(session), end="\n\n", flush=True)
    leaderboard, notes, levels = session.backtest(progress=True)
    print(describe_results(session.plan.spec, leaderboard, levels, {}, notes))


def check(options: Namespace) -> None:
    description, findings = api.examined(*spec_from(options, needs_horizon=False), Registry())
    if description:
        print(description, end="\n\n" if findings.problems else "\n", flush=True)
    findings.refuse()
