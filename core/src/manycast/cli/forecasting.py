"""The commands that read data: run, predict, backtest and check."""

from argparse import Namespace
from itertools import product
from pathlib import Path

import pandas as pd
from pandas.api.types import is_integer_dtype

from manycast import api, storage
from manycast.data.columns import retyped
from manycast.data.read import read_file
from manycast.engine.session import Session
from manycast.errors import InputError, counted
from manycast.options import configure
from manycast.registry import Registry
from manycast.spec import Spec
from manycast.spec_file import read_yaml
from manycast.text import describe_data, describe_notes, describe_plan, describe_results

SPEC_SUFFIXES = (".yaml", ".yml", ".json")
_EXTRA_OUTPUTS = {"series": "series", "paths": "sample paths", "temporal": "temporal totals"}


def spec_from(options: Namespace) -> tuple[Spec, Path]:
    """The spec that a command names, or one for its table, with the flags laid over it."""
    path: Path = options.input
    if path.suffix.lower() in SPEC_SUFFIXES:
        content = read_yaml(path)
    elif options.horizon is None:
        raise InputError(
            f"{path} is taken for a table, since a spec ends in .yaml. Say how many steps to "
            "forecast with --horizon."
        )
    else:
        content = {"data": {"path": path.name}}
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
    print(f"{finished}\n\nThe forecast is in {options.out / 'forecast.csv'}")


def predict(options: Namespace) -> None:
    saved = api.load(options.run)
    inputs = [path for path in (options.data, options.future) if path]
    asked = {"forecast": options.out} | {key: getattr(options, key) for key in _EXTRA_OUTPUTS}
    outputs = {key: path for key, path in asked.items() if path}
    for key in outputs:
        if getattr(saved, key) is None:
            raise InputError(f"--{key}: this run has no {_EXTRA_OUTPUTS[key]}.")
    taken = [path.resolve() for path in (*inputs, *storage.own_files(options.run))]
    for path in outputs.values():
        saved.registry.entry("writer", path.suffix.lower(), str(path))
        if path.resolve() in taken or path.is_dir():
            raise InputError(f"Writing {path} would replace something in use. Choose another name.")
        taken.append(path.resolve())
    tables = [read_file(path, saved.spec.data, saved.registry, Path()) for path in inputs]
    for table, name in product(tables, saved.spec.data.id or ()):
        if name in table and is_integer_dtype(saved.forecast[name]):
            table[name] = retyped(pd.Index(table[name]), saved.forecast[name].dtype)
    prediction = saved.predict_in_full(*tables)
    for key, path in outputs.items():
        storage.write_table(getattr(prediction, key), path, saved.registry)
    series = counted(len(prediction.forecast) // saved.spec.horizon, "series")
    print(
        f"The forecast of {series} is in {options.out}", *describe_notes(prediction.notes), sep="\n"
    )


def backtest(options: Namespace) -> None:
    session = Session.open(*spec_from(options), Registry(), needs_future=False)
    print(describe_data(session), end="\n\n", flush=True)
    leaderboard, notes, levels = session.backtest(progress=True)
    print(describe_results(session.plan.spec, leaderboard, levels, {}, notes))


def check(options: Namespace) -> None:
    print(describe_plan(Session.open(*spec_from(options), Registry())))
