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

from manycast.contract.console import Console, report
from manycast.contract.errors import InputError, ManycastError
from manycast.contract.keeping import keeping
from manycast.registry.locations import as_path
from manycast.registry.plugins import Registry, resolve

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
    registry, words = Registry(), sys.argv[1:] if arguments is None else arguments
    console = resolve(next(iter(registry.entries("console").values()), Console))()
    try:
        status: int = console.call(words, partial(_command, words, registry, console))
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has left. Python would complain of it again on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    if arguments is None:
        # On its way out, Python would spend a tenth of a short run looking for garbage.
        gc.freeze()
    return status


def _command(words: Sequence[str], registry: Registry, console: Console) -> int:
    """Run the command that `words` name, and turn its failure into a message and a status."""
    try:
        if words and words[0] in registry.names("command"):
            registry.entry("command", words[0], words[0])  # Names its plugin, if that is absent.
        report(options=(options := _parser(registry, console).parse_args(words)))
        with keeping(as_owner=True):
            resolve_name(options.handler)(options)
    except BrokenPipeError:
        raise
    except (ManycastError, OSError, MemoryError, KeyboardInterrupt) as error:
        wordless = _OUT_OF_MEMORY if isinstance(error, MemoryError) else "interrupted."
        message = str(error) if isinstance(error, ManycastError | OSError) else wordless
        report(error=(error, message))
        print(f"manycast: {message}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    return 0


def _parser(registry: Registry, console: Console) -> argparse.ArgumentParser:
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
        return text if registry.scheme_of(text) else as_path(text)

    run = command("run", "backtest, fit on everything, forecast and save")
    takes_input(run)
    run.add_argument("--out", type=location, metavar="RUN", required=True, help="where to save it")
    takes_input(command("backtest", "print the leaderboard alone"))
    takes_input(command("check", "validate a spec and its data, with no fitting"))

    for name, added in sorted(registry.entries("command").items()):
        if name in commands.choices:
            raise ManycastError(f"A plugin announces {name!r}, a command that is manycast's own.")
        handler = f"{_COMMANDS}:of_plugin" if added.takes in ("spec", "run") else added.handler
        sub = command(name, added.summary, handler=handler, command=added)
        if added.takes == "run":
            sub.add_argument("run", metavar="RUN", type=location, help="a saved run")
            meaning = "the history, or a spec that says where it is"
            sub.add_argument("--data", type=Path, metavar="TABLE|SPEC", required=True, help=meaning)
            sub.add_argument("--future", type=Path, metavar="TABLE", help="the known columns ahead")
        elif added.takes in _INPUTS:
            takes_input(sub, added.takes)
        added.arguments(sub)
    for name, sub in commands.choices.items():
        sub.register("type", Path, as_path)
        console.arguments(name, sub)
    return parser
