"""The commands that read data: run, predict, backtest and check."""

from argparse import Namespace
from pathlib import Path

import pandas as pd
from pandas.api.types import is_integer_dtype

from manycast import api, storage
from manycast.data.columns import retyped
from manycast.data.read import open_source, read_file, text_columns
from manycast.engine.session import Session
from manycast.errors import InputError, counted
from manycast.options import configure
from manycast.output import check_output, write_output
from manycast.registry import Registry
from manycast.results import Run
from manycast.spec import Spec
from manycast.spec_file import read_spec, read_yaml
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
    storage.check_destination(options.out, registry)
    session = Session.open(spec, folder, registry)
    print(describe_data(session), end="\n\n", flush=True)
    finished = api.finish(session, registry, progress=True)
    finished.save(options.out)
    print(f"{finished}\n\nThe forecast is in {options.out / 'forecast.csv'}", flush=True)
    if place := write_output(spec, finished.forecast, registry, folder):
        print(f"It is also in {place}")


def predict(options: Namespace) -> None:
    """A saved run may be a stranger's, so only the user's own spec names a source or an output."""
    saved = api.load(options.run)
    data, registry, path = saved.spec.data, saved.registry, options.data
    own = read_spec(path)[0] if path.suffix.lower() in (".yaml", ".yml") else None
    plan = options.future or (own and own.data.future and path.parent / own.data.future)
    inputs = [path, plan, own and own.data.path and path.parent / own.data.path]
    outputs = _outputs(options, saved, [one for one in inputs if one])
    if options.out is None and not (own and own.output):
        raise InputError("Say where the forecast should go, with --out.")
    if own and options.out is None:
        check_output(own, registry, path.parent)

    if own:
        table = open_source(own.data, registry).read(path.parent, text_columns(data))
        data = data.model_copy(update=own.data.model_extra)
    else:
        table = read_file(path, data, registry, Path())
    future = read_file(plan, data, registry, Path(), is_future=True) if plan else None
    tables = (_with_ids_as_saved(one, saved) for one in (table, future))
    prediction = saved.predict_in_full(*tables)
    for key, file in outputs.items():
        storage.write_table(getattr(prediction, key), file, registry)
    place = options.out or (own and write_output(own, prediction.forecast, registry, path.parent))
    series = counted(len(prediction.forecast) // saved.spec.horizon, "series")
    print(f"The forecast of {series} is in {place}", *describe_notes(prediction.notes), sep="\n")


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


def _with_ids_as_saved(table: pd.DataFrame | None, saved: Run) -> pd.DataFrame | None:
    """A text file's ids as whole numbers, where the run's were."""
    for name in saved.spec.data.id or ():
        if table is not None and name in table and is_integer_dtype(saved.forecast[name]):
            table[name] = retyped(pd.Index(table[name].astype(object)), saved.forecast[name].dtype)
    return table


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
