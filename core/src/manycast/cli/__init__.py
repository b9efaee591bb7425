"""The command line. Each command imports what it needs when it runs, so that help is instant."""

import argparse
import gc
import os
import sys
from collections.abc import Sequence
from functools import partial
from importlib.metadata import version
from io import TextIOWrapper
from pathlib import Path
from pkgutil import resolve_name

from manycast.contract.errors import InputError, ManycastError
from manycast.contract.keeping import keeping
from manycast.contract.paths import refuse_url
from manycast.registry.plugins import Registry

_COMMANDS = "manycast.cli.forecasting"
_INPUTS = {"spec": ("SPEC|TABLE", "a YAML spec, or a table"), "table": ("TABLE", "a table")}
COLUMN_FLAGS = {"id": "what tells series apart", "known": "covariates known in advance"}
COLUMN_FLAGS |= {"past": "covariates known to date", "static": "covariates fixed for a series"}
_OUT_OF_MEMORY = (
    "ran out of memory. Allow it more, or use fewer workers, as in `executor: {workers: 1}`. "
    "`executor: dask` forecasts a large Parquet table in parts."
)


def main(arguments: Sequence[str] | None = None) -> int:
    """Exit with 0 when done, 2 when the user's input is wrong, and 1 for anything else."""
    # OpenMP threads that spin while they wait stall a fit whenever another program takes a core.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        registry, words = Registry(), sys.argv[1:] if arguments is None else arguments
        if words and words[0] in registry.names("command"):
            registry.entry("command", words[0], words[0])  # Names its plugin, if that is absent.
        options = _parser(registry).parse_args(words)
        for path in (one for one in vars(options).values() if isinstance(one, Path)):
            refuse_url(path)
        with keeping(as_owner=True):
            resolve_name(options.handler)(options)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has left. Python would complain of it again on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (ManycastError, OSError) as error:
        print(f"manycast: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except MemoryError:
        print(f"manycast: {_OUT_OF_MEMORY}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("manycast: interrupted.", file=sys.stderr)
        return 1
    if arguments is None:
        # On its way out, Python would spend a tenth of a short run looking for garbage.
        gc.freeze()
    return 0


def _parser(registry: Registry) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="manycast", description="One spec in, a backtested and blended forecast out."
    )
    parser.add_argument("--version", action="version", version=version("manycast-core"))
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, summary: str, **defaults: object) -> argparse.ArgumentParser:
        sentence = f"{summary[0].upper()}{summary[1:]}."
        sub = commands.add_parser(name, help=summary, description=sentence)
        sub.set_defaults(**{"handler": f"{_COMMANDS}:{name}"} | defaults)
        return sub

    def takes_input(sub: argparse.ArgumentParser, kind: str = "spec") -> None:
        name, meaning = _INPUTS[kind]
        sub.add_argument("input", metavar=name, type=Path, help=meaning)
        sub.add_argument("--horizon", type=int, metavar="N", help="how many steps to forecast")
        column = partial(sub.add_argument, metavar="COLUMN")
        for key, meaning in COLUMN_FLAGS.items():
            column(f"--{key}", nargs="+", action="extend", help=meaning)
        column("--time", action="append", help="the column of dates; again for a time of day")
        column("--target", help="the column to forecast")
        sub.add_argument("--as-of", metavar="TIME", help="an earlier time to forecast from")

    def location(text: str) -> str | Path:
        return text if registry.scheme_of(text) else Path(text)

    def takes_run(sub: argparse.ArgumentParser) -> None:
        sub.add_argument("run", metavar="RUN", type=location, help="a saved run")
        meaning = "the history, or a spec that says where it is"
        sub.add_argument("--data", type=Path, metavar="TABLE|SPEC", required=True, help=meaning)
        sub.add_argument("--future", type=Path, metavar="TABLE", help="the known columns ahead")

    run = command("run", "backtest, fit on everything, forecast and save")
    takes_input(run)
    run.add_argument("--out", type=location, metavar="RUN", required=True, help="where to save it")
    predict = command("predict", "forecast from newer history with a saved run")
    takes_run(predict)
    file = partial(predict.add_argument, type=Path, metavar="FILE")
    file("--out", help=".csv, .parquet or .xlsx; by default, that spec's `output`")
    file("--series", help="also write each series' status")
    file("--paths", help="also write the sample paths")
    file("--temporal", help="also write the totals over longer periods")
    meaning = "also write a section's table, such as lead_time"
    file("--table", type=str, nargs=2, metavar=("KEY", "FILE"), action="append", help=meaning)
    takes_input(command("backtest", "print the leaderboard alone"))
    takes_input(command("check", "validate a spec and its data, with no fitting"))

    for name, added in sorted(registry.entries("command").items()):
        if name in commands.choices:
            raise ManycastError(f"A plugin announces {name!r}, a command that is manycast's own.")
        handler = added.handler if added.takes in ("table", "nothing") else f"{_COMMANDS}:of_plugin"
        sub = command(name, added.summary, handler=handler, command=added)
        if added.takes == "run":
            takes_run(sub)
        elif added.takes in _INPUTS:
            takes_input(sub, added.takes)
        added.arguments(sub)
    return parser
